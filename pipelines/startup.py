"""Starts a local run quickly. Until the libraries are loaded, most cores have nothing to do."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from clipmill.recipe.outputs import WorkerSettings
from clipmill.runtime.machine import Machine

_LOCAL_RUNNERS = {"direct", "switchingdirect", "fnapi"}
# Beam imports these for its connectors wherever they are installed, and does without them elsewhere.
_UNUSED = ("apitools", "boto3", "bson", "google.api_core", "google.auth", "google.cloud", "pandas", "pymongo")


class _Hider:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(name=name)


def is_local(runner: str) -> bool:
    return runner.lower().removesuffix("runner") in _LOCAL_RUNNERS


@contextmanager
def warm_machine(settings: WorkerSettings) -> Iterator[Machine]:
    """Starts the children, which load their libraries while this process loads its own."""
    with closing(Machine.acquire(settings)) as machine:
        machine.pool.warm()
        yield machine


def import_beam() -> None:
    if "apache_beam" in sys.modules:
        return
    hider = _Hider()
    sys.meta_path.insert(0, hider)
    logging.disable(logging.WARNING)  # about those connectors
    gc.disable()
    try:
        import apache_beam  # noqa: F401
        import pyarrow

        pyarrow.array([])  # it looks for pandas once, on first use
    finally:
        sys.meta_path.remove(hider)
        logging.disable(logging.NOTSET)
        if "torch" not in sys.modules:  # whose bindings would report, at exit, all that was frozen as leaked
            gc.freeze()
        gc.enable()
