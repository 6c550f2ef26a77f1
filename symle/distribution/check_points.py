"""A few unremarkable values of a model's symbols, at which formulas are checked by quadrature."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy as sp

from ..algebra.spans import Span
from ..compile.density import CompiledDensity
from ..data.source import Source
from ..errors import ModelError
from ..model.declaration import Declaration
from ..solve.problem import isolate
from .law import Law

COUNT = 3
ATTEMPTS = 200

Spot = dict[sp.Symbol, sp.Expr]


def solve_equalities(model: Declaration) -> Spot | None:
    """One parameter for each equality constraint, in terms of the others."""
    tied: Spot = {}
    for equality in model.equalities:
        zero = equality.xreplace(tied)
        roots = (
            {p: isolate(zero, p, sp.S.Zero, model.facts)}
            for p in reversed(model.params)
            if zero.has(p)
        )
        if (root := next((r for r in roots if None not in r.values()), None)) is None:
            return None
        tied = {p: formula.xreplace(root) for p, formula in tied.items()} | root
    return tied


def complete_point(
    model: Declaration, point: Spot, tied: Mapping[sp.Symbol, sp.Expr]
) -> Spot | None:
    """`point` with the tied parameters; None if it breaks a condition that holds no observation."""
    point = point | {p: formula.xreplace(point) for p, formula in tied.items()}
    if not all(model.facts.spans[p].contains(value_of(point[p], {})) for p in tied):
        return None
    margins = (*model.inequalities, *model.implied, *model.edges)
    conditions = (c for c in (*model.support, *model.gates) if not c.has(*model.observed))
    is_valid = all(
        value_of(m.value, point) > 0 for m in margins if not m.value.has(*model.observed)
    ) and all(c.xreplace(point) == sp.true for c in conditions)
    return point if is_valid else None


def build_law(density: CompiledDensity, points: Sequence[Spot], repeat_count: int = 1) -> Law:
    """A case for each point, or several. The points must agree on the constants."""
    model = density.model
    params, covariates = (
        [np.repeat([float(point[s]) for point in points], repeat_count) for s in symbols]
        for symbols in (model.params, model.covariates)
    )
    return Law(density, params, covariates, [float(points[0][c]) for c in model.constants])


class Spots:
    """`tied` gives the parameters that the equality constraints fix, in terms of the others."""

    def __init__(self, estimator: CompiledDensity, tied: Mapping[sp.Symbol, sp.Expr]) -> None:
        self._estimator = estimator
        model, rng = estimator.model, np.random.default_rng(0)
        self.points: list[Spot] = []
        for attempt in range(ATTEMPTS):
            turn = len(self.points)
            spot = {
                s: _somewhere(model.facts.spans[s], bool(s.is_integer), rng, turn, attempt > 20)
                for s in (*model.params, *model.constants, *model.covariates)
            }
            # A number of trials is often not declared to be an integer.
            for s in (*model.constants, *model.covariates):
                whole = sp.ceiling(spot[s]) + turn
                spot[s] = whole if model.facts.spans[s].high == math.inf else spot[s]
            spot |= {p: values[turn % len(values)] for p, values in model.choices.items()}
            if (point := complete_point(model, spot, tied)) is not None:
                self.points.append(point)
            if len(self.points) == COUNT:
                break
        self._laws = [build_law(estimator, [spot]) for spot in self.points]

    def have_unit_mass(self) -> bool:
        try:
            for law in self._laws:
                _ = law.chances if law.outline.cells else law.table
        except ModelError:
            return False
        return len(self._laws) == COUNT

    @np.errstate(all="ignore")
    def confirm(self, expr: sp.Expr, mean: sp.Expr) -> bool:
        """Whether E[expr] is `mean`. It is not, for one, where an integral diverges."""
        model, law = self._estimator.model, self._laws[0]
        _, columns, shares = next(law.nodes())
        routine = self._estimator.compiler.expressions([expr, model.observed[0]], model.params)
        values = routine.carefully(Source(columns, None, law.known))([p[0] for p in law.params])[0]
        terms = np.where(shares > 1e-30, values * shares, 0)
        return bool(abs(terms.sum() - value_of(mean, self.points[0])) <= 1e-6 * abs(terms).sum())


def value_of(expr: sp.Expr, spot: Spot) -> float:
    """NaN unless it is a real number."""
    value = sp.sympify(expr).xreplace(spot).evalf()
    return float(value) if value.is_number and value.is_real else math.nan


def _somewhere(span: Span, whole: bool, rng: np.random.Generator, turn: int, wide: bool) -> sp.Expr:
    """Positive values are large enough for the first few moments of a heavy tail to exist."""
    low, high = span[:2]
    share = rng.uniform(0.02, 0.98) if wide else rng.uniform(0.15, 0.45)
    if math.isfinite(high - low):
        if whole:
            return sp.Integer(int(low + (turn + 1) % (high - low + 1)))
        return sp.Float(low + share * (high - low))
    size = 10 * share if wide else 5 + 3 * share
    value = low + size if math.isfinite(low) else high - size if math.isfinite(high) else 2 * share
    return sp.Integer(round(value) + turn) if whole else sp.Float(value)
