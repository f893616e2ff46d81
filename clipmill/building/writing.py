"""Writes a shard by copying byte ranges, checking each on the way."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import BinaryIO

from clipmill import storage
from clipmill.building import tally
from clipmill.building.build import Build
from clipmill.building.damage import note_damage
from clipmill.dataset import tar
from clipmill.dataset.annotations import annotations
from clipmill.dataset.members import DamagedMember, stands_in_shard, stream_member
from clipmill.errors import BuildError
from clipmill.samples import Member, Sample

_WRITE_BACK_BYTES = 8 * 2**20
_FETCH_THREADS, _FETCH_AHEAD_BYTES = 16, 16 * 2**20


def write_shard(name: str, samples: Sequence[Sample], build: Build) -> list[Sample]:
    """The samples with their members' places in that shard. One that is kept is not touched."""
    if all(member.file == name for sample in samples for member in sample.members.values()):
        tally.add(shards_kept=1)
        return list(samples)
    placed = list(lay_out(name, samples))
    if storage.exists(build.staging.uri(name)) or not _write(name, samples, build):
        _check_same(name, placed, build)
    tally.add(shards_written=1)
    return placed


def lay_out(name: str, samples: Sequence[Sample]) -> Iterator[Sample]:
    """Offsets follow from sizes alone."""
    position = 0
    for sample in samples:
        members = {}
        for ending, member in sorted(sample.members.items()):
            members[ending] = replace(member, file=name, offset=position + tar.BLOCK)
            position += tar.stored_bytes(member.size)
        yield replace(sample, members=members)


def _write(name: str, samples: Sequence[Sample], build: Build) -> bool:
    is_local = storage.is_local(build.root)
    entries = (entry for sample in samples for entry in _entries(sample, build))
    with build.staging.scratch() as path:
        with open(path, "wb", buffering=2**16) as file:
            written_back = 0
            for entry in entries if is_local else _fetched_ahead(entries):
                file.writelines(
                    chain([tar.header(entry.name, entry.size)], entry.pieces, [tar.padding(entry.size)])
                )
                if is_local and file.tell() - written_back > _WRITE_BACK_BYTES:
                    written_back = _write_back(file)
            file.write(tar.END)
            tally.add(bytes_written=file.tell())
        return build.staging.publish(path, name)


@dataclass(frozen=True)
class _Entry:
    name: str
    size: int
    pieces: Iterable[bytes]  # read only when iterated


def _entries(sample: Sample, build: Build) -> Iterator[_Entry]:
    small = annotations(sample, captions=build.recipe.payloads.captions_in_shards)
    for ending, member in sorted(sample.members.items()):
        name = f"{sample.clip.key}.{ending}"
        yield _Entry(name, member.size, [small[ending]] if ending in small else _copy(member, name, build))


def _fetched_ahead(entries: Iterable[_Entry]) -> Iterator[_Entry]:
    """One request at a time would leave a shard waiting on an object store's latency."""

    def fetch(entry: _Entry) -> _Entry:
        return replace(entry, pieces=list(entry.pieces)) if entry.size <= _FETCH_AHEAD_BYTES else entry

    with ThreadPoolExecutor(_FETCH_THREADS) as threads:
        waiting: deque[Future[_Entry]] = deque()
        for entry in entries:
            waiting.append(threads.submit(fetch, entry))
            if len(waiting) > 3 * _FETCH_THREADS:  # about one member in three is fetched, not made
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _copy(member: Member, name: str, build: Build) -> Iterator[bytes]:
    try:
        yield from stream_member(build.root, member, name)
    except DamagedMember as error:
        if member.file.startswith("staging/"):
            storage.store_for(build.root).delete(build.staging.uri(member.file))
        else:
            note_damage(build.staging, [member.file])
        raise BuildError(f"{error}. Run the same command again to remake it") from None


def _write_back(file: BinaryIO) -> int:
    """Sets the disk to work now, and frees the pages that it is done with. The final `fsync` is then short."""
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file.fileno(), 0, file.tell(), os.POSIX_FADV_DONTNEED)
    return file.tell()


def _check_same(name: str, placed: Sequence[Sample], build: Build) -> None:
    """The shard is there already: an earlier try at this same work wrote it."""
    for sample in placed:
        for ending, member in sample.members.items():
            if not stands_in_shard(build.root, member, f"{sample.clip.key}.{ending}"):
                raise BuildError(
                    f"{storage.redact(build.staging.uri(name))} is in no commit and does not hold what this build "
                    "would write there: move it away, and run the same command again"
                )
