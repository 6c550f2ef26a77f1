"""Everything that is compiled for one model, each piece on first use."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.nodes import varies
from ..model.declaration import Declaration
from ..model.requirements import add_row_premises
from .accuracy import Accuracy, RelativeAccuracy
from .checks import row_check
from .emit import Style
from .graph import ExactGraph, Graph, Node
from .lower import Lowering
from .marks import MarkedFacts
from .node_facts import NodeFacts
from .program import Bind, Evaluate, InvalidRows, Rescue, program
from .rounding import RoundingBounds
from .stable import StableProgram

Build = Callable[[Lowering], list[Node]]

# Run-time numbers of symle's own, which follow the model's constants in `source.known`.
SETTINGS = tuple(sp.Dummy(f"setting{i}", positive=True) for i in range(32))


class Compiler:
    def __init__(self, model: Declaration) -> None:
        self.model, self.graph = model, Graph()
        self.lock = threading.RLock()
        roles = {
            "param": model.params,
            "column": model.columns,
            "known": model.constants + SETTINGS,
        }
        self.inputs = {
            symbol: self.graph.node(role, extra=i)
            for role, symbols in roles.items()
            for i, symbol in enumerate(symbols)
        }
        self.counts = sum(1 << i for i, column in enumerate(model.columns) if column.is_integer)
        premises = add_row_premises(model.facts, model.density)
        facts = MarkedFacts(premises.spans, premises.inequalities.items())
        spans = {node: facts.span(symbol) for symbol, node in self.inputs.items()}
        integers = {node for symbol, node in self.inputs.items() if symbol.is_integer}
        self.node_facts = NodeFacts(spans, integers)
        graphs = {False: self.graph, True: ExactGraph(self.graph)}
        # Across groups a predictor stays a sum of products; for one fit it is a matrix product.
        self.lowerings = {
            (careful, grouped): Lowering(
                graphs[careful], self.inputs, facts, self.node_facts, careful, not grouped
            )
            for careful in (False, True)
            for grouped in (False, True)
        }
        self.check = partial(row_check, model, self.lowerings[False, False])
        self.row_check = Routine(self, lambda lower: [row_check(model, lower)], [], checked=False)

    def expressions(
        self,
        exprs: Sequence[sp.Basic],
        params: Sequence[sp.Symbol] = (),
        accuracy: Accuracy | None = None,
    ) -> Routine:
        """Plain values. Those that vary by row come as whole columns, followed by the weights."""
        has_rows = any(map(varies, exprs))

        def build(lower: Lowering) -> list[Node]:
            g = lower.g
            if not has_rows:
                return [lower(expr) for expr in exprs]
            return [g.node("rows", node) for node in (*map(lower, exprs), g.node("weight"))]

        nodes = [self.inputs[p] for p in params]
        return Routine(self, build, nodes, checked=False, accuracy=accuracy or RelativeAccuracy())


class Routine:
    """A function of the parameters and the data, in every style that turns out to be needed."""

    def __init__(
        self,
        compiler: Compiler,
        build: Build,
        params: Sequence[Node],
        checked: bool = True,
        also: Routine | None = None,
        first: Routine | None = None,
        margins: Routine | None = None,
        accuracy: Accuracy | None = None,
        fallback: Routine | None = None,
    ) -> None:
        """Two cheaper routines show where no output matters, which spares the stable program.

        There, `first` (the first output alone) is not finite, or one of `margins` is negative.
        A `fallback` has the same outputs, and takes the place of the stable program.
        """
        self._first, self._margins, self._fallback = first, margins, fallback
        self._compiler, self._build, self._params = compiler, build, params
        self._checked, self._also, self._accuracy = checked, also, accuracy or Accuracy()
        self._programs: dict[Style, Bind] = {}
        self._guards: dict[bool, Sequence[Node]] = {False: (), True: ()}
        self._stable_programs: dict[bool, StableProgram] = {}
        self._outputs: dict[tuple[bool, bool], Sequence[Node]] = {}

    def outputs(self, careful: bool = False, grouped: bool = False) -> Sequence[Node]:
        c = self._compiler
        with c.lock:
            if (careful, grouped) not in self._outputs:
                outputs = self._build(c.lowerings[careful, grouped])
                if outputs and outputs[0].op != "rows" and not careful:
                    bounds = RoundingBounds(c.graph, c.node_facts, outputs[0])
                    self._guards[grouped] = self._accuracy.build_guard(bounds, outputs)
                self._outputs[careful, grouped] = outputs
            return self._outputs[careful, grouped]

    def _list_fast_nodes(self, grouped: bool) -> list[Node]:
        return [*self.outputs(False, grouped), *self._guards[grouped]]

    @np.errstate(all="ignore")
    def _review(
        self, source: Any, point: Sequence[Any], outputs: Sequence[float], guard: Sequence[float]
    ) -> tuple[float, ...] | None:
        if self._fallback:
            return None
        values, bounds, columns = (
            np.array(part, float)[:, None] for part in (outputs, guard, point)
        )
        is_accepted = self._accuracy.review(values, bounds, list(columns), source)
        return tuple(values[:, 0].tolist()) if is_accepted[0] else None

    def _program(self, source: Any) -> Bind:
        c, style = self._compiler, Style(source.grouped, source.weighted)
        with c.lock:
            if style not in self._programs:
                self._programs[style] = program(
                    c.graph,
                    style,
                    self.outputs(False, source.grouped),
                    self._params,
                    c.counts,
                    c.check if self._checked and not source.grouped else None,
                    self._also._list_fast_nodes(source.grouped) if self._also else (),
                    None
                    if source.grouped
                    else Rescue(self._bind_unchecked, self._if_inside, self._review),
                    self._guards[source.grouped],
                )
            return self._programs[style]

    def carefully(self, source: Any) -> Evaluate:
        """The stable program. It does not check the rows."""
        if self._fallback:
            return self._fallback.carefully(source)
        c, grouped = self._compiler, source.grouped
        with c.lock:
            if grouped not in self._stable_programs:
                graph, outputs = c.lowerings[True, grouped].g, self.outputs(True, grouped)
                self._stable_programs[grouped] = StableProgram(
                    graph, c.node_facts, outputs, self._params, self._accuracy
                )
        return self._stable_programs[grouped].bind(source)

    def bind(self, source: Any) -> Evaluate:
        """The fast program, and the stable one wherever that gives no finite number."""
        if source.grouped:
            return self._bind_groups(source)
        fast = self._programs.get((False, source.weighted))  # type: ignore[call-overload]
        return (fast or self._program(source))(source)

    def approximately(self, source: Any) -> Evaluate:
        """For groups and outputs that vary by row: the fast program, with no bound on its error."""
        return self._program(source)(source)

    def _bind_unchecked(self, source: Any) -> Evaluate:
        """For a source on which the fast program failed before it had checked the rows."""
        if self._fallback:
            return self._fallback.bind(source)
        if self._checked and self._compiler.row_check.bind(source)(())[0] != 0:
            raise InvalidRows
        return self.carefully(source)

    def _if_inside(self, source: Any) -> Evaluate:
        if self._fallback:
            return self._fallback.bind(source)
        if self._margins is None:
            return self.carefully(source)
        k = len(self._params)
        margins, outside = self._margins.bind(source), (math.nan,) * (2 + k * (k + 3) // 2)
        careful = cache(partial(self.carefully, source))
        return lambda point: outside if min(margins(point)) < 0 else careful()(point)

    def _bind_groups(self, source: Any) -> Evaluate:
        quick, output_count = self._program(source)(source), len(self.outputs(False, True))

        def table(evaluate: Evaluate, point: Sequence[Any], groups: int) -> Any:
            outputs = evaluate(point)
            result = np.empty((len(outputs), groups))
            for row, values in zip(result, outputs, strict=True):
                row[:] = values
            return result

        def at(point: Sequence[Any]) -> Any:
            outputs = table(quick, point, len(point[0]) if len(point) else source.groups)
            outputs, guard = outputs[:output_count], outputs[output_count:]
            is_valid = np.isfinite(outputs.sum(0))
            if len(guard) and len(doubted := np.flatnonzero(is_valid & ~(guard[0] <= 1))):
                is_valid[doubted] = False
                if not self._fallback:
                    values, own_point = outputs[:, doubted], [x[doubted] for x in point]
                    is_valid[doubted] = self._accuracy.review(
                        values, guard[:, doubted], own_point, source.take(doubted)
                    )
                    outputs[:, doubted] = values
            failed = np.flatnonzero(~is_valid)
            if len(failed) and self._fallback:
                fallback = self._fallback.bind(source.take(failed))
                outputs[:, failed] = fallback([values[failed] for values in point])
                return outputs
            outputs[:, failed] = np.nan
            if len(failed) and self._margins:
                margins = self._margins.bind(source.take(failed))([v[failed] for v in point])
                failed = failed[~(margins < 0).any(0)]
            if len(failed) and self._first:
                alone = self._first.carefully(source.take(failed))
                outputs[0, failed] = alone([values[failed] for values in point])[0]
                failed = failed[np.isfinite(outputs[0, failed])]
            if len(failed):
                careful = self.carefully(source.take(failed))
                outputs[:, failed] = table(
                    careful, [values[failed] for values in point], len(failed)
                )
            return outputs

        return at
