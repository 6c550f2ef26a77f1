"""Parameters that no derivative can guide: those from a list, integers, and places of jumps."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..optimize.diagnosis import Failure
from .estimate import Estimate

ALL_UP_TO = 400  # candidates; of more, a grid is refined wherever it may hide the maximum
NEIGHBOURS = np.full(9, 1 / 9)
ENVELOPE = 2.5  # standard deviations
MAX_ROUNDING_ERROR = 2e-5  # in ℓ, past which an integer is too large to be compared

IMPRECISE = Failure("the log-likelihood is lost in rounding error")
Try = Callable[[float], Estimate | Failure]


def _may_hide_maximum(indices: Any, heights: Any) -> Any:
    """For each gap between `indices`, whether ℓ inside it could pass the highest of `heights`.

    A Brownian bridge of variance v rises t above its higher end with probability under
    exp(−2t²/v). Its variance is estimated from the neighbouring gaps.
    """
    widths, ends = np.diff(indices), np.maximum(heights[1:], heights[:-1])
    if len(widths) < len(NEIGHBOURS):
        return widths > 1
    rates = np.nan_to_num(np.diff(heights) ** 2 / widths, nan=0.0, posinf=0.0)
    deviations = np.sqrt(np.convolve(rates, NEIGHBOURS, "same") * widths)
    return (
        (widths > 1)
        & np.isfinite(ends)
        & (ends + ENVELOPE * deviations >= heights.max())
        & (deviations > 0)
    )


class Scan:
    """Fits with one parameter held at each of some values."""

    def __init__(self, name: str, attempt: Try) -> None:
        self._name, self._attempt = name, attempt
        self.results: dict[float, Estimate | Failure] = {}

    def height(self, value: float) -> float:
        if value not in self.results:
            self.results[value] = self._attempt(value)
        result = self.results[value]
        return -math.inf if isinstance(result, Failure) and result.unbounded else result.value

    def among(self, candidates: Sequence[float] | Any) -> None:
        """Find the highest of the sorted `candidates`, over which ℓ may be a random walk."""
        count = len(candidates)
        indices = np.arange(count)
        if count > ALL_UP_TO:
            # The walk is roughest near the ends, where one side has few rows.
            near_ends = np.geomspace(1, count, ALL_UP_TO // 8).astype(int)
            evenly = np.linspace(0, count - 1, ALL_UP_TO // 2).astype(int)
            indices = np.unique(np.concatenate([near_ends - 1, count - near_ends, evenly]))
        while True:
            heights = np.array([self.height(float(candidates[i])) for i in indices.tolist()])
            gaps = np.flatnonzero(_may_hide_maximum(indices, heights))
            if not len(gaps):
                return
            indices = np.union1d(indices, (indices[gaps] + indices[gaps + 1]) // 2)

    def over_integers(self, low: float, high: float, hints: Sequence[float]) -> Failure | None:
        """Try the integers near the ends and the hints, and ever farther out; then close in."""
        if high - low < ALL_UP_TO:
            self.among(np.arange(low, high + 1))
            return None
        steps = np.unique(np.floor(1.5 ** np.arange(-1, 86)))
        anchors = [
            v
            for v in (low, high, 0.0, *map(math.floor, hints))
            if low <= v <= high and math.isfinite(v)
        ]
        for anchor in dict.fromkeys(anchors):
            for side in (1, -1):
                self._outwards(anchor + side * steps, low, high)
        for _ in range(200):
            tried = sorted(self.results)
            place = tried.index(self.best())
            around = [tried[i] for i in (place - 1, place + 1) if 0 <= i < len(tried)]
            gaps = [other for other in around if abs(other - tried[place]) > 1]
            if not gaps:
                break
            for other in gaps:
                self.height(float(math.floor((other + tried[place]) / 2)))
        best = self.best()
        for side, end in ((1, high), (-1, low)):
            beyond = [self.height(v) for v in self.results if side * (v - best) > 0]
            if (
                math.isinf(end)
                and not any(-math.inf < h < self.height(best) - 1e-4 for h in beyond)
                and (not beyond or max(beyond) > -math.inf)
            ):
                target = "∞" if side > 0 else "−∞"
                return Failure(
                    f"the likelihood keeps rising as {self._name} → {target}", certain=True
                )
        return None

    def _outwards(self, values: Any, low: float, high: float) -> None:
        """Until the likelihood has clearly fallen, or has levelled off."""
        heights: list[float] = []
        for value in values[(low <= values) & (values <= high)]:
            heights.append(self.height(float(value)))
            if self.results[value] is IMPRECISE:
                del self.results[value]
                return
            recent, top = heights[-4:], max(heights)
            if (
                len(heights) > 6
                and math.isfinite(top)
                and (max(recent) < top - 20 or max(recent) - min(recent) < 1e-5)
            ):
                return

    def best(self) -> float:
        """The smallest of the highest."""
        return self._near(max(map(self.height, self.results)))[0]

    def ties(self) -> list[float]:
        return self._near(self.height(self.best()))

    def _near(self, top: float) -> list[float]:
        return sorted(v for v in self.results if self.height(v) >= top - 1e-12 * (1 + abs(top)))
