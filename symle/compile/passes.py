"""A trip over the rows: the code for one block, which gives several reductions together."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .emit import Code, Style, summand
from .graph import Graph, Node, walk
from .guards import guards
from .monomials import Monomials
from .runtime import define, listed


@dataclass(frozen=True, eq=False)
class Pass:
    """One trip over the rows. A source calls it on each block and merges the results."""

    prepare: Callable[..., tuple[Any, ...]]  # (columns, *fixed): the arrays that are free of θ
    accumulate: Callable[..., tuple[Any, ...]]  # (those arrays, weights, *scalars)
    merges: tuple[str, ...]


def emit_pass(
    graph: Graph, style: Style, reductions: Sequence[Node]
) -> tuple[Pass, list[Node], list[Node]]:
    """The pass, and the scalars that its two halves take."""
    fixed: dict[Node, str] = {}
    moving: dict[Node, str] = {}
    prepared: dict[Node, str] = {}

    def in_prepare(node: Node) -> str | None:
        if node.op == "column":
            return f"columns[{node.extra}]"
        return None if node.columns else fixed.setdefault(node, f"s{node.id}")

    def in_accumulate(node: Node) -> str | None:
        if node.op == "weight":
            return "w"
        if node.columns and (node.op == "column" or (repeated and not node.params)):
            return prepared.setdefault(node, f"d{node.id}")
        return None if node.columns or node in own else moving.setdefault(node, f"s{node.id}")

    own, repeated = set(reductions), any(node.params for node in reductions)
    rows = Code(graph, style, in_accumulate)
    sums = [node.args[0] for node in reductions if node.op == "total"]
    products = [graph.split(n)[1] for n in _on_rows(reductions) if n.op == "mul"]
    rows.monomials = Monomials(
        [
            *(summand(graph, t, style.weighted) for t in sums),
            *(summand(graph, t, False) for t in products),
        ]
    )
    users = Counter(arg for node in walk(reductions) for arg in node.args)
    rows.lone_logs = {term for term in sums if term.op == "log" and users[term] == 1}
    rows.guards = {} if style.grouped else guards(reductions)
    body = rows.recycling([rows.name(node) for node in reductions])
    data = Code(graph, style, in_prepare)
    preparation = data.recycling([data.name(node) for node in prepared])
    unpack = [f"({listed(prepared.values())}) = prepared"]
    trip = Pass(
        define("columns, " + listed(fixed.values()), preparation, data.functions),
        define("prepared, w, " + listed(moving.values()), unpack + body, rows.functions),
        tuple(
            "arrays" if any(b.op == "stack" for b, _ in n.args[0].factors()) else n.op
            for n in reductions
        ),
    )
    return trip, list(fixed), list(moving)


def _on_rows(reductions: Sequence[Node]) -> list[Node]:
    return [node for node in walk(reductions) if node.columns and node.params]
