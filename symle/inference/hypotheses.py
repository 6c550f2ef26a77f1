"""A null hypothesis that fixes some parameters: its fit, its statistics, and whether χ² applies."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ..algebra.spans import Span
from ..errors import ConvergenceError, ModelError
from ..optimize.diagnosis import Failure
from ..optimize.peaks import ascend
from ..optimize.restricted import Restricted
from ..optimize.space import Point, replaced
from ..solve.problem import KINK
from .fitted import Fitted
from .information import (
    compute_score,
    factor_expected_information,
    factor_inverse,
    factor_observed_inverse,
    require_regular,
)
from .regularity import describe_irregular_null


def _within(span: Span, value: float) -> float:
    if span.contains(value) or value not in span[:2] or math.isinf(value):
        return value
    inwards = span.high if value == span.low else span.low
    return math.nextafter(value, inwards) if value else math.copysign(1e-150, inwards)


class Null:
    """`values` are by position. An open end of a range, such as a weight of 0, is its limit."""

    def __init__(self, fitted: Fitted, values: Mapping[int, float]) -> None:
        self.fitted, self._stated = fitted, values
        self._space = fitted.landscape.surface.space
        self.values = {j: _within(self._space.spans[j], v) for j, v in values.items()}
        self._start = tuple(values.get(j, v) for j, v in enumerate(fitted.estimate.x))

    @property
    def has_limit(self) -> bool:
        """Whether the likelihood stays finite at any open end that the null names."""
        height = self.fitted.estimator.plain_surface.height.bind(self.fitted.source)
        x = self._start[: self.fitted.count]
        return self.values == self._stated or math.isfinite(height(x)[0])

    @cached_property
    def idle(self) -> dict[int, float]:
        """The parameters that have no effect under the null, as in an absent component."""
        fitted, x = self.fitted, self._start[: self.fitted.count]
        height, found = fitted.estimator.plain_surface.height.bind(fitted.source), {}
        model, level = fitted.estimator.model, height(x)[0]
        ties = [*model.equalities, *(m.value for m in model.edges)]
        for j, p in enumerate(model.params):
            if j in self.values or x[j] in self._space.spans[j][:2] or any(t.has(p) for t in ties):
                continue
            steps = np.eye(self._space.dimension)[j] * (1 if self._space.bounded[j] else x[j] or 1)
            moved = (self._space.move(self._start, (s * steps).tolist())[0] for s in (-0.4, 0.7))
            if all(
                abs(height(replaced(x, j, point[j]))[0] - level) <= 1e-13 * (1 + abs(level))
                for point in moved
            ):
                found[j] = x[j]
        return found

    @cached_property
    def _peak(self) -> tuple[Point | None, float]:
        fitted, held = self.fitted, self.values | self.idle
        near = None
        if fitted.is_smooth:
            start = tuple(held.get(j, v) for j, v in enumerate(self._start))
            peak = ascend(fitted.landscape, start, frozenset(held))
            near = (peak.x, peak.value) if peak.verified else None
        if near and fitted.stays_unimodal:
            return near
        found = fitted.refit(held)
        if not isinstance(found, Failure):
            return near if near and found[0] is None and near[1] > found[1] - 1e-9 else found
        if near:
            return near
        if found.infeasible and found.reason:
            raise ModelError(f"the null hypothesis is not in the model: {found.reason}")
        if found.infeasible:
            return None, -math.inf
        raise ConvergenceError(f"there is no fit under the null hypothesis: {found.reason}")

    @property
    def height(self) -> float:
        return self._peak[1]

    @property
    def point(self) -> Point:
        if (x := self._peak[0]) is None:
            raise ModelError("the likelihood has no maximum under the null hypothesis")
        return x

    @cached_property
    def df(self) -> int:
        """Values that the constraints already imply don't count."""
        if not self.fitted.estimator.model.equalities:
            return len(self.values)
        landscape, x = self.fitted.landscape, self.fitted.estimate.x
        for j in self._space.on_bounds(x):
            x = self._space.nudged(x, j, 1e-6)
        tangents = Restricted(landscape, (), x).tangents(x)[list(self.values)]
        return int(np.linalg.matrix_rank(tangents, 1e-9))

    @cached_property
    def irregularity(self) -> str:
        """Why χ² is the wrong reference, if it is."""
        fitted, names = self.fitted, self.fitted.names
        if reason := describe_irregular_null(fitted.estimator, self._stated):
            return reason
        for j in self._stated:
            if j in fitted.on_edges:
                return f"{names[j]} is at an edge of the support"
            if (cause := fitted.estimate.irregular.get(j, KINK)) != KINK:
                return f"{names[j]} is {cause}"
        for j in self.idle:
            return f"{names[j]} has no effect under the null hypothesis"
        if fitted.estimator.model.inequalities and (x := self._peak[0]) is not None:
            for j in self._space.on_bounds(x) - frozenset(range(fitted.count)):
                return f"the null hypothesis is on the boundary of {names[j]} >= 0"
        return ""

    def likelihood_ratio(self) -> float:
        top = self.fitted.estimate.value
        if self.height > top + 1e-6 + 1e-10 * (abs(top) + self.fitted.source.size):
            raise ConvergenceError(
                "the likelihood is higher under the null hypothesis than at the estimate: "
                "fit again with the null's values as `start`"
            )
        return max(2 * (top - self.height), 0.0)

    def _require_chi_square(self, name: str) -> None:
        if self.irregularity:
            raise ModelError(
                f'{self.irregularity}, so the {name} test does not apply: use method="lr"'
            )

    def wald(self) -> float:
        self._require_chi_square("Wald")
        fitted, tested = self.fitted, list(self.values)
        factor = fitted.covariance_factor[tested]
        errors = np.linalg.norm(factor, axis=1)
        for j in np.array(tested)[~(errors > 0)]:
            raise ModelError(
                f'{fitted.names[j]} has no standard error for a Wald test: use method="lr"'
            )
        if self.df < len(tested):
            _ = self.point  # the values must agree with the constraints
        gaps = np.array([fitted.estimate.x[j] - self.values[j] for j in tested])
        for i, j in enumerate(tested):
            gaps[i] = math.remainder(gaps[i], fitted.periods.get(j, math.inf))
        axes, singular_values, _ = np.linalg.svd(factor / errors[:, None], full_matrices=False)
        return float(np.sum(((gaps / errors @ axes) / singular_values)[: self.df] ** 2))

    def score(self) -> float:
        """With the expected information, or the observed where that can't be integrated."""
        self._require_chi_square("score")
        fitted, x = self.fitted, self.point
        require_regular(fitted, "the score test", kinks_allowed=True)
        for j in self._space.on_bounds(x):
            raise ModelError(
                f"{fitted.names[j]} is on a bound under the null hypothesis, so the score test "
                'does not apply: use method="lr"'
            )
        score = compute_score(fitted, x)
        try:
            root = factor_expected_information(fitted, x)
            factor = factor_inverse(fitted, root, x)
        except ModelError:
            require_regular(fitted, "the score test")
            factor = factor_observed_inverse(fitted, x)
        statistic = float(np.sum((score @ factor) ** 2))
        if math.isnan(statistic):
            raise ModelError(
                "the information is not positive definite under the null hypothesis, so there is "
                'no score test: use method="lr"'
            )
        return statistic
