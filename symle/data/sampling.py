"""Sampling rows in proportion to their weights, one chunk at a time."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

JITTER_COUNT = 4096


@cache
def get_jitter() -> NDArray[np.float64]:
    return np.random.default_rng(0).random(JITTER_COUNT)


class WeightedSampler:
    """Draws `count` rows, each with probability min(1, weight / `threshold`).

    Rows that weigh at least `threshold` are always drawn, and keep their weight. The cumulative
    weight of the others is divided into strata of weight `threshold`, and one row represents each.
    So weighted sums over the sample are unbiased (Horvitz–Thompson).
    """

    def __init__(self, weight_chunks: Iterable[NDArray[np.float64]], count: int) -> None:
        largest, remainder = np.zeros(0), 0.0
        for weights in weight_chunks:
            largest = np.concatenate([largest, weights], dtype=float)
            if len(largest) > count:
                largest.partition(-count)
                largest, remainder = largest[-count:], remainder + largest[:-count].sum()
        largest.sort()
        # If the rows after largest[j] are always drawn, j + 1 strata remain for all the others.
        thresholds = (remainder + largest.cumsum()) / np.arange(1, len(largest) + 1)
        threshold = thresholds[np.flatnonzero(largest <= thresholds)[-1]]
        self.threshold = max(float(threshold), np.finfo(float).tiny)
        self._targets = np.arange(count) + np.resize(get_jitter(), count)
        self._offset = 0.0

    def draw_rows(
        self, weights: NDArray[np.float64]
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The indices drawn from the next chunk, and their weights in the sample."""
        weights = np.asarray(weights, float)
        is_certain = weights >= self.threshold
        cumulative = self._offset + (np.where(is_certain, 0.0, weights) / self.threshold).cumsum()
        start, stop = self._targets.searchsorted([self._offset, cumulative[-1]])
        self._offset = cumulative[-1]
        drawn = cumulative.searchsorted(self._targets[start:stop], "right")
        indices = np.sort(np.concatenate([np.flatnonzero(is_certain), drawn]))
        return indices, np.maximum(weights[indices], self.threshold)
