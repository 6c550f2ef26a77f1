"""Data past memory: the answer equals the one in memory, in as few passes as the model needs."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from distributed import Client, LocalCluster
from problems import GAMMA, LOGIT, NORMAL, WEIBULL, errors, estimates, model

import symle

rng = np.random.default_rng(0)
x = 3 * rng.weibull(1.7, 300_000)
weibull = model(WEIBULL, "x:+", "k:+ lam:+")
logit = model(LOGIT, "x:N0", "a:R b:R", "x <= 1", "z:R")
frame = pd.DataFrame({"z": rng.normal(size=9000), "w": rng.integers(3, size=9000)})
frame["x"] = (rng.random(9000) < 1 / (1 + np.exp(-frame.z))).astype(float)
frame["site"] = rng.integers(7, size=9000)
frame.loc[::50, "z"] = np.nan

normal = symle.families.normal(observed="y")
line = symle.Model("exp(-(y - b*z)^2/2)/sqrt(2*pi)", "y", "b", covariates="z")
PAIRS = pd.DataFrame({"key": rng.integers(50, size=600), "z": rng.normal(size=600)})
PAIRS = PAIRS.assign(y=2 * PAIRS.z, w=1 + 9 * (PAIRS.z > 0), name=rng.choice(list("abc"), 600))
WEIGHTED_MEAN = np.average(PAIRS.y, weights=PAIRS.w)


def merge_pairs():
    lookup = dd.from_pandas(pd.DataFrame({"key": range(50), "other": 1.0}), 5)
    return dd.from_pandas(PAIRS, 6).merge(lookup, on="key")


def same(a, b):
    assert estimates(a) == pytest.approx(estimates(b), rel=1e-8)
    assert errors(a) == pytest.approx(errors(b), rel=1e-7)
    assert a.log_likelihood == pytest.approx(b.log_likelihood, rel=1e-12)
    assert np.all(a.nobs == b.nobs)


def test_on_a_cluster_of_processes():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        same(weibull.fit(da.from_array(x, 70_000)), weibull.fit(x))
        groups = x[:20_000].reshape(400, 50)
        same(weibull.fit_many(da.from_array(groups, (150, 25))), weibull.fit_many(groups))
        lazy, options = dd.from_pandas(frame, 4), {"weights": "w", "missing": "drop"}
        same(logit.fit(lazy, **options), logit.fit(frame, **options))
        assert logit.fit(lazy, **options).dropped == 180
        same(
            logit.fit_many(lazy, by="site", **options), logit.fit_many(frame, by="site", **options)
        )
        merged = merge_pairs()
        assert line.fit({"y": merged.y, "z": merged.z}).estimates["b"] == pytest.approx(2)
        fits = line.fit_many(merged, by="name", weights=merged.w)
        assert list(fits.nobs) == list(PAIRS.groupby("name").w.sum())
        with pytest.raises(symle.DataError, match="weight in row 10 "):
            normal.fit(da.arange(12.0, chunks=3), weights=np.where(np.arange(12) == 10, -1, 1))


@pytest.mark.parametrize(
    ("m", "passes"),
    [(model(NORMAL, "x", "mu s"), 1), (model(GAMMA, "x:+", "alpha:+ lam:+"), 1), (weibull, 3)],
)
def test_passes_over_the_data(m, passes):
    reads = []
    counted = da.from_array(x, 100_000).map_blocks(
        lambda block, block_id=None: (reads.append(block_id), block)[1], dtype=float, meta=x[:0]
    )
    with dask.config.set(scheduler="synchronous"):
        fit = m.fit(counted)
    assert reads.count((2,)) <= passes
    assert estimates(fit) == pytest.approx(estimates(m.fit(x)), rel=1e-8)


def test_a_bad_row_is_named_by_its_place_in_the_whole():
    bad = x.copy()
    bad[250_001] = -1
    with pytest.raises(symle.DataError, match="x = -1 in row 250001"):
        weibull.fit(da.from_array(bad, 100_000))


def test_a_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", x.astype("float32"))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    same(weibull.fit(mapped), weibull.fit(np.array(mapped, float)))


def test_a_picture_of_the_likelihood_is_not_drawn_from_a_sample():
    with pytest.raises(symle.DataError, match="in memory"):
        weibull.log_likelihood(da.from_array(x, 100_000)).plot({"k": (1, 2), "lam": (2, 4)})


@pytest.mark.parametrize(
    "shuffle",
    [
        merge_pairs,
        lambda: dd.from_pandas(PAIRS, 6).shuffle("key", ignore_index=True),
        lambda: dd.from_pandas(PAIRS, 6).set_index("key"),
    ],
)
def test_series_of_one_shuffle_stay_paired(shuffle):
    shuffled = shuffle()
    derived = shuffled.assign(half=shuffled.y / 2).half
    for z in (shuffled.z, derived):
        assert line.fit({"y": shuffled.y, "z": z}).estimates["b"] == pytest.approx(2)
    for data in (shuffled, shuffled.y):
        assert normal.fit(data, weights=shuffled.w).estimates["mu"] == pytest.approx(WEIGHTED_MEAN)
    array = shuffled[["y", "z"]].to_dask_array(lengths=True)
    assert line.fit({"y": array[:, 0], "z": array[:, 1]}).estimates["b"] == pytest.approx(2)
    fits = line.fit_many({"y": shuffled.y, "z": derived, "name": shuffled["name"]}, by="name")
    assert fits.estimates["b"] == pytest.approx([2, 2, 2])


def test_a_shuffle_keeps_labels_joint_samples_and_designs_paired():
    merged, p, k = merge_pairs(), sp.Symbol("p"), sp.Symbol("k", integer=True)
    sign = symle.families.categorical({True: p, False: 1 - p})
    expected = np.average(PAIRS.z > 0, weights=PAIRS.w)
    assert sign.fit(merged.z > 0, weights=merged.w).estimates[p] == pytest.approx(expected)
    joint = symle.joint(line, symle.families.poisson())
    data = {"y": merged.y, "z": merged.z, "x": [1, 2]}
    assert joint.fit(data).estimates["b"] == pytest.approx(2)
    row, beta = sp.MatrixSymbol("z", k, 1), sp.MatrixSymbol("beta", k, 1)
    linear = normal.substitute({"mu": (row.T * beta)[0, 0]}, params=[beta], covariates=[row])
    fit = linear.fit({"y": merged.y, "z": merged[["other", "z"]]}, known={"sigma": 1})
    assert fit.estimates["beta"].ravel() == pytest.approx([0, 2])


def test_columns_of_different_shuffles_raise():
    merged = merge_pairs()
    for y, weights in [
        (merged.y, PAIRS.w.to_numpy()),
        (PAIRS.y.to_numpy(), merged.w),
        (merged.y, dd.from_pandas(PAIRS, 6).w),
        (merged.y.to_dask_array(lengths=True), merged.w.to_dask_array(lengths=True)),
    ]:
        with pytest.raises(symle.DataError, match="row order after a shuffle"):
            normal.fit(y, weights=weights)


@pytest.mark.parametrize(
    "weights",
    [
        PAIRS.w,
        list(PAIRS.w),
        dd.from_pandas(PAIRS.w, 4),
        dd.from_pandas(PAIRS.w, 1),
        da.from_array(PAIRS.w.to_numpy(), 250),
        da.from_array(np.append(-1, PAIRS.w), 250)[da.arange(601, chunks=250) > 0],
    ],
)
def test_weights_in_another_container_follow_their_rows(weights):
    partitioned = dd.from_pandas(PAIRS, 3)
    for data in (partitioned, da.from_array(PAIRS[["y"]].to_numpy(), 70), PAIRS):
        assert normal.fit(data, weights=weights).estimates["mu"] == pytest.approx(WEIGHTED_MEAN)
    fits = normal.fit_many(partitioned, by="name", weights=weights)
    assert list(fits.nobs) == list(PAIRS.groupby("name").w.sum())


def test_unequal_indexes_and_lengths_raise():
    partitioned, reordered = dd.from_pandas(PAIRS, 3), PAIRS.sort_values("y")
    for weights, cause in [
        (reordered.w, "indexes"),
        (dd.from_pandas(reordered.w, 3, sort=False), "indexes"),
        (dd.from_pandas(reordered.w, 2, sort=False), "indexes"),
        (np.ones(601), "length"),
    ]:
        with pytest.raises(symle.DataError, match=cause):
            normal.fit(partitioned, weights=weights)
        with pytest.raises(symle.DataError, match=cause):
            normal.fit_many(partitioned, by="name", weights=weights)


def test_masks_empty_chunks_and_the_count_of_dropped_rows():
    y = np.ma.masked_equal([-9, 5, 1, 2, 6, -9.0], -9)
    weights = np.ma.masked_equal([1, 0, 1, 1, -9, 1], -9)
    fit = normal.fit(da.from_array(y, ((2, 0, 4),)), weights=weights, missing="drop")
    assert (fit.estimates["mu"], fit.dropped) == (1.5, 3)
    records = da.from_array(PAIRS[["y", "z"]].to_records(index=False).view(np.ndarray), 200)
    assert line.fit(records).estimates["b"] == pytest.approx(2)


def test_conversion_errors_count_rows_from_the_first_chunk():
    with pytest.raises(symle.DataError, match="'a' in row 4"):
        normal.fit(da.from_array(np.array([1, 2, 3, 4, "a"], object), 2))


@pytest.mark.parametrize("dtype", [float, "Float64", "category"])
def test_group_labels_in_a_shuffle(dtype):
    labels = pd.Series([0.0, 1, None, -0.0, 1, None, 0.0, -0.0], dtype=dtype)
    partitioned = dd.from_pandas(pd.DataFrame({"y": np.arange(8.0), 0: labels}), 4)
    with pytest.raises(symle.DataError, match="0 is missing"):
        normal.fit_many(partitioned, by=0)
    fits = normal.fit_many(partitioned, by=0, missing="drop")
    assert fits.estimates["mu"] == pytest.approx([4, 2.5])


def test_a_batch_test_does_not_depend_on_the_order_of_a_shuffle():
    groups = PAIRS.groupby("name").y
    expected = groups.size() * np.log1p(groups.mean() ** 2 / groups.var(ddof=0))
    test = normal.fit_many(merge_pairs(), by="name").test({"mu": 0})
    assert test.statistic == pytest.approx(expected.to_numpy())


def test_chunks_that_change_between_passes_raise():
    generator = np.random.default_rng(0)
    noisy = da.from_array(x[:9000], 3000).map_blocks(
        lambda block: block + generator.random(len(block)), meta=x[:0], name="noisy"
    )
    with dask.config.set(scheduler="synchronous"), pytest.raises(symle.DataError, match="passes"):
        weibull.fit(noisy)


def test_series_from_files_of_two_formats(tmp_path):
    partitioned = dd.from_pandas(PAIRS, 8)
    partitioned.to_parquet(tmp_path / "parquet")
    partitioned.to_csv(tmp_path / "*.csv")
    parquet = dd.read_parquet(tmp_path / "parquet")
    text = dd.read_csv(tmp_path / "*.csv").map_partitions(lambda part: part.set_index("Unnamed: 0"))
    for z in (parquet.z, text.z):
        assert line.fit({"y": parquet.y, "z": z}).estimates["b"] == pytest.approx(2)
