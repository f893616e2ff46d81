"""A video with all that is known of it, as it passes from the probe to the plan to the render."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import pyarrow as pa

from clipmill.rejections import Rejected, Rejection, Stage
from clipmill.rows import Row
from clipmill.samples import Clip, Sample
from clipmill.storage import FileInfo
from clipmill.video.info import VideoInfo

_PROBES = pa.schema(
    {
        "source_uri": pa.string(),
        "size_bytes": pa.int64(),
        "version": pa.string(),
        "content_hash": pa.string(),
        "info": pa.binary(),
    }
)


@dataclass(frozen=True)
class Probe:
    """A row of `probes/`. It holds for as long as the file's size and version do."""

    source_uri: str
    size_bytes: int | None
    version: str | None
    content_hash: str
    info: bytes

    def describes(self, file: FileInfo) -> bool:
        return (self.size_bytes, self.version) == (file.size_bytes, file.version)


@dataclass(frozen=True)
class Source:
    """One file, with every row that names it, so that it is fetched and decoded once."""

    rows: Sequence[Row]
    committed: Sequence[Sample]  # with the ids of those rows
    remembered: Probe | None

    @property
    def uri(self) -> str:
        return self.rows[0].uri

    def rejected(self, stage: Stage, fault: Rejected) -> list[Rejection]:
        return [row.rejected(stage, fault) for row in self.rows]


@dataclass(frozen=True)
class Video:
    source: Source
    probe: Probe

    @cached_property
    def info(self) -> VideoInfo:
        return VideoInfo.from_bytes(self.probe.info)


@dataclass(frozen=True)
class Plan:
    """Its rejections wait for the render, which may have to plan again."""

    video: Video
    clips: Sequence[Clip]
    rejections: Sequence[Rejection]


def probes_table(probes: Iterable[Probe]) -> pa.Table:
    return pa.Table.from_pylist([asdict(probe) for probe in probes], _PROBES)


def probes_of(table: pa.Table) -> Iterator[Probe]:
    return (Probe(**row) for batch in table.to_batches(1024) for row in batch.to_pylist())
