"""Building SymPy expressions within limits: SymPy works numbers out at once, however large."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import sympy as sp

MAX_LITERAL = 50  # characters
MAX_DIGITS = 1_000
MAX_EXPONENT = 10_000
MAX_COUNT = 1_000_000  # a number in a symbolic exponent, or on top of a binomial coefficient
MAX_FACTORIAL = 400
MAX_ORDER = 50
MAX_ARGUMENTS = 20


class Refused(Exception):
    """Says what is wrong; the parser adds where."""


TOO_LARGE = f"this makes a number of more than {MAX_DIGITS:,} digits, which is the limit"


def number(text: str) -> sp.Expr:
    if len(text) > MAX_LITERAL:
        raise Refused(f"a number may have at most {MAX_LITERAL} characters")
    if text.isdigit():
        return sp.Integer(int(text))
    if not text.lower().partition("e")[0].strip("0."):
        return sp.S.Zero
    if not 1e-300 <= float(text) <= 1e300:
        raise Refused("a typed number must lie between 1e-300 and 1e300, which are the limits")
    top, bottom = Decimal(text).as_integer_ratio()
    return sp.Rational(top, bottom) if bottom <= 10_000 and top < 1e15 else sp.Float(float(text))


def checked(expr: sp.Expr) -> sp.Expr:
    """`expr`, if its numbers are real, finite and within the limits."""
    if expr.has(sp.zoo, sp.nan, sp.oo, -sp.oo):
        raise Refused("this is infinite or undefined, as in a division by zero")
    if any(_digits(n) > MAX_DIGITS for n in expr.atoms(sp.Number)):
        raise Refused(TOO_LARGE)
    for factor in sp.Mul.make_args(expr):
        if factor.is_Pow:
            _check_exponent(factor.exp)
    value = expr.evalf(5) if expr.is_number else sp.S.One
    if expr.has(sp.I) or not value.is_Number:
        raise Refused("this is not a real number")
    if _digits(value) > MAX_DIGITS:
        raise Refused(TOO_LARGE)
    return expr


def combine(operation: type, operands: Sequence[sp.Expr]) -> sp.Expr:
    """A sum or a product."""
    sizes = [_digits(n) for operand in operands for n in operand.atoms(sp.Rational)]
    if sum(size for size in sizes if size > 15) > 4 * MAX_DIGITS:
        raise Refused(TOO_LARGE)
    return operation(*operands)


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    if base is sp.E:
        return exp(exponent)
    _check_power(base, exponent)
    # An exact root is found by factoring, which is slow for a high root or a long number.
    size = _growth(base)
    if exponent.is_Rational and exponent.q > 1 and size and (exponent.q > 100 or size > 100):
        exponent = sp.Float(exponent)
    return base**exponent


def exp(exponent: sp.Expr) -> sp.Expr:
    # SymPy turns exp(c log u) into the power u^c.
    for product in exponent.atoms(sp.Mul):
        for logarithm in product.atoms(sp.log):
            if _growth(logarithm.args[0]):
                _check_power(logarithm.args[0], product.as_coeff_Mul()[0])
    return sp.exp(exponent)


def _check_power(base: sp.Expr, exponent: sp.Expr) -> None:
    _check_exponent(exponent)
    constant = exponent if exponent.is_number else exponent.as_coeff_Add()[0]
    if _growth(base) * abs(float(constant)) > MAX_DIGITS:
        raise Refused(TOO_LARGE)


def _check_exponent(exponent: sp.Expr) -> None:
    if exponent.is_number and abs(float(exponent)) > MAX_EXPONENT:
        raise Refused(f"this exponent is beyond the limit of {MAX_EXPONENT:,}")
    if abs(exponent.as_coeff_Add()[0]) > MAX_COUNT:
        raise Refused(f"a term of this exponent is beyond the limit of {MAX_COUNT:,}")


def _growth(base: sp.Expr) -> float:
    """The digits that the numbers in `base` gain with each power."""
    factors = [factor for factor in sp.Mul.make_args(base) if factor.is_number]
    return sum(_digits(n) for factor in factors for n in factor.atoms(sp.Rational))


def _digits(value: sp.Number) -> float:
    if value.is_Rational:
        return math.log10(max(abs(value.p), value.q))
    return abs(float(sp.log(abs(value)))) / math.log(10) if value else 0.0


def _binomial(top: sp.Expr, chosen: sp.Expr) -> sp.Expr:
    # SymPy would multiply out a product of as many factors as are chosen.
    return sp.binomial(top, chosen, evaluate=top.is_Rational or not top.is_number)


@dataclass(frozen=True)
class Function:
    build: Callable[..., sp.Expr]
    counts: Sequence[int] = (1,)
    limits: Sequence[float] = ()  # on each argument, where it is a number

    def __call__(self, *args: sp.Expr) -> sp.Expr:
        for arg, limit in zip(args, self.limits, strict=False):
            if arg.is_number and abs(float(arg)) > limit:
                raise Refused(f"the number given to this function is beyond its limit of {limit:,}")
        return self.build(*args)


_PLAIN = "sin cos tan cot sec csc sinh cosh tanh coth sech csch erf erfc sign floor ceiling"
_INVERTED = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SEVERAL = range(2, MAX_ARGUMENTS + 1)

FUNCTIONS: dict[str, Function] = {
    name: function
    for names, function in {
        **{name: Function(getattr(sp, name)) for name in _PLAIN.split()},
        **{f"a{name} arc{name}": Function(getattr(sp, f"a{name}")) for name in _INVERTED},
        "exp Exp": Function(exp),
        "log Log": Function(sp.log, (1, 2)),
        "ln": Function(sp.log),
        "log2": Function(lambda u: sp.log(u, 2)),
        "log10": Function(lambda u: sp.log(u, 10)),
        "sqrt Sqrt": Function(lambda u: power(u, sp.S.Half)),
        "abs Abs": Function(sp.Abs),
        "ceil": Function(sp.ceiling),
        "min Min": Function(sp.Min, _SEVERAL),
        "max Max": Function(sp.Max, _SEVERAL),
        "Phi": Function(lambda u: sp.erfc(-u / sp.sqrt(2)) / 2),
        "factorial": Function(sp.factorial, limits=[MAX_FACTORIAL]),
        "gamma Gamma": Function(sp.gamma, limits=[MAX_FACTORIAL]),
        "loggamma lgamma": Function(sp.loggamma, limits=[MAX_FACTORIAL]),
        "digamma": Function(sp.digamma, limits=[MAX_FACTORIAL]),
        "beta Beta B": Function(sp.beta, (2,), [MAX_FACTORIAL] * 2),
        "binomial choose C": Function(_binomial, (2,), [MAX_COUNT, MAX_FACTORIAL]),
        "zeta": Function(sp.zeta, (1, 2), [MAX_ORDER] * 2),
        "lowergamma": Function(sp.lowergamma, (2,), [MAX_ORDER, MAX_COUNT]),
        "uppergamma": Function(sp.uppergamma, (2,), [MAX_ORDER, MAX_COUNT]),
        "besseli": Function(sp.besseli, (2,), [MAX_ORDER, MAX_FACTORIAL]),
        "besselk": Function(sp.besselk, (2,), [MAX_ORDER, MAX_FACTORIAL]),
    }.items()
    for name in names.split()
}
