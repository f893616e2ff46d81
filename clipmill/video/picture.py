"""Turns a decoded frame into what a player shows, at the clip's size."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

import av
import numpy as np
from numpy.typing import NDArray

from clipmill.video.filters import Chain, Step, kind_of
from clipmill.video.info import Geometry, VideoInfo
from clipmill.video.tonemap import HLG, PQ, tone_map

Layout = Literal["rgb", "yuv"]

_BT709, _UNTAGGED, _BT470, _BT601, _BT2020 = 1, 2, 5, 6, 9  # matrices, as H.273 numbers them
_SCALER_MATRICES = {0, _BT709, _UNTAGGED, 4, _BT470, _BT601, 7, _BT2020}
_SCALING = "bilinear+accurate_rnd+full_chroma_int"  # swscale widens the filter as it shrinks: antialiased
_TURNS: dict[tuple[float, bool], list[Step]] = {
    (0, False): [],
    (0, True): [("hflip", "")],
    (90, False): [("transpose", "clock")],
    (90, True): [("transpose", "clock_flip")],
    (180, False): [("hflip", ""), ("vflip", "")],
    (180, True): [("vflip", "")],
    (270, False): [("transpose", "cclock")],
    (270, True): [("transpose", "cclock_flip")],
}


class Converter:
    """Crops, then scales and converts in one pass, then turns the small picture upright."""

    def __init__(self, info: VideoInfo, width: int, height: int, layout: Layout) -> None:
        self._info = info
        self._size = (width, height)
        self._layout = layout
        self._chains: dict[tuple[object, ...], Chain] = {}

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.colorspace not in _SCALER_MATRICES:  # cameras write reserved numbers, which swscale refuses
            frame.colorspace = _BT2020 if frame.colorspace == _BT2020 + 1 else _UNTAGGED
        if frame.color_trc not in (PQ, HLG):
            return self._fit(frame, self._geometry_of(frame), self._target())
        signal = self._fit(frame, self._geometry_of(frame), ("gbrp16le", "")).to_ndarray().astype(np.uint16)
        pixels = tone_map(signal, frame.color_trc, wide_gamut=frame.color_primaries != _BT709)
        mapped = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        return mapped if self._layout == "rgb" else self._fit(mapped, Geometry(*self._size), self._target())

    def _geometry_of(self, frame: av.VideoFrame) -> Geometry:
        known = (g for g in self._info.geometries if (g.width, g.height) == (frame.width, frame.height))
        return next(known, None) or replace(self._info.geometry, width=frame.width, height=frame.height)

    def _target(self) -> tuple[str, str]:
        """A pixel format, and the scaler's colour arguments for it."""
        if self._layout == "rgb":
            return "rgb24", ""
        # Keeping the source's matrix spares a trip through RGB. 4:2:0 cannot hold an odd side.
        matrix = "smpte170m" if self._info.matrix in (_UNTAGGED, _BT470, _BT601) else "bt709"
        is_even = self._size[0] % 2 == self._size[1] % 2 == 0
        return "yuv420p" if is_even else "yuv444p", f":out_color_matrix={matrix}:out_range=tv"

    def _fit(self, frame: av.VideoFrame, geometry: Geometry, target: tuple[str, str]) -> av.VideoFrame:
        key = (*kind_of(frame), target)
        if key not in self._chains:
            self._chains[key] = Chain(frame, _steps(geometry, self._size, *target))
        return self._chains[key](frame)


def as_array(frame: av.VideoFrame) -> NDArray[np.uint8]:
    """An RGB frame as (H, W, 3)."""
    return np.ascontiguousarray(frame.to_ndarray(), np.uint8)


def to_rgb(frames: Iterable[av.VideoFrame]) -> Iterator[NDArray[np.uint8]]:
    """Upright SDR frames of one kind, like an `mp4` payload's, as arrays."""
    chain = None
    for frame in frames:
        chain = chain or Chain(frame, [("scale", f"flags={_SCALING}"), ("format", "rgb24")])
        yield as_array(chain(frame))


def _steps(geometry: Geometry, size: tuple[int, int], pixel_format: str, colours: str) -> list[Step]:
    width, height = size[::-1] if geometry.sideways else size
    turn = _TURNS.get((geometry.clockwise_degrees, geometry.mirrored))
    tilt = [*_TURNS[0, geometry.mirrored], ("rotate", str(math.radians(geometry.clockwise_degrees)))]
    return [
        *(tilt if turn is None else []),
        ("crop", "{}:{}:{}:{}:exact=1".format(*_centre_crop(geometry, width / height))),
        ("scale", f"{width}:{height}:flags={_SCALING}{colours}"),
        ("format", pixel_format),
        *(turn or []),
    ]


def _centre_crop(geometry: Geometry, aspect: float) -> tuple[int, int, int, int]:
    """Width, height, left and top of the largest stored area that is shown with that aspect."""
    shown_width = geometry.display_size[geometry.sideways]
    stored_aspect = aspect * geometry.width / shown_width
    width = max(1, min(geometry.width, round(geometry.height * stored_aspect)))
    height = max(1, min(geometry.height, round(geometry.width / stored_aspect)))
    return width, height, (geometry.width - width) // 2, (geometry.height - height) // 2
