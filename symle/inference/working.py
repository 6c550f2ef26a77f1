"""The properties of the estimators, told as steps that follow a derivation."""

from collections.abc import Iterator
from typing import Any

import sympy as sp

from ..algebra.nodes import SIZE
from ..algebra.spans import ANY, NONNEGATIVE, Span
from ..model.conditions import Margin
from ..optimize.rough import kinks_of
from ..solve.lecture import MAX_SHOWN
from ..solve.problem import isolate
from ..solve.steps import Applied, ByMoments, Expected, Hat, Letter, Stage, Step, say
from ..solve.tidy import length
from .properties import Moment, Properties
from .statistics import Exact

INFORMATION, BOUND, VARIANCE, BIAS = map(Letter, ("I", "V", "Var", "Bias"))
RANDOM = Letter("W")
LAWS = {name: Letter(name) for name in ("Normal", "Poisson", "Binomial", "Gamma", "Beta")}
# Gamma alone would be printed as the letter.
LAWS["Gamma"] = Letter("Gam")


class Working:
    def __init__(self, properties: Properties, size: sp.Expr) -> None:
        self._found, self._size, self._model = properties, size, properties.model

    def _shown(self, expr: sp.Expr) -> sp.Expr:
        return self._found.presented(expr, self._size)

    def steps(self) -> list[Step]:
        expect = self._found.expect
        if expect.tied is None:
            text = "No parameter could be isolated from the constraints, so no formula was found."
            return [say(Stage.INFORMATION, text + " A fit gives the numbers.")]
        if not expect.is_possible:
            text = (
                "Expectations need a true density, and this one was not found to add up to 1: it "
                "may be a kernel or a censored term. A fit still gives the observed information."
            )
            return [say(Stage.INFORMATION, text)]
        if self._found.lecture.solution.impossible:
            text = "As there is no estimator, it has no bias, variance or distribution."
            return [*self._information(), say(Stage.BIAS, text)]
        return [*self._information(), *self._bias(), *self._distribution(), *self._moments()]

    def _matrix(self, name: Letter, matrix: sp.Matrix) -> list[tuple[Any, ...]]:
        """Entry by entry, where it would be too wide as a whole."""
        params, shown = self._model.params, matrix.applyfunc(self._shown)
        if len(params) == 1:
            return [(Applied(name, *params), "=", shown[0])]
        if sum(max(map(length, shown[:, j])) for j in range(len(params))) < 50:
            return [(name, "=", shown)]
        pairs = [(i, j) for i in range(len(params)) for j in range(i, len(params))]
        return [(Applied(name, params[i], params[j]), "=", shown[i, j]) for i, j in pairs]

    def _information(self) -> Iterator[Step]:
        found, params, stage = self._found, self._model.params, Stage.INFORMATION
        if found.irregular:
            discrete = [p for p in found.irregular if p in self._model.discrete]
            text = (
                "There is no derivative by {}, which is discrete."
                if discrete
                else "The support, or a jump in the density or its slope, moves with {}."
            )
            text += " So the regularity conditions fail, and there is no Cramér–Rao bound."
            yield say(stage, text, discrete or found.irregular)
            return
        if found.information is None:
            text = "No formula was found for the expected information. A fit gives it as numbers."
            yield say(stage, text)
            return
        if found.expect.is_table:
            yield say(stage, "The total count is taken as given.")
        elif families := found.expect.exponential:
            single = found.lecture.solution.single
            means = [
                (Expected(t.xreplace(single)), "=", self._shown(mean))
                for t, mean in families[0].means.items()
                if length(mean) <= MAX_SHOWN
            ]
            yield say(stage, "The score has mean zero, which gives", show=means)
        text = "The Fisher information is minus the mean of the second derivative"
        text += "s of the log-likelihood, by {}:" if params[1:] else " of the log-likelihood by {}:"
        yield say(stage, text, list(params), show=self._matrix(INFORMATION, found.information))
        if found.bound is None:
            text = "No formula was found for its inverse. A fit gives that as numbers."
            yield say(stage, text)
            return
        where = " on the tangent space of the constraints" * bool(self._model.equalities)
        text = f"Its inverse{where} is the Cramér–Rao bound on an unbiased estimator's variance:"
        yield say(stage, text, show=self._matrix(BOUND, found.bound))
        if found.lecture.solution.impossible:
            return
        variances = [self._shown(found.bound[j, j]) for j in range(len(params))]
        normal = [
            (Hat(p), "∼", Applied(LAWS["Normal"], p, v))
            for p, v in zip(params, variances, strict=True)
            if length(v) <= 25
        ]
        text = "With much data and a true value inside the range, the estimate is nearly normal,"
        text += " with the bound as its " + ("covariance" if params[1:] else "variance")
        yield say(stage, text + ":."[not normal], show=normal)

    def _listed(self, name: Letter, moments: dict[sp.Symbol, Moment], sign: str) -> list[Any]:
        return [
            (
                Applied(name, Hat(p)),
                sign,
                self._shown(m.value) if self._found.is_finite(m, self._size) else sp.oo,
            )
            for p, m in moments.items()
        ]

    def _provisos(self, moments: dict[sp.Symbol, Moment]) -> Iterator[Step]:
        needs = (m.needs.xreplace({SIZE: self._size}) for m in moments.values())
        if open_ := [
            Margin(n, True).relation for n in dict.fromkeys(needs) if n.is_positive is None
        ]:
            yield say(Stage.BIAS, "This is finite for {}.", open_)

    def _bias(self) -> Iterator[Step]:
        found, params, stage = self._found, self._model.params, Stage.BIAS
        if exact := found.exact_bias:
            yield say(stage, "The bias is exactly", show=self._listed(BIAS, exact, "="))
            yield from self._provisos(exact)
        if rough := {p: bias for p, bias in found.bias.items() if not bias.exact}:
            text = "To first order only, by the expansion of Cox and Snell,"
            yield say(stage, text, show=self._listed(BIAS, rough, "≈"))
        finite = {p: b for p, b in found.bias.items() if found.is_finite(b, self._size)}
        if biased := [p for p, b in finite.items() if b.value != 0]:
            text = "Subtracting the bias at the estimate removes its first order from {}."
            yield say(stage, text, list(map(Hat, biased)))
        if absent := [Hat(p) for p in params if p not in found.bias]:
            regular = not (found.irregular or kinks_of(found.expect.log_density, params))
            text = "No formula was found for the bias of {}. "
            text += "A fit gives it." if regular else "The parametric bootstrap estimates it."
            yield say(stage, text, absent)
        if not found.variance:
            return
        yield say(
            stage, "The variance is exactly", show=self._listed(VARIANCE, found.variance, "=")
        )
        yield from self._provisos(found.variance)
        if found.bound is None:
            return
        efficient = []
        for p, variance in found.variance.items():
            if p not in exact or exact[p].value != 0:
                continue  # the bound is for unbiased estimators
            bound = self._shown(found.bound[params.index(p), params.index(p)])
            if self._shown(self._shown(variance.value) - bound) != 0:
                yield say(stage, "For {}, the bound is {}.", Hat(p), bound)
            else:
                efficient.append(Hat(p))
        if efficient:
            yield say(stage, "The bound is attained, without bias, by {}.", efficient)

    def _distribution(self) -> Iterator[Step]:
        laws = self._found.distributions
        for p, law in laws.items():
            yield self._law(p, law)
        if any(law.name == "Gamma" for law in laws.values()):
            text = "Here {} is the gamma distribution, by its shape and scale."
            yield say(Stage.DISTRIBUTION, text, LAWS["Gamma"])
        if absent := [Hat(p) for p in self._model.params if p not in laws]:
            text = "No exact distribution was found for {}. The parametric bootstrap simulates it."
            yield say(Stage.DISTRIBUTION, text, absent)

    def _law(self, p: sp.Symbol, law: Exact) -> Step:
        w, args = law.variable, law.args
        inverse = isolate(law.expr, w, Hat(p), self._model.facts.within({w: _span(law)}))
        if law.name == "Normal" and not law.expr.diff(w).has(w):
            inverse, args = (
                Hat(p),
                (law.expr.xreplace({w: args[0]}), law.expr.diff(w) ** 2 * args[1]),
            )
        named = Applied(LAWS[law.name], *map(self._shown, args))
        if inverse is not None:
            return say(Stage.DISTRIBUTION, "Exactly,", show=[(self._shown(inverse), "∼", named)])
        formula = self._shown(law.expr).xreplace({w: RANDOM})
        return say(
            Stage.DISTRIBUTION, "Exactly,", show=[(Hat(p), "=", formula), (RANDOM, "∼", named)]
        )

    def _moments(self) -> Iterator[Step]:
        if (found := self._found.moments) is None:
            yield say(Stage.MOMENTS, "No formula was found by the method of moments.")
            return
        (equations, formulas), single = found, self._found.lecture.solution.single
        shown = [
            (Expected(term.xreplace(single)), "=", self._shown(mean), "=", self._shown(sample))
            for term, mean, sample in equations
        ]
        yield say(Stage.MOMENTS, "Where these moments exist, match them to the data:", show=shown)
        formulas = {p: self._shown(formula) for p, formula in formulas.items()}
        yield say(
            Stage.MOMENTS, "This gives", show=[(ByMoments(p), "=", f) for p, f in formulas.items()]
        )
        likeliest = {p: self._shown(f) for p, f in self._found.lecture.formulas.items()}
        if same := [Hat(p) for p, f in formulas.items() if likeliest.get(p) == f]:
            yield say(Stage.MOMENTS, "That agrees with {}.", same)
        hats = {p: Hat(p) for p in formulas}
        if other := [
            (hats[p], "=", f.xreplace(hats)) for p, f in likeliest.items() if formulas[p] != f
        ]:
            yield say(Stage.MOMENTS, "Maximum likelihood gives instead", show=other)


def _span(law: Exact) -> Span:
    return ANY if law.name == "Normal" else NONNEGATIVE
