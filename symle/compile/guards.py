"""Sparing a slow function the rows in which it is multiplied by zero, as censoring has it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .functions import is_slow
from .graph import Node, get_rank, walk


def guards(reductions: Sequence[Node]) -> dict[Node, Node]:
    """For each slow function, a factor free of θ that multiplies every use of it."""
    reductions = [r for r in reductions if r.args[0].factors()[0][0].op != "monitored"]
    common: dict[Node, frozenset[Node]] = dict.fromkeys(reductions, frozenset())
    for node in reversed(list(walk(reductions))):
        factors = node.factors() if node.op == "mul" else ()
        own = {b for b, k in factors if k > 0 and b.columns and not b.params and b.op != "stack"}
        for arg in node.args:
            passed = common[node] | own
            common[arg] = common.get(arg, passed) & passed
    return {
        node: min(factors, key=get_rank)
        for node, factors in common.items()
        if factors and node.columns and node.params and is_slow(node)
    }


def guarded(guard: Any, function: Callable[..., Any], *args: Any) -> Any:
    """Where the guard is zero any value will do that keeps the rest finite."""
    rows = guard.nonzero()[0]
    if 4 * len(rows) > 3 * len(guard):
        return function(*args)
    values = np.full(len(guard), 0.5)
    if len(rows):
        values[rows] = function(*(arg[rows] if np.ndim(arg) else arg for arg in args))
    return values
