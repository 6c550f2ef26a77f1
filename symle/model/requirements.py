"""What a density needs of its symbols in order to make sense: σ > 0, 0 ≤ p ≤ 1, x ≥ 0."""

from collections.abc import Iterator

import sympy as sp

from ..algebra.facts import SPECIAL_FUNCTIONS, Facts
from ..algebra.nodes import varies
from ..algebra.rational import factored
from ..algebra.spans import NONNEGATIVE
from .conditions import Margin

POSITIVE_ARGUMENTS = (sp.gamma, sp.beta, sp.loggamma, sp.log)


def requirements(density: sp.Expr, facts: Facts, whole: set[sp.Symbol]) -> list[Margin]:
    """Margins without which the density is negative, complex or undefined."""
    # Parities and the signs of binomials need to know which symbols are integers.
    integers = {s: type(s)(s.name, integer=True) for s in sp.ordered(whole)}
    facts = Facts(
        {integers.get(s, s): span for s, span in facts.spans.items()},
        ((e.xreplace(integers), span) for e, span in facts.inequalities.items()),
    )
    # B(a, b) times a regularised integral is a plain one, which needs less of a and b.
    density = density.xreplace(integers).replace(
        sp.betainc_regularized, lambda a, b, *ends: sp.betainc(a, b, *ends) / sp.beta(a, b)
    )
    found = [*_domain(density, facts), *_nonnegative(density, True, facts)]
    found += [Margin(c.args[0] - c.args[1]) for c in _find_count_binomials(density, facts)]
    originals = {integer: s for s, integer in integers.items()}
    found = [Margin(m.value.xreplace(originals), m.strict) for m in found]
    return list(dict.fromkeys(m for m in found if m.value.free_symbols))


def _find_count_binomials(density: sp.Expr, facts: Facts) -> Iterator[sp.binomial]:
    """The factors C(n, k) that need k ≤ n, as n is a count: x + r − 1 over x is not one.

    Nor is a real n beside an alternating factor, as in (−1)ˣ⁺¹·C(a, x).
    """
    powers = (f for f in sp.Mul.make_args(density) if f.is_Pow and not f.exp.is_Integer)
    is_alternating = any(facts.span(power.base).nonpositive for power in powers)
    for factor in sp.Mul.make_args(density):
        if isinstance(binomial := factor.as_base_exp()[0], sp.binomial):
            top = binomial.args[0]
            is_count = all(s.is_integer for s in top.free_symbols)
            is_count |= top.is_Atom and not is_alternating
            if is_count and not facts.span(top).negative:
                yield binomial


def add_row_premises(facts: Facts, density: sp.Expr) -> Facts:
    """`facts`, with the requirements that they omit: those that join rows to parameters.

    Γ has positive arguments, a factor μˣ whose x can be odd has μ ≥ 0, and a binomial of counts is
    not negative. The log-density is expanded under these premises, and is NaN where one fails in a
    term that is not multiplied by 0.
    """
    values = [arg for f in density.atoms(sp.gamma, sp.beta) for arg in f.args]
    values += [f.args[0] + 1 for f in density.atoms(sp.factorial)]
    pending = [density]
    while pending:
        for factor in sp.Mul.make_args(pending.pop()):
            base, exponent = factor.as_base_exp()
            if isinstance(base, sp.Piecewise):
                pending += [value for value, _ in base.args]
            if factor.is_Pow and not (exponent.is_Integer or exponent.is_even):
                # Any other power is split without a premise, which other rows might not meet.
                values += [base] if exponent.is_integer else []
                pending += [base]
    values = [*filter(varies, values), *_find_count_binomials(density, facts)]
    premises = [(v, NONNEGATIVE) for v in values if not facts.span(v).direction]
    return facts.given(*premises) if premises else facts


def counted(density: sp.Expr) -> set[sp.Symbol]:
    """The symbols that are counts: those under a factorial, or chosen in a binomial."""
    args = [f.args[-1] for f in density.atoms(sp.factorial, sp.binomial)]
    return {arg for arg in args if arg.is_Symbol}


def _needs_nonnegative_base(power: sp.Pow, facts: Facts) -> bool:
    """False for u²ᵏ, and for an alternating factor such as (p − 1)ᵏ with p ≤ 1."""
    base, exponent = power.args
    if exponent.is_Integer or exponent.is_even:
        return False
    return not (exponent.is_integer and facts.span(base).nonpositive)


