"""Functions in forms that survive where the naive ones overflow or cancel."""

import math
import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from .precise import widen_domain

SERIES_BELOW = 0.1
SERIES_TERMS = 20
MAX_BETA_TERMS = 1000
SMALLEST = 1e-280
NARROW_INTERVAL = 0.05  # of a width, relative to the scale on which the normal density changes
# A double-exponential rule for ∫f(v)dv over v > 0, where f falls about as e⁻ᵛ does.
_STEPS = np.arange(-4, 5.6, 0.125)
TAIL_NODES = np.exp(_STEPS - np.exp(-_STEPS))
TAIL_WEIGHTS = 0.125 * TAIL_NODES * (1 + np.exp(-_STEPS))


def times(a: Any, b: Any) -> Any:
    """An integrand's product, in which zero wins: as in 0·log 0, or a branch that is not taken."""
    product = a * b
    if np.isnan(product).any():
        return np.where((a == 0) | (b == 0), 0.0, product)[()]
    return product


def gamma_sign(u: Any) -> Any:
    """1 at the poles, where exp(−log|Γ|) is 0."""
    return np.where((u < 0) & (np.floor(u) % 2 == 1) & (u != np.floor(u)), -1.0, 1.0)[()]


@widen_domain("polygamma", lambda u: u < 0)
def polygamma(u: Any, order: int) -> Any:
    u = np.where(u > -1e3, u, np.nan)  # SciPy would take a step for each unit below zero
    return (-1) ** (order + 1) * math.factorial(order) * scipy.special.zeta(order + 1, u)


@widen_domain("digamma", lambda u: u < 0)
def digamma(u: Any) -> Any:
    """Infinite at the poles. SciPy's is NaN there, and loses digits beside them."""
    if not np.any(u < 0):
        return scipy.special.psi(u)
    reflected = scipy.special.psi(1 - u) - np.pi / np.tan(np.pi * (u - np.round(u)))
    return np.where(u < 0, reflected, scipy.special.psi(u))[()]


def trigamma(u: Any) -> Any:
    """On many positive values, a series is twenty times as quick as SciPy."""
    if np.size(u) > 100 and u.min() > 1e-100 and u.max() < 1e100:
        return positive_trigamma(u)
    return polygamma(u, order=1)


def positive_trigamma(u: Any) -> Any:
    """Shift u by 8, to where the asymptotic series is good to 1e-13. The terms go in pairs."""
    a = u * (u + 7.0)
    square, b, c, d = 4.0 * a + 49.0, a + 6.0, a + 10.0, a + 12.0
    shift = (square / a - 2.0) / a + (square / b - 2.0) / b
    shift = shift + (square / c - 2.0) / c + (square / d - 2.0) / d
    u = u + 8.0
    r = 1.0 / (u * u)
    tail = 1 / 6 - r * (
        1 / 30 - r * (1 / 42 - r * (1 / 30 - r * (5 / 66 - r * (691 / 2730 - r * (7 / 6)))))
    )
    return shift + (1.0 + (0.5 + tail / u) / u) / u


def log_erfc(u: Any) -> Any:
    return scipy.special.log_ndtr(-math.sqrt(2) * u) + math.log(2)


def erfc_hazard(u: Any) -> Any:
    """−d/du log erfc(u)."""
    return 2 / math.sqrt(math.pi) / scipy.special.erfcx(u)


def erfc_hazard_excess(u: Any) -> Any:
    """The hazard less its asymptote 2u; far out, by Laplace's continued fraction."""

    def compute_tail(u: Any) -> Any:
        fraction = u
        for k in range(SERIES_TERMS + 10, 1, -1):
            fraction = u + k / 2 / fraction
        return 1 / fraction

    return _replace_where(erfc_hazard(u) - 2 * u, u > 3.5, compute_tail, u)


