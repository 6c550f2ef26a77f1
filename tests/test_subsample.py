"""A subsample of weighted rows represents their weight, in every kind of source."""

import dask.array as da
import numpy as np
import pytest
from scipy import stats

from symle import families
from symle.api.lazy import read_lazy_rows
from symle.data.groups import Groups
from symle.data.sieve import sieved
from symle.data.source import Source

ROW_COUNT = 150_000
X = np.arange(float(ROW_COUNT))
HEAVY_WEIGHTS = {777: 1e20, 70_001: 1e9, 149_999: 800.0}


def build_source(kind, weights):
    if kind == "dask":
        return read_lazy_rows(["x"], da.from_array(X, 40_000), [], weights, "raise")
    if kind == "filtered":
        columns = [np.append(X, [np.nan, 0])]
        return sieved(Source(columns, np.append(weights, [1e30, 0])), drop=True)
    if kind == "groups":
        return Groups([X], np.array([weights[::-1], weights]), groups=2)
    return Source([X], weights)


def draw_sample(kind, weights, count):
    sample = build_source(kind, weights).subsample(count)
    return [np.atleast_2d(array)[-1] for array in (sample.columns[0], sample.weights)]


@pytest.mark.parametrize("kind", ["plain", "filtered", "groups", "dask"])
def test_heavy_rows_are_always_drawn_and_light_rows_keep_their_total(kind):
    weights = np.ones(ROW_COUNT)
    weights[list(HEAVY_WEIGHTS)] = list(HEAVY_WEIGHTS.values())
    x, drawn = draw_sample(kind, weights, 1000)
    assert len(x) == 1000
    drawn = drawn * ROW_COUNT / 1000
    for index, weight in HEAVY_WEIGHTS.items():
        assert drawn[x == index] == pytest.approx([weight])
    assert drawn[~np.isin(x, list(HEAVY_WEIGHTS))].sum() == pytest.approx(ROW_COUNT - 3)


@pytest.mark.parametrize("kind", ["plain", "filtered", "groups", "dask"])
def test_the_sample_has_the_weighted_distribution(kind):
    weights = np.random.default_rng(0).lognormal(0, 3, ROW_COUNT) * np.exp(-X / 20_000)
    x, drawn = draw_sample(kind, weights, 1000)
    cdf = weights.cumsum() / weights.sum()
    assert drawn.cumsum() / drawn.sum() == pytest.approx(cdf[x.astype(int)], abs=0.003)


def test_extremes_are_appended_without_doubling_a_heavy_row():
    sample = Source([X], np.where(X == 0, 1e9, 1.0)).subsample(200, with_extremes=True)
    assert sample.columns[0].max() == X[-1]
    assert sample.size == pytest.approx((1e9 + ROW_COUNT) * 200 / ROW_COUNT, rel=1e-5)


@pytest.mark.parametrize("kind", ["plain", "groups", "dask"])
def test_a_variance_is_centred_on_the_weight(kind):
    x = np.append(np.random.default_rng(0).normal(size=20_000), 1e6 + 0.3)
    weights = np.append(np.ones(20_000), 1e15)
    deviations = x - x[-1]
    variance = np.average(deviations**2, weights=weights)
    expected = np.sqrt(variance - np.average(deviations, weights=weights) ** 2)
    normal = families.normal()
    if kind == "groups":
        fit = normal.fit_many(x[None], weights=weights[None])
    else:
        fit = normal.fit(da.from_array(x, 9000) if kind == "dask" else x, weights=weights)
    assert fit.estimates["sigma"] == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("row_count", [30, 500, 6000])
def test_the_search_finds_the_maximum_at_a_heavy_row(row_count):
    x = np.append(np.random.default_rng(0).standard_cauchy(row_count), [50, -120])
    weights = np.append(np.ones(row_count), [1.6 * row_count, 0.7 * row_count])
    lower_bound = weights @ stats.cauchy.logpdf(x, 50)
    cauchy, options = families.cauchy(), {"weights": weights, "known": {"sigma": 1}}
    assert cauchy.fit(x, **options).log_likelihood >= lower_bound
    assert cauchy.fit_many(x[None], **options).log_likelihood >= lower_bound
