"""A maximum together with what it was found from: all that numerical inference needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from ..compile.program import InvalidRows
from ..data.distributed import NOT_IN_MEMORY, Distributed
from ..data.source import Source
from ..distribution.law import Law
from ..distribution.support import outline_of
from ..errors import DataError
from ..fitting.engine import Engine, Held
from ..fitting.estimate import Estimate
from ..fitting.estimator import Estimator
from ..fitting.refusals import problem_with_known
from ..optimize.diagnosis import Failure
from ..optimize.peaks import ascend
from ..optimize.space import Point
from ..optimize.surface import Landscape
from ..solve.problem import BOUNDARY, EDGE
from .regularity import find_abrupt_edges

HINTS = np.linspace(0, 1, 13)


def is_approached(failure: Failure) -> bool:
    """Whether the likelihood has `failure.value` as its supremum, though not as a maximum."""
    return failure.certain and not failure.unbounded and math.isfinite(failure.value)


@dataclass(frozen=True)
class Fitted:
    engine: Engine
    held: Held
    landscape: Landscape
    estimate: Estimate
    covariance_factor: Any  # F, with the covariance F·Fᵀ

    @property
    def estimator(self) -> Estimator:
        return self.engine.holding(self.held)

    @property
    def source(self) -> Source:
        return self.landscape.source

    @property
    def rows(self) -> Source:
        """The source, for those who read its columns."""
        if isinstance(self.source, Distributed):
            raise DataError(NOT_IN_MEMORY)
        return self.source

    @property
    def count(self) -> int:
        return len(self.estimator.model.params)

    @property
    def names(self) -> Sequence[str]:
        return self.landscape.surface.space.names

    @property
    def is_smooth(self) -> bool:
        """Whether Newton alone can follow the maximum as something is moved."""
        estimator = self.estimator
        return not (estimator.smoothing or estimator.model.discrete or estimator.jumps)

    @property
    def stays_unimodal(self) -> bool:
        """Whether, with any parameters held, a climb is known to reach the highest point."""
        proof = self.estimator.proof
        return bool(proof and proof.survives_holding and self.estimator.is_unimodal(self.source))

    def refit(self, values: Mapping[int, float]) -> tuple[Point | None, float] | Failure:
        """The highest point with some parameters held, by a full search, and its height.

        There is no point where the height is only approached, as a parameter runs away.
        """
        estimator, source = self.estimator, self.source
        held = (*self.held, *(estimator.user_params[j] for j in values))
        values = {j: self.wrap_value(j, value) for j, value in values.items()}
        known, model = [*source.known, *values.values()], self.engine.holding(held).model
        if problem := problem_with_known(model, dict(zip(model.constants, known, strict=True))):
            return Failure(problem, infeasible=True)
        try:
            found = self.engine.estimate(held, source.knowing(known), {}, True)
        except InvalidRows:
            return Failure("", infeasible=True)
        if isinstance(found, Failure):
            return (None, found.value) if is_approached(found) else found
        others = iter(found.x)
        x = [values[j] if j in values else next(others) for j in range(self.count)]
        slacks = estimator.surface.slacks.carefully(source)(x)
        return (*x, *(slack if slack > 1e-13 else 0.0 for slack in slacks)), found.value

    def profile_over(self, pair: Sequence[int], grids: Sequence[Any]) -> Any:
        """The highest log-likelihood on a grid of two parameters. NaN where none was reached."""
        heights = np.full([len(grid) for grid in grids], np.nan)
        centre = tuple(
            np.abs(g - self.estimate.x[j]).argmin() for j, g in zip(pair, grids, strict=True)
        )
        points: dict[tuple[int, ...], Point] = {centre: self.estimate.x}
        for place in sorted(np.ndindex(heights.shape), key=lambda p: math.dist(p, centre)):
            values = {j: float(g[i]) for j, g, i in zip(pair, grids, place, strict=True)}
            if self.is_smooth:
                near = points[min(points, key=lambda p: math.dist(p, place))]
                start = tuple(values.get(j, v) for j, v in enumerate(near))
                if (peak := ascend(self.landscape, start, frozenset(pair), 30)).verified:
                    points[place], heights[place] = peak.x, peak.value
            elif not isinstance(found := self.refit(values), Failure):
                heights[place] = found[1]
        return heights

    @cached_property
    def periods(self) -> dict[int, float]:
        """The parameters whose range is one period of the density: its two ends are one point."""
        model = self.estimator.model
        periods: dict[int, float] = {}
        if not model.density.has(sp.sin, sp.cos, sp.tan):
            return periods
        conditions = sp.Tuple(
            *model.equalities, *(m.value for m in model.edges + model.inequalities)
        )
        for j, p in enumerate(model.params):
            period = model.ranges[p].measure
            if period.is_finite and p not in model.discrete and not conditions.has(p):
                before, after = (
                    model.density.xreplace({p: p + shift}).replace(
                        lambda e: isinstance(e, sp.sin | sp.cos | sp.tan),
                        lambda e: e.func(sp.expand_mul(e.args[0])),
                    )
                    for shift in (0, period)
                )
                if before == after:
                    periods[j] = float(period)
        return periods

    def wrap_value(self, j: int, value: float) -> float:
        """The value of a periodic parameter, brought into its range."""
        span = self.landscape.surface.space.spans[j]
        if j not in self.periods or span.contains(value):
            return value
        wrapped = span.low + (value - span.low) % self.periods[j]
        return wrapped if span.contains(wrapped) else math.nextafter(span.high, span.low)

    @cached_property
    def hints(self) -> list[Any]:
        """Typical values in each column."""
        columns = (np.asarray(c, float) for c in self.source.subsample(2000).columns)
        finite = (c[np.isfinite(c)] for c in columns)
        return [np.unique(np.quantile(c, HINTS, method="nearest")) if len(c) else c for c in finite]

    def design(self, x: Point | None = None, source: Source | None = None) -> tuple[Law, Any]:
        """The distribution of each distinct setting in the data, and which one each row has."""
        source, count = source or self.rows, len(self.estimator.model.observed)
        columns = [np.asarray(column, float) for column in source.columns]
        is_table = outline_of(self.estimator).cells
        settings = [*columns[count:], sum(columns[:count]) if is_table else np.ones(source.rows)]
        distinct, which = np.ones((1, 1)), np.zeros(source.rows, np.intp)
        if len(settings) > 1 or is_table:
            distinct, which = np.unique(np.array(settings), axis=1, return_inverse=True)
        params = (self.estimate.x if x is None else x)[: self.count]
        *covariates, totals = distinct
        law = Law(self.estimator, params, covariates, source.known, self.hints, totals)
        return law, which.ravel()

    @property
    def is_on_boundary(self) -> bool:
        """Of a range, of the support, or of the parameters that give a density."""
        causes = self.estimate.irregular.values()
        return bool(self.estimate.pinned or self.on_edges or BOUNDARY in causes)

    @cached_property
    def on_edges(self) -> frozenset[int]:
        """The parameters that an edge of the support decides, to which χ² does not apply."""
        found = {j for j, cause in self.estimate.irregular.items() if cause == EDGE}
        model, x = self.estimator.model, self.estimate.x[: self.count]
        for edge, margin in zip(model.edges, self.landscape.surface.margins, strict=False):
            moving = {j for j, p in enumerate(model.params) if edge.value.has(p)}
            if any(edge.value.has(p) for p in model.discrete):
                found |= moving if margin.carefully(self.source)(x)[0] <= edge.strict else set()
        if model.edges:
            row = [column[:1] for column in self.source.subsample(1).columns]
            width = np.array([np.ptp(self.hints[0]) if len(self.hints[0]) else 1.0])
            is_abrupt = find_abrupt_edges(
                self.estimator, np.array(x)[:, None], row, width, self.source.known
            )
            found |= set(np.flatnonzero(is_abrupt).tolist())
        return frozenset(found)
