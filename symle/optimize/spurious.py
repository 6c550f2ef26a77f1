"""Recognising a mixture component that has shrunk onto a few rows that happen to lie close."""

import numpy as np
import sympy as sp

from ..algebra.nodes import split_varying, varies
from ..compile.compiler import Compiler
from ..data.source import Source
from ..form.logs import log_of
from .space import Point

FEW_ROWS = 15
FEWEST_ROWS = 3.5
NARROW = 4.0  # times as high as the broadest component
BY_CHANCE = 30.0  # the log-likelihood that a component can gain from a chance cluster
SAMPLE_SIZES = (20_000, 1 << 21)


class Components:
    """The terms of a density that is a sum, and which of them have a width of their own."""

    def __init__(self, compiler: Compiler, log_density: sp.Expr) -> None:
        model = compiler.model
        sums = [f.args[0] for f in sp.ordered(log_density.atoms(sp.log)) if f.args[0].is_Add]
        mixtures = [
            s.args
            for s in sums
            if all(varies(t) and model.facts.span(t).nonnegative for t in s.args)
        ]
        self.is_mixture = any(sum(t.has(*model.params) for t in s) > 1 for s in mixtures)
        continuous = not all(column.is_integer for column in model.observed)
        terms = mixtures[0] if mixtures and continuous else ()
        self._can_shrink = [
            any(
                all(part.has(p) for part in split_varying(term))
                and sum(t.has(p) for t in terms) == 1
                for p in model.params
            )
            for term in terms
        ]
        self.can_shrink = any(self._can_shrink)
        self._logs = compiler.expressions([log_of(t, model.facts) for t in terms], model.params)
        self._count = len(model.params)

    def are_regular(self, source: Source, x: Point) -> bool:
        """A small sample may miss the rows of a rare component, so it can only accept."""
        return not self.can_shrink or any(
            self._are_regular_on(source.subsample(row_count), source, x)
            for row_count in SAMPLE_SIZES[: 1 + source.exceeds(SAMPLE_SIZES[0])]
        )

    def _are_regular_on(self, sample: Source, source: Source, x: Point) -> bool:
        *terms, weights = self._logs.carefully(sample)(x[: self._count])
        logs, weights = np.array(terms), weights * (source.size / sample.size)
        density = np.logaddexp.reduce(logs)
        shares = np.exp(logs - density)
        rows = shares @ weights
        # Each component's own log-density on its own rows: its weight is rows/n at a maximum.
        heights = np.where(shares > 0, shares * logs, 0) @ weights / rows - np.log(
            rows / source.size
        )
        for j in np.flatnonzero(self._can_shrink):
            if rows[j] < min(FEW_ROWS, source.size / 4) and heights[j] > np.nanmin(
                heights
            ) + np.log(NARROW):
                gain = (density - np.logaddexp.reduce(np.delete(logs, j, 0))) @ weights
                if rows[j] < FEWEST_ROWS or gain < BY_CHANCE:
                    return False
        return True
