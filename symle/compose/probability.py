"""The probability of an interval: in closed form where a substitution shows one, else an integral.

SymPy's `integrate` has no limit on its time, so a short table is tried instead. Each entry is
a density in u, for any monotone u(x) that the given density holds.
"""

from collections.abc import Callable, Iterator

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import size_of
from ..algebra.rational import expanded, factored, linear_in
from ..algebra.spans import POSITIVE
from ..form.logs import log_of
from ..solve.systems import solve_linear

MAX_SIZE = 300
# Ends of the support that are known only as where the substitution runs through all of (0, ∞).
FIRST, LAST = sp.Dummy("first"), sp.Dummy("last")
Antiderivative = Callable[[sp.Expr, sp.Expr], sp.Expr]  # the integral between two values of x


def integral(density: sp.Expr, x: sp.Symbol, low: sp.Expr, high: sp.Expr, facts: Facts) -> sp.Expr:
    found = closed_integral(density, x, low, high, facts)
    if found is None:
        t = sp.Dummy(x.name, **x.assumptions0)
        outside, inside = density.as_independent(x, as_Add=False)
        found = outside * sp.Integral(inside.xreplace({x: t}), (t, low, high))
    return found


def closed_integral(
    density: sp.Expr, x: sp.Symbol, low: sp.Expr, high: sp.Expr, facts: Facts
) -> sp.Expr | None:
    between = _antiderivative(density, x, facts) if size_of(density) <= MAX_SIZE else None
    try:
        result = between and _resolve_infinities(between(low, high), facts)
    except TypeError, ValueError:  # SymPy's comparisons refuse the NaN of an undefined limit
        return None
    if (
        result is None
        or any(q.base == 0 for q in result.atoms(sp.Pow))
        or result.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I, sp.AccumBounds, FIRST, LAST)
    ):
        return None
    return result


def _antiderivative(density: sp.Expr, x: sp.Symbol, facts: Facts) -> Antiderivative | None:
    outside, inside = density.as_independent(x, as_Add=False)
    if inside.is_polynomial(x):
        primitive = sp.Poly(inside, x).integrate().as_expr()
        return lambda a, b: outside * (primitive.subs(x, b) - primitive.subs(x, a))
    if inside.is_Add:
        terms = [_antiderivative(outside * term, x, facts) for term in inside.args]
        return (
            (lambda a, b: sp.Add(*(term(a, b) for term in terms if term))) if all(terms) else None
        )
    if extrema := [
        f for f in sp.ordered(inside.atoms(sp.Min, sp.Max)) if f.has(x) and len(f.args) == 2
    ]:
        (a, b), sign = extrema[0].args, 1 if extrema[0].func is sp.Max else -1
        if a.func is b.func is sp.exp:
            inner = sp.exp(extrema[0].func(a.exp, b.exp))
            return _antiderivative(density.xreplace({extrema[0]: inner}), x, facts)
        if line := linear_in(a - b, x):
            distance = (
                sp.Abs(x + line[1] / line[0], evaluate=False)
                * line[0]
                * facts.span(line[0]).direction
            )
            rewritten = density.xreplace({extrema[0]: (a + b + sign * distance) / 2})
            return _antiderivative(rewritten, x, facts) if distance != 0 else None
    if corners := [f for f in inside.atoms(sp.Abs) if linear_in(f.args[0], x)]:
        return _around_corner(density, x, corners[0], facts)
    log_density = log_of(density, facts)
    for u in _substitutions(inside, x):
        if (found := _by_substitution(log_density, x, u, facts)) is not None:
            return found
    rescaled = density.replace(lambda e: e.is_Pow and e.exp == -1, lambda e: _rescale(e, x, facts))
    rescaled = rescaled.replace(
        lambda e: e.func is sp.cosh and e.has(x),
        lambda e: sp.exp(e.args[0]) * (1 + sp.exp(-2 * e.args[0])) / 2,
    )
    return None if rescaled == density else _antiderivative(rescaled, x, facts)


def _rescale(reciprocal: sp.Expr, x: sp.Symbol, facts: Facts) -> sp.Expr:
    """1/(c + t) as 1/(c·(1 + t/c)), the form of the table's entries."""
    constant, term = reciprocal.base.as_independent(x, as_Add=True)
    if constant == 1 or term == 0 or not facts.span(constant).positive:
        return reciprocal
    return 1 / (constant * (1 + term / constant))


