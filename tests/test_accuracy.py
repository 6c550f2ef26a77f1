"""Compiled log-likelihoods at overflows, jumps, cancellations and removable singularities."""

import dask.array as da
import mpmath
import numpy as np
import pytest
import sympy as sp
from problems import GAMMA, GEV, NORMAL, POISSON, WEIBULL, errors, estimates, model
from scipy import optimize, special, stats

import symle
from symle.compile.graph import Graph
from symle.data.groups import Groups
from symle.data.source import Source

TRUNCATED_EXPONENTIAL = "a*exp(a*x)/(exp(a) - 1)"
UNIT_INTERVAL = "(x >= 0) & (x <= 1)"


def compute_derivatives(likelihood, point):
    return [likelihood(point), *likelihood.score(point), *likelihood.hessian(point).ravel()]


def compute_mean(term, z, **known):
    """The compiled value of `term`, as the intercept that cancels it."""
    shifted = model(f"exp(-(x - a + {term})**2/2)", "x:R", "a:R", None, "z:R", " ".join(known))
    return shifted.fit({"x": [0.0], "z": [z]}, known=known).estimates["a"]


@pytest.mark.parametrize("z", [300, 400, 709, 1000, 1e30])
def test_overflow_keeps_the_residual(z):
    curve = model(
        NORMAL.replace("mu", "(c + (1 - c)/(1 + exp(b*z)))"), "x:R", "b:R c:R s:+", None, "z:R"
    )
    likelihood = curve.log_likelihood({"x": [5.0], "z": [z]})
    assert likelihood([1, 7, 0.5]) == pytest.approx(stats.norm.logpdf(5, 7, 0.5))
    assert likelihood.score([1, 7, 0.5]) == pytest.approx([0, -8, 30])
    assert likelihood.hessian([1, 7, 0.5]).diagonal() == pytest.approx([0, -4, -188])


@pytest.mark.parametrize(
    "curve", ["1/(1 + (c/z)**h)", "z**h/(c**h + z**h)", "1/(1 + exp(h*(log(c) - log(z))))"]
)
def test_dose_of_zero(curve):
    response = model(f"exp(-(x - {curve})**2/2)", "x:R", "c:+ h:+", None, "z:0+")
    with_control, without = (
        compute_derivatives(response.log_likelihood({"x": x, "z": z}), [2, 0.3])
        for x, z in (([0.4, 3.0], [5.0, 0.0]), ([0.4], [5.0]))
    )
    assert with_control == pytest.approx([without[0] - 4.5, *without[1:]])


@pytest.mark.parametrize("row_count", [30, 10_000])
@np.errstate(all="ignore")
def test_branches_on_many_rows_and_groups(row_count):
    x = 3 * np.random.default_rng(0).weibull(1.5, row_count)
    low, high = np.floor(x), np.where(x > 5, np.inf, np.floor(x) + 1)
    low[::7] = high[::7] = x[::7]
    censored = model(WEIBULL, "x:+", "k:+ lam:+").censored(lower="l", upper="u")
    surface = censored._engine.plain.plain_surface
    shapes = np.array([0.8, 1.5, 2.0])
    actual = surface.derivatives.bind(Groups([low, high]))([shapes, np.full(3, 3.0)])[0]
    law = stats.weibull_min(shapes[:, None], scale=3)
    expected = np.log(np.where(low == high, law.pdf(x), law.sf(low) - law.sf(high))).sum(1)
    assert actual == pytest.approx(expected, rel=1e-12)


def test_overflow_under_a_logarithm_is_not_infinite():
    burr = model("exp(-x*(1 + exp(z))**(-a))", "x:+", "a:+", None, "z:R")
    assert burr.log_likelihood({"x": [1.0], "z": [800.0]})([1e-3]) == pytest.approx(-np.exp(-0.8))


def test_operand_order_is_independent_of_history():
    def list_operands(operations):
        g = Graph()
        x = g.node("column", extra=0)
        nodes = {name: g.node(name, x) for name in operations}
        return [node.op for node in g.mul(*nodes.values()).args]

    assert list_operands(["exp", "log", "sin"]) == list_operands(["sin", "log", "exp"])


def test_estimates_are_bitwise_independent_of_earlier_fits():
    x = stats.t(4).rvs(50, random_state=0)
    fresh, used = (model(GEV, "x:R", "mu:R s:+ xi:R", "1 + xi*(x - mu)/s > 0") for _ in range(2))
    used.fit_many(np.array([x + 1, 2 * x]))
    used.log_likelihood(x).hessian([0, 1, 0])
    assert estimates(used.fit(x)).tolist() == estimates(fresh.fit(x)).tolist()


