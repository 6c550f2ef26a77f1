"""Scheduling a graph: what is free of θ once for a source, the rest at each point."""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from .arrays import Blocks
from .emit import Code, Style
from .functions import is_slow
from .graph import REDUCTIONS, Graph, Node, walk
from .passes import emit_pass
from .runtime import define, indented, listed

Evaluate = Callable[[Any], Any]  # from a point to the outputs
Bind = Callable[[Any], Evaluate]  # from a source

ALL_ROWS, PILOT = -1, -2


class InvalidRows(Exception):
    """Some row fails the model's check. Finding which is left to the caller."""


class Rescue(NamedTuple):
    """What to use if a program can't be bound, and at points where it gives no finite number."""

    anywhere: Bind
    at_points: Bind
    review: Callable[..., Any]  # (source, point, outputs, guard) -> the outputs, if they will do


def program(
    graph: Graph,
    style: Style,
    outputs: Sequence[Node],
    params: Sequence[Node],
    counts: int,
    check: Callable[[Collection[Node]], Node] | None = None,
    also: Sequence[Node] = (),
    rescue: Rescue | None = None,
    guard: Sequence[Node] = (),
) -> Bind:
    """A function that takes a source, and gives one from a point to a tuple of outputs.

    `counts` is the mask of the columns that hold integers, and so can be tabulated. `check` gives
    a node that is 0 on valid data, from the statistics that are needed anyway. Those in `also` are
    gathered for a later program. The outputs count only where the first node of `guard` is at most
    1; with no `rescue`, all its nodes follow them.
    """
    schedule = _Schedule(graph, style, counts)
    constants: dict[Node, str] = {}

    def at_point(node: Node) -> str | None:
        if node.op == "param":
            return f"p{node.extra}"
        return None if node.params else constants.setdefault(node, f"c{node.id}")

    def once(node: Node) -> str | None:
        if node.op == "known":
            return f"source.known[{node.extra}]"
        return "source.size" if node.op == "size" else None

    def statistics(roots: Sequence[Node]) -> list[Node]:
        return [n for n in walk(roots) if n.op in REDUCTIONS and not n.params]

    moving = [n for n in walk([*outputs, *guard]) if n.op in REDUCTIONS and n.params]
    body, returned = schedule.body(at_point, moving, [*outputs, *guard])
    returned, bounds = returned[: len(outputs)], returned[len(outputs) :]
    body.insert(0, f"({listed(f'p{p.extra}' for p in params)}) = point")
    results = f"({listed(returned if rescue else returned + bounds)})"
    if isinstance(outputs, Blocks):
        schedule.names["in_order"] = outputs.order
        results = f"in_order(({listed(outputs.flattened(returned))}))"

    roots, names = list(constants), list(constants.values())
    if check:
        roots, names = [*roots, check(statistics([*roots, *also]))], [*names, "check"]
    setup, values = schedule.body(once, statistics([*roots, *also]), roots)
    setup.append(f"({listed(names)}) = ({listed(values)})")
    if rescue:
        failed = "except (ArithmeticError, ValueError):"
        setup = [
            "rescued = None",
            "try:",
            *indented(setup),
            f"{failed} return rescue.anywhere(source)",
        ]
        accept = ["return outputs"]
        if guard:
            accept = [
                f"if {bounds[0]} <= 1.0: return outputs",
                f"if outputs := rescue.review(source, point, outputs, ({listed(bounds)})):",
                "    return outputs",
            ]
        body = [*body, f"outputs = {results}", "if isfinite(sum(outputs)):", *indented(accept)]
        body = ["nonlocal rescued", "try:", *indented(body), f"{failed} pass"]
        body.append("rescued = rescued or rescue.at_points(source)")
        results = "rescued(point)"
    if check:
        # The fast check may fail on 0·∞ in a branch that is not taken, so the rescue repeats it.
        on_failure = "return rescue.anywhere(source)" if rescue else "raise InvalidRows"
        setup.append(f"if check != 0: {on_failure}")
    lines = [*setup, "def evaluate(point):", *indented([*body, f"return {results}"])]
    runtime = {"rescue": rescue, "isfinite": math.isfinite, "InvalidRows": InvalidRows}
    return define("source", [*lines, "return evaluate"], schedule.names | runtime)


