"""A source whose chunks are Dask tasks. Scheduling and recovery are Dask's."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError
from .checksum import compute_checksum, is_same_checksum
from .chunks import Chunk, compute_chunks, count_rows
from .errors import EmptyDataError
from .source import PILOT_ROWS, Source, merge

SAMPLE_ROWS = 1 << 17
NOT_IN_MEMORY = "this needs the rows in memory, and these data are Dask's"

# A chunk's columns by name -> its rows, if it has any; and how many it dropped.
Read = Callable[[Chunk], tuple[Source | None, int]]


class ChunkResult(NamedTuple):
    dropped_count: int
    row_count: int = 0
    total_weight: float = 0.0
    checksum: Any = None
    reduced: Any = None
    sample: Any = None  # a Source


@np.errstate(all="ignore")
def _reduce_chunk(
    chunk: Chunk, read: Read, known: Any, call: tuple[Any, ...] | None, sample_size: int
) -> ChunkResult:
    source, dropped_count = read(chunk)
    if source is None:
        return ChunkResult(dropped_count)
    source = source.knowing(known)
    sample = source.subsample(sample_size) if sample_size else None
    return ChunkResult(
        dropped_count,
        source.rows,
        source.size,
        compute_checksum(source),
        call and source.reduce(*call),
        sample and Source(sample.columns, sample.weights),
    )


def _merge_samples(results: Sequence[ChunkResult]) -> tuple[list[Any], Any]:
    """Columns and weights, in which each sampled row represents its fraction of its own chunk."""
    samples = [result.sample for result in results]
    columns = [np.concatenate(parts) for parts in zip(*(s.columns for s in samples), strict=True)]
    weights = [
        np.full(sample.rows, result.row_count / sample.rows)
        * (sample.weights if sample.weighted else 1.0)
        for result, sample in zip(results, samples, strict=True)
    ]
    row_count = sum(result.row_count for result in results)
    return columns, np.concatenate(weights) * (len(columns[0]) / row_count)


class Distributed(Source):
    """The first trip also counts the rows and brings back a sample, from which starts are found."""

    __slots__ = ("_census", "_chunks", "_read")
    single = False

    def __init__(self, chunks: list[Any], read: Read, weighted: bool, known: Sequence[Any]) -> None:
        self._chunks, self._read, self.known = chunks, read, known
        self.weighted = weighted
        self.kept = {}
        self._census: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Distributed, (self._chunks, self._read, self.weighted, self.known)

    def _map(self, call: tuple[Any, ...] | None) -> list[Any]:
        sample_size = 0 if self._census else -(-SAMPLE_ROWS // len(self._chunks))
        results = compute_chunks(
            _reduce_chunk, self._chunks, self._read, self.known, call, sample_size
        )
        nonempty = [result for result in results if result.row_count]
        if not nonempty:
            raise EmptyDataError("no chunk has a complete row of positive weight")
        checksum = np.sum([result.checksum for result in nonempty], 0)
        if sample_size:
            self._census.update(
                rows=sum(result.row_count for result in nonempty),
                size=sum(result.total_weight for result in nonempty),
                dropped=sum(result.dropped_count for result in results),
                sample=_merge_samples(nonempty),
                checksum=checksum,
            )
        elif not is_same_checksum(self._census["checksum"], checksum):
            raise DataError(
                "the Dask data have changed between two passes: their source was modified, or "
                "their tasks are not deterministic; persist them, and fit them again"
            )
        return [result.reduced for result in nonempty]

    def _counted(self, what: str) -> Any:
        if not self._census:
            self._map(None)
        return self._census[what]

    rows = property(lambda self: self._counted("rows"))
    size = property(lambda self: self._counted("size"))
    dropped = property(lambda self: self._counted("dropped"))
    columns = property(lambda self: self._counted("sample")[0])

    @property
    def weights(self) -> Any:
        raise DataError(NOT_IN_MEMORY)

    def exceeds(self, rows: int) -> bool:
        """Counting the rows would take a trip of its own."""
        return True

    def reduce(self, trip: Any, fixed: tuple[Any, ...], moving: tuple[Any, ...]) -> tuple[Any, ...]:
        return merge(trip.merges, self._map((trip, fixed, moving)))

    def subsample(self, rows: int, with_extremes: bool = False) -> Source:
        if "sample" not in self.kept:
            columns, weights = self._counted("sample")
            self.kept["sample"] = Source(columns, weights, self.known)
        return self.kept["sample"].subsample(rows, with_extremes)

    def pilot(self) -> Source:
        if self.weighted:  # any chunk may hold most of the weight
            return self.subsample(PILOT_ROWS)
        if "pilot" not in self.kept:
            self.kept["pilot"] = next(
                (source for source, _ in self.pieces()), None
            ) or self.subsample(1)
        return self.kept["pilot"].pilot()

    def pieces(self) -> Iterator[tuple[Source, Any]]:
        start = 0
        for chunk in self._chunks:
            chunk = chunk.compute()
            source, _ = self._read(chunk)
            for piece, positions in source.knowing(self.known).pieces() if source else ():
                yield piece, start + positions
            start += count_rows(chunk)

    def tally(self, column: int, least_rows: float = 0) -> Source:
        return self

    def knowing(self, known: Sequence[Any]) -> Distributed:
        other = Distributed(self._chunks, self._read, self.weighted, known)
        other._census = self._census
        return other
