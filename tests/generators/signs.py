"""Random expressions whose proved ranges and expanded logarithms are compared with mpmath.

python tests/generators/signs.py --count 20000 --seed 1000
"""

import random

import mpmath
import sympy as sp
from parallel import run_cases
from reference import UndefinedError, evaluate

from symle.algebra.facts import Facts
from symle.algebra.spans import Span
from symle.form.logs import log_of
from symle.model.conditions import assumptions_for

POINT_COUNT = 6
ENDS = [
    -sp.oo,
    -40,
    -3,
    -2,
    -1,
    sp.Rational(-1, 3),
    0,
    0,
    0,
    sp.Rational(1, 10),
    1,
    1,
    2,
    9,
    800,
    sp.oo,
]
NUMBERS = [1, 1, 2, 3, -1, -1, -2, sp.S.Half, sp.Rational(-1, 3), 10, sp.Rational(1, 10**20)]
UNARY = [
    *(sp.exp, sp.log, sp.sqrt, sp.Abs, sp.erf, sp.erfc, sp.atan, sp.tanh, sp.sinh, sp.asinh),
    *(sp.cos, sp.cosh, sp.floor, sp.ceiling, sp.gamma, sp.gamma, sp.factorial, sp.zeta),
    lambda u: sp.polygamma(1, u),
    lambda u: u**2,
    lambda u: u**3,
    lambda u: 1 / u,
    lambda u: 1 - u,
]
BINARY = [
    *(sp.Add, sp.Mul) * 6,
    *(lambda u, v: u - v, lambda u, v: u / v) * 3,
    *(sp.Max, sp.Min, sp.beta, sp.binomial, sp.besseli, sp.besselk, sp.zeta),
    *(sp.lowergamma, sp.uppergamma),
    lambda u, v: sp.Piecewise((u, v > 0), (v, True)),
    lambda u, v: sp.sqrt(u**2 * v**2 + 1) - u * v,
    lambda u, v: sp.log(u) - sp.log(v),
]


def generate_ranges(rng: random.Random) -> dict[sp.Symbol, sp.Interval]:
    ranges = {}
    for name in "abk":
        low = high = 0
        while not high - low >= (2 if name == "k" else sp.S.Half):
            low, high = sorted(rng.sample(ENDS, 2))
        values = sp.Interval(low, high, *(name != "k" and rng.random() < 0.5 for _ in "lh"))
        ranges[sp.Symbol(name, **assumptions_for(values, name == "k"))] = values
    return ranges


def generate_expression(rng: random.Random, symbols: list[sp.Symbol], depth: int) -> sp.Expr:
    kind, k = rng.random(), symbols[-1]
    if not depth or kind < 0.1:
        return rng.choice(symbols) if rng.random() < 0.75 else sp.S(rng.choice(NUMBERS))
    u = generate_expression(rng, symbols, depth - 1)
    if u.is_number:
        u += rng.choice(symbols)
    if kind < 0.35:
        return rng.choice(UNARY)(u)
    if kind < 0.47:
        return u ** rng.choice([k, 2 * k, 2 * k + 1, -k, k / 2, symbols[0]])
    if kind < 0.49:
        t = sp.Dummy("t", real=True)
        integrand = rng.choice([t, t**2, -sp.exp(-t * t / 900), t - symbols[1]])
        return sp.Integral(integrand, (t, rng.choice([0, 1, symbols[1]]), symbols[0]))
    return rng.choice(BINARY)(u, generate_expression(rng, symbols, depth - 1))


def generate_value(rng: random.Random, symbol: sp.Symbol, values: sp.Interval) -> sp.Rational:
    while True:
        offset = sp.Rational(rng.randint(-4000, 4000), rng.choice([1001, 1001, 97, 10**7]))
        value = rng.choice([0, *values.boundary]) + (offset if rng.random() < 0.85 else 0)
        value = sp.floor(value) if symbol.is_integer else sp.S(value)
        if values.contains(value):
            return value


