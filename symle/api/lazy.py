"""Dask arrays and dataframes as the data of `fit` and `fit_many`."""

from functools import partial
from typing import TYPE_CHECKING, Any

from ..data.chunks import Chunk, compute_chunks, count_rows, split_into_chunks
from ..data.distributed import Distributed
from ..data.errors import EmptyDataError
from ..data.shuffle import shuffle_by_label
from ..data.source import Source
from ..data.tables import WEIGHTS
from .inputs import check_missing, read_rows
from .many import Results, concatenated, fit_groups

if TYPE_CHECKING:
    from .model import Model


def _read_chunk(names: list[str], missing: str, chunk: Chunk) -> tuple[Source | None, int]:
    try:
        source = read_rows(names, chunk, [], chunk.get(WEIGHTS), missing)
    except EmptyDataError as error:
        return None, error.dropped_count
    return source, source.dropped


def read_lazy_rows(
    names: list[str], data: Any, known: list[float], weights: Any, missing: str
) -> Distributed:
    check_missing(missing)
    chunks = split_into_chunks(data, names, weights)
    return Distributed(chunks, partial(_read_chunk, names, missing), weights is not None, known)


def _fit_chunk(chunk: Chunk, model: Model, by: Any, options: dict[str, Any]) -> Results | None:
    if not count_rows(chunk):
        return None
    return fit_groups(model, chunk, by, options | {"weights": chunk.get(WEIGHTS)})


def fit_lazy_groups(model: Model, data: Any, by: Any, options: dict[str, Any]) -> Results:
    """Each task fits the groups of one chunk."""
    check_missing(options["missing"])
    if by is None:
        chunks = split_into_chunks(data, model._names, options["weights"], ndim=2)
    else:
        drop = options["missing"] == "drop"
        chunks = shuffle_by_label(data, model._names, options["weights"], str(by), drop)
    results = compute_chunks(_fit_chunk, chunks, model, by, options | {"weights": None})
    if not any(results):
        raise EmptyDataError("every chunk is empty")
    return concatenated([result for result in results if result], by)
