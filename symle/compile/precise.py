"""The table's functions at any precision, by mpmath, over the reals.

They serve the stable program's highest precision, and the arguments that SciPy does not cover.
"""

import math
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

import mpmath
import numpy as np

type Real = Any  # mpmath's mpf, which has no type annotations
type Context = Any
type RealFunction = Callable[..., Real]

DOUBLE_DIGITS = 20  # enough for a result that is rounded to a double
# Beyond these, mpmath's series take seconds or do not converge.
MAX_ORDER = 1e5
MAX_TERMS = 20_000
MAX_ZETA_ORDER = 1e3
MAX_SPECIAL_DIGITS = 150
MAX_MAGNITUDE = 20_000  # in bits, for a number that mpmath may turn into an integer
MAX_ARGUMENT = mpmath.mpf("1e400")
MAX_EXPONENT = 1e19  # beyond it, exp overflows or underflows in a Decimal too

_THREAD = threading.local()


class NotComputableError(Exception):
    """The function may be defined at these arguments, but mpmath can't compute it in fair time."""


def get_context(digits: int) -> Context:
    """mpmath's own context is global: this one belongs to the calling thread."""
    if not hasattr(_THREAD, "context"):
        _THREAD.context = mpmath.mp.clone()
    _THREAD.context.dps = digits
    return _THREAD.context


def _require_at_most(limit: Real, *values: Real) -> None:
    if any(abs(value) > limit for value in values):
        raise NotComputableError


def _exp(c: Context, u: Real) -> Real:
    return c.exp(max(min(u, MAX_EXPONENT), -MAX_EXPONENT))


def _expm1(c: Context, u: Real) -> Real:
    return c.expm1(u) if abs(u) < 1 else _exp(c, u) - 1


def _power(c: Context, u: Real, k: Real) -> Real:
    if u and abs(k * c.log(abs(u))) > MAX_EXPONENT:
        raise NotComputableError
    if abs(k) > MAX_EXPONENT and u > 0:
        return c.exp(k * c.log(u))
    _require_at_most(MAX_EXPONENT, k if u else 0)
    return u**k if u else c.zero if k > 0 else c.inf if k else c.one


def _modulo(c: Context, a: Real, b: Real, width: Real) -> Real:
    if not (b and c.isfinite(a) and c.isfinite(b)):
        return c.nan
    if abs(a) < width:
        return c.zero
    if abs(a) < abs(b) / 2:
        return a if a * b >= 0 else a + b
    _require_at_most(MAX_MAGNITUDE, c.mag(a) - c.mag(b))
    excess = abs(a) % abs(b)
    return c.zero if min(excess, abs(b) - excess) < width else a % b


def _log_add_exp(c: Context, a: Real, b: Real) -> Real:
    return max(a, b) + (c.ln2 if a == b else c.log1p(_exp(c, -abs(a - b))))


def _expit(c: Context, u: Real) -> Real:
    return 1 / (1 + _exp(c, -u))


def _compute_scaled_erfc(c: Context, u: Real) -> Real:
    """exp(u²)·erfc(u) for a large u, by its asymptotic series."""
    total = term = c.one
    ratio, k = -1 / (2 * u * u), 1
    while abs(term) > c.eps:
        term *= k * ratio
        total, k = total + term, k + 2
    return total / (u * c.sqrt(c.pi))


def _is_asymptotic(c: Context, u: Real) -> bool:
    return bool(u > math.sqrt(c.prec))


def _erfc(c: Context, u: Real) -> Real:
    if _is_asymptotic(c, abs(u)):
        tail = _compute_scaled_erfc(c, abs(u)) * _exp(c, -c.fmul(u, u, exact=True))
        return tail if u > 0 else 2 - tail
    return c.erfc(u)


def _log_erfc(c: Context, u: Real) -> Real:
    if _is_asymptotic(c, u):
        return c.log(_compute_scaled_erfc(c, u)) - u * u
    return c.log(_erfc(c, u))


def _erfc_hazard(c: Context, u: Real) -> Real:
    if _is_asymptotic(c, u):
        return 2 / c.sqrt(c.pi) / _compute_scaled_erfc(c, u)
    return 2 / c.sqrt(c.pi) * _exp(c, -c.fmul(u, u, exact=True)) / _erfc(c, u)


def _erfc_hazard_excess(c: Context, u: Real) -> Real:
    with c.extraprec(2 * max(c.mag(u), 0) + 10 if u else 0):
        return _erfc_hazard(c, u) - 2 * u


