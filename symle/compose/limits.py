"""Censoring, truncation and normalising: the models that need the probability of an interval."""

from dataclasses import replace
from typing import Any

import sympy as sp

from ..algebra.rational import factored
from ..errors import ModelError
from ..model.conditions import assumed_range, end_conditions, margins_of
from .measure import Measure, facts_of
from .parts import Parts

LARGEST = sp.Float(1.797e308)  # SymPy would settle a comparison of a real symbol with ∞ itself


def normalized(parts: Parts) -> Parts:
    parts.variable("normalising")
    constant = Measure(parts, (), False).compute(None, None, True, True)
    is_factored = not constant.has(sp.Integral, sp.Max, sp.Min, sp.Piecewise)
    return replace(parts, density=parts.density / (factored(constant) if is_factored else constant))


def truncated(parts: Parts, lower: Any, upper: Any, covariates: tuple[sp.Symbol, ...]) -> Parts:
    x = parts.variable("truncation")
    ends = (parts.adopt(sp.oo if end is None else end) for end in (lower, upper))
    low, high = (None if end.is_infinite else end for end in ends)
    if (low or sp.S.Zero).has(x) or (high or sp.S.Zero).has(x):
        raise ModelError(f"a limit of truncation can't hold {x} itself")
    if low is not None and high is not None and (low - high).is_positive:
        raise ModelError(f"the lower limit {low} is above the upper limit {high}")
    support = [
        *parts.support,
        *([] if low is None else [x >= low]),
        *([] if high is None else [x <= high]),
    ]
    limits = [end for end in (low, high) if end is not None]
    kept = Measure(parts, limits, True).compute(low, high, True, True)
    if kept == 0:
        raise ModelError(f"the limits {lower} and {upper} leave none of the support")
    covariates = tuple(dict.fromkeys((*parts.covariates, *map(parts.adopt, covariates))))
    return replace(
        parts,
        density=parts.density / kept,
        support=[c for c in support if c is not sp.true],
        covariates=covariates,
    )


def _censorable(parts: Parts, *columns: sp.Symbol) -> sp.Symbol:
    x = parts.variable("censoring")
    if x.is_integer:
        raise ModelError(f"censoring needs a continuous variable, and {x} is a count")
    for column in columns:
        if not isinstance(column, sp.Symbol) or column.name in {
            s.name for s in (*parts.params, *parts.covariates)
        }:
            raise ModelError(f"censoring takes the symbol of a column of its own, not {column}")
    return x


def right_censored(parts: Parts, event: Any) -> Parts:
    """f(x) where the event was seen, and P(X > x) where it was not."""
    x = _censorable(parts, event := parts.adopt(event))
    d = sp.Symbol(event.name, integer=True, nonnegative=True)
    survival = Measure(parts, (), True).compute(x, None, False, True)
    # A row may be censored at the very start of the support, as at time 0.
    time = sp.Symbol(x.name, nonnegative=True) if x.is_positive else x
    support = [d <= 1, *([(time > 0) | sp.Eq(d, 0)] if x.is_positive else [])]
    for condition in parts.support:
        margins = margins_of(condition)
        if not condition.has(x):
            support.append(condition)
        elif not margins:  # or inside a gap of the support
            support.append(condition | sp.Eq(d, 0))
        elif not condition.has(*parts.params):
            closure = sp.And(*(m.value >= 0 for m in margins))
            is_lower = all(m.value.diff(x).is_positive for m in margins)
            is_upper = all(m.value.diff(x).is_negative for m in margins)
            support += [condition] if is_upper else [condition | sp.Eq(d, 0)]
            support += [closure] if is_lower else []
        else:
            # It may lie before an estimated start of the support, though not past its end.
            for margin in margins:
                slope = margin.value.diff(x)
                if direction := facts_of(parts).span(slope).direction:
                    if_observed = sp.Piecewise((1, sp.Eq(d, 0)), (margin.value, True))
                    is_valid = sp.Ge(if_observed, 0, evaluate=False)
                    support.append(is_valid if direction > 0 else margin.relation)
                    continue
                support.append(margin.relation | (sp.Eq(d, 0) & (slope > 0)))
                if not survival.has(sp.Integral):
                    survival = sp.Piecewise((survival, margin.value > 0), (1, True))
    density = parts.density**d * survival ** (1 - d)
    support = [c.xreplace({x: time}) for c in _drop_implied(support)]
    return replace(parts, density=density.xreplace({x: time}), observed=(time, d), support=support)


def _drop_implied(conditions: list[sp.Basic]) -> list[sp.Basic]:
    """Without the disjunctions that hold another of the conditions."""
    return [
        c
        for c in conditions
        if c is not sp.true and not (c.func is sp.Or and set(c.args) & set(conditions))
    ]


def interval_censored(parts: Parts, lower: Any, upper: Any) -> Parts:
    """P(a < X ≤ b), or f(a) where the two ends are equal."""
    x = _censorable(parts, a := parts.adopt(lower), b := parts.adopt(upper))
    if a == b:
        raise ModelError("the two ends of a censoring interval must be different columns")
    a, b = (sp.Symbol(end.name, real=True) for end in (a, b))
    unlimited, reached = (a <= -LARGEST, b >= LARGEST), []
    support = [a <= b, *(c for c in parts.support if not c.has(x))]
    conditions = [c for c in parts.support if c.has(x)] + end_conditions(x, assumed_range(x))
    for condition in conditions:
        margins = margins_of(condition) if condition.has(*parts.params) else None
        sides = [facts_of(parts).span(m.value.diff(x)).direction for m in margins or ()]
        if not (margins and all(sides)):
            support.append(sp.Ne(a, b) | condition.xreplace({x: a}))
            continue
        # An interval must reach an estimated edge of the support, as an exact value must.
        for margin, side in zip(margins, sides, strict=True):
            end, is_unlimited = (b, unlimited[1]) if side > 0 else (a, unlimited[0])
            value = margin.value.xreplace({x: end})
            reached.append(sp.Ge(value, 0, evaluate=False))
            support.append(sp.Ge(sp.Piecewise((1, is_unlimited), (value, True)), 0, evaluate=False))
    measure = Measure(replace(parts, support=[*parts.support, *reached]), (a, b), True)
    density = sp.Piecewise(
        (parts.density.xreplace({x: a}), sp.Eq(a, b)),
        (1, sp.And(*unlimited)),
        (measure.compute(None, b, False, False), unlimited[0]),
        (measure.compute(a, None, False, False), unlimited[1]),
        (measure.compute(a, b, False, False), True),
    )
    return replace(
        parts, density=density, observed=(a, b), support=[c for c in support if c is not sp.true]
    )
