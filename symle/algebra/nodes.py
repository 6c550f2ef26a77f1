"""Symbols that differ from row to row, and the reductions that turn them into numbers."""

from functools import lru_cache
from typing import Any

import sympy as sp

SIZE = sp.Dummy("n", integer=True, positive=True)


class Column(sp.Dummy):
    """An observed variable or a covariate: it has one value in each row."""

    __slots__ = ()


class Single(sp.Dummy):
    """A column, where there is only one row."""

    __slots__ = ()


class Reduction(sp.Expr):
    """One number from all rows. The first argument is what each row contributes."""

    is_commutative = True
    is_real = True
    is_number = False

    @property
    def term(self) -> sp.Expr:
        return self.args[0]

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr | None:
        return None if self.has(symbol) else sp.S.Zero


class Total(Reduction):
    """The sum over rows. Build it with `total`, which takes out what it can."""

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return total(self.term.diff(symbol))

    def _eval_is_extended_positive(self) -> bool | None:
        return self.term.is_extended_positive or None

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self.term.is_extended_nonnegative or None


class Mean(Reduction):
    """Total/SIZE, in finished formulas only."""


class Selection(Reduction):
    """A reduction whose value lies among the rows' own."""

    def _eval_is_extended_positive(self) -> bool | None:
        return self.term.is_extended_positive or None


class Extreme(Selection):
    def _eval_is_integer(self) -> bool | None:
        return self.term.is_integer or None


class Lowest(Extreme):
    pass


class Highest(Extreme):
    pass


class Quantile(Selection):
    """Quantile(term, q) has a share q of the rows below it: midway, where an interval does."""


class Indicator(sp.Expr):
    """1 where a condition holds, and 0 elsewhere.

    A `Piecewise` would not do: `Sum` moves its condition out of inner sums, index and all.
    """

    is_commutative = True
    is_integer = True
    is_nonnegative = True
    is_number = False

    def __new__(cls, condition: Any) -> sp.Expr:
        if condition in (sp.true, sp.false):
            return sp.Integer(bool(condition))
        return super().__new__(cls, condition)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.S.Zero

    def _latex(self, printer: Any) -> str:
        return rf"\mathbf{{1}}\left\{{{printer._print(self.args[0])}\right\}}"

    def _eval_power(self, exponent: sp.Expr) -> sp.Expr | None:
        return self if exponent.is_positive else None


@lru_cache(maxsize=20_000)
def varies(expr: sp.Basic) -> bool:
    """Whether the value differs from row to row."""
    if isinstance(expr, Column):
        return True
    return not isinstance(expr, Reduction) and any(map(varies, expr.args))


def split_varying(term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """A product, as the part that all rows share and the part that varies."""
    varying, shared = sp.sift(sp.Mul.make_args(term), varies, binary=True)
    return sp.Mul(*shared), sp.Mul(*varying)


def total(expr: sp.Expr) -> sp.Expr:
    """The sum over rows, term by term, with shared factors in front."""
    if not varies(expr):
        return SIZE * expr
    sums = []
    for term in sp.Add.make_args(expr):
        shared, varying = split_varying(term)
        if varying.is_Mul or varying.is_Pow:
            numbers, factors = sp.sift(_plain_factors(varying), lambda f: f.is_Number, binary=True)
            shared, varying = shared * sp.Mul(*numbers), sp.Mul(*factors)
        if varying == 1:
            sums.append(SIZE * shared)
        elif varying.is_Add:
            sums.extend(shared * part for part in sp.Add.make_args(total(varying)))
        else:
            sums.append(shared * Total(varying))
    return sp.Add(*sums)


def _plain_factors(product: sp.Expr) -> list[sp.Expr]:
    """2μ − 2x as −2 and x − μ, so that equal sums look equal."""
    factors = []
    for factor in sp.Mul.make_args(product):
        base, power = factor.as_base_exp()
        if base.is_Add and power.is_Integer:
            data = {
                t.as_coeff_Mul()[0]
                for t in base.args
                if split_varying(t)[0].is_Rational and varies(t)
            }
            number = abs(min(data)) if len(data) == 1 else base.primitive()[0]
            if data and max(data) < 0 and not base.as_coeff_Add()[0]:
                number = -number
            base = sp.Add(*(term / number for term in base.args))
            factors += [number**power, base**power]
        else:
            factors.append(factor)
    return factors


def substitute(expr: sp.Basic, values: dict[sp.Expr, sp.Expr]) -> sp.Basic:
    """Replace subexpressions, and tidy the sums that this changes."""
    if expr in values:
        return values[expr]
    args = tuple(substitute(arg, values) for arg in expr.args)
    if args == expr.args:
        return expr
    if isinstance(expr, Total):
        return total(args[0])
    if isinstance(expr, sp.Max | sp.Min):
        return extreme(expr.func, args)
    return expr.func(*args)


def extreme(kind: type, values: Any) -> sp.Expr:
    """Max or Min, without SymPy's slow attempts to compare formulas."""
    distinct = list(dict.fromkeys(values))
    if len(distinct) == 1 or all(v.is_number for v in distinct):
        return kind(*distinct)
    return kind(*distinct, evaluate=False)


def lowest(expr: sp.Expr) -> sp.Expr:
    """The least value over rows, with what they share taken out: min(θ − x) is θ − max x."""
    varying, shared = sp.sift(sp.Add.make_args(expr), varies, binary=True)
    weight, term = sp.Add(*varying).as_content_primitive()
    if not varying:
        return expr
    if term.could_extract_minus_sign():
        return sp.Add(*shared) - weight * Highest(-term)
    return sp.Add(*shared) + weight * Lowest(term)


def outer_reductions(expr: sp.Basic) -> list[Reduction]:
    """The reductions that are not inside another, in order of appearance."""
    if isinstance(expr, Reduction):
        return [expr]
    return list(dict.fromkeys(r for arg in expr.args for r in outer_reductions(arg)))


@lru_cache(maxsize=20_000)
def size_of(expr: sp.Basic) -> int:
    """The number of nodes: the measure by which work is bounded and forms are compared."""
    return 1 + sum(map(size_of, expr.args))


class Opaque(sp.Expr):
    """A function of many scalars that the solver leaves whole, and the compiler knows."""

    is_commutative = True
    is_real = True
    is_number = False


class Dot(Opaque):
    """Dot(coefficients, covariates) is their inner product."""

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        pairs = dict(zip(*self.args, strict=True))
        return (pairs | {z: b for b, z in pairs.items()}).get(symbol, sp.S.Zero)

    def written_out(self) -> sp.Expr:
        return sp.Add(*(b * z for b, z in zip(*self.args, strict=True)))


class Determinant(Opaque):
    """Of the positive-definite matrix whose upper triangle is the argument."""

    is_positive = True


class InverseEntry(Opaque):
    """InverseEntry(upper triangle, i, j), for a positive-definite matrix."""


class Across(Reduction):
    """The sum over the components of a vector, where Total is over rows."""

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return Across(self.term.diff(symbol)) if self.has(symbol) else sp.S.Zero
