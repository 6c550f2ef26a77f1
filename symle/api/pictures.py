"""Pictures of a likelihood: which values to draw, and how high it is there."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.groups import Groups
from ..errors import ModelError, SymleError
from ..inference.profile import Profile, profile_interval
from ..inference.quantities import Quantity
from ..plots import charts
from . import diagnostics
from .estimated import check_level, cut_for, quantity_of
from .inputs import by_symbol, number

if TYPE_CHECKING:
    from .fit import Fit
    from .likelihood import LogLikelihood

POINTS = 81
LEVELS = (0.5, 0.9, 0.95, 0.99)


@np.errstate(all="ignore")
def plot_fit(fit: Fit, kind: str, params: Sequence[Any], ax: Any, options: Any) -> Any:
    kinds: dict[str, Any] = {
        "data": diagnostics.data,
        "qq": diagnostics.qq,
        "survival": diagnostics.survival,
        "likelihood": _profile,
        "slice": _slice,
        "surface": _surface,
    }
    if kind not in kinds:
        raise ValueError(f"kind must be one of {', '.join(kinds)}, not {kind!r}")
    return kinds[kind](fit, ax, *params, **options)


def _chosen(params: Sequence[Any], given: Sequence[Any], count: int) -> list[int]:
    """The positions of the parameters to draw, which need no naming if there are no others."""
    given = [p for p in given if p is not None] or params
    found = by_symbol(dict.fromkeys(given), params, "the plot")
    if len(found) != count:
        raise ModelError(f"name {count} of the parameters {', '.join(map(str, params))} to draw")
    return [list(params).index(p) for p in found]


def _window(quantity: Quantity, ends: tuple[float, float], margin: float) -> tuple[float, float]:
    """Somewhat more than an interval, and within the range."""
    centre, span = quantity.value, quantity.span
    reach = [abs(end - centre) for end in ends]
    widest = max((r for r in reach if 0 < r < math.inf), default=abs(centre) or 1.0)
    window = []
    for side, r, (limit, is_open) in zip((-1, 1), reach, span.ends(), strict=True):
        end = centre + side * (5 * widest if math.isinf(r) else r + margin * max(r, widest / 4))
        inner = limit + (centre + side * r - limit) / 3 if math.isfinite(r) else limit
        inner = inner if inner != limit else limit + (centre - limit) / 50
        window.append(end if side * (end - limit) < 0 else inner if is_open else limit)
    return window[0], window[1]


def _grid(fit: Fit, quantity: Quantity, window: Sequence[float], count: int) -> tuple[Any, bool]:
    model, grid = fit._estimator.model, np.linspace(window[0], window[1], count)
    p = None if quantity.index is None else model.params[quantity.index]
    if p in model.choices:
        return np.array(model.choices[p], float), True
    if p in model.discrete:
        return np.unique(np.round(grid)), True
    near = quantity.value + np.array([-1e-9, 0, 1e-9]) * (window[1] - window[0])
    return np.union1d(grid, near[(near >= grid[0]) & (near <= grid[-1])]), False


def _profile(
    fit: Fit,
    ax: Any,
    param: Any = None,
    *,
    scale: str = "relative",
    level: float = 0.95,
    limits: Sequence[float] | None = None,
) -> Any:
    check_level(level)
    params = list(fit.estimates)
    quantity = quantity_of(fit, params[_chosen(params, (), 1)[0]] if param is None else param)
    cut = cut_for(fit, quantity, level)
    ends, profile = profile_interval(quantity, cut), Profile(quantity)
    grid, discrete = _grid(fit, quantity, limits or _window(quantity, ends, 0.7), POINTS)
    heights = np.full(len(grid), np.nan)
    for i in np.argsort(np.abs(grid - quantity.value)):
        try:
            heights[i] = fit.log_likelihood - profile.drop(float(grid[i]))
        except SymleError:
            continue  # a gap in the curve
    kind, peak = "profile" * (fit._free > 1), (quantity.value, fit.log_likelihood)
    interval = (*ends, level, cut)
    return charts.curve(ax, quantity.name, grid, heights, scale, kind, peak, interval, discrete)


def _heights(estimator: Any, source: Any, point: Sequence[Any]) -> Any:
    """The log-likelihood on arrays of the parameters: −∞ outside their ranges."""
    arrays, model = np.broadcast_arrays(*point), estimator.model
    if model.equalities:
        raise ModelError(
            "the constraints tie the parameters, so none can move alone: draw a profile"
        )
    flat = [np.array(array, float).ravel() for array in arrays]
    values = estimator.plain_surface.height.bind(Groups.sharing(source))(flat)[0]
    inside = [model.facts.spans[p].contains(v) for p, v in zip(model.params, flat, strict=True)]
    return np.where(np.all(inside, 0) & ~np.isnan(values), values, -np.inf).reshape(arrays[0].shape)


def _held(params: Sequence[Any], x: Sequence[Any], at: Any) -> list[Any]:
    given = by_symbol({} if at is None else at, params, "at")
    return [number(given[p], str(p)) if p in given else v for p, v in zip(params, x, strict=False)]


def _axis(fit: Fit, j: int, limits: Any, margin: float, count: int) -> tuple[Any, bool]:
    quantity = quantity_of(fit, list(fit.estimates)[j])
    window = limits or _window(quantity, profile_interval(quantity, 3.0), margin)
    return _grid(fit, quantity, window, count)


def _slice(
    fit: Fit,
    ax: Any,
    param: Any = None,
    *,
    scale: str = "log",
    at: Any = None,
    limits: Sequence[float] | None = None,
) -> Any:
    params = list(fit.estimates)
    (j,), point = _chosen(params, [param], 1), _held(params, fit._estimate.x, at)
    point[j], discrete = _axis(fit, j, limits, 0.2, 3 * POINTS)
    heights = _heights(fit._estimator, fit._fitted.rows, point)
    ax = charts.curve(ax, params[j].name, point[j], heights, scale, discrete=discrete)
    held = (f"{charts.label(p.name)} = {point[i]:.4g}" for i, p in enumerate(params) if i != j)
    ax.set_title(", ".join(held), fontsize="medium")
    return ax


def _surface(
    fit: Fit, ax: Any, first: Any = None, second: Any = None, *, limits: Any = (None, None)
) -> Any:
    """Any other parameters are maximised over, so that the contours are confidence regions."""
    fit._require_frequencies("a confidence region")
    fitted, params = fit._fitted, list(fit.estimates)
    pair, point = _chosen(params, [first, second], 2), list(fit._estimate.x[: len(params)])
    count = 121 if len(params) == 2 else 25
    grids = [_axis(fit, j, ends, 0.5, count)[0] for j, ends in zip(pair, limits, strict=True)]
    grids = [grid[np.append(True, np.diff(grid) > 1e-6 * np.ptp(grid))] for grid in grids]
    if len(params) == 2:
        point[pair[0]], point[pair[1]] = np.meshgrid(*grids)
        heights = _heights(fit._estimator, fitted.rows, point)
    else:
        heights = fitted.profile_over(pair, grids).T
    regular = not (fitted.on_edges or fit._estimator.model.discrete)
    contours = {-math.log1p(-level): f"{level:.0%}" for level in LEVELS if regular}
    names = [params[j].name for j in pair]
    drops = np.maximum(fit.log_likelihood - heights, 0)
    peak = [fit._estimate.x[j] for j in pair]
    return charts.surface(ax, names, grids, drops, contours, peak, _path(fit)[:, pair])


def _path(fit: Fit) -> Any:
    """Newton's points, each with the parameters that formulas then give."""
    estimator, count = fit._estimator, len(fit.estimates)
    points = [x for x, *_ in fit._estimate.path]
    if points and len(fit._estimate.searched) < count and estimator.formulas:
        points = list(map(estimator.formulas.routine.bind(fit._fitted.source), points))
    return np.array([x[:count] for x in points], float).reshape(-1, count)


