"""Columns are paired by position, so those that have an index must have the same one."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ..errors import DataError


class Axis(NamedTuple):
    labels: Any  # a pandas Index, or None
    dimension: str | None = None  # xarray's name for the axis, unless it is the default one


def check_indexes(
    columns: Mapping[str, Any], ndim: int = 1, vector_names: Collection[str] = ()
) -> None:
    """Raise DataError if two pandas or xarray columns label an axis differently.

    Up to `ndim` axes of each column are matched from the last, as in broadcasting. The columns in
    `vector_names` have one more axis, for their components, which is ignored.
    """
    first_seen: dict[tuple[int, str], tuple[str, Any]] = {}
    for name, column in columns.items():
        axes = _get_axes(column)[: -1 if name in vector_names else ndim]
        for position, (labels, dimension) in enumerate(reversed(axes)):
            if dimension is not None:
                other_name, other = first_seen.setdefault((position, "name"), (name, dimension))
                if dimension != other:
                    raise DataError(
                        f"{name} has the dimension {dimension!r} where {other_name} has {other!r}: "
                        "transpose or rename them, or pass NumPy arrays to pair them by position"
                    )
            if labels is not None:
                other_name, other = first_seen.setdefault((position, "labels"), (name, labels))
                # Unequal lengths have their own error.
                if len(labels) == len(other) and not _are_equal(labels, other):
                    raise DataError(
                        f"the indexes of {other_name} and {name} differ: align them with "
                        "reindex(), or pass NumPy arrays to pair them by position"
                    )


def _get_axes(column: Any) -> list[Axis]:
    column_type = type(column)
    if hasattr(column_type, "iloc") and not hasattr(column_type, "npartitions"):
        return [Axis(labels) for labels in column.axes]
    if hasattr(column_type, "indexes"):
        return [
            Axis(column.indexes.get(name), None if str(name).startswith("dim_") else name)
            for name in column.dims
        ]
    return []


def _are_equal(first: Any, second: Any) -> bool:
    """`Index.equals` is false for equal labels in some pairs of dtypes, such as int64 and Int64."""
    return first.equals(second) or first.astype(object).equals(second.astype(object))
