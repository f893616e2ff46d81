"""From rows to stored samples. The three steps stay fused, so a video is fetched once."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from clipmill.building import tally
from clipmill.building.build import Build
from clipmill.building.planning import plan_video
from clipmill.building.probing import probe_source
from clipmill.building.recalling import Listing, committed_probes, committed_samples, gather_source, list_id
from clipmill.building.rendering import render_plan
from clipmill.building.sources import Probe, Source, Video
from clipmill.rejections import Rejection
from clipmill.samples import Sample
from clipmill.storage import public_uri
from transforms.wiring import BuildStep, Concurrently, PCollection, SplitByType, after, read_parts


class ProbeVideos(BuildStep):
    """`Row`s -> (`Video`s, `Rejection`s). A video carries all its rows, and its probe as `info`."""

    def expand(self, rows: PCollection) -> tuple[PCollection, ...]:
        probing = Concurrently(probe_source, self.build, in_flight=2 * self.build.parallelism)
        sources = rows | _GatherSources(self.build)
        split: tuple[PCollection, ...] = (
            sources | "Probe" >> beam.ParDo(probing) | SplitByType(Video, Rejection)
        )
        return split


class PlanClips(BuildStep):
    """`Video`s -> `Plan`s, each with its video's `clips`. No pixel is touched."""

    def expand(self, videos: PCollection) -> PCollection:
        return videos | beam.Map(plan_video, self.build)


class RenderClips(BuildStep):
    """`Plan`s -> (`Sample`s, `Rejection`s, `Probe`s). The samples' bytes stay in storage."""

    def expand(self, plans: PCollection) -> tuple[PCollection, ...]:
        # Twice the children: one plan's clips are decoded while another's are encoded or uploaded.
        render = beam.ParDo(Concurrently(render_plan, self.build, in_flight=2 * self.build.parallelism))
        if self.build.models.clip_members:
            render = render.with_resource_hints(**self.build.resource_hints)
        split: tuple[PCollection, ...] = plans | "Render" >> render | SplitByType(Sample, Rejection, Probe)
        return split


class _GatherSources(BuildStep):
    """Groups rows by file, and joins them with what the parent commit knows."""

    def expand(self, rows: PCollection) -> PCollection:
        build = self.build
        if build.parent_number:
            committed = read_parts(rows.pipeline, "index", committed_samples, build)
            by_id = (
                rows | "Key rows" >> beam.Map(lambda row: (row.source_id, row)),
                committed | "Key samples" >> beam.Map(lambda sample: (sample.clip.row.source_id, sample)),
            )
            listings = by_id | "Join by id" >> beam.CoGroupByKey() | beam.FlatMap(_list_id, build)
            known = [read_parts(rows.pipeline, "probes", committed_probes, build)]
        else:
            listings, known = rows | "List" >> beam.Map(lambda row: ([row], [])), []
        found = (listings, *known) | beam.Flatten() | beam.FlatMap(_by_uri)
        sources = found | beam.GroupByKey() | beam.FlatMap(_gather)
        # Locally, a pause until all are counted gives the progress bar its total.
        return sources if build.on_cluster else after(sources, sources | beam.FlatMap(_count))


def _list_id(group: tuple[str, tuple[Any, Any]], build: Build) -> Iterator[Listing]:
    return list_id(*group[1], build)


def _by_uri(item: Listing | Probe) -> Iterator[tuple[str, Listing | Probe]]:
    if isinstance(item, Probe):
        yield item.source_uri, item
        return
    rows, samples = item
    for uri in {row.uri for row in rows}:
        yield public_uri(uri), ([row for row in rows if row.uri == uri], samples)


def _gather(group: tuple[str, Iterable[Listing | Probe]]) -> Iterator[Source]:
    items = list(group[1])
    return gather_source(
        (i for i in items if not isinstance(i, Probe)), (i for i in items if isinstance(i, Probe))
    )


def _count(source: Source) -> tuple[()]:
    tally.add(videos_listed=1)
    return ()
