"""Splitting Dask columns into chunks in which the rows stay paired."""

import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
lazy import dask
lazy import dask.dataframe as dd
lazy import pandas as pd

from ..errors import DataError
from .conversion import to_array
from .errors import RowError
from .indexes import check_indexes
from .tables import COLUMN_NAME_TYPES, select_columns

# The tasks whose output has no defined row order, as in merge, set_index and sort_values.
SHUFFLE_TASK_NAME = re.compile(r"((disk|task|p2p)shuffle|hashjoinp2p)-")

type Chunk = dict[str, Any]


def is_lazy(data: Any) -> bool:
    """Whether `data` is a Dask collection, or a dict that contains one."""
    for value in data.values() if isinstance(data, dict) else (data,):
        if type(value) is np.ndarray or not hasattr(type(value), "__dask_graph__"):
            continue
        # xarray defines __dask_graph__ for data in memory too.
        if "dask" in sys.modules and dask.is_dask_collection(value):
            return True
    return False


def is_partitioned(column: Any) -> bool:
    """Whether `column` is a Dask series or dataframe."""
    return hasattr(type(column), "divisions")


def split_into_chunks(data: Any, names: Sequence[str], weights: Any, ndim: int = 1) -> list[Any]:
    """The result of `select_columns`, split along the first axis into delayed dicts.

    With `ndim` = 2 that axis is the groups, and every chunk shares the columns that lack it.
    """
    columns = select_columns(data, names, weights, ndim)
    has_separate_weights = weights is not None and not isinstance(weights, COLUMN_NAME_TYPES)
    if is_partitioned(data) and data.ndim == 2 and not has_separate_weights:
        keys = {name: column.name for name, column in columns.items()}
        partitions = data[list(dict.fromkeys(keys.values()))].to_delayed()
        return list(map(dask.delayed(partial(_select_keys, keys)), partitions))

    columns = {name: _to_sliceable(column, name) for name, column in columns.items()}
    shared = {name: column for name, column in columns.items() if column.ndim < ndim}
    split = {name: column for name, column in columns.items() if name not in shared}
    is_shuffled = _check_shuffles(split)
    frames = {name: column for name, column in split.items() if is_partitioned(column)}
    arrays = {name: column for name, column in split.items() if name not in frames}
    parts = [_split_frames(frames, is_shuffled)] if frames else []
    if arrays:
        row_counts = _count_chunk_rows(parts[0]) if frames else None
        parts.append(_split_arrays(arrays, row_counts))
    if not parts:
        return [dask.delayed(load_columns(shared), traverse=False)]
    shared_part = dask.delayed(load_columns(shared), traverse=False)
    merge = dask.delayed(partial(_merge_dicts, list(columns)))
    return [merge(shared_part, *chunk_parts) for chunk_parts in zip(*parts, strict=True)]


def load_columns(columns: Chunk, ndim: int = 1, vector_names: Collection[str] = ()) -> Chunk:
    """`columns`, with the Dask ones computed together in memory."""
    if not is_lazy(columns):
        return columns
    collections = {name: column for name, column in columns.items() if is_lazy(column)}
    if _check_shuffles(columns) and all(map(is_partitioned, collections.values())):
        chunks = dask.compute(*_split_frames(collections, is_shuffled=True))
        loaded = {name: pd.concat([chunk[name] for chunk in chunks]) for name in collections}
    else:
        (loaded,) = dask.compute(collections)
    check_indexes(columns | loaded, ndim, vector_names)
    return columns | loaded


def compute_chunks(function: Callable[..., Any], chunks: Sequence[Any], *args: Any) -> list[Any]:
    """`function(chunk, *args)` for each chunk. A RowError counts rows from the first chunk."""
    job, task = dask.delayed((function, args), traverse=False), dask.delayed(_run_job)
    try:
        return list(dask.compute(*(task(job, chunk, i) for i, chunk in enumerate(chunks))))
    except RowError as error:
        if error.row is None:
            raise
        offset = sum(_count_chunk_rows(chunks[: error.chunk_index]))
        raise error.with_row(offset + error.row) from None


def count_rows(chunk: Chunk) -> int:
    """The length of the axis along which the data were split."""
    return len(max(chunk.values(), key=np.ndim))


def _run_job(job: tuple[Callable[..., Any], Any], chunk: Chunk, chunk_index: int) -> Any:
    function, args = job
    try:
        return function(chunk, *args)
    except RowError as error:
        error.chunk_index = chunk_index
        raise


def _count_chunk_rows(chunks: Sequence[Any]) -> tuple[int, ...]:
    return dask.compute(*map(dask.delayed(count_rows), chunks))


