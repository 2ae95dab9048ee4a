"""What a figure says of its results besides their rows: on its axes and in its footnote, under the user's names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.naming import parameter_lines
from logitchoice.report.entries import Entry, Line, new_names
from logitchoice.report.meanings import OF_COLUMNS
from logitchoice.report.pieces import (
    Piece,
    Rename,
    level_text,
    renamed_code,
    renamed_level,
    renamed_sentence,
    renamed_words,
)

NOT_CONVERGED = "The fit did NOT converge, so these are not valid."

_ON_THE_AXIS = ("Shown", "Tested against")


def _columns_in(entry: Entry) -> list[str]:
    """Those that only its facts and the names of its cells mention."""
    stated = [entry.facts[fact] for fact in OF_COLUMNS if fact in entry.facts]
    stated += {name for line in entry.lines for name, _ in line.cell}
    return stated


def names_for(
    entries: Mapping[str, Entry], rename: Mapping[Any, str] | None, strict: bool, others: Iterable[Line] = ()
) -> Rename:
    """The new names of the entries' lines, of the columns in their notes, and of any ``others``."""
    columns = [Line(text, pieces=(Piece(text),)) for entry in entries.values() for text in _columns_in(entry)]
    bases = [entry.facts["Base alternative"] for entry in entries.values() if "Base alternative" in entry.facts]
    besides = Entry(None, [*columns, *others], alternatives=bases)
    return new_names({str(number): each for number, each in enumerate([*entries.values(), besides])}, rename, strict)


def names_of_fits(
    fits: Sequence[Fit], rename: Mapping[Any, str] | None, strict: bool, others: Iterable[Line] = ()
) -> Rename:
    """The same for a plot of predictions, which may name anything in the model."""
    entries = {}
    for number, fit in enumerate(fits):
        alternatives = list(map(level_text, fit.design.alternatives))
        entries[str(number)] = Entry(None, parameter_lines(fit), {"Event": fit.design.outcome_name}, alternatives)
    return names_for(entries, rename, strict, others)


def column_label(name: str, names: Rename, alternatives: Iterable[str | None]) -> str:
    """Of a column that ``at`` sets, perhaps for one alternative, as in ``price:A``."""
    for alternative in filter(None, alternatives):
        column = name.removesuffix(f":{alternative}")
        if column != name and name not in names:
            return f"{names.get(column, column)} of {names.get(alternative, alternative)}"
    return names.get(name, name)


def outcome_label(alternative: str, names: Rename) -> str:
    """A bare number would not say what it is."""
    if alternative not in names and re.fullmatch(r"-?[\d.]+", alternative):
        return f"Outcome {alternative}"
    return names.get(alternative, alternative)


def _fact(title: str, text: str, names: Rename) -> str:
    if title in OF_COLUMNS:
        text = re.sub(r"(^|, )(\w+):([^=,]+)", r"\1\2 of \3", text)  # one alternative's value
        text = re.sub(r"'([^']*)'", lambda level: renamed_level(level[1], names), renamed_words(text, names))
    elif title == "Base alternative":
        text = names.get(text, text)
    return f"{title}: {text}."


def _title(entry: Entry, names: Rename) -> tuple[str, str]:
    """What is short enough for an axis, and the rest."""
    shown = renamed_sentence(entry.facts.get("Shown", "estimate"), names)
    quantity, _, rest = shown.partition(", ")
    return quantity[0].upper() + quantity[1:], rest


def quantity_of(entries: Mapping[str, Entry], names: Rename) -> str:
    quantities = {_title(entry, names)[0] for entry in entries.values()}
    return quantities.pop() if len(quantities) == 1 else "Estimate"


def _sentences(entry: Entry, names: Rename, axis: str) -> list[str]:
    quantity, rest = _title(entry, names)
    found = [] if quantity == axis else [f"{quantity}."]
    if rest:
        found.append(f"{rest[0].upper()}{rest[1:]}.")
    found += [renamed_sentence(note, names) for note in entry.notes]
    found += [_fact(title, text, names) for title, text in entry.facts.items() if title not in _ON_THE_AXIS]
    return found if entry.converged else [NOT_CONVERGED, *found]


def notes_of(entries: Mapping[str, Entry], names: Rename) -> list[str]:
    """What holds for all the entries, and then what holds for each alone."""
    axis = quantity_of(entries, names)
    each = {name: _sentences(entry, names, axis) for name, entry in entries.items()}
    shared = [text for text in next(iter(each.values())) if all(text in own for own in each.values())]
    apart = {name: [text for text in own if text not in shared] for name, own in each.items()}
    return shared + [f"{name}: {' '.join(own)}" for name, own in apart.items() if own]


def event_label(fit: Fit, names: Rename) -> str:
    """What a binary model gives the probability of."""
    design = fit.design
    event = level_text(design.alternatives[1])
    outcome = renamed_code(design.outcome[0].code if design.grouped else design.outcome_name, names)
    return outcome if design.grouped else f"{outcome} = {names.get(event, event)}"
