"""Derivatives that have no formula, such as an incomplete gamma function's by its shape."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .precise import fill_by_mpmath

# Central differences of orders 8 and 6: the weights of f(v + kh) − f(v − kh), for k = 1, …, 4.
FIRST_WEIGHTS = (4 / 5, -1 / 5, 4 / 105, -1 / 280), (3 / 4, -3 / 20, 1 / 60, 0)
# And of f(v + kh) + f(v − kh) − 2f(v), for a second derivative.
SECOND_WEIGHTS = (8 / 5, -1 / 5, 8 / 315, -1 / 560), (3 / 2, -3 / 20, 1 / 90, 0)
STEPS_PER_REACH = 100
# Between the two orders, relative to the derivative. The higher order errs by a hundredth of it.
MAX_DISAGREEMENT = 1e-9
UNIT_ROUNDOFF = 2.0**-53


@dataclass(frozen=True)
class Stencil:
    """A partial derivative of `function`, by the arguments whose indices are listed in `by`."""

    function: Callable[..., Any]
    name: str
    by: tuple[int, ...]
    reaches: Mapping[int, Callable[..., Any]]
    error: float  # of the function: this many roundings of |f| + offset
    offset: float

    def differentiate(self, *args: Any) -> Any:
        """By mpmath where the function is not smooth enough on the scale of the step."""
        centre = self.function(*args)
        value, lower_order = self._estimate(self.by, args, centre)
        tolerance = MAX_DISAGREEMENT * np.abs(value) + UNIT_ROUNDOFF * self._bound(centre, args)
        failed = ~(np.abs(value - lower_order) <= tolerance) & np.isfinite(centre + sum(args))
        if failed.any():
            value = fill_by_mpmath(value, failed, "slope", (self.name, self.by), args)
        value = np.where(centre == np.inf, np.inf, value)[()]
        # An infinite logarithm is that of a probability of 0, at every shape.
        return np.where(centre == -np.inf, 0.0, value)[()] if self.offset else value

    def bound_error(self, *args: Any) -> Any:
        """In units of the rounding of a double."""
        centre = self.function(*args)
        return np.where(np.isinf(centre), 0.0, self._bound(centre, args))[()]

    def _bound(self, centre: Any, args: Sequence[Any]) -> Any:
        size = np.abs(centre) + self.offset
        return len(self.by) * self.error * size / self.compute_divisor(*args)

    def compute_divisor(self, *args: Any) -> Any:
        shape = np.broadcast_shapes(*map(np.shape, args))
        return math.prod(self._get_step(i, args) for i in self.by) * np.ones(shape)[()]

    def _get_step(self, index: int, args: Sequence[Any]) -> Any:
        """A power of 2, so that the shifted arguments are exact."""
        return np.exp2(np.rint(np.log2(self.reaches[index](*args) / STEPS_PER_REACH)))

    def _estimate(self, by: tuple[int, ...], args: Sequence[Any], centre: Any = None) -> list[Any]:
        # Of a higher derivative, the first two are taken together.
        by, rest = by[:2], by[2:]
        steps = [self._get_step(i, args) for i in by]

        def evaluate(*distances: float) -> Any:
            moved = list(args)
            for index, h, k in zip(by, steps, distances, strict=True):
                moved[index] = moved[index] + k * h
            return self._estimate(rest, moved)[0] if rest else self.function(*moved)

        f, distances = evaluate, range(1, 5)
        if len(by) == 1:
            changes = [f(k) - f(-k) for k in distances]
        elif by[0] == by[1]:
            twice = 2 * (f(0, 0) if rest or centre is None else centre)
            changes = [f(k, 0) + f(-k, 0) - twice for k in distances]
        else:
            changes = [(f(k, k) + f(-k, -k) - f(k, -k) - f(-k, k)) / 4 for k in distances]
        return [
            sum(w * change for w, change in zip(weights, changes, strict=True)) / math.prod(steps)
            for weights in (FIRST_WEIGHTS if len(by) == 1 else SECOND_WEIGHTS)
        ]
