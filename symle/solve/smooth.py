"""Maximising over one unknown by the sign of its score."""

from dataclasses import replace

import sympy as sp

from ..algebra.nodes import Indicator, Total, size_of, substitute
from ..algebra.rational import expanded, factored, linear_in
from ..algebra.spans import Span
from ..form.separate import separate
from ..model.conditions import Margin
from .compare import by_height
from .limits import Limits, clipped, inside_open_ends, limits_of
from .problem import DISCRETE, EDGE, Move, Problem, with_logs_apart, without_signed_factors
from .roots import Turn, polynomial_in_kernel, turning_point
from .steps import LOG_LIKELIHOOD, Hat, Letter, Polynomial, Stage, Step, say

MAX_SCORE_SIZE = 900


def by_root(problem: Problem, p: sp.Symbol, limits: Limits) -> Move | None:
    facts, others = problem.facts, problem.others(p)
    apart = separate(problem.value, [p], facts)
    if apart is None or any(
        i.has(p) for i in apart.atoms(Indicator, sp.Abs, sp.floor, sp.Max, sp.Min, sp.Piecewise)
    ):
        return None
    score = problem.value.diff(p)
    if size_of(score) > MAX_SCORE_SIZE:
        return None
    polynomial = all(t.term.is_polynomial(p) for t in problem.value.atoms(Total))
    if not polynomial:
        apart = with_logs_apart(apart, [p], facts)
        score = apart.diff(p)
    # Signs are easiest to see before Σ(x − μ)² is multiplied out.
    equation = separate(without_signed_factors(score, facts), [p], facts)
    if equation is None:
        return None
    equation = without_signed_factors(equation, facts)
    poles = _poles(score, p)
    span = Span.of_set(problem.ranges[p])
    if span.low < 0 < span.high and sp.S.Zero in poles:
        return _on_either_side(problem, p, apart)
    inside = [
        q
        for q in poles
        if all(
            facts.span(s * (limits.range_end(s).value - q)).positive
            for s in (-1, 1)
            if limits.range_end(s).value.is_finite
        )
    ]
    divisors = [
        f for f in sp.Mul.make_args(equation) if f.has(p) and f.as_base_exp()[1].is_negative
    ]
    if divisors or not equation.has(p) or any(q.is_number for q in inside):
        return _at_either_end(problem, p, limits, equation, poles) if not divisors else None
    turn = turning_point(equation, p, limits, poles, facts)
    if turn is None:
        return _at_either_end(problem, p, limits, equation, poles)

    sides = tuple(
        s for s in (-1, 1) if s in turn.may_pass or any(e.from_support for e in limits.sides[s])
    )
    formula = clipped(turn.root, limits, problem, sides)
    if (formula != turn.root or limits.from_support) and formula.has(*others):
        return None
    conditions = (*turn.conditions, *limits.room())
    # A condition on other unknowns may fail for some of their values, where this isn't the maximum.
    sure = all(facts.span(m.value).nonnegative for m in conditions if m.value.has(*others))
    closed = not all(limits.range_end(side).is_open for side in (-1, 1))
    if not sure and (closed or turn.degree > 1):
        return None
    return Move(
        {p: formula},
        lambda: _working(problem, p, score, turn, formula),
        conditions,
        proved=turn.proved and sure,
        value=None if polynomial or not formula.has(*others) else apart,
        bounds=limits.untouched,
        irregular={p: EDGE} if limits.from_support else {},
        degree=turn.degree,
    )


def _poles(score: sp.Expr, p: sp.Symbol) -> list[sp.Expr]:
    divisors = [
        q.base for q in sp.ordered(score.atoms(sp.Pow)) if q.exp.is_negative and q.base.has(p)
    ]
    factors = [
        f.as_base_exp()[0]
        for d in divisors
        if not d.has(Total)
        for f in sp.Mul.make_args(factored(d))
    ]
    return list(dict.fromkeys(-line[1] / line[0] for f in factors if (line := linear_in(f, p))))


