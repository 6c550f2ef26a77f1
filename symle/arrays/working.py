"""What the rules for arrays give back, and the steps that they share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from ..algebra.nodes import SIZE
from ..model.arguments import check_arguments
from ..model.declaration import Declaration, declare
from ..solve.steps import Hat, Notation, Stage, Step, say
from .declaration import ArrayDeclaration


class Bold(Notation):
    """Bold(symbol) is a vector or a matrix of symle's own, with a row for each observation."""


class Transposed(Notation):
    pass


class Inverted(Notation):
    pass


class Grouped(Notation):
    """Grouped(x, μ) is (x − μ)."""


class OverRows(Notation):
    """The sum of a vector or matrix expression over the rows."""


@dataclass
class Working:
    """Formulas are in the user's symbols, with SIZE for the number of rows."""

    steps: list[Step]
    estimators: dict[Any, Any] = field(default_factory=dict)
    equations: list[Any] = field(default_factory=list)
    conditions: list[Any] = field(default_factory=list)
    log_likelihood: Any = None
    score: Any = None
    hessian: Any = None
    params: tuple[sp.Symbol, ...] = ()  # the symbols that stand for parameters in the steps
    components: Mapping[sp.Symbol, sp.IndexedBase] = field(default_factory=dict)
    dimension: sp.Expr = sp.S.One
    least_squares: Any = None  # (β, z, target, weights), where β has that formula
    scatter: Any = None  # (x, centre, matrix, factor, power), where these have theirs


def stand_in(
    density: sp.Expr, observed: list[Any], params: Mapping[Any, Any], covariates: list[Any]
) -> Declaration:
    """A scalar model, in which single symbols stand for arrays."""
    return declare(check_arguments(density, observed, dict(params), None, covariates, ()))


def opening(model: ArrayDeclaration, density: Any, one_row: bool) -> list[Step]:
    f = (sp.Symbol("f"), "=", density)
    steps = [
        say(Stage.MODEL, "There is one observation, with density", show=[f])
        if one_row
        else say(
            Stage.MODEL, "There are {} independent observations, each with density", SIZE, show=[f]
        )
    ]
    if definite := [p for p in model.definite if p in model.params]:
        steps.append(
            say(
                Stage.MODEL, "The estimate of {} must be symmetric and positive definite.", definite
            )
        )
    if model.constraints:
        steps.append(
            say(Stage.MODEL, "The parameters are constrained by {}.", list(model.constraints))
        )
    return steps


def result(formulas: Mapping[Any, Any], left: list[Any]) -> Step:
    equations = [(Hat(p), "=", formula) for p, formula in formulas.items()]
    if left:
        return say(
            Stage.RESULT,
            "The estimate of {} is found numerically." + " Then" * bool(equations),
            left,
            show=equations,
        )
    return say(
        Stage.RESULT,
        "The maximum-likelihood " + ("estimator is" if len(equations) == 1 else "estimators are"),
        show=equations,
    )


NOT_PROVED = (
    "It has not been proved that there is only one local maximum. A fit searches from several "
    "starts, and checks the highest that it finds."
)
