"""Finding the highest regular maximum, from several starts and on growing shares of the rows."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..compile.budget import limit_decimal_work
from ..data.groups import Groups
from ..data.source import Source
from .agreement import WITNESSES, agree, promising
from .diagnosis import Failure, confirm_divergence, diagnose
from .foresight import foresighted
from .guess import Guess
from .inverse import Inverse
from .linear import UNROLLED_UP_TO
from .newton import climb, each_run
from .peaks import STEPS, Peak, ascend, conclude, polish_flat_peak
from .space import Point
from .surface import Landscape, Surface

SEARCH_ROWS = 1000
DRAW_ROWS = 200
MIDDLE_ROWS = 1 << 17
ROUNDS = ((40, 6), (400, 24), (1600, 48))  # starts drawn, and how many of them are climbed
FEW_LANES = 6  # up to which climbs are quicker one by one than together
STEPS_BETWEEN = 4  # on the rows between the first few and all
LONG_CLIMB = 5000
POLISHING_STEPS = 20
SEARCH_WORK, MAX_WORK = 3e5, 5e6  # in decimals, by the units of `compile/budget.py`
SAME_LIMIT = 0.05  # in log-likelihood, which rounding blurs where a parameter has run away
RIVAL = 2.0  # in log-likelihood: within the 95% interval, near enough


@dataclass(frozen=True)
class Searcher:
    surface: Surface
    draw: Callable[[Source, int, int, dict[int, float]], Any]  # (source, count, seed, given)
    is_regular: Callable[[Source, Point], bool]
    is_unimodal: Callable[[Source], bool]  # every local maximum is known to be the highest
    least_rounds: Callable[[], int]  # before these, starts that agree are no reason to stop
    shapes: Callable[[], set[int]]  # the coordinates that have no units
    guess: Callable[[], Guess | None]  # a start better than the ranges' middle

    @cached_property
    def inverse(self) -> Inverse | None:
        return Inverse.of(self.surface)

    def maximise(self, source: Source, given: dict[int, float]) -> Peak | Failure:
        """`given` holds the user's starting values, by coordinate."""
        landscape, unimodal = self.surface.on(source), self.is_unimodal(source)
        if unimodal and not given and self.inverse and (peak := self.inverse.peak(landscape)):
            return peak
        # Runs that diverge need ever more digits, and only the best run is worth them.
        with limit_decimal_work(SEARCH_WORK) as budget:
            found = self._search(landscape, given, unimodal)
        if not budget.is_exhausted:
            return found
        if result := self._continue_best_run(landscape, found):
            return result
        with limit_decimal_work(MAX_WORK):
            return self._search(landscape, given, unimodal)

    def _continue_best_run(
        self, landscape: Landscape, found: Peak | Failure
    ) -> Peak | Failure | None:
        """With more work in decimals. None if the result is not confirmed."""
        if isinstance(found, Peak):
            with limit_decimal_work(MAX_WORK):
                peak = ascend(landscape, found.x, limit=POLISHING_STEPS)
            if not peak.verified:
                return None
            return replace(peak, path=found.path, from_start=found.from_start, rivals=found.rivals)
        if not found.last_stretch:
            return found if found.is_tied else None
        has_cause = found.certain or found.at_edge
        with limit_decimal_work(SEARCH_WORK if has_cause else MAX_WORK):
            peak = ascend(landscape, found.last_stretch[-1])
            if has_cause and not peak.verified:
                return found
            return self.judge(landscape, [peak]) if math.isfinite(peak.value) else found

    def _search(
        self, landscape: Landscape, given: dict[int, float], unimodal: bool
    ) -> Peak | Failure:
        source = landscape.source
        reads_rows = source.rows > 4 * SEARCH_ROWS and self.surface.trips
        if reads_rows and (peak := self._by_stages(landscape, given, unimodal)):
            return peak
        if unimodal and (peak := self._direct(landscape, given)):
            return peak
        return self.judge(landscape, self._explore(landscape, given, unimodal))

    def _direct(self, landscape: Landscape, given: dict[int, float]) -> Peak | None:
        start = self.surface.space.middle
        if guess := self.guess():
            start = guess(landscape.source.subsample(SEARCH_ROWS))
        if given:
            start = tuple(given.get(j, value) for j, value in enumerate(start))
        peak = ascend(landscape, start, limit=60)
        return peak if peak.verified else None

    def _by_stages(
        self, landscape: Landscape, given: dict[int, float], unimodal: bool
    ) -> Peak | None:
        """Search on a few rows, then follow each contender to more rows and to all of them."""
        source = landscape.source
        for rows in (SEARCH_ROWS, 16 * SEARCH_ROWS):
            if 2 * rows > source.rows:
                break
            small = self.surface.on(source.subsample(rows))
            direct = self._direct(small, given) if unimodal else None
            peaks = [direct] if direct else self._explore(small, given, unimodal)
            middle = min(source.rows // 16, MIDDLE_ROWS)
            stages = [self.surface.on(source.subsample(middle))] if middle > 4 * rows else []
            for stage in [*stages, landscape]:
                contenders, ahead = self._contenders(small, peaks), foresighted(stage, small)
                peaks = [self._carry(ahead, peak, stage is landscape) for peak in contenders]
                small = stage
            if peaks and all(peak.verified for peak in peaks):
                found = self.judge(landscape, peaks)
                if isinstance(found, Peak):
                    return found
        return None

    def _contenders(self, landscape: Landscape, peaks: list[Peak]) -> list[Peak]:
        """The distinct ends that more rows could put on top: sampling moves ℓ by about √n."""
        usable = [p for p in peaks if math.isfinite(p.value)]
        usable.sort(key=lambda peak: (-peak.value, not peak.verified))
        reach = 1.5 * landscape.size / math.sqrt(landscape.source.rows) + RIVAL
        distinct = _distinct(usable, landscape.size)
        if len(usable) > 1:
            distinct = [p for p in distinct if self._may_be_highest(landscape, p)]
        return [p for p in distinct if p.value > distinct[0].value - reach][:4]

    def _may_be_highest(self, landscape: Landscape, peak: Peak) -> bool:
        if peak.verified:
            return self.is_regular(landscape.source, peak.x)
        return not diagnose(landscape, peak).unbounded

    def _carry(self, landscape: Landscape, peak: Peak, final: bool) -> Peak:
        if not final and not peak.pinned and not self.surface.constrained:
            # Sampling leaves about k/n to gain on the next stage, and a step its own gain squared.
            enough = math.sqrt(landscape.dimension / landscape.source.rows)
            run = climb(landscape, peak.x, STEPS_BETWEEN, enough)
            if math.isfinite(run.value):
                return Peak(run.x, run.value, peak.verified)
        return ascend(landscape, peak.x, limit=40)

    def _explore(self, landscape: Landscape, given: dict[int, float], unimodal: bool) -> list[Peak]:
        """Climb from more and more starts, until they agree on the best."""
        peaks: list[Peak] = []
        for first in (
            self.select_starts(landscape, ROUNDS[0][0], 1, 0, given).T.tolist() if given else ()
        ):
            peaks.append(ascend(landscape, tuple(first), limit=LONG_CLIMB))
            peaks[-1].from_start = True
        starts, least_rounds = [], 1 if unimodal else self.least_rounds()
        for seed, (draws, climbs) in enumerate(ROUNDS):
            count = WITNESSES if unimodal and not seed else climbs
            starts.append(self.select_starts(landscape, draws, count, seed, {}))
            if seed + 1 < least_rounds:
                continue
            peaks += self._climb_all(landscape, np.hstack(starts))
            starts.clear()
            found = sorted((p for p in peaks if p.verified), key=lambda peak: -peak.value)
            if best := next((p for p in found if self.is_regular(landscape.source, p.x)), None):
                hits = sum(_same_height(peak.value, best.value, landscape.size) for peak in found)
                ends = np.array([peak.value for peak in peaks])
                if unimodal or (hits >= WITNESSES if seed else agree(hits, ends, best.value)):
                    break
                continue
            conclusive = unimodal or (least_rounds == 1 and self._at_one_limit(peaks))
            if conclusive and _end_alike(landscape, peaks):
                break
        return peaks

    def _at_one_limit(self, peaks: list[Peak]) -> bool:
        """Whether climbs on counts agree on all but shapes, as where the Poisson is the limit.

        Other plateaus are no evidence: a curve that misses the data is flat from many starts, and
        a continuous density may have a higher, narrow peak on a cluster of rows.
        """
        if not all(column.is_integer for column in self.surface.compiler.model.observed):
            return False
        usable = [peak for peak in peaks if math.isfinite(peak.value)]
        if len(usable) < ROUNDS[0][1] or any(peak.verified for peak in peaks):
            return False
        ends, heights = np.array([peak.x for peak in usable]), [peak.value for peak in usable]
        apart = np.ptp(ends, axis=0) > 1e-2 * np.abs(ends).max(0)
        return set(np.flatnonzero(apart)) <= self.shapes() and bool(np.ptp(heights) < SAME_LIMIT)

    def select_starts(
        self, landscape: Landscape, draws: int, count: int, seed: int, given: dict[int, float]
    ) -> Any:
        source, space = landscape.source, self.surface.space
        few = source.subsample(DRAW_ROWS, bool(self.surface.goal.edges))
        x = self.draw(source, draws, seed, given)
        x = np.concatenate([x, np.tile(np.array(space.middle)[len(x) :, None], draws)])
        compute_heights = self.surface.height.bind(Groups.sharing(few))
        with limit_decimal_work(0) as budget:
            heights = compute_heights(x)[0]
        if budget.is_exhausted and not seed and not np.isfinite(heights).any():
            # Doubles may fail at every draw. One draw shows whether decimals do better.
            with limit_decimal_work(SEARCH_WORK):
                is_defined = np.isfinite(compute_heights(x[:, :1])[0][0])
            heights = compute_heights(x)[0] if is_defined else heights
        chosen = promising(x[..., None], heights[:, None], count)[:, 0]
        starts = x[:, chosen[np.isfinite(heights[chosen])]]
        for start in starts.T if self.surface.goal.inequalities else ():
            start[:] = self.surface.match_slacks(source, start.tolist())
        return starts

    def _climb_all(self, landscape: Landscape, starts: Any) -> list[Peak]:
        few_rows = landscape.source.subsample(4 * SEARCH_ROWS) is landscape.source
        if (
            self.surface.constrained
            or not few_rows
            or len(starts) > UNROLLED_UP_TO
            or starts.shape[1] <= FEW_LANES
        ):
            return [ascend(landscape, tuple(x)) for x in starts.T.tolist()]
        together = self.surface.on(Groups.sharing(landscape.source))
        runs, peaks = climb(together, starts, STEPS, few=FEW_LANES), []
        for run in each_run(runs):
            if run.converged or run.idle:
                peaks.append(conclude(landscape, run))
            else:
                peaks.append(ascend(landscape, run.x, limit=STEPS + 1 - len(runs.path)))
                peaks[-1].path = [*run.path, *peaks[-1].path]
        return peaks

    def judge(self, landscape: Landscape, peaks: list[Peak]) -> Peak | Failure:
        """The best regular maximum, unless some other run shows that it is not the best."""
        size = landscape.size
        failures: list[Failure] = []
        peaks = [peak for peak in peaks if math.isfinite(peak.value)]
        if not peaks:
            return Failure("", infeasible=True)
        found = [p for p in peaks if p.verified and self.is_regular(landscape.source, p.x)]
        for peak in sorted((p for p in peaks if not p.verified), key=lambda p: -p.value):
            best = max((p.value for p in found), default=-math.inf)
            if peak.value <= best + 1e-6 + 1e-10 * size or len(failures) > 40:
                break
            failure = diagnose(landscape, peak)
            if not (peak.idle or failure.unbounded) and sum(not f.unbounded for f in failures) < 2:
                further = ascend(landscape, peak.x, limit=LONG_CLIMB)
                further.path = [*peak.path, *further.path]
                peak, failure = further, diagnose(landscape, further)
            if peak.verified or peak.flat:
                peak = polish_flat_peak(landscape, peak) if peak.flat else peak
                found += [peak] * self.is_regular(landscape.source, peak.x)
            else:
                failures.append(failure)
        best = max((p.value for p in found), default=-math.inf)
        above = [f for f in failures if f.value > best + 1e-6 + 1e-10 * size]
        bounded = [f for f in above if not f.unbounded]
        is_explained = found or len(bounded) == len(above)
        if bounded and (is_explained or any(f.certain or f.at_edge for f in bounded)):
            return confirm_divergence(landscape, _most_telling(bounded))
        if found:
            return _with_rivals(landscape, found)
        if above:
            return next(f for f in above if f.unbounded)
        return Failure(
            "every maximum that was found has a component that has shrunk onto a few rows",
            certain=True,
        )


def _end_alike(landscape: Landscape, peaks: Sequence[Peak]) -> bool:
    """Whether the highest climbs all show that there is no maximum."""
    usable = sorted((p for p in peaks if math.isfinite(p.value)), key=lambda peak: -peak.value)
    highest = usable[:WITNESSES]
    return len(highest) == WITNESSES and all(diagnose(landscape, p).certain for p in highest)


def _most_telling(failures: Sequence[Failure]) -> Failure:
    """The highest. Rounding can lead a climb back down a plateau, so its direction is voted on."""
    top = max(f.value for f in failures)
    best = max((f for f in failures if f.value >= top - 1e-3), key=lambda f: (f.certain, f.moving))
    if not best.moving:
        return best
    votes = Counter(f.reason for f in failures if f.moving and f.value >= top - SAME_LIMIT)
    return replace(best, reason=votes.most_common(1)[0][0])


def _same_height(a: float, b: float, size: float) -> bool:
    return abs(a - b) <= 1e-7 + 1e-10 * (size + abs(a))


def _distinct(peaks: Sequence[Peak], size: float) -> list[Peak]:
    """One of each height, from peaks in order of height."""
    return [
        p
        for i, p in enumerate(peaks)
        if not i or not _same_height(p.value, peaks[i - 1].value, size)
    ]


def _with_rivals(landscape: Landscape, found: list[Peak]) -> Peak:
    if len(found) == 1:
        return found[0]
    top, size = max(peak.value for peak in found), landscape.size
    separate: list[Peak] = []
    for peak in found:
        if peak.value > top - RIVAL and not any(_same_place(landscape, peak, p) for p in separate):
            separate.append(peak)
    tied = [p for p in separate if _same_height(p.value, top, size)] or [
        max(found, key=lambda p: p.value)
    ]
    best = next((p for p in tied if p.from_start), None) or min(
        tied, key=lambda p: [float(f"{v:.6g}") for v in p.x]
    )
    best.rivals = sorted((p for p in separate if p is not best), key=lambda peak: -peak.value)
    return best


def _same_place(landscape: Landscape, a: Peak, b: Peak) -> bool:
    """Two separate maxima have a dip between them."""
    near = all(abs(u - v) <= 1e-9 * abs(v) for u, v in zip(a.x, b.x, strict=True))
    if near and _same_height(a.value, b.value, landscape.size):
        return True
    between = [u + 0.382 * (v - u) for u, v in zip(a.x, b.x, strict=True)]
    point = landscape.evaluate(between)
    return bool(point[0] >= min(a.value, b.value) - 1e-9 - 1e-11 * landscape.size - 10 * point[1])