def _log_erf_difference(c: Context, a: Real, b: Real) -> Real:
    a, b = (-b, -a) if a < -b else (a, b)
    width = c.fsub(a, b)
    lost_bits = max(-c.mag(width), 0) if width and c.isfinite(width) else 0
    _require_at_most(20 * c.prec, lost_bits)
    with c.extraprec(lost_bits):
        near = _log_erfc(c, b)
        return near + c.log(-_expm1(c, _log_erfc(c, a) - near))


def _is_pole(c: Context, u: Real) -> bool:
    return bool(u <= 0 and c.isint(u))


def _log_abs_gamma(c: Context, u: Real) -> Real:
    if _is_pole(c, u):
        return c.inf
    if c.dps > MAX_SPECIAL_DIGITS and abs(u) < c.dps and not c.isint(u):
        # Near 0, mpmath would take seconds to tabulate a Taylor series.
        shift = 3 * c.dps
        with c.extraprec(20):
            return c.loggamma(u + shift) - c.log(abs(c.fprod(u + k for k in range(shift))))
    return c.loggamma(u).real


def _polygamma(c: Context, u: Real, order: int) -> Real:
    if _is_pole(c, u):
        return c.inf
    if u < 0:
        # The reflection formula. Each derivative of cot is a polynomial in cot.
        polynomial = np.polynomial.Polynomial([0, 1])
        for _ in range(order):
            polynomial = polynomial.deriv() * np.polynomial.Polynomial([-1, 0, -1])
        cotangent = c.polyval(polynomial.coef[::-1].tolist(), c.cospi(u) / c.sinpi(u))
        return (-1) ** order * _polygamma(c, 1 - u, order) - c.pi ** (order + 1) * cotangent
    if order and c.mag(u) > c.prec:
        return (-1) ** (order + 1) * c.factorial(order - 1) / u**order
    with c.extraprec(order * max(c.mag(u), 0)):  # mpmath's tolerance is absolute
        return c.psi(order, u)


def _lower_gamma(c: Context, a: Real, x: Real) -> Real:
    _require_at_most(MAX_ORDER, a)
    if x < 0 and not c.isint(a):
        return c.nan
    if _is_pole(c, a):
        return c.inf
    if x > 2 * abs(a) + c.prec:
        return c.gamma(a) - _upper_gamma(c, a, x)
    return _power(c, x, a) * c.exp(-x) * c.hyp1f1(1, a + 1, x, maxterms=MAX_TERMS) / a


def _upper_gamma(c: Context, a: Real, x: Real) -> Real:
    _require_at_most(MAX_ORDER, a)
    if c.isinf(x) or not x:
        return c.zero if x > 0 else c.nan if x else c.gamma(a) if a > 0 else c.inf
    if x < 0 and not (c.isint(a) and a > 0):
        return c.nan
    if x < max(a + 3 * c.sqrt(abs(a)), c.dps / 4):
        return c.gammainc(a, x)
    # Legendre's continued fraction, by Lentz's method: mpmath's series fail at a large |a|.
    b = x + 1 - a
    result = d = 1 / b
    e = c.inf
    for i in range(1, 10**4):
        numerator, b = i * (a - i), b + 2
        d, e = 1 / (numerator * d + b), b + numerator / e
        result *= d * e
        if abs(d * e - 1) < 4 * c.eps:
            with c.extraprec(min(max(c.mag(x), c.mag(a), 0), 2000) + 10):
                return result * c.exp(a * c.log(x) - x)
    raise NotComputableError


def _incomplete_beta(c: Context, a: Real, b: Real, x: Real) -> Real:
    """∫tᵃ⁻¹(1 − t)ᵇ⁻¹dt from 0 to x, continued to a negative a."""
    _require_at_most(MAX_ORDER, a, b)
    if not 0 <= x <= 1:
        return c.nan
    if _is_pole(c, a) or (x == 1 and b <= 0):
        return c.inf
    if x == 1:
        return c.beta(a, b)
    if min(a, b) > 1 and x * (a + b) > a + 1:
        return c.beta(a, b) - _incomplete_beta(c, b, a, c.fsub(1, x, exact=True))
    series = c.hyp2f1(c.fadd(a, b, exact=True), 1, c.fadd(a, 1, exact=True), x, maxterms=MAX_TERMS)
    return _power(c, x, a) * c.exp(b * c.log1p(-x)) * series / a


def _log_beta_cdf(c: Context, a: Real, b: Real, x: Real) -> Real:
    return c.log(_incomplete_beta(c, a, b, x) / c.beta(a, b)) if min(a, b) > 0 else c.nan


