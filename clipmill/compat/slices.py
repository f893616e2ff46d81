"""Lets runs on different rows of one CSV share a folder, even at the same time."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from clipmill import storage
from clipmill.exports.files import Note
from clipmill.exports.writing import STATE, Destination


@dataclass(frozen=True)
class Slice:
    """It is known by its first row, so a trial on the first rows and the full run share their work."""

    root: str
    prefix: str
    rows: range

    @property
    def destination(self) -> Destination:
        return Destination(self.root, f"pack-{self.prefix}-{self.rows.start}")

    @property
    def index_name(self) -> str:
        return f"{self.prefix}.from_{self.rows.start}.json" if self.rows.start else f"{self.prefix}.json"

    def replace_overlapping(self) -> Iterator[Note]:
        """No row may be in the folder twice."""
        for rows, numbers in self._claims().items():
            if rows.start == self.rows.start:
                if rows.stop > self.rows.stop:
                    yield f"Replaced the shards of rows {rows.start:,} to {rows.stop:,} with these fewer rows."
            elif rows.start < self.rows.stop and self.rows.start < rows.stop:
                Slice(self.root, self.prefix, rows).destination.remove()
                self.destination.delete(map(self._claim_name, numbers))
                yield f"Replaced the shards of rows {rows.start:,} to {rows.stop:,}, which overlap these."

    def claim_names(self, count: int) -> list[str]:
        """Its own numbers from before, then the lowest free ones. Creating a claim's file wins the number."""
        claims, claim = self._claims(), [json.dumps([self.rows.start, self.rows.stop]).encode()]
        own = sorted(n for rows, numbers in claims.items() if rows.start == self.rows.start for n in numbers)
        taken = {number for numbers in claims.values() for number in numbers}
        for number in set(own[:count]) - set(claims.get(self.rows, ())):
            self.destination.write(self._claim_name(number), claim)
        free = (number for number in itertools.count() if number not in taken)
        won = (n for n in free if self.destination.write(self._claim_name(n), claim, replace=False))
        self._release(own[count:])
        return list(map(self._shard_name, sorted(itertools.islice(itertools.chain(own, won), count))))

    def warn_of_strays(self) -> Iterator[Note]:
        """The old packer's higher shards are not ours to delete, but a trainer's pattern would take them in."""
        files = storage.store_for(self.root).list(self.root, recursive=False)
        pattern = re.compile(rf"{re.escape(self.prefix)}_\d{{5,}}\.tar")
        names = set(filter(pattern.fullmatch, (file.uri.rpartition("/")[2] for file in files)))
        ours = {self._shard_name(number) for numbers in self._claims().values() for number in numbers}
        if strays := sorted(names - ours):
            yield (
                f"Warning: {len(strays):,} shards in the folder, like {strays[0]}, are not from this command. "
                "They may hold the same rows: delete or move them."
            )

    def _release(self, numbers: list[int]) -> None:
        """The shards go first and leave the ledger, or a later clean-up could hit their next owner's."""
        if numbers:
            names, ledger = set(map(self._shard_name, numbers)), self.destination.read_ledger()
            self.destination.delete(names)
            ledger.entries = {name: entry for name, entry in ledger.entries.items() if name not in names}
            self.destination.write_ledger(ledger)
            self.destination.delete(map(self._claim_name, numbers))

    def _claims(self) -> dict[range, list[int]]:
        store, claims = storage.store_for(self.root), dict[range, list[int]]()
        for file in store.list(self.destination.uri(self._claim_name(0)).rpartition("/")[0]):
            if number := re.search(r"/(\d+)$", file.uri):
                claims.setdefault(range(*json.loads(store.read(file.uri))), []).append(int(number[1]))
        return claims

    def _claim_name(self, number: int) -> str:
        return f"{STATE}/numbers-{self.prefix}/{number}"

    def _shard_name(self, number: int) -> str:
        return f"{self.prefix}_{number:05d}.tar"
