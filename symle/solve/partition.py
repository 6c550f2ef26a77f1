"""A density of one variable as smooth pieces on disjoint intervals, and point masses.

Normalising, truncating, censoring and tabulating all read the support from here.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import extreme
from ..algebra.rational import factored, linear_in
from ..errors import ModelError
from ..model.conditions import assumed_range, end_conditions
from .problem import isolate

MAX_PIECES = 400


class Bound(NamedTuple):
    value: sp.Expr
    is_open: bool


class Piece(NamedTuple):
    """The density is `value` from `low` to `high`. For a count, both ends are included."""

    value: sp.Expr
    low: sp.Expr
    high: sp.Expr


class Partition(NamedTuple):
    pieces: list[Piece]  # one may be empty, with `low` above `high`, for some parameters
    atoms: list[Piece]  # the point masses of a continuous variable
    implicit: list[sp.Basic]  # conditions that could not be solved for the variable


def partition_support(
    density: sp.Expr, conditions: Sequence[sp.Basic], x: sp.Symbol, facts: Facts
) -> Partition:
    # A condition must not be simplified by assuming that it holds.
    facts = Facts(facts.spans, (f for f in facts.inequalities.items() if not f[0].has(x)))
    thresholds = _Thresholds(x, facts)
    solved = {c: thresholds.rewrite(c) for c in conditions if c.has(x)}
    support = sp.And(
        *(c for c in solved.values() if not c.has(x)),
        *map(thresholds.rewrite, end_conditions(x, assumed_range(x))),
    )
    tests = {pair.cond for f in density.atoms(sp.Piecewise) for pair in f.args if pair.cond.has(x)}
    rewritten = {test: thresholds.rewrite(test) for test in sp.ordered(tests)}
    pieces, points = [], []
    for value, lows, highs in thresholds.split(density, rewritten, support, [], []):
        if x.is_integer:
            lows = [Bound(sp.floor(v) + 1 if o else sp.ceiling(v), False) for v, o in lows]
            highs = [Bound(sp.ceiling(v) - 1 if o else sp.floor(v), False) for v, o in highs]
        low = select_extreme(sp.Max, [b.value for b in lows] or [-sp.oo], facts)
        high = select_extreme(sp.Min, [b.value for b in highs] or [sp.oo], facts)
        point = next((b.value for b in lows if b in highs), None)
        if point is not None and not x.is_integer:
            points.append(Piece(value.xreplace({x: point}), point, point))
        else:
            pieces.append(Piece(value, low, high))
        if len(pieces) + len(points) > MAX_PIECES:
            raise ModelError(f"the support of {x.name} has more than {MAX_PIECES} pieces")
    atoms = [point for point in points if not _continues_a_piece(point, pieces, x, facts)]
    return Partition(pieces, atoms, [c for c, new in solved.items() if new.has(x)])


def select_extreme(kind: type, values: Sequence[sp.Expr], facts: Facts) -> sp.Expr:
    """Max or Min, without the values that another is known to pass."""
    side, kept = 1 if kind is sp.Max else -1, list(dict.fromkeys(values))
    if side * sp.oo in kept:
        return side * sp.oo
    kept = [value for value in kept if not value.is_infinite] or kept
    for value in list(kept):
        if any(facts.span(side * (v - value)).nonnegative for v in kept if v is not value):
            kept.remove(value)
    return extreme(kind, kept)


class _Thresholds:
    """Conditions on x as Boolean functions of tests x < c and x ≤ c, each with a symbol."""

    def __init__(self, x: sp.Symbol, facts: Facts) -> None:
        self._x, self._facts = x, facts
        self._symbols: dict[Bound, sp.Symbol] = {}

    def _test_below(self, value: sp.Expr, is_strict: bool) -> sp.Basic:
        return self._symbols.setdefault(Bound(value, is_strict), sp.Dummy())

    def rewrite(self, condition: sp.Basic) -> sp.Basic:
        """A relation that can't be solved for x stays as it is."""
        if isinstance(condition, sp.And | sp.Or | sp.Not | sp.ITE):
            return condition.func(*map(self.rewrite, condition.args))
        if not (isinstance(condition, sp.Rel) and condition.has(self._x)):
            return condition
        if isinstance(condition, sp.Eq | sp.Ne):
            difference = condition.lhs - condition.rhs
            sides = [self._solve_sign(sign * difference, False) for sign in (1, -1)]
            result = None if None in sides else sp.And(*sides)
            result = ~result if result is not None and condition.func is sp.Ne else result
        else:
            result = self._solve_sign(condition.gts - condition.lts, condition.rel_op in "<>")
        return condition if result is None else result

    def _solve_sign(self, value: sp.Expr, is_strict: bool) -> sp.Basic | None:
        """value > 0, or value ≥ 0."""
        x, facts = self._x, self._facts
        for kink in sp.ordered(f for f in value.atoms(sp.Abs, sp.Max, sp.Min) if f.has(x)):
            first, *others = (kink.args[0], -kink.args[0]) if kink.func is sp.Abs else kink.args
            second = extreme(kink.func, others) if len(others) > 1 else others[0]
            test = self._solve_sign((-1 if kink.func is sp.Min else 1) * (first - second), False)
            sides = [
                self._solve_sign(value.xreplace({kink: v}), is_strict) for v in (first, second)
            ]
            return None if test is None or None in sides else sp.ITE(test, *sides).to_nnf(False)
        if not value.has(x):
            span = facts.span(value)
            if span.positive if is_strict else span.nonnegative:
                return sp.true
            return sp.false if (span.nonpositive if is_strict else span.negative) else None
        line = linear_in(value, x)
        direction = facts.span(line[0] if line else value.diff(x)).direction
        has_pole = any(
            q.exp.is_negative and q.base.has(x) and not facts.span(q.base).direction
            for q in value.atoms(sp.Pow)
        )
        if direction and not has_pole and not value.has(sp.floor, sp.ceiling, sp.Mod, sp.tan):
            root = isolate(value, x, sp.S.Zero, facts)
            if root is not None and root.is_real is not False and not root.has(sp.zoo, sp.nan):
                below = self._test_below(root, is_strict == (direction < 0))
                return ~below if direction > 0 else below
        return self._solve_product(value, is_strict)

    def _solve_product(self, value: sp.Expr, is_strict: bool) -> sp.Basic | None:
        x, facts = self._x, self._facts
        factors = sp.Mul.make_args(factored(value))
        polynomial = value.as_poly(x) if len(factors) == 1 or value.free_symbols == {x} else None
        if polynomial is not None and polynomial.degree() == 2:
            a, b, c = polynomial.all_coeffs()
            if facts.span(discriminant := factored(b**2 - 4 * a * c)).negative:
                factors = (a,)
            elif facts.span(discriminant).nonnegative:
                factors = (a, *(x + (b + s * sp.sqrt(discriminant)) / (2 * a) for s in (1, -1)))
        if factors == (value,) or (len(factors) == 1 and factors[0].is_Add):
            return None
        is_positive, is_negative = sp.true, sp.false
        for factor in factors:
            base, power = factor.as_base_exp()
            base = base if power.is_Integer else factor
            if facts.span(factor).positive:
                continue
            above, below = (self._solve_sign(sign * base, True) for sign in (1, -1))
            if above is None or below is None:
                return None
            if power.is_even:
                above, below = above | below, sp.false
            is_positive, is_negative = (
                (is_positive & above) | (is_negative & below),
                (is_positive & below) | (is_negative & above),
            )
        return is_positive if is_strict else ~is_negative

    def split(
        self,
        density: sp.Expr,
        tests: dict[sp.Basic, sp.Basic],
        support: sp.Basic,
        lows: list[Bound],
        highs: list[Bound],
    ) -> Iterator[tuple[sp.Expr, list[Bound], list[Bound]]]:
        """The cells on which the support holds and each of the density's `tests` is decided."""
        if support is sp.false or self._is_empty(lows, highs):
            return
        decided = {old: new for old, new in tests.items() if new in (sp.true, sp.false)}
        density = _decide_branches(density, decided)
        tests = {old: new for old, new in tests.items() if old not in decided and density.has(old)}
        pending = support.free_symbols or set().union(*(t.free_symbols for t in tests.values()))
        bound = next((b for b, symbol in self._symbols.items() if symbol in pending), None)
        if bound is None:
            if density != 0 and density is not sp.nan:
                yield density, lows, highs
            return
        for truth, new_lows, new_highs in (
            (sp.true, lows, [*highs, bound]),
            (sp.false, [*lows, Bound(bound.value, not bound.is_open)], highs),
        ):
            values = {self._symbols[bound]: truth}
            remaining = {old: new.xreplace(values) for old, new in tests.items()}
            yield from self.split(density, remaining, support.xreplace(values), new_lows, new_highs)

    def _is_empty(self, lows: list[Bound], highs: list[Bound]) -> bool:
        for low in lows:
            for high in highs:
                width = self._facts.span(high.value - low.value)
                if width.negative or (width.nonpositive and (low.is_open or high.is_open)):
                    return True
        return False


