"""Interval arithmetic that keeps track of open ends, so that it can prove strict signs."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sympy as sp

INF = math.inf
SMALLEST = math.ulp(0.0)
LARGEST = sys.float_info.max
# A relative change below this is widened to it, so that rounding can't remove it from an endpoint.
RESOLUTION = 1e-14


class Span(NamedTuple):
    low: float
    high: float
    low_open: bool = True
    high_open: bool = True

    @classmethod
    def point(cls, value: float) -> Span:
        return cls(value, value, False, False)

    @classmethod
    def from_number(cls, number: sp.Expr) -> Span:
        value = number.evalf()
        if not value.is_real:
            return ANY
        return _hull(_enclose_nonzero(float(value), False)) if value else cls.point(0.0)

    @classmethod
    def of_set(cls, values: sp.Set) -> Span:
        low, high = float(values.inf), float(values.sup)
        if isinstance(values, sp.Interval):
            return cls(low, high, bool(values.left_open), bool(values.right_open))
        return cls(low, high, math.isinf(low), math.isinf(high))

    @property
    def positive(self) -> bool:
        return self.low > 0 or (self.low == 0 and self.low_open)

    @property
    def negative(self) -> bool:
        return self.high < 0 or (self.high == 0 and self.high_open)

    @property
    def nonnegative(self) -> bool:
        return self.low >= 0

    @property
    def nonpositive(self) -> bool:
        return self.high <= 0

    @property
    def direction(self) -> int:
        """1 if never negative, −1 if never positive, and 0 if the sign is unknown."""
        return 1 if self.nonnegative else -1 if self.nonpositive else 0

    def contains(self, value: Any) -> Any:
        above = value > self.low if self.low_open else value >= self.low
        return above & (value < self.high if self.high_open else value <= self.high)

    def somewhere(self, rng: Any) -> float:
        """A random point inside, of moderate size."""
        size = math.exp(rng.uniform(-3, 3))
        if math.isfinite(self.high - self.low):
            return rng.uniform(self.low, self.high)
        if math.isfinite(self.low) or math.isfinite(self.high):
            return self.low + size if math.isfinite(self.low) else self.high - size
        return size * rng.choice([-1, 1])

    def ends(self) -> tuple[tuple[float, bool], tuple[float, bool]]:
        return (self.low, self.low_open), (self.high, self.high_open)

    def plus(self, other: Span) -> Span:
        return Span(
            _add_endpoints(self.low, other.low, -1),
            _add_endpoints(self.high, other.high, 1),
            self.low_open or other.low_open,
            self.high_open or other.high_open,
        )

    def times(self, other: Span) -> Span:
        corners = []
        for a, a_open in self.ends():
            for b, b_open in other.ends():
                reached_zero = (a == 0 and not a_open) or (b == 0 and not b_open)
                if a and b and math.isfinite(a) and math.isfinite(b):
                    corners += _enclose_nonzero(a * b, a_open or b_open)
                else:
                    is_open = (a_open or b_open) and not reached_zero
                    corners.append((a * b if a and b else 0.0, is_open))
        return _hull(corners)

    def magnitude(self) -> Span:
        corners = [(abs(value), is_open) for value, is_open in self.ends()]
        return _hull(corners + [(0.0, False)] * (self.low < 0 < self.high))

    def power(self, exponent: float) -> Span:
        if exponent < 0:
            return self.power(-exponent).reciprocal()
        if exponent % 2 == 1:
            return self.through(lambda v: v**exponent, [0.0])
        base = self.magnitude() if exponent % 2 == 0 else self.meet(NONNEGATIVE)
        return base.through(lambda v: v**exponent, [0.0])

    def reciprocal(self) -> Span:
        """Wherever it is defined."""
        if not self.direction:
            return ANY
        return self.through(lambda v: 1 / v if v else self.direction * INF, [])

    def through(
        self, monotone: Callable[[float], float], limits_at: Sequence[float] = (-INF, INF)
    ) -> Span:
        """The image under a strictly monotone function.

        Near its limits at `limits_at` the function underflows or saturates: erf(7) rounds to 1.
        """
        corners = []
        for value, is_open in self.ends():
            try:
                image = monotone(value)
            except OverflowError:
                image = math.copysign(INF, monotone(math.copysign(1.0, value)))
            enclosure = [(image, is_open)]
            if math.isinf(image) and value and math.isfinite(value):
                enclosure = _enclose_nonzero(image, is_open)
            for point in limits_at:
                limit = monotone(point)
                width = max(RESOLUTION * abs(limit), 1e-300)
                if value != point and math.isfinite(limit) and abs(image - limit) < width:
                    side = monotone(math.copysign(1.0, value)) - limit
                    enclosure = [(limit, True), (limit + math.copysign(2 * width, side), True)]
            corners += enclosure
        return _hull(corners)

    def meet(self, other: Span) -> Span:
        """The intersection. Where that is empty the facts contradict, and `other` stands."""
        low, low_open = max(self.ends()[0], other.ends()[0])
        high, closed = min((self.high, not self.high_open), (other.high, not other.high_open))
        return Span(low, high, low_open, not closed) if low <= high else other

    def join(self, other: Span) -> Span:
        return _hull([*self.ends(), *other.ends()])


def _add_endpoints(a: float, b: float, outward: int) -> float:
    """`outward` is −1 for lower endpoints and 1 for upper ones."""
    a, b = (a, b) if abs(a) >= abs(b) else (b, a)
    value = a + b
    if math.isnan(value):
        return outward * INF
    if math.isinf(value):
        return value if math.isinf(a) or value * outward > 0 else math.copysign(LARGEST, value)
    if 0 < abs(b) < RESOLUTION * abs(a):
        return a + outward * RESOLUTION * abs(a) if b * outward > 0 else a
    # Ends such as 1/3 + 2/3 − 1 cancel exactly, though their doubles may not.
    return 0.0 if abs(value) < 4e-16 * abs(a) else value


def _enclose_nonzero(value: float, is_open: bool) -> list[tuple[float, bool]]:
    """Endpoints around a finite, nonzero number whose double may have underflowed or overflowed."""
    if math.isinf(value):
        return [(math.copysign(LARGEST, value), True), (value, True)]
    return [(value, is_open)] if value else [(0.0, True), (math.copysign(SMALLEST, value), True)]


def _hull(corners: list[tuple[float, bool]]) -> Span:
    low, low_open = min(corners)
    high, closed = max((value, not is_open) for value, is_open in corners)
    return Span(low, high, low_open or math.isinf(low), not closed or math.isinf(high))


ANY = Span(-INF, INF)
POSITIVE = Span(0.0, INF)
NONNEGATIVE = Span(0.0, INF, False)
NEGATIVE = Span(-INF, 0.0)
NONPOSITIVE = Span(-INF, 0.0, True, False)
