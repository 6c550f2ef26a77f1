"""The mean of an expression over one observation, as a formula, given its covariates."""

from functools import cached_property
from typing import Any

import sympy as sp

from ..algebra.nodes import Column, size_of
from ..algebra.rational import factored
from ..distribution.check_points import Spots, solve_equalities
from ..distribution.support import outline_of
from ..fitting.estimator import Estimator
from .families import Bell, Counts, Exponential, Powers, Terms, terms_in

MAX_SIZE = 1500
MAX_VALUES = 16


class Expectation:
    """It is taken from structure first, and from a known integral after that."""

    def __init__(self, estimator: Estimator) -> None:
        self.model = model = estimator.model
        self._outline, self.x = outline_of(estimator), model.observed[0]
        self.tied = solve_equalities(model)
        self.log_density = estimator.form.log_density
        self.spots = Spots(estimator, self.tied or {})
        self.is_possible = self.tied is not None and self.spots.have_unit_mass()
        # The total of a table of counts is given, like a covariate.
        self.total = Column("total", integer=True, positive=True)
        self._memo: dict[sp.Expr, sp.Expr | None] = {}

    @property
    def is_table(self) -> bool:
        return bool(self._outline.cells)

    def __call__(self, expr: sp.Expr) -> sp.Expr | None:
        if not expr.has(*self.model.observed):
            return expr
        if expr not in self._memo:
            mean = self._mean(expr) if self.is_possible and size_of(expr) <= MAX_SIZE else None
            if mean is not None:
                mean = factored(mean)
                if not (self.is_table or self.spots.confirm(expr, mean)):
                    mean = None
            self._memo[expr] = mean
        return self._memo[expr]

    def _mean(self, expr: sp.Expr) -> sp.Expr | None:
        observed, x = self.model.observed, self.x
        if cells := self._outline.cells:
            table = Counts(dict(zip(observed, cells, strict=True)), self.total)
            return _by_terms(terms_in(expr, observed), table)
        if values := self._values:
            density = self.model.density
            return sp.Add(*((density.xreplace({x: v}) * expr.xreplace({x: v})) for v in values))
        terms = terms_in(expr, observed)
        for family in self.exponential:
            if (mean := _by_terms(terms, family)) is not None:
                return mean
        if (mean := self._by_antiderivative(expr)) is not None:
            return mean
        if self.bell:
            return _by_terms(terms, self.bell)
        for shift, powers, _ in self.powers:
            shifted = terms_in(expr.xreplace({x: shift + powers.y}), [powers.y])
            if (mean := _by_terms(shifted, powers)) is not None:
                return mean
        return None

    def _by_antiderivative(self, expr: sp.Expr) -> sp.Expr | None:
        """Of a polynomial between two finite ends."""
        x, ends = self.x, self.ends
        if self._outline.is_discrete() or not ends or any(end.is_infinite for end in ends):
            return None
        terms = terms_in(factored(expr * self.model.density), [x])
        powers = {t: t.as_coeff_exponent(x)[1] for t in terms}
        if not all(t == x**k and k.is_Integer and k >= 0 for t, k in powers.items()):
            return None
        parts = ((terms[t], k + 1) for t, k in powers.items())
        return sp.Add(*(c * (ends[1] ** k - ends[0] ** k) / k for c, k in parts))

    @cached_property
    def _values(self) -> list[sp.Expr] | None:
        """All values of the observation, if they are few."""
        if len(self.model.observed) > 1:
            return None
        if self.x.is_integer and not self._outline.lists[0] and self.ends:
            count = self.ends[1] - self.ends[0] + 1
            if count.is_Integer and count <= MAX_VALUES and self.ends[0].is_Integer:
                return [self.ends[0] + k for k in range(count)]
        return self._outline.lists[0]

    @cached_property
    def ends(self) -> tuple[sp.Expr, sp.Expr] | None:
        """The least and the greatest value of a lone observed variable."""
        facts, sides = self.model.facts, {1: [-sp.oo], -1: [sp.oo]}
        for a, b, _ in self._outline.limits[0]:
            if len(self.model.observed) > 1 or not (side := facts.span(a).direction):
                return None
            sides[side] = [end for end in sides[side] if not end.is_infinite] + [-b / a]
        found = [
            next(
                (
                    e
                    for e in ends
                    if all(e == o or facts.span(side * (e - o)).nonnegative for o in ends)
                ),
                None,
            )
            for side, ends in sides.items()
        ]
        return None if None in found else (found[0], found[1])

    @cached_property
    def _terms(self) -> Terms:
        if size_of(self.log_density) > MAX_SIZE:
            return {self.log_density: sp.S.One}
        return terms_in(self.log_density.xreplace(self.tied or {}), self.model.observed)

    @cached_property
    def exponential(self) -> list[Exponential]:
        """The density as an exponential family in its parameters, and in its constants as well."""
        model = self.model
        limits = [*model.support, *model.gates, *(m.value for m in model.edges)]
        inside = [t for t in self._terms if t != 1] + [c for c in limits if c.has(*model.observed)]

        def usable(symbols: tuple[sp.Symbol, ...]) -> list[sp.Symbol]:
            fixed = {*model.discrete, *(self.tied or ())}
            smooth = (s for s in symbols if not s.is_integer and s not in fixed)
            return [s for s in smooth if not any(e.has(s) for e in inside)]

        choices = dict.fromkeys(
            tuple(usable(model.params + more)) for more in ((), model.constants)
        )
        found = (
            Exponential.of(self._terms, free, self.spots.points[0]) for free in choices if free
        )
        return [family for family in found if family]

    @cached_property
    def bell(self) -> Bell | None:
        x, terms = self.x, self._terms
        if x.is_integer or self.ends != (-sp.oo, sp.oo) or not {x**2} <= set(terms) <= {1, x, x**2}:
            return None
        variance = factored(-1 / (2 * terms[x**2]))
        return Bell(x, factored(terms.get(x, 0) * variance), variance)

    @cached_property
    def powers(self) -> list[tuple[sp.Expr, Powers, Terms]]:
        """(shift, the moments of y = x − shift, its log-density), from 0 and from the lower end."""
        if self._outline.is_discrete() or not self.ends or self.ends[0].is_infinite:
            return []
        (low, high), y, found = self.ends, sp.Dummy("y", positive=True), []
        for shift in dict.fromkeys([low, sp.S.Zero]):
            terms = terms_in(self.log_density.xreplace({self.x: shift + y}), [y])
            if family := Powers.of(terms, y, low - shift, high - shift, self.model.facts):
                found.append((shift, family, terms))
        return found


def _by_terms(terms: Terms, family: Any) -> sp.Expr | None:
    means = {t: sp.S.One if t == 1 else family.mean(t) for t in terms}
    if any(mean is None for mean in means.values()):
        return None
    return sp.Add(*(terms[t] * mean for t, mean in means.items()))
