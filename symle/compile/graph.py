"""The instruction graph. Equal subexpressions are one node, so each is computed once."""

import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import count
from operator import attrgetter
from typing import Any
from zlib import crc32

import sympy as sp

INPUTS = ("param", "column", "known")
REDUCTIONS = frozenset({"total", "lowest", "highest", "rows", "centre"})
# Identities that keep their argument in one piece:
#   whole      x − μ is not multiplied out, which would cancel at a large offset
#   predictor  Σ θⱼzⱼ, by which its users are differentiated once for all the θⱼ
#   hold       a function of predictors, whose derivatives stay in one piece too
#   monitored  an array that only the bound on the rounding error reads
WRAPPERS = frozenset({"whole", "predictor", "hold", "monitored"})

get_rank = attrgetter("rank")


class Node:
    """`params` and `columns` are bit masks of what the node depends on.

    A reduction depends on no column. For "add", `extra` is the constant and the coefficients;
    for "mul", the integer exponents.

    `rank` orders operands. It follows from the node's structure, where `id` follows from what was
    compiled earlier, so the rounding of a result does not depend on the model's history.
    """

    __slots__ = ("args", "columns", "extra", "id", "op", "params", "rank")

    def __init__(self, op: str, args: tuple[Node, ...], extra: Any, id: int) -> None:
        self.op, self.args, self.extra, self.id = op, args, extra, id
        self.params: int = 1 << extra if op == "param" else 0
        self.columns: int = 1 << extra if op == "column" else 0
        height, digest = 0, _hash_text(op)
        for arg in args:
            self.params |= arg.params
            self.columns |= 0 if op in REDUCTIONS else arg.columns
            height, digest = max(height, arg.rank >> 64), hash((digest, arg.rank))
        if op in INPUTS:
            self.rank: int = INPUTS.index(op) << 32 | extra
        else:
            is_numeric = extra is None or op == "mul" or (op == "add" and extra[0] == extra[0])
            digest = hash((digest, extra if is_numeric else _hash_text(repr(extra))))
            self.rank = height + 1 << 64 | digest % (1 << 64)

    def __repr__(self) -> str:
        return f"<{self.op} {self.rank:x}>"

    def terms(self) -> list[tuple[float, Node]]:
        """The node as a sum, but for `constant`."""
        if self.op == "add":
            return list(zip(self.extra[1], self.args, strict=True))
        return [] if self.op == "number" else [(1, self)]

    @property
    def constant(self) -> float:
        return self.extra[0] if self.op == "add" else self.extra if self.op == "number" else 0

    def factors(self) -> list[tuple[Node, int]]:
        return list(zip(self.args, self.extra, strict=True)) if self.op == "mul" else [(self, 1)]

    def scaled(self) -> tuple[float, Node]:
        """The node as a number times the rest."""
        if self.op == "add" and len(self.args) == 1 and not self.constant:
            return self.extra[1][0], self.args[0]
        return 1, self


@lru_cache(maxsize=1000)
def _hash_text(text: str) -> int:
    """Unlike `hash`, the same in every process."""
    return crc32(text.encode())


