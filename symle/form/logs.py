"""The logarithm of a density, taken apart only where that is valid."""

import itertools
from collections.abc import Collection

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import Indicator, size_of, varies
from ..algebra.rational import factored, linear_in

MAX_FACTORED = 80
STEP_FUNCTIONS = sp.floor, sp.ceiling, sp.Mod


def log_of(expr: sp.Expr, facts: Facts) -> sp.Expr:
    """log(expr) as a sum of terms, given that expr is positive."""
    terms, unsigned, sign = [], [], sp.S.One
    for factor in sp.Mul.make_args(reflect_binomials(expr, facts)):
        base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
        if isinstance(factor, sp.exp):
            terms.append(factor.args[0])
        elif not exponent.is_integer:
            terms.append(exponent * log_of(base, facts))
        elif isinstance(base, sp.Abs) and not varies(base) and exponent.is_Integer:
            terms.append(exponent / 2 * sp.log(base.args[0] ** 2))
        elif direction := facts.span(base).direction:
            expand = _log_of_factor if exponent.is_Integer else log_of
            terms.append(exponent * expand(direction * base, facts))
            sign *= sp.Integer(direction) ** exponent
        elif exponent.is_even:
            terms.append(exponent / 2 * sp.log(base**2))
        else:
            unsigned.append(factor)
    # The factors of unknown sign are positive together, but perhaps not one by one.
    if len(unsigned) == 1 and sign.is_number:
        base, exponent = unsigned[0].as_base_exp()
        if exponent.is_odd:
            return sp.Add(*terms, exponent * _log_of_factor(sign * base, facts))
    return sp.Add(*terms, sp.log(sign * sp.Mul(*unsigned)))


def reflect_binomials(expr: sp.Expr, facts: Facts) -> sp.Expr:
    """Among the factors, C(n, k) for n < 0 and an integer k becomes (−1)ᵏ·C(k − n − 1, k)."""
    factors, is_changed = [], False
    for factor in sp.Mul.make_args(expr):
        base, exponent = factor.as_base_exp()
        if isinstance(base, sp.binomial) and exponent.is_Integer:
            n, k = base.args
            if k.is_integer and facts.span(k).nonnegative and facts.span(n).negative:
                factor = (-1) ** (k * exponent) * sp.binomial(k - n - 1, k) ** exponent
                is_changed = True
        factors.append(factor)
    return sp.Mul(*factors) if is_changed else expr


def _log_of_factor(expr: sp.Expr, facts: Facts) -> sp.Expr:
    coefficient, cases = expr.as_coeff_Mul()
    if isinstance(cases, sp.Piecewise):
        logs = [(log_of(coefficient * value, facts), condition) for value, condition in cases.args]
        return _as_indicators(logs, facts)
    if expr.is_Rational:
        return sp.log(expr.p) - sp.log(expr.q)
    if expr.is_Mul and (-expr).is_Mul and all(facts.span(f).direction for f in expr.args):
        return log_of(expr, facts)
    number, rest = expr.primitive() if expr.is_Add else (1, expr)
    if number != 1:
        return _log_of_factor(number, facts) + _log_of_factor(rest, facts)
    product = as_product(expr) if expr.is_Add else expr
    if product != expr and not product.is_Add:
        unsigned = [f for f in sp.Mul.make_args(product) if not facts.span(f).direction]
        if len(unsigned) <= 1:
            return log_of(product, facts)
    return sp.log(expr)


def as_product(expr: sp.Add) -> sp.Expr:
    """A sum as a product, where that is simpler: 1 − eᵘ/(1 + eᵘ) is 1/(1 + eᵘ)."""
    exponentials = {e: sp.Dummy(positive=True) for e in sp.ordered(expr.atoms(sp.exp))}
    held = expr.xreplace(exponentials)
    denominators = [p.base for p in held.atoms(sp.Pow) if p.base.is_Add and p.exp.is_negative]
    logistic = any(d.has(*exponentials.values()) for d in denominators)
    if size_of(held) > MAX_FACTORED or (expr.atoms(sp.Function) and not logistic):
        return expr
    product = factored(held)
    # 1 + ξz/σ is better left alone than written (σ + ξz)/σ.
    no_gain = 1 in held.args and any(f.is_Add and varies(f) for f in sp.Mul.make_args(product))
    if no_gain or size_of(product) > size_of(held) + 6:
        return expr
    return product.xreplace({symbol: e for e, symbol in exponentials.items()})


