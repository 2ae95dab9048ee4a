"""Any results, ours or statsmodels', as entries; and the lines of them that ``keep`` and ``rename`` name."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeAlias

from logitchoice._typing import Values
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known
from logitchoice.report import foreign
from logitchoice.report.lines import Entry, Line
from logitchoice.report.pieces import UNKNOWN_BASE, column_named_in, level_text

__all__ = ["Entry", "Line", "Result", "Results", "entries_of", "kept_lines", "new_names"]


class OwnResult(Protocol):
    """A fit or a derived quantity of this package."""

    def table_entry(self, alpha: float) -> Entry: ...


class StatsmodelsResult(Protocol):
    """A fit of statsmodels."""

    params: Values
    bse: Values
    pvalues: Values
    model: object


class StatsmodelsMargins(Protocol):
    """What its ``get_margeff`` returns."""

    margeff: Values
    margeff_options: Mapping[str, str]


Result: TypeAlias = OwnResult | StatsmodelsResult | StatsmodelsMargins
Results: TypeAlias = Result | Sequence[Result] | Mapping[Any, Result]


def _entry(name: str, results: Any, alpha: float) -> Entry:
    if hasattr(type(results), "table_entry"):
        return results.table_entry(alpha)
    if hasattr(results, "margeff_options"):
        return foreign.margins_entry(name, results, alpha)
    if all(hasattr(results, attribute) for attribute in ("params", "bse", "pvalues", "model")):
        return foreign.fit_entry(results, alpha)
    if hasattr(results, "fit"):
        raise LogitChoiceError(f"{name} is a model that has not been fitted. Pass what its fit() returns.")
    raise LogitChoiceError(
        f"{name} is a {type(results).__name__}, and not a fit or a derived quantity with standard errors."
    )


def _with_known_bases(entries: dict[str, Entry]) -> dict[str, Entry]:
    """Dummies that were coded beforehand have the base of a formula's factor with the very same dummies."""
    pieces = {piece for entry in entries.values() for line in entry.lines for piece in line.pieces}
    known = {
        replace(piece, base=None, scheme=UNKNOWN_BASE, levels=piece.levels - {piece.base}): piece
        for piece in pieces
        if piece.base is not None
    }
    if not known.keys() & pieces:
        return entries

    def completed(line: Line) -> Line:
        return replace(line, pieces=tuple(known.get(piece, piece) for piece in line.pieces))

    return {name: replace(entry, lines=list(map(completed, entry.lines))) for name, entry in entries.items()}


def entries_of(results: object, alpha: float = 0.05) -> dict[str, Entry]:
    """From a dictionary of results, a list of them, or one."""
    if not isinstance(results, Mapping):
        if not isinstance(results, list | tuple):
            results = [results]
        results = {f"({number})": each for number, each in enumerate(results, 1)}
    if not results:
        raise LogitChoiceError("There is nothing to show: the list of results is empty.")
    return _with_known_bases({str(name): _entry(str(name), each, alpha) for name, each in results.items()})


def new_names(entries: Mapping[str, Entry], rename: Mapping[Any, str] | None, strict: bool = False) -> dict[str, str]:
    """``rename`` as text. If ``strict``, each old name has to be found in some entry."""
    if not isinstance(rename, Mapping | None):
        raise LogitChoiceError(f"rename must be a dictionary such as {{'educ': 'Education'}}, not {rename!r}.")
    names = {level_text(old): str(new) for old, new in (rename or {}).items()}
    lines = [line for entry in entries.values() for line in entry.lines]
    # A number could as well be an outcome, or a level of another factor; and a variable's name is the variable's.
    variables = {column for line in lines for piece in line.pieces for column in piece.columns}
    levels = {level for line in lines for level in line.levels if not re.fullmatch(r"-?[\d.]+", level)} - variables
    if strict:
        known = [key for line in lines for key in line.rename_keys]
        known += [alternative for entry in entries.values() for alternative in entry.alternatives]
        sentences = (text for entry in entries.values() for text in (entry.facts.get("Shown", ""), *entry.notes))
        known += filter(None, map(column_named_in, sentences))
        require_known("name in rename", names, dict.fromkeys([*known, *sorted(levels)]))
    return names | {f"[{old}]": new for old, new in names.items() if old in levels}


def kept_lines(
    entries: Mapping[str, Entry], keep: str | Sequence[str] | None
) -> tuple[dict[str, list[Line]], dict[Line, int]]:
    """Each entry's lines that ``keep`` names, and the rank of each in it."""
    lines = [line for entry in entries.values() for line in entry.lines]
    ranks = {line: 0 for line in lines if not line.on_request} if keep is None else _ranks(lines, keep)
    kept = {name: [line for line in entry.lines if line in ranks] for name, entry in entries.items()}
    return kept, ranks


def _ranks(lines: Sequence[Line], keep: str | Sequence[str]) -> dict[Line, int]:
    """For each line of a row that is named at all, the first place at which it is."""
    rows: dict[str, set[Hashable]] = {}
    wider: dict[str, set[Hashable]] = {}  # for a column that enters only in transforms or interactions, and the like
    for line in lines:
        for name in line.names:
            rows.setdefault(name, set()).add(line.key)
        columns = [column for piece in line.pieces for column in piece.columns]
        for name in filter(None, (*columns, line.alternative, line.segment)):
            wider.setdefault(name, set()).add(line.key)
    rows = wider | rows
    wanted = [level_text(name) for name in one_or_many(keep)]
    require_known("name in keep", wanted, rows)
    places: dict[Hashable, int] = {}
    for place, name in enumerate(wanted):
        places = dict.fromkeys(rows[name], place) | places
    return {line: places[line.key] for line in lines if line.key in places}
