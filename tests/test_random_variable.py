"""Models from sympy.stats variables, against textbook estimators."""

import math

import pytest
import sympy as sp
from sympy import stats

from symle import DataError, Model, ModelError

mu = sp.Symbol("mu", real=True)
sigma, rate, p, top = sp.symbols("sigma lambda p theta", positive=True)
N = sp.Symbol("N", integer=True, positive=True)


@pytest.mark.parametrize(
    ("variable", "data", "expected", "outside"),
    [
        (stats.Normal("x", mu, sigma), [1, 2, 6], [3, math.sqrt(14 / 3)], math.inf),
        (stats.Exponential("x", rate), [1, 2, 6], [1 / 3], -1),
        (stats.Uniform("x", 0, top), [1, 2, 6], [6], -1),
        (stats.Pareto("x", top, rate), [1, 2, 4], [1, 1 / math.log(2)], -1),
        (stats.Poisson("x", rate), [1, 2, 6], [3], 0.5),
        (stats.Geometric("x", p), [1, 2, 6], [1 / 3], 0),
        (stats.Bernoulli("x", p), [1, 0, 0, 0], [1 / 4], 2),
        (stats.Bernoulli("x", p, 1, -1), [1, -1, -1, -1], [1 / 4], 0),
        (stats.Binomial("x", 10, p), [1, 2, 6], [0.3], 11),
        (stats.FiniteRV("x", {1: p / 2, 2: p / 2, 5: 1 - p}), [1, 2, 2, 5], [3 / 4], 3),
    ],
)
def test_estimates_and_support(variable, data, expected, outside):
    model = Model.from_random_variable(variable)
    assert list(model.fit(data).estimates.values()) == pytest.approx(expected)
    with pytest.raises(DataError):
        model.fit([*data, outside])


def test_other_symbols_are_constants():
    model = Model.from_random_variable(stats.Binomial("heads", N, p), params=[p])
    assert model.fit({"heads": [8]}, known={N: 10}).estimates[p] == pytest.approx(0.8)


@pytest.mark.parametrize(
    "variable",
    [
        mu,
        2 * stats.Normal("x", mu, 1),
        stats.Normal("x", stats.Normal("m", mu, 1), 1),
        stats.Coin("x", p),
        stats.Binomial("x", 3, p, 2, 1),
    ],
)
def test_what_has_no_single_numeric_density(variable):
    with pytest.raises(ModelError):
        Model.from_random_variable(variable)
