"""A model's density as a distribution, at given values of its parameters and covariates.

Only the density is used, so it need have no name and no formula for its integral.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..compile.density import CompiledDensity
from ..data.groups import Groups
from ..errors import ModelError
from .support import outline_of
from .tables import Atoms, Concatenation, Panels, Table, tabulate_counts

MASS_TOLERANCE = 1e-3  # allows for a rounded constant, such as 0.399 for 1/√(2π)
CASES_AT_ONCE = 1024
MAX_JOINT_WORK = 40_000_000  # evaluations of the density


class NotADensity(ModelError):
    """The expression's total mass is not 1."""


def is_unit_mass(masses: Any) -> Any:
    return np.abs(masses - 1) <= MASS_TOLERANCE


class Law:
    """Several cases at once: each parameter and covariate is a number, or has one for each case.

    `hints` are typical values of each observed variable. `totals` are those of a table of counts.
    Arrays that go in and out have a row for each case.
    """

    def __init__(
        self,
        estimator: CompiledDensity,
        params: Sequence[Any],
        covariates: Sequence[Any],
        known: Sequence[float],
        hints: Sequence[Any] = (),
        totals: Any = 1.0,
    ) -> None:
        self.estimator, self.outline, self.known = estimator, outline_of(estimator), known
        self._observed = estimator.model.observed
        self._hints = list(hints) or [np.zeros(0)] * len(self._observed)
        given = (np.atleast_1d(np.asarray(v, float)) for v in (*params, *covariates, totals))
        *arrays, self.totals = np.broadcast_arrays(*given)
        self.params, self.covariates = arrays[: len(params)], arrays[len(params) :]
        self.cases = len(self.totals)

    def take(self, cases: Any) -> Law:
        params, covariates = ([a[cases] for a in part] for part in (self.params, self.covariates))
        return Law(self.estimator, params, covariates, self.known, self._hints, self.totals[cases])

    def _pieces(self) -> Iterator[tuple[slice, Law]]:
        if self.cases <= CASES_AT_ONCE:
            yield slice(None), self
            return
        for at in range(0, self.cases, CASES_AT_ONCE):
            cases = slice(at, at + CASES_AT_ONCE)
            yield cases, self.take(cases)

    def _run(self, routine: Any, observed: Sequence[Any]) -> list[Any]:
        """Observed variables that are not given are not needed."""
        spare = [np.zeros((self.cases, 1))] * (len(self._observed) - len(observed))
        columns = np.broadcast_arrays(*observed, *spare, *(c[:, None] for c in self.covariates))
        outputs = routine.carefully(Groups(columns, None, self.known, self.cases))(self.params)
        return [np.broadcast_to(values, columns[0].shape) for values in outputs[:-1]]

    @np.errstate(all="ignore")
    def _evaluate(self, *observed: Any) -> Any:
        """The log-density's formula inside the support, also between the values of a count."""
        logs, inside, _ = self._run(self.outline.logs, observed)
        return np.where((inside == 1) & ~np.isnan(logs), logs, -np.inf)

    def log_density(self, *observed: Any) -> Any:
        logs = self._evaluate(*observed)
        for x, values in zip(self._observed, observed, strict=True):
            logs = np.where(values == np.floor(values), logs, -np.inf) if x.is_integer else logs
        return logs

    @np.errstate(all="ignore")
    def ends(self, before: Sequence[Any] = ()) -> tuple[Any, Any]:
        """The range of the observed variable that follows those in `before`."""
        i = len(before)
        _, *lines = self._run(self.outline.ends[i], [values[:, None] for values in before])
        low, high = np.full(self.cases, -np.inf), np.full(self.cases, np.inf)
        for a, b, (*_, strict) in zip(lines[::2], lines[1::2], self.outline.limits[i], strict=True):
            a, end = a[:, 0], -b[:, 0] / a[:, 0]
            first = last = end
            if self._observed[i].is_integer:
                first = np.floor(end) + 1 if strict else np.ceil(end)
                last = np.ceil(end) - 1 if strict else np.floor(end)
            low = np.where(a > 0, np.maximum(low, first), low)
            high = np.where(a < 0, np.minimum(high, last), high)
        return low, high

    @np.errstate(all="ignore")
    def tabulate(
        self, low: Any = -np.inf, high: Any = np.inf, as_count: bool = False, log_factor: Any = None
    ) -> Table:
        """The first observed variable from `low` to `high`, whatever its mass.

        With `as_count` the formula is summed over the integers, times exp(log_factor(x)).
        """
        if not as_count:
            is_whole = np.ndim(low) == 0 and (low, high) == (-np.inf, np.inf)
            return self._table() if is_whole else self._table((), low, high)
        first, last = self.ends()
        first, last = np.ceil(np.maximum(first, low)), np.floor(np.minimum(last, high))
        log_factor = log_factor or (lambda _: 0.0)
        return tabulate_counts(
            lambda x: self._evaluate(x) + log_factor(x), first, last, self._hints[0], False
        )

    def _table(self, before: Sequence[Any] = (), low: Any = None, high: Any = None) -> Table:
        """The next observed variable, given those before it and summed over those after it."""
        i, whole = len(before), not before and low is None

        def log_density(x: Any) -> Any:
            if i + 1 == len(self._observed):
                return self._evaluate(*(values[:, None] for values in before), x)
            cases = np.repeat(np.arange(self.cases), x.shape[1])
            given = [*(values[cases] for values in before), x.ravel()]
            masses = [
                part._table([values[piece] for values in given]).log_mass
                for piece, part in self.take(cases)._pieces()
            ]
            return np.concatenate(masses).reshape(x.shape)

        first, last = self.ends(before)
        if low is not None:
            first, last = np.maximum(first, low), np.minimum(last, high)
        if listed := self.outline.lists[i]:
            points = np.tile(np.array(listed, float), (self.cases, 1))
            inside = (points >= first[:, None]) & (points <= last[:, None])
            return Atoms(points, np.where(inside, log_density(points), -np.inf))
        if self._observed[i].is_integer:
            whole = whole and len(self._observed) == 1
            first, last = np.ceil(first), np.floor(last)
            return tabulate_counts(log_density, first, last, self._hints[i], whole)
        if not self.outline.breakpoints:
            return Panels(log_density, first, np.maximum(first, last), self._hints[i])
        return self._tabulate_pieces(first, last)

    def _tabulate_pieces(self, first: Any, last: Any) -> Table:
        points = np.hstack(self._run(self.outline.breakpoint_values, [])[1:])
        atoms = points[:, : len(self.outline.atoms)]
        low, high = first[:, None], np.maximum(first, last)[:, None]
        edges = np.sort(np.hstack([low, np.fmin(np.fmax(points, low), high), high]), 1).T
        tables: list[Table] = []
        for j, edge in enumerate(edges):
            is_new = (edge > edges[j - 1]) if j else first <= last
            if (is_atom := is_new & (atoms == edge[:, None]).any(1)).any():
                logs = np.where(is_atom[:, None], self._evaluate(edge[:, None]), -np.inf)
                tables.append(Atoms(edge[:, None], logs))
            if j + 1 < len(edges) and (np.any(edges[j + 1] > edge) or not j):
                tables.append(Panels(self._evaluate, edge, edges[j + 1], self._hints[0]))
        return Concatenation(tables)

    @cached_property
    def table(self) -> Table:
        """The first observed variable's distribution. It is checked to be one."""
        spans, lists = self.estimator.model.facts.spans, self.outline.lists
        sizes = [
            len(listed or ())
            or (min(spans[x].high - spans[x].low + 1, 128) if x.is_integer else 1e3)
            for x, listed in zip(self._observed, lists, strict=True)
        ]
        if len(sizes) > 1 and self.cases * math.prod(sizes) > MAX_JOINT_WORK:
            raise ModelError(
                f"the joint density of {self._names()} has too many dimensions, or differs in too "
                "many rows, to be integrated"
            )
        with np.errstate(all="ignore"):
            table = self._table()
            self._check(np.exp(table.log_mass))
        return table

    def _names(self) -> str:
        return ", ".join(x.name for x in self._observed)

    def _check(self, masses: Any) -> None:
        wrong = masses[~is_unit_mass(masses)]
        if len(wrong):
            found = f"{wrong[0]:.5g}" if wrong[0] < 1e12 else "no finite number"
            raise NotADensity(
                f"this needs a true density, and the model's adds up to {found} over "
                f"{self._names()}, not to 1: is it a kernel or a censored term, or is its support "
                "not declared?"
            )

    @cached_property
    def chances(self) -> Any:
        """For a table of counts, the probability of each cell."""
        with np.errstate(all="ignore"):
            chances = np.hstack(self._run(self.outline.chances, [])[:-1])
        self._check(chances.sum(1))
        return chances / chances.sum(1, keepdims=True)

    def _each(self, values: Any) -> Any:
        if len(self._observed) > 1:
            raise ModelError(f"this needs one observed variable, and the model has {self._names()}")
        values = np.atleast_2d(np.asarray(values, float))
        return np.broadcast_to(values, (self.cases, values.shape[1]))

    @np.errstate(all="ignore")
    def cdf(self, x: Any) -> Any:
        x = self._each(x)
        return np.vstack([part.table.cdf(x[cases]) for cases, part in self._pieces()])

    @np.errstate(all="ignore")
    def quantile(self, q: Any) -> Any:
        q = self._each(q)
        return np.vstack([part.table.quantile(q[cases]) for cases, part in self._pieces()])

    @np.errstate(all="ignore")
    def log_odds(self, x: Any) -> Any:
        """log P(X ≤ x) − log P(X > x). Each side is integrated alone, so far tails are accurate."""
        x, odds = self._each(np.reshape(x, (-1, 1)))[:, 0], []
        for cases, part in self._pieces():
            below = part._table((), -np.inf, x[cases]).log_mass
            above = part._table((), np.nextafter(x[cases], np.inf), np.inf).log_mass
            self._check(np.exp(np.logaddexp(below, above)))
            odds.append(below - above)
        return np.concatenate(odds)

    def checked_log_density(self, x: Any) -> Any:
        x = self._each(x)
        for _, part in self._pieces():
            _ = part.table
        return self.log_density(x)

    @np.errstate(all="ignore")
    def draw(self, count: int, rng: np.random.Generator) -> list[Any]:
        """For each observed variable, `count` draws for each case, by inverting its CDF."""
        if self.outline.cells:
            totals = self.totals.astype(np.int64)[:, None]
            tables = rng.multinomial(totals, self.chances[:, None], (self.cases, count))
            return list(np.moveaxis(tables, -1, 0).astype(float))
        uniform = rng.random((len(self._observed), self.cases, count))
        first = [part.table.quantile(uniform[0, cases]) for cases, part in self._pieces()]
        drawn = [np.vstack(first).ravel()]
        for q in uniform[1:].reshape(-1, self.cases * count, 1):
            each = self.take(np.repeat(np.arange(self.cases), count))
            parts = [
                part._table([values[cases] for values in drawn]).quantile(q[cases])
                for cases, part in each._pieces()
            ]
            drawn.append(np.vstack(parts).ravel())
        return [values.reshape(self.cases, count) for values in drawn]

    def nodes(self) -> Iterator[tuple[Any, list[Any], Any]]:
        """Batches of (cases, columns, probabilities), over which a sum is an expectation.

        A table of counts is represented by one trial.
        """
        for piece, part in self._pieces():
            cases, observed = np.arange(part.cases), []
            shares = np.ones(part.cases)
            if self.outline.cells:
                cases, cell = np.nonzero(part.chances)
                observed = [(cell == j).astype(float) for j in range(len(self._observed))]
                shares = part.chances[cases, cell]
            while len(observed) < len(self._observed):
                with np.errstate(all="ignore"):
                    table = part.take(cases)._table(observed) if observed else part.table
                    joint, points = shares[:, None] * table.shares, table.points
                rows, places = np.nonzero(joint > 1e-40)
                observed = [*(values[rows] for values in observed), points[rows, places]]
                cases, shares = cases[rows], joint[rows, places]
            covariates = [column[cases] for column in part.covariates]
            yield cases + (piece.start or 0), [*observed, *covariates], shares
