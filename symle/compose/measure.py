"""The mass of a density between two limits, piece by piece over its support."""

from collections.abc import Iterable

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.rational import factored, linear_in
from ..algebra.spans import Span
from ..errors import ModelError
from ..model.conditions import Margin, assumed_range, assumptions_for, margins_of
from ..model.requirements import requirements
from ..solve.partition import Piece, partition_support, select_extreme
from .parts import Parts
from .probability import FIRST, LAST, closed_integral, integral

MAX_TERMS = 200


def facts_of(parts: Parts, extra: Iterable[sp.Symbol] = ()) -> Facts:
    spans = {s: Span.of_set(assumed_range(s)) for s in (*parts.symbols.values(), *extra)}
    spans |= {p: Span.of_set(values) for p, values in parts.params.items() if values is not None}
    for condition in parts.support:
        for margin in margins_of(condition) or ():
            for symbol in margin.value.free_symbols:
                if (values := margin.as_range(symbol)) is not None:
                    spans[symbol] = spans[symbol].meet(Span.of_set(values))
    conditions = (*parts.support, *parts.constraints)
    return Facts(spans, (m.fact for c in conditions for m in margins_of(c) or ()))


class Measure:
    """A limit of None is the end of the support. `is_normalized` says that the total is 1."""

    def __init__(self, parts: Parts, limits: Iterable[sp.Expr], is_normalized: bool) -> None:
        self._parts, self._is_normalized, self._x = parts, is_normalized, parts.observed[0]
        # SymPy takes limits only of symbols whose signs it knows.
        self._signed = {
            p: sp.Dummy(p.name, **assumptions_for(values, False))
            for p, values in parts.params.items()
            if values is not None
        }
        facts = facts_of(parts, sp.Tuple(*limits).free_symbols)
        if is_normalized:  # so the density has the signs that it needs
            needed = requirements(parts.density, facts, set())
            facts = facts.given(*(m.fact for m in needed if not m.value.has(self._x)))
        self._facts = Facts(
            {self._signed.get(s, s): span for s, span in facts.spans.items()},
            ((e.xreplace(self._signed), span) for e, span in facts.inequalities.items()),
        )
        # A limit need not lie in the support, even where it is the observed symbol itself.
        self._limit_facts = Facts(
            self._facts.spans,
            (f for f in self._facts.inequalities.items() if not f[0].has(self._x)),
        )
        self._density = parts.density.xreplace(self._signed)
        self._support = [c.xreplace(self._signed) for c in parts.support if c.has(self._x)]
        shape = sp.S.One if self._x.is_integer else self._density
        self._pieces, self._atoms, self._implicit = partition_support(
            shape, self._support, self._x, self._facts
        )

    def compute(
        self, low: sp.Expr | None, high: sp.Expr | None, includes_low: bool, meets_support: bool
    ) -> sp.Expr:
        """Up to and including `high`. With `meets_support`, the range is known to have mass."""
        is_continuous = not (self._x.is_integer or (includes_low and self._atoms))
        if self._parts.is_defective and is_continuous and high is None and low is not None:
            return 1 - self.compute(None, low, True, False)
        low, high = (None if end is None else end.xreplace(self._signed) for end in (low, high))
        if self._x.is_integer:
            result = self._sum(low, high)
        else:
            result = sp.Add(
                *(self._integrate(piece, low, high, meets_support) for piece in self._pieces),
                *(self._count_atom(atom, low, high, includes_low) for atom in self._atoms),
            )
        return result.xreplace({dummy: p for p, dummy in self._signed.items()})

    def _clip(self, value: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
        facts = self._limit_facts
        if not low.is_infinite and facts.span(low - value).nonnegative:
            return low
        if not high.is_infinite and facts.span(value - high).nonnegative:
            return high
        # The fixed end is applied last, so that smoothing the kinks can't pass it.
        ends = [(sp.Max, low), (sp.Min, high)]
        for kind, end in sorted(ends, key=lambda pair: not pair[1].has(*self._signed.values())):
            value = select_extreme(kind, [value, end], facts)
        return value

    def _integrate(
        self, piece: Piece, low: sp.Expr | None, high: sp.Expr | None, meets_support: bool
    ) -> sp.Expr:
        density, first, last = piece
        is_whole = len(self._pieces) == 1 and not self._atoms
        if not is_whole:
            last = select_extreme(sp.Max, [first, last], self._limit_facts)
        is_overlapping = is_whole and meets_support
        a = first if low is None else self._clip(low, first, sp.oo if is_overlapping else last)
        b = last if high is None else self._clip(high, -sp.oo if is_overlapping else first, last)
        if a == b:
            return sp.S.Zero
        if not self._implicit:
            return integral(density, self._x, a, b, self._facts)
        closed = None
        if is_whole and self._is_normalized and meets_support:
            closed = self._integrate_to_implicit_end(
                piece, None if low is None else a, None if high is None else b
            )
        return self._integrate_implicit(density, a, b) if closed is None else closed

    def _integrate_to_implicit_end(
        self, piece: Piece, low: sp.Expr | None, high: sp.Expr | None
    ) -> sp.Expr | None:
        """Where an end of the support is known only as a condition, such as 1 + ξx > 0."""
        x, facts, (density, first, last) = self._x, self._facts, piece
        if closed_integral(density, x, FIRST, LAST, facts) == 1:
            ends = (FIRST if low is None else low, LAST if high is None else high)
            return closed_integral(density, x, *ends, facts)
        if low is not None and high is not None:
            return closed_integral(density, x, low, high, facts)
        # The other side may be known, and the two add up to one.
        other = (high, last) if low is None else (first, low)
        if any(end is None or end.is_infinite for end in other):
            return None
        rest = closed_integral(density, x, *other, facts)
        return None if rest is None else 1 - rest

    def _integrate_implicit(self, density: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
        """Quadrature finds where the density ends, but not what lies beyond a gap."""
        x = self._x
        for condition in self._implicit:
            margins = margins_of(condition)
            if not (margins and all(linear_in(m.value, x) for m in margins)):
                raise ModelError(
                    f"the support {condition} can't be solved for {x}: state it as intervals"
                )
        bases = [q.base for q in density.atoms(sp.Pow) if not q.exp.is_Integer]
        margins = [m for condition in self._implicit for m in margins_of(condition) or ()]
        if not all(any(not factored(base / m.value).has(x) for base in bases) for m in margins):
            density = sp.Piecewise((density, sp.And(*self._implicit)), (0, True))
        t = sp.Dummy(x.name, **x.assumptions0)
        return sp.Integral(density.xreplace({x: t}), (t, low, high))

    def _count_atom(
        self, atom: Piece, low: sp.Expr | None, high: sp.Expr | None, includes_low: bool
    ) -> sp.Expr:
        margins = [] if low is None else [Margin(atom.low - low, not includes_low)]
        margins += [] if high is None else [Margin(high - atom.low)]
        conditions = []
        for margin in margins:
            span = self._limit_facts.span(margin.value)
            if span.nonpositive if margin.strict else span.negative:
                return sp.S.Zero
            if not (span.positive if margin.strict else span.nonnegative):
                conditions.append(margin.relation)
        return sp.Piecewise((atom.value, sp.And(*conditions)), (0, True))

    def _sum(self, low: sp.Expr | None, high: sp.Expr | None) -> sp.Expr:
        facts = self._limit_facts
        first = select_extreme(sp.Min, [piece.low for piece in self._pieces], facts)
        last = select_extreme(sp.Max, [piece.high for piece in self._pieces], facts)
        below = sp.S.Zero if low is None else self._add_terms(first, sp.ceiling(low) - 1, True)
        above = sp.S.Zero if high is None else self._add_terms(sp.floor(high) + 1, last, False)
        if self._is_normalized and below is not None and above is not None:
            return 1 - below - above
        low = first if low is None else self._clip(sp.ceiling(low), first, sp.oo)
        high = last if high is None else sp.floor(high)
        if (
            inside := self._add_terms(low, sp.Min(high, last) if last.is_number else high, False)
        ) is None:
            raise ModelError(
                "for a count, the limits must be numbers that keep or cut at most "
                f"{MAX_TERMS} values"
            )
        return inside

    def _add_terms(self, first: sp.Expr, last: sp.Expr, is_below_data: bool) -> sp.Expr | None:
        """A term below the data is below any upper end of the support too."""
        if not (first.is_Integer and last.is_Integer and last - first < MAX_TERMS):
            return None
        x, terms = self._x, []
        support = [c for c in self._support if not (is_below_data and _is_upper_bound(c, x))]
        for k in range(first, last + 1):
            if (condition := sp.And(*support).subs(x, k)) is not sp.false:
                terms.append(sp.Piecewise((self._density.subs(x, k), condition), (0, True)))
        return sp.Add(*terms)


def _is_upper_bound(condition: sp.Basic, x: sp.Symbol) -> bool:
    margins = margins_of(condition)
    return bool(margins) and all(m.value.diff(x).is_negative for m in margins or ())
