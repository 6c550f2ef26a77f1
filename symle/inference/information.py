"""Expected information, first-order bias and sandwich errors, as numbers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..compile.compiler import Routine
from ..data.groups import Groups
from ..data.source import Source
from ..distribution.support import outline_of
from ..errors import ModelError
from ..fitting.estimator import Estimator
from ..optimize.linear import principal_axes, unpack
from ..optimize.preconditioning import MIN_RELIABLE_EIGENVALUE, factor_inverse_information
from ..optimize.restricted import Restricted
from ..optimize.space import Point
from ..solve.problem import KINK
from .fitted import Fitted

ROWS_AT_ONCE = 8192
MIN_SINGULAR_VALUE = 1e-12  # of a matrix with unit columns, at which its inverse has 4 digits


def _by_row(
    routine: Routine, params: Point, known: Sequence[float], columns: Sequence[Any], weights: Any
) -> Iterator[tuple[Any, Any]]:
    """The rows' weights, and a column of outputs for each: every row is a group of its own."""
    for at in range(0, len(weights), ROWS_AT_ONCE):
        rows = slice(at, at + ROWS_AT_ONCE)
        block = [np.asarray(column[rows], float)[:, None] for column in columns]
        point = [np.full(len(block[0]), value) for value in params]
        yield weights[rows], routine.bind(Groups(block, None, known, len(block[0])))(point)


def _expected_rows(fitted: Fitted, routine: Routine, x: Point) -> Iterator[tuple[Any, Any]]:
    """The same for the rows that the model could have given, weighted by their chances."""
    law, which = fitted.design(x)
    sizes = np.bincount(which, fitted.source.weights) * law.totals
    fixed_total = [c for c in fitted.estimator.model.support if c.is_Equality]
    if outline_of(fitted.estimator).cells and fixed_total:
        raise ModelError("expectations need a table of counts whose total is left to the data")
    for cases, columns, shares in law.nodes():
        rows = _by_row(routine, x[: fitted.count], law.known, columns, shares * sizes[cases])
        for weights, outputs in rows:
            # Where the density has all but vanished, its derivatives may overflow.
            lost = ~np.isfinite(outputs.sum(0)) & (weights < 1e-14)
            yield weights[~lost], outputs[:, ~lost]


def require_regular(fitted: Fitted, what: str, kinks_allowed: bool = False) -> None:
    causes = dict.fromkeys(fitted.on_edges, "at an edge of the support") | fitted.estimate.irregular
    for j, cause in sorted(causes.items()):
        if not (kinks_allowed and cause == KINK and not fitted.estimator.jumps):
            raise ModelError(f"{fitted.names[j]} is {cause}, so {what} does not apply")


def factor_expected_information(fitted: Fitted, x: Point) -> Any:
    """R with RᵀR the variance of the score, for a sample with the covariates of the data."""
    rows = _expected_rows(fitted, fitted.estimator.row_scores, x)
    blocks = ((outputs[1:] * np.sqrt(weights)).T for weights, outputs in rows)
    return _factor_gram_matrix(blocks, fitted.count)


def _factor_gram_matrix(blocks: Iterable[Any], column_count: int) -> Any:
    """R with RᵀR = Σ BᵀB, by QR, which does not square the condition number."""
    root = np.zeros((column_count, column_count))
    for block in blocks:
        if not np.isfinite(block).all():
            return root * np.nan
        root = np.linalg.qr(np.vstack([root, block]), mode="r")
    return root


def compute_score(fitted: Fitted, x: Point) -> Any:
    """The score by the parameters themselves."""
    evaluate = fitted.estimator.plain_surface.derivatives.bind(fitted.source)
    return unpack(evaluate(x[: fitted.count]), fitted.count)[0]


def _find_tangents(fitted: Fitted, x: Point) -> Any:
    """Columns that span the directions in which the equality constraints hold."""
    if not fitted.estimator.model.equalities:
        return np.eye(fitted.count)
    tangents = Restricted(fitted.landscape, (), x).tangents(x)
    return (tangents.T * fitted.landscape.surface.space.rates(x)).T[: fitted.count]