def log_erf_difference(a: Any, b: Any) -> Any:
    """log(erf a − erf b): from whichever tail is nearer, or by quadrature if the ends are close."""
    left = a < -b
    near, far = log_erfc(np.where(left, -a, b)), log_erfc(np.where(left, -b, a))
    result = near + np.log(-np.expm1(far - near))
    half, middle = (a - b) / 2, (a + b) / 2
    if not np.any(is_narrow := half * (1 + np.abs(middle)) < NARROW_INTERVAL):
        return result
    nodes, weights = _get_legendre_rule()
    offsets = np.multiply.outer(half, nodes)
    mean = np.exp(-offsets * (2 * np.asarray(middle)[..., None] + offsets)) @ weights
    return np.where(is_narrow, np.log(half * mean * (2 / math.sqrt(math.pi))) - middle**2, result)[
        ()
    ]


@cache
def _get_legendre_rule() -> tuple[Any, Any]:
    return np.polynomial.legendre.leggauss(6)


def _scale_besseli(order: Any, z: Any) -> Any:
    """e⁻ᶻ·I(z), or NaN where that underflows."""
    if isinstance(order, float) and order in (0, 1):
        return scipy.special.i1e(z) if order else scipy.special.i0e(z)
    value = scipy.special.ive(order, z)
    return np.where((np.abs(value) < SMALLEST) & (z != 0), np.nan, value)[()]


def _is_besseli_real(order: Any, z: Any) -> Any:
    return (z > 0) | ((z < 0) & (order == np.floor(order)))


@widen_domain("log_besseli", _is_besseli_real)
def log_besseli(order: Any, z: Any) -> Any:
    return np.log(np.abs(_scale_besseli(order, z))) + np.abs(z)


@widen_domain("besseli_sign", _is_besseli_real)
def besseli_sign(order: Any, z: Any) -> Any:
    return np.where((order >= 0) & (z >= 0), 1.0, np.sign(_scale_besseli(order, z)))[()]


@widen_domain("besseli_ratio", lambda order, z: (z == 0) | _is_besseli_real(order, z))
def besseli_ratio(order: Any, z: Any) -> Any:
    return _scale_besseli(order + 1, z) / _scale_besseli(order, z)


@widen_domain("log_besselk", lambda order, z: z > 0)
def log_besselk(order: Any, z: Any) -> Any:
    return np.log(scipy.special.kve(order, z)) - z


@widen_domain("besselk_ratio", lambda order, z: z > 0)
def besselk_ratio(order: Any, z: Any) -> Any:
    below = scipy.special.kve(order, z)
    return scipy.special.kve(order + 1, z) / below + 0 * below


@widen_domain("besselj", _is_besseli_real)
def besselj(order: Any, z: Any) -> Any:
    value = scipy.special.jv(order, z)
    return np.where((np.abs(value) < SMALLEST) & (z != 0), np.nan, value)[()]


def _replace_where(values: Any, mask: Any, function: Callable[..., Any], *args: Any) -> Any:
    """`values`, with `function` computed on just the elements in `mask`."""
    if not np.any(mask):
        return values
    values = np.array(values)
    values[mask] = function(*(np.broadcast_to(arg, values.shape)[mask] for arg in args))
    return values[()]


@widen_domain("log_gamma_cdf", lambda a, x: (a > 0) & (x > 0))
def log_gamma_cdf(a: Any, x: Any) -> Any:
    def compute_tail(a: Any, x: Any) -> Any:
        series = scipy.special.hyp1f1(1, a + 1, x)
        return a * np.log(x) - x - scipy.special.gammaln(a + 1) + np.log(series)

    fraction = scipy.special.gammainc(a, x)
    return _replace_where(np.log(fraction), fraction < SMALLEST, compute_tail, a, x)


def log_gamma_sf(a: Any, x: Any) -> Any:
    def compute_tail(a: Any, x: Any) -> Any:
        return _log_upper_tail(a, x) - scipy.special.gammaln(a)

    fraction = scipy.special.gammaincc(a, x)
    is_tail = (fraction < SMALLEST) & (x < np.inf) & (a > 0)
    return _replace_where(np.log(fraction), is_tail, compute_tail, a, x)


