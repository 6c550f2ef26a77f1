"""The charts. Each draws on the axes that it is given, or on new ones, and returns them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..render.names import GREEK, SPELLINGS

SCALES = {"plain": "likelihood", "relative": "relative likelihood", "log": "log-likelihood"}
FIT, DATA, MARK = "C0", "0.35", "C3"


def axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError:
        raise ImportError("plots need matplotlib: pip install matplotlib") from None
    return plt.subplots(layout="constrained")[1]


def label(name: str) -> str:
    """A user's name as plain text: a dollar sign would start mathematics."""
    name = GREEK.get(SPELLINGS.get(name, name), name)
    return "".join(c if c.isprintable() else " " for c in name).replace("$", r"\$")


def _finished(ax: Any, x: str, y: str) -> Any:
    ax.set(xlabel=x, ylabel=y)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")
    return ax


def curve(
    ax: Any,
    name: str,
    values: Any,
    heights: Any,
    scale: str,
    kind: str = "",
    peak: tuple[float, float] | None = None,
    interval: tuple[float, float, float, float] | None = None,
    discrete: bool = False,
) -> Any:
    """`heights` are logarithms. `interval` is its two ends, its level and its drop."""
    if scale not in SCALES:
        raise ValueError(f'scale must be "plain", "relative" or "log", not {scale!r}')
    top = peak[1] if peak else np.nanmax(heights)
    if scale == "plain" and abs(top) > 650:
        raise ValueError('the likelihood is beyond the range of floats: use scale="relative"')

    def shown(logs: Any) -> Any:
        return logs if scale == "log" else np.exp(logs - top * (scale == "relative"))

    ax = axes(ax)
    ax.plot(values, shown(heights), "o" if discrete else "-", color=FIT)
    if interval:
        low, high, level, drop = interval
        text = f"{100 * level:g}% interval: {low:.4g} to {high:.4g}"
        ends = max(low, values[0]), min(high, values[-1])
        ax.axvspan(*ends, color=FIT, alpha=0.12, lw=0, label=text)
        ax.axhline(shown(top - drop), color=DATA, ls=":", lw=1)
    if peak:
        ax.plot(peak[0], shown(top), "o", color=MARK, label=f"estimate: {peak[0]:.4g}")
    if scale != "log":
        ax.set_ylim(0, 1.25 * shown(top))  # with room for the legend
    elif (
        interval
        and np.min(heights, where=np.isfinite(heights), initial=top) < top - 5 * interval[3]
    ):
        ax.set_ylim(top - 5 * interval[3], top + interval[3] / 3)
    return _finished(ax, label(name), SCALES[scale] + f" ({kind})" * bool(kind))


def surface(
    ax: Any,
    names: Sequence[str],
    grids: Sequence[Any],
    drops: Any,
    contours: Mapping[float, str],
    peak: Sequence[float] | None = None,
    path: Any = (),
) -> Any:
    """`drops` are below the maximum, with a row for each value of the second name."""
    ax = axes(ax)
    shading = ax.contourf(
        *grids, np.exp(-drops), np.linspace(0, 1, 21), cmap="Blues", extend="neither"
    )
    ax.figure.colorbar(shading, ax=ax, label=SCALES["relative"], ticks=[0, 0.25, 0.5, 0.75, 1])
    if contours:
        lines = ax.contour(
            *grids, np.minimum(drops, 1e3), sorted(contours), colors="k", linewidths=0.8
        )
        ax.clabel(lines, fmt=dict(contours), fontsize="small")
    if len(path) > 1:
        ax.plot(*np.transpose(path), ".-", color="C1", label="Newton's path")
    if peak is not None:
        ax.plot(*peak, "o", color=MARK, label="estimate")
    ax.set(xlim=grids[0][[0, -1]], ylim=grids[1][[0, -1]])
    return _finished(ax, *map(label, names))


def histogram(
    ax: Any, name: str, values: Any, weights: Any, grid: Any = None, density: Any = None
) -> Any:
    ax = axes(ax)
    bins = int(np.clip(2 * weights.sum() ** (1 / 3), 5, 60))
    span = None if grid is None else (max(grid[0], values.min()), min(grid[-1], values.max()))
    counts, edges = np.histogram(values, bins, span, weights=weights)
    bars = counts / np.diff(edges) / weights.sum()
    hidden_count = np.count_nonzero((values < edges[0]) | (values > edges[-1]))
    legend = f"data ({hidden_count:,} out of view)" if hidden_count else "data"
    ax.stairs(bars, edges, fill=True, color="0.8", label=None if grid is None else legend)
    if grid is not None:
        ax.plot(grid, density, color=FIT, label="fitted")
        ax.set_ylim(0, 1.1 * max(bars.max(), min(density.max(), 3 * bars.max())))
    return _finished(ax, label(name), "density")


def replicates(ax: Any, name: str, values: Any, estimate: float) -> Any:
    ax = histogram(ax, name, values, np.ones(len(values)))
    ax.axvline(estimate, color=MARK, label=f"estimate: {estimate:.4g}")
    return _finished(ax, label(name), "density of the refits")


def frequencies(ax: Any, name: str, values: Sequence[Any], observed: Any, expected: Any) -> Any:
    ax = axes(ax)
    if isinstance(values[0], str):
        ax.set_xticks(range(len(values)), map(label, values))
        values = range(len(values))
    elif np.all(np.mod(values, 1) == 0):
        ax.locator_params(axis="x", integer=True)
    ax.bar(values, observed, 0.8 * min(np.diff(values), default=1), color="0.8", label="data")
    ax.plot(values, expected, "o", color=FIT, ms=6 if len(values) < 40 else 2, label="fitted")
    return _finished(ax, label(name), "frequency")


def quantiles(ax: Any, name: str, fitted: Any, observed: Any) -> Any:
    ax = axes(ax)
    ax.plot(fitted, observed, "o", color=DATA, ms=4)
    ax.axline((fitted[0], fitted[0]), slope=1, color=FIT)
    return _finished(ax, "fitted quantile", label(name))


def survival(ax: Any, name: str, steps: tuple[Any, Any, str], grid: Any, fitted: Any) -> Any:
    ax = axes(ax)
    ax.step(*steps[:2], where="post", color=DATA, label=steps[2])
    ax.plot(grid, fitted, color=FIT, label="fitted")
    ax.set_ylim(0, 1.03)
    return _finished(ax, label(name), "survival")