def _at_either_end(
    problem: Problem, p: sp.Symbol, limits: Limits, equation: sp.Expr, poles: list[sp.Expr]
) -> Move | None:
    """On a closed interval the maximum is at an end or at a root of the score."""
    ends = [limits.range_end(side) for side in (-1, 1)]
    if problem.others(p) or limits.from_support or any(e.is_open or e.value in poles for e in ends):
        return None
    if any(q.is_number and ends[0].value < q < ends[1].value for q in poles):
        return None
    candidates = [end.value for end in ends]
    if equation.has(p):
        line = polynomial_in_kernel(equation, p, problem.facts)
        if line is None or line[0] != p or len(line[1]) != 2:
            return None
        if not problem.facts.span(line[1][0]).nonnegative:
            candidates.append(clipped(factored(-line[1][1] / line[1][0]), limits, problem))
    reason = "The maximum is at an end of the range or at a root of the score."
    return by_height(problem, p, candidates, reason)


def _on_either_side(problem: Problem, p: sp.Symbol, apart: sp.Expr) -> Move | None:
    """Where ℓ has a pole at 0, each side of it has a maximum of its own."""
    if problem.others(p) or problem.bounds:
        return None
    moves = []
    for half in (sp.Interval.open(0, sp.oo), sp.Interval.open(-sp.oo, 0)):
        values = half & problem.ranges[p]
        side = replace(
            problem,
            ranges={**problem.ranges, p: values},
            given=problem.given.within({p: Span.of_set(values)}),
        )
        limits = limits_of(side, p)
        if limits is None or (move := by_root(side, p, limits)) is None:
            return None
        moves.append(move)
    above, below = (move.formulas[p] for move in moves)
    positive = problem.given.within({p: Span(0.0, float("inf"))})
    excess = factored(apart - substitute(apart, {p: -p}))
    sign = without_signed_factors(excess, positive, strictly=True)
    symmetric = problem.ranges[p].inf == -problem.ranges[p].sup
    if not symmetric or sign.has(p):
        conditions = (*moves[0].conditions, *moves[1].conditions)
        reason = "Each side of 0 has one maximum."
        return replace(by_height(problem, p, [below, above], reason), conditions=conditions)
    conditions = _select_conditions(problem, sign, moves[0].conditions, moves[1].conditions)
    formula = sp.Piecewise((above, sign > 0), (below, True))

    def working() -> list[Step]:
        mirrored = problem.function.xreplace({p: -p})
        return [
            say(
                Stage.SOLVING,
                "The score is undefined at {}. On each side of that, it falls through zero "
                "once at most:",
                sp.Eq(p, 0, evaluate=False),
                show=[(p, "=", above), (p, "=", below)],
            ),
            say(
                Stage.MAXIMUM,
                "Which side is higher follows from a reflection. For {},",
                sp.Gt(p, 0, evaluate=False),
                show=[(problem.function - mirrored, "=", excess)],
            ),
            say(
                Stage.MAXIMUM,
                "So the maximum is on the positive side when {}, and otherwise on the negative.",
                Margin(sign, True),
            ),
        ]

    return Move({p: formula}, working, conditions, degree=2)


def _select_conditions(
    problem: Problem,
    sign: sp.Expr,
    if_positive: tuple[Margin, ...],
    if_negative: tuple[Margin, ...],
) -> tuple[Margin, ...]:
    """Only the side that `sign` selects needs a maximum."""
    selected = [m for m in if_positive if m in if_negative]
    for side, margins in ((1, if_positive), (-1, if_negative)):
        for margin in (m for m in margins if m not in selected):
            if problem.facts.span(factored(side * margin.value / sign)).positive:
                selected.append(Margin(sign**2, True))
            else:
                value = sp.Piecewise((margin.value, side * sign >= 0), (1, True), evaluate=False)
                selected.append(Margin(value, margin.strict))
    return tuple(dict.fromkeys(selected))


