"""Maxima at kinks and at edges of the support, as limits of smooth ones.

|u| becomes √(u² + w²), and an edge becomes a logarithmic barrier. The smooth maximum is then
followed as w and the barrier's weight shrink to rounding level.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.nodes import SIZE, Lowest, total, varies
from ..compile.budget import limit_decimal_work
from ..compile.compiler import SETTINGS, Compiler
from ..data.source import Source
from ..errors import ModelError
from ..form.logs import STEP_FUNCTIONS
from ..solve.problem import BOUNDARY, EDGE, KINK
from .diagnosis import LEVEL, Failure, diagnose
from .newton import climb
from .peaks import Peak, ascend
from .search import MAX_WORK, ROUNDS, SEARCH_ROWS, SEARCH_WORK, Searcher
from .space import Point, replaced
from .surface import Goal, Landscape, Surface

ROUGHNESS = [10.0**-k for k in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)]
STEPS_IF_SMOOTH = 10
WALL_STARTS, BISECTIONS = 8, 24
VERIFIED_DOWN_TO = 1e-4  # below this the Hessian is too steep to check


def kinks_of(expr: sp.Expr, params: tuple[sp.Symbol, ...]) -> list[sp.Abs]:
    return [a for a in sp.ordered(expr.atoms(sp.Abs)) if _is_kink(a, expr, params)]


def _is_kink(part: sp.Expr, expr: sp.Expr, params: tuple[sp.Symbol, ...]) -> bool:
    """An integral smooths a kink in its variable, and a step function hides one."""
    variables = [t for integral in expr.atoms(sp.Integral) for t in integral.variables]
    outside_steps = expr.xreplace({step: sp.Dummy() for step in expr.atoms(*STEP_FUNCTIONS)})
    is_visible = not part.has(*variables) and (outside_steps is expr or outside_steps.has(part))
    return part.has(*params) and varies(part) and is_visible


def expand_extrema(log_density: sp.Expr, params: tuple[sp.Symbol, ...]) -> sp.Expr:
    """With absolute values for each min or max of several terms, taken after any logarithm."""

    def is_extremum(expr: sp.Basic) -> bool:
        return isinstance(expr, sp.Min | sp.Max) and _is_kink(expr, log_density, params)

    def expand(kind: type, terms: Iterable[sp.Expr]) -> sp.Expr:
        sign = 1 if kind is sp.Max else -1
        return reduce(lambda a, b: (a + b + sign * sp.Abs(a - b, evaluate=False)) / 2, terms)

    def split_logarithm(product: sp.Expr) -> sp.Expr:
        """As its author means it, the factor beside a minimum is positive."""
        for factor in sp.Mul.make_args(product):
            if factor.func is sp.Min and is_extremum(factor):
                return expand(sp.Min, map(sp.log, factor.args)) + sp.log(product / factor)
        return sp.log(product, evaluate=False)

    if not log_density.has(sp.Min, sp.Max):
        return log_density
    return log_density.replace(sp.log, split_logarithm).replace(
        is_extremum, lambda e: expand(e.func, e.args)
    )


class Smoothing:
    def __init__(
        self, compiler: Compiler, goal: Goal, walls: list[sp.Expr], plain: Searcher
    ) -> None:
        """`walls` are the edges up to which the density stays positive and finite."""
        self._params, self._walls = tuple(goal.params), walls
        self._kinks = kinks_of(goal.log_likelihood, self._params)
        if len(self._kinks) >= len(SETTINGS):
            raise ModelError(f"the density has more than {len(SETTINGS) - 1} kinks")
        weight, *widths = SETTINGS
        rounded: dict[sp.Expr, sp.Expr] = {}
        for kink, width in zip(self._kinks, widths, strict=False):  # the inner ones come first
            rounded[kink] = sp.sqrt(kink.args[0].xreplace(rounded) ** 2 + width**2)
        barrier = weight * sp.Add(*(total(sp.log(wall)) for wall in walls)) / SIZE
        smooth = goal.log_likelihood.xreplace(rounded) + barrier
        self._plain = plain
        self._smooth = Surface(
            compiler, replace(goal, log_likelihood=smooth, shortcut=lambda: None)
        )
        self._distances = compiler.expressions(self._kinks, self._params)
        self._gaps = compiler.expressions([Lowest(u) for u in (*self._kinks, *walls)], self._params)
        self._corners = {
            k
            for k in self._kinks
            if not any(p.base.has(k) for p in goal.log_likelihood.atoms(sp.Pow))
        }

    def _measure_kinks(self, source: Source, x: Point) -> list[float]:
        """The rows' mean distance from each kink. An open censoring limit has none."""
        if not self._kinks:
            return []
        sample = source.subsample(SEARCH_ROWS, with_extremes=True)
        *distances, _ = self._distances.carefully(sample)(x[: len(self._params)])
        return [float(np.mean(finite)) if len(finite := d[d < 1e300]) else 1.0 for d in distances]

    def _rough(self, source: Source, x: Point, roughness: float) -> Source:
        sizes = self._measure_kinks(source, x)
        widths = [roughness * size if size > 0 else 1e-300 for size in sizes]
        return source.knowing([*source.known, roughness, *widths])

    def _fits_exactly(self, source: Source, x: Point) -> Failure | None:
        """With every row on every kink there is nothing to smooth, and ℓ may be unbounded."""
        surface = self._plain.surface
        has_residuals = any(kink.has(*surface.compiler.model.observed) for kink in self._kinks)
        if not has_residuals or surface.constrained or any(self._measure_kinks(source, x)):
            return None
        held = frozenset(j for j, p in enumerate(self._params) if sp.Tuple(*self._kinks).has(p))
        landscape = surface.on(source)
        with limit_decimal_work(SEARCH_WORK):
            peak = ascend(landscape, tuple(x), held)
        failure = None if peak.verified or math.isnan(peak.value) else diagnose(landscape, peak)
        return failure if failure and failure.unbounded else None

    def _find_wall_start(self, source: Source, inside: Point) -> list[float]:
        """The highest of some points next to a wall, each bisected towards an infeasible draw."""
        if not self._walls or self._smooth.constrained:
            return []
        height = self._plain.surface.height.bind(source.subsample(SEARCH_ROWS, with_extremes=True))

        def get_height(x: Any) -> float:
            with limit_decimal_work(0):
                return float(height(x.tolist())[0])

        centre, starts = np.array(inside), []
        draws = self._plain.draw(source, ROUNDS[1][0], 0, {}).T
        for far in islice((x for x in draws if not math.isfinite(get_height(x))), WALL_STARTS):
            near = centre
            for _ in range(BISECTIONS):
                middle = (near + far) / 2
                near, far = (middle, far) if math.isfinite(get_height(middle)) else (near, middle)
            starts += [near] * (near is not centre)
        return list(max(starts, key=get_height).tolist()) if starts else []

    def _confirm_failure(self, source: Source, failure: Failure) -> Failure:
        """The barrier grows without limit away from a wall, so ℓ itself must be seen to rise."""
        if not (self._walls and failure.unbounded and failure.last_stretch):
            return failure
        landscape = self._plain.surface.on(source)
        middle, end = (landscape.evaluate(x)[0] for x in failure.last_stretch)
        if not end <= middle + LEVEL:
            return failure
        return Failure("the likelihood levels off far from the edge of the support", end)

    def _find_binding(
        self, source: Source, x: Point, index: int, params: list[sp.Symbol]
    ) -> list[sp.Symbol]:
        """Those of `params` that move the gap `index`: s does not move b + s·z where z is 0."""
        compute_gaps, x = self._gaps.carefully(source), x[: len(self._params)]
        gap = compute_gaps(x)[index]

        def is_binding(j: int) -> bool:
            points = (replaced(x, j, x[j] + side * (abs(x[j]) or 1)) for side in (-1e-6, 1e-6))
            return any(compute_gaps(point)[index] != gap for point in points)

        return [p for p in params if is_binding(self._params.index(p))] or params

    def maximise(
        self, source: Source, given: dict[int, float]
    ) -> tuple[Peak, dict[sp.Symbol, str]] | Failure:
        """The peak, and the parameters for which the information is no guide."""
        timid = self._plain.draw(source, 1, 0, given)[:, 0].tolist()
        if failure := self._fits_exactly(source, timid):
            return failure
        # The kinks' scale is read at the best of several draws, as one may be far off.
        starts = self._plain.select_starts(
            self._plain.surface.on(source), ROUNDS[0][0], 1, 0, given
        )
        first = starts[: len(self._params), 0].tolist() if starts.size else timid
        searcher = replace(self._plain, surface=self._smooth)
        rough = self._rough(source, first, ROUGHNESS[1])
        peak = searcher.maximise(rough, given)
        if isinstance(peak, Failure) and (start := self._find_wall_start(source, first)):
            # ℓ may be constant far from a wall, where the barrier then leads away from it.
            peak = searcher.maximise(rough, dict(enumerate(start)))
            if isinstance(peak, Failure) and peak.last_stretch:
                height = self._plain.surface.height.bind(source)
                near = ascend(self._smooth.on(rough), tuple(start))
                if near.verified and height(near.x)[0] > height(peak.last_stretch[-1])[0]:
                    peak = near
        if isinstance(peak, Failure):
            return self._confirm_failure(source, peak)
        if not (self._walls or self._corners or peak.pinned or self._smooth.constrained):
            # A power may have rounded every kink off, as in |x − μ|ᵖ with p > 1.
            run = climb(self._plain.surface.on(source), peak.x, STEPS_IF_SMOOTH)
            if run.converged:
                return Peak(run.x, run.value, True, run.path, rivals=peak.rivals), {}
        gaps, rivals, previous, first_x = [], peak.rivals, peak.x, peak.x
        for roughness in ROUGHNESS[1:]:
            landscape = self._smooth.on(self._rough(source, peak.x, roughness))
            start, previous = _extrapolate_path(landscape, previous, peak.x), peak.x
            with limit_decimal_work(SEARCH_WORK if roughness < VERIFIED_DOWN_TO else MAX_WORK):
                nearer = ascend(landscape, start)
            if not nearer.verified and roughness >= VERIFIED_DOWN_TO:
                judged = searcher.judge(landscape, [nearer])
                if isinstance(judged, Failure) and not judged.certain:
                    # With less smoothing, a maximum may have split in two around a saddle.
                    judged = searcher.maximise(landscape.source, given)
                if isinstance(judged, Peak):
                    nearer = judged
                elif not (judged.is_tied and self._walls):  # one row's barrier swamps the Hessian
                    return judged
            if math.isfinite(nearer.value):
                peak = nearer
            gaps.append(self._gaps.carefully(source)(peak.x[: len(self._params)]))

        closing = np.array(gaps[-1]) <= 1e-3 * np.array(gaps[2])
        irregular: dict[sp.Symbol, str] = {}
        for index, part in enumerate((*self._kinks, *self._walls)):
            closes = closing[index]
            level = not any(
                self._plain.surface.goal.log_likelihood.has(p)
                for p in part.free_symbols & set(self._params)
            )
            if closes or level or part in self._corners:
                is_edge = part.has(*self._plain.surface.compiler.model.observed)
                cause = KINK if part in self._kinks else EDGE if is_edge else BOUNDARY
                params = [p for p in self._params if part.has(p)]
                if closes and cause is not KINK:
                    params = self._find_binding(source, peak.x, index, params)
                irregular |= dict.fromkeys(params, cause)
        held = frozenset(map(self._params.index, irregular))
        landscape = self._plain.surface.on(source)
        exact = ascend(landscape, _snap_to_zero(landscape, first_x, peak.x), held | peak.pinned)
        if not exact.verified:
            return Failure("the iteration lost the maximum on the way to a kink or an edge")
        exact.path, exact.rivals = peak.path, rivals
        return exact, irregular


