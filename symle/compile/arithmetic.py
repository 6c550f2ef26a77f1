"""The two kinds of numbers that the stable program runs on: doubles, and decimals of any precision.

Both are held in NumPy arrays or as scalars, and both have infinities and NaN, so one set of rules
for errors serves them (`balls.py`).
"""

import decimal
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from itertools import count
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from .budget import spend_work
from .differences import UNIT_ROUNDOFF
from .precise import COSTLY_PATTERN, NotComputableError, evaluate_precisely, get_context

type Numbers = Any  # a scalar or an array, of doubles or of decimals

GUARD_DIGITS = 6  # that mpmath works with, beyond those of its result
FUNCTION_WORK, COSTLY_FUNCTION_WORK = 30, 4000  # for one value, in the units of `budget.py`
_RANGE_SIGNALS = (decimal.Overflow, decimal.Underflow, decimal.DivisionByZero)


class DoubleArithmetic:
    digits = 0  # of a decimal
    zero: Any = np.float64(0)
    one: Any = np.float64(1)
    inf: Any = np.float64(math.inf)
    nan: Any = np.float64(math.nan)
    eps: Any = UNIT_ROUNDOFF
    tiny: Any = 2.0**-1070  # bounds the error of a result that underflows
    huge: Any = 1e150  # a lower bound on a result that has overflowed, with room for its factors
    small: Any = 1e-30  # the least such factor

    def activate(self) -> AbstractContextManager[Any]:
        return np.errstate(all="ignore")

    def from_doubles(self, values: Any) -> Numbers:
        return np.asarray(values, float)[()]

    def from_fraction(self, value: Fraction) -> Numbers:
        try:
            return np.float64(value)
        except OverflowError:
            return self.inf if value > 0 else -self.inf

    def from_sympy(self, number: sp.Expr) -> Numbers:
        return np.float64(_evaluate_constant(number, 20))

    def are_finite(self, values: Numbers) -> bool:
        """It may also be false for finite values whose sum overflows."""
        return math.isfinite(values.sum() if type(values) is np.ndarray else values)

    def compute_in_range(self, compute: Callable[[], Numbers]) -> Numbers | None:
        """None if any step overflows, underflows or divides by zero."""
        try:
            with np.errstate(all="raise"):
                return compute()
        except FloatingPointError:
            return None


class DecimalArithmetic(DoubleArithmetic):
    """Decimals are implemented in C, so arithmetic on them is 20 times as fast as on mpmath's."""

    zero, one, inf, nan = Decimal(0), Decimal(1), Decimal("Infinity"), Decimal("NaN")
    tiny, huge = Decimal(f"1e{decimal.MIN_EMIN}"), Decimal(f"1e{decimal.MAX_EMAX // 2}")
    small = Decimal(f"1e{decimal.MIN_EMIN // 10}")

    def __init__(self, digits: int) -> None:
        self.digits, self.eps = digits, Decimal(f"5e-{digits}")

    def activate(self) -> AbstractContextManager[Any]:
        limits = {"Emin": decimal.MIN_EMIN, "Emax": decimal.MAX_EMAX}
        return decimal.localcontext(decimal.Context(self.digits, traps=[], **limits))  # type: ignore[arg-type]

    def from_doubles(self, values: Any) -> Numbers:
        return np.frompyfunc(Decimal, 1, 1)(np.asarray(values, float))

    def from_fraction(self, value: Fraction) -> Numbers:
        if value.denominator.bit_count() == 1 and abs(value) < 1e300 and float(value) == value:
            return Decimal(float(value))
        return Decimal(value.numerator) / value.denominator

    def from_sympy(self, number: sp.Expr) -> Numbers:
        return +_evaluate_constant(number, self.digits + 2)

    def are_finite(self, values: Numbers) -> bool:
        return Decimal(values.sum() if type(values) is np.ndarray else values).is_finite()

    def compute_in_range(self, compute: Callable[[], Numbers]) -> Numbers | None:
        context = decimal.getcontext()
        context.clear_flags()
        result = compute()
        flags = context.flags
        return (
            None if any(flags[s] for s in (*_RANGE_SIGNALS, decimal.InvalidOperation)) else result
        )

    def call(self, name: str, extra: Any, args: Sequence[Numbers]) -> tuple[Numbers, Any]:
        """A function of the table, and the mask of the elements that mpmath can't compute."""
        if name in NATIVE_FUNCTIONS:
            return np.frompyfunc(NATIVE_FUNCTIONS[name], len(args), 1)(*args), np.False_
        c = get_context(self.digits + GUARD_DIGITS)

        def to_mpmath(value: Decimal) -> Any:
            if not value.is_finite():
                return c.mpf(float(value))
            if abs(value.adjusted()) > 500:
                return c.mpf(str(value))
            numerator, denominator = value.as_integer_ratio()
            # An exact argument may have more digits than the working precision.
            return c.fdiv(numerator, denominator, prec=max(c.prec, numerator.bit_length() + 60))

        order = {"digamma": 0, "trigamma": 1, "polygamma": extra}.get(name)
        work = COSTLY_FUNCTION_WORK if COSTLY_PATTERN.search(name) else FUNCTION_WORK

        @cache
        def compute(*values: Decimal) -> tuple[Decimal, bool]:
            spend_work(work, self.digits)
            if order is not None and 0 < values[0] < self.inf:
                return _compute_polygamma(values[0], order, self.digits), False
            try:
                result = evaluate_precisely(c, name, extra, list(map(to_mpmath, values)))
            except NotComputableError:
                return self.nan, True
            sign, mantissa, exponent, _ = result._mpf_
            if not mantissa:
                return Decimal(float(result)), False
            if abs(exponent) > 3 * decimal.MAX_EMAX:
                return (-1) ** sign * (self.inf if exponent > 0 else self.zero), False
            return (-1) ** sign * int(mantissa) * Decimal(2) ** int(exponent), False

        vectorized: Any = np.frompyfunc(compute, len(args), 2)
        values, failed = vectorized(*args)
        return values, np.asarray(failed, bool)[()]


