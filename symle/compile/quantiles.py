"""Quantiles of the rows, with no more sorting than they need."""

import math
from bisect import bisect_left
from typing import Any

import numpy as np

SORTED_UP_TO = 2000  # rows


class _AsIfSorted:
    """Each value that is asked for is put in its place, between those that already are."""

    ndim = 1

    def __init__(self, values: Any) -> None:
        self._values, self._placed, self.shape = values.copy(), [-1, len(values)], values.shape

    def item(self, i: int) -> float:
        after = bisect_left(self._placed, i)
        if self._placed[after] != i:
            start = self._placed[after - 1] + 1
            self._values[start : self._placed[after]].partition(i - start)
            self._placed.insert(after, i)
        return float(self._values[i])

    def __array__(self, *_: Any, **__: Any) -> Any:
        return np.sort(self._values)


def ranked(values: Any, weights: Any) -> tuple[Any, Any]:
    """The values in order, and the running total of their weights unless those are all 1."""
    if weights.ndim == 1 and not np.count_nonzero(weights != 1):
        long = values.ndim == 1 and len(values) > SORTED_UP_TO
        return (_AsIfSorted(values) if long else np.sort(values)), None
    values, weights = np.broadcast_arrays(values, weights)
    order = np.argsort(values)
    return np.take_along_axis(values, order, -1), np.take_along_axis(weights, order, -1).cumsum(-1)


def quantile(ranked: tuple[Any, Any], share: Any) -> Any:
    """Midway between the least and the greatest value that has `share` of the weight below it."""
    values, running = ranked
    count, sides = values.shape[-1], (1 - 1e-14, 1 + 1e-14)
    if running is None and isinstance(share, float) and 0 < share < 1:
        low, high = [min(math.ceil(count * share * side), count) - 1 for side in sides]
        at = values.item if values.ndim == 1 else values.T.__getitem__
        return (at(low) + at(high)) / 2
    running = np.arange(1.0, count + 1) if running is None else running
    rank = running[..., -1] * np.where((share > 0) & (share < 1), share, np.nan)
    below = np.stack([np.sum(running < (rank * side)[..., None], -1) for side in sides], -1)
    shape = np.broadcast_shapes(values.shape[:-1], rank.shape)
    values, below = np.broadcast_to(values, (*shape, count)), np.broadcast_to(below, (*shape, 2))
    return np.take_along_axis(values, np.minimum(below, count - 1), -1).mean(-1) + 0 * rank
