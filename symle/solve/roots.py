"""The point where a score turns from positive to negative.

Such a root is the maximum if the score changes sign nowhere else in the range. For a line or a
parabola that follows from its signs at the two ends, which are proved or become conditions.
"""

import math
from dataclasses import dataclass, replace

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import extreme
from ..algebra.rational import Frozen, affordable, expanded, factored, linear_in, simplest
from ..model.conditions import Margin
from .limits import End, Limits
from .problem import isolate


@dataclass(frozen=True)
class Turn:
    root: sp.Expr
    equation: sp.Expr  # it has the sign of the score
    kernel: sp.Expr  # what the equation is a polynomial in
    degree: int  # 1 or 2; 3 stands for Lambert's W
    conditions: tuple[Margin, ...] = ()
    may_pass: tuple[int, ...] = ()  # the sides on which the root may lie outside the range
    proved: bool = True


def polynomial_in_kernel(
    expr: sp.Expr, p: sp.Symbol, facts: Facts
) -> tuple[sp.Expr, list[sp.Expr]] | None:
    """(g(p), coefficients from the highest power down), for a g that is monotone."""
    frozen = Frozen(expr)
    kernels = [s for s, atom in frozen.atoms.items() if atom.has(p) and frozen.exprs[0].has(s)]
    if len(kernels) != 1 or not affordable(frozen.exprs[0]):
        return None
    poly = frozen.exprs[0].as_poly(kernels[0])
    if poly is None or poly.degree() < 1:
        return None
    kernel, stride = frozen.atoms[kernels[0]], math.gcd(*(m[0] for m in poly.monoms()))
    if not facts.span(kernel).direction and stride % 2 == 0:
        stride = 1
    return kernel**stride, [frozen.thaw(c) for c in poly.all_coeffs()[::stride]]


def turning_point(
    equation: sp.Expr, p: sp.Symbol, limits: Limits, poles: list[sp.Expr], facts: Facts
) -> Turn | None:
    """`poles` are where the score is infinite: ℓ keeps the maximum away from those by itself."""
    found = polynomial_in_kernel(equation, p, facts)
    if found is None:
        return _lambert(equation, p, limits, facts)
    kernel, coefficients = found
    rising = facts.span(factored(kernel.diff(p))).direction
    if not rising or len(coefficients) > 3:
        return None
    coefficients = [rising * c for c in coefficients]
    conditions, may_pass = [], []
    for side in (-1, 1):
        end = limits.range_end(side)
        beyond = [
            q
            for q in dict.fromkeys([*poles, sp.S.Zero, side * sp.oo])
            if facts.span(side * (q - end.value)).nonnegative or q == side * sp.oo
        ]
        own, *further = (
            _inward(coefficients, kernel.subs(p, q), side * rising) for q in [end.value, *beyond]
        )
        if own is None:
            return None
        if end.is_open or end.value in poles:
            if facts.span(own).nonpositive:
                return None
            conditions.append(Margin(own, end.is_open))
        elif not facts.span(own).nonnegative:
            # The root may lie past this end. One sign change must be shown on a wider stretch.
            proofs = [m for m in further if m is not None and facts.span(m).nonnegative]
            falls = len(coefficients) == 2 and facts.span(coefficients[0]).nonpositive
            proofs += [-coefficients[0]] * falls
            at_poles = [
                m for q, m in zip(beyond, further, strict=True) if q in poles and m is not None
            ]
            if not proofs and (not at_poles or facts.span(at_poles[0]).nonpositive):
                return None
            conditions += [] if proofs else [Margin(at_poles[0])]
            may_pass.append(side)
    if len(coefficients) == 2:
        root = factored(-coefficients[1] / coefficients[0])
        conditions.append(Margin(-coefficients[0], True))
    else:
        a, b, c = coefficients
        root = _falling_root(a, b, c, facts)
        conditions.append(Margin(coefficients[0] ** 2, True))
    if may_pass and kernel != p and kernel.func is not sp.log and not facts.span(root).nonnegative:
        # Past a closed end, the inverse of a power or an exponential may be undefined.
        for side in may_pass:
            end = kernel.subs(p, limits.range_end(side).value)
            root = extreme(sp.Min if side * rising > 0 else sp.Max, [root, end])
        may_pass = []
    value = isolate(kernel, p, root, facts)
    if value is None:
        return None
    return Turn(value, equation, kernel, len(coefficients) - 1, tuple(conditions), tuple(may_pass))


