"""A maximum is called global where a theorem says so, and nowhere else."""

import numpy as np
import pytest
import statsmodels.api as sm
import sympy as sp
from problems import estimates, likelihood, model
from scipy import optimize, stats

import symle

rng = np.random.default_rng(0)
CAUCHY = "1/(pi*s*(1 + ((x - m)/s)**2))"
STUDENT = "(1 + ((x - m)/s)**2/v)**(-(v + 1)/2)/s"
CENSORED = "(exp(-(x - m)**2/(2*s**2))/s)**d*erfc((x - m)/(s*sqrt(2)))**(1 - d)"
CLUSTERS = np.array([-0.02, -0.01, 0, 0.01, 0.02, 9.9, 9.95, 10, 10.05, 10.1])


def is_proved(fit):
    return "not proved to be global" not in str(fit)


def highest(log_likelihood, *starts):
    options = {"xatol": 1e-10, "fatol": 1e-13, "maxiter": 5000}
    runs = [
        optimize.minimize(lambda p: -log_likelihood(*p), s, method="Nelder-Mead", options=options)
        for s in starts
    ]
    return min(runs, key=lambda run: run.fun).x


@pytest.mark.parametrize("density", [CAUCHY, "s/(pi*(s**2 + (x - m)**2))"])
@pytest.mark.parametrize("x", [3 + rng.standard_cauchy(50), CLUSTERS[1:]], ids=["one", "two"])
def test_a_location_and_scale_with_heavy_tails(density, x):
    cauchy = model(density, "x:R", "m:R s:+")
    fit = cauchy.fit(x)
    expected = highest(lambda m, s: stats.cauchy.logpdf(x, m, s).sum(), [0, 1], [10, 1])
    assert is_proved(fit)
    assert "geodesics" in str(cauchy.derive())
    assert estimates(fit) == pytest.approx(expected, rel=1e-6)
    assert {type(value) for value in fit.estimates.values()} == {float}
    assert estimates(cauchy.fit_many(np.array([x, x])))[:, 0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("v", "proved"), [(0.4, False), (1.5, True)])
def test_tails_heavier_than_the_cauchys_can_give_two_maxima(v, proved):
    fit = model(STUDENT, "x:R", "m:R s:+", known="v:+").fit(CLUSTERS, known={"v": v})
    starts = [0, 0.1], [5, 5], [10, 0.1]
    expected = highest(lambda m, s: stats.t.logpdf(CLUSTERS, v, m, s).sum(), *starts)
    assert is_proved(fit) == proved
    assert estimates(fit) == pytest.approx(expected, abs=1e-6)


def test_so_can_a_ceiling_on_the_scale():
    x, m, s = sp.symbols("x m s", real=True)
    ranges = {m: sp.Reals, s: sp.Interval.Lopen(0, 1)}
    fit = symle.Model(s / (s**2 + (x - m) ** 2), x, ranges).fit(CLUSTERS)
    assert not is_proved(fit)
    assert fit.rivals


def test_so_can_a_null_that_fixes_the_scale():
    x, grid = np.array([-0.02, -0.01, 0, 0.01, 3, 4, 5, 6, 7, 8, 9]), np.linspace(-1, 10, 110_001)
    cauchy, null = model(CAUCHY, "x:R", "m:R s:+"), {"s": 0.1}
    best = highest(lambda m, s: stats.cauchy.logpdf(x, m, s).sum(), [4, 2])
    held = stats.cauchy.logpdf(x[:, None], grid, 0.1).sum(0).max()
    expected = pytest.approx(2 * (stats.cauchy.logpdf(x, *best).sum() - held), abs=1e-4)
    assert cauchy.fit(x).test(null).statistic == expected
    assert cauchy.fit_many(x[None]).test(null).statistic[0] == expected


