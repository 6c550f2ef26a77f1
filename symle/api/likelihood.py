"""The log-likelihood as a plain function of a vector, for other optimisers."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..data.source import Source
from ..errors import ModelError
from ..fitting.engine import Held
from ..optimize.linear import unpack
from .inputs import by_symbol


class LogLikelihood:
    """Call it on the parameters, in the order of `params`. It is −∞ outside their ranges."""

    def __init__(self, owner: Any, held: Held, source: Source) -> None:
        self._arguments, self._source = (owner, held, source), source
        self._estimator = estimator = owner._engine.holding(held)
        model = estimator.model
        self.params = tuple(model.users[p] for p in model.params)
        self._spans = [model.facts.spans[p] for p in model.params]
        self._value = estimator.plain_surface.height.bind(source)

    def __reduce__(self) -> tuple[Any, ...]:
        return LogLikelihood, self._arguments

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """(low, high) for each parameter. An open end is moved just inside."""
        return [
            (
                _inside(s.low, s.high) if s.low_open else s.low,
                _inside(s.high, s.low) if s.high_open else s.high,
            )
            for s in self._spans
        ]

    def _point(self, values: Any) -> list[float]:
        if isinstance(values, Mapping):
            given = by_symbol(values, self.params, "the point")
            values = [given[p] for p in self.params if p in given]
        point = np.asarray(values, float).ravel().tolist()
        if len(point) != len(self.params):
            raise ModelError(
                "the log-likelihood takes one value for each of "
                f"{', '.join(map(str, self.params))}, not {len(point)} values"
            )
        return point

    def __call__(self, values: Any) -> float:
        point = self._point(values)
        if not all(span.contains(value) for span, value in zip(self._spans, point, strict=True)):
            return -math.inf
        with np.errstate(all="ignore"):
            value = float(self._value(point)[0])
        return -math.inf if math.isnan(value) else value

    def negative(self, values: Any) -> float:
        """For minimisers."""
        return -self(values)

    negative.errordef = 0.5  # type: ignore[attr-defined]  # tells iminuit that this is a likelihood

    @cached_property
    def _derivatives(self) -> Any:
        return self._estimator.plain_surface.derivatives.bind(self._source)

    def _unpacked(self, values: Any) -> tuple[Any, Any]:
        with np.errstate(all="ignore"):
            return unpack(self._derivatives(self._point(values)), len(self.params))

    def score(self, values: Any) -> Any:
        return self._unpacked(values)[0]

    def hessian(self, values: Any) -> Any:
        return -self._unpacked(values)[1]

    def plot(
        self, limits: Mapping[Any, Any], *, at: Any = None, scale: str = "log", ax: Any = None
    ) -> Any:
        """A curve or a surface, over `limits` = {param: (low, high)}. `at` holds the others."""
        from .pictures import plot_likelihood

        return plot_likelihood(self, limits, at, scale, ax)


def _inside(end: float, towards: float) -> float:
    if math.isinf(end):
        return end
    return math.nextafter(end, towards) if end else math.copysign(1e-150, towards)
