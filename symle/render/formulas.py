"""Laying out one expression, in whichever notation."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from ..algebra import nodes
from ..algebra.nodes import SIZE, Column, Mean, Total, varies
from ..solve import steps
from .names import Names
from .notation import EMPTY, Box, Notation, joined
from .order import factors_in_order, is_negative, terms_in_order

LETTERED = {
    sp.gamma: "Gamma",
    sp.beta: "B",
    sp.zeta: "zeta",
    sp.uppergamma: "Gamma",
    sp.lowergamma: "gamma",
}
WITH_ORDER = {sp.besseli: "I", sp.besselk: "K", sp.besselj: "J"}
SPELLED = {
    "Max": "max",
    "Min": "min",
    "atan": "arctan",
    "asin": "arcsin",
    "acos": "arccos",
    "sign": "sgn",
}
RELATIONS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "<": "<", ">": ">"}
FENCES = {sp.Abs: "|", sp.floor: "⌊", sp.ceiling: "⌈"}


class Printer:
    """`size` is what stands for the number of rows. `abbreviations` name long subexpressions."""

    def __init__(
        self, notation: Notation, names: Names, params: Sequence[sp.Symbol], size: sp.Expr
    ) -> None:
        self.n, self.names, self._params, self._size = notation, names, params, size
        self.abbreviations: dict[sp.Basic, str] = {}
        self._depth = 0  # of sums over rows
        self._flat = not notation.stacks

    def __call__(self, expr: Any) -> Box:
        if isinstance(expr, str):
            return self.n.sign(expr)
        if isinstance(expr, tuple):
            return joined([self(item) for item in expr])
        if isinstance(expr, sp.MatrixBase):
            return self.n.matrix([[self(entry) for entry in row] for row in expr.tolist()])
        expr = sp.sympify(expr, strict=True)
        if expr in self.abbreviations:
            return self.abbreviation(expr)
        return self.in_full(expr)

    def can_abbreviate(self, expr: sp.Basic) -> bool:
        """A letter shows the index of the row, and no other."""
        return True

    def abbreviation(self, expr: sp.Basic) -> Box:
        letter = self.n.name(self.abbreviations[expr])
        return self.n.script(letter, self._index()) if varies(expr) else letter

    def in_full(self, expr: sp.Basic) -> Box:
        for kind in type(expr).__mro__:
            if method := getattr(self, f"_{kind.__name__}", None):
                return method(expr)
        return self._call(self.n.function(type(expr).__name__.replace("_", "")), *expr.args)

    def pieces(self, expr: Any, outermost: bool = True) -> list[Box]:
        """The terms of a sum, each with its sign: the places where a line may break."""
        if isinstance(expr, steps.Polynomial):
            t, *coefficients = expr.args
            terms = [c * t**k for k, c in enumerate(reversed(coefficients)) if c != 0][::-1]
            terms[-1:] = terms_in_order(terms[-1], self._params, False)
        elif not isinstance(expr, sp.Add) or (outermost and expr in self.abbreviations):
            return [self(expr)]
        else:
            terms = terms_in_order(expr, self._params, outermost)
        boxes = []
        for i, term in enumerate(terms):
            minus = is_negative(term) and term not in self.abbreviations
            sign = self.n.sign("−" if minus else "+") if i else self.n.mark("−") if minus else EMPTY
            if minus and term.is_Mul:
                number, factors = term.as_coeff_mul()
                boxes.append(sign + self._product(-number, list(factors)))
            else:
                boxes.append(sign + self(-term if minus else term))
        return boxes

    def _Add(self, expr: sp.Add) -> Box:
        return joined(self.pieces(expr, False))

    _Polynomial = _Add

    def _index(self) -> Box:
        return self.n.name(self.names.own("i", ("index", max(self._depth, 1))))

    def _own(self, name: str) -> Box:
        return self.n.name(self.names.own(name))

    def _Symbol(self, symbol: sp.Symbol, accent: str = "", indexed: bool = True) -> Box:
        if symbol == SIZE:
            return self._own("n") if self._size == SIZE else self(self._size)
        if isinstance(symbol, steps.Letter):
            stem, _, subscript = symbol.name.partition("_")
            stem = self.names.own(stem)
        else:
            stem, subscript = self.names.parts(symbol.name)
        box = self.n.accent(self.n.name(stem), accent) if accent else self.n.name(stem)
        below = [self.n.name(subscript)] * bool(subscript)
        below += (
            [self._index()] if isinstance(symbol, Column) and indexed and self._depth >= 0 else []
        )
        return self.n.script(box, joined(below, Box(",", 0.3))) if below else box

    def _Number(self, number: sp.Number) -> Box:
        if number.is_extended_negative:
            return self.n.mark("−") + self(-number)
        if number.is_Rational and not number.is_Integer:
            return self._fraction(self(number.p), self(number.q))
        # The largest float stands for an open end.
        endless = number is sp.oo or (number.is_Float and number > 1e308)
        return (
            self.n.mark("∞" if endless else str(number))
            if not number.is_Float or endless
            else self._digits(float(number))
        )

    def _digits(self, value: float) -> Box:
        text = (
            f"{abs(value):.0f}" if value.is_integer() and abs(value) < 1e12 else f"{abs(value):.7g}"
        )
        digits, _, power = text.partition("e")
        box = (
            self.n.mark("−" * (value < 0)) + self.n.mark(digits)
            if value < 0
            else self.n.mark(digits)
        )
        return (
            box + self.n.sign("×") + self.n.script(self(10), None, self(int(power)))
            if power
            else box
        )

    def _Numeral(self, numeral: sp.Expr) -> Box:
        return self._digits(float(numeral.args[0]))

    def _Pi(self, _: sp.Expr) -> Box:
        return self.n.function("Pi") if self.names.is_taken("pi") else self.n.name("pi")

    def _Exp1(self, _: sp.Expr) -> Box:
        return (
            self._call(self.n.function("exp"), 1) if self.names.is_taken("e") else self.n.name("e")
        )

    def _EulerGamma(self, constant: sp.Expr) -> Box:
        if self.names.is_taken("gamma"):
            return self._digits(float(constant))
        return self.n.script(self.n.name("gamma"), self.n.name("E"))

    def _NumberSymbol(self, constant: sp.Expr) -> Box:
        return self._digits(float(constant))

    def _fraction(self, top: Box, bottom: Box) -> Box:
        return top + self.n.mark("/") + bottom if self._flat else self.n.fraction(top, bottom)

    def _Mul(self, expr: sp.Expr) -> Box:
        number, factors = expr.as_coeff_mul()
        product = self._product(abs(number), list(factors))
        return self.n.mark("−") + product if number < 0 else product

    def _product(self, number: sp.Expr, factors: list[sp.Expr]) -> Box:
        number, factors = _one_root(number, factors)
        above, below = [], []
        for factor in factors:
            divides = (
                factor.is_Pow
                and factor.exp.is_Number
                and factor.exp < 0
                and factor not in self.abbreviations
            )
            if divides:
                below.append(
                    factor.base
                    if factor.exp == -1
                    else sp.Pow(factor.base, -factor.exp, evaluate=False)
                )
            else:
                above.append(factor)
        above, below = (factors_in_order(side, self._params) for side in (above, below))
        above, below = (
            [sp.Integer(k)] * (k != 1) + side for k, side in ((number.p, above), (number.q, below))
        )
        if not below:
            return self._row(above)
        # A long sum, a logarithm or an exponential stands beside the fraction, not on top of it.
        last = above[-1] if above else sp.S.One
        long_sum = (
            isinstance(last, Total)
            and not last.term.is_Atom
            and not any(f.has(Total) for f in below)
        )
        if (
            not self._flat
            and last not in self.abbreviations
            and (
                long_sum
                or (last.func is sp.exp and nodes.size_of(last) > 4)
                or (len(above) > 1 and last.func is sp.log)
            )
        ):
            return self.n.beside(self._over(above[:-1], below), self(last))
        return self._over(above, below)

    def _over(self, above: list[sp.Expr], below: list[sp.Expr]) -> Box:
        if not self._flat:
            top, bottom = (
                self(side[0]) if len(side) == 1 else self._row(side) for side in (above, below)
            )
            return self.n.fraction(top, bottom)
        top = self._row(above, closed=True)
        simple = len(below) == 1 and not isinstance(below[0], sp.Add)
        bottom = self(below[0]) if len(below) == 1 else self._row(below)
        return self._fraction(top, bottom if simple else self.n.brackets(bottom))

    def _row(self, factors: list[sp.Expr], closed: bool = False) -> Box:
        """Factors side by side. With `closed`, the last must not reach further right."""
        result = EMPTY if factors else self(1)
        for i, factor in enumerate(factors):
            follows = factors[i + 1] if i + 1 < len(factors) else None
            box, named = self(factor), factor in self.abbreviations
            reaches = isinstance(factor, Total) and (
                follows is not None or (closed and factor.term.func is sp.log)
            )
            reaches |= (
                factor.func is sp.log
                and (closed or (follows is not None and not isinstance(follows, Total)))
                and factor.args[0].is_Atom
            )
            negative = isinstance(factor, steps.Numeral) and factor.args[0] < 0
            if not named and (factor.is_Add or reaches or negative):
                box = self.n.brackets(box)
            if i and (
                box.text[0].isdigit()
                or (isinstance(factors[i - 1], steps.Numeral) and box.text[0] not in "(\\")
            ):
                result += self.n.sign("·") + box
            else:
                loosely = i > 0 and (self._is_wordy(factors[i - 1]) or self._is_wordy(factor))
                result = self.n.beside(result, box, loosely) if i else box
        return result

    def _is_wordy(self, factor: sp.Expr) -> bool:
        base = factor.base if factor.is_Pow and factor.exp.is_Integer else factor
        base = base.args[0] if isinstance(base, steps.Hat | Mean) else base
        if base.is_Symbol:
            return base != SIZE and self.n.name(self.names.parts(base.name)[0]).width > 1.01
        return not self.n.stacks and not (
            base.is_Number
            or base.is_Add
            or base is sp.pi
            or (isinstance(base, Total) and base.term.is_Atom)
        )

    def _small(self, expr: sp.Expr) -> Box:
        """As an exponent: without stacked fractions."""
        flat, self._flat = self._flat, True
        box = self(expr)
        self._flat = flat
        return box

    def _Pow(self, expr: sp.Pow) -> Box:
        base, exponent = expr.args
        if isinstance(base, steps.Applied) and exponent == -1:
            return self.n.script(self(base), None, self(-1))
        if exponent.is_Number and exponent < 0:
            return self._product(sp.S.One, [expr])
        if exponent == sp.S.Half:
            return self.n.root(self(base))
        plain = (
            base.is_Symbol
            or (base.is_Integer and base > 0)
            or base is sp.pi
            or base in self.abbreviations
        )
        plain |= isinstance(base, steps.Hat | Mean | sp.Abs | sp.gamma) or (
            isinstance(base, steps.Numeral) and 1e-4 <= base.args[0] < 1e7
        )
        return self.n.script(
            self(base) if plain else self.n.brackets(self(base)), None, self._small(exponent)
        )

    def _exp(self, expr: sp.Expr) -> Box:
        power = self._small(expr.args[0])
        if (
            power.width > self.n.page / 5.5
            or power.tall
            or self.names.is_taken("e")
            or expr.args[0].has(sp.exp)
        ):
            return self._call(self.n.function("exp"), expr.args[0])
        return self.n.script(self.n.name("e"), None, power)

    def _log(self, expr: sp.Expr) -> Box:
        (inner,), log = expr.args, self.n.function("log")
        bare = inner.is_Symbol or inner.is_Integer or inner is sp.pi or inner in self.abbreviations
        if bare or isinstance(
            inner,
            steps.Hat
            | Mean
            | nodes.Selection
            | sp.factorial
            | sp.gamma
            | sp.binomial
            | sp.beta
            | sp.Abs,
        ):
            return self.n.beside(log, self(inner), not self.n.stacks)
        return self._call(log, inner)

    def _call(self, head: Box, *args: Any) -> Box:
        return head + self.n.brackets(self._list(args))

    def _list(self, items: Sequence[Any]) -> Box:
        if len(items) > 6 and all(item.is_Symbol for item in items):
            return joined([self(items[0]), self.n.mark("…"), self(items[-1])], self.n.mark(", "))
        return joined([self(item) for item in items], self.n.mark(", "))

    def _Application(self, call: sp.Expr) -> Box:
        kind, args = call.func, call.args
        if kind in FENCES:
            return self.n.brackets(self(args[0]), FENCES[kind])
        if kind is sp.factorial:
            return (
                self(args[0]) if args[0].is_Atom else self.n.brackets(self(args[0]))
            ) + self.n.mark("!")
        if kind is sp.binomial:
            return self.n.binomial(*map(self, args))
        if kind is sp.polygamma:
            psi, order = self._own("psi"), int(args[0])
            psi = (
                psi + self.n.mark(" ′″"[order])
                if 0 < order < 3
                else self.n.script(psi, None, self.n.brackets(self(order)))
                if order
                else psi
            )
            return self._call(psi, args[1])
        if kind is sp.LambertW:
            return self._call(
                self.n.script(self._own("W"), self(args[1] if args[1:] else 0)), args[0]
            )
        if kind in WITH_ORDER:
            return self._call(
                self.n.script(self._own(WITH_ORDER[kind]), self._small(args[0])), args[1]
            )
        if kind in LETTERED and not self.names.is_taken(LETTERED[kind]):
            return self._call(self.n.name(LETTERED[kind]), *args)
        if kind in (sp.Max, sp.Min):
            args = sorted(args, key=lambda a: (a.is_number, sp.default_sort_key(a)))
        name = kind.__name__.replace("_", "")
        return self._call(
            self.n.function(SPELLED.get(name, name.lower() if kind is sp.Mod else name)), *args
        )

    def _Piecewise(self, expr: sp.Piecewise) -> Box:
        def when(condition: sp.Basic) -> Box:
            return (
                self.n.word("otherwise")
                if condition == sp.true
                else self.n.word("if ") + self(condition)
            )

        return self.n.cases([(self(value), when(condition)) for value, condition in expr.args])

    def _Relational(self, relation: sp.Rel) -> Box:
        return self((relation.lhs, RELATIONS[relation.rel_op], relation.rhs))

    def _BooleanFunction(self, condition: sp.Basic) -> Box:
        first = condition.args[0]
        if condition.func is sp.Or and all(
            a.func is sp.Eq and a.lhs == first.lhs for a in condition.args
        ):
            return self((first.lhs, "∈", sp.FiniteSet(*(a.rhs for a in condition.args))))
        boxes = [
            self(a) if isinstance(a, sp.Rel) else self.n.brackets(self(a)) for a in condition.args
        ]
        word = self.n.word(f" {condition.func.__name__.lower()} ")
        return joined(boxes, word) if len(boxes) > 1 else word + boxes[0]

    def _Contains(self, member: sp.Basic) -> Box:
        return self((member.args[0], "∈", member.args[1]))

    def _FiniteSet(self, values: sp.Set) -> Box:
        listed = [
            self._small(v) for v in sp.ordered(values, lambda v: float(v) if v.is_number else 0)
        ]
        shown = listed if len(listed) <= 10 else [*listed[:3], self.n.mark("…"), listed[-1]]
        return self.n.brackets(joined(shown, self.n.mark(", ")), "{")

    def _Integers(self, _: sp.Set) -> Box:
        return self.n.mark("ℤ")

    def _Indicator(self, indicator: sp.Expr) -> Box:
        return self.n.mark("𝟙") + self.n.brackets(self(indicator.args[0]), "{")

    def _in_rows(self, term: sp.Expr, depth: int) -> tuple[Box, Box]:
        outer, self._depth = self._depth, depth
        boxes = self(term), self._index()
        self._depth = outer
        return boxes

    def _Integral(self, expr: sp.Integral) -> Box:
        term = self(expr.function)
        term = self.n.brackets(term) if expr.function.is_Add else term
        for variable, *ends in expr.limits:
            sign = self.n.script(self.n.mark("∫"), *map(self, ends))
            step = self.n.mark("d") + self(variable)
            term = self.n.beside(self.n.beside(sign, term, True), step, True)
        return term

    def _Total(self, expr: sp.Expr, operator: str = "Σ") -> Box:
        term, index = self._in_rows(expr.args[0], max(self._depth, 0) + 1)
        loose = expr.args[0].is_Add and expr.args[0] not in self.abbreviations
        loose |= self._flat and any(
            f.as_base_exp()[1].is_negative for f in sp.Mul.make_args(expr.args[0]) if f.is_Pow
        )
        return self.n.over_rows(
            operator, index, self(SIZE), self.n.brackets(term) if loose else term
        )

    def _RowProduct(self, expr: sp.Expr) -> Box:
        return self._Total(expr, "∏")

    def _Mean(self, mean: sp.Expr) -> Box:
        if isinstance(mean.term, Column):
            return self._Symbol(mean.term, "bar", False)
        flat, self._flat = self._flat, True
        box = self.n.accent(self._in_rows(mean.term, -1)[0], "bar")
        self._flat = flat
        return box

    def _Selection(self, expr: sp.Expr) -> Box:
        if isinstance(expr, nodes.Quantile):
            name = (
                self.n.function("median")
                if expr.args[1] == sp.S.Half
                else self.n.script(self._own("Q"), self._small(expr.args[1]))
            )
            return name + self.n.brackets(self._in_rows(expr.term, -1)[0])
        lowest = isinstance(expr, nodes.Lowest)
        if isinstance(expr.term, Column) and not self.names.parts(expr.term.name)[1]:
            return self.n.script(
                self._Symbol(expr.term, "", False), self.n.brackets(self(1 if lowest else SIZE))
            )
        term, index = self._in_rows(expr.term, max(self._depth, 0) + 1)
        return self.n.script(self.n.function("min" if lowest else "max"), index) + self.n.brackets(
            term
        )

    def _Hat(self, hat: sp.Expr) -> Box:
        (inner,) = hat.args
        return self._Symbol(inner, "hat") if inner.is_Symbol else self.n.accent(self(inner), "hat")

    def _ByMoments(self, estimator: sp.Expr) -> Box:
        return self.n.script(self._Hat(estimator), None, self.n.name("MM"))

    def _Expected(self, mean: sp.Expr) -> Box:
        return self.n.function("E") + self.n.brackets(self(mean.args[0]), "[")

    def _Applied(self, applied: sp.Expr) -> Box:
        return self._call(self(applied.args[0]), *applied.args[1:])

    def _Slope(self, slope: sp.Expr) -> Box:
        function, variable, order = slope.args
        name, *arguments = function.args
        if len(arguments) == 1:
            return self._call(self(name) + self.n.mark(" ′″"[order]), *arguments)
        top, bottom = self.n.mark("∂"), self(variable)
        if order > 1:
            top, bottom = (self.n.script(box, None, self(order)) for box in (top, bottom))
        return self._fraction(top + self(name), self.n.mark("∂") + bottom)

    def _Density(self, density: sp.Expr) -> Box:
        observed, given, params = (self._list(part.args) for part in density.args)
        inner = observed + (self.n.sign("|") + given if given.text else EMPTY)
        return self._own("f") + self.n.brackets(inner + self.n.mark("; ") + params)

    def _InOrder(self, product: sp.Expr) -> Box:
        return self._row(list(product.args))

    def _Iterate(self, iterate: sp.Expr) -> Box:
        return self.n.script(
            self(iterate.args[0]), None, self.n.brackets(self._small(iterate.args[1]))
        )


def _one_root(number: sp.Expr, factors: list[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
    """√2·√S/(2√n), as SymPy keeps it, is √(S/(2n))."""
    roots, others = sp.sift(
        factors, lambda f: f.is_Pow and f.exp.is_Rational and f.exp.q == 2, binary=True
    )
    if len(roots) < 2 and not any(
        root.base.is_Integer and number.q % root.base == 0 for root in roots
    ):
        return number, factors
    inside = []
    for root in roots:
        if root.base.is_Integer and number.q % root.base == 0:
            number, root = number * root.base, sp.Pow(root.base, -root.exp, evaluate=False)
        inside.append((root.base, 2 * root.exp))
    sign = -1 if all(power < 0 for _, power in inside) else 1
    parts = [base ** (sign * power) for base, power in inside]
    radicand = sp.Mul(
        *parts, evaluate=any(not part.is_Add and not part.is_Number for part in parts)
    )
    return number, [*others, sp.Pow(radicand, sp.Rational(sign, 2), evaluate=False)]
