"""Loads Beam quickly for a local run. Until it is loaded, most cores have nothing to do."""

import gc
import logging
import sys

# Beam imports these for its connectors wherever they are installed, and does without them elsewhere.
_UNUSED = ("boto3", "bson", "google.api_core", "google.auth", "google.cloud", "pandas", "pymongo")


class _Hider:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(name=name)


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
