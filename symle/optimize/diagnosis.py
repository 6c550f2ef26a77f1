"""Reading from a climb that ended at no maximum why it did not."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ..algebra.nodes import varies
from .linear import diagonal, principal_axes, unpack
from .peaks import Peak, ascend, restrict
from .restricted import Restricted
from .space import Point, Space, replaced
from .surface import Landscape

CONFIRMATION_STEPS = 50
LEVEL = 1e-4  # a rise in ℓ below this, while a parameter still travels, is a plateau


@dataclass(frozen=True)
class Failure:
    reason: str
    value: float = -math.inf
    certain: bool = False  # there is no maximum, as opposed to none found
    unbounded: bool = False
    moving: bool = False
    at_edge: bool = False  # it ended against an edge of the support, at a finite height
    is_tied: bool = False  # many points are equally high
    diverging: tuple[int, ...] = ()  # the coordinates that moved on a plateau
    last_stretch: tuple[Point, ...] = ()  # the middle and the end of a run that diverged
    infeasible: bool = False  # no start had a positive likelihood


def diagnose(landscape: Landscape, peak: Peak) -> Failure:
    """Also marks the peak as `flat`, if it is a maximum with a singular Hessian after all."""
    path = list(peak.path) or [(peak.x, peak.value, False)]
    return replace(
        _find_cause(landscape, peak, path), last_stretch=(path[len(path) // 2][0], peak.x)
    )


def _find_cause(landscape: Landscape, peak: Peak, path: list) -> Failure:
    space = landscape.surface.space
    point = landscape.evaluate(peak.x)
    noise, spike = point[1], landscape.beyond_precision(peak.x, point, peak.pinned)
    level = max(LEVEL, 1e-9 * landscape.size, 100 * noise if math.isfinite(noise) else 0)
    plateau = next((x for x, value, _ in path if value >= peak.value - level), peak.x)
    start = _less_settling(landscape, plateau, peak.x, point)
    if trends := _trends(space, start, peak.x, 1.0, 1.15):
        reason = f"the likelihood keeps rising as {trends}, and never reaches its upper limit"
        if landscape.surface.compiler.model.covariates and not any(space.bounded):
            reason += "; the covariates separate the outcomes" * all(
                c.is_integer for c in landscape.surface.compiler.model.observed
            )
        diverging = tuple(
            j
            for j, value in enumerate(start)
            if _trends(space, replaced(peak.x, j, value), peak.x, 1.0, 1.15)
        )
        return Failure(reason, peak.value, certain=True, moving=True, diverging=diverging)

    edge = _edge_reached(landscape, path[0][0], peak.x)
    if edge and _edge_reached(landscape, plateau, peak.x, 1e-2):
        return Failure(f"the likelihood is highest as {edge}", peak.value, at_edge=True)
    steep = _trends(space, path[0][0], peak.x, 12.0, 1e6) or edge
    # At an edge or on a spike one row swamps the Hessian, which then only seems singular.
    if peak.idle and not (edge or spike) and _is_level(landscape, peak):
        peak.flat = _drops_all_round(landscape, peak)
        if loose := _loose(landscape, peak):
            start = [
                a if j in loose else b
                for j, (a, b) in enumerate(zip(path[0][0], peak.x, strict=True))
            ]
            if trends := _trends(space, start, peak.x, 12.0, 1e6):
                return Failure(f"the likelihood keeps rising as {trends}", peak.value, certain=True)
            reason = _describe_saturation(landscape, peak, loose) or describe_confounded(
                [space.names[j] for j in loose]
            )
            return Failure(reason, peak.value, certain=True, is_tied=True)
    elif steep and (peak.idle or edge or _trends(space, path[len(path) // 2][0], peak.x, 1.0, 2.0)):
        return Failure(
            f"the likelihood grows without limit as {steep}", peak.value, True, True, True
        )
    elif spike:
        reason = (
            "the likelihood grows without limit, as the model fits some rows exactly or to their "
            "last digits; if the values share a large offset, subtract it"
        )
        return Failure(reason, peak.value, True, True, True)
    at = ", ".join(f"{name} = {value:.6g}" for name, value in zip(space.names, peak.x, strict=True))
    return Failure(f"the iteration stopped short of a maximum, at {at}", peak.value)


def confirm_divergence(landscape: Landscape, failure: Failure) -> Failure:
    """A limit is reached after all if it is also the maximum with a diverging parameter held."""
    space = landscape.surface.space
    for j in failure.diverging:
        end = failure.last_stretch[-1]
        start = [space.middle[i] if i in failure.diverging else v for i, v in enumerate(end)]
        peak = ascend(landscape, tuple(start), frozenset({j}), CONFIRMATION_STEPS)
        if peak.verified and abs(peak.value - failure.value) <= 1e-9 * landscape.size:
            reason = describe_confounded([space.names[j]])
            return Failure(reason, failure.value, certain=True, is_tied=True)
    return failure


def _trends(space: Space, start: Point, end: Point, logs: float, growth: float) -> str:
    """Where the parameters are heading that have moved by this many logs, or grown this much."""
    found = []
    for name, span, a, b in zip(space.names, space.spans, start, end, strict=True):
        target = None
        for bound, other in ((span.low, span.high), (span.high, span.low)):
            if math.isfinite(bound) and a != b:
                ratio = abs(b - bound) / max(abs(a - bound), 1e-300)
                if ratio < math.exp(-logs) and span.contains(bound):
                    continue  # a closed end is reached, and not approached
                if ratio < math.exp(-logs):
                    target = bound
                elif ratio > math.exp(logs) and math.isinf(other):
                    target = other
        unbounded = math.isinf(span.low) and math.isinf(span.high)
        if unbounded and a * b > 0 and abs(b) > growth * abs(a):
            target = math.copysign(math.inf, b)
        if target is not None:
            found.append(f"{name} → {target:g}".replace("inf", "∞").replace("→ -", "→ −"))
    return " and ".join(found)


def _less_settling(landscape: Landscape, start: Point, end: Point, after: Any) -> Point:
    """The start, with its end in place of each unbounded parameter that has only settled.

    Near 0, such a move is a large share of the value. But it is within a standard error, and the
    curvature stays, which fades where a parameter runs away alone. `after` is ℓ at the end.
    """
    space, before = landscape.surface.space, landscape.evaluate(start)
    return [
        b if not bounded and 0 < before[j] < 2 * after[j] and after[j] * (b - a) ** 2 < 1 else a
        for a, b, bounded, j in zip(
            start, end, space.bounded, diagonal(space.dimension), strict=True
        )
    ]


def _edge_reached(landscape: Landscape, start: Point, end: Point, share: float = 1e-6) -> str:
    surface = landscape.surface
    for edge, margin in zip(surface.goal.edges, surface.margins, strict=True):
        lowest = margin.carefully(landscape.source)
        (before,), (after,) = (lowest(x[: len(surface.goal.params)]) for x in (start, end))
        if after < share * before:
            where = " in some row" if varies(edge.value) else ""
            return f"{surface.compiler.model.for_user(edge.value)} → 0{where}"
    return ""


def _is_level(landscape: Landscape, peak: Peak) -> bool:
    """Whether the score is as good as zero, by the measure of each parameter's own curvature."""
    objective = restrict(landscape, peak.pinned, peak.x)
    score, information = unpack(objective.evaluate(peak.x), objective.dimension)
    return bool(np.all(score**2 <= 1e-3 * np.abs(information.diagonal())))


