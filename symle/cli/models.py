"""The model that the options describe."""

import difflib
import inspect
import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import NamedTuple

import sympy as sp

from .. import families
from ..api.model import Model
from ..parse.declaration import read_declaration, read_expression, read_interval
from ..parse.grammar import Parser
from ..parse.scope import Scope
from ..parse.tokens import canonical, split, tokenize
from .options import UsageError


class Described(NamedTuple):
    model: Model
    heading: str  # the density as it was read
    known: dict[str, sp.Expr]
    columns: dict[str, str]  # for the symbols that censoring brought in


def named_families() -> dict[str, Callable[..., Model]]:
    """Those that need nothing but their name."""
    found = {name: getattr(families, name) for name in families.__all__}
    return {
        name: family
        for name, family in found.items()
        if all(p.default is not p.empty for p in inspect.signature(family).parameters.values())
    }


def plain(expr: sp.Basic) -> str:
    return str(expr).replace("**", "^")


def symbols_of(model: Model) -> set[sp.Symbol]:
    ranges = model.params.values() if isinstance(model.params, dict) else ()
    parts = [model.density, model.support, *model.constraints, *model.params, *ranges]
    found = {s for part in parts if isinstance(part, sp.Basic) for s in part.free_symbols}
    return found | set(columns_of(model))


def columns_of(model: Model) -> list[sp.Symbol]:
    observed = [model.observed] if isinstance(model.observed, sp.Symbol) else model.observed
    return [*observed, *model.covariates]


def assignments(texts: Iterable[str], symbols: Iterable[sp.Symbol] = ()) -> dict[str, sp.Expr]:
    """`N=10, sigma=1/2`, with each name spelled as it is among `symbols`."""
    spelled = {canonical(symbol.name): symbol.name for symbol in symbols}
    values = {}
    for part in (part for text in texts for part in split(tokenize(text), (",", ";"))):
        if [token.kind for token in part[:2]] != ["name", "="]:
            raise part[0].mistake("expected NAME=VALUE, as in N=10 or p=0.5")
        name = spelled.get(canonical(part[0].text), part[0].text)
        if name in values:
            raise part[0].mistake(f"{name} is given more than once")
        values[name] = Parser(part[2:], Scope(())).formula()
        if not values[name].is_number:
            raise part[2].mistake(f"the value of {name} must be a number")
    return values


def describe(options: Namespace) -> Described:
    name = options.model.strip().lower().replace("-", "_").replace(" ", "_")
    family = named_families().get(name)
    model = _from_family(family, options) if family else _from_formula(options)
    heading = plain(model.density)
    if options.truncated:
        model = _truncate_model(model, options)
        heading += f", truncated to {options.truncated}"
    columns = {}
    if options.event or options.between:
        roles = {"event": "d"} if options.event else {"lower": "l", "upper": "u"}
        taken = {symbol.name for symbol in symbols_of(model)}
        symbols = {}
        for (role, letter), column in zip(
            roles.items(), options.between or [options.event], strict=True
        ):
            while letter in taken:
                letter += letter[0]
            symbols[role], columns[letter] = sp.Symbol(letter), column
        model = model.censored(**symbols)
        heading += ", censored"
    return Described(model, heading, assignments(options.known, symbols_of(model)), columns)


def _from_formula(options: Namespace) -> Model:
    if os.path.isfile(options.model):
        raise UsageError(f"{options.model} is a file: put the model first, and the file after it")
    if not options.params:
        if re.fullmatch(r"[\w-]{3,}", options.model):
            close = difflib.get_close_matches(options.model.lower(), named_families(), 1, 0.75)
            hint = f"did you mean {close[0]}?" if close else "`symle families` lists them"
            raise UsageError(f"there is no family {options.model}: {hint}")
        raise UsageError("a formula needs --params, to say which symbols to estimate")
    density, observed, params, support, covariates, constraints = read_declaration(
        options.model,
        options.observed or "x",
        options.params,
        ", ".join(options.support) or None,
        options.covariates,
        options.constraints,
        constants=assignments(options.known),
    )
    if not (options.observed or options.support or density.has(observed)):
        raise UsageError("the formula has no x: name its observed symbol with --observed")
    build_model = Model.from_likelihood if options.likelihood else Model
    return build_model(
        density, observed, params, support=support, covariates=covariates, constraints=constraints
    )


def _from_family(family: Callable[..., Model], options: Namespace) -> Model:
    if options.params or options.support:
        raise UsageError(
            "a family has its own parameters and support: "
            "narrow them with --known, --constraints or --truncated"
        )
    if options.likelihood:
        raise UsageError("--likelihood is for a formula, and a family is already a density")
    if len(options.observed) > 1:
        raise UsageError("a family has one observed symbol")
    model = family(observed=options.observed[0]) if options.observed else family()
    if not options.covariates and not options.constraints:
        return model
    density, observed, params, support, covariates, constraints = read_declaration(
        model.density,
        model.observed,
        model.params,
        model.support,
        options.covariates,
        options.constraints,
    )
    return Model(
        density, observed, params, support=support, covariates=covariates, constraints=constraints
    )


def _get_support(model: Model) -> sp.Basic:
    return sp.true if model.support is None else model.support


def _truncate_model(model: Model, options: Namespace) -> Model:
    """`Model.truncated` includes its limits, so an open endpoint is excluded here."""
    constants = map(sp.Symbol, assignments(options.known))
    interval = read_interval(options.truncated, [*symbols_of(model), *constants])
    lower, upper = interval.low, interval.high
    is_lower_open = interval.low_open and not lower.is_infinite
    is_upper_open = interval.high_open and not upper.is_infinite
    if not (is_lower_open or is_upper_open):
        return model.truncated(lower, upper)

    # The symbols of a transformed model carry what was inferred about them as assumptions.
    model = model.substitute({})
    observed = columns_of(model)[0]
    if observed.is_integer:
        return model.truncated(
            sp.floor(lower) + 1 if is_lower_open else lower,
            sp.ceiling(upper) - 1 if is_upper_open else upper,
        )
    equalities = sp.Tuple(model.density, _get_support(model)).atoms(sp.Eq, sp.KroneckerDelta)
    if any(equality.has(observed) for equality in equalities):
        raise UsageError(
            f"--truncated {options.truncated} has an open endpoint, where this density may have a "
            "point mass: give a closed interval"
        )
    # An endpoint has probability 0, so excluding it changes only the support.
    model = model.truncated(lower, upper)
    symbols = {symbol.name: symbol for symbol in symbols_of(model)}
    lower, upper = (read_expression(limit, symbols) for limit in (lower, upper))
    closed = interval._replace(low=lower, high=upper, low_open=False, high_open=False)
    conditions = set(sp.And.make_args(_get_support(model)))
    conditions -= set(sp.And.make_args(closed.holds(model.observed)))
    conditions.add(interval._replace(low=lower, high=upper).holds(model.observed))
    return Model(
        model.density,
        model.observed,
        model.params,
        support=sp.And(*conditions),
        covariates=model.covariates,
        constraints=model.constraints,
    )
