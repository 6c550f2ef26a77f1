"""Choosing among candidates by their likelihoods, or by the ratio of neighbouring ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import sympy as sp

from ..algebra.nodes import Total, substitute
from ..algebra.rational import expanded, factored, linear_in
from ..model.conditions import Margin
from .limits import Limits, clipped
from .problem import DISCRETE, Move, Problem, Tie
from .steps import LIKELIHOOD, Applied, Hat, Stage, Step, say

MAX_CHOICES = 8
AS_GAMMA: dict[type, Callable[..., list[tuple[int, sp.Expr]]]] = {
    sp.factorial: lambda n: [(1, n + 1)],
    sp.gamma: lambda u: [(1, u)],
    sp.binomial: lambda n, k: [(1, n + 1), (-1, k + 1), (-1, n - k + 1)],
}


def by_height(problem: Problem, p: sp.Symbol, candidates: Sequence[sp.Expr], reason: str) -> Move:
    """The first of the highest candidates."""
    varying = problem.value.as_independent(p, as_Add=True)[1]
    heights = [substitute(varying, {p: c}) for c in candidates]
    cases = [
        (c, sp.And(*(sp.Ge(heights[i], later, evaluate=False) for later in heights[i + 1 :])))
        for i, c in enumerate(candidates)
    ]

    def working() -> list[Step]:
        values = [
            (Applied(problem.name, c), "=", h) for c, h in zip(candidates, heights, strict=True)
        ]
        dropped = ", leaving out the terms that they share" * (varying != problem.value)
        return [
            say(Stage.SOLVING, f"{reason} Compare the candidates{dropped}:", show=values),
            say(
                Stage.MAXIMUM,
                "No other value of {} can be the maximum, so the highest candidate is. On a "
                "tie, the first is taken.",
                p,
            ),
        ]

    return Move({p: sp.Piecewise(*cases, evaluate=False)}, working, degree=2)


def by_choices(problem: Problem, p: sp.Symbol, limits: Limits) -> Move | None:
    choices = problem.choices[p]
    if problem.others(p) or limits.from_support or len(choices) > MAX_CHOICES:
        return None
    if any(substitute(problem.value, {p: c}).has(sp.zoo, sp.nan, sp.oo, -sp.oo) for c in choices):
        return None
    move = by_height(problem, p, choices, "The parameter comes from a finite list.")
    return replace(move, irregular={p: DISCRETE})


def by_ratio(problem: Problem, p: sp.Symbol, limits: Limits) -> Move | None:
    """For an integer: L(p)/L(p − 1) is above 1 up to some point, and below 1 after it."""
    ratio = None if problem.others(p) else _ratio(problem, p)
    if ratio is None:
        return None
    above, below = sp.fraction(ratio)
    line = linear_in(expanded(above - below), p)
    if not line or not problem.facts.span(line[0]).nonpositive:
        return None
    crossing = factored(-line[1] / line[0])
    low, high = (
        clipped(v, limits, problem) for v in (sp.ceiling(crossing) - 1, sp.floor(crossing))
    )

    def working() -> list[Step]:
        neighbours = Applied(LIKELIHOOD, p) / Applied(LIKELIHOOD, p - 1)
        return [
            say(
                Stage.SOLVING,
                "{} is an integer, so compare neighbouring values:",
                p,
                show=[(neighbours, "=", ratio)],
            ),
            say(
                Stage.SOLVING,
                "This is above 1 exactly when {}. The largest such integer in the range is",
                sp.Lt(p, crossing, evaluate=False),
                show=[(Hat(p), "=", low)],
            ),
            say(
                Stage.MAXIMUM,
                "The likelihood rises up to this value and never again. Where {} is an "
                "integer, it and the one below it are equally likely, and the smaller is taken.",
                crossing,
            ),
        ]

    conditions = (Margin(-line[0], True), *limits.room())
    return Move(
        {p: low},
        working,
        conditions,
        bounds=limits.untouched,
        irregular={p: DISCRETE},
        ties={p: Tie(low, high, False)},
    )


def _ratio(problem: Problem, p: sp.Symbol) -> sp.Expr | None:
    """L(p)/L(p − 1) as a rational function, by Γ(u + 1) = u·Γ(u)."""
    if any(t.has(p) for t in problem.value.atoms(Total)):
        return None
    factors = []
    for term in sp.Add.make_args(expanded(problem.value)):
        weight, part = term.as_independent(p, as_Add=False)
        inner = part.args[0] if part.func is sp.log else None
        if part == p:
            factors.append(sp.exp(weight))
        elif inner is not None and inner.func in AS_GAMMA and weight.is_Integer:
            for sign, u in AS_GAMMA[inner.func](*inner.args):
                if u.has(p) and u.diff(p) != 1:
                    return None
                factors += [(u - 1) ** (sign * weight)] * u.has(p)
        elif inner is not None and weight.is_Integer and linear_in(inner, p):
            factors.append((inner / inner.subs(p, p - 1)) ** weight)
        elif part != 1:
            return None
    return sp.Mul(*factors)
