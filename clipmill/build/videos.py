"""A video with all that is known of it, as it passes from the probe to the plan to the render."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from clipmill.curation.filters import source_cells
from clipmill.curation.scenes import Break, in_scenes
from clipmill.dataset.probes import Probe
from clipmill.media.info import NO_MARGINS, Margins, VideoInfo
from clipmill.media.picture import without_borders
from clipmill.media.spool import Spool
from clipmill.records import pickled_by_position
from clipmill.rejections import Rejected, Rejection, Stage
from clipmill.rows import Row
from clipmill.samples import CROP_COLUMNS, Annotations, Clip, Sample
from clipmill.storage import FileInfo, public_uri


@pickled_by_position
@dataclass(frozen=True)
class Source:
    """One file, with every row that names it, so that it is fetched and decoded once."""

    rows: Sequence[Row]
    committed: Sequence[Sample]  # with the ids of those rows
    remembered: Probe | None
    file: FileInfo | None = None  # where an earlier step has asked

    @property
    def uri(self) -> str:
        return self.rows[0].uri

    def rejected(self, stage: Stage, fault: Rejected) -> list[Rejection]:
        held = {(row.source_id, row.uri, row.span) for row in (sample.clip.row for sample in self.committed)}
        return [
            replace(
                row.rejected(stage, fault), has_samples=(row.source_id, public_uri(row.uri), row.span) in held
            )
            for row in self.rows
        ]


@dataclass(frozen=True)
class ProbedVideo:
    source: Source
    probe: Probe
    dropped: Rejected | None = None  # by a filter, or as a copy; it still passes on, for its probe's sake
    breaks: Sequence[Break] = ()  # between its scenes
    borders: Margins | None = None  # None: they were not looked for. A track has its video's
    shown_as: tuple[int, int] | None = None  # for an aligned track: the size of the picture that it covers
    spool: Spool | None = None  # on the machine that probed it

    @cached_property
    def info(self) -> VideoInfo:
        info = VideoInfo.from_bytes(self.probe.info)
        return info.stretched(*self.shown_as) if self.shown_as else info

    @cached_property
    def curated(self) -> VideoInfo:
        """As its clips see it: in scenes, and without borders."""
        return in_scenes(without_borders(self.info, self.borders or NO_MARGINS, self.shown_as), self.breaks)

    @property
    def cells(self) -> Annotations:
        """What the index says of it."""
        return source_cells(self.info) | (
            dict(zip(CROP_COLUMNS, self.borders, strict=True)) if self.borders else {}
        )


@dataclass(frozen=True)
class Plan:
    """Its rejections wait for the render, which may have to plan again."""

    video: ProbedVideo
    clips: Sequence[Clip]
    rejections: Sequence[Rejection]
