"""The one statement of the log-likelihood, which both the solver and the compiler read."""

from functools import cached_property

import sympy as sp

from ..algebra.nodes import outer_reductions
from ..model.declaration import Declaration
from ..model.requirements import add_row_premises
from .logs import cases_outside, log_of, without_cases
from .separate import collected, separate


class Form:
    def __init__(self, model: Declaration) -> None:
        self.model = model
        density = cases_outside(model.density, model.params)
        facts = add_row_premises(model.facts, density)
        self.log_density = without_cases(log_of(density, facts), model.params, model.facts)

    @cached_property
    def log_likelihood(self) -> sp.Expr:
        """Σ coefficient(θ) × reduction over rows."""
        return collected(self.log_density, self.model.params, self.model.facts)

    @cached_property
    def separated(self) -> sp.Expr | None:
        """The log-likelihood with every reduction free of θ, where it has such a form."""
        return separate(self.log_likelihood, self.model.params, self.model.facts)

    @cached_property
    def sums(self) -> tuple[sp.Expr, ...] | None:
        """The sums through which the data meet the parameters, where a fixed number do."""
        if self.separated is None:
            return None
        terms = [t for t in sp.Add.make_args(self.separated) if t.has(*self.model.params)]
        return tuple(sp.ordered(outer_reductions(sp.Add(*terms))))