def factor_observed_inverse(fitted: Fitted, x: Point) -> Any:
    """As `factor_inverse`, for the observed information by the parameters themselves."""
    objective, params = fitted.estimator.plain_surface.on(fitted.source), x[: fitted.count]
    if not fitted.estimator.model.equalities:
        return factor_inverse_information(objective, tuple(params))
    tangents = _find_tangents(fitted, x)
    reduced = tangents.T @ unpack(objective.evaluate(params), fitted.count)[1] @ tangents
    eigenvalues, axes = principal_axes(reduced, np.sqrt(np.abs(reduced.diagonal())))
    is_regular = eigenvalues[0] > MIN_RELIABLE_EIGENVALUE
    return tangents @ axes / np.sqrt(eigenvalues) if is_regular else tangents * np.nan


def factor_inverse(fitted: Fitted, root: Any, x: Point) -> Any:
    """F with F·Fᵀ = U (UᵀRᵀRU)⁻¹ Uᵀ, where U spans the tangents of the equality constraints.

    It is NaN if that is singular.
    """
    basis = _find_tangents(fitted, x)
    reduced = root @ basis
    scale = np.linalg.norm(reduced, axis=0)
    if not (np.isfinite(scale).all() and scale.all()):
        return basis * np.nan
    _, singular_values, axes = np.linalg.svd(reduced / scale, full_matrices=False)
    is_regular = singular_values[-1] > MIN_SINGULAR_VALUE
    return basis / scale @ axes.T / singular_values if is_regular else basis * np.nan


def first_order_bias(fitted: Fitted) -> Any:
    """Cox and Snell's, as −½ I⁻¹ E[s·(sᵀI⁻¹s + tr I⁻¹H)] by Bartlett's identities."""
    require_regular(fitted, "the first-order bias")
    model, x = fitted.estimator.model, fitted.estimate.x
    for j in fitted.estimate.pinned:
        raise ModelError(f"{fitted.names[j]} is on a bound, so the first-order bias does not apply")
    if any(e.diff(p).has(*model.params) for e in model.equalities for p in model.params):
        raise ModelError("the first-order bias does not apply under a curved constraint")
    factor = factor_inverse(fitted, factor_expected_information(fitted, x), x)
    pull = np.zeros(factor.shape[1])
    for weights, outputs in _expected_rows(fitted, fitted.estimator.plain_surface.derivatives, x):
        scores, information = unpack(outputs, fitted.count)
        whitened = scores @ factor
        traces = ((information @ factor) * factor).sum((1, 2))
        pull += (weights * ((whitened**2).sum(1) - traces)) @ whitened
    # A row's Hessian has the condition number squared.
    normalized = factor / np.linalg.norm(factor, axis=1)[:, None].clip(1e-300)
    if not (np.isfinite(normalized).all() and np.linalg.cond(normalized) < 1e6):
        raise ModelError(
            "the parameters are too nearly collinear for the first-order bias to be accurate: "
            "centre the covariates"
        )
    return -factor @ pull / 2


def factor_sandwich(
    estimator: Estimator, source: Source, x: Point, bread: Any, are_frequencies: bool
) -> Any:
    """G with G·Gᵀ = H⁻¹ (Σ s sᵀ) H⁻¹, from `bread` with bread·breadᵀ = H⁻¹.

    It holds even if the density is not that of the data. A frequency repeats its row's score,
    and a sampling weight multiplies it.
    """
    if (source.size if are_frequencies else source.rows) <= len(bread):
        raise ModelError("sandwich errors need more observations than parameters")
    has_error = np.isfinite(bread).all(1)

    def iterate_blocks() -> Iterator[Any]:
        for piece, _ in source.pieces():
            weights = np.ones(piece.rows) if piece.weights is None else piece.weights
            rows = _by_row(
                estimator.row_scores, x[: len(bread)], source.known, piece.columns, weights
            )
            for w, outputs in rows:
                multipliers = np.asarray(np.sqrt(w) if are_frequencies else w, float)
                yield multipliers[:, None] * (outputs[1:][has_error].T @ bread[has_error])

    return bread @ _factor_gram_matrix(iterate_blocks(), bread.shape[1]).T
