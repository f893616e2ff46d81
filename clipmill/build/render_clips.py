"""Turns a plan into samples: each member is committed already, staged already, or made now."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from pathlib import Path

from clipmill.build.jobs import Task, render_file, write_from_file
from clipmill.build.make_packs import make_packs
from clipmill.build.plan_clips import PlanRules, plan_anew
from clipmill.build.probe_videos import analysed, probe_by_decoding
from clipmill.build.render_sound import make_sound_packs, render_sound
from clipmill.build.spec import SampleSpec
from clipmill.build.videos import Plan
from clipmill.build.workload import Workload
from clipmill.cache.lookup import Cache, Lot
from clipmill.cache.packs import Pack
from clipmill.curation.filters import filter_clip
from clipmill.dataset.probes import Probe
from clipmill.media.frames import again_on_mismatch, reading_cells
from clipmill.media.info import DecoderUnfit
from clipmill.media.spool import Spool
from clipmill.members.kind import FileWriter
from clipmill.rejections import Rejected, Rejection, Stage
from clipmill.runtime.local_copy import LocalCopy
from clipmill.runtime.machine import Machine
from clipmill.runtime.tally import Tally
from clipmill.samples import Clip, Sample

Results = list[Sample | Rejection | Probe]


def render_plan(
    plan: Plan, rules: PlanRules, cache: Cache, machine: Machine, tally: Tally, threads: int
) -> Results:
    """A video succeeds or fails whole. Its final probe comes along, to be remembered."""
    source, spec = plan.video.source, rules.spec
    with LocalCopy(source.rows[0], machine, tally, plan.video.probe.describes) as copy:
        render = _Render(spec, cache, copy, threads, tally)

        def plan_again() -> Plan:
            nonlocal plan
            video = probe_by_decoding(plan.video, copy, cache, rules.clips.salvage)
            plan = plan_anew(plan, analysed(video, copy, rules, cache, tally), rules)
            return plan

        try:
            results = again_on_mismatch(render.video, plan, plan_again)
        except Rejected as fault:
            results = [*source.rejected(Stage.RENDER, fault), plan.video.probe]
    tally.add(videos=1, videos_decoded=render.has_decoded)
    return results


@dataclass
class _Render:
    """Of one video. Its segments are made at once, each on its own thread."""

    spec: SampleSpec
    cache: Cache
    copy: LocalCopy
    threads: int
    tally: Tally
    has_decoded: bool = False

    def video(self, plan: Plan) -> Results:
        before = Workload.of(plan, self.spec)
        work = before.knowing([self._sound(before)])  # first, as a clip that it drops needs no frames
        try:
            with self._spool(plan) as spool:
                segments = [partial(self._segment, work, *segment, spool) for segment in work.segments()]
                done = work.knowing(self._each(segments))
        except DecoderUnfit:
            self.spec = replace(self.spec, decoder="pyav")  # which is never unfit
            return self.video(plan)
        done = done.knowing([self._from_file(done, suffix) for suffix in self.spec.made_by(FileWriter)])
        for clip in (clip for clip in plan.clips if not work.is_dropped(clip)):
            if work.missing(clip) <= self.spec.needs_no_frames:
                self.tally.add(**{"clips_copied" if before.missing(clip) else "clips_reused": 1})
        probe = replace(plan.video.probe, notes=done.probe_notes())
        return [*(_sample(clip, done) for clip in plan.clips), *plan.rejections, probe]

    @contextmanager
    def _spool(self, plan: Plan) -> Iterator[Spool | None]:
        """The probe's, if it is still on this machine."""
        path = plan.video.spool and self.copy.machine.spools.take(str(plan.video.spool.path))
        try:
            yield plan.video.spool if path else None
        finally:
            if path:
                path.unlink()

    def _each(self, segments: Sequence[Callable[[], Pack]]) -> list[Pack]:
        if len(segments) < 2:  # most videos, and starting a thread costs as much as a small one's bookkeeping
            return list(map(call, segments))
        with ThreadPoolExecutor(self.threads) as threads:  # a failure cancels the segments not yet begun
            return list(threads.map(call, segments))

    def _sound(self, work: Workload) -> Pack:
        clips, lots = work.sound()
        tasks = [Task(clip, work.fingerprints[clip.key], {}) for clip in clips]
        render = partial(self.copy.run, render_sound, work.plan.video.info)
        return self.cache.get(
            lots, Pack(), lambda paths, _: make_sound_packs(tasks, paths, self.spec, render)
        )

    def _segment(
        self, work: Workload, clips: Sequence[Clip], lots: Mapping[str, Lot], spool: Spool | None
    ) -> Pack:
        how = "clips_resumed"

        def make(paths: Mapping[str, Path], staged: Pack) -> dict[str, Pack]:
            nonlocal how
            how, self.has_decoded = "clips_decoded", True
            tasks = [Task(c, work.fingerprints[c.key], work.annotations(c, staged)) for c in clips]
            # A still's clips are all one.
            distinct = {tuple(task.fingerprints.values()): task for task in tasks}
            return self._decode(work.plan, list(distinct.values()), paths, spool)

        pack = self.cache.get(lots, Pack(), make)  # what is committed is in no segment
        self.tally.add(**{how: len(clips)})
        return pack

    def _decode(
        self, plan: Plan, tasks: Sequence[Task], paths: Mapping[str, Path], spool: Spool | None
    ) -> dict[str, Pack]:
        spec, render = self.spec, partial(self.copy.run, render_file, plan.video.curated)
        try:
            return make_packs(tasks, paths, spec, render, spool)
        except Rejected as fault:
            if spec.decoder != "pyav":  # even a crash may be that decoder's fault, not the video's
                raise DecoderUnfit(fault.detail) from None
            raise

    def _from_file(self, work: Workload, suffix: str) -> Pack:
        """Clips with one fingerprint share one member."""
        writer = self.spec.members[suffix].maker
        clips = {work.fingerprints[c.key][suffix]: c for c in work.plan.clips if suffix in work.missing(c)}

        def make(key: str, paths: Mapping[str, Path], _: Pack) -> dict[str, Pack]:
            return {suffix: self.copy.run(write_from_file, writer, clips[key], key, paths[suffix])}

        return Pack.merged(self.cache.get({suffix: [key]}, Pack(), partial(make, key)) for key in clips)


def _sample(clip: Clip, work: Workload) -> Sample | Rejection:
    annotations, known = work.annotations(clip), work.known
    if dropped := filter_clip(annotations, work.spec.curation):
        return clip.rejected(Stage.CURATE, dropped)
    keys = {suffix: work.fingerprints[clip.key][suffix] for suffix in sorted(work.spec.from_video)}
    if fault := next((known.faults[key] for key in keys.values() if key not in known), None):
        return clip.rejected(Stage.ENCODE, fault)
    members = {suffix: known.members[key] for suffix, key in keys.items()}
    video = work.plan.video
    annotations = {**annotations, **video.cells, **reading_cells(work.spec.look, video.info)}
    return Sample(clip, video.probe.content_hash, members, annotations=annotations)
