"""Bounds on the fast program's rounding errors, as nodes that it computes with its outputs.

Most operations need none. A product of accurate factors is accurate, and so is a sum of terms with
one sign, or the difference of two inputs. Digits are lost where a sum cancels, where a function
is ill-conditioned, and where a value leaves the range of doubles. Only those are monitored: by
scalar arithmetic, or by one dot product for each array.

The bounds are of first order, in roundings, and on rows they are root mean squares.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .derivative import partial_derivative
from .differences import STEPS_PER_REACH, UNIT_ROUNDOFF
from .functions import ARRAY_FUNCTIONS, FUNCTIONS, VETOES, Differenced, Trait, get_traits, on_rows
from .graph import INPUTS, WRAPPERS, Graph, Node, get_rank, walk
from .integrals import INTEGRAL_ERROR, INTEGRALS
from .node_facts import NodeFacts

# In roundings. Beyond it, a first-order bound is no guide, and blocks of coefficients are inexact.
MAX_RELATIVE_ERROR = 1e8
MAX_EXPONENT = 300  # of 10, for a product whose factors may underflow or overflow
MAX_TERM_COUNT = 6  # arrays that are followed one by one; more are merged into one
TINY = 1e-300
NEGLIGIBLE_ERROR = 4  # in roundings, as that of a few products


class Error(NamedTuple):
    """A bound beyond a few roundings of the value v: Σ |c·m| over `terms`, plus |v|·Σ |ratios|.

    A term maps a product m of arrays, or 1, to its scalar coefficient c. Ratios are scalars.
    """

    terms: dict[Node, Node]
    ratios: frozenset[Node] = frozenset()


ACCURATE = Error({})


class RoundingBounds:
    def __init__(self, graph: Graph, facts: NodeFacts, value: Node) -> None:
        """`value` is the output whose derivatives the others are, if there are any."""
        self.graph, self._facts, self._value = graph, facts, value
        self._in_value = set(_walk_unvetoed([value]))
        self._errors: dict[Node, Error] = {}
        self._limited: dict[Node, None] = {}  # ratios that must stay below MAX_RELATIVE_ERROR

    def may_cancel(self, node: Node) -> bool:
        """If not, its relative error is one of those that `build_validity` limits."""
        error = self._get_error(node)
        self._limit(error.ratios)
        return bool(error.terms)

    def bound_error(self, node: Node) -> Node:
        """For a scalar."""
        error = self._get_error(node)
        if error.terms and not error.ratios:
            return error.terms[self.graph.one]
        return self.build_norm([*error.terms.values(), self._amplify(node, error.ratios)])

    def build_validity(self, outputs: Sequence[Node]) -> Node:
        """A node that exceeds 1 where the bounds on the `outputs` don't hold."""
        g = self.graph
        for node in _walk_unvetoed(outputs):
            if node.op == "total" and _has_stack(node):
                self._limit(self._get_error(node).ratios)
        limited = self.build_norm(ratio for ratio in self._limited if ratio.op != "number")
        excess = g.mul(limited, scale=1 / MAX_RELATIVE_ERROR)
        return self.build_norm([excess, *self._limit_ranges(outputs)])

    def build_norm(self, nodes: Iterable[Node]) -> Node:
        """The part that is free of the parameters is computed once for all points."""
        g = self.graph
        signed = ((n, n.extra if n.op == "number" else n.scaled()[0]) for n in nodes)
        parts = {g.mul(n, scale=-1) if sign < 0 else n for n, sign in signed} - {g.zero}
        parts = {arg for n in parts for arg in (n.args if n.op == "norm" else (n,))}
        fixed = sorted((n for n in parts if not n.params), key=get_rank)
        moving = sorted((n for n in parts if n.params), key=get_rank)
        if len(fixed) > 1 and moving:
            fixed = [g.node("norm", *fixed)]
        if len(parts) == 1 and self._facts.get_span(only := next(iter(parts))).nonnegative:
            return only
        return g.node("norm", *fixed, *moving) if parts else g.zero

    def _amplify(self, node: Node, ratios: frozenset[Node]) -> Node:
        g = self.graph
        return g.mul(node, self.build_norm([g.one, *ratios])) if ratios else node

    def _collect(self, products: Iterable[Node]) -> dict[Node, Node]:
        g = self.graph
        coefficients: dict[Node, list[Node]] = {}
        for product in products:
            if product is not g.zero:
                weight, rest = g.wrap("whole", product).scaled()
                shared, varying = g.split(rest)
                coefficients.setdefault(varying, []).append(g.mul(shared, scale=weight))
        terms = {varying: self.build_norm(parts) for varying, parts in coefficients.items()}
        if len(terms) <= MAX_TERM_COUNT:
            return terms
        return {self.build_norm(g.mul(c, m) for m, c in terms.items()): g.one}

    def _list_terms(self, error: Error, factor: Node) -> list[Node]:
        return [self.graph.mul(c, m, factor) for m, c in error.terms.items()]

    def _measure(self, product: Node) -> Node:
        """The root mean square over the rows."""
        g = self.graph
        weight, rest = g.wrap("whole", product).scaled()
        shared, varying = g.split(rest)
        if varying is g.one:
            return product
        squares = g.node("total", g.power(g.node("monitored", varying), 2))
        return g.mul(shared, g.node("sqrt", g.mul(squares, g.power(g.size, -1))), scale=weight)

    def _limit(self, ratios: Iterable[Node]) -> frozenset[Node]:
        ratios = frozenset(ratios)
        self._limited |= dict.fromkeys(ratios)
        return ratios

    def _compare_norms(self, node: Node, error: Error) -> frozenset[Node]:
        """The error's norm relative to the node's, which a row at a zero does not upset."""
        g = self.graph
        if not error.terms:
            return frozenset()
        size = g.power(g.node("norm", self._measure(node), g.number(TINY)), -1)
        return self._limit(g.mul(self._measure(t), size) for t in self._list_terms(error, g.one))

    def _get_error(self, node: Node) -> Error:
        if node not in self._errors:
            self._errors[node] = (
                ACCURATE
                if self._facts.is_exact(node) and self._is_sharp(node)
                else self._analyse(node)
            )
        return self._errors[node]

    def _is_sharp(self, node: Node) -> bool:
        """A step function is exact unless its argument has lost most of its digits."""
        for inner in walk([node], lambda n: Trait.STEP in get_traits(n)):
            if Trait.STEP in get_traits(inner) and inner in self._in_value:
                for arg in inner.args:
                    error = self._get_error(arg)
                    self._limit(error.ratios | self._compare_norms(arg, error))
        return True

    def _analyse(self, node: Node) -> Error:
        if node.op in (*VETOES, "rounding_width", "rows", "stack", *ARRAY_FUNCTIONS):
            return ACCURATE
        if node.op in WRAPPERS:
            return self._get_error(node.args[0])
        if node.op == "dot":
            pairs = zip(*(arg.args for arg in node.args), strict=True)
            return Error(
                self._collect(t for z, b in pairs for t in self._list_terms(self._get_error(z), b))
            )
        if node.op == "add":
            return self._analyse_sum(node)
        if node.op == "mul":
            return self._analyse_product(node)
        if node.op == "total":
            return self._analyse_total(node)
        if node.op in ("lowest", "highest"):
            g, error = self.graph, self._get_error(node.args[0])
            terms = self._list_terms(error, g.node("sqrt", g.size))
            return Error(self._collect(map(self._measure, terms)), error.ratios)
        return self._analyse_function(node)

    def _analyse_sum(self, node: Node) -> Error:
        g, facts = self.graph, self._facts
        terms, constant = node.terms(), g.number(node.constant)
        if node.params and not node.columns:
            terms, constant = g.gathered(node)  # as the code computes it
        elif node.columns:
            constant = g.linear((t for t in terms if not t[1].columns), node.constant)
            terms = [t for t in terms if t[1].columns]
        terms = [
            (w, t) for w, t in (*terms, (1.0, constant)) if t is not g.zero and t.op not in VETOES
        ]
        errors = [self._get_error(term) for _, term in terms]
        parts = [g.mul(term, scale=weight) for weight, term in terms]
        products = [
            product
            for (weight, _), error in zip(terms, errors, strict=True)
            for product in self._list_terms(error, g.number(weight))
        ]
        ratios = frozenset[Node]().union(*(error.ratios for error in errors))
        if len(parts) == 2 and all(map(facts.is_exact, parts)):
            return ACCURATE
        if len(parts) < 2 or {facts.get_span(part).direction for part in parts} in ({1}, {-1}):
            return Error(self._collect(products), ratios)
        if not node.columns:
            return Error(self._collect([*products, self._amplify(self.build_norm(parts), ratios)]))
        for part, error in zip(parts, errors, strict=True):
            if error.ratios:
                products.append(g.mul(g.wrap("whole", part), self.build_norm(error.ratios)))
        # One term is no larger than the sum and the others together: leave out the costliest.
        rounded = [part for part in parts if not self._is_backward_stable(part, node)]
        rounded.sort(key=lambda part: (bool(part.columns), not part.params, part.rank))
        return Error(self._collect([*products, *rounded[:-1]]))

    def _is_backward_stable(self, term: Node, total: Node) -> bool:
        """Whether rounding the term is like changing, by one rounding, an input that it alone has.

        y − f(θ) is then as accurate as the data allow, however much of it cancels.
        """
        rest = term.scaled()[1]
        kinds = (*INPUTS, "predictor", "centre") if total in self._in_value else ("column",)
        bases = (base for base, _ in rest.factors())
        if total not in self._in_value and not rest.params and self._facts.is_exact(rest):
            bases = (base for base in self._facts.get_inputs(rest))  # 1 − y is as good as y
        candidates = {base for base in bases if base.op in kinds}
        if not candidates:
            return False
        outside = set(walk(t for _, t in total.terms() if t is not rest))
        if total in self._in_value:
            outside.update(_walk_unvetoed([self._value], total))
        # A predictor stands for its coefficients.
        shared = sum(node.params for node in outside if node.op == "param")
        is_private = (base not in outside and not base.params & shared for base in candidates)
        return rest.op == "centre" or any(is_private)

    def _analyse_product(self, node: Node) -> Error:
        g, products, ratios = self.graph, [], set[Node]()
        inexact = []
        for base, power in node.factors():
            error = self._get_error(base)
            ratios |= error.ratios
            terms = self._list_terms(error, g.power(base, -1, abs(power)))
            if terms and not base.columns and (power < 0 or base.op == "exp"):
                ratios |= self._limit(terms)
            elif terms:
                products += [g.mul(term, node) for term in terms]
                if power > 0:
                    inexact.append((base, power, error))
        if sum(power for _, power, _ in inexact) > 1:
            if not node.columns or self._has_large_factor(node):
                products.append(self._bound_higher_order(node, inexact))
            else:
                for base, _, error in inexact:
                    self._compare_norms(base, error)
        return Error(self._collect(products), frozenset(ratios))

    def _has_large_factor(self, node: Node) -> bool:
        return any(k < 0 or self._facts.can_overflow(base) for base, k in node.factors())

    def _bound_higher_order(self, node: Node, inexact: Sequence[tuple[Node, int, Error]]) -> Node:
        """Factors that have all cancelled to 0 hide each other's errors, as in (1 − cos a)²/a⁴."""
        g, factors, ratios = self.graph, [(node, 1)], []
        for base, power, error in inexact:
            bound = g.node("norm", *self._list_terms(error, g.number(UNIT_ROUNDOFF)))
            # The terms of second and higher order are at most ∏w·(Σe/w)², for w = |v| + e.
            is_square = len(inexact) == 1 and power == 2
            widened = bound if is_square else g.node("norm", base, bound, g.number(TINY))
            factors += [(base, -power), (widened, power)]
            ratios.append(g.mul(bound, g.power(widened, -1)))
        return g.product([*factors, (self.build_norm(ratios), 2)], 1 / UNIT_ROUNDOFF)

    def _analyse_total(self, node: Node) -> Error:
        g, (term,) = self.graph, node.args
        products, ratios = [], set[Node]()
        factors = term.factors()
        for base, power in factors:
            error = self._get_error(base)
            ratios |= error.ratios
            additive = {}
            for varying, coefficient in error.terms.items():
                relative = g.mul(coefficient, varying, g.power(base, -1))
                if power < 0 or any(b is base and k > 0 for b, k in varying.factors()):
                    ratios |= self._limit([self._measure(relative)])
                else:
                    additive[varying] = coefficient
            if additive and (len(factors) > 1 or power > 1):
                ratios |= self._compare_norms(base, Error(additive))
                if (leverage := self._build_leverage(factors)) is not g.one:
                    weighted = Error(self._collect(self._list_terms(Error(additive), leverage)))
                    ratios |= self._compare_norms(g.mul(base, leverage), weighted)
            has_other_arrays = len(factors) > 1 and node in self._in_value
            if has_other_arrays or term is base:
                terms = self._list_terms(Error(additive), g.mul(term, g.power(base, -1)))
                products += [g.mul(g.size, self._measure(product)) for product in terms]
        if node in self._in_value and len(factors) > 1:
            inexact = [(b, k, e) for b, k in factors if k > 0 and (e := self._get_error(b)).terms]
            if sum(power for _, power, _ in inexact) > 1 and self._has_large_factor(term):
                products.append(
                    g.mul(g.size, self._measure(self._bound_higher_order(term, inexact)))
                )
        return Error(self._collect(products), frozenset(ratios))

    def _build_leverage(self, factors: Sequence[tuple[Node, int]]) -> Node:
        """The squared covariates in a term of the Hessian, by which one row may outweigh all."""
        return self.graph.product(
            (self.build_norm(base.args) if base.op == "stack" else base, 2)
            for base, power in factors
            if power == 2 and base.op in ("stack", "column")
        )

    def _analyse_function(self, node: Node) -> Error:
        g, facts, traits = self.graph, self._facts, get_traits(node)
        products, ratios = [], set[Node]()
        if node.op == "slope":
            name, by = node.extra
            products += self._divide_by_steps(name, by, node.args, len(by) * FUNCTIONS[name].error)
        own_error = (
            INTEGRAL_ERROR
            if node.op in INTEGRALS
            else FUNCTIONS[node.op].error
            if node.op in FUNCTIONS
            else 0
        )
        if own_error > NEGLIGIBLE_ERROR:
            ratios.add(g.number(own_error))
        if Trait.ABSOLUTE_ERROR in traits:
            products.append(g.number(own_error))
        partials = FUNCTIONS[node.op].partials if node.op in FUNCTIONS else ()
        for index, arg in enumerate(node.args):
            error = self._get_error(arg)
            if facts.is_exact(arg) or arg.scaled()[1].op == "rounding_width":
                continue
            if partials and isinstance(partials[index], Differenced):
                # The function changes by about its own size over the reach, as it does at a pole.
                parts = self._divide_by_steps(node.op, (index,), node.args, 1 / STEPS_PER_REACH)
                products += [g.mul(part, g.wrap("whole", arg)) for part in parts]
            if (
                not partials
                or isinstance(partials[index], Differenced)
                or node.op in ("Max", "Min")
            ):
                ratios |= self._limit(error.ratios | self._compare_norms(arg, error))
                continue
            terms = self._list_terms(error, g.one)
            is_benign = Trait.WELL_CONDITIONED in traits
            is_benign |= Trait.POWER_LIKE in traits and facts.get_span(arg).nonnegative
            if node.op in ("sqrt", "Abs"):
                ratios |= error.ratios
            elif error.ratios or not is_benign or (node.op == "exp" and not node.columns):
                terms.append(self._amplify(arg, error.ratios))
            if not terms:
                continue
            if node.op not in ("log", "log_abs", "sqrt", "pow", "Abs", "log1p", "loggamma"):
                # Far from its true argument, a function that saturates would hide the error.
                self._limit(map(self._measure, self._list_terms(error, g.one)))
            # The derivative of |u| vanishes where u has cancelled to 0, and its error does not.
            derivative = g.one if node.op == "Abs" else partial_derivative(g, node, index)
            products += [g.mul(term, derivative) for term in terms]
        return Error(self._collect(products), frozenset(ratios))

    def _divide_by_steps(
        self, name: str, by: tuple[int, ...], args: Sequence[Node], scale: float
    ) -> list[Node]:
        """The size of a function over the steps of its differences."""
        g = self.graph
        quotient = g.power(g.node("divisor", *args, extra=(name, by)), -1, scale)
        has_offset = Trait.ABSOLUTE_ERROR in FUNCTIONS[name].traits
        return [g.mul(g.node(name, *args), quotient), quotient if has_offset else g.zero]

    def _limit_ranges(self, outputs: Sequence[Node]) -> list[Node]:
        """Ratios that exceed 1 where an underflow or overflow could give a finite, wrong result."""
        g, facts = self.graph, self._facts
        nodes = list(_walk_unvetoed(outputs))
        nested = set(
            walk(
                arg
                for node in nodes
                for arg, power in (
                    node.factors() if node.op == "mul" else ((a, 1) for a in node.args)
                )
                if power < 0 or node.op in FUNCTIONS
            )
        )
        exponents: dict[
            tuple[Node, int], float
        ] = {}  # of a limit on |node| from above (1) or below

        def require(node: Node, side: int, exponent: float) -> None:
            if facts.can_overflow(node) if side > 0 else facts.can_underflow(node):
                exponents[node, side] = min(exponent, exponents.get((node, side), exponent))

        for node in nodes:
            if node.op == "mul":
                large = [
                    (b, k)
                    for b, k in node.factors()
                    if (facts.can_overflow(b) if k > 0 else facts.can_underflow(b))
                ]
                small = [
                    b
                    for b, k in node.factors()
                    if (facts.can_underflow(b) if k > 0 else facts.can_overflow(b))
                ]
                degree = sum(abs(k) for _, k in large)
                for base, power in large:
                    if any(other is not base for other in small):
                        require(base, 1 if power > 0 else -1, MAX_EXPONENT / degree)
            elif Trait.STEP in get_traits(node) and node in self._in_value:
                for arg, side in itertools.product(node.args, (1, -1)):
                    require(arg, side, MAX_EXPONENT)
            elif node.op in FUNCTIONS and node.op != "exp" and FUNCTIONS[node.op].partials:
                is_logarithm = Trait.LOGARITHMIC in get_traits(node)
                form = (
                    is_logarithm and node.columns and node.op != "logaddexp" and on_rows(g, node)
                ) or node
                for arg in form.args:
                    if node in nested:
                        require(arg, 1, MAX_EXPONENT)
                    if form.op != "log1p" and Trait.WELL_CONDITIONED not in get_traits(form):
                        require(arg, -1, MAX_EXPONENT)
        ratios = []
        for (node, side), exponent in exponents.items():
            magnitude = node if facts.get_span(node).direction else g.node("Abs", node)
            if node.columns:
                is_highest = (side > 0) == (facts.get_span(magnitude).direction > 0)
                magnitude = g.node(
                    "highest" if is_highest else "lowest", g.node("monitored", magnitude)
                )
            ratios.append(g.power(g.wrap("whole", magnitude), side, 10.0**-exponent))
        return ratios


def _walk_unvetoed(roots: Iterable[Node], excluded: Node | None = None) -> Iterable[Node]:
    return walk(roots, lambda node: node.op in VETOES or node is excluded)


def _has_stack(total: Node) -> bool:
    return any(base.op == "stack" for base, _ in total.args[0].factors())
