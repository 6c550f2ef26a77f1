"""Arithmetic on values that carry a bound on their rounding error.

An element that is not finite is in one of four states, which its error tells apart:

    value   error   state
    any     ∞       indeterminate, as 0/0 or ∞ − ∞: more digits or a limit may determine it
    NaN     0       undefined: an argument is outside a function's domain
    ±∞      0       infinite as an input or as log 0 is, so that an exact 0 times it is 0
    ±∞      1       an overflow or a pole

An underflow is a 0 with a positive error, so it never cancels an overflow.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, and_, or_
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import DoubleArithmetic, Numbers
from .functions import Trait

type Mask = Any

MAX_LINEAR_ERROR = 1e-4  # the relative error up to which its first-order propagation holds
MAX_POWER_CONDITION = 2
MAX_ISOLATED_ROUNDINGS = 100
MAX_SMOOTH_ERROR = 1e-10  # the same, for a function to be probed on one side only


class States(NamedTuple):
    indeterminate: Mask
    undefined: Mask
    infinite: Mask
    overflowed: Mask


REGULAR = States(np.False_, np.False_, np.False_, np.False_)


def is_any(mask: Mask) -> bool:
    return bool(mask.any() if type(mask) is np.ndarray else mask)


def select(mask: Mask, chosen: Numbers, otherwise: Numbers) -> Numbers:
    return np.asarray(np.where(mask, chosen, otherwise))[()] if is_any(mask) else otherwise


def is_nan(values: Numbers) -> Mask:
    return np.not_equal(values, values)


class Ball:
    """`error` or `relative_error` is given, and the other follows on demand.

    `is_regular` promises that all values and errors are finite.
    """

    __slots__ = (
        "_error",
        "_magnitude",
        "is_exact",
        "is_regular",
        "relative_error",
        "states",
        "value",
    )

    def __init__(
        self,
        value: Numbers,
        error: Numbers = None,
        relative_error: Numbers = None,
        is_regular: bool = True,
    ) -> None:
        self.value, self._error, self.relative_error = value, error, relative_error
        self.is_regular, self.is_exact = is_regular, error is None and relative_error is None
        self._magnitude: Numbers = None
        self.states: States | None = REGULAR if is_regular else None

    @property
    def magnitude(self) -> Numbers:
        if self._magnitude is None:
            self._magnitude = abs(self.value)
        return self._magnitude

    @property
    def error(self) -> Numbers:
        if self._error is None:
            self._error = 0 if self.is_exact else self.magnitude * self.relative_error
        return self._error


class Factor(NamedTuple):
    ball: Ball
    power: int


class FunctionRule(NamedTuple):
    """How to compute one function in one arithmetic."""

    compute: Callable[..., tuple[Numbers, Mask]]  # the values, and where they can't be computed
    traits: Trait
    error: int  # in roundings
    is_probed: bool = True  # its sensitivity is measured, by moving each argument by its error
    bound_error: Callable[..., Numbers] | None = None  # from the arguments, in roundings


class BallArithmetic:
    """`has_met_pole` records that an exact zero caused an infinity, which no precision mends."""

    def __init__(self, numbers: DoubleArithmetic) -> None:
        self.numbers, self.has_met_pole = numbers, False

    def create(self, value: Numbers, error: Numbers = None) -> Ball:
        """With no error, the ball is exact."""
        n = self.numbers
        if error is not None and not is_any(np.not_equal(error, 0)):
            error = None
        is_regular = n.are_finite(value) and (error is None or n.are_finite(error))
        return Ball(value, error, is_regular=is_regular)

    def create_rounded(self, value: Numbers) -> Ball:
        n = self.numbers
        if n.are_finite(value):
            return Ball(value, abs(value) * n.eps + n.tiny)
        return self.create(value)

    def get_states(self, ball: Ball) -> States:
        if ball.states is None:
            n, error = self.numbers, ball.error
            is_known, is_infinite = np.less(error, n.inf), np.equal(ball.magnitude, n.inf)
            is_exact = np.equal(error, 0)
            ball.states = States(
                ~is_known,
                is_nan(ball.value) & is_known,
                is_infinite & is_exact,
                is_infinite & is_known & ~is_exact,
            )
        return ball.states

    def combine_states(self, balls: Sequence[Ball]) -> States:
        irregular = [self.get_states(ball) for ball in balls if not ball.is_regular]
        return States(*(reduce(or_, masks) for masks in zip(REGULAR, *irregular, strict=True)))

    def _get_relative_error(self, ball: Ball, limit: float = MAX_LINEAR_ERROR) -> Numbers | None:
        """None if the ball is not regular, or the relative error is anywhere above `limit`."""
        if not ball.is_regular:
            return None
        if ball.is_exact:
            return 0
        if ball.relative_error is None:
            ball.relative_error = ball.error / (ball.magnitude + self.numbers.tiny)
        error = ball.relative_error
        return error if _find_largest(error) < limit else None

    def _finish(
        self, value: Numbers, error: Numbers, indeterminate: Mask, undefined: Mask, infinite: Mask
    ) -> Ball:
        """Unless a mask says otherwise, an infinity has overflowed and a NaN is indeterminate."""
        n = self.numbers
        error = select(~np.less(error, n.inf), n.inf, error)
        error = select(np.equal(abs(value), n.inf), select(infinite, n.zero, n.one), error)
        error = select(indeterminate | is_nan(value), n.inf, error)
        return self.create(select(undefined, n.nan, value), select(undefined, n.zero, error))

    def add(self, terms: Sequence[tuple[Numbers, bool, Ball]], is_integer: bool = False) -> Ball:
        """Each term is (weight, whether scaling by it is exact, ball)."""
        n, errors = self.numbers, []
        value: Numbers = None
        for weight, is_exact_scale, ball in terms:
            # Decimals are rounded when they are scaled, even by a power of 2.
            is_rounded = weight != 1 and (n.digits or not is_exact_scale)
            is_rounded = is_rounded and not (weight == -1 and value is not None)
            if value is None:
                value = ball.value if weight == 1 else weight * ball.value
            elif abs(weight) == 1:
                value = value + ball.value if weight > 0 else value - ball.value
            else:
                value = value + weight * ball.value
            roundings = 0 if is_integer else 2 * bool(is_rounded) + (len(terms) > 2)
            if roundings:
                errors.append(abs(weight) * (ball.error + roundings * n.eps * ball.magnitude))
            elif not ball.is_exact:
                errors.append(ball.error if abs(weight) == 1 else abs(weight) * ball.error)
            if abs(weight) < 1 and not (n.digits or ball.is_exact):
                errors.append(np.minimum(ball.error, n.tiny))  # the scaled error may underflow
        balls = [ball for *_, ball in terms]
        is_regular = all(ball.is_regular for ball in balls) and n.are_finite(value)
        if is_regular and not errors:
            return Ball(value, relative_error=None if is_integer or len(terms) == 1 else n.eps)
        if not is_integer:
            errors.append(n.eps * abs(value))
        error = reduce(add, errors) if errors else n.zero
        if is_regular and n.are_finite(error):
            return Ball(value, error)
        states = self.combine_states(balls)
        return self._finish(value, error, states.indeterminate, states.undefined, states.infinite)

    def multiply(
        self,
        factors: Sequence[Factor],
        find_rivals: Callable[[], list[list[int]]],
        is_integer: bool = False,
    ) -> Ball:
        """An exact zero wins, unless a rival is undefined or has a pole: then there may be a limit.

        `find_rivals` lists the indices of those for each factor.
        """
        n = self.numbers
        errors = [self._get_relative_error(ball) for ball, _ in factors]
        if not any(error is None for error in errors):
            value = n.compute_in_range(lambda: _compute_product(factors))
            if value is not None:
                if is_integer and all(ball.is_exact for ball, _ in factors):
                    return Ball(value)
                error = n.eps * sum(abs(power) for _, power in factors)
                for (ball, power), part in zip(factors, errors, strict=True):
                    if not ball.is_exact:
                        error = error + (part if abs(power) == 1 else abs(power) * part)  # type: ignore[operator]
                return Ball(value, relative_error=error)
        return self._multiply_irregular([self._raise(*f) for f in factors], find_rivals())

    def _raise(self, ball: Ball, power: int) -> Ball:
        if power == 1:
            return ball
        n, states, k = self.numbers, self.get_states(ball), abs(power)
        value, magnitude, error = ball.value, ball.magnitude, ball.error
        is_zero = np.equal(value, 0) & np.equal(error, 0)
        indeterminate, infinite = states.indeterminate, states.infinite
        if power < 0:
            self.has_met_pole |= is_any(is_zero)
            is_finite = np.less(magnitude, n.inf)
            indeterminate = indeterminate | (is_finite & ~is_zero & ~np.greater(magnitude, error))
            value = n.one / value
            error = abs(value) * (error / (magnitude - error) + n.eps)
            error = select(states.overflowed, 1 / n.huge, error)
            is_zero, infinite, magnitude = states.infinite, np.False_, abs(value)
        if k > 1:
            value = value**k
            error = k * error * (magnitude + error) ** (k - 1) + k * n.eps * abs(value)
            # The bound on a pole is only that it is large.
            is_loose = np.greater(2 * ball.error, ball.magnitude) & np.less(ball.magnitude, n.inf)
            indeterminate = indeterminate | (is_loose & np.equal(abs(value), n.inf))
        error = select(is_zero, n.zero, error + n.tiny)
        return self._finish(value, error, indeterminate, states.undefined, infinite)

    def _multiply_irregular(self, balls: Sequence[Ball], rivals: list[list[int]]) -> Ball:
        n = self.numbers
        value, error = balls[0].value, balls[0].error
        for ball in balls[1:]:
            error = error * (ball.magnitude + ball.error) + abs(value) * ball.error
            value = value * ball.value
            error = error + n.eps * abs(value) + n.tiny
        states = self.combine_states(balls)
        indeterminate, infinite = states.indeterminate, states.infinite & ~states.overflowed
        if is_any(is_infinite := np.equal(abs(value), n.inf)):
            for ball in balls:
                is_loose = ~np.greater(ball.magnitude, 2 * ball.error)
                is_small = np.less(ball.magnitude, n.small) & ~infinite
                indeterminate = indeterminate | (is_infinite & (is_loose | is_small))
        is_zero: Mask = np.False_
        for ball, indices in zip(balls, rivals, strict=True):
            if is_any(zeros := np.equal(ball.value, 0)):
                others = self.combine_states([balls[i] for i in indices])
                is_contested = others.indeterminate | others.overflowed
                zeros = zeros & np.equal(ball.error, 0) & ~others.undefined
                self.has_met_pole |= is_any(zeros & is_contested)
                is_zero = is_zero | (zeros & ~is_contested)
        value, error = select(is_zero, n.zero, value), select(is_zero, n.zero, error)
        return self._finish(
            value, error, indeterminate & ~is_zero, states.undefined & ~is_zero, infinite
        )

    def apply(self, name: str, rule: FunctionRule, args: Sequence[Ball]) -> Ball:
        n, traits = self.numbers, rule.traits
        values = [arg.value for arg in args]
        value, failed = rule.compute(*values)
        is_regular = all(arg.is_regular for arg in args) and n.are_finite(value)
        rounding = 0 if Trait.NO_ROUNDING in traits else rule.error * n.eps
        if is_regular and name == "exp" and not is_any(np.less(value, n.tiny / n.eps)):
            relative_error = args[0].error + rounding
            if _find_largest(relative_error) < MAX_LINEAR_ERROR:
                return Ball(value, relative_error=relative_error)
        if (
            is_regular
            and name == "log"
            and (error := self._get_relative_error(args[0])) is not None
        ):
            return Ball(value, error + rounding * abs(value))

        size = abs(value) + 1 if Trait.ABSOLUTE_ERROR in traits else abs(value)
        error = rounding * size
        if rule.bound_error:
            error = error + n.eps * rule.bound_error(*values)
        probes, changes = [], []
        for index, arg in enumerate(args):
            if not (arg.is_exact or rule.is_probed):
                relative_error = arg.error / (arg.magnitude + n.tiny)
                changes.append(
                    (abs(value) + 1) * select(is_nan(relative_error), n.zero, relative_error)
                )
            elif is_regular and (part := self._bound_without_probe(rule, arg)) is not None:
                changes.append(part * size)
            elif not arg.is_exact:
                moved = self._probe(rule, values, index, arg, is_regular)
                gaps = [select(np.equal(m, value), n.zero, abs(m - value)) for m in moved]
                gap = reduce(_compute_larger, gaps)
                if len(gaps) > 1 and is_any(is_nan(gap)):
                    # Defined at this argument but not beside it, as (−1)ᵏ is at an integer k.
                    is_tight = np.less(arg.error, arg.magnitude * n.eps * MAX_ISOLATED_ROUNDINGS)
                    gap = select(is_nan(gap) & is_tight, n.zero, gap)
                changes.append(gap)
                probes += moved
        error = reduce(add, changes, error)
        if not traits & (Trait.NO_ROUNDING | Trait.ABSOLUTE_ERROR):
            error = self._add_underflow(value, error, args)
        if is_regular and n.are_finite(error):
            return self.create(value, error) if Trait.NO_ROUNDING in traits else Ball(value, error)
        return self._classify(rule, args, value, error, probes, failed)

    def _bound_without_probe(self, rule: FunctionRule, arg: Ball) -> Numbers | None:
        """The relative error that the argument causes, where a bound on the condition is known."""
        if arg.is_exact or Trait.POWER_LIKE not in rule.traits or is_any(np.less(arg.value, 0)):
            return None
        error = self._get_relative_error(arg)
        return None if error is None else MAX_POWER_CONDITION * error

    def _probe(
        self, rule: FunctionRule, values: list[Numbers], index: int, arg: Ball, is_regular: bool
    ) -> list[Numbers]:
        """The function, with one argument at the ends of its ball. If it is smooth, one will do."""
        n, states = self.numbers, self.get_states(arg)
        step = select(np.greater(arg.error, 0), arg.error + n.eps * arg.magnitude, n.zero)
        if n.digits and Trait.STEP in rule.traits:
            # A tie that so many digits don't break is a tie.
            step = select(np.less(step * step, n.eps), n.zero, step)
        is_smooth = Trait.STEP not in rule.traits and is_regular
        is_smooth = is_smooth and self._get_relative_error(arg, MAX_SMOOTH_ERROR) is not None
        results = []
        for side in (1, -1):
            moved = arg.value + step if side > 0 else arg.value - step
            if not arg.is_regular:
                least = select(np.less(arg.value, 0), -n.huge, n.huge)
                moved = select(
                    states.indeterminate, arg.value, select(states.overflowed, least, moved)
                )
            results.append(rule.compute(*values[:index], moved, *values[index + 1 :])[0])
            if is_smooth and n.are_finite(results[0]):
                break
        return results

    def _add_underflow(self, value: Numbers, error: Numbers, args: Sequence[Ball]) -> Numbers:
        """A function's zero is exact only at an exact 0, 1 or ∞."""
        n = self.numbers
        if not is_any(is_zero := np.equal(value, 0)):
            return error + n.tiny
        is_special: Mask = np.False_
        for arg in args:
            is_special_value = np.equal(arg.value, 0) | np.equal(arg.magnitude, n.inf)
            if len(args) == 1:
                is_special_value = is_special_value | np.equal(arg.value, 1)
            is_special = is_special | (is_special_value & np.equal(arg.error, 0))
        return select(is_zero & is_special, error, error + n.tiny)

    def _classify(
        self,
        rule: FunctionRule,
        args: Sequence[Ball],
        value: Numbers,
        error: Numbers,
        probes: list[Numbers],
        failed: Mask,
    ) -> Ball:
        """The states of a function's values, from those of its arguments and from its probes."""
        n, states = self.numbers, self.combine_states(args)
        is_unchanged = reduce(and_, (np.equal(probe, value) for probe in probes), np.True_)
        is_outside = reduce(and_, map(is_nan, probes), is_nan(value))
        is_outside = is_outside & ~(
            failed | states.indeterminate | states.infinite | states.overflowed
        )
        undefined = is_outside | (states.undefined & is_nan(value))
        # A condition on an undefined value is false.
        error = select(states.undefined & ~is_nan(value), n.zero, error)
        is_infinite = np.equal(abs(value), n.inf)
        is_large = reduce(and_, (np.greater(abs(p), n.huge * n.small) for p in probes), np.True_)
        indeterminate = states.indeterminate | failed | (is_infinite & ~is_large)
        has_exact_argument = reduce(or_, (np.equal(arg.error, 0) for arg in args))
        is_pole = is_infinite & is_unchanged & has_exact_argument & ~states.overflowed
        is_logarithmic = bool(rule.traits & (Trait.LOGARITHMIC | Trait.NO_ROUNDING))
        self.has_met_pole |= is_any(is_pole)
        return self._finish(value, error, indeterminate, undefined, is_pole & is_logarithmic)


def _compute_product(factors: Sequence[Factor]) -> Numbers:
    def raise_to(ball: Ball, power: int) -> Numbers:
        return (
            ball.value
            if power == 1
            else ball.value * ball.value
            if power == 2
            else ball.value**power
        )

    value = None
    for ball, power in factors:
        part = raise_to(ball, abs(power))
        if value is None:
            value = part if power > 0 else 1 / part
        else:
            value = value * part if power > 0 else value / part
    return value


def _find_largest(values: Numbers) -> float:
    return float(values.max() if type(values) is np.ndarray else values)


def _compute_larger(a: Numbers, b: Numbers) -> Numbers:
    """A probe outside the function's domain does not count."""
    return select(is_nan(a) | np.less(a, b), b, a)
