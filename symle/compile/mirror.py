"""Where b is 0 or 1, b·f(u) + (1 − b)·f(−u) is f((2b − 1)·u): half the calls of a costly f."""

from collections.abc import Collection
from itertools import permutations

from .functions import COMPARISONS
from .graph import Graph, Node

COSTLY = ("log_erfc",)


def merge_mirrored(g: Graph, terms: Node, binary_columns: Collection[Node]) -> Node:
    coefficients: dict[Node, Node] = {}
    parts: dict[Node, list[tuple[float, Node]]] = {}
    for weight, term in terms.terms():
        for f in (base for base, k in term.factors() if base.op in COSTLY and k == 1):
            rest = g.product([(term, 1), (f, -1)])
            rest = rest.args[0] if rest.op == "whole" else rest
            coefficients[f] = g.linear([(1, coefficients.get(f, g.zero)), (weight, rest)])
            parts.setdefault(f, []).append((-weight, term))
    for (f, own), (mirror, other) in permutations(coefficients.items(), 2):
        weight, b = own.scaled()
        if (
            (b in binary_columns or b.op in COMPARISONS)
            and not b.params
            and g.add(own, other) is g.number(weight)
            and f.op == mirror.op
            and g.add(*f.args, *mirror.args) is g.zero
        ):
            sign = g.wrap("whole", g.linear([(2, b)], -1))
            merged = g.node(f.op, g.mul(sign, g.wrap("whole", f.args[0])))
            return g.linear([(1, terms), *parts[f], *parts[mirror], (weight, merged)])
    return terms
