"""Offsets, circles and limits: an error is right to 1%, and a divergence is no estimate."""

import numpy as np
import pytest
import statsmodels.api as sm
import sympy as sp
from problems import estimates
from scipy import stats

import symle
from symle import Model, families

rng = np.random.default_rng(0)
ELAPSED = np.round(rng.normal(size=120) * 2**10) / 2**10
OFFSETS = [2024, 2.46e6, 1.7e9]


@pytest.mark.parametrize("offset", OFFSETS)
def test_logistic_regression_on_an_offset_covariate(offset):
    x = (np.random.default_rng(1).random(120) < stats.logistic.cdf(ELAPSED)) * 1
    expected = sm.Logit(x, sm.add_constant(ELAPSED)).fit(disp=0)
    robust = sm.Logit(x, sm.add_constant(ELAPSED)).fit(disp=0, cov_type="HC0")
    model = families.bernoulli().substitute(
        {"p": "1/(1 + exp(-a - b t))"}, params="a b", covariates="t"
    )
    fit = model.fit({"x": x, "t": offset + ELAPSED})
    assert fit.estimates["b"] == pytest.approx(expected.params[1], rel=1e-4)
    assert [fit.se["b"], fit.sandwich_se["b"]] == pytest.approx(
        [expected.bse[1], robust.bse[1]], rel=2e-3
    )
    assert fit.cramer_rao_bound[1, 1] == pytest.approx(expected.bse[1] ** 2, rel=2e-3)
    assert fit.test({"b": 0}).statistic == pytest.approx(expected.llr, rel=1e-4)
    a, b = sp.symbols("a b")
    assert fit.estimate_of(a + b * offset).se == pytest.approx(expected.bse[0], rel=2e-3)
    p = stats.logistic.cdf(expected.params[0])
    assert fit.density(1, at={"t": offset}).se == pytest.approx(
        p * (1 - p) * expected.bse[0], rel=5e-3
    )
    batch = model.fit_many({"x": np.array([x, x]), "t": offset + ELAPSED})
    assert batch.se["b"] == pytest.approx([expected.bse[1]] * 2, rel=2e-3)


def test_cubic_in_calendar_years():
    year, k = np.arange(2005.0, 2025).repeat(3), sp.Symbol("k", integer=True)
    x = np.random.default_rng(2).poisson(np.exp(2 + (year - 2015) / 15))
    expected = sm.Poisson(x, np.vander(year - 2015, 4)).fit(disp=0)
    z, beta = sp.MatrixSymbol("z", k, 1), sp.MatrixSymbol("beta", k, 1)
    model = families.poisson().substitute(
        {"lambda": sp.exp((z.T * beta)[0, 0])}, params=[beta], covariates=[z]
    )
    fit = model.fit({"x": x, "z": np.vander(year, 4)})
    assert fit.log_likelihood == pytest.approx(expected.llf, abs=1e-4)
    assert fit.se["beta"][0] == pytest.approx(expected.bse[0], rel=1e-2)


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_interval_of_an_angle_turns_with_the_data(method):
    angles = stats.vonmises.rvs(4, size=20, random_state=3)
    centred = families.von_mises().fit(angles)
    turn = 3.1 - centred.estimates["mu"]
    turned = families.von_mises().fit(np.angle(np.exp(1j * (angles + turn))))
    expected = np.add(centred.interval("mu", method=method), turn)
    assert turned.interval("mu", method=method) == pytest.approx(expected, abs=1e-6)
    distance = (2 * np.pi - 6.2) / turned.se["mu"]
    assert turned.test({"mu": -3.1}, method="wald").statistic == pytest.approx(distance**2)


def test_diverging_integer_is_not_an_estimate():
    model = Model("C(N, x) p^x (1-p)^(N-x)", "x", "N in naturals, 0 < p < 1")
    with pytest.raises(symle.NoMaximumError, match="N → ∞"):
        model.fit([310, 520, 405, 280])


def test_wald_interval_of_a_probability_stays_below_one():
    fit = families.poisson().fit([0] * 19 + [1])
    low, high = fit.density(0).interval(method="wald")
    logit, error = -np.log(np.expm1(0.05)), 0.05 / -np.expm1(-0.05)
    assert [low, high] == pytest.approx(
        stats.logistic.cdf(logit + np.array([-1, 1]) * 1.959964 * error), rel=1e-4
    )


def test_anderson_darling_counts_a_far_tail():
    x = np.sort(np.append(np.random.default_rng(0).exponential(size=300), 90))
    logs = stats.expon.logcdf(x, scale=x.mean()) + stats.expon.logsf(x, scale=x.mean())[::-1]
    expected = -len(x) - np.mean((2 * np.arange(len(x)) + 1) * logs)
    assert families.exponential().fit(x).goodness_of_fit(replicates=9).statistic == pytest.approx(
        expected
    )


@pytest.mark.parametrize("is_integer", [False, True])
def test_change_point_among_many_rows(is_integer):
    count = 2500
    x = np.random.default_rng(8).poisson(np.where(np.arange(count) < 1700, 3, 3.15))
    before, sizes = np.cumsum(x)[:-1], np.arange(1, count)
    profile = sum(
        s * np.log(s.clip(1) / n) for s, n in [(before, sizes), (x.sum() - before, count - sizes)]
    )
    params = "a > 0, b > 0, " + ("t in {1, 2, ..., 2499}" if is_integer else "t")
    model = Model("(a^x exp(-a) if z < t else b^x exp(-b))/x!", "x", params, covariates="z")
    assert (
        np.ceil(model.fit({"x": x, "z": np.arange(count)}).estimates["t"])
        == sizes[profile.argmax()]
    )


def test_rare_narrow_component_is_found():
    generator = np.random.default_rng(5)
    x = generator.permutation(
        np.append(generator.normal(10, 2, 30_000), generator.normal(7, 0.01, 120))
    )
    fit = symle.mixture([families.normal()] * 2).fit(x)
    assert estimates(fit) == pytest.approx([120 / 30_120, 7, 0.01, 10, 2], rel=0.25)


@pytest.mark.parametrize(("count", "centre"), [(100, 6.0), (40, -5.0), (300, 9.0)])
def test_rare_component_in_adjacent_rows_is_found(count, centre):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(size=100_000), rng.normal(centre, 0.2, count)])
    w = count / len(x)
    at_truth = np.log((1 - w) * stats.norm.pdf(x) + w * stats.norm.pdf(x, centre, 0.2)).sum()
    assert symle.mixture([families.normal()] * 2).fit(x).log_likelihood >= at_truth
