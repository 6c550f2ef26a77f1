"""A model's derivation: its formulas in the user's symbols, and its working in every format."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sympy as sp

from ..algebra.nodes import SIZE, substitute
from ..errors import NoMaximumError
from ..fitting.estimator import Estimator
from ..render.documents import Document, standalone
from ..render.names import Names
from ..solve.lecture import Lecture
from ..solve.steps import Step
from .keyed import BySymbol
from .samples import ToUser

if TYPE_CHECKING:
    from ..inference.properties import Moment, Properties


class Derivation:
    """The working of a maximum-likelihood estimate. Get one from `Model.derive`."""

    def __init__(
        self, estimator: Estimator, lecture: Lecture, size: int | None, ending: Sequence[Step] = ()
    ) -> None:
        self._estimator, self._lecture, self._ending = estimator, lecture, ending
        self._model = model = estimator.model
        self._rows = SIZE if size is None else sp.Integer(size)
        names = self._names()
        self.size: sp.Expr = (
            sp.Symbol(names.own("n"), integer=True, positive=True) if size is None else self._rows
        )
        users = {
            **model.users,
            **{plain: model.users[c] for c, plain in lecture.solution.single.items()},
        }
        self._public = ToUser(users, self.size, lambda depth: names.own("i", ("index", depth)))

    def _names(self) -> Names:
        names = Names(symbol.name for symbol in self._model.users.values())
        names.own("n"), names.own("i", ("index", 1)), names.own("i", ("index", 2))
        return names

    @cached_property
    def estimators(self) -> dict[sp.Symbol, sp.Expr]:
        """A formula for each parameter that has one."""
        return BySymbol(
            (self._public(p), self._public(f)) for p, f in self._lecture.formulas.items()
        )

    @cached_property
    def equations(self) -> list[sp.Eq]:
        """What is left to solve numerically."""
        return [sp.Eq(self._public(e), 0, evaluate=False) for e in self._lecture.equations.values()]

    @cached_property
    def conditions(self) -> list[sp.Basic]:
        """What the data must satisfy for the formulas to be the maximum."""
        return [self._public(condition) for condition in self._lecture.conditions]

    @cached_property
    def likelihood(self) -> sp.Expr:
        return self._public(self._lecture.likelihood)

    @cached_property
    def log_likelihood(self) -> sp.Expr:
        return self._public(self._lecture.log_likelihood)

    @cached_property
    def score(self) -> sp.Matrix:
        return sp.ImmutableMatrix([self._public(entry) for entry in self._lecture.score])

    @cached_property
    def hessian(self) -> sp.Matrix:
        rows = [[entry.diff(p) for p in self._model.params] for entry in self._lecture.score]
        return sp.ImmutableMatrix([[self._public(entry) for entry in row] for row in rows])

    @cached_property
    def statistics(self) -> list[sp.Expr] | None:
        """The sufficient statistics, or None where no fixed number of them was found."""
        found = self._lecture.statistics
        return None if found is None else [self._public(statistic) for statistic in found]

    def estimator_of(self, expr: Any) -> sp.Expr:
        """The estimator of a function of the parameters, by invariance."""
        if self._lecture.solution.impossible:
            raise NoMaximumError(
                "no maximum exists, so there is no estimator: print the derivation for why"
            )
        formula = substitute(self._model.from_user(expr), self._lecture.solution.formulas)
        return self._public(self._lecture.tidy.formula(formula))

    @property
    def _properties(self) -> Properties:
        from .theory import properties_of

        return properties_of(self._estimator, self._lecture)

    def _formula(self, expr: sp.Expr) -> sp.Expr:
        return self._public(self._properties.presented(expr, self._rows))

    def _matrix(self, matrix: sp.Matrix | None) -> sp.Matrix | None:
        return None if matrix is None else matrix.applyfunc(self._formula)

    def _moments(self, moments: dict[sp.Symbol, Moment]) -> dict[sp.Symbol, sp.Expr]:
        return BySymbol(
            (self._public(p), self._formula(moment.value))
            for p, moment in moments.items()
            if self._properties.is_finite(moment, self._rows)
        )

    @cached_property
    def fisher_information(self) -> sp.Matrix | None:
        """Expected, for the whole sample. None if the model is not regular or none was found."""
        return self._matrix(self._properties.information)

    @cached_property
    def cramer_rao_bound(self) -> sp.Matrix | None:
        """Also the covariance of the asymptotic normal distribution."""
        return self._matrix(self._properties.bound)

    @cached_property
    def bias(self) -> dict[sp.Symbol, sp.Expr]:
        """Exact where `bias_is_exact` says so, and else to first order (Cox and Snell)."""
        return self._moments(self._properties.bias)

    @property
    def bias_is_exact(self) -> dict[sp.Symbol, bool]:
        exact = set(map(self._public, self._properties.exact_bias))
        return BySymbol((p, p in exact) for p in self.bias)

    @cached_property
    def variance(self) -> dict[sp.Symbol, sp.Expr]:
        """The exact variance of each estimator for which one was found."""
        return self._moments(self._properties.variance)

    @cached_property
    def sampling_distribution(self) -> dict[sp.Symbol, sp.Expr]:
        """Each estimator whose exact law was found, as a random expression of `sympy.stats`."""
        from .theory import random_variable

        found, names = BySymbol(), self._names()
        for p, law in self._properties.distributions.items():
            args = [self._formula(arg) for arg in law.args]
            variable = random_variable(names.own("W", p), law.name, args)
            found[self._public(p)] = self._formula(law.expr).xreplace({law.variable: variable})
        return found

    @cached_property
    def moment_estimators(self) -> dict[sp.Symbol, sp.Expr]:
        """By the method of moments, where its equations were solved."""
        _, formulas = self._properties.moments or ((), {})
        return BySymbol((self._public(p), self._formula(f)) for p, f in formulas.items())

    def with_properties(self) -> Derivation:
        """The same derivation, printed with the information, the bias and the rest."""
        from ..inference.working import Working

        more = Working(self._properties, self._rows).steps()
        more = more if self._rows == SIZE else [self._at_size(step) for step in more]
        own = [step for step in self.steps if step.stage not in {s.stage for s in more}]
        place, longer = len(own) - len(self._ending), copy.copy(self)
        longer.steps = [*own[:place], *more, *own[place:]]
        return longer

    @cached_property
    def steps(self) -> list[Step]:
        """The working, from which every format is printed."""
        steps = self._lecture.steps
        return [*(map(self._at_size, steps) if self._rows != SIZE else steps), *self._ending]

    def _at_size(self, step: Step) -> Step:
        def item(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(item, value))
            if isinstance(value, sp.Rel):
                return value.func(*map(item, value.args), evaluate=False)
            return value.xreplace({SIZE: self._rows}) if isinstance(value, sp.Basic) else value

        return replace(step, inline=item(step.inline), equations=item(step.equations))

    @property
    def _document(self) -> Document:
        return Document(self.steps, self._names, self._model.params, self._rows)

    def latex(self, document: bool = False) -> str:
        """The working, for a document that loads amsmath and amssymb; or a whole document."""
        return standalone(self._document.latex()) if document else self._document.latex()

    def markdown(self) -> str:
        return self._document.markdown()

    def __str__(self) -> str:
        return self._document.text()

    __repr__ = __str__
    _repr_markdown_ = markdown
