"""Functions of the parameters, with the derivatives that profiles and the delta method need."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.spans import ANY, Span
from ..data.groups import Groups
from ..distribution.law import NotADensity
from ..optimize.linear import pack, unpack
from ..optimize.space import Point
from ..optimize.surface import Surface
from .fitted import Fitted

DIFFERENCE = 3e-3  # of a standard error


class Quantity:
    """`at(x)` is laid out like a landscape's point, with a size in place of the rounding error."""

    name: str
    span: Span = ANY
    depends_on: Sequence[int]
    index: int | None = None  # where it is a parameter itself
    is_smooth = True

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

    def values(self, params: Sequence[Any]) -> Any:
        """At several points: each parameter is an array."""
        raise NotImplementedError

    def at(self, x: Point) -> tuple[float, ...]:
        raise NotImplementedError

    @cached_property
    def value(self) -> float:
        params = self.fitted.estimate.x[: self.fitted.count]
        return float(self.values([np.array([v]) for v in params])[0])

    @cached_property
    def error(self) -> float:
        """By the delta method. It is NaN if a parameter that it needs has none."""
        factor = self.fitted.covariance_factor[list(self.depends_on)]
        if self.index is not None:
            return float(np.linalg.norm(factor))
        if not (self.is_smooth and np.isfinite(factor).all() and np.isfinite(self.value)):
            return np.nan
        return float(np.linalg.norm(self._differentiate_along(factor)))

    def _differentiate_along(self, directions: Any) -> Any:
        """Each column of `directions` is a change in the parameters of `depends_on`."""
        used, x = list(self.depends_on), self.fitted.estimate.x
        rates = self.fitted.landscape.surface.space.rates(x)
        return (unpack(self.at(x), len(x))[0][used] / rates[used]) @ directions


class Formula(Quantity):
    def __init__(self, fitted: Fitted, expr: sp.Expr) -> None:
        super().__init__(fitted)
        model = fitted.estimator.model
        self._expr, self.name = expr, str(model.for_user(expr))
        self.depends_on = [j for j, p in enumerate(model.params) if expr.has(p)]
        self.index = model.params.index(expr) if expr in model.params else None
        # An interval for an angle may pass the end of its range, by up to half a turn.
        x = fitted.estimate.x
        arcs = {
            model.params[j]: Span(x[j] - period / 2, x[j] + period / 2, False, False)
            for j, period in fitted.periods.items()
        }
        self.span = (model.facts.within(arcs) if arcs else model.facts).span(expr)
        self.is_smooth = not expr.has(sp.floor, sp.ceiling, sp.sign)

    @cached_property
    def _values(self) -> Any:
        estimator, source = self.fitted.estimator, self.fitted.source
        routine = estimator.compiler.expressions([self._expr], estimator.model.params)
        return routine.carefully(Groups.sharing(source.subsample(1)))

    def values(self, params: Sequence[Any]) -> Any:
        if self.index is not None:
            return params[self.index]
        return np.broadcast_to(self._values(params)[0], np.shape(params[0]) if params else 1)

    @cached_property
    def _derivatives(self) -> Any:
        surface = self.fitted.landscape.surface
        goal = replace(
            surface.goal, log_likelihood=self._expr, edges=(), gates=(), shortcut=lambda: None
        )
        return Surface(surface.compiler, goal).derivatives.carefully(self.fitted.source)

    def at(self, x: Point) -> tuple[float, ...]:
        value, noise, *rest = self._derivatives(x)
        return value, 1e16 * noise, *rest


class Computed(Quantity):
    """A function with no formula, such as a quantile. Its derivatives are central differences."""

    def __init__(
        self, fitted: Fitted, name: str, function: Callable[[Sequence[Any]], Any], is_smooth: bool
    ) -> None:
        super().__init__(fitted)
        self.name, self._function, self.is_smooth = name, function, is_smooth
        self.depends_on = range(fitted.count)
        self._at = lru_cache(maxsize=8)(self._differences)

    def values(self, params: Sequence[Any]) -> Any:
        return self._function(params)

    def at(self, x: Point) -> tuple[float, ...]:
        return self._at(tuple(x))

    def _differentiate_along(self, directions: Any) -> Any:
        # Differences by each parameter alone would cancel where the parameters are collinear.
        space, x = self.fitted.landscape.surface.space, self.fitted.estimate.x
        steps = np.zeros((len(x), directions.shape[1]))
        steps[: len(directions)] = DIFFERENCE * directions / space.rates(x)[: len(directions), None]
        start = [np.full(2 * steps.shape[1], value) for value in x]
        points = space.move_groups(start, np.hstack([steps, -steps]))[0]
        try:
            above, below = self._function(points[: len(directions)]).reshape(2, -1)
        except NotADensity:
            return np.nan
        return (above - below) / (2 * DIFFERENCE)

    @cached_property
    def _steps(self) -> Any:
        """From the curvature along each axis: wider ones would step off a narrow ridge."""
        landscape, x = self.fitted.landscape, self.fitted.estimate.x
        curvature = unpack(landscape.evaluate(x), len(x))[1].diagonal()
        steps = DIFFERENCE / np.sqrt(curvature)
        return np.where(np.isfinite(steps) & (steps > 0), steps, 1e-4)

    def _differences(self, x: tuple[float, ...]) -> tuple[float, ...]:
        k, count, h = len(x), self.fitted.count, self._steps
        first, second = np.triu_indices(count, 1)
        axes = np.diag(h)[:count]
        moves = np.vstack([axes, axes[first] + axes[second]])
        moves = np.vstack([np.zeros(k), moves, -moves])
        start = [np.full(len(moves), v) for v in x]
        values = np.full(len(moves), np.nan)
        if np.isfinite(x).all():
            points = self.fitted.landscape.surface.space.move_groups(start, moves.T)[0]
            with suppress(NotADensity):  # a trial point may lie where it can't be integrated
                values = self._function(points[:count])
        up, down = values[1:].reshape(2, -1)
        bends = up + down - 2 * values[0]
        slopes, hessian = np.zeros(k), np.zeros((k, k))
        slopes[:count] = (up - down)[:count] / 2
        hessian[range(count), range(count)] = bends[:count]
        hessian[first, second] = (bends[count:] - bends[first] - bends[second]) / 2
        # The size sets how exactly a constraint on it is met: no more so than it is computed.
        size = 100 * abs(values[0]) + 1e7 * np.abs(slopes).max() / DIFFERENCE
        return pack(float(values[0]), size, slopes / h, -hessian / np.outer(h, h))
