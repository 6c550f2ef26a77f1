"""From a starting point to a verified maximum, or to a run that shows why there is none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .linear import newton_solver, principal_axes, unpack
from .newton import EXACT, NEGLIGIBLE, Objective, Run, climb
from .preconditioning import (
    PreconditionedObjective,
    factor_inverse_information,
    is_ill_conditioned,
)
from .restricted import Restricted
from .space import Point, replaced
from .surface import Landscape

STEPS = 200
POLISHES = 10
ROUNDED_LOGLIK = 1e-3  # the error in ℓ that an ill-conditioned predictor may cause
MAX_PRECONDITIONINGS = 4
STEPS_PER_PRECONDITIONING = 25
AGREEMENT = 0.3  # between the score's change and the Hessian's forecast of it


@dataclass(slots=True)
class Peak:
    """The end of a climb. It is a maximum only if `verified`."""

    x: Point
    value: float
    verified: bool
    path: Any = ()
    pinned: frozenset[int] = frozenset()
    idle: bool = False
    noise: float = math.inf
    flat: bool = False  # the Hessian is singular here
    from_start: bool = False  # it was reached from the user's starting values
    rivals: Sequence[Peak] = ()


def restrict(landscape: Landscape, pinned: frozenset[int], x: Point) -> Any:
    return (
        Restricted(landscape, pinned, x) if pinned or landscape.surface.constrained else landscape
    )


def ascend(
    landscape: Landscape, x: Point, held: frozenset[int] = frozenset(), limit: int = STEPS
) -> Peak:
    """Climb from x, with the coordinates in `held` fixed."""
    pinned = held | landscape.surface.space.on_bounds(x)
    return conclude(landscape, _run(landscape, x, pinned, limit), pinned, held, limit)


def _run(landscape: Landscape, x: Point, pinned: frozenset[int], limit: int) -> Run:
    objective = restrict(landscape, pinned, x)
    if landscape.surface.constrained:
        x = objective.project(x)
        objective = restrict(landscape, pinned, x)
    if math.isnan(sum(x)):
        return Run(x, math.nan, False, True, [])
    if not objective.dimension:
        value = landscape.evaluate(x)[0]
        return Run(x, value, math.isfinite(value), True, [(x, value, False)])
    if objective is landscape:
        return climb(landscape, x, limit, hopeless=landscape.on_spike)
    return climb(objective, x, limit)


def conclude(
    landscape: Landscape,
    run: Run,
    pinned: frozenset[int] = frozenset(),
    held: frozenset[int] = frozenset(),
    limit: int = STEPS,
) -> Peak:
    """Land on the closed bounds that a run drifted to, leave those that don't bind, and verify."""
    if run.converged and pinned == held:
        return Peak(run.x, run.value, True, run.path, pinned, False, run.noise)
    path = list(run.path)
    for _ in range(2 * landscape.dimension + 2):
        if not math.isfinite(run.value):
            break
        change = None if run.converged else _bound_reached(landscape, run, pinned, limit)
        if change is None:
            if not run.converged:
                objective = restrict(landscape, pinned, run.x)
                top, is_verified = _verify_stalled_run(objective, run)
                if top is not run:
                    run, path = top, [*path, (top.x, top.value, False)]
                if not is_verified:
                    break
            change = _bound_to_leave(landscape, run, pinned, held)
            if change is None:
                return Peak(run.x, run.value, True, path, pinned)
        x, pinned = change
        run = _run(landscape, x, pinned, limit)
        path += run.path
    return Peak(run.x, run.value, False, path, pinned, run.idle)


def _verify_stalled_run(objective: Objective, run: Run) -> tuple[Run, bool]:
    """Where a run that did not converge ends, and whether that is a maximum after all."""
    # The information of a diverging parameter also becomes singular, but not from the start.
    start = next(iter(run.path), (run.x,))[0]
    if not all(
        is_ill_conditioned(objective.evaluate(x), objective.dimension) for x in (run.x, start)
    ):
        top = _polished(objective, run) if run.idle else run
        return (top, True) if run.idle and curves_down(objective, top.x) else (run, False)
    for _ in range(MAX_PRECONDITIONINGS):
        preconditioned = PreconditionedObjective.from_point(objective, run.x)
        if preconditioned is None:
            break
        further = climb(preconditioned, run.x, STEPS_PER_PRECONDITIONING)
        if not further.value >= run.value - ROUNDED_LOGLIK:
            break
        has_moved = further.value > run.value + ROUNDED_LOGLIK
        run = _polished(preconditioned, further)
        if not has_moved:
            return run, curves_down(preconditioned, run.x)
    return run, False


def _polished(objective: Objective, run: Run) -> Run:
    """Where rounding in ℓ hides the last of the climb, the score still shows the way."""
    solve = newton_solver(objective.dimension, False)
    gain, _, step = solve(objective.evaluate(run.x))
    for _ in range(POLISHES):
        if not gain > EXACT * objective.size:
            break
        trial = objective.move(run.x, step)[0]
        point = objective.evaluate(trial)
        last, (gain, _, step) = gain, solve(point)
        rise = point[0] - run.value
        if not (math.isfinite(rise) and (rise > 0.1 or (gain < last / 10 and rise > -0.1))):
            break
        run = run._replace(x=trial, value=point[0])
    return run


