"""HTTP through `requests`, for web servers and Cloud Storage."""

import logging
import re
from collections.abc import Iterator
from typing import TypeVar

import requests
import urllib3
from requests.adapters import HTTPAdapter

from clipmill.storage.clients import CONNECTIONS_PER_HOST
from clipmill.storage.remote import CHUNK_BYTES, Body, range_header
from clipmill.storage.retries import Patience, Transient, parse_http_date
from clipmill.storage.store import FileInfo

S = TypeVar("S", bound=requests.Session)

NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)
BODY_STATUSES = (200, 203, 206, 416)

_CONTENT_RANGE = re.compile(r"bytes[ =]*(?:(\d{1,19})-\d+|\*)/(?:(\d{1,19})|\*)", re.IGNORECASE)


def pooled(session: S) -> S:
    for prefix in ("http://", "https://"):
        session.mount(prefix, HTTPAdapter(pool_connections=32, pool_maxsize=CONNECTIONS_PER_HOST))
    for name in ("urllib3.connection", "urllib3.connectionpool"):
        logging.getLogger(name).addFilter(_hide_queries)
    return session


def request_range(session: requests.Session, url: str, start: int, stop: int | None) -> requests.Response:
    header = range_header(start, stop)
    timeout = Patience.from_environment().timeout_seconds
    return session.get(url, headers={"Range": header} if header else None, stream=True, timeout=timeout)


def body_of(uri: str, response: requests.Response, version: str | None) -> Body:
    """The bytes as they are stored: sizes and ranges count those, whatever the Content-Encoding."""
    offset, size_bytes = _extent(response)
    file = FileInfo(uri, size_bytes, version, parse_http_date(response.headers.get("Last-Modified", "")))
    past_the_end = response.status_code == 416
    chunks: Iterator[bytes] = response.raw.stream(CHUNK_BYTES, decode_content=False)
    return Body(file, offset, response.status_code in (206, 416), iter(()) if past_the_end else chunks)


def without_queries(text: str) -> str:
    return re.sub(r"\?\S+", "", text)


def _extent(response: requests.Response) -> tuple[int, int | None]:
    """Where the body starts, and the size of the whole file."""
    if response.status_code not in (206, 416):
        return 0, response.raw.length_remaining
    if match := _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", "").strip()):
        return int(match[1] or 0), int(match[2]) if match[2] else None
    if response.status_code == 206:
        raise Transient("the server sent a range without saying which")
    return 0, None


def _hide_queries(record: logging.LogRecord) -> bool:
    """urllib3 logs whole URLs, signatures included."""
    record.msg, record.args = without_queries(record.getMessage()), None
    record.exc_info = None
    return True