@pytest.mark.parametrize(
    ("term", "z", "expected"),
    [
        ("floor(z/49)", 49, 1),
        ("floor(z/49)", 48.999999999, 0),
        ("floor((z - 1)/49)", 99, 2),
        ("ceiling(z/49)", 49 * 13, 13),
        ("floor(log(z)/log(10))", 1000, 3),
        ("floor(z/1000000)", 1_700_000_000_999_999, 1_700_000_000),
        ("Mod(z, 49)", 98, 0),
        ("Mod(z, 49)", -1, 48),
        ("Mod(z, 1/10)", 0.3, 0),
        ("Mod(z, 7)", 1e22, 10**22 % 7),
        ("sign(z/49 - 1)", 49, 0),
        ("Piecewise((1, z/49 >= 1), (2, True))", 49, 1),
        ("Piecewise((1, Eq(z/49, 1)), (2, True))", 49, 1),
        ("Piecewise((1, z >= 3/10), (2, True))", 0.3, 1),
    ],
)
def test_value_on_a_jump(term, z, expected):
    assert compute_mean(term, z) == expected


def test_floor_of_quotient_by_constant():
    assert compute_mean("floor(z/w)", 49, w=49) == 1


@pytest.mark.parametrize(
    ("term", "z"),
    [
        ("zeta(z)", 0.5),
        ("zeta(z)", -3.5),
        ("harmonic(50, z)", 0.8),
        ("harmonic(50, z)", 1),
        ("gamma(-z**2)", 1.5),
        ("1/gamma(-z**2)", 2),
        ("binomial(z, 5)", 0.5),
        ("polygamma(2, z)", -2000.25),
        ("besseli(1, z)", -3),
        ("besseli(-3/4 - 1, z)", 0.5),
        ("log(besseli(400, z))", 18),
        ("log(besseli(2, z)) - z", 2e9),
        ("log(besselk(200, z))", 1),
        ("log(besselk(1, z)) + z", 2e9),
        ("log(uppergamma(z, 1/100000))", -1),
        ("log(uppergamma(z, 3))", -7.5),
        ("log(uppergamma(5/4, z))", 2000),
        ("lowergamma(z, 2)", -0.25),
        ("betainc(2, z, 1/10, 9/10)", -0.8),
        ("betainc(z, 2, 1/10, 9/10)", -1.5),
        ("log(betainc_regularized(900, 3, 0, z))", 0.1),
    ],
)
def test_special_function_beyond_scipy(term, z):
    expected = sp.sympify(term).subs("z", sp.Rational(str(z))).evalf(30)
    assert compute_mean(term, z) == pytest.approx(float(expected), rel=1e-9)


def test_polygamma_of_negative_order_is_refused():
    with pytest.raises(symle.ModelError, match="polygamma only of a fixed order"):
        compute_mean("polygamma(-2, z)", 2)


@pytest.mark.parametrize("a", [0, 1e-300, -1e-17, 1e-9, -1e-5, 1e-3, 0.1])
@pytest.mark.parametrize(
    "density",
    [
        TRUNCATED_EXPONENTIAL,
        "a*exp(a*(x - 1/2))/(2*sinh(a/2))",
        "a*exp(a*(x + 1))/(exp(2*a) - exp(a))",
    ],
)
def test_derivatives_near_removable_singularity(density, a):
    x = np.array([0.2, 0.9, 0.7])
    likelihood = model(density, "x:R", "a:R", UNIT_INTERVAL).log_likelihood(x)
    # log(a/(eᵃ − 1)) = −a/2 − a²/24 + a⁴/2880 − a⁶/181440 + …
    series = 3 * np.polynomial.Polynomial([0, 0.1, -1 / 24, 0, 1 / 2880, 0, -1 / 181440])
    expected = [series.deriv(order)(a) for order in range(3)]
    assert compute_derivatives(likelihood, [a]) == pytest.approx(expected, rel=1e-8, abs=1e-11)


def test_standard_error_at_removable_singularity():
    uniform, x = model(TRUNCATED_EXPONENTIAL, "x:R", "a:R", UNIT_INTERVAL), [0.25, 0.75, 0.4, 0.6]
    assert errors(uniform.fit(x)) == pytest.approx([3**0.5])
    assert uniform.fit_many(np.array([x, x[::-1]])).se["a"] == pytest.approx([3**0.5] * 2)


