"""gs://, Google Cloud Storage."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import google.auth
from google.api_core.exceptions import GoogleAPICallError, NotFound, PreconditionFailed, from_http_response
from google.auth.compute_engine import detect_gce_residency_linux
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, TransportError
from google.auth.transport.requests import AuthorizedSession
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption

from clipmill.errors import StorageError
from clipmill.storage.buckets import (
    PAGE_OBJECTS,
    UPLOAD_ID,
    BucketStore,
    Location,
    Page,
    missing_bucket,
    missing_object,
)
from clipmill.storage.clients import per_process
from clipmill.storage.remote import Body
from clipmill.storage.responses import (
    BODY_STATUSES,
    NETWORK_ERRORS,
    body_of,
    pooled,
    request_range,
    without_queries,
)
from clipmill.storage.retries import Patience, Transient, broken_connection, check_transient_status
from clipmill.storage.store import FileInfo

_UPLOAD_CHUNK_BYTES = 32 << 20
_LISTED_FIELDS = "items(name,size,generation,updated),nextPageToken"
_SIGNS_OF_CREDENTIALS = (
    "GOOGLE_APPLICATION_CREDENTIALS",
    "CLOUDSDK_CONFIG",
    "GCE_METADATA_HOST",
    "KUBERNETES_SERVICE_HOST",
    "K_SERVICE",
    "CLOUD_RUN_JOB",
    "GAE_ENV",
)


@dataclass(frozen=True, slots=True)
class _Connection:
    client: Any
    session: Any
    anonymous: bool


class GcsStore(BucketStore):
    @contextmanager
    def _get(self, uri: str, start: int, stop: int | None) -> Iterator[Body]:
        # The client's own download shows the size and generation only once it has ended: too late to resume.
        at = Location.of_object(uri)
        with _translated(at):
            connection = _connection()
            path = f"download/storage/v1/b/{at.bucket}/o/{quote(at.name, safe='')}?alt=media"
            url = f"{connection.client.api_endpoint.rstrip('/')}/{path}"
            with request_range(connection.session, url, start, stop) as response:
                if response.status_code not in BODY_STATUSES:
                    raise from_http_response(response)
                yield body_of(uri, response, response.headers.get("X-Goog-Generation"))

    def _stat(self, at: Location) -> tuple[FileInfo, str | None]:
        with _translated(at):
            blob = _blob(at)
            blob.reload(**_once())
        return _describe(at, blob), (blob.metadata or {}).get(UPLOAD_ID)

    def _page(self, prefix: Location, recursive: bool, token: str | None) -> Page:
        with _translated(prefix):
            listing = _connection().client.list_blobs(
                prefix.bucket,
                prefix=prefix.name,
                delimiter=None if recursive else "/",
                page_token=token,
                page_size=PAGE_OBJECTS,
                fields=_LISTED_FIELDS,
                **_once(),
            )
            return Page([_describe(prefix, blob) for blob in next(listing.pages)], listing.next_page_token)

    def _put(self, path: Path, at: Location, replace: bool, upload_id: str) -> bool:
        with _translated(at):
            blob = _blob(at)
            blob.metadata = {UPLOAD_ID: upload_id}
            try:
                blob.upload_from_filename(path, if_generation_match=None if replace else 0, **_once())
            except PreconditionFailed:
                if replace:
                    raise
                return False
        return True

    def _delete(self, at: Location) -> None:
        with _translated(at):
            _blob(at).delete(**_once())


def _blob(at: Location) -> Any:
    return _connection().client.bucket(at.bucket).blob(at.name, chunk_size=_UPLOAD_CHUNK_BYTES)


def _once() -> dict[str, Any]:
    return {"retry": None, "timeout": Patience.from_environment().timeout_seconds}


def _describe(at: Location, blob: Any) -> FileInfo:
    modified_seconds = blob.updated.timestamp() if blob.updated else None
    return FileInfo(f"{at.root}/{blob.name}", blob.size, str(blob.generation), modified_seconds)


@contextmanager
def _translated(at: Location) -> Iterator[None]:
    try:
        yield
    except NotFound as error:
        exists = "No such object" in error.message or _bucket_exists(at)
        raise (missing_object(at.uri) if exists else missing_bucket(at)) from None
    except GoogleAPICallError as error:
        check_transient_status(error.response.status_code, error.response.headers.get("Retry-After"))
        raise _refusal(at, error) from None
    except DataCorruption:
        raise Transient("the upload was damaged on its way") from None
    except (*NETWORK_ERRORS, TransportError) as error:
        raise broken_connection(error) from None
    except GoogleAuthError as error:
        if error.retryable:
            raise Transient("Google's token service is busy") from None
        raise StorageError(f"{at.uri}: the Google credentials do not work: {error}") from None


def _bucket_exists(at: Location) -> bool:
    try:
        next(_connection().client.list_blobs(at.bucket, max_results=1, **_once()).pages)
    except NotFound:
        return False
    except GoogleAPICallError as error:  # a reader need not be allowed to list
        check_transient_status(error.response.status_code, None)
    except NETWORK_ERRORS as error:
        raise broken_connection(error) from None
    return True


def _refusal(at: Location, error: Any) -> StorageError:
    status = error.response.status_code
    message = f"{at.uri}: Cloud Storage answered HTTP {status}: {without_queries(error.message)}"
    if status in (401, 403) and _connection().anonymous:
        message += (
            "\nNo credentials were found: run `gcloud auth application-default login`, "
            "or set GOOGLE_APPLICATION_CREDENTIALS"
        )
    return StorageError(message)


def _connection() -> _Connection:
    return _connect(os.environ.get("STORAGE_EMULATOR_HOST"), os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"))


@per_process
def _connect(emulator: str | None, key_file: str | None) -> _Connection:
    credentials = None if emulator and not key_file else _find_credentials(key_file)
    signer = credentials or AnonymousCredentials()
    # Anonymous credentials cannot be refreshed, and trying to would hide the server's 401.
    session = pooled(AuthorizedSession(signer, max_refresh_attempts=2 if credentials else 0))
    client = storage.Client(project=None, credentials=signer, _http=session)
    # For its traces the client would fetch each bucket's metadata, on a thread that a fork may catch mid-way.
    client._bucket_metadata_cache = None
    return _Connection(client, session, anonymous=credentials is None)


def _find_credentials(key_file: str | None) -> Any:
    if not _may_have_credentials():
        return None
    try:
        return google.auth.default(scopes=storage.Client.SCOPE)[0]
    except DefaultCredentialsError:
        if key_file:
            raise
        return None


def _may_have_credentials() -> bool:
    """Away from Google Cloud, the search for credentials waits many seconds for a metadata server."""
    settings = os.environ.get("APPDATA") or os.path.expanduser("~/.config")
    return (
        any(os.environ.get(name) for name in _SIGNS_OF_CREDENTIALS)
        or os.path.exists(os.path.join(settings, "gcloud", "application_default_credentials.json"))
        or detect_gce_residency_linux()
    )
