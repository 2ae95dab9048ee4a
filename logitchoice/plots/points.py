"""Estimates as points with intervals: a row for each, in series and panels."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.plots.scales import Scale
from logitchoice.plots.sheets import Sheet, balanced_columns, joined
from logitchoice.report.drawing import LINE, Panels, colour, dodge, is_one_axes, marker, text_width, wrapped

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LABEL_WIDTH = 4.5  # in inches, beyond which a row's label takes another line
_GAP = 0.35  # between groups of rows, in rows
_UNBOUNDED = "An arrow marks an interval that goes beyond the axis."


class Row(NamedTuple):
    """Rows that follow each other with one heading stand under it. ``key`` tells apart those that read alike."""

    label: str
    heading: str = ""
    key: Hashable = None


class Point(NamedTuple):
    row: Row
    estimate: float
    lower: float
    upper: float
    series: str = ""
    panel: str = ""


def _figures(points: Sequence[Point]) -> Array:
    return np.array([(point.estimate, point.lower, point.upper) for point in points], float).reshape(-1, 3)


class _Rows(NamedTuple):
    """Where rows and their headings go, from the top, in rows."""

    places: dict[Row, float]
    headings: dict[float, str]

    @classmethod
    def of(cls, points: Iterable[Point]) -> "_Rows":
        found = cls({}, {})
        place, heading = 0.0, ""
        for row in dict.fromkeys(point.row for point in points):
            if row.heading != heading:
                heading = row.heading
                place += _GAP * bool(found.places)
                if heading:
                    found.headings[place] = heading
                    place += 1
            found.places[row] = place
            place += 1
        return found

    @property
    def extent(self) -> float:
        return max(self.places.values()) + 1

    @property
    def ticks(self) -> dict[float, str]:
        texts = {place: row.label for row, place in self.places.items()} | self.headings
        return {place: wrapped(texts[place], _LABEL_WIDTH) for place in sorted(texts)}

    def mark(self, axes: "Axes", is_labelled: bool) -> None:
        ticks = self.ticks
        axes.set_yticks(list(ticks), list(ticks.values()))
        for place, tick in zip(ticks, axes.yaxis.get_major_ticks(), strict=True):
            if place in self.headings:
                tick.label1.set_fontweight("bold")
        axes.tick_params("y", length=0, labelleft=is_labelled)
        axes.set_ylim(self.extent - 0.4, -0.6)
        # Faint rules lead the eye from a label to its points.
        axes.set_yticks(list(self.places.values()), minor=True)
        axes.yaxis.remove_overlapping_locs = False
        axes.tick_params("y", which="minor", length=0)
        axes.grid(axis="y", which="minor", color="0.92", linewidth=0.6)
        axes.set_axisbelow(True)


def _draw_series(axes: "Axes", heights: Array, figures: Array, number: int, limits: tuple[float, float]) -> "Artist":
    estimates, lower, upper = figures.T
    axes.hlines(heights, np.clip(lower, *limits), np.clip(upper, *limits), color=colour(number))
    (line,) = axes.plot(estimates, heights, marker(number), color=colour(number), markersize=5)
    for beyond, edge, arrow in ((lower < limits[0], limits[0], "<"), (upper > limits[1], limits[1], ">")):
        if beyond.any():
            axes.scatter([edge] * beyond.sum(), heights[beyond], 20, colour(number), marker=arrow, clip_on=False)
    return line


def _series_by_row(points: Sequence[Point], series: Sequence[str]) -> dict[Row, list[str]]:
    """Those that each row has in any panel. They share out its height."""
    present = {(point.row, point.series) for point in points}
    return {row: [name for name in series if (row, name) in present] for row, _ in present}


def draw_points(
    points: Sequence[Point],
    scale: Scale,
    rows_are: str,
    notes: Sequence[str] = (),
    ax: "Panels | None" = None,
    *,
    own_rows: bool = False,
    series: Sequence[str] = (),
    panels: Sequence[str] = (),
) -> "Figure":
    """Draw points on one scale. ``rows_are`` labels the other axis.

    Rows come in the order in which the points first have them; and so do ``series`` and ``panels``, unless listed.
    Every panel has every row, unless each is to have its ``own_rows``. On a single ``ax``, panels become series;
    or with their own rows, headings.
    """
    titles = list(dict.fromkeys([*panels, *(point.panel for point in points)]))
    series = list(dict.fromkeys([*series, *(point.series for point in points)]))
    if is_one_axes(ax) and len(titles) > 1:
        if own_rows:
            points = [point._replace(row=point.row._replace(heading=point.panel), panel="") for point in points]
        else:
            present = {(point.series, point.panel) for point in points}
            series = [joined(name, title) for name in series for title in titles if (name, title) in present]
            points = [point._replace(series=joined(point.series, point.panel), panel="") for point in points]
        titles = [""]
    in_panel = [[point for point in points if point.panel == title] for title in titles]
    layouts = [_Rows.of(own) for own in in_panel] if own_rows else [_Rows.of(points)] * len(titles)
    sharing = _series_by_row(points, series)
    limits = scale.limits(_figures(points))

    labels = [label for rows in layouts for label in rows.ticks.values()]
    lines = max(len(label.splitlines()) for label in labels)
    row_height = 0.08 + max(LINE * lines, 0.12 * max(map(len, sharing.values())))
    height = 0.45 + max(row_height * max(rows.extent for rows in layouts), 0.9)
    columns = min(len(titles), 2) if own_rows else balanced_columns(len(titles))
    sheet = Sheet.of(ax, titles, (4.6 if columns == 1 else 2.3, height), columns)

    handles = {}
    for position, (axes, own, rows) in enumerate(zip(sheet.panels, in_panel, layouts, strict=True)):
        for number, name in enumerate(series):
            if drawn := [point for point in own if point.series == name]:
                shifts = [dodge(sharing[point.row].index(name), len(sharing[point.row]), 0.6) for point in drawn]
                heights = np.add([rows.places[point.row] for point in drawn], shifts)
                handles[name] = _draw_series(axes, heights, _figures(drawn), number, limits)
        scale.apply(axes, "x", limits, most_ticks=7 if columns == 1 else 5)
        rows.mark(axes, own_rows or sheet.starts_row(position))
    sheet.label(scale.label, rows_are)
    sheet.grow(width=1.08 * text_width(labels) * (columns if own_rows else 1))
    sheet.add_legend({name: handles[name] for name in series})
    _, lower, upper = _figures(points).T
    is_cut = (lower < limits[0]).any() or (upper > limits[1]).any()
    sheet.add_notes([*notes, *[_UNBOUNDED] * bool(is_cut)])
    return sheet.figure
