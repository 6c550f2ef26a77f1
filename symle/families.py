"""The usual distributions. Each is only a declaration: its estimators are derived like any other.

`observed` names the observed symbol, and so the column of the data. The symbols carry no
assumptions, so `sympy.Symbol("mu")` is the normal's mean.
"""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from .algebra.rational import factored
from .api.model import Model, Origin
from .data.layouts import Labelled
from .distribution.mass import UNIT_MASS
from .errors import ModelError
from .parse.declaration import read_expressions

__all__ = [
    "bernoulli",
    "beta",
    "beta_binomial",
    "binomial",
    "categorical",
    "cauchy",
    "chi_squared",
    "exponential",
    "gamma",
    "generalized_pareto",
    "geometric",
    "gev",
    "gompertz",
    "gumbel",
    "half_normal",
    "inverse_gamma",
    "inverse_gaussian",
    "laplace",
    "log_logistic",
    "logistic",
    "lognormal",
    "negative_binomial",
    "normal",
    "pareto",
    "poisson",
    "rayleigh",
    "student_t",
    "uniform",
    "von_mises",
    "weibull",
    "zipf",
]

type Name = str | sp.Symbol

x, a, b, k, m, p, r, s = sp.symbols("x a b k m p r s")
N = sp.Symbol("N", integer=True, nonnegative=True)
alpha, beta_, kappa, lam, mu, nu, sigma, xi = sp.symbols("alpha beta kappa lambda mu nu sigma xi")
z = (x - mu) / sigma

REAL, POSITIVE, UNIT = sp.Interval(-sp.oo, sp.oo), sp.Interval.open(0, sp.oo), sp.Interval(0, 1)


def _model(observed: Name, density: sp.Expr, params: dict[Any, Any], support: Any = None) -> Model:
    symbol = sp.Symbol(observed) if isinstance(observed, str) else observed
    if not isinstance(symbol, sp.Symbol):
        raise ModelError(f"observed must be a name or a symbol, not {observed!r}")
    if symbol.name in {other.name for other in {*density.free_symbols, *params} - {x}}:
        raise ModelError(f"this family has its own {symbol}: give the observed another name")
    if support is not None:
        support = support.xreplace({x: symbol})
    keywords = {"density": density.xreplace({x: symbol}), "observed": symbol, "params": params}
    return Model._made(keywords | {"support": support}, Origin(mass=UNIT_MASS))


def normal(*, observed: Name = "x") -> Model:
    """Mean mu and standard deviation sigma."""
    density = sp.exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sigma * sp.sqrt(2 * sp.pi))
    return _model(observed, density, {mu: REAL, sigma: POSITIVE})


def lognormal(*, observed: Name = "x") -> Model:
    """The logarithm is normal, with mean mu and standard deviation sigma."""
    density = sp.exp(-((sp.log(x) - mu) ** 2) / (2 * sigma**2)) / (x * sigma * sp.sqrt(2 * sp.pi))
    return _model(observed, density, {mu: REAL, sigma: POSITIVE}, x > 0)


def half_normal(*, observed: Name = "x") -> Model:
    """The size of a normal with mean 0 and standard deviation sigma."""
    density = sp.sqrt(2 / sp.pi) * sp.exp(-(x**2) / (2 * sigma**2)) / sigma
    return _model(observed, density, {sigma: POSITIVE}, x >= 0)


def student_t(*, observed: Name = "x") -> Model:
    """Location mu, scale sigma and nu degrees of freedom."""
    density = (
        sp.gamma((nu + 1) / 2)
        / (sp.gamma(nu / 2) * sp.sqrt(nu * sp.pi) * sigma)
        * (1 + z**2 / nu) ** (-(nu + 1) / 2)
    )
    return _model(observed, density, {mu: REAL, sigma: POSITIVE, nu: POSITIVE})


def cauchy(*, observed: Name = "x") -> Model:
    """Location mu and scale sigma."""
    return _model(observed, 1 / (sp.pi * sigma * (1 + z**2)), {mu: REAL, sigma: POSITIVE})


def laplace(*, observed: Name = "x") -> Model:
    """Location mu and scale b."""
    return _model(observed, sp.exp(-sp.Abs(x - mu) / b) / (2 * b), {mu: REAL, b: POSITIVE})