def _log_upper_tail(a: Any, x: Any) -> Any:
    """log Γ(a, x) for x > max(a, 0), from Γ(a, x) = xᵃ⁻¹e⁻ˣ ∫(1 + u/x)ᵃ⁻¹e⁻ᵘ du.

    Below x = 1, the part from x to 1 is added as a series.
    """
    start = np.maximum(x, 1.0)
    rate = 1 + (1 - a) / start
    u = TAIL_NODES / rate[:, None]
    integral = np.exp((a - 1)[:, None] * np.log1p(u / start[:, None]) - u) @ TAIL_WEIGHTS / rate
    result = (a - 1) * np.log(start) - start + np.log(integral)

    def add_series(tail: Any, a: Any, x: Any) -> Any:
        # Σ (−1)ᵏ/k!·(1 − xᵃ⁺ᵏ)/(a + k), with xᵃ taken out.
        k, depth = np.arange(SERIES_TERMS), -np.log(x)[:, None]
        powers = np.maximum(a[:, None] * depth, -k * depth)
        terms = np.exp(powers) * scipy.special.exprel(-np.abs(a[:, None] + k) * depth) * depth
        series = terms @ ((-1.0) ** k / scipy.special.gamma(k + 1.0))
        return np.logaddexp(tail, a * np.log(x) + np.log(series))

    return _replace_where(result, x < 1, add_series, result, a, x)


def _is_incomplete_gamma_real(a: Any, x: Any) -> Any:
    return (x > 0) | ((x < 0) & (a > 0) & (a == np.floor(a)))


@widen_domain("log_lowergamma", _is_incomplete_gamma_real)
def log_lowergamma(a: Any, x: Any) -> Any:
    return log_gamma_cdf(a, x) + scipy.special.gammaln(a)


@widen_domain("log_uppergamma", _is_incomplete_gamma_real)
def log_uppergamma(a: Any, x: Any) -> Any:
    result = np.where(x == np.inf, -np.inf, log_gamma_sf(a, x) + scipy.special.gammaln(a))[()]
    result = np.where((a <= 0) & (x == 0), np.inf, result)[()]
    return _replace_where(result, (a <= 0) & (x > 0) & (x < np.inf), _log_upper_tail, a, x)


@widen_domain("lowergamma_sign", _is_incomplete_gamma_real)
def lowergamma_sign(a: Any, x: Any) -> Any:
    return np.where((a > 0) & (x >= 0), 1.0, np.nan)[()]


@widen_domain("uppergamma_sign", _is_incomplete_gamma_real)
def uppergamma_sign(a: Any, x: Any) -> Any:
    return np.where((a == a) & (x >= 0), 1.0, np.nan)[()]


@widen_domain("log_beta_cdf", lambda a, b, x: (x > 0) & (x < 1) & (a > 0) & (b > 0))
def log_beta_cdf(a: Any, b: Any, x: Any) -> Any:
    fraction = scipy.special.betainc(a, b, x)
    return np.log(np.where(fraction < SMALLEST, 0.0, fraction))


def _sum_beta_series(a: Any, b: Any, x: Any) -> Any:
    """B(x; a, b)/xᵃ = Σ (1 − b)ₙxⁿ/(n!·(a + n)); NaN where that converges slowly or cancels."""
    count = int(np.clip((40 - 4 * b.min()) / -np.log(x.max()), 30, MAX_BETA_TERMS))
    n = np.arange(1.0, count)
    terms = np.cumprod((n - b[:, None]) / n * x[:, None], 1) / (a[:, None] + n)
    total, size = terms.sum(1) + 1 / a, np.abs(terms).sum(1) + 1 / np.abs(a)
    is_accurate = (np.abs(terms[:, -1]) < 1e-17 * (1 - x) * size) & (size < 30 * np.abs(total))
    return np.where(is_accurate, total, np.nan)


