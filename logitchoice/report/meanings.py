"""The notes that say what a table's numbers mean."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from logitchoice.report.lines import Entry, Line
from logitchoice.report.pieces import MEAN, Rename, renamed_sentence, renamed_words
from logitchoice.report.statistics import footer

HELD_AT = "Held at"  # the columns that were set for everyone
SET_IN_TURN = "Set to each value in turn, for the same cases"
OBSERVED = "Groups as observed"
OF_COLUMNS = ("Event", "Ranges", HELD_AT, SET_IN_TURN, OBSERVED)  # the facts that are written in the names of the data


def _bases(lines: Iterable[Line], rename: Rename) -> list[str]:
    return list(dict.fromkeys(f"{name} = {base}" for line in lines for name, base in line.bases(rename).items()))


def _directions(lines: Iterable[Line], rename: Rename) -> list[str]:
    levels: dict[tuple[str, str], dict[str, None]] = {}
    for line in lines:
        (piece,) = line.pieces
        level = piece.level_label(rename)
        levels.setdefault((piece.title(rename), piece.base_label(rename)), {})[level] = None
    return [
        f"{name}: {next(iter(own)) if len(own) == 1 else 'each level'} vs {base}"
        for (name, base), own in levels.items()
    ]


def level_facts(lines: Sequence[Line], rename: Rename, stated: Iterable[str] = ()) -> dict[str, str]:
    """The bases of coefficients, and the directions of contrasts. Bases that are ``stated`` need no direction."""
    known = set(stated)
    contrasts = [line for line in lines if line.change and line.has_level and set(_bases([line], rename)) - known]
    bases = _bases((line for line in lines if not line.change), rename)
    centred = [base.removesuffix(f" = {MEAN}") for base in bases if base.endswith(MEAN)]
    facts = {
        "Base levels": [base for base in bases if not base.endswith(MEAN)],
        "Measured from the mean of their levels": centred,
        "Contrasts": _directions(contrasts, rename),
    }
    return {title: "; ".join(parts) for title, parts in facts.items() if parts}


def _renamed_facts(entry: Entry, rename: Rename) -> dict[str, str]:
    facts = {title: fact for title, fact in entry.facts.items() if title not in ("Shown", "Tested against")}
    if base := facts.get("Base alternative"):
        facts["Base alternative"] = rename.get(base, base)
    return facts | {title: renamed_words(facts[title], rename) for title in OF_COLUMNS if title in facts}


def _what_is_shown(entries: Mapping[str, Entry]) -> list[str]:
    """A sentence for each kind of derived quantity."""
    owners: dict[str, list[str]] = {}
    for name, entry in entries.items():
        if shown := entry.facts.get("Shown"):
            null = entry.facts.get("Tested against")
            owners.setdefault(f"{shown}, tested against {null}" if null else shown, []).append(name)
    return [
        f"Shown: {shown}." if len(names) == len(entries) else f"Under {' and '.join(names)}: {shown}."
        for shown, names in owners.items()
    ]


def _sentences(entries: Mapping[str, Entry]) -> list[str]:
    """Each entry's own notes, led by its name unless all of them agree."""
    owners: dict[str, list[str]] = {}
    for name, entry in entries.items():
        for note in entry.notes:
            owners.setdefault(note, []).append(name)
    return [note if len(names) == len(entries) else f"{', '.join(names)}: {note}" for note, names in owners.items()]


def notes_of(entries: Mapping[str, Entry], unsaid: Mapping[str, Sequence[Line]], rename: Rename) -> list[str]:
    """For entries with the lines that are shown. ``unsaid`` has those of each whose row does not state their change."""
    lines = [line for entry in entries.values() for line in entry.lines]
    stated = _bases((line for line in lines if not line.change), rename)
    notes = [f"{title}: {fact}." for title, fact in level_facts(lines, rename, stated).items()]
    described = {}
    for name, entry in entries.items():
        facts = _renamed_facts(entry, rename)
        if changes := dict.fromkeys(f"{line.stem(rename)} ({line.remark(rename)})" for line in unsaid[name]):
            facts["Changes"] = ", ".join(changes)
        described[name] = replace(entry, facts=facts)
    if any(line.changed for line in lines):
        notes.append("A row first names the alternative whose attribute changes; the other is the one that responds.")
    shown, sentences = (
        [renamed_sentence(text, rename) for text in texts] for texts in (_what_is_shown(entries), _sentences(entries))
    )
    return [*shown, *notes, *footer(described), *sentences]
