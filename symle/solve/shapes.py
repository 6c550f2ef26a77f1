"""Maxima that no derivative finds: at an edge of the support, at a kink, and around a circle."""

from typing import Any

import sympy as sp

from ..algebra.nodes import SIZE, Indicator, Quantile, Total, varies
from ..algebra.rational import expanded, factored, linear_in
from ..form.logs import log_of
from ..form.separate import separate
from ..model.conditions import Margin
from .limits import Limits, clipped, inside_open_ends
from .problem import DISCRETE, EDGE, KINK, Move, Problem, Tie, isolate
from .steps import LOG_LIKELIHOOD, Hat, Stage, Step, say

SLIVER = sp.Rational(1, 10**12)


def by_monotony(problem: Problem, p: sp.Symbol, limits: Limits) -> Move | None:
    """Where ℓ only rises or only falls, go as far as the range and the support allow."""
    if p in problem.choices or any(
        i.has(p) for i in problem.value.atoms(Indicator, sp.floor, sp.ceiling)
    ):
        return None
    if not limits.from_support and p in problem.inside_sums():
        return None
    score = problem.value.diff(p)
    if score == 0:
        return _anywhere_between(problem, p, limits)
    side = problem.facts.span(score).direction or problem.facts.span(factored(score)).direction
    if not side or _has_pole_inside(problem, p, score):
        return None
    trend, end = ("rises", "largest") if side > 0 else ("falls", "smallest")
    strict = problem.facts.span(side * score).positive
    slope = [
        (
            problem.slope(p),
            "=",
            score,
            (">" if side > 0 else "<") if strict else ("≥" if side > 0 else "≤"),
            0,
        )
    ]
    formula = limits.tightest(side, problem)
    if formula is None:
        text = f"The log-likelihood only {trend} with {{}}:"
        never = (
            "It comes nearest to its upper limit as {} tends to {}, which is outside the range. So "
            "no maximum exists."
        )
        steps = [
            say(Stage.SOLVING, text, p, show=slope),
            say(Stage.RESULT, never, p, limits.range_end(side).value),
        ]
        return Move({}, lambda: steps, impossible=True)
    others = problem.others(p)
    if (isinstance(formula, sp.Max | sp.Min) and formula.has(*others)) or any(
        f.args[0].has(p) and varies(f) and f.args[0].is_Add for f in problem.value.atoms(sp.log)
    ):
        return None

    def working() -> list[Step]:
        return [
            say(
                Stage.SOLVING,
                "The score for {} has no root: where the likelihood is positive, it only "
                f"{trend} with {{}}.",
                p,
                p,
                show=slope,
            ),
            say(
                Stage.SOLVING,
                f"So take the {end} value that is allowed:",
                show=[(Hat(p), "=", formula)],
            ),
            say(
                Stage.MAXIMUM,
                "Moving {} one way lowers the likelihood, and moving it the other way "
                + ("makes it zero." if limits.from_support else "leaves the range."),
                p,
            ),
        ]

    margins = [*limits.room(), *inside_open_ends(formula, limits)]
    return Move(
        {p: formula},
        working,
        tuple(margins),
        bounds=(
            *limits.untouched,
            *(m for m in dict.fromkeys(margins) if m.value.has(*others) and not m.strict),
        ),
        irregular={p: DISCRETE if p.is_integer else EDGE}
        if limits.from_support or p.is_integer
        else {},
    )


def _has_pole_inside(problem: Problem, p: sp.Symbol, score: sp.Expr) -> bool:
    divisors = (q.base for q in score.atoms(sp.Pow) if q.exp.is_negative and q.base.has(p))
    return not all(problem.facts.span(divisor).direction for divisor in divisors)


def _anywhere_between(problem: Problem, p: sp.Symbol, limits: Limits) -> Move | None:
    low, high = (limits.tightest(side, problem) for side in (-1, 1))
    if not limits.from_support or low is None or high is None:
        text = (
            "The likelihood does not change with {}, so no single value of it is the maximum."
            if problem.name == LOG_LIKELIHOOD
            else "This maximum is the same for every {}, so the parameters are not identified: "
            "the data cannot tell them apart."
        )
        return Move({}, lambda: [say(Stage.RESULT, text, p)], impossible=True)
    formula = low if p.is_integer else (low + high) / 2
    taken = "the smallest" if p.is_integer else "the midpoint"

    def working() -> list[Step]:
        return [
            say(
                Stage.SOLVING,
                "Where it is positive, the likelihood does not change with {}. So each of "
                "these values is a maximum:",
                p,
                show=[(low, "≤", p, "≤", high)],
            ),
            say(Stage.SOLVING, f"To name one, take {taken}:", show=[(Hat(p), "=", formula)]),
            say(Stage.MAXIMUM, "Outside that interval for {}, the likelihood is zero.", p),
        ]

    room = limits.room()
    return Move(
        {p: formula},
        working,
        (*room, *inside_open_ends(formula, limits)),
        bounds=(*limits.untouched, *(m for m in room if not m.strict)),
        irregular={p: EDGE},
        ties={p: Tie(low, high)},
        degree=0,
    )