def _to_sliceable(column: Any, name: str) -> Any:
    """A Dask array, series or dataframe; or a pandas or NumPy object of at least one axis."""
    if is_partitioned(column) or hasattr(type(column), "iloc"):
        return column
    if not is_lazy(column):
        return np.atleast_1d(to_array(column, name))
    array = column.data if hasattr(type(column), "dims") else column  # xarray
    if not hasattr(type(array), "rechunk"):
        raise DataError(f"{name} must be a Dask array or series, not a {type(column).__name__}")
    return array if array.ndim else array[None]


def _check_shuffles(columns: Mapping[str, Any]) -> bool:
    """Whether several columns come from a shuffle. Raises DataError unless it is the same one."""
    if len(columns) < 2:
        return False
    (first_name, first), *others = ((name, _find_shuffles(c)) for name, c in columns.items())
    for name, shuffles in others:
        if shuffles != first:
            raise DataError(
                f"{first_name} and {name} can't be paired by position, because Dask does not "
                "define the row order after a shuffle (merge, set_index, sort_values): take both "
                "from one dataframe, or persist it first"
            )
    return bool(first)


def _find_shuffles(column: Any) -> set[str]:
    keys = column.__dask_graph__() if is_lazy(column) else ()
    task_names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return set(filter(SHUFFLE_TASK_NAME.match, task_names))


def _split_frames(frames: Mapping[str, Any], is_shuffled: bool) -> list[Any]:
    """Delayed dicts of corresponding partitions, from one task graph."""
    (first_name, first), *_ = frames.items()
    aligned = []
    for name, frame in frames.items():
        if frame.divisions != first.divisions:
            bounds = {(f.divisions[0], f.divisions[-1]) for f in (frame, first)}
            if first.known_divisions and len(bounds) == 1:
                frame = frame.repartition(divisions=first.divisions)
            elif frame.npartitions != first.npartitions:
                raise DataError(
                    f"the indexes of {first_name} and {name} differ: they have "
                    f"{first.npartitions} and {frame.npartitions} partitions that can't be "
                    "aligned; take both from one dataframe"
                )
        aligned.append(frame)
    chunks = dd.map_partitions(
        partial(_build_chunk, list(frames)),
        *aligned,
        meta=(None, object),
        enforce_metadata=False,
        clear_divisions=True,
        align_dataframes=False,
    )
    # Simplification projects columns, which would give each series a shuffle, and so a row order,
    # of its own. Full optimisation also merges the partitions of some files and not of others.
    return (chunks if is_shuffled else chunks.simplify()).to_delayed(optimize_graph=False)


def _split_arrays(arrays: Mapping[str, Any], row_counts: Sequence[int] | None) -> list[Any]:
    """Delayed dicts of `row_counts` rows. The default is the finest chunking among `arrays`."""
    lazy_arrays = {name: array for name, array in arrays.items() if is_lazy(array)}
    first_axis = {}
    if row_counts is not None or len(arrays) > 1 or not lazy_arrays:
        for name, array in lazy_arrays.items():
            if np.isnan(array.shape[0]):
                lazy_arrays[name] = array.copy().compute_chunk_sizes()
        lengths = {name: len(array) for name, array in {**arrays, **lazy_arrays}.items()}
        if row_counts is None:
            chunkings = (array.chunks[0] for array in lazy_arrays.values())
            row_counts = max(chunkings, key=len, default=(max(lengths.values()),))
        for name, length in lengths.items():
            if length != sum(row_counts):
                raise DataError(
                    f"the columns differ in length: {name} has {length:,} rows and another has "
                    f"{sum(row_counts):,}"
                )
        first_axis = {0: tuple(row_counts)}
    rechunked = (
        array.rechunk(first_axis | dict.fromkeys(range(1, array.ndim), -1))
        if first_axis or array.ndim > 1
        else array
        for array in lazy_arrays.values()
    )
    # Optimised together, the arrays still share the tasks that they have in common.
    blocks = {
        name: array.to_delayed(optimize_graph=False).ravel()
        for name, array in zip(lazy_arrays, dask.optimize(*rechunked), strict=True)
    }
    for name in arrays.keys() - lazy_arrays.keys():
        rows = getattr(arrays[name], "iloc", arrays[name])
        bounds = pairwise(np.cumsum([0, *first_axis[0]]))
        blocks[name] = [dask.delayed(rows[start:stop], traverse=False) for start, stop in bounds]
    return list(
        map(dask.delayed(partial(_build_chunk, list(blocks))), *blocks.values(), strict=True)
    )


def _build_chunk(names: Sequence[str], *columns: Any) -> Chunk:
    return dict(zip(names, columns, strict=True))


def _select_keys(keys: Mapping[str, Any], partition: Any) -> Chunk:
    return {name: partition[key] for name, key in keys.items()}


def _merge_dicts(names: Sequence[str], *parts: Chunk) -> Chunk:
    columns = {name: column for part in parts for name, column in part.items()}
    return {name: columns[name] for name in names}