def _loose(landscape: Landscape, peak: Peak) -> list[int]:
    """The parameters that take part in a direction along which ℓ does not curve."""
    objective = Restricted(landscape, peak.pinned, peak.x)
    if not objective.dimension:
        return []
    information = unpack(objective.evaluate(peak.x), objective.dimension)[1]
    scale = np.sqrt(np.abs(information.diagonal()))
    values, vectors = principal_axes(information, scale)
    level = np.abs(vectors[:, np.abs(values) < 1e-6].T * np.where(scale > 0, scale, 1.0)) > 1e-3
    involved = np.abs(objective.tangents(peak.x)) @ level.any(0) > 0
    # In logs, curvature has no units: so little of it is none.
    involved |= (
        np.abs(objective.tangents(peak.x)) @ scale < 1e-3
    ) & landscape.surface.space.bounded
    return [
        j for j in range(len(landscape.surface.goal.params)) if involved[j] and j not in peak.pinned
    ]


def _describe_saturation(landscape: Landscape, peak: Peak, loose: list[int]) -> str:
    """Where ℓ is level on one side of a parameter only. Its limit may or may not be attained."""
    space = landscape.surface.space
    for j in loose if len(loose) == 1 else ():
        low = space.spans[j].low
        if math.isfinite(low) and math.isinf(space.spans[j].high):
            points = [replaced(peak.x, j, low + (peak.x[j] - low) * f) for f in (1e-3, 1e3)]
            level = [x for x in points if landscape.evaluate(x)[0] >= peak.value - 1e-9]
            if len(level) == 1:
                trend = _trends(space, peak.x, level[0], 1.0, 1.15)
                return trend and f"the likelihood levels off at its highest as {trend}"
    return ""


def describe_confounded(names: list[str], is_constant: bool = False) -> str:
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    if len(names) == 1 and not is_constant:
        return f"{listed} can't be estimated: the likelihood is equally high at many of its values"
    if is_constant:
        them = "it" if len(names) == 1 else "them"
        return (
            f"{listed} can't be estimated: on these data the likelihood does not depend on {them}"
        )
    return f"{listed} can't be told apart: many combinations fit equally well"


def _drops_all_round(landscape: Landscape, peak: Peak) -> bool:
    """Whether each parameter's profile falls on both sides, as it does at a flat maximum.

    It is tested well within the distance at which ℓ falls by LEVEL, which excludes a plateau.
    """
    for j, side in product(set(range(len(peak.x))) - peak.pinned, (-1, 1)):
        step = _find_falling_step(landscape, peak, j, side)
        x = replaced(peak.x, j, peak.x[j] + step / 4)
        floor = peak.value - 1e-11 * landscape.size - 10 * landscape.evaluate(peak.x)[1]
        if not step or not ascend(landscape, x, frozenset({j}), 50).value < floor:
            return False
    return True


def _find_falling_step(landscape: Landscape, peak: Peak, j: int, side: int) -> float:
    """The least step in coordinate j, to a factor of 2, that lowers ℓ by LEVEL; or 0."""
    steps = side * (abs(peak.x[j]) + 1e-9) * 2.0 ** np.arange(-30, 70)

    def is_lower(step: float) -> bool:
        x = replaced(peak.x, j, peak.x[j] + step)
        is_inside = landscape.surface.space.contains(x)
        return not (is_inside and landscape.evaluate(x)[0] >= peak.value - LEVEL)

    index = bisect_left(steps.tolist(), True, key=is_lower)
    if index == len(steps):
        return 0.0
    x = replaced(peak.x, j, peak.x[j] + steps[index])
    return float(steps[index]) if landscape.surface.space.contains(x) else 0.0
