"""Each family against scipy.stats: the same density, and the same maximum."""

from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

import symle
from symle import ModelError, families

# SciPy's distribution in terms of the family's parameters, and values to draw a sample at.
CASES = {
    "bernoulli": (stats.bernoulli, [0.3]),
    "beta": (stats.beta, [2, 3.5]),
    "beta_binomial": (lambda alpha, beta: stats.betabinom(12, alpha, beta), [2, 3]),
    "binomial": (lambda p: stats.binom(12, p), [0.3]),
    "cauchy": (stats.cauchy, [1, 2]),
    "chi_squared": (stats.chi2, [3.5]),
    "exponential": (lambda rate: stats.expon(scale=1 / rate), [2.5]),
    "gamma": (lambda alpha, rate: stats.gamma(alpha, scale=1 / rate), [2.5, 3]),
    "generalized_pareto": (lambda sigma, xi: stats.genpareto(xi, scale=sigma), [2, 0.2]),
    "geometric": (stats.geom, [0.3]),
    "gev": (lambda mu, sigma, xi: stats.genextreme(-xi, mu, sigma), [10, 2, 0.2]),
    "gompertz": (lambda a, b: stats.gompertz(b / a, scale=1 / a), [0.5, 0.1]),
    "gumbel": (stats.gumbel_r, [3, 2]),
    "half_normal": (lambda sigma: stats.halfnorm(scale=sigma), [2]),
    "inverse_gamma": (lambda alpha, beta: stats.invgamma(alpha, scale=beta), [3, 2]),
    "inverse_gaussian": (lambda mu, shape: stats.invgauss(mu / shape, scale=shape), [2, 3]),
    "laplace": (stats.laplace, [1, 2]),
    "log_logistic": (lambda k, scale: stats.fisk(k, scale=scale), [3, 2]),
    "logistic": (stats.logistic, [1, 2]),
    "lognormal": (lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)), [1, 0.5]),
    "negative_binomial": (stats.nbinom, [2.5, 0.3]),
    "normal": (stats.norm, [1, 2]),
    "pareto": (lambda alpha, m: stats.pareto(alpha, scale=m), [2.5, 3]),
    "poisson": (stats.poisson, [3.5]),
    "rayleigh": (lambda sigma: stats.rayleigh(scale=sigma), [2]),
    "student_t": (lambda mu, sigma, nu: stats.t(nu, mu, sigma), [1, 2, 3]),
    "uniform": (lambda a, b: stats.uniform(a, b - a), [1, 4]),
    "von_mises": (lambda mu, kappa: stats.vonmises(kappa, mu), [1, 2]),
    "weibull": (lambda k, scale: stats.weibull_min(k, scale=scale), [1.5, 20]),
    "zipf": (stats.zipf, [2.5]),
}


def log_density(name, theta, data):
    distribution = CASES[name][0](*theta)
    return (getattr(distribution, "logpmf", None) or distribution.logpdf)(data)


def sample(name):
    scipys, theta = CASES[name]
    return scipys(*theta).rvs(201, random_state=np.random.default_rng(1))


def known(name):
    return {"N": 12} if name in ("binomial", "beta_binomial") else {}


@pytest.mark.parametrize("name", CASES)
def test_density(name):
    model, theta, data = getattr(families, name)(), CASES[name][1], sample(name)[:4]
    density = model.density.subs(dict(zip(model.params, theta, strict=True)))
    density = density.subs(
        {
            sp.Symbol(key, integer=True, nonnegative=True): value
            for key, value in known(name).items()
        }
    )
    values = [float(density.subs(model.observed, value)) for value in data]
    assert values == pytest.approx(np.exp(log_density(name, theta, data)), rel=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_fit(name):
    data = sample(name)
    fit = getattr(families, name)(observed="hours").fit({"hours": data}, known=known(name))
    best = optimize.minimize(
        lambda theta: min(1e100, -log_density(name, theta, data).sum()),
        CASES[name][1],
        method="Nelder-Mead",
        options={"xatol": 1e-6, "fatol": 1e-6},
    ).x
    if name == "uniform":  # a simplex stalls at the corner
        best = np.cumsum(stats.uniform.fit(data))
    assert list(fit.estimates.values()) == pytest.approx(best, rel=1e-4)
    assert fit.log_likelihood == pytest.approx(log_density(name, best, data).sum(), abs=1e-3)


@pytest.mark.parametrize("centre", [0, 3.1, 3.2, 6])
def test_a_mean_direction_near_the_seam(centre):
    data = centre + stats.vonmises(3).rvs(50, random_state=np.random.default_rng(2))
    data = np.angle(np.exp(1j * data))
    direction = np.angle(np.exp(1j * data).sum())
    assert families.von_mises().fit(data).estimates["mu"] == pytest.approx(direction)


def test_every_family_is_tested_and_documented():
    page = (Path(__file__).parents[1] / "docs" / "families.md").read_text(encoding="utf-8")
    assert set(families.__all__) - {"categorical"} == set(CASES)
    assert all(f"| `{name}` |" in page for name in CASES)


def test_the_observed_may_not_take_a_parameters_name():
    with pytest.raises(ModelError, match="its own k"):
        families.weibull(observed="k")


def test_a_number_of_trials_is_whole():
    with pytest.raises(symle.ModelError, match="N"):
        families.binomial().fit([1, 2], known={"N": 3.5})
