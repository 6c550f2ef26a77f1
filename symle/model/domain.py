"""What keeps a density non-negative at every value that a row could have had, not only its own.

A Poisson mean must not be negative where the count is 0, and (1 + αx)/2 on [−1, 1] needs |α| ≤ 1
even if no x is near an end.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import varies
from ..algebra.rational import expanded, linear_in
from .conditions import Margin, margins_of


class Domain(NamedTuple):
    margins: list[Margin]  # free of the observed symbols
    has_unresolved_sign: bool  # some factor may still be negative on a part of the support


def find_domain(
    density: sp.Expr,
    observed: Sequence[sp.Symbol],
    params: Sequence[sp.Symbol],
    conditions: Sequence[sp.Basic],
    facts: Facts,
    integers: Collection[sp.Symbol],
) -> Domain:
    """`conditions` are the support's, beyond the ranges in `facts`."""
    margins = [m for c in conditions for m in margins_of(c) or ()]
    facts = facts.given(*(m.fact for m in margins))
    found, has_unresolved_sign = _require_decay(density, observed, params, conditions, facts), False
    # An even power, such as u²ˣ, has any base.
    counts = {s: sp.Dummy(integer=True) for s in integers}
    even_powers = [
        q for q in density.atoms(sp.Pow) if q.exp.has(*observed) and q.exp.xreplace(counts).is_even
    ]
    parts = _find_signed_parts(density.xreplace(dict.fromkeys(even_powers, sp.S.One)), observed)
    for value, is_everywhere in dict.fromkeys(parts):
        if not value.has(*params) or facts.span(value).nonnegative:
            continue
        if not value.has(*observed):
            found += [Margin(value)] if varies(value) else []
            continue
        others = [c for c in conditions if c.has(*value.free_symbols & set(observed))]
        ends = _evaluate_at_ends(value, observed, params, others, facts) if is_everywhere else None
        # A factor that must turn negative marks the end of the support, as θ − x does.
        is_only_factor = not (density / value).has(*observed)
        if (
            ends
            and is_only_factor
            and not all(math.isfinite(sum(facts.spans[x][:2])) for x in observed)
            and not others
        ):
            ends = None  # its integral is infinite, so the support has yet to be stated
        if ends is None or any(facts.span(end).nonpositive for end in ends if end != 0):
            has_unresolved_sign = True
        else:
            found += [Margin(end) for end in ends if not facts.span(end).nonnegative]
    return Domain(found, has_unresolved_sign)


def _require_decay(
    density: sp.Expr,
    observed: Sequence[sp.Symbol],
    params: Sequence[sp.Symbol],
    conditions: Sequence[sp.Basic],
    facts: Facts,
) -> list[Margin]:
    """exp(−c·Σ squares) has a finite mass on an unbounded support only for c > 0."""
    factors = [f for f in sp.Mul.make_args(density) if f.has(*observed)]
    is_unbounded = all(not math.isfinite(sum(facts.spans[x][:2])) for x in observed)
    if not is_unbounded or sp.Tuple(*conditions).has(*observed):
        return []
    if not all(f.func is sp.exp for f in factors):
        return []
    rates = set()
    for term in (t for f in factors for t in sp.Add.make_args(f.args[0]) if t.has(*observed)):
        rate, squares = term.as_independent(*observed, as_Add=False)
        is_square = (q.is_Pow and q.exp == 2 for q in sp.Add.make_args(squares))
        if not (all(is_square) and squares.is_polynomial(*observed)):
            return []
        rates.add(-rate.as_content_primitive()[1])
    if len(rates) != 1 or facts.span(rate := rates.pop()).direction or varies(rate):
        return []
    base, power = rate.as_base_exp()
    return [Margin(base, True)] if base in params and power.is_odd else []


