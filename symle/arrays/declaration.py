"""A declaration in vectors and matrices, and the same in scalars at given dimensions."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from ..algebra.nodes import Determinant, Dot, InverseEntry
from ..errors import ModelError
from ..model.arguments import to_support_condition

MAX_COMPONENTS = 60
MAX_DEFINITE = 10
MAX_COEFFICIENTS = 2000
ARRAYS = (sp.IndexedBase, sp.MatrixSymbol)


@dataclass(frozen=True)
class ArrayDeclaration:
    density: sp.Expr
    observed: tuple[Any, ...]
    params: Mapping[Any, Any]  # each one's range, which holds for every element, or None
    support: Any
    covariates: tuple[Any, ...]
    constraints: tuple[Any, ...]

    def __post_init__(self) -> None:
        for symbol in (*self.observed, *self.params, *self.covariates):
            if not isinstance(symbol, (sp.Symbol, *ARRAYS)):
                raise ModelError(f"{symbol!r} is not a SymPy Symbol, IndexedBase or MatrixSymbol")
        if not isinstance(self.density, sp.Expr) or isinstance(self.density, sp.MatrixExpr):
            raise ModelError(
                "the density must be a scalar: take a 1 × 1 matrix's entry with [0, 0]"
            )
        for array in self.arrays:
            indexed = isinstance(array, sp.IndexedBase)
            if indexed and len(array.shape or ()) != 1:
                raise ModelError(
                    f"give {array} one dimension, as in IndexedBase('{array}', shape=(m,))"
                )
            if not all(side.is_Symbol or side.is_Integer for side in array.shape):
                raise ModelError(f"each dimension of {array} must be a symbol or a number")
            if not indexed and array.shape[1] != 1 and array in self.observed + self.covariates:
                raise ModelError(f"{array} must be a column vector, with one for each row of data")
        roles = {str(s) for s in (*self.observed, *self.params, *self.covariates)}
        for array in self.arrays:
            for side in (side for side in array.shape if str(side) in roles):
                raise ModelError(
                    f"{side} names both a dimension of {array} and another symbol of the model: "
                    "give the dimension another name"
                )
        for p in self.params:
            if not self.everything.has(p):
                raise ModelError(f"the parameter {p} is in neither the density nor the support")

    @cached_property
    def everything(self) -> sp.Tuple:
        support = [self.support] if isinstance(self.support, sp.Basic) else []
        return sp.Tuple(self.density, *support, *self.constraints)

    @cached_property
    def arrays(self) -> list[Any]:
        return list(sp.ordered(self.everything.atoms(*ARRAYS)))

    @cached_property
    def definite(self) -> list[sp.MatrixSymbol]:
        """The matrices that are inverted or under a determinant, and so positive definite."""
        inside = [f.args[0] for f in self.density.atoms(sp.Inverse, sp.Determinant, sp.MatPow)]
        return [
            a
            for a in self.arrays
            if a.is_Matrix and a.shape[0] == a.shape[1] and any(m.has(a) for m in inside)
        ]

    @cached_property
    def lifted(self) -> tuple[sp.Expr, dict[sp.Symbol, tuple[sp.MatrixSymbol, sp.MatrixSymbol]]]:
        """The density with a symbol for each zᵀβ, however it is spelled; and each one's (β, z)."""
        density = self.density
        predictors: dict[sp.Symbol, Any] = {}
        vectors = [a for a in self.arrays if a.is_Matrix and a.shape[1] == 1]
        for beta, z in itertools.product(vectors, vectors):
            if beta in self.params and z in self.covariates and beta.shape == z.shape:
                eta = sp.Dummy(f"eta{len(predictors) + 1}" if predictors else "eta", real=True)
                attempt = _with_predictor(density, beta, z, eta)
                if attempt.has(eta) and not sp.Tuple(attempt, *self.everything[1:]).has(beta):
                    density, predictors[eta] = attempt, (beta, z)
        return density, predictors

    def in_scalars(self, sizes: Mapping[sp.Symbol, int]) -> tuple[dict[str, Any], dict[Any, Any]]:
        """The keywords of an ordinary model, and each array's elements as nested lists."""
        density, predictors = self.lifted
        shapes = {a: tuple(int(side.subs(sizes)) for side in a.shape) for a in self.arrays}
        for array, shape in shapes.items():
            in_product = any(array in pair for pair in predictors.values()) and not density.has(
                array
            )
            limit = (
                MAX_DEFINITE
                if array in self.definite
                else MAX_COEFFICIENTS
                if in_product
                else MAX_COMPONENTS
            )
            if shape[0] > limit:
                raise ModelError(
                    f"{array} has the dimension {shape[0]:,}, and the limit for its kind is "
                    f"{limit:,}"
                )
        first = (
            0
            if any(
                limit[1] == 0 and f.function.has(sp.Indexed)
                for f in self.everything.atoms(sp.Sum, sp.Product)
                for limit in f.limits
            )
            else 1
        )
        elements = {a: self._elements(a, shape, first) for a, shape in shapes.items()}
        expander = _Expander(elements, sizes, first, {*self.observed, *self.covariates})
        dots = {
            eta: Dot(*(sp.Tuple(*elements[a]) for a in pair)) for eta, pair in predictors.items()
        }

        def flat(symbols: Any) -> list[sp.Symbol]:
            return list(dict.fromkeys(e for s in symbols for e in sp.flatten([elements.get(s, s)])))

        scalar_density = expander(density).xreplace(dots)
        ranges = {
            e: r if isinstance(r, sp.Set) else sp.Reals if p.is_Matrix else None
            for p, r in self.params.items()
            for e in flat([p])
        }
        ranges |= {
            elements[a][i][i]: sp.Interval.open(0, sp.oo)
            for a in self.definite
            if a in self.params
            for i in range(shapes[a][0])
        }
        support = (
            expander.condition(self.support)
            if isinstance(self.support, sp.logic.boolalg.Boolean)
            else self.support
        )
        if expander.index_conditions:
            observed = flat(self.observed)
            support = sp.And(
                *expander.index_conditions, to_support_condition(support, tuple(observed))
            )
        keywords = {
            "density": scalar_density,
            "observed": flat(self.observed),
            "params": ranges,
            "support": support,
            "covariates": flat(self.covariates),
            "constraints": [expander.condition(c) for c in self.constraints],
        }
        return keywords, elements

    def _elements(self, array: Any, shape: tuple[int, ...], first: int) -> list[Any]:
        if not array.is_Matrix:
            return [
                sp.Symbol(f"{array}[{j + first}]", **array.assumptions0) for j in range(shape[0])
            ]
        if array.shape[1] == 1:
            return [sp.Symbol(f"{array}[{j}]", real=True) for j in range(shape[0])]
        order = sorted if array in self.definite else tuple
        return [
            [
                sp.Symbol("{}[{}, {}]".format(array, *order((i, j))), real=True)
                for j in range(shape[1])
            ]
            for i in range(shape[0])
        ]


