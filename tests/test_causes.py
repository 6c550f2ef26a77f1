"""Degenerate data give the maximum that they have, or the true reason that they have none."""

import numpy as np
import pytest
import sympy as sp
from problems import estimates
from scipy import stats

import symle
from symle import Model, NoMaximumError, families


@pytest.mark.parametrize("name", ["weibull", "gev", "pareto", "log_logistic", "gompertz"])
def test_constant_data_have_an_unbounded_likelihood(name):
    with pytest.raises(NoMaximumError, match="grows without limit") as raised:
        getattr(families, name)().fit([4.0] * 20)
    assert "lambda →" not in str(raised.value) and "mu →" not in str(raised.value)


def test_a_pole_at_an_edge_is_an_unbounded_likelihood():
    with pytest.raises(NoMaximumError, match="grows without limit"):
        families.generalized_pareto().fit([1.2, 3.4, 2.2, 4.0, 3.1])


def test_overlapping_intervals_drive_the_scale_to_zero():
    model = families.normal().censored(lower="a", upper="b")
    with pytest.raises(NoMaximumError, match="sigma → 0"):
        model.fit({"a": [1, 2, 2.5], "b": [3, 4, 5]})


@pytest.mark.parametrize("centre", [0, 7.5])
def test_a_flat_maximum_is_found_to_more_digits_than_the_likelihood_shows(centre):
    # The log-likelihoods are −log(4 + d⁴) and −d⁶, at a distance d from the centre.
    fit = families.cauchy().fit([centre - 1, centre + 1], known={"sigma": 1})
    assert estimates(fit) == pytest.approx([centre], abs=1e-5)
    cubic = Model(f"exp(-(x - (m - {centre})^3)^2/2)/sqrt(2 pi)", "x", "m")
    assert estimates(cubic.fit([-1, 1])) == pytest.approx([centre], abs=1e-4)


def test_a_ridge_of_maxima_is_not_called_a_constant_likelihood():
    with pytest.raises(NoMaximumError, match=r"no unique maximum.*equally"):
        families.cauchy().fit([1, 5])


def test_a_squared_predictor_may_change_sign_among_the_rows():
    z = np.arange(12.0)
    x = np.random.default_rng(1).poisson((5 - 0.9 * z) ** 2)
    model = families.poisson().substitute({"lambda": "(a + b z)^2"}, params="a b", covariates="z")
    at_truth = stats.poisson.logpmf(x, (5 - 0.9 * z) ** 2).sum()
    assert model.fit({"x": x, "z": z}).log_likelihood >= at_truth


def test_an_edge_may_have_cases_with_no_default():
    y, g, a, b = sp.symbols("y g a b")
    limit = sp.Piecewise((a, sp.Eq(g, 1)), (b, sp.Eq(g, 2)))
    model = Model(1 / limit, y, [a, b], covariates=[g], support=(y > 0) & (y <= limit))
    assert estimates(model.fit({"y": [1, 2, 4, 5], "g": [1, 1, 2, 2]})) == pytest.approx([2, 5])


def test_a_shifted_reciprocal_has_a_variance_only_past_two_rows():
    model = Model("(t + 1) x^t", "x", "t > -1", support="0 < x < 1")
    assert "finite for n > 2" in str(model.derive().with_properties())


def test_errors_beside_an_integer_are_labelled_as_conditional():
    model = Model("binomial(N, x) p^x (1 - p)^(N - x)", "x", "0 < p < 1, N in naturals")
    assert "take N as known" in str(model.fit([4, 5, 5, 6]))


def test_a_function_of_the_parameters_may_be_text():
    fit = symle.families.normal().fit([1, 3])
    assert fit.estimate_of("sigma/mu").value == pytest.approx(0.5)


def test_a_histogram_counts_the_rows_that_it_does_not_show():
    ax = families.lognormal().fit([1, 2, 2, 3, 3, 4, 5, 1000]).plot()
    assert "data (1 out of view)" in ax.get_legend_handles_labels()[1]


def test_a_scale_that_starts_at_zero_is_not_an_exact_fit():
    z = np.linspace(-1, 2, 40)
    x = np.random.default_rng(2).normal(1, 2 + 0.5 * z)
    normal = Model("exp(-(x - m)^2/(2 s^2))/(s sqrt(2 pi))", "x", "m; s > 0")
    model = normal.substitute({"s": "u + v z"}, params="u v", covariates="z").censored(event="d")
    at_truth = stats.norm.logpdf(x, 1, 2 + 0.5 * z).sum()
    assert model.fit({"x": x, "z": z, "d": np.ones(40)}).log_likelihood >= at_truth
