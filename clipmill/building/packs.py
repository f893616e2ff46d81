"""A pack: the bytes of one kind of member for several clips, then a table of what is where."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

import numpy as np
from numpy.typing import NDArray

from clipmill import limits
from clipmill.hashing import Checksum
from clipmill.rejections import Reason, Rejected
from clipmill.samples import Member, Scores

TABLE_SIZE_BYTES = 8  # the last bytes of a pack give its table's size


@dataclass(frozen=True)
class Pack:
    """By fingerprint: the members, the reasons why some could not be made, and scores."""

    members: dict[str, Member] = field(default_factory=dict)
    faults: dict[str, Rejected] = field(default_factory=dict)
    scores: dict[str, Scores] = field(default_factory=dict)

    @classmethod
    def merged(cls, packs: Iterable["Pack"]) -> Self:
        merged = cls()
        for pack in packs:
            merged.members.update(pack.members)
            merged.faults.update(pack.faults)
            merged.scores.update(pack.scores)
        return merged

    @classmethod
    def from_table(cls, table: bytes, file: str) -> Self:
        entries, faults, scores = json.loads(table)
        members = [
            Member(**{**entry, "file": file, "shape": tuple(entry["shape"] or ()) or None})
            for entry in entries
        ]
        return cls(
            {member.fingerprint: member for member in members},
            {fingerprint: Rejected(Reason(reason), detail) for fingerprint, reason, detail in faults},
            scores,
        )

    def table(self) -> bytes:
        entries = [asdict(member) for member in self.members.values()]
        faults = [[fingerprint, fault.reason, fault.detail] for fingerprint, fault in self.faults.items()]
        return json.dumps([entries, faults, self.scores]).encode()

    def moved_to(self, file: str) -> Self:
        return replace(
            self, members={key: replace(member, file=file) for key, member in self.members.items()}
        )


class PackWriter:
    def __init__(self, file: BinaryIO, decoder: str | None) -> None:
        self._file = file
        self._decoder = decoder
        self.pack = Pack()

    @contextmanager
    def member(self, fingerprint: str, shape: tuple[int, ...] | None = None) -> Iterator[BinaryIO]:
        start, sink = self._file.tell(), _Checksummed(self._file)
        yield cast(BinaryIO, sink)
        size = self._file.tell() - start
        limits.check(size, limits.BYTES_A_MEMBER, "bytes in one member")
        self.pack.members[fingerprint] = Member(
            "", start, size, sink.found.hexdigest(), fingerprint, self._decoder, shape
        )

    def array(self, fingerprint: str, array: NDArray[Any]) -> None:
        with self.member(fingerprint, array.shape) as file:
            np.lib.format.write_array(file, np.ascontiguousarray(array), allow_pickle=False)


@contextmanager
def write_pack(path: Path, decoder: str | None = None) -> Iterator[PackWriter]:
    with open(path, "wb") as file:
        writer = PackWriter(file, decoder)
        yield writer
        table = writer.pack.table()
        file.write(table + len(table).to_bytes(TABLE_SIZE_BYTES, "little"))


class _Checksummed(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.found = Checksum()

    def write(self, data: Any) -> int:
        self.found.update(data)
        return self._file.write(data)

    def writable(self) -> bool:
        return True
