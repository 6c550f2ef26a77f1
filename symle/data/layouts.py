"""Data that are not yet columns of numbers: separate samples, labels, and SciPy's censored data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
lazy import pandas as pd

from ..errors import DataError, ModelError
from .chunks import is_lazy, is_partitioned
from .columns import read_columns
from .conversion import to_numbers
from .labels import factorize_labels, to_label_array
from .tables import WEIGHTS, is_table, select_columns


@dataclass(frozen=True)
class Stacked:
    """Samples of any sizes, one after another. Outside its own rows, a column repeats one."""

    samples: tuple[tuple[str, tuple[str, ...]], ...]  # each sample's switch, and its columns

    def encode_data(
        self, data: Any, names: Sequence[str], weights: Any, ndim: int
    ) -> tuple[Any, Any]:
        if weights is not None:
            raise DataError("a joint model takes no weights, as its samples have rows of their own")
        if not is_table(data):
            raise DataError("a joint model needs a dict with the columns of all its samples")
        samples = {switch: read_columns(data, own)[0] for switch, own in self.samples}
        sample_of_row = np.repeat(list(samples), [len(columns[0]) for columns in samples.values()])
        stacked = {}
        for switch, columns in samples.items():
            stacked[switch] = own = sample_of_row == switch
            complete = int(np.argmin(np.isnan(np.array(columns, float)).any(0)))
            for name, column in zip(dict(self.samples)[switch], columns, strict=True):
                stacked[name] = np.full(len(own), column[complete], float)
                stacked[name][own] = column
        return stacked, None

    def decode_columns(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `encode_data`."""
        return {
            name: columns[name][columns[switch] == 1]
            for switch, names in self.samples
            for name in names
        }


@dataclass(frozen=True)
class Labelled:
    """Labels become the codes 1, 2, …. A dict of counts by label becomes weights."""

    name: str
    labels: tuple[Any, ...]

    def encode_data(
        self, data: Any, names: Sequence[str], weights: Any, ndim: int
    ) -> tuple[Any, Any]:
        """The columns `names`, with codes for labels, and the weights or their name."""
        if self.name in names[1:]:
            raise DataError(f"by must be a column other than the observed {self.name}")
        if self._is_counts(data):
            if weights is not None:
                raise DataError("a dict of counts by label takes no weights")
            data, weights = self._read_counts(data, ndim)
        columns = select_columns(data, names, weights, ndim)
        labels = columns[self.name]
        if is_partitioned(labels):
            columns[self.name] = labels.map_partitions(self._encode_series, meta=(self.name, float))
        elif is_lazy(labels) and hasattr(type(labels), "rechunk"):
            columns[self.name] = labels.map_blocks(self.encode_labels, meta=np.empty(0))
        elif hasattr(type(labels), "iloc") and labels.ndim == 1:
            columns[self.name] = self._encode_series(labels)
        else:
            columns[self.name] = self.encode_labels(labels)
        return columns, None if weights is None else WEIGHTS

    def _is_counts(self, data: Any) -> bool:
        if not isinstance(data, Mapping):
            return False
        if self.name not in map(str, data):
            return any(key in self.labels for key in data)
        # A label may be spelled as the column is.
        return all(key in self.labels and isinstance(value, Real) for key, value in data.items())

    def _read_counts(self, counts: Mapping[Any, Any], ndim: int) -> tuple[Any, Any]:
        """The labels, and weights whose last axis is the labels."""
        labels = np.fromiter(counts, object, len(counts))
        self.encode_labels(labels)
        named = {f"the count of {label!r}": count for label, count in counts.items()}
        weights = np.stack(read_columns(named, list(named))[0], axis=-1)
        if ndim == 1 and len(weights) > 1:
            raise DataError(f"each label has {len(weights):,} counts: give one, or use fit_many")
        return labels, weights[0] if ndim == 1 else weights

    def encode_labels(self, values: Any) -> Any:
        """The code of each label in `values`, and NaN where it is missing."""
        if isinstance(values, str | bytes) or (type(values) is tuple and self._has_label(values)):
            values = np.fromiter([values], object, 1).reshape(())
        has_tuples = any(isinstance(label, tuple) for label in self.labels)
        distinct, indices = factorize_labels(values, self.name, has_tuples)
        # In the column's own type, a float32 0.1 is the label 0.1, and a datetime64 is a date.
        converted_types = {"f": float, "M": date}.get(distinct.dtype.kind, ())
        codes = {
            distinct.dtype.type(label) if isinstance(label, converted_types) else label: code
            for code, label in enumerate(self.labels, 1)
        }
        for label in distinct:
            if label not in codes:
                shown = label.item() if isinstance(label, np.generic) else label
                raise DataError(
                    f"{self.name} is {shown!r} in some row, which is not one of: "
                    f"{', '.join(map(repr, self.labels))}"
                )
        return np.array([*(codes[label] for label in distinct), np.nan])[indices]

    def _has_label(self, value: Any) -> bool:
        return any(isinstance(label, tuple) and label == value for label in self.labels)

    def _encode_series(self, labels: Any) -> Any:
        return pd.Series(
            self.encode_labels(labels), getattr(labels, "index", labels), name=self.name
        )

    def decode_columns(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        indices = np.asarray(columns[self.name], np.intp) - 1
        return {**columns, self.name: to_label_array(self.labels)[indices]}

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(label, Real | np.bool_) for label in self.labels)

    def get_numeric_labels(self, purpose: str) -> Any:
        """The labels as floats, in the order of their codes. `purpose` is for the error."""
        if not self.is_numeric:
            raise ModelError(
                f"{purpose} needs ordered values, and the labels of {self.name} are not all "
                f"numbers: {', '.join(map(repr, self.labels))}"
            )
        return np.asarray(to_numbers(list(self.labels), f"the label set of {self.name}"), float)

    def check_codes_are_labels(self, purpose: str) -> None:
        if self.labels != tuple(range(1, len(self.labels) + 1)):
            raise ModelError(
                f"{purpose} is not defined on the labels of {self.name}: write the resulting "
                "probabilities in categorical()"
            )


def get_censoring_limits(data: Any, weights: Any) -> tuple[Any, Any]:
    """The two ends for each value in a `scipy.stats.CensoredData`, which has no public accessor."""
    if weights is not None:
        raise DataError(
            "CensoredData reorders its values, so weights can't be paired with them: give the "
            "columns to model.censored(...) instead"
        )
    exact, left, right, interval = data._uncensored, data._left, data._right, data._interval
    lower = np.concatenate([exact, np.full(len(left), -np.inf), right, interval[:, 0]])
    upper = np.concatenate([exact, left, np.full(len(right), np.inf), interval[:, 1]])
    return lower, upper