def test_removable_singularity_in_regression():
    z, x = np.array([0.0, 1, 2, 3]), np.array([0.1, 0.5, 0.7, 0.9])
    density = TRUNCATED_EXPONENTIAL.replace("a", "(a + b*z + c*z**2)")
    likelihood = model(density, "x:R", "a:R b:R c:R", UNIT_INTERVAL, "z:R").log_likelihood(
        {"x": x, "z": z}
    )
    design = np.vander(z, 3, increasing=True)
    for point in ([0, 0, 0], [1e-9, 0, -1e-9]):
        assert likelihood.score(point) == pytest.approx(design.T @ (x - 0.5))
        assert likelihood.hessian(point) == pytest.approx(-design.T @ design / 12)


@pytest.mark.parametrize("chunks", [None, 7000])
def test_removable_singularity_on_many_weighted_rows(chunks):
    rng = np.random.default_rng(0)
    x, weights = 100 ** rng.random(20_000), rng.integers(1, 4, 20_000)
    power_law = model("(1 - a)*x**(-a)/(100**(1 - a) - 1)", "x:+", "a:R", "(x >= 1) & (x <= 100)")
    data, lazy_weights = (da.from_array(v, chunks) if chunks else v for v in (x, weights))
    likelihood = power_law.log_likelihood(data, weights=lazy_weights)
    width, size = np.log(100), weights.sum()
    expected = [
        -weights @ np.log(x * width),
        weights @ (width / 2 - np.log(x)),
        -size * width**2 / 12,
    ]
    assert compute_derivatives(likelihood, [1]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("xi", [0, 1e-14])
def test_constant_at_removable_singularity(xi):
    x = np.random.default_rng(3).gumbel(50, 8, 30)
    fit = symle.families.gev().fit(x, known={"xi": xi})
    gumbel = stats.gumbel_r(*stats.gumbel_r.fit(x))
    assert estimates(fit) == pytest.approx(gumbel.args)
    assert fit.cdf([40, 70]).value == pytest.approx(gumbel.cdf([40, 70]))


def test_row_at_removable_singularity():
    rate = model("exp(-(x - z/(1 - exp(-a*z)))**2/2)", "x:R", "a:+", None, "z:R")
    likelihood = rate.log_likelihood({"x": [1.0], "z": [0.0]})
    # The mean is 1/a.
    assert compute_derivatives(likelihood, [2]) == pytest.approx([-1 / 8, -1 / 8, 1 / 16])


@pytest.mark.parametrize("term", ["sin(a)/Abs(a)", "(1 - exp(a))/a**2"])
def test_jump_or_pole_has_no_limit(term):
    assert model(f"exp(-(x - {term})**2)", "x:R", "a:R").log_likelihood([0.5])([0]) == -np.inf


@pytest.mark.parametrize("family", ["weibull", "lognormal", "gamma"])
def test_narrow_intervals_give_the_errors_of_exact_values(family):
    x = np.floor(3e7 * np.random.default_rng(0).weibull(1.5, 20))
    exact = getattr(symle.families, family)()
    fit = exact.censored(lower="l", upper="u").fit({"l": x, "u": x + 1})
    assert errors(fit) == pytest.approx(errors(exact.fit(x + 0.5)), rel=1e-4)


def test_log_likelihood_at_large_counts():
    x = np.random.default_rng(0).poisson(1e9, 100)
    with mpmath.workdps(40):
        mean = mpmath.fsum(x.tolist()) / 100
        expected = mpmath.fsum(
            v * mpmath.log(mean) - mean - mpmath.loggamma(v + 1) for v in x.tolist()
        )
    assert model(POISSON, "x:N0", "lam:+").fit(x).log_likelihood == pytest.approx(
        float(expected), abs=1e-8
    )


def test_gamma_with_tiny_spread():
    x = 1e6 + np.random.default_rng(0).normal(3, 1, 40)
    fit = model(GAMMA, "x:+", "alpha:+ lam:+").fit(x)
    shape = x.mean() ** 2 / x.var()
    assert [estimates(fit)[0], errors(fit)[0]] == pytest.approx([shape, shape / 20**0.5], rel=1e-3)
    assert fit.log_likelihood == pytest.approx(
        stats.norm.logpdf(x, x.mean(), x.std()).sum(), abs=1e-4
    )


def test_von_mises_with_tiny_spread():
    x = 0.5 + 1e-5 * np.random.default_rng(0).normal(size=40)
    assert symle.families.von_mises().fit(x).estimates["kappa"] == pytest.approx(
        1 / x.var(), rel=1e-6
    )


def test_expanded_square_at_large_offset():
    x = np.random.default_rng(0).normal(1.7e9, 2, 200)
    expanded = model("exp(-(x**2 - 2*mu*x + mu**2)/(2*s**2))/s", "x:R", "mu:R s:+")
    expected = -(((x - 1.7e9) / 2) ** 2).sum() / 2 - 200 * np.log(2)
    assert expanded.log_likelihood(x)([1.7e9, 2]) == pytest.approx(expected, rel=1e-12)


def test_frank_copula_with_strong_dependence():
    u = np.linspace(0.05, 0.95, 10)
    v = u + 0.01 * (-1) ** np.arange(10)
    density = "t*(1 - exp(-t))*exp(-t*(u + v))/(1 - exp(-t) - (1 - exp(-t*u))*(1 - exp(-t*v)))**2"

    def compute_cost(t):
        logs = special.logsumexp(
            [-t * u, -t * v, -t * (u + v), -t + 0 * u], 0, [[1], [1], [-1], [-1]]
        )
        return -np.sum(np.log(-t * np.expm1(-t)) - t * (u + v) - 2 * logs)

    expected = optimize.minimize_scalar(compute_cost, bounds=(50, 500), options={"xatol": 1e-7})
    fit = model(density, "u:+ v:+", "t:+", "(u < 1) & (v < 1)").fit({"u": u, "v": v})
    assert [*estimates(fit), fit.log_likelihood] == pytest.approx([expected.x, -expected.fun])


def test_noise_covers_the_error_when_rows_are_too_many_for_decimals():
    x = np.random.default_rng(0).poisson(1e7, 100_000).astype(float)
    surface = model(POISSON, "x:N0", "lam:+")._engine.plain.surface
    value, noise, *_ = surface.derivatives.bind(Source([x]))([1e7])
    # Stirling's series, with the deviance in a form that does not cancel.
    deviance = x * np.log1p((x - 1e7) / 1e7) - (x - 1e7)
    expected = -np.sum(deviance + np.log(2 * np.pi * x) / 2 + 1 / (12 * x))
    assert abs(value - expected) <= noise < 1e-6 * len(x)


def test_interval_from_zero_stays_in_doubles(monkeypatch):
    monkeypatch.setattr("symle.compile.arithmetic.DecimalArithmetic.__init__", None)
    data = {"l": [0.0, 0, 1, 2, 3], "u": [1.0, 2, 1, 5, np.inf]}
    for density, params in ((WEIBULL, "k:+ lam:+"), (GAMMA, "alpha:+ lam:+")):
        likelihood = (
            model(density, "x:+", params).censored(lower="l", upper="u").log_likelihood(data)
        )
        assert np.isfinite(compute_derivatives(likelihood, [0.7, 1.3])).all()


@pytest.mark.parametrize("point", [(2.5, 1.5), (40, 0.5), (0.5, 90)])
@pytest.mark.parametrize("width", [1e-9, 0.003, 0.1])
@pytest.mark.parametrize("family", ["gamma", "beta"])
def test_interval_probability_at_any_width(family, width, point):
    low, high = 0.4, 0.4 + width
    censored = getattr(symle.families, family)().censored(lower="l", upper="u")
    likelihood = censored.log_likelihood({"l": [low, 0.5], "u": [high, 0.5]})

    def compute_expected(a, b):
        if family == "beta":
            exact = (a + b - 2) * mpmath.log(0.5) - mpmath.log(mpmath.beta(a, b))
            return exact + mpmath.log(mpmath.betainc(a, b, low, high, regularized=True))
        exact = mpmath.log(b**a * 0.5 ** (a - 1) / mpmath.gamma(a)) - b / 2
        return exact + mpmath.log(mpmath.gammainc(a, b * low, b * high, regularized=True))

    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (1, 1), (0, 2)]
    with mpmath.workdps(70):
        expected = [float(mpmath.diff(compute_expected, point, order)) for order in orders]
    assert compute_derivatives(likelihood, point) == pytest.approx(expected, rel=1e-6)


def test_reciprocal_of_a_beta_function_whose_argument_has_no_known_sign():
    model = symle.Model.from_likelihood("exp(-x^2)/B(a, 49)", "x", "a")
    expected = -special.betaln(0.25, 49)
    assert model.log_likelihood([0.0])([0.25]) == pytest.approx(expected, rel=1e-12)
