"""What each estimate of a derived quantity is of, from the names of its index's levels and from what was changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from logitchoice.postestimation.origin import Origin
from logitchoice.report.lines import Line
from logitchoice.report.pieces import EFFECTS, MEAN, Codings, Piece, level_text, value_text

# The part that a level of an index plays, by its name. Any other is a column of ``by`` or ``at``.
_ROLES = {
    "variable": "variable",
    "attribute": "variable",
    "level": "level",
    "alternative": "alternative",
    "share of": "alternative",
    "changed": "changed",
    "class": "segment",
}
_CONSTANTS = ("Intercept", "const")
_WHOLE_CASE = "all"  # what is "changed" by a trait of the chooser


def roles_of(rows: pd.Index, columns: pd.Index | None, n_by: int) -> list[str]:
    """For each level of the rows, and then of the columns, one of `_ROLES`' values, "name" or "cell"."""
    names: list[Any] = [*rows.names, *([] if columns is None else columns.names)]
    roles: list[str] = []
    # The groups come first, and their columns may have any name; so each part goes to the last that claims it.
    for place, name in reversed(list(enumerate(names))):
        role = _ROLES.get(name, "cell")
        if name is None:
            role = "name" if place < rows.nlevels else "alternative"
        is_misplaced = (
            place < n_by
            or (role == "segment" and place < len(names) - 1)
            or (role == "level" and names[place - 1 : place] != ["attribute"])
            or (role != "name" and (role in roles or "cell" in roles))
        )
        roles.insert(0, "cell" if is_misplaced else role)
    # Beside a variable, a level without a name is that of the cases.
    return ["cell" if role == "name" and "variable" in roles else role for role in roles]


def _codings(origin: Origin | None) -> Codings:
    """For labels that are the names of parameters."""
    specification: Any = origin.specification if origin else {}
    levels: dict[str, list[str]] = {}
    for text in specification.get("base levels", ()):
        code, _, level = text.partition(" = ")
        levels.setdefault(code, []).append(level)
    names = specification.get("parameters", ())
    columns = [name[name.find(code) :] for name in names for code in levels if code in name]
    return Codings(levels, columns)


def _moved(label: str, change: str) -> tuple[Piece, str, str]:
    """The piece that a move is of, its change, and whatever follows it in the label."""
    if not change and label.count(" vs ") > 1:  # There is no telling where one level ends.
        return Piece(label), "", ""
    if not change and " vs " in label and label.endswith("]"):  # one of all the pairs of levels
        label, _, change = label[:-1].partition("[")
        level, _, base = change.partition(" vs ")
        return Piece(label, level, base), change, ""
    sides = change.split(" vs ")
    for cut in range(1, len(sides)):
        level, base = " vs ".join(sides[:cut]), " vs ".join(sides[cut:])
        variable, found, rest = label.partition(f"[{level}]")
        if found:
            return Piece(variable, level, base), change, rest
    variable, colon, alternative = label.partition(":")
    # A slope, a dummy, a step, or an alternative's constant.
    if len(sides) != 2 or change == "1 vs 0" or sides[1] == variable or variable in _CONSTANTS:
        return Piece(variable), change, colon + alternative
    return Piece(variable, sides[0], sides[1], levels=frozenset(sides)), change, colon + alternative


def _of_move(line: Line, label: str, change: str, may_have_alternative: bool) -> Line:
    piece, change, rest = _moved(label, change)
    if rest and may_have_alternative:
        line = replace(line, alternative=rest[1:])
        label = label.removesuffix(rest)
    elif rest:
        piece = replace(piece, variable=piece.variable + rest)
    name = piece.variable
    is_step = change.endswith(f" vs {name}") and piece.level is None and change != f"{name} + 1 vs {name}"
    step = change if is_step else ""
    return replace(line, pieces=(piece,), column=label, change=change, step=step, is_constant=name in _CONSTANTS)


def _levels(labels: pd.Index, roles: Sequence[str]) -> dict[str, frozenset[str]]:
    """Those of each attribute, in a table of part-worths."""
    if "level" not in roles:
        return {}
    attributes, levels = (labels.get_level_values(roles.index(role)) for role in ("variable", "level"))
    return {name: frozenset(levels[attributes == name]) for name in attributes.unique()}


