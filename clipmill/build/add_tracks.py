"""Gives samples their tracks. Each track's file is probed, planned and rendered as any video is."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from itertools import product
from typing import Any

from more_itertools import map_reduce

from clipmill.annotators import ANNOTATORS
from clipmill.build.plan_clips import PlanRules, plan_video
from clipmill.build.probe_videos import probe_source
from clipmill.build.spec import SampleSpec
from clipmill.build.videos import Plan, ProbedVideo, Source
from clipmill.cache.lookup import Cache
from clipmill.dataset.index import index_table
from clipmill.dataset.probes import Probe
from clipmill.errors import RecipeError
from clipmill.inputs.frame_folders import FrameFolder
from clipmill.inputs.globs import is_folder
from clipmill.inputs.paths import is_video_name, is_web
from clipmill.inputs.tracks import TrackFinder
from clipmill.media.info import VideoInfo
from clipmill.members import KINDS, kinds_by_field
from clipmill.models.families import Compression
from clipmill.planning.tracks import aligned_clip, other_aspect, reference_clip
from clipmill.recipe.tracks import DURATION, IS_STILL, MASK, REFERENCE, URI, Track
from clipmill.rejections import Reason, Rejected, Rejection, Stage
from clipmill.rows import Cell, Row
from clipmill.runtime.machine import Machine
from clipmill.runtime.tally import Tally
from clipmill.samples import Annotations, Clip, Sample
from clipmill.storage import public_uri

Step = Callable[[Plan, PlanRules, Cache, Machine, Tally], Iterable[Any]]  # the render, or its forecast

_NOTE = "track/"  # in the video's probe, before the URI of a track whose own probe it holds
_SIDECARS = ("json", "txt", "cls")
_BATCH_ENTRIES = ("split", "dataset", "seed", "repeat", "positions")
_BATCH_LENGTHS = ("text_mask", "text_2_mask", "audio_samples")
_ANY_RATE = Fraction(25)


@dataclass(frozen=True)
class TrackRules:
    finders: Sequence[TrackFinder]
    folder_fps: Fraction | None
    vae: Compression


def check_tracks(tracks: Sequence[Track], spec: SampleSpec) -> None:
    """A name becomes a field of samples and batches, and the start of columns."""
    taken = {*_SIDECARS, *_BATCH_ENTRIES, *_BATCH_LENGTHS, *KINDS, *kinds_by_field(KINDS)}
    taken |= set(index_table([], [], {}).column_names)
    taken |= {name for annotator in ANNOTATORS.values() for name in annotator.columns}
    for track in tracks:
        if track.name in taken or track.name.startswith(("meta_", "source_")):
            raise RecipeError(
                f"--{track.role} {track}: a sample has a `{track.name}` already; choose another name"
            )
        taken |= {track.name}
        if not any(suffix.startswith(f"{track.name}.") for suffix in spec.identities):
            raise RecipeError(f"--payload none stores nothing of --{track.role} {track} without --vae")
    for track, ending in product(tracks, ("latent", "shape", "mp4", "jpgs", "pt")):
        if f"{track.name}_{ending}" in taken:
            raise RecipeError(
                f"--{track.role} {track} needs the name `{track.name}_{ending}`, which is taken"
            )


def with_tracks(
    plan: Plan, step: Step, rules: PlanRules, tracks: TrackRules, cache: Cache, machine: Machine, tally: Tally
) -> Iterable[Any]:
    """What `step` gives for the video, with each track's members added. A row that one does not fit is rejected."""
    if not tracks.finders:
        return step(plan, rules, cache, machine, tally)
    work = _Tracks(plan.video.source, rules, tracks, cache, machine, tally)
    files = list(work.probed(plan))
    for file in files:  # before any work is spent on those rows
        work.note_faults(file, plan.clips, work.planned(file, plan.video, plan.clips)[0].rejections)
    plan = replace(plan, clips=[clip for clip in plan.clips if work.fits(clip)])
    results = list(step(plan, replace(rules, spec=rules.spec.of_track(None)), cache, machine, tally))
    samples = {item.clip.key: item for item in results if isinstance(item, Sample)}
    probes = [item for item in results if isinstance(item, Probe)]
    video = replace(plan.video, probe=probes[0]) if probes else plan.video  # it may have been probed again
    others = [item for item in results if not isinstance(item, Sample | Probe)]
    for file in files:
        others += work.add(file, video, samples, step)
    return [
        *(sample for sample in samples.values() if work.fits(sample.clip)),
        *(replace(probe, notes={**probe.notes, **work.notes}) for probe in probes),
        *others,
        *work.rejections.values(),
    ]


@dataclass(frozen=True)
class _File:
    track: Track
    video: ProbedVideo  # with the rows that name it
    is_timed: bool

    @property
    def cells(self) -> Annotations:
        name, timeline = self.track.name, self.video.info.timeline
        cells: dict[str, Cell] = {
            name + URI: self.video.probe.source_uri,
            name + IS_STILL: len(timeline) == 1,
        }
        if self.track.role != REFERENCE and self.is_timed and len(timeline) > 1:
            cells[name + DURATION] = float(timeline.end_seconds)
        return cells

    def own(self, clips: Iterable[Clip]) -> list[Clip]:
        rows = set(map(_place, self.video.source.rows))
        return [clip for clip in clips if _place(clip.row) in rows]