def has_negative_base(expr: sp.Expr, point: dict) -> bool:
    """A power whose exponent is not declared an integer is undefined there, by convention."""
    powers = (p for p in expr.atoms(sp.Pow) if not p.exp.is_integer)
    return any(evaluate(p.base, point) < 0 for p in powers)


def evaluate_reliably(expr: sp.Expr, exact_point: dict) -> mpmath.mpf:
    """A value that a higher precision confirms."""
    results = []
    for digits in (50, 130):
        with mpmath.workdps(digits):
            point = {s: mpmath.mpf(v.p) / v.q for s, v in exact_point.items()}
            if has_negative_base(expr, point):
                raise UndefinedError
            results.append(evaluate(expr, point))
    if abs(results[0] - results[1]) > 1e-25 * abs(results[1]):
        raise UndefinedError
    return results[1]


def is_in_span(value: mpmath.mpf, span: Span) -> bool:
    """Endpoints are rounded doubles, but the sign must be exact."""
    slack = 1e-12 * abs(value)
    if (span.nonnegative and value < 0) or (span.nonpositive and value > 0):
        return False
    return span.low - slack <= value <= span.high + slack


def check_case(seed: int) -> tuple[str, str]:
    """The outcome, and a description of any disagreement."""
    rng = random.Random(seed)
    ranges = generate_ranges(rng)
    facts = Facts({symbol: Span.of_set(values) for symbol, values in ranges.items()})
    try:
        factors = [generate_expression(rng, list(ranges), 2) for _ in range(rng.randint(1, 3))]
        expr = sp.Mul(*factors) if rng.random() < 0.6 else sp.Add(*factors)
    except TypeError, ValueError:  # SymPy refuses to compare a complex value
        return "undefined", ""
    if expr.has(sp.nan, sp.zoo, sp.oo, sp.I):
        return "undefined", ""
    span, logarithm, outcome = facts.span(expr), log_of(expr, facts), "undefined"
    for _ in range(POINT_COUNT):
        point = {symbol: generate_value(rng, symbol, values) for symbol, values in ranges.items()}
        where = f"{expr} on {ranges} at {point}"
        try:
            value = evaluate_reliably(expr, point)
        except UndefinedError:
            continue
        outcome = "signed" if span.direction else "unsigned"
        if not is_in_span(value, span) or (
            value == 0 and (span.positive or span.negative) and is_exact_zero(expr, point)
        ):
            return "wrong", f"{where} is {mpmath.nstr(value, 17)}, outside {span}"
        if value > 0 and not is_logarithm(logarithm, point, value):
            return "wrong", f"{where}: its logarithm is not {logarithm}"
    return outcome, ""


def is_exact_zero(expr: sp.Expr, point: dict) -> bool:
    """As opposed to a cancellation in mpmath, or the reciprocal of a pole."""
    if expr.has(sp.Integral):
        return True
    parts = (e.xreplace(point) for e in sp.preorder_traversal(expr) if isinstance(e, sp.Function))
    return not any(part.has(sp.zoo) for part in parts) and expr.xreplace(point) == 0


def is_logarithm(logarithm: sp.Expr, point: dict, value: mpmath.mpf) -> bool:
    """A term whose integer or indicator factor is 0 counts as 0, as in 0·log 0."""
    with mpmath.workdps(130):
        values = {s: mpmath.mpf(v.p) / v.q for s, v in point.items()}
        try:
            actual = evaluate_zero_first(logarithm, values)
        except UndefinedError:
            return False
        return abs(actual - mpmath.log(value)) < 1e-20 * (1 + abs(actual))


def evaluate_zero_first(expr: sp.Expr, values: dict) -> mpmath.mpf:
    if expr.is_Add:
        return mpmath.fsum(evaluate_zero_first(term, values) for term in expr.args)
    if not expr.is_Mul:
        return evaluate(expr, values)
    factors = []
    for factor in expr.args:
        try:
            factors.append(evaluate_zero_first(factor, values))
        except UndefinedError:
            factors.append(None)
    if 0 in factors:
        return mpmath.mpf(0)
    if None in factors:
        raise UndefinedError
    return mpmath.fprod(factors)


if __name__ == "__main__":
    run_cases(check_case, __doc__, timeout_seconds=5)
