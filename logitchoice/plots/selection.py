"""The estimates of some results that a plot is to show, and which series, panel and row each one goes in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitchoice.exceptions import LogitChoiceError
from logitchoice.plots import wording
from logitchoice.plots.points import Point, Row, draw_points
from logitchoice.plots.scales import Scale
from logitchoice.plots.sheets import joined, with_level
from logitchoice.postestimation.derived import Derived
from logitchoice.report.drawing import Panels
from logitchoice.report.entries import Entry, Line, entries_of, kept_lines
from logitchoice.report.pieces import Rename, level_text, renamed_level
from logitchoice.report.rows import SharedRow, shared_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_OUTCOME = "All outcomes"


class Place(NamedTuple):
    series: str
    panel: str


def _is_ratio(entry: Entry) -> bool:
    """A ratio has an interval of its own, from its logarithm's."""
    return entry.null == 1 and isinstance(entry.source, Derived) and entry.source.interval is not None


def _is_share(entry: Entry) -> bool:
    return isinstance(entry.source, Derived) and bool(np.all(entry.source.is_share))


def _has_subject(line: Line) -> bool:
    """A share, for one, is of no variable."""
    return bool(line.pieces or line.pair or line.changed)


def _event(entry: Entry) -> str | None:
    """That of a binary model's derived quantity."""
    if not isinstance(entry.source, Derived) or entry.source.origin is None:
        return None
    event: Any = entry.source.origin.specification["events"]
    return None if event is None else level_text(event)


def _with_event(entry: Entry) -> Entry:
    if (event := _event(entry)) is None:
        return entry
    outcome = entry.source.origin.specification["outcomes"]
    if " + " in outcome:  # Counts of successes and failures have no one value that is the event.
        return entry
    return replace(entry, facts={"Event": f"{outcome} = {event}", **entry.facts})


def _usual_lines(entry: Entry, lines: list[Line]) -> list[Line]:
    """Without constants, the mirror image of a binary event, or the attributes that an outside option lacks."""
    event = _event(entry)
    moving = {None, *(line.changed for line in lines if line.estimate or line.error)}
    lines = [line for line in lines if line.changed in moving]
    lines = [line for line in lines if event is None or line.alternative in (None, event)]
    return [line for line in lines if line.is_spread or not line.is_constant] or lines


def _is_by_outcome(entry: Entry) -> bool:
    """Whether each outcome has its own estimate of everything in utility."""
    in_utility = [line for line in entry.lines if line.group in ("", line.segment)]
    return bool(in_utility) and all(line.alternative for line in in_utility)


def _without_segment(line: Line) -> Line:
    if not line.segment:
        return line
    group = "" if line.group == line.segment else line.group
    return replace(line, segment=None, group=group, prefix="")


