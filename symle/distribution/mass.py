"""The one decision on a density's total mass: is it 1, on which support, and if not, why not.

The mass is integrated at seeded parameter values. Only integrals that converged count, so a mass
is said to vary only where two accurate values differ on every support that the user may mean.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np
import scipy
import sympy as sp

from ..algebra.nodes import varies
from ..algebra.spans import Span
from ..compile.budget import limit_decimal_work
from ..compile.density import CompiledDensity
from ..data.source import Array
from ..model.declaration import Declaration
from .check_points import Spot, build_law, complete_point, solve_equalities, value_of
from .law import is_unit_mass
from .partial_terms import may_be_censored_term, may_be_count_kernel
from .support import find_roots, outline_of

POINT_COUNT = 6
MAX_ATTEMPTS = 40
MAX_ENDS = 16
MAX_DECIMAL_WORK = 5e4
COMMON_ENDS = (-sp.oo, sp.S.NegativeOne, sp.S.Zero, sp.S.One, sp.oo)
MAX_NAMED_PARAMS = 12
MIN_VARIATION = 3e-3  # relative, and well above the error of the integrals
EXACT_MASS_TOLERANCE = 1e-6  # within which a mass is 1 by an identity, and not by chance
ROUNDING_ERROR = 1e-11  # of an integral at its best
SCALES = (1.0, 1e-2, 1e-4, 5.0)  # of unbounded parameters, as exp(b·(z − 2000)) or ζ(s) needs


class MassKind(Enum):
    UNIT = "it is 1"
    DEFECTIVE = "it is 1 on a part of the parameter space, and less on the rest"
    PARTIAL = "it is 1 on a part of the parameter space, and may be more on the rest"
    OTHER = "it is not 1"
    UNDECIDED = "it could not be integrated"


DENSITY_KINDS = (MassKind.UNIT, MassKind.DEFECTIVE, MassKind.PARTIAL)


class NaturalSupport(NamedTuple):
    low: sp.Expr
    high: sp.Expr
    is_integer: bool


@dataclass(frozen=True)
class Mass:
    """`kind` is for the declared support, or for `support` if there is one."""

    kind: MassKind
    support: NaturalSupport | None = None
    # What would make it a density: "" for nothing, None if unknown. Equal factors cancel in AIC.
    missing_factor: str | None = None
    varying: tuple[str, ...] = ()  # the parameters with which the mass changes, by mistake
    is_count: bool = False

    @property
    def is_constant(self) -> bool:
        """Whether the mass is free of the parameters, after a factor that is free of them too."""
        return self.kind in (MassKind.UNIT, MassKind.OTHER) and self.missing_factor not in (
            None,
            OTHER_FACTOR,
        )


UNIT_MASS, UNDECIDED_MASS = Mass(MassKind.UNIT, missing_factor=""), Mass(MassKind.UNDECIDED)
CENSORED_MASS = Mass(MassKind.UNDECIDED, missing_factor="")
OTHER_FACTOR = "an unknown factor"
type Masses = dict[NaturalSupport, Array]  # at each point; NaN where the integral is not accurate


@np.errstate(all="ignore")
def analyze_mass(
    density: CompiledDensity, may_narrow: bool, known: Mapping[sp.Symbol, float] | None = None
) -> Mass:
    """With `may_narrow`, a support is proposed. `known` has the constants' values, if they are."""
    with limit_decimal_work(MAX_DECIMAL_WORK) as budget:
        mass = _compute_mass(density, may_narrow, known)
    # Where the density could not be computed it counted as 0, which only a mass of 1 excuses.
    return UNDECIDED_MASS if budget.is_exhausted and mass.missing_factor != "" else mass


