"""Estimates along a grid of values, as curves with bands: in series and panels."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.plots.scales import Scale
from logitchoice.plots.sheets import MOST_COLUMNS, Sheet, balanced_columns, joined
from logitchoice.report.drawing import Panels, colour, dash, dodge, is_one_axes, literal, marker, text_width

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FEW = 8  # Up to this many values are marked, since the lines between them are no estimates.
_UNBOUNDED = "A band that meets the edge goes beyond it."


class Curve(NamedTuple):
    """``panel`` and ``variable`` together name its panel. Those of one ``unit`` share their scale."""

    grid: Array  # (n,)
    figures: Array  # (n, 3): the estimate and its limits
    series: str = ""
    panel: str = ""
    variable: str = ""
    unit: Hashable = None

    @property
    def title(self) -> str:
        return "\n".join(filter(None, (self.variable, self.panel)))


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


def _draw_levels(axes: "Axes", curve: Curve, number: int, count: int, limits: tuple[float, float]) -> "Artist":
    """Nothing lies between a factor's levels, so no line joins them."""
    places = curve.grid + dodge(number, count, 0.6)
    axes.vlines(places, *np.clip(curve.figures.T[1:], *limits), color=colour(number))
    return axes.plot(places, curve.figures[:, 0], marker(number), color=colour(number), markersize=5)[0]


def _mark_levels(axes: "Axes", levels: Sequence[str], width: float) -> float:
    """Slanted if they would touch. What comes back is the height that this takes."""
    texts = [literal(level) for level in levels]
    axes.set_xlim(-0.5, len(levels) - 0.5)
    if text_width(texts) * len(texts) < 0.8 * width:
        axes.set_xticks(range(len(texts)), texts)
        return 0.0
    axes.set_xticks(range(len(texts)), texts, rotation=60, ha="right", rotation_mode="anchor")
    return 0.87 * text_width(texts)


def _mark_numbers(axes: "Axes", grid: Array, most: int) -> None:
    axes.locator_params("x", nbins=most, integer=bool((grid == np.rint(grid)).all()))
    axes.ticklabel_format(axis="x", style="plain", useOffset=False)


def _arranged(curves: Sequence[Curve]) -> tuple[dict[str, Curve], int]:
    """One curve of each panel, and how many stand in a row. Variables by outcomes make a table."""
    panels = {curve.title: curve for curve in curves}
    outcomes = list(dict.fromkeys(curve.panel for curve in curves))
    variables = list(dict.fromkeys(curve.variable for curve in curves))
    if min(len(outcomes), len(variables)) == 1 or len(outcomes) * len(variables) != len(panels):
        return panels, balanced_columns(len(panels))
    if len(outcomes) > max(MOST_COLUMNS, len(variables)):
        order = sorted(panels.values(), key=lambda one: (outcomes.index(one.panel), variables.index(one.variable)))
        return {curve.title: curve for curve in order}, len(variables)
    order = sorted(panels.values(), key=lambda one: (variables.index(one.variable), outcomes.index(one.panel)))
    return {curve.title: curve for curve in order}, len(outcomes)


def draw_curves(
    curves: Sequence[Curve],
    scale: Scale,
    across: str,
    notes: Sequence[str] = (),
    ax: "Panels | None" = None,
    levels: Sequence[str] = (),
) -> "Figure":
    """Series and panels come in the order in which the curves first have them. On a single ``ax``, all are series.

    With ``levels``, the grid holds their positions.
    """
    if is_one_axes(ax) and len({curve.title for curve in curves}) > 1:
        curves = [
            Curve(curve.grid, curve.figures, joined(curve.variable, curve.panel, curve.series)) for curve in curves
        ]
    panels, columns = _arranged(curves)
    series = list(dict.fromkeys(curve.series for curve in curves))
    width, height = (5.6, 3.6) if len(panels) == 1 else (2.8, 2.4 if len(panels) <= 3 * columns else 1.7)
    width = max(width, len(levels) * max(0.25, 0.1 * len(series)))
    sheet = Sheet.of(ax, list(panels), (width, height), columns)
    sheet.label(across, scale.label)

    handles = {}
    is_cut = False
    for axes, (title, like) in zip(sheet.panels, panels.items(), strict=True):
        figures = np.vstack([curve.figures for curve in curves if curve.unit == like.unit])
        limits = scale.limits(figures)
        is_cut |= bool((figures < limits[0]).any() or (figures > limits[1]).any())
        for curve in (curve for curve in curves if curve.title == title):
            number = series.index(curve.series)
            if levels:
                handles[curve.series] = _draw_levels(axes, curve, number, len(series), limits)
            else:
                handles[curve.series] = _draw_curve(axes, curve, number, limits)
        scale.apply(axes, "y", limits, most_ticks=7)
        if levels:
            sheet.grow(height=_mark_levels(axes, levels, width) / min(len(panels), sheet.columns or 1))
        else:
            _mark_numbers(axes, like.grid, 7 if len(panels) == 1 else 4)
    sheet.add_legend({name: handles[name] for name in series})
    sheet.add_notes([*notes, *[_UNBOUNDED] * is_cut])
    return sheet.figure