def _with_predictor(
    density: sp.Expr, beta: sp.MatrixSymbol, z: sp.MatrixSymbol, eta: sp.Symbol
) -> sp.Expr:
    def lift(expr: sp.Basic) -> sp.Basic:
        if isinstance(expr, MatrixElement | sp.Trace | sp.Determinant) and expr.args[0] in (
            z.T * beta,
            beta.T * z,
        ):
            return eta
        if (
            isinstance(expr, sp.Sum)
            and len(expr.limits) == 1
            and expr.limits[0][1:] == (0, z.shape[0] - 1)
        ):
            ratio = expr.function / (z[expr.variables[0], 0] * beta[expr.variables[0], 0])
            return expr if ratio.has(*expr.variables) else ratio * eta
        if expr.is_Add and z.shape[0].is_Integer and expr.has(beta):
            products = [z[j, 0] * beta[j, 0] for j in range(z.shape[0])]
            weights = {term.as_coeff_Mul()[1]: term.as_coeff_Mul()[0] for term in expr.args}
            if (
                len(shared := {weights.get(product) for product in products}) == 1
                and None not in shared
            ):
                return sp.Add(
                    *(w * t for t, w in weights.items() if t not in products), shared.pop() * eta
                )
        return expr

    return density.replace(lambda e: isinstance(e, sp.Expr) and not e.is_Matrix, lift)


