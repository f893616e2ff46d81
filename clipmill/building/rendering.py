"""Turns a plan into samples: each member is committed already, staged already, or made now."""

import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from clipmill import limits, storage
from clipmill.building import tally
from clipmill.building.build import Build
from clipmill.building.jobs import Segment, render_segment
from clipmill.building.machine import Machine
from clipmill.building.packs import Pack, write_pack
from clipmill.building.planning import Needs, needs_of, plan_video
from clipmill.building.probing import file_faults, probe_again
from clipmill.building.sources import Plan, Probe
from clipmill.rejections import Reason, Rejected, Rejection, Stage
from clipmill.samples import Clip, Sample
from clipmill.video.info import DecoderUnfit, ProbeMismatch
from clipmill.video.payloads import PAYLOADS

Fingerprints = Mapping[str, Sequence[str]]  # for each member, one a clip
Encoded = Future[dict[str, Any]]


def render_plan(plan: Plan, build: Build, machine: Machine) -> list[Sample | Rejection | Probe]:
    """A video succeeds or fails whole. Its final probe comes along, to be remembered."""
    with ExitStack() as resources:
        render = _Render(plan, build, machine, resources)
        try:
            results = render.run()
        except Rejected as fault:
            results = list(plan.video.source.rejected(Stage.RENDER, fault))
    machine.downloads.forget(plan.video.source.uri)
    tally.add(videos=1, videos_decoded=render.has_decoded)
    return [*results, render.plan.video.probe]


class _Render:
    def __init__(self, plan: Plan, build: Build, machine: Machine, resources: ExitStack) -> None:
        self.plan = plan
        self.has_decoded = False
        self._build = build
        self._machine = machine
        self._resources = resources
        self._decoder = build.recipe.payloads.decoder
        self._path: str | None = None
        self._fetching = threading.Lock()

    def run(self) -> list[Sample | Rejection]:
        """Each fall-back is taken at most once: PyAV is never unfit, and counted frames never mismatch."""
        while True:
            try:
                return [*self._samples(needs_of(self.plan, self._build)), *self.plan.rejections]
            except DecoderUnfit:
                self._decoder = "pyav"
            except ProbeMismatch:
                video = probe_again(self.plan.video, self._local_path(), self._build, self._machine)
                self.plan = plan_video(video, self._build)

    def _samples(self, needs: Needs) -> Iterator[Sample | Rejection]:
        with ThreadPoolExecutor(self._build.parallelism) as threads:
            try:
                done = list(threads.map(lambda segment: self._segment(*segment), needs.segments()))
            finally:
                threads.shutdown(cancel_futures=True)
        packs = [*(pack for packs in done for pack in packs), *self._source_pack(needs)]
        made = {fingerprint: member for pack in packs for fingerprint, member in pack.members.items()}
        faults = {fingerprint: fault for pack in packs for fingerprint, fault in pack.faults.items()}
        for clip in needs.plan.clips:
            wanted = {name: needs.fingerprints[clip.key][name] for name in sorted(needs.missing(clip))}
            if fault := next((faults[found] for found in wanted.values() if found in faults), None):
                detail = f"the clip at {clip.start_seconds:.2f} s: {fault.detail}"
                yield clip.row.rejected(Stage.ENCODE, Rejected(fault.reason, detail))
                continue
            tally.add(clips_reused=not wanted, clips_copied=wanted.keys() == {"source"})
            members = {**needs.committed[clip.key], **{name: made[found] for name, found in wanted.items()}}
            yield Sample(clip, needs.plan.video.probe.content_hash, members)

    def _segment(self, clips: list[Clip], fingerprints: Fingerprints) -> list[Pack]:
        staged = {name: self._build.staging.find_pack(wanted) for name, wanted in fingerprints.items()}
        undone = {name: wanted for name, wanted in fingerprints.items() if not staged[name]}
        made = self._decode(clips, undone) if undone else []
        tally.add(**{"clips_decoded" if undone else "clips_resumed": len(clips)})
        return [*filter(None, staged.values()), *made]

    def _decode(self, clips: list[Clip], fingerprints: Fingerprints) -> list[Pack]:
        staging, for_models = self._build.staging, fingerprints.keys() - PAYLOADS.keys()
        encoded: list[Encoded] = []
        with ExitStack() as scratch:
            paths = {name: scratch.enter_context(staging.scratch()) for name in fingerprints}
            segment = Segment(
                path=self._local_path(),
                info=self.plan.video.info,
                clips=clips,
                packs={name: path for name, path in paths.items() if name in PAYLOADS},
                fingerprints=fingerprints,
                emits_pixels=bool(for_models),
                decoder=self._decoder,
                settings=self._build.recipe.payloads,
            )
            packs = self._run(segment, encoded)
            for name in for_models:
                with write_pack(paths[name], segment.decoder) as writer:
                    for fingerprint, result in zip(fingerprints[name], encoded, strict=True):
                        try:
                            writer.array(fingerprint, result.result()[name])
                        except Rejected as fault:
                            writer.fault(fingerprint, fault)
                packs[name] = writer.pack
            if storage.is_local(self.plan.video.source.uri):
                self._check_unchanged()
            return [staging.add_pack(fingerprints[name], paths[name], pack) for name, pack in packs.items()]

    def _run(self, segment: Segment, encoded: list[Encoded]) -> dict[str, Pack]:
        def encode(pixels: Any) -> None:
            from clipmill.latents.clips import clip_encoder  # imports torch

            encoded.append(clip_encoder(self._build.models).submit(pixels))

        self.has_decoded = True
        try:
            return self._machine.pool.run(render_segment, segment, on_item=encode)
        except Rejected as fault:
            if segment.decoder != "pyav":  # even a crash may be that decoder's fault, not the video's
                raise DecoderUnfit(fault.detail) from None
            raise

    def _source_pack(self, needs: Needs) -> list[Pack]:
        lacking = {
            needs.fingerprints[clip.key]["source"]
            for clip in needs.plan.clips
            if "source" in needs.missing(clip)
        }
        staging = self._build.staging
        return [staging.find_pack([fingerprint]) or self._copy_source(fingerprint) for fingerprint in lacking]

    def _copy_source(self, fingerprint: str) -> Pack:
        limits.check(self.plan.video.probe.size_bytes or 0, limits.BYTES_A_MEMBER, "bytes in one member")
        with self._build.staging.scratch() as path, ExitStack() as files:
            with file_faults():
                original = files.enter_context(open(self._local_path(), "rb"))
            with write_pack(path) as writer, writer.member(fingerprint) as file:
                shutil.copyfileobj(original, file, 2**20)
            self._check_unchanged()
            return self._build.staging.add_pack([fingerprint], path, writer.pack)

    def _local_path(self) -> str:
        """A remote video is fetched only once something has to be made from it."""
        uri, downloads = self.plan.video.source.uri, self._machine.downloads
        with self._fetching:
            if self._path is None:
                is_the_probed_copy = downloads.holds(uri)
                with file_faults():
                    self._path = self._resources.enter_context(downloads.local(uri, keep=False))
                if not is_the_probed_copy:
                    self._check_unchanged()
            return self._path

    def _check_unchanged(self) -> None:
        uri = self.plan.video.source.uri
        with file_faults():
            if not self.plan.video.probe.describes(storage.store_for(uri).stat(uri)):
                raise Rejected(Reason.UNREADABLE, "the file changed while it was being read")
