"""A model in private symbols, each carrying its range.

The user's symbols are swapped at the door, so nothing later depends on their names or on which
assumptions the user thought to state.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from ..algebra.facts import Facts
from ..algebra.nodes import Column, varies
from ..algebra.spans import Span
from ..errors import ModelError
from .arguments import Arguments
from .canonical import canonicalize_kinks, merge_consecutive_branches
from .conditions import (
    Margin,
    assumed_range,
    assumptions_for,
    conjuncts,
    end_conditions,
    is_whole,
    margins_of,
    membership,
    whole_ends,
)
from .domain import Domain, find_domain
from .requirements import counted, requirements


@dataclass(frozen=True)
class Declaration:
    density: sp.Expr
    observed: tuple[Column, ...]
    covariates: tuple[Column, ...]
    params: tuple[sp.Symbol, ...]
    constants: tuple[sp.Symbol, ...]
    ranges: Mapping[sp.Symbol, sp.Interval]  # of every symbol
    choices: Mapping[sp.Symbol, tuple[sp.Expr, ...]]  # of parameters from a finite list
    inferred: tuple[sp.Symbol, ...]  # parameters whose range the density narrowed
    support: tuple[Boolean, ...]  # conditions free of parameters
    edges: tuple[Margin, ...]  # inequalities between parameters and rows
    gates: tuple[Boolean, ...]  # other conditions between parameters and rows
    equalities: tuple[sp.Expr, ...]  # among parameters; each is zero
    inequalities: tuple[Margin, ...]  # among parameters
    implied: tuple[Margin, ...]  # free of the observed; the density is undefined elsewhere
    derived_inequalities: tuple[Margin, ...]  # those of `inequalities` that were not stated
    users: Mapping[sp.Symbol, sp.Symbol]  # the user's symbol for each private one
    open_limits: tuple[Column, ...]  # the columns that may be infinite
    has_unresolved_sign: bool  # the density may be negative on a part of its support
    has_natural_support: bool  # none was stated, and one with a mass of 1 was found
    varying_mass: tuple[sp.Symbol, ...]  # the parameters with which the mass of a count changes
    has_constant_mass: bool  # established, for the density times a factor free of the parameters

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self.observed + self.covariates

    @cached_property
    def discrete(self) -> tuple[sp.Symbol, ...]:
        return tuple(p for p in self.params if p.is_integer or p in self.choices)

    @cached_property
    def facts(self) -> Facts:
        """What holds of valid data and parameters."""
        margins = [m for c in self.support for m in margins_of(c) or ()]
        margins += [*self.edges, *self.implied]
        return _facts(self.ranges).given(*(m.fact for m in margins))

    @cached_property
    def row_conditions(self) -> list[Boolean]:
        """What each row must satisfy, whatever the parameters."""
        ends = [c for column in self.columns for c in end_conditions(column, self.ranges[column])]
        return ends + [condition for condition in self.support if varies(condition)]

    def from_user(self, expr: Any) -> sp.Expr:
        """A parameter's name, or an expression in the parameters and constants."""
        private = {s.name: s for s in self.params + self.constants}
        if not isinstance(expr, sp.Expr) and not (isinstance(expr, str) and expr in private):
            raise ModelError(f"{expr!r} is neither a parameter's name nor a SymPy expression")
        if isinstance(expr, str):
            return private[expr]
        for symbol in expr.free_symbols:
            if symbol.name not in private:
                raise ModelError(f"{symbol} is neither a parameter nor a constant of the model")
        return _exact(expr.xreplace({s: private[s.name] for s in expr.free_symbols}))

    def for_user(self, expr: sp.Basic) -> sp.Basic:
        if isinstance(expr, sp.Rel):
            return expr.func(*(side.xreplace(self.users) for side in expr.args), evaluate=False)
        return expr.xreplace(self.users)


