"""Many fits of one model: one for each gene, marker, sensor or customer."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from ..data.batches import Batch, count_groups, long_batches, usable_rows, wide_batches
from ..data.checksum import compute_checksum, is_same_checksum
from ..data.columns import read_columns
from ..data.groups import Groups
from ..data.labels import label_groups
from ..data.tables import WEIGHTS, select_columns
from ..errors import DataError, ModelError, SymleError
from ..fitting.estimator import Estimator
from ..fitting.many import fit_together, valid_groups
from ..fitting.weights import SAMPLING, infer_weight_type
from ..inference.chi_square import Test, chi_square_test
from ..inference.regularity import describe_irregular_null, find_abrupt_edges
from ..render.progress import progress
from ..render.tables import Table
from .inputs import by_symbol, check_missing, number, read_known, read_start
from .keyed import BySymbol

if TYPE_CHECKING:
    from .model import Model

SHOWN = 10


@dataclass(frozen=True)
class Results:
    """The last axis is the groups."""

    groups: Any
    x: Any
    se: Any
    value: Any
    nobs: Any
    reasons: Any
    on_edges: Any  # for each parameter, whether an edge of the support decides it
    checksum: Any  # its first axis is the groups
    has_sampling_weights: bool


@np.errstate(all="ignore")
def fit_groups(model: Model, data: Any, by: Any, options: dict[str, Any]) -> Results:
    """`options` are the keywords of `fit`."""
    check_missing(options["missing"])
    weights = options["weights"]
    if by is not None:
        data = select_columns(data, [*model._names, str(by)], weights)
        weights = data.get(WEIGHTS)
    columns, weights = read_columns(data, model._names, weights, 2 if by is None else 1)
    batches: Iterable[Batch]
    if by is None:
        groups, batches = (
            np.arange(count_groups([*columns, weights])),
            wide_batches(columns, weights),
        )
    else:
        groups, codes = label_groups(data[str(by)], str(by), options["missing"] == "drop")
        if len(codes) != len(columns[0]):
            raise DataError(f"{by} has {len(codes):,} rows, and the data have {len(columns[0]):,}")
        batches = long_batches(columns, weights, codes)

    engine, count = model._engine, len(groups)
    held, known = read_known(engine, options["known"])
    estimator = engine.holding(held)
    engine.require_constant_mass(held, known)
    if weights is not None:
        options = options | {"weight_type": options["weight_type"] or infer_weight_type(weights)}
    is_sampling = options["weight_type"] == SAMPLING
    is_batched = not (model._origin.relabel or model._lifetime._engine.needs_mass_check)
    given = read_start(engine, estimator, options["start"] or {})
    k, checksum = len(estimator.model.params), np.zeros((count, 2, len(columns) + 1))
    x, se = np.full((2, k, count), np.nan)
    value, nobs, reasons = np.full(count, np.nan), np.zeros(count), np.full(count, "", object)
    on_edges = np.zeros((k, count), bool)
    for batch in progress(batches, count, "Fitting groups", lambda batch: len(batch.groups)):
        source = Groups(*usable_rows(batch, options["missing"] == "drop"), known, len(batch.groups))
        nobs[batch.groups] = np.count_nonzero(source.weights, -1) if is_sampling else source.size
        checksum[batch.groups] = compute_checksum(source)
        (lanes, source), found = valid_groups(estimator, source), None
        if len(lanes) and is_batched:
            found = fit_together(estimator, source, given, options["method"] == "auto", is_sampling)
        sure = np.zeros(len(batch.groups), bool)
        if found:
            sure[lanes] = found.sure
            done = batch.groups[sure]
            x[:, done], se[:, done] = found.x[:k, found.sure], found.se[:k, found.sure]
            value[done] = found.value[found.sure]
        refusals: dict[bytes, str] = {}
        for lane in progress(
            np.flatnonzero(~sure), int(np.sum(~sure)), "Fitting groups one by one"
        ):
            group, fit = batch.groups[lane], _alone(model, batch, int(lane), options, refusals)
            if isinstance(fit, str):
                reasons[group] = fit
            else:
                x[:, group], se[:, group] = list(fit.estimates.values()), list(fit.se.values())
                value[group], nobs[group] = fit.log_likelihood, fit.nobs
        if estimator.model.edges and len(lanes):
            valid = batch.groups[lanes]
            on_edges[:, valid] = _find_edge_params(estimator, source, x[:, valid], se[:, valid])
    return Results(groups, x, se, value, nobs, reasons, on_edges, checksum, is_sampling)


def _find_edge_params(estimator: Estimator, source: Groups, x: Any, se: Any) -> Any:
    model, shape = estimator.model, (x.shape[1], source.rows)
    columns = [np.broadcast_to(column, shape) for column in source.columns]
    row, widths = [column[:, 0] for column in columns], np.ptp(columns[0], axis=1)
    has_edge = np.array(
        [any(edge.value.has(p) for edge in model.edges) for p in model.params], bool
    )
    is_at_edge = has_edge[:, None] & np.isnan(se) & ~np.isnan(x)
    return is_at_edge | find_abrupt_edges(estimator, x, row, widths, source.known)


def _alone(
    model: Model, batch: Batch, lane: int, options: dict[str, Any], refusals: dict[bytes, str]
) -> Any:
    """One group's fit, or why it has none. That is kept: groups of zeros, say, are all alike."""
    rows = slice(None) if batch.real is None else batch.real[lane]
    *columns, weights = arrays = [
        a if a is None else (a[lane] if a.ndim == 2 else a)[rows]
        for a in (*batch.columns, batch.weights)
    ]
    key = sha256(b"".join(a.tobytes() for a in arrays if a is not None)).digest()
    if key not in refusals:
        table = dict(zip(model._names, columns, strict=True))
        try:
            return model._fit_columns(table, **{**options, "weights": weights})
        except SymleError as error:
            refusals[key] = str(error)
    return refusals[key]


