"""Cutting many groups into batches of bounded size, each a rectangle of rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError
from .labels import MISSING_CODE

BATCH_VALUES = 1 << 19
MAX_GROUPS = 1 << 13


class Batch(NamedTuple):
    groups: Any  # their positions among all groups
    columns: list[Any]
    weights: Any
    real: Any = None  # which rows are not padding, where some are


def count_groups(arrays: Sequence[Any]) -> int:
    counts = {len(array) for array in arrays if np.ndim(array) == 2}
    if len(counts) != 1:
        problem = (
            f"the arrays have {sorted(counts)} groups"
            if counts
            else "no array has an axis for the groups"
        )
        raise DataError(f"{problem}: give (groups, n) arrays, or a long frame and by=")
    return counts.pop()


def _groups_per_batch(rows: int) -> int:
    return min(max(BATCH_VALUES // rows, 1), MAX_GROUPS)


def wide_batches(columns: list[Any], weights: Any) -> Iterator[Batch]:
    count, step = count_groups([*columns, weights]), _groups_per_batch(columns[0].shape[-1])
    for at in range(0, count, step):
        *part, w = (a[at : at + step] if np.ndim(a) == 2 else a for a in (*columns, weights))
        yield Batch(np.arange(at, min(at + step, count)), part, w)


def long_batches(columns: list[Any], weights: Any, codes: Any) -> Iterator[Batch]:
    """Groups of like size go together. Shorter ones repeat their last row, with weight zero.

    Rows whose code is MISSING_CODE are left out.
    """
    counts = np.bincount(codes - MISSING_CODE)
    order, sizes = np.argsort(codes, kind="stable")[counts[0] :], counts[1:]
    starts, by_size = np.cumsum(sizes) - sizes, np.argsort(sizes, kind="stable")
    ascending, at = sizes[by_size], 0
    while at < len(sizes):
        limit = int(ascending[at] * 1.25) + 4
        stop = min(int(np.searchsorted(ascending, limit, "right")), at + _groups_per_batch(limit))
        groups, steps = by_size[at:stop], np.arange(ascending[stop - 1])
        rows = order[starts[groups, None] + np.minimum(steps, sizes[groups, None] - 1)]
        real = steps < sizes[groups, None]
        w = None if weights is None else weights[rows]
        yield Batch(groups, [column[rows] for column in columns], w, None if real.all() else real)
        at = stop


def usable_rows(batch: Batch, drop: bool) -> tuple[list[Any], Any]:
    """Columns and weights in which a dropped row weighs nothing and holds valid numbers."""
    columns, weights, keep = batch.columns, batch.weights, batch.real
    for array in (*columns, weights) if drop else ():
        if array is not None and np.isnan(array.min()):
            keep = ~np.isnan(array) if keep is None else keep & ~np.isnan(array)
    if keep is None:
        return columns, weights
    if drop:
        first = np.argmax(keep, axis=-1, keepdims=True)
        columns = [_filled(column, first) for column in columns]
    return columns, np.where(keep, 1.0 if weights is None else weights, 0.0)


def _filled(column: Any, first: Any) -> Any:
    if not np.isnan(column.min()):
        return column
    column = np.broadcast_to(column, np.broadcast_shapes(column.shape, first.shape))
    rows = np.broadcast_to(first, (*column.shape[:-1], 1))
    return np.where(np.isnan(column), np.take_along_axis(column, rows, -1), column)
