"""Divides whole things by weights. Each answer has a closed form, so a late step costs no more than the first."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]


def apportion(totals: ArrayLike, weights: Sequence[Fraction]) -> Integers:
    """For each total, a row of shares that add up to it. No share falls as the total grows.

    The lightest takes its rounded share, the next lightest its share of the rest, and so on.
    """
    rest = np.array(totals, np.int64)
    shares = np.zeros((len(rest), len(weights)), np.int64)
    heaviest_first = sorted((i for i, weight in enumerate(weights) if weight), key=lambda i: -weights[i])
    sums = accumulate(weights[i] for i in heaviest_first)
    for taker, weight_left in reversed(list(zip(heaviest_first, sums, strict=True))):
        shares[:, taker] = np.floor(rest * float(weights[taker] / weight_left) + 0.5)
        rest -= shares[:, taker]
    return shares


def turns(steps: range, weights: Sequence[Fraction]) -> Integers:
    """Whose turn each step is."""
    shares = apportion(np.arange(steps.start, steps.stop + 1), weights)
    return np.asarray(np.diff(shares, axis=0).argmax(axis=1), np.int64)


def quotas(steps: range, batch_size: int, weights: Sequence[Fraction]) -> Integers:
    """For each step, the batch's samples from each source: its whole share, and remainders as they fall due."""
    total = sum(weights)
    exact = [batch_size * weight / total for weight in weights]
    whole = [math.floor(share) for share in exact]
    spare = np.arange(steps.start, steps.stop + 1) * (batch_size - sum(whole))
    due = np.diff(apportion(spare, [share % 1 for share in exact]), axis=0)
    return np.asarray(due + whole, np.int64)
