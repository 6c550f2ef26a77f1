"""On many rows: estimates are exact, every row is checked, and the data are not copied."""

import math
import pickle
import tracemalloc

import numpy as np
import pytest
from problems import GAMMA, GEV, LOGIT, NORMAL, POISSON, STUDENT, WEIBULL, errors, estimates, model
from scipy import optimize, special, stats

import symle
from symle.data.source import Source

N = 300_001
gamma = model(GAMMA, "x:+", "alpha:+ lam:+")
gev = model(GEV, "x:R", "mu:R s:+ xi:(-1,oo)", "1 + xi*(x - mu)/s > 0")
logit = model(LOGIT, "x:N0", "a:R b:R", "x <= 1", "z:R")
normal = model(NORMAL, "x", "mu s")
weibull = model(WEIBULL, "x:+", "k:+ lam:+")


def rng():
    return np.random.default_rng(0)


def weibull_by_hand(x, weights=None):
    logs = np.log(x)
    mean = np.average(logs, weights=weights)
    w = 1 if weights is None else weights
    k = optimize.brentq(
        lambda k: 1 / k + mean - np.average(logs, weights=w * x**k), 0.1, 20, xtol=1e-14
    )
    return [k, np.average(x**k, weights=weights) ** (1 / k)]


@pytest.mark.parametrize("order", [np.array, np.sort])
def test_a_weibull_solves_its_equation(order):
    x = order(3 * rng().weibull(1.7, N))
    assert estimates(weibull.fit(x)) == pytest.approx(weibull_by_hand(x), rel=1e-9)


def test_a_student_t_is_a_fixed_point_of_reweighting():
    x = 1 + 2 * rng().standard_t(4, N)
    nu, mu, s = estimates(model(STUDENT, "x", "nu mu s").fit(x))
    w = (nu + 1) / (nu + ((x - mu) / s) ** 2)
    assert [mu, s**2] == pytest.approx([w @ x / w.sum(), w @ (x - mu) ** 2 / N], rel=1e-9)
    gap = special.psi((nu + 1) / 2) - special.psi(nu / 2) - math.log1p(1 / nu)
    assert gap + np.mean(np.log(w) - w) + 1 == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("ratio", [0, 3, 6, 30, 1e9])
def test_a_spread_keeps_its_digits_at_any_offset(ratio):
    x = rng().normal(ratio, 1, N)
    mean = math.fsum(x) / N
    s = math.sqrt(math.fsum((x - mean) ** 2) / N - (math.fsum(x - mean) / N) ** 2)
    assert estimates(normal.fit(x)) == pytest.approx([mean, s], rel=1e-12, abs=1e-15)


@pytest.mark.parametrize("scale", [1e-200, 1e-39, 1, 1e39, 1e200])
def test_a_sum_of_logarithms_at_any_scale(scale):
    x = rng().gamma(3, size=20_000)
    shape, _, theta = stats.gamma.fit(x, floc=0)
    assert estimates(gamma.fit(scale * x)) == pytest.approx([shape, 1 / theta / scale], rel=1e-9)


@pytest.mark.parametrize("bad", [-1.0, 0.0, np.nan, np.inf])
@pytest.mark.parametrize("m", [gamma, weibull])
def test_bad_rows_are_found_even_in_pairs(m, bad):
    x = rng().gamma(3, size=20_000)
    x[[9000, 9000 + 1024]] = bad  # their product may be sound
    with pytest.raises(symle.DataError, match="in row 9000"):
        m.fit(x)


@pytest.mark.parametrize("bad", [-1, 2.5, np.nan, np.inf])
def test_a_bad_count_is_found_though_counts_are_tallied(bad):
    x = rng().poisson(3, 5000).astype(float)
    x[4321] = bad
    for m in (symle.families.negative_binomial(), model(POISSON, "x:N0", "lam:+")):
        with pytest.raises(symle.DataError, match="in row 4321"):
            m.fit(x)


