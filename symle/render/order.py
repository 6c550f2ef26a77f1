"""The order in which a person writes terms and factors."""

from collections.abc import Collection
from typing import Any

import sympy as sp

from ..algebra.nodes import SIZE, Mean, Reduction, Selection, Total, varies
from ..solve.steps import Hat, Notation, RowProduct


def is_negative(term: sp.Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)


def terms_in_order(expr: sp.Expr, params: Collection[sp.Symbol], outermost: bool) -> list[sp.Expr]:
    """A log-likelihood runs from n to the data alone. Any other sum leads with a plus."""
    terms = sp.Add.make_args(expr)
    like_a_likelihood = (
        outermost and expr.has(Total) and any(t.has(*params) and not t.has(Hat) for t in terms)
    )
    if (
        like_a_likelihood
        and len(terms) == 2
        and not any(t.has(sp.log) for t in terms)
        and all(t.is_polynomial(*params) for t in terms)
    ):
        like_a_likelihood = False

    def key(term: sp.Expr) -> Any:
        rest = term.as_coeff_Mul()[1]
        tie = [i for i, p in enumerate(params) if rest.has(p)], sp.default_sort_key(rest)
        if like_a_likelihood:
            data, moving = term.has(Total), term.has(*params)
            place = (
                (1 if moving else 0)
                if not data
                else 2
                if moving or term.has(sp.Pow) or not term.has(sp.log)
                else 3
            )
            return place, is_negative(term), tie
        if term.is_number:
            leads = term == 1 and not all(t.is_Atom and not varies(t) for t in terms)
            return is_negative(term), 0 if leads else 9, tie
        place = (
            1
            if varies(term) and not term.has(*params)
            else 3
            if varies(term) or term.has(Reduction)
            else 2
        )
        return is_negative(term), place, tie

    return sorted(terms, key=key)


def factors_in_order(factors: list[sp.Expr], params: Collection[sp.Symbol]) -> list[sp.Expr]:
    """n, symbols, brackets, powers, functions, and last the sums over rows."""

    def key(factor: sp.Expr) -> Any:
        base, exponent = factor.as_base_exp() if factor.is_Pow else (factor, sp.S.One)
        place: float
        if isinstance(base, Total | RowProduct) or (
            base.is_Add and base.has(Total) and not varies(base)
        ):
            place = 8 if not base.is_Add else 4
        elif factor.is_number or base == SIZE:
            place = 0 if factor.is_number and not factor.has(sp.log) else 1 if base == SIZE else 6
        elif isinstance(base, sp.binomial | sp.factorial | sp.gamma):
            place = 1.5
        elif not exponent.is_Integer:
            place = 5 + 0.2 * base.is_Add + 0.1 * varies(base)
        elif base.is_Atom or isinstance(base, Notation | Mean | Selection):
            place = (
                3 if varies(base) or isinstance(base, Reduction) else 2 + 0.5 * base.has(*params)
            )
        else:
            place = 4 if base.is_Add else 7 if isinstance(base, sp.exp) else 6
        return place, sp.default_sort_key(factor)

    return sorted(factors, key=key)
