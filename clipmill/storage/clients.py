"""One client for each process, shared by its threads."""

import functools
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

CONNECTIONS_PER_HOST = 64

_lock = threading.RLock()


def per_process(make: Callable[P, T]) -> Callable[P, T]:
    """Like `functools.cache`, but a forked child makes its own: it must not talk on its parent's sockets."""
    made: dict[object, T] = {}

    @functools.wraps(make)
    def cached(*args: P.args, **kwargs: P.kwargs) -> T:
        key = (os.getpid(), args, *kwargs.items())
        if key not in made:
            with _lock:
                if key not in made:
                    made[key] = make(*args, **kwargs)
        return made[key]

    return cached


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()  # the thread that held the old one is not in the child


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
