"""Downloads that wait for their next stage, so that a video is fetched once."""

import threading
from collections import defaultdict
from pathlib import Path

from clipmill.recipe.outputs import WorkerSettings
from clipmill.runtime.shelf import Shelf
from clipmill.storage import public_uri

LOCAL_DOWNLOADS, CLUSTER_DOWNLOADS = 64, 4


class Downloads:
    def __init__(self, settings: WorkerSettings, large_files: int) -> None:
        # Half of the space holds all that are in flight.
        self.small_bytes = settings.download_space // (2 * (settings.downloads or LOCAL_DOWNLOADS))
        self._small, self._large = Shelf(settings.download_space), Shelf(large_files)
        self._hosts = defaultdict[str, threading.Semaphore](
            lambda: threading.Semaphore(settings.downloads_per_host)
        )
        self._lock = threading.Lock()

    def turn(self, uri: str) -> threading.Semaphore:
        """To be held while asking that host."""
        with self._lock:
            return self._hosts[public_uri(uri).split("/")[2]]

    def take(self, uri: str) -> Path | None:
        return self._small.take(uri) or self._large.take(uri)

    def keep(self, uri: str, path: Path) -> None:
        if (size := path.stat().st_size) <= self.small_bytes:
            self._small.put(uri, path, size)
        else:
            self._large.put(uri, path)

    def close(self) -> None:
        self._small.clear()
        self._large.clear()
