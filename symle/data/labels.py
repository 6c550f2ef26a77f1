"""Columns of labels: of groups, or of the categories of a categorical model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from .conversion import is_missing, to_array
from .errors import EmptyDataError, RowError

MISSING_CODE = -1


def factorize_labels(values: Any, name: str, allow_tuples: bool = True) -> tuple[Any, Any]:
    """The distinct labels, and for each value its index among them or MISSING_CODE.

    Labels are compared as dict keys are: 1, 1.0 and True are one label, and "1" is another. With
    `allow_tuples`, a tuple in a sequence is one label; otherwise it is a row of labels.
    """
    values = list(values) if hasattr(values, "__next__") else values
    if allow_tuples and isinstance(values, list | tuple) and tuple in set(map(type, values)):
        values = np.fromiter(values, object, len(values))
    array = to_array(values, name)
    cells = np.ma.getdata(array)
    is_present = ~np.ma.getmaskarray(array)
    codes = np.full(cells.shape, MISSING_CODE, np.intp)
    if cells.dtype.kind not in "OT":
        is_present &= cells == cells
        distinct, codes[is_present] = np.unique(cells[is_present], return_inverse=True)
        return distinct, codes
    # Hashing the objects is far quicker than sorting them all.
    seen: dict[Any, int] = {}
    try:
        first_codes = [seen.setdefault(label, len(seen)) for label in cells[is_present]]
    except TypeError as error:
        raise DataError(f"{name} holds a value that is not a label: {error}") from None
    distinct = np.fromiter(seen, object, len(seen))
    is_valid = np.array([not _is_missing_label(label) for label in distinct], bool)
    codes[is_present] = np.where(is_valid, is_valid.cumsum() - 1, MISSING_CODE)[first_codes]
    return distinct[is_valid], codes


def _is_missing_label(label: Any) -> bool:
    return any(map(is_missing, label)) if isinstance(label, tuple) else is_missing(label)


def label_groups(values: Any, name: str, drop: bool = False) -> tuple[Any, Any]:
    """`factorize_labels`, with the labels sorted. A missing one is an error unless `drop`."""
    distinct, codes = factorize_labels(values, name)
    if codes.ndim != 1:
        raise DataError(f"{name} must be one column of labels")
    if not drop and (codes == MISSING_CODE).any():
        raise build_missing_label_error(name, int(codes.argmin()))
    if not len(distinct):
        raise EmptyDataError(f"every row has a missing {name}")
    if distinct.dtype.kind != "O":
        return distinct, codes
    try:
        order = np.argsort(distinct)
    except TypeError:
        types = ", ".join(sorted({type(label).__name__ for label in distinct}))
        raise DataError(
            f"the labels in {name} can't be sorted: they are of mixed or unordered types ({types})"
        ) from None
    ranks = np.append(np.argsort(order), MISSING_CODE)
    is_sequence = isinstance(values, list | tuple)
    return to_label_array(distinct[order]) if is_sequence else distinct[order], ranks[codes]


def build_missing_label_error(name: str, row: int | None) -> RowError:
    suffix = ', so the row belongs to no group; pass missing="drop" to leave out incomplete rows'
    return RowError(f"{name} is missing", row, suffix)


def to_label_array(labels: Sequence[Any]) -> Any:
    """An array of a native dtype if that preserves every label, and of objects otherwise."""
    labels = list(labels)
    if all(isinstance(label, int | float | np.number) for label in labels) or all(
        isinstance(label, str) for label in labels
    ):
        array = np.array(labels)
        if array.tolist() == labels:
            return array
    return np.fromiter(labels, object, len(labels))
