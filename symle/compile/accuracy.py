"""How accurate a routine's outputs must be, for the fast and for the stable program."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .arrays import Blocks
from .differences import UNIT_ROUNDOFF
from .graph import Graph, Node
from .rounding import RoundingBounds

type Table = Any  # a row for each output, and a column for each group

EXPRESSION_TOLERANCE = 1e-8
SMALLEST_TOLERANCE = 1e-300
LOG_DENSITY_TOLERANCE = 1e-11  # absolute, and so relative in the density
NEGLIGIBLE_LOG_DENSITY = -1e4
# Relative to |ℓ| + n, to |gᵢ| + √(n·Hᵢᵢ), and to |Hᵢⱼ| + √(Hᵢᵢ·Hⱼⱼ): all are free of units.
VALUE_TOLERANCE = 1e-9
SCORE_TOLERANCE = 1e-8
INFORMATION_TOLERANCE = 1e-7
# Hᵢᵢ counts as at least this, per unit of weight and of max(1, θᵢ²), as it may be exactly 0.
LEAST_INFORMATION = 1e-4
LEAST_LOG_INFORMATION = 1.0  # and as at least this in all, for a logarithm or log-odds
# An output whose error still exceeds its tolerance by this factor is NaN.
USELESS_ERROR = 1e5
# Where a parameter diverges, more digits would only prolong the iteration.
PLATEAU_LEVEL = 1e-3  # of ℓ's error, and of its derivatives by that parameter's logarithm
PLATEAU_LEVEL_PER_WEIGHT = 1e-7  # if that is more
PLATEAU_NOISE = 1e-7  # the least that is reported there, once doubles have lost digits
PLATEAU_RELAXATION = 1e3  # of the tolerances for the other derivatives there
MAX_PRECISE_PARAMETER = 1e14
# For ℓ alone and for its derivatives, where the groups are the starting points of one search.
SEARCH_RELAXATIONS = 1e7, 1e3
# Work is in the units of `budget.py`.
MAX_STRICT_WORK = 2e4  # beyond it, the tolerances are relaxed by the square of the excess
MIN_STRICT_ROW_COUNT = 4  # however much work each is
GROUPS_PER_FIT = 10  # that may take the work of a single fit
MAX_RELAXATION = 1e3
LEAST_ROW_WORK = 3
NOISE_ROUNDINGS = 4  # for each unit of the fast program's bound


class Plateaus(NamedTuple):
    mask: Table  # of ℓ and its derivatives by the parameter, in the groups that are on one
    param_index: Any  # of the parameter, for each group
    score: Any  # of its profile likelihood
    curvature: Any


class Accuracy:
    """Any finite value will do: an output is recomputed only if it is indeterminate."""

    def build_guard(self, bounds: RoundingBounds, outputs: list[Node]) -> list[Node]:
        """For the fast program: a node that exceeds 1 wherever an output may be too inexact.

        Any further nodes are for `review`.
        """
        return []

    def review(self, values: Table, guard: Table, point: Sequence[Any], source: Any) -> Any:
        """The groups whose fast outputs will do, though they miss the strict tolerances."""
        return np.zeros(values.shape[1], bool)

    def compute_tolerances(self, values: Table, point: Sequence[Any], size: Any) -> Table:
        return np.full(values.shape, np.inf)

    def excuse(self, values: Table, errors: Table, point: Sequence[Any], size: Any) -> Any:
        """A mask of the outputs whose errors don't matter."""
        return np.False_

    def is_screening(self, source: Any) -> bool:
        """Whether the groups are the starting points of one search, of which any may fail."""
        return False

    def compute_slack(self, source: Any, shape: tuple[int, ...], row_work: float) -> float:
        """A factor on the tolerances, for a table of this shape. It grows with the work."""
        if self.is_screening(source):
            return SEARCH_RELAXATIONS[shape[0] > 1]
        row_count = source.rows * max(shape[1] / GROUPS_PER_FIT, 1.0)
        excess = row_count * min(row_work / MAX_STRICT_WORK, 1 / MIN_STRICT_ROW_COUNT)
        return min(max(excess, 1.0) ** 2, MAX_RELAXATION)

    def report(
        self, values: Table, errors: Table, point: Sequence[Any], size: Any, slack: float
    ) -> None:
        """For the stable program: change `values` to show what is left of their errors.

        `slack` is the factor by which the tolerances were relaxed, or 0 if doubles met them.
        """


