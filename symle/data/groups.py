"""A source for many fits at once. Each scalar is an array with an entry for each group."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .sampling import WeightedSampler
from .source import BLOCK, TALLY_FROM, Source, merge

CHUNK = 3 * BLOCK  # values in one array of a pass
# NumPy copies a broadcast operand into a buffer of several rows, which only pays for short ones.
UNBUFFERED_FROM = 256


class Groups(Source):
    """A column is (groups, rows), or (rows,) if all groups share it.

    With only shared columns, the groups are several searches on the same data.
    """

    __slots__ = ("groups",)
    grouped = True

    def __init__(
        self,
        columns: Sequence[Any],
        weights: Any = None,
        known: Sequence[Any] = (),
        groups: int = 1,
    ) -> None:
        super().__init__(columns, weights, [np.asarray(value, float) for value in known])
        self.size, self.groups = np.asarray(self.size), groups

    @classmethod
    def sharing(cls, source: Source) -> Groups:
        return cls(source.columns, source.weights, source.known)

    def take(self, groups: Any) -> Groups:
        if all(np.ndim(array) < 2 for array in (*self.columns, self.weights)):
            return self
        columns = [_part(column, groups) for column in self.columns]
        count = len(np.arange(self.groups)[groups])
        return Groups(columns, _part(self.weights, groups), self.known, count)

    def _like(self, columns: Sequence[Any], weights: Any) -> Groups:
        return Groups(columns, weights, self.known, self.groups)

    def _sample_by_weight(self, count: int, with_extremes: bool) -> Source:
        """Each group has rows of its own. A shorter sample repeats them, with weight zero."""
        if self.weights.ndim == 1:
            return super()._sample_by_weight(count, with_extremes)
        indices, weights = np.zeros((self.groups, count), np.intp), np.zeros((self.groups, count))
        for group in np.flatnonzero(self.size > 0):
            sampler = WeightedSampler([self.weights[group]], count)
            drawn, drawn_weights = sampler.draw_rows(self.weights[group])
            indices[group] = np.resize(drawn, count)
            weights[group, : len(drawn)] = drawn_weights[:count]
        columns = [
            np.take_along_axis(np.broadcast_to(column, self.weights.shape), indices, -1)
            for column in self.columns
        ]
        return self._like(columns, weights * (count / self.rows))

    def tally(self, column: int, least_rows: float = TALLY_FROM) -> Source:
        shared = self.columns[column].ndim == 1 and np.ndim(self.weights) < 2
        return super().tally(column, least_rows) if shared else self

    def tallied(self) -> Groups:
        """A lone column of counts as 0, 1, 2, …, weighted by group; if that halves the rows."""
        (column,) = self.columns
        if not (column.min() >= 0 and 2 * column.max() < self.rows):
            return self
        shape, span = (self.groups, self.rows), int(column.max()) + 1
        cells = column.astype(np.intp) + span * np.arange(self.groups)[:, None]
        weights = None if self.weights is None else np.broadcast_to(self.weights, shape).ravel()
        table = np.bincount(cells.ravel(), weights, self.groups * span).reshape(-1, span)
        values = np.flatnonzero(table.any(0))
        return Groups([values], table[:, values].astype(float), self.known, self.groups)

    def without_weightless(self) -> Groups:
        """Rows of weight zero become copies of another, so that no extreme counts them."""
        weights = np.broadcast_to(self.weights, (self.groups, self.rows))
        rows = np.where(weights > 0, np.arange(self.rows), weights.argmax(-1)[:, None])
        columns = [
            np.take_along_axis(np.broadcast_to(c, weights.shape), rows, -1) for c in self.columns
        ]
        return Groups(columns, weights, self.known, self.groups)

    def reduce(self, trip: Any, fixed: tuple[Any, ...], moving: tuple[Any, ...]) -> tuple[Any, ...]:
        fixed, moving = (
            tuple(np.asarray(s)[..., None] for s in scalars) for scalars in (fixed, moving)
        )
        blocks = self.kept.get(trip)
        if blocks is None:
            blocks = ((trip.prepare(columns, *fixed), w) for columns, w in self.blocks())
            if self.rows <= BLOCK:
                blocks = self.kept[trip] = list(blocks)
        groups = max(self.groups, *(len(s) for s in moving), 1)
        with np.errstate():  # which also restores the size of the buffer
            if self.rows >= UNBUFFERED_FROM:
                np.setbufsize(UNBUFFERED_FROM)
            results = [_in_chunks(trip, data, w, moving, groups) for data, w in blocks]
        return merge(trip.merges, results)


def _part(array: Any, groups: Any) -> Any:
    return array[groups] if np.ndim(array) == 2 else array


def _in_chunks(
    trip: Any, prepared: tuple[Any, ...], weights: Any, moving: tuple[Any, ...], groups: int
) -> tuple[Any, ...]:
    step = max(1, CHUNK // weights.shape[-1])
    if groups <= step:
        return trip.accumulate(prepared, weights, *moving)
    chunks = []
    for at in range(0, groups, step):
        chunk = slice(at, at + step)
        w, *scalars = (a[chunk] if a.ndim == 2 else a for a in (weights, *moving))
        chunks.append(
            trip.accumulate([a[chunk] if a.ndim == 2 else a for a in prepared], w, *scalars)
        )
    return tuple(
        np.concatenate(parts) if parts[0].ndim > (kind == "rows") else parts[0]
        for kind, parts in zip(trip.merges, zip(*chunks, strict=True), strict=True)
    )
