"""A video's plan, and what of it is already stored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from clipmill import limits
from clipmill.building.build import Build
from clipmill.building.sources import Plan, Video
from clipmill.hashing import digest
from clipmill.planning.segments import split_segments
from clipmill.rejections import Rejected, Rejection, Stage
from clipmill.samples import Clip, Member

_STREAMED_MEMBERS = {"jpgs", "mp4", "source"}


def plan_video(video: Video, build: Build) -> Plan:
    planned = build.planner(video.info, video.source.rows, build.clips, build.models.size_multiple)
    checked = [_within_limits(item, build) if isinstance(item, Clip) else item for item in planned]
    return Plan(
        video, [c for c in checked if isinstance(c, Clip)], [r for r in checked if isinstance(r, Rejection)]
    )


def _within_limits(clip: Clip, build: Build) -> Clip | Rejection:
    try:
        if not _STREAMED_MEMBERS.issuperset(build.clip_members):
            advice = ": cut it with --frames or --max_frames, or shrink it with --size"
            limits.check(
                clip.num_frames * clip.height * clip.width * 3, limits.BYTES_A_CLIP, "bytes a clip", advice
            )
    except Rejected as fault:
        return clip.row.rejected(Stage.PLAN, fault)
    return clip


@dataclass(frozen=True)
class Needs:
    """For each clip's key and each member: the fingerprint that it must have, and any committed match."""

    plan: Plan
    fingerprints: Mapping[str, Mapping[str, str]]
    committed: Mapping[str, Mapping[str, Member]]

    def missing(self, clip: Clip) -> set[str]:
        return self.fingerprints[clip.key].keys() - self.committed[clip.key].keys()

    def segments(self) -> Iterator[tuple[list[Clip], dict[str, list[str]]]]:
        """Each lot of clips to decode, with the fingerprints of the members to make of them."""
        undone = [clip for clip in self.plan.clips if self.missing(clip) - {"source"}]
        for clips in split_segments(undone, self.plan.video.info):
            names = sorted(set().union(*map(self.missing, clips)) - {"source"})
            yield clips, {name: [self.fingerprints[clip.key][name] for clip in clips] for name in names}


def needs_of(plan: Plan, build: Build) -> Needs:
    identities = {name: identity for name, identity in build.identities.items() if name in build.clip_members}
    fingerprints = {
        clip.key: {
            name: _fingerprint(name, identity, clip, plan.video) for name, identity in identities.items()
        }
        for clip in plan.clips
    }
    samples = plan.video.source.committed
    anywhere = {member.fingerprint: member for sample in samples for member in sample.members.values()}
    own = {
        (sample.clip.key, member.fingerprint): member
        for sample in samples
        for member in sample.members.values()
    }
    committed = {
        key: {
            name: own.get((key, wanted), anywhere[wanted])
            for name, wanted in members.items()
            if wanted in anywhere
        }
        for key, members in fingerprints.items()
    }
    return Needs(plan, fingerprints, committed)


def _fingerprint(member: str, identity: str, clip: Clip, video: Video) -> str:
    if member == "source":
        return digest(identity, video.probe.content_hash)
    # If a probe by packets proves wrong, its frame numbers meant other frames than the next probe's.
    frames = (video.info.packets is None, clip.frame_indices, clip.width, clip.height)
    return digest(identity, video.probe.content_hash, frames, clip.fps if member == "mp4" else None)