def _compute_mass(
    density: CompiledDensity, may_narrow: bool, known: Mapping[sp.Symbol, float] | None
) -> Mass:
    model, outline = density.model, outline_of(density)
    if len(model.observed) > 1:
        return _analyze_table(density)
    if any(map(varies, model.density.atoms(sp.Integral))):
        return UNDECIDED_MASS
    fixed = {symbol: sp.Float(value) for symbol, value in (known or {}).items()}
    whole = NaturalSupport(-sp.oo, sp.oo, outline.is_discrete())
    for scale in SCALES:
        points = _draw_points(model, fixed, scale)
        if len(points) < 2:
            return UNDECIDED_MASS
        table = build_law(density, points).tabulate()
        masses = {whole: np.where(table.is_accurate, np.exp(table.log_mass), np.nan)}
        kind = _classify(masses[whole])
        # A count's formula in Γ(x + 1) also integrates to nearly 1, where its mean is large.
        may_be_count = may_narrow and not whole.is_integer and _has_gamma_of_observed(model)
        if kind in DENSITY_KINDS and not may_be_count:
            return Mass(kind, missing_factor="")
        # An integral that has not converged is a lower bound, so it may only be shown infinite.
        if kind is MassKind.UNDECIDED and np.sum(table.log_mass > MIN_VARIATION) < 2:
            continue
        if kind is MassKind.UNDECIDED and _is_periodic(model):
            return Mass(MassKind.OTHER)  # any period would do as its support
        masses |= _integrate_candidates(density, points)
        if any(_classify(values) is not MassKind.UNDECIDED for values in masses.values()):
            break
    else:
        return UNDECIDED_MASS
    kinds = {support: _classify(values) for support, values in masses.items()}
    for expected in DENSITY_KINDS:
        if supports := [support for support, kind in kinds.items() if kind is expected]:
            # In large units, a stretch too many adds little mass, but more than the error.
            errors = {s: _measure_error(masses[s]) for s in supports}
            allowed = 2 * min(errors.values()) + ROUNDING_ERROR
            supports = [s for s in supports if errors[s] <= allowed]
            if whole in supports:
                return Mass(expected, missing_factor="")
            if outline.has_constant_tail:
                supports = [s for s in supports if s.is_integer]
            is_proposed = may_narrow and supports
            natural = _select_support(model, supports, points[0]) if is_proposed else None
            return Mass(expected if natural else MassKind.OTHER, natural, "")
    return _explain_mass(density, points, masses, fixed, scale)


def _explain_mass(
    density: CompiledDensity, points: list[Spot], masses: Masses, fixed: Spot, scale: float
) -> Mass:
    """For an expression whose mass is 1 on no support."""
    model, x = density.model, density.model.observed[0]
    other = Mass(MassKind.OTHER, is_count=outline_of(density).is_discrete())
    widest_first = sorted(masses, key=lambda s: (s.is_integer, -_measure(s, points[0])))
    for support in widest_first:
        if _is_constant(masses[support]):
            return replace(other, missing_factor=f"1/{np.nanmax(masses[support]):.4g}")
    if may_be_censored_term(model):
        return other
    if may_be_count_kernel(model, x) and not density.model.density.has(sp.factorial, sp.binomial):
        with_factorial = build_law(density, points).tabulate(
            0, np.inf, True, lambda k: -scipy.special.gammaln(k + 1)
        )
        is_power_series = _classify(np.exp(with_factorial.log_mass)) is MassKind.UNIT
        return replace(other, missing_factor="1/x!" if is_power_series else OTHER_FACTOR)
    # An expression may be a density only at particular values of its covariates or constants.
    free = [s for s in (*model.covariates, *model.constants) if s not in fixed]
    for value in (sp.S.One, sp.S.Zero) if free else ():
        setting = {s: value for s in free if model.facts.spans[s].contains(value)}
        if len(others := _draw_points(model, fixed | setting, scale)) > 1:
            tried = [_integrate(density, others), *_integrate_candidates(density, others).values()]
            if any(map(_is_constant, tried)):
                return other
    support = next((s for s in widest_first if np.isfinite(masses[s]).sum() > 1), widest_first[0])
    is_natural = support.low.is_infinite or support.high.is_infinite
    varying = _find_varying(density, points, masses[support], support) if is_natural else ()
    if model.has_unresolved_sign and np.nanmin(masses[support], initial=np.inf) > 1 - MIN_VARIATION:
        return Mass(MassKind.PARTIAL, missing_factor="")  # a negative part counts as 0
    return replace(other, missing_factor=OTHER_FACTOR if varying else None, varying=varying)


def _analyze_table(density: CompiledDensity) -> Mass:
    """Of a joint observation, only whether a table of counts has its multinomial coefficient."""
    model = density.model
    if outline_of(density).cells:
        return Mass(MassKind.UNDECIDED, missing_factor="")
    exponents = sp.Tuple(*(f.exp for f in sp.Mul.make_args(model.density) if f.is_Pow))
    bases = sp.Tuple(*(f.as_base_exp()[0] for f in sp.Mul.make_args(model.density)))
    is_kernel = all(map(exponents.has, model.observed)) and not bases.has(*model.observed)
    return replace(UNDECIDED_MASS, missing_factor=OTHER_FACTOR if is_kernel else None)


def _has_gamma_of_observed(model: Declaration) -> bool:
    return any(f.has(*model.observed) for f in model.density.atoms(sp.gamma, sp.loggamma))


