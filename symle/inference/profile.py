"""The profile likelihood of a quantity, and where it falls to a given height."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import ConvergenceError, ModelError
from ..optimize.diagnosis import Failure, diagnose
from ..optimize.linear import unpack
from ..optimize.peaks import Peak, ascend, restrict
from ..optimize.restricted import Restricted
from ..optimize.space import Point, replaced
from ..optimize.surface import Landscape
from .quantities import Formula, Quantity

HALVINGS = 6  # of a step along the profile that Newton could not follow
MAX_STEPS = 80
HIGHER = 1e-4  # in log-likelihood: by this much, a point is on another branch


class _Level:
    """A surface's constraints, and one more: that a quantity has a given value."""

    def __init__(self, landscape: Landscape, quantity: Quantity, value: float) -> None:
        surface = landscape.surface
        self._others = surface.constraints.bind(landscape.source) if surface.constrained else None
        self._quantity, self._value = quantity, value

    def bind(self, source: Any) -> _Level:
        return self

    def __call__(self, x: Point) -> tuple[float, ...]:
        value, size, *rest = self._quantity.at(x)
        others = self._others(x) if self._others else ()
        return *others, value - self._value, size + abs(self._value), *rest


class Profile:
    """The highest log-likelihood at each value of a quantity, followed out from the estimate."""

    def __init__(self, quantity: Quantity) -> None:
        self.quantity, self._fitted = quantity, quantity.fitted
        fitted, estimate = self._fitted, self._fitted.estimate
        if quantity.index is None and not (fitted.is_smooth and quantity.is_smooth):
            raise ModelError(
                f"{quantity.name} depends on several parameters, and it or the likelihood is not "
                'smooth, so it has no profile: use method="bootstrap"'
            )
        self._top = estimate.value
        self._points: dict[float, Point] = {quantity.value: estimate.x}
        self._heights = {quantity.value: estimate.value}
        # A maximum that is just as high is this one with its labels exchanged.
        for x, height in estimate.rivals:
            if height < estimate.value - 1e-6 and len(x) == len(estimate.x):
                value = float(quantity.values([np.array([v]) for v in x[: fitted.count]])[0])
                self._points[value], self._heights[value] = x, height

    def drop(self, value: float) -> float:
        """How far the profile is below the maximum: ∞ where no parameters give this value."""
        if value not in self._heights:
            self._heights[value] = self._height(value)
        drop = self._top - self._heights[value]
        if drop < -1e-6 - 1e-10 * (abs(self._top) + self._fitted.source.size):
            raise ConvergenceError(
                f"at {self.quantity.name} = {value:.6g} the likelihood is higher than at the "
                "estimate, so it gives no interval"
            )
        return max(drop, 0.0)

    def _height(self, value: float) -> float:
        fitted, j = self._fitted, self.quantity.index
        peak = self._follow(value, HALVINGS) if fitted.is_smooth else None
        if peak:
            return peak.value
        if j is None:
            return -math.inf
        found = fitted.refit({j: value})
        if not isinstance(found, Failure):
            if found[0] is not None:
                self._points[value] = found[0]
            return found[1]
        if found.infeasible:
            return -math.inf
        raise ConvergenceError(
            f"the profile can't be followed to {self.quantity.name} = {value:.6g}: {found.reason}"
        )

    def _follow(self, value: float, halvings: int) -> Peak | None:
        """Climb from the nearest point on the way out; failing that, go half the way first."""
        centre = self.quantity.value
        inner = [v for v in self._points if (v - centre) * (value - v) >= 0]
        near = sorted(inner, key=lambda v: abs(v - value))[:2]
        landscape, j = self._fitted.landscape, self.quantity.index
        held = frozenset(() if j is None else (j,))
        if j is None:
            landscape = copy.copy(landscape)
            landscape.surface = surface = copy.copy(landscape.surface)
            level: Any = _Level(self._fitted.landscape, self.quantity, value)
            surface.constraints, surface.constrained = level, True
        for start in self._starts(value, near):
            if j is not None:
                start = replaced(start, j, self._fitted.wrap_value(j, value))
            peak = ascend(landscape, start, held)
            if peak.verified or self._is_limit(landscape, peak):
                self._points[value], self._heights[value] = peak.x, peak.value
                return peak
        if j is not None and self._fitted.count == 1:
            return None
        if halvings and self._follow((near[0] + value) / 2, halvings - 1):
            return self._follow(value, halvings - 1 if halvings > HALVINGS - 2 else 0)
        return None

    def _starts(self, value: float, near: list[float]) -> Iterator[Point]:
        """Along the profile's tangent, then the nearest point, then that moved off its bounds."""
        space, x = self._fitted.landscape.surface.space, self._points[near[0]]
        if len(near) > 1 and (reach := (value - near[0]) / (near[0] - near[1])) < 3:
            ahead = tuple(
                a + reach * (a - b) for a, b in zip(x, self._points[near[1]], strict=True)
            )
            yield from [ahead] * bool(space.contains(ahead))
        elif len(near) == 1 and self.quantity.index is None:
            yield from self._by_covariance(x, value - near[0])
        yield x
        if bounds := space.on_bounds(x):
            for j in bounds:
                x = space.nudged(x, j, 1e-3)
            yield x

    def _by_covariance(self, x: Point, distance: float) -> Iterator[Point]:
        space = self._fitted.landscape.surface.space
        factor = np.nan_to_num(self._fitted.covariance_factor)
        if len(x) == len(factor) and self.quantity.error > 0:
            rates = space.rates(x)
            slopes = unpack(self.quantity.at(x), len(x))[0] / rates
            step = factor @ (np.nan_to_num(slopes) @ factor) * distance / self.quantity.error**2
            yield space.move(x, np.nan_to_num(step / rates).tolist())[0]

    def _is_limit(self, landscape: Landscape, peak: Peak) -> bool:
        """Whether the climb has its height, though another parameter runs away or has no effect."""
        if not (peak.idle and math.isfinite(peak.value)):
            return False
        objective = restrict(landscape, peak.pinned, peak.x)
        score, information = unpack(objective.evaluate(peak.x), objective.dimension)
        if not np.all(score**2 <= 1e-6 * np.abs(information.diagonal()) + 1e-14):
            return False
        failure = diagnose(landscape, peak)
        return peak.flat or (failure.certain and not failure.unbounded)

    def interval(self, cut: float) -> tuple[float, float]:
        """The least and the greatest value at which the drop is at most `cut`."""
        model, j = self._fitted.estimator.model, self.quantity.index
        if j is not None and model.params[j] in model.choices:
            inside = [v for v in map(float, model.choices[model.params[j]]) if self.drop(v) <= cut]
            return min(inside), max(inside)
        whole = j is not None and bool(model.params[j].is_integer)
        return self._confirmed_end(-1, cut, whole), self._confirmed_end(1, cut, whole)

    def _confirmed_end(self, side: int, cut: float, whole: bool) -> float:
        """The branch that was followed need not be the highest: search at its end, and go on.

        Not so in a mixture, whose other branches only exchange labels.
        """
        fitted, j = self._fitted, self.quantity.index
        end = self._end(side, cut, whole)
        if j is None or not fitted.is_smooth or fitted.stays_unimodal:
            return end
        while end in self._points and not fitted.estimator.components.is_mixture:
            found = fitted.refit({j: end})
            if isinstance(found, Failure) or found[0] is None:
                break
            if found[1] < self._heights[end] + HIGHER:
                break
            for value in [v for v in self._heights if side * (v - end) > 0]:
                del self._heights[value]
                self._points.pop(value, None)
            self._points[end], self._heights[end] = found[0], found[1]
            end = self._end(side, cut, whole)
        return end

    def _end(self, side: int, cut: float, whole: bool) -> float:
        quantity = self.quantity
        limit, is_open = quantity.span.ends()[side > 0]
        inside = side * max(side * v for v, h in self._heights.items() if self._top - h <= cut)
        step = 1.05 * math.sqrt(2 * cut) * quantity.error
        if not step > 0:
            step = 1.0 if whole else (abs(inside) or 1.0) / max(self._fitted.source.size, 10)
        changes = [0.0]
        for count in range(MAX_STEPS):
            trial = inside + side * step
            if side * (trial - limit) >= 0:
                trial = limit + (inside - limit) / (3 if count < 3 else 10) if is_open else limit
            if trial == inside or (is_open and trial == limit):
                break
            drop = self.drop(trial)
            if drop > cut:
                return self._crossing(inside, trial, cut, whole)
            changes.append(abs(drop - self.drop(inside)))
            # Level for two decades, and ever more so: it stays above the cut to the end.
            levelling = count > 5 and drop > 1e-6 and changes[-1] <= changes[-2] + 1e-9
            if levelling and max(changes[-2:]) < 1e-3 * (cut - drop):
                break
            inside, step = trial, step * (2 if count < 3 else 10)
        return limit

    def _crossing(self, inside: float, outside: float, cut: float, whole: bool) -> float:
        from scipy.optimize import brentq

        precision = 1e-11 * abs(outside - self.quantity.value)
        while whole or math.isinf(self.drop(outside)):
            middle = float((inside + outside) // 2) if whole else (inside + outside) / 2
            if middle in (inside, outside) or abs(outside - inside) < precision:
                inside = self._last_possible(inside)
                return inside if abs(inside) > precision else 0.0
            inside, outside = (middle, outside) if self.drop(middle) <= cut else (inside, middle)

        def excess(value: float) -> float:
            # The root of the drop is nearly linear.
            return math.sqrt(min(self.drop(value), 1e6)) - math.sqrt(cut)

        width = abs(outside - inside)
        tolerance = 1e-9 * min(width, *(abs(v) for v in (inside, outside) if v))
        end = float(brentq(excess, inside, outside, xtol=max(tolerance, 1e-300)))
        if abs(excess(end)) > 1e-3 and self._fitted.is_smooth:
            raise ConvergenceError(
                f"the profile of {self.quantity.name} jumps at {end:.6g}, from one local maximum "
                "to another"
            )
        return end

    def _last_possible(self, value: float) -> float:
        """Beyond this no maximum was found: make sure that the quantity can go no farther."""
        quantity, x = self.quantity, self._points.get(value)
        if quantity.index is None and x is not None:
            slopes = unpack(quantity.at(x), len(x))[0]
            slopes = slopes @ Restricted(self._fitted.landscape, (), x).tangents(x)
            if not np.all(np.abs(slopes) <= 1e-3 * abs(value - quantity.value)):
                raise ConvergenceError(
                    f"the profile can't be followed past {quantity.name} = {value:.6g}"
                )
        return value


def profile_interval(quantity: Quantity, cut: float) -> tuple[float, float]:
    """The range of a quantity where the log-likelihood is within `cut` of its maximum."""
    fitted, used = quantity.fitted, quantity.depends_on
    if not used:
        return quantity.value, quantity.value
    if quantity.index is not None or len(used) > 1:
        if not math.isfinite(quantity.value):
            raise ModelError(
                f"the estimate of {quantity.name} is at an end of its range, where its profile "
                "can't be started"
            )
        return Profile(quantity).interval(cut)
    p = fitted.estimator.model.params[used[0]]
    return _image(quantity, *Profile(Formula(fitted, p)).interval(cut))


def _image(quantity: Quantity, low: float, high: float) -> tuple[float, float]:
    """The range of a function of one parameter over an interval. It need not be monotone."""
    fitted, j = quantity.fitted, quantity.depends_on[0]
    model, centre = fitted.estimator.model, fitted.estimate.x[j]
    p = model.params[j]
    span = Formula(fitted, p).span

    def at(points: Any) -> Any:
        params = [np.full(len(points), v) for v in fitted.estimate.x[: fitted.count]]
        return quantity.values(replaced(params, j, points))

    halves = []
    for end in (low, high):
        if math.isinf(end):
            halves.append(centre + np.sign(end) * (abs(centre) or 1) * np.logspace(-3, 12, 61))
        else:
            last: Any = [] if span.contains(end) else np.logspace(-2, -12, 11)
            halves.append(end + (centre - end) * np.append(np.linspace(1, 0, 33)[:-1], last))
    points = np.concatenate([*halves, [e for e in (low, high) if span.contains(e)]])
    if p in model.choices:
        points = np.array([v for v in map(float, model.choices[p]) if low <= v <= high])
    points = np.unique(np.round(points) if p.is_integer else points)
    ends = []
    for side in (-1, 1):
        grid, values = points, side * at(points)
        if np.isnan(values).any():
            raise ModelError(f"{quantity.name} is not defined on all of the interval for {p.name}")
        first = values.max()
        for _ in range(0 if p in model.discrete else 9):
            if not 0 < (best := int(values.argmax())) < len(grid) - 1:
                break
            grid = np.linspace(grid[best - 1], grid[best + 1], 33)
            values = np.nan_to_num(side * at(grid), nan=-np.inf, posinf=np.inf)
        top = float(max(first, values.max()))
        # At a pole, or at an end that is only approached, the limit is what counts.
        scale = abs(quantity.value) + float(np.median(np.abs(at(points[:: len(points) // 4 or 1]))))
        if top > 1e9 * scale > 0:
            top = math.inf
        for end, last in ((low, points[:1]), (high, points[-1:])):
            if not span.contains(end) and isinstance(quantity, Formula):
                limit = side * at(np.array([end]))[0]
                top = float(limit) if limit > top else top
            elif not span.contains(end) and side * at(last)[0] >= top > 1e5 * abs(quantity.value):
                top = math.inf
        ends.append(side * top)
    return ends[0], ends[1]
