"""The result of fitting a model to data."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sympy as sp

from ..compile.program import InvalidRows
from ..data.source import Source
from ..errors import DataError, ModelError
from ..fitting.engine import Held
from ..fitting.estimate import Estimate
from ..fitting.estimator import Estimator
from ..fitting.weights import has_sampling_weights
from ..optimize.peaks import factor_covariance
from ..optimize.restricted import Restricted
from ..optimize.surface import Landscape
from ..render.tables import Table
from .derivation import Derivation
from .inputs import COPIED_UP_TO
from .keyed import BySymbol
from .report import ending, summary

if TYPE_CHECKING:
    from ..inference.chi_square import Test
    from ..inference.fitted import Fitted
    from .bootstrap import Bootstrap
    from .estimated import Estimated
    from .model import Model


class Iteration(NamedTuple):
    """One point on Newton's way. `damped` marks a step that had to be shortened or turned."""

    estimates: dict[sp.Symbol, float]
    log_likelihood: float
    damped: bool


class Trace(tuple[Iteration, ...]):
    """Newton's iterations, from the start."""

    __slots__ = ()

    def _table(self) -> Table:
        rows = [
            [
                str(i),
                *(f"{v:.8g}" for v in step.estimates.values()),
                f"{step.log_likelihood:.10g}",
                "damped" * step.damped,
            ]
            for i, step in enumerate(self)
        ]
        return Table(
            "Newton's iterations",
            ["step", *map(str, self[0].estimates), "log-likelihood", ""],
            rows,
        )

    def __repr__(self) -> str:
        return self._table().text() if self else "No iterations were needed."

    def _repr_html_(self) -> str | None:
        return self._table().html() if self else None


def _expand_factor(factor: Any) -> Any:
    result = factor @ factor.T
    result.flags.writeable = False
    return result


