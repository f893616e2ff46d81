"""Finishes samples, decides which shards stay, and lays out the new ones."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate

from clipmill.building.build import Build
from clipmill.building.changes import reshards
from clipmill.building.claims import claim_numbers
from clipmill.dataset import tar
from clipmill.dataset.annotations import annotations
from clipmill.dataset.commit import shard_name
from clipmill.hashing import checksum, digest
from clipmill.planning.classes import class_list
from clipmill.planning.shards import Bin, Layout, Place, place_of
from clipmill.samples import NO_CLASS, Member, Sample

UNWRITTEN = ""  # the file of a small member that only a new shard will hold


def classes_of(labels: Collection[str | None], build: Build) -> list[str]:
    named = [label for label in labels if label is not None]
    return class_list(named, build.parent.classes if build.parent else [], build.label_map) if named else []


def annotate(sample: Sample, class_numbers: Mapping[str, int], build: Build) -> Sample:
    """Gives a sample its class number and exactly the members of this dataset."""
    number = class_numbers.get(sample.clip.row.label or "", NO_CLASS) if class_numbers else None
    sample = replace(sample, class_number=number)
    members = {name: sample.members[name] for name in (*build.clip_members, *build.models.text_members)}
    for name, data in annotations(sample, captions=build.recipe.payloads.captions_in_shards).items():
        found, old = checksum(data), sample.members.get(name)
        members[name] = (
            old if old and old.checksum == found else Member(UNWRITTEN, 0, len(data), found, found)
        )
    return replace(sample, members=members)


def home_of(sample: Sample, committed_members: Collection[str]) -> str | None:
    """The committed shard that holds exactly this sample."""
    files = {member.file for member in sample.members.values()}
    is_unchanged = files == {sample.members["json"].file} and sample.members.keys() == set(committed_members)
    return files.pop() or None if is_unchanged else None


def kept_shards(unchanged: Iterable[tuple[str | None, int]], build: Build) -> frozenset[str]:
    """Given how many unchanged samples each shard has."""
    if not build.parent or (build.recipe.output.overwrite and reshards(build.parent, build.recipe)):
        return frozenset()
    whole = {(shard.url, shard.nsamples) for shard in build.parent.shardlist} & set(unchanged)
    return frozenset(name for name, _ in whole) - build.damage.broken


Lot = tuple[str, Bin]  # a split, or "", and one of its bins


@dataclass
class PlaceCensus:
    counts: Counter[Lot] = field(default_factory=Counter)
    total_bytes: Counter[str] = field(default_factory=Counter)  # by split
    content: int = 0  # a digest that does not depend on the order of adding

    def add(self, placed: tuple[Lot, tuple[Place, Sample]]) -> None:
        lot, (place, sample) = placed
        self.counts[lot] += 1
        self.total_bytes[lot[0]] += sum(tar.stored_bytes(member.size) for member in sample.members.values())
        self.content ^= int(
            digest(place, {name: member.checksum for name, member in sample.members.items()}), 16
        )

    def merge(self, other: "PlaceCensus") -> None:
        self.counts += other.counts
        self.total_bytes += other.total_bytes
        self.content ^= other.content


@dataclass(frozen=True)
class Assignment:
    """By split, since each has its own shards."""

    layouts: Mapping[str, Layout]
    first_numbers: Mapping[str, int]

    def deal(
        self, lot: Lot, placed: Iterable[tuple[Place, Sample]]
    ) -> Iterator[tuple[str, tuple[int, Sample]]]:
        split, name = lot
        for shard, rank, sample in self.layouts[split].deal(name, placed):
            yield shard_name(self.first_numbers[split] + shard), (rank, sample)


def place(sample: Sample, build: Build) -> tuple[Lot, tuple[Place, Sample]]:
    found = place_of(sample.clip, build.recipe.shards)
    return (sample.clip.row.split or "", found[0]), (found, sample)


def assign_numbers(census: PlaceCensus, build: Build) -> Assignment:
    layouts = {
        split: Layout.of(
            {name: n for (of, name), n in census.counts.items() if of == split}, size, build.recipe.shards
        )
        for split, size in sorted(census.total_bytes.items())
    }
    counts, lowest = (
        [layout.shards for layout in layouts.values()],
        build.parent.next_shard if build.parent else 0,
    )
    first = claim_numbers(build.staging, lowest, sum(counts), digest(census.content, counts))
    return Assignment(layouts, dict(zip(layouts, accumulate(counts, initial=first), strict=False)))
