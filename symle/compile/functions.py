"""The table of functions: how each is computed, and its derivative by each argument."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy
import sympy as sp

from . import arrays, differences, quantiles, special
from .graph import Graph, Node


class Differenced(NamedTuple):
    """A partial derivative that has no formula."""

    reach: Callable[..., Any]  # from the arguments, a distance over which the function is smooth


class Trait(Flag):
    """What the bounds on rounding errors may assume of a function, or must allow for."""

    NONE = 0
    WELL_CONDITIONED = auto()  # |u·f′/f| is moderate wherever f is within the range of doubles
    POWER_LIKE = auto()  # |u·f′/f| is at most about 2 for u ≥ 0
    ABSOLUTE_ERROR = auto()  # its own error does not vanish with its value
    LOGARITHMIC = auto()  # its infinities are those of a logarithm, so 0·f is 0
    UNDERFLOWS = auto()
    OVERFLOWS = auto()
    POSITIVE = auto()
    NO_ROUNDING = auto()  # the result is exact if the arguments are
    STEP = auto()  # its values are integers, and constant between jumps


BENIGN = Trait.WELL_CONDITIONED
DECAYING = BENIGN | Trait.UNDERFLOWS | Trait.POSITIVE
GROWING = BENIGN | Trait.OVERFLOWS
SPECIAL_LOGARITHM = Trait.LOGARITHMIC | Trait.ABSOLUTE_ERROR
STEP = Trait.STEP | Trait.NO_ROUNDING


@dataclass(frozen=True)
class Function:
    array: Callable[..., Any] | str  # or a name in scipy.special, which is slow to import
    # Each takes (graph, the node, its arguments). There are none for a step function.
    partials: tuple[Callable[..., Node] | Differenced, ...] = ()
    scalar: Callable[..., Any] | None = None  # quicker on one float; it may raise
    traits: Trait = Trait.NONE
    error: float = 2  # of `array`, in units of the rounding of a double
    slow: bool = False  # worth tabulating over repeated values
    on_rows: Callable[..., Node] | None = None  # the same, by functions that NumPy vectorises


def _gauss(g: Graph, u: Node, scale: float, less: Node | None = None) -> Node:
    """scale · erf′(u) · exp(−less)."""
    exponent = g.subtract(g.power(g.wrap("whole", u), 2, -1), less or g.zero)
    return g.mul(g.exp(exponent), g.constant(2 / sp.sqrt(sp.pi)), scale=scale)


def _one_plus(g: Graph, u: Node, scale: float = 1, constant: float = 1) -> Node:
    return g.wrap("whole", g.linear([(scale, u)], constant))


def _over_root(g: Graph, u: Node, square: float, constant: float, scale: float = 1) -> Node:
    """scale / √(square·u² + constant)."""
    return g.power(g.node("sqrt", g.linear([(square, g.power(u, 2))], constant)), -1, scale)


def _gamma_kernel(g: Graph, f: Node, a: Node, x: Node, scale: float) -> Node:
    """scale · xᵃ⁻¹e⁻ˣ/exp(f), where f is the logarithm of an incomplete gamma function."""
    exponent = g.linear([(1, g.mul(_one_plus(g, a, 1, -1), g.node("log", x))), (-1, x), (-1, f)])
    return g.mul(g.exp(exponent), scale=scale)


def _regularized_gamma_kernel(g: Graph, f: Node, a: Node, x: Node, scale: float) -> Node:
    return _gamma_kernel(g, g.add(f, g.node("loggamma", a)), a, x, scale)


def _signed_gamma_kernel(g: Graph, f: Node, a: Node, x: Node, scale: float) -> Node:
    """The same for log|Γ(a, x)| and log|γ(a, x)|, where x < 0 is valid for an integer a."""
    exponent = _one_plus(g, a, 1, -1)
    power_sign = g.node("power_sign", x, exponent)
    power = g.mul(exponent, g.node("log_abs", x))
    kernel = g.exp(g.linear([(1, power), (-1, x), (-1, f)]))
    sign = g.node(SIGNS[f.op], a, x)
    return g.mul(kernel, power_sign, sign, scale=scale)


def _beta_kernel(g: Graph, f: Node, a: Node, b: Node, x: Node) -> Node:
    """xᵃ⁻¹(1 − x)ᵇ⁻¹/exp(f)."""
    left = g.mul(_one_plus(g, a, 1, -1), g.node("log", x))
    right = g.mul(_one_plus(g, b, 1, -1), g.node("log1p", g.mul(x, scale=-1)))
    return g.exp(g.subtract(g.add(left, right), f))


def _regularized_beta_kernel(g: Graph, f: Node, a: Node, b: Node, x: Node) -> Node:
    gammas = [(1, a), (1, b), (-1, g.add(a, b))]
    log_beta = g.linear((weight, g.node("loggamma", u)) for weight, u in gammas)
    return _beta_kernel(g, g.add(f, log_beta), a, b, x)


def _riccati(g: Graph, f: Node, v: Node, z: Node, sign: int) -> Node:
    """The derivative by z of I(v + 1)/I(v) for `sign` 1, and of K(v + 1)/K(v) for −1."""
    terms = [(-sign, g.power(f, 2)), (-1, g.mul(_one_plus(g, v, 2), f, g.power(z, -1)))]
    return g.wrap("whole", g.linear(terms, sign))


def _log_bessel_derivative(g: Graph, ratio: str, v: Node, z: Node, sign: int) -> Node:
    return g.linear([(sign, g.node(ratio, v, z)), (1, g.mul(v, g.power(z, -1)))])


def _besselj_derivative(g: Graph, f: Node, v: Node, z: Node) -> Node:
    if v.op != "number" and v.op != "constant":
        # Near an order of 0 and for a small z, J is too sensitive to the rounding of v − 1.
        return g.subtract(g.mul(v, f, g.power(z, -1)), g.node("besselj", g.add(v, constant=1), z))
    return g.linear((-k / 2, g.node("besselj", g.add(v, constant=k), z)) for k in (-1, 1))


def _build_hazard_excess(g: Graph, u: Node) -> Node:
    if g.is_exact:
        return g.node("erfc_hazard_excess", u)
    return g.wrap("whole", g.linear([(1, g.node("erfc_hazard", u)), (-2, u)]))


def _differentiate_power(g: Graph, f: Node, u: Node, k: Node) -> Node:
    """By u. The condition makes it 0 at k = 0, even where u is 0 too."""
    is_variable = g.node("!=", k, g.zero) if g.is_exact and k.op != "number" else g.one
    return g.mul(k, is_variable, g.node("pow", u, g.add(k, constant=-1)))


def _differentiate_modulo(g: Graph, f: Node, a: Node, b: Node, width: Node) -> Node:
    """By b: minus the quotient, which is an integer but for rounding."""
    quotient = g.mul(g.wrap("whole", g.subtract(a, f)), g.power(b, -1))
    return _negate(g, g.node("floor", g.add(quotient, constant=0.5)))


def _reach_from_poles(order: Any, first_pole: float = 0.0) -> Any:
    """For an order with poles at `first_pole` and at each integer below it."""
    distance = np.where(order > first_pole, order - first_pole, np.abs(order - np.rint(order)))
    return np.minimum(np.sqrt(1 + np.abs(order)), distance)


def _reach_of_uppergamma(a: Any, x: Any) -> Any:
    """Γ(a, x) has no poles, but for a small x it bends within 1/|log x| of a = 0."""
    near_zero = 1 / (1 - np.log(np.clip(np.abs(x), 1e-300, 1)))
    return np.minimum(np.sqrt(1 + np.abs(a)), np.maximum(np.abs(a), near_zero))


def _reach_of_besselk(v: Any, z: Any) -> Any:
    return np.maximum(_reach_of_uppergamma(v, z), np.sqrt(np.minimum(z, 1e4)))


BY_SHAPE = Differenced(lambda a, *_: _reach_from_poles(a))
BY_BESSELI_ORDER = Differenced(lambda v, z: np.maximum(_reach_from_poles(v, -1.0), 0.1))
BY_BESSELK_ORDER = Differenced(_reach_of_besselk)


def _next_order(g: Graph, f: Node, u: Node) -> Node:
    return g.node(f.op, u, extra=f.extra + 1)


def _compare(relation: Callable[[Any, Any], Any]) -> Function:
    return Function(lambda a, b: relation(a, b) * 1.0, traits=STEP)


def _negate(g: Graph, u: Node) -> Node:
    return g.mul(u, scale=-1)


def _build_logistic_density(g: Graph, u: Node) -> Node:
    return g.mul(g.node("expit", u), g.node("expit", _negate(g, u)))


def _half_angle(g: Graph, u: Node) -> tuple[Node, Node]:
    """t = tan(u/2), and 2/(1 + t²): their product is sin u, and the second is 1 + cos u."""
    t = g.node("tan", g.mul(u, scale=0.5))
    return t, g.node("divide", g.number(2), g.add(g.power(t, 2), g.one))


def _log_add_exp(g: Graph, a: Node, b: Node) -> Node:
    gap = g.subtract(g.node("Min", a, b), top := g.node("Max", a, b))
    return g.add(top, g.node("log1p", g.exp(gap)))


def _define_special_logarithm(
    array: Callable[..., Any], *partials: Callable[..., Node] | Differenced
) -> Function:
    return Function(array, partials, traits=SPECIAL_LOGARITHM, error=16, slow=True)


FUNCTIONS: dict[str, Function] = {
    "exp": Function(np.exp, (lambda g, f, u: f,), math.exp, DECAYING | GROWING),
    "expm1": Function(np.expm1, (lambda g, f, u: g.exp(u),), math.expm1, GROWING),
    "log": Function(np.log, (lambda g, f, u: g.power(u, -1),), math.log, Trait.LOGARITHMIC),
    "log_abs": Function(
        lambda u: np.log(np.abs(u)), (lambda g, f, u: g.power(u, -1),), traits=Trait.LOGARITHMIC
    ),
    "log1p": Function(
        np.log1p,
        (lambda g, f, u: g.power(g.add(u, g.one), -1),),
        math.log1p,
        Trait.LOGARITHMIC | Trait.POWER_LIKE,
    ),
    "sqrt": Function(
        np.sqrt,
        (lambda g, f, u: g.power(f, -1, 0.5),),
        math.sqrt,
        BENIGN | Trait.POSITIVE | Trait.POWER_LIKE,
    ),
    "pow": Function(
        np.power,
        (
            _differentiate_power,
            lambda g, f, u, k: g.mul(f, g.node("log_abs", u)),
        ),
        math.pow,
        Trait.UNDERFLOWS | Trait.OVERFLOWS,
    ),
    "power_sign": Function(lambda u, k: np.where(u < 0, np.power(-1.0, k), 1.0)[()], traits=STEP),
    "logaddexp": Function(
        np.logaddexp,
        (
            lambda g, f, a, b: g.node("expit", g.subtract(a, b)),
            lambda g, f, a, b: g.node("expit", g.subtract(b, a)),
        ),
        traits=SPECIAL_LOGARITHM,
        on_rows=_log_add_exp,
    ),
    "expit": Function(
        "expit",
        (lambda g, f, u: _build_logistic_density(g, u),),
        traits=DECAYING,
        on_rows=lambda g, u: g.power(g.add(g.exp(_negate(g, u)), g.one), -1),
    ),
    # log(1 + eᵘ) and its derivative, which on rows share one exponential with the second.
    "softplus": Function(
        lambda u: np.logaddexp(0.0, u),
        (lambda g, f, u: g.node("logistic", u),),
        traits=DECAYING | Trait.LOGARITHMIC,
        on_rows=lambda g, u: g.node("log1p", g.exp(u)),
    ),
    "logistic": Function(
        "expit",
        (lambda g, f, u: g.mul(f, g.node("expit", _negate(g, u))),),
        traits=DECAYING,
        on_rows=lambda g, u: g.mul(g.exp(u), g.power(g.add(g.exp(u), g.one), -1)),
    ),
    "log1p_ratio": Function(special.log1p_ratio, (_next_order,), error=500),
    "expm1_ratio": Function(special.expm1_ratio, (_next_order,), traits=GROWING, error=500),
    "sin": Function(
        np.sin,
        (lambda g, f, u: g.node("cos", u),),
        math.sin,
        on_rows=lambda g, u: g.mul(*_half_angle(g, u)),
    ),
    "cos": Function(
        np.cos,
        (lambda g, f, u: _negate(g, g.node("sin", u)),),
        math.cos,
        Trait.ABSOLUTE_ERROR,
        on_rows=lambda g, u: g.add(_half_angle(g, u)[1], constant=-1),
    ),
    # A number that may be arbitrary, such as the shift in a log-sum-exp, has no error.
    "arbitrary": Function(lambda u: u, traits=Trait.NO_ROUNDING),
    "divide": Function(np.divide),
    "tan": Function(np.tan, (lambda g, f, u: _one_plus(g, g.power(f, 2)),), math.tan),
    "asin": Function(np.arcsin, (lambda g, f, u: _over_root(g, u, -1, 1),), math.asin),
    "acos": Function(np.arccos, (lambda g, f, u: _over_root(g, u, -1, 1, -1),), math.acos),
    "atan": Function(
        np.arctan, (lambda g, f, u: g.power(_one_plus(g, g.power(u, 2)), -1),), traits=BENIGN
    ),
    "atan2": Function(
        np.arctan2,
        (
            lambda g, f, y, x: g.mul(x, g.power(g.add(g.power(x, 2), g.power(y, 2)), -1)),
            lambda g, f, y, x: g.mul(y, g.power(g.add(g.power(x, 2), g.power(y, 2)), -1, -1)),
        ),
        math.atan2,
        BENIGN,
    ),
    "sinh": Function(np.sinh, (lambda g, f, u: g.node("cosh", u),), math.sinh, GROWING),
    "cosh": Function(
        np.cosh, (lambda g, f, u: g.node("sinh", u),), math.cosh, GROWING | Trait.POSITIVE
    ),
    "tanh": Function(
        np.tanh,
        (lambda g, f, u: g.mul(_build_logistic_density(g, g.mul(u, scale=2)), scale=4),),
        math.tanh,
        BENIGN,
    ),
    "asinh": Function(np.arcsinh, (lambda g, f, u: _over_root(g, u, 1, 1),), math.asinh, BENIGN),
    "acosh": Function(np.arccosh, (lambda g, f, u: _over_root(g, u, 1, -1),), math.acosh),
    "atanh": Function(
        np.arctanh,
        (lambda g, f, u: g.power(_one_plus(g, g.power(u, 2), -1), -1),),
        traits=Trait.LOGARITHMIC,
    ),
    "erf": Function("erf", (lambda g, f, u: _gauss(g, u, 1),), math.erf, BENIGN),
    "erfc": Function("erfc", (lambda g, f, u: _gauss(g, u, -1),), math.erfc, DECAYING, error=16),
    "erfinv": Function("erfinv", (lambda g, f, u: g.power(_gauss(g, f, 1), -1),), error=4),
    "log_erfc": Function(
        special.log_erfc,
        (lambda g, f, u: _negate(g, g.node("erfc_hazard", u)),),
        traits=SPECIAL_LOGARITHM | BENIGN,
        error=4,
        on_rows=lambda g, u: g.node("log", g.node("erfc", u)),
    ),
    "erfc_hazard": Function(
        special.erfc_hazard,
        (lambda g, f, u: g.mul(f, _build_hazard_excess(g, u)),),
        traits=DECAYING,
        error=16,
        on_rows=lambda g, u: g.mul(_gauss(g, u, 1), g.power(g.node("erfc", u), -1)),
    ),
    "erfc_hazard_excess": Function(
        special.erfc_hazard_excess,
        (lambda g, f, u: _one_plus(g, g.mul(f, g.node("erfc_hazard", u)), 1, -2),),
        traits=BENIGN | Trait.POSITIVE,
        error=64,
    ),
    "log_erf_difference": Function(
        special.log_erf_difference,
        (lambda g, f, a, b: _gauss(g, a, 1, f), lambda g, f, a, b: _gauss(g, b, -1, f)),
        traits=SPECIAL_LOGARITHM,
        error=16,
    ),
    # NaN below 0, as SymPy's is complex there.
    "loggamma": Function(
        "loggamma",
        (lambda g, f, u: g.node("digamma", u),),
        lambda u: math.lgamma(u) if u > 0.0 else math.nan,
        SPECIAL_LOGARITHM | Trait.POWER_LIKE | BENIGN,
        slow=True,
    ),
    "log_abs_gamma": Function(
        "gammaln",
        (lambda g, f, u: g.node("digamma", u),),
        math.lgamma,
        SPECIAL_LOGARITHM | Trait.POWER_LIKE,
        slow=True,
    ),
    "gamma_sign": Function(special.gamma_sign, traits=STEP),
    "digamma": Function(
        special.digamma,
        (lambda g, f, u: g.node("trigamma", u),),
        lambda u: float(scipy.special.psi(u) if u > 0.0 else special.digamma(u)),
        Trait.ABSOLUTE_ERROR | Trait.POWER_LIKE,
        slow=True,
    ),
    "trigamma": Function(
        special.trigamma,
        (lambda g, f, u: g.node("polygamma", u, extra=2),),
        lambda u: special.positive_trigamma(u) if u > 0.0 else float(special.trigamma(u)),
        Trait.POSITIVE | Trait.POWER_LIKE,
        error=4,
        slow=True,
    ),
    "polygamma": Function(special.polygamma, (_next_order,), error=8, slow=True),
    # The logarithms of the regularised incomplete functions, for positive shapes.
    "log_gamma_cdf": _define_special_logarithm(
        special.log_gamma_cdf, BY_SHAPE, partial(_regularized_gamma_kernel, scale=1)
    ),
    "log_gamma_sf": _define_special_logarithm(
        special.log_gamma_sf, BY_SHAPE, partial(_regularized_gamma_kernel, scale=-1)
    ),
    "log_beta_cdf": _define_special_logarithm(
        special.log_beta_cdf,
        BY_SHAPE,
        Differenced(lambda a, b, x: _reach_from_poles(b)),
        _regularized_beta_kernel,
    ),
    # Each of these pairs is the logarithm of a function's magnitude, and its sign.
    "log_lowergamma": _define_special_logarithm(
        special.log_lowergamma, BY_SHAPE, partial(_signed_gamma_kernel, scale=1)
    ),
    "lowergamma_sign": Function(special.lowergamma_sign, traits=STEP),
    "log_uppergamma": _define_special_logarithm(
        special.log_uppergamma,
        Differenced(_reach_of_uppergamma),
        partial(_signed_gamma_kernel, scale=-1),
    ),
    "uppergamma_sign": Function(special.uppergamma_sign, traits=STEP),
    "log_betainc": _define_special_logarithm(
        special.log_betainc,
        BY_SHAPE,
        Differenced(lambda a, b, x: _reach_of_uppergamma(b, 1 - x)),
        lambda g, f, *args: g.mul(_beta_kernel(g, f, *args), g.node("betainc_sign", *args)),
    ),
    "betainc_sign": Function(special.betainc_sign, traits=STEP),
    "log_besseli": _define_special_logarithm(
        special.log_besseli,
        BY_BESSELI_ORDER,
        lambda g, f, v, z: _log_bessel_derivative(g, "besseli_ratio", v, z, 1),
    ),
    "besseli_sign": Function(special.besseli_sign, traits=STEP),
    "besseli_ratio": Function(
        special.besseli_ratio, (BY_BESSELI_ORDER, partial(_riccati, sign=1)), error=16, slow=True
    ),
    "log_besselk": _define_special_logarithm(
        special.log_besselk,
        BY_BESSELK_ORDER,
        lambda g, f, v, z: _log_bessel_derivative(g, "besselk_ratio", v, z, -1),
    ),
    "besselk_ratio": Function(
        special.besselk_ratio, (BY_BESSELK_ORDER, partial(_riccati, sign=-1)), error=16, slow=True
    ),
    "besselj": Function(
        special.besselj,
        (Differenced(lambda v, z: 0.5 + 0 * v), _besselj_derivative),
        traits=Trait.UNDERFLOWS,
        error=100,
        slow=True,
    ),
    "zeta": Function(
        special.zeta,
        (
            Differenced(
                lambda s, q: np.minimum(np.abs(s - 1), 3 / (3 + np.abs(np.log(np.abs(q)))))
            ),
            lambda g, f, s, q: g.mul(s, g.node("zeta", g.add(s, g.one), q), scale=-1),
        ),
        traits=Trait.UNDERFLOWS | Trait.OVERFLOWS,
        error=32,
        slow=True,
    ),
    "Ei": Function(
        "expi",
        (lambda g, f, u: g.mul(g.exp(u), g.power(u, -1)),),
        traits=Trait.UNDERFLOWS | Trait.OVERFLOWS,
        error=32,
    ),
    "LambertW": Function(
        special.lambert_w,
        (
            lambda g, f, z, k: g.mul(g.exp(_negate(g, f)), g.power(_one_plus(g, f), -1)),
            lambda g, f, z, k: g.zero,
        ),
        error=8,
    ),
    # The third argument is the distance within which a is taken to be a multiple of b.
    "Mod": Function(
        special.compute_modulo,
        (lambda g, f, *_: g.one, _differentiate_modulo, lambda g, f, *_: g.zero),
    ),
    "Abs": Function(
        np.abs,
        (lambda g, f, u: g.node("sign", u),),
        abs,
        BENIGN | Trait.NO_ROUNDING | Trait.POSITIVE,
    ),
    "Max": Function(
        np.maximum,
        (lambda g, f, a, b: g.node(">=", a, b), lambda g, f, a, b: g.node(">", b, a)),
        traits=BENIGN | Trait.NO_ROUNDING,
    ),
    "Min": Function(
        np.minimum,
        (lambda g, f, a, b: g.node(">=", b, a), lambda g, f, a, b: g.node(">", a, b)),
        traits=BENIGN | Trait.NO_ROUNDING,
    ),
    "vector": Function(np.array),
    "stack": Function(arrays.stack),
    "dot": Function(np.ndarray.dot),
    "inverse": Function(arrays.inverse),
    "entry": Function(lambda matrix, order: matrix[..., order[0], order[1]][()]),
    "logdet": Function(arrays.log_determinant),
    "sign": Function(np.sign, traits=STEP),
    "floor": Function(np.floor, traits=STEP),
    "ceiling": Function(np.ceil, traits=STEP),
    "==": _compare(operator.eq),
    "!=": _compare(operator.ne),
    ">": _compare(operator.gt),
    ">=": _compare(operator.ge),
    "ranked": Function(quantiles.ranked),
    "quantile": Function(quantiles.quantile),
    "norm": Function(special.compute_norm, (), math.hypot, Trait.POSITIVE),
    "rounding_width": Function(special.compute_rounding_width, traits=Trait.POSITIVE),
    # 0 where the argument is in order and NaN elsewhere: added to a value, they veto it.
    "nonnegative": Function(
        lambda u: np.where(u >= 0, 0.0, np.nan)[()], (), lambda u: 0.0 if u >= 0 else math.nan
    ),
    "positive": Function(
        lambda u: np.where(u > 0, 0.0, np.nan)[()], (), lambda u: 0.0 if u > 0 else math.nan
    ),
    "finite": Function(lambda u: u * 0.0),
}
# The function that gives the sign, for each logarithm of a magnitude.
SIGNS = {
    "log_abs_gamma": "gamma_sign",
    **{f"log_{f}": f"{f}_sign" for f in ("lowergamma", "uppergamma", "betainc", "besseli")},
}
COMPARISONS = ("==", "!=", ">", ">=")
VETOES = ("nonnegative", "positive", "finite")
# Functions of a whole matrix or column, which exist only in double precision.
ARRAY_FUNCTIONS = ("inverse", "entry", "logdet", "ranked", "quantile")


def get_traits(node: Node) -> Trait:
    return FUNCTIONS[node.op].traits if node.op in FUNCTIONS else Trait.NONE


def implementation(node: Node, scalar: bool) -> Callable[..., Any]:
    """A "slope" is a derivative by differences, and its "divisor" is the product of its steps."""
    if node.op in ("slope", "divisor"):
        stencil = build_stencil(*node.extra)
        return stencil.differentiate if node.op == "slope" else stencil.compute_divisor
    function = FUNCTIONS[node.op]
    if scalar and function.scalar and node.extra is None:
        return function.scalar
    array = function.array
    array = getattr(scipy.special, array) if isinstance(array, str) else array
    return array if node.extra is None else partial(array, order=node.extra)


def build_stencil(name: str, by: tuple[int, ...]) -> differences.Stencil:
    function = FUNCTIONS[name]
    assert not isinstance(function.array, str)
    reaches = {i: p.reach for i, p in enumerate(function.partials) if isinstance(p, Differenced)}
    offset = float(Trait.ABSOLUTE_ERROR in function.traits)
    return differences.Stencil(function.array, name, by, reaches, function.error, offset)


def on_rows(g: Graph, node: Node) -> Node | None:
    form = FUNCTIONS[node.op].on_rows if node.op in FUNCTIONS else None
    return form(g, *node.args) if form else None


def is_slow(node: Node) -> bool:
    return node.op == "slope" or (node.op in FUNCTIONS and FUNCTIONS[node.op].slow)
