"""The model: a density, and what its symbols are."""

import copy
import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy as sp

from ..algebra.nodes import SIZE
from ..compile.program import InvalidRows
from ..compose import combine, limits
from ..compose.parts import Parts
from ..data.chunks import is_lazy
from ..data.conversion import is_censored_data
from ..data.layouts import Labelled, Stacked, get_censoring_limits
from ..data.source import Source
from ..distribution.mass import (
    CENSORED_MASS,
    DENSITY_KINDS,
    UNIT_MASS,
    Mass,
    MassKind,
    analyze_mass,
)
from ..errors import DataError, ModelError
from ..fitting.engine import Engine
from ..fitting.estimator import Estimator
from ..fitting.mass import build_mass_error, build_sign_error, check_mass_at, require_density
from ..fitting.refusals import invalid_row, problem_with_known, refusal
from ..fitting.weights import check_weight_type, estimate_rescaled
from ..model.arguments import check_arguments, listed
from ..model.declaration import declare
from ..model.random_variable import declaration_of
from ..optimize.diagnosis import Failure
from ..parse.declaration import read_declaration, read_expression, read_substitution
from ..render.documents import Document
from ..render.names import Names
from ..solve.opening import model_steps
from .derivation import Derivation
from .fit import Fit
from .inputs import by_symbol, number, read_known, read_rows, read_start
from .lazy import fit_lazy_groups, read_lazy_rows
from .likelihood import LogLikelihood
from .many import Fits, Results, fit_groups


def _uses_formulas(method: str) -> bool:
    if method not in ("auto", "newton"):
        raise ValueError(f'method must be "auto" or "newton", not {method!r}')
    return method == "auto"


@dataclass(frozen=True)
class Origin:
    """What a model remembers of the parts that it was made from."""

    lifetime: Model | None = None  # before censoring
    censoring: tuple[Any, ...] | None = None  # ("event", d) or ("interval", lower, upper)
    layout: Labelled | Stacked | None = None  # converts the data to columns of numbers
    relabel: Callable[[Any], tuple[float, ...]] | None = None  # a mixture's stable order
    mass: Mass | None = None  # where that is known by construction
    is_likelihood: bool = False  # the expression is taken as given, whatever its mass


