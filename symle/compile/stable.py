"""The stable program: doubles with error bounds, then more digits, then a limit.

Each step runs only on the groups, or the rows, whose outputs the last one left too inexact.
"""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import MAX_PREC, Context, Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.groups import Groups
from .accuracy import MAX_STRICT_WORK, Accuracy, Table
from .arithmetic import COSTLY_FUNCTION_WORK, FUNCTION_WORK, Numbers
from .arrays import Blocks
from .balls import Ball
from .budget import BudgetExhausted, spend_work
from .functions import ARRAY_FUNCTIONS, FUNCTIONS
from .graph import REDUCTIONS, Graph, Node, walk
from .integrals import INTEGRALS
from .interpreter import LOSSY_ROW_ERROR, Interpreter, Precision
from .node_facts import NodeFacts

DIGITS = (40, 130, 500)
DIGITS_FOR_TINY_INPUTS, TINY_INPUT = 1500, 1e-100
MAX_WORK_ON_ALL_ROWS = 2e3  # up to which it does not pay to look for the rows that lost digits
FULL_ACCURACY = 1e-5  # of the tolerances, once all rows are computed in decimals anyway
# A limit is approached to 10⁻ᵏ for both k of a pair. The second is for powers such as x^0.01.
LIMIT_EXPONENTS = ((30, 45), (3000, 4500))
EXACT_SUMS = Context(MAX_PREC)


class Result(NamedTuple):
    values: Table
    errors: Table

    def take(self, cases: Any) -> Result:
        return Result(self.values[:, cases], self.errors[:, cases])

    def put(self, cases: Any, other: Result) -> None:
        self.values[:, cases], self.errors[:, cases] = other


class Batch(NamedTuple):
    """Cases that are evaluated together: a source's groups, or the one case of a single source."""

    source: Any
    point: Sequence[Any]  # an array for each parameter
    case_count: int
    cache: dict[Any, Any]

    def take(self, cases: Any) -> Batch:
        if len(cases) == self.case_count:
            return self
        source = self.source.take(cases)
        cache = self.cache if source is self.source else {}
        return Batch(source, [values[cases] for values in self.point], len(cases), cache)