@pytest.mark.parametrize("seed", [13, 16, 35, 49])
def test_an_interval_for_the_scale_ends_on_the_highest_branch(seed):
    r, grid = np.random.default_rng(seed), np.linspace(-1, 10, 22_001)
    x = np.append(0.02 * r.normal(size=4), r.uniform(3, 9, 6))
    top = stats.cauchy.logpdf(x, *highest(lambda *p: stats.cauchy.logpdf(x, *p).sum(), [3, 3]))
    for end in model(CAUCHY, "x:R", "m:R s:+").fit(x).interval("s"):
        held = stats.cauchy.logpdf(x[:, None], grid, end).sum(0).max()
        assert 2 * (top.sum() - held) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


def test_a_proof_that_needs_indicators_is_checked_on_the_rows():
    censored = model(CENSORED, "x:R", "m:R s:+", covariates="d:R")
    x, d = rng.normal(size=60), (rng.random(60) < 0.7).astype(float)
    odd = np.append(d[:-1], 2)

    def expected(d):
        def log_likelihood(m, s):
            return d @ stats.norm.logpdf(x, m, s) + (1 - d) @ stats.norm.logsf(x, m, s)

        return highest(log_likelihood, [0, 1])

    assert "for data that meet this in every row" in " ".join(str(censored.derive()).split())
    for events, proved in [(d, True), (odd, False)]:
        fit = censored.fit({"x": x, "d": events})
        assert is_proved(fit) == proved
        assert estimates(fit) == pytest.approx(expected(events), rel=1e-6)
    both = censored.fit_many({"x": np.array([x, x]), "d": np.array([d, odd])})
    assert estimates(both) == pytest.approx(np.transpose([expected(d), expected(odd)]), rel=1e-6)


def test_a_regression_with_a_dispersion():
    z = rng.normal(size=80)
    x = rng.gamma(3, np.exp(1 + z / 2) / 3)
    density = "(k/exp(a + b*z))**k*x**(k - 1)*exp(-k*x/exp(a + b*z))/gamma(k)"
    fit = model(density, "x:+", "a:R b:R k:+", covariates="z:R").fit({"x": x, "z": z})
    family = sm.families.Gamma(sm.families.links.Log())
    expected = sm.GLM(x, sm.add_constant(z), family).fit(tol=1e-14)
    assert is_proved(fit)
    assert estimates(fit)[:2] == pytest.approx(expected.params, rel=1e-6)


def test_a_complementary_log_log_regression():
    z = rng.normal(size=80)
    x = (rng.random(80) < 1 - np.exp(-np.exp(z))).astype(float)
    density = "(1 - exp(-exp(a + b*z)))**x*exp(-exp(a + b*z))**(1 - x)"
    fit = model(density, "x:N0", "a:R b:R", covariates="z:R").fit({"x": x, "z": z})
    family = sm.families.Binomial(sm.families.links.CLogLog())
    expected = sm.GLM(x, sm.add_constant(z), family).fit(tol=1e-14)
    assert is_proved(fit)
    assert estimates(fit) == pytest.approx(expected.params, rel=1e-6)


@pytest.mark.parametrize(
    ("density", "params", "proved"),
    [
        ("k*r*x**(k - 1)*exp(-r*x**k)", "k:+ r:+", True),
        ("exp(-(x/s)**k) - exp(-((x + 1)/s)**k)", "k:+ s:+", True),
        ("s/(s**2 + x**2)", "s:+", True),
        ("1/(1 + (x - m)**2)", "m:R", False),
        ("exp(-(x/s)**k) + exp(-((x + 1)/s)**k)", "k:+ s:+", False),
        ("1/(s*(1 + x*((x - m)/s)**2))", "m:R s:+", False),  # each row has a plane of its own
        ("k*exp(-k*(x - sin(m))**2)", "m:R k:+", False),
    ],
)
def test_what_the_derivation_claims(density, params, proved):
    text = " ".join(str(likelihood(density, "x:+", params).derive()).split())
    assert ("every local maximum is the global one" in text) == proved