def polish_flat_peak(landscape: Landscape, peak: Peak) -> Peak:
    """With a singular Hessian, Newton's method converges linearly, long after ℓ stops changing."""
    objective, x, last_gain = restrict(landscape, peak.pinned, peak.x), peak.x, math.inf
    solve = newton_solver(objective.dimension, False)
    trial = x
    for _ in range(STEPS):
        point = objective.evaluate(trial)
        gain, _, step = solve(point)
        if not (0 < gain < last_gain and point[0] >= peak.value - 10 * point[1]):
            break
        x, last_gain, trial = trial, gain, objective.move(trial, step)[0]
    return replace(peak, x=x)


def _height_at(landscape: Landscape, x: Point, pinned: frozenset[int]) -> tuple[Point, Any]:
    if landscape.surface.constrained:
        x = Restricted(landscape, pinned, x).project(x)
    return x, landscape.evaluate(x)


def _bound_reached(
    landscape: Landscape, run: Run, pinned: frozenset[int], limit: int
) -> tuple[Point, frozenset[int]] | None:
    """A point on a closed bound that is as high as the end of the run."""
    space = landscape.surface.space
    noise = landscape.evaluate(run.x)[1] + 10 * NEGLIGIBLE * landscape.size
    ends = [(j, *space.nearest_end(j, run.x[j])) for j in range(space.dimension) if j not in pinned]
    closed = sorted(
        ((j, end) for j, end, is_open in ends if not is_open), key=lambda e: abs(run.x[e[0]] - e[1])
    )
    nearly_level = []
    for j, end in closed:
        x, point = _height_at(landscape, replaced(run.x, j, end), pinned | {j})
        if run.value - noise <= point[0] < math.inf:
            return x, pinned | {j}
        if run.value - 1 < point[0] < math.inf:
            nearly_level.append((x, pinned | {j}))
    # Along a curved ridge, the other parameters must follow the one that moves to its bound.
    for x, more_pinned in nearly_level[:2]:
        on_bound = _run(landscape, x, more_pinned, min(limit, STEPS))
        if on_bound.converged and on_bound.value >= run.value - noise:
            return on_bound.x, more_pinned
    return None


def _bound_to_leave(
    landscape: Landscape, run: Run, pinned: frozenset[int], held: frozenset[int]
) -> tuple[Point, frozenset[int]] | None:
    """A higher point just inside a bound. Units are unknown, so every scale is tried."""
    space = landscape.surface.space
    best, floor = None, run.value + landscape.evaluate(run.x)[1] + 10 * NEGLIGIBLE * landscape.size
    for j in pinned - held:
        width = space.spans[j].high - space.spans[j].low
        for power in range(-26, 26 if math.isinf(width) else 0):
            x, point = _height_at(landscape, space.nudged(run.x, j, 10.0**power), pinned)
            if floor < point[0] < math.inf:
                best, floor = (x, pinned - {j}), point[0]
            elif not point[0] > run.value - 1e-3 * landscape.size and power > -12:
                break
    return best


def curves_down(objective: Objective, x: Point) -> bool:
    """Whether the score turns back on both sides, along every axis, as the Hessian says.

    Where a parameter runs away, or along a ridge, the Hessian may be definite by rounding, but
    it then says nothing about the neighbourhood.
    """
    k = objective.dimension
    point = objective.evaluate(x)
    if not math.isfinite(sum(point)):
        return False
    score, information = unpack(point, k)
    values, vectors = principal_axes(information, np.sqrt(np.abs(information.diagonal())))
    if not values[0] > 0:
        return False
    axes = (vectors / np.sqrt(values)).T  # one standard error along each
    nearest = max(30 * float(np.linalg.norm(axes @ score)), 10 * math.sqrt(point[1]), 1e-5)
    farthest = max(1.0, 0.03 * math.sqrt(objective.size))

    def agrees(axis: Any, distance: float) -> bool:
        moved, share = objective.move(x, (distance * axis).tolist())
        turn = (score - unpack(objective.evaluate(moved), k)[0]) @ axis
        return bool(share == 1 and abs(turn / distance - 1) < AGREEMENT)

    distances = [d for d in nearest * 10.0 ** np.arange(6) if d <= farthest]
    return all(any(agrees(a, d) and agrees(a, -d) for d in distances) for a in axes)


def factor_covariance(landscape: Landscape, x: Point, pinned: frozenset[int]) -> Any:
    """F with F·Fᵀ the inverse of the observed information, on the constraints' tangent space.

    The rows of pinned parameters are NaN. F keeps the digits that F·Fᵀ loses to collinearity.
    """
    objective = Restricted(landscape, pinned, x)
    factor = np.zeros((len(x), 1))
    if objective.dimension:
        tangents = (objective.tangents(x).T * landscape.surface.space.rates(x)).T
        factor = tangents @ factor_inverse_information(objective, x)
    factor[list(pinned)] = np.nan
    return factor
