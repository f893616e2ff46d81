"""How long to wait for a server, and how often to ask again."""

import logging
import math
import os
import random
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self, TypeVar

from clipmill.errors import RecipeError, StorageError
from clipmill.storage.uris import redact

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 60.0
_log = logging.getLogger(__name__)
_jitter = random.SystemRandom()  # leaves the caller's seeded generator alone, and differs between forks


@dataclass(frozen=True, slots=True)
class Patience:
    """Each field is set by the variable `CLIPMILL_STORAGE_<FIELD>`."""

    timeout_seconds: float = 30.0
    retries: int = 6
    backoff_seconds: float = 0.5
    outage_urls: int = 10

    @classmethod
    def from_environment(cls) -> Self:
        settings: dict[str, Any] = {name: _setting(name, value) for name, value in asdict(cls()).items()}
        return cls(**settings)


class Transient(Exception):
    """A failure that may pass. Its message holds no URL."""

    def __init__(self, cause: str, *, answered: bool = True, wait_seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.answered = answered
        self.wait_seconds = wait_seconds
        self.progressed = False


class Outage(StorageError):
    """A failure that outlasted the retries."""

    cause = ""
    answered = True


def retry(uri: str, attempt: Callable[[], T], retries: int | None = None) -> T:
    patience = Patience.from_environment()
    failures = 0
    while True:
        try:
            return attempt()
        except Transient as failure:
            failures = 1 if failure.progressed else failures + 1
            if failures > (patience.retries if retries is None else retries):
                raise _outage(uri, failure, failures) from None
            backoff = patience.backoff_seconds * 2 ** min(failures - 1, 32) * _jitter.uniform(0.5, 1)
            wait = min(max(backoff, failure.wait_seconds), _LONGEST_WAIT_SECONDS)
            _log.debug("%s: %s; trying again in %.1f s", redact(uri), str(failure), wait)
        time.sleep(wait)


def check_transient_status(status: int, retry_after: str | None) -> None:
    if status in (408, 429) or status >= 500:
        raise Transient(f"HTTP {status}", wait_seconds=_seconds_to_wait(retry_after or ""))


def broken_connection(error: BaseException) -> Transient:
    """Names the innermost cause alone: the wrappers around it quote the URL."""
    while inner := error.__cause__ or error.__context__:
        if isinstance(error, OSError) and type(error).__module__ in ("builtins", "socket", "ssl"):
            break
        error = inner
    if isinstance(error, TimeoutError):
        return Transient("timed out", answered=False)
    if isinstance(error, OSError) and error.strerror:
        return Transient(error.strerror, answered=False)
    return Transient(f"the connection broke ({type(error).__name__})")


def parse_http_date(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None


def _seconds_to_wait(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    return (parse_http_date(retry_after) or 0) - time.time()


def _outage(uri: str, failure: Transient, attempts: int) -> Outage:
    cause = f"{failure}, after {attempts} attempt{'s' * (attempts > 1)}"
    outage = Outage(f"{redact(uri)}: {cause}. CLIPMILL_STORAGE_RETRIES sets how often to ask again")
    outage.cause, outage.answered = cause, failure.answered
    return outage


def _setting(name: str, default: float) -> float:
    variable = f"CLIPMILL_STORAGE_{name.upper()}"
    text = os.environ.get(variable) or str(default)
    try:
        value = type(default)(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf or (value == 0 and name == "timeout_seconds"):
        raise RecipeError(f"{variable} is {text!r}, but must be a positive number such as {default}")
    return value
