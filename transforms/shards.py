"""From samples to shards. Only records cross the shuffles; no worker sees more than a bin or a shard of them."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from clipmill.build.assign_shards import (
    PlaceCensus,
    assign_numbers,
    class_numbers,
    finish,
    home_of,
    kept_shards,
    place,
)
from clipmill.build.write_shards import write_shard
from clipmill.dataset.staging import Staging
from clipmill.runtime.machine import Machine
from clipmill.runtime.tally import Tally
from clipmill.samples import Sample
from transforms.wiring import BuildStep, Census, Join, PCollection

Ranked = tuple[int, Sample]


class AssignShards(BuildStep):
    """`Sample`s -> (shard name, its samples with their ranks). A shard with no changed sample keeps its name."""

    def expand(self, samples: PCollection) -> PCollection:
        output = self.build.output
        labels = samples | "Label" >> beam.Map(lambda sample: sample.clip.row.label) | beam.combiners.ToSet()
        samples = samples | beam.Map(
            finish, AsSingleton(labels | beam.Map(class_numbers, output)), self.build.spec
        )
        if not output.parent:
            return (samples | _DealSamples(self.build),) | Join() | beam.MapTuple(_together)
        unchanged = samples | beam.Map(home_of, output.parent.members) | beam.combiners.Count.PerElement()
        start = samples.pipeline | beam.Impulse()
        kept = start | "Keep" >> beam.Map(lambda _, counts: kept_shards(counts, output), AsIter(unchanged))
        split = samples | beam.Map(_stay_or_move, AsSingleton(kept)).with_outputs("moving", main="staying")
        return (split.staying, split.moving | _DealSamples(self.build)) | Join() | beam.MapTuple(_together)


class WriteShards(BuildStep):
    """(shard name, its samples with their ranks) -> `Sample`s, with their places in the shards."""

    def expand(self, shards: PCollection) -> PCollection:
        listed = shards | beam.MapTuple(_in_order)
        in_flight = self.build.parallelism + 1  # while one waits for storage, the others use every core
        return listed | "Write" >> self.concurrently(in_flight, _write, self.build.output.staging)


class _DealSamples(BuildStep):
    def expand(self, samples: PCollection) -> PCollection:
        settings = self.build.recipe.shards
        placed = samples | beam.Map(place, settings)
        census = placed | beam.CombineGlobally(Census(PlaceCensus))
        assignment = census | beam.Map(assign_numbers, settings, self.build.output)
        bins = placed | beam.GroupByKey()
        return bins | "Deal" >> beam.FlatMap(lambda found, plan: plan.deal(*found), AsSingleton(assignment))


def _stay_or_move(sample: Sample, kept: frozenset[str]) -> Any:
    if sample.shard in kept:
        return sample.shard, (sample.members["json"].offset, sample)
    return beam.pvalue.TaggedOutput("moving", sample)


def _together(name: str, sides: Iterable[Iterable[Ranked]]) -> tuple[str, list[Ranked]]:
    return name, [ranked for side in sides for ranked in side]


def _in_order(name: str, ranked: Iterable[Ranked]) -> tuple[str, list[Sample]]:
    return name, [sample for _, sample in sorted(ranked, key=lambda pair: pair[0])]


def _write(shard: tuple[str, list[Sample]], staging: Staging, _: Machine, tally: Tally) -> list[Sample]:
    return write_shard(*shard, staging, tally)
