"""The tables and the commit. It is part of the graph: under a template, no code runs after the graph."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from clipmill.build.check_outcome import RejectionCensus, order_of
from clipmill.build.commit_dataset import (
    ROWS_A_PART,
    SampleCensus,
    commit_dataset,
    write_index_part,
    write_part,
)
from clipmill.build.output import Output
from clipmill.build.prepare import Build
from clipmill.dataset.probes import Probe, probes_table
from clipmill.dataset.staging import Staging
from clipmill.dataset.tables import rejects_table, to_parquet
from clipmill.dataset.vectors import vectors_table
from clipmill.hashing import digest
from clipmill.rejections import Stage
from transforms.remarks import ListRemarks
from transforms.wiring import BuildStep, Census, Join, PCollection, after, read_committed


class CommitDataset(BuildStep):
    """(written `Sample`s, `Row`s, `Rejection`s, `Probe`s) -> the content of `dataset.json`, once.

    Any collections of `Remark`s may follow the four. `vectors` are the `ClipVector`s of `EmbedClips`.
    """

    def __init__(self, build: Build, vectors: PCollection = None) -> None:
        super().__init__(build)
        self._vectors = vectors

    def expand(self, inputs: tuple[PCollection, ...]) -> PCollection:
        samples, rows, rejections, probes, *said = inputs
        build = self.build
        contents = samples | "Sum samples" >> beam.CombineGlobally(Census(SampleCensus))
        if build.output.is_input:
            rejections = rejections | _WithCommittedRejections(build)
        if build.output.pin and (build.output.append or build.output.is_input):
            probes = probes | _WithCommittedProbes(build)
        write_vectors = _WriteTable(
            build, "vectors", vectors_table, lambda v: (v.key, v.fingerprint), contents
        )
        parts = (
            *([self._vectors | "Write vectors" >> write_vectors] if self._vectors else []),
            samples | _WriteIndex(build, contents),
            rejections | "Write rejects" >> _WriteTable(build, "rejects", rejects_table, order_of, contents),
            probes | "Write probes" >> _WriteTable(build, "probes", probes_table, _source_uri, contents),
        ) | beam.Flatten()
        census = rejections | "Sum rejections" >> beam.CombineGlobally(Census(RejectionCensus))
        row_count = AsSingleton(rows | beam.combiners.Count.Globally())
        remarks = AsSingleton((samples, rows, *said) | ListRemarks(build))
        arguments = AsSingleton(census), row_count, AsIter(parts), remarks, build.provenance, build.output
        commit = contents | "Commit" >> self.counting(commit_dataset, *arguments)
        return commit | _ClearStaging(build)


class _ClearStaging(BuildStep):
    def expand(self, commit: PCollection) -> PCollection:
        root = self.build.root
        if self.build.on_cluster:  # a file or two for each video is too many for one worker
            folders = commit | beam.FlatMap(_staged_folders, root) | beam.Reshuffle()
            commit = after(commit, folders | beam.FlatMapTuple(_clear_folder))
        return commit | beam.Map(_clear_rest, root)


class _WriteIndex(BuildStep):
    def __init__(self, build: Build, contents: PCollection) -> None:
        super().__init__(build)
        self._contents = contents

    def expand(self, samples: PCollection) -> PCollection:
        parts = AsSingleton(self._contents | beam.Map(SampleCensus.index_parts))
        keyed = samples | "Key by part" >> beam.Map(
            lambda sample, parts: (parts[sample.shard], sample), parts
        )
        write = beam.Map(_write_index_part, AsSingleton(self._contents), self.build.output)
        return (keyed,) | Join() | write


class _WriteTable(BuildStep):
    """Rows in at least one part, each sorted. Nothing is written before `ready`, so a failed build leaves none."""

    def __init__(
        self,
        build: Build,
        folder: str,
        to_table: Callable[[Iterable[Any]], Any],
        order: Callable[[Any], Any],
        ready: PCollection,
    ) -> None:
        super().__init__(build)
        self._folder, self._to_table, self._order, self._ready = folder, to_table, order, ready

    def expand(self, rows: PCollection) -> PCollection:
        output, folder, to_table, order = self.build.output, self._folder, self._to_table, self._order

        def by_part(row: Any, count: int) -> tuple[int, Any]:
            return int(digest(order(row)), 16) % math.ceil(count / ROWS_A_PART), row

        def encode(part: int, found: Iterable[Any]) -> tuple[int, bytes]:
            return part, to_parquet(to_table(sorted(filter(None, found), key=order)))

        count = rows | beam.combiners.Count.Globally()
        keyed = rows | beam.Map(by_part, AsSingleton(count))
        first_part = count | "Even with no rows" >> beam.Map(lambda _: (0, None))
        encoded = (keyed, first_part) | beam.Flatten() | beam.GroupByKey() | beam.MapTuple(encode)
        return after(encoded, self._ready) | "Write" >> beam.MapTuple(
            lambda part, data: write_part(folder, part, data, output)
        )


class _WithCommittedProbes(BuildStep):
    """An append remembers the videos that it did not list, too."""

    def expand(self, probes: PCollection) -> PCollection:
        committed = read_committed(probes.pipeline, "probes", self.build)
        by_uri = (
            probes | "Key fresh" >> beam.Map(lambda probe: (probe.source_uri, probe)),
            committed | "Key committed" >> beam.Map(lambda probe: (probe.source_uri, probe)),
        )
        return by_uri | beam.CoGroupByKey() | beam.MapTuple(lambda _, found: [*found[0], *found[1]][0])


class _WithCommittedRejections(BuildStep):
    """A change in place keeps earlier rejections, but for retried captions and the drops of `EditSamples`."""

    def expand(self, rejections: PCollection) -> PCollection:
        retried = Stage.CAPTION if self.build.captioner else None
        committed = read_committed(rejections.pipeline, "rejects", self.build)
        kept = committed | beam.Filter(lambda old: old.stage not in (retried, Stage.EDIT))
        return (rejections, kept) | beam.Flatten()


def _write_index_part(group: Any, census: SampleCensus, output: Output) -> str:
    part, (samples,) = group
    return write_index_part(part, samples, census, output)


def _source_uri(probe: Probe) -> str:
    return probe.source_uri


def _staged_folders(commit: dict[str, Any], root: str) -> list[tuple[Staging, str]]:
    staging = Staging(root, commit["commit"])
    return [(staging, folder) for folder in staging.folders()]


def _clear_folder(staging: Staging, folder: str) -> tuple[()]:
    staging.clear(folder)
    return ()


def _clear_rest(commit: dict[str, Any], root: str) -> dict[str, Any]:
    Staging(root, commit["commit"]).clear()
    return commit
