"""The values of the matrix formulas on data, by factorisation."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from ..algebra.nodes import Dot
from ..arrays.declaration import ArrayDeclaration
from ..arrays.working import Working
from ..data.source import Source
from ..errors import NoMaximumError
from ..fitting.estimate import CLOSED, PARTLY, Estimate
from ..optimize.linear import least_squares
from .fit import Fit
from .inputs import read_known
from .model import Model

FILLER = sp.Symbol("no other parameter")


class Values(NamedTuple):
    """By name. With no `method`, they are only a start."""

    values: dict[str, Any]
    method: str | None = None


class MatrixFormulas:
    def __init__(self, model: ArrayDeclaration, working: Working) -> None:
        self._model, self._working = model, working

    @np.errstate(all="ignore")
    def __call__(self, data: dict[str, Any], weights: Any, known: dict[str, Any]) -> Values:
        arrays = [str(p) for p in self._model.params if p.is_Matrix]
        if any(key.startswith(f"{name}[") for key in known for name in arrays):
            return Values({})
        if self._working.least_squares and not known.keys() & set(arrays):
            return self._least_squares(data, weights, known)
        vectors = [data[str(x)] for x in self._model.observed if x.is_Matrix]
        return self._scatter(vectors[0], weights, known) if vectors else Values({})

    def _scatter(self, rows: Any, weights: Any, known: dict[str, Any]) -> Values:
        model = self._model
        x, centre, matrix, factor, power = self._working.scatter or (None, None, None, 1.0, -1)
        mean = np.average(rows, 0, weights) * (x is None or centre is not None)
        mean = np.ravel(known.get(str(centre), mean))
        scatter = factor * ((rows - mean).T * weights) @ (rows - mean) / weights.sum()
        if x is None:
            alike = [p for p in model.definite if p.shape[0] == model.observed[0].shape[0]]
            return Values({str(p): scatter for p in alike if p in model.params})
        values = {str(centre): mean} if centre in model.params else {}
        if matrix in model.params and str(matrix) not in known:
            scale = np.sqrt(scatter.diagonal())
            constant = np.ptp(rows, axis=0).min() == 0 and centre in model.params
            if constant or not (
                scale.min() > 0 and np.linalg.eigvalsh(scatter / scale / scale[:, None])[0] > 1e-13
            ):
                raise NoMaximumError(
                    f"no maximum exists: the rows of {x} lie in a subspace, "
                    f"so the likelihood grows without limit as {matrix} degenerates"
                )
            values[str(matrix)] = np.linalg.matrix_power(scatter, -power)
        return Values(values, CLOSED)

    def _least_squares(self, data: dict[str, Any], weights: Any, known: dict[str, Any]) -> Values:
        beta, z, *by_row = self._working.least_squares
        inner, (eta,) = self._given_predictor, self._model.lifted[1]
        design = np.asarray(data[str(z)], float)
        target, relative = _row_values(inner, by_row, data | {eta.name: design[:, 0]}, known)
        solution = least_squares(design, target, relative * weights)
        if solution is None:
            return Values({})
        known = known | {FILLER.name: 0} if inner.density.has(FILLER) else known
        try:
            rest = inner.fit(data | {eta.name: design @ solution}, known=known, weights=weights)
        except NoMaximumError:
            return Values({str(beta): solution})
        values = {str(p): value for p, value in rest.estimates.items()}
        return Values(values | {str(beta): solution}, CLOSED if rest.method == CLOSED else PARTLY)

    @cached_property
    def _given_predictor(self) -> Model:
        """The scalar model in which zᵀβ is known."""
        model = self._model
        density, predictors = model.lifted
        scalars = {p: r for p, r in model.params.items() if p.is_Symbol}
        return Model.from_likelihood(
            density * sp.exp(0 if scalars else FILLER),
            model.observed,
            scalars or [FILLER],
            support=model.support,
            covariates=[*(c for c in model.covariates if c.is_Symbol), *predictors],
        )


def _row_values(model: Model, exprs: list[sp.Expr], data: Any, known: Any) -> list[Any]:
    estimator = model._engine.plain
    private = {user: own for own, user in estimator.model.users.items()}
    outputs = [*(e.xreplace(private) for e in exprs), estimator.model.columns[0]]
    constants = [float(known[c.name]) for c in estimator.model.constants]
    source = model._rows(data, constants, None, "raise")
    return list(estimator.compiler.expressions(outputs).carefully(source)(())[: len(exprs)])


@np.errstate(all="ignore")
def fit_at(
    model: Model,
    rows: Source,
    known: Any,
    values: dict[str, float],
    method: str,
    weight_type: str | None,
) -> Fit | None:
    """The fit at values that are proved to be the maximum, unless rounding has spoilt them."""
    held, _ = read_known(model._engine, known)
    estimator = model._engine.holding(held)
    surface, x = estimator.surface, tuple(values[p.name] for p in estimator.model.params)
    (value,) = surface.height.bind(rows)(x)
    if estimator.form.log_density.has(Dot):
        landscape = surface.on(rows)
        if landscape.beyond_precision(x, landscape.evaluate(x)):
            return None
    if not math.isfinite(value):
        return None
    return Fit(
        model, held, rows, Estimate(x, value, method, True, surface.space.on_bounds(x)), weight_type
    )
