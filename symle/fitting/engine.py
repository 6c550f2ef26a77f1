"""From rows to an estimate, through whichever variants of a model that takes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from ..algebra.nodes import varies
from ..compile.program import InvalidRows
from ..data.source import Array, Source
from ..distribution.mass import DENSITY_KINDS, Mass, MassKind, analyze_mass
from ..model.arguments import Arguments
from ..model.declaration import declare
from ..optimize.diagnosis import Failure
from ..optimize.peaks import ascend
from ..solve.problem import DISCRETE, KINK, isolate
from .discrete import IMPRECISE, MAX_ROUNDING_ERROR, Scan
from .estimate import NEWTON, Estimate
from .estimator import Estimator
from .mass import build_mass_error, resolve_mass
from .refusals import problem_with_known

LARGE_INTEGER = 1e5  # past this, terms such as log N! may cancel

Held = tuple[sp.Symbol, ...]


class Engine:
    """A model's variants. Its mass is analysed on first use, unless it is known by construction."""

    def __init__(self, arguments: Arguments, mass: Mass | None = None) -> None:
        self._given_mass = mass
        self._stated = replace(arguments, has_constant_mass=bool(mass and mass.is_constant))
        self.declared = Estimator(declare(self._stated))
        self._variants: dict[Held, Estimator] = {}
        self._analyze_at = lru_cache(maxsize=16)(self._analyze_with_constants)

    @cached_property
    def _resolution(self) -> tuple[Mass, Arguments]:
        if self._given_mass:
            return self._given_mass, self._stated
        return resolve_mass(self.declared, self._stated)

    @cached_property
    def mass(self) -> Mass:
        return self._resolution[0]

    @cached_property
    def arguments(self) -> Arguments:
        return self._resolution[1]

    @property
    def plain(self) -> Estimator:
        return self.holding(())

    def holding(self, held: Held) -> Estimator:
        """The model with these parameters as constants, in this order after the others."""
        if held not in self._variants:
            is_declared = not held and self.arguments == self._stated
            variant = self.declared if is_declared else Estimator(declare(self.arguments, held))
            self._variants.setdefault(held, variant)
        return self._variants[held]

    @cached_property
    def needs_mass_check(self) -> bool:
        """Whether the expression may be a density at some estimates and not at others."""
        mass, model = self.mass, self.plain.model
        if self.arguments.is_likelihood or len(model.observed) > 1:
            return False
        is_density = mass.kind in DENSITY_KINDS
        return mass.kind is MassKind.PARTIAL or (model.has_unresolved_sign and is_density)

    @cached_property
    def has_suspect_mass(self) -> bool:
        mass = self.mass
        return bool(mass.varying) and not (mass.is_count or self.arguments.is_likelihood)

    def require_constant_mass(self, held: Held, known: Sequence[float]) -> None:
        """Raise if the mass varies with a free parameter, at these values of the constants."""
        if not self.has_suspect_mass or not self.holding(held).model.params:
            return
        mass = self._analyze_at(held, tuple(known)) if known else self.mass
        if mass.varying:
            raise build_mass_error(mass)

    def _analyze_with_constants(self, held: Held, known: tuple[float, ...]) -> Mass:
        variant = self.holding(held)
        return analyze_mass(variant, False, dict(zip(variant.model.constants, known, strict=False)))

    def estimate(
        self, held: Held, source: Source, given: dict[int, float], formulas: bool
    ) -> Estimate | Failure:
        """Raises InvalidRows. `given` are starting values by position."""
        estimator = self.holding(held)
        if estimator.tallies_from < math.inf:
            source = source.tally(0, estimator.tallies_from)
        if (formulas or not estimator.model.params) and (
            estimate := estimator.by_formulas(source, given)
        ):
            return estimate
        if not estimator.model.params:
            return Failure("", infeasible=True)
        if estimator.model.discrete:
            return self._over_values(held, source, formulas)
        if estimator.jumps:
            return self._over_jumps(held, source, given, formulas)
        return estimator.by_newton(source, given)

    def _scan(self, held: Held, p: sp.Symbol, source: Source, formulas: bool) -> Scan:
        estimator = self.holding(held)
        estimator.check.bind(source)  # checks the rows, whatever the value
        inner = (*held, estimator.model.users[p])

        def attempt(value: float) -> Estimate | Failure:
            known, model = [*source.known, value], self.holding(inner).model
            try:
                if not problem_with_known(model, dict(zip(model.constants, known, strict=True))):
                    rows = source.knowing(known)
                    result = self.estimate(inner, rows, {}, formulas)
                    if p.is_integer and abs(value) > LARGE_INTEGER:
                        return _require_precision(self.holding(inner), rows, result)
                    return result
            except InvalidRows:
                pass
            return Failure("", infeasible=True)

        return Scan(p.name, attempt)

    def _over_values(self, held: Held, source: Source, formulas: bool) -> Estimate | Failure:
        model = self.holding(held).model
        p = model.discrete[0]
        scan = self._scan(held, p, source, formulas)
        if p in model.choices:
            for value in model.choices[p]:
                scan.height(float(value))
            return self._best(held, p, scan, DISCRETE, source)
        if len(points := _find_switch_values(self.holding(held), p, source)):
            # The likelihood jumps as p passes a row, so no trend guides the search.
            nearest = np.unique([np.floor(points), np.floor(points) + 1, np.ceil(points) - 1])
            scan.among(nearest[model.facts.spans[p].contains(nearest)])
        values = source.pilot().columns[0]
        hints = [float(np.median(values)), float(source.columns[0].max())]
        runaway = scan.over_integers(*model.facts.spans[p][:2], hints)
        best = self._best(held, p, scan, DISCRETE, source)
        return (
            replace(best, proved=False)
            if isinstance(best, Estimate) and not runaway
            else runaway
            if runaway and math.isfinite(best.value)
            else best
        )

    def _best(
        self, held: Held, p: sp.Symbol, scan: Scan, cause: str, source: Source
    ) -> Estimate | Failure:
        """The scan's best fit, with p back in its place."""
        estimator, value = self.holding(held), scan.best()
        inner, j = scan.results[value], estimator.model.params.index(p)
        if isinstance(inner, Failure):
            return (
                inner
                if inner.infeasible
                else replace(inner, reason=f"at {p.name} = {value:g}, {inner.reason}")
            )
        k, tied = len(estimator.model.params), scan.ties()
        x = (*inner.x[:j], value, *inner.x[j : k - 1])
        slacks = estimator.surface.slacks.carefully(source)(x)
        irregular = {i + (i >= j): why for i, why in inner.irregular.items()} | {j: cause}
        x = (*x, *(max(slack, 0.0) for slack in slacks))
        ties = {j: (tied[0], tied[-1], False)} if len(tied) > 1 else {}
        pinned = estimator.surface.space.on_bounds(x) | frozenset(irregular)
        return Estimate(x, inner.value, NEWTON, inner.proved, pinned, irregular, ties=ties)

    def _over_jumps(
        self, held: Held, source: Source, given: dict[int, float], formulas: bool
    ) -> Estimate | Failure:
        """A parameter that rows are compared with: try it at each row's value, and between them."""
        estimator = self.holding(held)
        model = estimator.model
        p = next((p for p in model.params if _solve_switches(estimator, p)), None)
        if p is None:
            smooth = estimator.by_newton(source, given)
            return (
                replace(smooth, proved=False)
                if isinstance(smooth, Estimate)
                else replace(smooth, certain=False)
            )
        j, points = model.params.index(p), _find_switch_values(estimator, p, source)
        middles, scan = (points[:-1] + points[1:]) / 2, self._scan(held, p, source, formulas)
        if not estimator.form.log_density.xreplace({i: sp.Dummy() for i in estimator.jumps}).has(p):
            scan.among(middles)
            best = (
                self._best(held, p, scan, "at a jump of the likelihood", source)
                if len(middles)
                else Failure(f"{p.name} can't be estimated: the rows have one value", certain=True)
            )
            if isinstance(best, Estimate):
                place = int(np.searchsorted(points, best.x[j]))
                best.ties, best.proved = (
                    {j: (float(points[place - 1]), float(points[place]), True)},
                    False,
                )
            return best
        scan.among(np.sort(np.concatenate([points, middles])))
        best = self._best(held, p, scan, KINK, source)
        if isinstance(best, Failure):
            return best
        landscape, best.proved = estimator.surface.on(source), False
        peak = ascend(landscape, best.x)
        if peak.verified and peak.value >= best.value - 1e-9:
            return Estimate(
                tuple(peak.x),
                peak.value,
                NEWTON,
                False,
                peak.pinned,
                {},
                peak.path,
                estimator.everything,
            )
        if best.x[j] in points and not peak.value > best.value + 1e-7:
            return best
        return Failure(
            f"the likelihood jumps as {p.name} passes a row, and is highest just short of such "
            "a jump"
        )


