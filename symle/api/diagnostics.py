"""Pictures of the data against the fitted distribution."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.layouts import Labelled
from ..distribution.law import Law
from ..distribution.support import outline_of
from ..errors import ModelError
from ..inference.goodness import chances_below
from ..inference.survival import kaplan_meier, turnbull
from ..plots import charts
from .distribution import law_of, lifetime, with_labels

if TYPE_CHECKING:
    from .fit import Fit

POINTS = 300
SETTINGS = 300  # of the covariates, over which a fitted curve is averaged
MAX_QUANTILES = 2000
MAX_RESIDUALS = 20_000  # beyond one for each row


def _columns(fit: Fit) -> tuple[list[Any], Any]:
    source = fit._fitted.rows
    weights = np.ones(source.rows) if source.weights is None else source.weights
    return [np.asarray(column, float) for column in source.columns], weights


def _decode_observed(fit: Fit, values: Any) -> Any:
    """A categorical model's numeric labels for their codes; any other `values` unchanged."""
    layout = fit.model._origin.layout
    if isinstance(layout, Labelled):
        return layout.get_numeric_labels("this plot")[values.astype(np.intp) - 1]
    return values


def _average(fit: Fit) -> tuple[Law, Any]:
    """The distribution at each of some rows' covariates, and the rows' shares."""
    model = fit._estimator.model
    source = fit._fitted.rows.subsample(SETTINGS if model.covariates else 1)
    weights = np.ones(source.rows) if source.weights is None else source.weights
    return law_of(fit, source.columns[len(model.observed) :]), weights / weights.sum()


def _name(fit: Fit) -> str:
    return lifetime(fit).model.observed[0].name


def data(fit: Fit, ax: Any) -> Any:
    if fit.model._censoring is not None:
        return survival(fit, ax)
    (columns, weights), observed = _columns(fit), fit._estimator.model.observed
    if outline_of(fit._estimator).cells:
        law, which = fit._fitted.design()
        expected = weights @ (law.chances * law.totals[:, None])[which]
        counts = np.array(columns[: len(observed)]) @ weights
        return charts.frequencies(ax, "", [c.name for c in observed], counts, expected)
    (law, shares), x = _average(fit), columns[0]
    if isinstance(layout := fit.model._origin.layout, Labelled):
        codes = np.arange(1, len(layout.labels) + 1)
        counts = np.bincount(x.astype(np.intp) - 1, weights, len(codes))
        expected = weights.sum() * shares @ np.exp(law.checked_log_density(codes))
        ticks = np.array(list(map(str, layout.labels)))
        ticks = _decode_observed(fit, codes) if layout.is_numeric else ticks
        order = np.argsort(ticks if layout.is_numeric else codes)
        ticks, counts, expected = ticks[order].tolist(), counts[order], expected[order]
        return charts.frequencies(ax, _name(fit), ticks, counts, expected)
    tails = law.quantile([0.002, 0.998])
    low, high = min(x.min(), np.median(tails[:, 0])), max(x.max(), np.median(tails[:, 1]))
    if law.outline.is_discrete() and (law.outline.lists[0] or high - low < 200):
        values = np.array(law.outline.lists[0] or np.arange(low, high + 1), float)
        counts = np.bincount(np.searchsorted(values, x), weights, len(values))
        expected = weights.sum() * shares @ np.exp(law.checked_log_density(values))
        return charts.frequencies(ax, _name(fit), values.tolist(), counts, expected)
    # A heavy tail would squeeze the bulk into one bar.
    first, third = np.quantile(x, [0.25, 0.75], weights=weights, method="inverted_cdf")
    reach = 8 * (third - first) or np.inf
    grid = np.linspace(max(low, first - reach), min(high, third + reach), POINTS)
    grid = np.round(grid) if law.outline.is_discrete() else grid
    density = shares @ np.exp(law.checked_log_density(grid))
    return charts.histogram(ax, _name(fit), x, weights, grid, density)


def _in_order(values: Any, weights: Any) -> tuple[Any, Any]:
    """Evenly spaced probabilities, and the sample's quantiles there."""
    order, count = np.argsort(values), int(min(max(weights.sum(), len(values)), MAX_QUANTILES))
    q = (np.arange(count) + 0.5) / count
    return q, values[order][np.searchsorted(weights[order].cumsum() / weights.sum(), q)]


def qq(fit: Fit, ax: Any) -> Any:
    if fit.model._censoring is not None:
        raise ModelError('censored data have no plain quantiles: use the kind "survival"')
    (columns, weights), (law, which) = _columns(fit), fit._fitted.design()
    x = _decode_observed(fit, columns[0])
    if law.cases == 1:
        q, observed = _in_order(x, weights)
        fitted = with_labels(fit, law, "this plot").quantile(q)[0]
        return charts.quantiles(ax, _name(fit), fitted, observed)
    from scipy.special import ndtri

    # Dunn and Smyth's residuals. Each observation of a count is uniform on its step of the CDF.
    distribution: Any = with_labels(fit, law, "this plot")
    above = chances_below(distribution, x[None], which)[0]
    if law.outline.is_discrete():
        below = chances_below(distribution, np.nextafter(x, -np.inf)[None], which)[0]
        counts = np.ceil(weights * min(1, MAX_RESIDUALS / weights.sum())).astype(np.intp)
        below, above, weights = (np.repeat(a, counts) for a in (below, above, weights / counts))
        above = np.random.default_rng(0).uniform(below, above)
    q, residuals = _in_order(ndtri(np.clip(above, 1e-15, 1 - 1e-15)), weights)
    ax = charts.quantiles(ax, f"quantile residual of {_name(fit)}", ndtri(q), residuals)
    ax.set_xlabel("normal quantile")
    return ax


def survival(fit: Fit, ax: Any) -> Any:
    (columns, weights), (law, shares) = _columns(fit), _average(fit)
    columns[0], distribution = _decode_observed(fit, columns[0]), with_labels(fit, law, "this plot")
    kind = (fit.model._censoring or ("",))[0]
    if kind == "interval":
        (times, alive), name = turnbull(columns[0], columns[1], weights), "Turnbull"
    else:
        times, alive = kaplan_meier(columns[0], columns[1] if kind else 1.0, weights)
        name = "Kaplan–Meier" if kind else "data"
    start = min(times[0], distribution.quantile(0.002).min())
    grid = np.linspace(start, times[-1], POINTS)
    steps = np.append(start, times), np.append(1.0, alive), name
    return charts.survival(ax, _name(fit), steps, grid, 1 - shares @ distribution.cdf(grid))