def _needs_beta_series(a: Any, b: Any, x: Any) -> Any:
    return ((a <= 0) | (b <= 0)) & (x > 0) & (x < 1)


@widen_domain("log_betainc", lambda a, b, x: (x > 0) & (x < 1))
def log_betainc(a: Any, b: Any, x: Any) -> Any:
    def continue_below_zero(a: Any, b: Any, x: Any) -> Any:
        return a * np.log(x) + np.log(np.abs(_sum_beta_series(a, b, x)))

    values = np.where(
        (x == 0) & (a > 0), -np.inf, log_beta_cdf(a, b, x) + scipy.special.betaln(a, b)
    )
    return _replace_where(values[()], _needs_beta_series(a, b, x), continue_below_zero, a, b, x)


@widen_domain("betainc_sign", lambda a, b, x: (x > 0) & (x < 1))
def betainc_sign(a: Any, b: Any, x: Any) -> Any:
    mask = _needs_beta_series(a, b, x) & (a <= 0)
    return np.sign(_replace_where(np.ones(np.shape(mask))[()], mask, _sum_beta_series, a, b, x))


@widen_domain("zeta", lambda s, q: (s != 1) & ((q > 0) | (s == np.floor(s))))
def zeta(s: Any, q: Any) -> Any:
    def continue_below_one(s: Any, q: Any) -> Any:
        """By the Euler–Maclaurin formula, after 9 terms."""
        k, end = np.arange(1, 11), q + 9
        head = ((q[:, None] + np.arange(9)) ** -s[:, None]).sum(1)
        rising = scipy.special.poch(s[:, None], 2 * k - 1) * end[:, None] ** (1.0 - 2 * k)
        weights = 2 * (-1.0) ** (k + 1) * scipy.special.zeta(2.0 * k) / (2 * np.pi) ** (2 * k)
        return head + end**-s * (end / (s - 1) + 0.5 + rising @ weights)

    values = scipy.special.zeta(s, np.where(q > -1e3, q, np.nan))
    return _replace_where(values, (s > -1) & (s < 1) & (q > 0), continue_below_one, s, q)


def log1p_ratio(t: Any, order: int) -> Any:
    """A derivative of log(1 + t)/t, which is smooth at 0."""
    value = np.log1p(t) / t
    for k in range(1, order + 1):
        value = (-math.factorial(k - 1) / (-1 - t) ** k - k * value) / t
    return _near_zero(t, value, order, lambda k: (-1) ** k / (k + 1))


def expm1_ratio(t: Any, order: int) -> Any:
    """A derivative of (eᵗ − 1)/t, which is smooth at 0."""
    value = np.expm1(t) / t
    for k in range(1, order + 1):
        value = (np.exp(t) - k * value) / t
    return _near_zero(t, value, order, lambda k: 1 / math.factorial(k + 1))


def _near_zero(t: Any, value: Any, order: int, coefficient: Callable[[int], float]) -> Any:
    series = [coefficient(k) * math.perm(k, order) for k in range(SERIES_TERMS, order - 1, -1)]
    return np.where(np.abs(t) < SERIES_BELOW, np.polyval(series, t), value)[()]


def compute_norm(*values: Any) -> Any:
    """A norm of the arguments, element by element."""
    return reduce(operator.add, map(np.abs, values))


def compute_rounding_width(*terms: Any) -> Any:
    """The magnitude of a sum's terms, or 0 if one is infinite."""
    width = compute_norm(*terms)
    return np.where(width < np.inf, width, 0.0)[()]


def compute_modulo(a: Any, b: Any, width: Any) -> Any:
    excess = np.abs(np.fmod(a, b))
    return np.where(np.minimum(excess, np.abs(b) - excess) < width, 0.0, np.mod(a, b))[()]


def lambert_w(z: Any, branch: Any) -> Any:
    w = scipy.special.lambertw(z, np.asarray(branch, dtype=int))
    return np.where(w.imag == 0, w.real, np.nan)[()]
