"""A limit on the work in decimals, for callers that evaluate at many points of little interest.

Work is counted and not timed, so that a result does not depend on the machine's load. Its unit is
one arithmetic operation on balls of 40 digits, which takes about a microsecond.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class BudgetExhausted(Exception):
    """The stable program keeps what it has, and gives NaN for what is too inexact."""


@dataclass
class Budget:
    remaining: float

    @property
    def is_exhausted(self) -> bool:
        return self.remaining < 0


_BUDGET = ContextVar("budget", default=Budget(math.inf))  # noqa: B039 (infinity never changes)


@contextmanager
def limit_decimal_work(work: float) -> Iterator[Budget]:
    with _BUDGET.set(budget := Budget(work)):
        yield budget


def spend_work(work: float, digits: int) -> None:
    budget = _BUDGET.get()
    budget.remaining -= work * (0.7 + (digits / 75) ** 2)
    if budget.is_exhausted:
        raise BudgetExhausted
