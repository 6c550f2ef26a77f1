"""Evaluating a solution's formulas on data, and checking that they give the maximum."""

import math
from collections.abc import Sequence

import sympy as sp

from ..algebra.nodes import substitute
from ..compile.compiler import Routine
from ..data.source import Source
from ..optimize.linear import newton_solver
from ..optimize.peaks import Peak, ascend, restrict
from ..optimize.surface import Landscape, Surface
from ..solve.problem import EDGE
from ..solve.solver import Solution
from .estimate import CLOSED, PARTLY, Estimate

STATIONARY = 1e-19  # score·step, per unit of weight, that is put down to rounding
CANCELLED = 4e-12  # a rounding error in ℓ, per unit of weight, that costs the estimate digits


class Formulas:
    def __init__(self, solution: Solution, surface: Surface) -> None:
        model, compiler = solution.form.model, surface.compiler
        self._surface, self.proved = surface, solution.proved
        self.complete = not solution.rest.unknowns
        self.irregular = {model.params.index(p): cause for p, cause in solution.irregular.items()}
        self._inside = {j: cause for j, cause in self.irregular.items() if cause != EDGE}
        self._ties = [(model.params.index(p), tie.interval) for p, tie in solution.ties.items()]
        self._strict = [margin.strict for margin in solution.conditions]
        outputs = [solution.formulas.get(p, p) for p in model.params]
        outputs += [
            sp.Max(0, substitute(m.value, solution.formulas), evaluate=False)
            for m in model.inequalities
        ]
        outputs += [margin.value for margin in solution.conditions]
        outputs += [end for tie in solution.ties.values() for end in tie[:2]]
        self.routine = Routine(
            compiler,
            lambda lower: [lower(solution.on_rows(expr)) for expr in outputs],
            [compiler.inputs[p] for p in solution.rest.unknowns],
            checked=self.complete,
            also=surface.derivatives if self.complete else None,
        )

    def holds(self, values: Sequence[float]) -> bool:
        """Whether the routine's outputs are in range and meet the conditions, by group."""
        space = self._surface.space
        valid = space.contains(values)
        for j, strict in enumerate(self._strict, space.dimension):
            valid = valid & (values[j] > 0.0 if strict else values[j] >= 0.0)
        return valid

    def _tied(self, values: Sequence[float]) -> dict[int, tuple[float, float, bool]]:
        if not self._ties:
            return {}
        ends = values[len(values) - 2 * len(self._ties) :]
        return {
            j: (low, high, interval)
            for (j, interval), low, high in zip(self._ties, ends[::2], ends[1::2], strict=True)
            if high - low > 1e-12 * (abs(low) + abs(high))
        }

    def closed_form(self, source: Source) -> Estimate | None:
        values = self.routine.bind(source)(())
        if not self.holds(values):
            return None
        landscape, space = self._surface.on(source).remembering(), self._surface.space
        x = tuple(map(float, space.snap_to_bounds(values[: space.dimension])))
        on_bounds, irregular = space.on_bounds(x), self.irregular
        # A formula that stops at an edge of the support need not be at one on these data.
        inside = self._inside
        if (
            len(inside) < len(irregular)
            and _is_stationary(landscape, x, on_bounds | frozenset(inside))[0]
        ):
            irregular = inside
        pinned = on_bounds | frozenset(irregular)
        stationary, value = _is_stationary(landscape, x, pinned)
        if not stationary:
            # Rounding in a formula, as in Σx − n·min x at a large offset, is mended by a step.
            peak = ascend(landscape, x, pinned, 8)
            if not (peak.verified and abs(peak.value - value) < 1e-6 * source.size):
                return None
            x, value, pinned = tuple(peak.x), peak.value, peak.pinned
        if landscape.beyond_precision(x, landscape.evaluate(x), pinned):
            return None
        return Estimate(x, value, CLOSED, self.proved, pinned, irregular, ties=self._tied(values))

    def completing(
        self, source: Source, peak: Peak, kept: tuple[int, ...], unimodal: bool
    ) -> Estimate | None:
        """The estimate, from the maximum over the parameters that have no formula."""
        evaluate, space = self.routine.bind(source), self._surface.space
        values = evaluate(peak.x)
        if not self.holds(values):
            return None
        x = space.snap_to_bounds(values[: space.dimension])
        if peak.noise > CANCELLED * source.size:
            # The profile's terms may have cancelled: finish on the likelihood itself.
            exact = ascend(self._surface.on(source), x, frozenset(self.irregular), 20)
            if not exact.verified:
                return None
            x, peak.value = tuple(exact.x), exact.value
        estimate = Estimate(
            x, peak.value, PARTLY, unimodal, space.on_bounds(x), self.irregular, peak.path, kept
        )
        if self.irregular or peak.rivals:
            estimate.pinned |= frozenset(self.irregular)
            estimate.ties = self._tied(values)
            rivals = ((evaluate(rival.x), rival.value) for rival in peak.rivals)
            estimate.rivals = [
                (v[: space.dimension], height) for v, height in rivals if self.holds(v)
            ]
        return estimate


def _is_stationary(
    landscape: Landscape, x: Sequence[float], pinned: frozenset[int]
) -> tuple[bool, float]:
    objective = restrict(landscape, pinned, x)
    point = objective.evaluate(x)
    gain = newton_solver(objective.dimension, False)(point)[0] if objective.dimension else 0.0
    return math.isfinite(point[0]) and gain <= STATIONARY * landscape.size, point[0]
