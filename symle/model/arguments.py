"""Checking the arguments of `Model`, in the user's own symbols."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.logic.boolalg import Boolean

from ..errors import ModelError
from .conditions import is_whole, membership

MAX_NODES = 20_000
MAX_DEPTH = 60
MAX_CHOICES = 10_000


@dataclass(frozen=True)
class Arguments:
    density: sp.Expr
    observed: tuple[sp.Symbol, ...]
    params: tuple[sp.Symbol, ...]
    ranges: Mapping[sp.Symbol, sp.Set]  # those that the user gave
    support: Boolean
    whole: bool  # the support was given as a set of integers
    covariates: tuple[sp.Symbol, ...]
    constraints: tuple[Boolean, ...]
    constants: tuple[sp.Symbol, ...]
    open_limits: bool = False  # the observed symbols are censoring limits, which may be infinite
    is_likelihood: bool = False  # the expression is taken as given, whatever its mass and sign
    has_natural_support: bool = False
    varying_mass: tuple[str, ...] = ()  # the parameters with which the mass of a count changes
    has_constant_mass: bool = False  # established, up to a factor free of the parameters


def check_arguments(
    density: Any, observed: Any, params: Any, support: Any, covariates: Any, constraints: Any
) -> Arguments:
    if not isinstance(density, sp.Expr):
        raise ModelError(f"the density must be a SymPy expression, not {type(density).__name__}")
    _check_size(density)
    observed, covariates = _symbols(observed, "observed"), _symbols(covariates, "covariates")
    ranges = dict(params) if isinstance(params, Mapping) else {}
    params = _symbols(params, "params")
    if not observed or not params:
        raise ModelError("a model needs at least one observed symbol and one parameter")
    ranges = {p: _range(p, values) for p, values in ranges.items() if values is not None}
    whole = isinstance(support, sp.Set) and (
        is_whole(support) or bool(support.is_subset(sp.Integers))
    )
    support = to_support_condition(support, observed)
    constraints = _constraints(constraints)

    declared = [*observed, *covariates, *params]
    used = density.free_symbols | support.free_symbols
    used |= set().union(*(values.free_symbols for values in ranges.values()))
    constrained = set().union(*(c.free_symbols for c in constraints))
    constants = tuple(sp.ordered((used | constrained) - set(declared)))
    _check_roles(declared, constants)
    tied = set().union(*(c.free_symbols for c in constraints if isinstance(c, sp.Eq)))
    for symbol in params:
        if symbol.is_prime or symbol.is_composite:
            raise ModelError(
                f"the parameter {symbol} is assumed to be prime or composite: give its range as "
                "a FiniteSet instead"
            )
        if symbol not in used | tied:
            raise ModelError(f"the parameter {symbol} is in neither the density nor the support")
    if not used & set(observed):
        names = ", ".join(map(str, observed))
        raise ModelError(f"the observed {names} is in neither the density nor the support")
    for constraint in constraints:
        if constraint.free_symbols & {*observed, *covariates}:
            raise ModelError(f"the constraint {constraint} holds data: give it as the support")
        if not constraint.free_symbols & set(params):
            raise ModelError(f"the constraint {constraint} holds no parameter")
    return Arguments(
        density, observed, params, ranges, support, whole, covariates, constraints, constants
    )


def _check_size(density: sp.Expr) -> None:
    level, count = [density], 0
    for _ in range(MAX_DEPTH):
        count += len(level)
        if count > MAX_NODES:
            raise ModelError(f"the density has more than {MAX_NODES:,} terms and operations")
        level = [arg for expr in level for arg in expr.args]
    if level:
        raise ModelError(f"the density is nested more than {MAX_DEPTH} deep")
    for function in density.atoms(AppliedUndef):
        raise ModelError(f"the density holds the undefined function {function.func}")
    for kind in (sp.Indexed, sp.MatrixSymbol, sp.Sum, sp.Product, sp.Derivative):
        if density.has(kind):
            raise ModelError(f"the density holds a SymPy {kind.__name__}: write it out in scalars")
    for integral in density.atoms(sp.Integral):
        if [len(limits) for limits in integral.limits] != [3] or integral.function.has(sp.Integral):
            raise ModelError("an integral in the density must be definite, and over one variable")
    if density.has(sp.I, sp.nan, sp.zoo):
        raise ModelError(f"the density is not a real number: {density}")


def listed(values: Any) -> tuple[Any, ...]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(values) if several else (values,)


def _symbols(values: Any, role: str) -> tuple[sp.Symbol, ...]:
    symbols = listed(values)
    for symbol in symbols:
        if not isinstance(symbol, sp.Symbol):
            raise ModelError(f"{role} must be SymPy symbols, and {symbol!r} is not one")
    return symbols


def _check_roles(declared: list[sp.Symbol], constants: tuple[sp.Symbol, ...]) -> None:
    for symbol, count in Counter(declared).items():
        if count > 1:
            raise ModelError(f"{symbol} is declared more than once: a symbol has one role")
    for name, count in Counter(s.name for s in (*declared, *constants)).items():
        if count > 1:
            raise ModelError(
                f"two different symbols are called {name}: "
                "SymPy tells symbols apart by their assumptions, so create it only once"
            )


def _range(param: sp.Symbol, values: Any) -> sp.Set:
    if values is sp.EmptySet:
        raise ModelError(f"the range of {param} is empty")
    if isinstance(values, sp.Range) and not is_whole(values) and values.is_finite_set:
        if values.size > MAX_CHOICES:
            raise ModelError(f"the range of {param} lists more than {MAX_CHOICES:,} values")
        values = sp.FiniteSet(*values)
    if isinstance(values, sp.FiniteSet) and all(v.is_number and v.is_real for v in values):
        return values
    if isinstance(values, sp.Interval) or (isinstance(values, sp.Set) and is_whole(values)):
        return values
    raise ModelError(
        f"the range of {param} must be an Interval, a FiniteSet of numbers, "
        f"or a set of integers such as Naturals, not {values!r}"
    )


def to_support_condition(support: Any, observed: tuple[sp.Symbol, ...]) -> Boolean:
    if support is None or support is True:
        return sp.true
    if isinstance(support, sp.Set):
        support = sp.And(*(membership(symbol, support) for symbol in observed))
    if support is False or support is sp.false:
        raise ModelError("the support is empty (write an equality as Eq(a, b), not with ==)")
    if not isinstance(support, Boolean) or support.is_Symbol:
        raise ModelError(f"the support must be a SymPy condition or set, not {support!r}")
    return support


def _constraints(constraints: Any) -> tuple[Boolean, ...]:
    parts: list[Boolean] = []
    for constraint in listed(constraints):
        if constraint is False or constraint is sp.false:
            raise ModelError("a constraint is false (write an equality as Eq(a, b), not with ==)")
        if constraint is not sp.true:
            parts.extend(
                sp.ordered(constraint.args) if isinstance(constraint, sp.And) else [constraint]
            )
    for part in parts:
        if not isinstance(part, sp.Eq | sp.Ge | sp.Gt | sp.Le | sp.Lt):
            raise ModelError(f"a constraint must be an equality or an inequality, not {part!r}")
    return tuple(parts)
