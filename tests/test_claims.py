"""What symle says is true: of a maximum, of an estimator, of a test and of a failure."""

import numpy as np
import pytest
import sympy as sp
from problems import estimates, flatten_text
from scipy import optimize

import symle
from symle import ConvergenceError, DataError, Model, ModelError, NoMaximumError, families

UNIT_NORMAL = "exp(-(x - ({}))^2/2)/sqrt(2 pi)"


@pytest.mark.parametrize("mean", ["t^3 - 4 t", "t^4 - 3 t^2 + t", "t exp(-t^2)", "t + 1/t"])
def test_mean_that_is_not_monotone_proves_nothing(mean):
    model = Model(UNIT_NORMAL.format(mean), "x", "t")
    assert "is the global one" not in flatten_text(model.derive())


def test_highest_maximum_through_a_folded_mean():
    fit = Model(UNIT_NORMAL.format("t^3 - 4 t"), "x", "t").fit([8, 10], start={"t": -1})
    assert estimates(fit) == pytest.approx([optimize.brentq(lambda t: t**3 - 4 * t - 9, 2, 4)])


def test_monotone_mean_keeps_its_proof():
    assert "This is the global maximum." in str(
        Model(UNIT_NORMAL.format("t + exp(t)"), "x", "t").fit([1, 4])
    )


def test_unverified_premise_is_stated():
    density = "(x y)^(a-1) exp(-b (x + y)) b^(2 a)/Gamma(a)^2"
    model = Model(density, "x y", "a > 0, b > 0", support="x > 0, y > 0")
    assert "Assuming that the total mass" in flatten_text(model.derive())
    assert "if the density's mass" in flatten_text(model.fit({"x": [1, 2], "y": [4, 3]}))


def test_each_side_of_a_pole_has_its_own_condition():
    derivation = Model(UNIT_NORMAL.format("1/t"), "x", "t").derive(size=1)
    (x,) = derivation.estimators["t"].free_symbols
    for value in (-4, 4):
        assert derivation.estimators["t"].subs(x, value) == sp.Rational(1, value)
        assert all(condition.subs(x, value) for condition in derivation.conditions)


def test_formula_skips_the_rows_of_a_point_mass():
    model = Model("w if x = 0 else (1-w) a x^(a-1)", "x", "0 < w < 1, a > 0", support="0 <= x <= 1")
    derivation, x = model.derive(), sp.IndexedBase("x")
    formula = derivation.estimators["a"].subs(derivation.size, 3).doit()
    assert formula.subs({x[1]: 0, x[2]: sp.exp(-1), x[3]: sp.exp(-3)}).doit() == sp.S.Half


def test_properties_need_an_estimator_that_always_exists():
    shifted = Model(UNIT_NORMAL.format("m"), "x", "m > 0").derive()
    assert not shifted.bias_is_exact.get("m", False)
    assert not shifted.sampling_distribution
    assert "no estimator" in flatten_text(families.lognormal().derive(size=1).with_properties())
    assert "Subtracting" not in flatten_text(
        families.exponential().derive(size=1).with_properties()
    )


@pytest.mark.parametrize(
    "density", [UNIT_NORMAL.format("a - 2 b"), "1/(pi (1 + (x - a b)^2))", "exp(-abs(x - a - b))/2"]
)
def test_unidentified_parameters_are_named(density):
    model = Model(density, "x", "a b")
    assert "not identified" in flatten_text(model.derive())
    with pytest.raises(NoMaximumError, match="a and b can't be told apart"):
        model.fit([1, 2, 4, 7, 8])


def test_collinear_indicators_are_not_separation():
    g = np.arange(40) % 2
    model = families.bernoulli().substitute(
        {"p": "1/(1 + exp(-a - b g - c h))"}, params="a b c", covariates="g h"
    )
    with pytest.raises(NoMaximumError, match="a, b and c can't be told apart"):
        model.fit({"x": np.arange(40) % 3 == 0, "g": g, "h": 1 - g})