def _inward(coefficients: list[sp.Expr], t: sp.Expr, side: int) -> sp.Expr | None:
    """An expression that is positive if the polynomial, at t, points back into the range."""
    if t.is_infinite:
        return -side * side ** (len(coefficients) - 1) * coefficients[0]
    if t.has(sp.nan, sp.zoo, sp.oo, -sp.oo) or t.is_real is False:
        return None
    return expanded(-side * sp.Add(*(c * t**k for k, c in enumerate(reversed(coefficients)))))


def square_root(expr: sp.Expr, facts: Facts) -> sp.Expr:
    """With the squares of positive factors taken outside."""
    outside, inside = [], []
    for factor in sp.Mul.make_args(factored(expr)):
        base, power = factor.as_base_exp()
        if power.is_even and facts.span(base).nonnegative:
            outside.append(base ** (power // 2))
        elif factor.is_Rational:
            whole, rest = sp.sqrt(abs(factor)).as_coeff_Mul()
            outside.append(whole)
            inside.append(sp.sign(factor) * rest**2)
        else:
            inside.append(factor)
    return sp.Mul(*outside) * sp.sqrt(
        expanded(sp.Mul(*inside)) if any(f.is_Add for f in inside) else sp.Mul(*inside)
    )


def _falling_root(a: sp.Expr, b: sp.Expr, c: sp.Expr, facts: Facts) -> sp.Expr:
    """Of the two roots of at² + bt + c, the one at which its slope is −√(b² − 4ac)."""
    return simplest((-b - square_root(b**2 - 4 * a * c, facts)) / (2 * a))


def _lambert(equation: sp.Expr, p: sp.Symbol, limits: Limits, facts: Facts) -> Turn | None:
    """(u + v·p)·exp(k·p) = w, in any spelling."""
    logs = [f for f in equation.atoms(sp.log) if f.has(p)]
    if len(logs) == 1 and (inner := linear_in(logs[0].args[0], p)) and inner[0].is_number:
        # With t for the logarithm, p is linear in exp(t).
        t, rising = sp.Dummy(p.name, real=True), int(sp.sign(inner[0]))
        back = (sp.exp(t) - inner[1]) / inner[0]
        reach = {
            rising * side: (inner[0] * e[0].value + inner[1], e[0].is_open)
            for side, e in limits.sides.items()
        }
        ends = {
            side: [End(sp.log(u) if u else -sp.oo, is_open)] for side, (u, is_open) in reach.items()
        }
        changed = expanded(rising * equation.xreplace({logs[0]: t}).xreplace({p: back}))
        turn = _lambert(changed, t, Limits(ends, ()), facts)
        return turn and replace(turn, root=back.subs(t, turn.root), equation=equation, kernel=p)
    frozen = Frozen(equation)
    kernels = {s: a for s, a in frozen.atoms.items() if a.has(p) and a != p}
    if len(kernels) != 1 or not all(limits.range_end(side).is_open for side in (-1, 1)):
        return None
    ((symbol, kernel),) = kernels.items()
    base, exponent = (
        kernel.as_base_exp()
        if kernel.is_Pow
        else (sp.E, kernel.args[0] if kernel.func is sp.exp else sp.S.Zero)
    )
    rate, line = linear_in(exponent, p), linear_in(frozen.exprs[0], symbol)
    if not rate or not line or base.has(p) or rate[1] != 0:
        return None
    k, (multiplier, constant) = rate[0] * sp.log(base), map(frozen.thaw, line)
    if constant.has(p) and not multiplier.has(p):
        k, multiplier, constant = -k, constant, multiplier
    if constant.has(p) or not (factor := linear_in(multiplier, p)):
        return None
    (v, u), w = factor, -constant
    if not (direction := facts.span(v).direction):
        return None
    # At a root the slope is v·exp(kp)·(1 + W), so it falls on the branch with W > −1 when v < 0.
    branch = sp.LambertW(
        simplest(k * w / v) * sp.exp(simplest(k * u / v)),
        0 if direction < 0 else -1,
        evaluate=False,
    )
    root = branch / k - simplest(u / v)
    conditions, proved = [], False
    for side in (-1, 1):
        end = limits.range_end(side).value
        if end.is_finite:
            at_end = expanded(((u + v * p) * sp.exp(k * p) - w).subs(p, end))
            # Where the other root is this very end, the score must start off inwards.
            conditions.append(
                Margin(-side * at_end if at_end != 0 else expanded(v + k * (u + v * end)), True)
            )
            proved = True
    # The function has one turn, so it has at most two roots, and one only if w·k/v > 0.
    return Turn(
        root, equation, p, 3, tuple(conditions), (), proved or facts.span(k * w / v).positive
    )
