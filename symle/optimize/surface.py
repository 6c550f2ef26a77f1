"""A log-likelihood with its ranges and constraints, compiled; and the same bound to data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import sympy as sp

from ..algebra.nodes import Indicator, Lowest, total, varies
from ..algebra.spans import ANY, NONNEGATIVE, POSITIVE, Span
from ..compile.accuracy import LikelihoodAccuracy
from ..compile.arrays import Blocks, separable_dots, sign_inside
from ..compile.compiler import Compiler, Routine
from ..compile.derivative import Derivative, score_and_information
from ..compile.graph import Node, walk
from ..compile.lower import Lowering
from ..compile.program import trips
from ..data.source import Source
from ..model.conditions import Margin
from .linear import diagonal
from .space import NONE, Point, Space

ROUNDING = 4e-16  # of a sum, relative to the sizes of its terms
SHORTCUT_TOLERANCE = 1e-12  # of ℓ, beyond which the rows are read instead


@dataclass(frozen=True)
class Goal:
    """What to maximise, and where."""

    log_likelihood: sp.Expr
    params: Sequence[sp.Symbol]
    edges: Sequence[Margin] = ()  # outside them the likelihood is zero
    gates: Sequence[sp.Basic] = ()  # likewise
    equalities: Sequence[sp.Expr] = ()
    inequalities: Sequence[Margin] = ()
    # The same function from statistics alone: quicker, but its terms may cancel.
    shortcut: Callable[[], sp.Expr | None] = lambda: None


class Surface:
    def __init__(self, compiler: Compiler, goal: Goal, bounded: bool = True) -> None:
        self.compiler, self.goal, self._is_for_search = compiler, goal, bounded
        model = compiler.model
        with compiler.lock:
            first = len(model.params)
            slacks = [
                compiler.graph.node("param", extra=first + i) for i in range(len(goal.inequalities))
            ]
        self.space = Space(
            [p.name for p in goal.params]
            + [str(model.for_user(m.value)) for m in goal.inequalities],
            [Span.of_set(model.ranges[p]) if bounded else ANY for p in goal.params]
            + [POSITIVE if m.strict else NONNEGATIVE for m in goal.inequalities],
            [compiler.inputs[p] for p in goal.params] + slacks,
        )
        self.constrained = bool(goal.equalities or goal.inequalities)
        self.constraints = Routine(compiler, self._constraints, self.space.nodes, checked=False)

    @cached_property
    def height(self) -> Routine:
        """ℓ alone."""
        return self._routines[0]

    @cached_property
    def derivatives(self) -> Routine:
        """ℓ, a bound on its rounding error, the score, and the information's upper triangle."""
        return self._routines[1]

    @cached_property
    def _routines(self) -> tuple[Routine, Routine]:
        compiler, goal, nodes = self.compiler, self.goal, self.space.nodes
        accuracy = LikelihoodAccuracy(nodes, self.space.bounded, self._is_for_search)
        room = Routine(compiler, self._room, nodes, checked=False) if goal.edges else None

        def build_value(lower: Lowering, shortcut: sp.Expr | None = None) -> list[Node]:
            value = (
                lower.log_likelihood(goal.log_likelihood) if shortcut is None else lower(shortcut)
            )
            return [self._add_vetoes(lower, value)]

        def build_all(lower: Lowering, shortcut: sp.Expr | None = None) -> list[Node]:
            return self._differentiate(lower, *build_value(lower, shortcut))

        height = Routine(compiler, build_value, nodes, accuracy=accuracy)
        derivatives = Routine(
            compiler, build_all, nodes, first=height, margins=room, accuracy=accuracy
        )
        with compiler.lock:
            value = compiler.lowerings[False, False].log_likelihood(goal.log_likelihood)
        if not trips(value) or (shortcut := goal.shortcut()) is None:
            return height, derivatives
        accuracy = replace(accuracy, value_tolerance=SHORTCUT_TOLERANCE)
        height, derivatives = (
            Routine(
                compiler,
                partial(build, shortcut=shortcut),
                nodes,
                accuracy=accuracy,
                fallback=fallback,
            )
            for build, fallback in ((build_value, height), (build_all, derivatives))
        )
        return height, derivatives

    def on(self, source: Source) -> Landscape:
        return Landscape(self, source)

    @cached_property
    def trips(self) -> int:
        """How many times the rows are read for each value."""
        return trips(self.height.outputs()[0])

    @cached_property
    def margins(self) -> list[Routine]:
        """For each edge, its least value over the rows."""
        return [
            self.compiler.expressions([Lowest(e.value)], self.goal.params) for e in self.goal.edges
        ]

    @cached_property
    def slacks(self) -> Routine:
        goal = self.goal
        return self.compiler.expressions([m.value for m in goal.inequalities], goal.params)

    def match_slacks(self, source: Source, x: Point) -> tuple[float, ...]:
        """x, with the slack of each inequality that it satisfies, so that projecting keeps it."""
        if not self.goal.inequalities:
            return tuple(x)
        k = len(self.goal.params)
        values = self.slacks.carefully(source)(x[:k])
        return (*x[:k], *(v if 0 < v < math.inf else s for v, s in zip(values, x[k:], strict=True)))

    def _add_vetoes(self, lower: Lowering, value: Node) -> Node:
        """ℓ, or NaN where it is undefined."""
        g, goal, vetoes = lower.g, self.goal, []
        # In quick code, a logarithm already turns a negative argument into NaN.
        logged = {n.args[0] for n in walk([value]) if n.op == "log"}
        logged |= {g.add(n.args[0], g.one) for n in walk([value]) if n.op == "log1p"}
        for margin in (lower(edge.value) for edge in goal.edges):
            if lower.careful or margin not in logged:
                vetoes.append(g.node("nonnegative", _least(lower, margin)))
        for gate in goal.gates:
            closed = total(Indicator(~gate)) if varies(gate) else Indicator(~gate)
            vetoes.append(g.node("nonnegative", lower(-closed)))
        return g.add(value, *vetoes)

    def _room(self, lower: Lowering) -> list[Node]:
        return [_least(lower, lower(edge.value)) for edge in self.goal.edges]

    def _differentiate(self, lower: Lowering, value: Node) -> list[Node]:
        g, space = lower.g, self.space
        noise = g.zero  # each program puts its own bound here
        by = dict(zip(space.nodes, space.derivatives(g), strict=True))
        unbounded = {
            node for node, bounded in zip(space.nodes, space.bounded, strict=True) if not bounded
        }
        if not (dots := separable_dots(value, unbounded)):
            return [value, noise, *score_and_information(g, value, list(by.values()))]
        vectors = [dot.args[1] for dot in dots]
        groups = [vector.args for vector in vectors]
        alone = [node for node in space.nodes if not any(node in group for group in groups)]
        derivatives = [Derivative(g, vector, g.one) for vector in vectors] + [by[n] for n in alone]
        places = [
            [space.nodes.index(node) for node in group]
            for group in (*groups, *zip(alone, strict=True))
        ]
        blocks = [sign_inside(g, node) for node in score_and_information(g, value, derivatives)]
        return Blocks([value, noise, *blocks], places)

    def _constraints(self, lower: Lowering) -> list[Node]:
        """For each constraint, a point laid out like the objective's."""
        g, goal = lower.g, self.goal
        slacks = self.space.nodes[len(goal.params) :]
        zeros = [lower(equality) for equality in goal.equalities]
        zeros += [
            g.subtract(lower(m.value), s) for m, s in zip(goal.inequalities, slacks, strict=True)
        ]
        by = self.space.derivatives(g)
        return [
            node
            for zero in zeros
            for node in (zero, _magnitude(lower, zero), *score_and_information(g, zero, by))
        ]


