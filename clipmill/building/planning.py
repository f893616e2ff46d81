"""A video's plan: its split, its scenes and its clips."""

from collections.abc import Iterator
from dataclasses import replace

from clipmill import limits
from clipmill.building.build import Build
from clipmill.building.jobs import CHANGES
from clipmill.building.sources import Plan, Source, Video
from clipmill.curation.scenes import find_cuts
from clipmill.curation.splits import assign_split
from clipmill.rejections import Rejected, Rejection, Stage
from clipmill.rows import Row
from clipmill.samples import Clip

_STREAMED_MEMBERS = {"jpgs", "mp4", "source"}


def plan_video(video: Video, build: Build) -> Plan:
    planned = list(_plan(video, build))
    return Plan(
        video, [c for c in planned if isinstance(c, Clip)], [r for r in planned if isinstance(r, Rejection)]
    )


def _plan(video: Video, build: Build) -> Iterator[Clip | Rejection]:
    settings, info, rows = build.recipe.curation, video.info, video.source.rows
    if video.dropped:
        yield from video.source.rejected(Stage.CURATE, video.dropped)
        return
    if settings.split:
        assigned = list(
            assign_split(rows, video.probe.content_hash, settings.split, _settled_split(video.source, build))
        )
        rows = [row for row in assigned if isinstance(row, Row)]
        yield from (rejection for rejection in assigned if isinstance(rejection, Rejection))
    if settings.scenes:
        info = replace(info, cuts=tuple(find_cuts(video.probe.notes[CHANGES], settings.scene_threshold)))
    for item in build.planner(info, rows, build.clips, build.models.size_multiple):
        yield _within_limits(item, build) if isinstance(item, Clip) else item


def _settled_split(source: Source, build: Build) -> str | None:
    """A drawn split stays. A column may move a video, but not away from samples of it that an append keeps."""
    if not source.committed or build.splits_anew:
        return None
    rows, listed = [sample.clip.row for sample in source.committed], {row.span for row in source.rows}
    if isinstance(build.recipe.curation.split, str):
        rows = [row for row in rows if build.recipe.output.append and row.span not in listed]
    return min((row.split for row in rows if row.split), default=None)


def _within_limits(clip: Clip, build: Build) -> Clip | Rejection:
    try:
        for member in limits.PIXELS_A_SIDE.keys() & build.clip_members:
            limits.check(
                max(clip.width, clip.height), limits.PIXELS_A_SIDE[member], f"pixels a side of {member}"
            )
        if build.recipe.curation.scorer or not _STREAMED_MEMBERS.issuperset(build.clip_members):
            advice = ": cut it with --frames or --max_frames, or shrink it with --size"
            limits.check(
                clip.num_frames * clip.height * clip.width * 3, limits.BYTES_A_CLIP, "bytes a clip", advice
            )
    except Rejected as fault:
        return clip.rejected(Stage.PLAN, fault)
    return clip
