"""A video as a local file for the children, and whose fault it is when there is none."""

import errno
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from clipmill import limits, storage
from clipmill.errors import RecipeError, StorageError
from clipmill.rejections import Reason, Rejected
from clipmill.rows import Row
from clipmill.runtime.machine import Machine
from clipmill.runtime.tally import Tally
from clipmill.storage import FileInfo
from clipmill.storage.atomic import scratch_folder

T = TypeVar("T")
_REASONS = {errno.ENOENT: Reason.MISSING, errno.ENOTDIR: Reason.MISSING, errno.EFBIG: Reason.TOO_LARGE}
_OUTAGES = {errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.EMFILE, errno.ENFILE, errno.ENOSPC, errno.ENOMEM}


@contextmanager
def file_faults() -> Iterator[None]:
    """An error about the one file is its rejection; one about the disk or the mount fails the run."""
    try:
        yield
    except RecipeError as error:  # a row's URL is of a kind that we cannot read
        raise Rejected(Reason.UNREADABLE, str(error)) from None
    except OSError as error:
        if error.errno in _OUTAGES and not isinstance(error, ConnectionError):
            raise StorageError(str(error)) from error
        reason = Reason.MISSING if isinstance(error, FileNotFoundError) else _REASONS.get(error.errno or 0)
        raise Rejected(reason or Reason.UNREADABLE, error.strerror or str(error)) from None


class LocalCopy:
    """A remote video is fetched only once something has to be made from it."""

    def __init__(
        self, row: Row, machine: Machine, tally: Tally, is_as_probed: Callable[[FileInfo], bool] | None = None
    ) -> None:
        self.uri = row.uri
        self._virtual = row.virtual
        self.machine = machine
        self._tally = tally
        self._is_as_probed = is_as_probed
        self._download = machine.downloads.take(row.uri)
        self._fetching = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._download:
            self._download.unlink()

    @property
    def path(self) -> str:
        with self._fetching:
            if not self._download and (self._virtual or not storage.is_local(self.uri)):
                self._fetch(limits.BYTES_A_DOWNLOAD)
            return str(self._download or self.uri)

    def stat(self) -> FileInfo:
        with file_faults():
            return self._virtual.stat() if self._virtual else storage.store_for(self.uri).stat(self.uri)

    def run(self, job: Callable[..., T], *arguments: Any, on_item: Callable[[Any], None] | None = None) -> T:
        """Calls `job` with the path, in a child."""
        result = self.machine.pool.run(job, self.path, *arguments, on_item=on_item)
        if not self._download:  # which cannot have changed
            self._check_version()
        return result

    def fetch_if_small(self) -> FileInfo | None:
        """What the answer said of the file, which spares a request. None if it is large."""
        try:
            return self._fetch(min(self.machine.downloads.small_bytes, limits.BYTES_A_DOWNLOAD))
        except Rejected as fault:
            if fault.reason is not Reason.TOO_LARGE:
                raise
            return None

    def keep_for_next_stage(self) -> None:
        if self._download:
            self.machine.downloads.keep(self.uri, self._download)
            self._download = None

    def _fetch(self, max_bytes: int) -> FileInfo | None:
        path, file = scratch_folder() / uuid.uuid4().hex, None
        try:
            with file_faults():
                if self._virtual:
                    self.machine.pool.run(self._virtual.write, path)
                else:
                    file = storage.store_for(self.uri).download(self.uri, path, max_bytes=max_bytes)
            self._check_version()
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        self._download = path
        self._tally.add(bytes_downloaded=path.stat().st_size)
        return file

    def _check_version(self) -> None:
        if self._is_as_probed and not self._is_as_probed(self.stat()):
            raise Rejected(Reason.UNREADABLE, "the file changed while it was being read")