@dataclass
class _Tracks:
    """Of one video."""

    source: Source
    rules: PlanRules
    tracks: TrackRules
    cache: Cache
    machine: Machine
    tally: Tally
    rejections: dict[object, Rejection] = field(default_factory=dict)  # by row
    notes: dict[str, bytes] = field(default_factory=dict)

    def fits(self, clip: Clip) -> bool:
        return _place(clip.row) not in self.rejections

    def probed(self, plan: Plan) -> Iterator[_File]:
        rows = {_place(clip.row): clip.row for clip in plan.clips}.values()
        for finder in self.tracks.finders:
            for uri, alike in map_reduce(rows, partial(self._find, finder)).items():
                yield from self._probe(finder.track, uri, alike, plan.video) if uri else ()

    def planned(self, file: _File, video: ProbedVideo, clips: Iterable[Clip]) -> tuple[Plan, PlanRules]:
        planner = partial(self._fit, file, video.info, file.own(filter(self.fits, clips)))
        rules = replace(self.rules, planner=planner, spec=self.rules.spec.of_track(file.track))
        return plan_video(file.video, rules), rules

    def add(self, file: _File, video: ProbedVideo, samples: dict[str, Sample], step: Step) -> Iterator[Any]:
        """Adds the file's members to `samples`, and yields what else the step gives."""
        name, clips, tally = file.track.name, [sample.clip for sample in samples.values()], Tally()
        plan, rules = self.planned(file, video, clips)
        results = list(step(plan, rules, self.cache, self.machine, tally))
        self.note_faults(file, clips, [item for item in results if isinstance(item, Rejection)])
        for item in results:
            if isinstance(item, Sample):
                sample = samples[item.clip.key].with_track(name, item)
                samples[item.clip.key] = replace(sample, annotations={**sample.annotations, **file.cells})
            elif isinstance(item, Probe):
                self.notes[_NOTE + item.source_uri] = _as_note(item)
            elif not isinstance(item, Rejection):
                yield item.of_track()
        counts = tally.counts()
        self.tally.add(tracks_decoded=counts["videos_decoded"], bytes_downloaded=counts["bytes_downloaded"])

    def note_faults(self, file: _File, clips: Iterable[Clip], faults: Iterable[Rejection]) -> None:
        by_key = {fault.key: fault for fault in faults}
        for clip in file.own(clips):
            if fault := by_key.get(clip.key) or by_key.get(None):
                self._reject(clip.row, file.track, f"{file.video.probe.source_uri}: {fault.detail}")

    def _reject(self, row: Row, track: Track, detail: str) -> None:
        fault = Rejected(Reason.TRACK_MISMATCH, f"--{track.role} {track.name}: {detail}")
        self.rejections.setdefault(_place(row), row.rejected(Stage.PLAN, fault))

    def _find(self, finder: TrackFinder, row: Row) -> str | None:
        held = (s.annotations for s in self.source.committed if _place(s.clip.row) == _place(row))
        if row.is_recalled and (uri := next(held, {}).get(finder.track.name + URI)):
            return str(uri)  # its manifest, on which a relative path depends, is not among the inputs
        try:
            return finder.find(row)
        except Rejected as fault:
            self._reject(row, finder.track, fault.detail)
            return None

    def _probe(self, track: Track, uri: str, rows: Sequence[Row], video: ProbedVideo) -> Iterator[_File]:
        fps, has_frames = self.tracks.folder_fps, not (is_web(uri) or is_video_name(uri)) and is_folder(uri)
        virtual = FrameFolder(uri, fps or _ANY_RATE) if has_frames else None
        note = video.probe.notes.get(_NOTE + public_uri(uri))
        own = [replace(row, uri=uri, virtual=virtual) for row in rows]
        source = Source(own, self.source.committed, remembered=_from_note(note) if note else None)
        rules = replace(
            self.rules,
            spec=self.rules.spec.of_track(track),
            clips=replace(self.rules.clips, salvage=False),
            output=replace(self.rules.output, append=False),
        )
        found = probe_source(source, rules, self.cache, self.machine, tally := Tally())[0]
        self.tally.add(bytes_downloaded=tally.counts()["bytes_downloaded"])
        fault = found.detail if isinstance(found, Rejection) else ""
        if isinstance(found, ProbedVideo) and track.role != REFERENCE:
            size = video.info.geometry.display_size
            fault = other_aspect(found.info.geometry.display_size, size)
            found = replace(found, shown_as=size, borders=video.borders)
        for row in rows if fault else ():
            self._reject(row, track, f"{public_uri(uri)}: {fault}")
        if isinstance(found, ProbedVideo) and not fault:
            yield _File(track, found, is_timed=bool(fps) or not has_frames)

    def _fit(
        self, file: _File, video: VideoInfo, clips: Sequence[Clip], info: VideoInfo, *_: object
    ) -> Iterator[Clip | Rejection]:
        for clip in clips:
            try:
                if file.track.role == REFERENCE:
                    yield reference_clip(clip, info, file.is_timed, self.tracks.vae)
                else:
                    yield aligned_clip(clip, video, info, file.track.role == MASK, file.is_timed)
            except Rejected as fault:
                yield clip.rejected(Stage.PLAN, fault)


def _place(row: Row) -> object:
    return row.source_id, row.span


def _as_note(probe: Probe) -> bytes:
    fields = [probe.source_uri, probe.size_bytes, probe.version, probe.content_hash]
    return json.dumps(fields).encode() + b"\n" + probe.info


def _from_note(note: bytes) -> Probe:
    fields, _, info = note.partition(b"\n")
    uri, size_bytes, version, content_hash = json.loads(fields)
    return Probe(uri, size_bytes, version, content_hash, info, {})