def _least(lower: Lowering, margin: Node) -> Node:
    """A margin's least value over the rows, with some slack for rounding."""
    g = lower.g
    rounded = g.linear(t for t in margin.terms() if t[1].params or not t[1].columns)
    return g.lowest(g.linear([(1, margin), (4 * ROUNDING, _magnitude(lower, rounded))]))


def _magnitude(lower: Lowering, node: Node) -> Node:
    """The sizes of a sum's terms, added up."""
    g = lower.g

    def size(term: Node) -> Node:
        # In the stable program, an indicator's zero must stay beside the branch that it cancels.
        parts = (term,) if lower.careful else g.split_fixed(term)
        return g.mul(*(g.node("Abs", part) for part in parts if part is not g.one))

    return g.linear(((abs(w), size(term)) for w, term in node.terms()), abs(node.constant))


class Remembered:
    """A function that keeps its last argument and result."""

    __slots__ = ("_function", "last")

    def __init__(self, function: Callable[[Point], Any]) -> None:
        self._function = function
        self.last: tuple[Point, Any] = (None, None)

    def __call__(self, x: Point) -> Any:
        last = self.last
        if x is not last[0] or type(x) is not tuple:
            last = self.last = x, self._function(x)
        return last[1]


class Landscape:
    """A surface on particular data: the objective that Newton climbs."""

    __slots__ = (
        "clear_of_bounds",
        "dimension",
        "evaluate",
        "grouped",
        "move",
        "size",
        "source",
        "surface",
    )

    def __init__(self, surface: Surface, source: Source) -> None:
        self.surface, self.source = surface, source
        self.evaluate: Any = surface.derivatives.bind(source)
        self.grouped, self.size = source.grouped, source.size
        space = surface.space
        self.dimension = space.dimension
        self.move: Any = space.move_groups if source.grouped else space.move
        self.clear_of_bounds: Any = space.clear_of_bounds

    def remembering(self) -> Landscape:
        """From now on, asking for the same point twice running reads the rows once."""
        self.evaluate = Remembered(self.evaluate)
        return self

    def beyond_precision(self, x: Point, point: Any, pinned: frozenset[int] = NONE) -> bool:
        """ℓ tells apart values of a parameter that are equal but for rounding."""
        return bool(self._finer_than(1e-15, x, point, pinned))

    def on_spike(self, x: Point, point: Any) -> bool:
        """At the top of a peak far narrower than the spacing of floats, which can only grow."""
        return any(
            point[2 + j] * point[2 + j] < self.size * abs(point[place])
            for j, place in self._finer_than(1e-19, x, point, NONE)
        )

    def _finer_than(
        self, share: float, x: Point, point: Any, pinned: frozenset[int]
    ) -> list[tuple[int, int]]:
        """The unbounded parameters in which ℓ feels such a change, and where their curvature is."""
        bounded = self.surface.space.bounded
        return [
            (j, place)
            for j, place in enumerate(diagonal(self.dimension))
            if not (bounded[j] or j in pinned)
            and abs(point[place]) * (share * x[j]) * (share * x[j]) > 1e-3 * self.size
        ]

    def take(self, groups: Any) -> Any:
        source = self.source.take(groups)  # type: ignore[attr-defined]
        return self if source is self.source else self.surface.on(source)
