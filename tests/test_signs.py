"""A proved sign, and each step in expanding a logarithm, rests on a premise that holds."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from problems import NORMAL, errors, estimates, model
from scipy import optimize, special, stats
from signs import check_case

import symle
from symle.algebra.facts import Facts
from symle.algebra.spans import Span

a, b, t = sp.symbols("a b t", real=True)
k = sp.Symbol("k", integer=True)
INF = np.inf


def test_generated_ranges_and_logarithms():
    results = [check_case(seed) for seed in range(100)]
    assert [message for outcome, message in results if outcome == "wrong"] == []
    assert sum(outcome == "signed" for outcome, _ in results) > 15


@pytest.mark.parametrize(
    ("expr", "low", "high", "direction"),
    [
        (sp.gamma(a), 0, INF, 1),
        (sp.gamma(a), -1, 0, -1),
        (sp.gamma(a), -2, -1, 1),
        (sp.gamma(a), -1, 1, 0),
        (sp.beta(a, sp.S.Half), -1, 0, 0),
        (sp.zeta(a), 1, INF, 1),
        (sp.zeta(a), 0, 1, -1),
        (sp.zeta(a), 0, INF, 0),
        (sp.binomial(a, k), 0, 1, 0),
        (sp.binomial(a + k - 1, k), 0, INF, 1),
        (sp.besseli(1, a), -1, 1, 0),
        (sp.besseli(2, a), -1, 1, 1),
        (sp.lowergamma(a, b**2), -1, 1, 0),
        (sp.Integral(sp.exp(-(t**4)), (t, 0, a)), -1, 1, 0),
        (sp.Integral(sp.exp(-(t**4)), (t, 0, a)), -1, 0, -1),
        (sp.Integral(t, (t, 0, a)), 0, 1, 1),
        (sp.Integral(sp.sin(t), (t, 0, a)), 0, 9, 0),
        (a ** (2 * k), -1, 1, 1),
        (a**k, -1, 1, 0),
        (1 - sp.erf(a), 10, 20, 1),
        (sp.log(1 + a), 0, 1e-20, 1),
        (sp.exp(-a), 800, 900, 1),
    ],
    ids=str,
)
def test_sign_follows_from_arguments(expr, low, high, direction):
    span = Facts({a: Span(low, high), k: Span(0, INF, False)}).span(expr)
    assert span.direction == direction and span.low < span.high


def test_even_power_accepts_negative_base():
    z, x = np.arange(9.0), np.array([16, 9, 3, 1, 0, 1, 5, 8, 17])
    poisson = model(
        "exp(-(a + b*z)**2)*(a + b*z)**(2*x)/factorial(x)", "x:N0", "a:R b:R", None, "z:R"
    )
    expected = stats.poisson.logpmf(x, (4.1 - z) ** 2).sum()
    assert poisson.log_likelihood({"x": x, "z": z})([4.1, -1]) == pytest.approx(expected)


def test_even_power_leaves_range_unchanged():
    cells = model("(1 - p)**(2*x)*(p*(2 - p))**(1 - x)", "x:N0", "p:[0,1]", "x <= 1")
    assert estimates(cells.fit([1] * 9 + [0] * 16)) == pytest.approx([0.4])


def test_binomial_with_negative_top():
    x = np.array([2, 0, 7, 1, 9, 4])
    signed = model("binomial(-r, x)*p**r*(p - 1)**x", "x:N0", "r:+ p:(0,1)")
    assert signed.log_likelihood(x)([2, 0.3]) == pytest.approx(stats.nbinom.logpmf(x, 2, 0.3).sum())
    r, p = estimates(signed.fit(x))
    assert r * (1 - p) / p == pytest.approx(x.mean())


@pytest.mark.parametrize(
    "density", ["-gamma(x - a)/(gamma(-a)*factorial(x))", "(-1)**(x + 1)*binomial(a, x)"]
)
def test_sibuya_distribution(density):
    x = np.array([1, 1, 2, 7])
    best = optimize.minimize_scalar(
        lambda v: -np.log(np.abs(special.binom(v, x))).sum(),
        bounds=(0, 1),
        options={"xatol": 1e-10},
    )
    fit = model(density, "x:N", "a:(0,1)").fit(x)
    assert [*estimates(fit), fit.log_likelihood] == pytest.approx([best.x, -best.fun])


def test_row_dependent_shape_stays_positive():
    gamma = model("x**(a + b*z - 1)*exp(-x)/gamma(a + b*z)", "x:+", "a:R b:R", None, "z:R")
    assert gamma.log_likelihood({"x": [1.0, 2], "z": [0.0, 1]})([1, -2.5]) == -INF


def test_zeta_as_normalising_constant_needs_convergent_series():
    assert model("x**(-s)/zeta(s)", "x:N", "s:R").log_likelihood([1, 2])([-3]) == -INF


@pytest.mark.parametrize("integrand", [sp.exp(-(t**4)), sp.cos(t) - sp.S.Half, t - 1], ids=str)
@pytest.mark.parametrize("limit", [-0.7, 0.0, 2.5])
def test_integral_of_either_sign(integrand, limit):
    x, function = sp.Symbol("x"), sp.lambdify(t, integrand, "mpmath")
    mean = sp.Integral(integrand, (t, 0, a))
    likelihood = symle.Model(sp.exp(-((x - mean) ** 2) / 2), x, [a]).log_likelihood([0.3])
    expected = mpmath.diffs(lambda v: -((0.3 - mpmath.quad(function, [0, v])) ** 2) / 2, limit, 2)
    actual = likelihood([limit]), likelihood.score([limit])[0], likelihood.hessian([limit])[0, 0]
    assert actual == pytest.approx([float(value) for value in expected], rel=1e-9)


def test_convolution_with_jump_in_integrand():
    x, w = sp.symbols("x w", positive=True)
    delay = sp.Piecewise((a * sp.exp(-a * (x - t)), x - t > 0), (0, True))
    data = {"x": np.array([3.0, 4, 5]), "w": np.array([1.0, 2, 6])}

    def compute_expected(rate):
        rows = zip(data["x"], data["w"], strict=True)
        return sum(
            mpmath.log((mpmath.exp(-rate * max(u - v, 0)) - mpmath.exp(-rate * u)) / v)
            for u, v in rows
        )

    density = sp.Integral(delay, (t, 0, w)) / w
    fit = symle.Model(density, x, {a: sp.Interval.open(0, sp.oo)}, covariates=[w]).fit(data)
    value, score, hessian = map(float, mpmath.diffs(compute_expected, estimates(fit)[0], 2))
    assert [fit.log_likelihood, 0, errors(fit)[0]] == pytest.approx(
        [value, score, (-hessian) ** -0.5], abs=1e-8
    )


def test_pole_inside_a_sum_is_in_the_support():
    emax = model(NORMAL.replace("mu", "1/(1 + (c/z)**h)"), "x:R", "c:+ h:+ s:+", None, "z")
    data = {"x": [0.1, 0.4], "z": [0.0, 2.0]}
    expected = stats.norm.logpdf(data["x"], [0, 0.5]).sum()
    assert emax.log_likelihood(data)([2, 1.5, 1]) == pytest.approx(expected)
