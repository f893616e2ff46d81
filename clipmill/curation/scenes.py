"""Finds the cuts in a video: one pass measures every frame's change, and any threshold is applied to that."""

from collections import deque
from collections.abc import Iterable, Iterator

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipmill.curation.thumbnails import Thumbnail, rough_thumbnails
from clipmill.video.info import VideoInfo

ANALYSIS_VERSION = 1
DEFAULT_THRESHOLD = 0.1

_FLASH_FRAMES = 4  # a picture that is back after this many frames never left
_NEIGHBOURS = 4  # on each side: the frames that tell how much change is usual here
_LEAST_CONTRAST = 8  # levels added to a picture's contrast, so that noise in a blank one stays small
_STEPS = 200  # of a stored byte, for a change of 1


def measure_changes(path: str, info: VideoInfo) -> bytes:
    """A byte for each frame: how much the picture changes there, for good."""
    return bytes(_lasting_changes(rough_thumbnails(path, info)))


def find_cuts(changes: bytes, threshold: float = DEFAULT_THRESHOLD) -> list[int]:
    """The frames that start a new scene: those whose change exceeds the usual one nearby by `threshold`."""
    if len(changes) < 2:
        return []
    change = np.frombuffer(changes, np.uint8)
    nearby = sliding_window_view(np.pad(change, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
    usual = np.sort(np.delete(nearby, _NEIGHBOURS, axis=1))[:, -2]  # the largest may be another cut
    return [int(frame) for frame in np.flatnonzero(change > usual * 1.5 + threshold * _STEPS)]


def _lasting_changes(thumbnails: Iterable[Thumbnail]) -> bytearray:
    """For each frame, the least distance between a picture shortly before it and one at or shortly after it."""
    changes, recent = bytearray(), deque[NDArray[np.int16]](maxlen=_FLASH_FRAMES + 1)
    for thumbnail in thumbnails:
        picture = _with_surroundings(thumbnail)
        changes.append(255 if recent else 0)
        if recent:
            bridges = np.minimum.accumulate(_distances(np.stack(recent), picture))
            changes[-len(recent) :] = map(min, changes[-len(recent) :], bridges.tolist())
        recent.append(picture)
    return changes


def _with_surroundings(thumbnail: Thumbnail) -> NDArray[np.int16]:
    """Each inner point's value, then the least and the greatest value within one step of it."""
    layers = [thumbnail[:, 1:-1, 1:-1]]
    for extreme in (np.minimum, np.maximum):
        rows = extreme(extreme(thumbnail[:, :-2], thumbnail[:, 1:-1]), thumbnail[:, 2:])
        layers.append(extreme(extreme(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:]))
    return np.array(layers, np.int16).reshape(3, -1)


def _distances(earlier: NDArray[np.int16], picture: NDArray[np.int16]) -> NDArray[np.uint8]:
    """What a small move cannot explain, as a share of the pictures' contrast."""
    values, least, greatest = earlier.transpose(1, 0, 2)
    outside = np.abs(values - values.clip(picture[1], picture[2])) + np.abs(
        picture[0] - picture[0].clip(least, greatest)
    )
    contrast = (greatest - least).mean(1) + (picture[2] - picture[1]).mean() + _LEAST_CONTRAST
    return np.minimum(255, outside.mean(1) / contrast * _STEPS).astype(np.uint8)
