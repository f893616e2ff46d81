"""Finds fades and dissolves, in the same pass over a video that measures its changes."""

import tempfile
from collections.abc import Iterator

import numpy as np
from more_itertools import last
from numpy.typing import NDArray

from clipmill.curation.dissolves import find_dissolves
from clipmill.curation.scenes import (
    DEFAULT_THRESHOLD,
    LEVEL,
    Break,
    Pictures,
    changes_in,
    find_cuts,
    picture_batches,
    runs_of,
    widened,
)
from clipmill.curation.thumbnails import SIDE, rough_frames
from clipmill.media.info import VideoInfo

VERSION = 1

Curve = NDArray[np.floating]  # a value for each frame

_BLACK, _WHITE = 48 * LEVEL, 200 * LEVEL  # the bounds of each, in luma
_BLANK = 1.5 * LEVEL  # of contrast
_LONGEST_RAMP, _LONGEST_FLASH = 150, 20  # in frames
_CHUNK_FRAMES = 1024


def measure_transitions(path: str, info: VideoInfo) -> bytes:
    """The changes, then another byte for each frame: whether it is in a transition."""
    with tempfile.TemporaryFile() as file:  # an hour's pictures take 660 MB

        def written() -> Iterator[Pictures]:
            for batch in picture_batches(rough_frames(path, info)):
                file.write(batch.tobytes())
                yield batch

        changes = last(changes_in(written()))
        file.flush()
        pictures = np.asarray(np.memmap(file, np.int16, "r")).reshape(-1, 3, SIDE, SIDE)
        return changes + mark_transitions(pictures, find_cuts(changes)).tobytes()


def find_breaks(measured: bytes, threshold: float = DEFAULT_THRESHOLD, margin: int = 0) -> list[Break]:
    count = len(measured) // 2
    cuts = [(cut, cut) for cut in find_cuts(measured[:count], threshold)]
    return widened([*cuts, *runs_of(np.frombuffer(measured[count:], bool))], margin, count)


def mark_transitions(pictures: Pictures, cuts: list[int]) -> NDArray[np.bool_]:
    pictures, marks = _inside_bars(pictures), np.zeros(len(pictures), bool)
    for first, stop in _fades(pictures[:, 0]):
        marks[first:stop] = True
    for first, stop in find_dissolves(pictures, marks | np.isin(np.arange(len(marks)), cuts)):
        marks[first:stop] = True
    return marks


def _inside_bars(pictures: Pictures) -> Pictures:
    """The edge of a bar is detail that all scenes share."""
    lit = pictures[:, 0].max(0) > _BLACK
    rows, columns = (min(SIDE // 4, bar + bool(bar)) for bar in (lit.any(1).argmax(), lit.any(0).argmax()))
    return pictures[..., rows : SIDE - rows, columns : SIDE - columns]


def _fades(luma: Pictures) -> Iterator[Break]:
    """Black or white frames, with the ramps that lead to them. A dimmed light leaves a picture."""
    chunks = np.split(luma, range(_CHUNK_FRAMES, len(luma), _CHUNK_FRAMES))
    level, contrast = np.hstack([_level_and_contrast(chunk) for chunk in chunks])
    steps = np.abs(np.diff(contrast, prepend=contrast[0], append=contrast[-1]))
    # A quick fade can turn, or the video end, one step short of blank.
    is_blank = contrast < np.clip(1.2 * np.minimum(steps[1:], steps[:-1]), _BLANK, 4 * _BLANK)
    is_blank[[0, -1]] |= contrast[[0, -1]] < np.minimum(1.2 * steps[[1, -2]], 4 * _BLANK)
    for first, stop in runs_of(is_blank & ((level < _BLACK) | (level > _WHITE))):
        before = _fade_frames(level[first::-1], contrast[first::-1])
        after = _fade_frames(level[stop - 1 :], contrast[stop - 1 :])
        old, new = first - before - 1, stop + after
        is_brief = level[first] > _WHITE and new - old <= _LONGEST_FLASH and old >= 0 and new < len(luma)
        if (before or after) and not (is_brief and np.corrcoef(luma[old].flat, luma[new].flat)[0, 1] > 0.5):
            yield old + 1, new


def _level_and_contrast(luma: Pictures) -> Curve:
    level = luma.mean((1, 2), np.float32)
    return np.stack([level, np.abs(luma - level[:, None, None]).mean((1, 2))])


def _fade_frames(level: Curve, contrast: Curve) -> int:
    """How many frames lie between the blank one, which is the first, and the full picture."""
    away = np.abs(level[:_LONGEST_RAMP] - level[0]) + contrast[:_LONGEST_RAMP]
    top = _ramp_end(away)
    is_gradual = top > 1 and np.diff(away[: top + 1]).max() < 0.7 * (away[top] - away[0])
    return top if is_gradual and contrast[top] > 2.5 * max(contrast[0], _BLANK) else 0


def _ramp_end(curve: Curve) -> int:
    """The first place after which it rises at under a fifth of its pace so far."""
    places = np.arange(1, len(curve))
    ahead = (curve[np.minimum(places + 3, len(curve) - 1)] - curve[1:]) / 3
    return int(np.argmax(ahead <= np.maximum(0, curve[1:] - curve[0]) / places / 5)) + 1 if len(places) else 0