def walk(roots: Iterable[Node], is_leaf: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Every node once, after its arguments. Those of a node that `is_leaf` are left out."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if not (is_leaf and is_leaf(node)):
                stack.extend((arg, False) for arg in reversed(node.args))


class Graph:
    """Numbers are doubles, and are folded as such."""

    is_exact = False
    coerce: Any = float

    def __init__(self, ids: Iterator[int] | None = None) -> None:
        self.ids = ids or count()
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self.slopes: dict[tuple[Node, Node], Node] = {}  # derivatives that parameters share
        self.zero, self.one = self.number(0), self.number(1)
        self.size = self.node("size")

    def node(self, op: str, *args: Node, extra: Any = None) -> Node:
        key = (op, args, extra)
        if key not in self._nodes:
            self._nodes[key] = Node(op, args, extra, next(self.ids))
        return self._nodes[key]

    def number(self, value: float) -> Node:
        return self.node("number", extra=self.coerce(value))

    def constant(self, number: sp.Expr) -> Node:
        """NaN unless the number is real."""
        value = number.evalf()
        return self.number(float(value) if value.is_extended_real else math.nan)

    def linear(self, terms: Iterable[tuple[float, Node]], constant: float = 0.0) -> Node:
        weights: dict[Node, float] = {}
        constant = self.coerce(constant)
        for scale, term in terms:
            scale = self.coerce(scale)
            constant += scale * term.constant if term.constant else 0
            for weight, part in term.terms():
                weights[part] = weights.get(part, 0) + scale * weight
        parts = sorted((n for n, weight in weights.items() if weight), key=get_rank)
        if not parts:
            return self.number(constant)
        if len(parts) == 1 and not constant and weights[parts[0]] == 1:
            return parts[0]
        return self.node("add", *parts, extra=(constant, tuple(weights[n] for n in parts)))

    def product(self, factors: Iterable[tuple[Node, int]], scale: float = 1.0) -> Node:
        powers: dict[Node, int] = {}
        scale = self.coerce(scale)
        for factor, power in factors:
            if factor is self.zero and power < 0:
                factor, power = self.number(math.inf), 1
            if factor.op == "number":
                scale *= _raise_weight(factor.extra, power)
                continue
            weight, rest = factor.scaled()
            if weight != 1:
                scale *= _raise_weight(weight, power)
            for base, exponent in rest.factors():
                powers[base] = powers.get(base, 0) + power * exponent
        bases = sorted((n for n, power in powers.items() if power), key=get_rank)
        if not bases or not scale:
            return self.number(scale)
        node = bases[0]
        if len(bases) > 1 or powers[node] != 1:
            node = self.node("mul", *bases, extra=tuple(powers[n] for n in bases))
        return node if scale == 1 else self.linear([(scale, node)])

    def add(self, *terms: Node, constant: float = 0.0) -> Node:
        return self.linear(((1.0, term) for term in terms), constant)

    def subtract(self, a: Node, b: Node) -> Node:
        return self.linear([(1.0, a), (-1.0, b)])

    def mul(self, *factors: Node, scale: float = 1.0) -> Node:
        return self.product(((factor, 1) for factor in factors), scale)

    def power(self, base: Node, exponent: int, scale: float = 1.0) -> Node:
        return self.product([(base, exponent)], scale)

    def exp(self, u: Node) -> Node:
        return self.one if u is self.zero else self.node("exp", u)

    def wrap(self, op: str, node: Node) -> Node:
        return self.node(op, node) if node.op == "add" and node.scaled()[1] is node else node

    def split(self, node: Node) -> tuple[Node, Node]:
        """A product, as the factor that all rows share and the factor that varies."""
        factors = node.factors()
        return (
            self.product(f for f in factors if not f[0].columns),
            self.product(f for f in factors if f[0].columns),
        )

    def split_fixed(self, node: Node) -> tuple[Node, Node]:
        """A product, as the factor that is free of the parameters and the rest."""
        factors = node.factors()
        return (
            self.product(f for f in factors if not f[0].params),
            self.product(f for f in factors if f[0].params),
        )

    def gathered(self, node: Node) -> tuple[list[tuple[float, Node]], Node]:
        """A sum's terms, one for each function of the parameters; and the part free of them."""
        weights: dict[Node, list[tuple[float, Node]]] = {self.one: [(node.constant, self.one)]}
        for weight, term in node.terms():
            fixed, moving = self.split_fixed(term)
            weights.setdefault(moving, []).append((weight, fixed))
        constant = self.linear(weights.pop(self.one))
        terms = []
        for moving, parts in weights.items():
            if (fixed := self.linear(parts)).op == "number":
                terms.append((fixed.extra, moving))
            else:
                terms.append((1.0, self.mul(self.node("whole", fixed), moving)))
        return terms, constant

    def total(self, node: Node) -> Node:
        """The sum over rows, as Σ coefficient × Σ monomial."""
        if not node.columns:
            return self.mul(self.size, node)
        sums = [(node.constant, self.size)]
        for weight, term in node.terms():
            shared, varying = self.split(term)
            plain = varying.columns and varying.op != "add"
            inner = self.node("total", varying) if plain else self.total(varying)
            sums.append((weight, self.mul(shared, inner)))
        return self.linear(sums)

    def lowest(self, node: Node) -> Node:
        """The least over rows, with what they share taken out."""
        if not node.columns:
            return node
        terms = node.terms()
        shared = self.linear((t for t in terms if not t[1].columns), node.constant)
        weight, varying = self.linear(t for t in terms if t[1].columns).scaled()
        extreme = self.node("lowest" if weight > 0 else "highest", varying)
        return self.linear([(1.0, shared), (weight, extreme)])

    def substitute(
        self,
        root: Node,
        replacements: dict[Node, Node],
        is_entered: Callable[[Node], bool] = lambda _: True,
    ) -> Node:
        copies = dict(replacements)
        for node in walk([root], lambda n: not is_entered(n)):
            if node not in copies and is_entered(node) and any(arg in copies for arg in node.args):
                args = [copies.get(arg, arg) for arg in node.args]
                if node.op == "add":
                    copies[node] = self.linear(zip(node.extra[1], args, strict=True), node.constant)
                elif node.op == "mul":
                    copies[node] = self.product(zip(args, node.extra, strict=True))
                else:
                    copies[node] = self.node(node.op, *args, extra=node.extra)
        return copies.get(root, root)


class ExactGraph(Graph):
    """Numbers are fractions, or "constant" nodes, so the graph is valid at any precision.

    It shares its inputs with `base`.
    """

    is_exact = True
    coerce = Fraction

    def __init__(self, base: Graph) -> None:
        self._base = base
        super().__init__(base.ids)

    def node(self, op: str, *args: Node, extra: Any = None) -> Node:
        if op in INPUTS:
            return self._base.node(op, extra=extra)
        return super().node(op, *args, extra=extra)

    def number(self, value: float) -> Node:
        if isinstance(value, float) and not math.isfinite(value):
            return self.node("constant", extra=sp.sympify(value))
        return super().number(value)

    def constant(self, number: sp.Expr) -> Node:
        if number.is_Rational or number.is_Float:
            exact = sp.Rational(number)
            return self.node("number", extra=Fraction(int(exact.p), int(exact.q)))
        coefficient, rest = number.as_coeff_Mul(rational=True)
        rest = rest if rest.evalf().is_extended_real else sp.nan
        return self.mul(self.constant(coefficient), self.node("constant", extra=rest))


def _raise_weight(weight: float, power: int) -> float:
    try:
        return weight**power
    except OverflowError:
        return math.nan  # which leaves the point to the stable program
