"""Fitting a batch of groups together. Any group that this leaves in doubt is fitted alone."""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from ..data.groups import Groups
from ..optimize.agreement import agree, promising
from ..optimize.linear import newton_solver, triangle
from ..optimize.newton import climb
from ..optimize.preconditioning import MIN_RELIABLE_EIGENVALUE
from ..optimize.search import ROUNDS, Searcher
from ..optimize.surface import Surface
from ..solve.problem import EDGE
from .estimator import Estimator
from .formulas import STATIONARY

STEPS = 40
SCOUTS = 32  # groups that are fitted first, to give the others a start
DRAWS = 16
DRAW_ROWS = 40
COPIED_VALUES = 1 << 20


class Together(NamedTuple):
    """The last axis is the groups. Where `sure` is false, the rest means nothing."""

    x: Any
    value: Any
    se: Any
    sure: Any


def valid_groups(estimator: Estimator, source: Groups) -> tuple[Any, Groups]:
    """The positions of the groups whose rows and weights are all in order, and those groups."""
    model, valid = estimator.model, estimator.check.bind(source)(())[0] == 0
    if source.weighted:
        if (model.edges or model.gates or not valid.all()) and not source.weights.all():
            source = source.without_weightless()
            valid = estimator.check.bind(source)(())[0] == 0
        valid &= (source.size > 0) & (source.size < np.inf) & (source.weights.min(-1) >= 0)
    lanes = np.flatnonzero(valid)
    return lanes, source if valid.all() else source.take(lanes)


def fit_together(
    estimator: Estimator,
    source: Groups,
    given: dict[int, float],
    use_formulas: bool,
    is_sampling: bool,
) -> Together | None:
    """The groups must be valid. None for a model that only single fits can handle."""
    model = estimator.model
    if is_sampling and estimator.surface.constrained:
        return None
    formulas = estimator.formulas if use_formulas or not model.params else None
    if formulas and formulas.complete and formulas.proved:
        values = formulas.routine.bind(source)(())
        x, sure = values[: estimator.surface.space.dimension], formulas.holds(values)
        return _checked(estimator, source, x, sure, formulas.irregular, is_sampling)
    if model.discrete or estimator.jumps or estimator.smoothing or estimator.surface.constrained:
        return None
    if estimator.components.can_shrink or (
        not estimator.is_unimodal(source) and estimator.recipe.frequencies
    ):
        return None
    profile = estimator.profile if formulas else None
    if formulas and profile and profile[0].surface.trips <= 1 and not formulas.irregular:
        searcher, kept = profile
        found, sure = _search(estimator, searcher, kept, source, given)
        values = formulas.routine.bind(source)(found)
        x, sure = values[: len(model.params)], sure & formulas.holds(values)
    else:
        x, sure = _search(estimator, estimator.searcher, estimator.everything, source, given)
    return _checked(estimator, source, x, sure, {}, is_sampling)


def _search(
    estimator: Estimator,
    searcher: Searcher,
    kept: tuple[int, ...],
    source: Groups,
    given: dict[int, float],
) -> tuple[Any, Any]:
    surface, count, unimodal = searcher.surface, source.groups, searcher.is_unimodal(source)
    if estimator.tallies_from < math.inf and not (surface.goal.edges or surface.goal.gates):
        source = source.tallied()
    if unimodal and searcher.inverse:
        return searcher.inverse.peaks(surface.on(source))
    if unimodal and not given and (guess := searcher.guess()):
        run = climb(surface.on(source), np.array(guess(source.pilot())), STEPS)
        return run.x, run.converged
    if unimodal:
        start = np.array(
            [given.get(j, middle) for j, middle in zip(kept, surface.space.middle, strict=True)]
        )
        if count > 4 * SCOUTS:
            scouts = source.take(np.linspace(0, count - 1, SCOUTS).astype(int))
            run = climb(surface.on(scouts), np.repeat(start[:, None], SCOUTS, 1), STEPS)
            start = np.median(run.x[:, run.converged], axis=1) if run.converged.any() else start
        run = climb(surface.on(source), np.repeat(start[:, None], count, 1), STEPS)
        return run.x, run.converged

    return _from_several_starts(estimator, surface, kept, source, given)


