"""Expectations that follow from the shape of a log-density, with no general integrator.

Each family gives the mean of a product of functions of the observation, or None.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp
from sympy.functions.combinatorial.numbers import stirling

from ..algebra.facts import Facts
from ..algebra.rational import expanded, factored
from ..distribution.check_points import Spot, value_of
from ..solve.systems import solve_linear

MAX_STATISTICS = 5
MAX_ORDER = 4

Terms = dict[sp.Expr, sp.Expr]


def terms_in(expr: sp.Expr, variables: Sequence[sp.Symbol]) -> Terms:
    """{t: c} with expr = Σ c·t, where no c holds the variables and each t is a bare product."""
    expr = expr.replace(lambda e: e.is_Pow and e.base.is_Mul, sp.expand_power_base)
    expr = expr.replace(lambda e: e.func is sp.log and e.has(*variables), sp.expand_log)
    found: Terms = {}
    for term in sp.Add.make_args(expanded(expr)):
        weight, part = term.as_independent(*variables, as_Add=False)
        found[part] = found.get(part, 0) + weight
    return {part: w for part, weight in found.items() if (w := factored(weight)) != 0}


class Exponential:
    """log f = Σ ηₐ(φ)·Tₐ(x) + c(φ) + h(x), with as many free φ as statistics T.

    Since the mass is 1 for all φ, the score has mean zero, which gives each E[Tₐ]. Likewise
    ∂E[g]/∂ηₐ = Cov(g, Tₐ), which gives the means of their products.
    """

    def __init__(
        self, free: Sequence[sp.Symbol], tilts: Terms, slopes: list, rest: sp.Expr
    ) -> None:
        self._free, self._tilts, self._slopes = free, tilts, slopes
        self.means = {t: factored(-self.tilted(rest, t)) for t in tilts}

    @classmethod
    def of(cls, terms: Terms, free: Sequence[sp.Symbol], spot: Spot) -> Exponential | None:
        natural = {t: eta for t, eta in terms.items() if t != 1 and eta.has(*free)}
        if not 0 < len(natural) <= MAX_STATISTICS or any(t.has(*free) for t in terms):
            return None
        for chosen in itertools.islice(itertools.combinations(free, len(natural)), 50):
            jacobian = sp.Matrix(list(natural.values())).jacobian(chosen)
            numbers = jacobian.applyfunc(lambda e: value_of(e, spot))
            if numbers.has(sp.nan) or numbers.rank(lambda v: abs(v) < 1e-11) < len(natural):
                continue
            by_eta, slopes = ([sp.Dummy() for _ in natural] for _ in range(2))
            chain = jacobian.T * sp.Matrix(by_eta) - sp.Matrix(slopes)
            if solved := solve_linear(list(chain), by_eta):
                tilts = {t: solved[d] for t, d in zip(natural, by_eta, strict=True)}
                return cls(chosen, tilts, slopes, terms.get(sp.S.One, sp.S.Zero))
        return None

    def tilted(self, expr: sp.Expr, statistic: sp.Expr) -> sp.Expr:
        """The derivative by the natural parameter of this statistic."""
        slopes = {d: expr.diff(p) for d, p in zip(self._slopes, self._free, strict=True)}
        return self._tilts[statistic].xreplace(slopes)

    def mean(self, product: sp.Expr, order: int = MAX_ORDER) -> sp.Expr | None:
        if product in self.means:
            return self.means[product]
        for t in self.means if order > 1 else ():
            rest = product / t
            if set(rest.as_powers_dict()) <= set(product.as_powers_dict()) and (
                (inner := self.mean(rest, order - 1)) is not None
            ):
                return factored(self.means[t] * inner + self.tilted(inner, t))
        return None


class Counts(NamedTuple):
    """A table of counts with a given total N: falling factorials have means N⁽ᵏ⁾·∏pᵏ."""

    chances: dict[sp.Symbol, sp.Expr]
    total: sp.Expr

    def mean(self, product: sp.Expr) -> sp.Expr | None:
        powers = product.as_powers_dict()
        if not all(x in self.chances and k.is_Integer and k > 0 for x, k in powers.items()):
            return None
        result = sp.S.Zero
        for orders in itertools.product(*(range(1, k + 1) for k in powers.values())):
            pairs = zip(powers.items(), orders, strict=True)
            parts = (stirling(k, j) * self.chances[x] ** j for (x, k), j in pairs)
            result += sp.ff(self.total, sum(orders)) * sp.Mul(*parts)
        return result


class Powers(NamedTuple):
    """A positive y with a formula for E[yˢ]. Its derivatives by s give E[yˢ·logᵐ y]."""

    y: sp.Symbol
    s: sp.Symbol
    moment: sp.Expr

    @classmethod
    def of(
        cls, terms: Terms, y: sp.Symbol, low: sp.Expr, high: sp.Expr, facts: Facts
    ) -> Powers | None:
        """Euler's integrals, for the log-densities that lead to them."""
        s, log = sp.Dummy("s"), sp.log(y)
        a = terms.get(log, sp.S.Zero) + 1
        others = {t: c for t, c in terms.items() if t not in (1, log)}
        moment = None
        if not others and facts.span(low).nonnegative:
            ends = [(end, sign) for end, sign in ((high, 1), (low, -1)) if end not in (0, sp.oo)]
            above, below = (sp.Add(*(k * end**p for end, k in ends)) for p in (a + s, a))
            moment = a / (a + s) * sp.powsimp(above / below) if ends and a != 0 else None
        elif len(others) == 1 and low == 0:
            ((t, b),) = others.items()
            base, c = t.as_base_exp()
            if high == sp.oo and base == y and not c.has(y):
                moment = ((-b) ** (-1 / c)) ** s * sp.gamma((a + s) / c) / sp.gamma(a / c)
            elif high == sp.oo and t == log**2:
                moment = sp.exp(-(2 * a * s + s**2) / (4 * b))
            elif high == 1 and t == sp.log(1 - y):
                moment = sp.gamma(a + s) / sp.gamma(a) * sp.gamma(a + b + 1)
                moment /= sp.gamma(a + b + 1 + s)
        return None if moment is None else cls(y, s, moment)

    def mean(self, product: sp.Expr) -> sp.Expr | None:
        power = logs = sp.S.Zero
        for factor in sp.Mul.make_args(product):
            base, exponent = factor.as_base_exp()
            if base == self.y and not exponent.has(self.y):
                power += exponent
            elif base == sp.log(self.y) and exponent.is_Integer and 0 < exponent <= MAX_ORDER:
                logs += exponent
            else:
                return None
        value = self.moment.diff(self.s, logs).xreplace({self.s: power})
        value = value.replace(sp.gamma, lambda u: gamma_of(expanded(factored(u))))
        return value.replace(sp.polygamma, lambda k, u: sp.polygamma(k, expanded(factored(u))))


def gamma_of(u: sp.Expr) -> sp.Expr:
    """Γ(v + k) as Γ(v) times a product, so that ratios cancel."""
    k, v = u.as_coeff_Add()
    if v == 0 or not k.is_Integer or abs(k) > 6 or v.as_numer_denom()[1].has(sp.Symbol):
        return sp.gamma(u)
    return sp.gamma(v) * sp.rf(v, k)


class Bell(NamedTuple):
    """A log-density that is quadratic on the whole line. By parts, E[xᵏ] follows from lower k."""

    x: sp.Symbol
    centre: sp.Expr
    variance: sp.Expr

    def mean(self, product: sp.Expr) -> sp.Expr | None:
        base, order = product.as_base_exp()
        if base != self.x or not (order.is_Integer and 0 < order <= 2 * MAX_ORDER):
            return None
        last, moment = sp.S.Zero, sp.S.One
        for k in range(order):
            last, moment = moment, expanded(self.centre * moment + k * self.variance * last)
        return moment