@lru_cache(maxsize=1000)
def _evaluate_constant(number: sp.Expr, digits: int) -> Decimal:
    if number.is_infinite or number is sp.nan:
        return Decimal(float(number))
    return Decimal(str(number.evalf(digits)))


@cache
def _get_bernoulli_number(index: int, digits: int) -> Decimal:
    numerator, denominator = mpmath.bernfrac(index)
    return decimal.Context(digits + GUARD_DIGITS).divide(int(numerator), int(denominator))


def _compute_polygamma(u: Decimal, order: int, digits: int) -> Decimal:
    """For u > 0, by a shift and the asymptotic series: 20 times as fast as mpmath."""
    with decimal.localcontext(prec=digits + GUARD_DIGITS):
        total = Decimal(0)
        while u < digits + order:
            total, u = total + u ** -(order + 1), u + 1
        power = u**-order
        total += (power / order if order else -u.ln()) + power / (2 * u)
        coefficient = Decimal(order + 1) / 2
        for k in count(2, 2):
            power /= u * u
            previous, total = total, total + _get_bernoulli_number(k, digits) * coefficient * power
            if total == previous:
                break
            coefficient = coefficient * (k + order) * (k + order + 1) / ((k + 1) * (k + 2))
        return (-1) ** (order + 1) * math.factorial(order) * total


def _define_comparison(relation: Callable[[Decimal, Decimal], bool]) -> Callable[..., Decimal]:
    return lambda a, b: Decimal(relation(a, b))


def _compute_rounding_width(*terms: Decimal) -> Decimal:
    width = sum(map(abs, terms), Decimal(0))
    return width if width.is_finite() else Decimal(0)


NATIVE_FUNCTIONS: dict[str, Callable[..., Decimal]] = {
    "Abs": Decimal.copy_abs,
    "Max": lambda a, b: a if a >= b or a.is_nan() else b,
    "Min": lambda a, b: a if a <= b or a.is_nan() else b,
    "sqrt": Decimal.sqrt,
    "sign": lambda u: u.compare(0),
    "floor": lambda u: u.to_integral_value(decimal.ROUND_FLOOR),
    "ceiling": lambda u: u.to_integral_value(decimal.ROUND_CEILING),
    "==": _define_comparison(operator.eq),
    "!=": _define_comparison(operator.ne),
    ">": _define_comparison(operator.gt),
    ">=": _define_comparison(operator.ge),
    "rounding_width": _compute_rounding_width,
    "nonnegative": lambda u: Decimal(0 if u >= 0 else "NaN"),
    "positive": lambda u: Decimal(0 if u > 0 else "NaN"),
    "finite": lambda u: u * 0,
}
DOUBLES = DoubleArithmetic()
