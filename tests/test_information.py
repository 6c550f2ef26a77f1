"""Information, bias and sampling distributions, against what the textbooks derive."""

import numpy as np
import pytest
import statsmodels.api as sm
import sympy as sp
from problems import GAMMA, LOGIT, NORMAL, POISSON, STUDENT, WEIBULL, evaluate, model
from scipy import special

import symle

VARIANCE = model("exp(-(x - mu)**2/(2*v))/sqrt(2*pi*v)", "x:R", "mu:R v:+")
UNIFORM = model("1/t", "x:0+", "t:+", "x <= t")
RATE = model("lam*exp(-lam*x)", "x:+", "lam:+")
COUNTS = model(POISSON, "x:N0", "lam:+")
SHAPE = model(GAMMA, "x:+", "alpha:+ lam:+")
THREE = "factorial(x1 + x2 + x3)/(factorial(x1)*factorial(x2)*factorial(x3))*p1**x1*p2**x2*p3**x3"
TABLE = model(
    THREE, "x1:N0 x2:N0 x3:N0", "p1:[0,1] p2:[0,1] p3:[0,1]", constraints=["Eq(p1 + p2 + p3, 1)"]
)
SAMPLE = np.random.default_rng(1).gamma(2.5, 2.0, 40)


def same(got, text):
    names = {s.name: s for s in got.free_symbols}
    difference = got - (sp.Matrix if got.is_Matrix else sp.S)(sp.sympify(text, names))
    return all(sp.simplify(e) == 0 for e in (difference if got.is_Matrix else [difference]))


@pytest.mark.parametrize(
    ("declared", "information"),
    [
        (COUNTS, "[[n/lam]]"),
        (VARIANCE, "[[n/v, 0], [0, n/(2*v**2)]]"),
        (SHAPE, "[[n*trigamma(alpha), -n/lam], [-n/lam, n*alpha/lam**2]]"),
        (model("exp(-(x - t)**2/(2*t**2))/(t*sqrt(2*pi))", "x:R", "t:+"), "[[3*n/t**2]]"),
        (model(WEIBULL, "x:+", "k:+ lam:+"), "[[n*(pi**2/6 + (1 - EulerGamma)**2)/k**2, n*(EulerGamma - 1)/lam], [n*(EulerGamma - 1)/lam, n*k**2/lam**2]]"),
    ],
)  # fmt: skip
def test_information_and_bound(declared, information):
    derivation = declared.derive()
    assert same(derivation.fisher_information, information)
    assert same(derivation.cramer_rao_bound.inv(), information)


@pytest.mark.parametrize(
    ("declared", "name", "bias", "variance"),
    [
        (VARIANCE, "v", "-v/n", "2*v**2*(n - 1)/n**2"),
        (UNIFORM, "t", "-t/(n + 1)", "n*t**2/((n + 1)**2*(n + 2))"),
        (RATE, "lam", "lam/(n - 1)", "n**2*lam**2/((n - 1)**2*(n - 2))"),
        (COUNTS, "lam", "0", "lam/n"),
    ],
)
def test_exact_bias_and_variance(declared, name, bias, variance):
    derivation = declared.derive()
    assert derivation.bias_is_exact[name]
    assert same(derivation.bias[name], bias)
    assert same(derivation.variance[name], variance)


def test_an_infinite_mean_is_no_formula():
    assert RATE.derive(size=1).bias == {}
    assert RATE.derive(size=2).variance == {}
    with pytest.raises(symle.ModelError, match="no mean"):
        _ = RATE.fit([2.0]).bias


def test_cox_snell_for_the_gamma_as_formula_and_number():
    fit, derivation = SHAPE.fit(SAMPLE), SHAPE.derive(size=40)
    a = fit.estimates["alpha"]
    one, two = special.polygamma([1, 2], a)
    expected = (a * one - a * a * two - 2) / (2 * 40 * (a * one - 1) ** 2)  # Bowman and Shenton
    assert not derivation.bias_is_exact["alpha"]
    assert float(derivation.bias["alpha"].subs(fit.estimates)) == pytest.approx(expected)
    assert fit.bias["alpha"] == pytest.approx(expected, rel=1e-7)
    assert fit.bias_corrected["alpha"] == pytest.approx(a - expected)
    assert "first order" in str(derivation.with_properties())
    assert "Cramér" not in str(derivation)


