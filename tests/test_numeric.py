"""Numeric fits against SciPy, against mathematics, and on inputs that break naive code."""

import mpmath
import numpy as np
import pytest
from problems import (
    GAMMA,
    GEV,
    LOGIT,
    NORMAL,
    POISSON,
    STUDENT,
    TWO_NORMALS,
    WEIBULL,
    errors,
    estimates,
    likelihood,
    model,
)
from scipy import optimize, special, stats

import symle

gamma_model = model(GAMMA, "x:+", "alpha:+ lam:+")
weibull = model(WEIBULL, "x:+", "k:+ lam:+")
muon = model("(1 + a*x)/2", "x:R", "a:[-1,1]", "(x >= -1) & (x <= 1)")
logit = model(LOGIT, "x:N0", "a:R b:R", "x <= 1", "z:R")
gev = model(GEV, "x:R", "mu:R s:+ xi:(-1,oo)", "1 + xi*(x - mu)/s > 0")
mixture = model(TWO_NORMALS, "x:R", "w m1 s1 m2 s2")
normal = model(NORMAL, "x:R", "mu:R s:+")


def rng(seed=0):
    return np.random.default_rng(seed)


def polished(log_density, start):
    """The maximum that Nelder–Mead finds from a given point."""
    options = {"xatol": 1e-10, "fatol": 1e-13, "maxiter": 20_000, "maxfev": 20_000}
    with np.errstate(all="ignore"):
        found = optimize.minimize(
            lambda p: np.nan_to_num(-log_density(*p).sum(), nan=1e300),
            start,
            method="Nelder-Mead",
            options=options,
        )
    return found.x, -found.fun


def test_gamma_by_one_equation_and_by_both():
    x = rng().gamma(1.0, 0.5, 23)
    shape, _, scale = stats.gamma.fit(x, floc=0)
    partly = gamma_model.fit(x)
    assert partly.method == "partly closed form"
    assert list(map(str, partly.trace[0].estimates)) == ["alpha"]
    both = gamma_model.fit(x, method="newton", start={"alpha": 2, "lam": 5})
    assert list(both.trace[0].estimates.values()) == [2, 5]
    for fit in (partly, both):
        assert estimates(fit) == pytest.approx([shape, 1 / scale], rel=1e-9)
    information = 23 * np.array([[special.polygamma(1, shape), -scale], [-scale, shape * scale**2]])
    assert both.cov == pytest.approx(np.linalg.inv(information), rel=1e-8)
    assert both.aic == pytest.approx(4 - 2 * stats.gamma.logpdf(x, shape, scale=scale).sum())
    assert both.bic - both.aic == pytest.approx(2 * np.log(23) - 4)


def test_a_step_that_must_be_shortened_is_marked():
    fit = gamma_model.fit(rng().gamma(1, 0.5, 23), method="newton", start={"lam": 1e-6})
    assert any(step.damped for step in fit.trace)
    assert not fit.trace[-1].damped


def test_muon_inside_and_on_the_bound():
    x = np.array([0.41, 0.91, -0.61, 0.38, -0.28, -0.33, 0.62])
    root = optimize.brentq(lambda a: np.sum(x / (1 + a * x)), -1, 1, xtol=1e-14)
    assert muon.fit(x).estimates["a"] == pytest.approx(root, rel=1e-9)
    fit = muon.fit([0.9, 0.5, -0.1])
    assert fit.estimates["a"] == 1
    assert np.isnan(fit.se["a"])
    assert "on a bound" in str(fit)


def test_a_start_on_a_bound_that_does_not_bind_is_left():
    assert muon.fit([0.5, -0.5, 0.2, -0.2], start={"a": 1}).estimates["a"] == pytest.approx(0)


@pytest.mark.parametrize("shape", [0.0, 1e-9, 1e-5, 0.02])
def test_gev_and_its_derivatives_near_a_shape_of_zero(shape):
    x = [0.3, -0.9, 2.5, 1.1]

    def exact(mu, s, xi):
        logs = [mpmath.log1p(xi * (v - mu) / s) / xi if xi else (v - mu) / s for v in x]
        return sum(-(1 + xi) * u - mpmath.exp(-u) - mpmath.log(s) for u in logs)

    point, ll = (0.2, 1.3, shape), gev.log_likelihood(x)
    with mpmath.workdps(40):
        assert ll(point) == pytest.approx(float(exact(*point)), rel=1e-12)
        assert ll.score(point)[2] == pytest.approx(float(mpmath.diff(exact, point, (0, 0, 1))))
        second = float(mpmath.diff(exact, point, (0, 0, 2)))
    assert ll.hessian(point)[2, 2] == pytest.approx(second, rel=1e-8)