def declare(
    arguments: Arguments,
    held: Collection[sp.Symbol] = (),
    values: Mapping[sp.Symbol, sp.Expr] | None = None,
) -> Declaration:
    """`held` parameters become constants, and constants with `values` become those numbers."""
    rows = arguments.observed + arguments.covariates
    symbols = rows + arguments.params + arguments.constants
    plain = {s: (Column if s in rows else sp.Dummy)(s.name, real=True) for s in symbols}
    params = [plain[p] for p in arguments.params if p not in held]
    density = _exact(_own_variables(arguments.density).xreplace(plain))
    density, ordering = merge_consecutive_branches(density, [plain[p] for p in arguments.params])
    density, conditions = _with_support_outside(density)
    conditions += conjuncts(_exact(arguments.support.xreplace(plain)))
    conditions += [
        sp.Eq(sp.Mod(plain[s], 2), int(s.is_odd)) for s in symbols if s.is_even or s.is_odd
    ]
    stated = [*arguments.constraints]
    stated += [membership(p, r) for p, r in arguments.ranges.items() if not r.is_FiniteSet]
    conditions += [c for s in stated for c in conjuncts(_exact(s.xreplace(plain)))]

    choices = {
        plain[p]: tuple(sorted(map(_exact, r)))
        for p, r in arguments.ranges.items()
        if r.is_FiniteSet and p not in held
    }
    whole = {plain[s] for s in symbols if s.is_integer}
    whole |= {plain[p] for p, r in arguments.ranges.items() if is_whole(r)}
    whole |= {plain[s] for s in arguments.observed if arguments.whole}
    whole |= {s for s in counted(density) if varies(s)}
    for top in (binomial.args[0] for binomial in density.atoms(sp.binomial)):
        # In C(N − K, k) with an integer N, a known K is a count too.
        unknowns = top.free_symbols & set(params)
        whole |= top.free_symbols if unknowns and unknowns <= whole else set()
    ranges = {plain[s]: assumed_range(s) for s in symbols}
    ranges |= {p: sp.Interval(c[0], c[-1]) for p, c in choices.items() if len(c) > 1}
    conditions = [c for c in conditions if not _narrow(ranges, margins_of(c), whole)]

    before = dict(ranges)
    explicit = {plain[p] for p in arguments.ranges}
    needed = [*requirements(density, _facts(ranges), whole), *ordering]
    needed += _sign_conventions(density, conditions, set(params) - explicit, ranges)
    needed = [m for m in needed if not _narrow(ranges, [m], whole)]
    continuous = [p for p in params if p not in whole]
    conditions += [m.relation for m in needed if not m.value.has(*continuous)]
    implied = [m for m in needed if m.value.has(*continuous) and not varies(m.value)]
    domain = Domain([], False)
    if not arguments.is_likelihood:
        observed, known_signs = [plain[s] for s in arguments.observed], (m.fact for m in implied)
        facts = _facts(ranges).given(*known_signs)
        domain = find_domain(density, observed, continuous, conditions, facts, whole)
    remaining = [m for m in domain.margins if not _narrow(ranges, [m], whole)]
    by_rows, derived = sp.sift(
        (m for m in remaining if m.value.has(*continuous)), lambda m: varies(m.value), binary=True
    )
    # The likelihood does not vanish where one of these fails, so it must be a constraint.
    implied, conditions = implied + by_rows, conditions + [m.relation for m in derived]

    private = {s: type(s)(s.name, **assumptions_for(ranges[s], s in whole)) for s in plain.values()}
    final = private | {plain[s]: _exact(value) for s, value in (values or {}).items()}
    conditions = [c.xreplace(final) for c in conditions]
    if sp.false in conditions:
        raise ModelError("the support and the constraints can't hold with these ranges and values")
    free = tuple(private[p] for p in params)
    fixed, bound = sp.sift(dict.fromkeys(conditions), lambda c: not c.has(*free), binary=True)
    by_row, shared = sp.sift(bound, varies, binary=True)
    facts = _facts({private[s]: r for s, r in ranges.items()})
    density = canonicalize_kinks(density.xreplace(final), facts)
    if facts.span(density, 0).nonpositive:
        raise ModelError(f"the density {arguments.density} is never positive")
    return Declaration(
        density=density,
        observed=tuple(private[plain[s]] for s in arguments.observed),
        covariates=tuple(private[plain[s]] for s in arguments.covariates),
        params=free,
        constants=tuple(
            private[plain[s]] for s in (*arguments.constants, *held) if s not in (values or {})
        ),
        ranges={private[s]: r for s, r in ranges.items()},
        choices={private[p]: c for p, c in choices.items()},
        inferred=tuple(private[p] for p in params if ranges[p] != before[p]),
        support=tuple(c for c in fixed if c is not sp.true),
        edges=tuple(m for c in by_row for m in margins_of(c) or ()),
        gates=tuple(c for c in bound if not margins_of(c) and (varies(c) or c.func is not sp.Eq)),
        equalities=tuple(c.lhs - c.rhs for c in shared if c.func is sp.Eq),
        inequalities=tuple(m for c in shared for m in margins_of(c) or ()),
        implied=tuple(Margin(m.value.xreplace(final), m.strict) for m in implied),
        derived_inequalities=tuple(Margin(m.value.xreplace(final)) for m in derived),
        open_limits=tuple(private[plain[s]] for s in arguments.observed if arguments.open_limits),
        has_unresolved_sign=domain.has_unresolved_sign,
        has_natural_support=arguments.has_natural_support,
        varying_mass=tuple(p for p in free if p.name in arguments.varying_mass),
        has_constant_mass=arguments.has_constant_mass,
        users={private[plain[s]]: s for s in symbols},
    )


