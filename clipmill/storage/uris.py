"""Paths and URLs as literal strings: no name is ever a glob."""

import os
import re
from urllib.parse import unquote, urlsplit

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_SIGNING_PARAMETER = re.compile(
    r"x-amz-.*|x-goog-.*|awsaccesskeyid|googleaccessid|expires?|policy|key-pair-id"
    r"|s[vprteksi]|sp[r]|srt|sk[a-z]+|.*(sig|signature|token|secret|password|credential|auth|hmac)|(api|access)?[_-]?key",
    re.IGNORECASE,
)


def scheme(uri: str) -> str:
    """`gs`, `https` and so on; empty for a local path."""
    match = _SCHEME.match(uri)
    return match[1].lower() if match else ""


def is_local(uri: str) -> bool:
    return not scheme(uri)


def absolute(uri: str) -> str:
    """A local path or `file://` URL as an absolute path; any other URI as it is."""
    if scheme(uri) == "file":
        return unquote(urlsplit(uri).path)
    return os.path.abspath(os.path.expanduser(uri)) if is_local(uri) else uri


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def redact(uri: str) -> str:
    """The URI without its user, password and signing parameters. The rest of a query may name the video."""
    if scheme(uri) not in ("http", "https"):
        return uri
    address, _, query = uri.partition("?")
    address = re.sub(r"://[^/]*@", "://", address, count=1)
    kept = [pair for pair in query.split("&") if pair and not _SIGNING_PARAMETER.fullmatch(pair.split("=")[0])]
    return f"{address}?{'&'.join(kept)}" if kept else address
