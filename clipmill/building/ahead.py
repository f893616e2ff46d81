"""Calls that were made before the graph asked for them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class Ahead:
    def __init__(self) -> None:
        self._calls: list[tuple[object, object, Future[Any]]] = []
        self._lock = threading.Lock()
        self._stopped = False

    def run(self, function: Callable[..., T], element: object, *arguments: object) -> T | None:
        """The call's result, which is also kept for `take`. None once stopped, or if the call failed."""
        future: Future[T] = Future()
        with self._lock:
            if self._stopped:
                return None
            self._calls.append((function, element, future))
        try:
            future.set_result(function(element, *arguments))
        except Exception as error:  # noqa: BLE001 - whoever takes the future gets it
            future.set_exception(error)
            return None
        return future.result()

    def take(self, function: object, element: object) -> "Future[Any] | None":
        """The first to ask has caught up, so nothing more starts ahead."""
        with self._lock:
            self._stopped = True
            for place, (called, given, _) in enumerate(self._calls):
                if called is function and given == element:
                    return self._calls.pop(place)[2]
        return None

    def stop(self) -> None:
        self._stopped = True