def _facts(ranges: Mapping[sp.Symbol, sp.Interval]) -> Facts:
    return Facts({symbol: Span.of_set(values) for symbol, values in ranges.items()})


def _own_variables(density: sp.Expr) -> sp.Expr:
    """So that a variable of integration is never mistaken for a symbol of the model."""
    return density.replace(
        sp.Integral,
        lambda f, limits: sp.Integral(
            f.xreplace({limits[0]: (t := sp.Dummy(limits[0].name, **limits[0].assumptions0))}),
            (t, *limits[1:]),
        ),
    )


def _exact(expr: sp.Basic) -> sp.Basic:
    """0.5 is 1/2. A float that is no simple fraction stays as it is."""
    fractions = {
        f: Fraction(float(f)).limit_denominator(10_000)
        for f in expr.atoms(sp.Float)
        if abs(f) < 1e15
    }
    return expr.xreplace({f: sp.Rational(q) for f, q in fractions.items() if float(q) == float(f)})


def _expand_step(u: sp.Expr, at_zero: sp.Expr = sp.S.Half) -> sp.Expr:
    if at_zero in (0, 1):
        return sp.Piecewise((1, u >= 0 if at_zero else u > 0), (0, True))
    return sp.Piecewise((1, u > 0), (at_zero, sp.Eq(u, 0)), (0, True))


def _with_support_outside(density: sp.Expr) -> tuple[sp.Expr, list[Boolean]]:
    """Take the zero branches out of piecewise factors, and return where the others apply."""
    # As a factor of the density, a step marks the support, which includes its end unless H(0) = 0.
    density = sp.Mul(
        *(
            _expand_step(f.args[0], sp.S.One if f.args[1] else sp.S.Zero)
            if isinstance(f, sp.Heaviside)
            else f
            for f in sp.Mul.make_args(density)
        )
    ).replace(sp.Heaviside, _expand_step)
    density = density.replace(
        sp.KroneckerDelta, lambda a, b: sp.Piecewise((1, sp.Eq(a, b)), (0, True))
    )
    factors, conditions = [], []
    for factor in sp.Mul.make_args(density):
        if isinstance(factor, sp.Piecewise):
            live = [(value, c) for value, c in factor.args if value != 0]
            inside = sp.false
            for value, condition in reversed(factor.args):
                inside = ~condition & inside if value == 0 else condition | inside
            conditions += conjuncts(inside)
            factor = live[0][0] if len(live) == 1 else sp.Piecewise(*live)
        factors.append(factor)
    return sp.Mul(*factors), conditions


def _narrow(
    ranges: dict[sp.Symbol, sp.Interval], margins: list[Margin] | None, whole: set[sp.Symbol]
) -> bool:
    """Fold margins into the ranges, if they are simple bounds; say whether they were."""
    for symbol in whole:
        ranges[symbol] = _nonempty(symbol, whole_ends(ranges[symbol]))
    symbols = set().union(*(m.value.free_symbols for m in margins or ()))
    if not margins or len(symbols) != 1:
        return False
    (symbol,) = symbols
    bounds = [margin.as_range(symbol) for margin in margins]
    if None in bounds:
        return False
    values = _nonempty(symbol, sp.Intersection(ranges[symbol], *bounds))
    ranges[symbol] = _nonempty(symbol, whole_ends(values)) if symbol in whole else values
    return True


def _nonempty(symbol: sp.Symbol, values: sp.Set) -> sp.Interval:
    if not isinstance(values, sp.Interval):
        raise ModelError(
            f"the assumptions, the ranges and the density leave {symbol.name} no room to vary"
        )
    return values


def _sign_conventions(
    density: sp.Expr,
    conditions: list[Boolean],
    params: set[sp.Symbol],
    ranges: Mapping[sp.Symbol, sp.Interval],
) -> list[Margin]:
    """A parameter whose sign makes no difference, such as σ in σ², is taken to be positive."""
    sums = density.atoms(sp.Add)

    def is_even(p: sp.Symbol) -> bool:
        # A sum that p enters linearly must have its mirror image too: a quick way to say no.
        for whole in (s for s in sums if any(p in sp.Mul.make_args(term) for term in s.args)):
            mirrored = whole.xreplace({p: -p})
            if mirrored not in sums and -mirrored not in sums:
                return False
        return all(e.xreplace({p: -p}) == e for e in (density, *conditions))

    return [
        Margin(p, density.subs(p, 0).has(sp.zoo, sp.nan) or density.subs(p, 0) == 0)
        for p in sp.ordered(params)
        if ranges[p] == sp.Reals and is_even(p)
    ]