def _decide_branches(expr: sp.Expr, decided: dict[sp.Basic, sp.Basic]) -> sp.Expr:
    def decide(*pairs: sp.Tuple) -> sp.Expr:
        branches = [(pair[0], decided.get(pair[1], pair[1])) for pair in pairs]
        return sp.Piecewise(*branches) if any(c is not sp.false for _, c in branches) else sp.S.Zero

    return expr.replace(sp.Piecewise, decide) if decided else expr


def _continues_a_piece(point: Piece, pieces: list[Piece], x: sp.Symbol, facts: Facts) -> bool:
    """Whether the value at a point is a neighbour's limit, as for sin(x)/x, and so has no mass."""
    rng, offset = np.random.default_rng(0), sp.Rational(1, 10**30)
    for piece in pieces:
        for end, side in ((piece.low, 1), (piece.high, -1)):
            if end == point.low or (isinstance(end, sp.Max | sp.Min) and point.low in end.args):
                ratio = piece.value.xreplace({x: point.low + side * offset}) / point.value
                floats = {
                    s: sp.Float(facts.span(s).somewhere(rng), 80)
                    for s in sp.ordered(ratio.free_symbols)
                }
                error = abs(ratio.xreplace(floats).evalf(80) - 1)
                if error.is_Number and error.is_finite and error < 1e-12:
                    return True
    return False