def test_constant_likelihood_is_not_divergence():
    model = families.exponential().truncated(2, 9).censored(lower="a", upper="b")
    with pytest.raises(NoMaximumError, match="does not depend on it"):
        model.fit({"a": [2, 1, 0], "b": [9, 9, 12]})


def test_search_does_not_prove_that_no_maximum_exists():
    with pytest.raises(NoMaximumError, match="no maximum was found"):
        families.student_t().fit(np.linspace(-1, 1, 30))
    with pytest.raises(NoMaximumError, match="no maximum exists"):
        families.exponential().censored(event="d").fit({"x": [1, 2], "d": [0, 0]})


def test_impossible_data_are_proved_so():
    with pytest.raises(DataError, match=r"row 1.*whatever the parameters"):
        Model("r^3 x^2 exp(-r x)/2", "x", "r > 0", support="x >= 0").fit([1, 0])
    with pytest.raises(DataError, match="no parameter values put"):
        Model("1", "x", "t", support="t <= x <= t + 1").fit([0, 3])
    hidden = Model.from_likelihood("exp(-t^2)", "x", "t", support="sin(t) = x")
    with pytest.raises(ConvergenceError, match="give a start"):
        hidden.fit([0.5])


def test_batch_refuses_where_the_single_test_simulates():
    model = Model("(x-t)^(a-1) exp(t-x)/Gamma(a)", "x", "t; a > 0", support="x > t")
    x = np.random.default_rng(0).gamma([[1.7], [9]], size=(2, 200))
    fits = model.fit_many(x, known={})
    assert np.isnan(fits.test({"t": -0.01}).pvalue[0])
    assert fits.test({"t": -0.01}).pvalue[1] == pytest.approx(
        model.fit(x[1]).test({"t": -0.01}).pvalue
    )
    wave = Model(UNIT_NORMAL.format("a exp(b z)"), "x", "a b", covariates="z")
    with pytest.raises(ModelError, match="b has no effect"):
        wave.fit_many({"x": x[:, :6], "z": np.arange(6)}).test({"a": 0})


def test_vector_regression_has_the_proof_of_its_fit():
    m = sp.Symbol("m", integer=True)
    z, beta = sp.MatrixSymbol("z", m, 1), sp.MatrixSymbol("beta", m, 1)
    model = families.gumbel().substitute({"mu": (z.T * beta)[0, 0]}, params=[beta], covariates=[z])
    assert "every local maximum is the global one" in flatten_text(model.derive())
    clash = (
        sp.MatrixSymbol("z", sp.Symbol("sigma"), 1),
        sp.MatrixSymbol("beta", sp.Symbol("sigma"), 1),
    )
    with pytest.raises(ModelError, match="sigma names both"):
        families.gumbel().substitute(
            {"mu": (clash[0].T * clash[1])[0, 0]}, params=[clash[1]], covariates=[clash[0]]
        )


def test_text_is_parsed_in_substitutions_and_limits():
    assert estimates(families.uniform().substitute({"b": "3 a"}).fit([2, 4.5])) == pytest.approx(
        [1.5]
    )
    shifted = families.exponential().truncated("2 c", "inf")
    assert estimates(shifted.fit([5, 7], known={"c": 2})) == pytest.approx([0.5])


def test_disjunction_in_a_list_has_brackets():
    text = flatten_text(symle.families.rayleigh().censored(event="d").derive())
    assert "(dᵢ = 0 or xᵢ > 0)" in text or "(xᵢ > 0 or dᵢ = 0)" in text


@pytest.mark.parametrize("params", [None, "p in [0, 1]", {"p": "[0, 1]"}])
def test_categorical_takes_text(params):
    cells = {"MM": "(1 - p)^2", "MN": "2 p (1 - p)", "NN": "p^2"}
    fit = families.categorical(cells, params=params).fit({"MM": 3, "MN": 5, "NN": 2})
    assert fit.estimates["p"] == pytest.approx(9 / 20)
