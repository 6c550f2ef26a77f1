"""Writing an expression over rows as Σ coefficient(θ) × term(row)."""

from collections.abc import Collection

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import Total, split_varying, substitute, total, varies
from ..algebra.rational import expanded
from .logs import log_of

MAX_PARTS = 64
Parts = dict[sp.Expr, sp.Expr]


class _Entangled(Exception):
    """The unknowns can't be taken out of the sum."""


def separate(expr: sp.Expr, unknowns: Collection[sp.Symbol], facts: Facts) -> sp.Expr | None:
    """The same expression with no unknown inside a sum, or None if there is none.

    What is free of the unknowns stays as written, so Σ(y − ȳ − b(z − z̄))² keeps its centres.
    """
    try:
        return _outside(expr, unknowns, facts)
    except _Entangled:
        return None


def _outside(expr: sp.Expr, unknowns: Collection[sp.Symbol], facts: Facts) -> sp.Expr:
    holding = [t for t in expr.atoms(Total) if t.has(*unknowns)]
    if any(t.has(*unknowns) for outer in holding for t in outer.term.atoms(Total)):
        raise _Entangled
    sums = {
        t: sp.Add(*(key * total(part) for key, part in _parts(t.term, unknowns, facts).items()))
        for t in holding
    }
    return substitute(expr, sums)


def _parts(expr: sp.Expr, unknowns: Collection[sp.Symbol], facts: Facts) -> Parts:
    """{c: t} with expr = Σ c·t, where no c varies by row and no t holds an unknown."""
    if not expr.has(*unknowns):
        return {sp.S.One: expr}
    if not varies(expr) and not (expr.is_Add or expr.is_Mul):
        return {expr: sp.S.One}
    if expr.is_Add:
        merged: Parts = {}
        for arg in expr.args:
            for key, part in _parts(arg, unknowns, facts).items():
                merged[key] = merged.get(key, 0) + part
        return merged
    if expr.is_Mul:
        return _product([_parts(arg, unknowns, facts) for arg in expr.args])
    if expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= 4:
        return _product([_parts(expr.base, unknowns, facts)] * int(expr.exp))
    if isinstance(expr, sp.Abs) or (expr.is_Pow and not expr.exp.has(*unknowns)):
        return _power(expr, unknowns, facts)
    if isinstance(expr, sp.log):
        pieces = log_of(expr.args[0], facts)
        if pieces != expr:
            return _parts(pieces, unknowns, facts)
    if isinstance(expr, sp.exp | sp.cos | sp.sin):
        parts = _parts(expr.args[0], unknowns, facts)
        row = parts.pop(sp.S.One, sp.S.Zero)
        shift = sp.Add(*(key * part for key, part in parts.items()))
        if not varies(shift):
            if isinstance(expr, sp.exp):
                return {sp.exp(shift): sp.exp(row)}
            if isinstance(expr, sp.cos):
                return {sp.cos(shift): sp.cos(row), sp.sin(shift): -sp.sin(row)}
            return {sp.cos(shift): sp.sin(row), sp.sin(shift): sp.cos(row)}
    raise _Entangled


def _power(expr: sp.Expr, unknowns: Collection[sp.Symbol], facts: Facts) -> Parts:
    """(c·t)ᵏ = cᵏ·tᵏ and |c·t| = c·|t|, for a positive c."""
    parts = _parts(expr.args[0], unknowns, facts)
    if len(parts) == 1 and not any(map(varies, expr.args[1:])):
        ((key, part),) = parts.items()
        if facts.span(key).nonnegative or (expr.is_Pow and expr.exp.is_Integer):
            return {expr.func(key, *expr.args[1:]): expr.func(part, *expr.args[1:])}
    raise _Entangled


def _product(factors: list[Parts]) -> Parts:
    result: Parts = {sp.S.One: sp.S.One}
    for factor in factors:
        merged: Parts = {}
        for key, part in result.items():
            for other_key, other in factor.items():
                merged[key * other_key] = merged.get(key * other_key, 0) + part * other
        result = merged
        if len(result) > MAX_PARTS:
            raise _Entangled
    return result


def collected(log_density: sp.Expr, params: Collection[sp.Symbol], facts: Facts) -> sp.Expr:
    """The sum over rows of a log-density, with like terms gathered: log λ · Σx, not Σ x log λ."""
    weights: dict[tuple[sp.Expr, sp.Expr], sp.Expr] = {}
    for term in _terms(log_density, params, facts):
        shared, varying = split_varying(term)
        free, coefficient = shared.as_independent(*params, as_Add=False)
        data, mixed = varying.as_independent(*params, as_Add=False)
        weights[coefficient, mixed] = weights.get((coefficient, mixed), 0) + free * data
    sums = []
    for (coefficient, mixed), weight in weights.items():
        number, weight = sp.S.One, _gathered(weight, facts)
        if weight.is_Add and mixed != 1:
            number, weight = weight.primitive()
            if facts.span(weight).nonpositive:
                number, weight = -number, -weight
        sums.append(number * coefficient * total(weight * mixed))
    return sp.Add(*sums)


def _gathered(weight: sp.Expr, facts: Facts) -> sp.Expr:
    """Let the weights of one term cancel, as in y + (1 − y) or g·g − g."""
    flat = expanded(weight).replace(
        lambda e: e.is_Pow and e.exp.is_positive and facts.is_binary(e.base), lambda e: e.base
    )
    return flat if len(sp.Add.make_args(flat)) < len(sp.Add.make_args(weight)) else weight


def _terms(expr: sp.Expr, params: Collection[sp.Symbol], facts: Facts) -> list[sp.Expr]:
    """Multiply out the sums that mix parameters with rows, and split by a 0/1 variable."""
    if expr.is_Add:
        return [term for arg in expr.args for term in _terms(arg, params, facts)]
    factors = sp.Mul.make_args(expr)
    holding = [f for f in factors if f.has(*params)]
    mixed = [f for f in holding if varies(f)]
    if len(mixed or holding) == 1:
        (factor,) = mixed or holding
        if factor.is_Add and (mixed or factor.has(sp.log)):
            rest = sp.Mul(*(f for f in factors if f is not factor))
            return [term for arg in factor.args for term in _terms(rest * arg, params, facts)]
    switches = {s for f in mixed for s in _switches(f, params)}
    if len(switches) == 1 and all(map(facts.is_binary, switches)):
        (switch,) = switches
        sides = [(1 - switch, expr.subs(switch, 0)), (switch, expr.subs(switch, 1))]
        if not any(side.has(sp.zoo, sp.nan) for _, side in sides):
            return [w * term for w, side in sides for term in _terms(side, params, facts)]
    return [expr]


def _switches(expr: sp.Expr, params: Collection[sp.Symbol]) -> set[sp.Symbol]:
    """The columns that multiply a parameter in a sum, as g does in α + βg."""
    found = {
        s for q in expr.atoms(sp.Pow) if q.base in params for s in q.exp.free_symbols if varies(s)
    }
    for inner in (*expr.atoms(sp.Add), *(e.args[0] for e in expr.atoms(sp.exp))):
        for term in sp.Add.make_args(inner):
            data, rest = term.as_independent(*params, as_Add=False)
            if rest != 1 and not varies(rest):
                found |= {s for s in data.free_symbols if varies(s)}
    return found
