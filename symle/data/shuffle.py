"""Moving the rows of each group of a Dask dataframe into one chunk."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
lazy import dask
lazy import dask.dataframe as dd
lazy import pandas as pd

from ..errors import DataError
from .chunks import Chunk, count_rows, is_partitioned, split_into_chunks
from .columns import read_columns
from .errors import RowError
from .indexes import check_indexes
from .labels import MISSING_CODE, build_missing_label_error, factorize_labels
from .tables import WEIGHTS, select_columns


def shuffle_by_label(
    data: Any, names: Sequence[str], weights: Any, by: str, drop: bool
) -> list[Any]:
    """Like `split_into_chunks`, with the column `by`. `drop` drops the rows that have no label."""
    labels = select_columns(data, [*names, by])[by]
    if not is_partitioned(labels):
        raise DataError(f"with Dask data, by={by!r} must be a column of a Dask dataframe")
    names = [name for name in names if name != by]
    chunks = split_into_chunks(data, [*names, by], weights)
    numeric_names = names if weights is None else [*names, WEIGHTS]
    meta = pd.DataFrame({by: labels._meta.array} | dict.fromkeys(numeric_names, np.zeros(0)))
    build = dask.delayed(partial(_build_frame, meta, by, drop))
    frame = dd.from_delayed(list(map(build, chunks)), meta, verify_meta=False)
    return list(map(dask.delayed(_to_chunk), frame.shuffle(by, ignore_index=True).to_delayed()))


def _build_frame(meta: Any, by: str, drop: bool, chunk: Chunk) -> Any:
    if not count_rows(chunk):
        return meta
    names, labels = list(meta.columns[1:]), chunk[by]
    check_indexes(chunk)
    has_label = factorize_labels(labels, by)[1] != MISSING_CODE
    if not (drop or has_label.all()):
        raise build_missing_label_error(by, None)
    try:
        columns = read_columns(chunk, names)[0] if names else []
    except RowError as error:
        raise error.with_row(None) from None
    if columns and len(columns[0]) != len(labels):
        raise DataError(f"{by} and {names[0]} differ in length")
    # -0.0 and 0.0 are one label, but have different hashes.
    table = {by: (labels + 0.0 if labels.dtype.kind == "f" else labels).array}
    table |= {name: np.asarray(c, float) for name, c in zip(names, columns, strict=True)}
    return pd.DataFrame(table)[has_label]


def _to_chunk(frame: Any) -> Chunk:
    return dict(frame.items())
