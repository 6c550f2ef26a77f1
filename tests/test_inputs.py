"""Data as people hold them, and declarations and data that must be refused."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy as sp
from problems import GAMMA, NORMAL, POISSON, STUDENT, WEIBULL, estimates, model

import symle

x, y, p, q, N = sp.symbols("x y p q N")
poisson = model(POISSON, "x:N0", "lam:+")
coin = model("binomial(N, x)*p**x*(1 - p)**(N - x)", "x", "p", known="N")
VALUES = [1, 0, 1, 1]


@pytest.mark.parametrize(
    "data",
    [
        VALUES,
        tuple(VALUES),
        iter(VALUES),
        [Fraction(1), Decimal(0), sp.Integer(1), True],
        *(np.array(VALUES, kind) for kind in ("bool", "int8", "uint64", "float16", ">f8", object)),
        np.array(VALUES)[:, None],
        np.ma.array(VALUES),
        np.array([(v,) for v in VALUES], [("x", int)]),
        {"x": VALUES, "other": ["a"]},
        {x: VALUES},
        *(pd.Series(VALUES, dtype=kind) for kind in ("Int64", "boolean", "Float32", "category")),
        pd.DataFrame({"x": VALUES, "name": list("abcd")}, index=[9, 8, 7, 6]),
        pl.Series(VALUES),
        pl.DataFrame({"x": [True, False, True, True]}),
    ],
)
def test_every_holder_gives_the_mean(data):
    assert poisson.fit(data).estimates["lam"] == 0.75


@pytest.mark.parametrize(
    "data",
    [
        [1, 2, None, 3],
        [1, 2, np.nan, 3],
        np.ma.array([1, 2, 99, 3], mask=[0, 0, 1, 0]),
        pd.Series([1, 2, pd.NA, 3], dtype="Int64"),
        pl.DataFrame({"x": [1, 2, None, 3]}),
    ],
)
def test_a_missing_value_is_refused_with_its_row_or_dropped_and_counted(data):
    with pytest.raises(symle.DataError, match=r"row 2 .*missing"):
        poisson.fit(data)
    fit = poisson.fit(data, missing="drop")
    assert (fit.estimates["lam"], fit.nobs, fit.dropped) == (2, 3, 1)
    assert "1 row with a missing value was dropped" in str(fit)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([], {}, "empty"),
        ([None], {"missing": "drop"}, "no data"),
        ([1, np.inf], {}, "x = inf in row 1 .* not finite"),
        ([1, 2.5], {}, "x = 2.5 in row 1 .* not an integer"),
        ([np.nan, 1, -1], {"missing": "drop"}, "x = -1 in row 2 .* needs x >= 0"),
        ([1, "2"], {}, "'2' in row 1"),
        ([1j], {}, "complex"),
        ({1, 2}, {}, "not a set"),
        ([[1, 2], [3, 4]], {}, "shape"),
        (pd.Series(pd.to_datetime(["2020-01-01"])), {}, "dates"),
        ({"y": [1]}, {}, "no column x; they have: y"),
        ([1, 2], {"weights": [1]}, "1 weights for 2 rows"),
        ([1, 2], {"weights": [1, -1]}, "weight in row 1"),
        ([1, 2], {"weights": [0, 0]}, "no data"),
        (np.append(np.ones(70_000), -3), {}, "x = -3 in row 70000"),
    ],
)
def test_bad_data_are_refused_with_the_cause(data, options, cause):
    with pytest.raises(symle.DataError, match=cause):
        poisson.fit(data, **options)


def test_the_support_of_plain_symbols_is_inferred():
    with pytest.raises(symle.DataError, match="x = 11 in row 0"):
        coin.fit(11, known={"N": 10})
    with pytest.raises(symle.DataError, match="x = 0 in row 1"):
        model(GAMMA, "x", "alpha lam").fit([1, 0, 2])


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((p**x, x, [p, q]), {}, "q is in neither"),
        ((p**x, y, [p]), {}, "y is in neither"),
        ((p**x, x, [p, x]), {}, "more than once"),
        ((p**x, x, [sp.Symbol("p", positive=True)]), {}, "two different symbols are called p"),
        ((p**x, x, []), {}, "at least one"),
        ((p**x, x, {p: (0, 1)}), {}, "range of p"),
        ((p**x, x, {p: sp.Interval(0, 1)}), {"constraints": [p > 2]}, "no room"),
        ((p**x, x, [p]), {"constraints": [p == 1]}, "Eq"),
        ((p**x, x, [p]), {"constraints": [p < x]}, "holds data"),
        ((sp.Function("g")(x, p), x, [p]), {}, "undefined function g"),
        ((-sp.exp(p * x), x, [p]), {}, "never positive"),
        ((3.0, x, [p]), {}, "SymPy expression"),
    ],
)
def test_bad_declarations_are_refused_with_the_cause(arguments, options, cause):
    with pytest.raises(symle.ModelError, match=cause):
        symle.Model(*arguments, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no value for N"),
        ({"known": {"N": 10, "M": 1}}, "known has M"),
        ({"known": {"N": "10"}}, "must be a number"),
        ({"known": {"N": 10, "p": 2}}, "p = 2 is outside its range"),
        ({"known": {"N": 10}, "start": {"p": 2}}, "start p = 2"),
    ],
)
def test_bad_constants_and_starts(options, cause):
    with pytest.raises(symle.ModelError, match=cause):
        coin.fit(8, **options)


def test_a_parameter_can_be_held():
    fit = model(NORMAL, "x", "mu s").fit([1, 3], known={"mu": 0})
    assert fit.estimates == {sp.Symbol("s"): pytest.approx(np.sqrt(5))}


def test_names_that_python_or_sympy_use_mean_nothing():
    e, pi, gamma = sp.symbols("e pi gamma")
    m = symle.Model(
        sp.E ** (-((e - pi) ** 2) / (2 * gamma)) / sp.sqrt(2 * sp.pi * gamma), e, [pi, gamma]
    )
    assert estimates(m.fit([1, 3], method="newton")) == pytest.approx([2, 1])


def test_the_callers_arrays_are_only_read_and_later_changes_do_no_harm():
    m = model(WEIBULL, "x:+", "k:+ lam:+")
    for rows in (50, 300_000):
        data = np.random.default_rng(0).weibull(2, rows)
        data.flags.writeable = False
        expected, fit = m.fit(data).se, m.fit(data)
        data.flags.writeable = True
        data *= 2
        if rows == 50:
            assert fit.se == expected
        else:
            with pytest.raises(symle.DataError, match="changed"):
                dict(fit.se)


def test_a_model_is_immutable_and_its_arguments_are_readable():
    m = symle.Model(p * sp.exp(-p * x), x, [p], support=x > 0)
    assert (m.observed, m.params, m.support, m.covariates) == (x, (p,), x > 0, ())
    with pytest.raises(AttributeError):
        m.density = p


def test_threads_share_a_fresh_model_and_fits_pickle():
    samples = np.random.default_rng(0).standard_t(3, (8, 100))
    m = model(STUDENT, "x", "nu mu s")
    with ThreadPoolExecutor(8) as pool:
        fits = list(pool.map(m.fit, samples))
    alone = pickle.loads(pickle.dumps(m))
    for fit, sample in zip(pickle.loads(pickle.dumps(fits)), samples, strict=True):
        assert fit.estimates == pytest.approx(alone.fit(sample).estimates)
        assert fit.se == pytest.approx(alone.fit(sample).se)


def test_a_support_may_be_a_set():
    m = symle.Model(p**x * (1 - p) ** (N - x), x, [p], support=sp.Range(0, N + 1))
    assert m.fit([1, 2], known={N: 3}).estimates[p] == 0.5
    for bad in (4, 1.5):
        with pytest.raises(symle.DataError, match=f"x = {bad}"):
            m.fit([1, bad], known={N: 3})
