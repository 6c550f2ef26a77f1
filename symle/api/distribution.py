"""The fitted distribution: its density, CDF and quantiles, each of them an estimate."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.chunks import load_columns
from ..data.conversion import to_numbers
from ..data.indexes import check_indexes
from ..data.layouts import Labelled
from ..data.tables import is_table, select_columns
from ..distribution.law import Law
from ..distribution.support import outline_of
from ..errors import DataError, ModelError
from ..fitting.estimator import Estimator
from ..inference.categories import CategoricalLaw
from ..inference.quantities import Computed
from .estimated import PLAIN, Estimated, Link

if TYPE_CHECKING:
    from .fit import Fit

FARTHEST_QUANTILE = 1e-10
MAX_LABELLED_AXES = 32  # `at` may have any shape


def _logistic(u: Any) -> Any:
    return np.exp(-np.logaddexp(0, -u))


PROBABILITY = Link(_logistic, lambda u: _logistic(u) * _logistic(-u))
# What is computed for each, from a law and a value for each of its cases; and how it is reported.
KINDS: dict[str, tuple[Any, Link]] = {
    "density": (lambda law, x: law.checked_log_density(x[:, None])[:, 0], Link(np.exp, np.exp)),
    "cdf": (lambda law, x: law.log_odds(x), PROBABILITY),
    "survival": (lambda law, x: -law.log_odds(x), PROBABILITY),
    "quantile": (lambda law, q: law.quantile(q[:, None])[:, 0], PLAIN),
}


def _compute_point_log_odds(law: Law, x: Any) -> Any:
    log_probability = np.minimum(law.checked_log_density(x[:, None])[:, 0], 0.0)
    return log_probability - np.log(-np.expm1(log_probability))


def lifetime(fit: Fit) -> Estimator:
    """The model without its censoring."""
    return fit.model._lifetime._engine.holding(fit._held)


def law_of(fit: Fit, covariates: Sequence[Any], params: Sequence[Any] | None = None) -> Law:
    """The uncensored distribution, at the estimate unless `params` are given."""
    fitted, estimator = fit._fitted, lifetime(fit)
    known = dict(
        zip((c.name for c in fit._estimator.model.constants), fitted.source.known, strict=True)
    )
    return Law(
        estimator,
        fitted.estimate.x[: fitted.count] if params is None else params,
        covariates,
        [known[c.name] for c in estimator.model.constants],
        fitted.hints[: len(estimator.model.observed)],
    )


def read_at(estimator: Estimator, at: Any, paired: Mapping[str, Any] = frozendict()) -> list[Any]:
    """A number or an array for each covariate. `paired` must have the same index, if any."""
    model = estimator.model
    if not model.covariates:
        if at is not None:
            raise ModelError("the model has no covariates for `at` to give")
        return []
    if at is None or not is_table(at):
        names = ", ".join(f"{c.name!r}: ..." for c in model.covariates)
        raise ModelError(f"the distribution depends on covariates: pass at={{{names}}}")
    selected = load_columns(select_columns(at, [c.name for c in model.covariates]))
    check_indexes({**paired, **selected}, MAX_LABELLED_AXES)
    columns = [_numbers(values, name) for name, values in selected.items()]
    for c, values in zip(model.covariates, columns, strict=True):
        valid = model.facts.spans[c].contains(values) & ((values % 1 == 0) | (not c.is_integer))
        if not np.all(valid):
            raise DataError(f"{c.name} = {values[~valid][0]:g} is outside its range")
    return columns


def _numbers(values: Any, name: str) -> Any:
    array = np.asarray(to_numbers(values, name), float)
    if not (array.size and np.isfinite(array).all()):
        raise DataError(f"{name} must be finite, and not empty")
    return array


def broadcast_columns(columns: Sequence[Any]) -> Sequence[Any]:
    try:
        return np.broadcast_arrays(*columns)
    except ValueError:
        shapes = ", ".join(str(np.shape(column)) for column in columns)
        raise DataError(f"the arguments have the shapes {shapes}, which don't broadcast") from None


def with_labels(fit: Fit, law: Law, purpose: str) -> Law | CategoricalLaw:
    """`law`, over a categorical model's numeric labels instead of their codes."""
    layout = fit.model._origin.layout
    if isinstance(layout, Labelled):
        return CategoricalLaw(law, layout.get_numeric_labels(purpose))
    return law


@np.errstate(all="ignore")
def estimated(fit: Fit, kind: str, argument: Any, at: Any) -> Estimated:
    estimator, (compute, link) = lifetime(fit), KINDS[kind]
    if kind == "density" and outline_of(estimator).is_discrete():
        compute, link = _compute_point_log_odds, PROBABILITY
    layout: Any = fit.model._origin.layout
    name = "q" if kind == "quantile" else "x"
    covariates = read_at(estimator, at, {f"the argument {name}": argument})
    # Labels that are not numbers have a probability, which is found by code, but no order.
    is_encoded = kind == "density" and isinstance(layout, Labelled) and not layout.is_numeric
    argument = _numbers(layout.encode_labels(argument) if is_encoded else argument, name)
    if kind == "quantile" and np.any(np.minimum(argument, 1 - argument) < FARTHEST_QUANTILE):
        raise ValueError(f"q must lie between {FARTHEST_QUANTILE} and 1 - {FARTHEST_QUANTILE}")
    arrays = broadcast_columns([argument, *covariates])
    arguments, *covariates = (array.ravel() for array in arrays)
    law = law_of(fit, covariates)
    law = law.take(np.zeros(len(arguments), np.intp)) if law.cases == 1 else law
    is_smooth = not (kind == "quantile" and outline_of(estimator).is_discrete())

    def evaluate(law: Law, values: Any) -> Any:
        return compute(law if is_encoded else with_labels(fit, law, kind), values)

    def quantity(i: int) -> Computed:
        def function(params: Sequence[Any]) -> Any:
            law = law_of(fit, [column[i] for column in covariates], params)
            return evaluate(law, np.full(law.cases, arguments[i]))

        text = repr(layout.labels[int(arguments[i]) - 1]) if is_encoded else f"{arguments[i]:g}"
        return Computed(fit._fitted, f"{kind}({text})", function, is_smooth)

    return Estimated(fit, evaluate(law, arguments).reshape(arrays[0].shape), quantity, link)
