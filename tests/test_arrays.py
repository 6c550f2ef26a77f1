"""Models in vectors and matrices of symbolic dimension."""

import pickle

import numpy as np
import pytest
import sympy as sp
from problems import NORMAL, model
from scipy import optimize, special, stats

import symle

rng = np.random.default_rng(0)
m, k, d, j = sp.symbols("m k d j", integer=True, positive=True)
y, g = sp.Symbol("y", real=True), sp.Symbol("g", integer=True, positive=True)
v = sp.Symbol("v", positive=True)
x = sp.IndexedBase("x", shape=(m,))
z, beta = sp.MatrixSymbol("z", k, 1), sp.MatrixSymbol("beta", k, 1)
eta = (z.T * beta)[0, 0]


def over(kind, term):
    return kind(term, (j, 1, m))


def bell(mean):
    return sp.exp(-((y - mean) ** 2) / (2 * v)) / sp.sqrt(2 * sp.pi * v)


def words(derivation):
    return " ".join(str(derivation).split())


linear = symle.Model(bell(eta), y, [beta, v], covariates=[z])
poisson = symle.Model(sp.exp(eta * y - sp.exp(eta)) / sp.factorial(y), y, [beta], covariates=[z])


def test_the_multinomial_with_any_number_of_cells():
    p = sp.IndexedBase("p", shape=(m,))
    density = sp.factorial(over(sp.Sum, x[j])) * over(sp.Product, p[j] ** x[j] / sp.factorial(x[j]))
    cells = symle.Model(density, x, [p], constraints=[sp.Eq(over(sp.Sum, p[j]), 1)])
    derivation = cells.derive(size=1)
    assert "Lagrange" in words(derivation)
    assert "p̂ⱼ = xⱼ/Σxₖ" in words(derivation)
    assert derivation.estimator_of(p[2]).subs(m, 3).doit().subs(
        {a: a.indices[0] for a in derivation.estimator_of(p[2]).subs(m, 3).doit().atoms(sp.Indexed)}
    ) == sp.Rational(1, 3)
    for counts in ([342, 500, 187], [3, 0, 5, 1, 1]):
        fit, shares = cells.fit({"x": [counts]}), np.array(counts) / sum(counts)
        assert fit.estimates["p"] == pytest.approx(shares)
        assert fit.log_likelihood == pytest.approx(
            stats.multinomial.logpmf(counts, sum(counts), shares)
        )
        assert fit.method == "closed form"
    assert "0.3" in words(pickle.loads(pickle.dumps(fit)).derivation)


def test_group_means_with_a_common_variance():
    mu = sp.IndexedBase("mu", shape=(m,))
    groups = symle.Model(bell(mu[g]), y, [mu, v], covariates=[g])
    assert list(groups.derive().estimators) == [mu, v]
    data = {"g": np.repeat([1, 2, 3, 4], [3, 5, 2, 4]), "y": rng.normal(size=14)}
    means = np.array([data["y"][data["g"] == label].mean() for label in (1, 2, 3, 4)])
    fit = groups.fit(data)
    assert fit.estimates["mu"] == pytest.approx(means)
    assert fit.estimates["v"] == pytest.approx(np.mean((data["y"] - means[data["g"] - 1]) ** 2))
    assert fit.method == "closed form"
    with pytest.raises(symle.DataError, match="g = 0"):
        groups.fit(data | {"g": data["g"] - 1})


def test_the_dirichlet():
    a = sp.IndexedBase("a", shape=(m,), positive=True)
    density = sp.gamma(over(sp.Sum, a[j])) * over(sp.Product, x[j] ** (a[j] - 1) / sp.gamma(a[j]))
    dirichlet, rows = symle.Model(density, x, [a]), rng.dirichlet([2, 5, 0.7, 3], 80)
    assert "ψ(Σaₖ)" in words(dirichlet.derive())
    found = dirichlet.fit(rows).estimates["a"]
    assert special.psi(found) - special.psi(found.sum()) == pytest.approx(np.log(rows).mean(0))


