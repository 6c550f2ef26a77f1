"""Integrals of exp(h), and means under it, with no knowledge of where or how wide its mass is.

The range is split at the mode of h, and each side is scaled to its width and summed by a
double-exponential rule. A result that halving the step still changes is NaN.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

OFFSETS = 10.0 ** np.arange(-14, 14.1, 0.5)
ZOOMS = 9
STEPS = (1 / 16, 1 / 64, 1 / 512)
TOLERANCE = 1e-7  # between a step and twice that step; the error falls as its square
CHUNK = 2000

Integrand = Callable[..., Any]  # (t, *arguments)


def log_integral(h: Integrand, low: Any, high: Any, *args: Any) -> Any:
    return _vectorised(h, None, low, high, args)


def expectation(h: Integrand, g: Integrand, low: Any, high: Any, *args: Any) -> Any:
    return _vectorised(h, g, low, high, args)


def integrate_signed(f: Integrand, low: Any, high: Any, *args: Any) -> Any:
    """∫f = ∫|f|·E[sign f]. The nodes follow |f|, and convergence is judged on the signed sum."""

    def h(t: Any, *values: Any) -> Any:
        return np.log(np.abs(f(t, *values)))

    def sign(t: Any, *values: Any) -> Any:
        return np.sign(f(t, *values))

    ends = np.minimum(low, high), np.maximum(low, high)
    return np.sign(high - low) * _vectorised(h, sign, *ends, args, is_signed=True)


def _vectorised(
    h: Integrand,
    g: Integrand | None,
    low: Any,
    high: Any,
    args: tuple[Any, ...],
    is_signed: bool = False,
) -> Any:
    arrays = np.broadcast_arrays(low, high, *args)
    table = np.array([array.ravel() for array in arrays], float)[..., None]
    result = np.full(table.shape[1], np.nan)
    empty = table[0, :, 0] >= table[1, :, 0]
    result[empty] = 0.0 if g else -np.inf
    todo = np.flatnonzero(~empty & ~np.isnan(table).any((0, 2)))
    for at in range(0, len(todo), CHUNK):
        result[todo[at : at + CHUNK]] = _integrate(
            h, g, is_signed, *table[:, todo[at : at + CHUNK]]
        )
    return result.reshape(arrays[0].shape)[()]


def _integrate(
    h: Integrand, g: Integrand | None, is_signed: bool, low: Any, high: Any, *args: Any
) -> Any:
    def height(t: Any, rows: Any = slice(None)) -> Any:
        values = np.broadcast_to(h(t, *(arg[rows] for arg in args)), t.shape)
        return np.where((values < np.inf) & (t > low[rows]) & (t < high[rows]), values, -np.inf)

    mode = _mode(height, low, high)
    sides = [_side(height, mode, end, sign) for end, sign in ((low, -1), (high, 1))]
    result, rows = np.full(len(low), np.nan), np.arange(len(low))
    for step in STEPS:
        s = np.arange(-4.5, 4.5 + step / 2, step)
        t, weights = (
            np.hstack(part) for part in zip(*(side(s, rows) for side in sides), strict=True)
        )
        logs = height(t, rows) + np.log(weights * step)
        top = logs.max(1, keepdims=True)
        mass = np.exp(logs - top)
        total = mass.sum(1)
        even = np.tile(np.arange(len(s)) % 2 == 0, 2)
        last = np.maximum(mass[:, len(s) - 1], mass[:, -1])
        terms = mass
        if g is not None:
            terms = np.where(mass > 0, mass * g(t, *(arg[rows] for arg in args)), 0.0)
        tested = terms if is_signed else mass
        change = np.abs(2 * tested[:, even].sum(1) - tested.sum(1))
        settled = (change < TOLERANCE * total) & (last < 1e-10 * total)
        if g is None:
            values = top[:, 0] + np.log(total)
        else:
            values = terms.sum(1) * (np.exp(top[:, 0]) if is_signed else 1 / total)
        nothing = top[:, 0] == -np.inf
        result[rows[settled]], result[rows[nothing]] = values[settled], 0.0 if g else -np.inf
        if not len(rows := rows[~(settled | nothing)]):
            break
    return result


def _mode(height: Integrand, low: Any, high: Any) -> Any:
    """From points at every scale around 0 and the ends, closing in on the best."""
    around = [low + OFFSETS, high - OFFSETS, 0 * low.clip(0, 0) + np.append(-OFFSETS, OFFSETS)]
    points = np.sort(np.nan_to_num(np.hstack(around), posinf=0, neginf=0).clip(low, high), axis=1)
    for _ in range(ZOOMS):
        best = np.take_along_axis(points, height(points).argmax(1)[:, None], 1)
        below = np.where(points < best, points, -np.inf).max(1, keepdims=True)
        above = np.where(points > best, points, np.inf).min(1, keepdims=True)
        below, above = np.where(below > -np.inf, below, best), np.where(above < np.inf, above, best)
        points = np.hstack([below + (above - below) * np.linspace(0, 1, 9), best])
    return best


def _side(
    height: Integrand, mode: Any, end: Any, sign: int
) -> Callable[[Any, Any], tuple[Any, Any]]:
    """The rule from the mode to one end, or to where the integrand stops short of that."""
    points = mode + sign * OFFSETS
    heights = height(points)
    width = OFFSETS[(heights + np.log(OFFSETS)).argmax(1)][:, None]
    # An isolated zero of the integrand is not its end.
    is_beyond = np.logical_and.accumulate(heights[:, ::-1] == -np.inf, 1)[:, ::-1]
    gone = is_beyond & (sign * (end - points) > 0) & (width < OFFSETS)
    if (cut := gone.any(1, keepdims=True)).any():
        inside, outside = (
            mode + sign * width,
            np.take_along_axis(points, gone.argmax(1)[:, None], 1),
        )
        for _ in range(55):
            middle = (inside + outside) / 2
            alive = height(middle) > -np.inf
            inside, outside = np.where(alive, middle, inside), np.where(alive, outside, middle)
        end = np.where(cut, outside, end)
    length = np.abs(end - mode)

    def rule(s: Any, rows: Any) -> tuple[Any, Any]:
        # The distance d/(1 + d/length) runs from 0 to the length as d runs from 0 to ∞.
        d = width[rows] * np.exp(np.pi / 2 * np.sinh(s))
        share = 1 / (1 + d / length[rows])
        near_end = end[rows] - sign * length[rows] * share
        t = np.where(share < 0.5, near_end, mode[rows] + sign * d * share)
        return t, d * share**2 * np.pi / 2 * np.cosh(s)

    return rule
