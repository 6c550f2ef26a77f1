"""Moving kinks from row to row. Where ℓ is convex between rows, each row is a local maximum."""

import itertools
from collections.abc import Sequence

import numpy as np
import sympy as sp

from ..algebra.nodes import varies
from ..algebra.rational import factored
from ..compile.budget import limit_decimal_work
from ..data.source import Array, Source
from ..solve.problem import isolate
from .peaks import Peak, ascend
from .surface import Landscape, Surface

MAX_EVALUATED_ROWS = 200_000  # over all the candidates for one parameter
MIN_CANDIDATES, MAX_CANDIDATES = 10, 400
JOINT_REACH = 3  # rows on each side, within which two kinks are moved together
MAX_SWEEPS = 5


class KinkScan:
    def __init__(self, surface: Surface, log_density: sp.Expr) -> None:
        """Finds the parameters that put a kink on a row whatever the other parameters are."""
        self._surface, model = surface, surface.compiler.model
        switches = [f.args[0] for f in sp.ordered(log_density.atoms(sp.Abs))]
        for extremum in sp.ordered(log_density.atoms(sp.Min, sp.Max)):
            switches += [a - b for a, b in itertools.combinations(extremum.args, 2)]
        roots: dict[int, sp.Expr] = {}
        for factor in (f for s in switches for f in sp.Mul.make_args(sp.numer(factored(s)))):
            params = [p for p in model.params if factor.has(p)]
            if len(params) == 1 and varies(factor):
                root = isolate(factor, params[0], sp.S.Zero, model.facts)
                roots |= {} if root is None else {model.params.index(params[0]): root}
        self._indices = list(roots)
        self._roots = surface.compiler.expressions(list(roots.values()))

    def improve(self, source: Source, peak: Peak) -> Peak:
        """The best point from moving those parameters over the rows, one or two at a time."""
        if not self._indices:
            return peak
        landscape = self._surface.on(source)
        values = [np.unique(rows) for rows in self._roots.carefully(source)(())[:-1]]
        reach = int(np.clip(MAX_EVALUATED_ROWS // source.rows, MIN_CANDIDATES, MAX_CANDIDATES)) // 2
        kinks = list(zip(self._indices, values, strict=True))
        moves = [([kink], reach) for kink in kinks]
        moves += [(list(pair), JOINT_REACH) for pair in itertools.combinations(kinks, 2)]
        for _ in range(MAX_SWEEPS):
            before = peak
            for moved, distance in moves:
                peak = self._scan(landscape, peak, moved, distance)
            if peak is before or len(kinks) == 1:
                break
        return peak

    def _scan(
        self, landscape: Landscape, peak: Peak, kinks: Sequence[tuple[int, Array]], reach: int
    ) -> Peak:
        space, fixed, best = self._surface.space, frozenset(self._indices), peak
        grids = []
        for j, values in kinks:
            middle = int(np.searchsorted(values, peak.x[j]))
            nearby = values[max(middle - reach, 0) : middle + reach + 1]
            grids.append(nearby[space.spans[j].contains(nearby)].tolist())
        for candidate in itertools.product(*grids):
            start = list(peak.x)
            for (j, _), value in zip(kinks, candidate, strict=True):
                start[j] = value
            # The derivatives by the held parameters have no limit here, and are not needed.
            with limit_decimal_work(0) as budget:
                trial = ascend(landscape, tuple(start), fixed, 30)
            if budget.is_exhausted and not trial.verified:
                trial = ascend(landscape, tuple(start), fixed, 30)
            if trial.verified and trial.value > best.value + 1e-9 + 1e-13 * landscape.size:
                best = trial
        return best
