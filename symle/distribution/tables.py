"""Many densities on a line at once, tabulated so that they can be integrated and inverted.

A log-density takes an array with a row of points for each line. Every table has `log_mass`,
`points` with their probabilities in `shares`, `cdf(x)` and `quantile(q)`, all laid out likewise.
Its `is_accurate` is false for a line whose mass is infinite, or could not be resolved.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

LogDensity = Callable[[Any], Any]

ORDER = 12
NODES, WEIGHTS = legendre.leggauss(ORDER)
TO_LEGENDRE = np.linalg.inv(legendre.legvander(NODES, ORDER - 1))
# From a panel's values at the nodes to the coefficients of its integral from −1, as powers.
TO_INTEGRAL = np.array([legendre.leg2poly(legendre.legint(c, lbnd=-1)) for c in TO_LEGENDRE.T])

_STEPS = np.array([0.4, 0.8, 1.2, 1.6, 2, 2.4, 2.8, 3.2, 3.6, 4.2, 5, 6.5, 9, 13, 18, 25, 35, 60])
EDGES = np.concatenate([-_STEPS[::-1], [0], _STEPS])
POLE_DISTANCES = np.array([1e-8, 1e-10, 1e-12])  # relative to the end
DISTANCES_FROM_ZERO = np.array([1e-260, 1e-275, 1e-290])
TOLERANCE = 1e-9  # on a panel's last coefficients; its integral is far more exact than that
SPLITS, ROUNDS = 8, 36
MAX_COUNTS = 1 << 16  # in all the lines' windows
MIN_WINDOW, MAX_WINDOW = 512, 8192  # counts, past which a sum is taken as an integral
MAX_COUNT = 1e9  # a mode beyond which the terms of a log-density cancel
MAX_ERROR = 1e-4  # relative, in a mass


class Atoms:
    """A distribution on a list of points, which rise along each row."""

    def __init__(self, points: Any, logs: Any) -> None:
        top = _finite(logs.max(1, keepdims=True))
        terms = np.exp(logs - top)
        total = terms.sum(1, keepdims=True)
        self.points, self.shares = points, np.nan_to_num(terms / total)
        self.log_mass = (top + np.log(total))[:, 0]
        is_moderate = (self.shares * np.abs(points)).sum(1) < MAX_COUNT
        self.is_accurate = (self.log_mass < np.inf) & (is_moderate | (points.shape[1] == 1))

    def cdf(self, x: Any) -> Any:
        below = np.pad(self.shares.cumsum(1), ((0, 0), (1, 0)))
        return np.minimum(_at(below, _rank(self.points, x)), 1.0)

    def quantile(self, q: Any) -> Any:
        running = self.shares.cumsum(1)
        return _at(self.points, _rank(running, q * running[:, -1:] * (1 - 1e-13)))


def tabulate_counts(log_density: LogDensity, low: Any, high: Any, hints: Any, whole: bool) -> Table:
    """The integers around the mode. With `whole`, the window widens in search of a mass of 1."""

    def inside(x: Any) -> Any:
        logs = log_density(np.clip(x, low[:, None], high[:, None]))
        return np.where((x >= low[:, None]) & (x <= high[:, None]), logs, -np.inf)

    width = 32
    if np.all(high - low < 4 * width):
        points = low[:, None] + np.arange(max(np.max(high - low), 0) + 1)
        return Atoms(points, inside(points))
    powers = 2.0 ** np.arange(45)
    grid = np.tile(np.concatenate([-powers, [0], powers, hints]), (len(low), 1))
    grid = np.clip(grid, low[:, None], high[:, None])
    mode, last = np.round(_mode(lambda x: inside(np.round(x)), grid)[0]), None
    while True:
        points = np.maximum(mode - width // 2, low[:, None]) + np.arange(width)
        table = Atoms(points, inside(points))
        settled = last is not None and not np.any(table.log_mass - last > 1e-13)
        if settled and not (whole and table.log_mass.min() < -1e-6):
            return table
        if width >= MAX_WINDOW or (width >= MIN_WINDOW and points.size >= MAX_COUNTS):
            below = RoundedPanels(log_density, low, np.minimum(points[:, 0] - 1, high), hints)
            above = RoundedPanels(log_density, points[:, -1] + 1, high, hints)
            return Concatenation([below, table, above])
        last, width = table.log_mass, 2 * width


class _Pole(NamedTuple):
    """The log-density in t is `height` at `start`, and falls by `slope` towards `side`."""

    side: int
    start: Any  # NaN in the rows that have no pole
    height: Any
    slope: Any


class Panels:
    """A continuous density, as polynomials on panels that are split until they are accurate.

    The range is first opened onto the real line, by a logarithm at each finite end. Then
    t = mode + scale·sinh(u) makes even heavy tails fall exponentially in u.
    """

    def __init__(self, log_density: LogDensity, low: Any, high: Any, hints: Any) -> None:
        self._log_density, self._low, self._high = log_density, low[:, None], high[:, None]
        self._poles: list[_Pole] = []
        self._poles = [pole for side in (-1, 1) if (pole := self._fit_pole(side))]
        marks = self._opened(np.tile(hints, (len(low), 1)))
        marks = np.where(np.isfinite(marks), marks, 0.0)
        steps = np.concatenate([10.0 ** np.arange(-6, 0), [1, 2, 4], 10.0 ** np.arange(1, 16)])
        grid = np.tile(np.concatenate([-steps, [0], steps]), (len(low), 1))
        self._centre, width = _mode(self._height, np.hstack([grid, marks]))
        self._top = _finite(self._height(self._centre))
        scales = width * 3.0 ** np.arange(-2, 18)
        sides = self._height(self._centre + np.hstack([-scales, scales]))
        fallen = np.minimum(*np.hsplit(sides, 2)) < self._top - 0.5
        self._scale = _at(scales, fallen.argmax(1)[:, None])

        marks = np.arcsinh((marks - self._centre) / self._scale)
        edges = np.sort(np.hstack([np.tile(EDGES, (len(low), 1)), marks]), 1)
        self._refine(edges[:, :-1], edges[:, 1:])
        self._total = self._masses.sum(1, keepdims=True)
        self.log_mass = (self._top + np.log(self._total))[:, 0]

    def _fit_pole(self, side: int) -> _Pole | None:
        """A pole has mass nearer to its end than floats resolve, so it is continued as a power.

        A power of the distance from the end is a straight line in t.
        """
        end = self._high if side > 0 else self._low
        if not np.isfinite(end).any():
            return None
        x = end - side * np.where(end == 0, DISTANCES_FROM_ZERO, np.abs(end) * POLE_DISTANCES)
        t = self._opened(x)
        logs, log_distances = self._log_density(x), np.log(np.abs(end - x))
        # By the distance itself, as t is curved where the other end is near.
        slopes = -np.diff(logs + log_distances, axis=1) / np.diff(log_distances, axis=1)
        logs = logs + self._closed(t)[1]
        slope, tolerance = slopes[:, :1], np.where(end == 0, 1e-9, 1e-3)
        is_pole = (slope < -tolerance) & (np.abs(slopes[:, 1:] - slope) < tolerance)
        is_pole &= slope > np.where(end == 0, -0.1, -0.9)  # or too little mass is out of reach
        start = np.where(is_pole, t[:, 1:2], np.nan)
        return _Pole(side, start, logs[:, 1:2], slope) if is_pole.any() else None

    def _estimate_outer_mass(self) -> Any:
        """Roughly the mass beyond the reach of floats, on the scale of `_masses`."""
        low, high = self._low, self._high
        gaps = [np.maximum(1e-15 * np.abs(end), 1e-150) for end in (low, high)]
        outermost = np.hstack([np.fmax(low + gaps[0], -1e150), np.fmin(high - gaps[1], 1e150)])
        # On the whole line t is x itself, and the mass beyond it goes as x·f(x).
        is_whole_line = np.isinf(low) & np.isinf(high)
        logs = self._height(self._opened(outermost)) + np.where(is_whole_line, math.log(1e150), 0)
        for pole in self._poles:
            logs[np.isfinite(pole.start[:, 0]), int(pole.side > 0)] = -np.inf
        return np.exp(logs - self._top).sum(1)

    @property
    def is_accurate(self) -> Any:
        """The panels have converged, and the density has vanished where floats end."""
        total = self._total[:, 0]
        error = np.abs(self._values @ TO_LEGENDRE[-2:].T).sum((1, 2)) + self._estimate_outer_mass()
        is_resolved = (self._scale > 1e-10 * np.abs(self._centre))[:, 0]
        return (error <= MAX_ERROR * total) & (is_resolved | (total == 0))

    def _opened(self, x: Any) -> Any:
        above, below = np.isfinite(self._low), np.isfinite(self._high)
        logs = [np.log(np.maximum(gap, 0)) for gap in (x - self._low, self._high - x)]
        t = np.where(above, logs[0], 0) - np.where(below, logs[1], 0)
        return np.where(above | below, t, x)

    def _closed(self, t: Any) -> tuple[Any, Any]:
        """x, and log dx/dt."""
        low, high = self._low, self._high
        above, below = np.isfinite(low), np.isfinite(high)
        x, slope = t, np.zeros(t.shape)
        for rows, end, sign in ((above & ~below, low, 1), (below & ~above, high, -1)):
            if rows.any():
                x = np.where(rows, end + sign * np.exp(sign * t), x)
                slope = np.where(rows, sign * t, slope)
        if (rows := above & below).any():
            small = np.exp(-np.abs(t))
            gap = (high - low) * small / (1 + small)
            x = np.where(rows, np.where(t < 0, low + gap, high - gap), x)
            slope = np.where(rows, np.log(gap / (1 + small)), slope)
        return x, slope

    def _height(self, t: Any) -> Any:
        x, slope = self._closed(t)
        logs = self._log_density(x) + slope
        logs = np.where((x > self._low) & (x < self._high) & (logs < np.inf), logs, -np.inf)
        for pole in self._poles:
            beyond = pole.side * (t - pole.start)
            logs = np.where(beyond > 0, pole.height + pole.slope * beyond, logs)
        return logs

    def _nodes(self, left: Any, right: Any) -> Any:
        u = (left + right)[..., None] / 2 + (right - left)[..., None] / 2 * NODES
        return u.reshape(len(u), -1)

    def _evaluate(self, left: Any, right: Any) -> Any:
        """The integrand at each panel's nodes, for the panel as [−1, 1]."""
        u = self._nodes(left, right)
        logs = self._height(self._centre + self._scale * np.sinh(u)) - self._top
        values = np.exp(np.minimum(logs, 500)) * self._scale * np.cosh(u)
        return values.reshape(*left.shape, ORDER) * (right - left)[..., None] / 2

    def _refine(self, left: Any, right: Any) -> None:
        values, rows = self._evaluate(left, right), np.arange(len(left))[:, None]
        tolerance: Any = TOLERANCE
        for round_index in range(ROUNDS):
            masses = values @ WEIGHTS
            if round_index == 2:  # a line that diverges would take every round, and slow the others
                is_finite = self._estimate_outer_mass() < 1e-2 * masses.sum(1)
                tolerance = np.where(is_finite & (self._top[:, 0] < 600), TOLERANCE, np.inf)[
                    :, None
                ]
            # A panel is judged by the tail that it is in, so that far quantiles are accurate.
            tails = np.minimum(masses.cumsum(1), masses[:, ::-1].cumsum(1)[:, ::-1])
            allowed = tolerance * (tails + 1e-6 * masses.sum(1, keepdims=True)) + 1e-300
            excess = np.abs(values @ TO_LEGENDRE[-2:].T).sum(-1) / allowed
            if not (count := min(int((excess > 1).sum(1).max()), SPLITS)):
                break
            worst = np.argsort(-excess, 1)[:, :count]
            a, b = left[rows, worst], right[rows, worst]
            middle = (a + b) / 2
            halves = self._evaluate(np.hstack([a, middle]), np.hstack([middle, b]))
            right = np.hstack([right, b])
            right[rows, worst], values[rows, worst] = middle, halves[:, :count]
            left, values = np.hstack([left, middle]), np.hstack([values, halves[:, count:]])
            order = np.argsort(left + right, 1)
            left, right, values = left[rows, order], right[rows, order], values[rows, order]
        self._left, self._right, self._values = left, right, values
        self._masses = values @ WEIGHTS

    @property
    def points(self) -> Any:
        return self._x(self._nodes(self._left, self._right))

    @property
    def shares(self) -> Any:
        return np.nan_to_num((self._values * WEIGHTS).reshape(len(self._left), -1) / self._total)

    def _x(self, u: Any) -> Any:
        x = self._closed(self._centre + self._scale * np.sinh(u))[0]
        if self._poles:  # at which the density is infinite
            return np.clip(x, np.nextafter(self._low, np.inf), np.nextafter(self._high, -np.inf))
        return x

    @cached_property
    def _integrals(self) -> Any:
        return (self._values @ TO_INTEGRAL).reshape(-1, ORDER + 1).T.copy()

    @cached_property
    def _before(self) -> Any:
        return np.pad(self._masses.cumsum(1)[:, :-1], ((0, 0), (1, 0)))

    def _polynomials(self, panel: Any) -> Any:
        places = panel + self._left.shape[1] * np.arange(len(panel))[:, None]
        return self._integrals.take(places.ravel(), 1)

    def cdf(self, x: Any) -> Any:
        u = np.arcsinh((self._opened(x) - self._centre) / self._scale)
        panel = np.maximum(_rank(self._left, u) - 1, 0)
        left, right = _at(self._left, panel), _at(self._right, panel)
        s = np.clip(np.nan_to_num((2 * u - left - right) / (right - left)), -1, 1)
        part = _horner(self._polynomials(panel), s.ravel())[0].reshape(s.shape)
        return np.clip((_at(self._before, panel) + part) / self._total, 0, 1)

    def quantile(self, q: Any) -> Any:
        target = q * self._total
        panel = np.maximum(_rank(self._before, target) - 1, 0)
        mass = _at(self._masses, panel)
        share = np.clip(np.nan_to_num((target - _at(self._before, panel)) / mass), 0, 1)
        s = _inverse(self._polynomials(panel) / mass.ravel(), share.ravel()).reshape(share.shape)
        left, right = _at(self._left, panel), _at(self._right, panel)
        return self._x((left + right) / 2 + (right - left) / 2 * s)


