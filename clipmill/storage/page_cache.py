"""Streams bulk bytes through a few pages of memory.

Raw frames are written once and read once. Left in the page cache they push out all else, and in a virtual
machine a page that is touched for the first time costs more than reading it back from the disk.
"""

import contextlib
import os

BULK_BYTES = 2**19
WRITE_BYTES = 2**20  # at a time: the kernel then takes large pages, at a quarter less work


def prefetch(path: str, offset: int, size: int) -> None:
    _advise(path, offset, size, "POSIX_FADV_WILLNEED")


def evict(path: str, offset: int, size: int) -> None:
    """Frees the pages that are on the disk, and sets it to work on the others."""
    _advise(path, offset, size, "POSIX_FADV_DONTNEED")


def _advise(path: str, offset: int, size: int, advice: str) -> None:
    if size >= BULK_BYTES and hasattr(os, advice):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:  # only a hint
            os.posix_fadvise(file.fileno(), offset, size, getattr(os, advice))
