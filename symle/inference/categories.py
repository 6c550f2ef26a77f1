"""The distribution of a categorical model's numeric labels, from that of their codes."""

from typing import Any

import numpy as np

from ..distribution.law import Law

CDF_TOLERANCE = 1e-12  # a probability this close below q has reached it, up to rounding


class CategoricalLaw:
    """The methods of `Law`, for the value `labels[code − 1]`. The labels may be in any order."""

    def __init__(self, law: Law, labels: Any) -> None:
        self._law, self._labels, self.cases = law, labels, law.cases
        order = np.argsort(labels)
        self._values = labels[order]
        self._log_probabilities = law.checked_log_density(order + 1.0)

    def take(self, cases: Any) -> CategoricalLaw:
        return CategoricalLaw(self._law.take(cases), self._labels)

    def _compute_log_probability(self, compare: np.ufunc, x: Any) -> Any:
        """log P(compare(X, x)), with a row for each case."""
        is_included = compare(self._values, np.atleast_2d(x)[..., None])
        terms = np.where(is_included, self._log_probabilities[:, None], -np.inf)
        return np.logaddexp.reduce(terms, -1)

    def checked_log_density(self, x: Any) -> Any:
        return self._compute_log_probability(np.equal, x)

    def cdf(self, x: Any) -> Any:
        return np.minimum(np.exp(self._compute_log_probability(np.less_equal, x)), 1.0)

    def log_odds(self, x: Any) -> Any:
        x = np.reshape(x, (-1, 1))
        below, above = (self._compute_log_probability(f, x) for f in (np.less_equal, np.greater))
        return (below - above)[:, 0]

    def quantile(self, q: Any) -> Any:
        cumulative = np.exp(self._log_probabilities).cumsum(-1)[:, None, :-1]
        return self._values[(cumulative < np.atleast_2d(q)[..., None] - CDF_TOLERANCE).sum(-1)]