class RoundedPanels(Panels):
    """The far tail of a count, where f(k) is the integral of f from k − ½ to k + ½."""

    def __init__(self, log_density: LogDensity, low: Any, high: Any, hints: Any) -> None:
        def clipped(x: Any) -> Any:
            return log_density(np.clip(x, low[:, None], high[:, None]))

        def extended(x: Any) -> Any:
            logs = log_density(x)
            return logs if np.all(logs > -np.inf) else np.where(logs > -np.inf, logs, clipped(x))

        super().__init__(extended, low - 0.5, np.maximum(high + 0.5, low - 0.5), hints)

    def cdf(self, x: Any) -> Any:
        return super().cdf(np.floor(x) + 0.5)

    def quantile(self, q: Any) -> Any:
        return np.clip(np.round(super().quantile(q)), self._low + 0.5, self._high - 0.5)


class Concatenation:
    """Tables on consecutive stretches of the line."""

    def __init__(self, tables: Sequence[Table]) -> None:
        logs = np.array([table.log_mass for table in tables])
        logs = np.where(np.isnan(logs), -np.inf, logs)
        self.log_mass: Any = np.logaddexp.reduce(logs)
        self._tables, self._weights = tables, np.nan_to_num(np.exp(logs - self.log_mass))[..., None]

    @property
    def is_accurate(self) -> Any:
        pairs = zip(self._tables, self._weights[..., 0], strict=True)
        return np.all([t.is_accurate | (w < 1e-12) for t, w in pairs], 0) & (self.log_mass < np.inf)

    @property
    def points(self) -> Any:
        return np.hstack([table.points for table in self._tables])

    @property
    def shares(self) -> Any:
        return np.hstack([t.shares * w for t, w in zip(self._tables, self._weights, strict=True)])

    def cdf(self, x: Any) -> Any:
        pairs = zip(self._tables, self._weights, strict=True)
        return np.minimum(sum(w * np.nan_to_num(t.cdf(x)) for t, w in pairs), 1.0)

    def quantile(self, q: Any) -> Any:
        result, before = np.full(q.shape, np.nan), np.zeros((len(q), 1))
        for table, weight in zip(self._tables, self._weights, strict=True):
            is_reached = (weight > 0) & ((q > before * (1 + 1e-13)) | (before == 0))
            if is_reached.any():
                fraction = np.clip(np.nan_to_num((q - before) / weight), 0, 1)
                result = np.where(is_reached, table.quantile(fraction), result)
            before = before + weight
        return result


