"""The trace plot: each quantity against time, beside its histogram in each half of the run."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ensemblemcmc.diagnostics.wording import counted
from ensemblemcmc.results.extras import import_extra
from ensemblemcmc.results.plots.axes import ALARM_COLOR, DRAWS_COLOR, as_label, extent, label_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PARAMETERS = 100
_MOST_POINTS = 1000  # along a line: about one for each pixel
_LINE_COLORS = ("#1f5f9f", "#e6a00e", "#2a9d6f", "#8a63b8", "#56b4e9", "#7a5c45")
_BINS = 40
_WIDTH, _ROW_HEIGHT, _TOP_MARGIN, _BOTTOM_MARGIN = 10.0, 1.4, 0.65, 0.55  # inches


def plot_trace(
    rows: Sequence[tuple[str, np.ndarray]],
    noun: str,
    stuck: Sequence[int],
    divergent_draws: np.ndarray,
) -> "Figure":
    """One row of panels for each name and its values, of shape (draws, walkers or chains)."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    height = len(rows) * _ROW_HEIGHT + _TOP_MARGIN + _BOTTOM_MARGIN
    margins = {"top": 1 - _TOP_MARGIN / height, "bottom": _BOTTOM_MARGIN / height}
    figure, panels = pyplot.subplots(
        len(rows),
        2,
        figsize=(_WIDTH, height),
        width_ratios=(6, 1),
        gridspec_kw={"left": 0.125, "right": 0.98, "wspace": 0.02, "hspace": 0.12, **margins},
    )
    draws, walkers = rows[0][1].shape
    shown = _spread_over(set(range(walkers)) - set(stuck))
    for (name, values), (trace, histogram) in zip(rows, panels, strict=True):
        values = np.where(np.isfinite(values), values, np.nan).astype(np.float64, copy=False)
        low, high = extent(values)
        limits = low - 0.04 * (high - low), high + 0.04 * (high - low)
        _draw_band(trace, values, f"range of {counted(walkers, noun)}")
        _draw_lines(trace, values, shown, _LINE_COLORS, label=None)
        _draw_lines(trace, values, _spread_over(stuck), [ALARM_COLOR], label=f"stuck {noun}")
        _draw_divergences(trace, divergent_draws)
        _draw_halves(histogram, values, low, high)
        trace.set(xlim=(0, max(draws - 1, 1)), ylim=limits)
        trace.tick_params(labelbottom=False)
        histogram.set(ylim=limits, xticks=[], yticks=[])
        label_axis(trace.yaxis, as_label(name))
    panels[-1, 0].tick_params(labelbottom=True)
    panels[-1, 0].set_xlabel("draw")
    for panel, columns in zip(panels[0], (3, 1), strict=True):
        panel.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, borderpad=0
        )
    figure.align_ylabels()
    return figure


def _spread_over(walkers: Iterable[int]) -> list[int]:
    ordered = sorted(walkers)
    return ordered[:: max(1, math.ceil(len(ordered) / len(_LINE_COLORS)))]


def _thinned(draws: int) -> np.ndarray:
    return np.arange(0, draws, math.ceil(draws / _MOST_POINTS))


def _draw_band(axes: "Axes", values: np.ndarray, label: str) -> None:
    """The range of every draw of every walker, so that thinning the lines hides no excursion."""
    starts = _thinned(len(values))
    low, high = (pick.reduceat(pick.reduce(values, axis=1), starts) for pick in (np.fmin, np.fmax))
    axes.fill_between(starts, low, high, color="0.87", linewidth=0.5, label=label)


def _draw_lines(
    axes: "Axes", values: np.ndarray, walkers: list[int], colors: Sequence[str], label: str | None
) -> None:
    draws = _thinned(len(values))
    style = {"linewidth": 1.2} if label else {"linewidth": 0.5, "alpha": 0.8}
    for place, walker in enumerate(walkers):
        (line,) = axes.plot(draws, values[draws, walker], color=colors[place % len(colors)])
        line.set(label=None if place else label, **style)


def _draw_divergences(axes: "Axes", draws: np.ndarray) -> None:
    if len(draws):
        floor, along_floor = np.full(len(draws), 0.04), axes.get_xaxis_transform()
        axes.plot(draws, floor, "|", color=ALARM_COLOR, transform=along_floor, label="divergence")


def _draw_halves(axes: "Axes", values: np.ndarray, low: float, high: float) -> None:
    (first, edges), (second, _) = (
        np.histogram(half, _BINS, (low, high)) for half in np.array_split(values, 2)
    )
    axes.stairs(first, edges, orientation="horizontal", fill=True, color="0.8", label="1st half")
    axes.stairs(second, edges, orientation="horizontal", color=DRAWS_COLOR, label="2nd half")
