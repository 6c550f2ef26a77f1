"""Several fits of the same data, side by side."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..data.layouts import Labelled
from ..errors import DataError, ModelError, SymleError
from ..inference.chi_square import Test, chi_square_test
from ..render.tables import Table
from .fit import Fit

SAME = 1e-7  # log-likelihoods that agree to this are those of one model
MAX_SUBSETS = 30
REPLICATES = 199  # where χ² does not apply; `Fit.test` can take more


class Comparison:
    """Get one from `compare`. Each list is in the order of `fits`.

    `tests[small, large]` is the likelihood-ratio test of two fits that are nested, by their names.
    """

    def __init__(self, fits: dict[str, Fit]) -> None:
        self.fits = fits
        self.aic = [fit.aic for fit in fits.values()]
        self.bic = [fit.bic for fit in fits.values()]
        self.best = min(fits.values(), key=lambda fit: fit.aic)
        self.tests: dict[tuple[str, str], Test] = {}
        self._untested: list[str] = []
        for (a, small), (b, large) in itertools.permutations(fits.items(), 2):
            try:
                if small._free < large._free and (test := _nested_test(small, large)):
                    self.tests[a, b] = test
            except SymleError as error:
                self._untested.append(f"{a} is nested in {b}, with no test: {error}.")

    def _table(self) -> Table:
        rows = [
            [
                name,
                str(fit._free),
                f"{fit.log_likelihood:.4f}",
                *(f"{v:.2f}" for v in (fit.aic, fit.aic - min(self.aic))),
                *(f"{v:.2f}" for v in (fit.bic, fit.bic - min(self.bic))),
            ]
            for name, fit in self.fits.items()
        ]
        notes = [
            f"{a} is nested in {b}: likelihood ratio {test.statistic:.4g} on {test.df} df, "
            f"p = {_pvalue(test)}{' by simulation' * (type(test) is not Test)}."
            for (a, b), test in self.tests.items()
        ]
        header = ["model", "parameters", "log-likelihood", "AIC", "ΔAIC", "BIC", "ΔBIC"]
        title = f"{len(rows)} fits of {self.best.nobs:,} observations"
        return Table(title, header, rows, notes + self._untested)

    def latex(self) -> str:
        return self._table().latex()

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def _pvalue(test: Test) -> str:
    return f"{test.pvalue:.3g}" if test.pvalue > 1e-300 else f"exp({test.log_pvalue:.1f})"


@np.errstate(all="ignore")
def compare(*fits: Fit, **named: Fit) -> Comparison:
    """AIC and BIC for fits of the same data, and a likelihood-ratio test for each nested pair.

    A fit is named by its keyword, or else by its position from 1.
    """
    every = {str(i): fit for i, fit in enumerate(fits, 1)} | named
    if len(every) < 2 or not all(isinstance(fit, Fit) for fit in every.values()):
        raise ModelError("compare takes two or more fits")
    (first, one), *others = every.items()
    for name, fit in others:
        if not _same_data(one, fit):
            raise DataError(f"fits {first} and {name} are not of the same observations")
        fit._require_frequencies("a comparison")
        if _discrete(one) != _discrete(fit):
            raise ModelError(
                f"of fits {first} and {name}, one has probabilities and the other a density, so "
                "their likelihoods can't be compared"
            )
    factors = {name: fit.model._engine.mass.missing_factor for name, fit in every.items()}
    for (a, first_factor), (b, second_factor) in itertools.combinations(factors.items(), 2):
        if None not in (first_factor, second_factor) and first_factor != second_factor:
            raise ModelError(
                f"fit {a if first_factor else b} is of a kernel that lacks "
                f"{first_factor or second_factor}, unlike fit {b if first_factor else a}, so their "
                "likelihoods can't be compared: write the density with all its factors"
            )
    return Comparison(every)


def _discrete(fit: Fit) -> bool:
    from ..distribution.support import outline_of
    from .distribution import lifetime

    return outline_of(lifetime(fit)).is_discrete()


def _same_data(a: Fit, b: Fit) -> bool:
    """In any order, and whether repeats are rows or weights."""

    def tally(fit: Fit) -> tuple[Any, Any]:
        source = fit._fitted.rows
        observed = np.array(source.columns[: len(fit._estimator.model.observed)], float)
        if isinstance(layout := fit.model._origin.layout, Labelled):
            # Codes depend on the order in which the labels were declared.
            labels = layout.labels if layout.is_numeric else list(map(hash, layout.labels))
            observed = np.array(labels, float)[observed.astype(int) - 1]
        rows, which = np.unique(observed, axis=1, return_inverse=True)
        return rows, np.bincount(which.ravel(), source.weights)

    (rows, counts), (other_rows, other_counts) = tally(a), tally(b)
    return np.array_equal(rows, other_rows) and np.allclose(counts, other_counts, rtol=1e-12)


def _nested_test(small: Fit, large: Fit) -> Test | None:
    from .hypotheses import read_null

    df, gain = large._free - small._free, large.log_likelihood - small.log_likelihood
    tolerance = SAME + 1e-12 * abs(small.log_likelihood)
    if gain < -tolerance:
        return None
    for values in _candidates(small, large, df):
        try:
            height = read_null(large, values).height
        except SymleError:
            continue
        if abs(height - small.log_likelihood) <= tolerance:
            test = large.test(values, replicates=REPLICATES)
            return test._replace(df=df) if type(test) is not Test else test
    if _adds_equalities(small, large):
        if any(fit._fitted.is_on_boundary for fit in (small, large)):
            raise ModelError("an estimate is on a bound or an edge, where χ² does not apply")
        return chi_square_test(max(2 * gain, 0.0), df)
    return None


def _known(fit: Fit) -> dict[str, float]:
    names = (c.name for c in fit._estimator.model.constants)
    return dict(zip(names, fit._fitted.source.known, strict=True))


def _candidates(small: Fit, large: Fit, df: int) -> Iterator[dict[str, float]]:
    """Values of the larger model's parameters that may give the smaller: known ones, 0 or 1."""
    names, known = [p.name for p in large.estimates], _known(small)
    extra = [name for name in names if name not in small.estimates]
    if given := {name: known[name] for name in extra if name in known}:
        yield given
    for value in (0.0, 1.0) if len(extra) >= df else ():
        yield {name: known.get(name, value) for name in extra}
    model = large._estimator.model
    shares = {p.name for p in model.params if model.facts.spans[p][:2] == (0, 1)}
    names.sort(key=lambda name: (name not in shares, name not in extra))
    # One value may switch off several parameters, as the weight of a component does.
    for count in dict.fromkeys([df, 1]):
        if math.comb(len(names), count) * 2**count <= MAX_SUBSETS:
            for chosen in itertools.combinations(names, count):
                for values in itertools.product((0.0, 1.0), repeat=count):
                    yield dict(zip(chosen, values, strict=True))


def _adds_equalities(small: Fit, large: Fit) -> bool:
    a, b = small.model._engine.arguments, large.model._engine.arguments
    added = set(a.constraints) - set(b.constraints)
    columns = zip(small._fitted.rows.columns, large._fitted.rows.columns, strict=False)
    return (
        (a.density, a.support, a.ranges, a.covariates)
        == (b.density, b.support, b.ranges, b.covariates)
        and _known(small) == _known(large)
        and set(b.constraints) < set(a.constraints)
        and all(constraint.is_Equality for constraint in added)
        and all(np.array_equal(*pair) for pair in columns)
    )