class RelativeAccuracy(Accuracy):
    def build_guard(self, bounds: RoundingBounds, outputs: list[Node]) -> list[Node]:
        g = bounds.graph
        ratios = [
            _divide(
                g,
                bounds.bound_error(node),
                [node, g.number(SMALLEST_TOLERANCE)],
                EXPRESSION_TOLERANCE,
            )
            for node in outputs
            if bounds.may_cancel(node)
        ]
        excess = bounds.build_norm([*ratios, bounds.build_validity(outputs)])
        return [] if excess is g.zero else [excess]

    def compute_tolerances(self, values: Table, point: Sequence[Any], size: Any) -> Table:
        return EXPRESSION_TOLERANCE * np.abs(values) + SMALLEST_TOLERANCE

    def report(
        self, values: Table, errors: Table, point: Sequence[Any], size: Any, slack: float
    ) -> None:
        """A value that is 0 but for a small error is kept, as its relative error means nothing."""
        tolerances = np.maximum(
            USELESS_ERROR * EXPRESSION_TOLERANCE * np.abs(values), VALUE_TOLERANCE
        )
        values[errors > tolerances] = np.nan


class LogDensityAccuracy(RelativeAccuracy):
    """For a log-density, and then the indicator of its support."""

    def compute_tolerances(self, values: Table, point: Sequence[Any], size: Any) -> Table:
        return EXPRESSION_TOLERANCE * np.abs(values) + LOG_DENSITY_TOLERANCE

    def excuse(self, values: Table, errors: Table, point: Sequence[Any], size: Any) -> Any:
        is_outside = (values[1] == 0) & (errors[1] == 0)
        return is_outside | (values[0] + errors[0] < NEGLIGIBLE_LOG_DENSITY)


