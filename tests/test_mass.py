"""The support and the mass: inferred, refused, normalised, truncated and censored."""

import numpy as np
import pytest
import sympy as sp
from problems import estimates, flatten_text, maximize
from scipy import special, stats
from sympy.stats import Frechet, IdealSoliton, Triangular

import symle
from symle import DataError, Model, ModelError, families

NORMAL_KERNEL = "exp(-(x-m)^2/(2 s^2))"


@pytest.mark.parametrize(
    ("density", "params", "valid", "invalid", "expected"),
    [
        ("p^x (1-p)^(1-x)", "p", [0, 1, 1, 1], 2, 0.75),
        ("p^x (1-p)^(1-x)", "p", [0, 1, 1, 1], 0.5, 0.75),
        ("r exp(-r x)", "r", [1, 3], -0.1, 0.5),
        ("p (1-p)^(x-1)", "p", [1, 3], 0, 0.5),
        ("t x^(t-1)", "t", [np.exp(-1), np.exp(-3)], 1.2, 0.5),
        ("t*5^t/x^(t+1)", "t", [5 * np.e, 5 * np.e**3], 4, 0.5),
        ("sqrt(2/pi) exp(-x^2/(2 s^2))/s", "s", [1, 7], -1, 5),
    ],
)
def test_unstated_support_is_the_one_with_unit_mass(density, params, valid, invalid, expected):
    model = Model(density, "x", params)
    fit = model.fit(valid)
    assert estimates(fit) == pytest.approx([expected])
    assert "No support was stated" in flatten_text(fit)
    assert "No support was stated" in flatten_text(model.derive())
    with pytest.raises(DataError, match=f"row {len(valid)}.*no support was stated"):
        model.fit([*valid, invalid])


def test_natural_support_may_hold_a_parameter():
    assert estimates(Model("exp(t-x)", "x", "t").fit([4, 2, 9])) == pytest.approx([2])


def test_stated_support_wins():
    fractional = Model("p^x (1-p)^(1-x)", "x", "p", support="0 <= x <= 1")
    assert estimates(fractional.fit([0.2, 0.6])) == pytest.approx([0.4])


@pytest.mark.parametrize(
    ("density", "params", "support", "name"),
    [
        (NORMAL_KERNEL, "m s", None, "s"),
        (f"{NORMAL_KERNEL}/s^2", "m; s > 0", None, "s"),
        ("r^2 exp(-r x)", "r", None, "r"),
        ("r exp(-r x)", "r", "1 <= x <= 20", "r"),
        ("x^(a-1) exp(-x)", "a > 0", "x > 0", "a"),
        ("1 + a x^2", "a", "-1 <= x <= 1", "a"),
    ],
)
def test_varying_mass_is_refused(density, params, support, name):
    model, message = (
        Model(density, "x", params, support=support),
        f"changes with {name},.*normalized",
    )
    for call in (model.derive, lambda: model.fit([1, 1]), lambda: model.fit_many([[1, 1]])):
        with pytest.raises(ModelError, match=message):
            call()


def test_mass_counts_only_for_free_parameters():
    model = Model(NORMAL_KERNEL, "x", "m s")
    assert estimates(model.fit([1, 2, 6], known={"s": 2})) == pytest.approx([3])
    assert model.derive(known={"s": 2}).estimators
    gamma = Model("r^b x^a exp(-r x)", "x", "r > 0", support="x > 0")
    assert estimates(gamma.fit([1, 2, 6], known={"a": 2, "b": 3})) == pytest.approx([1])


def test_likelihood_is_taken_as_given():
    model = Model.from_likelihood(f"{NORMAL_KERNEL}/s^2", "x", "m; s > 0")
    fit = model.fit([1, 2, 6])
    assert estimates(fit) == pytest.approx([3, np.std([1, 2, 6]) / np.sqrt(2)])
    for call in (fit.sample, lambda: fit.cdf(1), lambda: model.censored(event="d")):
        with pytest.raises(ModelError, match="true density"):
            call()


