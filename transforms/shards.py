"""From samples to shards. Only records cross the shuffles; no worker sees more than a bin or a shard of them."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from clipmill.building.build import Build
from clipmill.building.machine import Machine
from clipmill.building.sharding import (
    PlaceCensus,
    annotate,
    assign_numbers,
    classes_of,
    home_of,
    kept_shards,
    place,
)
from clipmill.building.writing import write_shard
from clipmill.samples import Sample
from transforms.wiring import BuildStep, Census, Concurrently, PCollection

Ranked = tuple[int, Sample]


class AssignShards(BuildStep):
    """`Sample`s -> (shard name, its samples with their ranks). A shard with no changed sample keeps its name."""

    def expand(self, samples: PCollection) -> PCollection:
        labels = samples | "Label" >> beam.Map(lambda sample: sample.clip.row.label) | beam.combiners.ToSet()
        numbers = labels | beam.Map(_class_numbers, self.build)
        samples = samples | beam.Map(annotate, AsSingleton(numbers), self.build)
        if not self.build.parent:
            return samples | _DealSamples(self.build) | beam.GroupByKey()
        members = self.build.parent.members
        unchanged = samples | beam.Map(home_of, members) | beam.combiners.Count.PerElement()
        kept = samples.pipeline | beam.Impulse() | beam.Map(_kept_shards, AsIter(unchanged), self.build)
        split = samples | beam.Map(_stay_or_move, AsSingleton(kept)).with_outputs("moving", main="staying")
        return (split.staying, split.moving | _DealSamples(self.build)) | beam.Flatten() | beam.GroupByKey()


class WriteShards(BuildStep):
    """(shard name, its samples with their ranks) -> `Sample`s, with their places in the shards."""

    def expand(self, shards: PCollection) -> PCollection:
        listed = shards | beam.MapTuple(_in_order)
        in_flight = self.build.parallelism + 1  # while one waits for storage, the others use every core
        return listed | "Write" >> beam.ParDo(Concurrently(_write, self.build, in_flight))


class _DealSamples(BuildStep):
    def expand(self, samples: PCollection) -> PCollection:
        placed = samples | beam.Map(place, self.build)
        assignment = placed | beam.CombineGlobally(Census(PlaceCensus)) | beam.Map(assign_numbers, self.build)
        bins = placed | beam.GroupByKey()
        return bins | "Deal" >> beam.FlatMap(lambda found, plan: plan.deal(*found), AsSingleton(assignment))


def _class_numbers(labels: set[str | None], build: Build) -> dict[str, int]:
    return {name: number for number, name in enumerate(classes_of(labels, build))}


def _kept_shards(_: bytes, unchanged: Iterable[tuple[str | None, int]], build: Build) -> frozenset[str]:
    return kept_shards(unchanged, build)


def _stay_or_move(sample: Sample, kept: frozenset[str]) -> Any:
    member = sample.members["json"]
    return (
        (member.file, (member.offset, sample))
        if member.file in kept
        else beam.pvalue.TaggedOutput("moving", sample)
    )


def _in_order(name: str, ranked: Iterable[Ranked]) -> tuple[str, list[Sample]]:
    return name, [sample for _, sample in sorted(ranked, key=lambda pair: pair[0])]


def _write(shard: tuple[str, list[Sample]], build: Build, machine: Machine) -> list[Sample]:
    return write_shard(*shard, build)
