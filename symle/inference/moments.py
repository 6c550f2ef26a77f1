"""The method of moments: the parameters that give a distribution the sample's own moments."""

import itertools
from collections.abc import Iterator, Sequence

import sympy as sp

from ..algebra.facts import Facts
from ..algebra.nodes import SIZE, Mean, Total, size_of
from ..algebra.rational import factored
from ..distribution.check_points import value_of
from ..solve.problem import isolate
from ..solve.roots import square_root
from .expectation import Expectation
from .families import terms_in

MAX_PARAMS = 3
MAX_SIZE = 120

Formulas = dict[sp.Symbol, sp.Expr]


def by_moments(expect: Expectation) -> tuple[list[tuple[sp.Expr, ...]], Formulas] | None:
    """(what is averaged, its mean, the sample's) for each equation, and their solution."""
    model, x = expect.model, expect.x
    if len(model.observed) > 1 or model.covariates or model.equalities:
        return None
    if len(model.params) > MAX_PARAMS or (mean := expect(x)) is None:
        return None
    equations = [(x, mean, Mean(x))] if mean.has(*model.params) else []
    centre = Mean(x) if equations else mean
    for order in range(2, 5):
        if len(equations) < len(model.params):
            raw = [expect(x**k) for k in range(order + 1)]
            if any(moment is None for moment in raw):
                return None
            parts = (sp.binomial(order, k) * m * (-mean) ** (order - k) for k, m in enumerate(raw))
            if (central := factored(sp.Add(*parts))).has(*model.params):
                equations.append(
                    ((x - mean) ** order, central, Total((x - centre) ** order) / SIZE)
                )
    # Each moment is a symbol with its sign, so that roots can be taken.
    spans = [model.facts.span(moment) for _, moment, _ in equations]
    sample = [sp.Dummy(positive=span.positive or None, real=True) for span in spans]
    facts = model.facts.within(dict(zip(sample, spans, strict=True)))
    truth = dict(zip(sample, (moment for _, moment, _ in equations), strict=True))
    zeros = [moment - m for m, moment in truth.items()]
    for formulas in itertools.islice(_solutions(zeros, model.params, facts), 24):
        # The right root is the one that gives back the parameters from their own moments.
        if all(
            abs(value_of(f.xreplace(truth) - p, spot)) < 1e-8
            for p, f in formulas.items()
            for spot in expect.spots.points
        ):
            data = dict(zip(sample, (moment for *_, moment in equations), strict=True))
            return equations, {p: formulas[p].xreplace(data) for p in model.params}
    return None


def _solutions(
    zeros: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol], facts: Facts
) -> Iterator[Formulas]:
    if not unknowns:
        yield {}
    for zero, p in itertools.product(zeros, unknowns):
        for root in _roots(zero, p, facts) if zero.has(p) and size_of(zero) <= MAX_SIZE else ():
            others = [factored(z.xreplace({p: root})) for z in zeros if z is not zero]
            for rest in _solutions(others, [u for u in unknowns if u != p], facts):
                yield rest | {p: factored(root.xreplace(rest))}


def _roots(zero: sp.Expr, p: sp.Symbol, facts: Facts) -> Iterator[sp.Expr]:
    for factor in sp.Mul.make_args(sp.numer(factored(zero))):
        terms = terms_in(factor, [p])
        a, b, c = (terms.get(t, sp.S.Zero) for t in (p**2, p, sp.S.One))
        if not factor.has(p):
            continue
        if set(terms) <= {1, p}:
            yield -c / b
        elif set(terms) <= {1, p, p**2}:
            root = square_root(b**2 - 4 * a * c, facts)
            yield from ((sign * root - b) / (2 * a) for sign in (1, -1))
        elif (root := isolate(factor, p, sp.S.Zero, facts)) is not None:
            yield root
