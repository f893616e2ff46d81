"""Finds the cuts in a video: one pass measures every frame's change, and any threshold is applied to that."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import av
import numpy as np
from more_itertools import chunked, last
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipmill.curation.thumbnails import SIDE, rough_frames, thumbnails
from clipmill.media.info import VideoInfo

ANALYSIS_VERSION = 1
DEFAULT_THRESHOLD = 0.1
LEVEL = 4  # of brightness or colour, in the values of `Pictures`

Pictures = NDArray[np.int16]  # (frames, 3, SIDE, SIDE), in quarters of a level
Break = tuple[int, int]  # the first and the stop of the frames between two scenes; equal at a plain cut

_BATCH_FRAMES = 32
_FLASH_FRAMES = 4  # a picture that is back after this many frames never left
_NEIGHBOURS = 4  # on each side: the frames that tell how much change is usual here
_STEPS = 200  # of a stored byte, for a change of 1
_LEAST_CONTRAST = 4 * 8  # added to the pictures' contrast, so that noise in blank ones stays small
_WHOLE_TINT = 4 * 400  # the shift of the mean Y, U and V together that is a change of 1

LAG_FRAMES = _BATCH_FRAMES + _FLASH_FRAMES + _NEIGHBOURS  # from a cut until `changes_in` has settled it


def measure_changes(path: str, info: VideoInfo) -> bytes:
    return last(changes_in(picture_batches(rough_frames(path, info))))


def picture_batches(frames: Iterable[av.VideoFrame]) -> Iterator[Pictures]:
    for batch in chunked(thumbnails(frames), _BATCH_FRAMES):
        yield np.sum(batch, axis=2, dtype=np.int16)


def changes_in(batches: Iterable[Pictures]) -> Iterator[bytes]:
    """A byte for each frame so far: the least distance between a picture shortly before it and one from it on."""
    changes = bytearray()
    pictures: Pictures = np.empty((0, 3, SIDE, SIDE), np.int16)
    for batch in batches:
        pictures = np.concatenate([pictures[-_FLASH_FRAMES - 1 :], batch])
        changes += b"\xff" * len(batch)
        _lower(np.frombuffer(changes, np.uint8)[-len(pictures) :], pictures)
        yield b"\0" + changes[1:]


def find_cuts(changes: bytes, threshold: float = DEFAULT_THRESHOLD) -> list[int]:
    """The frames that start a new scene: those whose change stands out from the usual one by `threshold`."""
    change, margin = np.frombuffer(changes, np.uint8), threshold * _STEPS
    *_, second, largest = np.sort(np.hstack(_neighbours(change, beyond_the_ends=0))).T
    usual = np.maximum(second, np.minimum(largest, _STEPS // 8))  # above that, the largest is another cut
    # A cut into or out of a flurry stands out on one side only, so it needs more.
    calmer = np.minimum(*(side.max(1) for side in _neighbours(change, beyond_the_ends=255)))
    is_cut = (change > 1.5 * usual + margin) | (change > 3.0 * calmer + 3 * margin)
    return [int(frame) for frame in np.flatnonzero(is_cut)]


def in_scenes(info: VideoInfo, breaks: Sequence[Break]) -> VideoInfo:
    cuts = {frame for ends in breaks for frame in ends} - {0, len(info.timeline)}
    left_out = frozenset(first for first, stop in breaks if first < stop)
    return replace(info, cuts=tuple(sorted(cuts)), left_out=left_out)


def runs_of(marks: NDArray[np.bool_]) -> list[Break]:
    edges = np.flatnonzero(np.diff(marks, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def widened(breaks: Iterable[Break], margin: int, count: int) -> list[Break]:
    """In order, within `count` frames, and joined where they then touch."""
    joined: list[Break] = []
    for first, stop in sorted(breaks):
        first, stop = max(0, first - margin), min(count, stop + margin)
        if joined and first <= joined[-1][1]:
            first, stop = joined[-1][0], max(stop, joined.pop()[1])
        joined.append((first, stop))
    return joined


def _neighbours(change: NDArray[np.uint8], beyond_the_ends: int) -> list[NDArray[np.uint8]]:
    """For each frame, the changes just before it, and those just after it."""
    runs = sliding_window_view(np.pad(change, _NEIGHBOURS, constant_values=beyond_the_ends), _NEIGHBOURS)
    return [runs[: len(change)], runs[_NEIGHBOURS + 1 :]]


def _lower(changes: NDArray[np.uint8], pictures: Pictures) -> None:
    """The distance between two pictures bounds the change at every frame between them."""
    distances = _distances_in(pictures)
    for gap in range(1, min(_FLASH_FRAMES + 2, len(pictures))):
        bounds = np.minimum(255, distances(gap) * _STEPS).astype(np.uint8)
        for first in range(1, gap + 1):
            between = changes[first : first + len(bounds)]
            np.minimum(between, bounds, out=between)


def _distances_in(pictures: Pictures) -> Callable[[int], NDArray[np.float64]]:
    """From each picture to the one `gap` later: what a small move cannot explain, as a share of their contrast.

    A change of the overall tint counts apart and for less, or every step of a fade would be a cut.
    """
    tints = pictures.sum((2, 3), np.int32) // SIDE**2
    shapes = pictures - tints.astype(np.int16)[..., None, None]
    values = shapes[..., 1:-1, 1:-1].reshape(len(pictures), -1)
    least, greatest = _nearby(np.minimum, shapes), _nearby(np.maximum, shapes)
    contrast = (greatest - least).sum(1, np.int32) + _LEAST_CONTRAST // 2 * values.shape[1]

    def distances(gap: int) -> NDArray[np.float64]:
        before, after = slice(-gap), slice(gap, None)
        unexplained = sum(
            np.abs(values[one] - np.minimum(np.maximum(values[one], least[other]), greatest[other]))
            for one, other in [(before, after), (after, before)]
        )
        shift = np.abs(tints[after] - tints[before]).sum(1) / _WHOLE_TINT
        return np.asarray(np.sum(unexplained, 1, np.int32) / (contrast[before] + contrast[after]) + shift)

    return distances


def _nearby(extreme: np.ufunc, pictures: Pictures) -> NDArray[np.int16]:
    """The extreme within one cell of each inner cell, as a row for each picture."""
    rows = extreme(extreme(pictures[..., :-2, :], pictures[..., 1:-1, :]), pictures[..., 2:, :])
    return np.reshape(extreme(extreme(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:]), (len(pictures), -1))
