"""The working, as data. Renderers turn one list of these into every format."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import sympy as sp


class Stage(Enum):
    MODEL = "Model"
    LIKELIHOOD = "Likelihood"
    LOG_LIKELIHOOD = "Log-likelihood"
    SCORE = "Score"
    SOLVING = "Solving"
    MAXIMUM = "Why it is a maximum"
    RESULT = "Result"
    NEWTON = "Newton's method"
    INFORMATION = "Information"
    BIAS = "Bias and variance"
    DISTRIBUTION = "Sampling distribution"
    MOMENTS = "Method of moments"
    DATA = "With the data"


@dataclass(frozen=True)
class Step:
    """A sentence, with `{}` for each of `inline`, and the equations that follow it.

    An equation is a chain such as (a, "=", b, "<", 0). A list in `inline` is read out with "and".
    """

    stage: Stage
    text: str
    inline: tuple[Any, ...] = ()
    equations: tuple[tuple[Any, ...], ...] = ()


def say(stage: Stage, text: str, *inline: Any, show: Any = ()) -> Step:
    return Step(stage, text, inline, tuple(show))


class Notation(sp.Expr):
    """Something to print, never to compute with."""

    is_commutative = True
    is_number = False


class Hat(Notation):
    pass


class ByMoments(Notation):
    """A parameter's estimator by the method of moments."""


class Expected(Notation):
    pass


class Applied(Notation):
    """Applied(name, *arguments) is ℓ(θ), and the like."""


class Slope(Notation):
    """Slope(Applied(...), θ, order) is ℓ′(θ), or ∂ℓ/∂θ where ℓ has several arguments."""


class Density(Notation):
    """Density(observed, given, params) is f(x | z; θ)."""


class RowProduct(Notation):
    pass


class InOrder(Notation):
    """A product of matrices, whose factors keep their order."""


class Polynomial(Notation):
    """Polynomial(t, a, b, c) is at² + bt + c, in that order."""


class Iterate(Notation):
    """Iterate(θ, k) is θ with the superscript (k)."""


class Numeral(Notation):
    """A number from the data, which is kept from merging with its neighbours."""


class Letter(sp.Dummy):
    """A name of symle's own. Another letter is printed if the user has taken this one."""

    __slots__ = ()


LIKELIHOOD, LOG_LIKELIHOOD, PROFILE = (Letter(name) for name in ("L", "ell", "ell_p"))
LAGRANGIAN, MULTIPLIER, ITERATION = (Letter(name, real=True) for name in ("Lambda", "lambda", "k"))
