"""The values of a row stay together, whichever containers hold the columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy as sp
from scipy import stats

import symle
from symle import families

normal, exponential = families.normal(), families.exponential()
line = symle.Model("exp(-(y - b*z)^2/2)/sqrt(2*pi)", "y", "b", covariates="z")
k = sp.Symbol("k", integer=True)
row, beta = sp.MatrixSymbol("z", k, 1), sp.MatrixSymbol("beta", k, 1)
linear = families.normal(observed="y").substitute(
    {"mu": (row.T * beta)[0, 0]}, params=[beta], covariates=[row]
)
FRAME = pd.DataFrame(
    {
        "y": [3.0, 1, 2, 10, 7, 4],
        "z": [2.0, 1, 3, 6, 5, 4],
        "w": [1, 5, 1, 1, 2, 3],
        "g": list("aabbab"),
        "one": 1.0,
    }
)
SORTED = FRAME.sort_values("y")
WIDE = pd.DataFrame([FRAME.y, FRAME.z], index=["first", "second"])
joint = symle.joint(line, normal)
coin = families.categorical({"a": sp.Symbol("p"), "b": 1 - sp.Symbol("p")})

# fmt: off
CALLS = {
    "dict": lambda other: line.fit({"y": FRAME.y, "z": other.z}),
    "weights": lambda other: line.fit(FRAME, weights=other.w),
    "series-weights": lambda other: normal.fit(FRAME.y, weights=other.w),
    "named-weights": lambda other: normal.fit({"x": FRAME.y, "w": other.w}, weights="w"),
    "after-array": lambda other: line.fit({"y": FRAME.y.to_numpy(), "z": FRAME.z}, weights=other.w),
    "one-column-frame": lambda other: line.fit({"y": FRAME[["y"]], "z": other.z}),
    "log-likelihood": lambda other: line.log_likelihood(FRAME, weights=other.w),
    "by": lambda other: normal.fit_many({"x": FRAME.y, "g": other.g}, by="g"),
    "by-weights": lambda other: line.fit_many(FRAME, by="g", weights=other.w),
    "shared-column": lambda other: line.fit_many({"y": WIDE, "z": other.z}),
    "at": lambda other: line.fit(FRAME).cdf(FRAME.y, at=other),
    "joint": lambda other: joint.fit({"y": FRAME.y, "z": other.z, "x": SORTED.y[:4]}),
    "labels": lambda other: coin.fit(FRAME.g, weights=other.w),
    "design": lambda other: linear.fit({"y": FRAME.y, "z": other[["one", "z"]]}),
    "design-weights": lambda other: linear.fit({"y": FRAME.y, "z": FRAME[["one", "z"]]}, weights=other.w),
    "design-by": lambda other: linear.fit_many({"y": FRAME.y, "z": FRAME[["z"]], "g": other.g}, by="g"),
    "shared-design": lambda other: linear.fit_many({"y": WIDE, "z": other[["one"]]}),
}
# fmt: on


@pytest.mark.parametrize("name", CALLS)
def test_unequal_indexes_raise(name):
    CALLS[name](FRAME.copy())
    with pytest.raises(symle.DataError, match=r"indexes of .* differ"):
        CALLS[name](SORTED)


def test_equal_indexes_of_other_dtypes_and_arrays_pair_by_position():
    expected = np.average(FRAME.y, weights=FRAME.w)
    for weights in (FRAME.w.set_axis(FRAME.index.astype("Int64")), FRAME.w.to_numpy()):
        assert normal.fit(FRAME.y, weights=weights).estimates["mu"] == pytest.approx(expected)


def test_xarray_coordinates_and_dimensions_must_agree():
    xr = pytest.importorskip("xarray")
    dataset = xr.Dataset({"y": ("z", FRAME.y.to_numpy())}, {"z": FRAME.z.to_numpy()})
    expected = FRAME.y @ FRAME.z / (FRAME.z @ FRAME.z)
    for data in (dataset, dataset.chunk(2)):
        assert line.fit(data).estimates["b"] == pytest.approx(expected)
    assert normal.fit(dataset.y).sample(rng=0).shape == (6,)
    with pytest.raises(symle.DataError, match="indexes"):
        normal.fit(dataset.y, weights=dataset.y.sortby("z"))
    square = xr.DataArray(np.arange(9.0).reshape(3, 3), dims=("site", "day"))
    with pytest.raises(symle.DataError, match="dimension 'site'"):
        line.fit_many({"y": square, "z": square.T})


@pytest.mark.parametrize(
    "table",
    [
        pa.Table.from_pandas(FRAME),
        pa.RecordBatch.from_pandas(FRAME),
        pl.from_pandas(FRAME).lazy().unique(maintain_order=False),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype("category"),
        np.ma.array(FRAME.to_records()),
    ],
)
def test_tables_of_other_libraries(table):
    sums = FRAME.assign(yz=FRAME.w * FRAME.y * FRAME.z, zz=FRAME.w * FRAME.z**2).groupby("g").sum()
    assert line.fit(table, weights="w").estimates["b"] == pytest.approx(
        sums.yz.sum() / sums.zz.sum()
    )
    fits = line.fit_many(table, by="g", weights="w")
    assert fits.estimates["b"] == pytest.approx((sums.yz / sums.zz).to_numpy())


@pytest.mark.parametrize(
    "values",
    [
        pa.chunked_array([[1, None], [2, 6]]).dictionary_encode(),
        pa.array([1, None, 2, 6]),
        pl.Series([1, None, 2, 6], dtype=pl.Int128),
        pd.Series([1, None, 2, 6], dtype="category"),
        pd.Series([1, pd.NaT, 2, 6], dtype=object),
        np.ma.array([1, "n/a", 2, 6], mask=[0, 1, 0, 0], dtype=object),
        np.ma.array([1, 2**63 - 1, 2, 6], mask=[0, 1, 0, 0]),
    ],
)
def test_nulls_and_masks_are_missing_values(values):
    fit = normal.fit(values, missing="drop")
    assert (fit.estimates["mu"], fit.dropped) == (3, 1)


def test_masks_of_rows_designs_and_covariate_values_are_kept():
    masked = np.ma.masked_equal([[1.0, 2, 3, -9], [4, -9, 6, 8]], -9)
    for data in (masked, list(masked), [masked[0], [4, None, 6, 8]]):
        assert normal.fit_many(data, missing="drop").estimates["mu"] == pytest.approx([2, 6])
    design = np.ma.masked_equal([[1, 0], [1, 1], [1, -9], [1, 2]], -9)
    fit = linear.fit({"y": [0, 2, 50, 1], "z": list(design)}, missing="drop")
    assert fit.estimates["beta"].ravel() == pytest.approx([0.5, 0.5])
    with pytest.raises(symle.DataError, match="finite"):
        line.fit(FRAME).cdf(0, at={"z": masked[0]})
    with pytest.raises(symle.DataError, match="broadcast"):
        line.fit(FRAME).cdf([0, 1, 2], at={"z": [1, 2]})


@pytest.mark.parametrize("convert", [np.array, list, pd.Series, lambda x: [None, *x]])
def test_integers_that_floats_cannot_resolve_raise(convert):
    with pytest.raises(symle.DataError, match="subtract an offset"):
        normal.fit(convert([2**60 + 100, 2**60 + 300, 2**60 + 700]), missing="drop")
    fit = normal.fit(convert([2**60 + 1, 2**61 + 1]), missing="drop")
    assert fit.estimates["sigma"] == pytest.approx(2**59)


@pytest.mark.parametrize("dtype", [bool, "uint8", "uint64", "float16", "float32", np.longdouble])
@pytest.mark.parametrize("row_count", [1000, 210_000])
def test_weights_of_any_dtype(dtype, row_count):
    counts = (np.arange(row_count) % 7).astype("uint8")
    weights = (np.arange(row_count) % 11 == 0) * np.uint8(255) // (counts + 1)
    weights = weights.astype(dtype)
    expected = np.average(counts, weights=weights.astype(float))
    poisson = families.poisson()
    assert poisson.fit(counts, weights=weights).estimates["lambda"] == pytest.approx(expected)
    fits = poisson.fit_many(counts[None], weights=weights)
    assert fits.estimates["lambda"] == pytest.approx([expected])


def test_a_design_of_small_integers_does_not_overflow():
    design = np.column_stack([np.ones(6), 40 * FRAME.z]).astype("uint8")
    fit = linear.fit({"y": FRAME.y.astype("uint8"), "z": design}, weights=50 * FRAME.w)
    expected = np.polyfit(40 * FRAME.z, FRAME.y, 1, w=np.sqrt(FRAME.w))[::-1]
    assert fit.estimates["beta"].ravel() == pytest.approx(expected)


def test_censored_data_has_a_log_likelihood_but_no_weights_or_groups():
    data = stats.CensoredData.right_censored([4, 1, 5, 2, 3.0], [True, False, True, False, False])
    assert exponential.log_likelihood(data)([0.5]) == pytest.approx(3 * np.log(0.5) - 7.5)
    for call in (exponential.fit, exponential.log_likelihood):
        with pytest.raises(symle.DataError, match="reorders"):
            call(data, weights=[10, 1, 10, 1, 1])
    for call in (exponential.fit_many, line.fit, lambda d: exponential.fit({"x": d})):
        with pytest.raises(symle.DataError, match="CensoredData"):
            call(data)


def test_a_sample_of_a_joint_model_has_each_samples_own_rows():
    powers = [symle.Model(f"t*{x}^(t - 1)", x, "t", support=f"0 < {x} < 1") for x in "ab"]
    sample = symle.joint(*powers).fit({"a": [0.5, 0.6, 0.9], "b": [0.7, 0.8]}).sample(rng=0)
    assert {name: len(column) for name, column in sample.items()} == {"a": 3, "b": 2}


@pytest.mark.parametrize("change", ["value", "permutation", "weight", "groups"])
def test_a_batch_test_detects_changed_data(change):
    rng = np.random.default_rng(0)
    data, weights = {"y": rng.normal(size=(2, 100)), "z": rng.normal(size=100)}, np.ones(100)
    fits = line.fit_many(data, weights=weights)
    fits.test({"b": 0})
    match change:
        case "value":
            data["y"][1, 37] += 1e-3
        case "permutation":
            rng.shuffle(data["z"])
        case "weight":
            weights[5] = 2
        case "groups":
            data["y"][:] = data["y"][::-1].copy()
    with pytest.raises(symle.DataError, match="changed"):
        fits.test({"b": 0})


def test_a_dataframe_of_value_counts_needs_its_weights():
    table = pd.Series([0] * 5 + [1] * 3 + [4], name="x").value_counts().reset_index()
    poisson = symle.families.poisson()
    with pytest.raises(symle.DataError, match='weights="count"'):
        poisson.fit(table)
    assert poisson.fit(table, weights="count").estimates["lambda"] == pytest.approx(7 / 9)
