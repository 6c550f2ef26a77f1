"""Starts for a mixture component that is too rare for a sample of the rows to show it."""

import math

import numpy as np

from ..compile.compiler import Routine
from ..data.source import Array, Source
from .diagnosis import Failure
from .peaks import Peak, ascend
from .search import SEARCH_ROWS, Searcher
from .space import Point

MIN_ROWS = 200
MAX_ROWS = 1 << 21
KNOT_COUNT = 4096
MIN_EXCESS = 13.0  # the log-likelihood ratio of a cluster; the highest by chance is about 9
MAX_CLUSTERS = 2
CLUSTER_WEIGHT = 0.3  # the fraction of the weight that a cluster is given in the search


def search_clusters(searcher: Searcher, log_density: Routine, source: Source, best: Peak) -> Peak:
    """The best of `best` and the maxima that give a component to rows that it fits badly."""
    if not source.exceeds(MIN_ROWS):
        return best
    sample = source.subsample(MAX_ROWS)
    values = np.asarray(sample.columns[0], float)
    param_count = len(searcher.surface.goal.params)
    for _ in range(MAX_CLUSTERS):
        window = _find_excess(log_density, sample, values, best.x[:param_count])
        if window is None:
            break
        cluster = sample.select(np.flatnonzero((values >= window[0]) & (values <= window[1])))
        parts = sample.subsample(SEARCH_ROWS // 2), cluster.subsample(SEARCH_ROWS // 4)
        peak = searcher.maximise(_emphasize(*parts, CLUSTER_WEIGHT), {})
        if isinstance(peak, Failure):
            break
        # The cluster's weight falls by steps, as one Newton run would smooth it away.
        actual = min(cluster.size / sample.size, CLUSTER_WEIGHT)
        step_count = math.ceil(math.log(CLUSTER_WEIGHT / actual, 3))
        for fraction in np.geomspace(CLUSTER_WEIGHT, actual, step_count + 1)[1:].tolist():
            peak = ascend(searcher.surface.on(_emphasize(*parts, fraction)), peak.x, limit=20)
        peak = ascend(searcher.surface.on(source), peak.x)
        is_higher = peak.verified and peak.value > best.value + 1e-6 + 1e-10 * source.size
        if not (is_higher and searcher.is_regular(source, peak.x)):
            break
        best = peak
    return best


def _emphasize(rest: Source, cluster: Source, fraction: float) -> Source:
    """Both sources together, with this fraction of the weight on the cluster."""
    weights = [
        (np.ones(part.rows) if part.weights is None else part.weights) * (total / part.size)
        for part, total in ((rest, (1 - fraction) * SEARCH_ROWS), (cluster, fraction * SEARCH_ROWS))
    ]
    values = np.concatenate([rest.columns[0], cluster.columns[0]], dtype=float)
    return Source([values], np.concatenate(weights), rest.known)


def _find_excess(
    log_density: Routine, sample: Source, values: Array, x: Point
) -> tuple[float, float] | None:
    """The window with the most significant excess of rows over the density: a scan statistic."""
    if sample.weights is None:
        ordered, cumulative = np.sort(values), np.arange(len(values), dtype=float)
    else:
        order = np.argsort(values)
        ordered, cumulative = values[order], np.cumsum(sample.weights[order], dtype=float)
        cumulative *= min(len(values) / sample.size, 1.0)
    near_ends = np.geomspace(1, len(values), 60).astype(np.intp)
    evenly = np.linspace(0, len(values) - 1, min(KNOT_COUNT, len(values))).astype(np.intp)
    indices = np.unique(np.concatenate([near_ends - 1, len(values) - near_ends, evenly]))
    knots, observed = ordered[indices], cumulative[indices]
    density = np.exp(log_density.carefully(Source([knots], None, sample.known))(x)[0])
    # The larger end stands for each gap, so that a wide gap is never mistaken for an excess.
    masses = np.diff(knots) * np.maximum(density[1:], density[:-1])
    expected = np.append(0.0, np.cumsum(masses)) * cumulative[-1]
    best_excess, window = MIN_EXCESS, None
    for width in 2 ** np.arange(int(math.log2(len(knots))) - 1):
        count, mean = observed[width:] - observed[:-width], expected[width:] - expected[:-width]
        is_candidate = (count > mean) & (knots[width:] > knots[:-width]) & (count >= 4)
        excess = np.where(is_candidate, count * np.log(count / (mean + 1e-3)) - count + mean, 0.0)
        if excess[i := int(excess.argmax())] > best_excess:
            best_excess, window = excess[i], (float(knots[i]), float(knots[i + width]))
    return window