type Table = Atoms | Panels | Concatenation


def _horner(coefficients: Any, s: Any) -> tuple[Any, Any]:
    value, slope = coefficients[-1].copy(), np.zeros(len(s))
    for c in coefficients[-2::-1]:
        slope *= s
        slope += value
        value *= s
        value += c
    return value, slope


def _inverse(coefficients: Any, target: Any) -> Any:
    """Where rising polynomials on [−1, 1] reach their targets: by tangents, within a bracket."""
    s = 2 * target - 1
    result, todo = s.copy(), np.arange(len(s))
    low, high = -np.ones(len(s)), np.ones(len(s))
    for _ in range(60):
        value, slope = _horner(coefficients, s)
        low, high = np.where(value < target, s, low), np.where(value < target, high, s)
        step = (target - value) / slope
        inside = (s + step >= low) & (s + step <= high)
        result[todo] = s = np.where(inside, s + step, (low + high) / 2)
        going = ~(inside & (np.abs(step) < 1e-7))
        if not going.any():
            break
        if going.mean() < 0.5:
            todo, s, low, high, target = (a[going] for a in (todo, s, low, high, target))
            coefficients = coefficients[:, going]
    return result


def _mode(height: LogDensity, grid: Any) -> tuple[Any, Any]:
    """Close in on each row's highest point, until its neighbours are about as high."""
    grid = np.sort(grid, 1)
    for _ in range(20):
        logs = height(grid)
        best = logs.argmax(1)[:, None]
        centre, top = _at(grid, best), _at(logs, best)
        before = np.maximum((grid < centre).sum(1, keepdims=True) - 1, 0)
        after = np.minimum((grid <= centre).sum(1, keepdims=True), grid.shape[1] - 1)
        left, right = _at(grid, before), _at(grid, after)
        is_done = np.minimum(_at(logs, before), _at(logs, after)) >= top - 1
        if is_done.all():
            break
        # A row that is done keeps its three points, so that its width is not that of another's.
        steps = np.linspace(0, 1, 9)
        rising, falling = (
            np.where(is_done, rounded(steps), steps) for rounded in (np.floor, np.ceil)
        )
        grid = np.hstack(
            [left + (centre - left) * rising[:, :-1], centre + (right - centre) * falling]
        )
    return centre, np.maximum((right - left) / 2, 1e-15 * np.abs(centre) + 1e-300)


def _finite(values: Any) -> Any:
    return np.where(np.isfinite(values), values, 0.0)


def _at(table: Any, places: Any) -> Any:
    return np.take_along_axis(table, np.minimum(places, table.shape[1] - 1), 1)


def _rank(table: Any, values: Any) -> Any:
    """How many entries of each sorted row are at most each value."""
    if len(table) == 1:
        return np.searchsorted(table[0], values, "right")
    rank, size = np.zeros(values.shape, np.intp), table.shape[1]
    for bit in reversed(range(size.bit_length())):
        trial = rank + (1 << bit)
        rank = np.where((trial <= size) & (_at(table, trial - 1) <= values), trial, rank)
    return rank
