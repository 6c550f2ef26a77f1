"""Weighted blocks of rows that can be read again, subsampled or tabulated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .conversion import FLOAT
from .sampling import JITTER_COUNT, WeightedSampler, get_jitter

Array = NDArray[np.float64]

BLOCK = 8192  # a few dozen arrays of this length fit in a core's cache
BLOCK_VALUES = 6 * BLOCK  # in all the columns of a block, which a predictor copies twice
SHORTEST_BLOCK = 1024
SINGLY_UP_TO = JITTER_COUNT  # rows in a sample; a larger one comes in runs
RUNS = 512
PILOT_ROWS = 512
# Up to this ratio of the largest weight to the mean, which bounds the variance inflation, rows are
# sampled uniformly. That avoids a cumulative sum over all rows. A pilot only locates the data.
MAX_WEIGHT_RATIO = 4
MAX_PILOT_WEIGHT_RATIO = 64
TALLY_FROM = 300
SPAN = 1 << 16  # rows in a piece, and values in a tally
ONES = np.ones(BLOCK)
ONES.flags.writeable = False

MERGES: dict[str, Callable[[Any], Any]] = {
    "total": lambda parts: np.sum(np.stack(np.broadcast_arrays(*parts), -1), -1),
    "arrays": sum,
    "lowest": lambda parts: np.min(parts, 0),
    "highest": lambda parts: np.max(parts, 0),
    "rows": lambda parts: np.concatenate(parts, -1),
}
OF_FLOATS = {"total": np.add, "lowest": np.minimum, "highest": np.maximum}


def merge(kinds: Sequence[str], blocks: Sequence[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Put together one pass's results on several blocks."""
    if len(blocks) == 1:
        return blocks[0]
    if isinstance(blocks[0][0], float) and not {"rows", "arrays"} & set(kinds):
        table = np.fromiter(chain.from_iterable(blocks), float).reshape(len(blocks), -1).T
        return tuple(float(OF_FLOATS[k].reduce(row)) for k, row in zip(kinds, table, strict=True))
    merged = (MERGES[k](parts) for k, parts in zip(kinds, zip(*blocks, strict=True), strict=True))
    return tuple(
        m.item() if isinstance(blocks[0][0], float) and not np.ndim(m) else m for m in merged
    )


