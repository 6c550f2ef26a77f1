"""SymPy expressions evaluated by mpmath over the reals: the generators' independent reference."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress

import mpmath
import sympy as sp

from symle.algebra.nodes import Indicator

type Values = Mapping[sp.Symbol, mpmath.mpf]

# Limits on the arguments, beyond which mpmath takes seconds or does not converge.
MAX_EXPONENT = 1e15
MAX_ORDER = 2000
MAX_ARGUMENT = mpmath.mpf("1e5000")
JUMP_RESOLUTION = 1e-14  # relative


class UndefinedError(Exception):
    """The expression is complex or infinite at the point, or too expensive for mpmath."""


def limit_arguments(function: Callable, *limits: float) -> Callable:
    def call(*args):
        if any(abs(arg) > limit for arg, limit in zip(args, limits, strict=False)):
            raise UndefinedError
        return function(*args)

    return call


def compute_power(base, exponent):
    if base and abs(exponent * mpmath.log(abs(base))) > MAX_EXPONENT:
        raise UndefinedError
    return base**exponent


def compute_harmonic(n, s=1):
    if n < -100:
        raise UndefinedError
    return mpmath.harmonic(n) if s == 1 else compute_zeta(s) - compute_zeta(s, n + 1)


def compute_zeta(s, q=1):
    if not (abs(s) < 60 and 0 < q < 1e9):
        raise UndefinedError
    # mpmath's tolerance is absolute, and the value is about q⁻ˢ.
    with mpmath.extraprec(int(abs(s * mpmath.log(q, 2)))):
        return mpmath.zeta(s, q)


def compute_polygamma(order, u):
    if u < -100:
        raise UndefinedError
    with mpmath.extraprec(int(order * max(mpmath.mag(u), 0)) if u else 0):
        return mpmath.psi(int(order), u)


def compute_incomplete_beta(a, b, low, high, regularized=False):
    if not (0 < a < 300 and -20 < b < 300 and 0 <= low <= 1 and 0 <= high <= 1):
        raise UndefinedError
    if high == 1 and b > 0:
        return mpmath.betainc(b, a, 0, mpmath.fsub(1, low, exact=True), regularized=regularized)
    return mpmath.betainc(a, b, low, high, regularized=regularized)


def compute_lower_gamma(a, x):
    """xᵃe⁻ˣ·M(1, a + 1, x)/a, which also holds for a < 0."""
    return compute_power(x, a) * mpmath.exp(-x) * mpmath.hyp1f1(1, a + 1, x) / a


def compute_upper_gamma(a, x):
    return mpmath.gammainc(a, x) if x or a > 0 else mpmath.inf


SAME_NAME = "sin cos tan cot sec csc sinh cosh tanh coth sech csch exp"
FUNCTIONS: dict[type, Callable] = {
    **{
        getattr(sp, n): limit_arguments(getattr(mpmath, n), MAX_EXPONENT) for n in SAME_NAME.split()
    },
    **{
        getattr(sp, name): getattr(mpmath, name)
        for name in "log asin acos atan atan2 asinh acosh atanh erfinv loggamma".split()  # noqa: SIM905
    },
    sp.Add: lambda *terms: mpmath.fsum(terms),
    sp.Mul: lambda *factors: mpmath.fprod(factors),
    sp.Pow: compute_power,
    sp.Abs: abs,
    sp.Max: max,
    sp.Min: min,
    sp.erf: limit_arguments(mpmath.erf, 1e7),
    sp.erfc: limit_arguments(mpmath.erfc, 1e7),
    sp.gamma: limit_arguments(mpmath.gamma, 1e13),
    sp.factorial: limit_arguments(mpmath.factorial, 1e13),
    sp.beta: limit_arguments(mpmath.beta, 1e13, 1e13),
    sp.binomial: limit_arguments(mpmath.binomial, 1e13, 1e13),
    sp.RisingFactorial: limit_arguments(mpmath.rf, 1e13, 1e13),
    sp.FallingFactorial: limit_arguments(mpmath.ff, 1e13, 1e13),
    sp.polygamma: compute_polygamma,
    sp.harmonic: compute_harmonic,
    sp.zeta: compute_zeta,
    sp.lowergamma: limit_arguments(compute_lower_gamma, MAX_ORDER, 1e13),
    sp.uppergamma: limit_arguments(compute_upper_gamma, MAX_ORDER, 1e13),
    sp.expint: limit_arguments(mpmath.expint, MAX_ORDER, 1e13),
    sp.Ei: limit_arguments(mpmath.ei, 1e13),
    sp.betainc: compute_incomplete_beta,
    sp.betainc_regularized: lambda *args: compute_incomplete_beta(*args, regularized=True),
    sp.besseli: limit_arguments(mpmath.besseli, MAX_ORDER, 1e13),
    sp.besselk: limit_arguments(mpmath.besselk, MAX_ORDER, 1e13),
    sp.besselj: limit_arguments(mpmath.besselj, MAX_ORDER, 1e13),
    sp.LambertW: lambda z, k=0: mpmath.lambertw(z, int(k)),
}
RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def measure_terms(expr: sp.Expr, values: Values) -> mpmath.mpf:
    """The size that the rounding errors in a value are relative to."""
    if expr.is_Add or expr.is_Mul:
        return (mpmath.fsum if expr.is_Add else mpmath.fprod)(
            measure_terms(arg, values) for arg in expr.args
        )
    return abs(evaluate(expr, values))


def snap(value: mpmath.mpf, jump: mpmath.mpf, size: mpmath.mpf) -> mpmath.mpf:
    """A value on a jump is put exactly there. Doubles can't tell the side of one very near it."""
    if abs(value - jump) <= 100 * mpmath.eps * size:
        return jump
    if abs(value - jump) < JUMP_RESOLUTION * size:
        raise UndefinedError
    return value


