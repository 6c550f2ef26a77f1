"""Leaving out rows that are incomplete or weigh nothing, without a copy of all the others."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .errors import EmptyDataError, RowError
from .source import BLOCK, Array, Source

GATHERED_UP_TO = 16 * BLOCK  # rows that are worth copying once


class Census(NamedTuple):
    rows: int
    size: float
    dropped: int  # for a missing value


def sieved(whole: Source, drop: bool) -> Source:
    """The rows that count. With `drop`, those that have a missing value don't."""
    rows, size, dropped = 0, 0.0, 0
    for start, piece in whole.spans():
        keep, missing = _rows_to_keep(piece, drop, start)
        dropped += missing
        if keep is None:
            rows, size = rows + piece.rows, size + piece.size
        else:
            rows += (count := int(np.count_nonzero(keep)))
            size += float(piece.weights[keep].sum(dtype=float) if piece.weighted else count)
    if not rows:
        raise EmptyDataError("every row has a missing value or a weight of zero", dropped)
    return whole if rows == whole.rows else Sieved(whole, drop, Census(rows, size, dropped))


class Sieved(Source):
    """A fit reads it piece by piece. Asking for its `columns` or `weights` gathers them."""

    __slots__ = ("_census", "_drop", "_whole", "dropped")

    def __init__(self, whole: Source, drop: bool, census: Census) -> None:
        self._whole, self._drop, self._census = whole, drop, census
        self.rows, self.size, self.dropped = census
        self.known, self.weighted, self.kept = whole.known, whole.weighted, {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Sieved, (self._whole, self._drop, self._census)

    def knowing(self, known: Sequence[Any]) -> Source:
        return Sieved(self._whole.knowing(known), self._drop, self._census)

    extent = property(lambda self: self._whole.rows)
    columns = property(lambda self: self._gathered().columns)
    weights = property(lambda self: self._gathered().weights)

    def _gathered(self) -> Source:
        if "gathered" not in self.kept:
            self.kept["gathered"] = self._of(self._whole)
        return self.kept["gathered"]

    def _of(self, part: Source) -> Source:
        keep, _ = _rows_to_keep(part, self._drop)
        return part if keep is None else part.select(keep)

    def pieces(self) -> Iterator[tuple[Source, Any]]:
        for piece, positions in self._whole.pieces():
            keep, _ = _rows_to_keep(piece, self._drop)
            if keep is None or keep.any():
                yield (piece, positions) if keep is None else (piece.select(keep), positions[keep])

    def spans(self) -> Iterator[tuple[int, Source]]:
        parts = ((start, self._of(piece)) for start, piece in self._whole.spans())
        return ((start, part) for start, part in parts if part.rows)

    def blocks(self) -> Iterator[tuple[Sequence[Array], Array]]:
        if self.rows <= GATHERED_UP_TO:
            return self._gathered().blocks()
        return chain.from_iterable(piece.blocks() for _, piece in self.spans())

    def select(self, rows: Any) -> Source:
        return self._gathered().select(rows)

    def _get_max_weight(self) -> float:
        """An upper bound, as it includes the dropped rows."""
        return self._whole._get_max_weight()

    def _sample_uniformly(self, count: int, with_extremes: bool) -> Source:
        if self.rows > GATHERED_UP_TO and not with_extremes:
            unfiltered_count = count * self._whole.rows // self.rows
            sample = self._of(self._whole._sample_uniformly(unfiltered_count, False))
            if 2 * sample.rows > count:
                return sample
        return super()._sample_uniformly(count, with_extremes)


def _rows_to_keep(source: Source, drop: bool, start: int = 0) -> tuple[Any, int]:
    """None for all of them; and how many are left out for a missing value."""
    keep, dropped, weights = None, 0, source.weights
    arrays = source.columns if weights is None else [*source.columns, weights]
    if drop and (gaps := [np.isnan(a) for a in arrays if np.isnan(a.min())]):
        keep = ~np.logical_or.reduce(gaps)
        dropped = int(len(keep) - np.count_nonzero(keep))
    if weights is not None and not (weights.min() > 0 and weights.max() < np.inf):
        bad = ~((weights >= 0) & (weights < np.inf)) & (True if keep is None else keep)
        if bad.any():
            row = int(bad.argmax())
            raise RowError(
                "the weight",
                start + row,
                f" (counting from 0) is {weights[row]}: weights are frequencies, finite and not "
                "negative",
            )
        keep = weights > 0 if keep is None else keep & (weights > 0)
    return keep, dropped