class StableProgram:
    def __init__(
        self,
        graph: Graph,
        facts: NodeFacts,
        outputs: Sequence[Node],
        params: Sequence[Node],
        accuracy: Accuracy,
    ) -> None:
        self._outputs, self._params, self._accuracy, self._facts = outputs, params, accuracy, facts
        self._interpreter = interpreter = Interpreter(graph, facts, outputs)
        self._has_rows = any(node.op == "rows" for node in outputs)
        reductions = [node for row_pass in interpreter.passes for node in row_pass.reductions]
        self._is_elementwise = all(node in outputs for node in reductions if node.op in REDUCTIONS)
        # A limit is taken in the parameters if that is enough; else in the constants and rows too.
        used = {node.op for node in walk(outputs)}
        self._has_double_only_node = not used.isdisjoint((*INTEGRALS, *ARRAY_FUNCTIONS))
        self._final_accuracy = 1.0 if "slope" in used else FULL_ACCURACY
        roles = [role for role in ("param", "known", "column") if role in used]
        self._perturbed_roles = [tuple(roles[: i + 1]) for i in range(len(roles))]
        self._row_work = [0, 0]  # of the passes that run once, and of those at each point
        for row_pass in interpreter.passes:
            is_repeated = bool(row_pass.reductions[0].params) or self._has_rows
            self._row_work[is_repeated] += sum(map(_estimate_work, row_pass.nodes))

    def bind(self, source: Any) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
        cache = {} if self._has_rows else source.kept.setdefault(self, {})
        return partial(self._evaluate, source, cache)

    @np.errstate(all="ignore")
    def _evaluate(
        self, source: Any, cache: dict[Any, Any], point: Sequence[Any]
    ) -> tuple[Any, ...]:
        inputs = dict(zip(self._params, point, strict=True))
        balls = self._interpreter.evaluate(source, inputs, Precision(), cache).balls
        if self._has_rows:
            return self._refine_rows(source, point, balls)
        shape: tuple[int, ...] = ()
        if source.grouped:
            arrays = [*point, *(ball.value for ball in balls)]
            shape = np.broadcast_shapes(*map(np.shape, arrays))
        flat_point = [np.broadcast_to(np.asarray(x, float), shape).ravel() for x in point]
        batch = Batch(source, flat_point, int(np.prod(shape)), cache)
        values = self._refine(batch, self._tabulate(balls, shape))
        return tuple(values.reshape(-1, *shape)) if source.grouped else tuple(values[:, 0].tolist())

    def _tabulate(self, balls: Sequence[Ball], shape: tuple[int, ...]) -> Result:
        parts = [ball.value for ball in balls], [ball.error for ball in balls]
        if isinstance(self._outputs, Blocks):
            return Result(*(self._outputs.flatten(part)[:, None] for part in parts))
        tables = np.empty((2, len(balls), *shape))
        for table, part in zip(tables, parts, strict=True):
            for index, values in enumerate(part):
                table[index] = values
        return Result(*tables.reshape(2, len(balls), int(np.prod(shape))))

    def _refine_rows(
        self, source: Any, point: Sequence[Any], balls: Sequence[Ball]
    ) -> tuple[Any, ...]:
        """Each row that is too inexact becomes a group of its own."""
        outputs = [ball.value for ball in balls]
        failures = {
            index: failed
            for index, ball in enumerate(balls)
            if ball.error.any()
            and (failed := self._is_inexact(ball.value, ball.error, (), 1.0)).any()
        }
        if not failures or not self._is_elementwise:
            return tuple(outputs)
        pieces = [piece.columns for piece, _ in source.pieces()]
        columns = [np.concatenate(parts, -1) for parts in zip(*pieces, strict=True)]
        params = [np.asarray(x, float)[..., None] for x in point]
        shape = np.broadcast_shapes(*map(np.shape, (*outputs, *params, *columns)))
        mask = np.zeros(shape, bool)
        for failed in failures.values():
            mask |= failed

        def gather(array: Any) -> Any:
            return np.broadcast_to(array, shape)[mask]

        for column in columns:
            mask &= np.isfinite(column)  # more digits don't help at an infinite input
        if not (count := int(np.count_nonzero(mask))):
            return tuple(outputs)
        rows = Groups(
            [gather(c).astype(float)[:, None] for c in columns], None, source.known, count
        )
        result = Result(
            np.array([gather(ball.value) for ball in balls]),
            np.array([gather(ball.error) for ball in balls], float),
        )
        values = self._refine(Batch(rows, list(map(gather, params)), count, {}), result)
        for index in failures:
            outputs[index] = np.array(np.broadcast_to(outputs[index], shape))
            outputs[index][mask] = values[index]
        return tuple(outputs)

    def _is_inexact(
        self, values: Table, errors: Table, point: Sequence[Any], size: Any, slack: float = 1.0
    ) -> Table:
        tolerances = self._accuracy.compute_tolerances(values, point, size)
        return (errors > slack * tolerances) | (errors == np.inf)

    def _find_failures(self, batch: Batch, result: Result, slack: float) -> Table:
        state = result.values, result.errors, batch.point, batch.source.size
        failed = self._is_inexact(*state, slack)
        return failed & ~self._accuracy.excuse(*state) if failed.any() else failed

    def _refine(self, batch: Batch, result: Result) -> Table:
        source, (values, errors), slack = batch.source, result, 0.0
        if self._is_inexact(values, errors, batch.point, source.size).any():
            slack = 1.0
        if slack and (
            case_count := np.count_nonzero(self._find_failures(batch, result, 1.0).any(0))
        ):
            # What is free of the parameters is computed once for many points.
            fixed_work, work = (case_count * source.rows * w for w in self._row_work)
            row_work = self._row_work[0] / 10 + self._row_work[1]
            slack = self._accuracy.compute_slack(source, (len(values), int(case_count)), row_work)
            precision = Precision(
                all_rows=work + fixed_work <= MAX_WORK_ON_ALL_ROWS,
                all_fixed_rows=fixed_work <= MAX_STRICT_WORK,
                lossy_error=slack * LOSSY_ROW_ERROR,
            )
            with suppress(BudgetExhausted):
                spend_work(1, 0)
                may_be_singular = self._raise_precision(batch, result, precision, slack)
                if may_be_singular:
                    self._take_limits(batch, result, precision, slack)
            values[np.isinf(errors) & np.isfinite(values)] = np.nan
        self._accuracy.report(values, errors, batch.point, source.size, slack)
        return values

    def _take_limits(
        self, batch: Batch, result: Result, precision: Precision, slack: float
    ) -> None:
        for roles in self._perturbed_roles:
            is_open = np.isinf(result.errors) & self._find_failures(batch, result, slack)
            if len(cases := np.flatnonzero(is_open.any(0))):
                part = result.take(cases)
                perturbed = precision._replace(perturbed_roles=roles)
                self._take_limit(batch.take(cases), part, perturbed, slack)
                result.put(cases, part)

    def _run(self, batch: Batch, precision: Precision) -> tuple[Result, bool]:
        is_grouped = batch.source.grouped
        point = {
            p: x if is_grouped else x[0] for p, x in zip(self._params, batch.point, strict=True)
        }
        balls, has_met_pole = self._interpreter.evaluate(
            batch.source, point, precision, batch.cache
        )
        shape = (
            (batch.case_count, 1) if self._has_rows else (batch.case_count,) if is_grouped else ()
        )
        return self._tabulate(balls, shape), has_met_pole

    def _raise_precision(
        self, batch: Batch, result: Result, precision: Precision, slack: float
    ) -> bool:
        """Update `result` while more digits help: first on the lossy rows alone, then on all.

        Returns whether the point may be on a singularity, which no number of digits resolves.
        """
        has_met_pole, is_last_resort = (
            False,
            precision.perturbed_roles in self._perturbed_roles[-1:],
        )
        ladder = list(DIGITS[bool(precision.perturb) :])
        if any(((x != 0) & (np.abs(x) < TINY_INPUT)).any() for x in batch.point):
            ladder.append(DIGITS_FOR_TINY_INPUTS)
        for all_rows in dict.fromkeys([precision.all_rows, True]):
            failures = self._find_failures(batch, result, slack)
            if all_rows != precision.all_rows:
                failures &= np.isfinite(result.errors).all(0)  # those rows were among the lossy
            cases = np.flatnonzero(failures.any(0))
            # The rows that stay in doubles leave an error that only a gross one stands out from.
            target = self._final_accuracy if all_rows else slack / FULL_ACCURACY
            for digits in ladder:
                if not len(cases):
                    break
                part, old = batch.take(cases), result.take(cases)
                new, has_pole = self._run(
                    part, precision._replace(digits=digits, all_rows=all_rows)
                )
                is_open = np.isinf(new.errors).any(0)
                has_pole |= not precision.perturb and is_open.any() and _has_special_input(part)
                has_met_pole |= has_pole
                # mpmath may fail where SciPy does not.
                is_usable = ~is_open | np.isinf(old.errors).any(0)
                result.put(cases[is_usable], new.take(is_usable))
                failures = self._find_failures(part, new, target)
                is_improving = (failures & (new.errors < old.errors * FULL_ACCURACY)).any(0)
                if all_rows and not self._has_double_only_node:
                    # A function that saturates keeps a gross error until its argument is right.
                    is_improving |= self._find_failures(part, new, slack).any(0)
                may_resolve = is_usable & failures.any(0) & (is_last_resort or not has_pole)
                cases = cases[np.where(is_open, may_resolve, is_improving)]
        return has_met_pole

    def _approach(
        self, batch: Batch, precision: Precision, slack: float, exponent: int, side: int
    ) -> Result:
        perturb = partial(self._perturb, exponent, side)
        shape = (self._count_outputs(), batch.case_count)
        result = Result(np.full(shape, np.nan), np.full(shape, np.inf))
        self._raise_precision(batch, result, precision._replace(perturb=perturb), slack)
        return result

    def _take_limit(self, batch: Batch, result: Result, precision: Precision, slack: float) -> None:
        """Move the inputs off the singularity by two distances, and see that the results agree."""
        cases = np.arange(batch.case_count)
        for far_exponent, near_exponent in LIMIT_EXPONENTS:
            part = batch.take(cases)
            approach = partial(self._approach, part, precision, slack)
            far = approach(far_exponent, 1)
            if np.isinf(far.errors).any(0).all():
                return
            near = approach(near_exponent, -1)
            # Where the function is defined on one side only, both come from that side.
            is_undefined = [np.isnan(r.values).any(0) for r in (far, near)]
            if (is_left := is_undefined[0] & ~is_undefined[1]).any():
                far.put(is_left, approach(far_exponent, -1).take(is_left))
            if (is_right := is_undefined[1] & ~is_undefined[0]).any():
                near.put(is_right, approach(near_exponent, 1).take(is_right))
            limit = _extrapolate(far, near)
            is_rejected = self._is_inexact(*limit, part.point, part.source.size, slack)
            is_diverging = is_rejected & (np.abs(near.values) > 1.1 * np.abs(far.values))
            is_diverging &= np.isfinite(near.errors) & np.isfinite(far.errors)
            limit.errors[is_rejected] = np.inf
            limit.values[is_rejected] = result.values[:, cases][is_rejected]
            is_pole = is_diverging & (near.values * far.values > 0)
            limit.values[is_diverging] = np.where(is_pole, np.sign(near.values) * np.inf, np.nan)[
                is_diverging
            ]
            limit.errors[is_diverging] = 0.0
            is_better = np.isinf(limit.errors).sum(0) < np.isinf(result.errors[:, cases]).sum(0)
            is_better &= ~(np.isnan(limit.values[0]) & np.isfinite(result.errors[0, cases]))
            result.put(cases[is_better], limit.take(is_better))
            if not len(cases := cases[np.isinf(result.errors[:, cases]).any(0)]):
                return

    def _perturb(self, exponent: int, side: int, node: Node, values: Numbers) -> Numbers:
        """Each input moves by a different amount, so that equal ones are parted."""
        if node.op != "column" and self._facts.is_integer(node):
            return values
        fraction = random.Random(node.rank * 10**4 + exponent).uniform(1, 2)

        def move(value: Decimal) -> Decimal:
            if not value.is_finite():
                return value
            direction = self._facts.find_inward_direction(node, float(value)) or side
            # Only 0 can be approached very closely with few digits.
            distance = Decimal(f"1e-{exponent // 100 if value and exponent > 100 else exponent}")
            step = Decimal(f"{direction * fraction:.4f}") * distance * (abs(value) or 1)
            return EXACT_SUMS.add(value, step)

        return np.frompyfunc(move, 1, 1)(values)

    def _count_outputs(self) -> int:
        return self._outputs.flat_count if isinstance(self._outputs, Blocks) else len(self._outputs)


