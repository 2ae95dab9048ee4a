"""The axis that estimates are read from: its limits, its guides, and its ticks if it is logarithmic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from logitchoice._typing import Array
from logitchoice.report.drawing import GUIDE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARGIN = 0.06
_MOST_TICKS = 6
_DECADES = 6  # A log axis stops this far beyond its estimates, since a limit can be astronomical.


def _plain(value: float, _: object = None) -> str:
    if 1e-6 <= value < 1e9:
        return np.format_float_positional(value, precision=6, fractional=False, trim="-")
    return f"{value:.0e}"


def _log_ticks(low: float, high: float, most: int) -> Array:
    """Round numbers, as many as fit."""
    from matplotlib.ticker import MaxNLocator

    if high / low < 3:
        even = np.asarray(MaxNLocator(most - 1, steps=[1, 2, 5, 10]).tick_values(low, high))
        return even[(low <= even) & (even <= high)]
    powers = np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    for leading in ([1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]):
        ticks = np.outer(10**powers, leading).reshape(-1)
        ticks = ticks[(low <= ticks) & (ticks <= high)]
        if len(ticks) <= most:
            return ticks
    return ticks[np.rint(np.log10(ticks)) % np.ceil(len(ticks) / most) == 0]


@dataclass(frozen=True)
class Scale:
    """What is measured along an axis.

    Attributes
    ----------
    nulls
        The values that mean no effect, each of which gets a line.
    is_share
        Whether the axis starts at zero.
    """

    label: str
    nulls: Sequence[float] = (0.0,)
    is_log: bool = False
    is_share: bool = False

    def limits(self, figures: Array) -> tuple[float, float]:
        """Those that hold the nulls and all that is finite of some rows of estimate, lower and upper limit."""
        if self.is_log:
            with np.errstate(divide="ignore", invalid="ignore"):
                logs = np.log10(figures)
            centres = np.append(logs[np.isfinite(logs[:, 0]), 0], 0)
            logs[np.isfinite(logs) & ((logs < centres.min() - _DECADES) | (logs > centres.max() + _DECADES))] = np.nan
            low, high = _padded(np.append(logs, np.log10(self.nulls)))
            return 10**low, 10**high
        low, high = _padded(np.append(figures, [0] if self.is_share else self.nulls))
        return (0 if self.is_share else low), high

    def apply(self, axes: "Axes", which: str, limits: tuple[float, float], most_ticks: int = _MOST_TICKS) -> None:
        """Set up the ``"x"`` or ``"y"`` axis, once the estimates have been drawn."""
        for null in self.nulls:
            (axes.axvline if which == "x" else axes.axhline)(null, **GUIDE)
        axis = axes.xaxis if which == "x" else axes.yaxis
        if self.is_log:
            axes.set(**{f"{which}scale": "log"})
            axis.set_ticks(_log_ticks(*limits, most_ticks))
            axis.set_ticks([], minor=True)
            axis.set_major_formatter(_plain)
        else:
            axes.locator_params("x" if which == "x" else "y", nbins=most_ticks - 1, steps=[1, 2, 5, 10])
            axes.ticklabel_format(axis="x" if which == "x" else "y", style="plain", useOffset=False)
        axes.set(**{f"{which}lim": limits})


def _padded(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
    margin = _MARGIN * (high - low) or 0.5
    return float(low - margin), float(high + margin)
