"""Intervals, against profiles that are known in closed form or maximised by SciPy."""

import math

import numpy as np
import pytest
import sympy as sp
from problems import NORMAL, POISSON, STUDENT, WEIBULL, model
from scipy import optimize, stats

import symle

CUT = stats.chi2.ppf(0.95, 1) / 2
COIN = model("binomial(N, x)*p**x*(1 - p)**(N - x)", "x:N0", "p:[0,1]", known="N:N")
GAUSS = model(NORMAL, "x:R", "mu:R s:+")
LIFE = model(WEIBULL, "x:+", "k:+ lam:+")
UNIFORM = model("1/t", "x:0+", "t:+", "x <= t")
X = np.random.default_rng(3).weibull(1.7, 30) * 5


def drop(fit, log_likelihood, bounds):
    options = {"xatol": 1e-10}
    best = optimize.minimize_scalar(lambda v: -log_likelihood(v), bounds=bounds, options=options)
    return fit.log_likelihood + best.fun


@pytest.mark.parametrize("offset", [0, 1e8])
def test_normal_mean(offset):
    half = X.std() * math.sqrt(math.expm1(2 * CUT / 30))
    ends = np.array(GAUSS.fit(X + offset).interval("mu")) - offset
    assert ends == pytest.approx(X.mean() + np.array([-half, half]))


def test_wald():
    ends = stats.norm.interval(0.9, X.mean(), X.std() / math.sqrt(30))
    assert GAUSS.fit(X).interval("mu", 0.9, "wald") == pytest.approx(ends)


def test_an_estimate_on_a_bound_and_infinite_odds():
    fit, (p,) = COIN.fit([10], known={"N": 10}), COIN.params
    low = math.exp(-CUT / 10)
    assert fit.interval(p) == pytest.approx((low, 1))
    assert fit.interval(p / (1 - p)) == pytest.approx((low / (1 - low), math.inf))
    assert model(POISSON, "x:N0", "lam:0+").fit([0] * 5).interval("lam") == pytest.approx(
        (0, CUT / 5)
    )
    with pytest.raises(symle.ModelError, match="no Wald"):
        fit.interval(p, method="wald")


def test_a_function_that_turns_inside_the_interval():
    fit, (p,) = COIN.fit([6], known={"N": 10}), COIN.params
    high = fit.interval(p)[1]
    assert fit.interval(p * (1 - p)) == pytest.approx((high * (1 - high), 0.25))


def test_a_profile_that_never_falls_far_enough():
    x = stats.t.ppf((np.arange(60) + 0.5) / 60, 5)
    fit = model(STUDENT, "x:R", "mu:R s:+ nu:+").fit(x)
    assert fit.log_likelihood - stats.norm.logpdf(x, x.mean(), x.std()).sum() < CUT
    low, high = fit.interval("nu")
    assert high == math.inf
    at_low = stats.t.logpdf(x, *stats.t.fit(x, fdf=low)).sum()
    assert fit.log_likelihood - at_low == pytest.approx(CUT, abs=1e-5)


def test_an_expression_of_several_parameters():
    fit, (mu, s) = GAUSS.fit(X), GAUSS.params
    for end in fit.interval(s / mu):
        fall = drop(fit, lambda m, c=end: stats.norm.logpdf(X, m, c * m).sum(), (1, 10))
        assert fall == pytest.approx(CUT)


def test_an_expression_that_reaches_the_end_of_its_range():
    pair = model("exp(-(x - a)**2/2 - (y - b)**2/2)/(2*pi)", "x:R y:R", "a:R b:R")
    a, b = pair.params
    ends = pair.fit({"x": 0.3, "y": 0.4}).interval(a**2 + b**2)
    assert ends == pytest.approx((0, (0.5 + math.sqrt(2 * CUT)) ** 2), abs=1e-8)


def test_b10_life_of_censored_data():
    seen, t, d = X < 6, np.minimum(X, 6), sp.Symbol("d")
    fit = LIFE.censored(event=d).fit({"x": t, "d": seen})
    (k, lam), b10, h = fit.estimates.values(), fit.quantile(0.1), -math.log(0.9)
    assert b10.value == pytest.approx(lam * h ** (1 / k), rel=1e-9)
    slopes = b10.value * np.array([-math.log(h) / k**2, 1 / lam])
    assert b10.se == pytest.approx(math.sqrt(slopes @ fit.cov @ slopes))

    def height(k, life):
        law = stats.weibull_min(k, scale=life / h ** (1 / k))
        return np.where(seen, law.logpdf(t), law.logsf(t)).sum()

    for end in b10.interval():
        assert drop(fit, lambda k, c=end: height(k, c), (0.3, 6)) == pytest.approx(CUT, abs=1e-5)
    # The same constraint, read the other way.
    assert fit.cdf(b10.interval()[0]).interval()[1] == pytest.approx(0.1, rel=1e-5)


def test_on_a_constraint():
    table = model("p**x*q**y*r**z", "x:N0 y:N0 z:N0", "p:[0,1] q:[0,1] r:[0,1]", constraints=["Eq(p + q + r, 1)"])  # fmt: skip
    fit = table.fit({"x": 3, "y": 0, "z": 5})
    assert fit.interval("q") == pytest.approx((0, -math.expm1(-CUT / 8)))
    for end in fit.interval("p"):
        fall = stats.binom.logpmf(3, 8, 3 / 8) - stats.binom.logpmf(3, 8, end)
        assert fall == pytest.approx(CUT)


def test_at_a_kink():
    fit = model("exp(-Abs(x - m)/b)/(2*b)", "x:R", "m:R b:+").fit(X)
    for end in fit.interval("m"):
        ratio = np.abs(X - end).sum() / np.abs(X - np.median(X)).sum()
        assert 30 * math.log(ratio) == pytest.approx(CUT)


def test_an_edge_has_its_own_cut_off():
    low, high = UNIFORM.fit(X).interval("t")
    assert low == pytest.approx(X.max(), rel=1e-9)
    assert (X.max() / high) ** 30 == pytest.approx(0.05, abs=0.01)  # χ² would give 0.147


def test_an_integer_parameter():
    fit = model("binomial(N, x)/2**N", "x:N0", "N:N").fit([9, 12, 10])
    sizes = np.arange(12, 80)
    heights = stats.binom.logpmf([[9], [12], [10]], sizes, 0.5).sum(0)
    assert fit.interval("N") == tuple(sizes[heights >= heights.max() - CUT][[0, -1]])


def test_bad_arguments():
    fit = GAUSS.fit(X)
    with pytest.raises(ValueError, match="level"):
        fit.interval("mu", 95)
    with pytest.raises(ValueError, match="method"):
        fit.interval("mu", method="exact")
    with pytest.raises(symle.ModelError, match="neither"):
        fit.interval("nu")
