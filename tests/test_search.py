"""Likelihoods with several maxima, or none: what a search finds, and what it blames."""

import numpy as np
import pytest
from problems import GAMMA, STUDENT, estimates, model
from scipy import optimize, stats

import symle

student = model(STUDENT, "x:R", "nu:+ mu:R s:+")
negative_binomial = model(
    "gamma(x + r)/(gamma(r)*factorial(x))*(r/(r + exp(a)))**r*(exp(a)/(r + exp(a)))**x",
    "x:N0",
    "a:R r:+",
)


def test_the_highest_of_three_clusters_is_found():
    location, grid = model("1/(pi*(1 + (x - m)**2))", "x:R", "m:R"), np.linspace(-1, 11, 12_001)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = 5 * rng.integers(3, size=50) + rng.normal(0, 0.1, 50)
        highest = stats.cauchy.logpdf(x[:, None], grid).sum(0).max()
        assert location.fit(x).log_likelihood == pytest.approx(highest, abs=1e-4), seed


@pytest.mark.parametrize("seed", [0, 9])
def test_a_location_near_zero_is_not_said_to_run_away(seed):
    x = np.random.default_rng(seed).normal(size=100)
    assert stats.kurtosis(x) < 0
    with pytest.raises(symle.NoMaximumError, match="as nu → ∞, and never"):
        student.fit(x)


def test_a_narrow_peak_is_found_though_most_starts_run_to_the_normal():
    x = np.concatenate([np.linspace(-0.01, 0.01, 9), [4.99, 5, 5.01, 5.02], [9.99, 10, 10.01]])
    near = optimize.minimize(
        lambda p: -stats.t.logpdf(x, *p).sum(), [0.25, 0, 0.005], method="Nelder-Mead", tol=1e-11
    )
    assert -near.fun > stats.norm.logpdf(x, x.mean(), x.std()).sum()
    assert student.fit(x).log_likelihood == pytest.approx(-near.fun, abs=1e-6)


def test_a_climb_into_an_edge_does_not_hide_a_regular_maximum():
    pareto = model("(1 + xi*x/s)**(-1/xi - 1)/s", "x:+", "xi:R s:+", "1 + xi*x/s > 0")
    x = np.random.default_rng(33).weibull(1.5, 10)
    expected = optimize.minimize(
        lambda p: -stats.genpareto.logpdf(x, p[0], 0, p[1]).sum(),
        [-0.7, 1.8],
        method="Nelder-Mead",
        tol=1e-11,
    )
    assert estimates(pareto.fit(x)) == pytest.approx(expected.x, rel=1e-6)


def test_counts_have_a_maximum_just_where_they_are_overdispersed():
    x = np.random.default_rng(0).poisson(np.linspace(1, 15, 40)[:, None], (40, 30))
    reasons = negative_binomial.fit_many(x).reasons
    assert list(reasons == "") == list(x.var(1) > x.mean(1))
    assert all("as r → ∞, and never" in reason for reason in reasons if reason)


def test_groups_that_are_alike_but_for_their_weights_fail_apart():
    x = np.tile([1.0, 1.0, 4.0], (4, 1))
    weights = np.array([[1, 1, 0], [1, 1, 1], [1, 1, 0], [1, 1, -1]])
    reasons = model(GAMMA, "x:+", "alpha:+ lam:+").fit_many(x, weights=weights).reasons
    assert [reason.startswith("no maximum") for reason in reasons] == [True, False, True, False]
    assert reasons[1] == ""
    assert "weight" in reasons[3]


@pytest.mark.parametrize(("family", "law"), [("normal", stats.norm), ("gumbel", stats.gumbel_r)])
def test_a_location_whose_last_step_is_lost_in_rounding(family, law):
    m, offset = getattr(symle.families, family)(), 1e12
    for seed in range(100):
        x = offset + np.random.default_rng(seed).standard_t(3, 60)
        found = estimates(m.fit(x)) - [offset, 0]
        assert found == pytest.approx(law.fit(x - offset), abs=2 * np.spacing(offset)), seed
