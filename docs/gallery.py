"""Writes gallery.md: python docs/gallery.py"""

from pathlib import Path

import sympy as sp

from symle import Model, families

BERNOULLI = "p^x * (1 - p)^(1 - x)"
LINE = "exp(-(y - a - b*z)^2/(2*v))/sqrt(2*pi*v)"
CAPTURE = "binomial(M, x) * binomial(N - M, m - x)/binomial(N, m)"
x, theta = sp.Symbol("x", integer=True, positive=True), sp.Symbol("theta", positive=True)
EXAMPLES = {
    "A closed form: the Poisson": families.poisson().derive,
    "One parameter after another: the normal": families.normal().derive,
    "One equation left: the gamma": families.gamma().derive,
    "Covariates: a straight line": Model(LINE, "y", "a, b, v", covariates="z").derive,
    "A quadratic: the Lindley": Model(
        "theta^2/(1 + theta) * (1 + x) * exp(-theta*x)", "x", "theta > 0", support="x > 0"
    ).derive,
    "Lambert's function: a Poisson without zeros": Model(
        theta**x / (sp.factorial(x) * (sp.exp(theta) - 1)), x, [theta]
    ).derive,
    "An edge of the support: the Pareto": families.pareto().derive,
    "A kink: the Laplace": families.laplace().derive,
    "A range that binds: a coin that is at least fair": Model(
        BERNOULLI, "x", "p in [1/2, 1]", support="0 <= x <= 1"
    ).derive,
    "Many maxima: a uniform of length one": Model(
        "1", "x", "theta", support="theta <= x <= theta + 1"
    ).derive,
    "Censoring: the exponential": families.exponential().censored(event=sp.Symbol("d")).derive,
    "An integer: capture and recapture": lambda: Model(CAPTURE, "x", "N in Naturals").derive(1),
}


def gallery() -> str:
    sections = [f"## {title}\n\n{derive().markdown()}" for title, derive in EXAMPLES.items()]
    intro = "Each of these is the output of `derive().markdown()`, written by `docs/gallery.py`."
    return "\n".join([f"# Gallery\n\n{intro}\n", *sections])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(gallery(), encoding="utf-8")
