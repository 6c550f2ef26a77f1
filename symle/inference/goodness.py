"""Statistics that measure how far samples are from the distributions fitted to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..distribution.law import Law
from ..errors import ModelError
from .fitted import Fitted

LEAST_EXPECTED = 5.0
MIN_TABULATED_TAIL = 1e-8  # a smaller one is integrated on its own


class Discrepancy:
    """Pearson's X² for counts, and Anderson and Darling's A² for a continuous variable.

    `df` is None where χ² does not apply. It does apply where each cell is well filled and the
    estimate depends on the data only through the cells: pooling would spoil that.
    """

    def __init__(self, fitted: Fitted, free: int) -> None:
        self._fitted = fitted
        self._law, which = fitted.design()
        law, source = self._law, fitted.source
        weights = np.ones(source.rows) if source.weights is None else source.weights
        self._cuts, cells = None, None
        if law.outline.cells:
            expected = law.chances * law.totals[:, None]
            if expected.min() >= LEAST_EXPECTED:
                cells = int(source.size) * (expected.shape[1] - 1)
        elif law.outline.atoms:
            raise ModelError(
                "goodness of fit needs a count or a continuous variable, without point masses"
            )
        elif len(fitted.estimator.model.observed) > 1:
            raise ModelError("goodness of fit needs one observed variable, or a table of counts")
        elif law.cases == 1 and source.size > 1 and law.outline.is_discrete():
            table = law.table
            possible = table.shares[0] > 0
            self._cuts = _pooled(table.points[0, possible], source.size * table.shares[0, possible])
            if source.size * table.shares[0, possible].min() >= LEAST_EXPECTED:
                cells = len(self._cuts)
        self.df = None if cells is None or fitted.on_edges else cells - free
        saturated = source.size * max(len(law.outline.cells or ()) - 1, 1) <= free
        if saturated or (self._cuts is not None and len(self._cuts) <= free):
            raise ModelError(
                "the model has as many parameters as the data have free cells, so nothing is left "
                "to test its fit"
            )
        count = len(fitted.estimator.model.observed)
        observed = [np.asarray(column, float)[None] for column in source.columns[:count]]
        params = [np.array([v]) for v in fitted.estimate.x[: fitted.count]]
        self.statistic = float(self(params, observed, which, weights)[0])

    def __call__(
        self, params: Sequence[Any], observed: Sequence[Any], which: Any, weights: Any
    ) -> Any:
        """For samples of shape (samples, rows), each with its own parameters."""
        base, (samples, _), x = self._law, observed[0].shape, observed[0]
        law = Law(
            base.estimator,
            [np.repeat(values, base.cases) for values in params],
            [np.tile(values, samples) for values in base.covariates],
            base.known,
            self._fitted.hints,
            np.tile(base.totals, samples),
        )
        cases = np.arange(samples)[:, None] * base.cases + which
        if law.outline.cells:
            expected = (law.chances * law.totals[:, None])[cases]
            return _pearson(np.stack(observed, -1), expected, expected).sum(-1) @ weights
        if self._cuts is not None:
            below = np.stack([(x <= cut) @ weights for cut in (*self._cuts, np.inf)], -1)
            chances = np.diff(law.cdf(self._cuts), prepend=0.0, append=1.0) * weights.sum()
            return _pearson(np.diff(below, prepend=0.0), chances, chances).sum(-1)
        if law.outline.is_discrete():
            moments = np.zeros((2, law.cases))
            for case, (values, *_), shares in law.nodes():
                mean = np.bincount(case, shares * values, law.cases)
                moments += mean, np.bincount(case, shares * (values - mean[case]) ** 2, law.cases)
            return _pearson(x, *moments[:, cases]) @ weights
        u = chances_below(law, x, which)
        log_odds, is_far = np.log(u) - np.log1p(-u), ~(np.minimum(u, 1 - u) > MIN_TABULATED_TAIL)
        if is_far.any():
            log_odds[is_far] = law.take(cases[is_far]).log_odds(x[is_far])
        return _anderson_darling(log_odds, weights)


def chances_below(law: Law, x: Any, which: Any) -> Any:
    """F(x) for samples of shape (samples, rows). The law has each sample's cases in turn."""
    order = np.argsort(which, kind="stable")
    sizes = np.bincount(which)
    place = np.empty(len(which), np.intp)
    place[order] = np.arange(len(which)) - np.repeat(sizes.cumsum() - sizes, sizes)
    padded = np.zeros((len(x), len(sizes), sizes.max()))
    padded[:, which, place] = x
    return law.cdf(padded.reshape(-1, sizes.max())).reshape(padded.shape)[:, which, place]


def _pearson(observed: Any, mean: Any, variance: Any) -> Any:
    return np.where(observed == mean, 0.0, (observed - mean) ** 2 / variance)


def _anderson_darling(log_odds: Any, weights: Any) -> Any:
    # A row on an estimated edge of the support has a tail of 0, and counts as the farthest other.
    is_finite = np.isfinite(log_odds)
    limit = np.abs(log_odds).max(1, initial=1.0, where=is_finite, keepdims=True)
    order, n = np.argsort(log_odds, 1), weights.sum()
    odds, w = np.take_along_axis(np.clip(log_odds, -limit, limit), order, 1), weights[order]
    ranks = 2 * w.cumsum(1) - w  # 2i − 1, on average over a row's repeats
    below, above = -np.logaddexp(0, -odds), -np.logaddexp(0, odds)
    return -n - (w * (ranks * below + (2 * n - ranks) * above)).sum(1) / n


def _pooled(points: Any, expected: Any) -> Any:
    """The last value of each cell but the last, such that all cells are well filled."""
    running, total = expected.cumsum(), expected.sum()
    least = max(min(LEAST_EXPECTED, total / 8), total / 1000 * (len(points) > 1000))
    cuts, reached = [], 0.0
    while (i := np.searchsorted(running, reached + least)) < len(points):
        if total - running[i] < least:
            break
        cuts.append(points[i])
        reached = running[i]
    return np.array(cuts)