def by_kink(problem: Problem, p: sp.Symbol, limits: Limits) -> Move | None:
    """−A·Σ|t − g(p)| + B·g(p) is highest at a quantile of t."""
    facts = problem.facts
    sums = [t for t in problem.value.atoms(Total) if t.has(p)]
    if len(sums) != 1 or sums[0].term.func is not sp.Abs or limits.from_support:
        return None
    inside = sums[0].term.args[0].replace(sp.log, lambda u: log_of(u, facts))
    varying, shared = sp.sift(sp.Add.make_args(inside), varies, binary=True)
    row, (scale, centre) = sp.Add(*varying), sp.Add(*shared).as_coeff_Mul()
    row = expanded(-row / scale)
    if row.could_extract_minus_sign():
        row, centre = -row, -centre
    if row.has(*problem.unknowns) or centre.has(*problem.others(p)):
        return None
    total_symbol, level = sp.Dummy(), sp.Dummy(real=True)
    at_level = isolate(centre, p, level, facts)
    if at_level is None or not facts.span(centre.diff(p)).direction:
        return None
    value = problem.value.xreplace({sums[0]: total_symbol}).subs(p, at_level)
    weight, tilt = -value.diff(total_symbol) * abs(scale), factored(value.diff(level))
    share = factored((1 + tilt / (SIZE * weight)) / 2)
    if weight.has(level, total_symbol) or share.has(level, total_symbol, *problem.unknowns):
        return None
    if not facts.span(weight).nonnegative:
        return None
    root, low, high = (at_level.subs(level, Quantile(row, share + d)) for d in (0, -SLIVER, SLIVER))
    formula = clipped(root, limits, problem)

    def working() -> list[Step]:
        below = Total(Indicator(sp.Lt(row, centre, evaluate=False)))
        median = share == sp.S.Half
        return [
            say(
                Stage.SOLVING,
                "The log-likelihood has a kink wherever {} equals some {}. Between kinks, its "
                "slope has the sign of",
                centre,
                row,
                show=[(SIZE * share - below,)],
            ),
            say(
                Stage.SOLVING,
                "This changes sign at the sample median:"
                if median
                else "This changes sign at the sample quantile of order {}:",
                *[share][median:],
                show=[(Hat(p), "=", formula)],
            ),
            say(
                Stage.MAXIMUM,
                (
                    "The slope in {} is positive below this point and negative above it. When {}, "
                    "it is zero between two neighbouring values: every point between them is a "
                    "maximum, and the midpoint is taken."
                ).replace("When {},", "When {} is even," if median else "When {} is an integer,"),
                centre,
                SIZE if median else SIZE * share,
            ),
        ]

    conditions = (Margin(share, True), Margin(1 - share, True), *inside_open_ends(formula, limits))
    tie = Tie(*(clipped(end, limits, problem) for end in (low, high)))
    return Move({p: formula}, working, conditions, irregular={p: KINK}, ties={p: tie})


def by_angle(problem: Problem, p: sp.Symbol, limits: Limits) -> Move | None:
    """A·cos(kp) + B·sin(kp) is highest in the direction of (A, B)."""
    if limits.from_support or not problem.value.has(sp.cos, sp.sin):
        return None
    value = problem.value.replace(
        lambda e: isinstance(e, sp.cos | sp.sin) and e.has(p), lambda e: e.func(expanded(e.args[0]))
    )
    apart: Any = separate(value, [p], problem.facts)
    angles = (
        {f.args[0] for f in apart.atoms(sp.cos, sp.sin) if f.has(p)} if apart is not None else set()
    )
    if len(angles) != 1 or not (line := linear_in(angle := angles.pop(), p)):
        return None
    cosine, sine = sp.Dummy(), sp.Dummy()
    plain = apart.xreplace({sp.cos(angle): cosine, sp.sin(angle): sine})
    if plain.has(sine**2):
        plain = expanded(plain.xreplace({sine**2: 1 - cosine**2}))
    a, b, rest = plain.diff(cosine), plain.diff(sine), plain.xreplace({cosine: 0, sine: 0})
    values, period = problem.ranges[p], 2 * sp.pi / line[0]
    if plain.has(p) or (a + b).has(cosine, sine) or line[1] != 0 or not period.is_number:
        return None
    if not values.sup - values.inf >= period * (1 - SLIVER):
        return None
    shared = [f for f in sp.Mul.make_args(factored(a)) if f in sp.Mul.make_args(factored(b))]
    scale = sp.Mul(*(f for f in shared if problem.facts.span(f).nonnegative))
    a, b = factored(a / scale), factored(b / scale)
    formula = sp.atan2(b, a) / line[0]
    if values.inf > -period / 2 * (1 - SLIVER) or values.sup < period / 2 * (1 - SLIVER):
        start = values.inf if values.inf.is_finite else values.sup - period
        formula = start + sp.Mod(formula - start, period, evaluate=False)
    length = sp.sqrt(a**2 + b**2)

    def working() -> list[Step]:
        wave = scale * (a * sp.cos(angle) + b * sp.sin(angle))
        return [
            say(
                Stage.SOLVING,
                "By the formula for the cosine of a difference, the terms in {} are",
                p,
                show=[(wave,)],
            ),
            say(
                Stage.SOLVING,
                "This is largest when the angle points along the vector of the two sums:",
                show=[(Hat(p), "=", formula)],
            ),
            say(
                Stage.MAXIMUM,
                "By the Cauchy–Schwarz inequality the terms in {} are at most {}, and they "
                "reach that once in each period.",
                p,
                scale * length,
            ),
        ]

    return Move({p: formula}, working, (Margin(a**2 + b**2, True),), value=rest + scale * length)
