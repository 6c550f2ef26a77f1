"""Derivations and fits of models in vectors and matrices."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from ..algebra.nodes import SIZE
from ..arrays.declaration import ArrayDeclaration
from ..arrays.working import Working
from ..errors import ModelError
from ..render.arrays import ArrayPrinter
from ..render.documents import Document
from ..render.names import Names
from ..solve.steps import Hat, Numeral, Stage, Step, say
from .derivation import Derivation
from .keyed import BySymbol

MAX_SHOWN = 6


class ArrayDerivation(Derivation):
    """A vector's formula is for its component j. In a matrix formula, Z has a row for each zᵀ."""

    def __init__(
        self,
        model: ArrayDeclaration,
        working: Working,
        size: int | None,
        ending: Sequence[Step] = (),
    ) -> None:
        self._arrays, self._working = model, working
        self._rows = SIZE if size is None else sp.Integer(size)
        self.size = (
            sp.Symbol(self._names().own("n"), integer=True, positive=True)
            if size is None
            else self._rows
        )

        def sized(expr: Any) -> Any:
            return expr if expr is None else expr.xreplace({SIZE: self.size})

        self.estimators = BySymbol((p, sized(formula)) for p, formula in working.estimators.items())
        self.equations, self.conditions = (
            list(map(sized, part)) for part in (working.equations, working.conditions)
        )
        self.log_likelihood, self.score, self.hessian = map(
            sized, (working.log_likelihood, working.score, working.hessian)
        )
        self.likelihood = (
            None if self.log_likelihood is None else sp.exp(self.log_likelihood, evaluate=False)
        )
        self.statistics = None
        steps = sorted(working.steps, key=lambda step: list(Stage).index(step.stage))
        self.steps = [*(map(self._at_size, steps) if size else steps), *ending]

    def __getattr__(self, name: str) -> Any:
        if name in ("_estimator", "_lecture", "_model"):
            raise ModelError("this formula is derived only for models in scalars")
        raise AttributeError(name)

    def _names(self) -> Names:
        model = self._arrays
        used = {
            str(s)
            for s in (*model.everything.free_symbols, *model.arrays)
            if not isinstance(s, sp.Indexed)
        }
        names = Names(
            used | {str(side) for array in model.arrays for side in array.shape if side.is_Symbol}
        )
        (
            names.own("n"),
            names.own("i", ("index", 1)),
            names.own("j", ("component", 0)),
            names.own("k", ("component", 1)),
        )
        return names

    def estimator_of(self, expr: Any) -> sp.Expr:
        if expr in self.estimators:
            return self.estimators[expr]
        index = sp.Symbol("j", integer=True)
        elements = {
            t: self.estimators[t.base].subs(index, t.indices[0])
            for t in expr.atoms(sp.Indexed)
            if t.base in self.estimators
        }
        return expr.xreplace(
            elements
            | {p: f for p, f in self.estimators.items() if not isinstance(p, sp.IndexedBase)}
        )

    @property
    def _document(self) -> Document:
        model, working = self._arrays, self._working
        rows = [] if self._rows == 1 else [str(s) for s in model.observed + model.covariates]
        printer = partial(
            ArrayPrinter, components=working.components, dimension=working.dimension, rows=rows
        )
        return Document(self.steps, self._names, working.params, self._rows, printer)


class _ByArray:
    """Everything but the estimates and errors is that of `elements`, the fit in scalars."""

    def __init__(self, model: Any, elements: Any, symbols: Mapping[Any, Any]) -> None:
        self.model, self.elements, self._symbols = model, elements, symbols

    def _gathered(self, values: Mapping[Any, Any]) -> dict[Any, Any]:
        """An element that was held fixed is NaN."""
        names, result = {str(p): value for p, value in values.items()}, BySymbol()
        blank = np.nan * next(iter(names.values()), 0.0)
        for p in self.model._declaration.params:
            symbols = np.array(self._symbols.get(p, p), object)
            if any(str(s) in names for s in symbols.flat):
                array = np.array([names.get(str(s), blank) for s in symbols.flat])
                result[p] = np.moveaxis(array, 0, -1).reshape((*array.shape[1:], *symbols.shape))[
                    ()
                ]
        return result

    @cached_property
    def estimates(self) -> dict[Any, Any]:
        return self._gathered(self.elements.estimates)

    @cached_property
    def se(self) -> dict[Any, Any]:
        return self._gathered(self.elements.se)

    def _in_scalars(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._in_scalars(key): v for key, v in value.items()}
        if not isinstance(value, sp.Basic):
            return value
        names = {e: sp.Symbol(f"{e.base}[{e.indices[0]}]") for e in value.atoms(sp.Indexed)}
        names |= {
            e: np.array(self._symbols[e.parent], object).reshape(len(self._symbols[e.parent]), -1)[
                e.i, e.j
            ]
            for e in value.atoms(MatrixElement)
        }
        return value.xreplace(names)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "elements":
            raise AttributeError(name)
        member = getattr(self.elements, name)
        if name in ("interval", "estimate_of", "test"):
            return lambda what, *args, **options: member(self._in_scalars(what), *args, **options)
        return member

    def __repr__(self) -> str:
        return repr(self.elements)


class ArrayFits(_ByArray):
    """The groups are the first axis of each array."""

    def __len__(self) -> int:
        return len(self.elements)


class ArrayFit(_ByArray):
    @cached_property
    def derivation(self) -> ArrayDerivation:
        def shown(value: Any) -> Any:
            numbers = [[Numeral(sp.Float(v)) for v in row] for row in np.atleast_2d(value).tolist()]
            return sp.ImmutableMatrix(numbers) if np.ndim(value) else numbers[0][0]

        found = [
            (Hat(p), "=", shown(v))
            for p, v in self.estimates.items()
            if max(np.shape(v), default=0) <= MAX_SHOWN and np.size(v) <= 16
        ]
        steps = [say(Stage.DATA, "Here the estimates are", show=found)] * bool(found)
        steps.append(
            say(Stage.DATA, "The log-likelihood at the maximum is {}.", shown(self.log_likelihood))
        )
        one_row = self.nobs == 1
        working = self.model._work(True) if one_row else self.model._working
        return ArrayDerivation(self.model._declaration, working, 1 if one_row else None, steps)