def _working(
    problem: Problem, p: sp.Symbol, score: sp.Expr, turn: Turn, formula: sp.Expr
) -> list[Step]:
    others = problem.others(p)
    shown = min(score, problem.value.diff(p), key=size_of)
    left = () if problem.name == LOG_LIKELIHOOD else (problem.slope(p), "=")
    opening = "Set the score for {} to zero" if others else "Set the score to zero"
    steps = [say(Stage.SOLVING, opening + ":", *[p][: bool(others)], show=[(*left, shown, "=", 0)])]
    fixed = ", for any fixed {}" if turn.root.has(*others) else ""
    held = [[q for q in others if turn.root.has(q)]] if fixed else []
    estimate = Hat(p) if formula == turn.root else p
    if turn.degree == 1:
        lead = "Solving for {}" + fixed + "," * bool(fixed) + " gives"
        steps.append(say(Stage.SOLVING, lead, p, *held, show=[(estimate, "=", turn.root)]))
    elif turn.degree == 2:
        terms = expanded(turn.equation)
        found = polynomial_in_kernel(turn.equation, p, problem.facts)
        if found:
            sign = -1 if found[1][0].could_extract_minus_sign() else 1
            terms = Polynomial(turn.kernel, *(sign * c for c in found[1]))
        steps.append(
            say(
                Stage.SOLVING,
                "Clearing fractions leaves a quadratic in {}:",
                turn.kernel,
                show=[(terms, "=", 0)],
            )
        )
        text = (
            "The score falls through zero at one of its roots only, and the other is not inside "
            "the range:"
        )
        steps.append(say(Stage.SOLVING, text, show=[(estimate, "=", turn.root)]))
    else:
        z = Letter("w")
        steps.append(say(Stage.SOLVING, "Clearing fractions gives", show=[(turn.equation, "=", 0)]))
        text = (
            "Lambert's function, the inverse of {}, solves this. The score falls through zero on "
            "one of its two real branches:"
        )
        steps.append(say(Stage.SOLVING, text, z * sp.exp(z), show=[(estimate, "=", turn.root)]))
    if formula != turn.root:
        text = "This may lie outside the range of {}. The nearest allowed value is then the best:"
        steps.append(say(Stage.SOLVING, text, p, show=[(Hat(p), "=", formula)]))
    return [*steps, _why(problem, p, score, turn)]


def _why(problem: Problem, p: sp.Symbol, score: sp.Expr, turn: Turn) -> Step:
    facts, others = problem.facts, problem.others(p)
    lead = "For any fixed {}, the" if others else "The"
    held = [list(others)] if others else []
    second = score.diff(p)
    span = facts.span(second)
    if span.nonpositive:
        equation = (problem.slope(p, 2), "=", second, "<", 0)
        open_ends = (m for m in turn.conditions if m.strict and not facts.span(m.value).positive)
        provisos = [m for m in open_ends if facts.given(m.fact).span(second).negative][:1]
        if span.negative or not provisos:
            equation = (*equation[:3], "<" if span.negative else "≤", 0)
            return say(
                Stage.MAXIMUM,
                lead + " second derivative shows that {} is concave in {}:",
                *held,
                problem.name,
                p,
                show=[equation],
            )
        text = lead + " second derivative is negative provided {}, so {} is concave in {}:"
        return say(Stage.MAXIMUM, text, *held, provisos, problem.name, p, show=[equation])
    if not turn.proved:
        text = (
            "The score for {} falls through zero here, so this is a local maximum. That no other "
            "point is higher has not been proved."
        )
        return say(Stage.MAXIMUM, text, p)
    text = lead + (
        " score for {} has the sign of {}. That is positive below the root and negative above "
        "it, so {} rises to the root and then falls."
    )
    return say(Stage.MAXIMUM, text, *held, p, turn.equation, problem.name)


def by_neighbours(problem: Problem, p: sp.Symbol, limits: Limits) -> Move | None:
    """For an integer: the better of the two that lie around the maximum over the reals."""
    move = None if problem.others(p) else by_root(problem, p, limits)
    if move is None or not move.proved:
        return None
    root = move.formulas[p]
    reason = "Over the integers, the maximum is next to this point."
    chosen = by_height(problem, p, [sp.floor(root), sp.ceiling(root)], reason)
    conditions = (*move.conditions, *inside_open_ends(root, limits))
    return replace(
        chosen,
        working=lambda: move.working() + chosen.working(),
        conditions=conditions,
        irregular={p: DISCRETE},
    )