@dataclass(frozen=True)
class Selection:
    """Results, the lines of them to show, and the names to show them under."""

    entries: Mapping[str, Entry]
    lines: Mapping[str, Sequence[Line]]
    ranks: Mapping[Line, int]
    names: Rename
    alpha: float

    @classmethod
    def of(
        cls,
        results: object,
        keep: str | Sequence[str] | None,
        constants: bool,
        rename: Mapping[Any, str] | None,
        strict: bool,
        alpha: float,
    ) -> "Selection":
        entries = {name: _with_event(entry) for name, entry in entries_of(results, alpha).items()}
        lines, ranks = kept_lines(entries, keep)
        for name, entry in entries.items():
            if keep is None:
                lines[name] = _usual_lines(entry, lines[name])
            if constants:
                shown = set(lines[name])
                lines[name] = [
                    line for line in entry.lines if line in shown or (line.is_constant and not line.on_request)
                ]
                ranks = dict.fromkeys(lines[name], -1) | ranks
        if not any(lines.values()):
            raise LogitChoiceError("There is nothing to show: keep is empty, or no estimate is defined.")
        return cls(entries, lines, ranks, wording.names_for(entries, rename, strict), alpha)

    @cached_property
    def every_line(self) -> list[Line]:
        return [line for own in self.lines.values() for line in own]

    @cached_property
    def alternatives(self) -> set[str | None]:
        return {line.alternative for entry in self.entries.values() for line in entry.lines}

    @property
    def scale(self) -> Scale:
        entries = self.entries.values()
        is_tested = any(entry.is_tested for entry in entries)
        label = with_level(wording.quantity_of(self.entries, self.names), self.alpha, is_tested)
        nulls = sorted({entry.null for entry in entries if not _is_share(entry)})
        return Scale(label, nulls, is_log=all(map(_is_ratio, entries)), is_share=all(map(_is_share, entries)))

    @property
    def notes(self) -> list[str]:
        return wording.notes_of(self.entries, self.names)

    def base_notes(self, lines: Sequence[Line], headed: Sequence[Line] = ()) -> list[str]:
        """The bases of these lines' factors that no heading gives."""
        stated = {base for line in headed if line.heading(self.names) for base in line.bases(self.names).items()}
        bases = dict.fromkeys(base for line in lines for base in line.bases(self.names).items() if base not in stated)
        listed = "; ".join(f"{factor} = {base}" for factor, base in bases)
        return [f"Base levels: {listed}."] if bases else []

    def cell_label(self, cell: Sequence[tuple[str, str]]) -> str:
        columns = [wording.column_label(name, self.names, self.alternatives) for name, _ in cell]
        values = [renamed_level(value, self.names) for _, value in cell]
        return ", ".join(map(" = ".join, zip(columns, values, strict=True)))

    def series(self, name: str, line: Line, cell_label: str) -> str:
        """By result, class and cell."""
        segment = self.names.get(line.segment, line.segment) if line.segment else ""
        return joined(name if len(self.entries) > 1 else "", segment, cell_label)

    @cached_property
    def _moves_attributes(self) -> bool:
        return any(line.changed for line in self.every_line)

    def outcome(self, line: Line) -> str:
        if line.alternative is None:
            return _NO_OUTCOME
        if self._moves_attributes:
            return f"Share of {self.names.get(line.alternative, line.alternative)}"
        return wording.outcome_label(line.alternative, self.names)

    @cached_property
    def has_outcomes(self) -> bool:
        """Whether they are what the panels are of. A binary event's name is in the footnote."""
        shown = {line.alternative for line in self.every_line}
        return all(_is_by_outcome(entry) and shown != {_event(entry)} for entry in self.entries.values())


def _placed(selection: Selection) -> tuple[dict[Place, list[Line]], dict[Line, int]]:
    """The lines of each series and panel, each without what its place says; and their ranks."""
    is_bare = not any(map(_has_subject, selection.every_line))
    has_cells = any(line.cell for line in selection.every_line)
    # Where nothing else tells rows apart, the last column of the cells does; and failing that, the outcomes.
    in_panels = selection.has_outcomes and (has_cells or not is_bare)
    cells = {line.cell[: -1 if is_bare else None] for line in selection.every_line}
    cell_labels = {cell: selection.cell_label(cell) for cell in cells}
    placed: dict[Place, list[Line]] = {}
    ranks = {}
    for name, lines in selection.lines.items():
        for line in lines:
            row = replace(_without_segment(line), cell=line.cell[-1:] if is_bare else ())
            if in_panels or (is_bare and has_cells):
                row = replace(row, alternative=None)
            if line.name in selection.names and line.name != line.column and line.is_named_in(selection.names):
                row = line  # It has a name that the other panels and series do not share.
            series = selection.series(name, line, cell_labels[line.cell[: -1 if is_bare else None]])
            placed.setdefault(Place(series, selection.outcome(line) if in_panels else ""), []).append(row)
            ranks[row] = selection.ranks[line]
    return placed, ranks


def _row(shared: SharedRow[Place], number: int, names: Rename) -> Row:
    group = re.sub(r"\bclass\d+\b", lambda segment: names.get(segment[0], segment[0]), shared.group)
    in_logs = any(line.in_logs for line in shared.lines.values())
    return Row(shared.label + " (log)" * in_logs, joined(group, shared.heading), number)


def _rows_are(lines: Sequence[Line]) -> str:
    if any(map(_has_subject, lines)):
        return "Variable" if any(line.pieces or line.pair for line in lines) else "Alternative that changes"
    return "Group or setting" if any(line.cell for line in lines) else "Outcome"


def draw_selection(selection: Selection, ax: "Panels | None") -> "Figure":
    """As points with intervals."""
    placed, ranks = _placed(selection)
    points = [
        Point(_row(shared, number, selection.names), line.estimate, line.lower, line.upper, *place)
        for number, shared in enumerate(shared_rows(placed, ranks, selection.names))
        for place, line in shared.lines.items()
    ]
    lines = selection.every_line
    notes = [*selection.base_notes(lines, headed=lines), *selection.notes]
    series, panels = zip(*placed, strict=True)
    return draw_points(points, selection.scale, _rows_are(lines), notes, ax, series=series, panels=panels)
