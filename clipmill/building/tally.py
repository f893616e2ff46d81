"""This process's running counts, which feed the progress bar and Beam's metrics."""

import threading
from collections import Counter

_lock = threading.Lock()
_counts: Counter[str] = Counter()
_unreported: Counter[str] = Counter()


def add(**amounts: int) -> None:
    with _lock:
        _counts.update(amounts)
        _unreported.update(amounts)


def totals() -> Counter[str]:
    with _lock:
        return _counts.copy()


def take_unreported() -> Counter[str]:
    with _lock:
        taken = _unreported.copy()
        _unreported.clear()
    return taken
