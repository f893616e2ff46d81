"""What Cloud Storage and S3 have in common."""

import errno
import re
import uuid
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from clipmill.errors import StorageError
from clipmill.storage.remote import RemoteStore
from clipmill.storage.store import FileInfo
from clipmill.storage.uris import redact

PAGE_OBJECTS = 1000
UPLOAD_ID = "clipmill-upload"  # the key, in an object's metadata, of the upload that made it

_FOLDER_MARKERS = ("/", "_$folder$")
_LONGEST_NAME_BYTES = 1024


@dataclass(frozen=True, slots=True)
class Location:
    root: str  # gs://bucket
    bucket: str
    name: str  # literal: `?`, `#` and `%` mean nothing here

    @classmethod
    def of(cls, uri: str) -> Self:
        prefix, _, rest = uri.partition("://")
        bucket, _, name = rest.partition("/")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*[A-Za-z0-9]", bucket):
            raise StorageError(f"{redact(uri)}: that is not a valid name for a bucket")
        if len(name.encode(errors="replace")) > _LONGEST_NAME_BYTES or re.search("[\ud800-\udfff]", name):
            raise OSError(errno.EINVAL, f"A name must be UTF-8 of at most {_LONGEST_NAME_BYTES} bytes", uri)
        return cls(f"{prefix}://{bucket}", bucket, name)

    @classmethod
    def of_object(cls, uri: str) -> Self:
        location = cls.of(uri)
        if location.name in ("", ".", "..") or location.name.endswith("/"):
            raise missing_object(uri)
        return location

    @property
    def uri(self) -> str:
        return f"{self.root}/{self.name}"


@dataclass(frozen=True, slots=True)
class Page:
    files: list[FileInfo]
    next_token: str | None


class BucketStore(RemoteStore):
    """Each abstract method makes one attempt, and raises `Transient` if another is worth making."""

    @abstractmethod
    def _stat(self, at: Location) -> tuple[FileInfo, str | None]:
        """The object, and the upload that made it."""

    @abstractmethod
    def _page(self, prefix: Location, recursive: bool, token: str | None) -> Page: ...

    @abstractmethod
    def _put(self, path: Path, at: Location, replace: bool, upload_id: str) -> bool: ...

    @abstractmethod
    def _delete(self, at: Location) -> None: ...

    def stat(self, uri: str) -> FileInfo:
        return self._retry(uri, partial(self._stat, Location.of_object(uri)))[0]

    def list(self, folder: str, *, recursive: bool = True) -> Iterator[FileInfo]:
        prefix, token = Location.of(folder.rstrip("/") + "/"), None
        while True:
            page = self._retry(folder, partial(self._page, prefix, recursive, token))
            files = (file for file in page.files if not file.uri.endswith(_FOLDER_MARKERS))
            yield from sorted(files, key=lambda file: file.uri)  # emulators do not sort
            if not (token := page.next_token):
                return

    def publish(self, path: Path, uri: str, *, replace: bool = False) -> bool:
        at, upload_id = Location.of_object(uri), uuid.uuid4().hex
        try:
            if self._retry(uri, partial(self._put, path, at, replace, upload_id)):
                return True
            # When the answer to an upload is lost, its retry finds the name taken by its own object.
            return self._retry(uri, partial(self._stat, at))[1] == upload_id
        except OSError as error:
            raise StorageError(f"Cannot write {uri}: {error}") from error
        finally:
            path.unlink(missing_ok=True)

    def delete(self, uri: str) -> None:
        with suppress(FileNotFoundError):
            self._retry(uri, partial(self._delete, Location.of_object(uri)))


def missing_object(uri: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such object", uri)


def missing_bucket(at: Location) -> StorageError:
    return StorageError(f"The bucket {at.root} does not exist")
