"""Solving several score equations together."""

from collections.abc import Sequence

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import Total, outer_reductions, size_of, substitute, total
from ..algebra.rational import expanded, factored, linear_in
from ..form.separate import separate
from ..model.conditions import Margin
from .concavity import CONCAVE, Curvature
from .exponential import TOTAL, describe_family, natural_statistics, prove_exponential_family
from .problem import Move, Problem, isolate, without_signed_factors
from .roots import polynomial_in_kernel
from .steps import Hat, Stage, Step, say

MAX_UNKNOWNS = 4
MAX_SIZE = 400
Formulas = dict[sp.Expr, sp.Expr]


def solve_linear(equations: Sequence[sp.Expr], unknowns: Sequence[sp.Expr]) -> Formulas | None:
    """Gaussian elimination on equations that are each zero."""
    formulas: Formulas = {}
    rest = list(equations)
    for unknown in unknowns:
        lines = [
            (e, line)
            for e in rest
            if (line := linear_in(e, unknown)) and not line[0].has(*unknowns)
        ]
        if not lines or max(map(size_of, rest)) > MAX_SIZE:
            return None
        equation, (slope, offset) = min(lines, key=lambda pair: size_of(pair[0]))
        value = {unknown: factored(-offset / slope)}
        rest = [factored(e.xreplace(value)) for e in rest if e is not equation]
        formulas = {u: factored(f.xreplace(value)) for u, f in formulas.items()} | value
    return formulas


def range_margins(problem: Problem, formulas: Formulas) -> tuple[Margin, ...] | None:
    """What keeps the formulas in their ranges; None if one could pass an end that is allowed.

    An end at which ℓ takes log 0 is no such end: a maximum is there only as the formula's limit.
    """
    margins = []
    for p, formula in formulas.items():
        values = problem.ranges[p]
        for side, end, is_open in (
            (-1, values.inf, values.left_open),
            (1, values.sup, values.right_open),
        ):
            margin = Margin(side * (end - formula), bool(is_open))
            may_bind = end.is_finite and not (
                is_open or problem.facts.span(margin.value).nonnegative
            )
            if may_bind and all(f.args[0].subs(p, end) != 0 for f in problem.value.atoms(sp.log)):
                return None
            margins += [margin] * bool(end.is_finite)
    return tuple(margins)


def _free_of_bounds(problem: Problem, params: Sequence[sp.Symbol]) -> bool:
    tied = [*problem.edges, *(bound.value for bound in problem.bounds)]
    return not any(map(problem.is_discrete, params)) and not any(t.has(*params) for t in tied)


def by_linear_system(problem: Problem) -> Move | None:
    """Locations in which ℓ is a quadratic, where their solution is free of the scales."""
    block = problem.inside_sums()
    others = problem.others(*block)
    if not 2 <= len(block) <= MAX_UNKNOWNS or not _free_of_bounds(problem, block):
        return None
    scores = [separate(problem.value.diff(p), block, problem.facts) for p in block]
    if not all(score is not None and score.is_polynomial(*block) for score in scores):
        return None
    information = -sp.Matrix(scores).jacobian(block)
    if information.has(*block):
        return None
    # An intercept is better taken first and alone: that centres the other sums.
    intercept = not all(information[j, j].has(Total) for j in range(len(block)))
    if intercept and not any(factored(e / information[0, 0]).has(*others) for e in information):
        return None
    formulas = solve_linear(scores, block)
    if formulas is None or any(f.has(*others) for f in formulas.values()):
        return None
    minors = [
        factored(information[:k, :k].det(method="berkowitz")) for k in range(1, len(block) + 1)
    ]
    margins = range_margins(problem, formulas)
    if margins is None:
        return None
    squares = Curvature(block, problem.facts)(problem.value) == CONCAVE
    proved = squares or all(problem.facts.span(minor).nonnegative for minor in minors)
    margins += tuple(Margin(minor, True) for minor in minors if squares)

    def working() -> list[Step]:
        equations = [(problem.slope(p), "=", problem.value.diff(p), "=", 0) for p in block]
        why = (
            "The log-likelihood is a quadratic in {}. The leading minors of minus its Hessian "
            "are positive, so it is concave in them:"
            if proved
            else (
                "The log-likelihood is a quadratic in {}. It has not been proved concave: that "
                "needs these minors to be positive."
            )
        )
        return [
            say(
                Stage.SOLVING,
                "The score equations for {} are linear in them:",
                block,
                show=equations,
            ),
            say(
                Stage.SOLVING,
                "Their solution is",
                show=[(Hat(p), "=", f) for p, f in formulas.items()],
            ),
            say(
                Stage.MAXIMUM,
                "Each term of {} is concave in {}, so this is their maximum.",
                problem.name,
                block,
            )
            if squares
            else say(Stage.MAXIMUM, why, block, show=[(m, ">", 0) for m in minors]),
        ]

    return Move(formulas, working, margins, proved)


