"""The corner plot: every 1-D and 2-D marginal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemblemcmc.results.extras import import_extra
from ensemblemcmc.results.plots.axes import DRAWS_COLOR, as_label, extent, label_axis
from ensemblemcmc.results.rounding import interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PARAMETERS = 32
_ONE_SIGMA = (0.1587, 0.5, 0.8413)
_CONTOUR_MASSES = (0.68, 0.95)
# With these options our titles or ticks would be wrong, so corner's own are kept.
_OWN_LAYOUT = {"reverse", "axes_scale", "show_titles", "weights"}
_NOTABLE_SHARE = 0.002
_SHOWN_QUANTILES = (0.0005, 0.01, 0.99, 0.9995)


def plot_corner(
    samples: np.ndarray,
    names: Sequence[str],
    truths: Sequence[float | None],
    ess: float,
    options: Mapping[str, Any],
) -> "Figure":
    """`corner.corner` of samples with shape (count, dim). `options` override our defaults."""
    corner = import_extra("corner", "plot")
    samples = samples[np.isfinite(samples).all(axis=1)].astype(np.float64, copy=False)
    if len(samples) < len(names):
        raise ValueError("There are too few finite draws for a corner plot. Try plot_trace().")
    settings: dict[str, Any] = {
        "labels": [as_label(name) for name in names],
        "truths": truths,
        "truth_color": "#e6820e",
        "range": list(map(_limits, samples.T, truths)),
        "bins": int(np.clip(2 * ess ** (1 / 3), 20, 60)),
        "color": DRAWS_COLOR,
        "levels": _CONTOUR_MASSES,
        "fill_contours": True,
        "no_fill_contours": True,  # no white ground, which would cover an earlier result
        "plot_datapoints": False,
        "contour_kwargs": {"linewidths": 0.8},
        "hist_kwargs": {"density": True},  # so that runs of different lengths can be overlaid
        "max_n_ticks": 4,
        "quiet": True,
    } | dict(options)
    earlier = [axes.viewLim.frozen() for axes in getattr(options.get("fig"), "axes", [])]
    figure = corner.corner(samples, **settings)
    for axes, view in zip(figure.axes, earlier, strict=False):  # corner would crop what was there
        axes.set_xlim(extent(np.append(view.intervalx, axes.get_xlim())))
        axes.set_ylim(extent(np.append(view.intervaly, axes.get_ylim())))
    if settings["labels"] is not None and not options.keys() & _OWN_LAYOUT:
        _annotate(figure, samples, settings["labels"], titles=not earlier)
    return figure


def _limits(values: np.ndarray, truth: float | None) -> tuple[float, float]:
    """Nearly all draws and the truth, but not tails so long that they squeeze the bulk away."""
    lowest, low, high, highest = np.quantile(values, _SHOWN_QUANTILES)
    reach = (high - low) / 2
    shown = [max(lowest, low - reach), min(highest, high + reach)]
    if truth is not None and not shown[0] <= truth <= shown[1]:
        shown += [truth - reach / 10, truth + reach / 10]
    return extent(np.array(shown))


def _annotate(figure: "Figure", samples: np.ndarray, labels: Sequence[str], titles: bool) -> None:
    dim = len(labels)
    panels = np.reshape(np.array(figure.axes), (dim, dim))
    for index, label in enumerate(labels):
        label_axis(panels[-1, index].xaxis, label)
        if index:
            label_axis(panels[index, 0].yaxis, label)
        if titles:
            _describe(panels[index, index], samples[:, index], label)
    # corner's margins hold one line of text.
    side = figure.get_figwidth()
    figure.subplots_adjust(left=1.25 / side, bottom=1.25 / side, top=1 - 0.7 / side)


def _describe(histogram: "Axes", values: np.ndarray, label: str) -> None:
    estimate = interval(*np.quantile(values, _ONE_SIGMA))
    histogram.set_title(f"{label}\n{estimate}", fontsize="medium")
    low, high = histogram.get_xlim()
    if (share := np.mean((values < low) | (values > high))) > _NOTABLE_SHARE:
        note = histogram.text(0.98, 0.98, f"{share:.1%} outside", fontsize="x-small")
        note.set(transform=histogram.transAxes, ha="right", va="top")