def _extrapolate_path(landscape: Landscape, previous: Point, current: Point) -> Point:
    """The next start. The maximum is linear in the roughness, which shrinks tenfold each time."""
    predicted = tuple(b + (b - a) / 10 for a, b in zip(previous, current, strict=True))
    surface = landscape.surface
    if surface.constrained or predicted == tuple(current) or not surface.space.contains(predicted):
        return current
    is_higher = landscape.evaluate(predicted)[0] >= landscape.evaluate(current)[0]
    return predicted if is_higher else current


def _snap_to_zero(landscape: Landscape, first: Point, last: Point) -> Point:
    """A coordinate that has shrunk in step with the roughness has the limit 0."""
    x = tuple(0.0 if abs(b) < 1e-8 * abs(a) else b for a, b in zip(first, last, strict=True))
    if x == tuple(last) or not landscape.surface.space.contains(x):
        return last
    return x if landscape.evaluate(x)[0] >= landscape.evaluate(last)[0] else last


def feasible_start(compiler: Compiler, searcher: Searcher, source: Source) -> Point | None:
    """Parameters that put every row in the support, by raising a soft minimum of the margins."""
    goal = searcher.surface.goal
    width, k = SETTINGS[0], len(goal.params)
    softened = -sp.log(sp.Add(*(total(sp.exp(-edge.value / width)) for edge in goal.edges)))
    surface = Surface(
        compiler, replace(goal, log_likelihood=softened, edges=(), shortcut=lambda: None)
    )
    margins = [routine.carefully(source) for routine in searcher.surface.margins]

    def least(x: Point) -> float:
        return min(margin(x[:k])[0] for margin in margins)

    x = (*max(searcher.draw(source, 50, 0, {}).T.tolist(), key=least), *surface.space.middle[k:])
    for _ in range(40):
        if not least(x) < 0:
            break
        path = ascend(surface.on(source.knowing([*source.known, -least(x) / 20])), x, limit=20).path
        x = next((at for at, _, _ in path if least(at) > 0), path[-1][0] if path else x)
    return x[:k] if least(x) > 0 else None