def _require_precision(
    estimator: Estimator, source: Source, result: Estimate | Failure
) -> Estimate | Failure:
    if isinstance(result, Failure):
        return result if result.infeasible or result.certain else IMPRECISE
    value, rounding_error, *_ = estimator.surface.on(source).evaluate(result.x)
    return IMPRECISE if rounding_error > MAX_ROUNDING_ERROR + 1e-13 * abs(value) else result


def _solve_switches(estimator: Estimator, p: sp.Symbol) -> list[sp.Expr]:
    """The values of p at which the indicators switch, if those hold no other parameter."""
    model = estimator.model
    relations = [r for jump in estimator.jumps for r in sp.ordered(jump.atoms(sp.Rel))]
    roots = [
        isolate(r.lhs - r.rhs, p, sp.S.Zero, model.facts)
        for r in relations
        if varies(r) and r.has(p)
    ]
    if any(root is None or root.has(*model.params) for root in roots):
        return []
    return list(dict.fromkeys(roots))


def _find_switch_values(estimator: Estimator, p: sp.Symbol, source: Source) -> Array:
    """Those values on these rows, and the ends of the range of p, in order."""
    if not (roots := _solve_switches(estimator, p)):
        return np.zeros(0)
    span = estimator.model.facts.spans[p]
    rows = estimator.compiler.expressions(roots).carefully(source)(())[:-1]
    values = np.unique(np.concatenate([*rows, span[:2]]))
    return values[np.isfinite(values) & (values >= span.low) & (values <= span.high)]
