"""The exact distributions of sums and extremes, and the moments of formulas in them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp
from sympy.utilities.iterables import multiset_partitions

from ..algebra.nodes import (
    SIZE,
    Highest,
    Lowest,
    Mean,
    Reduction,
    Selection,
    Total,
    outer_reductions,
    size_of,
    total,
    varies,
)
from ..algebra.rational import expanded, factored, linear_in
from ..distribution.check_points import value_of
from .expectation import Expectation
from .families import terms_in

MAX_SIZE = 600
VARIABLE = sp.Dummy("W", positive=True)
SIGNED = sp.Dummy("W", real=True)


class Exact(NamedTuple):
    """`expr` is a formula in one random `variable`, which has the distribution name(*args).

    The arguments are SymPy's, but for the normal's second, which is its variance.
    """

    expr: sp.Expr
    name: str
    args: tuple[sp.Expr, ...]

    @property
    def variable(self) -> sp.Symbol:
        return VARIABLE if self.name in ("Gamma", "Beta") else SIGNED

    def moment(self, order: int) -> tuple[sp.Expr, sp.Expr] | None:
        """E[exprᵏ], for k up to 2; and what must be positive for it to be finite."""
        w, a, b = self.variable, self.args[0], self.args[-1]
        result, least_power = sp.S.Zero, sp.S.Zero
        for part, weight in terms_in(self.expr**order, [w]).items():
            base, r = part.as_base_exp() if part != 1 else (w, sp.S.Zero)
            if base != w or not r.is_Rational or (w is SIGNED and r not in (0, 1, 2)):
                return None
            if self.name == "Gamma":
                value = b**r * _rising(a, r)
            elif self.name == "Beta":
                value = a / (a + r) if b == 1 else _rising(a, r) / _rising(a + b, r)
            else:
                mean = a * b if self.name == "Binomial" else a
                variance = mean * (1 - b) if self.name == "Binomial" else b
                value = mean**r + (variance if r == 2 else 0)
            result, least_power = result + weight * value, min(least_power, r)
        return result, a + least_power if least_power < 0 else sp.S.One


def _rising(a: sp.Expr, r: sp.Rational) -> sp.Expr:
    return sp.rf(a, r) if r.is_Integer else sp.gamma(expanded(a + r)) / sp.gamma(expanded(a))


def flattened(expr: sp.Expr) -> sp.Expr:
    """With every sum multiplied out, so that none lies inside another."""
    if not expr.has(Total, Mean) or isinstance(expr, Selection):
        return expr
    if isinstance(expr, Total | Mean):
        summed = total(expanded(flattened(expr.term)))
        return summed / SIZE if isinstance(expr, Mean) else summed
    return expr.func(*map(flattened, expr.args))


class Sampling:
    """How formulas in the data vary from sample to sample."""

    def __init__(self, expect: Expectation) -> None:
        self._expect, self._observed = expect, expect.model.observed

    def _random(self, formula: sp.Expr) -> list[Reduction]:
        return [r for r in outer_reductions(formula) if r.has(*self._observed)]

    def prepared(self, formula: sp.Expr) -> sp.Expr:
        """For a table of counts, in terms of its given total."""
        if not self._expect.is_table:
            return formula
        *others, last = self._observed
        shortest = (
            factored(
                flattened(formula.xreplace({x: x + self._expect.total - last - sp.Add(*others)}))
            )
            for x in self._observed
        )
        return min(shortest, key=size_of)

    def distribution(self, formula: sp.Expr) -> Exact | None:
        """Where the formula depends on the data through one statistic whose law is known."""
        by_totals = formula.replace(Mean, lambda term: Total(term) / SIZE)
        for variant in (by_totals, factored(flattened(formula))):
            random = self._random(variant)
            if len(random) == 1 and (law := self._of_statistic(random[0])):
                return law._replace(expr=factored(variant.xreplace({random[0]: law.expr})))
        return None

    def _of_statistic(self, statistic: Reduction) -> Exact | None:
        expect, x = self._expect, self._expect.x
        if isinstance(statistic, Lowest | Highest):
            return self._of_extreme(statistic) if statistic.term == x else None
        if not isinstance(statistic, Total):
            return None
        if not self._random(statistic.term):
            return self._of_sum(statistic.term)
        # Cochran: about their mean, n normal squares are n − 1 about the centre.
        bell, squares = expect.bell, Total(x**2) - Total(x) ** 2 / SIZE
        same_rows = bell and not varies(bell.centre + bell.variance)
        if bell and same_rows and factored(flattened(statistic) - squares) == 0:
            return Exact(VARIABLE, "Gamma", ((SIZE - 1) / 2, 2 * bell.variance))
        return None

    def _of_sum(self, term: sp.Expr) -> Exact | None:
        """In an exponential family, the variance as a function of the mean decides the law."""
        expect = self._expect
        mean, variance = (self._cumulant([term] * k) for k in (1, 2))
        if mean is None or variance is None:
            return None
        is_count = expect.is_table and term in self._observed
        if is_count or (factored(variance - mean * (1 - mean)) == 0 and self._is_binary(term)):
            trials = expect.total if is_count else sp.S.One
            chance = factored(mean / trials)
            return None if varies(chance) else Exact(SIGNED, "Binomial", (total(trials), chance))
        parts = {t: c for t, c in terms_in(term, self._observed).items() if t != 1}
        if expect.bell and set(parts) == {expect.x}:
            return Exact(SIGNED, "Normal", (_summed(mean), _summed(variance)))
        family = next((f for f in expect.exponential if set(parts) <= set(f.means)), None)
        if family is None or expect.is_table:
            return None

        def tilted(expr: sp.Expr) -> sp.Expr:
            return factored(sp.Add(*(c * family.tilted(expr, t) for t, c in parts.items())))

        if any(tilted(c) != 0 for c in parts.values()):
            return None
        if (third := tilted(variance)) == 0:
            return Exact(SIGNED, "Normal", (_summed(mean), _summed(variance)))
        if factored(variance - mean) == 0:
            return Exact(SIGNED, "Poisson", (_summed(mean),))
        trials, scale = factored(mean**2 / (mean - variance)), factored(third / (2 * variance))
        if tilted(trials) == 0 and value_of(trials, expect.spots.points[0]) > 0:
            chance = factored(mean / trials)
            return None if varies(chance) else Exact(SIGNED, "Binomial", (total(trials), chance))
        shape, sign = factored(variance / scale**2), expect.model.facts.span(scale).direction
        if tilted(shape) == 0 and sign and not varies(scale):
            shift = _summed(mean - shape * scale)
            return Exact(shift + sign * VARIABLE, "Gamma", (_summed(shape), sign * scale))
        return None

    def _is_binary(self, term: sp.Expr) -> bool:
        """A variable in [0, 1] with the greatest variance for its mean takes only the ends."""
        span = self._expect.model.facts.span(term)
        return (span.low >= 0 and span.high <= 1) or bool(term.is_integer)

    def _of_extreme(self, statistic: Reduction) -> Exact | None:
        """P(max ≤ x) is F(x)ⁿ, which stays simple where F or 1 − F is a power or an exponential."""
        expect, w = self._expect, VARIABLE
        if expect.model.covariates or not expect.ends:
            return None
        (low, high), highest = expect.ends, isinstance(statistic, Highest)
        for shift, family, terms in expect.powers:
            log = sp.log(family.y)
            a, shape = terms.get(log, sp.S.Zero) + 1, set(terms) - {sp.S.One}
            if shape <= {log} and shift == low and high != sp.oo and (highest or a == 1):
                args = (SIZE * a, sp.S.One) if highest else (sp.S.One, SIZE)
                return Exact(low + (high - low) * w, "Beta", args)
            if shape == {log} and high == sp.oo and not highest:
                return Exact(shift + (low - shift) / w, "Beta", (-SIZE * a, sp.S.One))
            if shape == {family.y} and shift == low and high == sp.oo and not highest:
                return Exact(low + w, "Gamma", (sp.S.One, -1 / (SIZE * terms[family.y])))
        return None

    def moment(self, formula: sp.Expr, order: int) -> tuple[sp.Expr, sp.Expr] | None:
        """E[formulaᵏ], and what must be positive for it to be finite."""
        if (law := self.distribution(formula)) and (found := law.moment(order)):
            return found
        flat, needs = flattened(formula), sp.S.One
        for extreme in (r for r in self._random(flat) if isinstance(r, Selection)):
            law, line = self._of_statistic(extreme), linear_in(flat, extreme)
            if order > 1 or not (law and line and (found := law.moment(1))):
                return None
            if self._random(line[0]):
                return None
            flat, needs = line[0] * found[0] + line[1], found[1]
        mean = self._of_polynomial(flat, order)
        return None if mean is None else (mean, needs)

    def _of_polynomial(self, formula: sp.Expr, order: int) -> sp.Expr | None:
        """E[∏ sums] adds up, over the ways to group them, the products of joint cumulants."""
        sums = {sp.Dummy(): r for r in self._random(formula)}
        if not sums:
            return formula**order
        if size_of(formula) > MAX_SIZE or not all(isinstance(r, Total) for r in sums.values()):
            return None
        if any(self._random(r.term) for r in sums.values()):
            return None
        plain = formula.xreplace({r: d for d, r in sums.items()})
        terms = terms_in(plain, list(sums))
        if not all(t.is_polynomial(*sums) for t in terms):
            return None
        degree = order * max(sp.total_degree(t, *sums) for t in terms)
        if degree > (2 if self._expect.model.covariates else 4) or len(terms) ** order > 100:
            return None
        if order == 2:
            terms = terms_in(
                sp.Add(*(a * b * terms[a] * terms[b] for a in terms for b in terms)), list(sums)
            )
        result = terms.pop(sp.S.One, sp.S.Zero)
        for product, weight in terms.items():
            if any(not base.is_Symbol for base in product.as_powers_dict()):
                return None
            factors = [sums[d].term for d, k in product.as_powers_dict().items() for _ in range(k)]
            for blocks in multiset_partitions(len(factors)):
                cumulants = [self._cumulant([factors[i] for i in block]) for block in blocks]
                if any(cumulant is None for cumulant in cumulants):
                    return None
                result += weight * sp.Mul(*map(_summed, cumulants))
        return result

    def _cumulant(self, terms: Sequence[sp.Expr]) -> sp.Expr | None:
        result = sp.S.Zero
        for blocks in multiset_partitions(len(terms)):
            means = [self._expect(sp.Mul(*(terms[i] for i in block))) for block in blocks]
            if any(mean is None for mean in means):
                return None
            result += (-1) ** (len(blocks) - 1) * math.factorial(len(blocks) - 1) * sp.Mul(*means)
        return factored(result)


def _summed(expr: sp.Expr) -> sp.Expr:
    return total(expanded(expr) if varies(expr) else factored(expr))