def _bessel(name: str) -> RealFunction:
    def compute(c: Context, v: Real, z: Real) -> Real:
        _require_at_most(MAX_ORDER, v)
        if z < 0 and (name == "besselk" or not c.isint(v)):
            return c.nan
        if name == "besseli" and c.isint(v):
            v = abs(v)
        return getattr(c, name)(v, z, maxterms=MAX_TERMS)

    return compute


_besseli, _besselk = _bessel("besseli"), _bessel("besselk")


def _zeta(c: Context, s: Real, q: Real) -> Real:
    _require_at_most(MAX_ZETA_ORDER, s, min(q, 0))
    if s == 1 or (_is_pole(c, q) and s > 0):
        return c.inf
    if q < 0 and not c.isint(s):
        return c.nan
    extra_bits = int(max(s * c.mag(q), 0)) if q else 0  # mpmath's tolerance is absolute
    _require_at_most(4000, extra_bits)
    with c.extraprec(extra_bits):
        # For a rational q and s < 0, mpmath would add up a term for each unit of q.
        return c.zeta(s, q, method="euler-maclaurin") if q != 1 else c.zeta(s)


def _differentiate_ratio(numerator: str) -> RealFunction:
    """The derivatives of log(1 + t)/t or (eᵗ − 1)/t, as hypergeometric functions."""

    def compute(c: Context, t: Real, order: int) -> Real:
        if numerator == "expm1":
            _require_at_most(MAX_EXPONENT, t)
            return c.hyp1f1(order + 1, order + 2, t) / (order + 1)
        if t <= -1:
            return c.nan if t < -1 else (-1) ** order * c.inf
        if abs(t) < 0.01:
            scale = (-1) ** order * c.factorial(order) / (order + 1)
            return scale * c.hyp2f1(order + 1, order + 1, order + 2, -t)
        with c.extraprec(10 * order):
            value = c.log1p(t) / t
            for k in range(1, order + 1):
                value = (-c.factorial(k - 1) / (-1 - t) ** k - k * value) / t
            return value

    return compute


def _log_abs(function: RealFunction) -> RealFunction:
    return lambda c, *args: c.log(abs(function(c, *args)))


def _sign(function: RealFunction) -> RealFunction:
    """For a function that is positive where its arguments are."""
    return lambda c, *args: c.one if min(args) > 0 else c.sign(function(c, *args).real)


def _regularize(function: RealFunction) -> RealFunction:
    return lambda c, a, x: c.log(function(c, a, x) * c.rgamma(a)) if a > 0 else c.nan


def _limit_arguments(function: RealFunction) -> RealFunction:
    def compute(c: Context, *args: Real) -> Real:
        _require_at_most(MAX_ARGUMENT, *args)
        return function(c, *args)

    return compute


def _get_method(name: str) -> RealFunction:
    return lambda c, *args: getattr(c, name)(*args)


