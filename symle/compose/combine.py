"""Regression, mixtures and joint samples."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from ..errors import ModelError
from ..model.arguments import Arguments
from ..model.conditions import conjuncts, end_conditions
from .measure import facts_of
from .parts import Parts


def substituted(
    parts: Parts, values: Mapping[Any, Any], params: Any, covariates: Sequence[Any]
) -> Parts:
    own = parts.symbols
    for key in values:
        if str(key) not in own or own[str(key)] in parts.observed:
            raise ModelError(f"{key} is not a parameter, a covariate or a constant of the model")
    replaced = {own[str(key)] for key in values}
    kept = replace(
        parts,
        density=parts.density.xreplace({s: sp.Dummy() for s in replaced}),
        support=[],
        constraints=(),
        params={p: r for p, r in parts.params.items() if p not in replaced},
        covariates=tuple(c for c in parts.covariates if c not in replaced),
    )
    ranges = (
        dict(params)
        if isinstance(params, Mapping)
        else dict.fromkeys([params] if isinstance(params, sp.Basic) else params)
    )
    fresh = {kept.adopt(p): r for p, r in ranges.items()}
    changes = {own[str(key)]: kept.adopt(value) for key, value in values.items()}
    ordered: dict[sp.Symbol, sp.Set | None] = {}
    for p, values_of_p in parts.params.items():
        ordered |= (
            {q: r for q, r in fresh.items() if changes[p].has(q)}
            if p in changes
            else {p: values_of_p}
        )
    result = Parts(
        parts.density.xreplace(changes),
        parts.observed,
        ordered | {q: r for q, r in fresh.items() if q not in ordered or r is not None},
        [c for condition in parts.support for c in conjuncts(condition.xreplace(changes))],
        tuple(dict.fromkeys((*kept.covariates, *map(kept.adopt, covariates)))),
        tuple(c.xreplace(changes) for c in parts.constraints),
    )
    # What replaces a parameter must keep to that parameter's range.
    facts, support, constraints = facts_of(result), list(result.support), list(result.constraints)
    for p in (p for p in parts.params if p in changes):
        for condition in end_conditions(changes[p], parts.params[p] or sp.Reals):
            # An open end that only a closed end of a new range reaches is allowed by that range.
            if not facts.span(condition.gts - condition.lts).nonnegative:
                by_row = condition.has(*result.covariates) or not condition.has(*result.params)
                (support if by_row else constraints).append(condition.func(*condition.args))
    return replace(result, support=support, constraints=tuple(constraints))


def _unified(models: Sequence[Parts]) -> list[Parts]:
    """Symbols of one name become one symbol."""
    first: dict[str, sp.Symbol] = {}
    for parts in models:
        first = parts.symbols | first
    return [
        _renamed(parts, {s: first[name] for name, s in parts.symbols.items()}) for parts in models
    ]


def _renamed(parts: Parts, names: Mapping[sp.Symbol, sp.Symbol]) -> Parts:
    return Parts(
        parts.density.xreplace(names),
        tuple(names.get(s, s) for s in parts.observed),
        {names.get(p, p): values for p, values in parts.params.items()},
        [c.xreplace(names) for c in parts.support],
        tuple(names.get(s, s) for s in parts.covariates),
        tuple(c.xreplace(names) for c in parts.constraints),
    )


def _together(
    models: Sequence[Parts], density: sp.Expr, observed: Any, support: list[sp.Basic]
) -> Parts:
    params: dict[sp.Symbol, Any] = {}
    for parts in models:
        params |= {
            p: params[p] & values if p in params else values for p, values in parts.params.items()
        }
    covariates = tuple(dict.fromkeys(c for parts in models for c in parts.covariates))
    constraints = tuple(dict.fromkeys(c for parts in models for c in parts.constraints))
    return Parts(density, tuple(observed), params, support, covariates, constraints)


def _free_name(name: str, taken: Any) -> str:
    return next(n for k in itertools.count() if (n := name + "'" * k) not in taken)


@dataclass(frozen=True)
class Relabelling:
    """Puts components of the same form in ascending order of their own parameters."""

    classes: tuple[
        tuple[tuple[int, ...], ...], ...
    ]  # positions: each component's own, then its weight
    lone_weight: bool  # two components, with the weights w and 1 − w

    def __call__(self, x: Sequence[float]) -> tuple[float, ...]:
        result = list(x)
        for components in self.classes:
            order = sorted(components, key=lambda places: [x[j] for j in places])
            for target, source in zip(components, order, strict=True):
                for i, j in zip(target, source, strict=True):
                    result[i] = x[j]
            if self.lone_weight and order != list(components):
                result[0] = 1 - x[0]
        return tuple(result)


def mixed(models: Sequence[Parts]) -> tuple[Parts, Relabelling]:
    if len(models) < 2:
        raise ModelError("a mixture needs at least two components")
    if len({tuple((s.name, bool(s.is_integer)) for s in parts.observed) for parts in models}) > 1:
        raise ModelError(
            "the components must observe the same symbols, and all be counts or all be continuous"
        )
    taken = {name for parts in models for name in parts.symbols}
    components = []
    for i, parts in enumerate(models, 1):
        # The same model given twice means two of its kind, not one.
        numbered = {
            p: sp.Symbol(_free_name(f"{p.name}{i}", taken), **p.assumptions0) for p in parts.params
        }
        parts = _renamed(parts, numbered) if list(models).count(parts) > 1 else parts
        if len({m.observed for m in models}) > 1:
            signs = [
                c
                for s in parts.observed
                for c in end_conditions(s, sp.Interval(0, sp.oo, bool(s.is_positive)))
                if s.is_nonnegative
            ]
            plain = {
                s: sp.Symbol(s.name, **{"integer" if s.is_integer else "real": True})
                for s in parts.observed
            }
            parts = _renamed(replace(parts, support=parts.support + signs), plain)
        components.append(parts)
    components = _unified(components)
    common = [c for c in components[0].support if all(c in parts.support for parts in components)]
    densities = [
        sp.Piecewise((parts.density, sp.And(*own)), (0, True))
        if (own := [c for c in parts.support if c not in common])
        else parts.density
        for parts in components
    ]
    two = len(components) == 2
    names = ["w"] if two else [f"w{i + 1}" for i in range(len(components))]
    symbols = [sp.Symbol(_free_name(name, taken), positive=True) for name in names]
    weights = [symbols[0], 1 - symbols[0]] if two else symbols
    density = sp.Add(*(w * f for w, f in zip(weights, densities, strict=True)))
    result = _together(components, density, components[0].observed, common)
    params = dict.fromkeys(symbols, sp.Interval.open(0, 1)) | result.params
    constraints = result.constraints + (() if two else (sp.Eq(sum(symbols), 1),))

    order, classes = list(params), {}  # type: ignore[var-annotated]
    for i, parts in enumerate(components):
        own = [p for p in parts.params if sum(p in other.params for other in components) == 1]
        form = _renamed(parts, {p: sp.Symbol(f"\0{j}") for j, p in enumerate(own)})
        key = (form.density, tuple(form.support), form.constraints, tuple(form.params.items()))
        classes.setdefault(key, []).append((*map(order.index, own), *([] if two else [i])))
    relabelling = Relabelling(tuple(tuple(c) for c in classes.values() if len(c) > 1), two)
    return replace(result, params=params, constraints=constraints), relabelling


def joined(models: Sequence[Parts]) -> tuple[Parts, dict[str, list[str]]]:
    """The samples stacked, each switched on by a 0/1 covariate; and each switch's columns."""
    if len(models) < 2:
        raise ModelError("a joint model needs at least two samples")
    columns = [[s.name for s in parts.observed + parts.covariates] for parts in models]
    names = [name for group in columns for name in group]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ModelError(
            f"two samples have a column called {repeated[0]}: give each sample its own symbols"
        )
    models = _unified(models)
    taken = {name for parts in models for name in parts.symbols}
    switches = [
        sp.Symbol(_free_name(f"g{i + 1}", taken), integer=True, nonnegative=True)
        for i in range(len(models))
    ]
    density = sp.Mul(
        *(
            sp.Pow(parts.density, g, evaluate=False)
            for parts, g in zip(models, switches, strict=True)
        )
    )
    support = [c for parts in models for c in parts.support] + [g <= 1 for g in switches]
    result = _together(models, density, [s for parts in models for s in parts.observed], support)
    return replace(result, covariates=(*result.covariates, *switches)), dict(
        zip(map(str, switches), columns, strict=True)
    )


def select_sample(
    arguments: Arguments, is_selected: Mapping[sp.Symbol, bool], names: Sequence[str]
) -> Arguments:
    """One sample of a joint model, by its switch and its columns, with all the parameters."""
    switches = {switch: sp.Integer(int(value)) for switch, value in is_selected.items()}
    others = [s for s in (*arguments.observed, *arguments.covariates) if s.name not in names]
    return replace(
        arguments,
        density=arguments.density.subs(switches),
        observed=tuple(s for s in arguments.observed if s.name in names),
        covariates=tuple(s for s in arguments.covariates if s.name in names),
        support=sp.And(*(c for c in conjuncts(arguments.support) if not c.has(*others))),
    )
