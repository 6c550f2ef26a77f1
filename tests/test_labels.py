"""Labels of groups and of categories: none is lost, merged or confused with its code."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy as sp
from scipy import stats

import symle
from symle import families

normal = families.normal()
X = [1.0, 2, 3, 5, 7, 9]
theta = sp.Symbol("theta")
PROBABILITIES = [(1 - theta) ** 2, 2 * theta * (1 - theta), theta**2]
BIG = 2**60


def build_genotypes(labels, order=(0, 1, 2)):
    """Hardy–Weinberg: `labels[i]` has i copies of an allele, which is binomial(2, theta)."""
    return families.categorical({labels[i]: PROBABILITIES[i] for i in order})


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "a", "b", "b", np.nan, np.nan],
        ["a", "a", "b", "b", None, pd.NA],
        [("a", 1), ("a", 1), ("b", 1), ("b", 1), None, ("b", np.nan)],
        [BIG + 1, BIG + 1, BIG + 2, BIG + 2, np.nan, np.nan],
        np.ma.array([1, 1, 2, 2, 1, 1], mask=[0, 0, 0, 0, 1, 1]),
        np.array(["2020", "2020", "2021", "2021", "NaT", "NaT"], "datetime64[D]"),
        np.array([*"aabb", np.nan, np.nan], np.dtypes.StringDType(na_object=np.nan)),
        pd.to_datetime(["2020", "2020", "2021", "2021", None, None], utc=True),
        pd.Series([*"aabb", None, None], dtype="category"),
        pd.Series([BIG + 1, BIG + 1, BIG + 2, BIG + 2, None, None], dtype="Int64"),
        pl.Series([BIG + 1, BIG + 1, BIG + 2, BIG + 2, None, None]),
        pl.Series([*"aabb", None, None], dtype=pl.Categorical),
        pl.Series([False, False, True, True, None, None]),
        pa.chunked_array([[*"aabb", None, None]]).dictionary_encode(),
        pa.chunked_array([[BIG + 1, BIG + 1, BIG + 2, BIG + 2, None, None]]),
    ],
)
def test_a_missing_group_label_raises_or_drops_its_row(labels):
    with pytest.raises(symle.DataError, match="g is missing in row 4"):
        normal.fit_many({"x": X, "g": labels}, by="g")
    fits = normal.fit_many({"x": X, "g": labels}, by="g", missing="drop")
    assert fits.estimates["mu"] == pytest.approx([1.5, 4])


@pytest.mark.parametrize(
    "distinct", [[-1, 2**63 + 1, 2**63 + 2], [0.5, BIG + 1, BIG + 2], ["a", "a\0", "b"]]
)
def test_distinct_group_labels_stay_distinct(distinct):
    fits = normal.fit_many({"x": X, "g": [v for v in distinct for _ in range(2)]}, by="g")
    assert fits.groups.tolist() == distinct
    assert fits.estimates["mu"] == pytest.approx([1.5, 4, 8])


def test_group_labels_are_equal_as_dict_keys_are():
    assert list(normal.fit_many({"x": X, "g": [1, 1.0, True, 2, 2.0, 2]}, by="g").nobs) == [3, 3]
    with pytest.raises(symle.DataError, match=r"mixed .*\(int, str\)"):
        normal.fit_many({"x": X, "g": [1, 1, 1, "1", "1", "1"]}, by="g")
    with pytest.raises(symle.DataError, match="no data"):
        normal.fit_many({"x": X, "g": [None] * 6}, by="g", missing="drop")


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize("scale", [1, 2.5])
def test_numeric_labels_are_the_values_of_the_distribution(order, scale):
    labels = [0, scale, 2 * scale]
    fit = build_genotypes(labels, order).fit(dict(zip(labels, [30, 50, 10], strict=True)))
    p, x = 70 / 180, np.array([-1, 0, 0.5, 1, 2, 3])
    expected = stats.binom(2, p)
    assert fit.density(scale * x).value == pytest.approx(expected.pmf(x))
    assert fit.cdf(scale * x).value == pytest.approx(expected.cdf(x))
    assert fit.survival(scale * x).value == pytest.approx(expected.sf(x))
    q = [0.1, 0.5, 0.9]
    assert fit.quantile(q).value == pytest.approx(scale * expected.ppf(q))
    assert fit.density(2 * scale).se == pytest.approx(2 * p * np.sqrt(p * (1 - p) / 180), rel=1e-3)
    low, high = fit.interval(theta)
    assert fit.cdf(0).interval() == pytest.approx(((1 - high) ** 2, (1 - low) ** 2), rel=1e-4)


@pytest.mark.parametrize(
    "labels", [["MM", "MN", "NN"], [1, "1", "x"], [("M", "M"), ("M", "N"), ("N", "N")]]
)
def test_other_labels_have_probabilities_and_no_order(labels):
    fit = build_genotypes(labels).fit(dict(zip(labels, [30, 50, 10], strict=True)))
    expected = stats.binom.pmf([0, 1, 2], 2, 70 / 180)
    assert fit.density(labels).value == pytest.approx(expected)
    assert fit.density(labels[2]).value == pytest.approx(expected[2])
    assert repr(labels[2]) in repr(fit.density(labels[2]))
    with pytest.raises(symle.DataError, match="not one of"):
        fit.density(2)
    for method in (fit.cdf, fit.survival, fit.quantile):
        with pytest.raises(symle.ModelError, match="ordered values"):
            method(0.5)


@pytest.mark.parametrize(
    "labels", [[0, 1, 2], [3, 1, 2], ["MM", "MN", "NN"], [1, "1", 0.5], [(0, 0), (0, 1), (1, 1)]]
)
def test_a_sample_is_of_labels_and_can_be_fitted(labels):
    model = build_genotypes(labels)
    sample = model.sample({theta: 0.3}, 2000, rng=0)
    expected = np.mean([labels.index(label) for label in sample.tolist()]) / 2
    fit = model.fit(sample)
    assert fit.estimates[theta] == pytest.approx(expected) == pytest.approx(0.3, abs=0.03)
    assert model.fit(fit.sample(rng=0)).nobs == 2000


def test_a_categorical_regression_keeps_its_labels():
    a, b, z = sp.symbols("a b z")
    model = build_genotypes([2, 1, 0]).substitute(
        {theta: 1 / (1 + sp.exp(-a - b * z))}, params=[a, b], covariates=[z]
    )
    fit = model.fit({"x": [2, 1, 1, 0], "z": [0, 0, 1, 1]}, weights=[50] * 4)
    assert fit.cdf(0, at={"z": [0, 1]}).value == pytest.approx([1 / 16, 9 / 16])
    assert set(fit.sample(rng=0)["x"]) == {0, 1, 2}


def test_counts_by_label_for_many_groups():
    model, counts = build_genotypes("abc"), {"a": [1, 2, 3], "b": [4, 0, 1], "c": [0, 3, 1]}
    assert model.fit_many(counts).estimates[theta] == pytest.approx([0.4, 0.6, 0.3])
    with pytest.raises(symle.DataError, match="fit_many"):
        model.fit(counts)
    long = pd.DataFrame({"x": list("abbcaa"), "g": [1, 1, 1, 2, 2, 2]})
    assert model.fit_many(long, by="g").estimates[theta] == pytest.approx([1 / 3, 1 / 3])


def test_masked_and_float32_labels():
    model = build_genotypes([0.1, 0.2, 0.3])
    labels = np.ma.array([0.1, 0.2, 0.3, 0.3], mask=[0, 0, 0, 1], dtype="float32")
    assert model.fit(labels, missing="drop").estimates[theta] == pytest.approx(0.5)


def test_transforms_that_would_act_on_codes_raise():
    model = build_genotypes([0, 1, 2])
    for transform in (
        lambda: model.truncated(1, None),
        lambda: model.censored(event=sp.Symbol("d")),
        lambda: symle.mixture([model, model]),
    ):
        with pytest.raises(symle.ModelError, match="labels of x"):
            transform()


@pytest.mark.parametrize("labels", [[0, 1, 2], ["MM", "MN", "NN"]])
def test_compare_matches_labels_and_not_codes(labels):
    counts = dict(zip(labels, [30, 50, 10], strict=True))
    fits = [build_genotypes(labels, order).fit(counts) for order in [(0, 1, 2), (2, 0, 1)]]
    first, second = symle.compare(*fits).aic
    assert first == pytest.approx(second)