def _worth(attribute: str, level: str, change: str, levels: Mapping[str, frozenset[str]]) -> Piece:
    """A part-worth is what a coefficient is under dummies, or if it is centred, under effects coding."""
    base = change.removeprefix(f"{level} vs ")
    if base == MEAN:
        return Piece(attribute, level, scheme=EFFECTS, levels=levels[attribute])
    return Piece(attribute, level, base, levels=levels[attribute])


def labelled_lines(
    labels: pd.Index, roles: Sequence[str], changes: Sequence[str], variable: str, origin: Origin | None
) -> list[Line]:
    """One for each label, without its figures. ``variable`` is the one that was moved, if no label says."""
    codings = _codings(origin if "name" in roles else None)
    # A fit on arrays has effects of its columns, whose names may be patsy's.
    columns = list(map(str, labels.unique(roles.index("variable")))) if "variable" in roles else []
    precoded = Codings({}, columns)
    titles = ["case" if name is None else str(name) for name in labels.names]
    levels = _levels(labels, roles)
    lines = []
    for label, change in zip(labels, changes, strict=True):
        parts = label if isinstance(labels, pd.MultiIndex) else (label,)
        texts = [level_text(part) for part in parts]
        found = dict(zip(roles, texts, strict=True))
        cell = [(titles[place], value_text(parts[place])) for place, role in enumerate(roles) if role == "cell"]
        line = Line(":".join(map(str, parts)), alternative=found.get("alternative"), cell=tuple(cell))
        if found.get("changed", _WHOLE_CASE) != _WHOLE_CASE:
            line = replace(line, changed=found["changed"])
        if segment := found.get("segment"):
            line = replace(line, segment=segment, group=segment, prefix=f"{segment}.")

        if "level" in found:
            line = replace(line, pieces=(_worth(found["variable"], found["level"], change, levels),))
        elif "[T." in found.get("variable", "") and "attribute" not in labels.names and not change.startswith("T."):
            line = replace(line, pieces=precoded.pieces(found["variable"]), column=found["variable"])
        elif "variable" in found:
            line = _of_move(line, found["variable"], change, "attribute" in labels.names)
        elif "name" in found:
            name = ":".join(text for role, text in zip(roles, texts, strict=True) if role == "name")
            pieces = codings.pieces(name)
            is_coded = all(piece.code in codings.levels for piece in pieces)
            line = replace(line, pieces=pieces if is_coded else (Piece(name),), column=name, change=change)
        elif change:  # It is led by the label that the table lacks.
            moved, _, change = change.partition(": ")
            line = _of_move(line, moved, change, may_have_alternative=False)
        elif variable:
            line = _of_move(line, variable, "", may_have_alternative=False)
        lines.append(line)
    return lines


def shown_index(labels: pd.Index, roles: Sequence[str], lines: Sequence[Line]) -> pd.Index:
    """The labels as a summary prints them, with levels as ``educ: college``, and any other change beside them."""
    frame = pd.DataFrame({place: labels.get_level_values(place) for place in range(labels.nlevels)})
    names = list(labels.names)
    for place, role in enumerate(roles):
        if role == "cell":
            frame[place] = list(map(value_text, frame[place]))
    if "level" in roles:
        frame[roles.index("variable")] = [line.stem({}) for line in lines]
        del frame[roles.index("level")], names[roles.index("level")]
    elif "variable" in roles:
        # Whatever has a column of its own is left out of this one.
        bare = (replace(line, cell=(), changed=None, segment=None, prefix="", change="") for line in lines)
        has_column = "alternative" in roles
        frame[roles.index("variable")] = [line.stem({}) if has_column else line.label({}) for line in bare]
    elif roles.count("name") == 1:
        frame[roles.index("name")] = [line.stem({}) if len(roles) > 1 else line.label({}) for line in lines]
    elif any(line.has_level for line in lines):
        frame.insert(0, "variable", [line.stem({}) for line in lines])
        names.insert(0, "variable")
    if any(remarks := [line.remark({}) for line in lines]):
        frame["change"] = remarks
        names.append("change")
    return pd.MultiIndex.from_frame(frame, names=names) if len(names) > 1 else pd.Index(frame[0], name=names[0])