def concatenated(parts: list[Results], by: Any) -> Results:
    """The results of several workers, as one."""
    if len({part.has_sampling_weights for part in parts}) > 1:
        raise DataError("only some partitions have fractional weights: give weight_type")
    groups = np.concatenate([part.groups for part in parts])
    order = np.arange(len(groups))
    if by is not None:
        distinct, codes = label_groups(groups, str(by))
        if len(distinct) < len(groups):
            raise DataError(f"{by} has equal labels of different types: convert it to one dtype")
        order = np.argsort(codes)
    x, se, value, nobs, reasons, on_edges = (
        np.concatenate([getattr(part, name) for part in parts], -1)[..., order]
        for name in ("x", "se", "value", "nobs", "reasons", "on_edges")
    )
    return Results(
        order if by is None else groups[order],
        x,
        se,
        value,
        nobs,
        reasons,
        on_edges,
        np.concatenate([part.checksum for part in parts])[order],
        parts[0].has_sampling_weights,
    )


class Fits:
    """One fit for each group. Get these from `Model.fit_many`.

    `estimates` and `se` are dicts of arrays. A failed group has NaN, and its cause in `reasons`.
    """

    def __init__(self, model: Model, run: Callable[[Any], Results], known: Any) -> None:
        self.model, self._run, self._known = model, run, dict(known or {})
        self._results = results = run(known)
        params = model._engine.holding(read_known(model._engine, known)[0]).user_params
        self.groups, self.reasons = results.groups, results.reasons
        self.estimates: dict[sp.Symbol, Any] = BySymbol(zip(params, results.x, strict=True))
        self.se: dict[sp.Symbol, Any] = BySymbol(zip(params, results.se, strict=True))
        self.log_likelihood = results.value
        whole = np.all(results.nobs == np.round(results.nobs))
        self.nobs = results.nobs.astype(int) if whole else results.nobs

    def __len__(self) -> int:
        return len(self.groups)

    def test(self, null: Mapping[Any, float]) -> Test:
        """Each group's likelihood-ratio test, with the null fitted on that group's own rows.

        A group to which χ² does not apply has NaN. With sampling weights the test is Wald's.
        """
        engine = self.model._engine
        estimator = engine.holding(read_known(engine, self._known)[0])
        model, values = estimator.model, by_symbol(null, list(self.estimates), "the null")
        if not values:
            raise ModelError("the null must give a value to at least one parameter")
        by_index = {
            estimator.user_params.index(p): number(value, f"the null value of {p}")
            for p, value in values.items()
        }
        tested, results = list(by_index), self._results
        constraints = sp.Tuple(*model.equalities, *(m.value for m in model.inequalities))
        is_irregular = results.on_edges[tested].any(0)
        reason = describe_irregular_null(estimator, by_index)
        for p in (model.params[j] for j in tested if not reason):
            if constraints.has(p):
                reason = f"{p.name} is constrained"
            elif is_irregular.any() and np.all(is_irregular | (self.reasons != "")):
                reason = f"{p.name} is at an edge of the support"
        if reason:
            raise ModelError(
                f"{reason}, so χ² is not known to be the right reference: test single fits, "
                "which calibrate by simulation"
            )
        if results.has_sampling_weights:
            if len(tested) > 1:
                raise ModelError("with sampling weights, a batch tests one parameter at a time")
            distance = (results.x[tested[0]] - by_index[tested[0]]) / results.se[tested[0]]
            return chi_square_test(np.where(is_irregular, np.nan, distance**2), 1)
        restricted = self._run({str(key): v for key, v in (self._known | values).items()})
        if not is_same_checksum(self._results.checksum, restricted.checksum):
            raise DataError("the data have been changed since they were fitted: fit them again")
        statistic = 2 * (self.log_likelihood - restricted.value)
        # A null that is higher shows that the search missed the maximum.
        is_irregular |= statistic < -2e-6 - 2e-10 * (np.abs(restricted.value) + self.nobs)
        return chi_square_test(
            np.where(is_irregular, np.nan, np.maximum(statistic, 0)), len(values)
        )

    def _columns(self) -> dict[str, Any]:
        columns = {str(p): values for p, values in self.estimates.items()}
        extra = {f"se({p})": values for p, values in self.se.items()}
        extra |= {"log_likelihood": self.log_likelihood, "nobs": self.nobs, "reason": self.reasons}
        return columns | {name + "_" * (name in columns): values for name, values in extra.items()}

    def to_frame(self) -> Any:
        """A pandas dataframe, with a row for each group."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=pd.Index(self.groups, name="group"))

    def _table(self) -> Table:
        *names, _ = columns = self._columns()
        rows = [
            [str(self.groups[i]), *(f"{columns[name][i]:.6g}" for name in names)]
            for i in range(min(len(self), SHOWN))
        ]
        failed = np.flatnonzero(self.reasons != "")
        notes = [f"The first {SHOWN} groups are shown."] * (len(self) > SHOWN)
        notes += [f"Group {self.groups[i]} failed: {self.reasons[i]}" for i in failed[:3]]
        title = (
            f"Maximum likelihood for {len(self):,} groups"
            + f", of which {len(failed):,} failed" * bool(len(failed))
        )
        return Table(title, ["group", *names], rows, notes)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
