"""Whole weights are frequencies, and any others are sampling weights."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from problems import estimates, flatten_text
from scipy import stats

import symle
from symle import ModelError, families

rng = np.random.default_rng(0)
Z, WEIGHTS = rng.normal(size=80), rng.uniform(20, 400, 80)
DATA = {"x": rng.poisson(np.exp(0.5 + 0.4 * Z)), "z": Z}
MODEL = families.poisson().substitute({"lambda": "exp(a + b z)"}, params="a b", covariates="z")


def fit_with_statsmodels(weights, rows=slice(None)):
    model = sm.GLM(
        DATA["x"][rows], sm.add_constant(Z[rows]), sm.families.Poisson(), var_weights=weights[rows]
    )
    return model.fit(cov_type="HC0", tol=1e-13)


@pytest.mark.parametrize(
    ("weights", "weight_type"),
    [(WEIGHTS, None), (WEIGHTS / WEIGHTS.sum(), None), (np.round(WEIGHTS), "sampling")],
)
def test_sampling_weights_give_sandwich_errors(weights, weight_type):
    fit, expected = (
        MODEL.fit(DATA, weights=weights, weight_type=weight_type),
        fit_with_statsmodels(weights),
    )
    assert estimates(fit) == pytest.approx(expected.params)
    assert fit.cov == pytest.approx(np.asarray(expected.cov_params()))
    assert fit.interval("b") == pytest.approx(tuple(expected.conf_int()[1]))
    assert fit.test({"b": 0}).pvalue == pytest.approx(expected.pvalues[1])
    assert fit.log_likelihood == pytest.approx(
        weights @ stats.poisson.logpmf(DATA["x"], expected.mu)
    )
    assert fit.nobs == 80
    assert "sampling weights" in flatten_text(fit)
    assert fit.bootstrap(400, rng=0).se["b"] == pytest.approx(expected.bse[1], rel=0.2)


def test_sampling_weights_refuse_what_needs_a_likelihood():
    fit = MODEL.fit(DATA, weights=WEIGHTS)
    calls = [
        lambda: fit.aic,
        lambda: fit.bic,
        lambda: fit.interval("b", method="profile"),
        lambda: fit.test({"b": 0}, method="lr"),
        lambda: fit.goodness_of_fit(),
        lambda: fit.fisher_information,
        lambda: symle.compare(fit, fit),
    ]
    for call in calls:
        with pytest.raises(ModelError, match="sampling weights"):
            call()


def test_fractional_frequencies_can_be_declared():
    fit = families.poisson().fit([1, 4], weights=[1.5, 0.5], weight_type="frequency")
    assert [fit.nobs, fit.se["lambda"]] == pytest.approx([2, np.sqrt(1.75 / 2)])
    with pytest.raises(ValueError, match="weight_type"):
        families.poisson().fit([1, 4], weights=[1, 2], weight_type="survey")


def test_batches_and_dask_use_the_sandwich_too():
    groups = np.arange(80) < 35
    fits = MODEL.fit_many(DATA | {"g": groups}, by="g", weights=WEIGHTS)
    expected = fit_with_statsmodels(WEIGHTS, groups)
    assert [fits.se["b"][1], fits.test({"b": 0}).pvalue[1]] == pytest.approx(
        [expected.bse[1], expected.pvalues[1]]
    )
    assert list(fits.nobs) == [45, 35]
    lazy = {name: da.from_array(column, chunks=30) for name, column in DATA.items()}
    fit = MODEL.fit(lazy, weights=da.from_array(WEIGHTS, chunks=30))
    assert list(fit.se.values()) == pytest.approx(fit_with_statsmodels(WEIGHTS).bse)


def test_scale_of_sampling_weights_does_not_move_a_mixture():
    x, model = (
        np.append(rng.normal(0, 1, 200), rng.normal(5, 0.2, 40)),
        symle.mixture([families.normal()] * 2),
    )
    assert estimates(model.fit(x, weights=np.full(240, 1e-4))) == pytest.approx(
        estimates(model.fit(x))
    )
