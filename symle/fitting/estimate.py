"""What a fit found, in plain numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

CLOSED, PARTLY, NEWTON = "closed form", "partly closed form", "newton"


@dataclass(slots=True)
class Estimate:
    """Parameters are known by position. After them, `x` has the slack of each inequality."""

    x: tuple[float, ...]
    value: float
    method: str
    proved: bool  # it is the global maximum
    pinned: frozenset[int] = frozenset()
    irregular: dict[int, str] = field(default_factory=dict)  # why there is no standard error
    path: Any = ()
    searched: tuple[int, ...] = ()  # the parameters that `path` is about
    ties: dict[int, tuple[float, float, bool]] = field(default_factory=dict)
    rivals: list[tuple[tuple[float, ...], float]] = field(default_factory=list)

    def relabelled(self, relabel: Callable[[Any], tuple[float, ...]]) -> Estimate:
        """With a mixture's components in order. A rival that only swaps them is no rival."""
        x = relabel(self.x)
        if self.pinned and x != self.x:
            return self
        rivals = [(relabel(at), value) for at, value in self.rivals if value < self.value - 1e-6]
        return replace(self, x=x, rivals=list({round(r[1], 5): r for r in rivals}.values()))
