"""Formulas as ordinary SymPy expressions in x[1] … x[n]."""

from collections.abc import Callable, Mapping
from typing import Any

import sympy as sp

from ..algebra import nodes
from ..algebra.nodes import SIZE, Column, Mean, Reduction, Selection
from ..solve.steps import RowProduct


class OverSample(sp.Expr):
    """f(term, (i, 1, n)). Like a `Sum`, it is written out by `doit` once n is a number."""

    is_commutative = True
    is_number = False
    label: str

    @property
    def free_symbols(self) -> set[sp.Basic]:
        term, (index, _, size), *rest = self.args
        inner = {s for s in term.free_symbols if not s.has(index)}
        return inner.union(size.free_symbols, *(arg.free_symbols for arg in rest))

    def doit(self, **hints: Any) -> sp.Expr:
        term, (index, first, size), *rest = self.args
        if not size.is_Integer:
            return self
        return self.of([term.subs(index, k).doit(**hints) for k in range(first, size + 1)], *rest)

    def of(self, values: list[sp.Expr], *rest: sp.Expr) -> sp.Expr:
        raise NotImplementedError

    def _latex(self, printer: Any) -> str:
        term, (index, first, size), *rest = self.args
        order = "".join(f"^{{{printer._print(share)}}}" for share in rest)
        rows = rf"{first} \le {printer._print(index)} \le {printer._print(size)}"
        return (
            rf"\operatorname*{{{self.label}}}_{{{rows}}}{order}\left({printer._print(term)}\right)"
        )


class SampleMin(OverSample):
    label = "min"

    def of(self, values: list[sp.Expr], *rest: sp.Expr) -> sp.Expr:
        return nodes.extreme(sp.Min, values)


class SampleMax(OverSample):
    label = "max"

    def of(self, values: list[sp.Expr], *rest: sp.Expr) -> sp.Expr:
        return nodes.extreme(sp.Max, values)


class SampleQuantile(OverSample):
    """The third argument is the order: 1/2 for the median."""

    label = "quantile"

    def of(self, values: list[sp.Expr], *rest: sp.Expr) -> sp.Expr:
        return QuantileOf(*rest, *values)


class QuantileOf(sp.Function):
    """QuantileOf(q, v₁, …, vₙ): midway between the ⌈nq⌉-th and the (⌊nq⌋ + 1)-th smallest."""

    is_real = True

    @classmethod
    def eval(cls, share: sp.Expr, *values: sp.Expr) -> sp.Expr | None:
        if not all(value.is_number for value in (share, *values)):
            return None
        ordered, rank = (
            sorted(values, key=lambda value: value.evalf(40)),
            len(values) * sp.nsimplify(share, rational=True),
        )
        return (ordered[sp.ceiling(rank) - 1] + ordered[min(sp.floor(rank), len(values) - 1)]) / 2


class Where(sp.Expr):
    """Where(condition, value) is 0 where the condition fails, even if the value is undefined."""

    is_commutative = True
    is_number = False

    def __new__(cls, condition: Any, value: sp.Expr) -> sp.Expr:
        if condition in (sp.true, sp.false):
            return value if condition else sp.S.Zero
        return super().__new__(cls, condition, value)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        derivative = self.args[1].diff(symbol)
        return Where(self.args[0], derivative) if derivative != 0 else derivative

    def _latex(self, printer: Any) -> str:
        return printer._print(nodes.Indicator(self.args[0]) * self.args[1])


def _may_be_undefined(expr: sp.Expr) -> bool:
    partial = [*expr.atoms(sp.log), *(q for q in expr.atoms(sp.Pow) if not q.exp.is_positive)]
    return any(map(nodes.varies, partial))


SELECTIONS = {nodes.Lowest: SampleMin, nodes.Highest: SampleMax, nodes.Quantile: SampleQuantile}


class ToUser:
    """`index(depth)` names the index of a sum that lies inside depth − 1 others."""

    def __init__(
        self, users: Mapping[sp.Symbol, sp.Symbol], size: sp.Expr, index: Callable[[int], str]
    ) -> None:
        self._users, self._size, self._index = users, size, index

    def __call__(self, expr: Any, depth: int = 0) -> Any:
        if expr == SIZE:
            return self._size
        if isinstance(expr, Column) and depth:
            return sp.IndexedBase(expr.name)[self._symbol(depth)]
        if not expr.args:
            return self._users.get(expr, expr)
        if isinstance(expr, Reduction | RowProduct):
            term, limits = (
                self(expr.args[0], depth + 1),
                sp.Tuple(self._symbol(depth + 1), 1, self._size),
            )
            if isinstance(expr, Selection):
                return SELECTIONS[type(expr)](
                    term, limits, *(self(arg, depth) for arg in expr.args[1:])
                )
            result = (sp.Product if isinstance(expr, RowProduct) else sp.Sum)(term, limits)
            return result / self._size if isinstance(expr, Mean) else result
        args = [self(arg, depth) for arg in expr.args]
        if expr.is_Mul and _may_be_undefined(expr):
            indicators, others = sp.sift(args, lambda a: a.func is nodes.Indicator, binary=True)
            if indicators:
                return Where(sp.And(*(i.args[0] for i in indicators)), sp.Mul(*others))
        if isinstance(expr, sp.Max | sp.Min):
            return nodes.extreme(expr.func, args)
        if isinstance(expr, sp.Rel | sp.Piecewise | sp.Mod):
            return expr.func(*args, evaluate=False)
        return expr.func(*args)

    def _symbol(self, depth: int) -> sp.Symbol:
        return sp.Symbol(self._index(depth), integer=True, positive=True)