@pytest.mark.parametrize(
    ("density", "covariates", "data", "expected"),
    [
        ("r^x exp(-r)", (), [1, 2, 6], 3),
        ("r^x exp(-r t)", "t", {"x": [1, 5], "t": [1, 3]}, 1.5),
        ("r^d exp(-r x)", "d", {"x": [1, 3], "d": [1, 0]}, 0.25),
        ("r^d q^c exp(-(r+q) x)", "c d", {"x": [1, 3], "d": [1, 0], "c": [0, 1]}, 0.25),
        ("exp(-r x) - exp(-r b)", "b", {"x": [1.0], "b": [2.0]}, np.log(2)),
    ],
)
def test_kernels_and_censored_terms_still_fit(density, covariates, data, expected):
    model = Model(
        density, "x", "r > 0, q > 0" if "q" in density else "r > 0", covariates=covariates
    )
    assert model.fit(data).estimates["r"] == pytest.approx(expected)


def test_assumed_sign_does_not_truncate():
    x, m = sp.Symbol("x", positive=True), sp.Symbol("m")
    model = Model(sp.exp(-((x - m) ** 2) / 2) / sp.sqrt(2 * sp.pi), x, [m])
    assert estimates(model.fit([170, 180])) == pytest.approx([175])


@pytest.mark.parametrize("name", sorted(set(families.__all__) - {"categorical"}))
def test_each_family_has_unit_mass(name):
    family = getattr(families, name)()
    written = Model(family.density, family.observed, family.params, support=family.support)
    assert written._engine.mass.kind.name == "UNIT"


def test_compare_ranks_only_equal_kernels():
    x = np.random.default_rng(0).negative_binomial(3, 0.4, 50)
    poisson = Model("r^x exp(-r)", "x", "r > 0", support="naturals0").fit(x)
    overdispersed = Model(
        "Gamma(x+k)/Gamma(k)*p^k (1-p)^x", "x", "k > 0, 0 < p < 1", support="naturals0"
    ).fit(x)
    with pytest.raises(ModelError, match="kernel"):
        symle.compare(poisson, families.negative_binomial().fit(x))
    assert symle.compare(poisson, overdispersed).best is overdispersed


@pytest.mark.parametrize(
    ("support", "windows"),
    [
        ("abs(x) > 1", [(-np.inf, -1), (1, np.inf)]),
        ("x^2 > 1", [(-np.inf, -1), (1, np.inf)]),
        ("(x+3) (x-5) < 0", [(-3, 5)]),
        ("-3 <= x <= -1 or 1 <= x <= 5", [(-3, -1), (1, 5)]),
        ("-3 < x < 2 or 1 < x < 5", [(-3, 5)]),
        ("x > -3 and not (-1 < x < 1)", [(-3, -1), (1, np.inf)]),
    ],
)
def test_normalizing_respects_the_support(support, windows):
    x = np.array([-1.5, 1.2, 1.9, 2.4, 3.1, 1.4, -1.1, 2.2])

    def compute_mass(m, s, stop=np.inf):
        return sum(np.diff(stats.norm.cdf(np.minimum(ends, stop), m, s))[0] for ends in windows)

    expected, value = maximize(
        lambda m, s: np.sum(stats.norm.logpdf(x, m, s) - np.log(compute_mass(m, s))), [1, 2]
    )
    fit = Model(NORMAL_KERNEL, "x", "m; s > 0", support=support).normalized().fit(x)
    assert estimates(fit) == pytest.approx(expected, rel=1e-5)
    assert fit.log_likelihood == pytest.approx(value)
    assert fit.cdf(1.5).value == pytest.approx(
        compute_mass(*expected, 1.5) / compute_mass(*expected), rel=1e-5
    )
    draws = fit.sample(500, rng=0)
    assert np.all(np.any([(low <= draws) & (draws <= high) for low, high in windows], 0))


def test_point_mass_is_tabulated_and_censored():
    model = Model("w if x = 0 else (1-w) r exp(-r x)", "x", "0 < w < 1, r > 0", support="x >= 0")
    fit = model.fit([0, 0, 0, 1, 2, 3, 4, 10])
    assert fit.cdf([0, 4]).value == pytest.approx([3 / 8, 1 - 5 / 8 / np.e])
    assert fit.quantile([0.3, 0.9]).value == pytest.approx([0, 4 * np.log(6.25)])
    assert np.mean(fit.sample(4000, rng=0) == 0) == pytest.approx(3 / 8, abs=0.03)
    censored = model.censored(event="d").fit({"x": [0, 0, 1, 3, 4], "d": [1, 1, 1, 1, 0]})
    assert estimates(censored) == pytest.approx([2 / 5, 2 / 8])


