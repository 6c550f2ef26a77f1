"""A solution told in the order of a lecture, from the model to the result."""

from collections.abc import Callable, Iterator
from functools import cached_property

import sympy as sp

from ..algebra.nodes import Indicator, Total, outer_reductions, substitute
from ..model.conditions import Margin, margins_of
from .opening import model_steps
from .problem import Problem
from .solver import Solution
from .steps import (
    ITERATION,
    LIKELIHOOD,
    PROFILE,
    Applied,
    Hat,
    InOrder,
    Iterate,
    Letter,
    RowProduct,
    Slope,
    Stage,
    Step,
    say,
)
from .tidy import Tidier, length
from .unimodal import Proof

MAX_SHOWN = 150  # the length past which an intermediate expression is left out
MAX_SCORES = 12
MAX_CONDITION = 25


class Lecture:
    def __init__(self, solution: Solution, proof: Callable[[], Proof | None]) -> None:
        self.solution, self.model, self._proof = solution, solution.form.model, proof
        self.first = solution.path[0][0]
        self.tidy = Tidier(self.model, self.first.given)
        self.smooth = [p for p in self.model.params if not self.first.is_discrete(p)]

    @cached_property
    def formulas(self) -> dict[sp.Symbol, sp.Expr]:
        return {p: self.tidy.formula(f) for p, f in self.solution.formulas.items()}

    @cached_property
    def log_likelihood(self) -> sp.Expr:
        return self.tidy.sum_of_terms(self.first.value)

    @cached_property
    def likelihood(self) -> sp.Expr:
        single = self.solution.single
        density = self.tidy.signed(self.model.density.xreplace(single))
        return density if single else RowProduct(density)

    @cached_property
    def score(self) -> list[sp.Expr]:
        return [self.tidy.sum_of_terms(self.log_likelihood.diff(p)) for p in self.model.params]

    @cached_property
    def equations(self) -> dict[sp.Symbol, sp.Expr]:
        """What must be zero, for each parameter that is left."""
        rest = self.solution.rest
        if self.solution.impossible:
            return {}
        if rest is self.first:
            return dict(zip(self.model.params, self.score, strict=True))
        return {p: self.tidy.sum_of_terms(rest.value.diff(p)) for p in rest.unknowns}

    @cached_property
    def conditions(self) -> list[sp.Basic]:
        return self._relations(self.solution.conditions)

    def _relations(self, margins: list[Margin]) -> list[sp.Basic]:
        """Without repeats, and without those that follow from the others."""
        facts = self.solution.data_facts
        short = [m for m in margins if length(m.value) <= MAX_SHOWN]
        relations = {r: m for m in short for r in self.tidy.conditions(m)}
        for relation in sorted(relations, key=length, reverse=True):
            others = [m.fact for r in relations if r is not relation for m in margins_of(r) or ()]
            others += [m.fact for m in relations.values() if m is not relations[relation]]
            own = margins_of(relation) or [relations[relation]]
            spans = [(facts.given(*others).span(m.value, 2), m.strict) for m in own]
            if all(span.positive if strict else span.nonnegative for span, strict in spans):
                del relations[relation]
        return [*relations, *(m.relation for m in margins if length(m.value) > MAX_SHOWN)]

    @cached_property
    def statistics(self) -> list[sp.Expr] | None:
        sums = self.solution.form.sums
        if sums is None or self.first.edges or any(r.has(*self.model.params) for r in sums):
            return None
        if self.solution.single:
            return list(dict.fromkeys(s.term.xreplace(self.solution.single) for s in sums)) or list(
                self.solution.single.values()
            )
        extremes = outer_reductions(sp.Tuple(*(bound.value for bound in self.first.bounds)))
        return [*sums, *extremes]

    @cached_property
    def steps(self) -> list[Step]:
        steps = [
            *self._opening(),
            *self._score(),
            *self._solving(),
            *self._result(),
            *self._newton(),
        ]
        order = list(Stage)
        return sorted(steps, key=lambda step: order.index(step.stage))

    def _opening(self) -> Iterator[Step]:
        model, single = self.model, self.solution.single
        yield from model_steps(model, single)
        text = (
            "As a function of {}, this is the likelihood:"
            if single
            else "By independence, the likelihood of {} is the product"
        )
        yield say(
            Stage.LIKELIHOOD,
            text,
            list(model.params),
            show=[(Applied(LIKELIHOOD, *model.params), "=", self.likelihood)],
        )
        if bounds := [b for b in self.first.bounds if b not in model.inequalities]:
            yield say(
                Stage.LIKELIHOOD,
                "It is zero unless all the data are in the support, that is, unless {}.",
                [bound.relation for bound in bounds],
            )
        yield say(
            Stage.LOG_LIKELIHOOD,
            "The logarithm has the same maximum, and turns products into sums:",
            show=[(self.first.function, "=", self.log_likelihood)],
        )

    def _score(self) -> Iterator[Step]:
        jumps = self.first.value.atoms(Indicator, sp.floor, sp.ceiling)
        scores = [
            (self.first.slope(p), "=", score)
            for p, score in zip(self.model.params, self.score, strict=True)
            if p in self.smooth and score != 0 and not any(i.has(p) for i in jumps)
        ]
        if scores:
            text = (
                "Differentiate by each parameter:"
                if len(self.model.params) > 1
                else "Differentiate:"
            )
            if any(score.has(sp.sign) for _, _, score in scores):
                text = text[:-1] + ", between the kinks:"
            yield say(Stage.SCORE, text, show=scores[:MAX_SCORES])
            if len(scores) > MAX_SCORES:
                yield say(Stage.SCORE, "The other derivatives are found in the same way.")

    def _solving(self) -> Iterator[Step]:
        solution, shown = self.solution, self.first.value
        for problem, move in solution.path:
            if problem.unknowns and problem.value != shown and not solution.impossible:
                shown = problem.value
                text = (
                    "Substituting this leaves the profile log-likelihood"
                    if problem.name == PROFILE
                    else "The log-likelihood becomes"
                )
                value = self.tidy.sum_of_terms(shown.xreplace(self._with_hats))
                if length(value) <= MAX_SHOWN:
                    yield say(Stage.SOLVING, text, show=[(problem.function, "=", value)])
            yield from (
                self.tidy.step(step, self._with_hats) for step in (move.working() if move else ())
            )
        rest = solution.rest
        if solution.impossible:
            return
        if rest.unknowns:
            yield from self._unsolved(rest)
        elif len(solution.moves) > 1 and solution.proved:
            yield say(
                Stage.MAXIMUM,
                "Each step is the best whatever the later parameters are, so together they "
                "give the global maximum.",
            )

    def _unsolved(self, rest: Problem) -> Iterator[Step]:
        left = list(rest.unknowns)
        yield say(Stage.SOLVING, "No closed form was found for {}.", left)
        if self._by_newton(rest):
            equations = [
                (rest.slope(p), "=", e, "=", 0)
                if rest is not self.first
                else (rest.slope(p), "=", 0)
                for p, e in self.equations.items()
            ]
            inside = (
                "At a maximum inside the range,"
                if rest.bounds or rest.inequalities or any(map(self._has_closed_end, left))
                else "At the maximum,"
            )
            if rest.equalities:
                yield say(
                    Stage.SOLVING,
                    "At the maximum, the score is zero in every direction that keeps the "
                    "constraints.",
                )
            else:
                yield say(Stage.SOLVING, inside, show=equations[:MAX_SCORES])
        else:
            yield say(
                Stage.SOLVING,
                "The likelihood is not smooth, so its maximum is found by a numeric search.",
            )
        unproved = (
            "It has not been proved that there is only one local maximum. A fit searches from "
            "several starts, and checks the highest that it finds."
        )
        proof = self._proof()
        yield proof.step if proof else say(Stage.MAXIMUM, unproved)

    def _has_closed_end(self, p: sp.Symbol) -> bool:
        return not (self.model.ranges[p].left_open and self.model.ranges[p].right_open)

    def _by_newton(self, rest: Problem) -> bool:
        rough = any(f.has(*rest.unknowns) for f in rest.value.atoms(sp.Abs, Indicator, sp.floor))
        return not rough and not any(map(rest.is_discrete, rest.unknowns))

    @cached_property
    def _with_hats(self) -> dict[sp.Expr, sp.Expr]:
        """Σ(y − â − b̂z)², for the long sum that it becomes once â and b̂ are written out."""
        sums = {t: t for t in self.first.value.atoms(Total) if t.has(*self.model.params)}
        names = {}
        for move in self.solution.moves:
            sums = {t: substitute(now, dict(move.formulas)) for t, now in sums.items()}
            for original, now in sums.items():
                number, plain = now.as_coeff_Mul()
                hatted = original.xreplace({p: Hat(p) for p in self.model.params})
                finished = isinstance(plain, Total) and not plain.has(*self.model.params)
                if finished and length(self.tidy.formula(plain)) > length(hatted) + 1:
                    names[plain] = hatted / number
        return names

    @cached_property
    def results(self) -> dict[sp.Symbol, sp.Expr]:
        """Each formula in full, or in terms of the other estimates where that is much shorter."""
        stepwise = {p: f for move in self.solution.moves for p, f in move.formulas.items()}
        hats = {p: Hat(p) for p in self.model.params}
        results = {}
        for p, formula in self.formulas.items():
            short = self.tidy.formula(stepwise[p].xreplace(self._with_hats))
            results[p] = (
                short
                if length(formula) > length(short) + (3 if short.has(Hat) else 12)
                else formula
            ).xreplace(hats)
        return results

    def _result(self) -> Iterator[Step]:
        if self.solution.impossible:
            return
        rest, equations = self.solution.rest, [(Hat(p), "=", f) for p, f in self.results.items()]
        if rest.unknowns:
            text = (
                "The estimate of {} is found numerically."
                if len(rest.unknowns) == 1
                else "The estimates of {} are found numerically."
            )
            yield say(
                Stage.RESULT, text + " Then" * bool(equations), list(rest.unknowns), show=equations
            )
        else:
            what = "estimator is" if len(equations) == 1 else "estimators are"
            yield say(
                Stage.RESULT,
                f"The maximum-likelihood {what}"
                if self.solution.proved
                else f"If this is the maximum, the {what}",
                show=equations,
            )
        shown = self.conditions
        if len(shown) > 3 or any(length(c) > MAX_CONDITION for c in shown):
            shown = self._relations(
                [m for m in self._margins(self._with_hats) if m not in self._in_range]
            )
        if shown:
            more = " and each estimate is inside its range" * (len(shown) < len(self.conditions))
            yield say(Stage.RESULT, f"This holds provided {{}}{',' * bool(more)}{more}.", shown)
        elif self.conditions:
            yield say(Stage.RESULT, "This holds provided each estimate is inside its range.")

    def _margins(self, names: dict[sp.Expr, sp.Expr]) -> list[Margin]:
        return [Margin(m.value.xreplace(names), m.strict) for m in self.solution.conditions]

    @cached_property
    def _in_range(self) -> list[Margin]:
        """The conditions that only say that a formula gives an allowed value."""
        ends = [
            side * (end - formula.xreplace(self._with_hats))
            for p, formula in self.solution.formulas.items()
            for side, end in ((-1, self.model.ranges[p].inf), (1, self.model.ranges[p].sup))
            if end.is_finite
        ]
        return [m for m in self._margins(self._with_hats) if m.value in ends]

    def _newton(self) -> Iterator[Step]:
        rest = self.solution.rest
        if self.solution.impossible or not rest.unknowns or not self._by_newton(rest):
            return
        if len(rest.unknowns) == 1:
            ((p, slope),) = self.equations.items()
            now, second = Iterate(p, ITERATION), self.tidy.sum_of_terms(slope.diff(p))
            first, curvature = (Slope(Applied(rest.name, now), now, sp.Integer(k)) for k in (1, 2))
            equations = [(rest.slope(p, 2), "=", second)] * (length(second) <= MAX_SHOWN)
            equations.append((Iterate(p, ITERATION + 1), "=", now - first / curvature))
            yield say(
                Stage.NEWTON,
                "From a starting value, repeat this update until it settles:",
                show=equations,
            )
        else:
            theta, score, hessian = Letter("theta"), Letter("S"), Letter("H")
            now = Iterate(theta, ITERATION)
            text = (
                "Write {} for the vector of {}, {} for the score and {} for the matrix of second "
                "derivatives. From a starting value, repeat this update until it settles:"
            )
            update = (
                Iterate(theta, ITERATION + 1),
                "=",
                now - InOrder(Applied(hessian, now) ** -1, Applied(score, now)),
            )
            yield say(Stage.NEWTON, text, theta, list(rest.unknowns), score, hessian, show=[update])
