"""What the figures share: limits, labels, and ticks that stay readable on any scale."""

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from ensemblemcmc.results.rounding import exponent

if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

ALARM_COLOR = "#d62728"
DRAWS_COLOR = "#1f5f9f"
_PLAIN_EXPONENTS = range(-3, 5)
_MOST_TICK_DIGITS = 4


def finished(figure: "Figure", converged: bool) -> "Figure":
    """A picture travels without its summary, so it carries the verdict itself."""
    if not converged:
        top, style = 1 - 0.05 / figure.get_figheight(), {"ha": "center", "va": "top"}
        figure.text(0.5, top, "NOT CONVERGED", style, color=ALARM_COLOR, weight="bold")
    figure._repr_mimebundle_ = functools.partial(_close_if_inline, figure)  # type: ignore[attr-defined]
    return figure


def _close_if_inline(figure: "Figure", **_: object) -> None:
    """IPython calls this as it shows a cell's value. An open figure would be shown again after."""
    from matplotlib import pyplot

    if "inline" in pyplot.get_backend():
        pyplot.close(figure)


def extent(values: np.ndarray) -> tuple[float, float]:
    """An interval, never empty, that holds all the finite values."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if high - low > 1e-13 * abs(high):
        return low, high
    margin = 0.1 * abs(high) or 1.0
    return low - margin, high + margin


def as_label(name: str) -> str:
    """`name`, with its dollar signs escaped unless they enclose valid mathematics."""
    from matplotlib.mathtext import MathTextParser

    try:
        if "$" in name:
            MathTextParser("path").parse(name)
    except ValueError:
        return name.replace("$", r"\$")
    return name


def label_axis(axis: "Axis", label: str) -> None:
    """Label a linear axis. A common offset or power of ten moves from the ticks to the label."""
    low, high = sorted(axis.get_view_interval())
    width_place, origin, notes = exponent(high - low), 0.0, []
    if exponent(max(-low, high)) - width_place >= _MOST_TICK_DIGITS - 1:
        origin = round(low, -width_place - 1)
        notes.append(f"{origin:+.15g}")
    power = exponent(max(origin - low, high - origin))
    unit = 1.0 if power in _PLAIN_EXPONENTS else math.pow(10, power)
    if unit != 1:
        notes.insert(0, f"\N{MULTIPLICATION SIGN}{unit:.0e}")
    decimals = exponent(unit) - width_place + 2
    axis.set_major_formatter(functools.partial(_tick, origin, unit, decimals))
    axis.set_label_text(f"{label}\n({' '.join(notes)})" if notes else label)


def _tick(origin: float, unit: float, decimals: int, value: float, _: float) -> str:
    return f"{round((value - origin) / unit, decimals):zg}".replace("-", "\N{MINUS SIGN}")
