"""Drawing data sets from a model, and fitting them again."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compile.density import CompiledDensity
from ..compose.combine import select_sample
from ..data.layouts import Stacked
from ..distribution.law import Law
from ..distribution.support import outline_of
from ..errors import DataError, ModelError
from ..fitting.estimator import Estimator
from ..fitting.weights import FREQUENCY
from ..model.declaration import declare
from ..optimize.space import Point
from .distribution import broadcast_columns, law_of, read_at
from .inputs import read_known
from .keyed import BySymbol
from .many import Results, fit_groups

if TYPE_CHECKING:
    from .fit import Fit
    from .model import Model

VALUES_AT_ONCE = 1 << 20


def positive_integer(value: Any, name: str) -> int:
    if not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}")
    return operator.index(value)


def require_uncensored(model: Model) -> None:
    """Also requires one sample: what follows needs the distribution of a row."""
    if isinstance(model._origin.layout, Stacked):
        raise ModelError(
            "this needs the distribution of one row, and a joint model has one for each sample"
        )
    if model._censoring is not None:
        raise ModelError(
            "this needs the distribution of the censored data, and the model does not say how "
            "they came to be censored; the ordinary bootstrap needs no such mechanism"
        )


def repeats(fit: Fit) -> Any:
    """How many observations each row stands for."""
    source = fit._fitted.rows
    if source.weights is None or fit._has_sampling_weights:
        return np.ones(source.rows, np.intp)
    if np.any(source.weights % 1):
        raise DataError("some weights are not whole numbers, so they are no count of observations")
    return source.weights.astype(np.intp)


class Simulator:
    """Data sets like a fit's own, with its covariates, drawn at the parameters x."""

    def __init__(self, fit: Fit, x: Point, size: int | None = None) -> None:
        require_uncensored(fit.model)
        self._law, which = fit._fitted.design(x)
        self.which = np.repeat(which, repeats(fit))
        if size is not None:
            # Evenly through the data's rows, so that the covariates keep their distribution.
            self.which = self.which[(np.arange(size) * len(self.which)) // size]
        self.covariates = [column[self.which] for column in self._law.covariates]

    def draw(self, count: int, rng: np.random.Generator) -> list[Any]:
        """Each observed variable, as (count, rows)."""
        law, which = self._law, self.which
        if law.cases == 1:
            return [x.reshape(count, -1) for x in law.draw(count * len(which), rng)]
        sizes = np.bincount(which, minlength=law.cases)
        order, starts = np.argsort(which, kind="stable"), sizes.cumsum() - sizes
        drawn = np.empty((len(law.estimator.model.observed), count, len(which)))
        for size in np.unique(sizes[sizes > 0]).tolist():
            cases = np.flatnonzero(sizes == size)
            values = np.array(law.take(cases).draw(count * size, rng))
            rows = order[starts[cases, None] + np.arange(size)]
            drawn[:, :, rows] = values.reshape(-1, len(cases), count, size).swapaxes(1, 2)
        return list(drawn)


class JointSimulator:
    """The same for a joint model, whose samples keep their sizes."""

    def __init__(self, fit: Fit, x: Point, layout: Stacked) -> None:
        engine, fitted = fit.model._engine, fit._fitted
        arguments, names = engine.arguments, fit.model._names
        columns = {
            name: np.asarray(c, float) for name, c in zip(names, fitted.rows.columns, strict=True)
        }
        self._observed = {s.name: columns[s.name] for s in arguments.observed}
        self.covariates = [columns[s.name] for s in arguments.covariates]
        self.which, self._laws = np.arange(fitted.rows.rows), []
        switches = [s for s in arguments.covariates if s.name in dict(layout.samples)]
        for switch, own in layout.samples:
            selected = select_sample(arguments, {s: s.name == switch for s in switches}, own)
            density, rows = (
                CompiledDensity(declare(selected, fit._held)),
                np.flatnonzero(columns[switch]),
            )
            covariates = [columns[s.name][rows] for s in selected.covariates]
            hints = [fitted.hints[names.index(s.name)] for s in selected.observed]
            law = Law(density, x[: fitted.count], covariates, fitted.source.known, hints)
            if law.outline.cells:
                raise ModelError("a joint model with a table of counts can't be simulated")
            self._laws.append((law, rows))

    def draw(self, count: int, rng: np.random.Generator) -> list[Any]:
        drawn = {name: np.tile(column, (count, 1)) for name, column in self._observed.items()}
        for law, rows in self._laws:
            observed = law.draw(count * len(rows) // law.cases, rng)
            for symbol, values in zip(law.estimator.model.observed, observed, strict=True):
                # Outside its own rows a column repeats one, so that it sets no edge of the support.
                own = values.reshape(len(rows), count).T
                drawn[symbol.name][:] = own[:, :1]
                drawn[symbol.name][:, rows] = own
        return list(drawn.values())


def build_simulator(fit: Fit, x: Point, size: int | None = None) -> Simulator | JointSimulator:
    layout = fit.model._origin.layout
    if not isinstance(layout, Stacked):
        return Simulator(fit, x, size)
    if size is not None:
        raise ModelError("a joint model is simulated only with the sizes of its own samples")
    return JointSimulator(fit, x, layout)


def batches(count: int, rows: int, most: int | None = None) -> Iterator[int]:
    step = max(1, min(VALUES_AT_ONCE // rows, most or count))
    return (min(step, count - at) for at in range(0, count, step))


def refit(
    fit: Fit,
    columns: Sequence[Any],
    x: Point,
    held: Mapping[int, float] | None = None,
    weights: Any = None,
) -> Results:
    """The fit's model on many data sets, from the start x. `held` fixes more parameters."""
    estimator, held = fit._estimator, held or {}
    model, names = estimator.model, [p.name for p in estimator.user_params]
    known = dict(zip((c.name for c in model.constants), fit._fitted.source.known, strict=True))
    known |= {names[j]: value for j, value in held.items()}
    unusable = {*held, *estimator.surface.space.on_bounds(x), *fit._estimate.irregular}
    start = {name: x[j] for j, name in enumerate(names) if j not in unusable}
    options = {"known": known or None, "start": start, "weights": weights}
    options["weight_type"] = None if weights is None else FREQUENCY  # no errors are needed
    data = dict(zip(fit.model._names, columns, strict=True))
    return fit_groups(fit.model, data, None, options | {"missing": "raise", "method": "auto"})


def _as_data(model: Model, estimator: CompiledDensity, columns: Sequence[Any]) -> Any:
    """In the form that `model.fit` takes."""
    data = {
        c.name: np.array(
            values, np.int64 if c.is_integer and np.abs(values).max() < 2**63 else float
        )
        for c, values in zip(estimator.model.columns, columns, strict=True)
    }
    if layout := model._origin.layout:
        data = layout.decode_columns(data)
    return BySymbol(data) if len(data) > 1 else data.popitem()[1]


def _read_covariates(estimator: Estimator, at: Any) -> list[Any]:
    return list(broadcast_columns([np.ravel(column) for column in read_at(estimator, at)]))


def _draws(model: Model, law: Law, size: int | None, rng: Any) -> Any:
    if size is not None and law.cases not in (1, size):
        raise DataError(f"`at` has {law.cases:,} rows, and size is {size:,}")
    count = (size or 1) if law.cases == 1 else 1
    observed = [x.ravel() for x in law.draw(count, np.random.default_rng(rng))]
    return _as_data(
        model, law.estimator, [*observed, *(np.repeat(c, count) for c in law.covariates)]
    )


def sample(fit: Fit, size: int | None, rng: Any, at: Any) -> Any:
    size = None if size is None else positive_integer(size, "size")
    estimator = fit._estimator
    if at is None and (size is None or not estimator.model.covariates):
        simulator = build_simulator(fit, fit._estimate.x, size)
        observed = [x[0] for x in simulator.draw(1, np.random.default_rng(rng))]
        return _as_data(fit.model, estimator, [*observed, *simulator.covariates])
    require_uncensored(fit.model)
    if outline_of(estimator).cells:
        raise ModelError(
            "tables of counts are drawn with the data's totals: give no `size` or `at`"
        )
    return _draws(fit.model, law_of(fit, _read_covariates(estimator, at)), size, rng)


def sample_model(
    model: Model, values: Mapping[Any, float], size: int | None, rng: Any, at: Any
) -> Any:
    """Draws at the given values of all the parameters and constants."""
    require_uncensored(model)
    size = None if size is None else positive_integer(size, "size")
    held, known = read_known(model._engine, values)
    if absent := [p.name for p in model._engine.arguments.params if p not in held]:
        raise ModelError(f"there is no value for {', '.join(absent)}")
    estimator, count = model._engine.plain, len(known) - len(held)
    if outline_of(estimator).cells:
        raise ModelError("the model leaves the total of its counts open: draw from a fit of it")
    covariates = _read_covariates(estimator, at)
    return _draws(model, Law(estimator, known[count:], covariates, known[:count]), size, rng)