def test_linear_regression():
    derivation = linear.derive()
    assert "β̂ = (ZᵀZ)⁻¹Zᵀy" in words(derivation)
    design, response = (
        np.column_stack([np.ones(9), rng.integers(9, size=(9, 2))]),
        rng.integers(9, size=9),
    )
    expected = np.linalg.lstsq(design, response)[0]
    formula = derivation.estimators["beta"].subs({derivation.size: 9, k: 3})
    values = {
        a: sp.Matrix((design if a.name == "Z" else response).astype(int))
        for a in formula.atoms(sp.MatrixSymbol)
    }
    assert np.array(formula.xreplace(values).doit(), float).ravel() == pytest.approx(expected)
    fit = linear.fit({"y": response, "z": design})
    assert fit.estimates["beta"] == pytest.approx(expected)
    assert fit.estimates["v"] == pytest.approx(np.mean((response - design @ expected) ** 2))
    assert fit.se["beta"] == pytest.approx(
        np.sqrt(fit.estimates["v"] * np.linalg.inv(design.T @ design).diagonal())
    )
    assert fit.method == "closed form"


def test_collinear_columns_keep_their_digits_and_equal_ones_are_refused():
    years = np.arange(1990, 2010)
    design, response = np.column_stack([years**0, years, years**2]), rng.integers(100, size=20)
    exact = sp.Matrix(design).solve_least_squares(sp.Matrix(response))
    found = linear.fit({"y": response, "z": design}).estimates["beta"]
    assert found == pytest.approx(np.array(exact, float).ravel(), rel=1e-9)
    with pytest.raises(symle.NoMaximumError, match="told apart"):
        linear.fit({"y": response, "z": np.column_stack([years**0, years, 2 * years])})


@pytest.mark.parametrize("width", [1, 2, 200])
def test_poisson_regression(width):
    design = rng.normal(size=(2000, width)) / np.sqrt(width)
    counts = rng.poisson(np.exp(design @ rng.normal(size=width)))
    fit = poisson.fit({"y": counts, "z": design})
    mean = np.exp(design @ fit.estimates["beta"])
    assert design.T @ (counts - mean) == pytest.approx(0, abs=1e-7)
    assert fit.cov == pytest.approx(np.linalg.inv(design.T * mean @ design), abs=1e-10)
    assert "Zᵀu" in words(poisson.derive()) and "−ZᵀWZ" in words(poisson.derive())


def test_two_predictors_of_fixed_lengths_by_substitution():
    u, gamma = sp.MatrixSymbol("u", 4, 1), sp.MatrixSymbol("gamma", 4, 1)
    changes = {"mu": eta, "s": sp.exp((gamma.T * u)[0, 0])}
    both = model(NORMAL, "x:R", "mu:R s:+").substitute(
        changes, params=[beta, gamma], covariates=[z, u]
    )
    data = {
        "z": rng.normal(size=(200, 3)),
        "u": rng.normal(size=(200, 4)),
        "x": rng.normal(size=200),
    }

    def cost(p):
        return -stats.norm.logpdf(data["x"], data["z"] @ p[:3], np.exp(data["u"] @ p[3:])).sum()

    fit = both.fit(data)
    found = np.concatenate([fit.estimates["beta"], fit.estimates["gamma"]])
    assert found == pytest.approx(optimize.minimize(cost, np.zeros(7)).x, abs=1e-5)
    hessian = optimize.approx_fprime(found, lambda p: optimize.approx_fprime(p, cost, 1e-5), 1e-5)
    assert np.linalg.inv(fit.cov) == pytest.approx(hessian, abs=0.1)


@pytest.mark.parametrize("size", [d, 3])
def test_the_multivariate_normal(size):
    row, mu, sigma = (
        sp.MatrixSymbol(name, size, side) for name, side in (("x", 1), ("mu", 1), ("Sigma", size))
    )
    form = ((row - mu).T * sigma.inv() * (row - mu))[0, 0]
    density = sp.exp(-form / 2) / sp.sqrt((2 * sp.pi) ** size * sp.Determinant(sigma))
    normal, rows = (
        symle.Model(density, row, [mu, sigma]),
        rng.normal(size=(40, 3)) @ rng.normal(size=(3, 3)),
    )
    assert list(normal.derive().estimators) == [mu, sigma]
    fit, scatter = normal.fit(rows), np.cov(rows.T, ddof=0)
    assert fit.method == "closed form"
    assert fit.log_likelihood == pytest.approx(
        stats.multivariate_normal.logpdf(rows, rows.mean(0), scatter).sum()
    )
    variances = (scatter**2 + np.outer(scatter.diagonal(), scatter.diagonal())) / 40
    assert fit.se["Sigma"] == pytest.approx(np.sqrt(variances))
    for found in (fit, normal.fit(rows, method="newton", start={"Sigma": np.eye(3)})):
        assert found.estimates["mu"] == pytest.approx(rows.mean(0))
        assert found.estimates["Sigma"] == pytest.approx(scatter)
    with pytest.raises(symle.NoMaximumError, match="subspace"):
        normal.fit(rows[:3])
