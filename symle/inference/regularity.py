"""Whether χ² is the reference for a likelihood ratio: one decision for a fit and for a batch."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from ..data.groups import Groups
from ..data.source import Array
from ..distribution.law import Law
from ..distribution.support import outline_of
from ..fitting.estimator import Estimator

DISTANCES = np.array([1e-8, 1e-6])  # from an edge, as fractions of the data's range


def describe_irregular_null(estimator: Estimator, values: Mapping[int, float]) -> str:
    """Why χ² does not apply to these null values, by index, whatever the data; or nothing."""
    model = estimator.model
    for j, value in values.items():
        p = model.params[j]
        if value in model.facts.spans[p][:2]:
            return f"{p.name} = {value:g} is on a bound of its range"
        if p in model.discrete:
            return f"{p.name} is discrete"
        if any(jump.has(p) for jump in estimator.jumps):
            return f"{p.name} is at a jump of the likelihood or of its slope"
    numbers = {model.params[j]: sp.Rational(value) for j, value in values.items()}
    restricted = sp.Tuple(model.density, *(m.value for m in model.edges)).xreplace(numbers)
    if not restricted.has(sp.nan, sp.zoo) and restricted[0] != 0:
        for p in model.params:
            is_tied = any(equality.has(p) for equality in model.equalities)
            if p not in numbers and not (is_tied or restricted.has(p)):
                return f"{p.name} has no effect under the null hypothesis"
    return ""


def find_abrupt_edges(
    estimator: Estimator, x: Array, row: Sequence[Array], widths: Array, known: Sequence[float]
) -> NDArray[np.bool_]:
    """For each parameter and fit, whether it moves an edge at which the density falls no faster
    than the distance. The information is then infinite, even if the maximum is clear of the edge.

    The last axis is the fits: `x` has their estimates, `row` one row of each, and `widths` the
    ranges of their observations.
    """
    model = estimator.model
    is_abrupt = np.zeros((len(model.params), len(widths)), bool)
    if not model.edges or len(model.observed) > 1 or outline_of(estimator).is_discrete():
        return is_abrupt
    (observed,), params = model.observed, list(x[: len(model.params)])
    law = Law(estimator, params, row[1:], known)
    rows = Groups([np.asarray(column, float)[:, None] for column in row], None, known, len(widths))
    for edge in (margin.value for margin in model.edges):
        if (slope := edge.diff(observed)) == 0 or slope.has(observed):
            continue
        routine = estimator.compiler.expressions(
            [observed - edge / slope, slope, observed], model.params
        )
        position, direction, *_ = routine.carefully(rows)(params)
        inward = np.sign(direction) * widths[:, None] * DISTANCES
        near, far = law.log_density(position + inward).T
        is_slow = far - near < 1.0001 * math.log(DISTANCES[1] / DISTANCES[0])
        is_abrupt[[edge.has(p) for p in model.params]] |= is_slow
    return is_abrupt
