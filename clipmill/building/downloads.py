"""Local copies of remote videos. The probe's copy waits for the render, so a video is fetched once."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from clipmill import limits, storage
from clipmill.building import tally


class Downloads:
    def __init__(self, folder: Callable[[], Path], idle_files: int) -> None:
        self._folder = folder
        self._idle_files = idle_files  # where a runner parts the two stages, copies are never asked for again
        self._idle: dict[str, Path] = {}
        self._lock = threading.Lock()

    @contextmanager
    def local(self, uri: str, *, keep: bool) -> Iterator[str]:
        """A path to the video. With `keep`, a copy stays for one more use."""
        if storage.is_local(uri):
            yield uri
            return
        with self._lock:
            kept = self._idle.pop(uri, None)
            path = kept or self._folder() / uuid.uuid4().hex
        try:
            if not kept:
                storage.store_for(uri).download(uri, path, max_bytes=limits.BYTES_A_DOWNLOAD)
                tally.add(bytes_downloaded=path.stat().st_size)
            yield str(path)
        except BaseException:
            keep = False
            raise
        finally:
            self._keep(uri, path) if keep else path.unlink(missing_ok=True)

    def holds(self, uri: str) -> bool:
        return uri in self._idle

    def forget(self, uri: str) -> None:
        with self._lock:
            if path := self._idle.pop(uri, None):
                path.unlink()

    def close(self) -> None:
        for uri in list(self._idle):
            self.forget(uri)

    def _keep(self, uri: str, path: Path) -> None:
        self.forget(uri)
        with self._lock:
            self._idle[uri] = path
            while len(self._idle) > self._idle_files:
                self._idle.pop(next(iter(self._idle))).unlink()
