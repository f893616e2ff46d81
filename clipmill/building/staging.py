"""The staging area: finished work that no commit holds yet, named for what went into it.

Names are create-only, so a step that runs twice, or in two builds at once, ends with one winner's bytes.
"""

import contextlib
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from clipmill import storage
from clipmill.building import page_cache
from clipmill.building.machine import scratch_folder
from clipmill.building.packs import TABLE_SIZE_BYTES, Pack
from clipmill.dataset.members import is_intact
from clipmill.hashing import digest

_STAGED_NAME = re.compile(r"staging/commit_(\d+)/(scratch|probes/..|packs/..)/[0-9a-f]{32}")
_TAIL_BYTES = 2**16  # nearly always holds a pack's whole table


@dataclass(frozen=True)
class Staging:
    root: str  # the dataset
    commit: int  # the one that this work is for

    def uri(self, name: str) -> str:
        return storage.join(self.root, name)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A path to write a file at before it is published. Locally it is on the output's own disk."""
        local = storage.is_local(self.root)
        folder = Path(self.uri(f"{self._folder}/scratch")) if local else scratch_folder()
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / uuid.uuid4().hex
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def publish(self, path: Path, name: str, *, durable: bool = True, replace: bool = False) -> bool:
        """Files of a commit must outlive a power cut. Staged ones need not: they are checked when found."""
        if durable and storage.is_local(self.root):
            _sync(path)
        return storage.store_for(self.root).publish(path, self.uri(name), replace=replace)

    def write(self, name: str, data: bytes, *, durable: bool = True, replace: bool = False) -> bool:
        with self.scratch() as path:
            path.write_bytes(data)
            return self.publish(path, name, durable=durable, replace=replace)

    def read(self, name: str) -> bytes | None:
        try:
            return storage.store_for(self.root).read(self.uri(name))
        except FileNotFoundError:
            return None

    def sync_folders(self, *names: str) -> None:
        """Makes the names in these folders outlive a power cut too."""
        if storage.is_local(self.root):
            for name in names:
                with contextlib.suppress(OSError):  # some network file systems cannot
                    _sync(Path(self.uri(name)))

    def name_for(self, kind: str, *facts: object) -> str:
        name = digest(*facts)
        return f"{self._folder}/{kind}/{name[:2]}/{name}"

    def has_pack(self, fingerprints: Sequence[str]) -> bool:
        return storage.exists(self.uri(self.name_for("packs", *fingerprints)))

    def find_pack(self, fingerprints: Sequence[str]) -> Pack | None:
        name, store = self.name_for("packs", *fingerprints), storage.store_for(self.root)
        try:
            pack = Pack.from_table(self._read_table(self.uri(name)), name)
        except FileNotFoundError:
            return None
        except ValueError:
            pack = None
        # An object store shows an object whole or not at all; a disk that lost power may not.
        if pack and (
            not storage.is_local(self.root) or all(is_intact(self.root, m) for m in pack.members.values())
        ):
            return pack
        store.delete(self.uri(name))
        return None

    def add_pack(self, fingerprints: Sequence[str], path: Path, pack: Pack) -> Pack:
        name = self.name_for("packs", *fingerprints)
        if storage.is_local(self.root) and (size := path.stat().st_size) >= page_cache.BULK_BYTES:
            _sync(path)
            page_cache.evict(str(path), 0, size)
        if self.publish(path, name, durable=False):
            return pack.moved_to(name)
        return Pack.from_table(self._read_table(self.uri(name)), name)

    def folders(self) -> list[str]:
        """Those that hold this commit's work, so that many workers can share the clearing."""
        return [
            f"{self._folder}/{kind}/{number:02x}" for kind in ("probes", "packs") for number in range(256)
        ]

    def clear(self, under: str = "staging") -> None:
        """Deletes the work for this commit and earlier ones, and no other file."""
        store, start = storage.store_for(self.root), len(self.uri(""))
        names = ((file.uri, _STAGED_NAME.fullmatch(file.uri[start:])) for file in store.list(self.uri(under)))
        done = (uri for uri, name in names if name and int(name[1]) <= self.commit)
        with ThreadPoolExecutor(16) as threads:
            while some := list(islice(done, 1000)):
                list(threads.map(store.delete, some))
        if storage.is_local(self.root):
            for folder, _, _ in os.walk(self.uri(under), topdown=False):
                if re.fullmatch(r"staging(/(claims|commit_\d+)(/.*)?)?", folder[start:]):
                    with contextlib.suppress(OSError):  # not empty
                        os.rmdir(folder)

    @property
    def _folder(self) -> str:
        return f"staging/commit_{self.commit}"

    def _read_table(self, uri: str) -> bytes:
        store = storage.store_for(uri)
        end = (store.stat(uri).size_bytes or 0) - TABLE_SIZE_BYTES
        tail = store.read(uri, max(0, end - _TAIL_BYTES))
        size = int.from_bytes(tail[-TABLE_SIZE_BYTES:], "little")
        if size > end:
            raise ValueError("the pack is cut short")
        return (
            tail[-size - TABLE_SIZE_BYTES : -TABLE_SIZE_BYTES]
            if size <= _TAIL_BYTES
            else store.read(uri, end - size, size)
        )


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
