"""A density is non-negative on its whole support, and a maximum on the boundary is a maximum."""

import numpy as np
import pytest
import sympy as sp
from problems import estimates, maximize
from scipy import stats

import symle
from symle import Model, ModelError, families


@pytest.mark.parametrize(
    ("density", "support", "x", "expected"),
    [
        ("(1 + a x)/2", "-1 <= x <= 1", [-0.3, -0.6, 0.05], -1),
        ("(1 + a x)/2", None, [0.3, 0.6, -0.05], 1),
        ("(1 + a cos(x))/(2 pi)", "0 <= x <= 2 pi", [0.1, 6, 1.7], 1),
        ("a + 2 (1-a) x", "0 <= x <= 1", [0.7, 0.8, 0.45], 0),
        ("3 (1 + a x^2)/(2 (3 + a))", "-1 <= x <= 1", [0.1, -0.2, 0.3], -1),
        ("(1 + a x) exp(-x)/(1 + a)", "x >= 0", [0.1, 0.2, 0.3], 0),
    ],
)
def test_density_stays_nonnegative_where_there_are_no_rows(density, support, x, expected):
    assert estimates(Model(density, "x", "a", support=support).fit(x)) == pytest.approx([expected])


def test_copula_stays_nonnegative_in_its_corners():
    model = Model("1 + a (1-2u) (1-2v)", "u v", "a", support="0 <= u <= 1, 0 <= v <= 1")
    assert estimates(model.fit({"u": [0.2, 0.7, 0.45], "v": [0.1, 0.8, 0.6]})) == pytest.approx([1])


def test_estimate_with_a_negative_density_is_refused():
    model = Model("(1 + a x + b x^2)/(2 + 2*b/3)", "x", "a b", support="-1 <= x <= 1")
    assert model.fit(np.linspace(-0.95, 0.95, 9)).estimates["a"] == pytest.approx(0, abs=1e-9)
    with pytest.raises(ModelError, match="negative on a part"):
        model.fit([-0.4, -0.2, -0.1, 0, 0.1, 0.3, 0.4])


@pytest.mark.parametrize(
    "density", ["(a + b z)^x exp(-a - b z)/x!", "exp(x log(a + b z) - a - b z)/x!"]
)
def test_mean_is_nonnegative_where_the_count_is_zero(density):
    z, x = np.arange(6), np.array([0, 0, 0, 2, 6, 9])
    fit = Model(density, "x", "a b", covariates="z").fit({"x": x, "z": z})
    assert estimates(fit) == pytest.approx([0, x.sum() / z.sum()], abs=1e-8)


def test_probability_is_in_range_on_every_row():
    z, x = np.arange(5), np.array([0, 0, 1, 1, 1])
    fit = Model("(a + b z)^x (1 - a - b z)^(1-x)", "x", "a b", covariates="z").fit({"x": x, "z": z})
    assert estimates(fit) == pytest.approx([0, 0.25], abs=1e-8)


def test_empty_cell_may_have_probability_zero():
    p, f = sp.symbols("p f")
    cells = {
        "AA": p**2 + f * p * (1 - p),
        "Aa": 2 * p * (1 - p) * (1 - f),
        "aa": (1 - p) ** 2 + f * p * (1 - p),
    }
    fit = families.categorical(cells, params=[p, f]).fit({"AA": 12, "Aa": 8, "aa": 0})
    assert estimates(fit) == pytest.approx([0.8, -0.25], rel=1e-7)


def test_last_of_many_cells_may_be_the_remainder():
    shares = sp.symbols("p0:17")
    counts = dict(enumerate(range(3, 21)))
    fit = families.categorical(dict(enumerate([*shares, 1 - sum(shares)]))).fit(counts)
    assert fit.estimates["p5"] == pytest.approx(8 / sum(counts.values()))


