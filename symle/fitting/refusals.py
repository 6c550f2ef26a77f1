"""Turning a failed check or a failed search into an error that names the cause."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy
import sympy as sp

from ..algebra.nodes import Indicator, varies
from ..data.source import Source
from ..errors import ConvergenceError, DataError, NoMaximumError, SymleError
from ..model.declaration import Declaration
from ..optimize.diagnosis import Failure
from .estimator import Estimator
from .identifiability import describe_unidentified
from .mass import warn_of_varying_mass

DRAW_COUNT = 60
MAX_SUSPECT_ROWS = 20
LP_ROWS = 2000
LP_INFEASIBLE = 2  # the status that linprog gives


def problem_with_known(model: Declaration, values: Mapping[sp.Symbol, float]) -> str:
    """What is wrong with these values of the constants, if anything."""
    for symbol, value in values.items():
        span = model.facts.spans[symbol]
        if not (math.isfinite(value) and span.contains(value)):
            low, high = "(["[not span.low_open], ")]"[not span.high_open]
            return (
                f"{symbol.name} = {value:g} is outside its range {low}{span.low:g}, "
                f"{span.high:g}{high}"
            ).replace("inf", "∞")
        if symbol.is_integer and value != math.floor(value):
            return f"{symbol.name} = {value:g} is not an integer"
    for condition in model.support:
        if not varies(condition) and condition.free_symbols <= set(values):
            numbers = {symbol: sp.Float(value) for symbol, value in values.items()}
            if not condition.xreplace(numbers) and not (
                condition.func is sp.Eq
                and abs((condition.lhs - condition.rhs).xreplace(numbers)) < 1e-12
            ):
                return f"the known values don't satisfy {model.for_user(condition)}"
    return ""


def _where(model: Declaration, source: Source, row: int, about: sp.Basic, labels: Any) -> str:
    values = [
        f"{c.name} = {float(source.columns[j][row]):.15g}"
        for j, c in enumerate(model.columns)
        if about.has(c)
    ]
    return f"{', '.join(values)} in row {labels[row]} (counting from 0)"


def invalid_row(estimator: Estimator, source: Source) -> DataError:
    model = estimator.model
    conditions = model.row_conditions
    routine = estimator.compiler.expressions([*map(Indicator, conditions), model.columns[0]])
    for block, rows in source.pieces():
        checks = []
        for symbol, values in zip(model.columns, block.columns, strict=True):
            checks += [
                (
                    ~np.isnan(values),
                    symbol,
                    'is missing; pass missing="drop" to leave out incomplete rows',
                ),
                (np.isfinite(values) | (symbol in model.open_limits), symbol, "is not finite"),
            ]
            if symbol.is_integer and values.dtype.kind == "f":
                checks.append(
                    (values == np.floor(values), symbol, "is not an integer, as the model needs")
                )
        for condition, holds in zip(conditions, routine.carefully(block)(()), strict=False):
            checks.append(
                (
                    holds == 1,
                    condition,
                    f"is outside the support, which needs {model.for_user(condition)}",
                )
            )
        failures = [
            (int(np.argmin(good)), i) for i, (good, _, _) in enumerate(checks) if not good.all()
        ]
        if failures:
            row, which = min(failures)
            _, subject, problem = checks[which]
            if (
                model.has_natural_support
                and subject.has(*model.observed)
                and "missing" not in problem
            ):
                problem += " (no support was stated, so it is the one on which the mass is 1)"
            return DataError(f"{_where(model, block, row, subject, rows)} {problem}")
    return DataError(
        "the data are too large for their sum to be a floating-point number: rescale them"
    )


def refusal(estimator: Estimator, source: Source, failure: Failure) -> SymleError:
    if failure.infeasible:
        return _build_infeasibility_error(estimator, source)
    unidentified = "" if failure.unbounded else describe_unidentified(estimator, source)
    if unidentified or failure.is_tied:
        return NoMaximumError(f"no unique maximum exists: {unidentified or failure.reason}")
    reason = ". ".join(filter(None, [failure.reason, warn_of_varying_mass(estimator.model)]))
    if not failure.certain:
        return ConvergenceError(reason)
    # Without a proof of one maximum, a search shows only where its own runs went.
    is_proved = failure.unbounded or estimator.is_unimodal(source)
    return NoMaximumError(f"no maximum {'exists' if is_proved else 'was found'}: {reason}")


def _build_infeasibility_error(estimator: Estimator, source: Source) -> SymleError:
    """A DataError needs a proof: that no start had a positive likelihood is none."""
    model = estimator.model
    conditions = [*(m.relation.func(*m.relation.args) for m in model.edges), *model.gates]
    routine = estimator.compiler.expressions(
        [estimator.form.log_density, sp.Mul(*map(Indicator, conditions)), model.columns[0]],
        model.params,
    )
    draws = estimator.searcher.draw(source, DRAW_COUNT, 1, {}).T if model.params else [()]
    for block, rows in source.pieces():
        is_possible, evaluate = np.zeros(block.rows, bool), routine.carefully(block)
        for log_density, is_inside, *_ in map(evaluate, draws):
            is_possible |= np.isfinite(log_density) & (is_inside == 1)
            if is_possible.all():
                break
        for row in np.flatnonzero(~is_possible)[:MAX_SUSPECT_ROWS].tolist():
            if not model.params or _is_impossible_row(estimator, block, row):
                where = _where(model, block, row, sp.Tuple(*model.columns), rows)
                ending = "whatever the parameters" if model.params else "at the known values"
                return DataError(f"{where} has a density that is zero or not finite, {ending}")
    if _has_inconsistent_edges(estimator, source):
        support = " and ".join(str(model.for_user(edge.relation)) for edge in model.edges)
        return DataError(f"no parameter values put all the rows in the support {support} at once")
    return ConvergenceError(
        "no parameter values were found at which all the data have a positive likelihood; give "
        "a start"
    )


def _is_impossible_row(estimator: Estimator, source: Source, row: int) -> bool:
    """Whether the row's numbers alone make ℓ infinite, or put it outside the support."""
    model = estimator.model
    numbers = [*(column[row] for column in source.columns), *source.known]
    values = {
        symbol: sp.Rational(float(number)) if math.isfinite(number) else sp.Float(number)
        for symbol, number in zip((*model.columns, *model.constants), numbers, strict=False)
    }
    if any(model.facts.span(edge.value.xreplace(values)).negative for edge in model.edges):
        return True
    if any(gate.xreplace(values) is sp.false for gate in model.gates):
        return True
    for term in sp.Add.make_args(estimator.form.log_density):
        factors = [factor.xreplace(values) for factor in sp.Mul.make_args(term)]
        # Only a logarithm of 0 or a pole is undefined on its own; a factor of 0 cancels that.
        if 0 not in factors and any(f.has(sp.zoo, sp.oo, -sp.oo) and not f.args for f in factors):
            return True
    density = model.density.xreplace(values)
    return density == 0 or density in (sp.zoo, sp.oo)


def _has_inconsistent_edges(estimator: Estimator, source: Source) -> bool:
    """Whether the edges that are linear in the parameters exclude each other on some rows."""
    model, sample = estimator.model, source.subsample(LP_ROWS, with_extremes=True)
    at_zero, blocks = dict.fromkeys(model.params, sp.S.Zero), []
    for margin in (*model.edges, *model.inequalities):
        slopes = [margin.value.diff(p) for p in model.params]
        if not sp.Tuple(*slopes).has(*model.params):
            exprs = [margin.value.xreplace(at_zero), *slopes, model.columns[0]]
            blocks.append(
                np.array(estimator.compiler.expressions(exprs).carefully(sample)(())[:-2])
            )
    if not blocks or not np.isfinite(table := np.hstack(blocks)).all():
        return False
    table /= np.abs(table[1:]).max(0).clip(1e-300)
    bounds = [model.facts.spans[p][:2] for p in model.params]
    result = scipy.optimize.linprog(np.zeros(len(bounds)), -table[1:].T, table[0], bounds=bounds)
    return bool(result.status == LP_INFEASIBLE)
