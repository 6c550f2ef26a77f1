"""Frequency weights repeat their rows. Sampling weights say how much each row represents."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..data.distributed import Distributed
from ..data.source import Array, Source
from ..errors import DataError
from ..optimize.diagnosis import Failure
from .estimate import Estimate

FREQUENCY, SAMPLING = "frequency", "sampling"


def check_weight_type(weight_type: str, weights: object) -> None:
    if weight_type not in (FREQUENCY, SAMPLING):
        raise ValueError(f'weight_type must be "frequency" or "sampling", not {weight_type!r}')
    if weights is None:
        raise DataError(f'weight_type is "{weight_type}", but no weights are given')


def infer_weight_type(weights: Array) -> str:
    is_fractional = weights.dtype.kind == "f" and bool((np.floor(weights) < weights).any())
    return SAMPLING if is_fractional else FREQUENCY


def has_sampling_weights(source: Source, weight_type: str | None) -> bool:
    if weight_type or not source.weighted:
        return weight_type == SAMPLING
    return any(infer_weight_type(piece.weights) == SAMPLING for piece, _ in source.pieces())


def estimate_rescaled(
    search: Callable[[Source], Estimate | Failure], source: Source, weight_type: str | None
) -> Estimate | Failure:
    """The scale of sampling weights is arbitrary, so the search sees them with a mean of 1."""
    if isinstance(source, Distributed):
        return search(source)
    scale = source.size / source.rows
    if 0.5 < scale < 2 or not has_sampling_weights(source, weight_type):
        return search(source)
    estimate = search(Source(source.columns, source.weights / scale, source.known))
    if isinstance(estimate, Failure):
        return estimate
    return replace(
        estimate,
        value=estimate.value * scale,
        path=[(x, value * scale, is_damped) for x, value, is_damped in estimate.path],
        rivals=[(x, value * scale) for x, value in estimate.rivals],
    )