def _is_periodic(model: Declaration) -> bool:
    waves = dict.fromkeys(model.density.atoms(sp.sin, sp.cos), sp.Dummy())
    return bool(waves) and not model.density.xreplace(waves).has(*model.observed)


def _classify(masses: Array) -> MassKind:
    accurate = masses[masses > 0]
    if len(accurate) < 2:
        return MassKind.UNDECIDED
    exact_count = (np.abs(accurate - 1) < EXACT_MASS_TOLERANCE).sum()
    if is_unit_mass(accurate).all() and (exact_count > 1 or _is_constant(accurate)):
        return MassKind.UNIT
    if exact_count < 2:
        return MassKind.OTHER
    return MassKind.DEFECTIVE if accurate.max() < 1 + EXACT_MASS_TOLERANCE else MassKind.PARTIAL


def _measure_error(masses: Array) -> float:
    return float(np.nanmin(np.abs(masses - 1)))


def _is_constant(masses: Array) -> bool:
    accurate = masses[masses > 0]
    return len(accurate) > 1 and bool(np.ptp(accurate) < MIN_VARIATION / 30 * accurate.max())


def _draw_points(model: Declaration, fixed: Spot, scale: float) -> list[Spot]:
    """Points that differ in their parameters, of both signs, and share all other symbols."""
    rng, tied, spans = np.random.default_rng(0), solve_equalities(model), model.facts.spans
    points: list[Spot] = []
    setting: Spot = {}
    for attempt in range(MAX_ATTEMPTS if tied is not None else 0):
        # Later attempts stay nearer the lower ends, as a sum of many probabilities must.
        reach = 1.0 if attempt < MAX_ATTEMPTS // 2 else 1 / len(model.params)
        if not points:
            # A number of trials is often not declared to be an integer.
            is_whole = attempt % 4 < 3
            setting = {
                s: _draw_value(
                    spans[s],
                    (is_whole and spans[s].high - spans[s].low > 2) or bool(s.is_integer),
                    1.0,
                    4.0,
                    rng,
                )
                for s in (*model.covariates, *model.constants)
            } | fixed
        signs = [1, 1, -1, -1][attempt] if attempt < 4 else None
        size = scale / max(len(model.covariates), 1)  # so that a linear predictor stays moderate
        values = {
            p: _draw_value(
                spans[p], bool(p.is_integer), (signs or rng.choice([-1, 1])) * size, reach, rng
            )
            for p in model.params
        }
        values |= {p: choices[attempt % len(choices)] for p, choices in model.choices.items()}
        if (point := complete_point(model, setting | values, tied or {})) is not None:
            points.append(point)
        if len(points) == POINT_COUNT:
            break
    return points


def _draw_value(
    span: Span, is_whole: bool, scale: float, reach: float, rng: np.random.Generator
) -> sp.Expr:
    """`scale` multiplies an unbounded value, and `reach` the distance from a finite end."""
    low, high = span[:2]
    if is_whole and high - low <= 2:
        return sp.Integer(int(rng.integers(int(low), int(high) + 1)))
    if is_whole:
        first = math.ceil(low if math.isfinite(low) else min(high - 9, 0))
        if candidates := [k for k in range(first + 2, first + 8) if k < high]:
            return sp.Integer(int(rng.choice(candidates)))
    fraction = rng.uniform(0.15, 0.85)
    if math.isfinite(high - low):
        return sp.Float(low + fraction * min(reach, 1) * (high - low))
    if (math.isfinite(low) or math.isfinite(high)) and not low < -1 < 1 < high:
        distance = reach * (0.3 + 2.5 * fraction)
        return sp.Float(low + distance if math.isfinite(low) else high - distance)
    return sp.Float(scale * min(reach, 1) * fraction)


def _integrate(density: CompiledDensity, points: Sequence[Spot]) -> Array:
    table = build_law(density, points).tabulate()
    return np.where(table.is_accurate, np.exp(table.log_mass), np.nan)


def _list_ends(density: CompiledDensity) -> list[sp.Expr]:
    """Where a support that the formula does not state could end."""
    model, x = density.model, density.model.observed[0]
    numbers = {abs(n) for n in model.density.atoms(sp.Number, sp.NumberSymbol) if n.is_finite}
    symbols = [*model.constants, *model.covariates, *model.params]
    ends = [sp.S.Zero, sp.S.One, sp.S.NegativeOne, *find_roots(model.density, x, model.facts)]
    ends += [*symbols[:6], *sorted(numbers, reverse=True)]
    ends += [-end for end in ends]
    return [-sp.oo, *list(dict.fromkeys(ends))[:MAX_ENDS], sp.oo]


