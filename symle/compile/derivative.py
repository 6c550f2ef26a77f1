"""Exact derivatives on the graph, multiplied out so that sums over rows become dot products."""

from collections.abc import Sequence

from .arrays import array_derivative
from .functions import FUNCTIONS, Differenced
from .graph import Graph, Node, walk
from .integrals import INTEGRALS, integral_derivative


class Derivative:
    """d/du, where the variable (a parameter or a predictor) changes at `rate` with u.

    With `direct`, predictors count as variables of their own.
    """

    def __init__(self, graph: Graph, variable: Node, rate: Node, direct: bool = False) -> None:
        self._g, self._variable, self._rate, self._direct = graph, variable, rate, direct
        self._memo: dict[Node, Node] = {variable: rate}

    def __call__(self, node: Node) -> Node:
        if not node.params & self._variable.params:
            return self._g.zero
        if node not in self._memo:
            self._memo[node] = self._derive(node)
        return self._memo[node]

    def _derive(self, node: Node) -> Node:
        g = self._g
        if node.op == "add":
            return g.linear((weight, self(term)) for weight, term in node.terms())
        if node.op == "mul":
            return self._chain(
                [(g.product([(node, 1), (base, -1)], k), base) for base, k in node.factors()]
            )
        if node.op in INTEGRALS:
            return integral_derivative(g, node, self)
        if node.op == "dot" and self._variable.op == "vector":
            return node.args[0]
        if node.op in ("dot", "entry", "logdet"):
            return array_derivative(g, node, self)
        if node.op == "total":
            return g.total(self(node.args[0]))
        if node.op == "hold" and not self._direct:
            return self._through_predictors(node.args[0])
        if node.op in ("whole", "hold") or (node.op == "predictor" and not self._direct):
            return self(node.args[0])
        if node.op in ("param", "predictor", "lowest", "highest", "rows", "centre"):
            return g.zero
        moving = [i for i, arg in enumerate(node.args) if self(arg) is not g.zero]
        links = [(partial_derivative(g, node, i), node.args[i]) for i in moving]
        if g.is_exact:
            links = [(g.mul(g.wrap("whole", f), *self._list_gates(u)), u) for f, u in links]
        return self._chain(links)

    def _list_gates(self, argument: Node) -> list[Node]:
        """Where z = 0, f(θ·z) is constant in θ, even if f has an infinite derivative at 0."""
        g, factors = self._g, argument.scaled()[1].factors()
        fixed = [z for z, k in factors if k > 0 and z.columns and not z.params]
        return [g.node("!=", z, g.zero) for z in fixed]

    def _chain(self, links: list[tuple[Node, Node]]) -> Node:
        """Σ outer × d(inner)."""
        g, terms = self._g, []
        for outer, inner in links:
            change = self(inner)
            if change.columns and g.is_exact and not _has_stack(change):
                # The stable program subtracts first: (a′ − b′)/(a − b) loses fewer digits.
                terms.append((1.0, g.mul(outer, g.wrap("whole", change))))
            elif change.columns:
                terms += [(weight, g.mul(outer, term)) for weight, term in change.terms()]
                terms.append((change.constant, outer))
            elif change is not g.zero:
                terms.append((1.0, g.mul(outer, change)))
        return g.linear(terms)

    def _through_predictors(self, function: Node) -> Node:
        """∂F/∂η is one array for all the coefficients in η; only their covariates differ."""
        g = self._g
        links = [(self._variable, self._rate)]
        links += [(n, self(n)) for n in walk([function]) if n.op == "predictor"]
        return g.add(
            *(
                g.mul(held_slope(g, function, variable), rate)
                for variable, rate in links
                if rate is not g.zero
            )
        )


def _has_stack(node: Node) -> bool:
    return any(base.op == "stack" for _, term in node.terms() for base, _ in term.factors())


def partial_derivative(g: Graph, node: Node, index: int) -> Node:
    """The derivative of a function by one argument: by its rule, or else as a "slope" node."""
    name, by = node.extra if node.op == "slope" else (node.op, ())
    partials = FUNCTIONS[name].partials
    if not partials:
        return g.zero
    rule = partials[index]
    if isinstance(rule, Differenced):
        return g.node("slope", *node.args, extra=(name, tuple(sorted((*by, index)))))
    if not by:
        return rule(g, node, *node.args)
    # A mixed derivative applies the exact rule first, to formal arguments.
    formal = [g.node("param", extra=i) for i in range(len(node.args))]
    result = rule(g, g.node(name, *formal), *formal)
    for i in by:
        result = Derivative(g, formal[i], g.one)(result)
    actual = {f: g.wrap("whole", arg) for f, arg in zip(formal, node.args, strict=True)}
    return g.wrap("whole", g.substitute(result, actual))


def held_slope(g: Graph, function: Node, variable: Node) -> Node:
    key = (function, variable)
    if key not in g.slopes:
        weight, slope = Derivative(g, variable, g.one, direct=True)(function).scaled()
        g.slopes[key] = g.mul(g.node("hold", slope) if slope.columns else slope, scale=weight)
    return g.slopes[key]


def score_and_information(graph: Graph, value: Node, by: Sequence[Derivative]) -> list[Node]:
    """The gradient, then minus the Hessian's upper triangle, row by row."""
    score = [d(value) for d in by]
    return score + [graph.mul(d(s), scale=-1) for i, s in enumerate(score) for d in by[i:]]
