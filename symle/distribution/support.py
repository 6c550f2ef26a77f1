"""What a density says of its observed variables: their limits, gaps, kinks and point masses."""

import math
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import Indicator
from ..algebra.rational import expanded, linear_in
from ..compile.accuracy import LogDensityAccuracy
from ..compile.compiler import Routine
from ..compile.density import CompiledDensity
from ..model.conditions import Margin, margins_of
from ..solve.partition import Partition, partition_support
from ..solve.problem import isolate

MAX_CENTRES = 12


class Outline:
    """What a density says of its observed variables, whatever the numbers."""

    def __init__(self, estimator: CompiledDensity) -> None:
        self.model = model = estimator.model
        self._compiler, self._log_density = estimator.compiler, estimator.form.log_density
        conditions = [*model.row_conditions, *(m.relation for m in model.edges), *model.gates]
        self._conditions = [c for c in conditions if c.has(*model.observed)]
        inside = sp.Mul(*map(Indicator, self._conditions))
        self.logs = self._compiler.expressions(
            [self._log_density, inside, model.observed[0]], model.params, LogDensityAccuracy()
        )
        self.lists = [self._listed(x) for x in model.observed]
        self.limits = [self._limits(i) for i in range(len(model.observed))]
        self.ends = [
            self._compiler.expressions([x, *(e for line in lines for e in line[:2])], model.params)
            for x, lines in zip(model.observed, self.limits, strict=True)
        ]

    def _listed(self, x: sp.Symbol) -> list[sp.Expr] | None:
        """The values of x, where the support lists them."""
        for c in self._conditions:
            if c.func is sp.Or and all(
                a.func is sp.Eq and a.lhs == x and a.rhs.is_number for a in c.args
            ):
                return sorted(a.rhs for a in c.args)
        return None

    def _limits(self, i: int) -> list[tuple[sp.Expr, sp.Expr, bool]]:
        """(a, b, strict) for each condition a·x + b ≥ 0, given the observed variables before x."""
        x, *later = self.model.observed[i:]
        margins: list[Margin] = [m for c in self._conditions for m in margins_of(c) or ()]
        lines = ((linear_in(m.value, x), m.strict) for m in margins if not m.value.has(*later))
        return [(*line, strict) for line, strict in lines if line]

    @cached_property
    def _partition(self) -> Partition:
        model, x = self.model, self.model.observed[0]
        is_simple = not model.density.has(sp.Piecewise) and all(
            (margins := margins_of(c)) and all(linear_in(m.value, x) for m in margins)
            for c in self._conditions
        )
        if is_simple or len(model.observed) > 1 or self.is_discrete():
            return Partition([], [], [])
        return partition_support(model.density, self._conditions, x, model.facts)

    @cached_property
    def atoms(self) -> list[sp.Expr]:
        """Where a continuous variable has point masses."""
        return [atom.low for atom in self._partition.atoms]

    @property
    def has_constant_tail(self) -> bool:
        """Such a branch, as in a Tobit term, is a probability and not a uniform density."""
        x, pieces = self.model.observed[0], self._partition.pieces
        return len(pieces) > 1 and any(
            p.value != 0 and not p.value.has(x) and (p.low.is_infinite or p.high.is_infinite)
            for p in pieces
        )

    @cached_property
    def breakpoints(self) -> list[sp.Expr]:
        """The atoms, and then the other points at which a table of the density must be split.

        Those are the ends of its pieces, and the centres of a mixture's components.
        """
        model, x = self.model, self.model.observed[0]
        points = [end for piece in self._partition.pieces for end in (piece.low, piece.high)]
        sums = [f.args[0] for f in self._log_density.atoms(sp.log) if f.args[0].is_Add]
        mixtures = [s for s in sums if sum(term.has(x) for term in s.args) > 1]
        if len(model.observed) == 1 and not self.is_discrete():
            points += find_roots(sp.Tuple(*mixtures), x, model.facts)[:MAX_CENTRES]
            points += [sp.S.Zero] if mixtures else []
        inner = (p for p in points if not p.is_infinite and p not in model.ranges[x].boundary.args)
        return list(dict.fromkeys([*self.atoms, *inner]))

    @cached_property
    def breakpoint_values(self) -> Routine:
        return self._compiler.expressions(
            [self.model.observed[0], *self.breakpoints], self.model.params
        )

    def is_discrete(self, i: int = 0) -> bool:
        return bool(self.model.observed[i].is_integer or self.lists[i])

    @cached_property
    def cells(self) -> list[sp.Expr] | None:
        """The pⱼ of a table of counts, whose density is ∏ pⱼ^xⱼ/xⱼ! times a function of the total.

        The total is then taken as given. That the pⱼ add up to 1 is checked with the numbers.
        """
        model, observed = self.model, self.model.observed
        if len(observed) < 2 or model.edges or model.gates:
            return None
        if not all(x.is_integer and model.facts.spans[x][:2] == (0, math.inf) for x in observed):
            return None
        flat = expanded(self._log_density)
        rest = flat + sp.Add(*(sp.log(sp.factorial(x)) for x in observed))
        logs = [sp.Add(*(t / x for t in sp.Add.make_args(flat) if _times(t, x))) for x in observed]
        rest = expanded(rest - sp.Add(*(x * log for x, log in zip(observed, logs, strict=True))))
        total = sp.Dummy(integer=True, nonnegative=True)
        by_total = {observed[0]: total - sp.Add(*observed[1:])}
        ties = [c for c in self._conditions if len(c.free_symbols) > 1 or c.func is not sp.Ge]
        if rest.has(*model.params) or any(log.has(*observed) for log in logs):
            return None
        if any(e.xreplace(by_total).has(*observed) for e in (rest, *ties)):
            return None
        return [sp.exp(log) for log in logs]

    @cached_property
    def chances(self) -> Any:
        return self._compiler.expressions(
            [*(self.cells or ()), self.model.observed[0]], self.model.params
        )


def find_roots(expr: sp.Basic, x: sp.Symbol, facts: Facts) -> list[sp.Expr]:
    """The values of x at which a sum inside `expr` vanishes, as μ for x − μ and for log(x/μ)."""
    sums = [s for s in sp.ordered(expr.atoms(sp.Add)) if s.has(x)]
    sums = [s for s in sums if not any(inner.has(x) for t in s.args for inner in t.atoms(sp.Add))]
    roots = (isolate(s, x, sp.S.Zero, facts) for s in sums)
    real = (r for r in roots if r is not None and not r.has(sp.I, sp.zoo, sp.nan, x))
    return list(dict.fromkeys(r for r in real if not r.has(sp.Integral, sp.Piecewise)))


def _times(term: sp.Expr, x: sp.Symbol) -> bool:
    return x in sp.Mul.make_args(term)


_OUTLINES: WeakKeyDictionary[CompiledDensity, Outline] = WeakKeyDictionary()


def outline_of(estimator: CompiledDensity) -> Outline:
    if estimator not in _OUTLINES:
        _OUTLINES[estimator] = Outline(estimator)
    return _OUTLINES[estimator]
