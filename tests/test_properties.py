"""What must hold on any data."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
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
    evaluate,
    likelihood,
    model,
)
from scipy import optimize

seeds = st.integers(0, 10**6).map(np.random.default_rng)
gev = model(GEV, "x:R", "mu:R s:+ xi:(-1,oo)", "1 + xi*(x - mu)/s > 0")
weibull = model(WEIBULL, "x:+", "k:+ lam:+")
cauchy = model("1/(pi*s*(1 + ((x - m)/s)**2))", "x:R", "m:R s:+")
gumbel = model("exp(-(x - m)/s - exp(-(x - m)/s))/s", "x:R", "m:R s:+")
normal = model(NORMAL, "x:R", "mu:R s:+")
laplace = model("exp(-Abs(x - m)/s)/(2*s)", "x:R", "m:R s:+")

WITH_FORMULAS = [
    (normal, lambda rng: rng.normal(1, 2, 6)),
    (model(POISSON, "x:N0", "lam:+"), lambda rng: 1 + rng.poisson(3, 6)),
    (model("t**2/(1 + t)*(1 + x)*exp(-t*x)", "x:+", "t:+"), lambda rng: rng.gamma(2, 1, 6)),
    (model("exp(-(x - t)**2/(2*t))/sqrt(2*pi*t)", "x:R", "t:+"), lambda rng: rng.normal(size=6)),
    (model("t**x/(factorial(x)*(exp(t) - 1))", "x:N", "t:+"), lambda rng: 2 + rng.poisson(1, 6)),
    (model(NORMAL, "x:R", "mu:[0,1] s:+"), lambda rng: rng.normal(0.5, 2, 6)),
]


@pytest.mark.parametrize(("m", "draw"), WITH_FORMULAS)
@given(rng=seeds)
def test_a_formula_is_the_maximum_of_the_density_as_written(m, draw, rng):
    x, derivation = draw(rng), m.derive()
    density = sp.lambdify([m.observed, *m.params], m.density, "scipy")
    formulas = [evaluate(f, derivation.size, {"x": x}) for f in derivation.estimators.values()]
    bounds = [(max(low, -50) + 1e-9, min(high, 50)) for low, high in m.log_likelihood(x).bounds]
    with np.errstate(all="ignore"):
        found = optimize.minimize(
            lambda p: -np.log(density(x, *p)).sum(),
            [0.7] * len(bounds),
            method="Powell",
            bounds=[(low, min(high, 15)) for low, high in bounds],
            options={"xtol": 1e-10, "ftol": 1e-14},
        )
    assert formulas == pytest.approx(found.x, rel=1e-4, abs=1e-5)


DIFFERENTIATED = [
    (model(GAMMA, "x:+", "alpha:+ lam:+"), lambda rng: {"x": rng.gamma(2, size=3)}),
    (weibull, lambda rng: {"x": rng.gamma(2, size=3)}),
    (model(STUDENT, "x", "nu mu s"), lambda rng: {"x": rng.normal(size=3)}),
    (gev, lambda rng: {"x": 2 + rng.random(3)}),
    (model(TWO_NORMALS, "x", "w m1 s1 m2 s2"), lambda rng: {"x": rng.normal(size=3)}),
    (model(LOGIT.replace("b*z", "b*z - c*z**2"), "x:N0", "a b c", None, "z"), lambda rng: {"x": [0, 1, 1], "z": rng.normal(size=3)}),
    (model("exp(k*cos(x - m))/besseli(0, k)", "x:R", "m:R k:+"), lambda rng: {"x": rng.normal(size=3)}),
    (likelihood("uppergamma(a, b*x)/gamma(a)", "x:+", "a:+ b:+"), lambda rng: {"x": rng.gamma(2, size=3)}),
    (likelihood("(1 - erf((x - m)/s))/2", "x:R", "m:R s:+"), lambda rng: {"x": rng.normal(size=3)}),
]  # fmt: skip


@pytest.mark.parametrize(("m", "draw"), DIFFERENTIATED)
@given(rng=seeds)
def test_score_and_hessian_agree_with_high_precision_differences(m, draw, rng):
    data, k = draw(rng), len(m.params)
    point, ll = rng.uniform(0.3, 0.9, k).tolist(), m.log_likelihood(data)
    density = sp.lambdify([m.observed, *m.covariates, *m.params], m.density, "mpmath")
    rows = [list(map(mpmath.mpf, row)) for row in np.array(list(data.values()), float).T.tolist()]
    i, j = rng.integers(k, size=2)
    unit = np.eye(k, dtype=int)

    def exact(order):
        return float(
            mpmath.diff(
                lambda *p: sum(mpmath.log(density(*row, *p)) for row in rows), point, order.tolist()
            )
        )

    with mpmath.workdps(40):
        assert ll(point) == pytest.approx(exact(0 * unit[0]), rel=1e-12)
        assert ll.score(point)[i] == pytest.approx(exact(unit[i]), rel=1e-9, abs=1e-10)
        assert ll.hessian(point)[i, j] == pytest.approx(
            exact(unit[i] + unit[j]), rel=1e-7, abs=1e-8
        )


@pytest.mark.parametrize("m", [normal, laplace, cauchy, gumbel, gev])
@given(rng=seeds, power=st.integers(-12, 12), shift=st.sampled_from([0, 1e3, -1e7]))
def test_a_change_of_units_changes_only_the_units(m, rng, power, shift):
    x, scale = rng.gumbel(size=61), 10.0**power
    plain, moved = m.fit(x), m.fit((x + shift) * scale)
    back = estimates(moved) / [scale, scale, 1][: len(m.params)] - [shift, 0, 0][: len(m.params)]
    assert back == pytest.approx(estimates(plain), abs=1e-6)
    assert errors(moved)[1] / scale == pytest.approx(errors(plain)[1], rel=1e-5)


@pytest.mark.parametrize("m", [normal, laplace, weibull, cauchy, gev])
@given(rng=seeds)
def test_row_order_and_weights_make_no_difference(m, rng):
    x, counts = 5 + rng.gumbel(size=40), rng.integers(4, size=40)
    weighted, repeated = m.fit(x, weights=counts), m.fit(rng.permutation(np.repeat(x, counts)))
    assert estimates(weighted) == pytest.approx(estimates(repeated), rel=1e-7, abs=1e-8)
    assert errors(weighted) == pytest.approx(errors(repeated), rel=1e-6, nan_ok=True)
    assert (weighted.nobs, weighted.bic) == pytest.approx((repeated.nobs, repeated.bic))


@pytest.mark.parametrize("m", [normal, weibull, gumbel, cauchy])
def test_many_copies_of_a_sample_give_its_own_estimate(m):
    x = 5 + np.random.default_rng(0).gumbel(size=101)
    assert estimates(m.fit(np.sort(np.tile(x, 3000)))) == pytest.approx(
        estimates(m.fit(x)), rel=2e-9
    )
