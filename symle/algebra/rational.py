"""Factoring and expanding at a bounded cost, with everything but arithmetic held still.

SymPy's own routines have no limit, and rewrite the insides of sums and exponents. Here the
limit is on size and not on time, so a model has the same derivation on every machine.
"""

import math
from functools import lru_cache
from typing import Any

import sympy as sp

from .nodes import size_of

MAX_TERMS = 400
MAX_SYMBOLS = 12
MAX_DEGREE = 24


class Frozen:
    """Swaps whatever is not arithmetic for symbols, and back.

    Powers share a symbol where they can: with u = exp(a/2), exp(a + b) becomes u²·v.
    """

    def __init__(self, *exprs: sp.Expr) -> None:
        self._roots: dict[tuple[sp.Expr, sp.Expr], int] = {}
        self._symbols: dict[sp.Expr, sp.Symbol] = {}
        for expr in exprs:
            self._scan(expr)
        self.exprs = [self._freeze(expr) for expr in exprs]
        self.atoms = {symbol: atom for atom, symbol in self._symbols.items()}

    def thaw(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self.atoms)

    def _scan(self, expr: sp.Expr) -> None:
        if _is_arithmetic(expr):
            for arg in expr.args:
                self._scan(arg)
        elif expr.is_Pow or isinstance(expr, sp.exp):
            base, parts = _exponent_parts(expr)
            for multiple, unit in parts:
                self._roots[base, unit] = math.lcm(self._roots.get((base, unit), 1), multiple.q)
                if unit == 1:
                    self._scan(base)

    def _freeze(self, expr: sp.Expr) -> sp.Expr:
        if expr.is_Rational:
            return expr
        if _is_arithmetic(expr):
            return expr.func(*map(self._freeze, expr.args))
        if expr.is_Pow or isinstance(expr, sp.exp):
            base, parts = _exponent_parts(expr)
            return sp.Mul(*(self._power(base, multiple, unit) for multiple, unit in parts))
        return self._power(expr, sp.S.One, sp.S.One)

    def _power(self, base: sp.Expr, multiple: sp.Rational, unit: sp.Expr) -> sp.Expr:
        root = self._roots.get((base, unit), 1)
        if unit == 1 and (base.is_Rational or _is_arithmetic(base)):
            whole = multiple.p // multiple.q
            rest = multiple - whole
            radical = self._symbol(base ** sp.Rational(1, root)) ** (rest * root) if rest else 1
            return self._freeze(base) ** whole * radical
        return self._symbol(base ** (unit / root)) ** (multiple * root)

    def _symbol(self, atom: sp.Expr) -> sp.Symbol:
        return self._symbols.setdefault(atom, sp.Symbol(f"t{len(self._symbols):03}"))


def _is_arithmetic(expr: sp.Expr) -> bool:
    return expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer)


def _exponent_parts(power: sp.Expr) -> tuple[sp.Expr, list[tuple[sp.Rational, sp.Expr]]]:
    base, exponent = power.args if power.is_Pow else (sp.E, power.args[0])
    return base, [term.as_coeff_Mul(rational=True) for term in sp.Add.make_args(exponent)]


def _expansion(expr: sp.Expr) -> tuple[int, int]:
    """Upper bounds on the terms and the degree of a polynomial, once it is multiplied out."""
    if expr.is_Add or expr.is_Mul:
        terms, degrees = zip(*map(_expansion, expr.args), strict=True)
        return (sum(terms), max(degrees)) if expr.is_Add else (math.prod(terms), sum(degrees))
    if expr.is_Pow:
        (count, degree), power = _expansion(expr.base), min(abs(int(expr.exp)), MAX_DEGREE + 1)
        return math.comb(count + power - 1, power), degree * power
    return 1, int(expr.is_Symbol)


def affordable(polynomial: sp.Expr) -> bool:
    terms, degree = _expansion(polynomial)
    return terms <= MAX_TERMS and (terms == 1 or degree <= MAX_DEGREE)


def factor_frozen(expr: sp.Expr) -> sp.Expr:
    """Factor a rational function of plain symbols, as far as it is affordable."""
    factors: list[sp.Expr] = []
    for factor in sp.Mul.make_args(sp.together(expr)):
        base, exponent = factor.as_base_exp()
        if base.is_Add and affordable(base):
            factors.extend(part**exponent for part in _irreducible(base))
        else:
            factors.append(factor)
    return _product(factors)


