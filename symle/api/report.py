"""What a fit says about itself: its summary table, and the last steps of its derivation."""

from typing import Any

import numpy as np
import sympy as sp

from ..algebra.nodes import SIZE, outer_reductions
from ..data.source import Source
from ..fitting.estimate import CLOSED, NEWTON, PARTLY, Estimate
from ..fitting.estimator import Estimator
from ..fitting.mass import warn_of_varying_mass
from ..render.tables import Table, to_error
from ..solve.lecture import Lecture
from ..solve.steps import Applied, Hat, Numeral, Stage, Step, say
from ..solve.tidy import length

HOW = {CLOSED: "in closed form", PARTLY: "partly in closed form", NEWTON: "numerically"}
MAX_RIVALS = 3
MAX_WORKED = 40  # the length of a formula that is still worth showing with its numbers


def summary(fit: Any, estimator: Estimator, estimate: Estimate) -> Table:
    names = estimator.surface.space.names
    k = len(fit.estimates)
    rows = [[str(p), *to_error(value, fit.se[p])] for p, value in fit.estimates.items()]
    if fit._has_sampling_weights:
        notes = [
            f"weighted log-likelihood {fit.log_likelihood:.4f}",
            "The weights are taken as sampling weights, so the errors are the sandwich's.",
        ]
    else:
        notes = [f"log-likelihood {fit.log_likelihood:.4f}, AIC {fit.aic:.2f}, BIC {fit.bic:.2f}"]
        notes += ["The weights are taken as frequencies."] if fit._rows.weighted else []
    model = estimator.model
    if not estimate.proved:
        notes.append(
            "This is the highest maximum that a search found; it is not proved to be global."
        )
    elif estimator.assumes_density:
        notes.append("This is the global maximum, if the density's mass is free of the parameters.")
    else:
        notes.append("This is the global maximum.")
    if model.has_natural_support:
        conditions = (
            [f"{model.observed[0].name} is an integer"] if model.observed[0].is_integer else []
        )
        relations = (*model.row_conditions, *(m.relation for m in model.edges))
        conditions += [str(model.for_user(c)) for c in relations if c.has(*model.observed)]
        notes.append(
            "No support was stated. The mass is 1 where "
            f"{' and '.join(conditions)}, so that is assumed."
        )
    if warning := warn_of_varying_mass(model):
        notes.append(warning)
    causes = (
        dict.fromkeys((j for j in estimate.pinned if j < k), "on a bound of its range")
        | estimate.irregular
    )
    notes += [
        f"{names[j]} is {cause}, so the information gives it no standard error."
        for j, cause in sorted(causes.items())
    ]
    if causes and len(causes) < k:
        fixed = " and ".join(names[j] for j in sorted(causes))
        notes.append(f"The other standard errors take {fixed} as known.")
    if withheld := [names[j] for j in range(k) if j not in causes and np.isnan(fit.cov[j, j])]:
        notes.append(
            "Sandwich errors need more rows than parameters."
            if fit._has_sampling_weights and fit.nobs <= k
            else f"The information about {', '.join(withheld)} is too nearly singular to give a "
            "standard error to 1%. Centring the covariates may help."
        )
    notes += [
        f"The constraint {names[j]} >= 0 holds as an equality; the errors take that as given."
        for j in estimate.pinned
        if j >= k
    ]
    for j, (low, high, interval) in estimate.ties.items():
        if interval:
            taken = "the smallest" if estimate.x[j] == low else "the midpoint"
            notes.append(
                f"The maximum is not unique: any {names[j]} from {low:.7g} to {high:.7g} is as "
                f"likely, and {taken} is given."
            )
        else:
            notes.append(
                f"The maximum is not unique: {names[j]} = {high:.7g} is as likely, and the "
                "smallest is given."
            )
    for x, value in estimate.rivals[:MAX_RIVALS]:
        at = ", ".join(f"{name} = {v:.5g}" for name, v in zip(names[:k], x, strict=False))
        gap = estimate.value - value
        notes.append(
            f"Another maximum is {'as high' if gap < 1e-6 else f'only {gap:.2g} lower'}, at {at}."
        )
    if fit.dropped:
        notes.append(
            f"{fit.dropped:,} row{'s' * (fit.dropped > 1)} with a missing value "
            f"{'were' if fit.dropped > 1 else 'was'} dropped."
        )
    title = (
        f"Maximum likelihood from {fit.nobs:,} observation{'s' * (fit.nobs != 1)}, found "
        f"{HOW[estimate.method]}"
    )
    return Table(title, ["parameter", "estimate", "std. error"], rows, notes)


def ending(
    estimator: Estimator, lecture: Lecture, source: Source, estimate: Estimate
) -> list[Step]:
    model, solution = estimator.model, lecture.solution
    found = dict(zip(model.params, estimate.x, strict=False))
    formulas = {} if estimate.method == NEWTON else lecture.results
    reductions = [r for r in outer_reductions(sp.Tuple(*formulas.values())) if not r.has(Hat)]
    inputs = [*(solution.single.values() or [SIZE]), *model.constants, *reductions]
    with np.errstate(all="ignore"):
        values = estimator.compiler.expressions([solution.on_rows(e) for e in inputs]).carefully(
            source
        )(())
    numbers = {expr: _numeral(value) for expr, value in zip(inputs, values, strict=True)}
    steps = [say(Stage.DATA, "Here {}.", [(expr, "=", value) for expr, value in numbers.items()])]
    numbers |= {Hat(p): _numeral(value) for p, value in found.items()}

    if numeric := [(Hat(p), "=", numbers[Hat(p)]) for p in model.params if p not in formulas]:
        count = len(list(estimate.path)) - 1
        steps.append(
            say(
                Stage.DATA,
                f"Newton's method gives, after {count} steps,"
                if count > 1
                else "The maximum is at",
                show=numeric,
            )
        )
    equations = []
    for p, formula in formulas.items():
        worked = (
            formula.xreplace(numbers) if not formula.has(sp.Piecewise, sp.Max, sp.Min) else formula
        )
        shown = (
            worked.args
            and not worked.free_symbols
            and not isinstance(worked, Numeral)
            and length(formula) <= MAX_WORKED
        )
        equations.append((Hat(p), "=", formula, *("=", worked) * bool(shown), "=", numbers[Hat(p)]))
    if equations:
        steps.append(say(Stage.DATA, "Then" if numeric else "So", show=equations))
    at_maximum = Applied(
        lecture.first.name, *map(Hat, model.params[:6] if len(model.params) <= 6 else ())
    )
    height = (
        (at_maximum, "=", _numeral(estimate.value))
        if len(model.params) <= 6
        else _numeral(estimate.value)
    )
    return [*steps, say(Stage.DATA, "The log-likelihood there is {}.", height)]


def _numeral(value: float) -> Numeral:
    """The dummy keeps equal numbers from cancelling, as in 10/10."""
    return Numeral(sp.Float(value), sp.Integer(next(_SERIAL)))


_SERIAL = iter(range(1 << 62))
