"""The quicker forms of functions and of searches agree with the plain ones."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
import sympy as sp
from problems import GAMMA, NORMAL, errors, estimates, model
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess

import symle
from symle.compile.functions import build_stencil
from symle.compile.special import trigamma
from symle.optimize.linear import least_squares, newton_solver, pack, principal_axes

rng = np.random.default_rng(0)
gamma = model(GAMMA, "x:+", "alpha:+ lam:+")


@pytest.mark.parametrize("shape", [0.01, 0.3, 1, 7, 400, 2e4, 1e5])
def test_one_equation_on_the_table_and_off_it(shape):
    x = stats.gamma(shape).ppf(np.linspace(0.1, 0.9, 30))
    with mpmath.workdps(40):
        gap = mpmath.log(mpmath.fsum(x) / 30) - mpmath.fsum(map(mpmath.log, x)) / 30
        root = mpmath.findroot(
            lambda a: mpmath.log(a) - mpmath.psi(0, a) - gap, (0.4 / gap, 1 / gap), "anderson"
        )
    expected = [float(root), float(root) / x.mean()]
    assert estimates(gamma.fit(x)) == pytest.approx(expected, rel=1e-8)
    assert estimates(gamma.fit_many(np.array([x, x])))[:, 1] == pytest.approx(expected, rel=1e-8)


def test_trigamma_on_many_values():
    u = np.geomspace(1e-8, 1e12, 500)
    assert trigamma(u) == pytest.approx(special.polygamma(1, u), rel=1e-13)


def test_sines_and_cosines_at_every_angle():
    x = np.append(rng.vonmises(2.5, 2, 500), [-np.pi, np.pi, 0, np.pi / 2])
    mean = np.exp(1j * x).mean()
    kappa = optimize.brentq(lambda k: special.i1(k) / special.i0(k) - abs(mean), 1, 9, xtol=1e-14)
    fit = symle.families.von_mises().fit(x)
    assert estimates(fit) == pytest.approx([np.angle(mean), kappa], rel=1e-10)


@pytest.mark.parametrize(
    "p", ["(1 + erf((a + b*z)/sqrt(2)))/2", "erfc(-(a + b*z)/sqrt(2))/2"], ids=["erf", "erfc"]
)
@pytest.mark.parametrize("far", [0, 60])
def test_a_probit_however_it_is_written_and_with_a_row_far_out(p, far):
    z = np.append(rng.normal(size=300), far)
    x = (rng.random(301) < special.ndtr(0.3 + z)).astype(float)
    fit = model(f"({p})**x*(1 - {p})**(1 - x)", "x:N0", "a:R b:R", "x <= 1", "z:R").fit(
        {"x": x, "z": z}
    )
    rows = slice(300 if far else None)  # that row's probability is 1
    expected = sm.Probit(x[rows], sm.add_constant(z[rows])).fit(disp=False, tol=1e-13)
    assert estimates(fit) == pytest.approx(expected.params, rel=1e-8)
    assert errors(fit) == pytest.approx(expected.bse, rel=1e-7)
    assert "global" in str(fit)


def test_a_probit_of_counts_is_not_taken_for_one_of_zeros_and_ones():
    p, z = "(1 + erf((a + b*z)/sqrt(2)))/2", rng.normal(size=200)
    x = rng.binomial(3, special.ndtr(z))
    m = model(f"({p})**x*(1 - {p})**(3 - x)", "x:N0", "a:R b:R", "x <= 3", "z:R")
    family = sm.families.Binomial(sm.families.links.Probit())
    expected = sm.GLM(np.c_[x, 3 - x], sm.add_constant(z), family).fit(tol=1e-14).params
    assert estimates(m.fit({"x": x, "z": z})) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("power", [0.7, 1.6])
def test_a_power_of_a_kink(power):
    x = stats.gennorm(power, 1, 2).rvs(401, random_state=rng)
    fit = model("exp(-(Abs(x - m)/s)**p)/s", "x:R", "m:R s:+").fit(x, known={"p": power})
    m = estimates(fit)[0]
    if power > 1:
        root = optimize.brentq(lambda m: np.sign(x - m) @ abs(x - m) ** (power - 1), 0, 2)
        assert m == pytest.approx(root, rel=1e-8)
    else:
        assert np.abs(x - m).min() < 1e-8 and np.isnan(errors(fit)[0])


def test_groups_of_counts_are_tallied_apart():
    x = rng.negative_binomial(2, 0.4, (6, 200)).astype(float)
    x[4, 7], m = 1.5, symle.families.negative_binomial()
    fits = m.fit_many(x)
    assert "x = 1.5 in row 7" in fits.reasons[4]
    for g in (0, 5):
        expected = sm.NegativeBinomial(x[g], np.ones(200)).fit(disp=False, method="newton").llf
        assert fits.log_likelihood[g] == pytest.approx(expected, abs=1e-7)


def test_axes_of_many_small_matrices():
    matrices = rng.normal(size=(50, 2, 2))
    matrices += matrices.transpose(0, 2, 1)
    matrices[:3] = np.eye(2), np.diag([1, -3]), np.zeros((2, 2))
    values, vectors = principal_axes(matrices, np.ones((50, 2)))
    assert values == pytest.approx(np.linalg.eigvalsh(matrices))
    assert matrices @ vectors == pytest.approx(vectors * values[:, None])


def test_a_large_step_fails_only_in_the_group_that_is_not_definite():
    root, score = rng.normal(size=(20, 40)), rng.normal(size=20)
    points = [pack(0, 0, score, sign * root @ root.T) for sign in (1, -1)]
    gain, _, step = newton_solver(20, True)(np.transpose(points))
    assert root @ root.T @ np.array(step)[:, 0] == pytest.approx(score)
    assert gain[0] > 0 and np.isnan(gain[1])


@pytest.mark.parametrize("offset", [0, 100, 1e6])
def test_least_squares_however_nearly_collinear(offset):
    z, weights = offset + np.arange(-20.0, 21) / 16, rng.integers(1, 4, 41)
    design = np.c_[np.ones(41), z]
    assert least_squares(design, 3 - 2 * z, weights) == pytest.approx(
        [3, -2], abs=1e-9 * (1 + offset)
    )
    assert least_squares(np.c_[design, z], z, weights) is None


def test_the_score_finishes_a_climb_that_rounding_hides():
    x = np.random.default_rng(8).beta(3e4, 1e7, 300)
    with mpmath.workdps(40):
        means = [mpmath.fsum(map(f, x)) / 300 for f in (mpmath.log, lambda v: mpmath.log1p(-v))]

        def score(*ab):
            return [
                mpmath.psi(0, v) - mpmath.psi(0, sum(ab)) - m
                for v, m in zip(ab, means, strict=True)
            ]

        expected = list(map(float, mpmath.findroot(score, (3.2e4, 1.07e7))))
    assert estimates(symle.families.beta().fit(x)) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("method", ["auto", "newton"])
@pytest.mark.parametrize("noise", [1e-3, 1e-5, 1e-6, 1e-8])
def test_a_line_that_nearly_fits_keeps_the_digits_of_its_spread(noise, method):
    z = np.arange(20.0)
    x = 0.1 + 0.2 * z + noise * np.random.default_rng(0).normal(size=20)
    s = np.std(x - np.polyval(np.polyfit(z, x, 1), z))
    m = model(NORMAL.replace("mu", "a - b*z"), "x", "a b s", None, "z")
    fit, fits = (
        m.fit({"x": x, "z": z}, method=method),
        m.fit_many({"x": [x, x], "z": z}, method=method),
    )
    assert [estimates(fit)[2], estimates(fits)[2, 1]] == pytest.approx([s, s], rel=1e-7, abs=0)
    assert fit.log_likelihood == pytest.approx(-10 * (np.log(2 * np.pi * s**2) + 1), abs=1e-5)


@pytest.mark.parametrize("method", ["auto", "newton"])
def test_an_inverse_gaussian_that_hardly_varies(method):
    x = 1 + 1e-6 * np.random.default_rng(0).normal(size=50)
    shape = 1 / np.mean((x - x.mean()) ** 2 / (x * x.mean() ** 2))
    fit = symle.families.inverse_gaussian().fit(x, method=method)
    assert estimates(fit) == pytest.approx([x.mean(), shape], rel=1e-7)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_derivatives_by_differences(order):
    a, x = np.array([-2, 0, 0.05, 2.5, 300]), np.array([1e-5, 3, 0.3, 9, 280])
    with mpmath.workdps(30):
        expected = [
            float(mpmath.diff(lambda s, t: mpmath.log(mpmath.gammainc(s, t)), at, (order, 0)))
            for at in zip(a, x, strict=True)
        ]
    differentiate = build_stencil("log_uppergamma", (0,) * order).differentiate
    with np.errstate(all="ignore"):
        actual = differentiate(a, x)
    assert actual == pytest.approx(expected, rel=1e-8 if order < 3 else 1e-4)


@pytest.mark.parametrize("limit", [1, 6, 100])
def test_a_slow_function_in_some_rows_only(limit):
    x = np.random.default_rng(0).gamma(3, size=300)
    x, event = np.minimum(x, limit), x < limit

    def cost(p):
        law = stats.gamma(p[0], scale=1 / p[1])
        return -law.logpdf(x[event]).sum() - law.logsf(x[~event]).sum()

    fit = gamma.censored(event=sp.Symbol("d")).fit({"x": x, "d": event})
    best = optimize.minimize(cost, [3, 1], method="Nelder-Mead", tol=1e-10)
    assert estimates(fit) == pytest.approx(best.x, rel=1e-5)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-8)
    assert np.linalg.inv(fit.cov) == pytest.approx(approx_hess(best.x, cost), rel=1e-4)


def test_rounding_does_not_push_a_formula_out_of_the_support():
    m, r = model("exp(-(x - b*z))", "x:R", "b:R", "x >= b*z", "z:+"), np.random.default_rng(0)
    for z in r.uniform(1, 9, (200, 7)).round(1):
        x = (0.1 * z + r.exponential(size=7)).round(2)
        fit = m.fit({"x": x, "z": z})
        assert (fit.method, *estimates(fit)) == ("closed form", pytest.approx(np.min(x / z)))


@pytest.mark.parametrize("k", [11, 12, 21])
def test_the_information_of_many_covariates_by_panels(k):
    z = np.random.default_rng(k).normal(size=(k, 400))
    x = np.random.default_rng(0).poisson(np.exp(z.mean(0)))
    eta = " + ".join(f"b{j}*z{j}" for j in range(k))
    params, covariates = (" ".join(f"{c}{j}:R" for j in range(k)) for c in "bz")
    poisson = model(f"exp(x*({eta}) - exp({eta}))", "x:N0", params, covariates=covariates)
    fit = poisson.fit({"x": x} | {f"z{j}": column for j, column in enumerate(z)})
    expected = sm.Poisson(x, z.T).fit(disp=False, tol=1e-13)
    assert estimates(fit) == pytest.approx(expected.params, rel=1e-8)
    assert np.asarray(fit.cov) == pytest.approx(expected.cov_params(), rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("rows", [2001, 2004, 20_000])
@pytest.mark.parametrize("share", [0.25, 0.5])
@pytest.mark.parametrize("digits", [1, 15])
def test_a_quantile_without_a_whole_sort(rows, share, digits):
    x = np.random.default_rng(rows).normal(size=rows).round(digits)
    before = x.copy()
    density = "q*(1 - q)/s*exp(-(Abs(x - m) + (2*q - 1)*(x - m))/(2*s))"
    fit = model(density, "x:R", "m:R s:+", known="q:+").fit(x, known={"q": share})
    assert fit.estimates["m"] == np.quantile(x, share, method="averaged_inverted_cdf")
    assert np.array_equal(x, before)
