"""The calls that run in the worker processes. They see local files only."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av

from clipmill.building.packs import Pack, write_pack
from clipmill.recipe.outputs import PayloadSettings
from clipmill.rejections import Reason, Rejected
from clipmill.samples import Clip
from clipmill.video.decode import decode_frames
from clipmill.video.decord_frames import decord_frames
from clipmill.video.info import VideoInfo
from clipmill.video.nvdec_frames import nvdec_frames
from clipmill.video.payloads import PAYLOADS, AddFrame, collect
from clipmill.video.picture import Converter, Layout
from clipmill.video.probe import probe
from clipmill.workers.child import emit, heartbeat

Picture = dict[Layout, av.VideoFrame]

_DECODERS: dict[str, Callable[[str, VideoInfo, Sequence[int]], Any]] = {
    "pyav": decode_frames,
    "decord": decord_frames,
    "nvdec": nvdec_frames,
}


@dataclass(frozen=True)
class Segment:
    """Clips of one video, ordered by their first frames, and what to make of them."""

    path: str
    info: VideoInfo
    clips: Sequence[Clip]
    packs: Mapping[str, Path]  # where to write each payload
    fingerprints: Mapping[str, Sequence[str]]  # for each payload, one a clip
    emits_pixels: bool  # each clip's RGB array goes to the caller, for its models
    decoder: str
    settings: PayloadSettings


def probe_file(path: str, by_decoding: bool) -> VideoInfo:
    return probe(path, by_decoding=by_decoding)


def render_segment(segment: Segment) -> dict[str, Pack]:
    """Decodes once for all the clips and payloads."""
    with ExitStack() as files:
        packs = {
            name: files.enter_context(write_pack(path, segment.decoder))
            for name, path in segment.packs.items()
        }
        pictures = files.enter_context(closing(_pictures(segment)))
        for place, clip in enumerate(segment.clips):
            with ExitStack() as members:
                writers: list[tuple[Layout, AddFrame]] = []
                for name, pack in packs.items():
                    file, payload = (
                        members.enter_context(pack.member(segment.fingerprints[name][place])),
                        PAYLOADS[name],
                    )
                    writers.append(
                        (payload.layout, members.enter_context(payload.writer(file, clip, segment.settings)))
                    )
                if segment.emits_pixels:
                    writers.append(("rgb", members.enter_context(collect(clip, emit))))
                for _, picture in zip(clip.frame_indices, pictures, strict=False):
                    heartbeat()
                    for layout, add in writers:
                        add(picture[layout])
    return {name: writer.pack for name, writer in packs.items()}


def _pictures(segment: Segment) -> Any:
    """Every clip's frames in turn. A frame is converted once, and held only until its last use."""
    uses = [number for clip in segment.clips for number in clip.frame_indices]
    last_use = {number: place for place, number in enumerate(uses)}
    wanted, held = sorted(last_use), dict[int, Picture]()
    with closing(_DECODERS[segment.decoder](segment.path, segment.info, wanted)) as frames:
        converted = zip(wanted, _convert(frames, segment), strict=True)
        for place, number in enumerate(uses):
            while number not in held:
                held.update([next(converted)])
            yield held.pop(number) if last_use[number] == place else held[number]


def _convert(frames: Iterator[av.VideoFrame], segment: Segment) -> Iterator[Picture]:
    layouts: set[Layout] = {PAYLOADS[name].layout for name in segment.packs}
    if segment.emits_pixels:
        layouts.add("rgb")
    size = segment.clips[0].width, segment.clips[0].height
    converters = {layout: Converter(segment.info, *size, layout) for layout in layouts}
    for frame in frames:
        try:
            picture = {layout: convert(frame) for layout, convert in converters.items()}
        except av.FFmpegError as error:
            raise Rejected(
                Reason.UNREADABLE, f"its {frame.format.name} frames cannot be converted: {error}"
            ) from None
        yield picture
