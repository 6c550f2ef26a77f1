"""A landscape with some parameters pinned, on the surface where its equalities hold."""

import math
from collections.abc import Callable, Collection
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from .linear import pack, triangle, unpack
from .space import Point
from .surface import Landscape

PROJECTION_STEPS = 60


class Restricted:
    """Steps are taken in the free coordinates; the equalities then fix as many others."""

    grouped = False

    def __init__(self, landscape: Landscape, pinned: Collection[int], x: Point) -> None:
        self.landscape, self.size = landscape, landscape.size
        self._space = landscape.surface.space
        self._free, self._axes, self._select = _unpinned(landscape.dimension, frozenset(pinned))
        self._constraints: Any = None
        self.dimension = len(self._free)
        if landscape.surface.constrained:
            self._constraints = landscape.surface.constraints.bind(landscape.source)
            self.dimension = self.tangents(x).shape[1]

    def _linearised(self, x: Point) -> tuple[Any, Any, Any, Any]:
        """Each constraint's value, size, gradient and minus its Hessian."""
        k, free = self.landscape.dimension, self._free
        table = np.reshape(self._constraints(x), (-1, 2 + k + k * (k + 1) // 2))
        gradients, curvatures = unpack(table.T, k)
        return table[:, 0], table[:, 1], gradients[:, free], curvatures[:, free[:, None], free]

    def tangents(self, x: Point) -> Any:
        """Directions that keep the constraints to first order, as columns over all coordinates."""
        if not self._constraints:
            return self._axes
        return self._axes @ _null_space(self._linearised(x)[2])

    def evaluate(self, x: Point) -> Any:
        point = self._select(self.landscape.evaluate(x))
        if not self._constraints:
            return point
        score, information = unpack(point, len(self._free))
        _, _, gradients, curvatures = self._linearised(x)
        basis = _null_space(gradients)
        if basis.shape[1] != self.dimension or not np.isfinite(score.sum() + gradients.sum()):
            return (math.nan,) * (2 + self.dimension * (self.dimension + 3) // 2)
        multipliers = np.linalg.lstsq(gradients.T, score)[0]
        information = basis.T @ (information - np.tensordot(multipliers, curvatures, 1)) @ basis
        return pack(point[0], point[1], score @ basis, information)

    def move(self, x: Point, step: Point) -> tuple[Point, float]:
        tangents = self.tangents(x)
        if not math.isfinite(sum(step)) or tangents.shape[1] != len(step):
            return (math.nan,) * len(x), 1.0
        moved, share = self._space.move(x, (tangents @ step).tolist())
        return self.project(moved), share

    def project(self, x: Point) -> Point:
        """A nearby point where the constraints hold, or NaNs."""
        if not self._constraints:
            return x
        least_sizes: Any = 0.0
        for index in range(PROJECTION_STEPS):
            values, sizes, gradients, _ = self._linearised(x)
            # The terms of a constraint may all tend to 0, and would then set no tolerance.
            least_sizes = np.maximum(least_sizes, 1e-3 * sizes if not index else 0.0)
            sizes = np.maximum(sizes, least_sizes)
            if np.all(np.abs(values) <= 1e-15 * sizes):
                return x
            if not np.isfinite(gradients).all() or not np.isfinite(values).all():
                break
            step = np.zeros(len(x))
            sizes = np.where(sizes > 0, sizes, 1.0)
            norms = np.abs(gradients).max(1, initial=1e-300)
            step[self._free] = np.linalg.lstsq(gradients / norms[:, None], -values / norms)[0]
            moved = self._space.move(x, step.tolist())[0]
            if moved == tuple(x):
                return x if np.all(np.abs(values) <= 1e-12 * sizes) else (math.nan,) * len(x)
            x = moved
        else:
            if np.all(np.abs(values) <= 1e-12 * sizes):
                return x
        return (math.nan,) * len(x)

    def clear_of_bounds(self, x: Point) -> bool:
        middle = self._space.middle
        return self._space.clear_of_bounds(
            [v if j in self._free else middle[j] for j, v in enumerate(x)]
        )

    def take(self, groups: Any) -> Restricted:
        raise NotImplementedError("a restricted landscape holds a single fit")


@lru_cache(maxsize=64)
def _unpinned(k: int, pinned: frozenset[int]) -> tuple[Any, Any, Callable[[Any], Any]]:
    """The other coordinates, their axes as columns, and what picks their part out of a point."""
    free = np.array([j for j in range(k) if j not in pinned], np.intp)
    axes = np.eye(k)[:, free]
    axes.flags.writeable = False
    places = pack(0, 1, 2 + free, triangle(k)[free[:, None], free])
    return free, axes, itemgetter(*places)


def _null_space(gradients: Any) -> Any:
    """Solve each row for the coordinate that it is most sensitive to, and leave the others free."""
    basis = np.eye(gradients.shape[1])
    for gradient in gradients:
        row = gradient @ basis
        if len(row) and np.abs(row).max() > 1e-12 * np.abs(gradient).max():
            j = np.abs(row).argmax()
            basis = np.delete(basis - np.outer(basis[:, j], row / row[j]), j, axis=1)
    return basis
