"""Reading columns of numbers of equal length. The caller's arrays are only read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from .chunks import load_columns
from .conversion import FLOAT, to_numbers
from .errors import EmptyDataError
from .tables import WEIGHTS, select_columns


def read_columns(
    data: Any, names: Sequence[str], weights: Any = None, ndim: int = 1
) -> tuple[list[Any], Any]:
    """One array for each of `names`, and the weights or None. A missing value is NaN."""
    is_plain = type(data) is list or (type(data) is np.ndarray and not data.dtype.names)
    if is_plain and len(names) == 1 and (weights is None or type(weights) is np.ndarray):
        column = read_column(data, names[0], ndim)
        return [column], weights if weights is None else _read_weights(weights, column, ndim)
    selected = select_columns(data, names, weights, ndim)
    for values in selected.values():
        if type(values) is not np.ndarray:
            selected = load_columns(selected, ndim)
            break
    columns: list[Any] = []
    for name in names:
        columns.append(column := read_column(selected[name], name, ndim))
        if len(columns) > 1 and column.shape[-1] != columns[0].shape[-1]:
            raise DataError(
                f"the columns differ in length: {names[0]} has {columns[0].shape[-1]:,} rows "
                f"and {name} has {column.shape[-1]:,}"
            )
    if weights is not None:
        weights = _read_weights(selected[WEIGHTS], columns[0], ndim)
    return columns, weights


def _read_weights(values: Any, column: Any, ndim: int) -> Any:
    weights, row_count = read_column(values, "weights", ndim), column.shape[-1]
    if weights.shape[-1] != row_count:
        raise DataError(f"there are {weights.shape[-1]:,} weights for {row_count:,} rows")
    return weights


def read_column(values: Any, name: str, ndim: int = 1) -> Any:
    if type(values) is not np.ndarray or values.dtype is not FLOAT:
        values = to_numbers(values, name)
    elif values.ndim == 1 and values.size:
        return values
    if values.ndim == 0 or (ndim == 1 and values.ndim == 2 and values.shape[1] == 1):
        values = values.reshape(-1)
    if values.ndim > ndim:
        raise DataError(f"{name} must be one column of numbers, but has the shape {values.shape}")
    if not values.size:
        raise EmptyDataError(f"{name} is empty")
    return values
