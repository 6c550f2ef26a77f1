"""Something that is estimated through the parameters: its value, its error and its intervals."""

import math
from collections.abc import Callable
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import ModelError
from ..inference.profile import profile_interval
from ..inference.quantities import Formula, Quantity
from ..parse.declaration import read_expression
from ..render.tables import to_error

if TYPE_CHECKING:
    from .fit import Fit

METHODS = ("profile", "wald", "bootstrap")


class Link(NamedTuple):
    """From the scale on which a quantity is worked to that on which it is reported."""

    value: Callable[[Any], Any]
    slope: Callable[[Any], Any]


PLAIN = Link(lambda u: u, lambda u: 1.0)


class Estimated:
    """Get one from `Fit.estimate_of`, `quantile`, `cdf`, `survival` or `density`.

    For an array of arguments, the value, the error and each end of an interval are arrays.
    """

    def __init__(
        self, fit: Fit, values: Any, quantity: Callable[[int], Quantity], link: Link = PLAIN
    ) -> None:
        self._fit, self._inner, self._quantity, self._link = fit, np.asarray(values), quantity, link
        self.value: Any = self._shaped(link.value(self._inner))

    def _shaped(self, values: Any) -> Any:
        values = np.reshape(values, self._inner.shape)
        return values if values.ndim else float(values)

    @cached_property
    def _quantities(self) -> list[Quantity]:
        return [self._quantity(i) for i in range(self._inner.size)]

    @cached_property
    def se(self) -> Any:
        """By the delta method: NaN where a parameter that it depends on has no error."""
        with np.errstate(all="ignore"):
            return self._shaped([q.error * self._link.slope(q.value) for q in self._quantities])

    @np.errstate(all="ignore")
    def interval(self, level: float = 0.95, method: str | None = None) -> tuple[Any, Any]:
        """A confidence interval (low, high), with the methods and the default of `Fit.interval`."""
        if method is None:
            method = "wald" if self._fit._has_sampling_weights else "profile"
        if method not in METHODS:
            raise ValueError(f'method must be "profile", "wald" or "bootstrap", not {method!r}')
        check_level(level)
        ends = np.array([_interval(self._fit, q, level, method) for q in self._quantities])
        low, high = self._link.value(ends.reshape(-1, 2).T)
        return self._shaped(low), self._shaped(high)

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        if self._inner.ndim:
            return f"Estimated({self.value})"
        value, error = to_error(self.value, self.se)
        return f"{self._quantities[0].name} = {value} (std. error {error})"


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level!r}")


def quantity_of(fit: Fit, expr: Any) -> Formula:
    model = fit._estimator.model
    if isinstance(expr, str):
        symbols = {s.name: model.users[s] for s in model.params + model.constants}
        expr = symbols.get(expr) or read_expression(expr, symbols)
    return Formula(fit._fitted, model.from_user(expr))


@np.errstate(all="ignore")
def of_expression(fit: Fit, expr: Any) -> Estimated:
    quantity = quantity_of(fit, expr)
    if math.isnan(quantity.value):
        raise ModelError(f"{quantity.name} is not defined at the estimate")
    return Estimated(fit, quantity.value, lambda _: quantity)


def _interval(fit: Fit, quantity: Quantity, level: float, method: str) -> tuple[float, float]:
    if method == "profile":
        return profile_interval(quantity, cut_for(fit, quantity, level))
    if method == "bootstrap":
        from .bootstrap import default_bootstrap

        return default_bootstrap(fit)._interval(quantity, level)
    if math.isnan(quantity.error) or fit._fitted.on_edges & set(quantity.depends_on):
        raise ModelError(
            f"the information is no guide to the error of {quantity.name}, so there is no Wald "
            'interval: use method="profile"'
        )
    half = NormalDist().inv_cdf((1 + level) / 2) * quantity.error
    return quantity.value - half, quantity.value + half


def cut_for(fit: Fit, quantity: Quantity, level: float) -> float:
    """How far the profile falls at the ends of an interval."""
    fit._require_frequencies("a profile likelihood")
    edges = fit._fitted.on_edges & set(quantity.depends_on)
    if not edges:
        return NormalDist().inv_cdf((1 + level) / 2) ** 2 / 2
    if len(quantity.depends_on) > 1:
        raise ModelError(
            f"{quantity.name} depends on {fit._fitted.names[min(edges)]}, which is at an edge of "
            'the support, and on other parameters: use method="bootstrap"'
        )
    from .hypotheses import simulated_cut

    return simulated_cut(fit, min(edges), level)
