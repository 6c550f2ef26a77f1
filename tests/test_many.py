"""Many groups at once give what each gives alone."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import GAMMA, GEV, LOGIT, NORMAL, STUDENT, WEIBULL, errors, estimates, model
from scipy import stats

import symle
from symle.render import progress

rng = np.random.default_rng(0)
weibull = model(WEIBULL, "x:+", "k:+ lam:+")
logit = model(LOGIT, "x:N0", "a:R b:R", "x <= 1", "z:R")
cells = rng.multinomial(12, [0.1, 0.3, 0.6], (12, 1)).transpose(2, 0, 1)

# fmt: off
BATCHES = {
    "closed": (model(NORMAL, "x", "mu s"), {"x": rng.normal(1e6, 2, (12, 9))}),
    "statistics": (model(GAMMA, "x:+", "alpha:+ lam:+"), {"x": rng.gamma(2, 3, (12, 20))}),
    "profile": (weibull, {"x": 5 * rng.weibull(2, (200, 20))}),
    "shared-covariate": (logit, {"x": rng.random((12, 40)) < 0.4, "z": rng.normal(size=40)}),
    "search": (model(STUDENT, "x", "nu mu s"), {"x": rng.standard_t(2, (8, 60))}),
    "support": (model(GEV, "x:R", "mu:R s:+ xi:(-1,oo)", "1 + xi*(x - mu)/s > 0"), {"x": rng.gumbel(size=(8, 60))}),
    "bound": (model("(1 + a*x)/2", "x:R", "a:[-1,1]"), {"x": rng.uniform(-1, 1, (12, 4))}),
    "edge": (model("lam*exp(-lam*(x - t))", "x:R", "lam:+ t:R", "x >= t"), {"x": rng.exponential(size=(12, 9))}),
    "kink": (model("exp(-Abs(x - m)/b)/(2*b)", "x", "m b"), {"x": rng.normal(size=(12, 8))}),
    "equality": (model("p**a*q**b*r**c", "a:N0 b:N0 c:N0", "p q r", constraints=["Eq(p + q + r, 1)"]), dict(zip("abc", cells, strict=True))),
}
# fmt: on


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", BATCHES)
def test_each_group_as_if_alone(name, weighted):
    m, data = BATCHES[name]
    shape = next(iter(data.values())).shape
    weights = np.random.default_rng(1).integers(shape[1] == 1, 4, shape) if weighted else None
    fits = m.fit_many(data, weights=weights)
    for g in range(8):
        group = {name: values[g] if values.ndim == 2 else values for name, values in data.items()}
        try:
            fit = m.fit(group, weights=weights[g] if weighted else None)
        except symle.SymleError as error:
            assert fits.reasons[g] == str(error)
            continue
        assert estimates(fits)[:, g] == pytest.approx(estimates(fit), rel=1e-7)
        assert errors(fits)[:, g] == pytest.approx(errors(fit), rel=1e-6, nan_ok=True, abs=1e-9)
        assert fits.log_likelihood[g] == pytest.approx(fit.log_likelihood)
        assert fits.nobs[g] == fit.nobs


def test_a_group_that_fails_has_its_reason_and_stops_no_other():
    x = np.array([[1.0, 2, 4], [2, 2, 2], [1, -1, 3], [1, np.nan, 3]])
    fits = weibull.fit_many(x)
    shape, _, scale = stats.weibull_min.fit(x[0], floc=0)
    assert estimates(fits)[:, 0] == pytest.approx([shape, scale], rel=1e-4)
    assert np.isnan(estimates(fits)[:, 1:]).all()
    for reason, cause in zip(
        fits.reasons, ["", "k → ∞", "x = -1 in row 1", "missing"], strict=True
    ):
        assert cause in reason and bool(cause) == bool(reason)
    assert "3 failed" in str(fits)


@pytest.mark.parametrize(
    ("family", "bad", "cause"),
    [
        ("poisson", 1.5, "not an integer"),
        ("exponential", -0.5, "outside the support"),
        ("bernoulli", 2, "outside the support"),
        ("rayleigh", -1, "outside the support"),
        ("normal", np.inf, "not finite"),
    ],
)
def test_a_bad_row_fails_its_group_even_where_the_sums_look_sound(family, bad, cause):
    good = [1, 0, 0, 1, 0] if family == "bernoulli" else [1, 2, 3, 2, 5]
    fits = getattr(symle.families, family)().fit_many(np.array([good, [bad, *good[1:]]]))
    assert not fits.reasons[0] and cause in fits.reasons[1]
    assert np.isnan(estimates(fits)[:, 1]).all()


def test_a_bad_row_fails_its_group_in_a_regression():
    x = np.tile([0.0, 1, 0, 1, 1, 0, 0, 1], (2, 1))
    x[1, 3] = 0.5
    fits = logit.fit_many({"x": x, "z": np.arange(8.0)})
    assert not fits.reasons[0] and "x = 0.5 in row 3" in fits.reasons[1]


def test_rows_of_weight_zero_may_hold_anything():
    x = np.array([[1.0, 2, 4, 0], [3, 5, 6, -1e12]])
    fits = symle.families.exponential().fit_many(x, weights=[1, 1, 1, 0])
    assert estimates(fits)[0] == pytest.approx([3 / 7, 3 / 14])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_a_long_frame_with_groups_of_any_size(frame):
    labels = rng.choice(list("abcd"), 300, p=[0.05, 0.07, 0.28, 0.6])
    x = rng.normal(size=300)
    table = BATCHES["closed"][0].fit_many(frame({"x": x, "gene": labels}), by="gene").to_frame()
    expected = pd.Series(x).groupby(labels)
    assert list(table.index) == list("abcd")
    assert table["mu"].to_numpy() == pytest.approx(expected.mean().to_numpy())
    assert table["s"].to_numpy() == pytest.approx(expected.std(ddof=0).to_numpy())
    assert list(table["nobs"]) == list(expected.size())


def test_the_null_is_fitted_on_each_groups_own_rows():
    x = (rng.random(200) < 0.4).astype(float)
    z = rng.integers(2, size=(5, 200)).astype(float)
    z[rng.random(z.shape) < 0.2] = np.nan
    test = logit.fit_many({"x": x, "z": z}, missing="drop").test({"b": 0})
    for g, marker in enumerate(z):
        table = [[np.sum((x == i) & (marker == j)) for i in (0, 1)] for j in (0, 1)]
        expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")
        assert (test.statistic[g], test.pvalue[g]) == pytest.approx(expected[:2], rel=1e-6)


def test_a_null_on_a_bound_is_refused():
    with pytest.raises(symle.ModelError, match="right reference"):
        BATCHES["bound"][0].fit_many(BATCHES["bound"][1]).test({"a": 1})


def test_progress_is_shown_only_in_a_terminal(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    for is_terminal in (False, True):
        stream = io.StringIO()
        stream.isatty = lambda answer=is_terminal: answer
        monkeypatch.setattr("sys.stderr", stream)
        weibull.fit_many(BATCHES["profile"][1])
        assert ("200/200" in stream.getvalue()) == is_terminal
