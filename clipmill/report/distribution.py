"""The spread of a column's values, in memory that does not grow with their count."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_DIGITS = 4
_MOST_BINS = 32


@dataclass(frozen=True)
class Histogram:
    start: float
    step: float
    counts: list[int]

    @property
    def stop(self) -> float:
        return self.start + self.step * len(self.counts)


class Distribution:
    """Counts each value, rounded to four digits."""

    def __init__(self) -> None:
        self._values: NDArray[np.float64] = np.empty(0)
        self._counts: NDArray[np.float64] = np.empty(0)

    def __bool__(self) -> bool:
        return bool(len(self._values))

    def add(self, values: NDArray[np.float64]) -> None:
        """Values that are not finite are left out."""
        values = _rounded(values[np.isfinite(values)])
        self._values, places = np.unique(np.concatenate([self._values, values]), return_inverse=True)
        self._counts = np.bincount(places, np.concatenate([self._counts, np.ones(len(values))])).astype(float)

    def quantile(self, share: float) -> float:
        passed = np.cumsum(self._counts)
        return float(self._values[np.searchsorted(passed, share * passed[-1])])

    def histogram(self, also: list[float]) -> Histogram:
        """Bins with round edges, which reach to the values in `also` too."""
        low, high = min(self.quantile(0), *also, math.inf), max(self.quantile(1), *also, -math.inf)
        is_whole = bool(np.all(self._values % 1 == 0))
        step = _round_step(max((high - low or abs(high) or 1) / _MOST_BINS, 1 if is_whole else 0))
        first, last = (math.floor(round(end / step, 6)) for end in (low, high))
        bins = np.floor(np.round(self._values / step, 6) - first).astype(int)
        return Histogram(
            first * step, step, np.bincount(bins, self._counts, last - first + 1).astype(int).tolist()
        )


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    decimals = _DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(values), 1e-30)))
    # Negative powers of ten are not exact, so large values are divided and not multiplied.
    up, down = 10 ** np.maximum(decimals, 0), 10 ** np.maximum(-decimals, 0)
    return np.asarray(np.round(values * up / down) * down / up)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