class Fit:
    """A verified maximum of the likelihood. Get one from `Model.fit`."""

    def __init__(
        self,
        model: Model,
        held: Held,
        rows: Source,
        estimate: Estimate,
        weight_type: str | None = None,
    ) -> None:
        self.model, self._held, self._rows, self._estimate = model, held, rows, estimate
        self._weight_type = weight_type
        self.estimates: dict[sp.Symbol, float] = BySymbol(
            zip(self._estimator.user_params, estimate.x, strict=False)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.model, self._held, self._rows, self._estimate, self._weight_type)

    @property
    def _estimator(self) -> Estimator:
        return self.model._engine.holding(self._held)

    @property
    def log_likelihood(self) -> float:
        return float(self._estimate.value)

    @property
    def method(self) -> str:
        """ "closed form", "partly closed form" or "newton"."""
        return self._estimate.method

    @cached_property
    def _has_sampling_weights(self) -> bool:
        return has_sampling_weights(self._rows, self._weight_type)

    def _require_frequencies(self, purpose: str) -> None:
        if self._has_sampling_weights:
            raise ModelError(
                f"{purpose} needs a true likelihood, and sampling weights give none: use Wald's "
                'intervals and tests, or weight_type="frequency" if the weights count observations'
            )

    @property
    def nobs(self) -> int | float:
        """The number of observations: the rows that were used, each as often as its frequency."""
        size = float(self._rows.rows if self._has_sampling_weights else self._rows.size)
        return int(size) if size.is_integer() else size

    @property
    def dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._rows.dropped

    @cached_property
    def _landscape(self) -> Landscape:
        """Large data are not copied, so make sure that they are still what was fitted."""
        try:
            with np.errstate(all="ignore"):
                landscape = self._estimator.surface.on(self._rows).remembering()
                value, noise, *_ = landscape.evaluate(self._estimate.x)
            allowed = 100 * noise + 1e-8 * (abs(value) + self._rows.size)
            copied = self._rows.extent * len(self.model._names) <= COPIED_UP_TO
            if copied or abs(value - self.log_likelihood) <= allowed:
                return landscape
        except InvalidRows:
            pass
        raise DataError(
            "the data have been changed since they were fitted: fit them again, or fit a copy"
        )

    @cached_property
    def _free(self) -> int:
        """The number of parameters, less the independent equalities among them."""
        if not self._estimator.model.equalities:
            return len(self.estimates)
        space = self._estimator.surface.space
        x = self._estimate.x
        for j in space.on_bounds(x):
            x = space.nudged(x, j, 1e-6)
        with np.errstate(all="ignore"):
            return Restricted(self._landscape, (), x).dimension

    @property
    def aic(self) -> float:
        self._require_frequencies("AIC")
        return 2 * self._free - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        self._require_frequencies("BIC")
        return math.log(self.nobs) * self._free - 2 * self.log_likelihood

    @cached_property
    def _inverse_information_factor(self) -> Any:
        estimate = self._estimate
        pinned = estimate.pinned | frozenset(estimate.irregular)
        with np.errstate(all="ignore"):
            return factor_covariance(self._landscape, estimate.x, pinned)[: len(self.estimates)]

    @cached_property
    def _sandwich_factor(self) -> Any:
        from ..inference.information import factor_sandwich

        with np.errstate(all="ignore"):
            return factor_sandwich(
                self._estimator,
                self._landscape.source,
                self._estimate.x,
                self._inverse_information_factor,
                not self._has_sampling_weights,
            )

    @property
    def _covariance_factor(self) -> Any:
        if not self._has_sampling_weights:
            return self._inverse_information_factor
        if self._rows.rows <= len(self.estimates):
            return self._inverse_information_factor * np.nan
        return self._sandwich_factor

    @cached_property
    def cov(self) -> Any:
        """The inverse of the observed information, in the order of `estimates`.

        With sampling weights it is `sandwich_cov`.
        """
        return _expand_factor(self._covariance_factor)

    @cached_property
    def se(self) -> dict[sp.Symbol, float]:
        """Standard errors: NaN on a bound, at a kink or at an edge of the support."""
        return BySymbol(zip(self.estimates, np.sqrt(self.cov.diagonal()).tolist(), strict=True))

    @cached_property
    def trace(self) -> Trace:
        params = [self._estimator.user_params[j] for j in self._estimate.searched]
        steps = [
            Iteration(
                BySymbol(zip(params, map(float, x), strict=False)), float(value), bool(damped)
            )
            for x, value, damped in self._estimate.path
        ]
        return Trace(
            step
            for i, step in enumerate(steps)
            if not i or step.estimates != steps[i - 1].estimates
        )

    @property
    def rivals(self) -> list[tuple[dict[sp.Symbol, float], float]]:
        """Other local maxima that are at most 2 lower, as (estimates, log-likelihood)."""
        return [
            (BySymbol(zip(self.estimates, x, strict=False)), value)
            for x, value in self._estimate.rivals
        ]

    @cached_property
    def derivation(self) -> Derivation:
        """The model's derivation, ending in this data's numbers."""
        estimator, source = self._estimator, self._landscape.source
        one_row = source.size == 1 and source.rows == 1
        lecture = estimator.lecture_for_one if one_row else estimator.lecture
        return Derivation(
            estimator,
            lecture,
            1 if one_row else None,
            ending(estimator, lecture, source, self._estimate),
        )

    # What follows imports its machinery on first use, so that fitting does not pay for it.

    @cached_property
    def _fitted(self) -> Fitted:
        from ..inference.fitted import Fitted

        return Fitted(
            self.model._engine,
            self._held,
            self._landscape,
            self._estimate,
            self._covariance_factor,
        )

    @cached_property
    def _simulated(self) -> dict[Any, Any]:
        """The seeded simulations behind intervals, which are run once."""
        return {}

    def _by_param(self, values: Any) -> dict[sp.Symbol, float]:
        return BySymbol(zip(self.estimates, values.tolist(), strict=True))

    def interval(
        self, param_or_expr: Any, level: float = 0.95, method: str | None = None
    ) -> tuple[float, float]:
        """A confidence interval (low, high), by "profile", "wald" or "bootstrap".

        The default is "profile", or "wald" with sampling weights.
        """
        return self.estimate_of(param_or_expr).interval(level, method)

    def estimate_of(self, expr: Any) -> Estimated:
        """A function of the parameters, with its `value`, `se` and `interval()`."""
        from .estimated import of_expression

        return of_expression(self, expr)

    def _of_distribution(self, what: str, argument: Any, at: Any) -> Estimated:
        from .distribution import estimated

        return estimated(self, what, argument, at)

    def density(self, x: Any, at: Any = None) -> Estimated:
        """The fitted density or probability. `at` gives the covariates."""
        return self._of_distribution("density", x, at)

    def cdf(self, x: Any, at: Any = None) -> Estimated:
        """P(X ≤ x). For a censored fit, X is the lifetime itself."""
        return self._of_distribution("cdf", x, at)

    def survival(self, x: Any, at: Any = None) -> Estimated:
        """P(X > x)."""
        return self._of_distribution("survival", x, at)

    def quantile(self, q: Any, at: Any = None) -> Estimated:
        """The least x with P(X ≤ x) ≥ q."""
        return self._of_distribution("quantile", q, at)

    def test(
        self,
        null: Mapping[Any, float],
        method: str | None = None,
        *,
        replicates: int = 999,
        rng: Any = 0,
    ) -> Test:
        """Test that some parameters have the given values, by "lr", "wald" or "score".

        The default is "lr", or "wald" with sampling weights.
        Where χ² is the wrong reference, up to `replicates` samples are simulated from the null.
        """
        from .hypotheses import hypothesis_test

        return hypothesis_test(self, null, method, replicates, rng)

    def goodness_of_fit(self, *, replicates: int = 999, rng: Any = 0) -> Test:
        """Test the model itself, allowing for its parameters having been estimated."""
        from .hypotheses import goodness_of_fit

        return goodness_of_fit(self, replicates, rng)

    def sample(self, size: int | None = None, *, rng: Any = None, at: Any = None) -> Any:
        """Draws from the fitted distribution, in the form that `fit` takes.

        Without `size` or `at`, they are a new data set with the covariates of this one.
        """
        from .simulation import sample

        return sample(self, size, rng, at)

    def bootstrap(
        self,
        replicates: int = 1999,
        *,
        parametric: bool = False,
        size: int | None = None,
        rng: Any = None,
    ) -> Bootstrap:
        """Refits of resampled rows; or of samples from the fit, which may have another `size`."""
        from .bootstrap import Bootstrap

        return Bootstrap(self, replicates, parametric, size, rng)

    @cached_property
    def _information_root(self) -> Any:
        from ..inference.information import factor_expected_information, require_regular
        from .simulation import require_uncensored

        require_uncensored(self.model)
        self._require_frequencies("the Fisher information")
        with np.errstate(all="ignore"):
            require_regular(self._fitted, "the Fisher information", kinks_allowed=True)
            for j in self._estimate.pinned - frozenset(self._estimate.irregular):
                name = self._fitted.names[j]
                raise ModelError(f"{name} is on a bound, so the Fisher information does not apply")
            return factor_expected_information(self._fitted, self._estimate.x)

    @cached_property
    def fisher_information(self) -> Any:
        """The expected information of the whole sample, at the estimate."""
        return _expand_factor(self._information_root.T)

    @property
    def cramer_rao_bound(self) -> Any:
        """The inverse of that, on the tangent space of any equality constraints."""
        from ..inference.information import factor_inverse

        with np.errstate(all="ignore"):
            factor = factor_inverse(self._fitted, self._information_root, self._estimate.x)
        return _expand_factor(factor)

    @cached_property
    def bias(self) -> dict[sp.Symbol, float]:
        """At the estimate: by the exact formula if there is one, and else to first order."""
        from .theory import bias_of

        return self._by_param(bias_of(self))

    @property
    def bias_corrected(self) -> dict[sp.Symbol, float]:
        """Each estimate less its `bias`."""
        return BySymbol((p, value - self.bias[p]) for p, value in self.estimates.items())

    @cached_property
    def sandwich_cov(self) -> Any:
        """A covariance that holds even if the density is not that of the data."""
        return _expand_factor(self._sandwich_factor)

    @property
    def sandwich_se(self) -> dict[sp.Symbol, float]:
        return self._by_param(np.sqrt(self.sandwich_cov.diagonal()))

    def plot(self, kind: str = "data", *params: Any, ax: Any = None, **options: Any) -> Any:
        """Draw on `ax`, and return it. It needs the extra `plot`.

        The kinds are "data", "qq", "survival", "likelihood", "slice" and "surface".
        """
        from .pictures import plot_fit

        return plot_fit(self, kind, params, ax, options)

    def _table(self) -> Table:
        return summary(self, self._estimator, self._estimate)

    def latex(self) -> str:
        return self._table().latex()

    def __str__(self) -> str:
        return self._table().text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._table().html()
