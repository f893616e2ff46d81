"""From rows to stored samples. The three steps stay fused, so a video is fetched once."""

from functools import partial

import apache_beam as beam

from clipmill.build.add_tracks import with_tracks
from clipmill.build.fetch_videos import fetch_source, is_remote_file
from clipmill.build.gather_sources import by_uri, gather_source, list_id
from clipmill.build.plan_clips import plan_video
from clipmill.build.probe_videos import probe_source
from clipmill.build.render_clips import render_plan
from clipmill.build.videos import ProbedVideo, Source
from clipmill.dataset.probes import Probe
from clipmill.rejections import Rejection
from clipmill.runtime.downloads import CLUSTER_DOWNLOADS, LOCAL_DOWNLOADS
from clipmill.runtime.tally import Tally
from clipmill.samples import Sample
from transforms.wiring import BuildStep, Join, PCollection, SplitByType, after, read_committed


class ProbeVideos(BuildStep):
    """`Row`s -> (`ProbedVideo`s, `Rejection`s). A video carries all its rows, and its probe as `info`."""

    def expand(self, rows: PCollection) -> tuple[PCollection, ...]:
        build = self.build
        probe = self.concurrently(2 * build.parallelism, probe_source, build.rules, build.cache)
        sources, unreachable = rows | _GatherSources(build) | _FetchAhead(build)
        videos, unreadable = sources | "Probe" >> probe | SplitByType(ProbedVideo, Rejection)
        return videos, (unreachable, unreadable) | beam.Flatten()


class PlanClips(BuildStep):
    """`ProbedVideo`s -> `Plan`s, each with its video's `clips`. No pixel is touched."""

    def expand(self, videos: PCollection) -> PCollection:
        return videos | beam.Map(plan_video, self.build.rules)


class RenderClips(BuildStep):
    """`Plan`s -> (`Sample`s, `Rejection`s, `Probe`s). The samples' bytes stay in storage."""

    def expand(self, plans: PCollection) -> tuple[PCollection, ...]:
        build, threads = self.build, self.build.parallelism
        step = partial(render_plan, threads=threads)
        # Twice the children: one plan's clips are decoded while another's are encoded or uploaded.
        render = self.concurrently(2 * threads, with_tracks, step, build.rules, build.tracks, build.cache)
        return tuple(
            plans | "Render" >> self.with_model_hints(render) | SplitByType(Sample, Rejection, Probe)
        )


class _FetchAhead(BuildStep):
    def expand(self, sources: PCollection) -> tuple[PCollection, ...]:
        build = self.build
        in_flight = build.recipe.workers.downloads or (
            CLUSTER_DOWNLOADS if build.on_cluster else LOCAL_DOWNLOADS
        )
        arguments = build.spec, build.clips.salvage, build.cache, build.output.staging.holds_work()
        fetch = self.concurrently(in_flight, fetch_source, *arguments, only=is_remote_file)
        return tuple(sources | "Fetch" >> fetch | SplitByType(Source, Rejection))


class _GatherSources(BuildStep):
    """Groups rows by file, and joins them with what the parent commit knows."""

    def expand(self, rows: PCollection) -> PCollection:
        build, spec = self.build, self.build.spec
        if build.output.pin:
            committed = read_committed(rows.pipeline, "index", build)
            by_id = (
                rows | "Key rows" >> beam.Map(lambda row: (row.source_id, row)),
                committed | "Key samples" >> beam.Map(lambda sample: (sample.clip.row.source_id, sample)),
            )
            joined = by_id | "Join by id" >> Join()
            listings = joined | "List" >> beam.FlatMapTuple(lambda _, ids: list_id(ids[0], ids[1], spec))
            known = [read_committed(rows.pipeline, "probes", build)]
        else:
            listings, known = rows | "List" >> beam.Map(lambda row: ([row], [])), []
        keyed = tuple(one | f"By URI {n}" >> beam.FlatMap(by_uri) for n, one in enumerate([listings, *known]))
        sources = keyed | "Join by URI" >> Join() | beam.FlatMapTuple(lambda _, found: gather_source(*found))
        # Locally, a pause until all are counted gives the progress bar its total.
        return sources if build.on_cluster else after(sources, sources | "Count" >> self.counting(_count))


def _count(source: Source, tally: Tally) -> tuple[()]:
    tally.add(videos_listed=1)
    return ()
