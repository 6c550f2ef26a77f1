"""Equalities among the parameters: by a Lagrange multiplier, or by substitution."""

import itertools
from dataclasses import replace
from typing import Any

import sympy as sp

from ..algebra.nodes import size_of, substitute
from ..algebra.rational import expanded, factored, linear_in
from ..algebra.spans import Span
from ..model.conditions import Margin
from .limits import limits_of
from .problem import Move, Problem, without_signed_factors
from .roots import polynomial_in_kernel, square_root
from .smooth import by_root
from .steps import LAGRANGIAN, MULTIPLIER, Applied, Stage, Step, say
from .systems import range_margins


def by_multiplier(problem: Problem) -> Move | None:
    """If a point maximises ℓ − λg and has g = 0, no other point with g = 0 is higher."""
    (constraint,) = problem.equalities
    constraint = expanded(constraint)
    params = [p for p in problem.unknowns if constraint.has(p)]
    if any(map(problem.is_discrete, params)) or problem.bounds:
        return None
    if constraint.as_independent(*params, as_Add=True)[1].could_extract_minus_sign():
        constraint = -constraint
    # The constraint will bring the parameters back under their upper ends.
    relaxed = {
        p: sp.Interval(r.inf, sp.oo, r.left_open)
        for p in params
        if (r := problem.ranges[p]).inf.is_finite
    }
    lagrangian = replace(
        problem,
        value=problem.value - MULTIPLIER * constraint,
        equalities=(),
        ranges={**problem.ranges, **relaxed},
        given=problem.given.within({p: Span.of_set(r) for p, r in relaxed.items()}),
        name=LAGRANGIAN,
    )
    moves = []
    for p in params:
        limits = limits_of(lagrangian, p)
        move = limits and by_root(lagrangian, p, limits)
        if not move or not move.proved or move.formulas[p].has(sp.Max, sp.Min, *params):
            return None
        moves.append(move)
    responses = {p: move.formulas[p] for p, move in zip(params, moves, strict=True)}
    conditions = [m for move in moves for m in move.conditions]
    multiplier = _multiplier(substitute(constraint, responses), conditions, problem)
    if multiplier is None:
        return None
    formulas = {p: factored(f.xreplace({MULTIPLIER: multiplier})) for p, f in responses.items()}
    margins = range_margins(problem, formulas)
    if margins is None:
        # In a sum of parts that are not negative, none passes the whole.
        if not all(
            linear_in(constraint, p) == (1, constraint - p) and problem.ranges[p].inf == 0
            for p in params
        ):
            return None
        if not all(
            problem.facts.span(problem.ranges[p].sup + constraint - sum(params)).nonnegative
            for p in params
        ):
            return None
        margins = ()
    conditions = [Margin(m.value.xreplace({MULTIPLIER: multiplier}), m.strict) for m in conditions]

    def working() -> list[Step]:
        function = Applied(LAGRANGIAN, *params, MULTIPLIER)
        scores = [(lagrangian.slope(p), "=", lagrangian.value.diff(p), "=", 0) for p in params]
        solving = [
            say(Stage.SOLVING, "Set its derivatives to zero:", show=scores),
            say(
                Stage.SOLVING,
                "So, in terms of the multiplier,",
                show=[(p, "=", f) for p, f in responses.items()],
            ),
        ]
        definition = (function, "=", problem.function - MULTIPLIER * constraint)
        return multiplier_steps(definition, solving, multiplier, problem.name)

    return Move(formulas, working, (*conditions, *margins))


def multiplier_steps(
    definition: tuple[Any, ...], solving: list[Step], multiplier: sp.Expr, likelihood: sp.Expr
) -> list[Step]:
    """The argument by a multiplier, around the steps that solve for the parameters."""
    return [
        say(
            Stage.SOLVING,
            "Attach the constraint with a Lagrange multiplier {}:",
            MULTIPLIER,
            show=[definition],
        ),
        *solving,
        say(
            Stage.SOLVING,
            "The constraint then fixes the multiplier:",
            show=[(MULTIPLIER, "=", multiplier)],
        ),
        say(
            Stage.MAXIMUM,
            "At this {}, each derivative of {} falls through zero once, so the solution "
            "maximises {}. On the constraint, {} equals {}, so no allowed point is higher.",
            MULTIPLIER,
            LAGRANGIAN,
            LAGRANGIAN,
            LAGRANGIAN,
            likelihood,
        ),
    ]


def _multiplier(equation: sp.Expr, conditions: list[Margin], problem: Problem) -> sp.Expr | None:
    """The root for which the responses are maxima."""
    facts = problem.facts
    found = polynomial_in_kernel(
        sp.numer(without_signed_factors(equation, facts)), MULTIPLIER, facts
    )
    if found is None or found[0] != MULTIPLIER or len(found[1]) > 3:
        return None
    if len(found[1]) == 2:
        return factored(-found[1][1] / found[1][0])
    a, b, c = found[1]
    roots = [
        expanded((-b + sign * square_root(b**2 - 4 * a * c, facts)) / (2 * a)) for sign in (1, -1)
    ]
    for root in roots:
        if all(
            facts.span(expanded(m.value.xreplace({MULTIPLIER: root}))).nonnegative
            for m in conditions
        ):
            return root
    return None


def by_substitution(problem: Problem, only_simple: bool = False) -> tuple[Move, Problem] | None:
    """Use an equality to remove one unknown. `only_simple` asks for one such as a = 2b."""
    options: list[tuple[bool, int, int, sp.Symbol, sp.Expr]] = []
    for equality in problem.equalities:
        equality = sp.numer(without_signed_factors(equality, problem.facts, strictly=True))
        held = [p for p in problem.unknowns if equality.has(p)]
        for p in reversed(held):
            line = linear_in(equality, p)
            if not line or problem.is_discrete(p) or any(edge.has(p) for edge in problem.edges):
                continue
            span, formula = problem.facts.span(line[0]), factored(-line[1] / line[0])
            simple = len(held) == 1 or (len(held) == 2 and not formula.has(sp.Add))
            if (span.positive or span.negative) and (simple or not only_simple):
                options.append(
                    (bool(formula.has(sp.Add)), size_of(formula), len(options), p, formula)
                )
    if not options:
        return None
    *_, p, formula = min(options)
    margins = range_margins(problem, {p: formula})
    values = problem.ranges[p]
    ends = ((formula - values.inf, values.left_open), (values.sup - formula, values.right_open))
    allowed = tuple(Margin(value, bool(is_open)) for value, is_open in ends if not value.has(sp.oo))
    text = "Use the constraint to remove {}:"
    move = Move(
        {p: formula},
        lambda: [say(Stage.SOLVING, text, p, show=[(p, "=", formula)])],
        allowed,
        degree=0,
    )
    rest = replace(problem, given=problem.given.given(*(m.fact for m in allowed))).after(move)
    binding = tuple(
        m for m in allowed if margins is None and not problem.facts.span(m.value).nonnegative
    )
    ranges = dict(rest.ranges)
    for margin, q in itertools.product(allowed, rest.unknowns):
        narrowed = ranges[q] & (margin.as_range(q) or sp.Reals)
        ranges[q] = narrowed if isinstance(narrowed, sp.Interval) else ranges[q]
    given = rest.given.within({q: Span.of_set(ranges[q]) for q in rest.unknowns})
    return move, replace(
        rest, ranges=ranges, given=given, bounds=rest.bounds + binding, name=problem.name
    )