@pytest.mark.parametrize(("x", "expected"), [([0, 4], 5), ([0.5, 4.0], 5), ([0.5, 4.2], 5)])
def test_strict_bound_on_an_integer_is_strict(x, expected):
    assert estimates(Model("1/N", "x", "N in naturals", support="0 <= x < N").fit(x)) == [expected]


def test_population_is_at_least_the_animals_seen():
    model = Model("C(K,x) C(N-K,k-x)/C(N,k)", "x", "N in naturals")
    assert estimates(model.fit(5, known={"K": 12, "k": 5})) == [12]


def test_closed_bound_at_the_end_of_a_ridge_is_a_maximum():
    x = np.random.default_rng(4).gamma(3, 1, 60)
    model = Model("2/s*exp(-((x-m)/s)^2/2)/sqrt(2 pi)*Phi(a (x-m)/s)", "x", "m; s > 0; a <= 0")
    assert estimates(model.fit(x)) == pytest.approx([x.mean(), x.std(), 0])


def test_closed_range_reaches_the_open_end_of_a_replaced_parameter():
    signal, background = sp.symbols("signal background")
    yields = dict.fromkeys([signal, background], sp.Interval(0, sp.oo))
    peak = families.normal().substitute({"mu": 5, "sigma": "width"}, params="width > 0")
    shape = symle.mixture([peak.truncated(0, None), families.exponential()])
    model = symle.joint(
        shape.substitute({"w": signal / (signal + background)}, params=yields),
        families.poisson(observed="n").substitute({"lambda": signal + background}, params=yields),
    )
    x = np.random.default_rng(0).exponential(1, 30).clip(max=3)
    fit = model.fit({"x": x, "n": [30]}, known={"width": 0.3})
    assert [fit.estimates[p] for p in (signal, background, "lambda")] == pytest.approx(
        [0, 30, 1 / x.mean()]
    )
    assert fit.test({signal: 0}, replicates=9).pvalue == 1


def test_steps_and_parities_follow_sympy():
    x, z, a = sp.symbols("x z a", real=True)
    step = Model(
        sp.exp(-((x - a * sp.Heaviside(z)) ** 2) / 2) / sp.sqrt(2 * sp.pi), x, [a], covariates=[z]
    )
    assert estimates(step.fit({"x": [0, 3, 6], "z": [-1, 0, 1]})) == pytest.approx([6])
    n = sp.Symbol("n", odd=True, positive=True)
    assert estimates(Model(1 / n, x, [n], support=(x >= 0) & (x <= n)).fit([1, 5.5])) == [7]
    thirds = Model(
        (1 - a) * a ** (x / 3), x, {a: sp.Interval.open(0, 1)}, support=sp.Range(0, sp.oo, 3)
    )
    assert estimates(thirds.fit([0, 3, 15])) == pytest.approx([2 / 3])
    with pytest.raises(symle.DataError, match="row 1"):
        thirds.fit([0, 4])


def test_variance_of_an_even_number_of_normals_is_positive():
    model = Model("exp(-(a^2 + b^2 + c^2 + d^2)/(2 v))/(2 pi v)^2", "a b c d", "v")
    assert estimates(model.fit(dict.fromkeys("abcd", (1, 3)))) == pytest.approx([5])


def test_condition_on_a_group_applies_to_that_group():
    x, (m, g) = sp.Symbol("x"), sp.symbols("m g", integer=True)
    start = sp.IndexedBase("start", shape=(m,))
    model = Model(sp.exp(start[g] - x), x, [start], covariates=[g], support=x >= start[g])
    assert model.fit({"x": [3, 4, 8, 7], "g": [1, 1, 2, 2]}).estimates["start"] == pytest.approx(
        [3, 7]
    )


