"""One start from the data's middle: far cheaper than a draw, and enough where ℓ has one peak."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.nodes import SIZE, Quantile, total, varies
from ..algebra.spans import Span
from ..compile.compiler import Compiler
from ..data.source import Source
from .space import Point, middle
from .starts import Atom, Recipe, pure_numbers

Guess = Callable[[Source], Point]


def guess_for(compiler: Compiler, log_density: sp.Expr, kept: Sequence[int]) -> Guess | None:
    """For the parameters at `kept`, or None if means and medians say nothing of them.

    A value outside its range becomes the range's middle.
    """
    model = compiler.model
    spans = [Span.of_set(model.ranges[p]) for p in model.params]
    values = {p: sp.Float(middle(span)) for p, span in zip(model.params, spans, strict=True)}
    # With 1 for the shape, xᵏ/λᵏ shows that it compares x with λ.
    ones = {p: sp.S.One for p in pure_numbers(log_density, set(model.params)) if values[p] == 1.0}
    robust = _has_heavy_tails(log_density, model.params)
    for meeting in Recipe(compiler, log_density.xreplace(ones)).meetings:
        (atom, *others), (rest, cofactor, *_) = meeting.atoms, meeting.columns
        param = model.params[atom.index]
        # Terms of one sign can't cancel, so they are made alike in size.
        alike = all(model.facts.span(e).nonnegative for e in (rest, cofactor, param))
        if others or (meeting.positive and not alike):
            continue
        sign, size = 1 if alike else -1, sp.Abs(cofactor, evaluate=False)
        if robust:
            median = Quantile(rest / cofactor if varies(rest) else size, sp.S.Half)
            value = sign * median if varies(rest) else 1 / median
        elif varies(rest):
            value = sign * total(rest * cofactor) / total(cofactor**2)
        else:
            value = SIZE / total(size)
        values[param] = _solved(atom, value).xreplace(values)
    formulas = [values[model.params[j]] for j in kept]
    if all(formula.is_Number for formula in formulas):
        return None
    routine = compiler.expressions(formulas)
    ranges = [(spans[j].low, spans[j].high, middle(spans[j])) for j in kept]

    def guess(source: Source) -> Point:
        where: Any = np.where if source.grouped else lambda inside, a, b: float(a if inside else b)
        pairs = zip(routine.bind(source)(()), ranges, strict=True)
        return [where((low < v) & (v < high), v, mid) for v, (low, high, mid) in pairs]

    return guess


def _has_heavy_tails(log_density: sp.Expr, params: Sequence[sp.Symbol]) -> bool:
    """Whether rows meet parameters only as in log(1 + z²), which allows rows that have no mean."""
    factors = (f for term in sp.Add.make_args(log_density) for f in sp.Mul.make_args(term))
    return all(
        f.func is sp.log and f.args[0].is_Add and f.args[0].is_rational_function(*params)
        for f in factors
        if varies(f) and f.has(*params)
    ) and any(power.exp == 2 and varies(power) for power in log_density.atoms(sp.Pow))


def _solved(atom: Atom, value: sp.Expr) -> sp.Expr:
    if atom.kind is sp.log:
        return sp.exp(value)
    if atom.kind is sp.exp:
        return sp.log(value) / atom.power
    return value ** sp.nsimplify(1 / atom.power)
