"""Evaluating the stable graph on balls, in doubles or in decimals.

Rows are always computed in doubles first. With decimals, those that lost digits, or all of them,
are then computed again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..data.source import MERGES, merge
from .arithmetic import DOUBLES, DecimalArithmetic, DoubleArithmetic, Numbers
from .balls import Ball, BallArithmetic, Factor, FunctionRule, Mask, is_any, is_nan, select
from .budget import spend_work
from .emit import compile_integral
from .functions import ARRAY_FUNCTIONS, FUNCTIONS, VETOES, Trait, build_stencil, implementation
from .graph import REDUCTIONS, WRAPPERS, Graph, Node, get_rank, walk
from .integrals import INTEGRAL_ERROR, INTEGRALS
from .node_facts import NodeFacts, is_exact_scale
from .passes import Pass
from .program import compute_depths

type Values = dict[Node, Any]  # a ball, or a tuple of them for a "stack" or a "vector"
type Perturb = Callable[[Node, Numbers], Numbers]  # from an input and its exact values

LOSSY_ROW_ERROR = 1e-13  # relative to the row's term and the mean term
PROBED_ROW_COUNT = 16
NODE_WORK = 30  # of interpreting a node, in the units of `budget.py`
MIN_PARTITIONED_ROWS = 2000
MAX_PARTITION_COUNT = 12


class Precision(NamedTuple):
    """How to evaluate. With 0 `digits`, in doubles."""

    digits: int = 0
    all_rows: bool = False
    all_fixed_rows: bool = False  # the same, in the passes that are free of the parameters
    lossy_error: float = LOSSY_ROW_ERROR
    perturb: Perturb | None = None
    perturbed_roles: tuple[str, ...] = ()


class Evaluation(NamedTuple):
    balls: list[Ball]  # in doubles
    has_met_pole: bool


class NodeEvaluator:
    """Computes a node from its arguments. What it works out about a node, it keeps."""

    def __init__(self, graph: Graph, facts: NodeFacts, nodes: Sequence[Node]) -> None:
        self._facts = facts
        self._is_integer = {n: facts.is_integer(n) for n in nodes if n.op in ("add", "mul")}
        self._integrators = {n: compile_integral(graph, n) for n in nodes if n.op in INTEGRALS}
        self._cache: dict[tuple[Node, int], Any] = {}

    def evaluate(self, node: Node, values: Values, arithmetic: BallArithmetic) -> Any:
        op, numbers = node.op, arithmetic.numbers
        if op in WRAPPERS:
            return values[node.args[0]]
        if op in ("stack", "vector"):
            return tuple(values[arg] for arg in node.args)
        if op == "dot":
            pairs = zip(*(values[arg] for arg in node.args), strict=True)
            products = (
                arithmetic.multiply([Factor(b, 1), Factor(z, 1)], lambda: [[], []])
                for z, b in pairs
            )
            return arithmetic.add([(1, True, product) for product in products])
        if numbers.digits and op in (*INTEGRALS, *ARRAY_FUNCTIONS):
            return self._evaluate_in_doubles(node, values, arithmetic)
        if op in ("ranked", "inverse"):
            return implementation(node, False)(*(values[arg].value for arg in node.args))
        if op in ARRAY_FUNCTIONS:
            operands = (a.value if isinstance(a := values[arg], Ball) else a for arg in node.args)
            return arithmetic.create_rounded(
                numbers.from_doubles(implementation(node, False)(*operands))
            )
        if (plan := self._cache.get((node, numbers.digits))) is None:
            plan = self._cache[node, numbers.digits] = self._prepare(node, arithmetic)
        if op in ("number", "constant"):
            return plan
        if numbers.digits:
            sizes = (np.size(values[arg].value) for arg in node.args)
            spend_work(NODE_WORK + sum(sizes), numbers.digits)
        if op == "add":
            terms = [(w, exact, t if type(t) is Ball else values[t]) for w, exact, t in plan]
            return arithmetic.add(terms, self._is_integer[node])
        if op == "mul":
            factors = [Factor(values[base], power) for base, power in plan]
            return arithmetic.multiply(
                factors, partial(self._find_rivals, plan), self._is_integer[node]
            )
        args = [values[arg] for arg in node.args]
        if op == "arbitrary":
            return arithmetic.create(args[0].value) if args[0].is_regular else args[0]
        if op in VETOES:
            # A margin has its own slack for rounding.
            is_open = arithmetic.get_states(args[0]).indeterminate
            error = select(is_open, numbers.inf, numbers.zero)
            return arithmetic.create(plan.compute(args[0].value)[0], error)
        return arithmetic.apply(op, plan, args)

    def _evaluate_in_doubles(self, node: Node, values: Values, arithmetic: BallArithmetic) -> Any:
        rounded = {arg: round_to_doubles(values[arg]) for arg in node.args}
        result = self.evaluate(node, rounded, BallArithmetic(DOUBLES))
        return widen_to_decimals(result, arithmetic) if isinstance(result, Ball) else result

    def _prepare(self, node: Node, arithmetic: BallArithmetic) -> Any:
        numbers = arithmetic.numbers
        if node.op == "constant":
            return arithmetic.create_rounded(numbers.from_sympy(node.extra))
        if node.op == "number":
            return _create_number(node.extra, arithmetic)
        # What all rows share comes first, so that it is combined before it meets an array.
        if node.op == "add":
            terms: list[tuple[Any, bool, Any]] = [
                (numbers.from_fraction(Fraction(weight)), is_exact_scale(weight), term)
                for weight, term in sorted(node.terms(), key=lambda t: (t[1].columns > 0, -t[0]))
            ]
            if node.constant:
                terms.insert(0, (1, True, _create_number(Fraction(node.constant), arithmetic)))
            # Negating a decimal rounds it, so x − θ must be one subtraction.
            return sorted(terms, key=lambda term: -term[0]) if len(terms) == 2 else terms
        if node.op == "mul":
            return sorted(node.factors(), key=lambda factor: factor[0].columns > 0)
        return self._define_rule(node, numbers)

    def _define_rule(self, node: Node, numbers: DoubleArithmetic) -> FunctionRule:
        def never_fail(function: Callable[..., Any]) -> Callable[..., tuple[Numbers, Mask]]:
            return lambda *args: (numbers.from_doubles(function(*args)), np.False_)

        if node.op in INTEGRALS:
            is_logarithm = node.op == "integral" and len(node.extra) == 1
            traits = Trait.LOGARITHMIC | Trait.ABSOLUTE_ERROR if is_logarithm else Trait.NONE
            return FunctionRule(never_fail(self._integrators[node]), traits, INTEGRAL_ERROR, False)
        function = FUNCTIONS[node.extra[0] if node.op == "slope" else node.op]
        traits = Trait.NONE if node.op == "slope" else function.traits
        if isinstance(numbers, DecimalArithmetic):
            compute = lambda *args: numbers.call(node.op, node.extra, args)  # noqa: E731
            return FunctionRule(compute, traits, 4, node.op != "slope")
        compute = never_fail(implementation(node, False))
        if node.op != "slope":
            return FunctionRule(compute, traits, int(function.error))
        return FunctionRule(compute, traits, 2, False, build_stencil(*node.extra).bound_error)

    def _find_rivals(self, factors: Sequence[tuple[Node, int]]) -> list[list[int]]:
        inputs = [self._facts.get_inputs(base) for base, _ in factors]
        return [
            []
            if self._facts.is_indicator(base)
            else [j for j, others in enumerate(inputs) if j != i and others & inputs[i]]
            for i, (base, _) in enumerate(factors)
        ]


def _create_number(value: Fraction, arithmetic: BallArithmetic) -> Ball:
    number = arithmetic.numbers.from_fraction(value)
    if not arithmetic.numbers.are_finite(number):
        return arithmetic.create(number, arithmetic.numbers.one)
    return Ball(number) if Fraction(number) == value else arithmetic.create_rounded(number)


def round_to_doubles(ball: Any) -> Any:
    if not isinstance(ball, Ball):
        return ball
    value, error = (np.asarray(part, float)[()] for part in (ball.value, ball.error))
    is_rounded = np.not_equal(np.frompyfunc(Decimal, 1, 1)(value), ball.value) & ~is_nan(value)
    error = select(np.not_equal(ball.error, 0), error + DOUBLES.tiny, error)
    is_known = np.less(ball.error, Decimal("Infinity"))
    # An overflow whose sign and size are certain.
    is_large = np.isinf(value) & is_known & np.greater(ball.magnitude, 2 * ball.error)
    error = select(is_rounded, error + DOUBLES.eps * np.abs(value) + DOUBLES.tiny, error)
    error = select(is_large & np.not_equal(error, 0), DOUBLES.one, error)
    return BallArithmetic(DOUBLES).create(value, error)


def widen_to_decimals(ball: Ball, arithmetic: BallArithmetic) -> Ball:
    """What overflowed as a double is indeterminate as a decimal, whose range is larger."""
    overflowed = BallArithmetic(DOUBLES).get_states(ball).overflowed
    parts = ball.value, select(overflowed, np.inf, ball.error)
    return arithmetic.create(*map(arithmetic.numbers.from_doubles, parts))


class RowPass:
    """Reductions that one pass over the rows gives."""

    def __init__(self, graph: Graph, facts: NodeFacts, reductions: Sequence[Node]) -> None:
        self.reductions, self._stacks, self._terms = reductions, [], []
        for node in reductions:
            factors = node.args[0].factors()
            stacks = [base for base, k in factors if base.op == "stack" for _ in range(k)]
            rest = graph.product(f for f in factors if f[0].op != "stack")
            self._stacks.append(sorted(stacks, key=get_rank))
            self._terms.append(rest if stacks else node.args[0])
        self.scalars: list[Node] = []
        self.nodes: list[Node] = []
        roots = [*self._terms, *(stack for stacks in self._stacks for stack in stacks)]
        for node in walk(roots, lambda n: not is_on_rows(n)):
            (self.nodes if is_on_rows(node) else self.scalars).append(node)
        self._evaluator = NodeEvaluator(graph, facts, self.nodes)
        self._roots = roots
        # A gate is a factor that is 0 or 1 in each row, whatever the parameters.
        self._gates_of = {
            node: [
                b
                for b, k in node.factors()
                if k > 0 and b.columns and not b.params and facts.is_binary(b)
            ]
            for node in self.nodes
            if node.op == "mul" and node.params
        }
        self._gates = list(dict.fromkeys(g for gates in self._gates_of.values() for g in gates))
        self._gate_nodes = [
            n for n in walk(self._gates, lambda n: not is_on_rows(n)) if is_on_rows(n)
        ]
        self._real_columns = [
            n.extra for n in self.nodes if n.op == "column" and not facts.is_integer(n)
        ]
        self._schedules: dict[frozenset[Node], list[tuple[Node, bool, list[Node]]]] = {}
        kinds = [
            "arrays" if stacks else node.op
            for node, stacks in zip(reductions, self._stacks, strict=True)
        ]
        self.merges = tuple(k for kind in kinds for k in (kind, kind))
        self.trip = Pass(_keep_columns, self._accumulate, self.merges)

    def _accumulate(self, columns: Sequence[Any], weights: Any, *scalars: Any) -> tuple[Any, ...]:
        arithmetic = BallArithmetic(DOUBLES)
        balls = map(arithmetic.create, scalars[::2], scalars[1::2], strict=True)
        shared, results = dict(zip(self.scalars, balls, strict=True)), []
        for rows in self._partition(columns, weights, shared, arithmetic):
            own_weights = weights[..., rows]
            own_columns = [column[..., rows] for column in columns]
            values = self._evaluate_rows(own_columns, own_weights, shared, arithmetic)
            pairs = (
                self._reduce(i, values, own_weights, arithmetic) for i in range(len(self._terms))
            )
            results.append(tuple(part for pair in pairs for part in pair))
        if "rows" in self.merges:
            return results[0]
        # A term whose gate is closed is one number for all groups.
        shape = np.broadcast_shapes(*map(np.shape, (weights, *columns, *scalars)))[:-1]
        zeros = np.zeros(shape)[()]
        return merge(self.merges, [tuple(part + zeros for part in parts) for parts in results])

    def _partition(
        self, columns: Sequence[Any], weights: Any, shared: Values, arithmetic: BallArithmetic
    ) -> list[Any]:
        """Rows that pass the same gates, and that have a 0 or an ∞ or have none.

        Then a branch is computed only where it is taken, and most rows have only finite values.
        """
        is_long = weights.shape[-1] >= MIN_PARTITIONED_ROWS
        if (
            "rows" in self.merges
            or any(c.ndim > 1 for c in columns)
            or not (self._gates or is_long)
        ):
            return [slice(None)]
        values = self._evaluate_gates(columns, weights, shared, arithmetic)
        flags = [np.equal(values[gate].value, 0) for gate in self._gates[:MAX_PARTITION_COUNT]]
        if is_long:
            flags += [
                (columns[j] == 0) | np.isinf(columns[j])
                for j in self._real_columns[:MAX_PARTITION_COUNT]
            ]
        if any(flag.ndim > 1 for flag in flags):
            return [slice(None)]
        codes = sum(
            (flag * (1 << i) for i, flag in enumerate(flags)), np.zeros(weights.shape[-1], int)
        )
        distinct = np.unique(codes)
        if not 1 < len(distinct) <= MAX_PARTITION_COUNT:
            return [slice(None)]
        return [np.flatnonzero(codes == code) for code in distinct]

    def _evaluate_node(
        self,
        node: Node,
        columns: Sequence[Any],
        weights: Any,
        values: Values,
        arithmetic: BallArithmetic,
    ) -> Any:
        if node.op == "column":
            return arithmetic.create(columns[node.extra])
        return (
            Ball(weights)
            if node.op == "weight"
            else self._evaluator.evaluate(node, values, arithmetic)
        )

    def _evaluate_gates(
        self, columns: Sequence[Any], weights: Any, shared: Values, arithmetic: BallArithmetic
    ) -> Values:
        values = dict(shared)
        for node in self._gate_nodes:
            values[node] = self._evaluate_node(node, columns, weights, values, arithmetic)
        return values

    def _get_schedule(self, closed: frozenset[Node]) -> list[tuple[Node, bool, list[Node]]]:
        """With these gates at 0: each node that is needed, whether it is 0, and its last uses."""
        if closed not in self._schedules:
            zeros = {node for node, gates in self._gates_of.items() if not closed.isdisjoint(gates)}
            known = {*self._gate_nodes, *self.scalars}
            nodes = [
                n for n in walk(self._roots, lambda n: n in zeros or n in known) if n not in known
            ]
            last_users = {arg: node for node in nodes if node not in zeros for arg in node.args}
            released: dict[Node, list[Node]] = {node: [] for node in nodes}
            for arg in last_users.keys() - set(self._roots):
                released[last_users[arg]].append(arg)
            self._schedules[closed] = [(node, node in zeros, released[node]) for node in nodes]
        return self._schedules[closed]

    def _evaluate_rows(
        self, columns: Sequence[Any], weights: Any, shared: Values, arithmetic: BallArithmetic
    ) -> Values:
        values = self._evaluate_gates(columns, weights, shared, arithmetic)
        closed = (
            g
            for g in self._gates
            if values[g].is_exact and not is_any(np.not_equal(values[g].value, 0))
        )
        for node, is_zero, released in self._get_schedule(frozenset(closed)):
            if is_zero:
                values[node] = Ball(arithmetic.numbers.zero)
            else:
                values[node] = self._evaluate_node(node, columns, weights, values, arithmetic)
            for arg in released:
                del values[arg]
        return values

    def _reduce(
        self, index: int, values: Values, weights: Any, arithmetic: BallArithmetic
    ) -> tuple[Any, Any]:
        """Two numbers that a source can merge across blocks, and `read_result` makes a ball of."""
        op, ball, n = self.reductions[index].op, values[self._terms[index]], arithmetic.numbers
        if op == "rows":
            is_array = (
                is_on_rows(self._terms[index]) and np.shape(ball.value)[-1:] == weights.shape[-1:]
            )
            value = ball.value if is_array else ball.value * np.ones(weights.shape[-1])
            return value, np.broadcast_to(ball.error, value.shape)
        if op != "total":
            side, pick = (-1, np.min) if op == "lowest" else (1, np.max)
            value = ball.value + np.zeros(weights.shape[-1])
            bound = value + side * ball.error
            if not ball.is_regular:
                bound = select(~np.isfinite(bound), -side * np.inf, bound)
                bound = select(arithmetic.get_states(ball).indeterminate, side * np.inf, bound)
            return pick(value, -1), pick(bound, -1)
        value, error = ball.value, ball.error + 2 * n.eps * ball.magnitude
        if not ball.is_regular:
            error = select(~np.less(ball.magnitude, n.inf), ball.error, error)
            is_absent = np.equal(weights, 0)
            value, error = select(is_absent, n.zero, value), select(is_absent, n.zero, error)
        value, error = value * weights, error * weights
        if not self._stacks[index]:
            return value.sum(-1), np.broadcast_to(error, value.shape).sum(-1)
        matrices = [
            np.array([np.broadcast_to(z.value, value.shape) for z in values[stack]])
            for stack in self._stacks[index]
        ]
        if len(matrices) == 1:
            return matrices[0].dot(value), abs(matrices[0]).dot(error)
        return (matrices[0] * value).dot(matrices[1].T), (abs(matrices[0]) * error).dot(
            abs(matrices[1]).T
        )

    def read_result(self, index: int, value: Any, error: Any, arithmetic: BallArithmetic) -> Ball:
        n = arithmetic.numbers
        if self.reductions[index].op == "rows":
            return Ball(value, error, is_regular=False)  # they are only sorted or returned
        if self.reductions[index].op in ("lowest", "highest"):
            side = -1 if self.reductions[index].op == "lowest" else 1
            is_open, distance = error == side * np.inf, np.abs(error - value)
            error = select(is_open, np.inf, select(~np.isfinite(distance), 0.0, distance))
        elif not (n.are_finite(value) and n.are_finite(error)):
            is_known = np.less(error, n.inf)
            error = select(is_nan(value) & is_known, n.zero, select(~is_known, n.inf, error))
        return arithmetic.create(value, error)

    def run(
        self, source: Any, values: Values, arithmetic: BallArithmetic, precision: Precision
    ) -> list[Ball]:
        if precision.digits:
            return self._run_precisely(source, values, arithmetic, precision)
        scalars = tuple(part for n in self.scalars for part in (values[n].value, values[n].error))
        parts = source.reduce(self.trip, (), scalars)
        pairs = enumerate(zip(parts[::2], parts[1::2], strict=True))
        return [
            self.read_result(i, np.float64(v), np.float64(e), arithmetic) for i, (v, e) in pairs
        ]

    def _run_precisely(
        self, source: Any, values: Values, arithmetic: BallArithmetic, precision: Precision
    ) -> list[Ball]:
        scalars = {
            node: _add_row_axis(values[node], arithmetic) if source.grouped else values[node]
            for node in self.scalars
        }
        rounded = {node: round_to_doubles(ball) for node, ball in scalars.items()}
        blocks = [
            self._refine_block(columns, weights, scalars, rounded, arithmetic, precision)
            for piece, _ in source.pieces()
            for columns, weights in piece.blocks()
        ]
        results, doubles = [], BallArithmetic(DOUBLES)
        for index, node in enumerate(self.reductions):
            values_and_errors = zip(*(block[index] for block in blocks), strict=True)
            value, error = map(sum if node.op == "total" else MERGES[node.op], values_and_errors)
            ball = self.read_result(
                index, value, error, arithmetic if node.op == "total" else doubles
            )
            is_extreme = node.op in ("lowest", "highest")
            results.append(widen_to_decimals(ball, arithmetic) if is_extreme else ball)
        return results

    def _refine_block(
        self,
        columns: Sequence[Any],
        weights: Any,
        scalars: Values,
        rounded: Values,
        arithmetic: BallArithmetic,
        precision: Precision,
    ) -> list[tuple[Any, Any]]:
        """As `_accumulate`, with the totals in decimals."""
        doubles, n = BallArithmetic(DOUBLES), arithmetic.numbers
        coarse = self._evaluate_rows(columns, weights, rounded, doubles)
        arrays = [weights, *columns, *(ball.value for ball in rounded.values())]
        shape = np.broadcast_shapes(*map(np.shape, arrays))
        all_rows = precision.all_rows or (
            precision.all_fixed_rows and not self.reductions[0].params
        )
        is_open, mask = np.zeros(shape, bool), np.full(shape, all_rows)
        for node, term in zip(self.reductions, self._terms, strict=True):
            ball = coarse[term]
            sizes = np.broadcast_to(np.nan_to_num(ball.magnitude, posinf=0.0), shape)
            typical = sizes.mean(-1, keepdims=True) if node.op == "total" else 0.0
            is_open |= doubles.get_states(ball).indeterminate
            mask |= ball.error > precision.lossy_error * (sizes + typical)

        def compute(rows: Mask) -> Values:
            def gather(array: Any) -> Any:
                return np.broadcast_to(array, shape)[rows] if np.ndim(array) else array

            exact = [n.from_doubles(gather(column)) for column in columns]
            for node in self.nodes:
                if (
                    node.op == "column"
                    and precision.perturb
                    and node.op in precision.perturbed_roles
                ):
                    moved = precision.perturb(node, exact[node.extra])
                    exact[node.extra] = select(is_open[rows], moved, exact[node.extra])
            own = {
                node: arithmetic.create(gather(ball.value), gather(ball.error))
                if np.ndim(ball.value) or np.ndim(ball.error)
                else ball
                for node, ball in scalars.items()
            }
            return self._evaluate_rows(exact, n.from_doubles(gather(weights)), own, arithmetic)

        if np.count_nonzero(is_open) > 4 * PROBED_ROW_COUNT:
            # If a few rows stay indeterminate at a pole, the others need a limit too.
            sample = np.zeros(shape, bool)
            sample.flat[np.flatnonzero(is_open)[:PROBED_ROW_COUNT]] = True
            probed = compute(sample)
            states = arithmetic.combine_states([probed[term] for term in self._terms])
            if arithmetic.has_met_pole and np.all(states.indeterminate):
                mask[...] = False
        mask |= 2 * np.count_nonzero(mask) > mask.size  # the rest may spare a second pass
        fine = compute(mask) if mask.any() else None
        results = []
        for index, (node, term) in enumerate(zip(self.reductions, self._terms, strict=True)):
            if node.op == "total":
                results.append(self._add_up(index, coarse, fine, mask, weights, arithmetic))
                continue
            ball = coarse[term]
            if fine and term.op != "weight":
                value, error = (
                    np.array(np.broadcast_to(a, shape), float) for a in (ball.value, ball.error)
                )
                refined = round_to_doubles(fine[term])
                value[mask], error[mask] = refined.value, refined.error
                ball = doubles.create(value, error)
            results.append(self._reduce(index, {term: ball}, weights, doubles))
        return results

    def _add_up(
        self,
        index: int,
        coarse: Values,
        fine: Values | None,
        mask: Mask,
        weights: Any,
        arithmetic: BallArithmetic,
    ) -> tuple[Any, Any]:
        """The rows in `mask` come from `fine`, and the others from `coarse`."""
        term, doubles = self._terms[index], BallArithmetic(DOUBLES)
        others = dict(coarse)
        others[term] = doubles.create(
            *(np.where(mask, 0.0, a) for a in (coarse[term].value, coarse[term].error))
        )
        rest = self.read_result(index, *self._reduce(index, others, weights, doubles), doubles)
        # A term that overflows with a certain sign makes the sum do so too.
        value, error = map(
            arithmetic.numbers.from_doubles, (rest.value, rest.error + 0 * np.isnan(rest.value))
        )
        if fine is None:
            return value, error
        exact_weights = arithmetic.numbers.from_doubles(np.broadcast_to(weights, mask.shape)[mask])
        if mask.ndim == 1:
            extra = self._reduce(index, fine, exact_weights, arithmetic)
            return value + extra[0], error + extra[1]
        # Each row is a sum of its own, and is then added to its group's.
        ball = _add_row_axis(fine[term], arithmetic)
        extra = self._reduce(index, {term: ball}, exact_weights[:, None], arithmetic)
        for total, part in zip((value, error), extra, strict=True):
            np.add.at(total, mask.nonzero()[0], part)
        return value, error


def _keep_columns(columns: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(columns)


def _add_row_axis(ball: Ball, arithmetic: BallArithmetic) -> Ball:
    if not np.ndim(ball.value) and not np.ndim(ball.error):
        return ball
    value, error = np.broadcast_arrays(ball.value, np.asarray(ball.error, object))
    return arithmetic.create(value[..., None], error[..., None])


def is_on_rows(node: Node) -> bool:
    return bool(node.columns) or node.op in ("weight", "vector", "stack")


class Interpreter:
    def __init__(self, graph: Graph, facts: NodeFacts, outputs: Sequence[Node]) -> None:
        self._outputs = outputs
        nodes = list(walk(outputs))
        self.passes: list[RowPass] = []
        # Scalar nodes and passes in order: first those that are free of the parameters.
        self._steps: tuple[list[Node | RowPass], list[Node | RowPass]] = ([], [])
        done: set[Node] = set()
        for steps, has_params in zip(self._steps, (False, True), strict=True):
            own = [node for node in nodes if bool(node.params) == has_params]
            reductions = [node for node in own if node.op in REDUCTIONS]
            get_depth = compute_depths(reductions).__getitem__
            for _, group in groupby(sorted(reductions, key=get_depth), get_depth):
                self.passes.append(row_pass := RowPass(graph, facts, list(group)))
                steps += [*_list_pending(row_pass.scalars, done), row_pass]
                done.update(row_pass.reductions)
            scalars = [node for node in own if not is_on_rows(node)]
            steps += _list_pending(scalars, done)
        scalars = [step for steps in self._steps for step in steps if isinstance(step, Node)]
        self.scalar_count = len(scalars)
        self._evaluator = NodeEvaluator(graph, facts, scalars)

    def evaluate(
        self, source: Any, point: Mapping[Node, Any], precision: Precision, cache: dict[Any, Any]
    ) -> Evaluation:
        """`cache` keeps what is free of the parameters, for one source."""
        numbers = DecimalArithmetic(precision.digits) if precision.digits else DOUBLES
        arithmetic = BallArithmetic(numbers)
        with np.errstate(all="ignore"), numbers.activate():
            if precision in cache:
                values, arithmetic.has_met_pole = cache[precision]
            else:
                values = {}
                self._run(self._steps[0], source, point, values, arithmetic, precision)
                if not precision.perturb:
                    cache[precision] = values, arithmetic.has_met_pole
            values = dict(values)
            self._run(self._steps[1], source, point, values, arithmetic, precision)
            balls = [
                round_to_doubles(values[n]) if precision.digits and n.op != "rows" else values[n]
                for n in self._outputs
            ]
        return Evaluation(balls, arithmetic.has_met_pole)

    def _run(
        self,
        steps: Sequence[Node | RowPass],
        source: Any,
        point: Mapping[Node, Any],
        values: Values,
        arithmetic: BallArithmetic,
        precision: Precision,
    ) -> None:
        for step in steps:
            if isinstance(step, RowPass):
                balls = step.run(source, values, arithmetic, precision)
                values.update(zip(step.reductions, balls, strict=True))
            elif step.op in ("param", "known"):
                given = point[step] if step.op == "param" else source.known[step.extra]
                value = arithmetic.numbers.from_doubles(given)
                if precision.perturb and step.op in precision.perturbed_roles:
                    value = precision.perturb(step, value)
                values[step] = arithmetic.create(value)
            elif step.op == "size":
                values[step] = _compute_size(source, arithmetic)
            else:
                values[step] = self._evaluator.evaluate(step, values, arithmetic)


def _list_pending(roots: Sequence[Node], done: set[Node]) -> Iterator[Node]:
    """The nodes that `roots` need and that are not `done`, which they then are."""
    for node in list(walk(roots, done.__contains__)):
        if node not in done:
            done.add(node)
            yield node


def _compute_size(source: Any, arithmetic: BallArithmetic) -> Ball:
    numbers = arithmetic.numbers
    if not source.weighted:
        return Ball(numbers.from_doubles(source.size))
    if not numbers.digits:
        return arithmetic.create_rounded(numbers.from_doubles(source.size))
    weights = (w for piece, _ in source.pieces() for _, w in piece.blocks())
    return arithmetic.create_rounded(sum(numbers.from_doubles(w).sum(-1) for w in weights))
