"""Which draws a search climbs from, and when its first climbs agree well enough to stop."""

from typing import Any

import numpy as np

WITNESSES = 3  # climbs that must end alike
MAJORITY = 0.8
CLOSE_CALL = 10.0  # in log-likelihood: another end this near the best calls for more starts


def promising(draws: Any, heights: Any, count: int) -> Any:
    """The highest draws, and then each time the one that lies farthest from those chosen.

    `draws` is (parameters, draws, groups), and the result is their positions, (count, groups).
    The lowest quarter is left out. Distances are in ranks, which have no units.
    """
    groups, usable = np.arange(heights.shape[1]), np.isfinite(heights)
    order = np.argsort(np.where(usable, -heights, np.inf), axis=0)
    places, ranks = order.argsort(0), draws.argsort(1).argsort(1)
    gaps = np.where(places < np.maximum(count, 3 * usable.sum(0) // 4), np.inf, -1)
    chosen = []
    for i in range(count):
        chosen.append(order[i] if 3 * i < 2 * count else gaps.argmax(0))
        gaps = np.minimum(gaps, np.abs(ranks - ranks[:, None, chosen[-1], groups]).sum(0))
    return np.array(chosen)


def agree(hits: Any, ends: Any, best: Any) -> Any:
    """Whether nearly all the heights in `ends` are `hits` on the best, and no other is close."""
    enough = np.maximum(WITNESSES, MAJORITY * np.isfinite(ends).sum(0))
    return hits >= np.maximum(enough, (ends > best - CLOSE_CALL).sum(0))