def _from_several_starts(
    estimator: Estimator,
    surface: Surface,
    kept: tuple[int, ...],
    source: Groups,
    given: dict[int, float],
) -> tuple[Any, Any]:
    """As in a single search's first round: sure only if nearly all starts agree on the best."""
    count, few = source.groups, source
    if not (estimator.model.edges or source.weighted):
        few = cast(Groups, source.subsample(DRAW_ROWS))
    draws = np.array(
        [
            estimator.recipe.draw(few, np.full(count, b), i, given if not i else {})[list(kept)]
            for i, b in enumerate(np.linspace(0, 1, DRAWS) ** 0.7)
        ]
    )
    height = surface.height.bind(source)
    heights = np.array([height(x)[0] for x in draws])
    chosen = promising(draws.swapaxes(0, 1), heights, ROUNDS[0][1])
    starts = np.take_along_axis(draws, chosen[:, None], 0)

    # Each step has a fixed cost, so starts climb together, as far as there is room for copies.
    together, runs = max(COPIED_VALUES // (count * source.rows * len(source.columns)), 1), []
    for at in range(0, len(starts), together):
        some = starts[at : at + together]
        copies = source if len(some) == 1 else source.take(np.tile(np.arange(count), len(some)))
        runs.append(climb(surface.on(copies), np.hstack(list(some)), 2 * STEPS))
    ends, values, converged = (
        np.concatenate(field, -1).reshape(*field[0].shape[:-1], len(starts), count)
        for field in list(zip(*runs, strict=True))[:3]
    )
    top = np.fmax.reduce(values)
    hits = converged & (values >= top - 1e-7 - 1e-10 * np.abs(top))
    x = np.take_along_axis(ends, hits.argmax(0)[None, None], 1)
    alone = np.all(~hits | np.isclose(ends, x, rtol=1e-5, atol=0).all(0), axis=0)
    return x[:, 0], alone & agree(hits.sum(0), values, top)


def _checked(
    estimator: Estimator,
    source: Groups,
    x: Any,
    sure: Any,
    irregular: dict[int, str],
    is_sampling: bool,
) -> Together | None:
    """Confirm each maximum on the whole likelihood, which also gives its errors."""
    space = estimator.surface.space
    k, x = space.dimension, np.asarray(space.snap_to_bounds(x))
    point = estimator.surface.on(source).evaluate(x)
    sure = sure & np.isfinite(point[0])
    if not k:
        return Together(x, point[0], x, sure)
    pinned = np.array(
        [(x[j] == s.low) | (x[j] == s.high) | (j in irregular) for j, s in enumerate(space.spans)]
    )
    if EDGE in irregular.values():
        # A formula that stops at an edge need not be at one: leave such groups to a single fit.
        sure &= ~(newton_solver(k, True)(point)[0] <= STATIONARY * source.size)
    places = triangle(k)
    for j in np.flatnonzero(pinned.any(1)).tolist():
        point[np.ix_([2 + j, *places[j]], pinned[j])] = 0.0
        point[places[j, j], pinned[j]] = 1.0
    if estimator.surface.constrained:
        return _on_constraints(estimator, source, x, point, pinned, sure)
    solve = newton_solver(k, True)
    sure &= solve(point)[0] <= 1e3 * STATIONARY * source.size
    covariance = np.empty((k, *x.shape))
    for j in range(k):
        sure &= space.bounded[j] | (point[places[j, j]] * (1e-15 * x[j]) ** 2 <= 1e-3 * source.size)
        point[2 : 2 + k] = np.arange(k)[:, None] == j
        variance, _, covariance[j] = solve(point)
        sure &= variance * point[places[j, j]] < 1 / MIN_RELIABLE_EIGENVALUE
    rates = space.rates(x)
    if is_sampling:
        bread = np.where(pinned, 0.0, covariance * rates)
        variances = _compute_sandwich_variances(estimator, source, x, bread)
        sure &= np.count_nonzero(source.weights, -1) > k
    else:
        variances = covariance.diagonal().T
    return Together(x, point[0], np.where(pinned, np.nan, np.sqrt(variances) * rates), sure)


def _compute_sandwich_variances(estimator: Estimator, source: Groups, x: Any, bread: Any) -> Any:
    """`bread[j]` maps a score to the change in estimate j, for each group."""
    shape = (x.shape[1], source.rows)
    columns = [np.broadcast_to(column, shape).reshape(-1, 1) for column in source.columns]
    rows = Groups(columns, None, source.known, len(columns[0]))
    scores = estimator.row_scores.bind(rows)(np.repeat(x, source.rows, 1))[1:].reshape(-1, *shape)
    weighted = np.where(
        (source.weights > 0) & bread.any(0)[..., None], scores * source.weights, 0.0
    )
    return np.sum(np.einsum("jig,ign->jgn", bread, weighted) ** 2, -1)


def _on_constraints(
    estimator: Estimator, source: Groups, x: Any, point: Any, pinned: Any, sure: Any
) -> Together:
    """Errors on the tangent space, from the bordered information matrix."""
    space = estimator.surface.space
    k = space.dimension
    table = estimator.surface.constraints.bind(source)(x).reshape(-1, len(point), x.shape[1])
    gradients = np.nan_to_num(np.where(pinned, 0.0, table[:, 2 : 2 + k]).transpose(2, 0, 1))
    score = np.nan_to_num(point[2 : 2 + k].T)
    multipliers = (score[:, None] @ np.linalg.pinv(gradients))[:, 0]
    information = (point - np.einsum("gc,cpg->pg", multipliers, np.nan_to_num(table))).T[
        :, triangle(k)
    ]
    m = gradients.shape[1]
    bordered = np.block(
        [[information, gradients.transpose(0, 2, 1)], [gradients, np.zeros((len(score), m, m))]]
    )
    sure = (
        sure
        & np.isfinite(bordered).all((1, 2))
        & (np.abs(np.linalg.det(np.nan_to_num(bordered))) > 0)
    )
    bordered[~sure] = np.eye(k + m)
    variances = np.linalg.inv(bordered).diagonal(0, 1, 2)[:, :k].T
    se = np.sqrt(np.maximum(variances, 0)) * space.rates(x)
    return Together(
        x, point[0], np.where(pinned, np.nan, se), sure & np.all(variances > -1e-12, axis=0)
    )
