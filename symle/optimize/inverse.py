"""Solving a score equation g(θ) = t(data) by a table of g, which depends on the model alone."""

from bisect import bisect
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.nodes import SIZE, outer_reductions
from ..algebra.rational import expanded
from ..data.groups import Groups
from ..errors import ModelError
from .linear import newton_solver
from .peaks import Peak
from .space import NONE
from .surface import Landscape, Surface

REACH = 10.0  # on each side of the range's middle, in the coordinate in which steps are taken
KNOTS = 10_000  # interpolation then errs by about 1e-6, and a Newton step squares that
BESIDE = 1e-11  # score·step, per unit of weight, from which one step is enough


class Inverse:
    """Between two knots of a decreasing g there is one root, and it is a regular maximum."""

    def __init__(self, surface: Surface, target: sp.Expr, levels: Any, knots: Any) -> None:
        self._target = surface.compiler.expressions([target])
        self._arrays = levels, knots
        self._levels, self._knots = levels.tolist(), knots.tolist()
        self._solve = newton_solver(1, False)

    @classmethod
    def of(cls, surface: Surface) -> Inverse | None:
        """None unless the surface has one parameter, and its score is n·(g(θ) − t)."""
        goal, space = surface.goal, surface.space
        if space.dimension != 1 or not space.bounded[0] or goal.edges or goal.gates:
            return None
        (p,), sums = goal.params, outer_reductions(goal.log_likelihood)
        if surface.constrained or any(s.has(p) for s in sums):
            return None
        symbols = {s: sp.Dummy(real=True) for s in sums}
        score = expanded(goal.log_likelihood.xreplace(symbols).diff(p) / SIZE)
        rest, g = score.as_independent(p, as_Add=True)
        if g.free_symbols != {p} or g.has(SIZE, sp.Derivative, sp.Integral, sp.meijerg):
            return None
        knots = space.along(0, np.linspace(-REACH, REACH, KNOTS))
        try:
            (levels,) = surface.compiler.expressions([-g], [p]).bind(Groups([knots[:1]]))([knots])
        except ModelError:  # SymPy's derivative has a function that can't be computed
            return None
        target = rest.xreplace({symbol: s for s, symbol in symbols.items()})
        return cls(surface, target, levels, knots) if np.all(np.diff(levels) > 0) else None

    def peak(self, landscape: Landscape) -> Peak | None:
        """None if the root is off the table."""
        levels, knots = self._levels, self._knots
        (target,) = self._target.bind(landscape.source)(())
        i = bisect(levels, target)
        if not 0 < i < KNOTS:
            return None
        share = (target - levels[i - 1]) / (levels[i] - levels[i - 1])
        start = (knots[i - 1] + share * (knots[i] - knots[i - 1]),)
        point = landscape.evaluate(start)
        gain, _, step = self._solve(point)
        if not gain <= BESIDE * landscape.size:
            return None
        x, value = landscape.move(start, step)[0], point[0] + gain / 2
        path = [(start, point[0], False), (x, value, False)]
        return Peak(x, value, True, path, NONE, False, point[1])

    def peaks(self, landscape: Landscape) -> tuple[Any, Any]:
        """The same for groups: each root, and whether it was found."""
        (target,) = self._target.bind(landscape.source)(())
        start = np.interp(target, *self._arrays, left=np.nan, right=np.nan)[None]
        gain, _, step = newton_solver(1, True)(landscape.evaluate(start))
        return np.array(landscape.move(start, step)[0]), gain <= BESIDE * landscape.size
