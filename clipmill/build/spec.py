"""What every sample of a build gets: the rows of the two tables that its recipe asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from clipmill.annotators import ANNOTATORS
from clipmill.annotators.annotator import ClipReader, FrameReader, Reader, SoundReader
from clipmill.dataset.commit import Commit
from clipmill.hashing import digest
from clipmill.media.picture import Look, PixelLayout
from clipmill.members import kinds_with
from clipmill.members.kind import ClipModel, FileWriter, FrameWriter, Maker, Material, MemberKind, SoundWriter
from clipmill.models.spec import Models
from clipmill.recipe import Recipe
from clipmill.recipe.curation import CLIP_MEASURES, CurationSettings
from clipmill.recipe.tracks import MASK, Track
from clipmill.samples import Sample


@dataclass(frozen=True)
class MemberSpec:
    kind: MemberKind
    identity: str
    maker: Maker


@dataclass(frozen=True)
class AnnotatorSpec:
    columns: tuple[str, ...]
    identity: str
    reader: Reader


@dataclass(frozen=True)
class SampleSpec:
    members: Mapping[str, MemberSpec]  # by suffix
    annotators: Mapping[str, AnnotatorSpec]  # by name, the cheapest first
    curation: CurationSettings
    decoder: str
    captions_in_shards: bool
    look: Look
    carried: Mapping[str, str] = field(default_factory=dict)  # from input datasets: identities by suffix

    @classmethod
    def of(cls, recipe: Recipe, models: Models) -> Self:
        members = {
            suffix: MemberSpec(kind, identity, kind.maker(recipe, models))
            for suffix, kind in kinds_with(recipe.payloads.tracks).items()
            if (identity := kind.identity(recipe, models))
        }
        layout: PixelLayout = "rgb" if any(_needs_rgb(m.maker) for m in members.values()) else "yuv"
        annotators = {
            name: AnnotatorSpec(annotator.columns, identity, annotator.reader(recipe, layout))
            for name, annotator in ANNOTATORS.items()
            if (identity := annotator.identity(recipe, layout))
        }
        payloads = recipe.payloads
        return cls(
            members,
            annotators,
            recipe.curation,
            payloads.decoder,
            payloads.captions_in_shards,
            Look.of(payloads),
        )

    def of_track(self, track: Track | None) -> Self:
        """For one file. A track's members go by the suffixes that the video's have, and nothing filters it."""
        own = {suffix: member for suffix, member in self.members.items() if member.kind.track == track}
        if track is None:
            return replace(self, members=own)
        members = {suffix.partition(".")[2]: member for suffix, member in own.items()}
        decoder, look = ("pyav", Look()) if track.role == MASK else (self.decoder, self.look)
        return type(self)(members, {}, CurationSettings(), decoder, self.captions_in_shards, look)

    @property
    def identities(self) -> dict[str, str]:
        """Of every member, whether made or carried."""
        return {**self.carried, **{suffix: member.identity for suffix, member in self.members.items()}}

    @property
    def from_video(self) -> set[str]:
        """The members that cannot be made without the source."""
        return {suffix for suffix, m in self.members.items() if m.kind.made_from is not Material.CAPTION}

    @property
    def listeners(self) -> dict[str, SoundWriter | SoundReader]:
        """The members and annotators that are made from the sound."""
        makers = {s: m.maker for s, m in self.members.items() if isinstance(m.maker, SoundWriter)}
        return makers | {n: a.reader for n, a in self.annotators.items() if isinstance(a.reader, SoundReader)}

    @property
    def needs_no_frames(self) -> set[str]:
        return self.made_by(FileWriter) | self.listeners.keys()

    @property
    def layouts(self) -> frozenset[PixelLayout]:
        """In which its members and annotators want the frames."""
        users = [*(m.maker for m in self.members.values()), *(a.reader for a in self.annotators.values())]
        whole: list[PixelLayout] = ["rgb" for user in users if isinstance(user, ClipModel | ClipReader)]
        return frozenset([*whole, *(u.layout for u in users if isinstance(u, FrameWriter | FrameReader))])

    @property
    def extras(self) -> set[str]:
        """Of the package, that the workers need."""
        extras = {member.kind.extra for member in self.members.values() if member.kind.extra}
        return extras | ({"decord"} if self.decoder == "decord" else set())

    @property
    def holds_raw_clips(self) -> bool:
        """Whether a maker, an annotator or a later reader needs a whole clip in memory."""
        is_raw = (
            isinstance(m.maker, ClipModel) or (isinstance(m.maker, FrameWriter) and not m.maker.longest_side)
            for m in self.members.values()
        )
        return any(is_raw) or any(isinstance(a.reader, ClipReader) for a in self.annotators.values())

    def is_whole(self, sample: Sample) -> bool:
        """Whether it has every member that cannot be made from its row alone."""
        return sample.members.keys() >= {*self.from_video, *self.carried}

    def is_complete(self, sample: Sample) -> bool:
        """Whether nothing is left to make from its video: no member, and no score."""
        return self.is_whole(sample) and not self.unscored(sample)

    def unscored(self, sample: Sample) -> list[str]:
        """The annotators whose columns it lacks."""
        return [
            name for name, a in self.annotators.items() if not sample.annotations.keys() >= set(a.columns)
        ]

    def stale_columns(self, commit: Commit) -> frozenset[str]:
        """Those that a user's own annotator filled when it had other code."""
        changed = (a for name, a in self.annotators.items() if commit.annotators.get(name) != a.identity)
        return frozenset(name for a in changed if isinstance(a.reader, ClipReader) for name in a.columns)

    def made_by(self, maker: type) -> set[str]:
        return {suffix for suffix, member in self.members.items() if isinstance(member.maker, maker)}

    def gate(self, name: str) -> list[str]:
        """Stands for the filters that keep clips from a model or an annotator, and so out of its packs."""
        worker = self.members[name].maker if name in self.members else self.annotators[name].reader
        filters = [
            (annotator.identity, column, bounds)
            for other, annotator in self.annotators.items()
            for column in annotator.columns
            if other != name and column in CLIP_MEASURES
            if (bounds := self.curation.bounds(column)) != (None, None)
        ]
        return [digest(filters)] if filters and isinstance(worker, ClipModel | ClipReader) else []


def _needs_rgb(maker: Maker) -> bool:
    return isinstance(maker, ClipModel) or (isinstance(maker, FrameWriter) and maker.layout == "rgb")