def test_tallied_counts_solve_their_equation():
    x, weights = rng().negative_binomial(3, 0.3, 5000), rng().integers(3, size=5000)
    m = model("gamma(x + r)/(gamma(r)*factorial(x))*p**r*(1 - p)**x", "x:N0", "r:+ p:(0,1)")
    mean = np.average(x, weights=weights)

    def score(r):
        return np.average(special.psi(x + r), weights=weights) - special.psi(r) - np.log1p(mean / r)

    r = optimize.brentq(score, 1, 10, xtol=1e-13)
    assert estimates(m.fit(x, weights=weights)) == pytest.approx([r, r / (r + mean)], rel=1e-8)


def test_sorted_with_a_rare_category_and_an_extreme_row():
    n = 60_000
    z = np.zeros(n)
    z[-7:] = 1
    x = np.sort(rng().random(n) < 0.3).astype(float)
    x[-2:] = 0
    expected = special.logit([x[:-7].mean(), 5 / 7])
    assert estimates(logit.fit({"x": x, "z": z})) == pytest.approx(
        [expected[0], np.diff(expected)[0]], rel=1e-8
    )
    x[-2:] = 1
    with pytest.raises(symle.NoMaximumError, match="b → ∞"):
        logit.fit({"x": x, "z": z})
    y = np.sort(stats.genextreme(0.3).rvs(20_000, random_state=rng()))
    y[-1] = 12
    fit = gev.fit(y)
    assert np.all(np.abs(gev.log_likelihood(y).score(estimates(fit))) * errors(fit) < 1e-5)


@pytest.mark.parametrize("share", [0.01, 0.4, 0.999])
@pytest.mark.parametrize("together", [False, True])
def test_rows_that_are_left_out_change_nothing(share, together):
    r = rng()
    x, weights = 3 * r.weibull(1.7, N), r.integers(3, size=N)
    gaps = np.arange(N) < share * N if together else r.random(N) < share
    holed = np.where(gaps, np.nan, x)
    fit = weibull.fit(holed, missing="drop")
    assert estimates(fit) == pytest.approx(weibull_by_hand(x[~gaps]), rel=1e-8)
    assert (fit.dropped, fit.nobs) == (gaps.sum(), N - gaps.sum())
    assert errors(pickle.loads(pickle.dumps(fit))) == pytest.approx(errors(weibull.fit(x[~gaps])))
    fit = weibull.fit(holed, weights=weights, missing="drop")
    assert estimates(fit) == pytest.approx(weibull_by_hand(x[~gaps], weights[~gaps]), rel=1e-8)
    assert fit.nobs == weights[~gaps].sum()


def test_a_row_keeps_its_number_when_others_are_left_out():
    x, weights = rng().weibull(2, N), np.ones(N)
    x[::3], x[200_000], weights[250_000] = np.nan, -1, -2
    with pytest.raises(symle.DataError, match="x = -1 in row 200000"):
        weibull.fit(x, missing="drop")
    with pytest.raises(symle.DataError, match="weight in row 250000"):
        weibull.fit(x, weights=weights, missing="drop")


def test_a_change_is_noticed_though_few_rows_were_kept():
    x = np.full(N, np.nan)
    x[::2] = rng().weibull(2, len(x[::2]))
    fit = weibull.fit(x, missing="drop")
    x *= 2
    with pytest.raises(symle.DataError, match="changed"):
        errors(fit)


@pytest.mark.parametrize("kind", ["plain", "missing", "weights", "float32"])
def test_memory_does_not_grow_with_the_rows(kind):
    x = rng().weibull(2, 3_000_000).astype("float32" if kind == "float32" else float)
    options = {"weights": np.arange(len(x)) % 3} if kind == "weights" else {"missing": "drop"}
    x[::50] = np.nan if kind == "missing" else 1
    weibull.fit(x[:50], missing="drop")
    tracemalloc.start()
    weibull.fit(x, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6


def test_two_trips_follow_the_one_that_checks_the_rows(monkeypatch):
    z = rng().normal(size=N)
    x = np.random.default_rng(1).random(N) < special.expit(0.5 + z)
    trips, reduce = [], Source.reduce
    monkeypatch.setattr(Source, "reduce", lambda s, *a: (trips.append(s.rows), reduce(s, *a))[1])
    a, b = estimates(logit.fit({"x": x, "z": z}))
    residuals = x - special.expit(a + b * z)
    assert [residuals.mean(), residuals @ z / N] == pytest.approx([0, 0], abs=1e-10)
    assert trips.count(N) == 3