def evaluate_step(expr: sp.Expr, values: Values) -> mpmath.mpf:
    u, size = evaluate(expr.args[0], values), measure_terms(expr.args[0], values)
    if isinstance(expr, sp.sign):
        return mpmath.sign(snap(u, mpmath.mpf(0), size))
    if not isinstance(expr, sp.Mod):
        if size > 1 / JUMP_RESOLUTION:
            raise UndefinedError
        u = snap(u, mpmath.nint(u), size)
        return mpmath.floor(u) if isinstance(expr, sp.floor) else mpmath.ceil(u)
    if not (b := evaluate(expr.args[1], values)) or size > abs(b) / JUMP_RESOLUTION:
        raise UndefinedError
    quotient = snap(u / b, mpmath.nint(u / b), size / abs(b))
    return b * (quotient - mpmath.floor(quotient))


def evaluate_condition(condition: sp.Basic, values: Values) -> bool:
    if isinstance(condition, sp.Rel):
        a, b = (evaluate(side, values) for side in condition.args)
        size = sum(measure_terms(side, values) for side in condition.args)
        return RELATIONS[condition.rel_op](snap(a, b, size), b)
    return bool(condition.func(*(evaluate_condition(arg, values) for arg in condition.args)))


def evaluate(expr: sp.Expr, values: Values) -> mpmath.mpf:
    """The value at mpmath's working precision. Every subexpression must be real and finite."""
    if expr in values:
        return values[expr]
    if isinstance(expr, sp.Piecewise):
        for value, condition in expr.args:
            if condition is sp.true or evaluate_condition(condition, values):
                return evaluate(value, values)
        raise UndefinedError
    if isinstance(expr, sp.Integral):
        ((t, *limits),) = expr.limits
        ends = [mpmath.inf if end is sp.oo else evaluate(end, values) for end in limits]
        return mpmath.quad(lambda v: evaluate(expr.function, {**values, t: v}), ends)
    if isinstance(expr, sp.floor | sp.ceiling | sp.sign | sp.Mod):
        return evaluate_step(expr, values)
    if isinstance(expr, Indicator):
        return mpmath.mpf(evaluate_condition(expr.args[0], values))
    if expr.is_Atom:
        if not (expr.is_real and expr.is_number):
            raise UndefinedError
        return +mpmath.mpmathify(expr._to_mpmath(mpmath.mp.prec))
    if type(expr) not in FUNCTIONS:
        raise UndefinedError
    args = [evaluate(arg, values) for arg in expr.args]
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow or expr.func is sp.log) and any(
        abs(arg) > MAX_ARGUMENT for arg in args
    ):
        raise UndefinedError
    if expr.is_Pow and expr.base.is_Add and args[0] == 1 and abs(args[1]) * mpmath.eps > 1e-30:
        raise UndefinedError  # the base may have absorbed a term that the exponent would restore
    try:
        result = mpmath.mpmathify(FUNCTIONS[type(expr)](*args))
    except (ArithmeticError, ValueError, mpmath.libmp.NoConvergence) as error:
        raise UndefinedError from error
    if (expr.is_Add or expr.func is sp.log) and abs(result) <= mpmath.eps * max(map(abs, args)):
        # All digits have cancelled: exactly, or because a function has saturated.
        for function in expr.atoms(sp.Function) - expr.atoms(sp.Piecewise):
            with suppress(UndefinedError):
                sizes = [abs(evaluate(arg, values)) for arg in function.args]
                if any(size > 30 or 0 < size < 1e-200 for size in sizes) and mpmath.mp.dps > 800:
                    result = mpmath.nan
    if result.imag or not mpmath.isfinite(result):
        raise UndefinedError
    return result.real
