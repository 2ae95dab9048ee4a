"""Plots of a measure for each case, in which those that stand out are named."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import shown
from logitchoice.report.drawing import GUIDE, canvas, colour, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SIZE = (6.0, 4.0)
_SMALLEST_AREA = 9.0
_LABEL_SIZE = (0.08, 0.04)  # as shares of the axes


def largest(values: Array, count: int) -> Array:
    """The positions of the values that are furthest from zero. NaN is never among them."""
    known = np.flatnonzero(~np.isnan(values))
    return known[np.argsort(-np.abs(values[known]), kind="stable")[:count]]


def _name_points(ax: "Axes", x: Array, y: Array, index: pd.Index, named: Array) -> None:
    places = np.column_stack(
        [(each[named] - np.nanmin(each)) / (np.nanmax(each) - np.nanmin(each) or 1) for each in (x, y)]
    )
    for number, (at, label) in enumerate(zip(named, index[named].tolist(), strict=True)):
        # Labels that would overlap take turns above and below.
        crowd = np.count_nonzero((np.abs(places[:number] - places[number]) < _LABEL_SIZE).all(axis=1))
        offset = 4, 4 + 13 * (-1) ** crowd * ((crowd + 1) // 2)
        text = label if isinstance(label, str) else shown(label)
        ax.annotate(literal(text), (x[at], y[at]), offset, textcoords="offset points", fontsize="small")


def index_plot(values: pd.Series, label: str, named: Array, title: str | None, ax: "Axes | None") -> "Figure":
    figure, (axes,) = canvas(ax, _SIZE)
    x, y = np.arange(len(values)), values.to_numpy()
    axes.axhline(0, **GUIDE)
    axes.scatter(x, y, _SMALLEST_AREA, color=colour(0))
    _name_points(axes, x, y, values.index, named)
    axes.set(xlabel="Position", ylabel=literal(label), title=literal(title or ""))
    return figure


def bubble_plot(
    leverage: pd.Series, residuals: Array, sizes: Array, named: Array, width: float, opacity: float, ax: "Axes | None"
) -> "Figure":
    """Residuals against leverage. Areas grow with ``sizes``, up to a bubble that is ``width`` points across."""
    figure, (axes,) = canvas(ax, _SIZE)
    sizes = np.nan_to_num(sizes)
    areas = _SMALLEST_AREA + (width**2 - _SMALLEST_AREA) * sizes / (sizes.max() or 1)
    axes.axhline(0, **GUIDE)
    axes.scatter(leverage.to_numpy(), residuals, areas, color=colour(0), alpha=opacity, edgecolors="white")
    _name_points(axes, leverage.to_numpy(), residuals, leverage.index, named)
    axes.set(xlabel="Leverage", ylabel="Studentized residual")
    axes.margins(0.1)
    return figure
