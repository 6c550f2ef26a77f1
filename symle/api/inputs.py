"""The keywords of `fit`, checked and turned into a source and positions."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from ..data.columns import read_columns
from ..data.conversion import FLOAT
from ..data.sieve import sieved
from ..data.source import Source
from ..errors import ModelError
from ..fitting.engine import Engine, Held
from ..fitting.estimator import Estimator
from ..fitting.refusals import problem_with_known

COPIED_UP_TO = 200_000  # values; a fit refers to larger data where they lie


def by_symbol(values: Any, symbols: Sequence[sp.Symbol], what: str) -> dict[sp.Symbol, Any]:
    """Keys may be symbols or their names."""
    if not isinstance(values, Mapping):
        raise ModelError(f"{what} must be a dict from symbols, or their names, to numbers")
    names = {str(symbol): symbol for symbol in symbols}
    for key in values:
        if str(key) not in names:
            raise ModelError(f"{what} has {key}, which is not one of: {', '.join(names)}")
    return {names[str(key)]: value for key, value in values.items()}


def number(value: Any, what: str) -> float:
    try:
        if not isinstance(value, str | bytes):
            return float(value)
    except TypeError, ValueError:
        pass
    raise ModelError(f"{what} must be a number, not {value!r}")


def read_known(engine: Engine, known: Any) -> tuple[Held, list[float]]:
    """The parameters that are held, and the values of all the constants."""
    arguments = engine.arguments
    if known is None and not arguments.constants:
        return (), []
    given = by_symbol(
        {} if known is None else known, arguments.constants + arguments.params, "known"
    )
    if absent := [c.name for c in arguments.constants if c not in given]:
        raise ModelError(
            f"there is no value for {', '.join(absent)}: pass known={{{absent[0]!r}: ...}}, "
            "or declare it as a parameter or a covariate"
        )
    held = tuple(p for p in arguments.params if p in given)
    values = [number(given[s], f"the known {s}") for s in arguments.constants + held]
    model = engine.holding(held).model
    if problem := problem_with_known(model, dict(zip(model.constants, values, strict=True))):
        raise ModelError(problem)
    return held, values


def read_start(engine: Engine, estimator: Estimator, start: Any) -> dict[int, float]:
    given, model, result = by_symbol(start, engine.arguments.params, "start"), estimator.model, {}
    for j, p in enumerate(model.params):
        if model.users[p] in given:
            result[j] = number(given[model.users[p]], f"the start for {p.name}")
            if not model.facts.spans[p].contains(result[j]):
                raise ModelError(
                    f"the start {p.name} = {result[j]:g} is outside its range, {model.ranges[p]}"
                )
    return result


def check_missing(missing: str) -> None:
    if missing not in ("raise", "drop"):
        raise ValueError(f'missing must be "raise" or "drop", not {missing!r}')


def read_rows(
    names: Sequence[str], data: Any, known: list[float], weights: Any, missing: str
) -> Source:
    columns, weights = read_columns(data, names, weights)
    if missing != "raise":
        check_missing(missing)
    if len(columns[0]) * len(columns) <= COPIED_UP_TO:
        columns = [column.astype(FLOAT) for column in columns]
        weights = None if weights is None else weights.astype(FLOAT)
    source = Source(columns, weights, known)
    return source if weights is None and missing == "raise" else sieved(source, missing == "drop")
