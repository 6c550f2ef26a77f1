"""Survival curves from censored data alone, to set beside a fitted one."""

from typing import Any

import numpy as np


def kaplan_meier(times: Any, events: Any, weights: Any) -> tuple[Any, Any]:
    """Each distinct time, and the survival just after it."""
    distinct, which = np.unique(times, return_inverse=True)
    at_risk = np.bincount(which, weights)[::-1].cumsum()[::-1]
    return distinct, np.cumprod(1 - np.bincount(which, weights * events) / at_risk)


def turnbull(lower: Any, upper: Any, weights: Any) -> tuple[Any, Any]:
    """The same for intervals (lower, upper]: masses on their ends, until self-consistent."""
    ends = np.unique(upper)
    last = np.searchsorted(ends, upper) + 1
    first = np.minimum(np.searchsorted(ends, lower, "right"), last - 1)
    masses, size = np.full(len(ends), 1 / len(ends)), len(ends) + 1
    for _ in range(5000):
        running = np.append(0, masses.cumsum())
        shares = weights / (running[last] - running[first]) / weights.sum()
        gain = (np.bincount(first, shares, size) - np.bincount(last, shares, size)).cumsum()[:-1]
        masses *= gain
        if gain.max() < 1 + 1e-7:
            break
    finite = np.isfinite(ends)
    return ends[finite], 1 - masses.cumsum()[finite]
