"""The fitted distribution, draws from it and the bootstrap, against SciPy's distributions."""

import numpy as np
import pytest
import sympy as sp
from problems import GAMMA, GEV, NORMAL, POISSON, TWO_NORMALS, WEIBULL, model
from scipy import stats

import symle

GAUSS = model(NORMAL, "x:R", "mu:R s:+")
UNIFORM = model("1/t", "x:0+", "t:+", "x <= t")
X = np.random.default_rng(6).normal(3, 2, 50)
CASES = [
    (GAUSS, stats.norm(1e6, 1e-2), lambda mu, s: stats.norm(mu, s)),
    (model(GAMMA, "x:+", "alpha:+ lam:+"), stats.gamma(0.2, scale=1e-7), lambda a, lam: stats.gamma(a, scale=1 / lam)),
    (model("s/(pi*(s**2 + (x - m)**2))", "x:R", "m:R s:+"), stats.cauchy(), stats.cauchy),
    (model(GEV, "x:R", "mu:R s:+ xi:(-1,oo)", "1 + xi*(x - mu)/s > 0"), stats.genextreme(0.2), lambda mu, s, xi: stats.genextreme(-xi, mu, s)),
    (model("x**(a - 1)*(1 - x)**(b - 1)/beta(a, b)", "x:+", "a:+ b:+", "x < 1"), stats.beta(0.5, 2), stats.beta),
    (model("exp(-Abs(x - m)/b)/(2*b)", "x:R", "m:R b:+"), stats.laplace(), stats.laplace),
    (UNIFORM, stats.uniform(), lambda t: stats.uniform(0, t)),
    (model(POISSON, "x:N0", "lam:+"), stats.poisson(5000), stats.poisson),
]  # fmt: skip


@pytest.mark.parametrize(("declared", "truth", "peer"), CASES)
def test_the_fitted_distribution(declared, truth, peer):
    fit = declared.fit(truth.rvs(100, random_state=0))
    law, q = peer(*fit.estimates.values()), np.array([1e-6, 0.1, 0.5, 0.99])
    x = law.ppf(q)
    assert fit.quantile(q).value == pytest.approx(x, rel=1e-6, abs=0)
    assert fit.cdf(x).value == pytest.approx(law.cdf(x), rel=1e-6)
    assert fit.density(x).value == pytest.approx((law.pmf if hasattr(law, "pmf") else law.pdf)(x))
    assert stats.kstest(fit.sample(2000, rng=1), law.cdf).pvalue > 0.01


def test_a_far_tail():
    assert GAUSS.fit([-1, 1]).survival(12).value == pytest.approx(
        stats.norm.sf(12), rel=1e-8, abs=0
    )


def test_covariates():
    line = model(
        "exp(-(x - a - b*z)**2/(2*s**2))/(s*sqrt(2*pi))", "x:R", "a:R b:R s:+", covariates="z:R"
    )
    z = np.arange(50.0) % 20
    fit = line.fit({"x": X + 1000 * z, "z": z})
    a, b, s = fit.estimates.values()
    assert fit.quantile(0.9, at={"z": 500}).value == pytest.approx(
        stats.norm.ppf(0.9, a + 500 * b, s), abs=1e-6
    )
    new = fit.sample(rng=0)
    assert np.array_equal(new["z"], z)
    assert stats.kstest((new["x"] - a - b * z) / s, "norm").pvalue > 0.01
    with pytest.raises(symle.ModelError, match="covariates"):
        fit.cdf(1)


def test_draws_from_a_mixture_with_no_data():
    mixed = model(TWO_NORMALS, "x:R", "w:(0,1) m1:R s1:+ m2:R s2:+")
    x = mixed.sample({"w": 0.3, "m1": -5, "s1": 1, "m2": 9, "s2": 2}, 2000, rng=0)
    assert (
        stats.kstest(
            x, lambda v: 0.3 * stats.norm.cdf(v, -5) + 0.7 * stats.norm.cdf(v, 9, 2)
        ).pvalue
        > 0.01
    )


def test_draws_of_a_pair():
    pair = model(
        "exp(-(x**2 - 2*r*x*y + y**2)/(2*(1 - r**2)))/(2*pi*sqrt(1 - r**2))", "x:R y:R", "r:(-1,1)"
    )
    drawn = pair.sample({"r": 0.6}, 1000, rng=0)
    assert stats.kstest(drawn["x"], "norm").pvalue > 0.01
    assert stats.kstest((drawn["y"] - 0.6 * drawn["x"]) / 0.8, "norm").pvalue > 0.01


def test_a_seed_repeats_the_draws():
    fit = GAUSS.fit(X)
    assert np.array_equal(fit.sample(5, rng=3), fit.sample(5, rng=np.random.default_rng(3)))


@pytest.mark.parametrize("parametric", [False, True])
def test_bootstrap_of_a_mean(parametric):
    result, error = GAUSS.fit(X).bootstrap(parametric=parametric, rng=0), X.std() / np.sqrt(50)
    assert result.se["mu"] == pytest.approx(error, rel=0.05)
    assert result.interval("mu") == pytest.approx(
        stats.norm.interval(0.95, X.mean(), error), abs=error / 5
    )


def test_bootstrap_of_frequencies():
    fit = model(POISSON, "x:N0", "lam:+").fit([0, 1, 4], weights=[50, 30, 20])
    error = np.repeat([0, 1, 4], [50, 30, 20]).std() / 10
    assert fit.bootstrap(rng=0).se["lam"] == pytest.approx(error, rel=0.05)


def test_a_sampling_distribution_at_another_size():
    refits = GAUSS.fit(X).bootstrap(parametric=True, size=5, rng=0).estimates["s"]
    assert stats.kstest(5 * refits**2 / X.var(), stats.chi2(4).cdf).pvalue > 0.01


def test_at_an_edge_only_the_parametric_bootstrap_is_valid():
    fit = UNIFORM.fit(np.linspace(0, 1, 40))
    with pytest.raises(symle.ModelError, match="edge of the support"):
        fit.bootstrap()
    reflected = 2 - np.array([0.975, 0.025]) ** (1 / 40)
    assert fit.interval("t", method="bootstrap") == pytest.approx(reflected, abs=0.01)


def test_censored_data_can_be_resampled_and_not_simulated():
    t = np.random.default_rng(0).weibull(2, 80)
    censored = model(WEIBULL, "x:+", "k:+ lam:+").censored(event=sp.Symbol("d"))
    fit = censored.fit({"x": np.minimum(t, 1.2), "d": t < 1.2})
    assert fit.bootstrap(300, rng=0).se["lam"] == pytest.approx(fit.se["lam"], rel=0.2)
    for refused in (fit.sample, fit.goodness_of_fit, lambda: fit.bootstrap(parametric=True)):
        with pytest.raises(symle.ModelError, match="came to be censored"):
            refused()


def test_a_kernel_is_not_sampled():
    with pytest.raises(symle.ModelError, match=r"adds up to 2\.5066"):
        model("exp(-(x - mu)**2/2)", "x:R", "mu:R").fit(X).sample(3)
