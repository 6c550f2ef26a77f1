"""The steps that state a model and its assumptions."""

from collections.abc import Iterator, Mapping
from typing import Any

import sympy as sp

from ..algebra.nodes import SIZE
from ..model.conditions import Margin, end_conditions
from ..model.declaration import Declaration
from .steps import Density, Stage, Step, say
from .tidy import Tidier


def model_steps(model: Declaration, single: Mapping[sp.Symbol, sp.Symbol]) -> Iterator[Step]:
    """`single` has the symbols that stand for the columns of a lone observation."""
    observed, covariates = (
        [single.get(c, c) for c in cs] for cs in (model.observed, model.covariates)
    )
    kind = "probability" if all(c.is_integer for c in model.observed) else "density"
    f = Density(sp.Tuple(*observed), sp.Tuple(*covariates), sp.Tuple(*model.params))
    definition = [(f, "=", Tidier(model, model.facts).signed(model.density.xreplace(single)))]
    if single:
        yield say(Stage.MODEL, f"There is one observation, with {kind}", show=definition)
    else:
        yield say(
            Stage.MODEL,
            f"There are {{}} independent observations, each with {kind}",
            SIZE,
            show=definition,
        )
    support = [*model.row_conditions, *(m.relation for m in model.edges), *model.gates]
    if model.has_natural_support and model.observed[0].is_integer:
        support.insert(0, sp.Contains(model.observed[0], sp.Integers, evaluate=False))
    if support:
        shown = [
            c.func(*(a.xreplace(single) for a in c.args), evaluate=False)
            if isinstance(c, sp.Rel)
            else c.func(c.args[0].xreplace(single), c.args[1], evaluate=False)
            if isinstance(c, sp.Contains)
            else c.xreplace(single)
            for c in support
        ]
        text = (
            "No support was stated. The total mass is 1 for {}, so that is assumed."
            if model.has_natural_support
            else "This holds for {}."
        )
        yield say(Stage.MODEL, text, _joined(shown))
    for params, text in (
        ([p for p in model.params if p not in model.inferred], "The estimate must satisfy {}."),
        (model.inferred, "The density makes sense only for {}, so that is assumed."),
    ):
        ranges = [c for p in params for c in _range(model, p)]
        if ranges:
            yield say(Stage.MODEL, text, _joined(ranges))
    constraints = [sp.Eq(*Margin(e).relation.args, evaluate=False) for e in model.equalities]
    if constraints := constraints + [m.relation for m in model.inequalities]:
        yield say(Stage.MODEL, "The parameters are constrained by {}.", constraints)
    if model.varying_mass:
        text = (
            "The probabilities add up to a total that changes with {}. Unless only a factor that "
            "is free of the parameters is missing, what follows means nothing."
        )
        yield say(Stage.MODEL, text, list(model.varying_mass))
    if known := [*covariates, *model.constants]:
        yield say(
            Stage.MODEL,
            "The value of {} is known." if len(known) == 1 else "The values of {} are known.",
            known,
        )


def _range(model: Declaration, p: sp.Symbol) -> list[sp.Basic]:
    if p in model.choices:
        return [sp.Contains(p, sp.FiniteSet(*model.choices[p]), evaluate=False)]
    whole = [sp.Contains(p, sp.Integers, evaluate=False)] * bool(p.is_integer)
    return whole + end_conditions(p, model.ranges[p])


def _joined(conditions: list[sp.Basic]) -> list[Any]:
    """x ≥ 0 and x ≤ 1 as the one chain 0 ≤ x ≤ 1."""
    result: list[Any] = []
    for condition in conditions:
        last = result[-1] if result else None
        if (
            isinstance(last, sp.Ge | sp.Gt)
            and isinstance(condition, sp.Le | sp.Lt)
            and last.lhs == condition.lhs
        ):
            signs = ["<" if isinstance(c, sp.Gt | sp.Lt) else "≤" for c in (last, condition)]
            result[-1] = (last.rhs, signs[0], last.lhs, signs[1], condition.rhs)
        else:
            result.append(condition)
    return result