class _Expander:
    """Writes out sums, products and matrix entries. SymPy's matrix calculus is never used."""

    def __init__(
        self,
        elements: Mapping[Any, Any],
        sizes: Mapping[sp.Symbol, int],
        first: int,
        columns: set[Any],
    ) -> None:
        self._elements, self._first, self._columns = elements, first, columns
        self._sizes = {symbol: sp.Integer(size) for symbol, size in sizes.items()}
        self.index_conditions: list[sp.Basic] = []

    def condition(self, condition: sp.Basic) -> sp.Basic:
        """A free index means: for every component. One that is a column is the row's own."""
        free = {
            t.indices[0]: t.base
            for t in condition.atoms(sp.Indexed)
            if t.indices[0] in condition.free_symbols - self._columns
        }
        values = [
            range(self._first, self._first + len(self._elements[base])) for base in free.values()
        ]
        return sp.And(
            *(
                self(condition, dict(zip(free, map(sp.Integer, v), strict=True)))
                for v in itertools.product(*values)
            )
        )

    def __call__(self, expr: Any, indices: Mapping[sp.Symbol, sp.Integer] | None = None) -> Any:
        indices = indices or {}
        if not expr.args:
            return indices.get(expr, self._sizes.get(expr, expr))
        if isinstance(expr, sp.Sum | sp.Product):
            *inner, (index, low, high) = expr.limits
            term = expr.func(expr.function, *inner) if inner else expr.function
            ends = [self(end, indices) for end in (low, high)]
            if not all(end.is_Integer for end in ends):
                raise ModelError(
                    f"the limits of {index} must be numbers or the dimensions of arrays"
                )
            terms = (
                self(term, {**indices, index: sp.Integer(j)}) for j in range(ends[0], ends[1] + 1)
            )
            return (sp.Add if isinstance(expr, sp.Sum) else sp.Mul)(*terms)
        if isinstance(expr, sp.Indexed):
            return self._component(expr.base, self(expr.indices[0], indices))
        if isinstance(expr, MatrixElement):
            return self._matrix(expr.parent)[self(expr.i, indices), self(expr.j, indices)]
        if isinstance(expr, sp.Trace):
            return self._matrix(expr.arg).trace()
        if isinstance(expr, sp.Determinant):
            return self._determinant(expr.arg)
        return expr.func(*(self(arg, indices) for arg in expr.args))

    def _component(self, base: sp.IndexedBase, index: sp.Expr) -> sp.Expr:
        elements = dict(enumerate(self._elements[base], self._first))
        if index.is_Integer:
            if index not in elements:
                raise ModelError(
                    f"{base}[{index}] is out of range: {base} runs from {self._first} to "
                    f"{max(elements)}"
                )
            return elements[index]
        self.index_conditions.append(sp.Or(*(sp.Eq(index, j) for j in elements)))
        return sp.Piecewise(*((element, sp.Eq(index, j)) for j, element in elements.items()))

    def _triangle(self, matrix: sp.Matrix) -> sp.Tuple:
        if matrix != matrix.T:
            raise ModelError(
                "only a symmetric matrix can be inverted, or have its determinant taken"
            )
        return sp.Tuple(*(matrix[i, j] for i in range(matrix.rows) for j in range(i, matrix.rows)))

    def _determinant(self, expr: sp.MatrixExpr) -> sp.Expr:
        if isinstance(expr, sp.Inverse):
            return 1 / self._determinant(expr.arg)
        scale, rest = expr.as_coeff_mmul() if isinstance(expr, sp.MatMul) else (sp.S.One, expr)
        matrix = self._matrix(rest)
        return self(scale) ** matrix.rows * Determinant(self._triangle(matrix))

    def _matrix(self, expr: Any) -> sp.Matrix:
        if isinstance(expr, sp.MatrixSymbol):
            return sp.Matrix(self._elements[expr])
        if isinstance(expr, sp.MatPow) and expr.exp == -1:
            inner = self._matrix(expr.base)
            triangle = self._triangle(inner)
            return sp.Matrix(
                *inner.shape, lambda i, j: InverseEntry(triangle, *sp.sympify(sorted((i, j))))
            )
        if isinstance(expr, sp.Transpose):
            return self._matrix(expr.arg).T
        if isinstance(expr, sp.MatAdd | sp.MatMul):
            first, *others = (
                self._matrix(arg) if arg.is_Matrix else self(arg) for arg in expr.args
            )
            for other in others:
                first = first + other if isinstance(expr, sp.MatAdd) else first * other
            return first
        if isinstance(expr, sp.Identity):
            return sp.eye(int(self(expr.rows)))
        if isinstance(expr, sp.MatrixBase):
            return sp.Matrix(expr).applyfunc(self)
        raise ModelError(f"symle can't write out a matrix of the kind {type(expr).__name__}")
