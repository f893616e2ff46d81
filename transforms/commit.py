"""The tables and the commit. It is part of the graph: under a template, no code runs after the graph."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from clipmill.building.build import Build
from clipmill.building.committing import ROWS_A_PART, Contents, commit_dataset, write_index_part, write_part
from clipmill.building.outcome import RejectionCensus, order_of
from clipmill.building.recalling import committed_probes
from clipmill.building.sources import Probe, probes_table
from clipmill.building.staging import Staging
from clipmill.dataset.tables import rejects_table, to_parquet
from clipmill.hashing import digest
from clipmill.samples import Sample
from transforms.wiring import BuildStep, Census, PCollection, Reporting, after, read_parts


class CommitDataset(BuildStep):
    """(written `Sample`s, `Row`s, `Rejection`s, `Probe`s) -> the content of `dataset.json`, once."""

    def expand(self, inputs: tuple[PCollection, ...]) -> PCollection:
        samples, rows, rejections, probes = inputs
        build = self.build
        contents = samples | "Sum samples" >> beam.CombineGlobally(Census(Contents))
        if build.parent_number and build.recipe.output.append:
            probes = probes | _WithCommittedProbes(build)
        parts = (
            samples | _WriteIndex(build, contents),
            rejections | "Write rejects" >> _WriteTable(build, "rejects", rejects_table, order_of, contents),
            probes | "Write probes" >> _WriteTable(build, "probes", probes_table, _source_uri, contents),
        ) | beam.Flatten()
        census = rejections | "Sum rejections" >> beam.CombineGlobally(Census(RejectionCensus))
        row_count = AsSingleton(rows | beam.combiners.Count.Globally())
        commit = contents | "Commit" >> beam.ParDo(
            Reporting(_commit), AsSingleton(census), row_count, AsIter(parts), build
        )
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
        parts = AsSingleton(self._contents | beam.Map(Contents.index_parts))
        keyed = samples | "Key by part" >> beam.Map(
            lambda s, parts: (parts[s.members["json"].file], s), parts
        )
        return (
            keyed | beam.GroupByKey() | beam.Map(_write_index_part, AsSingleton(self._contents), self.build)
        )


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
        build, folder, to_table, order = self.build, self._folder, self._to_table, self._order

        def by_part(row: Any, count: int) -> tuple[int, Any]:
            return int(digest(order(row)), 16) % math.ceil(count / ROWS_A_PART), row

        def encode(part: int, found: Iterable[Any]) -> tuple[int, bytes]:
            return part, to_parquet(to_table(sorted(filter(None, found), key=order)))

        count = rows | beam.combiners.Count.Globally()
        keyed = rows | beam.Map(by_part, AsSingleton(count))
        first_part = count | "Even with no rows" >> beam.Map(lambda _: (0, None))
        encoded = (keyed, first_part) | beam.Flatten() | beam.GroupByKey() | beam.MapTuple(encode)
        return after(encoded, self._ready) | "Write" >> beam.MapTuple(
            lambda part, data: write_part(folder, part, data, build)
        )


class _WithCommittedProbes(BuildStep):
    """An append remembers the videos that it did not list, too."""

    def expand(self, probes: PCollection) -> PCollection:
        committed = read_parts(probes.pipeline, "probes", committed_probes, self.build)
        by_uri = (
            probes | "Key fresh" >> beam.Map(lambda probe: (probe.source_uri, probe)),
            committed | "Key committed" >> beam.Map(lambda probe: (probe.source_uri, probe)),
        )
        return by_uri | beam.CoGroupByKey() | beam.MapTuple(lambda _, found: [*found[0], *found[1]][0])


def _write_index_part(group: tuple[int, Iterable[Sample]], contents: Contents, build: Build) -> str:
    return write_index_part(*group, contents, build)


def _source_uri(probe: Probe) -> str:
    return probe.source_uri


def _commit(
    contents: Contents, census: RejectionCensus, rows: int, parts: Iterable[str], build: Build
) -> Iterator[Any]:
    yield commit_dataset(contents, census, rows, parts, build).to_json()


def _staged_folders(commit: dict[str, Any], root: str) -> list[tuple[Staging, str]]:
    staging = Staging(root, commit["commit"])
    return [(staging, folder) for folder in staging.folders()]


def _clear_folder(staging: Staging, folder: str) -> tuple[()]:
    staging.clear(folder)
    return ()


def _clear_rest(commit: dict[str, Any], root: str) -> dict[str, Any]:
    Staging(root, commit["commit"]).clear()
    return commit
