"""The properties of a model's estimators, as formulas: information, bias, variance and law."""

from functools import cached_property
from typing import NamedTuple

import sympy as sp

from ..algebra.nodes import SIZE, Reduction, Total, size_of, total, varies
from ..algebra.rational import expanded, factored
from ..fitting.estimator import Estimator
from ..optimize.rough import kinks_of
from ..solve.lecture import Lecture
from .expectation import Expectation
from .moments import by_moments
from .statistics import Exact, Sampling

MAX_PARAMS = 12
MAX_INVERTED = 4
MAX_FOR_BIAS = 3
MAX_SIZE = 400


class Moment(NamedTuple):
    value: sp.Expr
    needs: sp.Expr = sp.S.One  # it is finite only where this is positive
    exact: bool = True


class Properties:
    """Formulas are in the private symbols and sums over rows. None means that none was found."""

    def __init__(self, estimator: Estimator, lecture: Lecture) -> None:
        self.estimator, self.model, self.lecture = estimator, estimator.model, lecture
        self.expect = Expectation(estimator)
        self._sampling = Sampling(self.expect)

    @cached_property
    def irregular(self) -> list[sp.Symbol]:
        """The parameters that move the support or a jump, or that have no derivative at all."""
        model = self.model
        moved = [*(m.value for m in model.edges), *model.gates, *self.estimator.jumps]
        return [p for p in model.params if p in model.discrete or any(e.has(p) for e in moved)]

    def _summed(self, derivative: sp.Expr) -> sp.Expr | None:
        """The mean of a derivative of the log-likelihood, from that of one row's."""
        mean = self.expect(derivative)
        if mean is None:
            return None
        return total(min(mean, expanded(mean), key=size_of) if varies(mean) else mean)

    @cached_property
    def curvature(self) -> dict[tuple[int, int], sp.Expr]:
        """One row's second derivatives."""
        params, log = self.model.params, self.expect.log_density
        pairs = ((i, j) for i in range(len(params)) for j in range(i, len(params)))
        return {(i, j): log.diff(params[i]).diff(params[j]) for i, j in pairs}

    @cached_property
    def information(self) -> sp.Matrix | None:
        params = self.model.params
        if self.irregular or not self.expect.is_possible or len(params) > MAX_PARAMS:
            return None
        if kinks_of(self.expect.log_density, params):
            return None
        means = {}
        for pair, derivative in self.curvature.items():
            if (mean := self._summed(derivative)) is None:
                return None
            means[pair] = -mean
        return sp.ImmutableMatrix(
            len(params), len(params), lambda *pair: means[min(pair), max(pair)]
        )

    @cached_property
    def bound(self) -> sp.Matrix | None:
        """Under equalities it is U (UᵀIU)⁻¹ Uᵀ, where the columns of U span their tangents."""
        params, tied = self.model.params, self.expect.tied
        if self.information is None or tied is None:
            return None
        free = [p for p in params if p not in tied]
        if not 0 < len(free) <= MAX_INVERTED:
            return None
        tangents = sp.Matrix(params).xreplace(tied).jacobian(free)
        reduced = (tangents.T * self.information.xreplace(tied) * tangents).applyfunc(factored)
        names = {entry: sp.Dummy() for entry in reduced if entry != 0}
        plain, back = reduced.applyfunc(lambda e: names.get(e, e)), {d: e for e, d in names.items()}
        determinant = factored(factored(plain.det("laplace")).xreplace(back))
        if determinant == 0:
            return None
        inverse = plain.adjugate("laplace").applyfunc(lambda e: factored(e.xreplace(back)))
        bound = (tangents * inverse * tangents.T).applyfunc(lambda e: factored(e / determinant))
        return sp.ImmutableMatrix(bound) if max(map(size_of, bound)) <= MAX_SIZE else None

    @cached_property
    def _formulas(self) -> dict[sp.Symbol, sp.Expr]:
        """The estimators that are formulas in the data alone."""
        solution = self.lecture.solution
        # A formula's moments are the estimator's only if it is the estimator on every sample. A
        # strict condition may hold with equality: the formula is then the limit of the maximisers.
        random = [
            m for m in solution.conditions if solution.on_rows(m.value).has(*self.model.observed)
        ]
        is_general = all(solution.data_facts.span(m.value).nonnegative for m in random)
        if not (self.expect.is_possible and solution.proved and is_general):
            return {}
        closed = {p: f for p, f in self.lecture.formulas.items() if not f.has(*self.model.params)}
        return {
            p: self._sampling.prepared(solution.on_rows(f))
            for p, f in closed.items()
            if size_of(f) <= MAX_SIZE
        }

    @cached_property
    def distributions(self) -> dict[sp.Symbol, Exact]:
        found = {p: self._sampling.distribution(f) for p, f in self._formulas.items()}
        return {p: law for p, law in found.items() if law}

    def _reduced(self, expr: sp.Expr) -> sp.Expr:
        expr = factored(expr.xreplace(self.expect.tied or {}))
        return factored(expr.xreplace({SIZE: sp.S.One})) if self.lecture.solution.single else expr

    @cached_property
    def _means(self) -> dict[sp.Symbol, tuple[sp.Expr, sp.Expr]]:
        found = {p: self._sampling.moment(f, 1) for p, f in self._formulas.items()}
        return {p: mean for p, mean in found.items() if mean}

    @cached_property
    def exact_bias(self) -> dict[sp.Symbol, Moment]:
        found = {p: Moment(self._reduced(m - p), needs) for p, (m, needs) in self._means.items()}
        return {p: bias for p, bias in found.items() if size_of(bias.value) <= MAX_SIZE}

    @cached_property
    def variance(self) -> dict[sp.Symbol, Moment]:
        found = {}
        for p, (mean, _) in self._means.items():
            if square := self._sampling.moment(self._formulas[p], 2):
                found[p] = Moment(
                    self._reduced(factored(square[0]) - factored(mean) ** 2), square[1]
                )
        return {p: variance for p, variance in found.items() if size_of(variance.value) <= MAX_SIZE}

    @cached_property
    def bias(self) -> dict[sp.Symbol, Moment]:
        params, found = self.model.params, self.exact_bias
        found = found if len(found) == len(params) else self._first_order() | found
        return {p: found[p] for p in params if p in found}

    def _first_order(self) -> dict[sp.Symbol, Moment]:
        """Cox and Snell: bₛ = Σ Iˢⁱ Iʲˡ (∂κᵢⱼ/∂θₗ − κᵢⱼₗ/2), where κ is a derivative's mean."""
        params, bound, information = self.model.params, self.bound, self.information
        if bound is None or information is None or self.model.equalities:
            return {}
        if len(params) > MAX_FOR_BIAS or self.lecture.solution.impossible:
            return {}
        if len(params) > 1 and any(t.has(*params) for t in information.atoms(Total)):
            return {}
        pulls = []
        for i in range(len(params)):
            pull = sp.S.Zero
            for (j, k), weight in bound.todok().items():
                third = self._summed(self.curvature[min(i, j), max(i, j)].diff(params[k]))
                if third is None:
                    return {}
                pull -= weight * factored(information[i, j].diff(params[k]) + third / 2)
            pulls.append(factored(pull))
        found = zip(params, map(factored, bound * sp.Matrix(pulls)), strict=True)
        return {p: Moment(b, exact=False) for p, b in found if size_of(b) <= MAX_SIZE}

    @cached_property
    def moments(self) -> tuple[list[tuple[sp.Expr, ...]], dict[sp.Symbol, sp.Expr]] | None:
        if not self.expect.is_possible or (self.lecture.solution.single and self.model.params[1:]):
            return None
        return by_moments(self.expect)

    def in_columns(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({self.expect.total: sp.Add(*self.model.observed)})

    def presented(self, expr: sp.Expr, size: sp.Expr) -> sp.Expr:
        """As a person would write it, for a sample of this size."""
        single = self.lecture.solution.single
        if tied := self.expect.tied:
            options = [expr, *(expr.subs(f, p).subs(-f, -p) for p, f in tied.items())]
            expr = min((factored(option) for option in options), key=size_of)
        expr = self.in_columns(expr)
        if single:
            expr = expr.replace(lambda e: isinstance(e, Reduction), lambda e: e.term)
            expr = expr.xreplace({SIZE: sp.S.One, **single})
        elif not expr.has(Total):
            expr = expr.xreplace({SIZE: size})
        return self.lecture.tidy.formula(expr)

    @staticmethod
    def is_finite(moment: Moment, size: sp.Expr) -> bool:
        """False only where it is known to be infinite, for a sample this small."""
        return not moment.needs.xreplace({SIZE: size}).is_nonpositive