class Source:
    """Columns of equal length, their weights (None for ones), and the known constants.

    Columns may be of any numeric type: they become floats one block at a time.
    """

    __slots__ = ("columns", "kept", "known", "rows", "size", "weighted", "weights")
    grouped = False
    dropped = 0  # rows left out for a missing value

    def __init__(
        self, columns: Sequence[Any], weights: Any = None, known: Sequence[Any] = ()
    ) -> None:
        self.columns, self.weights, self.known = columns, weights, known
        self.rows: int = columns[0].shape[-1]
        self.weighted = weights is not None
        self.size: Any = weights.sum(-1, dtype=float) if self.weighted else float(self.rows)
        if self.weighted and not self.grouped:
            self.size = float(self.size)
        # What has been worked out from these rows: statistics, prepared arrays and subsamples.
        self.kept: dict[Any, Any] = {}

    @property
    def single(self) -> bool:
        """Whether this is one observation."""
        return self.rows == 1 and self.size == 1

    @property
    def extent(self) -> int:
        """The number of rows in the caller's data, with any that were left out."""
        return self.rows

    def exceeds(self, rows: int) -> bool:
        return self.rows > rows

    def spans(self) -> Iterable[tuple[int, Source]]:
        """Parts that fit in memory, each with the position at which it starts."""
        if self.rows <= SPAN:
            return [(0, self)]
        return ((at, self.select(slice(at, at + SPAN))) for at in range(0, self.rows, SPAN))

    def pieces(self) -> Iterator[tuple[Source, Any]]:
        """The same, each with the positions of its rows in the caller's data."""
        return ((piece, np.arange(at, at + piece.rows)) for at, piece in self.spans())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.columns, self.weights, self.known)

    def reduce(self, trip: Any, fixed: tuple[Any, ...], moving: tuple[Any, ...]) -> tuple[Any, ...]:
        """Run a compiled pass over all rows."""
        if trip in self.kept:
            return trip.accumulate(*self.kept[trip], *moving)
        if self.rows > BLOCK:
            prepare, accumulate = trip.prepare, trip.accumulate
            results = [accumulate(prepare(c, *fixed), w, *moving) for c, w in self.blocks()]
            return merge(trip.merges, results)
        columns, weights = self.columns, self.weights
        for column in columns:
            if column.dtype is not FLOAT:
                columns = [np.asarray(column, float) for column in columns]
                break
        weights = ONES[: self.rows] if weights is None else np.asarray(weights, float)
        prepared = trip.prepare(columns, *fixed)
        self.kept[trip] = prepared, weights
        return trip.accumulate(prepared, weights, *moving)

    def blocks(self) -> Iterator[tuple[Sequence[Array], Array]]:
        length = BLOCK
        if self.rows > BLOCK:
            length = min(max(BLOCK_VALUES // len(self.columns), SHORTEST_BLOCK) // 64 * 64, BLOCK)
        weights: Iterable[Array]
        if self.weights is None:
            weights = [*repeat(ONES[:length], self.rows // length), ONES[: self.rows % length]]
        else:
            weights = _cut(self.weights, length)
        wide = len(self.columns) > 3  # such columns are gathered into a matrix anyway
        columns = zip(*(_cut(column, length, wide) for column in self.columns), strict=True)
        return zip(columns, weights, strict=False)

    def subsample(self, rows: int, with_extremes: bool = False) -> Source:
        """About `rows` rows that represent the weight, and keep the mean weight of a row.

        `with_extremes` appends the rows at which each column is lowest and highest.
        """
        if rows >= self.rows:
            return self
        key = ("sample", rows, with_extremes)
        if key not in self.kept:
            is_skewed = self._has_skewed_weights(MAX_WEIGHT_RATIO)
            draw_sample = self._sample_by_weight if is_skewed else self._sample_uniformly
            self.kept[key] = draw_sample(rows, with_extremes)
        return self.kept[key]

    def _has_skewed_weights(self, max_ratio: float) -> bool:
        return self.weighted and bool(
            np.any(self._get_max_weight() > max_ratio * self.size / self.rows)
        )

    def _get_max_weight(self) -> Any:
        if "max_weight" not in self.kept:
            self.kept["max_weight"] = np.fmax.reduce(self.weights, -1).astype(float)
        return self.kept["max_weight"]

    def _sample_uniformly(self, count: int, with_extremes: bool) -> Source:
        """Rows from each of many equal strata: fair to sorted and to periodic data.

        A large sample takes a run of neighbours from each, as memory serves those together.
        """
        run = 1 if count <= SINGLY_UP_TO else count // RUNS
        run_count = count // run
        starts = (np.arange(run_count) + get_jitter()[:run_count]) * (self.rows // run / run_count)
        indices = (starts.astype(np.intp)[:, None] * run + np.arange(run)).ravel()
        return self.select(np.append(indices, self._find_extremes()) if with_extremes else indices)

    def _sample_by_weight(self, count: int, with_extremes: bool) -> Source:
        sampler = WeightedSampler((chunk.weights for _, chunk in self.spans()), count)
        parts = []
        for _, chunk in self.spans():
            indices, weights = sampler.draw_rows(chunk.weights)
            parts.append([*chunk.select(indices).columns, weights])
        if with_extremes:
            extremes = self.select(self._find_extremes())
            # A row above the threshold is in the sample already, with all of its weight.
            weights = np.minimum(np.asarray(extremes.weights, float), sampler.threshold)
            parts.append([*extremes.columns, weights])
        *columns, weights = (np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True))
        return self._like(columns, weights * (count / self.rows))

    def _find_extremes(self) -> NDArray[np.intp]:
        return np.ravel([(column.argmin(), column.argmax()) for column in self.columns])

    def select(self, rows: Any) -> Source:
        *columns, weights = (
            a if a is None else a[rows] if a.ndim == 1 else a[:, rows]
            for a in (*self.columns, self.weights)
        )
        return self._like(columns, weights)

    def pilot(self) -> Source:
        if self.rows <= BLOCK:
            return self
        if "pilot" not in self.kept:
            is_skewed = self._has_skewed_weights(MAX_PILOT_WEIGHT_RATIO)
            draw_sample = self._sample_by_weight if is_skewed else self._sample_uniformly
            self.kept["pilot"] = draw_sample(PILOT_ROWS, False)
        return self.kept["pilot"]

    def tally(self, column: int, least_rows: float = TALLY_FROM) -> Source:
        """The distinct values of a column of counts, weighted; or all rows, if that is no gain."""
        if self.rows < least_rows:
            return self
        key = ("tally", column)
        if key not in self.kept:
            parts = ((piece.columns[column], piece.weights) for _, piece in self.spans())
            counts, self.kept[key] = _count(parts, min(self.rows, SPAN)), None
            if counts is not None:
                values = np.flatnonzero(counts)
                self.kept[key] = self._like([values.astype(float)] * (column + 1), counts[values])
        return self.kept[key] or self

    def _like(self, columns: Sequence[Any], weights: Any) -> Source:
        return Source(columns, weights, self.known)

    def knowing(self, known: Sequence[Any]) -> Source:
        return type(self)(self.columns, self.weights, known)


def _cut(array: Any, length: int, strided: bool = False) -> Iterator[Array]:
    """Blocks of floats along the last axis: contiguous ones, unless they may be `strided`."""
    rows = array.shape[-1]
    if array.ndim == 1 and array.dtype is FLOAT and (strided or array.flags.c_contiguous):
        whole = rows - rows % length
        array = np.asarray(array)
        return chain(array[:whole].reshape(-1, length), [array[whole:]] * (whole < rows))
    starts = range(0, rows, length)
    return (np.ascontiguousarray(array[..., at : at + length], float) for at in starts)


def _count(pieces: Iterable[tuple[Any, Any]], limit: int) -> Array | None:
    """The weight of each of 0, 1, 2, …, or None if there is any other value or one past `limit`."""
    counts = np.zeros(0)
    for values, weights in pieces:
        whole = values.astype(np.intp, copy=False)
        if whole.view(np.uintp).max() >= limit or not (whole is values or (whole == values).all()):
            return None
        found = np.bincount(whole, weights, len(counts)).astype(float)
        found[: len(counts)] += counts
        counts = found
    return counts
