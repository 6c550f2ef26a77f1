"""Selecting columns by name from dicts, dataframes and structured arrays, without conversion."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ..errors import DataError
from .indexes import check_indexes

WEIGHTS = "the weights"  # their key among the selected columns
COLUMN_NAME_TYPES = (str, sp.Symbol)


def get_column_keys(data: Any) -> list[Any] | None:
    """None if `data` is not a table."""
    if isinstance(data, Mapping):
        return [*data, *getattr(data, "coords", ())]  # xarray does not iterate over coordinates
    if hasattr(type(data), "dtype") or isinstance(data, list | tuple):
        names = getattr(getattr(data, "dtype", None), "names", None)
        return None if names is None else list(names)
    if hasattr(type(data), "collect_schema"):  # Polars
        return data.collect_schema().names()
    if hasattr(type(data), "column_names"):  # Arrow
        return data.column_names
    # Not hasattr(data, ...), which is true of every name for a Dask Delayed.
    has_columns = hasattr(type(data), "columns") or "columns" in getattr(data, "__dict__", ())
    return list(data.columns) if has_columns else None


def is_table(data: Any) -> bool:
    return type(data) is dict or get_column_keys(data) is not None


def _find_column_key(keys: Sequence[Any], name: str) -> Any:
    """The one key in `keys` whose text is `name`."""
    matches = [key for key in keys if str(key) == name]
    if len(matches) != 1:
        problem = "more than one column" if matches else "no column"
        raise DataError(f"the data have {problem} {name}; they have: {', '.join(map(str, keys))}")
    return matches[0]


def select_columns(
    data: Any,
    names: Sequence[str],
    weights: Any = None,
    ndim: int = 1,
    vector_names: Collection[str] = (),
) -> dict[str, Any]:
    """The columns `names`, and `weights` under WEIGHTS, with their indexes verified to be equal.

    `weights` is None, a column or a column's name. See `check_indexes` for the other arguments.
    """
    has_weights_name = weights is not None and isinstance(weights, COLUMN_NAME_TYPES)
    table_names = [*names, str(weights)] if has_weights_name else names
    columns = {}
    for name in table_names:
        if type(data) is not dict or name not in data:
            columns = _get_columns(data, table_names, len(names))
            break
        columns[name] = data[name]
    if weights is None and len(names) == 1 and not isinstance(data, Mapping):
        _reject_value_counts(data, names[0], columns[names[0]])
    if has_weights_name:
        weights = columns[str(weights)] if str(weights) in names else columns.pop(str(weights))
    if weights is not None:
        columns[WEIGHTS] = weights
    for column in columns.values():
        if type(column) is not np.ndarray:
            # The columns of one dataframe share its index.
            if isinstance(data, Mapping) or not (weights is None or has_weights_name):
                check_indexes(columns, ndim, vector_names)
            break
    return columns


def _reject_value_counts(data: Any, name: str, column: Any) -> None:
    """The dataframe that `value_counts` gives would be read as one row for each distinct value."""
    if list(map(str, get_column_keys(data) or ())) != [name, "count"]:
        return
    if hasattr(type(column), "divisions"):  # Dask
        return
    values = np.asarray(column).tolist()
    if len(set(values)) == len(values):
        raise DataError(
            f'the data list each value of {name} once, with a count: give weights="count", or '
            f"pass the column {name} alone to ignore the counts"
        )


def _get_columns(data: Any, names: Sequence[str], required_count: int) -> dict[str, Any]:
    """`data` may be a single column, if `required_count` is 1."""
    available_keys = get_column_keys(data)
    if available_keys is None:
        if required_count > 1:
            listed = ", ".join(names[:required_count])
            raise DataError(f"the model needs the columns {listed}: give a dict or a dataframe")
        if len(names) == 1:
            return {names[0]: data}
        raise DataError(f"there is no column {names[-1]}: the data are not a dict or a dataframe")
    keys = {name: _find_column_key(available_keys, name) for name in names}
    if hasattr(type(data), "collect"):
        # A Polars query may order its rows differently in each execution, so it is run once.
        data = data.select(list(keys.values())).collect()
    return {name: data[keys[name]] for name in names}
