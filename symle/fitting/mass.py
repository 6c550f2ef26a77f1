"""What a model's mass means for it: its natural support, and what it may not be used for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from ..algebra.nodes import Dot
from ..compile.density import CompiledDensity
from ..data.source import Source
from ..distribution.law import Law
from ..distribution.mass import Mass, MassKind, NaturalSupport, analyze_mass
from ..errors import ModelError
from ..model.arguments import Arguments
from ..model.declaration import Declaration, declare

CHECKED_ROWS = 30
NEGATIVE_MASS_TOLERANCE = 1e-6


def resolve_mass(declared: CompiledDensity, arguments: Arguments) -> tuple[Mass, Arguments]:
    """The verdict, and the arguments with the natural support if none was stated."""
    if declared.model.density.has(Dot):
        # One term of an inner product stands for them all.
        terms = {dot: dot.args[0][0] * dot.args[1][0] for dot in arguments.density.atoms(Dot)}
        density = arguments.density.xreplace(terms)
        used = sp.Tuple(density, arguments.support, *arguments.constraints).free_symbols
        params, covariates = (
            tuple(s for s in symbols if s in used)
            for symbols in (arguments.params, arguments.covariates)
        )
        ranges = {p: values for p, values in arguments.ranges.items() if p in used}
        short = replace(
            arguments, density=density, params=params, covariates=covariates, ranges=ranges
        )
        declared = CompiledDensity(declare(short))
    is_stated = (
        arguments.support is not sp.true
        or arguments.whole
        or any(
            f.func is sp.Heaviside or _has_zero_branch(f)
            for f in sp.Mul.make_args(arguments.density)
        )
    )
    mass = analyze_mass(declared, not (is_stated or arguments.is_likelihood))
    if mass.varying and not is_stated and _has_unit_mass_without_assumptions(arguments):
        mass = Mass(MassKind.OTHER, missing_factor="")
    is_reported = mass.is_count and not arguments.is_likelihood
    arguments = replace(
        arguments,
        has_constant_mass=mass.is_constant,
        varying_mass=mass.varying if is_reported else (),
    )
    if mass.support:
        arguments = _with_support(arguments, declared.model, mass.support)
    return mass, arguments


def _has_zero_branch(factor: sp.Expr) -> bool:
    return isinstance(factor, sp.Piecewise) and any(pair.expr == 0 for pair in factor.args)


def _has_unit_mass_without_assumptions(arguments: Arguments) -> bool:
    """A normal density of a positive symbol is a normal: the assumption describes the data."""
    (x,) = arguments.observed
    if not (x.is_nonnegative or x.is_nonpositive):
        return False
    real = sp.Symbol(x.name, real=True)
    relaxed = replace(arguments, density=arguments.density.xreplace({x: real}), observed=(real,))
    return analyze_mass(CompiledDensity(declare(relaxed)), False).kind is MassKind.UNIT


def _with_support(arguments: Arguments, model: Declaration, support: NaturalSupport) -> Arguments:
    (x,), (low, high) = arguments.observed, map(model.for_user, support[:2])
    conditions = [sp.Ge(x, low, evaluate=False)] if low is not -sp.oo else []
    conditions += [sp.Le(x, high, evaluate=False)] if high is not sp.oo else []
    return replace(
        arguments, support=sp.And(*conditions), whole=support.is_integer, has_natural_support=True
    )


def warn_of_varying_mass(model: Declaration) -> str:
    """A count may lack a coefficient that is hard to recognise, so it is not refused."""
    if not model.varying_mass:
        return ""
    return (
        f"The probabilities add up to a total that changes with "
        f"{' and '.join(p.name for p in model.varying_mass)}. Unless only a factor that is free "
        "of the parameters is missing, this is not a likelihood."
    )


def build_mass_error(mass: Mass) -> ModelError:
    return ModelError(
        f"the total mass of the density changes with {' and '.join(mass.varying)}, so its "
        "likelihood means nothing: is a factor missing, or the support wrong? Call normalized() "
        "to divide by the mass, or use Model.from_likelihood (--likelihood) to take the "
        "expression as given"
    )


def build_sign_error(reason: str) -> ModelError:
    """For a failed search, which may have left the parameters that make a density."""
    return ModelError(
        f"{reason}. For some parameters the density is negative on a part of its support, or "
        "is not normalised: restrict them to where it is a density"
    )


def require_density(mass: Mass, purpose: str) -> None:
    if mass.kind is MassKind.OTHER:
        raise ModelError(
            f"{purpose} needs a true density, and this one's total mass is not 1: "
            "state its support, or call normalized() first"
        )


def check_mass_at(density: CompiledDensity, source: Source, x: Sequence[float]) -> None:
    """Raise if the estimate x lies where the expression is not a density.

    Where it is negative it counts as 0, so the mass is then above 1.
    """
    model, sample = density.model, source.subsample(CHECKED_ROWS, with_extremes=True)
    # The covariates come last, also after the columns of censored data.
    observed, *others = (np.asarray(column, float) for column in sample.columns)
    covariates, hints = (
        others[len(others) - len(model.covariates) :],
        [np.unique(observed[np.isfinite(observed)])],
    )
    table = Law(density, x[: len(model.params)], covariates, source.known, hints).tabulate()
    masses = np.exp(table.log_mass[table.is_accurate])
    if len(wrong := masses[masses > 1 + NEGATIVE_MASS_TOLERANCE]):
        at = ", ".join(f"{p.name} = {v:.6g}" for p, v in zip(model.params, x, strict=False))
        raise ModelError(
            f"the likelihood is highest at {at}, where the density is negative on a part of its "
            f"support or is not normalised: its positive part has the mass {wrong[0]:.7g}. "
            "Restrict the parameters, or use Model.from_likelihood to take the expression as given"
        )