def by_statistics(problem: Problem) -> Move | None:
    """With as many sums as unknowns, the scores are linear in the sums: solve for those first."""
    params, facts = problem.unknowns, problem.facts
    if not 2 <= len(params) <= MAX_UNKNOWNS or not _free_of_bounds(problem, params):
        return None
    apart = separate(problem.value, params, facts)
    if apart is None or size_of(apart) > MAX_SIZE:
        return None
    plain, statistics = natural_statistics(apart, params)
    if len(statistics) - (TOTAL in statistics) > len(params):
        monomials = {
            t: total(expanded(t.term)) for t in outer_reductions(apart) if isinstance(t, Total)
        }
        apart = expanded(substitute(apart, monomials))
        plain, statistics = natural_statistics(apart, params)
    whole = {TOTAL: statistics.pop(TOTAL, sp.S.One)}
    if len(statistics) != len(params):
        return None
    means = solve_linear([plain.diff(p) for p in params], list(statistics))
    if means is None:
        return None
    equations = {value: means[symbol].xreplace(whole) for symbol, value in statistics.items()}
    formulas = _one_by_one([s - mean for s, mean in equations.items()], params, facts)
    margins = range_margins(problem, formulas) if formulas else None
    if formulas is None or margins is None:
        return None
    proof = prove_exponential_family(apart, params, facts, problem.has_constant_mass)

    def working() -> list[Step]:
        why = (
            f"{describe_family(proof)} So the solution of these equations is the maximum."
            if proof
            else "These values solve the score equations. They have not been proved to be the "
            "maximum."
        )
        return [
            say(
                Stage.SOLVING,
                "The score equations for {} are linear in the sums. Solved for the sums, they read",
                list(params),
                show=[(s, "=", mean) for s, mean in equations.items()],
            ),
            say(
                Stage.SOLVING,
                "These are solved one after another:",
                show=[(Hat(p), "=", f) for p, f in formulas.items()],
            ),
            say(Stage.MAXIMUM, why),
        ]

    assumes_density = bool(proof and proof.assumes_density)
    return Move(formulas, working, margins, bool(proof), assumes_density=assumes_density)


def _one_by_one(
    equations: list[sp.Expr], params: Sequence[sp.Symbol], facts: Facts
) -> Formulas | None:
    """Take each time an equation with only one root in some unknown."""
    formulas: Formulas = {}
    while equations:
        unknowns = [p for p in params if p not in formulas]
        options = [
            (equation, p, root)
            for equation in equations
            for p in unknowns
            if equation.has(p) and (root := only_root(equation, p, facts)) is not None
        ]
        if not options:
            return None
        equation, p, root = min(
            options, key=lambda o: (sum(map(o[2].has, unknowns)), size_of(o[2]))
        )
        equations = [substitute(e, {p: root}) for e in equations if e is not equation]
        formulas = {q: factored(substitute(f, {p: root})) for q, f in formulas.items()} | {p: root}
    return formulas


def only_root(equation: sp.Expr, p: sp.Symbol, facts: Facts) -> sp.Expr | None:
    numerator = sp.numer(without_signed_factors(equation, facts))
    found = polynomial_in_kernel(numerator, p, facts)
    if found is None or len(found[1]) != 2:
        return None
    return isolate(found[0], p, factored(-found[1][1] / found[1][0]), facts)
