"""Access to a source's bytes, and whose fault it is when there is none."""

import errno
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from clipmill import storage
from clipmill.building.downloads import Downloads
from clipmill.building.sources import Probe
from clipmill.errors import RecipeError, StorageError
from clipmill.rejections import Reason, Rejected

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


class LocalCopy(ExitStack):
    """A source as a local file. A remote one is fetched only once something has to be made from it."""

    def __init__(self, uri: str, downloads: Downloads, *, keep: bool, probed_as: Probe | None = None) -> None:
        super().__init__()
        self._uri = uri
        self._downloads = downloads
        self._keep = keep
        self._probe = probed_as
        self._path: str | None = None
        self._fetching = threading.Lock()

    @property
    def path(self) -> str:
        with self._fetching:
            if self._path is None:
                is_new_download = not storage.is_local(self._uri) and not self._downloads.holds(self._uri)
                with file_faults():
                    self._path = self.enter_context(self._downloads.local(self._uri, keep=self._keep))
                if is_new_download:
                    self._check_version()
            return self._path

    def check_unchanged(self) -> None:
        """Before storing what was made from it. A download cannot have changed."""
        if storage.is_local(self._uri):
            self._check_version()

    def _check_version(self) -> None:
        with file_faults():
            if self._probe and not self._probe.describes(storage.store_for(self._uri).stat(self._uri)):
                raise Rejected(Reason.UNREADABLE, "the file changed while it was being read")
