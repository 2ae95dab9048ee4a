"""The rows that the lines of several results fall into: their order, their labels and their headings."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from logitchoice.exceptions import LogitChoiceError
from logitchoice.report.lines import Line
from logitchoice.report.pieces import Rename

Column = TypeVar("Column", bound=Hashable)


@dataclass(frozen=True)
class SharedRow(Generic[Column]):
    """The estimates of one thing. No two rows of a ``group`` have the same label."""

    label: str
    heading: str  # which names a factor's base
    group: str
    lines: Mapping[Column, Line]
    change: str = ""  # which the label states, since all its lines are of it


def _spokesman(lines: Sequence[Line], rename: Rename) -> Line:
    """The line that names a row. It states a change only if all the lines are of that change."""
    line = max(lines, key=lambda line: (line.is_named_in(rename), line.has_level))
    return line if all(other.change == line.change for other in lines) else replace(line, change="")


def _first_places(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    return {key: place for place, key in enumerate(dict.fromkeys(keys))}


def _in_order(pairs: list[tuple[Column, Line]], ranks: Mapping[Line, int]) -> list[tuple[Column, Line]]:
    """Plain coefficients first and spreads last; then as ``keep`` says; and a factor's levels together."""
    pairs = sorted(pairs, key=lambda pair: ranks[pair[1]])
    lines = [line for _, line in pairs]
    groups = _first_places(line.group for line in lines)
    families = _first_places((ranks[line], line.family) for line in lines)
    subjects = _first_places(line.subject for line in lines)

    def place(pair: tuple[Column, Line]) -> tuple[int, ...]:
        line = pair[1]
        of_group = bool(line.group), line.is_spread, groups[line.group]
        return *of_group, families[ranks[line], line.family], subjects[line.subject]

    return sorted(pairs, key=place)


def _told_apart(row: SharedRow[Column], rename: Rename) -> SharedRow[Column]:
    """With how its levels are measured, since another row has the same ones."""
    line = _spokesman(list(row.lines.values()), rename)
    pieces = [piece for piece in line.pieces if piece.level is not None]
    ways = [f"vs {piece.base_label(rename)}" if piece.base else piece.scheme or "no base" for piece in pieces]
    return replace(row, label=line.label(rename, ways))


def _measure(row: SharedRow[Column], rename: Rename) -> tuple[str, str, str]:
    """Its group, its variables, and the heading that says how their levels are measured."""
    line = _spokesman(list(row.lines.values()), rename)
    return row.group, ":".join(piece.variable for piece in line.pieces), row.heading


def shared_rows(
    lines: Mapping[Column, Sequence[Line]], ranks: Mapping[Line, int], rename: Rename
) -> list[SharedRow[Column]]:
    """From what `kept_lines` gives."""
    by_key: dict[Hashable, dict[Column, Line]] = {}
    for column, line in _in_order([(column, line) for column, own in lines.items() for line in own], ranks):
        # One result can hold two estimates of a thing, as when a term is in two parts of its formula.
        key = line.key
        while column in by_key.setdefault(key, {}):
            key = key, "again"
        by_key[key][column] = line

    rows = []
    for own in by_key.values():
        line = _spokesman(list(own.values()), rename)
        rows.append(SharedRow(line.label(rename), line.heading(rename), line.group, own, line.change))
    counts = Counter((row.group, row.label) for row in rows)
    # Levels that are measured from different bases would read as one series wherever the headings are lost.
    headings = Counter((group, factor) for group, factor, _ in {_measure(row, rename) for row in rows if row.heading})
    rows = [
        _told_apart(row, rename) if counts[row.group, row.label] > 1 or headings[_measure(row, rename)[:2]] > 1 else row
        for row in rows
    ]
    return _joined_by_name(rows, rename)


def _joined_by_name(rows: list[SharedRow[Column]], rename: Rename) -> list[SharedRow[Column]]:
    """Give one row to variables of different results that ``rename`` says are the same."""
    joined: dict[Hashable, SharedRow[Column]] = {}
    for number, row in enumerate(rows):
        line = _spokesman(list(row.lines.values()), rename)
        name = row.group, row.heading, row.label
        first = joined.get(name)
        if first is None:
            joined[name] = row
        elif line.label({}) == _spokesman(list(first.lines.values()), rename).label({}):
            joined[number] = row
        elif first.lines.keys() & row.lines.keys():
            raise LogitChoiceError(f"rename gives two estimates of one result the one name {row.label!r}.")
        else:
            joined[name] = replace(first, lines={**first.lines, **row.lines})
    return list(joined.values())
