"""Notation for vectors and matrices."""

from collections.abc import Collection, Mapping
from typing import Any

import sympy as sp

from ..algebra.nodes import SIZE, Across, Column
from ..solve.steps import InOrder
from .formulas import Printer
from .notation import Box, joined


class ArrayPrinter(Printer):
    """Each of `components` is one element of a vector. The names in `rows` differ by row."""

    def __init__(
        self,
        *args: Any,
        components: Mapping[sp.Symbol, Any],
        dimension: sp.Expr,
        rows: Collection[str],
    ) -> None:
        super().__init__(*args)
        self._components, self._dimension, self._rows = components, dimension, rows
        self._across = 0

    def can_abbreviate(self, expr: sp.Basic) -> bool:
        outside = expr.replace(Across, lambda _: sp.Dummy())
        is_component = (s in self._components or s.name == "j" for s in outside.atoms(sp.Symbol))
        return not (any(is_component) or outside.has(sp.Indexed))

    def _component_index(self) -> Box:
        return self.n.name(
            self.names.own("k" if self._across else "j", ("component", self._across))
        )

    def _subscripted(self, name: str, indices: list[Box], accent: str = "") -> Box:
        stem, subscript = self.names.parts(name)
        box = self.n.accent(self.n.name(stem), accent) if accent else self.n.name(stem)
        below = [self.n.name(subscript)] * bool(subscript) + indices
        return self.n.script(box, joined(below)) if below else box

    def _Symbol(self, symbol: sp.Symbol, accent: str = "", indexed: bool = True) -> Box:
        if symbol in self._components:
            row = [self._index()] * (isinstance(symbol, Column) and indexed and self._depth >= 0)
            return self._subscripted(symbol.name, [*row, self._component_index()], accent)
        if isinstance(symbol, sp.Dummy) and symbol.name == "j" and self._components:
            return self._component_index()
        if type(symbol) is sp.Symbol and symbol.name in self._rows and indexed and self._components:
            return self._subscripted(symbol.name, [self._index()], accent)
        return super()._Symbol(symbol, accent, indexed)

    def _Across(self, expr: sp.Expr) -> Box:
        self._across += 1
        term = self(expr.args[0])
        box = self.n.over_rows(
            "Σ",
            self._component_index(),
            self(self._dimension),
            self.n.brackets(term) if expr.args[0].is_Add else term,
        )
        self._across -= 1
        return box

    def _ExprWithLimits(self, expr: sp.Expr) -> Box:
        box = self.n.brackets(self(expr.function)) if expr.function.is_Add else self(expr.function)
        for index, first, last in expr.limits:
            box = self.n.over_rows(
                "∏" if isinstance(expr, sp.Product) else "Σ",
                self(index),
                self._small(last),
                box,
                self(first),
            )
        return box

    def _row(self, factors: list[sp.Expr], closed: bool = False) -> Box:
        last = [
            f
            for f in factors
            if isinstance(f, sp.Sum | sp.Product) or type(f).__name__ in ("Across", "OverRows")
        ]
        return super()._row([f for f in factors if f not in last] + last, closed)

    def _IndexedBase(self, array: sp.Expr) -> Box:
        return self._subscripted(str(array), [])

    def _Indexed(self, element: sp.Expr) -> Box:
        row = [self._index()] * (str(element.base) in self._rows)
        return self._subscripted(str(element.base), [*row, *map(self._small, element.indices)])

    def _MatrixSymbol(self, matrix: sp.Expr) -> Box:
        return self._subscripted(matrix.name, [self._index()] * (matrix.name in self._rows))

    def _Hat(self, hat: sp.Expr) -> Box:
        (inner,) = hat.args
        return self._subscripted(inner.name, [], "hat") if inner.is_Matrix else super()._Hat(hat)

    def _Bold(self, bold: sp.Expr) -> Box:
        return Printer._Symbol(self, bold.args[0])

    def _raised(self, inner: sp.Expr, mark: Box) -> Box:
        bracketed = isinstance(inner, InOrder | sp.MatMul | sp.MatAdd)
        return self.n.script(self.n.brackets(self(inner)) if bracketed else self(inner), None, mark)

    def _Transposed(self, expr: sp.Expr) -> Box:
        return self._raised(expr.args[0], self.n.mark("⊤"))

    def _Inverted(self, expr: sp.Expr) -> Box:
        return self._raised(expr.args[0], self(-1))

    _Transpose, _Inverse = _Transposed, _Inverted

    def _MatMul(self, product: sp.Expr) -> Box:
        return self._InOrder(product)

    def _InOrder(self, product: sp.Expr) -> Box:
        result = self(product.args[0])
        for factor in product.args[1:]:
            result = self.n.beside(
                result, self.n.brackets(self(factor)) if factor.is_Add else self(factor)
            )
        return result

    def _MatrixElement(self, element: sp.Expr) -> Box:
        parent, *indices = element.args
        return self.n.script(self.n.brackets(self(parent), "["), self._list(indices))

    def _Determinant(self, determinant: sp.Expr) -> Box:
        return self.n.brackets(self(determinant.args[0]), "|")

    def _Grouped(self, difference: sp.Expr) -> Box:
        return self.n.brackets(self((difference.args[0], "−", difference.args[1])))

    def _OverRows(self, expr: sp.Expr) -> Box:
        return self.n.over_rows("Σ", self._index(), self(SIZE), self(expr.args[0]))
