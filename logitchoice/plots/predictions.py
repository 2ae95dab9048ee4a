"""The plot of mean probabilities, as one variable is set to each of some values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitchoice._typing import Array, At, By, Data, Label, Labels
from logitchoice.data.sample import Sample
from logitchoice.data.states import holds_labels
from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known, shown
from logitchoice.plots import wording
from logitchoice.plots.arguments import PANEL_OPTIONS, require_fit
from logitchoice.plots.curves import Curve, draw_curves
from logitchoice.plots.scales import Scale
from logitchoice.plots.sheets import joined, with_level
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.scenarios import (
    Averaging,
    alternative_index,
    holds_several,
    offered_alternatives,
    require_variable,
)
from logitchoice.postestimation.variables import moves
from logitchoice.public import public
from logitchoice.report.drawing import Panels
from logitchoice.report.entries import Entry, Line
from logitchoice.report.pieces import Rename, level_text, renamed_level, value_text
from logitchoice.results.base import ChoiceResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 25

Cell = tuple[tuple[str, str], ...]


def _is_attribute(fit: Fit, variable: Label) -> bool:
    return fit.design.roles.long and variable not in fit.design.case_level


def _read_once(at: Mapping[Any, Any]) -> dict[Any, Any]:
    """A copy. Each alternative's curve reads the values again, which an iterator would not allow."""
    lists = {name: list(own) if isinstance(own, Iterator) else own for name, own in at.items()}
    return {name: _read_once(own) if isinstance(own, Mapping) else own for name, own in lists.items()}


def _longest(at: Mapping[Any, Any]) -> tuple[int, Label]:
    """How many values its longest list has, and whose that is. Nobody's if it has no list."""
    counts = {name: _longest(own)[0] if isinstance(own, Mapping) else np.size(own) for name, own in at.items()}
    name = max(counts, key=counts.__getitem__, default=None)
    return (counts[name], name) if counts and counts[name] > 1 else (0, None)


def _request(variable: Label | None, values: Iterable[Label] | None, at: At | None) -> tuple[Label, Label, Any, Any]:
    """The variable; the one alternative that it is to be set for, and its values, if given; and the rest of ``at``."""
    if not isinstance(at, Mapping | None):
        raise LogitChoiceError(f"at must be a dictionary such as {{'age': [30, 60]}}, not {at!r}.")
    held = _read_once(at or {})
    if variable is None and (variable := _longest(held)[1]) is None:
        raise LogitChoiceError("Name the variable to plot, or give its values in at, as in at={'age': [30, 60]}.")
    if holds_several(variable) or variable not in held:
        return variable, None, values, held
    if isinstance(held[variable], Mapping):
        moved = _longest(held[variable])[1] if values is None else None
        return variable, moved, values if moved is None else held[variable].pop(moved), held
    if values is not None:
        raise LogitChoiceError(f"Both values and at set {shown(variable)}. Leave it to one of them.")
    return variable, None, held.pop(variable), held


def _span(sample: Sample, variable: Label) -> Array:
    """The middle 98% of a column, or all of it if that is a single value."""
    column = sample.inside[variable]
    numbers = column.take(column.present).numbers(variable, "the variable to plot")
    middle = np.quantile(numbers, [0.01, 0.99])
    return middle if middle[0] < middle[1] else np.array([numbers.min(), numbers.max()])


def _levels(fit: Fit, sample: Sample, variable: Label) -> list[Label]:
    """Those of a factor or a dummy. A number that enters by steps is still drawn over its range."""
    design = fit.design
    if design.states.get(variable) and not holds_labels(design, variable):
        return []
    # In a scenario, any number may happen to be 0 or 1 throughout.
    found = moves(design, fit.data.sample if fit.data.has_local_rows else sample, [variable], dummy=True)
    return list(dict.fromkeys(level for move in found for level in move.levels or () if level is not None))


