"""Tests of a fit: against χ² where that is right, and against simulated samples elsewhere."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compile.program import InvalidRows
from ..data.source import Source
from ..distribution.law import NotADensity
from ..errors import ConvergenceError, ModelError
from ..fitting.refusals import problem_with_known
from ..inference.chi_square import Test, chi_square_test
from ..inference.fitted import is_approached
from ..inference.goodness import Discrepancy
from ..inference.hypotheses import Null
from ..optimize.diagnosis import Failure
from ..optimize.space import Point
from ..render.progress import progress
from .inputs import by_symbol, number
from .simulation import (
    JointSimulator,
    Simulator,
    batches,
    build_simulator,
    positive_integer,
    refit,
    require_uncensored,
)

if TYPE_CHECKING:
    from .fit import Fit

METHODS = {"lr": Null.likelihood_ratio, "wald": Null.wald, "score": Null.score}
BATCH = 100
ENOUGH = 100  # simulated statistics as large as the observed one: they give p to a tenth of itself
CUT_REPLICATES = 3999
CUT_ROWS = 500  # with more, the likelihood ratio at an edge has as good as reached its limit


class SimulatedTest(Test):
    """A test whose p-value is the share of simulated samples with a statistic as large."""

    __slots__ = ()


@np.errstate(all="ignore")
def hypothesis_test(
    fit: Fit, values: Mapping[Any, float], method: str | None, replicates: int, rng: Any
) -> Test:
    if method is None:
        method = "wald" if fit._has_sampling_weights else "lr"
    if method not in METHODS:
        raise ValueError(f'method must be "lr", "wald" or "score", not {method!r}')
    if method != "wald":
        fit._require_frequencies(f'the test "{method}"')
    null = read_null(fit, values)
    statistic = METHODS[method](null)
    if math.isinf(statistic):  # the data are impossible under the null
        return Test(statistic, null.df, 0.0, -math.inf)
    if not null.irregularity:
        return chi_square_test(statistic, null.df)
    simulator = _simulator(fit, null.point, None, null.irregularity)
    held = null.values | null.idle

    def simulate(count: int, rng: np.random.Generator) -> Any:
        return _likelihood_ratios(fit, simulator, null.point, held, count, rng)

    return _calibrated(statistic, null.df, simulate, len(simulator.which), replicates, rng)


def read_null(fit: Fit, values: Mapping[Any, float]) -> Null:
    params, model = list(fit.estimates), fit._estimator.model
    given = {
        params.index(p): number(value, f"the null value of {p}")
        for p, value in by_symbol(values, params, "the null").items()
    }
    if not given:
        raise ModelError("the null must give a value to at least one parameter")
    null = Null(fit._fitted, dict(sorted(given.items())))
    for j, value in (null.values if null.has_limit else given).items():
        p = model.params[j]
        if problem := problem_with_known(model, {p: value}):
            raise ModelError(f"the null hypothesis is not in the model: {problem}")
        if p in model.choices and value not in map(float, model.choices[p]):
            raise ModelError(f"{p.name} = {value:g} is not one of its values")
    if not null.df:
        raise ModelError("the constraints already fix what the null hypothesis does")
    return null


def _simulator(fit: Fit, x: Point, size: int | None, why: str) -> Simulator | JointSimulator:
    try:
        simulator = build_simulator(fit, x, size)
        simulator.draw(1, np.random.default_rng(0))
    except ModelError as error:
        raise ModelError(f"{why}, so χ² does not apply, and simulating failed: {error}") from None
    return simulator


def _likelihood_ratios(
    fit: Fit,
    simulator: Simulator | JointSimulator,
    x: Point,
    held: Mapping[int, float],
    count: int,
    rng: np.random.Generator,
) -> Any:
    columns = [*simulator.draw(count, rng), *simulator.covariates]
    free = refit(fit, columns, fit._estimate.x).value
    # Under a null at an open end, about half of the samples only approach their highest value.
    for i in np.flatnonzero(np.isnan(free)):
        rows = Source([c[i] if c.ndim > 1 else c for c in columns], None, fit._fitted.source.known)
        with suppress(InvalidRows):
            found = fit.model._engine.estimate(fit._held, rows, {}, True)
            if isinstance(found, Failure) and is_approached(found):
                free[i] = found.value
    return np.maximum(2 * (free - refit(fit, columns, x, held).value), 0)


def _calibrated(
    statistic: float,
    df: int,
    simulate: Callable[[int, np.random.Generator], Any],
    rows: int,
    replicates: int,
    seed: Any,
) -> Test:
    """Besag and Clifford's sequential p-value, which stops early where it is clearly large.

    Samples that have no fit are left out: the data had one, so the test is conditional on that.
    """
    replicates, rng = positive_integer(replicates, "replicates"), np.random.default_rng(seed)
    reached, tried = np.zeros(0, bool), 0
    for count in progress(batches(replicates, rows, BATCH), replicates, "Simulating", int):
        values, tried = simulate(count, rng), tried + count
        reached = np.append(reached, values[~np.isnan(values)] >= statistic * (1 - 1e-9) - 1e-7)
        if reached.sum() >= ENOUGH:
            break
    if len(reached) < tried / 2:
        raise ConvergenceError(
            f"{tried - len(reached):,} of {tried:,} simulated samples have no fit, so they give "
            "no p-value"
        )
    pvalue = (reached.sum() + 1) / (len(reached) + 1)
    if reached.sum() >= ENOUGH:
        pvalue = ENOUGH / (np.flatnonzero(reached)[ENOUGH - 1] + 1)
    return SimulatedTest(statistic, df, float(pvalue), math.log(pvalue))


def simulated_cut(fit: Fit, j: int, level: float) -> float:
    """The quantile of the drop from the maximum to the truth, in samples from the fit."""
    x, name = fit._estimate.x, fit._fitted.names[j]
    if j not in fit._simulated:
        size = CUT_ROWS if fit.nobs > CUT_ROWS else None
        simulator = _simulator(fit, x, size, f"{name} is at an edge of the support")
        rng = np.random.default_rng(0)
        # Where refits go one by one, a short trial shows soon enough that too many fail.
        parts = [_likelihood_ratios(fit, simulator, x, {j: x[j]}, BATCH, rng)]
        if np.isnan(parts[0]).mean() < 0.1:
            counts = batches(CUT_REPLICATES - BATCH, len(simulator.which))
            parts += [
                _likelihood_ratios(fit, simulator, x, {j: x[j]}, count, rng)
                for count in progress(counts, CUT_REPLICATES, "Calibrating", int)
            ]
        fit._simulated[j] = np.sort(np.concatenate(parts)) / 2
    drops = fit._simulated[j]
    if (failed := np.isnan(drops).mean()) > (1 - level) / 2:
        raise ConvergenceError(
            f"{name} is at an edge of the support, so χ² does not apply, and {failed:.0%} of the "
            "samples simulated in its place have no fit"
        )
    rank = math.ceil(level * (len(drops) + 1) - 1e-9)
    if rank > len(drops):
        raise ValueError(f"a level of {level} is too high to be calibrated by simulation")
    return float(drops[rank - 1]) * (1 + 1e-9) + 1e-12


@np.errstate(all="ignore")
def goodness_of_fit(fit: Fit, replicates: int, rng: Any) -> Test:
    require_uncensored(fit.model)
    fit._require_frequencies("a test of goodness of fit")
    discrepancy, x = Discrepancy(fit._fitted, fit._free), fit._estimate.x
    if discrepancy.df is not None and not fit._estimate.pinned:
        return chi_square_test(discrepancy.statistic, discrepancy.df)
    simulator = Simulator(fit, x)
    which = simulator.which

    def simulate(count: int, rng: np.random.Generator) -> Any:
        observed = simulator.draw(count, rng)
        found = refit(fit, [*observed, *simulator.covariates], x)
        good, values = found.reasons == "", np.full(count, np.nan)
        try:
            if good.any():
                samples = [column[good] for column in observed]
                params = list(found.x[:, good])
                values[good] = discrepancy(params, samples, which, np.ones(len(which)))
        except NotADensity:
            raise ConvergenceError(
                "the density that was fitted to a simulated sample could not be integrated"
            ) from None
        return values

    return _calibrated(discrepancy.statistic, 0, simulate, len(which), replicates, rng)