PRECISE_FUNCTIONS: dict[str, RealFunction] = {
    **{
        name: _get_method(name)
        for name in "log log1p sqrt asin acos atan atan2 asinh acosh atanh erfinv".split()  # noqa: SIM905
    },
    **{name: _limit_arguments(_get_method(name)) for name in ("sin", "cos", "tan")},
    "exp": _exp,
    "Mod": _modulo,
    "log_abs": lambda c, u: c.log(abs(u)),
    "power_sign": lambda c, u, k: c.one if u >= 0 else c.cospi(k) if c.isint(k) else c.nan,
    "expm1": _expm1,
    "pow": _power,
    "logaddexp": _log_add_exp,
    "softplus": lambda c, u: _log_add_exp(c, c.zero, u),
    "expit": _expit,
    "logistic": _expit,
    "log1p_ratio": _differentiate_ratio("log1p"),
    "expm1_ratio": _differentiate_ratio("expm1"),
    "sinh": lambda c, u: (_expm1(c, u) - _expm1(c, -u)) / 2,
    "cosh": lambda c, u: (_exp(c, u) + _exp(c, -u)) / 2,
    "tanh": lambda c, u: c.tanh(u) if abs(u) < c.prec else c.sign(u),
    "erf": lambda c, u: c.erf(u) if abs(u) < c.prec else c.sign(u),
    "erfc": _erfc,
    "log_erfc": _log_erfc,
    "erfc_hazard": _erfc_hazard,
    "erfc_hazard_excess": _limit_arguments(_erfc_hazard_excess),
    "log_erf_difference": _log_erf_difference,
    "loggamma": lambda c, u: _log_abs_gamma(c, u) if u >= 0 else c.nan,
    "log_abs_gamma": _limit_arguments(_log_abs_gamma),
    "gamma_sign": lambda c, u: c.one if u > 0 or c.isint(u) else c.sign(c.sinpi(u)),
    "digamma": lambda c, u: _polygamma(c, u, 0),
    "trigamma": lambda c, u: _polygamma(c, u, 1),
    "polygamma": _polygamma,
    "log_gamma_cdf": _limit_arguments(_regularize(_lower_gamma)),
    "log_gamma_sf": _limit_arguments(_regularize(_upper_gamma)),
    "log_lowergamma": _limit_arguments(_log_abs(_lower_gamma)),
    "log_uppergamma": _limit_arguments(_log_abs(_upper_gamma)),
    "lowergamma_sign": _limit_arguments(_sign(_lower_gamma)),
    "uppergamma_sign": _limit_arguments(_sign(_upper_gamma)),
    "log_beta_cdf": _log_beta_cdf,
    "log_betainc": _log_abs(_incomplete_beta),
    "betainc_sign": _sign(_incomplete_beta),
    "log_besseli": _limit_arguments(_log_abs(_besseli)),
    "besseli_sign": _limit_arguments(_sign(_besseli)),
    "besseli_ratio": _limit_arguments(
        lambda c, v, z: _besseli(c, v + 1, z) / _besseli(c, v, z) if z or v < 0 else z
    ),
    "log_besselk": _limit_arguments(_log_abs(_besselk)),
    "besselk_ratio": _limit_arguments(lambda c, v, z: _besselk(c, v + 1, z) / _besselk(c, v, z)),
    "besselj": _limit_arguments(_bessel("besselj")),
    "zeta": _limit_arguments(_zeta),
    "Ei": _limit_arguments(_get_method("ei")),
    "LambertW": lambda c, z, branch: c.lambertw(z, int(branch)),
}


# With more than MAX_SPECIAL_DIGITS, these take seconds.
COSTLY_PATTERN = re.compile("slope|gamma_cdf|gamma_sf|ergamma|beta|bessel|zeta|erfinv")


def evaluate_precisely(c: Context, name: str, extra: Any, args: Sequence[Real]) -> Real:
    """The function of the node (name, extra), or NaN where that is complex or undefined."""
    if any(map(c.isnan, args)):
        return c.nan
    if COSTLY_PATTERN.search(name):
        _require_at_most(MAX_SPECIAL_DIGITS, c.dps)
        _require_at_most(MAX_MAGNITUDE, *(c.mag(arg) for arg in args if arg and c.isfinite(arg)))
    try:
        if name == "slope":
            function, orders = PRECISE_FUNCTIONS[extra[0]], map(extra[1].count, range(len(args)))
            # mpmath's step is absolute, and must be small beside an argument near a pole at 0.
            extra_bits = 10 + max([0, *(-c.mag(args[i]) for i in extra[1] if args[i])])
            _require_at_most(MAX_MAGNITUDE, extra_bits)
            result = c.diff(
                lambda *point: function(c, *point), list(args), list(orders), addprec=extra_bits
            )
        else:
            result = PRECISE_FUNCTIONS[name](c, *args, *([] if extra is None else [extra]))
    except ArithmeticError, ValueError, TypeError, mpmath.libmp.NoConvergence:
        raise NotComputableError from None
    result = c.convert(result)
    return c.nan if result.imag else result.real


def fill_by_mpmath(values: Any, mask: Any, name: str, extra: Any, args: Sequence[Any]) -> Any:
    """`values`, with the elements in `mask` computed by mpmath, once for each distinct one."""
    values = np.array(values, float)
    table = np.stack([np.broadcast_to(arg, values.shape)[mask] for arg in args], -1)
    distinct, indices = np.unique(table, axis=0, return_inverse=True)
    c, results = get_context(DOUBLE_DIGITS), np.full(len(distinct), np.nan)
    for i, row in enumerate(distinct.tolist()):
        with suppress(NotComputableError):
            results[i] = evaluate_precisely(c, name, extra, list(map(c.mpf, row)))
    values[mask] = results[indices.ravel()]
    return values[()]


def widen_domain(name: str, domain: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    """A decorator: where the function is not finite but `domain(*args)` holds, use mpmath."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def compute(*args: Any, order: int | None = None) -> Any:
            values = function(*args) if order is None else function(*args, order)
            if math.isfinite(values.sum() if type(values) is np.ndarray else values):
                return values
            mask = ~np.isfinite(values) & domain(*args) & np.isfinite(sum(args))
            return fill_by_mpmath(values, mask, name, order, args) if mask.any() else values

        return compute

    return decorate