def _domain(
    expr: sp.Expr, facts: Facts, always: bool = True, in_sum: bool = False
) -> Iterator[Margin]:
    """`always` is false where the expression counts in some rows only.

    `in_sum` allows a row at a pole, as the sum may have a reciprocal: 1/(1 + (c/z)ʰ) at z = 0.
    """
    if isinstance(expr, sp.Piecewise):
        for value, _ in expr.args:
            yield from _domain(value, facts, False, in_sum)
        return
    if isinstance(expr, sp.Integral):
        yield from (
            m for m in _domain(expr.function, facts, always) if not m.value.has(*expr.variables)
        )
        return
    needs: list[Margin] = []
    if isinstance(expr, POSITIVE_ARGUMENTS):
        # An argument of Γ that the ranges make negative is meant to be.
        args = [a for a in expr.args if expr.func is sp.log or not facts.span(a).nonpositive]
        needs = [m for arg in args for m in _nonnegative(arg, True, facts)]
    elif isinstance(expr, sp.factorial) and not facts.span(expr.args[0]).negative:
        needs = [Margin(expr.args[0])]
    elif isinstance(expr, sp.betainc):
        shapes = zip(expr.args[:2], expr.args[2:], (0, 1), strict=True)
        needs = [m for a, end, pole in shapes if end == pole for m in _nonnegative(a, True, facts)]
    elif isinstance(expr, sp.binomial):
        needs = [Margin(expr.args[1])]
    elif expr.is_Pow and _needs_nonnegative_base(expr, facts):
        needs = list(_nonnegative(expr.base, bool(expr.exp.is_negative), facts))
    if in_sum and (expr.is_Pow or expr.func is sp.log):
        needs = [Margin(m.value, m.strict and not varies(m.value)) for m in needs]
    yield from (m for m in needs if always or not varies(m.value))
    switched = expr.is_Pow and varies(expr.exp)
    for arg in expr.args:
        if isinstance(arg, sp.Expr):
            in_all_rows = always and not (switched and arg is expr.base)
            yield from _domain(arg, facts, in_all_rows, in_sum or expr.is_Add)


def _nonnegative(expr: sp.Expr, strict: bool, facts: Facts) -> Iterator[Margin]:
    """Read a product factor by factor, as its author means it."""
    if isinstance(expr, sp.Piecewise):
        for value, _ in expr.args:
            yield from (m for m in _nonnegative(value, False, facts) if not varies(m.value))
        return
    number, product = expr.as_coeff_Mul()
    unsigned, is_sign_known = [], True
    for factor in sp.Mul.make_args(product):
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        if not exponent.is_Integer:
            if _needs_nonnegative_base(factor, facts):
                inner = _nonnegative(base, strict and not varies(exponent), facts)
                yield from (m for m in inner if not (varies(exponent) and varies(m.value)))
        elif exponent.is_odd and (isinstance(base, sp.Piecewise) or _is_mixture(base)):
            for term in sp.Add.make_args(base):
                yield from (m for m in _nonnegative(term, False, facts) if not varies(m.value))
        elif exponent.is_odd and facts.span(base).nonpositive:
            number = -number
        elif isinstance(base, (*SPECIAL_FUNCTIONS, sp.betainc)):
            # As a normalising constant, ζ(s) stands for its series, which converges for s > 1.
            if isinstance(base, sp.zeta) and not facts.span(base).nonnegative:
                yield Margin(base.args[0] - 1, True)
            if exponent.is_odd and not facts.span(base).nonnegative:
                is_sign_known &= not facts.span(base.args[0]).nonpositive
        elif exponent.is_odd and not facts.span(base).nonnegative:
            unsigned.append(Margin(base, exponent < 0 or (strict and not varies(base))))
    if not is_sign_known:
        return
    if number > 0:
        for margin in (m for m in unsigned if not _may_flip_together(m, unsigned)):
            yield from _split(margin)
    elif len(unsigned) == 1:
        yield from _split(Margin(-unsigned[0].value, unsigned[0].strict))


def _may_flip_together(margin: Margin, factors: list[Margin]) -> bool:
    """λ/(1 − e^(−λT)) is positive for either sign of λ, though neither factor is."""
    shared = {s for s in margin.value.free_symbols if not varies(s)}
    partners = [m.value for m in factors if m.value.has(*shared)]
    return len(partners) > 1 and not all(value.is_polynomial() for value in partners)


def _split(margin: Margin) -> Iterator[Margin]:
    """1 − ρ² ≥ 0 is 1 − ρ ≥ 0 and 1 + ρ ≥ 0."""
    value, strict = margin.value, bool(margin.strict)
    if len(value.free_symbols) == 1 and value.is_Add:
        (symbol,) = value.free_symbols
        poly = value.as_poly(symbol) if factored(value).is_Mul else None
        if poly is not None and poly.degree() == 2 and poly.LC() < 0:
            low, high = sorted(poly.all_roots())
            yield from (Margin(symbol - low, strict), Margin(high - symbol, strict))
            return
    yield Margin(value, strict)


def _is_mixture(expr: sp.Expr) -> bool:
    """A sum of weighted densities, as opposed to a polynomial or a difference."""
    return expr.is_Add and all(
        not term.could_extract_minus_sign()
        and varies(term)
        and any(
            f.func is sp.exp or (f.is_Pow and not f.exp.is_Integer) or f.as_base_exp()[1] < 0
            for f in sp.Mul.make_args(term)
            if varies(f)
        )
        for term in expr.args
    )
