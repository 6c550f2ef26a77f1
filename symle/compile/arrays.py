"""Linear predictors as matrix products, and functions of a positive-definite matrix."""

import math
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from .graph import Graph, Node, walk

DOT_FROM = 3  # coefficients; with fewer, products one by one are as quick


def stack(*columns: Any) -> Any:
    rows = 1
    for column in columns:
        if type(column) is np.ndarray:
            rows = len(column)
            break
    result = np.empty((len(columns), rows))
    for j, column in enumerate(columns):
        result[j] = column
    return result


def _spectrum(triangle: Sequence[Any]) -> tuple[Any, Any, Any]:
    """Of the matrix scaled to a unit diagonal; the eigenvalues are NaN unless it is definite."""
    d = math.isqrt(2 * len(triangle))
    entries = np.stack(np.broadcast_arrays(*triangle), -1)
    matrix = np.empty((*entries.shape[:-1], d, d))
    rows, columns = np.triu_indices(d)
    matrix[..., rows, columns] = matrix[..., columns, rows] = entries
    scale = np.sqrt(matrix.diagonal(0, -1, -2))
    scaled = matrix / scale[..., None] / scale[..., None, :]
    values, vectors = np.linalg.eigh(np.where(np.isfinite(scaled), scaled, 0.0))
    return np.where(values[..., :1] > 1e-14, values, np.nan), vectors, scale


def inverse(*triangle: Any) -> Any:
    values, vectors, scale = _spectrum(triangle)
    vectors = vectors / scale[..., None]
    return vectors / values[..., None, :] @ np.swapaxes(vectors, -1, -2)


def log_determinant(*triangle: Any) -> Any:
    values, _, scale = _spectrum(triangle)
    return np.log(values).sum(-1) + 2 * np.log(scale).sum(-1)


def as_dot(g: Graph, predictor: Node) -> Node:
    """Σ θⱼzⱼ as one product of a vector with a matrix of rows."""
    pairs = []
    for weight, term in predictor.terms():
        if (param := next((b for b, _ in term.factors() if b.op == "param"), None)) is None:
            return predictor  # SymPy has put a sign outside a bracket
        pairs.append((param, g.product([(term, 1), (param, -1)], weight)))
    pairs.sort(key=lambda pair: pair[0].extra)
    if len(dict(pairs)) < max(len(pairs), DOT_FROM):
        return predictor
    params, covariates = zip(*pairs, strict=True)
    return g.node("dot", g.node("stack", *covariates), g.node("vector", *params))


def array_derivative(g: Graph, node: Node, d: Callable[[Node], Node]) -> Node:
    """d log|S| = tr(S⁻¹dS) and dS⁻¹ = −S⁻¹ dS S⁻¹. An entry off the diagonal stands twice in S."""
    if node.op == "dot":
        return g.add(
            *(g.mul(z, d(b)) for z, b in zip(*(arg.args for arg in node.args), strict=True))
        )
    triangle = node.args if node.op == "logdet" else node.args[0].args
    matrix = g.node("inverse", *triangle)

    def entry(i: int, j: int) -> Node:
        return g.node("entry", matrix, extra=(min(i, j), max(i, j)))

    terms = []
    places = zip(
        *(side.tolist() for side in np.triu_indices(math.isqrt(2 * len(triangle)))), strict=True
    )
    for (a, b), element in zip(places, triangle, strict=True):
        for k, m in {(a, b), (b, a)} if d(element) is not g.zero else ():
            factor = (
                entry(k, m)
                if node.op == "logdet"
                else g.mul(entry(node.extra[0], k), entry(m, node.extra[1]), scale=-1)
            )
            terms.append(g.mul(factor, d(element)))
    return g.add(*terms)


def separable_dots(value: Node, unbounded: Collection[Node]) -> list[Node]:
    """The products whose coefficients can be differentiated as one vector.

    They must occur nowhere else, and ℓ must be linear in the sums that hold them.
    """
    nodes = list(walk([value]))
    users: dict[Node, int] = {}
    for arg in (arg for node in nodes for arg in node.args):
        users[arg] = users.get(arg, 0) + 1

    def is_linear(mask: int) -> bool:
        for _, term in value.terms():
            holding = [(base, k) for base, k in term.factors() if base.params & mask]
            if (
                term.op not in ("nonnegative", "positive")
                and holding
                and [(b.op, k) for b, k in holding] != [("total", 1)]
            ):
                return False
        inner = (n for total in nodes if total.op == "total" for n in walk(total.args))
        return not any(n.op == "total" and n.params & mask for n in inner)

    dots = [
        node
        for node in nodes
        if node.op == "dot"
        and users[node.args[1]] == 1
        and all(users[b] == 1 and b in unbounded for b in node.args[1].args)
        and is_linear(node.params)
    ]
    # A product of two stacks is taken in the order of their nodes.
    return sorted(dots, key=lambda dot: dot.args[0].rank)


def sign_inside(g: Graph, node: Node) -> Node:
    """−Σ(a − b)z as Σ(b − a)z, which spares negating an array."""
    weight, total = node.scaled()
    if weight == -1 and total.op == "total":
        for held, power in total.args[0].factors():
            if held.op == "hold" and power == 1 and any(w < 0 for w, _ in held.args[0].terms()):
                turned = g.node("hold", g.mul(held.args[0], scale=-1))
                return g.total(g.product([(total.args[0], 1), (held, -1), (turned, 1)]))
    return node


class Blocks(list[Node]):
    """ℓ, its noise, then a score and a triangle of information whose entries are arrays.

    `places` has the positions, in the flat vector, of each block's parameters.
    """

    def __init__(self, nodes: Sequence[Node], places: Sequence[Sequence[int]]) -> None:
        super().__init__(nodes)
        self.places = places
        k = sum(map(len, places))
        targets = [[0], [1], *([2 + j for j in block] for block in places)]
        square = 2 + k + np.arange(k * k).reshape(k, k)
        targets += [
            square[np.ix_(a, b)].ravel().tolist() for i, a in enumerate(places) for b in places[i:]
        ]
        filled = np.zeros(2 + k + k * k, np.intp)
        filled[np.concatenate(targets)] = np.arange(sum(map(len, targets)))
        full = filled[2 + k :].reshape(k, k)
        order = np.concatenate([filled[: 2 + k], np.maximum(full, full.T)[np.triu_indices(k)]])
        self.order = itemgetter(*order.tolist())
        self.flat_count = len(order)
        self._lengths = [len(target) for target in targets]

    def flatten(self, values: Sequence[Any]) -> Any:
        """The outputs' numbers in the order of a point."""
        pairs = zip(values, self._lengths, strict=True)
        return np.array(self.order(np.concatenate([np.ravel(v) + np.zeros(n) for v, n in pairs])))

    def flattened(self, names: Sequence[str]) -> list[str]:
        """Code for the outputs' numbers, block by block. A block that is zero is not an array."""
        return [
            name if n == 1 else f"*{name}.ravel().tolist()" if node.args else f"*[{name}] * {n}"
            for name, node, n in zip(names, self, self._lengths, strict=True)
        ]
