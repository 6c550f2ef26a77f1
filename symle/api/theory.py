"""The properties of estimators, in the user's symbols and at a fit's numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from ..errors import ModelError
from ..fitting.estimator import Estimator
from ..inference.information import first_order_bias
from ..inference.properties import Properties
from ..solve.lecture import Lecture
from .simulation import require_uncensored

if TYPE_CHECKING:
    from .fit import Fit


def properties_of(estimator: Estimator, lecture: Lecture) -> Properties:
    """They are kept with the lecture, and so are worked out once for a model."""
    if "properties" not in vars(lecture):
        vars(lecture)["properties"] = Properties(estimator, lecture)
    return vars(lecture)["properties"]


def random_variable(name: str, family: str, args: list[sp.Expr]) -> sp.Expr:
    import sympy.stats

    if family == "Normal":
        args = [args[0], sp.sqrt(args[1])]
    return getattr(sympy.stats, family)(name, *args)


@np.errstate(all="ignore")
def bias_of(fit: Fit) -> Any:
    require_uncensored(fit.model)
    fit._require_frequencies("the bias")
    estimator, source = fit._estimator, fit._fitted.source
    params, x = estimator.model.params, fit._estimate.x[: len(fit.estimates)]
    found = properties_of(estimator, estimator.lecture)
    exact = found.exact_bias
    result = np.zeros(len(params)) if len(exact) == len(params) else first_order_bias(fit._fitted)
    for p, bias in exact.items():
        exprs = [found.in_columns(expr) for expr in (bias.value, bias.needs)]
        value, needs = estimator.compiler.expressions(exprs, params).carefully(source)(x)
        if not needs > 0:
            raise ModelError(f"with so few observations, the estimator of {p.name} has no mean")
        result[params.index(p)] = value
    return result
