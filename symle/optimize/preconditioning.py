"""Curvature along directions in which the compiled Hessian is only rounding error.

With a covariate such as a Unix time, the condition number κ of the design is squared in the
Hessian, but not in the score. So along the weak directions the information is taken from
differences of the score, in a basis in which it is near the identity.
"""

import math
from typing import Any

import numpy as np

from ..data.source import Array
from .linear import pack, principal_axes, unpack
from .newton import Objective
from .space import Point

# These are eigenvalues of the information, scaled to a unit diagonal.
MIN_RELIABLE_EIGENVALUE = 1e-9
MIN_EXACT_EIGENVALUE = 1e-7  # below it, a direction is differenced
ROUNDING_EIGENVALUE = 1e-14

MAX_RESCALINGS = 4
MAX_RESCALING = 1e-4  # of an eigenvalue at once, which limits the basis to κ = 1e13
STEP_LENGTHS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # in standard errors
MAX_DIFFERENCE_ERROR = 5e-3


def decompose_information(point: Any, dimension: int) -> tuple[Array, Array]:
    """The eigenvalues and axes of the information in `point`, whatever the parameters' units."""
    information = unpack(point, dimension)[1]
    return principal_axes(information, np.sqrt(np.abs(information.diagonal())))


def is_ill_conditioned(point: Any, dimension: int) -> bool:
    """False too where a parameter has no curvature of its own, which no basis would mend."""
    if dimension < 2 or not math.isfinite(sum(point)):
        return False
    eigenvalues = decompose_information(point, dimension)[0]
    has_curvature = unpack(point, dimension)[1].diagonal().all()
    return bool(has_curvature and np.abs(eigenvalues).min() < MIN_RELIABLE_EIGENVALUE)


class PreconditionedObjective:
    """An objective whose steps are combinations of the columns of `basis`."""

    grouped = False

    def __init__(self, objective: Objective, basis: Array, weak_count: int) -> None:
        """The first `weak_count` columns are differenced."""
        self._objective, self.basis, self._weak_count = objective, basis, weak_count
        self.dimension, self.size = objective.dimension, objective.size
        self._step_length = STEP_LENGTHS[1]
        self.difference_error = math.inf

    @classmethod
    def from_point(cls, objective: Objective, x: Point) -> PreconditionedObjective | None:
        """None if some direction has no curvature that can be measured at `x`."""
        eigenvalues, axes = decompose_information(objective.evaluate(x), objective.dimension)
        order, magnitudes = np.argsort(np.abs(eigenvalues)), np.abs(eigenvalues)
        basis = (axes / np.sqrt(np.maximum(magnitudes, ROUNDING_EIGENVALUE)))[:, order]
        weak_count = int((magnitudes < MIN_EXACT_EIGENVALUE).sum())
        result = cls(objective, basis, weak_count)
        for _ in range(MAX_RESCALINGS):
            information = result._select_step_length(x)[:weak_count, :weak_count]
            if not np.isfinite(information).all():
                return None
            eigenvalues, rotation = np.linalg.eigh(information)
            if np.all(np.abs(np.log(np.abs(eigenvalues))) < 1):
                return result
            scales = np.sqrt(np.maximum(np.abs(eigenvalues), MAX_RESCALING))
            basis[:, :weak_count] = basis[:, :weak_count] @ rotation / scales
        return None

    def _select_step_length(self, x: Point) -> Array:
        """Keep the length at which the score is most nearly linear, and return the information."""
        point = self._objective.evaluate(x)
        trials = [(*self._compute_information(x, point, h), h) for h in STEP_LENGTHS]
        information, self.difference_error, self._step_length = min(trials, key=lambda t: t[1])
        return information

    def _compute_information(self, x: Point, point: Any, length: float) -> tuple[Array, float]:
        """The information in the basis, and a bound on its error from the second differences."""
        score, exact = unpack(point, self.dimension)
        information, weak, error = self.basis.T @ exact @ self.basis, self._weak_count, 0.0
        for j, axis in enumerate(self.basis.T[:weak]):
            moves = [self._objective.move(x, (side * length * axis).tolist()) for side in (1, -1)]
            above, below = (
                (unpack(self._objective.evaluate(moved), self.dimension)[0] - score) @ self.basis
                if fraction == 1 and moved != tuple(x)
                else score * np.nan
                for moved, fraction in moves
            )
            information[:, j] = (below - above) / (2 * length)
            error += float(np.abs(above + below).max()) / (2 * length)
        information[:weak, weak:] = information[weak:, :weak].T
        return (information + information.T) / 2, math.inf if math.isnan(error) else error

    def evaluate(self, x: Point) -> tuple[float, ...]:
        point = self._objective.evaluate(x)
        information = self._compute_information(x, point, self._step_length)[0]
        return pack(point[0], point[1], unpack(point, self.dimension)[0] @ self.basis, information)

    def move(self, x: Point, step: Point) -> tuple[Point, Any]:
        return self._objective.move(x, (self.basis @ step).tolist())

    def clear_of_bounds(self, x: Point) -> Any:
        return self._objective.clear_of_bounds(x)

    def take(self, groups: Any) -> PreconditionedObjective:
        raise NotImplementedError("a preconditioned objective holds a single fit")


def factor_inverse_information(objective: Objective, x: Point) -> Array:
    """F with F·Fᵀ the inverse of the information. NaN unless that is definite and known to 1%."""
    point, basis = objective.evaluate(x), np.eye(objective.dimension)
    if is_ill_conditioned(point, objective.dimension):
        preconditioned = PreconditionedObjective.from_point(objective, x)
        if preconditioned is None or preconditioned.difference_error > MAX_DIFFERENCE_ERROR:
            return basis * np.nan
        point, basis = preconditioned.evaluate(x), preconditioned.basis
    eigenvalues, axes = decompose_information(point, objective.dimension)
    return basis @ axes / np.sqrt(eigenvalues) if eigenvalues[0] > 0 else basis * np.nan