@dataclass(frozen=True)
class LikelihoodAccuracy(Accuracy):
    """For ℓ alone; or ℓ, its rounding error, the score and the information's upper triangle.

    Derivatives by a parameter that `is_bounded` are by its logarithm or log-odds, with no units.
    """

    params: Sequence[Node]
    is_bounded: Sequence[bool]
    is_for_search: bool
    value_tolerance: float = VALUE_TOLERANCE

    def build_guard(self, bounds: RoundingBounds, outputs: list[Node]) -> list[Node]:
        """It also fills in the rounding error. Then come the bounds' validity, and the bounds."""
        g = bounds.graph
        error = bounds.bound_error(outputs[0])
        ratios = [_divide(g, error, [outputs[0], g.size], self.value_tolerance)]
        if len(outputs) > 1:
            ratios += self._build_derivative_ratios(bounds, outputs)
        validity = bounds.build_validity(outputs)
        if len(outputs) > 1:
            outputs[1] = g.mul(error, scale=NOISE_ROUNDINGS * UNIT_ROUNDOFF)
        guard = [bounds.build_norm([*ratios, validity])]
        if not isinstance(outputs, Blocks):
            errors = (
                bounds.bound_error(n) if bounds.may_cancel(n) else g.zero for n in outputs[2:]
            )
            guard += [validity, error, *[g.zero] * len(outputs[1:2]), *errors]
        return guard

    def review(self, values: Table, guard: Table, point: Sequence[Any], source: Any) -> Any:
        if len(guard) < 3:
            return super().review(values, guard, point, source)
        errors, size = NOISE_ROUNDINGS * UNIT_ROUNDOFF * np.abs(guard[2:]), source.size
        slack = self.compute_slack(source, values.shape, LEAST_ROW_WORK)
        is_close = errors <= slack * self.compute_tolerances(values, point, size)
        is_close |= self._excuse_plateaus(values, errors, point, size)
        is_accepted = is_close.all(0) & (np.abs(guard[1]) <= 1)
        self.report(values, errors, point, size, slack)
        return is_accepted & np.isfinite(values).all(0)

    def _build_derivative_ratios(self, bounds: RoundingBounds, outputs: list[Node]) -> list[Node]:
        g, ratios = bounds.graph, []
        # A block of coefficients has no entry here: `build_validity` limits the errors of its rows.
        singles = [[j] for j in range(len(self.params))]
        blocks = outputs.places if isinstance(outputs, Blocks) else singles
        pairs = [(i, j) for i in range(len(blocks)) for j in range(i, len(blocks))]
        information = dict(zip(pairs, outputs[2 + len(blocks) :], strict=True))
        scales = {}
        for i, (j, *others) in enumerate(blocks):
            if not others:
                least = g.mul(g.size, scale=LEAST_INFORMATION)
                if self.is_bounded[j]:
                    least = g.add(least, constant=LEAST_LOG_INFORMATION)
                else:
                    least = g.mul(least, g.power(g.add(g.power(self.params[j], 2), g.one), -1))
                scales[i] = g.node("sqrt", g.node("norm", information[i, i], least))
        # An output's own size is left out of its tolerance: that saves time, and is seldom needed.
        for i, scale in scales.items():
            score_scale = SCORE_TOLERANCE / INFORMATION_TOLERANCE
            row = [(outputs[2 + i], g.mul(g.node("sqrt", g.size), scale=score_scale))]
            row += [(information[i, j], scales[j]) for j in scales if j >= i]
            errors = [
                g.mul(bounds.bound_error(entry), g.power(other_scale, -1))
                for entry, other_scale in row
                if bounds.may_cancel(entry)
            ]
            ratios.append(g.mul(bounds.build_norm(errors), g.power(scale, -1)))
        return [g.mul(bounds.build_norm(ratios), scale=UNIT_ROUNDOFF / INFORMATION_TOLERANCE)]

    def compute_tolerances(self, values: Table, point: Sequence[Any], size: Any) -> Table:
        k, sizes = len(self.params), np.abs(values)
        tolerances = np.full(values.shape, np.inf)
        tolerances[0] = self.value_tolerance * (sizes[0] + size)
        if len(values) > 2:
            rows, columns, diagonal = self._triangle
            least = [
                LEAST_INFORMATION * size + LEAST_LOG_INFORMATION + 0 * x
                if is_bounded
                else LEAST_INFORMATION * size / (1 + x * x)
                for x, is_bounded in zip(point, self.is_bounded, strict=True)
            ]
            curvatures = np.where(sizes[diagonal] < np.inf, sizes[diagonal], 0.0)
            scales = np.sqrt(curvatures + np.array(least))
            tolerances[2 : 2 + k] = SCORE_TOLERANCE * (sizes[2 : 2 + k] + np.sqrt(size) * scales)
            tolerances[2 + k :] = INFORMATION_TOLERANCE * (
                sizes[2 + k :] + scales[rows] * scales[columns]
            )
        return tolerances

    def is_screening(self, source: Any) -> bool:
        is_shared = source.grouped and source.size.ndim == 0
        return self.is_for_search and is_shared and all(c.ndim == 1 for c in source.columns)

    def excuse(self, values: Table, errors: Table, point: Sequence[Any], size: Any) -> Any:
        """If ℓ is certainly not finite, its derivatives don't matter."""
        is_excused = (~np.isfinite(values[0]) & (errors[0] < np.inf)) | self._has_diverged(point)
        return is_excused | self._excuse_plateaus(values, errors, point, size)

    def _excuse_plateaus(
        self, values: Table, errors: Table, point: Sequence[Any], size: Any
    ) -> Any:
        if not (mask := self._find_plateaus(values, errors, size).mask).any():
            return mask
        tolerances = PLATEAU_RELAXATION * self.compute_tolerances(values, point, size)
        return mask | (mask[0] & (errors <= tolerances))

    def _has_diverged(self, point: Sequence[Any]) -> Any:
        bounded = (x for x, is_bounded in zip(point, self.is_bounded, strict=True) if is_bounded)
        return np.any([np.abs(x) > MAX_PRECISE_PARAMETER for x in bounded], 0)

    @cached_property
    def _triangle(self) -> tuple[Any, Any, Any]:
        """The row and column of each entry of the information, and the diagonal's outputs."""
        rows, columns = np.triu_indices(len(self.params))
        return rows, columns, 2 + len(self.params) + np.flatnonzero(rows == columns)

    def _find_plateaus(self, values: Table, errors: Table, size: Any) -> Plateaus:
        """Where ℓ, maximised over the others, has all but ceased to depend on one log θ.

        That θ is the one whose curvature has lost the most digits.
        """
        k, groups, diagonal = len(self.params), np.arange(values.shape[1]), self._triangle[2]
        mask = np.zeros(values.shape, bool)
        if len(values) <= 2 or not any(self.is_bounded):
            return Plateaus(mask, *np.zeros((3, len(groups)), int))
        j = np.where(np.array(self.is_bounded)[:, None], errors[diagonal], -1.0).argmax(0)
        indices = np.array([0 * j, 2 + j, diagonal[j]])
        _, score, curvature = values[indices, groups]
        if k > 1:
            # The Schur complement, by a system in which θ's own row is that of the identity.
            rows, columns, _ = self._triangle
            matrices = np.empty((len(groups), k, k))
            matrices[:, rows, columns] = matrices[:, columns, rows] = values[2 + k :].T
            coupling = matrices[groups, j]
            coupling[groups, j] = matrices[groups, j] = matrices[groups, :, j] = 0.0
            matrices[groups, j, j] = 1.0
            with suppress(np.linalg.LinAlgError):
                weights = np.linalg.solve(matrices, coupling[..., None])[..., 0]
                reduced = curvature - np.vecdot(weights, coupling)
                is_flatter = np.abs(reduced) < np.abs(curvature)
                score = np.where(is_flatter, score - np.vecdot(weights, values[2 : 2 + k].T), score)
                curvature = np.where(is_flatter, reduced, curvature)
        largest = np.maximum(np.abs(score), np.abs(curvature)) + errors[indices, groups].max(0)
        mask[indices, groups] = largest < np.maximum(PLATEAU_LEVEL, PLATEAU_LEVEL_PER_WEIGHT * size)
        return Plateaus(mask, j, score, curvature)

    def _flatten_plateaus(self, values: Table, errors: Table, plateaus: Plateaus) -> None:
        """Derivatives that are only rounding error would send θ anywhere: make them stop it."""
        groups = np.flatnonzero(plateaus.mask[0])
        j, score, curvature = (part[groups] for part in plateaus[1:])
        at_score, at_curvature = (2 + j, groups), (self._triangle[2][j], groups)
        values[at_score] -= score * (np.abs(score) < errors[at_score])
        error = errors[at_curvature]
        values[at_curvature] += (error - curvature) * (np.abs(curvature) < error)

    def report(
        self, values: Table, errors: Table, point: Sequence[Any], size: Any, slack: float
    ) -> None:
        noise = errors[0]
        if slack:
            plateaus = self._find_plateaus(values, errors, size)
            # A curvature that is itself in doubt sets no scale for the other outputs.
            least = np.where(errors < np.abs(values) / 2, values, 0.0)
            tolerances = max(USELESS_ERROR, slack) * self.compute_tolerances(least, point, size)
            is_useless = (errors > tolerances) & ~plateaus.mask
            values[(is_useless | is_useless[0]) & np.isfinite(values)] = np.nan
            if plateaus.mask.any():
                noise = np.maximum(noise, np.where(plateaus.mask, errors + PLATEAU_NOISE, 0).max(0))
                self._flatten_plateaus(values, errors, plateaus)
        if len(values) > 1:
            # Rounded to doubles, large curvatures hide any gain that is as small as their rounding.
            indices = self._triangle[2][np.flatnonzero(self.is_bounded)]
            rounding = NOISE_ROUNDINGS * UNIT_ROUNDOFF
            hidden = np.minimum(rounding * np.abs(values[indices]).sum(0), PLATEAU_NOISE)
            values[1] = noise + hidden + rounding * np.abs(values[0])


def _divide(g: Graph, error: Node, sizes: list[Node], tolerance: float) -> Node:
    """An error, in roundings, as a fraction of its tolerance."""
    size = g.node("norm", *sizes) if len(sizes) > 1 else sizes[0]
    return g.mul(error, g.power(size, -1), scale=UNIT_ROUNDOFF / tolerance)
