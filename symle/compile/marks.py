"""Marking the sums in a log-density that must be computed in one piece."""

from collections.abc import Collection
from functools import lru_cache

import sympy as sp

from ..algebra.facts import DEPTH, Facts
from ..algebra.nodes import Dot, Opaque, varies
from ..algebra.spans import Span


class Mark(sp.Expr):
    is_commutative = True
    is_real = True


class Predictor(Mark):
    """Σ θⱼzⱼ."""


class Difference(Mark):
    """x − μ, and the like."""


class MarkedFacts(Facts):
    """Facts that apply to marked expressions too."""

    def span(self, expr: sp.Expr, depth: int = DEPTH) -> Span:
        return super().span(_remove_marks(expr), depth)


@lru_cache(maxsize=5_000)
def _remove_marks(expr: sp.Basic) -> sp.Basic:
    args = tuple(map(_remove_marks, expr.args))
    return args[0] if isinstance(expr, Mark) else expr if args == expr.args else expr.func(*args)


def marked(expr: sp.Basic, params: Collection[sp.Symbol], outermost: bool = True) -> sp.Basic:
    if not expr.args or isinstance(expr, sp.Integral) or not expr.has(*params):
        return expr
    if isinstance(expr, Opaque):
        return Predictor(expr) if isinstance(expr, Dot) else expr
    if not (expr.is_Add and varies(expr)):
        return expr.func(*(marked(arg, params, False) for arg in expr.args))
    linear, others = sp.sift(expr.args, lambda t: _is_linear(t, params), binary=True)
    if len(linear) > 1 and len(used := sp.Tuple(*linear).free_symbols & set(params)) == 1:
        (p,) = used  # θ·x − θ would cancel, and θ·(x − 1) does not
        linear = [p * sp.Add(*(term / p for term in linear))]
        expr = sp.Add(*linear, *others)
        if not others:
            return expr
    if len(linear) > 1 and any(map(varies, linear)):
        leading = min(linear, key=lambda t: sp.default_sort_key(t.as_coeff_Mul()[1]))
        scale = leading.as_coeff_Mul()[0]
        predictor = scale * Predictor(sp.Add(*(term / scale for term in linear)))
        return sp.Add(predictor, *(marked(term, params, False) for term in others))
    if linear and not outermost and not any(term.has(*params) for term in others):
        return Difference(expr)
    return sp.Add(*(marked(term, params, False) for term in expr.args))


def _is_linear(term: sp.Expr, params: Collection[sp.Symbol]) -> bool:
    return term.as_independent(*params, as_Add=False)[1] in params