def _integrate_candidates(density: CompiledDensity, points: Sequence[Spot]) -> Masses:
    """The mass between each two ends, on the real line and on the integers, until one is 1."""
    is_discrete = outline_of(density).is_discrete()
    masses: Masses = {}
    for ends in (COMMON_ENDS, _list_ends(density)):
        for is_integer in dict.fromkeys([is_discrete, True]):
            masses |= _integrate_between(density, points, ends, is_integer)
            if any(
                _classify(mass) is MassKind.UNIT and _measure_error(mass) < ROUNDING_ERROR
                for mass in masses.values()
            ):
                return masses
    return masses


def _integrate_between(
    density: CompiledDensity, points: Sequence[Spot], ends: Sequence[sp.Expr], is_integer: bool
) -> Masses:
    values = np.array(
        [[float(e) if e.is_infinite else value_of(e, point) for e in ends] for point in points]
    )
    edges = np.sort(np.where(np.isnan(values), 0.0, values), 1)
    # Each edge is a cell of its own, as it may be a count or a point mass.
    lows = np.hstack([edges[:, 1:-1], np.nextafter(edges[:, :-1], np.inf)])
    highs = np.hstack([edges[:, 1:-1], np.nextafter(edges[:, 1:], -np.inf)])
    lows[lows < -1e308], highs[highs > 1e308] = -np.inf, np.inf
    law, masses = build_law(density, points, lows.shape[1]), {}
    as_count = is_integer and not outline_of(density).is_discrete()
    table = law.tabulate(lows.ravel(), highs.ravel(), as_count)
    cells = np.nan_to_num(np.exp(table.log_mass), nan=0.0, posinf=np.inf)
    cells = np.where(table.is_accurate | (cells < 1e-9), cells, np.nan).reshape(lows.shape)
    for i, j in itertools.permutations(range(len(ends)), 2):
        low, high = values[:, i, None], values[:, j, None]
        if np.all(low < high) and not (is_integer and np.any(np.floor([low, high]) != [low, high])):
            inside = np.where((lows >= low) & (highs <= high), cells, 0.0)
            is_one_value = is_integer and np.all(
                np.where(lows == highs, inside, 0).max(1) == inside.sum(1)
            )
            if not is_one_value:
                masses[NaturalSupport(ends[i], ends[j], is_integer)] = inside.sum(1)
    return masses


def _measure(support: NaturalSupport, point: Spot) -> float:
    low, high = (
        math.copysign(1e6, end) if end.is_infinite else value_of(end, point) for end in support[:2]
    )
    return high - low


def _select_support(
    model: Declaration, supports: list[NaturalSupport], point: Spot
) -> NaturalSupport | None:
    """The widest of the supports with a mass of 1, unless another lies outside it."""
    x = model.observed[0]
    supports = [s for s in supports if not s.is_integer] or supports
    supports = [s for s in supports if not sp.Tuple(*s[:2]).has(*model.params)] or supports
    if not any(f.has(x) for f in model.density.atoms(sp.Abs)):
        # Of two mirror images, as for the half-normal, the positive one is meant.
        supports = [s for s in supports if s[:2] != (-sp.oo, 0)] or supports
    widest = max(supports, key=lambda s: _measure(s, point))
    is_nested = all(
        _measure(widest._replace(high=s.low), point) >= 0
        and _measure(widest._replace(low=s.high), point) >= 0
        for s in supports
    )
    return widest if is_nested else None


def _find_varying(
    density: CompiledDensity, points: list[Spot], masses: Array, support: NaturalSupport
) -> tuple[str, ...]:
    """The parameters of which a change alone changes the mass on `support`."""
    model, tied = density.model, solve_equalities(density.model) or {}
    accurate = [point for point, mass in zip(points, masses, strict=True) if mass > 0]
    if len(accurate) < 2 or not np.nanmax(masses) > (1 + MIN_VARIATION) * masses[masses > 0].min():
        return ()
    base, other = accurate[0], accurate[-1]
    params = model.params[:MAX_NAMED_PARAMS]
    moved = [complete_point(model, base | {p: other[p]}, tied) or base for p in params]
    lows, highs = (
        [float(end) if end.is_infinite else value_of(end, point) for point in (base, *moved)]
        for end in support[:2]
    )
    table = build_law(density, [base, *moved]).tabulate(np.array(lows), np.array(highs))
    is_changed = np.abs(table.log_mass[1:] - table.log_mass[0]) > MIN_VARIATION / 30
    names = tuple(p.name for p, changed in zip(params, is_changed, strict=True) if changed)
    return names or tuple(p.name for p in model.params)