def test_row_censored_before_an_estimated_threshold_has_probability_one():
    model = Model("r exp(-r (x-m))", "x", "m; r > 0", support="x >= m")
    data = {"x": [3.0, 4, 8, 1, 7], "d": [1, 1, 1, 0, 0]}
    assert estimates(model.censored(event="d").fit(data)) == pytest.approx([3, 3 / 10])
    limits = {"a": data["x"], "b": [3, 4, 8, np.inf, np.inf]}
    assert estimates(model.censored(lower="a", upper="b").fit(limits)) == pytest.approx([3, 3 / 10])


def test_row_censored_at_time_zero_changes_nothing():
    model, x, d = families.lognormal().censored(event="d"), [1.0, 2, 5, 3], [1, 1, 1, 0]
    expected = estimates(model.fit({"x": x, "d": d}))
    assert estimates(model.fit({"x": [*x, 0], "d": [*d, 0]})) == pytest.approx(expected)
    with pytest.raises(DataError, match="row 4"):
        model.fit({"x": [*x, 0], "d": [*d, 1]})


def test_defective_distribution_keeps_its_survivors():
    x, d = np.array([0.2, 0.5, 1.1, 1.9, 3.5, 30, 30, 40, 50]), np.array([1] * 5 + [0] * 4)
    expected, value = maximize(
        lambda a, b: np.sum(d * (np.log(b) + a * x) - b / a * np.expm1(a * x)), [-0.3, 0.3]
    )
    model = Model("b exp(a x - b/a*(exp(a x) - 1))", "x", "a; b > 0", support="x >= 0")
    fit = model.censored(event="d").fit({"x": x, "d": d})
    assert [*estimates(fit), fit.log_likelihood] == pytest.approx([*expected, value], rel=1e-6)


@pytest.mark.parametrize("s", [1.15, 1.6])
def test_heavy_tail_of_a_count_is_summed(s):
    model = families.zipf()
    draws = model.sample({"s": s}, 4000, rng=0)
    assert np.mean(draws > 1e5) == pytest.approx(
        special.zeta(s, 1e5 + 1) / special.zeta(s), abs=0.02
    )
    fit = model.fit(stats.zipf.rvs(1.5, size=100, random_state=1))
    (exponent,), points = estimates(fit), np.array([2, 10**4, 10**8])
    assert fit.survival(points).value == pytest.approx(
        special.zeta(exponent, points + 1) / special.zeta(exponent), rel=1e-6
    )


@pytest.mark.parametrize("mean", ["a + b (z - 2000)", "7000 + a + b z", "a + b*1e4/(z + 273)"])
def test_written_out_density_with_a_distant_centre_can_be_censored(mean):
    density = f"exp(-(x - ({mean}))^2/(2 s^2))/(s sqrt(2 pi))"
    assert Model(density, "x", "a; b; s > 0", covariates="z").censored(event="d")._censoring


def test_truncated_binomial_with_symbolic_trials():
    x = np.array([2, 2, 3, 5])
    expected, _ = maximize(
        lambda p: np.sum(stats.binom.logpmf(x, 7, p) - stats.binom.logsf(1, 7, p)), [0.4]
    )
    assert estimates(families.binomial().truncated(2).fit(x, known={"N": 7})) == pytest.approx(
        expected
    )


def test_random_variables_keep_their_whole_density():
    a, b, c = sp.symbols("a b c")
    k, shape = sp.Symbol("k", integer=True, positive=True), sp.Symbol("shape", positive=True)
    soliton = Model.from_random_variable(IdealSoliton("x", k)).fit([1, 2, 4])
    assert soliton.log_likelihood == pytest.approx(np.log(1 / 4 / 2 / 12))
    x = [-1.5, -0.5, 2.0]
    frechet = Model.from_random_variable(Frechet("x", shape, 1, -2)).fit(x)
    assert estimates(frechet) == pytest.approx(
        maximize(lambda v: stats.invweibull.logpdf(x, v, -2).sum(), [1])[0]
    )
    x = np.array([1.0, 2.2, 2.5, 2.9, 3.1, 4.0, 5.5])
    peaks = [
        maximize(
            lambda lo, hi, m=m: stats.triang.logpdf(x, (m - lo) / (hi - lo), lo, hi - lo).sum(),
            [0, 7],
        )[1]
        for m in x[1:-1]
    ]
    assert (
        Model.from_random_variable(Triangular("x", a, b, c)).fit(x).log_likelihood
        >= max(peaks) - 1e-7
    )