def logistic(*, observed: Name = "x") -> Model:
    """Location mu and scale sigma."""
    density = sp.exp(-z) / (sigma * (1 + sp.exp(-z)) ** 2)
    return _model(observed, density, {mu: REAL, sigma: POSITIVE})


def uniform(*, observed: Name = "x") -> Model:
    """From a to b."""
    return _model(observed, 1 / (b - a), {a: REAL, b: REAL}, (x >= a) & (x <= b))


def beta(*, observed: Name = "x") -> Model:
    """Shapes alpha and beta, between 0 and 1."""
    density = x ** (alpha - 1) * (1 - x) ** (beta_ - 1) / sp.beta(alpha, beta_)
    return _model(observed, density, {alpha: POSITIVE, beta_: POSITIVE}, (x > 0) & (x < 1))


def von_mises(*, observed: Name = "x") -> Model:
    """Angles from -pi to pi, with mean direction mu and concentration kappa."""
    density = sp.exp(kappa * sp.cos(x - mu)) / (2 * sp.pi * sp.besseli(0, kappa))
    return _model(
        observed,
        density,
        {mu: sp.Interval(-sp.pi, sp.pi), kappa: POSITIVE},
        (x >= -sp.pi) & (x <= sp.pi),
    )


def exponential(*, observed: Name = "x") -> Model:
    """Rate lambda."""
    return _model(observed, lam * sp.exp(-lam * x), {lam: POSITIVE}, x >= 0)


def gamma(*, observed: Name = "x") -> Model:
    """Shape alpha and rate lambda."""
    density = lam**alpha * x ** (alpha - 1) * sp.exp(-lam * x) / sp.gamma(alpha)
    return _model(observed, density, {alpha: POSITIVE, lam: POSITIVE}, x > 0)


def chi_squared(*, observed: Name = "x") -> Model:
    """With nu degrees of freedom, which need not be whole."""
    density = x ** (nu / 2 - 1) * sp.exp(-x / 2) / (2 ** (nu / 2) * sp.gamma(nu / 2))
    return _model(observed, density, {nu: POSITIVE}, x > 0)


def inverse_gamma(*, observed: Name = "x") -> Model:
    """Shape alpha and scale beta."""
    density = beta_**alpha * x ** (-alpha - 1) * sp.exp(-beta_ / x) / sp.gamma(alpha)
    return _model(observed, density, {alpha: POSITIVE, beta_: POSITIVE}, x > 0)


def inverse_gaussian(*, observed: Name = "x") -> Model:
    """Mean mu and shape lambda."""
    density = sp.sqrt(lam / (2 * sp.pi * x**3)) * sp.exp(-lam * (x - mu) ** 2 / (2 * mu**2 * x))
    return _model(observed, density, {mu: POSITIVE, lam: POSITIVE}, x > 0)


def weibull(*, observed: Name = "x") -> Model:
    """Shape k and scale lambda."""
    density = k / lam * (x / lam) ** (k - 1) * sp.exp(-((x / lam) ** k))
    return _model(observed, density, {k: POSITIVE, lam: POSITIVE}, x > 0)


def rayleigh(*, observed: Name = "x") -> Model:
    """Scale sigma."""
    density = x / sigma**2 * sp.exp(-(x**2) / (2 * sigma**2))
    return _model(observed, density, {sigma: POSITIVE}, x > 0)


def log_logistic(*, observed: Name = "x") -> Model:
    """Shape k and scale lambda, which is the median."""
    density = k / lam * (x / lam) ** (k - 1) / (1 + (x / lam) ** k) ** 2
    return _model(observed, density, {k: POSITIVE, lam: POSITIVE}, x > 0)


def gompertz(*, observed: Name = "x") -> Model:
    """The hazard is b exp(a x)."""
    density = b * sp.exp(a * x - b / a * (sp.exp(a * x) - 1))
    return _model(observed, density, {a: POSITIVE, b: POSITIVE}, x >= 0)


def pareto(*, observed: Name = "x") -> Model:
    """Shape alpha and minimum m."""
    density = alpha * m**alpha / x ** (alpha + 1)
    return _model(observed, density, {alpha: POSITIVE, m: POSITIVE}, (x > 0) & (x >= m))


