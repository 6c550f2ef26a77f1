"""Proving that the likelihood cannot distinguish two parameters, whatever the data."""

import itertools

import sympy as sp

from ..algebra.nodes import Indicator, size_of, varies
from ..algebra.rational import factored
from ..form.form import Form
from .problem import Move
from .steps import LOG_LIKELIHOOD, Applied, Slope, Stage, say

MAX_PARAMS = 8
MAX_SIZE = 300


def find_confounded_pair(form: Form) -> Move | None:
    """If ∂ℓ/∂a = r(θ)·∂ℓ/∂b for all data, ℓ is constant along the curves db/da = −r."""
    model, log_density = form.model, form.log_density
    if len(model.params) > MAX_PARAMS or size_of(log_density) > MAX_SIZE:
        return None
    conditions = sp.Tuple(
        *model.equalities, *model.gates, *(m.value for m in (*model.edges, *model.inequalities))
    )
    nonsmooth = sp.Tuple(*log_density.atoms(Indicator, sp.floor, sp.ceiling, sp.Integral))
    scores = {
        p: log_density.diff(p)
        for p in model.params
        if p not in model.discrete and not conditions.has(p) and not nonsmooth.has(p)
    }
    for a, b in itertools.combinations(scores, 2):
        if 0 in (scores[a], scores[b]):
            continue
        ratio = factored(factored(scores[a]) / factored(scores[b]))
        if not varies(ratio):
            function = Applied(LOG_LIKELIHOOD, *model.params)
            first, second = (Slope(function, p, sp.S.One) for p in (a, b))
            steps = [
                say(
                    Stage.SOLVING,
                    "For any data, the scores for {} and {} are proportional:",
                    a,
                    b,
                    show=[(first, "=", ratio * second)],
                ),
                say(
                    Stage.RESULT,
                    "So the likelihood is constant along curves in {} and {}. They are not "
                    "identified: the data cannot tell them apart, and no maximum is unique.",
                    a,
                    b,
                ),
            ]
            return Move({}, steps.copy, impossible=True)
    return None