class Model:
    """One observation's density, as a SymPy expression or as text.

    `observed` is a symbol, or a list of them. `params` is a list of symbols, or a dict from
    symbol to set. `support` is a condition on a row, or a set. `covariates` are known and differ
    from row to row. `constraints` are relations among the parameters. Any other symbol is a known
    constant. A model is immutable, and is derived and compiled once.
    """

    __slots__ = ("_engine", "_given", "_names", "_origin", "_relatives")
    _engine: Engine
    _given: dict[str, Any]
    _names: list[str]
    _origin: Origin
    _relatives: dict[str, Any]  # models made from this one, kept so that each compiles once

    def __new__(cls, density: Any = None, *args: Any, **kwargs: Any) -> Model:
        if isinstance(density, sp.Basic) and density.has(sp.Indexed, sp.MatrixSymbol):
            from .arrays import ArrayModel

            return object.__new__(ArrayModel)
        return object.__new__(cls)

    def __init__(
        self,
        density: sp.Expr | str,
        observed: Any,
        params: Any,
        *,
        support: Any = None,
        covariates: Iterable[sp.Symbol] = (),
        constraints: Iterable[Any] = (),
    ) -> None:
        declared = read_declaration(density, observed, params, support, covariates, constraints)
        density, observed, params, support, covariates, constraints = declared
        a = check_arguments(density, observed, params, support, covariates, constraints)
        given = {
            "density": density,
            "observed": observed if isinstance(observed, sp.Symbol) else a.observed,
            "params": dict(params) if isinstance(params, Mapping) else a.params,
            "support": support,
            "covariates": a.covariates,
            "constraints": a.constraints,
        }
        origin = getattr(self, "_origin", Origin())
        interval = origin.censoring is not None and origin.censoring[0] == "interval"
        engine = Engine(
            replace(a, open_limits=interval, is_likelihood=origin.is_likelihood), origin.mass
        )
        names = [symbol.name for symbol in a.observed + a.covariates]
        for slot, value in zip(Model.__slots__, (engine, given, names, origin, {}), strict=True):
            object.__setattr__(self, slot, value)

    @classmethod
    def from_random_variable(cls, variable: Any, params: Any = None) -> Model:
        """From a `sympy.stats` variable. By default, its free symbols are the parameters."""
        keywords = declaration_of(variable, params)
        model = Model(**keywords)
        if model._engine.mass.kind in (MassKind.UNIT, MassKind.UNDECIDED):
            return model
        # SymPy's `set` ignores the location of some distributions, such as the Fréchet's.
        with suppress(ModelError):
            unrestricted = Model(keywords["density"], keywords["observed"], keywords["params"])
            if unrestricted._engine.mass.kind is MassKind.UNIT:
                return unrestricted
        return model

    @classmethod
    def from_likelihood(
        cls,
        expression: sp.Expr | str,
        observed: Any,
        params: Any,
        *,
        support: Any = None,
        covariates: Iterable[sp.Symbol] = (),
        constraints: Iterable[Any] = (),
    ) -> Model:
        """One row's factor of the likelihood, taken as given whatever its total mass.

        The arguments are those of `Model`. No support is inferred, and what needs a true density,
        such as sampling or censoring, raises a `ModelError` unless the mass happens to be 1.
        """
        keywords = {"density": expression, "observed": observed, "params": params}
        keywords |= {"support": support, "covariates": covariates, "constraints": constraints}
        return Model._made(keywords, Origin(is_likelihood=True))

    @classmethod
    def _made(cls, keywords: Mapping[str, Any], origin: Origin) -> Model:
        model = Model.__new__(Model, keywords["density"])
        object.__setattr__(model, "_origin", origin)
        model.__init__(**keywords)  # type: ignore[misc]
        return model

    @property
    def _lifetime(self) -> Model:
        return self._origin.lifetime or self

    @property
    def _censoring(self) -> tuple[Any, ...] | None:
        return self._origin.censoring

    def _parts(self, density_for: str = "") -> Parts:
        """With a purpose named, the density must be a true one."""
        if density_for and isinstance(self._origin.layout, Labelled):
            self._origin.layout.check_codes_are_labels(density_for)
        engine = self._engine
        if density_for:
            require_density(engine.mass, density_for)
        parts = Parts.of(engine.plain.model, self.constraints)
        return replace(parts, is_defective=engine.mass.kind in DENSITY_KINDS[1:])

    def _changed(self, change: Callable[[Model], Parts], mass: Mass | None = None) -> Model:
        """A censored model changes through its lifetime, so the order makes no difference.

        `mass` is that of the result, if it is known.
        """
        parts, engine = change(self._lifetime), self._lifetime._engine
        same = tuple(parts.params) == self._engine.arguments.params
        # The support that was inferred for this model will be stated in the next.
        is_accepted = engine.mass.kind is MassKind.OTHER and engine.mass.missing_factor == ""
        origin = Origin(
            layout=self._origin.layout,
            relabel=self._origin.relabel if same else None,
            mass=mass or (engine.mass if is_accepted else None),
            is_likelihood=not mass and engine.arguments.is_likelihood,
        )
        model = Model._made(parts.keywords(), origin)
        if self._censoring is None:
            return model
        if type(model) is not Model:
            return Model._made(
                change(self).keywords(), Origin(model, self._censoring, mass=CENSORED_MASS)
            )
        kind, *columns = self._censoring
        return model.censored(
            **dict(zip(["event"] if kind == "event" else ["lower", "upper"], columns, strict=True))
        )

    def substitute(
        self, values: Mapping[Any, Any], *, params: Any = (), covariates: Iterable[sp.Symbol] = ()
    ) -> Model:
        """With expressions in place of some symbols: for regression, or other parameters.

        `params` and `covariates` declare the symbols that are new.
        """
        substitution = read_substitution(values, params, covariates, self._get_symbols())
        observed = {symbol.name for symbol in self._lifetime._get_observed()}
        # Other values of its parameters keep a density one, unless they depend on the observation.
        is_density = self._lifetime._has_unit_mass() and not any(
            str(symbol) in observed
            for v in substitution.values.values()
            for symbol in v.free_symbols
        )
        return self._changed(
            lambda m: combine.substituted(m._parts(), *substitution),
            UNIT_MASS if is_density else None,
        )

    def _get_symbols(self) -> dict[str, sp.Symbol]:
        """By name, before any censoring."""
        return {s.name: s for s in self._lifetime._engine.declared.model.users.values()}

    def _get_observed(self) -> tuple[sp.Symbol, ...]:
        return listed(self.observed)

    def _has_unit_mass(self) -> bool:
        return self._engine.mass.kind is MassKind.UNIT

    def truncated(
        self, lower: Any = None, upper: Any = None, *, covariates: Iterable[sp.Symbol] = ()
    ) -> Model:
        """Given lower ≤ x ≤ upper. A new symbol is a constant, unless it is in `covariates`."""
        symbols = self._get_symbols()
        covariates = read_substitution({}, (), covariates, symbols).covariates
        symbols |= {c.name: c for c in covariates if c.name not in symbols}
        lower, upper = (
            None if end is None else read_expression(end, symbols, allow_infinity=True)
            for end in (lower, upper)
        )
        is_unit = upper not in (None, sp.oo) or self._lifetime._has_unit_mass()
        return self._changed(
            lambda m: limits.truncated(m._parts("truncation"), lower, upper, tuple(covariates)),
            UNIT_MASS if is_unit else None,
        )

    def normalized(self) -> Model:
        """With the density divided by its integral over the support."""
        return self._changed(lambda m: limits.normalized(m._parts()), UNIT_MASS)

    def censored(self, *, event: Any = None, lower: Any = None, upper: Any = None) -> Model:
        """Censored on the right where `event` is 0, or to between the columns `lower` and `upper`.

        An end may be infinite, and equal ends mark an exact value.
        """
        if self._censoring is not None:
            raise ModelError("this model is already censored")
        if (event is None) == (lower is None) or (lower is None) != (upper is None):
            raise ModelError("give either event, or both lower and upper")
        parts = self._parts("censoring")
        parts = (
            limits.interval_censored(parts, lower, upper)
            if event is None
            else limits.right_censored(parts, event)
        )
        censoring = ("interval", *parts.observed) if event is None else ("event", parts.observed[1])
        origin = Origin(self, censoring, relabel=self._origin.relabel, mass=CENSORED_MASS)
        return Model._made(parts.keywords(), origin)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Model is immutable: make a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        params = self._given["params"]
        given = self._given | {
            "params": tuple(params.items()) if isinstance(params, dict) else params
        }
        return _rebuilt, (tuple(given.items()), self._origin)

    density = property(lambda self: self._given["density"])
    observed = property(lambda self: self._given["observed"])
    params = property(lambda self: copy.copy(self._given["params"]))
    support = property(lambda self: self._given["support"])
    covariates = property(lambda self: self._given["covariates"])
    constraints = property(lambda self: self._given["constraints"])

    def derive(self, size: int | None = None, known: Mapping[Any, Any] | None = None) -> Derivation:
        """The working, for a symbolic number of observations or for `size` of them."""
        if size is not None:
            if not hasattr(size, "__index__") or size < 1:
                raise ModelError(f"size must be a positive integer, not {size!r}")
            size = operator.index(size)
        estimator = self._with_values(known) if known else self._engine.plain
        if self._engine.has_suspect_mass:
            mass = analyze_mass(estimator, False) if known else self._engine.mass
            if mass.varying:
                raise build_mass_error(mass)
        return Derivation(
            estimator, estimator.lecture_for_one if size == 1 else estimator.lecture, size
        )

    def _with_values(self, known: Mapping[Any, Any]) -> Estimator:
        arguments = self._engine.arguments
        given = by_symbol(known, arguments.constants + arguments.params, "known")
        held = tuple(p for p in arguments.params if p in given)
        if len(held) == len(arguments.params):
            raise ModelError("every parameter is known, so there is nothing to derive")
        model = self._engine.holding(held).model
        values = {
            c: number(given[model.users[c]], f"the known {c.name}")
            for c in model.constants
            if model.users[c] in given
        }
        if problem := problem_with_known(model, values):
            raise ModelError(problem)
        exact = {s: v if isinstance(v, sp.Expr) else sp.Float(float(v)) for s, v in given.items()}
        return Estimator(declare(arguments, held, exact))

    def fit(
        self,
        data: Any,
        *,
        known: Mapping[Any, Any] | None = None,
        weights: Any = None,
        start: Mapping[Any, Any] | None = None,
        missing: str = "raise",
        method: str = "auto",
        weight_type: str | None = None,
    ) -> Fit:
        """The maximum of the likelihood on `data`: a sequence, a dict of columns or a dataframe.

        `known` gives the constants, and may hold a parameter fixed. `weights` are an array or a
        column's name. Their `weight_type` is "frequency" if they are whole numbers, and otherwise
        "sampling", which gives sandwich errors. `start` is never needed. `missing="drop"` leaves
        out incomplete rows. `method="newton"` uses no formulas.
        """
        model = self
        if self._origin.layout or type(data) not in (np.ndarray, dict):
            model, data, weights = self._encode_data(data, weights)
        return model._fit_columns(data, known, weights, start, missing, method, weight_type)

    def _encode_data(self, data: Any, weights: Any) -> tuple[Model, Any, Any]:
        """The model that applies to `data`, and the data and weights as columns of numbers."""
        if self._origin.layout:
            data, weights = self._origin.layout.encode_data(data, self._names, weights, 1)
        elif is_censored_data(data):
            return *self._for_censored_data(data, weights), None
        return self, data, weights

    def _for_censored_data(self, data: Any, weights: Any) -> tuple[Model, dict[str, Any]]:
        lifetime, (lower, upper) = self._lifetime, get_censoring_limits(data, weights)
        if others := lifetime._names[1:]:
            raise DataError(
                f"CensoredData holds one variable, and the model also needs {', '.join(others)}: "
                "give the columns to model.censored(...) instead"
            )
        x, exact = lifetime._names[0], lower == upper
        right = np.all(exact | (upper == np.inf))
        columns = {"event": exact} if right else {"lower": lower, "upper": upper}
        kind, symbols = next(iter(columns)), {role: sp.Symbol(f"{x}_{role}") for role in columns}
        if kind not in lifetime._relatives:
            lifetime._relatives[kind] = lifetime.censored(**symbols)
        table = {x: lower} | {symbols[role].name: column for role, column in columns.items()}
        return lifetime._relatives[kind], table

    def _rows(self, data: Any, known: list[float], weights: Any, missing: str) -> Source:
        read = read_rows if type(data) is np.ndarray or not is_lazy(data) else read_lazy_rows
        return read(self._names, data, known, weights, missing)

    @np.errstate(all="ignore")
    def _fit_columns(
        self,
        data: Any,
        known: Any,
        weights: Any,
        start: Any,
        missing: str,
        method: str,
        weight_type: str | None,
    ) -> Fit:
        formulas = _uses_formulas(method)
        engine = self._engine
        held, values = read_known(engine, known)
        if engine.has_suspect_mass:
            engine.require_constant_mass(held, values)
        if weight_type is not None:
            check_weight_type(weight_type, weights)
        rows = self._rows(data, values, weights, missing)
        given = {} if start is None else read_start(engine, engine.holding(held), start)
        try:
            if weights is None:
                estimate = engine.estimate(held, rows, given, formulas)
            else:
                search = partial(engine.estimate, held, given=given, formulas=formulas)
                estimate = estimate_rescaled(search, rows, weight_type)
        except InvalidRows:
            raise invalid_row(engine.holding(held), rows) from None
        lifetime = (self._origin.lifetime or self)._engine
        if isinstance(estimate, Failure):
            if lifetime.mass.kind is MassKind.PARTIAL and not estimate.infeasible:
                raise build_sign_error(estimate.reason)
            raise refusal(engine.holding(held), rows, estimate)
        if lifetime.needs_mass_check:
            check_mass_at(lifetime.holding(held), rows, estimate.x)
        if (relabel := self._origin.relabel) and not held:
            estimate = estimate.relabelled(relabel)
        return Fit(self, held, rows, estimate, weight_type)

    @np.errstate(all="ignore")
    def _checked_rows(self, data: Any, known: Any, weights: Any, missing: str) -> Source:
        held, values = read_known(self._engine, known)
        self._engine.require_constant_mass(held, values)
        rows, estimator = self._rows(data, values, weights, missing), self._engine.holding(held)
        try:
            estimator.check.bind(rows)
        except InvalidRows:
            raise invalid_row(estimator, rows) from None
        return rows

    def fit_many(
        self,
        data: Any,
        *,
        by: Any = None,
        known: Mapping[Any, Any] | None = None,
        weights: Any = None,
        start: Mapping[Any, Any] | None = None,
        missing: str = "raise",
        method: str = "auto",
        weight_type: str | None = None,
    ) -> Fits:
        """One fit for each group: of (groups, n) arrays, or of a long frame's column `by`.

        A column without the groups' axis is shared. The other keywords are those of `fit`.
        """
        _uses_formulas(method)
        if isinstance(self._origin.layout, Stacked):
            raise ModelError("a joint model is fitted one data set at a time")
        if is_censored_data(data):
            raise DataError(
                "CensoredData has no groups: give the columns to model.censored(...) instead"
            )
        if layout := self._origin.layout:
            names, ndim = (self._names, 2) if by is None else ([*self._names, str(by)], 1)
            data, weights = layout.encode_data(data, names, weights, ndim)
        options = {"weights": weights, "start": start, "missing": missing, "method": method}
        if weight_type is not None:
            check_weight_type(weight_type, weights)
        options["weight_type"] = weight_type
        return Fits(self, partial(self._fit_groups, data, by, options), known)

    def _fit_groups(self, data: Any, by: Any, options: dict[str, Any], known: Any) -> Results:
        return (fit_lazy_groups if is_lazy(data) else fit_groups)(
            self, data, by, options | {"known": known}
        )

    @np.errstate(all="ignore")
    def log_likelihood(
        self,
        data: Any,
        *,
        known: Mapping[Any, Any] | None = None,
        weights: Any = None,
        missing: str = "raise",
    ) -> LogLikelihood:
        """The log-likelihood of `data` as a function of a vector, for any other optimiser."""
        model, data, weights = self._encode_data(data, weights)
        source = model._checked_rows(data, known, weights, missing)
        return LogLikelihood(model, read_known(model._engine, known)[0], source)

    def sample(
        self, values: Mapping[Any, Any], size: int | None = None, *, rng: Any = None, at: Any = None
    ) -> Any:
        """Draws at `values` of the parameters and constants, and `at` the covariates."""
        from .simulation import sample_model

        return sample_model(self, values, size, rng, at)

    def _document(self) -> Document:
        model = self._engine.plain.model
        return Document(
            list(model_steps(model, {})),
            lambda: Names(s.name for s in model.users.values()),
            model.params,
            SIZE,
        )

    def __repr__(self) -> str:
        density, observed, params, *_ = self._given.values()
        options = "".join(
            f", {k}={v}" for k, v in list(self._given.items())[3:] if v is not None and v != ()
        )
        return (
            f"Model({density}, {observed}, "
            f"{params if isinstance(params, dict) else list(params)}{options})"
        )

    def _repr_markdown_(self) -> str:
        return self._document().markdown()


@lru_cache(maxsize=32)
def _rebuilt(given: tuple[tuple[str, Any], ...], origin: Origin) -> Model:
    """A worker that is sent one model many times compiles it once."""
    keywords = dict(given)
    if isinstance(keywords["params"][0], tuple):
        keywords["params"] = dict(keywords["params"])
    return Model._made(keywords, origin)
