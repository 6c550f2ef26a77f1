"""The parameters as a flat vector, and steps that can't leave their ranges.

A step is taken in log(θ − low) above a bound, and in the log-odds between two. Each inequality
among the parameters becomes an equality with a slack variable, which has a bound of its own.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..algebra.spans import Span
from ..compile.derivative import Derivative
from ..compile.graph import Graph, Node
from ..compile.runtime import define, listed

LONGEST_STEP = 3.0  # in logs: no bounded parameter changes more than twentyfold at once
ROUNDING = 1e-13
SNAPPED_ROUNDING = 1e-14
NONE: frozenset[int] = frozenset()

Point = Any  # a sequence of floats, or of arrays with an entry for each group


class Space:
    def __init__(self, names: Sequence[str], spans: Sequence[Span], nodes: Sequence[Node]) -> None:
        self.names, self.spans, self.nodes = tuple(names), tuple(spans), tuple(nodes)
        self.dimension = len(spans)
        self.bounded = tuple(math.isfinite(s.low) or math.isfinite(s.high) for s in spans)
        self.middle = tuple(map(middle, spans))
        self.move, self.move_groups = _mover(self.spans, False), _mover(self.spans, True)
        self.contains = _container(self.spans)
        self._every_end = frozenset(end for span in spans for end in span[:2])
        self._ends = [
            (j, end) for j, s in enumerate(spans) for end in s[:2] if 0 < abs(end) < math.inf
        ]

    def derivatives(self, g: Graph) -> list[Derivative]:
        """By each coordinate in which steps are taken."""
        result = []
        for node, (low, high, *_) in zip(self.nodes, self.spans, strict=True):
            sides = [
                g.linear([(sign, node)], -sign * end)
                for sign, end in ((1, low), (-1, high))
                if math.isfinite(end)
            ]
            result.append(
                Derivative(g, node, g.mul(*sides, scale=1 / (high - low) if len(sides) == 2 else 1))
            )
        return result

    def rates(self, x: Point) -> Any:
        """dθ/du for each coordinate u."""
        rates = []
        for value, (low, high, *_) in zip(x, self.spans, strict=True):
            sides = [abs(value - end) for end in (low, high) if math.isfinite(end)]
            rates.append(math.prod(sides) / (high - low if len(sides) == 2 else 1) + 0 * value)
        return np.array(rates)

    def along(self, j: int, distances: Any) -> Any:
        """The values of coordinate j at these distances, as steps go, from its middle."""
        return _mover(self.spans[j : j + 1], True, 1e300)(self.middle[j : j + 1], [distances])[0][0]

    def clear_of_bounds(self, x: Point) -> Any:
        """False so near a bound that rounding could swallow a step."""
        clear: Any = True
        for j, end in self._ends:
            clear = clear & (abs(x[j] - end) > ROUNDING * abs(end))
        return clear

    def snap_to_bounds(self, x: Point) -> Point:
        """A formula such as log(max(t, exp(b))) may miss the closed bound b by rounding."""
        for j, end in self._ends:
            if self.spans[j].contains(end):
                is_near = abs(x[j] - end) <= SNAPPED_ROUNDING * abs(end)
                x = replaced(x, j, np.where(is_near, end, x[j])[()]) if np.any(is_near) else x
        return x

    def nearest_end(self, j: int, value: float) -> tuple[float, bool]:
        """The end that a coordinate is nearer to, and whether it is open."""
        low, high = self.spans[j].ends()
        return low if value - low[0] <= high[0] - value else high

    def on_bounds(self, x: Point) -> frozenset[int]:
        if self._every_end.isdisjoint(x):
            return NONE
        return frozenset(j for j, span in enumerate(self.spans) if x[j] in span[:2])

    def nudged(self, x: Point, j: int, distance: float) -> tuple[float, ...]:
        """x, with coordinate j moved from its bound into the range."""
        low, high = self.spans[j][:2]
        distance = max(distance * min(high - low, 1.0), 10 * ROUNDING * abs(x[j]))
        return replaced(x, j, x[j] + distance if x[j] == low else x[j] - distance)


def replaced(x: Point, j: int, value: Any) -> tuple[Any, ...]:
    return (*x[:j], value, *x[j + 1 :])


def middle(span: Span) -> float:
    low, high = span[:2]
    if math.isfinite(low) and math.isfinite(high):
        return (low + high) / 2
    if math.isfinite(low):
        return low + max(1.0, abs(low))
    return high - max(1.0, abs(high)) if math.isfinite(high) else 0.0


@cache
def _container(spans: tuple[Span, ...]) -> Callable[[Point], Any]:
    """Whether the first coordinates are in their ranges."""
    tests = [
        f"inside = inside & ({span.low!r} {'<' if span.low_open else '<='} x[{j}])"
        f" & (x[{j}] {'<' if span.high_open else '<='} {span.high!r})"
        for j, span in enumerate(spans)
    ]
    return define("x", ["inside = True", *tests, "return inside"], {})


@cache
def _mover(
    spans: tuple[Span, ...], grouped: bool, limit: float = LONGEST_STEP
) -> Callable[..., Any]:
    """(x, step) -> (the new x, the share of the step that was taken), written out for speed."""
    moves, bounded = [], []
    for j, (low, high, *_) in enumerate(spans):
        x, step = f"x{j}", f"share * s{j}"
        above, below = f"({x} - {low!r})" if low else x, f"({high!r} - {x})"
        if math.isfinite(low) and math.isfinite(high):
            moves.append(
                f"{x} + {above} * {below} * expm1({step}) / ({below} + {above} * exp({step}))"
            )
        elif math.isfinite(low):
            moves.append(f"{x} + {above} * expm1({step})")
        else:
            moves.append(
                f"{x} - {below} * expm1(-{step})" if math.isfinite(high) else f"{x} + {step}"
            )
        bounded += [f"s{j}"] * (math.isfinite(low) or math.isfinite(high))
    body = [
        f"({listed(f'x{j}' for j in range(len(spans)))}) = x",
        f"({listed(f's{j}' for j in range(len(spans)))}) = step",
        f"longest = {limit}",
        *(
            f"longest = larger(longest, abs({name}))"
            if grouped
            else f"if abs({name}) > longest: longest = abs({name})"
            for name in bounded
        ),
        f"share = {limit} / longest",
        f"return ({listed(moves)}), share",
    ]
    library: Any = np if grouped else math
    names = {"exp": library.exp, "expm1": library.expm1, "larger": np.maximum}
    return define("x, step", body, names)
