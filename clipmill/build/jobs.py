"""The calls that run in child processes."""

import json
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from clipmill.annotators.annotator import ClipReader, FrameReader
from clipmill.cache.packs import Pack, PackWriter
from clipmill.curation.analyses import ANALYSES
from clipmill.curation.filters import filter_clip
from clipmill.dataset.stored_clip import StoredClip
from clipmill.hashing import hash_file
from clipmill.media.frames import FrameSource, Picture, array_source, file_source, read_as_built
from clipmill.media.info import VideoInfo
from clipmill.media.picture import DEFAULT_LOOK, AddFrame, Frames, Look, PixelLayout, collect
from clipmill.media.probe import may_need_corrections, probe
from clipmill.media.spool import Spool
from clipmill.members.kind import FileWriter, FrameWriter
from clipmill.recipe.curation import CurationSettings
from clipmill.rejections import Reason, Rejected
from clipmill.runtime.child import emit, heartbeat
from clipmill.samples import Annotations, Clip, Sample


@dataclass(frozen=True)
class Task:
    clip: Clip
    fingerprints: Mapping[str, str]  # by a member's suffix or an annotator's name
    annotations: Annotations  # those known already


@dataclass(frozen=True)
class Segment:
    """Clips of one video and size, ordered by their first frames, and what to make of them."""

    tasks: Sequence[Task]
    writers: Mapping[str, FrameWriter]
    readers: Mapping[str, FrameReader | ClipReader]
    paths: Mapping[str, Path]  # of a pack for each of those
    emits_pixels: bool  # each kept clip's place and RGB array go to the caller, for its models
    curation: CurationSettings
    decoder: str
    look: Look = DEFAULT_LOOK
    spool: Spool | None = None

    @property
    def needs_whole_clips(self) -> bool:
        return self.emits_pixels or any(isinstance(reader, ClipReader) for reader in self.readers.values())

    @property
    def layouts(self) -> set[PixelLayout]:
        users = (*self.writers.values(), *self.readers.values())
        layouts = {user.layout for user in users if not isinstance(user, ClipReader)}
        return layouts | {"rgb"} if self.needs_whole_clips else layouts


def probe_file(path: str, by_decoding: bool, salvage: bool = False) -> bytes:
    try:
        with reading(path):
            return probe(path, by_decoding=by_decoding, salvage=salvage).to_bytes()
    except Rejected as fault:
        if salvage or fault.reason not in (Reason.TRUNCATED, Reason.CORRUPT):
            raise
        raise Rejected(fault.reason, f"{fault.detail}; --salvage keeps any clips that can be read") from None


def needs_corrections(path: str) -> bool:
    with suppress(Rejected), reading(path):  # a fault is for the probe or the render to report
        return may_need_corrections(path) and bool(probe(path).corrections)
    return False


def analyse_file(path: str, info: VideoInfo, names: Sequence[str]) -> dict[str, bytes]:
    with reading(path):
        return {name: ANALYSES[name].measure(path, info) for name in names}


def source_frames(path: str, sample: Sample, places: Sequence[int]) -> Frames:
    """For a sample that stores no pixels."""
    clip = sample.clip
    with reading(path):
        status = os.stat(path)
        if _hash_once(path, status.st_size, status.st_mtime_ns) != sample.source_hash:
            raise Rejected(Reason.UNREADABLE, "the source has changed since its clips were made")
        numbers = [clip.frame_indices[place] for place in places]
        return np.stack(read_as_built(path, numbers, (clip.width, clip.height), sample.annotations))


@lru_cache(maxsize=64)
def _hash_once(path: str, *version: int) -> str:
    """A long video is asked for each of its thousand clips."""
    return hash_file(path)


def write_from_file(path: str, writer: FileWriter, clip: Clip, fingerprint: str, target: Path) -> Pack:
    with reading(path), PackWriter(target) as pack, pack.member(fingerprint) as file:
        writer.write(file, path, clip)
    return pack.pack


def render_file(path: str, info: VideoInfo, segment: Segment) -> dict[str, Pack]:
    with reading(path):
        source = file_source(path, info, segment.decoder, segment.look)
        return render_segment(segment, segment.spool.before(source) if segment.spool else source)


def render_stored(stored: StoredClip, segment: Segment) -> dict[str, Pack]:
    return render_segment(segment, array_source(stored.frames()))


def render_segment(segment: Segment, source: FrameSource) -> dict[str, Pack]:
    """One pass over the frames serves all the clips, members and annotators."""
    with ExitStack() as files:
        packs = {
            n: files.enter_context(PackWriter(path, segment.decoder)) for n, path in segment.paths.items()
        }
        pictures = files.enter_context(closing(_pictures(segment, source)))
        for place, task in enumerate(segment.tasks):
            pixels = _render_clip(task, islice(pictures, task.clip.num_frames), packs, segment)
            if segment.emits_pixels and pixels is not None:
                emit((place, pixels))
    return {name: writer.pack for name, writer in packs.items()}


@contextmanager
def reading(path: str) -> Iterator[None]:
    """The source may have gone since it was listed."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        if error.filename != path:
            raise
        reason = Reason.MISSING if isinstance(error, FileNotFoundError) else Reason.UNREADABLE
        raise Rejected(reason, str(error.strerror)) from None


def _render_clip(
    task: Task, pictures: Iterator[Picture], packs: Mapping[str, PackWriter], segment: Segment
) -> Frames | None:
    """Its pixels, if they were gathered and the clip passes the filters."""
    whole, sinks, watchers = list[Frames](), list[tuple[PixelLayout, AddFrame]](), {}
    with ExitStack() as members:
        for name, writer in segment.writers.items():
            file = members.enter_context(packs[name].member(task.fingerprints[name]))
            sinks.append((writer.layout, members.enter_context(writer.open(file, task.clip))))
        for name, reader in segment.readers.items():
            if isinstance(reader, FrameReader):
                watchers[name] = reader.start()
                sinks.append((reader.layout, watchers[name].add))
        if segment.needs_whole_clips:
            sinks.append(("rgb", members.enter_context(collect(task.clip, whole.append))))
        for picture in pictures:
            heartbeat()
            for layout, add in sinks:
                add(picture[layout])
    annotations = dict(task.annotations)
    for name, reader in segment.readers.items():
        if isinstance(reader, ClipReader) and filter_clip(annotations, segment.curation):
            continue
        found = reader.read(whole[0].copy()) if isinstance(reader, ClipReader) else watchers[name].result()
        packs[name].pack.notes[task.fingerprints[name]] = json.dumps(found).encode()
        annotations |= found
    return whole[0] if whole and not filter_clip(annotations, segment.curation) else None


def _pictures(segment: Segment, source: FrameSource) -> Generator[Picture, None, None]:
    """Every clip's frames in turn. A frame is converted once, and held only until its last use."""
    uses = [number for task in segment.tasks for number in task.clip.frame_indices]
    last_use = {number: place for place, number in enumerate(uses)}
    wanted, held, first = sorted(last_use), dict[int, Picture](), segment.tasks[0].clip
    with closing(source(wanted, (first.width, first.height), segment.layouts)) as pictures:
        numbered = zip(wanted, pictures, strict=True)
        for place, number in enumerate(uses):
            while number not in held:
                held.update([next(numbered)])
            yield held.pop(number) if last_use[number] == place else held[number]
