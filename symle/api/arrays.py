"""Models in vectors and matrices. At the data's dimensions, each is an ordinary scalar model."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from ..arrays.declaration import ArrayDeclaration
from ..arrays.indexed import derive_indexed
from ..arrays.regression import derive_regression
from ..arrays.scatter import derive_scatter
from ..arrays.working import Working, opening, result
from ..data.chunks import load_columns
from ..data.columns import read_column
from ..data.sieve import Sieved
from ..data.tables import WEIGHTS, select_columns
from ..distribution.mass import Mass, MassKind
from ..errors import DataError, ModelError
from ..fitting.weights import check_weight_type
from ..model.arguments import listed
from ..solve.steps import Stage, say
from .array_formulas import MatrixFormulas, fit_at
from .array_results import ArrayDerivation, ArrayFit, ArrayFits
from .model import Model, Origin


class ArrayModel(Model):
    """What `Model` gives for a density in `IndexedBase`s or `MatrixSymbol`s."""

    def __init__(
        self,
        density: sp.Expr,
        observed: Any,
        params: Any,
        *,
        support: Any = None,
        covariates: Any = (),
        constraints: Any = (),
    ) -> None:
        def several(symbols: Any) -> tuple[Any, ...]:
            return (symbols,) if isinstance(symbols, sp.Basic) else listed(symbols)

        ranges = dict(params) if isinstance(params, Mapping) else dict.fromkeys(several(params))
        declaration = ArrayDeclaration(
            density, several(observed), ranges, support, several(covariates), several(constraints)
        )
        given = {
            "density": density,
            "observed": observed,
            "params": ranges if isinstance(params, Mapping) else tuple(ranges),
        }
        given |= {
            "support": support,
            "covariates": declaration.covariates,
            "constraints": declaration.constraints,
        }
        for slot, value in (
            ("_given", given),
            ("_origin", getattr(self, "_origin", Origin())),
            ("_relatives", {}),
            ("_declaration", declaration),
        ):
            object.__setattr__(self, slot, value)

    _declaration: ArrayDeclaration

    def __reduce__(self) -> tuple[Any, ...]:
        return Model._made, (self._given, self._origin)

    def __getattr__(self, name: str) -> Any:
        if name in ("_engine", "_names"):
            raise ModelError(
                "this needs a model in scalars: build that first, and then substitute zᵀβ into it"
            )
        raise AttributeError(name)

    def _work(self, one_row: bool) -> Working:
        model = self._declaration
        for rule in (derive_regression, derive_scatter, derive_indexed):
            if (working := rule(model, one_row)) is not None:
                return working
        unsolved = say(Stage.SOLVING, "No closed form was found that holds for every dimension.")
        return Working(
            [*opening(model, model.density, one_row), unsolved, result({}, list(model.params))]
        )

    @cached_property
    def _working(self) -> Working:
        return self._work(False)

    @cached_property
    def _formulas(self) -> MatrixFormulas:
        return MatrixFormulas(self._declaration, self._working)

    def _through_predictors(self, change: Callable[[Model], Model]) -> Model:
        """Take each zᵀβ for a parameter, change that scalar model, and put them back."""
        model = self._declaration
        density, predictors = model.lifted
        if density.has(sp.MatrixSymbol, sp.Indexed) or self._censoring:
            raise ModelError(
                "only an uncensored model whose arrays are linear predictors can be changed"
            )
        names = {eta: sp.Symbol(f"{z}'{beta}", real=True) for eta, (beta, z) in predictors.items()}
        keywords = {
            "density": density.xreplace(names),
            "observed": model.observed,
            "params": dict.fromkeys(names.values(), sp.Reals)
            | {p: r for p, r in model.params.items() if p.is_Symbol},
            "support": model.support,
            "covariates": [c for c in model.covariates if c.is_Symbol],
            "constraints": model.constraints,
        }
        scalar = Model._made(keywords, self._origin)
        values = {names[eta]: (z.T * beta)[0, 0] for eta, (beta, z) in predictors.items()}
        betas, covariates = zip(*predictors.values(), strict=True)
        return change(scalar).substitute(values, params=betas, covariates=covariates)

    def _changed(self, change: Callable[[Model], Any], mass: Mass | None = None) -> Model:
        return self._through_predictors(lambda scalar: scalar._changed(change, mass))

    def censored(self, **columns: Any) -> Model:
        return self._through_predictors(lambda scalar: scalar.censored(**columns))

    def derive(self, size: int | None = None, known: Mapping[Any, Any] | None = None) -> Any:
        if known:
            raise ModelError(
                "a model in arrays is derived with its constants as symbols: put their values "
                "in the density"
            )
        return ArrayDerivation(
            self._declaration, self._work(True) if size == 1 else self._working, size
        )

    def _repr_markdown_(self) -> str:
        return self.derive().markdown().partition("\n\n###")[0]

    def _scalar(
        self, data: Any, known: Any, weights: Any, groups: int = 0, by: Any = None
    ) -> tuple[Model, dict[Any, Any], dict[str, Any], dict[str, Any], dict[str, Any]]:
        """The scalar model, its elements, the data by name and by element, and the constants.

        The data by element include `by`, and `weights` under WEIGHTS.
        """
        model = self._declaration
        known = {str(key): value for key, value in (known or {}).items()}
        rows = model.observed + model.covariates
        names = [*map(str, rows), *([] if by is None else [str(by)])]
        vector_names = [str(array) for array in model.arrays if str(array) in names]
        columns = select_columns(data, names, weights, 1 + groups, vector_names)
        if vector_names:
            columns = load_columns(columns, 1 + groups, vector_names)
        whole = {str(s): columns[str(s)] for s in rows}
        sizes = {
            side: int(known.pop(side.name))
            for a in model.arrays
            for side in a.shape
            if side.is_Symbol and side.name in known
        }
        for array in model.arrays:
            name = str(array)
            if name in whole:
                whole[name] = read_column(whole[name], name, 2 + groups)
                whole[name] = (
                    whole[name][None] if whole[name].ndim == 1 and len(rows) == 1 else whole[name]
                )
                if whole[name].ndim < 2:
                    raise DataError(
                        f"{name} is a vector in each row, so it needs an array of shape (rows, "
                        f"{array.shape[0]})"
                    )
            lengths = whole[name].shape[-1:] if name in whole else np.shape(known.get(name))
            for side, length in zip(array.shape, lengths, strict=False):
                if (sizes.setdefault(side, length) if side.is_Symbol else side) != length:
                    raise DataError(
                        f"{name} has the dimension {length}, where {sizes.get(side, side)} is "
                        "needed"
                    )
        for element in model.density.atoms(sp.Indexed):
            if str(element.indices[0]) in whole and element.base.shape[0].is_Symbol:
                labels = read_column(
                    whole[str(element.indices[0])], str(element.indices[0]), 1 + groups
                )
                sizes.setdefault(
                    element.base.shape[0], max(int(np.nan_to_num(labels, posinf=0).max()), 1)
                )
        if absent := [
            side for a in model.arrays for side in a.shape if side.is_Symbol and side not in sizes
        ]:
            raise ModelError(f"the data don't give the dimension {absent[0]}: pass it in known")
        key = str(sorted(map(str, sizes.items())))
        if key not in self._relatives:
            keywords, elements = model.in_scalars(sizes)
            self._relatives[key] = Model._made(keywords, self._scalar_origin(sizes)), elements
        scalar, elements = self._relatives[key]
        for array in (a for a in model.arrays if str(a) in whole):
            columns |= {e.name: whole[str(array)][..., j] for j, e in enumerate(elements[array])}
        return scalar, elements, whole, columns, _by_element(known, elements)

    def _scalar_origin(self, sizes: Mapping[sp.Symbol, int]) -> Origin:
        lifetime: Any = self._origin.lifetime
        if lifetime:
            keywords = lifetime._declaration.in_scalars(sizes)[0]
            lifetime = Model._made(keywords, lifetime._scalar_origin(sizes))
        mass, is_likelihood = self._origin.mass, self._origin.is_likelihood
        return Origin(lifetime, self._censoring, mass=mass, is_likelihood=is_likelihood)

    def _get_symbols(self) -> dict[str, sp.Symbol]:
        symbols = self._lifetime._declaration.everything.free_symbols  # type: ignore[attr-defined]
        return {s.name: s for s in symbols if isinstance(s, sp.Symbol)}

    def _get_observed(self) -> tuple[sp.Symbol, ...]:
        return self._declaration.observed

    def _has_unit_mass(self) -> bool:
        return self._origin.mass is not None and self._origin.mass.kind is MassKind.UNIT

    def fit(
        self,
        data: Any,
        *,
        known: Any = None,
        weights: Any = None,
        start: Any = None,
        missing: str = "raise",
        method: str = "auto",
        weight_type: str | None = None,
    ) -> Any:
        if weight_type is not None:
            check_weight_type(weight_type, weights)
        scalar, elements, whole, columns, constants = self._scalar(data, known, weights)
        given = _by_element({str(key): value for key, value in (start or {}).items()}, elements)
        options: dict[str, Any] = {
            "known": constants,
            "weights": columns.get(WEIGHTS),
            "missing": missing,
        }
        exact, others = {}, None
        if any(array.is_Matrix for array in elements):
            # Bad rows are refused, and incomplete ones dropped, before any formula sees them.
            rows = scalar._checked_rows(columns, **options)
            keep: Any = slice(None)
            if isinstance(rows, Sieved):
                keep = np.concatenate([positions for _, positions in rows.pieces()])
            clean = {
                name: np.asarray(read_column(values, name, 2)[keep], float)
                for name, values in whole.items()
            }
            w = np.ones(rows.rows) if rows.weights is None else np.asarray(rows.weights, float)
            values, others = self._formulas(clean, w, {str(k): v for k, v in (known or {}).items()})
            exact = {
                name: v
                for name, v in _by_element(values, elements).items()
                if name not in constants
            }
        if others and method == "auto":
            fit = fit_at(scalar, rows, constants, exact, others, weight_type)
            if fit is not None:
                return ArrayFit(self, fit, elements)
        return ArrayFit(
            self,
            scalar.fit(
                columns,
                start=exact | given or None,
                method=method,
                weight_type=weight_type,
                **options,
            ),
            elements,
        )

    def fit_many(
        self, data: Any, *, by: Any = None, known: Any = None, start: Any = None, **options: Any
    ) -> Any:
        scalar, elements, _, columns, constants = self._scalar(
            data, known, options.get("weights"), by is None, by
        )
        options["weights"] = columns.get(WEIGHTS)
        given = _by_element({str(key): value for key, value in (start or {}).items()}, elements)
        return ArrayFits(
            self, scalar.fit_many(columns, by=by, known=constants, start=given, **options), elements
        )

    def log_likelihood(self, data: Any, *, known: Any = None, **options: Any) -> Any:
        scalar, _, _, columns, constants = self._scalar(data, known, options.get("weights"))
        options["weights"] = columns.get(WEIGHTS)
        return scalar.log_likelihood(columns, known=constants, **options)


def _by_element(values: Mapping[str, Any], elements: Mapping[Any, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    arrays = {str(array): sp.flatten(symbols) for array, symbols in elements.items()}
    for name, value in values.items():
        if name in arrays and np.size(value) != len(arrays[name]):
            raise ModelError(
                f"{name} has {len(arrays[name])} elements, and {np.size(value)} values were given"
            )
        result |= (
            dict(zip(map(str, arrays[name]), np.ravel(value).tolist(), strict=True))
            if name in arrays
            else {name: value}
        )
    return result