class _Schedule:
    """Scalar statements, with each trip over the rows placed where its results are needed."""

    def __init__(self, graph: Graph, style: Style, counts: int) -> None:
        self._g, self._style, self._counts = graph, style, counts
        self.names: dict[str, Any] = {}

    def body(
        self,
        resolve: Callable[[Node], str | None],
        reductions: list[Node],
        results: Sequence[Node],
    ) -> tuple[list[str], list[str]]:
        """The statements, and what the results are called."""
        reduced: dict[Node, str] = {}
        implied = _uncentred(self._g, reductions)
        reductions = [node for node in reductions if node not in implied]

        def elsewhere(node: Node) -> str | None:
            return (
                code.name(implied[node]) if node in implied else reduced.get(node) or resolve(node)
            )

        code = Code(self._g, self._style, elsewhere)
        depth = compute_depths(reductions)
        places = {node: (depth[node], self._rows_of(node)) for node in reductions}
        for (_, rows), members in groupby(
            sorted(places, key=places.__getitem__), places.__getitem__
        ):
            group = list(members)
            style = self._style._replace(weighted=True) if rows >= 0 else self._style
            trip, fixed, moving = emit_pass(self._g, style, group)
            name = f"trip{group[0].id}"
            self.names[name] = trip
            source = {ALL_ROWS: "source", PILOT: "source.pilot()"}.get(
                rows, f"source.tally({rows})"
            )
            arguments = ", ".join(f"({listed(map(code.name, s))})" for s in (fixed, moving))
            code.named |= set(map(code.name, (*fixed, *moving)))
            reduced |= {node: f"r{node.id}" for node in group}
            targets = listed(reduced[node] for node in group)
            call = f"{source}.reduce({name}, {arguments})"
            if not group[0].params:
                # Statistics are kept with the source, so that no program reads the rows twice.
                keys = [node.id for node in group]
                kept = listed(f"source.kept[{key}]" for key in keys)
                at_hand = " and ".join(f"{key} in source.kept" for key in keys)
                targets, call = f"{targets} = {kept}", f"({kept}) if {at_hand} else {call}"
            code.lines.append((targets, call, ()))
        returned = list(map(code.name, results))
        statements = code.statements(returned)
        self.names |= code.functions
        return statements, returned

    def _rows_of(self, reduction: Node) -> int:
        """The column whose table of distinct values will do, or else which rows are needed."""
        if reduction.op == "centre":
            return PILOT
        mask = reduction.args[0].columns
        one_count = mask.bit_count() == 1 and mask & self._counts and reduction.op == "total"
        if one_count and any(is_slow(n) and n.columns for n in walk(reduction.args)):
            return mask.bit_length() - 1
        return ALL_ROWS


def _uncentred(g: Graph, reductions: Sequence[Node]) -> dict[Node, Node]:
    """Σt = Σ(t − c) + nc, so where the centred sum is needed anyway, the plain one is free."""
    implied = {}
    for centre in (node for node in reductions if node.op == "centre"):
        (term,) = centre.args
        centred = g.total(g.wrap("whole", g.subtract(term, centre)))
        if centred in reductions and g.total(term) in reductions:
            implied[g.total(term)] = g.add(centred, g.mul(g.size, centre))
    return implied


def compute_depths(roots: Sequence[Node]) -> dict[Node, int]:
    """How many trips over all rows each node waits for. Statistics are ready before any point."""
    depth: dict[Node, int] = {}
    at_point = any(root.params for root in roots)
    for node in walk(roots):
        trip = node.op in REDUCTIONS and node.op != "centre" and bool(node.params) == at_point
        depth[node] = max((depth[arg] for arg in node.args), default=0) + trip
    return depth


def trips(value: Node) -> int:
    """How many times the rows are read at each point."""
    return compute_depths([value])[value] if value.params else 0