def test_natural_support_is_exact_in_large_units():
    model = Model("exp(-(x-m)/s)/s", "x", {"m": "reals", "s": sp.Interval(500_000, 2_000_000)})
    x = np.array([2e6, 2.5e6, 4.5e6])
    assert estimates(model.fit(x)) == pytest.approx([2e6, 1e6])


@pytest.mark.parametrize("shape", [0.05, 0.1, 0.3])
def test_pole_beyond_the_spacing_of_floats_keeps_its_mass(shape):
    fit = families.beta().fit([0.3, 0.8, 0.99, 0.999], known={"beta": shape})
    expected = stats.beta(fit.estimates["alpha"], shape).cdf(0.9)
    assert fit.cdf(0.9).value == pytest.approx(expected, rel=1e-6)


def test_threshold_above_a_truncation_limit_is_found_beyond_the_plateau():
    shifted = Model("exp(-(x-m))", "x", "m", support="x >= m").truncated(5, 9)
    model = shifted.substitute({"m": "u + exp(u)"}, params="u")
    u = model.fit([5.4, 5.9, 6.5, 7.0, 8.1]).estimates["u"]
    assert u + np.exp(u) == pytest.approx(5.4)


@pytest.mark.parametrize(
    "density",
    [
        "exp(-(x-1/u))/(1+exp(-(x-1/u)))^2",
        "1/(4 cosh((x-1/u)/2)^2)",
    ],
)
def test_survival_of_a_logistic_in_any_spelling(density):
    model = Model(density, "x", "u").censored(event="d")
    assert not model.density.has(sp.Integral)
    actual = model.log_likelihood({"x": [0.3, 2.0], "d": [0, 0]})([0.8])
    assert actual == pytest.approx(stats.logistic.logsf([0.3, 2.0], 1.25).sum())


def test_interval_may_begin_below_the_support_and_have_no_end():
    low, high = np.array([-3, 2.5, 4, -1, 3.0]), np.array([5, 2.5, np.inf, 9, 7])
    pareto = Model("a m^a/x^(a+1)", "x", {"a": "positive", "m": "positive"}, support="x >= m")
    model, data = pareto.censored(lower="low", upper="high"), {"low": low, "high": high}

    def compute_loglik(a):
        frozen = stats.pareto(a, scale=2)
        return np.log(
            np.where(low == high, frozen.pdf(low), frozen.sf(low) - frozen.sf(high))
        ).sum()

    assert estimates(model.fit(data, known={"m": 2})) == pytest.approx(
        maximize(compute_loglik, [1.0])[0]
    )
    assert model.log_likelihood(data)([1.5, 2]) == pytest.approx(compute_loglik(1.5))


def test_a_constant_branch_on_a_half_line_is_not_a_uniform_density():
    model = Model("w if x <= 0 else (1 - w) l exp(-l x)", "x", "w in [0, 1], l > 0")
    fit = model.fit([-3, 0, 0, 1, 2, 6])
    assert list(fit.estimates.values()) == pytest.approx([1 / 2, 1 / 3])
    with pytest.raises(symle.ModelError, match="true density"):
        fit.quantile(0.1)


def test_a_jacobian_term_with_a_removable_singularity_fits():
    x = np.random.default_rng(0).lognormal(1, 0.5, 30)
    density = "x^(l - 1)/s*exp(-((x^l - 1)/l - m)^2/(2 s^2))"
    fit = Model.from_likelihood(density, "x", "l; m; s > 0").fit(x)
    assert fit.estimates["l"] == pytest.approx(stats.boxcox(x)[1], abs=1e-6)


def test_the_cdf_is_accurate_beside_a_pole():
    fit = symle.families.beta().fit([0.58, 0.94, 1 - 5e-10, 0.99987, 1 - 7e-8])
    expected = stats.beta.cdf(0.99987, *fit.estimates.values())
    assert fit.cdf(0.99987).value == pytest.approx(expected, abs=1e-6)


def test_a_count_whose_integral_is_nearly_one_is_still_a_count():
    fit = Model("exp(x log(m) - m)/Gamma(x + 1)", "x", "m in [4.29, 11]").fit([3, 5, 7])
    assert fit.cdf(3).value == pytest.approx(stats.poisson.cdf(3, 5))
