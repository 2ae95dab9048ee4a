"""The grid of a comparison: a column for each result, or for each of its alternatives or classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

from logitchoice.report import numbers
from logitchoice.report.lines import Entry, Line
from logitchoice.report.pieces import Rename
from logitchoice.report.rows import SharedRow
from logitchoice.report.statistics import Stats, statistic_rows
from logitchoice.report.style import Style
from logitchoice.report.tables import Cell, Row, words


class Column(NamedTuple):
    model: str
    part: str | None = None  # its alternative, class or cell


def _across(lines: Sequence[Line]) -> str | None:
    """What a wide table sets side by side."""
    parts = ["segment", "alternative", "cell"]
    if all(line.cell for line in lines) and not all(line.alternative for line in lines):
        parts.remove("alternative")  # A few constants would take the columns from the groups.
    return next((part for part in parts if any(getattr(line, part) for line in lines)), None)


def _taken_out(line: Line, across: str | None, rename: Rename) -> tuple[str | None, Line]:
    """The part that heads a line's column, and what is left of it to name its row."""
    if across is None or not getattr(line, across):
        return None, line
    rest = replace(line, name=line.column or "")
    if across == "alternative":
        return line.alternative, replace(rest, alternative=None)
    if across == "cell":
        return line.cell_label(rename), replace(rest, cell=())
    group = "" if line.group == line.segment else line.group
    return line.segment, replace(rest, segment=None, group=group, prefix=line.prefix.replace(f"{line.segment}.", ""))


def by_column(
    entries: Mapping[str, Entry], ranks: Mapping[Line, int], wide: bool, rename: Rename
) -> tuple[dict[Column, list[Line]], dict[Line, int]]:
    """Model after model; and in each, first what belongs to no part of it. With the ranks of the new lines."""
    across = _across([line for entry in entries.values() for line in entry.lines]) if wide else None
    columns: dict[Column, list[Line]] = {}
    new_ranks = {}
    for model, entry in entries.items():
        parts: dict[str | None, list[Line]] = {part: [] for part in (None, *entry.alternatives)}
        for line in entry.lines:
            part, rest = _taken_out(line, across, rename)
            parts.setdefault(part, []).append(rest)
            new_ranks[rest] = ranks[line]
        # A model with nothing kept still shows its statistics.
        columns |= {Column(model, part): own for part, own in parts.items() if own} or {Column(model): []}
    return columns, new_ranks


def header(columns: Sequence[Column], rename: Rename) -> list[list[Cell]]:
    """The models; and under them their parts, if any has its own column."""
    spans = Counter(column.model for column in columns)
    models = [Cell(), *(Cell(model, span=span) for model, span in spans.items())]
    divided = {column.model for column in columns if column.part}
    if not divided:
        return [models]
    headings = [rename.get(part, part) if part else "all" * (model in divided) for model, part in columns]
    return [models, words("", *headings)]


def estimate_rows(
    shared: Sequence[SharedRow[Column]], columns: Sequence[Column], style: Style, rename: Rename
) -> list[Row]:
    has_groups = any(row.group for row in shared)
    has_spreads = any(line.is_spread for row in shared for line in row.lines.values())
    plain = "Coefficients and means" if has_spreads else "Coefficients"
    segments = {line.segment for row in shared for line in row.lines.values()} | {part for _, part in columns}
    width = len(columns) + 1
    labels = Counter(row.label for row in shared)
    rows: list[Row] = []
    group = heading = None
    for row in shared:
        if has_groups and row.group != group:
            title = (
                " ".join(rename.get(word, word) if word in segments else word for word in row.group.split()) or plain
            )
            rows.append(Row([Cell(title, span=width)], ruled=bool(rows), heading=True))
            heading = None
        if row.heading and row.heading != heading:
            rows.append(Row([Cell(row.heading, span=width)], heading=True))
        group, heading = row.group, row.heading
        lines = [row.lines.get(column) for column in columns]
        label = Cell(row.label or "Estimate", indented=bool(heading))
        remark = row.group if labels[row.label] > 1 else ""
        if any(line.in_logs for line in row.lines.values()):
            remark = "log"
        rows.append(Row([label, *map(style.estimate, lines)], remark=remark))
        if style.below:
            rows.append(Row([Cell(), *map(style.beneath, lines)]))
    return rows


def _share_rows(entries: Mapping[str, Entry], columns: Sequence[Column]) -> list[Row]:
    """The size of each class that has a column."""
    shares = [entries[model].shares.get(part or "") for model, part in columns]
    if not any(shares):
        return []
    cells = [Cell("" if share is None else numbers.statistic(share, 3), number=True) for share in shares]
    return [Row([Cell("Class share"), *cells])]


def closing_rows(entries: Mapping[str, Entry], columns: Sequence[Column], stats: Stats | None) -> list[Row]:
    """The statistics of each model, across all its columns."""
    rows = _share_rows(entries, columns)
    if not isinstance(stats, Mapping):
        # Of its fit's statistics, a derived quantity has the counts.
        entries = {
            name: entry if entry.is_fit else replace(entry, source=SimpleNamespace(**entry.counts), is_fit=True)
            for name, entry in entries.items()
        }
    spans = Counter(column.model for column in columns)
    for row in statistic_rows(entries, list(entries), stats):
        label, *cells = row.cells
        rows.append(Row([label, *(replace(cell, span=spans[name]) for name, cell in zip(entries, cells, strict=True))]))
    return [replace(row, ruled=not number) for number, row in enumerate(rows)]
