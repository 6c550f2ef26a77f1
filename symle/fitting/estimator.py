"""One model's way to an estimate: by formula where that is verified, and by Newton otherwise."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.nodes import Indicator, Total, lowest, varies
from ..algebra.rational import expanded, factored
from ..compile.compiler import Routine
from ..compile.density import CompiledDensity
from ..compile.functions import is_slow
from ..compile.graph import Node, walk
from ..compile.lower import Lowering
from ..compile.marks import marked
from ..data.distributed import Distributed
from ..data.groups import Groups
from ..data.source import TALLY_FROM, Source
from ..form.joins import joins_smoothly
from ..form.separate import collected
from ..model.declaration import Declaration
from ..optimize.clusters import search_clusters
from ..optimize.diagnosis import Failure
from ..optimize.guess import Guess, guess_for
from ..optimize.kink_scan import KinkScan
from ..optimize.peaks import Peak
from ..optimize.rough import Smoothing, expand_extrema, feasible_start, kinks_of
from ..optimize.search import DRAW_ROWS, ROUNDS, SEARCH_ROWS, Searcher
from ..optimize.spurious import Components
from ..optimize.starts import Recipe
from ..optimize.surface import Goal, Surface
from ..solve.lecture import Lecture
from ..solve.problem import KINK
from ..solve.solver import Solution, solve
from ..solve.unimodal import Proof, unimodality
from .estimate import NEWTON, Estimate
from .formulas import Formulas

TALLY_IF_REREAD = 50  # rows
GUESSED_UP_TO = 4  # parameters; more are those of a regression, for which zeros do well
FLAT = "at a maximum so flat that the information is singular"


class Estimator(CompiledDensity):
    """Each piece is derived and compiled on first use, and then kept."""

    def __init__(self, model: Declaration) -> None:
        super().__init__(model)
        self.user_params = tuple(model.users[p] for p in model.params)
        self.everything = tuple(range(len(model.params)))

    @cached_property
    def solution(self) -> Solution:
        return solve(self.form)

    @cached_property
    def solution_for_one(self) -> Solution:
        return solve(self.form, one_row=True)

    @cached_property
    def _log_density(self) -> sp.Expr:
        """As it is maximised numerically: with every kink as an absolute value."""
        return expand_extrema(self.form.log_density, self.model.params)

    @cached_property
    def surface(self) -> Surface:
        model = self.model
        value = collected(marked(self._log_density, model.params), model.params, model.facts)
        edges = model.edges + model.implied
        goal = Goal(
            value,
            model.params,
            edges,
            model.gates,
            model.equalities,
            model.inequalities,
            lambda: self.form.separated,
        )
        return Surface(self.compiler, goal)

    @cached_property
    def plain_surface(self) -> Surface:
        """With derivatives by the parameters themselves. Inequalities only gate it."""
        goal = self.surface.goal
        edges = (*goal.edges, *goal.inequalities)
        return Surface(
            self.compiler, replace(goal, edges=edges, equalities=(), inequalities=()), bounded=False
        )

    @cached_property
    def row_scores(self) -> Routine:
        """ℓ and its score by the parameters, without the Hessian, for rows as groups of one."""
        surface = self.plain_surface

        def build(lower: Lowering) -> list[Node]:
            value = lower.log_likelihood(surface.goal.log_likelihood)
            return [value, *(derive(value) for derive in surface.space.derivatives(lower.g))]

        return Routine(self.compiler, build, surface.space.nodes)

    @cached_property
    def lecture(self) -> Lecture:
        return Lecture(self.solution, lambda: self.proof)

    @cached_property
    def lecture_for_one(self) -> Lecture:
        return Lecture(self.solution_for_one, lambda: self.proof)

    @cached_property
    def formulas(self) -> Formulas | None:
        return (
            Formulas(self.solution, self.surface)
            if self.solution.formulas or not self.model.params
            else None
        )

    @cached_property
    def formulas_for_one(self) -> Formulas | None:
        solution = self.solution_for_one
        return (
            Formulas(solution, self.surface)
            if solution.formulas and not solution.rest.unknowns
            else None
        )

    @cached_property
    def check(self) -> Routine:
        """Binding this to a source checks its rows. For groups, it gives 0 for each valid one."""
        return Routine(self.compiler, lambda _: [self.compiler.check()], [])

    @cached_property
    def tallies_from(self) -> float:
        """The number of rows from which it pays to fit a lone column of counts by its tally."""
        if len(self.model.columns) > 1 or not self.model.columns[0].is_integer:
            return math.inf
        if self.surface.trips:
            return TALLY_IF_REREAD
        nodes = walk(self.surface.height.outputs())
        return TALLY_FROM if any(is_slow(node) and node.columns for node in nodes) else math.inf

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(self.compiler, self.form.log_density)

    @cached_property
    def components(self) -> Components:
        return Components(self.compiler, self.form.log_density)

    @cached_property
    def _row_densities(self) -> Routine | None:
        """The log-density of each row, where the rows are one continuous variable."""
        columns = self.model.columns
        if len(columns) > 1 or columns[0].is_integer:
            return None
        return self.compiler.expressions([self.form.log_density], self.model.params)

    @cached_property
    def walls(self) -> list[sp.Expr]:
        """The edges at which the density neither vanishes nor blows up."""
        density = self._log_density
        bases = [f.args[0] for f in density.atoms(sp.log)] + [
            p.base for p in density.atoms(sp.Pow) if not p.exp.is_Integer
        ]

        def is_soft(edge: sp.Expr) -> bool:
            return any(
                not varies(factored(base / edge))
                for base in bases
                if varies(base) and base.has(*self.model.params)
            )

        return [edge.value for edge in self.model.edges if not is_soft(edge.value)]

    @cached_property
    def jumps(self) -> list[sp.Expr]:
        """The indicators that switch as a parameter moves, and make ℓ or its slope jump."""
        found = [
            i
            for i in sp.ordered(self.form.log_density.atoms(Indicator))
            if i.has(*self.model.params)
        ]
        return [] if joins_smoothly(self.form.log_density, found, self.model) else found

    @cached_property
    def proof(self) -> Proof | None:
        return unimodality(self.form)

    @property
    def assumes_density(self) -> bool:
        """Whether the proof of the global maximum needs a mass that was not established."""
        if self.formulas and self.formulas.complete and self.formulas.proved:
            return any(move.assumes_density for move in self.solution.moves)
        return self.proof is not None and self.proof.assumes_density

    @property
    def covers_bounds(self) -> bool:
        """Whether the proof of one maximum also holds for a maximum on a bound."""
        return self.proof is not None and self.proof.covers_bounds

    @cached_property
    def _provisos(self) -> Routine:
        assert self.proof
        return self.compiler.expressions([lowest(proviso) for proviso in self.proof.provisos])

    def is_unimodal(self, source: Source) -> bool:
        """Whether every local maximum is known to be the highest, in every group."""
        if self.proof is None or not self.proof.provisos:
            return self.proof is not None
        least = self._provisos.bind(source)(())
        return bool(np.all(least >= 0)) if source.grouped else all(v >= 0 for v in least)

    @cached_property
    def searcher(self) -> Searcher:
        return self._searcher(self.surface, self.everything)

    def _searcher(self, surface: Surface, kept: Sequence[int]) -> Searcher:
        def draw(source: Source, count: int, seed: int, given: dict[int, float]) -> Any:
            few = Groups.sharing(source.subsample(DRAW_ROWS, with_extremes=bool(self.model.edges)))
            boldness = np.linspace(0, 1, count) ** 0.7 * (1 + seed / 2)
            return self.recipe.draw(few, boldness, seed, {kept[j]: v for j, v in given.items()})[
                list(kept)
            ]

        def is_regular(source: Source, x: Any) -> bool:
            return len(kept) < len(self.everything) or self.components.are_regular(source, x)

        def least_rounds() -> int:
            """These have many maxima, and the widest is often not the highest."""
            if self.recipe.frequencies:
                return len(ROUNDS)
            return 2 if self.components.is_mixture or self._has_row_poles else 1

        def shapes() -> set[int]:
            return {i for i, j in enumerate(kept) if self.model.params[j] in self.recipe.shapes}

        @cache
        def guess() -> Guess | None:
            if len(self.everything) > GUESSED_UP_TO or self.model.inequalities:
                return None
            return guess_for(self.compiler, self.form.log_density, kept)

        def is_unimodal(source: Source) -> bool:
            """A local maximum on a bound would end the search, so the proof must cover it."""
            return self.is_unimodal(source) and (self.covers_bounds or not has_closed_bound)

        has_closed_bound = any(s.contains(end) for s in surface.space.spans for end in s[:2])
        return Searcher(surface, draw, is_regular, is_unimodal, least_rounds, shapes, guess)

    @cached_property
    def _has_row_poles(self) -> bool:
        """Whether ℓ has log u² for a u of either sign in each row, as a mean (a + bz)² does.

        Each pattern of the rows' signs then has a maximum of its own.
        """
        model, logs = self.model, self.form.log_density.atoms(sp.log)
        powers = [f.args[0].as_base_exp() for f in logs]
        bases = [
            b.args[0] if b.func is sp.Abs else b for b, k in powers if k.is_even or b.func is sp.Abs
        ]
        return any(
            varies(u) and u.has(*model.params) and not model.facts.span(u).direction for u in bases
        )

    @cached_property
    def smoothing(self) -> Smoothing | None:
        goal = self.surface.goal
        if self.walls or kinks_of(goal.log_likelihood, self.model.params):
            return Smoothing(self.compiler, goal, self.walls, self.searcher)
        return None

    @cached_property
    def _kink_scan(self) -> KinkScan:
        return KinkScan(self.surface, self.form.log_density)

    @cached_property
    def against_edges(self) -> Smoothing:
        """For data on which an edge that usually repels, as in x·log(a + bz), does not."""
        edges = [edge.value for edge in self.surface.goal.edges]
        return Smoothing(self.compiler, self.surface.goal, edges, self.searcher)

    @cached_property
    def profile(self) -> tuple[Searcher, tuple[int, ...]] | None:
        """The search over the parameters that have no formula, and their positions."""
        rest, params = self.solution.rest, self.model.params
        if (
            not self.formulas
            or not rest.unknowns
            or rest.equalities
            or self.model.inequalities
            or self.jumps
        ):
            return None
        if kinks_of(rest.value, rest.unknowns) or any(map(rest.is_discrete, rest.unknowns)):
            return None
        if self.walls and (rest.bounds or rest.edges):
            return None
        edges = [e for e in self.model.edges if not e.value.has(*self.solution.formulas)]
        value = min(
            expanded(rest.value), rest.value, key=lambda e: e.count(sp.log) + e.count(Total)
        )
        goal = Goal(value, rest.unknowns, edges, self.model.gates)
        kept = tuple(map(params.index, rest.unknowns))
        return self._searcher(Surface(self.compiler, goal), kept), kept

    def by_formulas(self, source: Source, given: dict[int, float]) -> Estimate | None:
        """None unless the formulas give a verified maximum on these data."""
        formulas = self.formulas
        if not (formulas and formulas.complete) and source.single:
            formulas = self.formulas_for_one or formulas
        if formulas and formulas.complete:
            estimate = formulas.closed_form(source)
            if estimate is None or estimate.proved or self.model.discrete:
                return estimate
            rival = self.by_newton(source, given)
            if isinstance(rival, Failure) or rival.value > estimate.value + 1e-7:
                return None
            return replace(estimate, rivals=rival.rivals)
        if formulas is None or self.profile is None:
            return None
        searcher, kept = self.profile
        unimodal = self.is_unimodal(source)
        # A formula inside a sum costs a trip over the rows, which pays only in a hard search.
        # So does a formula that needs a sum at the last point, which pays only on few rows.
        trips = searcher.surface.trips
        if (trips > 1 and unimodal) or (trips and source.exceeds(4 * SEARCH_ROWS)):
            return None
        peak = searcher.maximise(
            source, given and {i: given[j] for i, j in enumerate(kept) if j in given}
        )
        if isinstance(peak, Failure) or peak.flat or not math.isfinite(peak.value):
            return None
        is_proved = unimodal and (not peak.pinned or self.covers_bounds)
        return formulas.completing(source, peak, kept, is_proved)

    def by_newton(self, source: Source, given: dict[int, float]) -> Estimate | Failure:
        found = self._search(source, given)
        if isinstance(found, Failure) and found.infeasible and self.surface.goal.edges:
            start = feasible_start(self.compiler, self.searcher, source)
            found = found if start is None else self._search(source, dict(enumerate(start)))
        if isinstance(found, Failure):
            return found
        peak, irregular = found
        if not math.isfinite(peak.value):  # a term that is free of the parameters is infinite
            return Failure("", infeasible=True)
        x, proved = tuple(peak.x), self.is_unimodal(source)
        proved = proved and (not peak.pinned or self.covers_bounds)
        estimate = Estimate(
            x, peak.value, NEWTON, proved, peak.pinned, {}, peak.path, self.everything
        )
        if irregular or peak.flat or peak.rivals:
            estimate.irregular = {self.model.params.index(p): why for p, why in irregular.items()}
            estimate.irregular |= dict.fromkeys(self.everything, FLAT) if peak.flat else {}
            estimate.rivals = [(tuple(rival.x), rival.value) for rival in peak.rivals]
        return estimate

    def _search(
        self, source: Source, given: dict[int, float]
    ) -> tuple[Peak, dict[sp.Symbol, str]] | Failure:
        if self.smoothing:
            result = self.smoothing.maximise(source, given)
            if isinstance(result, Failure) or KINK not in result[1].values():
                return result
            if self.is_unimodal(source) or isinstance(source, Distributed):
                return result
            smooth, irregular = result
            higher = self._kink_scan.improve(source, smooth)
            higher.path = smooth.path
            higher.pinned |= smooth.pinned & frozenset(self.everything)
            return higher, irregular
        peak = self.searcher.maximise(source, given)
        if isinstance(peak, Failure) and peak.at_edge:
            return self.against_edges.maximise(source, given)
        if isinstance(peak, Peak) and self.components.is_mixture and self._row_densities:
            peak = search_clusters(self.searcher, self._row_densities, source, peak)
        return peak if isinstance(peak, Failure) else (peak, {})