@np.errstate(all="ignore")
def plot_likelihood(
    likelihood: LogLikelihood, limits: Mapping[Any, Any], at: Any, scale: str, ax: Any
) -> Any:
    params = likelihood.params
    ranges = by_symbol(limits, params, "limits")
    if len(ranges) not in (1, 2):
        raise ModelError("limits must give (low, high) for one parameter, or for two")
    point = _held(params, [None] * len(params), at)
    grids = [np.linspace(low, high, 3 * POINTS // len(ranges)) for low, high in ranges.values()]
    for p, values in zip(ranges, np.meshgrid(*grids), strict=True):
        point[params.index(p)] = values
    if absent := [p.name for p, value in zip(params, point, strict=True) if value is None]:
        raise ModelError(f"`at` must give a value to {', '.join(absent)}")
    heights = _heights(likelihood._estimator, likelihood._source, point)
    names = [p.name for p in ranges]
    if len(ranges) == 1:
        return charts.curve(ax, names[0], grids[0], heights, scale)
    return charts.surface(ax, names, grids, heights.max() - heights, {})


@np.errstate(all="ignore")
def plot_replicates(fit: Fit, refits: Any, expr: Any, ax: Any) -> Any:
    params = list(fit.estimates)
    quantity = quantity_of(fit, params[_chosen(params, (), 1)[0]] if expr is None else expr)
    values = quantity.values(list(refits))
    return charts.replicates(ax, quantity.name, values[np.isfinite(values)], quantity.value)
