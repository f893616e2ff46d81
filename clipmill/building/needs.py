"""The fingerprints that a plan's clips must have, and which of them are committed already."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from clipmill.building.build import Build
from clipmill.building.jobs import SCORES
from clipmill.building.sources import Plan, Video
from clipmill.curation.filters import filter_clip
from clipmill.hashing import digest
from clipmill.planning.segments import split_segments
from clipmill.recipe.curation import CLIP_MEASURES, CurationSettings
from clipmill.samples import Clip, Member, Scores

Fingerprints = Mapping[str, Sequence[str]]  # for each member, one a clip

_SCORE_NOTE = "scores/"


@dataclass(frozen=True)
class Needs:
    """Each mapping is by a clip's key. Scores count as a member here, but the probe's notes remember them."""

    plan: Plan
    fingerprints: Mapping[str, Mapping[str, str]]
    committed: Mapping[str, Mapping[str, Member]]
    scores: Mapping[str, Scores]
    curation: CurationSettings

    def missing(self, clip: Clip) -> set[str]:
        """Nothing, for a clip that its remembered scores already drop."""
        if filter_clip(self.scores.get(clip.key, {}), self.curation):
            return set()
        known = {*self.committed[clip.key], *([SCORES] if clip.key in self.scores else [])}
        return self.fingerprints[clip.key].keys() - known

    def is_stored(self, clip: Clip) -> bool:
        return not self.missing(clip) and not filter_clip(self.scores.get(clip.key, {}), self.curation)

    def not_yet_dropped(self) -> list[Clip]:
        return [clip for clip in self.plan.clips if self.is_stored(clip) or self.missing(clip)]

    def segments(self) -> Iterator[tuple[list[Clip], Fingerprints]]:
        """Each lot of clips to decode, with the fingerprints of the members to make of them."""
        undone = [clip for clip in self.plan.clips if self.missing(clip) - {"source"}]
        for clips in split_segments(undone, self.plan.video.info):
            names = sorted(set().union(*map(self.missing, clips)) - {"source"})
            yield clips, {name: [self.fingerprints[clip.key][name] for clip in clips] for name in names}

    def with_scores(self, by_fingerprint: Mapping[str, Scores]) -> Self:
        wanted = ((key, members.get(SCORES, "")) for key, members in self.fingerprints.items())
        return replace(
            self,
            scores={**{key: by_fingerprint[f] for key, f in wanted if f in by_fingerprint}, **self.scores},
        )

    def notes(self) -> Mapping[str, bytes]:
        """The probe's, with these clips' scores in place of any others."""
        notes = self.plan.video.probe.notes
        if not self.scores:
            return notes
        return {name: note for name, note in notes.items() if not name.startswith(_SCORE_NOTE)} | {
            _SCORE_NOTE + self.fingerprints[key][SCORES]: json.dumps(found).encode()
            for key, found in self.scores.items()
        }


def needs_of(plan: Plan, build: Build) -> Needs:
    identities = {name: identity for name, identity in build.identities.items() if name in build.clip_members}
    if build.scores_identity:
        identities[SCORES] = build.scores_identity
    fingerprints = {
        clip.key: {
            name: _fingerprint(name, identity, clip, plan.video) for name, identity in identities.items()
        }
        for clip in plan.clips
    }
    notes = plan.video.probe.notes.items()
    remembered = {
        name.removeprefix(_SCORE_NOTE): json.loads(note)
        for name, note in notes
        if name.startswith(_SCORE_NOTE)
    }
    return Needs(
        plan, fingerprints, _committed(fingerprints, plan.video), {}, build.recipe.curation
    ).with_scores(remembered)


def pack_key(member: str, fingerprints: Fingerprints, build: Build) -> list[str]:
    """What names a pack. A model's pack lacks the filtered clips, so the filters are part of its name."""
    settings = build.recipe.curation
    if settings.filters_clips and member in build.models.clip_members:
        return [
            digest(build.scores_identity, [settings.bounds(name) for name in CLIP_MEASURES]),
            *fingerprints[member],
        ]
    return list(fingerprints[member])


def _committed(fingerprints: Mapping[str, Mapping[str, str]], video: Video) -> dict[str, dict[str, Member]]:
    """A sample's own member comes first, so that its shard can stay."""
    stored = [
        (sample.clip.key, member) for sample in video.source.committed for member in sample.members.values()
    ]
    anywhere = {member.fingerprint: member for _, member in stored}
    own = {(key, member.fingerprint): member for key, member in stored}
    return {
        key: {
            name: own.get((key, wanted), anywhere[wanted])
            for name, wanted in members.items()
            if wanted in anywhere
        }
        for key, members in fingerprints.items()
    }


def _fingerprint(member: str, identity: str, clip: Clip, video: Video) -> str:
    if member == "source":
        return digest(identity, video.probe.content_hash)
    # If a probe by packets proves wrong, its frame numbers meant other frames than the next probe's.
    frames = (video.info.packets is None, clip.frame_indices, clip.width, clip.height)
    return digest(identity, video.probe.content_hash, frames, clip.fps if member == "mp4" else None)
