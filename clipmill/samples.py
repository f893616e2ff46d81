"""A clip, and the sample that it becomes once its bytes are stored."""

import pickle
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from clipmill.records import pickled_by_position
from clipmill.rejections import Rejected, Rejection, Stage
from clipmill.rows import Row

Scores = Mapping[str, float | str]

NO_CLASS = -1  # in a dataset with classes, the number of a sample without one


@pickled_by_position
@dataclass(frozen=True, slots=True)
class Clip:
    key: str
    row: Row
    frame_indices: tuple[int, ...]
    start_seconds: float
    end_seconds: float
    fps: float
    width: int
    height: int

    @property
    def num_frames(self) -> int:
        return len(self.frame_indices)

    @property
    def caption(self) -> str:
        return self.row.captions[0] if self.row.captions else ""

    def rejected(self, stage: Stage, fault: Rejected) -> Rejection:
        return replace(
            self.row.rejected(stage, fault), start_seconds=self.start_seconds, end_seconds=self.end_seconds
        )


@pickled_by_position
@dataclass(frozen=True, slots=True)
class Member:
    """Where one member's bytes are: in a shard, or still in the staging area."""

    file: str  # relative to the dataset
    offset: int
    size: int
    checksum: str  # of the bytes
    fingerprint: str  # of all that went into them
    decoder: str | None = None
    shape: tuple[int, ...] | None = None  # of a model's output


@dataclass(frozen=True, slots=True)
class Sample:
    clip: Clip
    source_hash: str
    members: Mapping[str, Member]  # by the name's ending in a shard, like `mp4` or `latent.npy`
    class_number: int | None = None  # None where the dataset has no classes
    scores: Scores = field(default_factory=dict)

    def __reduce__(self) -> tuple[object, ...]:
        """Compressed to under two thirds: a local run holds all samples several times over while it shuffles."""
        values = self.clip, self.source_hash, self.members, self.class_number, self.scores
        deflater = zlib.compressobj(1, wbits=11, memLevel=4, zdict=_SHARED_BYTES)
        return _inflate, (deflater.compress(pickle.dumps(values, 5)) + deflater.flush(),)


def _inflate(data: bytes) -> Sample:
    return Sample(*pickle.loads(zlib.decompressobj(zdict=_SHARED_BYTES).decompress(data)))


# What the pickles of all samples have in common.
_SHARED_BYTES = pickle.dumps(
    (
        Clip("", Row("", ""), (0,), 0.0, 2.0, 8.0, 256, 256),
        {name: Member("staging/commit_1/packs/", 0, 0, "", "", "pyav") for name in ("mp4", "json", "txt")},
    ),
    5,
)
