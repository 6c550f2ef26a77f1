"""Choosing, among equal expressions, the one that a person would write."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import sympy as sp

from ..algebra.facts import Facts, one_summand
from ..algebra.nodes import SIZE, Column, Indicator, Mean, Reduction, Total, extreme, total, varies
from ..algebra.rational import expanded, factored
from ..model.conditions import Margin
from ..model.declaration import Declaration
from .problem import without_signed_factors
from .steps import Applied, Hat, Notation, Polynomial, Step

MAX_LENGTH = 400
SHORT_TERM = 4  # the longest term that goes under a bar


@lru_cache(maxsize=20_000)
def length(expr: sp.Basic) -> float:
    """Roughly how much there is to read."""
    if isinstance(expr, Mean):
        return 1 if isinstance(expr.term, Column) else 3.5 + length(expr.term)
    if expr.is_Number:
        return 0.3 if expr == -1 else 1.2 if expr.is_Rational and expr.q > 1 else 1
    if expr.is_Pow and expr.exp == -1:
        return 0.2 + length(expr.base)
    own = 0.2 if expr.is_Mul or expr.is_Pow else 0.7 * (len(expr.args) - 1) if expr.is_Add else 1
    return own + sum(map(length, expr.args))


class Tidier:
    def __init__(self, model: Declaration, facts: Facts) -> None:
        self._params, self._facts = model.params, facts
        self._memo: dict[tuple[sp.Basic, bool], sp.Basic] = {}
        # Where the support is a list of values, their indicators add up to one.
        self._last_of_list = {
            Indicator(c.args[-1]): 1 - sp.Add(*map(Indicator, c.args[:-1]))
            for c in model.support
            if isinstance(c, sp.Or)
            and all(a.func is sp.Eq and a.lhs == c.args[0].lhs and a.rhs.is_number for a in c.args)
        }

    def formula(self, expr: sp.Basic) -> sp.Basic:
        """Factored and with means, where that is shorter."""
        return self.signed(self._tidy(expr, True))

    def sum_of_terms(self, expr: sp.Expr) -> sp.Expr:
        """A log-likelihood or a score, which stays a sum."""
        if length(expr) > MAX_LENGTH:
            return expr
        expr = self._parts(expr, False)
        options = [expr, expanded(expr), expanded(_logs_apart(expr))]
        options += [expanded(_with_means(options[2], False))]
        options = [self.signed(self._gathered(option)) for option in options]
        return min(options, key=lambda e: length(e) + 2 * (e is not options[0]) + e.count(Mean) / 2)

    def step(self, step: Step, names: Mapping[sp.Expr, sp.Expr] | None = None) -> Step:
        """With each of its formulas tidied, after `names` have replaced what they stand for."""

        def item(value: Any, formula: bool) -> Any:
            if isinstance(value, list):
                return list(dict.fromkeys(item(v, formula) for v in value))
            if isinstance(value, Margin):
                return self.condition(Margin(value.value.xreplace(names or {}), value.strict))
            if not isinstance(value, sp.Expr) or value.is_Atom or value.has(Applied, Polynomial):
                return value
            value = value.xreplace(names or {})
            return self.formula(value) if formula else self.sum_of_terms(value)

        equations = [
            [item(v, isinstance(chain[0], Hat | sp.Symbol)) for v in chain]
            for chain in step.equations
        ]
        return replace(
            step,
            inline=tuple(item(v, False) for v in step.inline),
            equations=tuple(map(tuple, equations)),
        )

    def conditions(self, margin: Margin) -> list[sp.Basic]:
        """A product of factors that are never negative is positive if each of them is."""
        value = without_signed_factors(margin.value, self._facts, strictly=True)
        factors = sp.Mul.make_args(self.signed(value))
        if margin.strict and all(self._facts.span(f).nonnegative for f in factors):
            return [self.condition(Margin(f, True)) for f in factors if not f.is_number]
        return [self.condition(margin)]

    def condition(self, margin: Margin) -> sp.Basic:
        value = without_signed_factors(margin.value, self._facts, strictly=True)
        if value.is_Pow and value.exp.is_positive and self._facts.span(value.base).nonnegative:
            value = value.base
        if margin.strict and value.is_Pow and value.exp.is_even and value.exp > 0:
            return sp.Ne(self._tidy(value.base, False), 0, evaluate=False)
        value = self._tidy(value, False).primitive()[1]
        if value.is_Add:
            barred = without_signed_factors(_with_means(value, False), self._facts, strictly=True)
            value = min(value, barred, key=length)
        return Margin(self.signed(value) if value.is_Mul else value, margin.strict).relation

    def signed(self, expr: sp.Basic, alone: bool = True) -> sp.Basic:
        """With numbers taken out of brackets, and brackets turned so that they are positive."""
        if not expr.args or isinstance(expr, Notation | Indicator) or length(expr) > MAX_LENGTH:
            return expr
        if expr.is_Add:
            shares = {
                term.as_coeff_Mul()[0].q if term.as_coeff_Mul()[0].is_Rational else 1
                for term in expr.args
            }
            plain = all(
                not f.as_base_exp()[1].is_negative for t in expr.args for f in sp.Mul.make_args(t)
            )
            if not (alone and plain and len(shares) == 1 and shares != {1}):
                return sp.Add(*(self.signed(term, False) for term in expr.args))
        elif not (expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer)):
            args = [self.signed(arg) for arg in expr.args]
            return expr if isinstance(expr, Mean) else _rebuilt(expr, args)
        number, parts = sp.S.One, []
        for factor in sp.Mul.make_args(expr):
            base, power = factor.as_base_exp()
            if factor.is_Rational:
                number *= factor
            elif base.is_Add and power.is_Integer:
                content, base = (
                    base.primitive() if not varies(base) or power % 2 else (sp.S.One, base)
                )
                negative = all(t.could_extract_minus_sign() for t in base.args)
                sign = -1 if negative or self._facts.span(base, 2).nonpositive else 1
                number *= (sign * content) ** power
                parts.append((sign * base, power))
            else:
                parts.append(
                    (base, power) if factor.is_Pow and power.is_Integer else (factor, sp.S.One)
                )
        for i, (base, power) in enumerate(parts):
            free = base.is_Add and power.is_odd and not self._facts.span(base, 2).direction
            if (
                number < 0
                and free
                and any(t.could_extract_minus_sign() and (alone or t.has(Total)) for t in base.args)
            ):
                number, parts[i] = -number, (-base, power)
        rest = sp.Mul(*(self.signed(base, False) ** power for base, power in parts))
        return (
            sp.Mul(number, rest, evaluate=False) if rest.is_Add and number != 1 else number * rest
        )

    def _tidy(self, expr: sp.Basic, means: bool) -> sp.Basic:
        if (expr, means) not in self._memo:
            self._memo[expr, means] = self._shortest(expr, means)
        return self._memo[expr, means]

    def _shortest(self, expr: sp.Basic, means: bool) -> sp.Basic:
        if isinstance(expr, sp.Rel) and not varies(expr) and expr.has(Reduction):
            return self.condition(Margin(expr.gts - expr.lts, expr.rel_op in "<>"))
        if not isinstance(expr, sp.Expr) or not (expr.is_Add or expr.is_Mul or expr.is_Pow):
            return self._parts(expr, means)
        if length(expr) > MAX_LENGTH:
            return expr
        expr = self._parts(expr, means)
        options = [expr, self._merged(factored(expr))]
        for any_term in (False, True) if means and expr.has(Total) else ():
            barred = factored(_with_means(options[1], any_term))
            options += [barred, expanded(barred)]
        return min([*options, expanded(options[1])], key=lambda e: length(self.signed(e)))

    def _parts(self, expr: sp.Basic, means: bool) -> sp.Basic:
        """Tidy what is inside sums and functions, and leave the arithmetic around them."""
        if not expr.args or isinstance(expr, Notation | Indicator):
            return expr
        if isinstance(expr, Total):
            return expr.func(self._parts(_with_means(expr.term, True), means))
        arithmetic = (
            expr.is_Add or expr.is_Mul or (expr.is_Pow and (expr.exp.is_Integer or varies(expr)))
        )
        if expr.is_Add and varies(expr) and expr.has(Mean):
            shared = sp.Add(*(term for term in expr.args if not varies(term)))
            if length(expanded(shared)) < length(shared):
                expr = expr - shared + expanded(shared)
        if arithmetic or varies(expr):
            return expr.func(*(self._parts(arg, means) for arg in expr.args))
        args = [self._tidy(arg, means or arg.has(Total)) for arg in expr.args]
        if expr.func is sp.log and sp.numer(args[0]) == 1:
            return -sp.log(1 / args[0])
        return _rebuilt(expr, args)

    def _merged(self, expr: sp.Expr) -> sp.Expr:
        """Σg − Σgy is Σg(1 − y), and the counts of all categories add up to n."""
        if expr.is_Mul or (expr.is_Pow and not varies(expr)):
            return expr.func(*map(self._merged, expr.args))
        if not expr.is_Add or varies(expr) or (term := one_summand(expr)) is None:
            return expr
        complements = {
            i: 1 - Indicator(~i.args[0])
            for i in term.atoms(Indicator)
            if i.args[0].func in (sp.Ne, sp.Lt, sp.Le)
        }
        term = term.xreplace(complements)
        options = [expr]
        for variant in (term, term.xreplace(self._last_of_list)):
            flat = expanded(variant)
            # 1{x = 0}·x is 0.
            flat = sp.Add(*(_at_its_value(t) for t in sp.Add.make_args(flat)))
            options += [total(flat), total(self._positive_factors(factored(flat)))]
        return min(options, key=length)

    def _positive_factors(self, product: sp.Expr) -> sp.Expr:
        flipped = [
            f for f in sp.Mul.make_args(product) if f.is_Add and self._facts.span(f).nonpositive
        ]
        rest = [f for f in sp.Mul.make_args(product) if f not in flipped]
        return sp.Mul((-1) ** len(flipped), *rest, *(-f for f in flipped))

    def _gathered(self, expr: sp.Expr) -> sp.Expr:
        """One term for each logarithm or sum, and one for all the constants: −(n/2)·log 2π."""
        weights: dict[sp.Expr, sp.Expr] = {}
        constant = sp.S.Zero
        for term in sp.Add.make_args(expr):
            if (term / SIZE).is_number or term.is_number:
                constant += term
                continue
            factors = sp.Mul.make_args(term)
            logs = [f for f in factors if f.func is sp.log and f.has(*self._params)]
            sums = [f for f in factors if isinstance(f, Total) and f.term.func is sp.log]
            key = (logs or sums or [term])[0]
            weights[key] = weights.get(key, 0) + term / key
        terms = [
            key * min(w, self._merged(factored(w)), expanded(w), key=length)
            for key, w in weights.items()
        ]
        for unit in (SIZE, sp.S.One):
            part = constant.coeff(SIZE, int(unit == SIZE))
            terms.append(unit * _one_logarithm(part))
        return sp.Add(*terms)


def _rebuilt(expr: sp.Basic, args: list[sp.Basic]) -> sp.Basic:
    if tuple(args) == expr.args:
        return expr
    if isinstance(expr, sp.Max | sp.Min):
        return extreme(expr.func, args)
    held = isinstance(expr, sp.Piecewise | sp.Mod | sp.LambertW | sp.Rel | sp.exp | sp.log)
    return expr.func(*args, evaluate=False) if held else expr.func(*args)


def _at_its_value(term: sp.Expr) -> sp.Expr:
    for factor in sp.Mul.make_args(term):
        if (
            isinstance(factor, Indicator)
            and factor.args[0].func is sp.Eq
            and factor.args[0].lhs.is_Symbol
        ):
            value = {factor.args[0].lhs: factor.args[0].rhs}
            # An inner sum has rows of its own.
            inner = {r: r for r in term.atoms(Reduction)}
            return factor * (term / factor).xreplace(inner | value)
    return term


def _one_logarithm(number: sp.Expr) -> sp.Expr:
    weights = sp.expand(number).as_coefficients_dict()
    if len(weights) < 2 or not all(t.func is sp.log and w.is_Rational for t, w in weights.items()):
        return number
    common = min(weights.values(), key=lambda w: (abs(w), w))
    return common * sp.log(
        sp.Mul(*(t.args[0] ** (w / common) for t, w in weights.items())), evaluate=False
    )


def _with_means(expr: sp.Expr, any_term: bool) -> sp.Expr:
    """Σx as n·x̄. Sums inside other sums are left for their own turn."""
    if isinstance(expr, Total):
        short = (
            any_term
            and length(expr.term) <= SHORT_TERM
            and not expr.term.has(Reduction, Indicator, sp.Add)
        )
        return SIZE * Mean(expr.term) if short or isinstance(expr.term, Column) else expr
    if not expr.has(Total) or not (
        expr.is_Add
        or expr.is_Mul
        or expr.is_Pow
        or expr.func is sp.Abs
        or (varies(expr) and expr.is_Function)
    ):
        return expr
    args = [_with_means(arg, any_term) for arg in expr.args]
    if expr.is_Pow and not expr.exp.is_Integer:
        args[0] = _size_apart(args[0])
    return expr.func(*args)


def _size_apart(radicand: sp.Expr) -> sp.Expr:
    """n²·(…), so that n comes out from under a root."""
    power, rest = factored(radicand).as_independent(SIZE, as_Add=False)[::-1]
    return power * min(rest, expanded(rest), key=length) if not power.has(sp.Add) else radicand


def _logs_apart(expr: sp.Expr) -> sp.Expr:
    """log Σx as log n + log x̄, in the hope that log n cancels."""
    sums = [
        f
        for f in expr.atoms(sp.log)
        if isinstance(f.args[0], Total) and isinstance(f.args[0].term, Column)
    ]
    return expr.xreplace({f: sp.log(SIZE) + sp.log(Mean(f.args[0].term)) for f in sums})
