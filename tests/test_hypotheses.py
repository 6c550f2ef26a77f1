"""Tests and comparisons, against textbook statistics and exact null distributions."""

import math

import numpy as np
import pytest
from problems import GEV, NORMAL, POISSON, WEIBULL, model
from scipy import stats

import symle
from symle import compare

COUNTS = model(POISSON, "x:N0", "lam:+")
GAUSS = model(NORMAL, "x:R", "mu:R s:+")
RATE = model("r*exp(-r*x)", "x:+", "r:+")
X = np.random.default_rng(5).weibull(1.4, 40) * 3


def test_the_three_statistics():
    fit = COUNTS.fit([2, 5, 3, 6])
    expected = {"lr": 8 * (4 * math.log(4 / 3) - 1), "wald": 4 / 4, "score": 4 / 3}
    for method, statistic in expected.items():
        p = stats.chi2.sf(statistic, 1)
        assert fit.test({"lam": 3}, method) == pytest.approx((statistic, 1, p, math.log(p)))


def test_the_log_of_a_tiny_pvalue():
    test = GAUSS.fit([math.sqrt(1500)], known={"s": 1}).test({"mu": 0})
    assert test.log_pvalue == pytest.approx(math.log(2) + stats.norm.logsf(math.sqrt(1500)))


def test_gev_against_a_separate_gumbel_fit():
    x = stats.genextreme.rvs(0.1, 4, 0.2, 65, random_state=1)
    fit = model(GEV, "x:R", "mu:R s:+ xi:(-1,oo)", "1 + xi*(x - mu)/s > 0").fit(x)
    statistic = 2 * (fit.log_likelihood - stats.gumbel_r.logpdf(x, *stats.gumbel_r.fit(x)).sum())
    assert fit.test({"xi": 0})[:3] == pytest.approx((statistic, 1, stats.chi2.sf(statistic, 1)))
    gumbel = model("exp(-(x - mu)/s - exp(-(x - mu)/s))/s", "x:R", "mu:R s:+").fit(x)
    assert compare(gumbel, fit).tests["1", "2"].statistic == pytest.approx(statistic)


def test_a_null_on_a_bound_is_simulated():
    fit = model(NORMAL, "x:R", "mu:0+ s:+").fit([0.2, 1.0, 0.9, 0.7], known={"s": 1})
    assert fit.test({"mu": 0}).pvalue == pytest.approx(
        stats.norm.sf(1.4), abs=0.025
    )  # half of χ²'s
    with pytest.raises(symle.ModelError, match="on a bound"):
        fit.test({"mu": 0}, "wald")


def test_an_edge_is_simulated():
    fit = model("1/t", "x:0+", "t:+", "x <= t").fit([0.1, 0.3, 0.6, 0.5, 0.2])
    assert fit.test({"t": 1}).pvalue == pytest.approx(0.6**5, abs=0.025)
    assert fit.test({"t": 0.5}).pvalue == 0


def test_an_absent_component_is_simulated():
    mixed = model(
        "((1 - w)*exp(-x**2/2) + w*exp(-(x - m)**2/2))/sqrt(2*pi)", "x:R", "w:[0,1] m:[1,6]"
    )
    x = np.random.default_rng(0).normal(size=40) + 4 * (np.arange(40) < 10)
    test = mixed.fit(x).test({"w": 0}, replicates=19)
    assert type(test).__name__ == "SimulatedTest"
    assert 0.05 <= test.pvalue < 0.11  # the least that so few samples can give


def test_a_weight_at_an_open_end():
    inflated = model(
        "w*Piecewise((1, Eq(x, 0)), (0, True)) + (1 - w)*exp(-lam)*lam**x/factorial(x)",
        "x:N0",
        "w:(0,1) lam:+",
    )
    x = np.repeat([0, 1, 2, 3, 4], [14, 10, 9, 5, 2])
    fit = inflated.fit(x)
    test = fit.test({"w": 0}, replicates=39)
    assert type(test).__name__ == "SimulatedTest"
    assert test.statistic == pytest.approx(
        2 * (fit.log_likelihood - stats.poisson.logpmf(x, x.mean()).sum())
    )
    with pytest.raises(symle.ModelError, match="outside its range"):
        GAUSS.fit(X).test({"s": 0})


def test_a_null_outside_the_model():
    with pytest.raises(symle.ModelError, match="outside its range"):
        COUNTS.fit([1, 2]).test({"lam": -1})


def test_hardy_weinberg():
    cells = "((1 - t)**2)**a*(2*t*(1 - t))**b*(t**2)**c"
    density = f"factorial(a + b + c)/(factorial(a)*factorial(b)*factorial(c))*{cells}"
    fit = model(density, "a:N0 b:N0 c:N0", "t:[0,1]").fit({"a": 342, "b": 500, "c": 187})
    expected = 1029 * stats.binom.pmf([0, 1, 2], 2, 874 / 2058)
    statistic, pvalue = stats.chisquare([342, 500, 187], expected, ddof=1)
    assert fit.goodness_of_fit()[:3] == pytest.approx((statistic, 1, pvalue))
    genes = model("binomial(2, x)*t**x*(1 - t)**(2 - x)", "x:N0", "t:[0,1]")
    by_weights = genes.fit([0, 1, 2], weights=[342, 500, 187]).goodness_of_fit()
    assert by_weights[:3] == pytest.approx((statistic, 1, pvalue))


def test_goodness_of_fit_allows_for_the_estimates():
    from statsmodels.stats.diagnostic import normal_ad

    x = np.random.default_rng(8).gamma(9, size=60)
    test, u = GAUSS.fit(x).goodness_of_fit(), np.sort(stats.norm.cdf(x, x.mean(), x.std()))
    statistic = -60 - np.mean((2 * np.arange(60) + 1) * np.log(u * (1 - u[::-1])))
    assert test.statistic == pytest.approx(statistic)
    assert test.pvalue == pytest.approx(normal_ad(x)[1], rel=0.3, abs=0.01)


def test_overdispersed_counts_fit_badly():
    x = np.random.default_rng(0).negative_binomial(1, 0.2, 150)
    assert COUNTS.fit(x).goodness_of_fit(replicates=99).pvalue == pytest.approx(0.01)


def test_comparison():
    small, large, other = RATE.fit(X), model(WEIBULL, "x:+", "k:+ lam:+").fit(X), GAUSS.fit(X)
    table = compare(exponential=small, weibull=large, normal=other)
    height = -40 * (1 + math.log(X.mean()))
    assert (table.aic[0], table.bic[0]) == pytest.approx(
        (2 - 2 * height, math.log(40) - 2 * height)
    )
    assert list(table.tests) == [("exponential", "weibull")]
    assert table.tests["exponential", "weibull"][:2] == pytest.approx(
        (2 * (large.log_likelihood - height), 1)
    )
    assert "exponential is nested in weibull" in str(table)
    with pytest.raises(symle.DataError, match="same observations"):
        compare(small, RATE.fit(X[1:]))
