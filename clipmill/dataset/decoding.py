"""A member's bytes as an array. Nothing here unpickles, and nothing imports torch."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Frames = NDArray[np.uint8]  # RGB, (T, H, W, 3)
Cells = Mapping[str, Any]  # the sample's row of the index


def read_npy(data: bytes) -> NDArray[Any]:
    array: NDArray[Any] = np.load(io.BytesIO(data), allow_pickle=False)
    return array


def split_jpgs(data: bytes) -> list[bytes]:
    """The frames' JPEG files. After them come the offset of each one's end, then their count."""
    count = int.from_bytes(data[-8:], "little")
    ends = np.frombuffer(data, "<u8", count, len(data) - 8 * (count + 1)).tolist()
    return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _jpgs_frames(data: bytes, cells: Cells) -> Frames:
    from PIL import Image

    return np.stack([np.asarray(Image.open(io.BytesIO(jpeg), formats=["JPEG"])) for jpeg in split_jpgs(data)])


def _pt_frames(data: bytes, cells: Cells) -> Frames:
    """`torch.save` writes a zip, which holds the tensor's memory as one plain file."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/data/0"))
        return np.frombuffer(bytearray(archive.read(name)), np.uint8).reshape(
            -1, cells["height"], cells["width"], 3
        )


def _mp4_frames(data: bytes, cells: Cells) -> Frames:
    import av

    from clipmill.video.picture import to_rgb

    with av.open(io.BytesIO(data), "r", format="mp4") as container:
        container.streams.video[0].codec_context.thread_count = 1
        return np.stack(list(to_rgb(container.decode(video=0))))


def _source_frames(data: bytes, cells: Cells) -> Frames:
    from clipmill.video.decode import decode_frames
    from clipmill.video.info import ProbeMismatch
    from clipmill.video.picture import Converter, as_array
    from clipmill.video.probe import probe

    def decode(path: str, indices: Sequence[int], by_decoding: bool) -> Frames:
        info, wanted = probe(path, by_decoding=by_decoding), sorted(set(indices))
        convert = Converter(info, cells["width"], cells["height"], "rgb")
        pictures = (as_array(convert(frame)) for frame in decode_frames(path, info, wanted))
        by_number = dict(zip(wanted, pictures, strict=True))
        return np.stack([by_number[number] for number in indices])

    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        try:
            return decode(file.name, cells["frame_indices"], by_decoding=False)
        except ProbeMismatch:
            return decode(file.name, cells["frame_indices"], by_decoding=True)


# The members that hold a clip's frames, the most faithful and cheapest first.
VIDEO_MEMBERS: dict[str, Callable[[bytes, Cells], Frames]] = {
    "npy": lambda data, cells: read_npy(data),
    "pt": _pt_frames,
    "jpgs": _jpgs_frames,
    "mp4": _mp4_frames,
    "source": _source_frames,
}
