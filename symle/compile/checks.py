"""Checking every row by reductions, which ride along with a program's own statistics."""

from collections.abc import Collection

from ..algebra.nodes import Indicator, Lowest, Total
from ..model.conditions import margins_of
from ..model.declaration import Declaration
from .graph import Node
from .lower import Lowering


def row_check(model: Declaration, lower: Lowering, statistics: Collection[Node] = ()) -> Node:
    """0 if every row is finite and in the support, and NaN otherwise.

    Where u must be positive and Σ log u is among the `statistics`, that sum is check enough.
    """
    g = lower.g
    logs = {
        n.args[0] if n.op == "log" else g.add(n.args[0], g.one): g.node("finite", total)
        for total in statistics
        if total.op == "total" and (n := total.args[0]).op in ("log", "log1p")
    }
    vetoes, positive = [], {}
    for condition in model.row_conditions:
        if (margins := margins_of(condition)) is None:
            failures = lower(Total(Indicator(~condition)))
            vetoes.append(g.node("nonnegative", g.mul(failures, scale=-1)))
        for value, strict in margins or ():
            if strict and lower(value) in logs:
                positive[value] = logs[lower(value)]
            else:
                vetoes.append(g.node("positive" if strict else "nonnegative", lower(Lowest(value))))
    limited = {term for veto in vetoes for _, term in veto.args[0].terms()}
    for column in model.columns:
        node = lower(column)
        # A column is finite if its least and its greatest value have limits.
        between = limited >= {g.node("lowest", node), g.node("highest", node)}
        if column in model.open_limits:
            vetoes.append(g.node("nonnegative", lower(Lowest(abs(column)))))
        elif column not in positive and not between:
            vetoes.append(g.node("finite", lower(Total(column))))
        if column.is_integer:
            vetoes.append(g.node("nonnegative", g.lowest(g.subtract(g.node("floor", node), node))))
    return g.add(*vetoes, *positive.values())