def gumbel(*, observed: Name = "x") -> Model:
    """Maxima, with location mu and scale sigma."""
    return _model(observed, sp.exp(-z - sp.exp(-z)) / sigma, {mu: REAL, sigma: POSITIVE})


def gev(*, observed: Name = "x") -> Model:
    """Maxima, with location mu, scale sigma and shape xi (positive for a heavy tail)."""
    density = (1 + xi * z) ** (-1 / xi - 1) * sp.exp(-((1 + xi * z) ** (-1 / xi))) / sigma
    return _model(observed, density, {mu: REAL, sigma: POSITIVE, xi: REAL}, 1 + xi * z > 0)


def generalized_pareto(*, observed: Name = "x") -> Model:
    """Excesses over a threshold, with scale sigma and shape xi."""
    density = (1 + xi * x / sigma) ** (-1 / xi - 1) / sigma
    return _model(
        observed, density, {sigma: POSITIVE, xi: REAL}, (x >= 0) & (1 + xi * x / sigma > 0)
    )


def bernoulli(*, observed: Name = "x") -> Model:
    """1 with probability p, and otherwise 0."""
    return _model(observed, p**x * (1 - p) ** (1 - x), {p: UNIT}, sp.Range(2))


def binomial(*, observed: Name = "x") -> Model:
    """Successes in a known number N of trials, each with probability p."""
    return _model(observed, sp.binomial(N, x) * p**x * (1 - p) ** (N - x), {p: UNIT}, sp.Naturals0)


def beta_binomial(*, observed: Name = "x") -> Model:
    """Successes in a known number N of trials, with shapes alpha and beta."""
    density = sp.binomial(N, x) * sp.beta(x + alpha, N - x + beta_) / sp.beta(alpha, beta_)
    return _model(observed, density, {alpha: POSITIVE, beta_: POSITIVE}, sp.Naturals0)


def poisson(*, observed: Name = "x") -> Model:
    """Counts with mean lambda."""
    density = lam**x * sp.exp(-lam) / sp.factorial(x)
    return _model(observed, density, {lam: sp.Interval(0, sp.oo)}, sp.Naturals0)


def geometric(*, observed: Name = "x") -> Model:
    """Trials up to and including the first success, which has probability p."""
    return _model(observed, p * (1 - p) ** (x - 1), {p: sp.Interval.Lopen(0, 1)}, sp.Naturals)


def negative_binomial(*, observed: Name = "x") -> Model:
    """Failures before success number r, where a success has probability p."""
    density = sp.gamma(x + r) / (sp.gamma(r) * sp.factorial(x)) * p**r * (1 - p) ** x
    return _model(observed, density, {r: POSITIVE, p: sp.Interval.Lopen(0, 1)}, sp.Naturals0)


def zipf(*, observed: Name = "x") -> Model:
    """A power law on 1, 2, 3, ..., with exponent s."""
    return _model(observed, x**-s / sp.zeta(s), {s: sp.Interval.open(1, sp.oo)}, sp.Naturals)


def categorical(cells: Mapping[Any, Any], *, observed: Name = "x", params: Any = None) -> Model:
    """Each label's probability. The data are labels, or a dict of counts by label.

    The parameters are the symbols in the probabilities, unless `params` declares them. Where the
    probabilities don't add up to one by themselves, that is a constraint.
    """
    if not isinstance(cells, Mapping) or len(cells) < 2:
        raise ModelError("categorical takes a dict from at least two labels to their probabilities")
    shares = read_expressions(cells.values(), params)
    code = sp.Symbol(str(observed), integer=True)
    density = sp.Piecewise(*((share, sp.Eq(code, i)) for i, share in enumerate(shares, 1)))
    excess = factored(sp.nsimplify(sp.Add(*shares), rational=True) - 1)
    if excess.is_number and excess != 0:
        raise ModelError(f"the probabilities add up to {excess + 1}, not to 1")
    keywords = {
        "density": density,
        "observed": code,
        "params": sorted(density.free_symbols - {code}, key=str) if params is None else params,
        "constraints": [] if excess == 0 else [sp.Eq(sp.Add(*shares), 1)],
    }
    return Model._made(keywords, Origin(layout=Labelled(code.name, tuple(cells)), mass=UNIT_MASS))
