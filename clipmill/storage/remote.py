"""Reading over a network: ranges, resumed downloads and seekable files, all made of one kind of request."""

import errno
import io
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from clipmill.errors import StorageError
from clipmill.storage.retries import Transient, retry
from clipmill.storage.store import FileInfo
from clipmill.storage.uris import redact

T = TypeVar("T")

CHUNK_BYTES = 256 << 10
_FIRST_BLOCK_BYTES = 256 << 10
_LARGEST_BLOCK_BYTES = 16 << 20
_PROGRESS_BYTES = 1 << 20  # an attempt that gets this much further earns a fresh set of retries


@dataclass(frozen=True, slots=True)
class Body:
    file: FileInfo  # of the whole file
    offset: int  # of the first chunk: 0 where the server ignored the range
    ranged: bool
    chunks: Iterator[bytes]


Get = Callable[[str, int, int | None], AbstractContextManager[Body]]


def range_header(start: int, stop: int | None) -> str | None:
    if stop is None:
        return f"bytes={start}-" if start else None
    return f"bytes={start}-{stop - 1}"


class RemoteStore(ABC):
    @abstractmethod
    def _get(self, uri: str, start: int, stop: int | None) -> AbstractContextManager[Body]:
        """One request for a byte range. A failure that is worth another try raises `Transient`."""

    def _retry(self, uri: str, attempt: Callable[[], T]) -> T:
        return retry(uri, attempt)

    def open(self, uri: str) -> BinaryIO:
        head, body = self._fetch(uri, 0, _FIRST_BLOCK_BYTES)
        if len(head) < _FIRST_BLOCK_BYTES:
            return io.BytesIO(head)
        if not body.ranged or body.file.size_bytes is None:
            return self._spool(uri)
        return io.BufferedReader(_Blocks(self._fetch, body.file, head))

    def read(self, uri: str, offset: int = 0, size: int | None = None) -> bytes:
        # HTTP has no empty range, and a missing file must still be reported.
        return self._fetch(uri, offset, None if size is None else offset + max(size, 1))[0][:size]

    def download(self, uri: str, path: Path, *, max_bytes: int) -> None:
        with ExitStack() as on_failure:
            with _local_disk(uri):
                file = open(path, "wb", buffering=0)  # noqa: SIM115
            on_failure.callback(path.unlink, missing_ok=True)
            with file:
                self._retry(uri, _Transfer(self._get, uri, file, max_bytes=max_bytes).attempt)
            on_failure.pop_all()

    def _fetch(self, uri: str, start: int, stop: int | None) -> tuple[bytes, Body]:
        sink = io.BytesIO()
        body = self._retry(uri, _Transfer(self._get, uri, sink, start, stop).attempt)
        return sink.getvalue(), body

    def _spool(self, uri: str) -> BinaryIO:
        """Without ranges, each seek would fetch the file from its start."""
        with ExitStack() as on_failure:
            with _local_disk(uri):
                file = on_failure.enter_context(tempfile.TemporaryFile(buffering=0))
            self._retry(uri, _Transfer(self._get, uri, file).attempt)
            file.seek(0)
            on_failure.pop_all()
        return io.BufferedReader(file)


@dataclass(slots=True)
class _Transfer:
    """Copies a byte range. An attempt resumes the last one if the file is provably the same."""

    get: Get
    uri: str
    sink: BinaryIO
    start: int = 0
    stop: int | None = None
    max_bytes: int | None = None
    file: FileInfo | None = None
    copied_bytes: int = 0
    furthest_bytes: int = 0

    def attempt(self) -> Body:
        if self.copied_bytes and not self._resumable():
            self._rewind()
        try:
            with self.get(self.uri, self.start + self.copied_bytes, self.stop) as body:
                self._check_same(body.file)
                self._check_size(body.file.size_bytes or 0)
                self._copy(body)
                return body
        except Transient as failure:
            failure.progressed = self.copied_bytes >= self.furthest_bytes + _PROGRESS_BYTES
            self.furthest_bytes = max(self.furthest_bytes, self.copied_bytes)
            raise

    def _resumable(self) -> bool:
        version = self.file.version if self.file else None
        weak = version is None or version.startswith("W/")
        return not weak and self.start + self.copied_bytes not in (self.stop, self._end())  # no empty range

    def _end(self) -> int | None:
        size = self.file.size_bytes if self.file else None
        return size if size is None or self.stop is None else min(size, self.stop)

    def _check_same(self, file: FileInfo) -> None:
        if self.copied_bytes and file != self.file:
            self._rewind()
            raise Transient("the file changed while it was read")
        self.file = file

    def _check_size(self, size_bytes: int) -> None:
        if self.max_bytes is not None and size_bytes > self.max_bytes:
            raise OSError(errno.EFBIG, f"Larger than {self.max_bytes} bytes", redact(self.uri))

    def _copy(self, body: Body) -> None:
        position = body.offset
        if position > self.start + self.copied_bytes:
            raise Transient("the server sent another range than was asked for")
        for chunk in body.chunks:
            first = self.start + self.copied_bytes - position
            self._write(memoryview(chunk)[first : None if self.stop is None else self.stop - position])
            position += len(chunk)
            # A body that ends at `stop` is read to its end, which frees the connection for the next request.
            if self.stop is not None and position >= self.stop + body.ranged:
                return
        if self.start + self.copied_bytes < (self._end() or 0):
            raise Transient("the body was cut short")

    def _write(self, data: memoryview) -> None:
        self._check_size(self.copied_bytes + len(data))
        with _local_disk(self.uri):
            while data:
                written = self.sink.write(data)
                self.copied_bytes += written
                data = data[written:]

    def _rewind(self) -> None:
        self.sink.seek(0)
        self.sink.truncate()
        self.copied_bytes = 0


class _Blocks(io.RawIOBase):
    """Reads ahead by blocks that grow while reading is sequential."""

    def __init__(self, fetch: Callable[[str, int, int], tuple[bytes, Body]], file: FileInfo, head: bytes):
        self._fetch, self._file, self._size = fetch, file, file.size_bytes or 0
        self._block, self._block_offset = head, 0
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Seek before the start", redact(self._file.uri))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(_LARGEST_BLOCK_BYTES), memoryview(b"")))

    def _next(self, wanted_bytes: int) -> memoryview:
        if self._position >= self._size:
            return memoryview(b"")
        if not 0 <= self._position - self._block_offset < len(self._block):
            self._load(wanted_bytes)
        data = memoryview(self._block)[self._position - self._block_offset :][:wanted_bytes]
        self._position += len(data)
        return data

    def _load(self, wanted_bytes: int) -> None:
        sequential = self._position == self._block_offset + len(self._block)
        ahead = 4 * len(self._block) if sequential else _FIRST_BLOCK_BYTES
        size = min(max(ahead, wanted_bytes), _LARGEST_BLOCK_BYTES)
        block, body = self._fetch(self._file.uri, self._position, self._position + size)
        if body.file != self._file:
            raise OSError(errno.ESTALE, "Changed while it was read", redact(self._file.uri))
        self._block, self._block_offset = block, self._position


@contextmanager
def _local_disk(uri: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot keep a local copy of {redact(uri)}: {error}") from error
