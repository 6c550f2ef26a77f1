"""Applying the rules in a good order, until no unknown is left or no rule applies."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import SIZE, Mean, Opaque, Single, Total, lowest, size_of, substitute
from ..algebra.rational import expanded, factored, simplest
from ..form.form import Form
from ..model.conditions import Margin
from .compare import by_choices, by_ratio
from .constraints import by_multiplier, by_substitution
from .identifiability import find_confounded_pair
from .limits import limits_of
from .problem import Move, Problem, Tie, as_bound
from .shapes import by_angle, by_kink, by_monotony
from .smooth import by_neighbours, by_root
from .steps import Hat, Stage, Step, say
from .systems import by_linear_system, by_statistics

# Rules for one unknown: each takes (problem, unknown, limits) and gives a Move or None.
CONTINUOUS_RULES = (by_monotony, by_angle, by_root, by_kink)
INTEGER_RULES = (by_monotony, by_ratio, by_neighbours)
FINITE_RULES = (by_choices,)

MAX_FORMULA_SIZE = 700
MAX_COUPLED = 3  # unknowns inside sums that are eliminated in terms of each other
MAX_INEQUALITIES = 3

Path = list[tuple[Problem, Move | None]]  # it ends with the problem that is left, and no move


@dataclass(frozen=True)
class Solution:
    form: Form
    path: Path
    single: Mapping[sp.Symbol, sp.Expr]  # for one observation: what stands for each column

    @property
    def moves(self) -> list[Move]:
        return [move for _, move in self.path if move]

    @property
    def rest(self) -> Problem:
        return self.path[-1][0]

    @property
    def impossible(self) -> bool:
        return any(move.impossible for move in self.moves)

    @property
    def proved(self) -> bool:
        return all(move.proved for move in self.moves)

    @cached_property
    def formulas(self) -> dict[sp.Symbol, sp.Expr]:
        """In the data, and in the parameters that have no formula."""
        found = {} if self.impossible else back_substitute(self.moves)
        return {p: found[p] for p in self.form.model.params if p in found}

    @cached_property
    def data_facts(self) -> Facts:
        """What holds of any valid data, even where no parameter values fit them all."""
        given, params = self.path[0][0].given, self.form.model.params
        return Facts(given.spans, (f for f in given.inequalities.items() if not f[0].has(*params)))

    @cached_property
    def conditions(self) -> list[Margin]:
        margins = [m for move in self.moves for m in move.conditions]
        margins += [
            Margin(m.value.xreplace(self.single), m.strict) for m in self.form.model.implied
        ]
        margins = [Margin(lowest(substitute(m.value, self.formulas)), m.strict) for m in margins]
        facts = self.data_facts
        spans = (
            (m, facts.span(m.value, 1)) for m in dict.fromkeys(margins) if m.value.has(sp.Symbol)
        )
        return [m for m, span in spans if not (span.positive if m.strict else span.nonnegative)]

    @cached_property
    def irregular(self) -> dict[sp.Symbol, str]:
        return {p: cause for move in self.moves for p, cause in move.irregular.items()}

    @cached_property
    def ties(self) -> dict[sp.Symbol, Tie]:
        return {
            p: Tie(substitute(low, self.formulas), substitute(high, self.formulas), interval)
            for move in self.moves
            for p, (low, high, interval) in move.ties.items()
        }

    def on_rows(self, expr: sp.Expr) -> sp.Expr:
        """For one observation, with the columns back in place of their stand-ins."""
        return expr.xreplace({plain: Mean(column) for column, plain in self.single.items()})


def solve(form: Form, one_row: bool = False) -> Solution:
    model, facts = form.model, form.model.facts
    value, edges, single = form.log_likelihood, list(model.edges), {}
    if one_row:
        single = {c: Single(c.name, **c.assumptions0) for c in model.columns}
        value = value.replace(Total, lambda term: term).xreplace({SIZE: sp.S.One, **single})
        edges = [Margin(m.value.xreplace(single), m.strict) for m in edges]
        facts = facts.within({single[c]: facts.spans[c] for c in single})
        facts = facts.given(*((e.xreplace(single), s) for e, s in facts.inequalities.items()))
    bounds = {edge: as_bound(edge, model.params, facts) for edge in edges}
    unsolved = [edge.value for edge, bound in bounds.items() if bound is None]
    # A constraint on one parameter, such as θ ≤ T, is one more end to its range.
    ends, joint = sp.sift(
        model.inequalities, lambda m: sum(map(m.value.has, model.params)) == 1, binary=True
    )
    problem = Problem(
        value,
        model.params,
        {**model.ranges, **{plain: model.ranges[c] for c, plain in single.items()}},
        model.choices,
        facts.given(*(bound.fact for bound in bounds.values() if bound)),
        (*dict.fromkeys(bound for bound in bounds.values() if bound), *ends),
        (*unsolved, *model.gates),
        model.equalities,
        tuple(joint),
        has_constant_mass=model.has_constant_mass,
    )
    path = search(problem)
    is_solved = not path[-1][0].unknowns
    if not is_solved and (confounded := find_confounded_pair(form)):
        path = _then(problem, confounded)
    return Solution(form, path, single)


def back_substitute(moves: list[Move]) -> dict[sp.Symbol, sp.Expr]:
    formulas: dict[sp.Symbol, sp.Expr] = {}
    for move in reversed(moves):
        formulas |= {p: substitute(formula, formulas) for p, formula in move.formulas.items()}
    return formulas


def _complete(path: Path) -> bool:
    return not path[-1][0].unknowns or any(move and move.impossible for _, move in path)


def _then(problem: Problem, move: Move, rest: Problem | None = None, coupled: int = 0) -> Path:
    if move.impossible:
        return [(problem, move), (problem, None)]
    return [(problem, move), *search(rest or problem.after(move), coupled)]


def search(problem: Problem, coupled: int = 0) -> Path:
    """`coupled` counts the formulas already put inside sums while they held other unknowns."""
    stop: Path = [(problem, None)]
    if not problem.unknowns or problem.value.has(Opaque):
        return stop
    if problem.inequalities:
        return _by_cases(problem) or stop
    if problem.equalities:
        return _with_equalities(problem) or stop

    dependent = []
    for move in _single_moves(problem):
        if not any(f.has(*problem.unknowns) for f in move.formulas.values()):
            return _then(problem, move, coupled=coupled)
        dependent.append(move)
    if block := by_linear_system(problem):
        return _then(problem, block)

    inside = problem.inside_sums()
    polynomial = all(t.term.is_polynomial(*inside) for t in problem.value.atoms(Total))
    if len(inside) + coupled > MAX_COUPLED if polynomial else coupled:
        dependent = [move for move in dependent if not move.formulas.keys() & set(inside)]
    dependent = [m for m in dependent if size_of(*m.formulas.values()) <= MAX_FORMULA_SIZE]
    dependent.sort(
        key=lambda m: (
            not m.proved,
            m.degree,
            not m.formulas.keys() & set(inside),
            size_of(*m.formulas.values()),
        )
    )
    best = stop
    if dependent and dependent[0].degree <= 1:
        best = _then(
            problem,
            dependent[0],
            coupled=coupled + bool(dependent[0].formulas.keys() & set(inside)),
        )
    if not _complete(best) and (together := by_statistics(problem)):
        return _then(problem, together)
    if dependent and dependent[0].degree > 1:
        best = _then(problem, dependent[0], coupled=coupled + 1)
    return best


def _single_moves(problem: Problem) -> Iterator[Move]:
    """Unknowns at edges first, then those inside sums: as a person would take them."""
    inside = problem.inside_sums()
    bounded = [p for p in problem.unknowns if any(bound.value.has(p) for bound in problem.bounds)]
    for p in sorted(
        problem.unknowns, key=lambda p: (problem.is_discrete(p), p not in bounded, p not in inside)
    ):
        limits = limits_of(problem, p)
        rules = (
            FINITE_RULES
            if p in problem.choices
            else INTEGER_RULES
            if p.is_integer
            else CONTINUOUS_RULES
        )
        moves = (rule(problem, p, limits) for rule in rules) if limits else ()
        if move := next((m for m in moves if m and _is_satisfiable(m.conditions)), None):
            yield move


def _is_satisfiable(conditions: Sequence[Margin]) -> bool:
    """False where no data can meet the conditions, as with both u > 0 and u < 0."""
    return not any(m.value.is_number and not m.relation.doit() for m in conditions) and not any(
        (a.strict or b.strict) and expanded(a.value + b.value) == 0
        for a, b in itertools.combinations(conditions, 2)
    )


def _with_equalities(problem: Problem) -> Path | None:
    """A constrained problem is kept only if it is solved in full."""

    def with_multiplier() -> tuple[Move, Problem] | None:
        move = by_multiplier(problem) if len(problem.equalities) == 1 else None
        return (move, replace(problem, equalities=()).after(move)) if move else None

    simple, general = (partial(by_substitution, problem, only) for only in (True, False))
    for attempt in (simple, with_multiplier, general):
        if (found := attempt()) and _complete(path := _then(problem, *found)):
            return path
    return None


def _by_cases(problem: Problem) -> Path | None:
    """Either an inequality is slack, or it holds as an equality."""
    if len(problem.inequalities) > MAX_INEQUALITIES:
        return None
    margin, *others = problem.inequalities
    relaxed = replace(problem, inequalities=tuple(others))
    paths = [search(relaxed)]
    at_free = substitute(margin.value, back_substitute([move for _, move in paths[0] if move]))
    may_bind = not problem.given.span(factored(at_free)).nonnegative
    if not margin.strict and _complete(paths[0]) and may_bind:
        paths.append(search(replace(relaxed, equalities=(*problem.equalities, margin.value))))
    moves = [[move for _, move in path if move] for path in paths]
    if not all(map(_complete, paths)) or any(
        m.impossible or not m.proved or m.degree > 1 for part in moves for m in part
    ):
        return None
    free, *tied = map(back_substitute, moves)
    slack = Margin(simplest(substitute(margin.value, free)), margin.strict)
    formulas = free
    if tied:
        holds = slack.relation
        formulas = {
            p: f
            if f == tied[0][p]
            else sp.Piecewise((f, holds), (tied[0][p], True), evaluate=False)
            for p, f in free.items()
        }

    def working() -> list[Step]:
        steps = [say(Stage.SOLVING, "First leave out the constraint {}.", margin)]
        steps += [step for move in moves[0] for step in move.working()]
        if not tied:
            return [
                *steps,
                say(
                    Stage.SOLVING,
                    "This meets the constraint if {}. Otherwise no maximum exists.",
                    slack,
                ),
            ]
        text = (
            "This meets the constraint if {}. Otherwise the maximum lies where it holds as an "
            "equality, and the same steps give"
        )
        why = (
            "Without the constraint there is no other local maximum. So when that one is not "
            "allowed, the best allowed point is on the constraint's boundary."
        )
        return [
            *steps,
            say(Stage.SOLVING, text, slack, show=[(Hat(p), "=", f) for p, f in tied[0].items()]),
            say(Stage.MAXIMUM, why),
        ]

    conditions = [
        Margin(substitute(m.value, f), m.strict)
        for part, f in zip(moves, (free, *tied), strict=True)
        for move in part
        for m in move.conditions
    ]
    irregular = {p: cause for part in moves for move in part for p, cause in move.irregular.items()}
    move = Move(formulas, working, (*conditions, *[slack][len(tied) :]), irregular=irregular)
    return [(problem, move), (replace(problem, unknowns=(), inequalities=(), equalities=()), None)]