@lru_cache(maxsize=2_000)
def _irreducible(polynomial: sp.Expr) -> tuple[sp.Expr, ...]:
    ring, *_ = sp.ring(sorted(polynomial.free_symbols, key=str), sp.QQ)
    element = ring.from_expr(polynomial)
    if len(element) <= 1:
        return (element.as_expr(),)
    divisor, element = element.clear_denoms()
    content, element = element.set_ring(ring.clone(domain=sp.ZZ)).primitive()
    factors = _factors(element)
    sign = math.prod(-1 if factor.LC < 0 else 1 for factor in factors)
    parts = ((-factor if factor.LC < 0 else factor).as_expr() for factor in factors)
    return sp.Rational(int(sign * content), int(divisor)), *parts


def _factors(element: Any) -> list[Any]:
    """The factors that lack some symbol, found by gcds; and for a small polynomial, all of them.

    Full factoring in many symbols is randomised and can take minutes.
    """
    ring, by_symbol = element.ring, list(zip(*element.monoms(), strict=True))
    if any(shared := [min(powers) for powers in by_symbol]) and len(element) > 1:
        monomial = ring({tuple(shared): 1})
        return [monomial, *_factors(element.exquo(monomial))]
    present = sorted((max(powers), i) for i, powers in enumerate(by_symbol) if max(powers))
    if len(element) == 1 or len(present) > MAX_SYMBOLS:
        return [element]
    for degree, i in present:
        parts = sorted(filter(None, (element.coeff_wrt(i, k) for k in range(degree + 1))), key=len)
        common = parts[0]
        for part in parts[1:]:
            common = common.gcd(part) if len(common) > 1 else common
        if len(common) > 1:
            return _factors(common) + _factors(element.exquo(common))
        if degree == 1:
            return [element]
    if len(present) > 4 or len(element) > 20:
        return [element]
    small = ring.clone(symbols=tuple(ring.symbols[i] for _, i in present))
    content, factors = element.set_ring(small).factor_list()
    return [ring(content), *(f.set_ring(ring) for f, power in factors for _ in range(power))]


def _product(factors: list[sp.Expr]) -> sp.Expr:
    """Multiply, keeping 2(a + b) from becoming 2a + 2b."""
    numbers, others = sp.sift(factors, lambda f: f.is_Rational, binary=True)
    number, rest = sp.Mul(*numbers), sp.Mul(*others)
    return (
        sp.Mul(number, rest, evaluate=False) if rest.is_Add and abs(number) != 1 else number * rest
    )


@lru_cache(maxsize=5_000)
def factored(expr: sp.Expr) -> sp.Expr:
    if expr.is_Atom or not expr.is_commutative or expr.has(sp.nan, sp.zoo):
        return expr
    frozen = Frozen(expr)
    return frozen.thaw(factor_frozen(frozen.exprs[0]))


@lru_cache(maxsize=5_000)
def expanded(expr: sp.Expr) -> sp.Expr:
    frozen = Frozen(expr)
    if not affordable(frozen.exprs[0]):
        return expr
    return frozen.thaw(_multiply_out(frozen.exprs[0]))


def _multiply_out(expr: sp.Expr) -> sp.Expr:
    """Expand numerators only: denominators stay as they were written."""
    if expr.is_Add:
        return sp.Add(*map(_multiply_out, expr.args))
    terms = [sp.S.One]
    for factor in sp.Mul.make_args(expr):
        base, exponent = factor.as_base_exp()
        if base.is_Add and exponent > 0:
            for _ in range(exponent):
                parts = sp.Add.make_args(_multiply_out(base))
                terms = list(sp.Add.make_args(sp.Add(*(t * p for t in terms for p in parts))))
        else:
            terms = [term * factor for term in terms]
    return sp.Add(*terms)


def simplest(expr: sp.Expr) -> sp.Expr:
    """The smaller of an expression and its factored form."""
    return min(factored(expr), expr, key=size_of)


def linear_in(expr: sp.Expr, unknown: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """(a, b) with expr = a·unknown + b, if it is so and a is not zero."""
    parts = _linear_parts(expr, unknown)
    return parts if parts and parts[0] != 0 else None


def _linear_parts(expr: sp.Expr, unknown: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    if expr == unknown:
        return sp.S.One, sp.S.Zero
    if not expr.has(unknown):
        return sp.S.Zero, expr
    if expr.is_Add:
        parts = [part for arg in expr.args if (part := _linear_parts(arg, unknown))]
        if len(parts) == len(expr.args):
            return sp.Add(*(a for a, _ in parts)), sp.Add(*(b for _, b in parts))
    elif expr.is_Mul:
        holding, free = sp.sift(expr.args, lambda f: f.has(unknown), binary=True)
        if len(holding) == 1 and (part := _linear_parts(holding[0], unknown)):
            return sp.Mul(part[0], *free), sp.Mul(part[1], *free)
    return None
