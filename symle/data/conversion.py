"""Converting the columns of other libraries to NumPy arrays without changing their values."""

from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import DataError
from .errors import RowError

FLOAT = np.dtype(float)
MAX_EXACT_INTEGER = 2**53
MAX_RELATIVE_ROUNDING = 1e-6  # of integers to floats, as a fraction of the column's range


def to_numbers(values: Any, name: str) -> Any:
    """An array of any shape, whose dtype converts safely to float64."""
    array = values if type(values) is np.ndarray else to_array(values, name)
    if isinstance(array, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(array)
        if array.dtype.kind == "O" or (array.dtype.kind in "iu" and _has_large_integer(array)):
            return to_numbers(np.where(mask, np.array(None), array.data.astype(object)), name)
        return np.where(mask, np.nan, to_numbers(array.data, name))
    kind = array.dtype.kind
    if kind in "iu" and array.size and abs(array.item(0)) > MAX_EXACT_INTEGER:
        _check_integer_rounding(array, name)
    if kind in "biuf":
        return array if array.itemsize <= FLOAT.itemsize else array.astype(FLOAT)
    if kind in "mMc":
        contents = "complex numbers" if kind == "c" else "dates or durations"
        raise DataError(f"{name} holds {contents}: convert them to real numbers first")
    cells = np.atleast_1d(array.astype(object))
    cells_per_row = max(cells.size // max(len(cells), 1), 1)
    numbers = [_to_float(cell, name, i // cells_per_row) for i, cell in enumerate(cells.flat)]
    if any(abs(number) > MAX_EXACT_INTEGER for number in numbers):
        present = [cell for cell in cells.flat if not is_missing(cell)]
        if all(isinstance(cell, Integral) for cell in present):
            _check_integer_rounding(np.array(list(map(int, present)), object), name)
    return np.array(numbers, dtype=float).reshape(array.shape)


def to_array(values: Any, name: str) -> Any:
    """`np.asarray`, except that masks, large integers and values of mixed types are preserved."""
    if isinstance(values, np.ndarray):
        return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if isinstance(values, list | tuple):
        return _convert_sequence(values, name)
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype):
        return np.asarray(values)
    if isinstance(values, set | frozenset | str | bytes) or is_censored_data(values):
        raise DataError(f"{name} must be a sequence of values, not a {type(values).__name__}")
    if hasattr(values, "__next__"):
        return _convert_sequence(list(values), name)
    if hasattr(type(values), "column_names"):  # an Arrow table
        return np.stack([to_array(column, name) for column in values.columns], -1)
    if hasattr(values, "to_pylist") and hasattr(getattr(values, "type", None), "index_type"):
        # Arrow converts the nulls of a chunked dictionary array to its first value.
        values = values.cast(values.type.value_type)
    dtype_name = str(getattr(values, "type", "") if dtype is None else dtype).lower()
    if dtype_name not in ("int128", "uint128"):
        array = _convert_sequence(values, name)
        # Nullable integers arrive as floats.
        may_be_rounded = array.dtype.kind == "f" and dtype_name.startswith(("int", "uint", "categ"))
        if not (may_be_rounded and _has_large_integer(array)):
            return array
    to_list = getattr(values, "to_pylist", None) or values.to_list
    return np.array(to_list(), object)


def _convert_sequence(values: Any, name: str) -> Any:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name} is not a rectangular array: {error}") from None
    if not isinstance(values, list | tuple):
        return array
    if array.ndim > 2 or (array.ndim == 2 and any(map(np.ma.isMaskedArray, values))):
        return np.ma.stack([to_array(row, name) for row in values])
    # NumPy converts [1, "a"] to strings, and [2**63, -1] or [2**60, nan] to floats.
    if array.dtype.kind in "SU":
        return np.array(values, object)
    if array.dtype.kind == "f" and _has_large_integer(array):
        cells = np.array(values, object)
        large_cells = cells[abs(array) >= MAX_EXACT_INTEGER]
        return cells if any(isinstance(cell, Integral) for cell in large_cells) else array
    return array


def _has_large_integer(array: Any) -> bool:
    return bool(np.count_nonzero(abs(array) >= MAX_EXACT_INTEGER))


def _check_integer_rounding(integers: Any, name: str) -> None:
    low, high = int(integers.min()), int(integers.max())
    spacing = np.spacing(float(max(high, -low)))
    if 0 < (high - low) * MAX_RELATIVE_ROUNDING < spacing and np.any(integers % int(spacing)):
        raise DataError(
            f"{name} holds integers from {low} to {high}, which floats would round to multiples "
            f"of {spacing:g}: subtract an offset first"
        )


def is_censored_data(data: Any) -> bool:
    return type(data).__name__ == "CensoredData"


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NaN, NaT, masked or pandas' NA."""
    if value is None or value is np.ma.masked or type(value).__name__ == "NAType":
        return True
    is_nan = value != value
    return isinstance(is_nan, bool | np.bool_) and bool(is_nan)


def _to_float(cell: Any, name: str, row: int) -> float:
    if isinstance(cell, Real | Decimal | np.bool_) or getattr(cell, "is_real", False):
        try:
            return float(cell)
        except TypeError, ValueError, OverflowError:
            pass
    elif is_missing(cell):
        return np.nan
    raise RowError(f"{name} is {str(cell)[:40]!r}", row, ", which is not a number")