def _range(fit: Fit, sample: Sample, variable: Label) -> list[float]:
    """A market has one value for each product, so the range that the model was fitted on is added to its own."""
    span = _span(sample, variable)
    if fit.data.has_local_rows and (span[0] == span[1] or _is_attribute(fit, variable)):
        span = np.append(span, _span(fit.data.sample, variable))
    if span.min() == span.max():
        raise LogitChoiceError(f"{shown(variable)} has one value in these data. Give those to plot at in values=.")
    return np.linspace(span.min(), span.max(), _POINTS).tolist()


def _wanted(averaging: Averaging, alternatives: Labels | None, unless_named: Sequence[Label]) -> list[Label]:
    """Of the alternatives that are on offer."""
    offered = alternative_index(averaging.sample)[offered_alternatives(averaging.sample)].tolist()
    if alternatives is not None:
        require_known("alternative", one_or_many(alternatives) or [None], offered)
        return one_or_many(alternatives)
    if averaging.design.roles.outcome.is_binary:
        return offered[1:]
    return [label for label in offered if label not in unless_named]


def _shares(
    results: ChoiceResults,
    variable: Label,
    moved: Label,
    grid: list[Any],
    wanted: list[Label],
    data: Data | None,
    by: By,
    held: At,
) -> dict[Label, Derived]:
    """For each alternative, the shares that its curves are taken from. The grid varies fastest."""
    fit = results.frozen_fit
    others = {name: own for name, own in held.items() if name != variable}
    rivals: Any = held.get(variable, {})

    def at_grid(setting: Any) -> Derived:
        return results.shares(data, by=by, at={**others, variable: setting})

    if moved is not None:
        return dict.fromkeys(wanted, at_grid({**rivals, moved: grid}))
    if not _is_attribute(fit, variable):
        if rivals:
            raise LogitChoiceError(f"{shown(variable)} describes the chooser, so no alternative has its own.")
        return dict.fromkeys(wanted, at_grid(grid))
    outside = fit.design.roles.outside
    if not wanted or any(label in rivals or (rivals and label == outside) for label in wanted):
        raise LogitChoiceError(f"at holds the {shown(variable)} that a curve would vary. Choose other alternatives.")
    # The outside option has no attribute of its own, so for its curve all the others' are set.
    return {label: at_grid(grid if label == outside else {**rivals, label: grid}) for label in wanted}


class _Shares(NamedTuple):
    alternative: str
    cell: Cell
    figures: Array  # (values, 3)


def _along_grid(found: Derived, alternative: Label, count: int, alpha: float) -> Iterator[_Shares]:
    """One alternative's, in each group and setting."""
    assert found.columns is not None and found.interval is not None
    limits = found.interval(alpha) if found.tested else np.full((2, len(found.values)), np.nan)
    tables = np.column_stack([found.values, *limits]).reshape(-1, count, len(found.columns), 3)
    outer = list(map(str, found.rows.names[:-1]))
    for labels, table in zip(found.rows[::count], tables, strict=True):
        cell = tuple((name, value_text(labels[place])) for place, name in enumerate(outer))
        yield _Shares(level_text(alternative), cell, table[:, found.columns.get_loc(alternative)])


def _curves(shares: Sequence[_Shares], grid: Array, names: Rename, alternatives: Sequence[str]) -> list[Curve]:
    """Alternatives are series, unless groups or settings are. Then each has a panel."""
    several = len({each.alternative for each in shares}) > 1
    curves = []
    for alternative, cell, figures in shares:
        title = wording.outcome_label(alternative, names) if several else ""
        settings = [
            f"{wording.column_label(name, names, alternatives)} = {renamed_level(value, names)}" for name, value in cell
        ]
        curves.append(Curve(grid, figures, joined(*settings), title) if cell else Curve(grid, figures, title))
    return curves