def _find_signed_parts(
    expr: sp.Expr, observed: Sequence[sp.Symbol], is_everywhere: bool = True
) -> Iterator[tuple[sp.Expr, bool]]:
    """The parts of a density that must not be negative, and whether that is on all its support."""
    for factor in sp.Mul.make_args(expr):
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        if isinstance(factor, sp.Piecewise):
            symbols = set().union(*(pair.cond.free_symbols for pair in factor.args))
            if all(s in observed or not varies(s) for s in symbols):
                for pair in factor.args:
                    if not pair.expr.has(*observed):
                        yield pair.expr, True
                    yield from _find_signed_parts(pair.expr, observed, False)
        elif isinstance(factor, sp.exp):
            logs = sp.ordered(factor.atoms(sp.log)) if not factor.has(sp.Piecewise) else ()
            yield from ((f.args[0], True) for f in logs if not f.has(*observed))
        elif exponent.has(*observed):
            if not base.has(*observed):
                yield base, True
        elif base.is_Add and exponent.is_odd and base.has(*observed):
            if all(term.has(*observed) for term in base.args) and base.has(sp.exp, sp.factorial):
                for term in base.args:  # the components of a mixture
                    yield from _find_signed_parts(term, observed, False)
            elif exponent > 0 and not expr.as_coeff_Mul()[0].is_negative:
                yield base, is_everywhere


def _evaluate_at_ends(
    value: sp.Expr,
    observed: Sequence[sp.Symbol],
    params: Sequence[sp.Symbol],
    conditions: Sequence[sp.Basic],
    facts: Facts,
) -> list[sp.Expr] | None:
    """α + β·g(x) is least at an end of the range of g. At an infinite end, ±β stands for it."""
    parts: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(value if _has_one_term(value, observed) else expanded(value)):
        weight, part = term.as_independent(*observed, as_Add=False)
        parts[part] = parts.get(part, 0) + weight
    offset = parts.pop(sp.S.One, sp.S.Zero)
    if len(parts) != 1:
        return None
    ((g, slope),) = parts.items()
    if g.has(*params):
        return None
    extremes = _find_extremes(g, observed, conditions, facts)
    if extremes is None or all(extreme.is_infinite for extreme in extremes):
        return None
    return [sp.sign(e) * slope if e.is_infinite else expanded(offset + slope * e) for e in extremes]


def _has_one_term(value: sp.Expr, observed: Sequence[sp.Symbol]) -> bool:
    return sum(term.has(*observed) for term in sp.Add.make_args(value)) == 1


def _find_extremes(
    g: sp.Expr, observed: Sequence[sp.Symbol], conditions: Sequence[sp.Basic], facts: Facts
) -> list[sp.Expr] | None:
    """The infimum and the supremum of g on the support, where bounds on it are attained."""
    variables = [x for x in observed if g.has(x)]
    if conditions:
        return _find_symbolic_ends(g, conditions, facts) if g in observed else None
    if g.free_symbols != set(variables) or len(variables) > 3:
        return None
    values = [g]
    for x in variables:
        span = facts.spans[x]
        inner = [k * sp.pi / 2 for k in range(-2, 5) if span.contains(float(k * sp.pi / 2))]
        points = [*map(sp.nsimplify, span[:2]), *([] if x.is_integer else inner)]
        values = [value.subs(x, point) for value in values for point in points]
    numbers = [value for value in values if value.is_extended_real and value.is_comparable]
    attained = [
        next((v for v in numbers if float(v) == end or abs(float(v) - end) < 1e-12), None)
        for end in facts.span(g)[:2]
    ]
    return None if None in attained else attained


def _find_symbolic_ends(
    x: sp.Symbol, conditions: Sequence[sp.Basic], facts: Facts
) -> list[sp.Expr] | None:
    """The ends of x, where each condition is one bound on it that is tighter than its range."""
    ends, is_set = list(map(sp.nsimplify, facts.spans[x][:2])), [False, False]
    for condition in conditions:
        if (margins := margins_of(condition)) is None:
            return None
        for margin in margins:
            line = linear_in(margin.value, x)
            if not line or not line[0].is_number or is_set[side := int(bool(line[0] < 0))]:
                return None
            ends[side], is_set[side] = -line[1] / line[0], True
    return ends
