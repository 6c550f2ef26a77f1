"""From the graph to straight-line Python, on floats or on arrays."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .functions import implementation, on_rows
from .graph import REDUCTIONS, WRAPPERS, Graph, Node
from .integrals import INTEGRALS, integrator
from .monomials import Monomial, Monomials, monomial
from .reductions import IN_PANELS
from .runtime import define, listed

MAX_REPEATS = 8  # of a factor; a higher power is one call
ARITHMETIC = ("{} + {}", "{} - {}", "{} * {}", "{} / {}")

Line = tuple[str, str, tuple[str, ...]]  # target, template, operands


class Style(NamedTuple):
    grouped: bool  # scalars are arrays, with an entry for each group
    weighted: bool


class Code:
    """Straight-line code in which no instruction is written twice."""

    def __init__(
        self,
        graph: Graph,
        style: Style,
        resolve: Callable[[Node], str | None],
        is_integrand: bool = False,
    ) -> None:
        """`resolve` names the nodes that are computed elsewhere.

        In an integrand, zero wins in products and nothing raises. Elsewhere, what all rows share
        is combined before it meets an array.
        """
        self._is_integrand, self._regroup = is_integrand, not is_integrand
        self._g, self._style, self._resolve = graph, style, resolve
        self._names: dict[Node, str] = {}
        self._numbered: dict[tuple[str, tuple[str, ...]], str] = {}
        self.lines: list[Line] = []
        self.functions: dict[str, Any] = {}
        self.named: set[str] = set()  # values that some statement refers to by name
        self.monomials = Monomials()
        self.lone_logs: set[Node] = set()  # logarithms that are only added up
        self.guards: dict[Node, Node] = {}

    def name(self, node: Node) -> str:
        if node not in self._names:
            if node.op in ("number", "constant"):
                self._names[node] = self._literal(node.extra)
            else:
                self._names[node] = self._resolve(node) or self._compute(node)
        return self._names[node]

    def _literal(self, value: float) -> str:
        return f"({float(value)!r})"

    def instruction(self, template: str, *operands: str) -> str:
        key = (template, operands)
        if key not in self._numbered:
            self._numbered[key] = f"v{len(self._numbered)}"
            self.lines.append((self._numbered[key], template, operands))
        return self._numbered[key]

    def _compute(self, node: Node) -> str:
        if node.op in WRAPPERS:
            return self.name(node.args[0])
        if node.op in REDUCTIONS:
            return self._reduction(node)
        if node.op == "add":
            return self._sum(node)
        if node.op == "mul":
            return self._product(node)
        if node.columns and not self._is_integrand and (form := on_rows(self._g, node)):
            return self.name(form)
        one_float = not (node.columns or self._style.grouped)
        function = f"f{node.id}"
        if node.op in INTEGRALS:
            self.functions[function] = compile_integral(self._g, node)
        else:
            self.functions[function] = implementation(node, one_float)
        slots = ", ".join(["{}"] * len(node.args))
        slots = {"vector": f"({slots},)", "dot": "{1}, {0}"}.get(node.op, slots)
        if node in self.guards:
            operands = map(self.name, (self.guards[node], *node.args))
            return self.instruction(f"guarded({{}}, {function}, {slots})", *operands)
        return self.instruction(f"{function}({slots})", *map(self.name, node.args))

    def _sum(self, node: Node) -> str:
        terms, constant = node.terms(), self._g.number(node.constant)
        if self._gathers(node):
            terms, constant = self._g.gathered(node)
        if node.columns and self._regroup:
            constant = self._g.linear((t for t in terms if not t[1].columns), node.constant)
            terms = [t for t in terms if t[1].columns]
        if constant is not self._g.zero:
            terms.append((1.0, constant))
        first = next((term for term in terms if term[0] > 0), terms[0])
        terms.remove(first)
        total = self._scaled(*first)
        for weight, term in terms:
            template = "{} + {}" if weight > 0 else "{} - {}"
            if node.columns and term.scaled()[1].op == "centre" and not self._style.grouped:
                template = template.format("{0}", "{1}") + " if {1} else {0}"
            total = self.instruction(template, total, self._scaled(abs(weight), term))
        return total

    def _scaled(self, weight: float, node: Node) -> str:
        if weight == 1:
            return self.name(node)
        if not (node.columns and self._regroup):
            if weight == -1:
                return self.instruction("-{}", self.name(node))
            return self.instruction("{} * {}", self._literal(weight), self.name(node))
        shared, varying = self._g.split(node)
        return self._times(self.name(varying), self.name(self._g.mul(shared, scale=weight)))

    def _times(self, a: str, b: str) -> str:
        if self._literal(-1.0) in (a, b):
            return self.instruction("-{}", a if b == self._literal(-1.0) else b)
        return self.instruction("times({}, {})" if self._is_integrand else "{} * {}", a, b)

    def _product(self, node: Node) -> str:
        shared, varying = self._g.split(node)
        if node.columns and self._regroup and shared is not self._g.one:
            return self._times(self.name(varying), self.name(shared))
        if node.columns and self._regroup and max(map(abs, node.extra)) <= MAX_REPEATS:
            return self._monomial(monomial(node))
        fixed, moving = self._g.split_fixed(node)
        if self._gathers(node) and fixed.op == "mul":
            return self._times(self.name(fixed), self.name(moving))
        # Factors alternate, as in (S′/S)·(S′/S), so that no partial product overflows.
        placed = []
        for base, power in node.factors():
            name, repeats = self._factor(base, power < 0), abs(power)
            if repeats > MAX_REPEATS:
                name, repeats = self.instruction(f"{{}} ** {repeats}", name), 1
            placed += [(place, name) for place in range(repeats)]
        return reduce(self._times, (name for _, name in sorted(placed, key=lambda pair: pair[0])))

    def _gathers(self, node: Node) -> bool:
        """Whether what is free of θ in this scalar can be worked out once, ahead of every point."""
        return bool(node.params) and not node.columns and self._regroup

    def _factor(self, base: Node, divides: bool) -> str:
        template = "reciprocal({})" if self._is_integrand else "1.0 / {}"
        return self.instruction(template, self.name(base)) if divides else self.name(base)

    def _monomial(self, factors: Monomial) -> str:
        if len(factors) == 1:
            return self._factor(*factors[0])
        made = self.monomials.made
        if factors not in made:
            made[factors] = self._times(*map(self._monomial, self.monomials.halves(factors)))
        return made[factors]

    def _reduction(self, node: Node) -> str:
        (term,), (grouped, weighted) = node.args, self._style
        if node.op == "rows":
            is_array = term.columns or term.op == "weight"
            return self.name(term) if is_array else self._times(self.name(term), "ones(w)")
        if node.op in ("lowest", "highest"):
            which = "min" if node.op == "lowest" else "max"
            if grouped:
                return self.instruction(f"{{}}.{which}(axis=-1)", self.name(term))
            return self.instruction(f"{{0}}.item({{0}}.arg{which}())", self.name(term))
        dot = "vecdot({}, {})" if grouped else "float({}.dot({}))"
        if node.op == "centre":
            return self.instruction(f"centre({{}}, w, {grouped})", self.name(term))
        if term in self.lone_logs and not any(self._style):
            return self.instruction("sum_of_logs({}, w)", self.name(term.args[0]))
        factors = summand(self._g, term, weighted)
        if matrices := [base for base, _ in factors if base.op == "stack"]:
            stacks = list(map(self.name, matrices))
            rest = tuple(factor for factor in factors if factor[0].op != "stack")
            row = self._monomial(rest) if rest else "w"
            if len(stacks) == 1:
                return self.instruction("{}.dot({})", *stacks, row)
            if matrices[0] is matrices[1] and len(matrices[0].args) in IN_PANELS:
                return self.instruction("gram({}, {})", stacks[0], row)
            return self.instruction("({} * {}).dot({}.T)", stacks[0], row, stacks[1])
        if len(factors) == 1:
            return self.instruction(dot, "w", self._monomial(factors))
        return self.instruction(dot, *map(self._monomial, self.monomials.halves(factors)))

    def _tidied(self, results: Sequence[str], on_arrays: bool) -> list[Line]:
        """A reciprocal that is used once becomes a division.

        Numbers that meet arrays become arrays, which spares NumPy a conversion in each call.
        """
        uses = Counter([*results, *self.named, *(name for line in self.lines for name in line[2])])
        divisors = {
            target: operands[0]
            for target, text, operands in self.lines
            if text == "1.0 / {}" and uses[target] == 1
        }
        lines, merged = [], set()
        for target, text, operands in self.lines:
            if text == "{} * {}" and (name := next(filter(divisors.get, operands), None)):
                text, operands = "{} / {}", (operands[operands[0] == name], divisors[name])
                merged.add(name)
            elif text == "1.0 / {}":
                text, operands = "{} / {}", (self._literal(1.0), *operands)
            if on_arrays and text in ARITHMETIC:
                operands = tuple(map(self._as_array, operands))
            lines.append((target, text, operands))
        return [line for line in lines if line[0] not in merged]

    def _as_array(self, operand: str) -> str:
        if not operand.startswith("("):
            return operand
        value = float(operand[1:-1])
        name = f"n{self._g.number(value).id}"
        self.functions[name] = np.array(value)
        return name

    def statements(self, results: Sequence[str]) -> list[str]:
        """Scalar statements. A value used once is written where it is used."""
        lines = self._tidied(results, self._style.grouped)
        uses = Counter(name for line in lines for name in line[2])
        pending: dict[str, str] = {}
        statements = []
        for target, text, operands in lines:
            source = text.format(*(pending.get(name, name) for name in operands))
            if (
                uses[target] == 1
                and target not in results
                and target not in self.named
                and len(source) < 300
            ):
                pending[target] = f"({source})"
            else:
                statements.append(f"{target} = {source}")
        return statements

    def recycling(self, results: Sequence[str]) -> list[str]:
        """The statements and a return. Dead arrays lose their names, so their memory stays hot."""
        lines = self._tidied(results, True)
        last_use = {name: i for i, line in enumerate(lines) for name in line[2]}
        last_use |= dict.fromkeys(results, len(lines))
        slots: dict[str, str] = {}
        free: list[str] = []
        statements = []
        for i, (target, text, operands) in enumerate(lines):
            source = text.format(*(slots.get(name, name) for name in operands))
            free += [slots[n] for n in dict.fromkeys(operands) if n in slots and last_use[n] == i]
            slots[target] = free.pop() if free else target
            statements.append(f"{slots[target]} = {source}")
        return [*statements, f"return ({listed(slots.get(name, name) for name in results)})"]


def compile_integral(g: Graph, node: Node) -> Callable[..., Any]:
    def compile_integrand(integrand: Node, arguments: list[Node]) -> Callable[..., Any]:
        names = {argument: f"a{i}" for i, argument in enumerate(arguments)}
        code = Code(g, Style(grouped=True, weighted=False), names.get, is_integrand=True)
        body = code.recycling([code.name(integrand)])
        return define(listed(names.values()), [*body[:-1], body[-1] + "[0]"], code.functions)

    return integrator(g, node, compile_integrand)


def summand(g: Graph, term: Node, weighted: bool) -> Monomial:
    high = term.op == "mul" and max(map(abs, term.extra)) > MAX_REPEATS
    return ((g.node("weight"), False),) * weighted + (((term, False),) if high else monomial(term))
