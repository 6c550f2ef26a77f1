"""A model as the functions here take and give it: in the user's symbols, with its ranges stated."""

from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from ..errors import ModelError
from ..model.conditions import conjuncts
from ..model.declaration import Declaration


@dataclass(frozen=True)
class Parts:
    density: sp.Expr
    observed: tuple[sp.Symbol, ...]
    params: dict[sp.Symbol, sp.Set | None]
    support: list[sp.Basic] = field(default_factory=list)
    covariates: tuple[sp.Symbol, ...] = ()
    constraints: tuple[sp.Basic, ...] = ()
    is_defective: bool = False  # for some parameters, a part of the mass lies at ∞

    @classmethod
    def of(cls, model: Declaration, constraints: tuple[sp.Basic, ...]) -> Parts:
        """Symbols keep their names, and carry as assumptions what the model knows of them."""
        users = {s: sp.Symbol(s.name, **s.assumptions0) for s in model.users}
        users |= {p: model.users[p] for p in model.params}
        by_name = {s.name: s for s in users.values()}
        constraints = (*constraints, *(m.relation for m in model.derived_inequalities))
        conditions = [
            *model.row_conditions,
            *model.support,
            *(m.relation for m in model.edges),
            *model.gates,
        ]
        return cls(
            model.density.xreplace(users),
            tuple(users[c] for c in model.observed),
            {users[p]: _range(model, p) for p in model.params},
            [
                c
                for condition in dict.fromkeys(conditions)
                for c in conjuncts(condition.xreplace(users))
            ],
            tuple(users[c] for c in model.covariates),
            tuple(c.xreplace({s: by_name[s.name] for s in c.free_symbols}) for c in constraints),
        )

    @property
    def symbols(self) -> dict[str, sp.Symbol]:
        used = sp.Tuple(self.density, *self.support, *self.constraints).free_symbols
        return {s.name: s for s in (*used, *self.observed, *self.params, *self.covariates)}

    def adopt(self, expr: Any) -> Any:
        """The user's expression, with this model's symbols for those of the same name."""
        if isinstance(expr, str):
            expr = sp.Symbol(expr, real=True)
        try:
            expr = sp.sympify(expr, strict=True)
        except sp.SympifyError:
            raise ModelError(f"{expr!r} is neither a number nor a SymPy expression") from None
        own = self.symbols
        return expr.xreplace({s: own.get(s.name, s) for s in expr.free_symbols})

    def variable(self, purpose: str) -> sp.Symbol:
        if len(self.observed) > 1:
            raise ModelError(f"{purpose} needs a model with one observed symbol")
        return self.observed[0]

    def keywords(self) -> dict[str, Any]:
        return {
            "density": self.density,
            "observed": self.observed if len(self.observed) > 1 else self.observed[0],
            "params": self.params,
            "support": sp.And(*self.support) if self.support else None,
            "covariates": self.covariates,
            "constraints": self.constraints,
        }


def _range(model: Declaration, p: sp.Symbol) -> sp.Set:
    values = model.ranges[p]
    if p in model.choices:
        return sp.FiniteSet(*model.choices[p])
    return sp.Range(values.inf, values.sup + 1) if p.is_integer else values
