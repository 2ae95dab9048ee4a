"""Estimates along a grid of values, as curves with bands: in series and panels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.plots.scales import Scale
from logitchoice.plots.sheets import Sheet, balanced_columns, joined
from logitchoice.report.drawing import Panels, colour, dash, is_one_axes, marker

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FEW = 8  # Up to this many values are marked, since the lines between them are no estimates.
_UNBOUNDED = "A band that meets the edge goes beyond it."


class Curve(NamedTuple):
    """Panels of one ``variable`` share their scale, and stand in a row."""

    grid: Array  # (n,)
    figures: Array  # (n, 3): the estimate and its limits
    series: str = ""
    panel: str = ""
    variable: str = ""

    @property
    def title(self) -> str:
        return joined(self.variable, self.panel)


def _draw_curve(axes: "Axes", curve: Curve, number: int, limits: tuple[float, float]) -> "Artist":
    order = np.argsort(curve.grid)
    grid = curve.grid[order]
    estimates, lower, upper = curve.figures[order].T
    lower, upper = np.clip([lower, upper], *limits)
    tint = colour(number)
    axes.fill_between(grid, lower, upper, color=tint, alpha=0.15, linewidth=0)
    if len(grid) == 1:
        axes.vlines(grid, lower, upper, color=tint)
    mark = marker(number) if len(grid) <= _FEW else ""
    return axes.plot(grid, estimates, color=tint, linestyle=dash(number), marker=mark, markersize=4)[0]


def _columns(panels: Sequence[Curve]) -> int:
    """From one curve of each panel."""
    outcomes = len({curve.panel for curve in panels})
    is_table = outcomes * len({curve.variable for curve in panels}) == len(panels)
    if is_table and 1 < outcomes < len(panels):
        return outcomes
    return balanced_columns(len(panels))


def draw_curves(
    curves: Sequence[Curve], scale: Scale, across: str, notes: Sequence[str] = (), ax: "Panels | None" = None
) -> "Figure":
    """Series and panels come in the order in which the curves first have them. On a single ``ax``, all are series."""
    if is_one_axes(ax):
        curves = [Curve(curve.grid, curve.figures, joined(curve.title, curve.series)) for curve in curves]
    panels = {curve.title: curve for curve in curves}
    series = list(dict.fromkeys(curve.series for curve in curves))
    size = (5.6, 3.6) if len(panels) == 1 else (2.7, 2.4)
    sheet = Sheet.of(ax, list(panels), size, _columns(list(panels.values())))

    handles = {}
    is_cut = False
    for axes, (title, like) in zip(sheet.panels, panels.items(), strict=True):
        figures = np.vstack([curve.figures for curve in curves if curve.variable == like.variable])
        limits = scale.limits(figures)
        is_cut |= bool((figures < limits[0]).any() or (figures > limits[1]).any())
        for curve in curves:
            if curve.title == title:
                handles[curve.series] = _draw_curve(axes, curve, series.index(curve.series), limits)
        scale.apply(axes, "y", limits, most_ticks=7)
        is_whole = bool((like.grid == np.rint(like.grid)).all())
        axes.locator_params("x", nbins=7 if len(panels) == 1 else 4, integer=is_whole)
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)
    sheet.label(across, scale.label)
    sheet.add_legend({name: handles[name] for name in series})
    sheet.add_notes([*notes, *[_UNBOUNDED] * is_cut])
    return sheet.figure