def test_two_kinks_are_placed_on_the_best_rows():
    x = np.round(stats.trapezoid.rvs(0.3, 0.7, 1, 8, size=9, random_state=5), 2)
    model = Model(
        "2 min((x-a)/(b-a), 1, (d-x)/(d-c))/(d+c-a-b)",
        "x",
        "a b c d",
        support="a <= x <= d",
        constraints="a < b, b <= c, c < d",
    )
    fit = model.fit(x, known={"a": 0.5, "d": 9.5})
    best = max(
        stats.trapezoid.logpdf(x, (b - 0.5) / 9, (c - 0.5) / 9, 0.5, 9).sum()
        for b in x
        for c in x
        if b <= c
    )
    assert fit.log_likelihood >= best - 1e-7


@pytest.mark.parametrize(
    "density",
    [
        "exp(-sign(m-x) (m-x)/b)/(2 b)",
        "exp(-max(x-m, m-x)/b)/(2 b)",
        "1/(2 b max(exp((x-m)/b), exp((m-x)/b)))",
    ],
)
def test_kink_is_recognised_in_any_spelling(density):
    fit = Model(density, "x", "m; b > 0").fit([1, 2, 4, 8, 10])
    assert [*estimates(fit), fit.se["b"]] == pytest.approx([4, 3, 3 / np.sqrt(5)])


def test_kink_far_from_the_first_start():
    expected, _ = maximize(lambda t: -abs(t + np.exp(2 * t) - 9), [1])
    assert estimates(
        Model("exp(-abs(x - t - exp(2 t)))/2", "x", "t > 0").fit([8, 9, 12])
    ) == pytest.approx(expected)


def test_a_mean_of_zero_in_some_rows_is_a_bound_and_not_an_edge_of_the_support():
    model = families.poisson().substitute({"lambda": "b + s z"}, params="b s", covariates="z")
    x, z = np.array([0, 0, 1, 3, 4, 5, 9, 8]), np.array([0, 0, 1, 1, 2, 2, 4, 4])
    fit = model.fit({"x": x, "z": z})
    slope = x.sum() / z.sum()
    assert estimates(fit) == pytest.approx([0, slope], abs=1e-9)
    assert fit.se["s"] == pytest.approx(slope / np.sqrt(x.sum()))
    low, high = fit.interval("b")
    top = stats.poisson.logpmf(x, slope * z).sum()
    _, at_end = maximize(lambda s: stats.poisson.logpmf(x, high + s * z).sum(), [2.0])
    assert low == 0 and 2 * (top - at_end) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (symle.mixture([families.poisson()] * 2), [2, 3, 2, 3, 4, 1, 2, 3]),
        (families.negative_binomial(), [0] * 15),
    ],
)
def test_a_supremum_that_is_attained_is_not_called_a_divergence(model, x):
    with pytest.raises(symle.NoMaximumError, match="no unique maximum"):
        model.fit(x)


def test_a_truncated_normal_diverges_on_data_more_dispersed_than_the_exponential():
    x = np.random.default_rng(0).gamma(0.6, 1, 60)
    assert x.std() > x.mean()
    with pytest.raises(symle.NoMaximumError, match="mu → −∞"):
        families.normal().truncated(0, None).fit(x)


def test_a_formula_that_reaches_a_bound_through_a_logarithm_lands_on_it():
    bounds = {"u": sp.Interval(sp.Rational(163, 200), 2), "v": sp.Reals}
    model = families.poisson().substitute({"lambda": "exp(u + v z)"}, params=bounds, covariates="z")
    x, z = np.array([2, 0, 2, 2, 0]), np.array([0, 1, 0, 1, 0])
    for fit in (model.fit({"x": x, "z": z}), model.fit_many({"x": np.array([x, x]), "z": z})):
        assert np.all(fit.estimates["u"] == 0.815) and np.isnan(fit.se["u"]).all()


def test_a_start_keeps_its_support_under_a_nonlinear_constraint():
    x = np.array([0.19, 0.22, 0.25, 0.3, 0.5, 1.1])
    model = families.pareto().substitute({"m": "u + exp(u)"}, params="u").censored(event="d")
    fit = model.fit({"x": x, "d": np.ones(6)})
    assert fit.estimates["alpha"] == pytest.approx(1 / np.log(x / x.min()).mean())