def _axis_labels(
    fit: Fit, variable: Label, moved: Label, wanted: Sequence[Label], names: Rename
) -> tuple[str, str, list[str]]:
    """And any notes that they need."""
    roles = fit.design.roles
    column = names.get(str(variable), str(variable))
    first = names.get(level_text(wanted[0]), level_text(wanted[0]))
    upward = "Predicted share" if len(wanted) > 1 else f"Predicted share of {first}"
    if roles.outcome.is_binary and list(wanted) == [fit.design.alternatives[1]]:
        upward = f"Probability of {wording.event_label(fit, names)}"
    if not _is_attribute(fit, variable):
        return column, upward, []
    if moved is not None:
        return f"{column} of {names.get(level_text(moved), level_text(moved))}", upward, []
    if len(wanted) == 1:
        return f"{column} of {'every alternative' if wanted[0] == roles.outside else first}", upward, []
    notes = [f"Each curve sets one alternative's {column}, and leaves the others as they are."]
    if roles.outside in wanted:
        notes.append(f"That of {names.get(level_text(roles.outside), roles.outside)} sets them all.")
    return f"Own {column}", upward, notes


@documented(
    PANEL_OPTIONS,
    variable="""column, optional
        The one to set, for everyone. The default is the one to which ``at`` gives the most values.""",
    by="""column, list of columns or array, optional
        Groups as they were observed, each of which gets its own curves.""",
    at="""dict, optional
        Other columns to set for everyone, as ``{column: value or list}``. A list gives a curve for each value,
        averaged over the same people, and so adjusted for the ways in which groups differ.""",
    values="""sequence, optional
        Those to set it to. The default spans the middle 98% of the data, or a factor's levels.""",
    alternatives="""label or list, optional
        Those to show. The default is all that are on offer; or for a binary outcome, the event.""",
)
@public
def plot_probabilities(
    results: ChoiceResults,
    variable: Label | None = None,
    by: By = None,
    *,
    at: At | None = None,
    values: Iterable[Label] | None = None,
    alternatives: Labels | None = None,
    data: Data | None = None,
    rename: Mapping[Any, str] | None = None,
    strict: bool = False,
    alpha: float = 0.05,
    ax: "Panels | None" = None,
) -> "Figure":
    """Plot mean predicted probabilities, with confidence bands, as one variable is set to a range of values.

    For an attribute of the alternatives, each curve is an alternative's share as its own attribute alone is set. An
    outside option is drawn only if ``alternatives`` names it, with the attribute set for all the others. With
    ``at={"price": {"A": [1, 2, 3]}}``, every curve is of a change in that one alternative's price.

    {parameters}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
    >>> figure = lc.plot_probabilities(results, "GPA", at={"PSI": [0, 1]})
    """
    fit = require_fit(results).frozen_fit
    variable, moved, values, held = _request(variable, values, at)
    require_variable(fit.design, variable)
    averaging = Averaging.of(fit, data)
    levels = _levels(fit, averaging.sample, variable)
    grid = (levels or _range(fit, averaging.sample, variable)) if values is None else one_or_many(values)
    is_own = _is_attribute(fit, variable) and moved is None
    wanted = _wanted(averaging, alternatives, [fit.design.roles.outside, *held.get(variable, ())] if is_own else [])
    found = _shares(results, variable, moved, grid, wanted, data, by, held)
    shares = [each for label in wanted for each in _along_grid(found[label], label, len(grid), alpha)]

    first = found[wanted[0]]
    is_discrete = bool(levels) and all(value in levels for value in grid)
    ticks = list(map(level_text, grid)) if is_discrete else []
    offered = list(map(level_text, alternative_index(averaging.sample)))
    lines = [Line("", alternative=label) for label in offered] + [Line("", cell=each.cell) for each in shares]
    lines += [Line("", cell=((str(variable), tick),)) for tick in ticks]
    names = wording.names_of_fits([fit], rename, strict, lines)

    across, upward, notes = _axis_labels(fit, variable, moved, wanted, names)
    notes += wording.notes_of({"": Entry(first, [], first.facts, notes=first.notes)}, names)
    scale = Scale(with_level(upward, alpha, first.tested), (), is_share=True)
    curves = _curves(shares, np.arange(len(grid)) if ticks else np.array(grid, float), names, offered)
    ticks = [names.get(f"{variable}: {tick}") or renamed_level(tick, names) for tick in ticks]
    return draw_curves(curves, scale, across, notes, ax, ticks)
