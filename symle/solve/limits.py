"""How far one unknown may go: its range, and the bounds that the support puts on it."""

from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from ..algebra.nodes import extreme
from ..model.conditions import Margin
from .problem import Problem, isolate


class End(NamedTuple):
    value: sp.Expr
    is_open: bool
    from_support: bool = False


@dataclass(frozen=True)
class Limits:
    """The lower and the upper ends. Sides are indexed by direction: −1 is down, and 1 is up."""

    sides: dict[int, list[End]]
    untouched: tuple[Margin, ...]  # the bounds that don't hold this unknown

    def range_end(self, side: int) -> End:
        return self.sides[side][0]

    @property
    def from_support(self) -> bool:
        return any(end.from_support for ends in self.sides.values() for end in ends)

    def reachable(self, side: int, problem: Problem) -> list[End]:
        """The closed ends on one side, without those that another always cuts off."""
        ends = [end for end in self.sides[side] if not end.is_open]
        for end in list(ends):
            gaps = (problem.facts.span(side * (end.value - e.value)) for e in ends if e is not end)
            if any(gap.nonnegative for gap in gaps):
                ends.remove(end)
        return ends

    def tightest(self, side: int, problem: Problem) -> sp.Expr | None:
        values = [end.value for end in self.reachable(side, problem)]
        return extreme(sp.Min if side > 0 else sp.Max, values) if values else None

    def room(self) -> list[Margin]:
        """What it takes for some value to lie between all the ends."""
        return [
            Margin(high.value - low.value, low.is_open or high.is_open)
            for low in self.sides[-1]
            for high in self.sides[1]
            if (low.from_support or high.from_support) and not (low.value - high.value).is_infinite
        ]


def limits_of(problem: Problem, p: sp.Symbol) -> Limits | None:
    """None where a bound can't be solved for p."""
    if any(edge.has(p) for edge in problem.edges):
        return None
    values = problem.ranges[p]
    sides = {
        -1: [End(values.inf, bool(values.left_open))],
        1: [End(values.sup, bool(values.right_open))],
    }
    holding, untouched = sp.sift(problem.bounds, lambda m: m.value.has(p), binary=True)
    for bound in holding:
        rising = problem.facts.span(bound.value.diff(p)).direction
        end = isolate(bound.value, p, sp.S.Zero, problem.facts)
        if not rising or end is None:
            return None
        if p.is_integer and bound.strict:
            end = sp.floor(end) + 1 if rising > 0 else sp.ceiling(end) - 1
        elif p.is_integer:
            end = sp.ceiling(end) if rising > 0 else sp.floor(end)
        sides[-rising].append(End(end, bound.strict and not p.is_integer, True))
    return Limits(sides, tuple(untouched))


def clipped(
    value: sp.Expr, limits: Limits, problem: Problem, sides: tuple[int, ...] = (-1, 1)
) -> sp.Expr:
    """The value, brought back to each closed end that it may pass."""
    result = value
    for side in sides:
        ends = [e.value for e in limits.reachable(side, problem)]
        ends = [end for end in ends if not problem.facts.span(side * (end - value)).nonnegative]
        result = extreme(sp.Min if side > 0 else sp.Max, [result, *ends])
    return result


def inside_open_ends(value: sp.Expr, limits: Limits) -> tuple[Margin, ...]:
    return tuple(
        Margin(side * (end.value - value), True)
        for side, ends in limits.sides.items()
        for end in ends
        if end.is_open and not end.value.is_infinite
    )
