"""s3://, Amazon S3 and the stores that speak its protocol."""

import errno
import logging
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import boto3
import botocore
import urllib3
from botocore import exceptions
from botocore.config import Config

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
from clipmill.storage.clients import CONNECTIONS_PER_HOST, per_process
from clipmill.storage.remote import CHUNK_BYTES, Body, range_header
from clipmill.storage.retries import Patience, Transient, broken_connection, check_transient_status, retry
from clipmill.storage.store import FileInfo

# One request leaves nothing behind even after `kill -9`, so a shard of usual size is not sent in parts.
_LARGEST_SINGLE_UPLOAD_BYTES = 1 << 30
_PART_BYTES = 64 << 20
_MOST_PARTS = 10_000

_TRANSIENT_CODES = {"RequestTimeout", "SlowDown", "InternalError", "ConditionalRequestConflict", "BadDigest"}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
)
_log = logging.getLogger(__name__)


class S3Store(BucketStore):
    @contextmanager
    def _get(self, uri: str, start: int, stop: int | None) -> Iterator[Body]:
        at, header = Location.of_object(uri), range_header(start, stop)
        try:
            answer = _call("get_object", at, **({"Range": header} if header else {}))
        except _PastTheEnd:
            yield Body(FileInfo(uri, None, None), 0, True, iter(()))
            return
        extent = answer.get("ContentRange")
        size_bytes = int(extent.rpartition("/")[2]) if extent else answer["ContentLength"]
        with _translated(at), closing(answer["Body"]) as stream:
            file = _describe(uri, size_bytes, answer)
            yield Body(file, start if extent else 0, bool(extent), stream.iter_chunks(CHUNK_BYTES))

    def _stat(self, at: Location) -> tuple[FileInfo, str | None]:
        try:
            answer = _call("head_object", at)
        except StorageError:
            # The answer to HEAD has no body to say whether the key, the bucket or a permission is missing.
            with self._get(at.uri, 0, 1):
                raise Transient("the object appeared while it was looked up") from None
        metadata = {name.lower(): value for name, value in answer["Metadata"].items()}  # proxies change case
        return _describe(at.uri, answer["ContentLength"], answer), metadata.get(UPLOAD_ID)

    def _page(self, prefix: Location, recursive: bool, token: str | None) -> Page:
        options = {"Prefix": prefix.name, "Delimiter": None if recursive else "/", "ContinuationToken": token}
        given = {name: value for name, value in options.items() if value}
        with _translated(prefix):
            answer = _client().list_objects_v2(Bucket=prefix.bucket, MaxKeys=PAGE_OBJECTS, **given)
        files = [_describe(f"{prefix.root}/{o['Key']}", o["Size"], o) for o in answer.get("Contents", [])]
        return Page(files, answer.get("NextContinuationToken"))

    def _put(self, path: Path, at: Location, replace: bool, upload_id: str) -> bool:
        send = _put_whole if path.stat().st_size <= _LARGEST_SINGLE_UPLOAD_BYTES else _put_parts
        try:
            send(path, at, {UPLOAD_ID: upload_id}, {} if replace else {"IfNoneMatch": "*"})
        except _NameTaken:
            return False
        return True

    def _delete(self, at: Location) -> None:
        _call("delete_object", at)


class _NameTaken(Exception):
    pass


class _PastTheEnd(Exception):
    pass


def _put_whole(path: Path, at: Location, metadata: dict[str, str], condition: dict[str, str]) -> None:
    with path.open("rb") as file:
        _call("put_object", at, Body=file, Metadata=metadata, **condition)


def _put_parts(path: Path, at: Location, metadata: dict[str, str], condition: dict[str, str]) -> None:
    upload = _call("create_multipart_upload", at, Metadata=metadata)["UploadId"]
    with ExitStack() as on_failure:
        on_failure.callback(_abort, at, upload)
        parts = {"Parts": list(_send_parts(path, at, upload))}
        _call("complete_multipart_upload", at, UploadId=upload, MultipartUpload=parts, **condition)
        on_failure.pop_all()


def _send_parts(path: Path, at: Location, upload: str) -> Iterator[dict[str, Any]]:
    part_bytes = max(_PART_BYTES, math.ceil(path.stat().st_size / _MOST_PARTS))
    with path.open("rb") as file:
        for number, data in enumerate(iter(partial(file.read, part_bytes), b""), start=1):
            send = partial(_call, "upload_part", at, UploadId=upload, PartNumber=number, Body=data)
            yield {"PartNumber": number, "ETag": retry(at.uri, send)["ETag"]}


def _abort(at: Location, upload: str) -> None:
    try:
        retry(at.uri, partial(_call, "abort_multipart_upload", at, UploadId=upload))
    except StorageError as error:  # the failure that led here is the one to report
        if "NoSuchUpload" not in str(error):  # it did complete, and the answer was lost
            _log.warning("Could not abort the multipart upload %s: %s", upload, error)


def _describe(uri: str, size_bytes: int, answer: dict[str, Any]) -> FileInfo:
    # Listings may carry milliseconds, which headers cannot.
    modified_seconds = answer["LastModified"].replace(microsecond=0).timestamp()
    return FileInfo(uri, size_bytes, answer["ETag"].strip('"'), modified_seconds)


def _call(operation: str, at: Location, **arguments: Any) -> Any:
    with _translated(at):
        return getattr(_client(), operation)(Bucket=at.bucket, Key=at.name, **arguments)


@contextmanager
def _translated(at: Location) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        raise _refusal(at, error.response) from None
    except _NETWORK_ERRORS as error:
        raise broken_connection(error) from None
    except exceptions.BotoCoreError as error:
        raise StorageError(f"{at.uri}: {error}") from None


def _refusal(at: Location, answer: dict[str, Any]) -> Exception:
    code, http = answer["Error"].get("Code", ""), answer["ResponseMetadata"]
    status = http["HTTPStatusCode"]
    if status != 501:  # a store without conditional writes will not gain them by waiting
        check_transient_status(status, http["HTTPHeaders"].get("retry-after"))
    if code in _TRANSIENT_CODES:
        return Transient(code)
    known: dict[str | int, Exception] = {
        "NoSuchKey": missing_object(at.uri),
        "NoSuchBucket": missing_bucket(at),
        "InvalidObjectState": OSError(errno.EIO, "Archived: restore it before reading", at.uri),
        412: _NameTaken(),
        416: _PastTheEnd(),
    }
    message = f"{at.uri}: S3 answered HTTP {status}, {code}: {answer['Error'].get('Message', '')}"
    if status in (401, 403) and _client().meta.config.signature_version is botocore.UNSIGNED:
        message += (
            "\nNo credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return known.get(code) or known.get(status) or StorageError(message)


def _client() -> Any:
    identity = tuple(
        os.environ.get(name) for name in ("AWS_ENDPOINT_URL", "AWS_PROFILE", "AWS_ACCESS_KEY_ID")
    )
    return _connect(Patience.from_environment().timeout_seconds, identity)


@per_process
def _connect(timeout_seconds: float, _identity: tuple[str | None, ...]) -> Any:
    session = boto3.Session()
    config = Config(
        connect_timeout=timeout_seconds,
        read_timeout=timeout_seconds,
        retries={"total_max_attempts": 1},
        max_pool_connections=CONNECTIONS_PER_HOST,
        signature_version=None if session.get_credentials() else botocore.UNSIGNED,
    )
    try:
        return session.client("s3", config=config)
    except ValueError:
        raise StorageError("The S3 endpoint is not a valid URL: check AWS_ENDPOINT_URL") from None
