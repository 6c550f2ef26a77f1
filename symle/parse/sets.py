"""A typed set of numbers, whose ends may be symbols: as a SymPy set, or as a condition."""

from typing import NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean


class Values(NamedTuple):
    low: sp.Expr = -sp.oo
    high: sp.Expr = sp.oo
    low_open: bool = False
    high_open: bool = False
    whole: bool = False
    members: tuple[sp.Expr, ...] = ()

    @property
    def is_numeric(self) -> bool:
        return all(value.is_number for value in (self.low, self.high, *self.members))

    def as_set(self) -> sp.Set:
        """Integers with a symbolic end have no such form."""
        if self.members:
            return sp.FiniteSet(*self.members)
        if not self.whole:
            return sp.Interval(self.low, self.high, self.low_open, self.high_open)
        endless = {-sp.oo: sp.Integers, sp.S.Zero: sp.Naturals0, sp.S.One: sp.Naturals}
        if self.high is sp.oo and self.low in endless:
            return endless[self.low]
        return sp.Range(self.low, self.high + 1)

    def holds(self, value: sp.Expr) -> Boolean:
        if self.members:
            return sp.Or(*(sp.Eq(value, member) for member in self.members))
        return sp.And(
            sp.Contains(value, sp.Integers) if self.whole else True,
            self.low is -sp.oo or (sp.Gt if self.low_open else sp.Ge)(value, self.low),
            self.high is sp.oo or (sp.Lt if self.high_open else sp.Le)(value, self.high),
        )


# By name in lower case.
NAMED = {
    "reals": Values(),
    "positive": Values(sp.S.Zero, low_open=True),
    "nonnegative": Values(sp.S.Zero),
    "integers": Values(whole=True),
    "naturals": Values(sp.S.One, whole=True),
    "naturals0": Values(sp.S.Zero, whole=True),
}
