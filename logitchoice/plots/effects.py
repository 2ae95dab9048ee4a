"""The plot of any derived quantity."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from logitchoice._typing import Label
from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError, require_known
from logitchoice.plots.arguments import PANEL_OPTIONS, by_name
from logitchoice.plots.curves import Curve, draw_curves
from logitchoice.plots.selection import Selection, draw_selection
from logitchoice.plots.sheets import joined
from logitchoice.plots.wording import column_label
from logitchoice.postestimation.derived import Derived, DerivedFrame
from logitchoice.public import public
from logitchoice.report.drawing import Panels
from logitchoice.report.entries import Entry, Line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Place = tuple[str, str, str, Hashable]  # a curve's series, panel, variable and unit


def _require_derived(given: object) -> Derived:
    derived = given.derived if isinstance(given, DerivedFrame) else given
    if not isinstance(derived, Derived):
        raise LogitChoiceError(
            f"plot_effects needs a derived quantity, such as what get_margeff or shares returns, not a "
            f"{type(given).__name__}. For a fit, or statsmodels' results, use plot_coefficients."
        )
    if derived.tested and np.isnan(derived.root).all() and not np.isnan(derived.values).all():
        raise LogitChoiceError("Effects for each case have no intervals to plot. Average them with at= or by=.")
    return derived


def _numbers_of(entry: Entry) -> dict[str, pd.Index]:
    """For each numeric column of ``at``, its value in each line."""
    labels = entry.source.conf_int().index
    in_cells = {name for line in entry.lines[:1] for name, _ in line.cell}
    places = range(entry.source.n_by, labels.nlevels)
    levels = {str(labels.names[place]): labels.get_level_values(place).infer_objects() for place in places}
    return {name: values for name, values in levels.items() if name in in_cells and values.dtype.kind in "iuf"}


def _grid_column(numbers: Sequence[Mapping[str, pd.Index]], x: Label | None) -> str | None:
    """The column to draw curves over: of those that every result has, the one with the most values."""
    shared = [name for name in numbers[0] if all(name in own for own in numbers)]
    if x is not None:
        require_known("numeric column of at for x", [str(x)], shared)
        return str(x)
    # Nothing lies between the 0 and 1 of a dummy.
    counts = {name: numbers[0][name].nunique() for name in shared if set(numbers[0][name]) != {0, 1}}
    return max((name for name in reversed(counts) if counts[name] > 1), key=counts.__getitem__, default=None)


def _curve_of(selection: Selection, name: str, line: Line, across: str) -> _Place:
    """That of the curve that a line is on."""
    names = selection.names
    # A column can be in both by and at, whose values come last.
    place = max(place for place, (column, _) in enumerate(line.cell) if column == across)
    others = selection.cell_label(line.cell[:place] + line.cell[place + 1 :])
    changed = f"Change in {names.get(line.changed, line.changed)}" if line.changed else ""
    alternative = None if selection.has_outcomes or not line.pieces else line.alternative
    subject = replace(line, name="", cell=(), changed=None, alternative=alternative, segment=None, prefix="", group="")
    panel = selection.outcome(line) if selection.has_outcomes else ""
    return joined(changed, selection.series(name, line, others)), panel, subject.label(names), subject.family


def _curves(selection: Selection, across: str, numbers: Mapping[str, Mapping[str, pd.Index]]) -> list[Curve]:
    tables: dict[_Place, list[tuple[float, ...]]] = {}
    for name, entry in selection.entries.items():
        grid = dict(zip(entry.lines, numbers[name][across], strict=True))
        for line in sorted(selection.lines[name], key=selection.ranks.__getitem__):
            place = _curve_of(selection, name, line, across)
            tables.setdefault(place, []).append((grid[line], line.estimate, line.lower, line.upper))
    arrays = {place: np.array(rows, float) for place, rows in tables.items()}
    return [Curve(table[:, 0], table[:, 1:], *place) for place, table in arrays.items()]


@documented(
    PANEL_OPTIONS,
    derived="""Derived, or a list or dict of them
        Shares, marginal effects, contrasts, elasticities, amounts of money or any other. The keys of a dictionary go
        in the legend.""",
    x="""column, optional
        The numeric column of ``at`` to draw curves over. The default is the one with the most values.""",
)
@public
def plot_effects(
    derived: Derived | DerivedFrame | Sequence[Derived] | Mapping[Any, Derived],
    *,
    x: Label | None = None,
    keep: str | Sequence[str] | None = None,
    constants: bool = False,
    rename: Mapping[Any, str] | None = None,
    strict: bool = False,
    alpha: float = 0.05,
    ax: "Panels | None" = None,
) -> "Figure":
    """Plot a derived quantity: as curves with bands over the numbers in its ``at``, or else as points with intervals.

    Each outcome has a panel. Groups, classes and other settings are series, and ratios are on a log axis.

    {parameters}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
    >>> figure = lc.plot_effects(results.get_margeff())
    >>> figure = lc.plot_effects(results.contrasts("PSI", kind="ratio", at={"GPA": [2.5, 3, 3.5, 4]}))
    """
    quantities = {name: _require_derived(each) for name, each in by_name(derived).items()}
    selection = Selection.of(quantities, keep, constants, rename, strict, alpha)
    numbers = {name: _numbers_of(entry) for name, entry in selection.entries.items()}
    across = _grid_column(list(numbers.values()), x)
    if across is None:
        return draw_selection(selection, ax)
    label = column_label(across, selection.names, selection.alternatives)
    notes = [*selection.base_notes(selection.every_line), *selection.notes]
    return draw_curves(_curves(selection, across, numbers), selection.scale, label, notes, ax)
