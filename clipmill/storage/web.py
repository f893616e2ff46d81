"""http:// and https://, read-only."""

import errno
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import responses
from http.cookiejar import DefaultCookiePolicy
from pathlib import Path
from typing import TypeVar

import requests
import urllib3

from clipmill.errors import RecipeError, StorageError
from clipmill.storage.clients import per_process
from clipmill.storage.outages import OutageWatch
from clipmill.storage.remote import Body, RemoteStore
from clipmill.storage.responses import BODY_STATUSES, NETWORK_ERRORS, body_of, pooled, request_range
from clipmill.storage.retries import broken_connection, check_transient_status
from clipmill.storage.store import FileInfo
from clipmill.storage.uris import redact

T = TypeVar("T")

_ERRNO_BY_STATUS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


class WebStore(RemoteStore):
    def stat(self, uri: str) -> FileInfo:
        return self._retry(uri, lambda: self._stat_once(uri))

    def list(self, folder: str, *, recursive: bool = True) -> Iterator[FileInfo]:
        raise RecipeError(f"{redact(folder)}: a web server cannot be listed; name its files in a manifest")

    def publish(self, path: Path, uri: str, *, replace: bool = False) -> bool:
        raise _read_only(uri)

    def delete(self, uri: str) -> None:
        raise _read_only(uri)

    def _stat_once(self, uri: str) -> FileInfo:
        # Not HEAD: a signed URL is signed for GET alone, and many servers answer HEAD wrongly.
        with self._get(uri, 0, 1) as body:
            if body.ranged:
                next(body.chunks, None)  # a connection is used again only once its body is read
            return body.file

    def _retry(self, uri: str, attempt: Callable[[], T]) -> T:
        return _watch().retry(uri, attempt, probe=self._stat_once)

    @contextmanager
    def _get(self, uri: str, start: int, stop: int | None) -> Iterator[Body]:
        try:
            with _request(uri, start, stop) as response:
                _check_status(uri, response)
                headers = response.headers
                yield body_of(uri, response, headers.get("ETag") or headers.get("Last-Modified"))
        except NETWORK_ERRORS as error:
            raise _bad_certificate(uri, error) or broken_connection(error) from None


def _request(uri: str, start: int, stop: int | None) -> requests.Response:
    try:
        return request_range(_session(), uri, start, stop)
    except requests.TooManyRedirects:
        raise OSError(errno.ELOOP, "Too many redirects", redact(uri)) from None
    except (ValueError, urllib3.exceptions.LocationValueError):
        raise OSError(errno.EINVAL, "Not a valid URL, or redirects to none", redact(uri)) from None


def _check_status(uri: str, response: requests.Response) -> None:
    status = response.status_code
    check_transient_status(status, response.headers.get("Retry-After"))
    if status == 407:
        raise StorageError(f"{redact(uri)}: the proxy wants credentials (HTTP 407); check HTTP_PROXY")
    if status not in BODY_STATUSES:
        cause = f"HTTP {status} {responses.get(status, '')}".strip()
        raise OSError(_ERRNO_BY_STATUS.get(status, errno.EIO), cause, redact(uri))


def _bad_certificate(uri: str, error: BaseException | None) -> OSError | None:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    if not isinstance(error, ssl.SSLCertVerificationError):
        return None
    cause = f"Untrusted certificate ({error.verify_message}); REQUESTS_CA_BUNDLE names the authorities"
    return OSError(errno.EPROTO, cause, redact(uri))


def _read_only(uri: str) -> RecipeError:
    return RecipeError(f"{redact(uri)}: a web server is read-only; write to a folder, gs:// or s3://")


@per_process
def _session() -> requests.Session:
    session = pooled(requests.Session())
    session.headers["Accept-Encoding"] = "identity"
    # Cookies last for one chain of redirects, so that no row depends on which rows came before it.
    session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
    return session


_watch = per_process(OutageWatch)
