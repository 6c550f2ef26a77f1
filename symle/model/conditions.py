"""Conditions as margins: expressions that must not be negative."""

from typing import NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean

from ..algebra.nodes import varies
from ..algebra.rational import linear_in
from ..algebra.spans import NONNEGATIVE, POSITIVE, Span

MAX_LISTED_VALUES = 200
WHOLE_NUMBERS = (sp.Naturals, sp.Naturals0, sp.Integers)


class Margin(NamedTuple):
    """value ≥ 0, or value > 0 if strict."""

    value: sp.Expr
    strict: bool = False

    @property
    def fact(self) -> tuple[sp.Expr, Span]:
        return self.value, POSITIVE if self.strict else NONNEGATIVE

    @property
    def relation(self) -> Boolean:
        """With the negative terms moved across, as a person would write it."""
        terms = sp.Add.make_args(self.value)
        minus, plus = sp.sift(terms, lambda t: t.could_extract_minus_sign(), binary=True)
        left, right = sp.Add(*plus), -sp.Add(*minus)
        relation = (sp.Gt if self.strict else sp.Ge)(left, right, evaluate=False)
        if left.is_number or (varies(right) and not varies(left)):
            return (sp.Lt if self.strict else sp.Le)(right, left, evaluate=False)
        return relation

    def as_range(self, symbol: sp.Symbol) -> sp.Interval | None:
        """The same as an interval, if the margin is a line in this symbol alone."""
        line = linear_in(self.value, symbol)
        if not line or not all(part.is_number for part in line):
            return None
        end = -line[1] / line[0]
        if line[0] > 0:
            return sp.Interval(end, sp.oo, self.strict)
        return sp.Interval(-sp.oo, end, True, self.strict)


def margins_of(condition: Boolean) -> list[Margin] | None:
    """An inequality as margins; None for any other condition."""
    if not isinstance(condition, sp.Ge | sp.Gt | sp.Le | sp.Lt):
        return None
    strict = isinstance(condition, sp.Gt | sp.Lt)
    return [Margin(v, strict) for v in _without_corners(condition.gts - condition.lts)]


def _without_corners(value: sp.Expr) -> list[sp.Expr]:
    """a − |u| ≥ 0 is a − u ≥ 0 and a + u ≥ 0; likewise for maxima and minima."""
    for term in sp.Add.make_args(value):
        weight, corner = term.as_coeff_Mul()
        if isinstance(corner, (sp.Max | sp.Abs) if weight < 0 else sp.Min):
            sides = (corner.args[0], -corner.args[0]) if corner.func is sp.Abs else corner.args
            return [v for side in sides for v in _without_corners(value - term + weight * side)]
    return [value]


def conjuncts(condition: Boolean) -> list[Boolean]:
    parts = sp.And.make_args(sp.to_nnf(condition, simplify=False))
    return [part for part in sp.ordered(parts) if part is not sp.true]


def is_whole(values: sp.Set) -> bool:
    return values in WHOLE_NUMBERS or (isinstance(values, sp.Range) and abs(values.step) == 1)


def is_short_range(values: sp.Range) -> bool:
    return bool(values.is_finite_set) and values.size <= MAX_LISTED_VALUES


def membership(symbol: sp.Symbol, values: sp.Set) -> Boolean:
    """`symbol in values`, but for being an integer, as a condition."""
    if isinstance(values, sp.Union):
        return sp.Or(*(membership(symbol, part) for part in values.args))
    if isinstance(values, sp.Range) and not is_whole(values) and not is_short_range(values):
        first = values.inf if values.inf.is_finite else values.sup
        is_on_grid = sp.Eq(sp.Mod(symbol - first, abs(values.step)), 0)
        return sp.And(*end_conditions(symbol, values), is_on_grid)
    if isinstance(values, sp.FiniteSet | sp.Range) and not is_whole(values):
        return sp.Or(*(sp.Eq(symbol, value) for value in values))
    if isinstance(values, sp.Range) and values.step == 1:
        return sp.And(symbol >= values.start, symbol <= values.stop - 1)
    return sp.And(*end_conditions(symbol, values))


def end_conditions(symbol: sp.Symbol, values: sp.Set) -> list[Boolean]:
    """Left unevaluated, so that the symbol's own assumptions don't settle them."""
    low_open, high_open = (getattr(values, end, False) for end in ("left_open", "right_open"))
    low = (sp.Gt if low_open else sp.Ge)(symbol, values.inf, evaluate=False)
    high = (sp.Lt if high_open else sp.Le)(symbol, values.sup, evaluate=False)
    return [end for end in (low, high) if not end.rhs.is_infinite]


def assumed_range(symbol: sp.Symbol) -> sp.Interval:
    if symbol.is_nonnegative:
        return sp.Interval(0, sp.oo, bool(symbol.is_positive))
    if symbol.is_nonpositive:
        return sp.Interval(-sp.oo, 0, True, bool(symbol.is_negative))
    return sp.Interval(-sp.oo, sp.oo)


def assumptions_for(values: sp.Interval, whole: bool) -> dict[str, bool]:
    span = Span.of_set(values)
    signs = ("positive", "negative", "nonnegative", "nonpositive")
    return {"integer" if whole else "real": True} | {s: True for s in signs if getattr(span, s)}


def whole_ends(values: sp.Interval) -> sp.Set:
    """The smallest interval that holds the same integers."""
    low = sp.floor(values.inf) + 1 if values.left_open else sp.ceiling(values.inf)
    high = sp.ceiling(values.sup) - 1 if values.right_open else sp.floor(values.sup)
    return sp.Interval(low, high)
