"""Incomplete gamma and beta functions between two limits, in forms that don't cancel.

Their derivatives by a shape are finite differences, which are too inexact to be subtracted, and
slow to compute with more digits.
"""

from typing import NamedTuple

import sympy as sp

from ..algebra.nodes import Indicator

# Of an interval, relative to the scale on which the integrand changes. The rule then errs by 1e-14.
MAX_NARROW_WIDTH = sp.Rational(1, 50)
GAUSS_NODES = (-sp.sqrt(15) / 5, sp.S.Zero, sp.sqrt(15) / 5)
GAUSS_WEIGHTS = (sp.Rational(5, 18), sp.Rational(4, 9), sp.Rational(5, 18))


class IncompleteBeta(sp.Function):
    """IncompleteBeta(a, b, x) is the integral from 0 to x."""


class BetaCdf(sp.Function):
    """The same over B(a, b), where a and b are positive."""


def subtract_limits(function: type, a: sp.Expr, b: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    """SymPy's incomplete beta function of two limits, by `function` of one."""
    if high == 1:
        return function(b, a, 1 - low)
    return function(a, b, high) - (function(a, b, low) if low != 0 else 0)


class IntervalForms(NamedTuple):
    """Other forms of F(q) − F(p), each with an indicator of where it is the better one."""

    is_narrow: sp.Expr
    narrow_logarithm: sp.Expr  # by quadrature
    is_far: sp.Expr
    complement: sp.Expr  # the same difference, of the functions' complements


def build_interval_forms(difference: sp.Expr) -> IntervalForms | None:
    kinds = (sp.lowergamma, sp.uppergamma, IncompleteBeta, BetaCdf)
    terms = sp.Add.make_args(difference)
    plus, minus = ([s * t for t in terms if isinstance(s * t, kinds)] for s in (1, -1))
    if not (len(terms) == 2 and len(plus) == len(minus) == 1):
        return None
    (first,), (second,) = plus, minus
    if first.func is not second.func or first.args[:-1] != second.args[:-1]:
        return None
    (a, *others, q), p = first.args, second.args[-1]
    if first.func is sp.uppergamma:
        p, q = q, p
        is_far, complement = [p >= 0, a > q], _subtract_values(sp.lowergamma, (a, q), (a, p))
    elif first.func is sp.lowergamma:
        is_far, complement = [a > 0, p > a], _subtract_values(sp.uppergamma, (a, p), (a, q))
    else:
        (b,) = others
        is_far = [a > 0, b > 0, p * (a + b) > a]
        complement = _subtract_values(first.func, (b, a, 1 - p), (b, a, 1 - q))
    is_narrow, logarithm = _integrate_narrow(first.func, a, others, p, q)
    return IntervalForms(is_narrow, logarithm, sp.Mul(*map(Indicator, is_far)), complement)


def _subtract_values(
    function: type, first: tuple[sp.Expr, ...], second: tuple[sp.Expr, ...]
) -> sp.Expr:
    return function(*first, evaluate=False) - function(*second, evaluate=False)


def _integrate_narrow(
    function: type, a: sp.Expr, others: list[sp.Expr], p: sp.Expr, q: sp.Expr
) -> tuple[sp.Expr, sp.Expr]:
    width, middle = sp.factor_terms(q - p), (p + q) / 2
    offsets = [node * width / 2 for node in GAUSS_NODES]
    if others:
        (b,) = others
        scale, steepness = p * (1 - q), abs(a - 1) + abs(b - 1) + 1
        level = (a - 1) * sp.log(middle) + (b - 1) * sp.log(1 - middle)
        level -= sp.log(sp.beta(a, b)) if function is BetaCdf else 0
        changes = [(b - 1) * sp.log(1 - offset / (1 - middle)) for offset in offsets]
    else:
        scale, steepness = p, abs(a - 1) + p + 1
        level, changes = (a - 1) * sp.log(middle) - middle, [-offset for offset in offsets]
    mean = sp.Add(
        *(
            weight * sp.exp(change + (a - 1) * sp.log(1 + offset / middle), evaluate=False)
            for weight, change, offset in zip(GAUSS_WEIGHTS, changes, offsets, strict=True)
        )
    )
    is_narrow = sp.Lt(abs(width) * steepness, MAX_NARROW_WIDTH * scale, evaluate=False)
    return Indicator(is_narrow), level + sp.log(width) + sp.log(mean)
