"""The ordinary and the parametric bootstrap."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from ..errors import ModelError
from ..inference.quantities import Quantity
from ..render.progress import progress
from ..render.tables import Table, to_error
from ..solve.problem import EDGE
from .estimated import check_level, quantity_of
from .keyed import BySymbol
from .simulation import batches, build_simulator, positive_integer, refit, repeats

if TYPE_CHECKING:
    from .fit import Fit

REPLICATES = 1999
FAILURES = 0.2  # of the share that an interval leaves out: more could move its ends


class Bootstrap:
    """The estimator's simulated sampling distribution. Get one from `Fit.bootstrap`.

    `estimates` has an array for each parameter. A refit that failed is NaN, with its cause in
    `reasons`, and is left out of `se` and `bias`.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, fit: Fit, replicates: int, parametric: bool, size: int | None, rng: Any
    ) -> None:
        replicates, rng = positive_integer(replicates, "replicates"), np.random.default_rng(rng)
        self._fit, self._parametric = fit, parametric
        self._size = fit.nobs if size is None else positive_integer(size, "size")
        source, x = fit._fitted.rows, fit._estimate.x
        if parametric:
            fit._require_frequencies("the parametric bootstrap")
            simulator = build_simulator(fit, x, size)
        elif size is not None:
            raise ValueError("only the parametric bootstrap can have another size")
        elif obstacle := _obstacle(fit):
            raise ModelError(f"{obstacle}, so resampling rows is invalid: pass parametric=True")

        def run(count: int) -> Any:
            if parametric:
                return refit(fit, [*simulator.draw(count, rng), *simulator.covariates], x)
            if source.weights is None:
                rows = rng.integers(source.rows, size=(count, source.rows))
                return refit(fit, [np.asarray(column)[rows] for column in source.columns], x)
            counts = repeats(fit)
            weights = rng.multinomial(counts.sum(), counts / counts.sum(), count)
            if fit._has_sampling_weights:  # a row keeps its weight each time that it is drawn
                weights = weights * (source.weights * (source.rows / source.size))
            return refit(fit, source.columns, x, weights=weights)

        counts = batches(replicates, int(self._size) if parametric else source.rows)
        results = [run(count) for count in progress(counts, replicates, "Bootstrap", int)]
        self._x = np.hstack([result.x for result in results])
        for j, period in fit._fitted.periods.items():  # to the turn that is nearest the estimate
            self._x[j] -= period * np.round((self._x[j] - x[j]) / period)
        self.reasons = np.concatenate([result.reasons for result in results])
        self.estimates: dict[sp.Symbol, Any] = BySymbol(zip(fit.estimates, self._x, strict=True))
        self._good = self._x[:, self.reasons == ""]
        if self._good.shape[1] < min(2, replicates):
            raise ModelError(self._failures())

    @property
    def se(self) -> dict[sp.Symbol, float]:
        return self._fit._by_param(self._good.std(1, ddof=int(self._good.shape[1] > 1)))

    @property
    def bias(self) -> dict[sp.Symbol, float]:
        return self._fit._by_param(self._good.mean(1) - list(self._fit.estimates.values()))

    def _failures(self) -> str:
        reasons = Counter(reason for reason in self.reasons if reason)
        if not reasons:
            return ""
        counted = f"{reasons.total():,} of {len(self.reasons):,} refits failed"
        return f"{counted}, such as with: {reasons.most_common(1)[0][0]}"

    @np.errstate(all="ignore")
    def interval(self, param_or_expr: Any, level: float = 0.95) -> tuple[float, float]:
        """By percentiles. At an edge of the support they are reflected about the estimate."""
        check_level(level)
        return self._interval(quantity_of(self._fit, param_or_expr), level)

    def _interval(self, quantity: Quantity, level: float) -> tuple[float, float]:
        fitted, used = self._fit._fitted, set(quantity.depends_on)
        if self._size != self._fit.nobs:
            raise ModelError("samples of another size give no interval for these data")
        for j in fitted.estimate.pinned - frozenset(fitted.estimate.irregular):
            if j in used or j >= fitted.count:
                raise ModelError(
                    f"{fitted.names[j]} is on a bound, where the bootstrap is inconsistent: "
                    'use method="profile"'
                )
        if np.mean(self.reasons != "") > FAILURES * (1 - level):
            raise ModelError(f"the bootstrap gives no interval: {self._failures()}")
        if (self._good.shape[1] + 1) * (1 - level) < 2 - 1e-9:
            raise ValueError(f"a level of {level} needs more than {len(self.reasons):,} replicates")
        values = quantity.values(list(self._good))
        if np.isnan(values).any():
            raise ModelError(f"{quantity.name} is not defined for some of the refits")
        ranks = np.floor((len(values) + 1) * (1 - level) / 2 + 1e-9).astype(int)
        low, high = np.sort(values)[[ranks - 1, -ranks]]
        if used & fitted.on_edges:
            # Every refit errs to the same side as the estimate, so percentiles would never cover.
            low, high = np.clip(2 * quantity.value - np.array([high, low]), *quantity.span[:2])
        return float(low), float(high)

    def plot(self, param_or_expr: Any = None, *, ax: Any = None) -> Any:
        """A histogram of the refits, on `ax`, which is returned."""
        from .pictures import plot_replicates

        return plot_replicates(self._fit, self._good, param_or_expr, ax)

    def _table(self) -> Table:
        rows = [
            [str(p), *to_error(value, self.se[p]), to_error(self.bias[p], self.se[p])[0]]
            for p, value in self._fit.estimates.items()
        ]
        kind = "Parametric" if self._parametric else "Ordinary"
        title = f"{kind} bootstrap: {len(self.reasons):,} refits of {self._size:,} observations"
        notes = [self._failures()] if self._failures() else []
        return Table(title, ["parameter", "estimate", "std. error", "bias"], rows, notes)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def _obstacle(fit: Fit) -> str:
    """Why resampled rows would not vary as new samples do."""
    fitted = fit._fitted
    if fitted.on_edges:
        return f"{fitted.names[min(fitted.on_edges)]} is {EDGE}"
    return "there is only one row" if fitted.source.rows == 1 else ""


def default_bootstrap(fit: Fit) -> Bootstrap:
    """Seeded, so that an interval is the same every time; and ordinary, where that is valid."""
    if Bootstrap not in fit._simulated:
        fit._simulated[Bootstrap] = Bootstrap(fit, REPLICATES, bool(_obstacle(fit)), None, 0)
    return fit._simulated[Bootstrap]