def _around_corner(
    density: sp.Expr, x: sp.Symbol, corner: sp.Abs, facts: Facts
) -> Antiderivative | None:
    slope, offset = linear_in(corner.args[0], x) or (0, 0)
    rising, root = facts.span(slope).direction, -offset / slope
    left, right = (
        _antiderivative(density.xreplace({corner: side * rising * corner.args[0]}), x, facts)
        for side in (-1, 1)
    )
    if not (rising and left and right):
        return None

    def from_root(end: sp.Expr) -> sp.Expr:
        if end.is_infinite:
            return (right if end > 0 else left)(root, end)
        return sp.Piecewise((left(root, end), end < root), (right(root, end), True))

    return lambda a, b: sp.piecewise_fold(from_root(b) - from_root(a))


def _substitutions(expr: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    parts = [-f.args[0] for f in expr.atoms(sp.exp)] + [p.base for p in expr.atoms(sp.Pow)]
    parts += [t for p in expr.atoms(sp.Pow) for t in sp.Add.make_args(p.base)]
    parts += [t for f in expr.atoms(sp.exp) for t in sp.Add.make_args(-f.args[0])]
    powers = [[f.as_base_exp() for f in sp.Mul.make_args(t)] for t in parts]
    squares = [t for t in powers if all(base is sp.E or power.is_even for base, power in t)]
    parts += [sp.Mul(*(base ** (power / 2) for base, power in t)) for t in squares]
    plain = (
        part.as_independent(x, as_Add=False)[1] if part.is_Mul and part.has(sp.Add) else part
        for part in parts
    )
    return iter(
        sorted({x, *(u for u in (*parts, *plain) if u.has(x))}, key=lambda u: (size_of(u), str(u)))
    )


def _by_substitution(
    log_density: sp.Expr, x: sp.Symbol, u: sp.Expr, facts: Facts
) -> Antiderivative | None:
    """Match log(f/|u′|) against c + a·g(u) + b·h(u), term by term in x."""
    known = facts.given((u, POSITIVE)) if u.is_Add and log_density.has(sp.log(u)) else facts
    slope = factored(u.diff(x)) if u.is_Add else u.diff(x)
    slope = slope.replace(lambda e: e.is_Add and expanded(e - u) == 0, lambda e: u)
    constant, varying = slope.as_independent(x, as_Add=False)
    if not (sign := known.span(varying).direction):
        return None
    rest = log_density - log_of(sign * varying, known)
    a, b = sp.Dummy(real=True), sp.Dummy(real=True)
    for g, h, table in _TABLE:
        if g is sp.log and not known.span(u).nonnegative:
            continue
        shapes = [log_of(f.args[0], known) if f.func is sp.log else f for f in (g(u), h(u))]
        groups: dict[sp.Expr, sp.Expr] = {}
        for term in sp.Add.make_args(expanded(rest - a * shapes[0] - b * shapes[1])):
            weight, part = term.as_independent(x, as_Add=False)
            groups[part] = groups.get(part, 0) + weight
        level = groups.pop(sp.S.One, sp.S.Zero)
        values = solve_linear(list(groups.values()), [a, b])
        if values is None or any(factored(e.xreplace(values)) != 0 for e in groups.values()):
            continue
        if (entry := table(values[a], values[b], facts)) is not None:
            scale = _exp(level.xreplace(values)) / (sign * constant)
            rising = sign * known.span(constant).direction
            whole = dict(
                zip(
                    (FIRST, LAST)[:: rising or 1],
                    (sp.S.Zero, sp.oo) if rising else (sp.nan,) * 2,
                    strict=True,
                )
            )
            return lambda *ends: _merged(
                scale, entry(*(whole[e] if e in whole else _at(u, x, e, facts) for e in ends))
            )
    return None


def _merged(scale: sp.Expr, value: sp.Expr) -> sp.Expr:
    product = scale * value
    exponentials = [f for f in sp.Mul.make_args(product) if f.func is sp.exp]
    if expanded(sp.Add(*(f.exp for f in exponentials))) == 0:  # SymPy keeps e^(a + b)·e⁻ᵃ·e⁻ᵇ
        product = sp.Mul(*(f for f in sp.Mul.make_args(product) if f.func is not sp.exp))
    number, rest = product.as_independent(sp.Function, sp.Add, as_Add=False)
    return sp.powsimp(factored(number)) * rest


def _exp(exponent: sp.Expr) -> sp.Expr:
    factors = []
    for term in sp.Add.make_args(expanded(exponent)):
        logs = [f for f in sp.Mul.make_args(term) if f.func is sp.log]
        factors.append(logs[0].args[0] ** (term / logs[0]) if len(logs) == 1 else sp.exp(term))
    return sp.Mul(*factors)


def _resolve_infinities(expr: sp.Expr, facts: Facts) -> sp.Expr:
    """c·∞ as ±∞, where the facts give the sign of c and SymPy's assumptions don't."""

    def resolve(product: sp.Expr) -> sp.Expr:
        infinity, rest = product.as_coeff_Mul()
        direction = facts.span(rest).direction
        return infinity * direction if direction else product

    return expr.replace(lambda e: e.is_Mul and e.args[0] in (sp.oo, -sp.oo), resolve)


def _at(u: sp.Expr, x: sp.Symbol, end: sp.Expr, facts: Facts) -> sp.Expr:
    """The limit of u at an end, from above if that is zero."""
    if end.is_infinite or end == 0:
        u = u.replace(
            lambda e: e.func is sp.log and e.has(x) and e.args[0].subs(x, end) == 0,
            lambda e: -sp.oo,
        )
    value = u.subs(x, end).replace(
        lambda e: e.is_Pow and e.base in (0, sp.oo) and facts.span(e.exp).direction,
        lambda e: e.base ** facts.span(e.exp).direction,
    )
    # SymPy keeps the terms beside ∞ that it can't show to be finite, such as 1/u.
    while (resolved := _resolve_infinities(_drop_finite_terms(value), facts)) != value:
        value = resolved
    return sp.oo if value is sp.zoo else value


def _drop_finite_terms(expr: sp.Expr) -> sp.Expr:
    def keep_infinite(total: sp.Expr) -> sp.Expr:
        terms = [t for t in total.args if t.has(sp.oo, -sp.oo)]
        is_infinite = len(terms) == 1 and terms[0].as_coeff_Mul()[0].is_infinite
        return terms[0] if is_infinite else total

    return expr.replace(lambda e: e.is_Add, keep_infinite)


def _gamma(a: sp.Expr, b: sp.Expr, facts: Facts) -> Antiderivative | None:
    """uᵃ·e^(bu)."""
    if b == 0:
        power = factored(a + 1)
        return (
            (lambda p, q: sp.log(q / p))
            if power == 0
            else lambda p, q: (_power(q, power, facts) - _power(p, power, facts)) / power
        )
    if a == 0:
        return lambda p, q: (sp.exp(b * q) - sp.exp(b * p)) / b
    if not facts.span(b).nonpositive:
        return None

    def between(p: sp.Expr, q: sp.Expr) -> sp.Expr:
        if 0 in (p, q) and sp.oo not in (p, q):
            value = sp.lowergamma(a + 1, -b * (p + q)) * (1 if p == 0 else -1)
        else:
            value = sp.Add(
                *(
                    s * (sp.gamma(a + 1) if e == 0 else sp.uppergamma(a + 1, -b * e))
                    for s, e in ((1, p), (-1, q))
                    if e is not sp.oo
                )
            )
        return value / (-b) ** (a + 1)

    return between


def _power(base: sp.Expr, exponent: sp.Expr, facts: Facts) -> sp.Expr:
    """At 0 or ∞ the power must vanish, or the integral would not exist."""
    diverges = facts.span(exponent).direction == (1 if base is sp.oo else -1)
    return (sp.oo if diverges else sp.S.Zero) if base in (0, sp.oo) else base**exponent


def _gauss(a: sp.Expr, b: sp.Expr, facts: Facts) -> Antiderivative | None:
    """exp(a·u² + b·u)."""
    if not facts.span(a).negative:
        return None
    root, centre = sp.sqrt(-a), factored(-b / (2 * a))

    def between(p: sp.Expr, q: sp.Expr) -> sp.Expr:
        p, q = (end if end.is_infinite else root * (end - centre) for end in (p, q))
        value = (
            sp.erfc(p)
            if q is sp.oo
            else sp.erfc(-q, evaluate=q.is_infinite)
            if p is -sp.oo
            else sp.erf(q) - sp.erf(p)
        )
        return sp.sqrt(sp.pi) * sp.exp(-a * centre**2) * value / (2 * root)

    return between


def _beta(a: sp.Expr, b: sp.Expr, facts: Facts) -> Antiderivative | None:
    """uᵃ·(1 − u)ᵇ."""
    whole = sp.beta(a + 1, b + 1)
    return lambda p, q: (
        whole if (p, q) == (0, 1) else whole * sp.betainc_regularized(a + 1, b + 1, p, q)
    )


def _arctangent(a: sp.Expr, b: sp.Expr, facts: Facts) -> Antiderivative | None:
    """1/(1 + u²)."""
    return (lambda p, q: sp.atan(q) - sp.atan(p)) if (a, b) == (-1, 0) else None


_TABLE = (
    (
        lambda u: u**2,
        lambda u: u,
        lambda a, b, facts: _gamma(a, b, facts) if a == 0 else _gauss(a, b, facts),
    ),
    (sp.log, lambda u: u, _gamma),
    (sp.log, lambda u: sp.log(1 - u), _beta),
    (lambda u: sp.log(1 + u**2), lambda u: u, _arctangent),
)