# fmt: off
AGAINST_SCIPY = {
    "gev": (gev, stats.genextreme(-0.2, 10, 2), lambda x, m, s, xi: stats.genextreme.logpdf(x, -xi, m, s), [10, 2, 0.2]),
    "student": (model(STUDENT, "x", "nu mu s"), stats.t(3, -40, 0.01), stats.t.logpdf, [3, -40, 0.01]),
    "skew-normal": (model("exp(-((x - m)/s)**2/2)*(1 + erf(a*(x - m)/(s*sqrt(2))))/(s*sqrt(2*pi))", "x", "a m s"), stats.skewnorm(-4, 5, 2), stats.skewnorm.logpdf, [-4, 5, 2]),
    "johnson-su": (model("b*exp(-(a + b*asinh((x - m)/s))**2/2)/sqrt(2*pi*(s**2 + (x - m)**2))", "x:R", "a:R b:+ m:R s:+"), stats.johnsonsu(1, 1.2, 300, 40), stats.johnsonsu.logpdf, [1, 1.2, 300, 40]),
    "ex-gaussian": (model("exp(1/(2*K**2) - (x - m)/(s*K))*erfc((1/K - (x - m)/s)/sqrt(2))/(2*K*s)", "x:R", "K:+ m:R s:+"), stats.exponnorm(2, 400, 30), stats.exponnorm.logpdf, [2, 400, 30]),
    "inverse-gaussian-normal": (model("a*besselk(1, a*sqrt(1 + x**2))*exp(sqrt(a**2 - b**2) + b*x)/(pi*sqrt(1 + x**2))", "x:R", "a:+ b:R"), stats.norminvgauss(2, 1), stats.norminvgauss.logpdf, [2, 1]),
    "bessel-order": (model("x**(p - 1)*exp(-b*(x + 1/x)/2)/(2*besselk(p, b))", "x:+", "p:R b:+"), stats.geninvgauss(1.5, 2), stats.geninvgauss.logpdf, [1.5, 2]),
    "zipf": (model("x**(-a)/zeta(a)", "x:N", "a:(1,oo)"), stats.zipf(2.2), stats.zipf.logpmf, [2.2]),
    "sech": (model("sech((x - m)/s)/(pi*s)", "x", "m s"), stats.hypsecant(1e4, 3), stats.hypsecant.logpdf, [1e4, 3]),
    "generalised-normal": (model("b*exp(-Abs((x - m)/s)**b)/(2*s*gamma(1/b))", "x:R", "b:+ m:R s:+"), stats.gennorm(3, 2, 5), stats.gennorm.logpdf, [3, 2, 5]),
    "three-parameter-gamma": (model("(x - m)**(a - 1)*exp(-(x - m)/s)/(gamma(a)*s**a)", "x:R", "a:+ m:R s:+", "x > m"), stats.gamma(4, 1000, 3), stats.gamma.logpdf, [4, 1000, 3]),
    "two-piece-normal": (model("Piecewise((exp(-(x - m)**2/(2*a**2)), x < m), (exp(-(x - m)**2/(2*b**2)), True))/(a + b)", "x:R", "m:R a:+ b:+"), stats.skewnorm(3), lambda x, m, a, b: -((x - m) / np.where(x < m, a, b)) ** 2 / 2 - np.log(a + b), [0.4, 0.4, 0.8]),
}
# fmt: on


@pytest.mark.parametrize("name", AGAINST_SCIPY)
def test_without_a_start_as_good_as_scipy_from_the_truth(name):
    m, distribution, log_density, truth = AGAINST_SCIPY[name]
    x = distribution.rvs(300, random_state=rng(1))
    point, height = polished(lambda *p: log_density(x, *p), truth)
    fit = m.fit(x)
    assert fit.log_likelihood == pytest.approx(height, abs=1e-7)
    assert np.all(np.abs(estimates(fit) - point) < 1e-3 * errors(fit))


def test_incomplete_gamma_by_its_shape():
    life = rng().gamma(3, 2, 200)
    x, d = np.minimum(life, 8), life < 8
    density = f"({GAMMA})**d*(1 - lowergamma(alpha, lam*x)/gamma(alpha))**(1 - d)"
    fit = model(density, "x:+ d:N0", "alpha:+ lam:+").fit({"x": x, "d": d})

    def log_density(a, lam):
        law = stats.gamma(a, scale=1 / lam)
        return np.where(d, law.logpdf(x), law.logsf(x))

    assert estimates(fit) == pytest.approx(polished(log_density, [3, 0.5])[0], rel=1e-6)


def test_a_difference_of_normal_tails_far_out():
    cdf = "(1 + erf(({} - m)/sqrt(2)))/2"
    m = model(f"{cdf.format('b')} - {cdf.format('a')}", "a:R b:R", "m:R")
    ll = m.log_likelihood({"a": [40.0, -41.0], "b": [41.0, -40.0]})
    assert ll([0]) == pytest.approx(2 * stats.norm.logsf(40), rel=1e-12)


