"""What the structure of the graph shows of a node's values, before any is computed."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import reduce, wraps

from ..algebra.spans import ANY, NONNEGATIVE, POSITIVE, Span
from .functions import COMPARISONS, Trait, get_traits
from .graph import INPUTS, WRAPPERS, Node

SAFE_EXPONENT = 100.0  # exp of less than this magnitude is as moderate as an input


def _memoize[T](method: Callable[[NodeFacts, Node], T]) -> Callable[[NodeFacts, Node], T]:
    @wraps(method)
    def look_up(self: NodeFacts, node: Node) -> T:
        while node.op in WRAPPERS:
            node = node.args[0]
        key = (method, node)
        if key not in self.memo:
            self.memo[key] = method(self, node)
        return self.memo[key]

    return look_up


def is_exact_scale(weight: float) -> bool:
    """Whether multiplying a double by `weight` needs no rounding."""
    return abs(math.frexp(weight)[0]) == 0.5 and float(weight) == weight


class NodeFacts:
    def __init__(self, spans: Mapping[Node, Span], integers: Collection[Node]) -> None:
        """`spans` and `integers` describe the inputs."""
        self._spans, self._integers = spans, integers
        self.memo: dict = {}

    @_memoize
    def get_span(self, node: Node) -> Span:
        if node.op in INPUTS:
            return self._spans.get(node, ANY)
        if node.op == "constant":
            return Span.from_number(node.extra)
        if node.op in ("add", "number"):
            parts = (self.get_span(term).times(Span.point(float(w))) for w, term in node.terms())
            return reduce(Span.plus, parts, Span.point(float(node.constant)))
        if node.op == "mul":
            return reduce(Span.times, (self.get_span(b).power(k) for b, k in node.factors()))
        if node.op in ("lowest", "highest"):
            return self.get_span(node.args[0])
        if node.op == "total":
            return self.get_span(node.args[0]).times(POSITIVE)
        if node.op == "exp":
            return self.get_span(node.args[0]).through(math.exp)
        if node.op in (*COMPARISONS, "expit", "logistic"):
            return Span(0.0, 1.0, False, False)
        if node.op == "size" or Trait.POSITIVE in get_traits(node):
            return NONNEGATIVE
        if node.op == "log1p" and self.get_span(node.args[0]).nonnegative:
            return NONNEGATIVE
        return ANY

    @_memoize
    def is_indicator(self, node: Node) -> bool:
        """Whether it is made of conditions alone, so that its zeros are not limits of others."""
        if node.op in ("add", "mul", "total"):
            return all(map(self.is_indicator, node.args))
        return node.op in COMPARISONS

    @_memoize
    def is_integer(self, node: Node) -> bool:
        """Whether its values are integers that a double holds exactly, if the inputs' are."""
        if node.op in ("add", "number"):
            weights = [node.constant, *(weight for weight, _ in node.terms())]
            is_whole = all(weight % 1 == 0 and abs(weight) < 2**20 for weight in weights)
            return is_whole and all(map(self.is_integer, node.args))
        if node.op == "mul":
            degree = sum(
                k for base, k in node.factors() if max(map(abs, self.get_span(base)[:2])) > 1
            )
            return min(node.extra) > 0 and degree < 2 and all(map(self.is_integer, node.args))
        return node in self._integers or Trait.STEP in get_traits(node)

    def is_binary(self, node: Node) -> bool:
        low, high = self.get_span(node)[:2]
        return self.is_integer(node) and low >= 0 and high <= 1

    @_memoize
    def is_exact(self, node: Node) -> bool:
        """Whether it is computed from the inputs with no rounding."""
        if node.op in (*INPUTS, "number", "size", "centre", "weight") or self.is_integer(node):
            return True
        weight, rest = node.scaled()
        if rest is not node:
            return is_exact_scale(weight) and self.is_exact(rest)
        is_selection = node.op in ("lowest", "highest") or Trait.NO_ROUNDING in get_traits(node)
        return is_selection and all(map(self.is_exact, node.args))

    @_memoize
    def can_overflow(self, node: Node) -> bool:
        """Whether it can leave the range of doubles at inputs of moderate size."""
        if node.op == "mul":
            return any(
                self.can_overflow(base) if k > 0 else self.can_underflow(base)
                for base, k in node.factors()
            )
        if node.op in ("exp", "expm1"):
            return self.get_span(node.args[0]).high > SAFE_EXPONENT
        traits = get_traits(node)
        if traits & (Trait.STEP | Trait.LOGARITHMIC) or node.op in ("expit", "logistic"):
            return False
        return Trait.OVERFLOWS in traits or any(map(self.can_overflow, node.args))

    @_memoize
    def can_underflow(self, node: Node) -> bool:
        if node.op == "mul":
            return any(
                self.can_underflow(base) if k > 0 else self.can_overflow(base)
                for base, k in node.factors()
            )
        if node.op == "exp":
            return self.get_span(node.args[0]).low < -SAFE_EXPONENT
        if node.op == "add":
            moderate = (term for term in node.args if not self.can_underflow(term))
            if node.constant or any(self.get_span(term).positive for term in moderate):
                return False
        traits = get_traits(node)
        if traits & (Trait.STEP | Trait.ABSOLUTE_ERROR) or node.op in ("log", "log_abs"):
            return False
        return Trait.UNDERFLOWS in traits or any(map(self.can_underflow, node.args))

    @_memoize
    def get_inputs(self, node: Node) -> frozenset[Node]:
        if node.op in INPUTS:
            return frozenset([node])
        return frozenset().union(*map(self.get_inputs, node.args))

    def find_inward_direction(self, node: Node, value: float) -> float:
        """For an input at an endpoint of its range, the sign of a step inside; elsewhere 0."""
        low, high = self.get_span(node)[:2]
        return (value == low) * 1 - (value == high) * 1
