"""Reads back the parent commit, and pairs it with the input."""

from collections.abc import Iterable, Iterator, Sequence

from clipmill.building.build import Build
from clipmill.building.sources import Probe, Source, probes_of
from clipmill.dataset.index import samples_of
from clipmill.dataset.tables import read_part
from clipmill.rows import Row
from clipmill.samples import Sample

Listing = tuple[Sequence[Row], Sequence[Sample]]  # an id's rows, and its committed samples

_POSITIONS_A_PART = 2**32


def committed_samples(part: tuple[int, str], build: Build) -> Iterator[Sample]:
    number, name = part
    if build.parent and name not in build.damage.broken:
        for sample in samples_of(
            read_part(build.root, name), build.parent.members, number * _POSITIONS_A_PART
        ):
            yield build.damage.sound_part_of(build.root, sample)


def committed_probes(part: tuple[int, str], build: Build) -> Iterator[Probe]:
    if part[1] not in build.damage.broken:
        yield from probes_of(read_part(build.root, part[1]))


def list_id(rows: Iterable[Row], committed: Iterable[Sample], build: Build) -> Iterator[Listing]:
    """With `--append`, a sample that is not listed but lacks a member is made again from its own row."""
    by_span, samples = {row.span: row for row in rows}, list(committed)
    if build.recipe.output.append and not all(s.members.keys() >= set(build.clip_members) for s in samples):
        # All of the id's rows, since `--max_clips` is shared among them.
        by_span = {sample.clip.row.span: sample.clip.row for sample in samples} | by_span
    if by_span:
        yield list(by_span.values()), samples


def gather_source(listings: Iterable[Listing], probes: Iterable[Probe]) -> Iterator[Source]:
    """From the listings and the probe that share one URI."""
    listed = list(listings)
    if listed:
        rows = sorted((row for rows, _ in listed for row in rows), key=lambda row: row.order, reverse=True)
        yield Source(rows, [sample for _, samples in listed for sample in samples], next(iter(probes), None))