def test_a_branch_that_is_not_taken_does_no_harm():
    density = "Piecewise((p, Eq(x, 0)), ((1 - p)*x**(k - 1)*exp(-x)/gamma(k), True))"
    x = np.array([0, 0, 1.5, 2.5, 0.7, 3.1])
    fit = model(density, "x:0+", "p k").fit(x, method="newton")
    assert fit.estimates["p"] == pytest.approx(1 / 3)
    assert special.psi(fit.estimates["k"]) == pytest.approx(np.log(x[2:]).mean())


def test_least_absolute_deviations_agree_with_a_linear_programme():
    z = np.arange(1990.0, 2015)
    x = 3 + 0.5 * z + rng().laplace(size=25)
    design, eye = np.column_stack([np.ones(25), z]), np.eye(25)
    bounds = [(None, None)] * 2 + [(0, None)] * 50
    exact = optimize.linprog(
        [0, 0, *[1] * 50], None, None, np.hstack([design, eye, -eye]), x, bounds
    )
    fit = model("exp(-Abs(x - a - b*z)/s)/(2*s)", "x", "a b s", None, "z").fit({"x": x, "z": z})
    assert estimates(fit) == pytest.approx([*exact.x[:2], exact.fun / 25], rel=1e-7)
    assert np.isnan(fit.se["b"])
    assert fit.se["s"] == pytest.approx(exact.fun / 125, rel=1e-6)


def test_a_regression_with_one_sided_errors_ends_on_its_edge():
    z = np.linspace(0, 5, 30)
    x = 1 + 2 * z + rng().exponential(size=30)
    design = np.column_stack([np.ones(30), z])
    exact = optimize.linprog(-design.sum(0), design, x, bounds=(None, None)).x
    m = model("lam*exp(-lam*(x - a - b*z))", "x:R", "a:R b:R lam:+", "x >= a + b*z", "z:R")
    assert estimates(m.fit({"x": x, "z": z}))[:2] == pytest.approx(exact, rel=1e-8)


def test_the_mode_of_a_triangle_is_the_best_of_the_rows():
    x = stats.triang(0.3).rvs(40, random_state=rng())
    m = model("Piecewise((2*x/c, x < c), (2*(1 - x)/(1 - c), True))", "x:+", "c:(0,1)", "x < 1")
    assert m.fit(x).estimates["c"] == max(x, key=lambda c: stats.triang.logpdf(x, c).sum())


def test_a_change_point_is_midway_between_two_rows():
    data = {"t": np.arange(10), "x": [1, 0, 2, 1, 9, 7, 8, 11, 6, 9]}
    density = "Piecewise((exp(-a)*a**x, t < c), (exp(-b)*b**x, True))/factorial(x)"
    fit = model(density, "x:N0", "a:+ b:+ c:R", None, "t:R").fit(data)
    assert estimates(fit) == pytest.approx([1, 50 / 6, 3.5])


def test_an_integer_beside_a_continuous_parameter():
    x = rng().gamma(4, 2, 60)
    best = max(range(1, 30), key=lambda k: stats.gamma.logpdf(x, k, scale=x.mean() / k).sum())
    assert estimates(model(GAMMA, "x:+", "alpha:N lam:+").fit(x)) == pytest.approx(
        [best, best / x.mean()]
    )


def test_an_inequality_that_binds_holds_exactly():
    density = "1/(pi**2*(1 + (x - a)**2)*(1 + (y - b)**2))"
    m = model(density, "x:R y:R", "a:R b:R", constraints=["a <= b"])
    assert estimates(m.fit({"x": [0.4, 0.6], "y": [-0.4, -0.6]})) == pytest.approx([0, 0], abs=1e-9)


def test_errors_under_an_equality_are_the_multinomial_ones():
    m = model("p**a*q**b*r**c", "a:N0 b:N0 c:N0", "p q r", constraints=["Eq(p + q + r, 1)"])
    fit, p = m.fit({"a": 20, "b": 30, "c": 50}), np.array([0.2, 0.3, 0.5])
    assert fit.cov == pytest.approx((np.diag(p) - np.outer(p, p)) / 100)
    assert fit.aic == pytest.approx(4 - 200 * p @ np.log(p))


def test_a_maximum_with_no_curvature_is_found():
    fit = model("exp(-(x - m)**4)", "x:R", "m:R").fit([2.0], start={"m": 3})
    assert fit.estimates["m"] == pytest.approx(2, abs=1e-3)


def test_rival_maxima_are_reported_and_the_smallest_of_equals_is_given():
    fit = model("1/(pi*(1 + (x - m)**2))", "x", "m").fit([-3, 3])
    assert fit.estimates["m"] == pytest.approx(-np.sqrt(8))
    assert fit.rivals[0][0]["m"] == pytest.approx(np.sqrt(8))
    assert "Another maximum is as high" in str(fit)


