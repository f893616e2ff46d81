"""Every frame of a video as a tiny picture, decoded as cheaply as such a picture allows."""

from collections.abc import Iterator
from contextlib import contextmanager

import av
import numpy as np
from numpy.typing import NDArray

from clipmill.rejections import Reason, Rejected
from clipmill.video.container import open_video
from clipmill.video.decode import decode_all
from clipmill.video.filters import Chain, kind_of
from clipmill.video.info import ProbeMismatch, VideoInfo

Thumbnail = NDArray[np.uint8]  # Y, U and V, each 24 rows of 32; as stored, not upright

# Picking 16 points for each and averaging those reads a sixtieth of a 720p frame.
_SHRINK = [
    ("scale", "128:96:flags=neighbor"),
    ("format", "yuv420p"),
    ("scale", "32:24:flags=area:out_range=tv"),
    ("format", "yuv444p"),
]


def rough_thumbnails(path: str, info: VideoInfo) -> Iterator[Thumbnail]:
    chain, kind = None, None
    for frame in _rough_frames(path, info):
        frame.colorspace = 2  # untagged: no matrix is applied, and swscale refuses some that cameras write
        with converting(frame):
            if chain is None or kind != kind_of(frame):
                chain, kind = Chain(frame, _SHRINK), kind_of(frame)
            small = chain(frame)
        yield np.asarray(small.to_ndarray(), np.uint8)


@contextmanager
def converting(frame: av.VideoFrame) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise Rejected(
            Reason.UNREADABLE, f"its {frame.format.name} frames cannot be converted: {error}"
        ) from None


def _rough_frames(path: str, info: VideoInfo) -> Iterator[av.VideoFrame]:
    """The frames that `decode_frames` gives, but with their block edges left unsmoothed."""
    count = 0
    with open_video(path, quick=info.packets is not None) as stream:
        stream.codec_context.options["skip_loop_filter"] = "all"
        for count, frame in enumerate(decode_all(stream), 1):
            if not _is_as_probed(frame, count - 1, info):
                raise _surprise(info, f"frame {count - 1} is not the one that was probed")
            yield frame
    if count < len(info.timeline):
        raise _surprise(info, f"frame {count} is gone")


def _is_as_probed(frame: av.VideoFrame, number: int, info: VideoInfo) -> bool:
    return number < len(info.timeline) and (
        info.packets is None or frame.pts == info.packets.first_pts + info.timeline.ticks[number]
    )


def _surprise(info: VideoInfo, detail: str) -> Exception:
    if info.packets is not None:
        return ProbeMismatch(detail)
    return Rejected(Reason.CORRUPT, f"{detail}: the file changed while it was read")
