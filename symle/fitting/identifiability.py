"""Finding the parameters that these data do not identify.

If the rows' scores have a common null vector at every point, the likelihood is constant along
curves. Sums of the scores under random weights have the same null vectors, and need no matrix
with an entry for each row.
"""

import math

import numpy as np

from ..data.distributed import Distributed
from ..data.source import Array, Source
from ..optimize.diagnosis import describe_confounded
from ..optimize.preconditioning import is_ill_conditioned
from .estimator import Estimator

DRAW_COUNT = 24
POINT_COUNT = 5
MANY_PARAMS = 20  # past this, only a singular Hessian is worth a pass for each parameter
MIN_SINGULAR_VALUE = 1e-13  # of the scores, with unit columns
MAX_ROUNDED_SCORE = 1e-13  # for a relative change in a parameter, per unit of weight


def describe_unidentified(estimator: Estimator, source: Source) -> str:
    """The cause of a failed fit, if that is a constant likelihood or confounded parameters."""
    model, surface = estimator.model, estimator.surface
    if model.discrete or model.equalities or isinstance(source, Distributed):
        return ""
    conditions = [*model.gates, *estimator.jumps, *(m.value for m in model.edges)]
    indices = [j for j, p in enumerate(model.params) if not any(c.has(p) for c in conditions)]
    if not indices:
        return ""
    names = np.array([model.params[j].name for j in indices])
    evaluate, slacks = surface.on(source).evaluate, surface.space.middle[len(model.params) :]
    draws = ((*x, *slacks) for x in estimator.searcher.draw(source, DRAW_COUNT, 0, {}).T.tolist())
    points = [x for x in draws if math.isfinite(sum(evaluate(x)))]
    points = points[:: max(len(points) // POINT_COUNT, 1)]
    if len(points) < 2 or (
        len(indices) > MANY_PARAMS and not is_ill_conditioned(evaluate(points[0]), len(points[0]))
    ):
        return ""
    is_constant, null_spaces = np.ones(len(indices), bool), []
    for x in points:
        scores = _combine_scores(estimator, source, x, len(indices) + 3)[:, indices]
        if not np.isfinite(scores).all():
            continue
        units = np.where(surface.space.bounded, 1.0, np.abs(x) + 1e-3)[indices]
        is_constant &= np.abs(scores).max(0) * units < MAX_ROUNDED_SCORE * source.size
        null_spaces.append(_find_null_space(scores))
        if not (is_constant.any() or len(null_spaces[-1])):
            return ""
    if not null_spaces:
        return ""
    if is_constant.any():
        return describe_confounded(names[is_constant].tolist(), is_constant=True)
    null_space = min(null_spaces, key=len)
    is_confounded = np.abs(null_space).max(0, initial=0) > 1e-6
    # The rank can't exceed the number of distinct rows, which then says nothing of the model.
    distinct_count = np.unique(np.array(source.pilot().columns, float), axis=1).shape[1]
    if is_confounded.sum() < 2 or distinct_count <= len(indices) - len(null_space):
        return ""
    return describe_confounded(names[is_confounded].tolist())


def _combine_scores(
    estimator: Estimator, source: Source, x: tuple[float, ...], count: int
) -> Array:
    rng, weights = np.random.default_rng(0), 1.0 if source.weights is None else source.weights
    sources = (
        Source(source.columns, weights * rng.exponential(size=source.rows), source.known)
        for _ in range(count)
    )
    return np.array([estimator.surface.on(s).evaluate(x)[2 : 2 + len(x)] for s in sources])


def _find_null_space(scores: Array) -> Array:
    _, singular_values, axes = np.linalg.svd(scores / np.linalg.norm(scores, axis=0).clip(1e-300))
    return axes[singular_values < MIN_SINGULAR_VALUE]
