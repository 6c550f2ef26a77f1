"""Proving signs from the ranges of symbols and the inequalities that are known to hold.

Every answer is a proof or "unknown", and concerns the points where the expression is defined. A
power is defined at a negative base only if its exponent is declared an integer.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import reduce

import sympy as sp

from .nodes import (
    SIZE,
    Across,
    Determinant,
    Highest,
    Indicator,
    Lowest,
    Mean,
    Selection,
    Total,
    outer_reductions,
    size_of,
    varies,
)
from .rational import expanded, factored, linear_in
from .spans import ANY, INF, NEGATIVE, NONNEGATIVE, NONPOSITIVE, POSITIVE, Span

DEPTH = 3
MAX_SIZE = 250

MONOTONE: dict[type, Callable[[float], float]] = {
    sp.exp: math.exp,
    sp.erf: math.erf,
    sp.erfc: math.erfc,
    sp.atan: math.atan,
    sp.tanh: math.tanh,
    sp.sinh: math.sinh,
    sp.asinh: math.asinh,
}
UNIT = Span(0.0, 1.0, False, False)
# Ranges that hold for all real arguments at which the function is real.
BOUNDED = {
    **dict.fromkeys([sp.sin, sp.cos, sp.sign], Span(-1.0, 1.0, False, False)),
    sp.besselk: POSITIVE,
    sp.cosh: Span(1.0, INF, False),
    Indicator: UNIT,
}
# Functions whose sign depends on their arguments.
SPECIAL_FUNCTIONS = (
    sp.gamma,
    sp.factorial,
    sp.beta,
    sp.binomial,
    sp.lowergamma,
    sp.uppergamma,
    sp.betainc_regularized,
    sp.besseli,
    sp.zeta,
    sp.Integral,
)


class Facts:
    """`spans` bounds symbols, or any other expression; `inequalities` have the span given."""

    def __init__(
        self, spans: Mapping[sp.Expr, Span], inequalities: Iterable[tuple[sp.Expr, Span]] = ()
    ) -> None:
        self.spans = {SIZE: Span(1.0, INF, False), **spans}
        self.inequalities = dict(inequalities)
        self._memo: dict[tuple[sp.Expr, int], Span] = {}

    def given(self, *inequalities: tuple[sp.Expr, Span]) -> Facts:
        return type(self)(self.spans, [*self.inequalities.items(), *inequalities])

    def within(self, spans: Mapping[sp.Expr, Span]) -> Facts:
        return type(self)({**self.spans, **spans}, self.inequalities.items())

    def is_binary(self, expr: sp.Expr) -> bool:
        span = self.spans.get(expr, ANY)
        return isinstance(expr, Indicator) or (bool(expr.is_integer) and span[:2] == (0, 1))

    def span(self, expr: sp.Expr, depth: int = DEPTH) -> Span:
        if (expr, depth) not in self._memo:
            span = self._by_parts(expr, depth).meet(self.inequalities.get(expr, ANY))
            if expr.is_Add and depth and not span.direction and size_of(expr) <= MAX_SIZE:
                span = self._by_argument(expr, depth - 1).meet(span)
            self._memo[expr, depth] = span
        return self._memo[expr, depth]

    def _by_parts(self, expr: sp.Expr, depth: int) -> Span:
        if expr in self.spans:
            return self.spans[expr]
        if expr.is_Symbol:
            return POSITIVE if expr.is_positive else NONNEGATIVE if expr.is_nonnegative else ANY
        if isinstance(expr, Determinant):
            return POSITIVE
        if isinstance(expr, sp.Integral):
            return self._bound_integral(expr, depth)
        if expr.is_number and not expr.has(sp.Integral):
            return Span.from_number(expr)
        if isinstance(expr, SPECIAL_FUNCTIONS):
            return self._bound_special_function(expr, depth)
        if isinstance(expr, sp.Piecewise):
            return reduce(Span.join, (self.span(value, depth) for value, _ in expr.args))
        if isinstance(expr, sp.polygamma) and expr.args[0] == 1:
            return POSITIVE
        if type(expr) in BOUNDED:
            return BOUNDED[type(expr)]
        if not expr.args or not all(isinstance(arg, sp.Expr) for arg in expr.args):
            return ANY
        parts = [self.span(arg, depth) for arg in expr.args]
        if expr.is_Add:
            return reduce(Span.plus, parts)
        if expr.is_Mul:
            return reduce(Span.times, parts)
        if expr.is_Pow:
            if expr.exp.is_Number:
                return parts[0].power(float(expr.exp))
            base = parts[0].magnitude() if expr.exp.is_even else parts[0]
            if expr.exp.is_integer and not base.nonnegative:
                return ANY
            power = _log(base).times(parts[1]).through(math.exp)
            return power if base.positive else power.join(UNIT)
        if isinstance(expr, Total | Across):
            return parts[0].times(self.spans[SIZE])
        if isinstance(expr, Mean | Selection):
            return parts[0]
        if isinstance(expr, sp.log):
            return _log(parts[0])
        if isinstance(expr, sp.Abs):
            return parts[0].magnitude()
        if isinstance(expr, sp.Max | sp.Min):
            pick = max if isinstance(expr, sp.Max) else min
            lows, highs = [p.ends()[0] for p in parts], [p.high for p in parts]
            return Span(pick(lows)[0], pick(highs), pick(lows)[1], False)
        if isinstance(expr, sp.floor | sp.ceiling):
            rounded = math.floor if isinstance(expr, sp.floor) else math.ceil
            low, high = (v if math.isinf(v) else rounded(v) for v in parts[0][:2])
            return Span(low, high, False, False)
        return parts[0].through(MONOTONE[type(expr)]) if type(expr) in MONOTONE else ANY

    def _bound_special_function(self, expr: sp.Expr, depth: int) -> Span:
        def are_nonnegative(*values: sp.Expr) -> bool:
            return all(self.span(value, depth).nonnegative for value in values)

        def bound_gamma(u: sp.Expr) -> Span:
            """Γ changes sign at its poles 0, −1, −2, …"""
            low, high = self.span(u, depth)[:2]
            if low >= 0 or u.is_integer:
                return POSITIVE
            if low == -INF or high > math.floor(low) + 1:
                return ANY
            return NEGATIVE if math.floor(low) % 2 else POSITIVE

        a, *rest = expr.args
        match expr:
            case sp.gamma():
                return bound_gamma(a)
            case sp.factorial():
                return bound_gamma(a + 1)
            case sp.beta():
                b = expr.args[-1]
                if are_nonnegative(a, b):
                    return POSITIVE
                if not (a.is_integer or b.is_integer):
                    return bound_gamma(a).times(bound_gamma(b)).times(bound_gamma(a + b))
            case sp.binomial():
                (k,) = rest
                if a.is_integer and k.is_integer and are_nonnegative(a):
                    return NONNEGATIVE
                if are_nonnegative(k, a - k + 1):
                    return NONNEGATIVE
            case sp.lowergamma() if are_nonnegative(a, *rest):
                return NONNEGATIVE
            case sp.uppergamma() if are_nonnegative(*rest):
                return POSITIVE
            case sp.betainc_regularized():
                b, low, high = rest
                if are_nonnegative(a, b, low, high - low, 1 - high):
                    return UNIT
            case sp.besseli():
                if a.is_even or (
                    are_nonnegative(*rest) and (a.is_integer or are_nonnegative(a + 1))
                ):
                    return NONNEGATIVE
            case sp.zeta():
                if are_nonnegative(a - 1, *rest):
                    return POSITIVE
                if not rest and are_nonnegative(a, 1 - a):
                    return NEGATIVE
        return ANY

    def _bound_integral(self, expr: sp.Integral, depth: int) -> Span:
        """The sign of the integrand between the limits, times that of high − low."""
        if [len(limit) for limit in expr.limits] != [3]:
            return ANY
        ((_, low, high),) = expr.limits
        is_infinite = low is -sp.oo or high is sp.oo
        length = POSITIVE if is_infinite else _sign(self.span(high - low, depth))
        return _sign(self.within_integral(expr).span(expr.function, depth)).times(length)

    def within_integral(self, integral: sp.Integral) -> Facts:
        """The facts that hold of the variable of integration too."""
        ((t, *limits),) = integral.limits
        low, high = (
            Span(float(end), float(end)) if end.is_infinite else self.span(end) for end in limits
        )
        return self.within({t: low.join(high)})

    def _by_argument(self, expr: sp.Add, depth: int) -> Span:
        """The sign of a sum whose terms alone don't settle it."""
        for argument in (
            self._known_inequality,
            self._row_by_row,
            self._monotone_difference,
            self._factors,
            self._both_values,
            self._ends_of_a_line,
        ):
            span = argument(expr, depth)
            if span.direction:
                return span
        return ANY

    def _known_inequality(self, expr: sp.Add, depth: int) -> Span:
        known = dict(self.inequalities)
        if varies(expr):
            known |= {r.term - r: NONNEGATIVE for r in expr.atoms(Lowest)}
            known |= {r - r.term: NONNEGATIVE for r in expr.atoms(Highest)}
        for high in expr.atoms(Highest):
            known[high - Lowest(high.term)] = NONNEGATIVE
        for kind, sign in ((sp.Max, 1), (sp.Min, -1)):
            known |= {sign * (m - a): NONNEGATIVE for m in expr.atoms(kind) for a in m.args}
        coefficients = expr.as_coefficients_dict()
        for fact, span in known.items():
            for term, weight in fact.as_coefficients_dict().items():
                if term != 1 and term in coefficients:
                    ratio = coefficients[term] / weight
                    rest = self.span(expr - ratio * fact, min(depth, 1))
                    bound = rest.plus(span.times(Span.point(float(ratio))))
                    if bound.direction:
                        return bound
        return ANY

    def _row_by_row(self, expr: sp.Add, depth: int) -> Span:
        """Σa + n·b has the sign of a + b, if that is the same in every row."""
        term = None if varies(expr) else one_summand(expr)
        return ANY if term is None else _sign(self.span(term, depth + 1))

    def _monotone_difference(self, expr: sp.Add, depth: int) -> Span:
        """log a − log b and √a − b have the signs of a − b and a − b²."""
        logs = {t.args[0]: c for t, c in expr.as_coefficients_dict().items() if t.func is sp.log}
        if len(logs) == len(expr.args) and len({abs(c) for c in logs.values()}) == 1:
            up, down = sp.sift(logs, lambda a: bool(logs[a] > 0), binary=True)
            return _sign(self.span(sp.Mul(*up) - sp.Mul(*down), depth))
        for term in expr.args:
            factors = (f for f in sp.Mul.make_args(term) if not f.is_number)
            if any(f.is_Pow and f.exp == sp.S.Half for f in factors):
                excess = self.span(expanded(term**2 - (expr - term) ** 2), depth)
                if excess.nonnegative and excess.nonpositive:
                    excess = NONNEGATIVE  # the terms have equal magnitudes, and need not cancel
                if excess.nonnegative and self.span(term, depth).direction:
                    return _sign(excess).times(Span.point(self.span(term, depth).direction))
                if excess.nonpositive and self.span(expr - term, depth).direction:
                    return _sign(excess).times(Span.point(-self.span(expr - term, depth).direction))
        return ANY

    def _factors(self, expr: sp.Add, depth: int) -> Span:
        product = factored(expr)
        return ANY if product == expr else self.span(product, depth)

    def _both_values(self, expr: sp.Add, depth: int) -> Span:
        for symbol in sp.ordered(expr.free_symbols):
            if self.is_binary(symbol) and not any(r.has(symbol) for r in outer_reductions(expr)):
                zero, one = (self.span(expr.subs(symbol, v), depth) for v in (0, 1))
                return zero.join(one)
        return ANY

    def _ends_of_a_line(self, expr: sp.Add, depth: int) -> Span:
        """What is linear in a bounded symbol lies between its values at the two ends."""
        for symbol in sp.ordered(expr.free_symbols):
            low, high = self.spans.get(symbol, ANY)[:2]
            if math.isfinite(low - high) and (line := linear_in(expr, symbol)):
                at = (expanded(line[0] * _to_rational(end) + line[1]) for end in (low, high))
                return reduce(Span.join, (self.span(value, depth) for value in at))
        return ANY


def one_summand(expr: sp.Expr) -> sp.Expr | None:
    """The t with expr = Σt, where expr is linear in sums and the sample size."""
    summands = []
    for term in sp.Add.make_args(expr):
        factors = sp.Mul.make_args(term)
        outer = next((f for f in factors if isinstance(f, Total) or f == SIZE), None)
        if outer is None:
            return None
        summands.append(term / outer * (1 if outer == SIZE else outer.term))
    return sp.Add(*summands) if expr.has(Total) else None


def _to_rational(endpoint: float) -> sp.Rational:
    """The simple fraction that an endpoint was rounded from, or else its exact value."""
    fraction = Fraction(endpoint).limit_denominator(10_000)
    return sp.Rational(fraction if float(fraction) == endpoint else endpoint)


def _log(span: Span) -> Span:
    return span.meet(POSITIVE).through(lambda v: math.log(v) if v > 0 else -INF, [])


def _sign(span: Span) -> Span:
    """Forget all but the sign."""
    if span.nonnegative:
        return Span.point(0.0) if span.nonpositive else POSITIVE if span.positive else NONNEGATIVE
    return NEGATIVE if span.negative else NONPOSITIVE if span.nonpositive else ANY
