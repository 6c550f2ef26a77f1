"""One spelling for each kink, so that equal densities are solved alike."""

import itertools
from collections.abc import Sequence

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import extreme, varies
from ..algebra.rational import factored, linear_in
from .conditions import Margin, margins_of

LOWER, UPPER = 1, -1  # the sign of x in a bound's margin


def canonicalize_kinks(density: sp.Expr, facts: Facts) -> sp.Expr:
    if density.has(sp.sign):
        density = density.replace(lambda e: e.is_Mul and e.has(sp.sign), _merge_signs)
    if density.has(sp.Min, sp.Max):
        density = density.replace(lambda e: isinstance(e, sp.Min | sp.Max), _extract_exponential)
    if density.has(sp.Piecewise):
        relations = [r for r in density.atoms(sp.Ge, sp.Gt, sp.Le, sp.Lt) if varies(r)]
        density = density.xreplace({r: _clear_denominator(r, facts) for r in relations})
    return density


def _merge_signs(product: sp.Expr) -> sp.Expr:
    """sign(u)·u is |u|, for any multiple of u."""
    for sign in (f for f in product.args if f.func is sp.sign):
        for factor in product.args:
            if varies(factor) and not varies(ratio := factored(factor / sign.args[0])):
                return product / sign / factor * ratio * sp.Abs(sign.args[0])
    return product


def _extract_exponential(extremum: sp.Expr) -> sp.Expr:
    """min(eᵘ, eᵛ) is exp(min(u, v))."""
    if not extremum.has(sp.exp) or not all(
        arg.func is sp.exp or (arg.is_number and arg.is_positive) for arg in extremum.args
    ):
        return extremum
    exponents = [arg.args[0] if arg.func is sp.exp else sp.log(arg) for arg in extremum.args]
    return sp.exp(extreme(extremum.func, exponents))


def _clear_denominator(relation: sp.Rel, facts: Facts) -> sp.Basic:
    """x/s < 1 is x < s, for a positive s."""
    denominator = sp.denom(sp.together(relation.lhs - relation.rhs))
    if denominator.is_number or not facts.span(denominator).positive:
        return relation
    numerator = sp.numer(sp.together(relation.lhs - relation.rhs))
    varying, shared = sp.sift(sp.Add.make_args(numerator), varies, binary=True)
    return relation.func(sp.Add(*varying), -sp.Add(*shared))


def merge_consecutive_branches(
    density: sp.Expr, params: Sequence[sp.Symbol]
) -> tuple[sp.Expr, list[Margin]]:
    """Branches on a ≤ x < c and on c ≤ x ≤ b, as one support a ≤ x ≤ b with a switch at c.

    Also returns the order of the ends, a ≤ c ≤ b, which that takes for granted.
    """
    factors, ordering = list(sp.Mul.make_args(density)), []
    for index, factor in enumerate(factors):
        if isinstance(factor, sp.Piecewise) and (merged := _merge_branches(factor, params)):
            factors[index], margins = merged
            ordering += margins
    return sp.Mul(*factors), ordering


def _merge_branches(
    piecewise: sp.Piecewise, params: Sequence[sp.Symbol]
) -> tuple[sp.Expr, list[Margin]] | None:
    tests = sp.Tuple(*(pair.cond for pair in piecewise.args))
    columns = [s for s in tests.free_symbols if varies(s)]
    if len(columns) != 1 or not tests.has(*params) or piecewise.args[-1].args != (0, sp.true):
        return None
    (x,), points, pieces = columns, [], []
    start = sp.true
    ends: list[sp.Expr] = []
    for value, condition in (pair.args for pair in piecewise.args[:-1]):
        if condition.func is sp.Eq and value != 0:
            points.append((value, condition))
            continue
        sides = _solve_bounds(condition, x)
        if sides is None or UPPER not in sides or (value == 0 and (ends or LOWER in sides)):
            return None
        if LOWER in sides and not ends:
            start, ends = sides[LOWER][0], [sides[LOWER][1]]
        elif LOWER in sides and sides[LOWER][1] != ends[-1]:
            return None
        ends.append(sides[UPPER][1])
        if value == 0:
            start = ~sides[UPPER][0]
        else:
            pieces.append((value, sides[UPPER][0]))
    if len(pieces) < 2 or not all(any(c.has(end) for end in ends) for _, c in points):
        return None
    inner = sp.Piecewise(*points, *pieces[:-1], (pieces[-1][0], True))
    support = sp.Piecewise((1, start & pieces[-1][1]), (0, True))
    margins = [Margin(high - low) for low, high in itertools.pairwise(ends)]
    return inner * support, [m for m in margins if m.value.free_symbols]


def _solve_bounds(condition: sp.Basic, x: sp.Symbol) -> dict[int, tuple[sp.Basic, sp.Expr]] | None:
    """For each side, the relation that bounds x there and its end; None for any other condition."""
    sides: dict[int, tuple[sp.Basic, sp.Expr]] = {}
    for relation in sp.And.make_args(condition):
        margins = margins_of(relation) or []
        line = linear_in(margins[0].value, x) if len(margins) == 1 else None
        if not line or not line[0].is_number or (side := int(sp.sign(line[0]))) in sides:
            return None
        sides[side] = relation, -line[1] / line[0]
    return sides