def cases_outside(density: sp.Expr, params: Collection[sp.Symbol]) -> sp.Expr:
    """f(μ₁ or μ₂, by the row's group) as f(μ₁) or f(μ₂), which keeps the parameters apart."""
    bound = [t for integral in density.atoms(sp.Integral) for t in integral.variables]
    choices = [c for c in density.atoms(sp.Piecewise) if c.has(*params) and not c.has(*bound)]
    conditions = {tuple(pair.cond for pair in choice.args) for choice in choices}
    if len(conditions) != 1 or sp.Tuple(*conditions).has(*params):
        return density
    inside, outside = sp.sift(sp.Mul.make_args(density), lambda f: f.has(*choices), binary=True)
    cases = [
        (sp.Mul(*inside).xreplace({choice: choice.args[i].expr for choice in choices}), condition)
        for i, condition in enumerate(conditions.pop())
    ]
    return (
        density
        if any(value == 0 for value, _ in cases)
        else sp.Mul(*outside) * sp.Piecewise(*cases)
    )


def without_cases(expr: sp.Expr, params: Collection[sp.Symbol], facts: Facts) -> sp.Expr:
    """Write piecewise parts with indicators, and corners with absolute values.

    An integrand stays as it is: the integral is smooth, and the compiler splits its range. So
    does the argument of a step function, whose tolerance for rounding grows with its terms.
    """
    if isinstance(expr, (sp.Integral, *STEP_FUNCTIONS)) or not expr.has(
        sp.Piecewise, sp.Max, sp.Min
    ):
        return expr
    if isinstance(expr, sp.Piecewise):
        cases = [tuple(without_cases(arg, params, facts) for arg in pair) for pair in expr.args]
        return _as_indicators([(value, condition) for value, condition in cases], facts)
    args = tuple(without_cases(arg, params, facts) for arg in expr.args)
    expr = expr if args == expr.args else expr.func(*args)
    if isinstance(expr, sp.Max | sp.Min) and len(args) == 2 and varies(expr) and expr.has(*params):
        a, b = expr.args
        return (a + b + (1 if expr.func is sp.Max else -1) * abs(a - b)) / 2
    return expr


def _as_indicators(cases: list[tuple[sp.Expr, sp.Basic]], facts: Facts) -> sp.Expr:
    if len(cases) == 2 and (corner := _corner(cases, facts)) is not None:
        return corner
    terms: list[sp.Expr] = []
    earlier: list[sp.Basic] = []
    for value, condition in cases:
        overlapping = [c for c in earlier if not _exclusive(c, condition)]
        terms.append(_indicator(sp.And(condition, *(~c for c in overlapping)), facts) * value)
        earlier.append(condition)
    return sp.Add(*terms)


def _exclusive(first: sp.Basic, second: sp.Basic) -> bool:
    if sp.Or in (first.func, second.func):
        pairs = itertools.product(sp.Or.make_args(first), sp.Or.make_args(second))
        return all(_exclusive(a, b) for a, b in pairs)
    both = first.func is sp.Eq and second.func is sp.Eq
    return both and first.lhs == second.lhs and bool((first.rhs - second.rhs).is_nonzero)


def _indicator(condition: sp.Basic, facts: Facts) -> sp.Expr:
    """For a variable that is 0 or 1, the indicator is the variable itself or its complement."""
    if len(condition.free_symbols) == 1:
        (symbol,) = condition.free_symbols
        if facts.is_binary(symbol):
            at_zero, at_one = (int(bool(condition.subs(symbol, v))) for v in (0, 1))
            return at_zero + (at_one - at_zero) * symbol
    return Indicator(condition)


def _corner(cases: list[tuple[sp.Expr, sp.Basic]], facts: Facts) -> sp.Expr | None:
    """Two lines that meet where the condition changes, as one expression with |u|."""
    (first, condition), (second, otherwise) = cases
    if not isinstance(condition, sp.Ge | sp.Gt | sp.Le | sp.Lt):
        return None
    if otherwise not in (sp.true, ~condition):
        return None
    differences = [condition.gts - condition.lts]
    if all(facts.span(side).nonnegative for side in condition.args):
        differences.append(sp.log(condition.gts) - sp.log(condition.lts))
    for u in differences:
        rows = [term.as_coeff_Mul()[1] for term in sp.Add.make_args(u) if varies(term)]
        is_linear = any(not row.is_Mul and linear_in(first - second, row) for row in rows)
        if is_linear and not varies(slope := factored((first - second) / u)):
            return second + slope * (u + abs(u)) / 2
    return None
