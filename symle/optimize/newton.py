"""The safeguarded Newton iteration, for one fit on floats or for many on arrays.

A step is plain while it works. Where the Hessian is indefinite its eigenvalues count by size,
and after a step fails they are raised by a damping term (Levenberg–Marquardt).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from .linear import diagonal, newton_solver, principal_axes, unpack
from .space import Point

# These are per unit of weight, and measure score·step: twice the height that a step should gain.
FAR = 1e-2
CLOSE = 1e-8
EXACT = 1e-19  # what may be left after the last step
NEGLIGIBLE = 1e-13

# The relative change in curvature over a step near a regular maximum. As a parameter runs away,
# or at a flat maximum, it is over 1.
STEADY = 0.2
SOUND = 1e-9  # the least pivot, as a share of its diagonal entry, that is more than rounding
ABOVE_NOISE = 1e4  # the same, as a multiple of the rounding error in ℓ
IDLE_STEPS = 4
SHORTER = 0.4


class Objective(Protocol):
    grouped: bool
    dimension: int
    size: Any

    def evaluate(self, x: Point) -> Any: ...
    def move(self, x: Point, step: Point) -> tuple[Point, Any]: ...
    def clear_of_bounds(self, x: Point) -> Any: ...
    def take(self, groups: Any) -> Objective: ...


class Run(NamedTuple):
    """Where an iteration ended. Only `converged` vouches for a maximum."""

    x: Any
    value: Any
    converged: Any
    idle: Any  # it stopped because steps no longer gained anything
    path: Any  # (x, value, damped) for each point reached
    noise: float = math.inf  # the rounding error in the value, where that is known


class _One:
    """Lanes of a single fit: plain floats and bools."""

    any = all = bool

    @staticmethod
    def where(condition: Any, a: Any, b: Any) -> Any:
        return a if condition else b


class _Many:
    """Lanes of several fits. Finished ones are recorded and dropped."""

    any = staticmethod(np.ndarray.any)
    all = staticmethod(np.ndarray.all)

    def __init__(self, x: Point) -> None:
        count = len(x[0])
        self.running = np.arange(count)
        flags = np.zeros((2, count), bool)
        self.run = Run(np.array(x), np.full(count, np.nan), flags[0], flags[1], [])

    @staticmethod
    def where(condition: Any, a: Any, b: Any) -> Any:
        return np.where(condition, a, b)

    def retire(self, done: Any, *outcome: Any) -> None:
        for record, values in zip(self.run, outcome, strict=False):
            cast(Any, record)[..., self.running[done]] = np.asarray(values)[..., done]
        self.running = self.running[~done]


def climb(
    objective: Objective,
    x: Point,
    limit: int,
    enough: float = 0.0,
    few: int = 0,
    hopeless: Callable[[Point, Any], bool] | None = None,
) -> Run:
    """A plain step that promises less than `enough`, per unit of weight, is the last: unseen.

    Several lanes stop when only `few` are left, as those are quicker one by one. A single fit
    gives up where `hopeless(x, point)` after a damped step.
    """
    k, grouped, size = objective.dimension, objective.grouped, objective.size
    lanes: Any = _Many(x) if grouped else _One
    some, every, where = lanes.any, lanes.all, lanes.where
    solve = newton_solver(k, grouped)
    point = objective.evaluate(x)
    never: Any = np.zeros(len(x[0]), bool) if grouped else False
    size = size + never
    damping = setbacks = last_gain = 0.0 + never
    idle = (sum(point) * 0.0 != 0.0) * IDLE_STEPS
    scale = last_pivots = np.zeros((k, *np.shape(never))) if grouped else (0.0,) * k
    path = [(lanes.running, x, point[0], never) if grouped else (x, point[0], never)]
    near = max(CLOSE, enough)
    calm = not some(idle)  # no lane is damped or idling

    for remaining in range(limit, -1, -1):
        gain, pivots, step = solve(point)
        slope = curvature = gain
        if calm and remaining and every(gain > near * size):
            trial, share = objective.move(x, step)
            guarded, damped = False, never
        else:
            converged = gain <= CLOSE * size
            if some(converged):
                converged = converged & objective.clear_of_bounds(x)
                converged = converged & _settled(point, gain, pivots, last_gain, last_pivots, size)
            stuck = idle >= IDLE_STEPS
            damped = ((damping > 0.0) | (gain != gain)) > converged
            if guarded := some(damped):
                *safe, stiffness, softest, scale = _damped_step(point, k, damping, scale, size)
                step, slope, curvature = (
                    where(damped, *pair) for pair in zip(safe, (step, gain, gain), strict=True)
                )
            trial, share = objective.move(x, step)

            onward = converged | ((gain < enough * size) > damped)
            done = onward | stuck | (not remaining or (grouped and len(gain) <= few))
            if some(done):
                value = point[0] + where(onward, gain / 2, 0.0)
                end = where(onward, trial, x)
                if not grouped:
                    if converged:
                        path.append((trial, value, False))
                    return Run(end, value, converged, stuck, path, point[1])
                lanes.retire(done, end, value, converged, stuck)
                if every(done):
                    return lanes.run._replace(path=path)
                going = ~done
                objective = objective.take(going)
                state: Any = (x, point, trial, pivots, scale, gain, slope, curvature, share + never)
                x, point, trial, pivots, scale, gain, slope, curvature, share = (
                    np.asarray(a)[..., going] for a in state
                )
                state = (damped, damping, setbacks, idle, size, never)
                damped, damping, setbacks, idle, size, never = (a[going] for a in state)
                if guarded:
                    stiffness, softest = stiffness[going], softest[going]

        reached = objective.evaluate(trial)
        if calm and not (grouped or guarded or reached[0] > point[0] or gain < FAR * size):
            # A plain step that overshoots is mended more cheaply by a shorter one than by damping.
            trial, _ = objective.move(x, [part * share * SHORTER for part in step])
            reached, share = objective.evaluate(trial), share * SHORTER
        rise, noise = reached[0] - point[0], point[1] + NEGLIGIBLE * size
        finite, last_gain = sum(reached) * 0.0 == 0.0, gain
        if calm := not guarded and every((rise > noise) & finite):
            x, point, last_pivots, idle, accepted = trial, reached, pivots, never, True
        else:
            accepted = (rise >= -noise) & finite
            promised = share * (slope - share * curvature / 2)
            idle = (idle + 1) * (((promised > noise) & ((rise > noise) >= accepted)) ^ True)
            if not guarded and not every(accepted):
                guarded = True
                *_, stiffness, softest, scale = _damped_step(point, k, damping, scale, size)
            if guarded:
                setbacks = (setbacks + 1) * (accepted ^ True)
                trust = where(rise > 0.7 * promised, 0.2, where(rise > 0.2 * promised, 0.7, 2.0))
                eased = damping * trust * (damping * trust > 0.05 * softest)
                raised = where(damping > stiffness, damping, stiffness) * 2**setbacks
                damping = where(accepted, eased, raised)
            x, point = where(accepted, trial, x), where(accepted, reached, point)
            last_pivots = where(accepted > damped, pivots, scale * 0 if grouped else (0.0,) * k)
        if grouped:
            path.append((lanes.running, x, point[0], damped | (share < 1.0)))
        elif accepted:
            path.append((x, point[0], damped or share < 1.0))
            if damped and hopeless and hopeless(x, point):
                return Run(x, point[0], False, False, path, point[1])
    raise AssertionError("the last round ends every run")


def _settled(
    point: Any, gain: Any, pivots: Any, last_gain: Any, last_pivots: Any, size: Any
) -> Any:
    """Whether one more step ends at a regular maximum, to full precision.

    A small gain is not enough: it also fades as a parameter runs away, but then the curvature
    fades with it. The change in curvature also bounds the error that the last step leaves.
    """
    drift, sound, floor = 0.0, True, ABOVE_NOISE * point[1]  # drift is a sum of squares
    for j, place in enumerate(diagonal(len(pivots))):
        change = last_pivots[j] / pivots[j] - 1.0
        drift = drift + change * change
        sound = sound & (pivots[j] > SOUND * point[place] + floor)
    shrinking = (gain <= 0.1 * last_gain) & (last_gain > NEGLIGIBLE * size)
    steady = (drift < STEADY * STEADY) & (gain * gain * drift <= EXACT * size * last_gain)
    return sound & shrinking & steady


def _damped_step(point: Any, k: int, damping: Any, scale: Any, size: Any) -> Sequence[Any]:
    """The step, its slope and curvature, the mean and least eigenvalue, and the new scale."""
    score, information = unpack(point, k)
    # The scale forgets slowly, so a parameter that has lost its effect isn't thrown far away.
    scale = np.maximum(np.abs(information.diagonal(0, -1, -2)), 0.5 * np.asarray(scale).T)
    scale = np.maximum(scale, ((score * score).T * (1e-6 / size)).T)
    values, vectors = principal_axes(information, np.sqrt(scale))
    sizes = np.maximum(np.abs(values), 1e-14)
    along = (score[..., None, :] @ vectors)[..., 0, :]
    moves = (along.T / (sizes.T + damping)).T
    squares = moves * moves
    result = (
        np.vecdot(vectors, moves[..., None, :]).T,
        np.vecdot(along, moves),
        np.vecdot(values, squares),
        np.vecdot(sizes, squares) / (np.vecdot(moves, moves) + 1e-300),
        np.minimum.reduce(sizes, -1),
        scale.T,
    )
    return result if score.ndim > 1 else [part.tolist() for part in result]


def each_run(runs: Run) -> list[Run]:
    """The runs of several lanes, one by one. Their paths are picked out on demand."""
    fields = zip(runs.x.T.tolist(), *(field.tolist() for field in runs[1:4]), strict=True)
    return [
        Run(tuple(x), value, converged, idle, _Path(runs.path, lane))
        for lane, (x, value, converged, idle) in enumerate(fields)
    ]


class _Path:
    def __init__(self, rounds: list[Any], lane: int) -> None:
        self._rounds, self._lane = rounds, lane

    def __iter__(self) -> Any:
        last = None
        for running, x, value, damped in self._rounds:
            place = running.searchsorted(self._lane)
            if place == len(running) or running[place] != self._lane:
                return
            at = tuple([values.item(place) for values in x])
            if at != last and not math.isnan(value[place]):
                yield at, value.item(place), damped.item(place)
            last = at
