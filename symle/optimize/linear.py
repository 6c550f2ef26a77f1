"""The linear algebra of a Newton step, on a point laid out as (ℓ, noise, score, information).

The information is minus the Hessian: its upper triangle, row by row. Every entry is a float,
or an array with an entry for each group.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..compile.runtime import define, listed

UNROLLED_UP_TO = 16
WELL_CONDITIONED = 1e-5  # the least eigenvalue of a matrix with a unit diagonal

_upper = cache(np.triu_indices)


@cache
def triangle(k: int) -> Any:
    """Where each entry of the full information matrix lies in a point."""
    places = np.zeros((k, k), dtype=np.intp)
    places[_upper(k)] = np.arange(k * (k + 1) // 2)
    return 2 + k + np.maximum(places, places.T)


@cache
def diagonal(k: int) -> list[int]:
    return triangle(k).diagonal().tolist()


def unpack(point: Any, k: int) -> tuple[Any, Any]:
    """The score and the information, with the groups (if any) on the first axis."""
    table = np.asarray(point, float).T
    return table[..., 2 : 2 + k], table[..., triangle(k)]


def pack(value: Any, noise: Any, score: Any, information: Any) -> tuple[Any, ...]:
    return value, noise, *score.tolist(), *information[_upper(len(score))].tolist()


@cache
def newton_solver(k: int, grouped: bool) -> Callable[[Any], tuple[Any, Any, Any]]:
    """point -> (score·step, pivots, step). The first is NaN unless the information is definite.

    For small k, LDLᵀ is written out: on floats that beats a call to LAPACK, and across groups
    it is vectorised and lets each fail alone.
    """
    if k > UNROLLED_UP_TO:
        return lambda point: _by_cholesky(point, k)
    rows = range(k)
    entries = [f"g{i}" for i in rows] + [f"a{i}_{j}" for i in rows for j in rows[i:]]
    body = [f"(_, _, {listed(entries)}) = point"]
    for i in rows:
        if not grouped:
            body.append(f"if not a{i}_{i} > 0: return nan, nothing, nothing")
        for j in rows[i + 1 :]:
            body += [f"l{i}_{j} = a{i}_{j} / a{i}_{i}", f"g{j} = g{j} - l{i}_{j} * g{i}"]
            body += [f"a{j}_{m} = a{j}_{m} - l{i}_{j} * a{i}_{m}" for m in rows[j:]]
        body += [f"s{i} = g{i} / a{i}_{i}", f"gain = {'gain + ' * bool(i)}s{i} * g{i}"]
    for i in reversed(rows):
        body += [f"s{i} = s{i} - l{i}_{j} * s{j}" for j in rows[i + 1 :]]
    if grouped:
        body.append(f"gain = where({' & '.join(f'(a{i}_{i} > 0)' for i in rows)}, gain, nan)")
    body.append(
        f"return gain, ({listed(f'a{i}_{i}' for i in rows)}), ({listed(f's{i}' for i in rows)})"
    )
    return define("point", body, {"where": np.where, "nothing": (math.nan,) * k})


def _by_cholesky(point: Any, k: int) -> tuple[Any, Any, Any]:
    score, information = unpack(point, k)
    try:
        pivots = np.linalg.cholesky(information).diagonal(0, -1, -2) ** 2
        step = np.linalg.solve(information, score[..., None])[..., 0]
    except np.linalg.LinAlgError:
        if score.ndim == 1:
            return math.nan, (math.nan,) * k, (math.nan,) * k
        lanes = zip(*(_by_cholesky(lane, k) for lane in np.transpose(point)), strict=True)
        gain, pivots, step = map(np.array, lanes)
        return gain, tuple(pivots.T), tuple(step.T)
    if score.ndim == 1:
        return float(score @ step), pivots.tolist(), step.tolist()
    return np.vecdot(score, step), tuple(pivots.T), tuple(step.T)


def principal_axes(information: Any, scale: Any) -> tuple[Any, Any]:
    """Eigenvalues and vectors, found after dividing out `scale` so that units don't matter."""
    scale = np.where(scale > 0, scale, 1.0)
    scaled = information / scale[..., :, None] / scale[..., None, :]
    # LAPACK fails to converge on entries whose squares overflow.
    scaled = np.where(np.isfinite(scaled), scaled, 0.0).clip(-1e100, 1e100)
    values, vectors = _turned(scaled) if scaled.shape[1:] == (2, 2) else np.linalg.eigh(scaled)
    return values, vectors / scale[..., :, None]


def _turned(matrices: Any) -> tuple[Any, Any]:
    """`eigh` for many 2×2 matrices, each of which one rotation makes diagonal."""
    a, b, c = matrices[:, 0, 0], matrices[:, 0, 1], matrices[:, 1, 1]
    angle, radius = np.arctan2(2 * b, a - c) / 2, np.hypot(2 * b, a - c)
    sin, cos = np.sin(angle), np.cos(angle)
    values = np.array([a + c - radius, a + c + radius]) / 2
    return values.T, np.array([[-sin, cos], [cos, sin]]).T


def least_squares(design: Any, target: Any, weights: Any) -> Any:
    """The coefficients, refined by a second solve; None unless they are finite and unique.

    The normal equations are the quicker way, where the columns are far from collinear.
    """
    if not np.isfinite(target * np.sqrt(weights)).all():
        return None
    weighted = design.T if np.ptp(weights) == 0 < weights[0] else design.T * weights
    gram = weighted @ design
    values, vectors = principal_axes(gram, np.sqrt(gram.diagonal()))
    if values[0] > WELL_CONDITIONED and gram.diagonal().min() > 1e-250:
        inverse = vectors / values @ vectors.T
        solution = inverse @ (weighted @ target)
        return solution + inverse @ (weighted @ (target - design @ solution))
    root, scale = np.sqrt(weights), np.abs(design).max(0).clip(1e-300)
    scaled, target = design / scale * root[:, None], target * root
    solution, _, rank, _ = np.linalg.lstsq(scaled, target)
    solution += np.linalg.lstsq(scaled, target - scaled @ solution)[0]
    return solution / scale if rank == design.shape[1] and np.isfinite(solution).all() else None