def test_a_fit_uses_the_exact_bias():
    assert UNIFORM.fit([1, 2, 4]).bias_corrected["t"] == pytest.approx(5)


def test_no_bound_without_regularity():
    derivation = UNIFORM.derive()
    assert derivation.fisher_information is derivation.cramer_rao_bound is None
    assert "regularity conditions fail" in " ".join(str(derivation.with_properties()).split())
    with pytest.raises(symle.ModelError, match="edge of the support"):
        _ = UNIFORM.fit([1, 2, 4]).fisher_information


def test_a_kernel_has_no_expectations():
    kernel = model("lam**x*exp(-2*lam)/factorial(x)", "x:N0", "lam:+")
    assert kernel.derive().fisher_information is None
    with pytest.raises(symle.ModelError, match="true density"):
        _ = kernel.fit([1, 2, 4]).fisher_information


def test_sampling_distributions():
    from sympy.stats import E, P, variance

    coin = model("p**x*(1 - p)**(1 - x)", "x:N0", "p:[0,1]", "x <= 1")
    share = coin.derive(size=4).sampling_distribution["p"]
    assert same(P(sp.Eq(share, sp.Rational(3, 4))), "4*p**3*(1 - p)")
    assert same(variance(VARIANCE.derive(size=5).sampling_distribution["mu"]), "v/5")
    assert same(E(COUNTS.derive(size=5).sampling_distribution["lam"]), "lam")


def test_moment_estimators():
    derivation, x = SHAPE.derive(), [1.0, 2.0, 6.0]
    got = evaluate(derivation.moment_estimators["alpha"], derivation.size, {"x": x})
    assert got == pytest.approx(np.mean(x) ** 2 / np.var(x))
    derivation = UNIFORM.derive()
    assert evaluate(derivation.moment_estimators["t"], derivation.size, {"x": x}) == 6


def test_moments_of_a_polynomial_density():
    derivation = model("(1 + a*x)/2", "x:R", "a:[-1,1]", "(x >= -1) & (x <= 1)").derive()
    got = evaluate(derivation.moment_estimators["a"], derivation.size, {"x": [0.1, 0.3]})
    assert got == pytest.approx(3 * 0.2)


def test_symbols_without_assumptions():
    coin = model("binomial(N, k)*p**k*(1 - p)**(N - k)", "k", "p", known="N").derive(size=1)
    assert same(coin.cramer_rao_bound, "[[p*(1 - p)/N]]")
    assert "Np̂ ∼ Binomial(N, p)" in str(coin.with_properties())


def test_bound_on_a_constraint():
    fit, p = TABLE.fit({"x1": 20, "x2": 30, "x3": 50}), np.array([0.2, 0.3, 0.5])
    assert fit.cramer_rao_bound == pytest.approx((np.diag(p) - np.outer(p, p)) / 100)
    assert same(TABLE.derive(size=1).cramer_rao_bound[0, 1], "-p1*p2/(x1 + x2 + x3)")


def test_numbers_where_there_is_no_formula():
    student = model(STUDENT, "x:R", "mu:R s:+ nu:+")
    fit = student.fit(np.random.default_rng(0).standard_t(3, 200))
    _, s, nu = fit.estimates.values()
    assert student.derive().fisher_information is None
    expected = [200 * (nu + 1) / (nu + 3) / s**2, 400 * nu / (nu + 3) / s**2]
    assert fit.fisher_information.diagonal()[:2] == pytest.approx(expected, rel=1e-8)


def test_sandwich_errors():
    rng = np.random.default_rng(2)
    z = rng.normal(size=150)
    x = (rng.random(150) < special.expit(z + z * z)).astype(int)
    fit = model(LOGIT, "x:N0", "a:R b:R", "x <= 1", "z:R").fit({"x": x, "z": z})
    peer = sm.Logit(x, sm.add_constant(z)).fit(disp=0, cov_type="HC0")
    assert list(fit.sandwich_se.values()) == pytest.approx(peer.bse)
    assert fit.cramer_rao_bound == pytest.approx(peer.normalized_cov_params)


def test_delta_method():
    normal = model(NORMAL, "x:R", "mu:R s:+")
    fit, (mu, s) = normal.fit(SAMPLE), normal.params
    ratio, got = SAMPLE.mean() / SAMPLE.std(), fit.estimate_of(mu / s)
    assert (got.value, got.se) == pytest.approx((ratio, np.sqrt((1 + ratio**2 / 2) / 40)))
