"""What is still to be maximised, and the moves that reduce it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import Reduction, lowest, substitute, varies
from ..algebra.rational import factored, linear_in
from ..algebra.spans import POSITIVE
from ..form.logs import log_of
from ..model.conditions import Margin
from .steps import LOG_LIKELIHOOD, PROFILE, Applied, Slope, Step

KINK, EDGE, DISCRETE = "at a kink of the likelihood", "at an edge of the support", "discrete"
BOUNDARY = "on the boundary of the values that give a density"


class Tie(NamedTuple):
    """Where `low` and `high` differ, both maximise; and all between them, for an `interval`."""

    low: sp.Expr
    high: sp.Expr
    interval: bool = True


@dataclass(frozen=True)
class Move:
    """Formulas for some unknowns, which maximise ℓ for any values of the others."""

    formulas: Mapping[sp.Symbol, sp.Expr]
    working: Callable[[], list[Step]]  # called only if the derivation is shown
    conditions: tuple[Margin, ...] = ()
    proved: bool = True
    value: sp.Expr | None = None  # ℓ after the move, where the rule knows a better form of it
    bounds: tuple[Margin, ...] | None = None  # the inequalities after the move, if they change
    irregular: Mapping[sp.Symbol, str] = field(default_factory=dict)
    ties: Mapping[sp.Symbol, Tie] = field(default_factory=dict)
    impossible: bool = False  # the working shows that there is no maximum
    degree: int = 1
    assumes_density: bool = False  # the proof needs a mass that was not established


@dataclass(frozen=True)
class Problem:
    value: sp.Expr
    unknowns: tuple[sp.Symbol, ...]
    ranges: Mapping[sp.Symbol, sp.Interval]
    choices: Mapping[sp.Symbol, tuple[sp.Expr, ...]]
    given: Facts
    bounds: tuple[Margin, ...] = ()  # from the support: θ − max x
    edges: tuple[sp.Basic, ...] = ()  # other ties between rows and unknowns
    equalities: tuple[sp.Expr, ...] = ()
    inequalities: tuple[Margin, ...] = ()
    name: sp.Symbol = LOG_LIKELIHOOD
    has_constant_mass: bool = False  # `value` is the log-likelihood of a true density

    @cached_property
    def facts(self) -> Facts:
        """Wherever ℓ is defined, what it takes the logarithm of is positive."""
        logged = [f.args[0] for f in self.value.atoms(sp.log) if not f.args[0].is_Atom]
        return self.given.given(
            *((u, POSITIVE) for u in sp.ordered(logged) if u.has(*self.unknowns))
        )

    @property
    def function(self) -> sp.Expr:
        return Applied(self.name, *self.unknowns)

    def slope(self, p: sp.Symbol, order: int = 1) -> sp.Expr:
        return Slope(self.function, p, sp.Integer(order))

    def others(self, *solved: sp.Symbol) -> tuple[sp.Symbol, ...]:
        return tuple(p for p in self.unknowns if p not in solved)

    def is_discrete(self, p: sp.Symbol) -> bool:
        return bool(p.is_integer) or p in self.choices

    def inside_sums(self) -> list[sp.Symbol]:
        inside = _symbols_in_sums(self.value)
        return [p for p in self.unknowns if p in inside]

    def after(self, move: Move) -> Problem:
        formulas = dict(move.formulas)

        def updated(margins: Iterable[Margin]) -> tuple[Margin, ...]:
            return tuple(Margin(substitute(m.value, formulas), m.strict) for m in margins)

        value = substitute(self.value if move.value is None else move.value, formulas)
        unknowns = self.others(*formulas)
        equalities = (factored(substitute(e, formulas)) for e in self.equalities)
        bounds = updated(self.bounds if move.bounds is None else move.bounds)
        return replace(
            self,
            value=with_logs_apart(value, unknowns, self.given),
            unknowns=unknowns,
            bounds=tuple(m for m in bounds if m.value.has(*unknowns)),
            equalities=tuple(e for e in equalities if e.has(*unknowns)),
            inequalities=updated(self.inequalities),
            name=PROFILE,
            has_constant_mass=False,
        )


def with_logs_apart(value: sp.Expr, unknowns: Iterable[sp.Symbol], facts: Facts) -> sp.Expr:
    logs = [f for f in value.atoms(sp.log) if f.has(*unknowns) and not varies(f)]
    return substitute(value, {f: log_of(factored(f.args[0]), facts) for f in logs})


def without_signed_factors(expr: sp.Expr, facts: Facts, strictly: bool = False) -> sp.Expr:
    """An expression with the same sign, from which the factors of known sign are gone."""
    kept, sign = [], 1
    for factor in sp.Mul.make_args(factored(expr)):
        span = facts.span(factor)
        divisor = factor.is_Pow and factor.exp.is_negative
        if span.positive or span.negative or (span.direction and (divisor or not strictly)):
            sign *= span.direction
        else:
            kept.append(factor)
    return sign * sp.Mul(*kept)


def as_bound(edge: Margin, unknowns: tuple[sp.Symbol, ...], facts: Facts) -> Margin | None:
    """A condition on every row as one on an extreme: x ≤ θ is max x ≤ θ."""
    for value in (edge.value, without_signed_factors(edge.value, facts, strictly=True)):
        mixed = [t for t in sp.Add.make_args(value) if varies(t) and t.has(*unknowns)]
        if len(mixed) == 1:
            row = mixed[0].as_independent(*unknowns, as_Add=False)[0]
            if facts.span(row).positive or facts.span(row).negative:
                scale = row * facts.span(row).direction
                value = sp.Add(*(term / scale for term in sp.Add.make_args(value)))
        if not any(varies(t) and t.has(*unknowns) for t in sp.Add.make_args(value)):
            # A continuous unknown may reach a strict bound, as textbooks read x < θ.
            are_integers = all(p.is_integer for p in unknowns if value.has(p))
            return Margin(lowest(value), edge.strict and are_integers)
    return None


def isolate(expr: sp.Expr, p: sp.Symbol, target: sp.Expr, facts: Facts) -> sp.Expr | None:
    """The p at which expr equals target, for an expr that holds p once and is one-to-one."""
    if expr == p:
        return target
    holding = [arg for arg in expr.args if arg.has(p)]
    if (expr.is_Add or expr.is_Mul) and (line := linear_in(expr, p)):
        return (target - line[1]) / line[0]
    if len(holding) != 1:
        return None
    (inner,) = holding
    rest = [arg for arg in expr.args if arg is not inner]
    result: Any = None
    if expr.is_Add:
        result = target - sp.Add(*rest)
    elif expr.is_Mul:
        result = target / sp.Mul(*rest)
    elif isinstance(expr, sp.exp):
        result = sp.log(target)
    elif isinstance(expr, sp.log):
        result = sp.exp(target)
    elif expr.is_Pow and inner is expr.exp:
        result = sp.log(target) / sp.log(expr.base)
    elif expr.is_Pow and (expr.exp == -1 or facts.span(inner).nonnegative):
        result = target ** (1 / expr.exp)
    elif expr.is_Pow and expr.exp.is_odd:
        result = sp.sign(target) * abs(target) ** (1 / expr.exp)
    elif expr.is_Pow and expr.exp.is_even and facts.span(inner).nonpositive:
        result = -(target ** (1 / expr.exp))
    return None if result is None else isolate(inner, p, result, facts)


@lru_cache(maxsize=64)
def _symbols_in_sums(value: sp.Expr) -> set[sp.Symbol]:
    return sp.Tuple(*value.atoms(Reduction)).free_symbols