def _has_special_input(batch: Batch) -> bool:
    """A removable singularity is at a round number, or where two inputs are equal."""
    known = [float(value) for value in batch.source.known]
    inputs = np.array([np.broadcast_to(x, batch.case_count) for x in (*batch.point, *known)])
    return bool(len(inputs)) and bool(
        (np.frexp(inputs)[0] * 2**20 % 1 == 0).any()
        or (np.diff(np.sort(inputs, 0), axis=0) == 0).any()
    )


def _extrapolate(far: Result, near: Result) -> Result:
    """The nearer value, with their difference as its error; or 0, for a small one that shrinks."""
    gap = np.where(near.values == far.values, 0.0, np.abs(near.values - far.values))
    is_undefined = np.isnan(near.values) & np.isnan(far.values)
    errors = np.where(is_undefined, 0.0, gap) + near.errors + far.errors
    is_vanishing = (np.abs(near.values) < 1e-3 * np.abs(far.values)) & (errors < 1e-6)
    errors = np.where(is_vanishing, 0.0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))
    return Result(np.where(is_vanishing, 0.0, near.values), errors)


def _estimate_work(node: Node) -> int:
    if node.op == "slope":
        return COSTLY_FUNCTION_WORK
    if node.op in FUNCTIONS and FUNCTIONS[node.op].partials:
        return FUNCTION_WORK * (2 if FUNCTIONS[node.op].slow else 1)
    return len(node.args)