@pytest.mark.parametrize("seed", range(8))
def test_a_mixture_is_not_drawn_to_a_few_close_rows(seed):
    x = np.concatenate([rng(seed).normal(0, 1, 50), rng(seed + 100).normal(3.5, 1, 50)])

    def log_density(w, m1, s1, m2, s2):
        return np.log(w * stats.norm.pdf(x, m1, s1) + (1 - w) * stats.norm.pdf(x, m2, s2))

    fit = mixture.fit(x)
    assert fit.log_likelihood >= polished(log_density, [0.5, 0, 1, 3.5, 1])[1] - 1e-6
    assert min(fit.estimates["s1"], fit.estimates["s2"]) > 0.2


# fmt: off
NO_MAXIMUM = {
    "separated": (logit, {"x": [0, 0, 1, 1], "z": [2001, 2002, 2003, 2004]}, "b → ∞"),
    "all-failures": (logit, {"x": [0, 0, 0], "z": [1, 2, 3]}, "→"),
    "constant-covariate": (logit, {"x": [0, 1, 1], "z": [2, 2, 2]}, "a and b can't be told apart"),
    "absent-covariate": (logit, {"x": [0, 1, 1], "z": [0, 0, 0]}, "b can't be estimated"),
    "one-value": (normal, [0.3] * 5, "s → 0"),
    "one-value-at-a-kink": (symle.families.laplace(), [2.0] * 9, "b → 0"),
    "one-tiny-value": (symle.families.inverse_gaussian(), [0.5], "→"),
    "one-gamma-value": (gamma_model, [2.5] * 4, "alpha → ∞"),
    "no-counts": (model(POISSON, "x:N0", "lam:+"), [0, 0], "lam → 0"),
    "sum-of-rates": (model("(a + b)*exp(-(a + b)*x)", "x:+", "a:+ b:+"), [1, 2, 4], "a and b can't be told apart"),
    "exact-line": (model(NORMAL.replace("mu", "a - b*z"), "x", "a b s", None, "z"), {"x": [0.3, 0.5, 0.7, 0.9], "z": [1, 2, 3, 4]}, "without limit"),
    "half-normal": (AGAINST_SCIPY["skew-normal"][0], [0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.9, 1.6, 2.5], "a → ∞"),
    "poisson-limit": (model("binomial(N, x)*p**x*(1 - p)**(N - x)", "x:N0", "N:N p:(0,1)"), [0, 9, 1, 7, 3], "N → ∞"),
    "forgotten-scale": (likelihood("exp(-(x - mu)**2/(2*s**2))", "x:R", "mu:R s:+"), [1, 2, 4], "s → ∞"),
}
# fmt: on


@pytest.mark.parametrize("name", NO_MAXIMUM)
def test_no_maximum_is_refused_with_its_cause(name):
    m, data, cause = NO_MAXIMUM[name]
    with pytest.raises(symle.NoMaximumError, match=cause):
        m.fit(data)


@pytest.mark.parametrize(
    "m",
    [
        model("lam**d*exp(-lam*x)", "x:+", "lam:+", None, "d:N0"),
        model("lam*exp(-lam*(x - z))", "x:+", "lam:+", "x > z", "z:+"),
        model("p*(1 - p)**x", "x", "p"),
        model("t*x**(t - 1)", "x:+", "t:+"),
        model("p**x*(1 - p)**(1 - x)", "x:N0", "p"),
        gev,
        mixture,
    ],
)
def test_sound_likelihoods_get_no_warning_about_their_mass(m):
    assert "changes with" not in " ".join(str(m.derive()).split())


def test_the_log_likelihood_goes_into_scipy():
    x = rng().weibull(2, 50) * 3
    ll = weibull.log_likelihood(x)
    assert ll([2, 3]) == pytest.approx(stats.weibull_min.logpdf(x, 2, scale=3).sum())
    assert ll([-1, 3]) == -np.inf
    found = optimize.minimize(ll.negative, [1, 1], method="Nelder-Mead", bounds=ll.bounds)
    assert found.x == pytest.approx(estimates(weibull.fit(x)), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_frequency_with_no_upper_bound(seed):
    z = rng(seed).uniform(0, 30, 300)
    x = 2 * np.sin(1.7 * z + 1) + 0.5 * rng(seed + 10).normal(size=300)
    m = model(NORMAL.replace("mu", "a*sin(w*z + f)"), "x:R", "a:+ w:+ f:[-pi,pi] s:+", None, "z:R")
    assert m.fit({"x": x, "z": z}).estimates["w"] == pytest.approx(1.7, abs=0.03)
