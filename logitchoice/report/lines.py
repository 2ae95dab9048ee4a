"""One estimate and what it is of; and one result, as the estimates that tables and plots are made from."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

from logitchoice.report.pieces import Piece, Rename, renamed_level, renamed_words


@dataclass(frozen=True, eq=False)
class Line:
    """One estimate.

    Attributes
    ----------
    pieces
        Its variables, with their levels and bases.
    pair
        For a correlation, the two coefficients.
    column, alternative
        The two halves of a name such as ``income:bus``. Most lines have no alternative.
    changed
        In the effect of an attribute, the alternative whose attribute it is.
    segment
        Its latent class.
    cell
        The group of ``by`` and the setting of ``at`` that it is for, as pairs of a column and a value.
    group
        The heading that it goes under. Estimates on different scales never share a row.
    change
        What was changed to get it, such as "male vs female" or "one more unit".
    step
        That change again, where it is not the one that a coefficient of these pieces measures.
    """

    name: str
    estimate: float = math.nan
    error: float = math.nan
    z: float = math.nan
    p: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    _: KW_ONLY
    pieces: tuple[Piece, ...] = ()
    pair: tuple["Line", ...] = ()
    column: str | None = None
    alternative: str | None = None
    changed: str | None = None
    segment: str | None = None
    cell: tuple[tuple[str, str], ...] = ()
    term: str | None = None
    group: str = ""
    prefix: str = ""  # such as "sd.", before the column
    change: str = ""
    step: str = ""
    is_constant: bool = False
    is_spread: bool = False  # of a random coefficient
    in_logs: bool = False  # whether it is the mean of a coefficient's logarithm
    on_request: bool = False  # shown only if ``keep`` names it

    def with_figures(self, figures: Sequence[float]) -> "Line":
        estimate, error, z, p, lower, upper = figures
        return replace(self, estimate=estimate, error=error, z=z, p=p, lower=lower, upper=upper)

    # Its identity. The order of an interaction's factors does not matter.

    @cached_property
    def subject(self) -> Hashable:
        """What it is an estimate of, in whichever alternative and cell."""
        parts: Sequence[Piece | Line] = (*self.pieces, *self.pair)
        return self.group, self.prefix, frozenset(each.key for each in parts), self.step

    @cached_property
    def key(self) -> Hashable:
        """Lines of different results share a row if they have the same."""
        return self.subject, self.alternative, self.changed, self.segment, frozenset(self.cell)

    @property
    def family(self) -> Hashable:
        """What it shares with the other levels of its term."""
        return self.group, self.prefix, frozenset(piece.family for piece in self.pieces)

    # Its names.

    @property
    def names(self) -> list[str]:
        """Those by which ``keep`` finds it."""
        term = ":".join(piece.variable for piece in self.pieces)
        spellings = self.pieces[0].spellings if len(self.pieces) == 1 else []
        found = (self.name, self.column, self.term, term, term and self.prefix + term, *spellings, self.label({}))
        return [name for name in found if name]

    @property
    def rename_keys(self) -> list[str]:
        """The keys of ``rename`` that it heeds."""
        of_pieces = [key for piece in self.pieces for key in piece.rename_keys]
        of_cell = [name for name, _ in self.cell]
        found = (self.name, self.column, self.alternative, self.changed, self.segment, *of_pieces, *of_cell)
        return [name for name in found if name]

    @property
    def levels(self) -> list[str]:
        """Its levels, their bases and the values of its cell."""
        of_pieces = [level for piece in self.pieces for level in (piece.level, piece.base) if level]
        return [*of_pieces, *(value for _, value in self.cell)]

    def is_named_in(self, rename: Rename) -> bool:
        """Whether it has a new name of its own, as opposed to one made of its variables'."""
        of_variable = {piece.variable for piece in self.pieces}
        return any(name in rename and name not in of_variable for name in (self.name, self.column))

    def cell_label(self, rename: Rename) -> str:
        return ", ".join(f"{rename.get(name, name)} = {renamed_level(value, rename)}" for name, value in self.cell)

    def stem(self, rename: Rename) -> str:
        """Its variables and levels."""
        if self.column and self.is_named_in(rename) and self.column in rename:
            return rename[self.column]
        if self.pair:
            return ", ".join(line.label(rename) for line in self.pair)
        return " × ".join(piece.label(rename) for piece in self.pieces)

    @property
    def has_level(self) -> bool:
        return any(piece.level is not None for piece in self.pieces)

    def remark(self, rename: Rename) -> str:
        """Its `change`, unless its label and heading say as much."""
        if not self.has_level:
            return renamed_words(self.change, rename) if " vs " in self.change else self.change
        is_hidden = self.is_named_in(rename) or any(piece.own_name(rename) for piece in self.pieces)
        return self.change if is_hidden else ""

    def label(self, rename: Rename, more: Sequence[str] = ()) -> str:
        """Such as ``educ: college``. `heading` names the base. ``more`` joins any details in brackets."""
        details = [self.remark(rename), *more]
        if self.name in rename and self.is_named_in(rename):
            return _with_details(rename[self.name], details)
        prefix = self.prefix
        if self.segment:
            prefix = prefix.replace(self.segment, rename.get(self.segment, self.segment))
        text = prefix + self.stem(rename)
        alternative = self.alternative and rename.get(self.alternative, self.alternative)
        if self.changed:
            of_changed = rename.get(self.changed, self.changed)
            text = f"{text} of {of_changed}" if text else f"Change in {of_changed}"
            text += f", on {alternative}" if alternative else ""
        elif alternative and self.has_level:
            details.insert(0, alternative)
        elif alternative:
            text = f"{text}:{alternative}" if text else alternative
            details[0] = details[0].removeprefix(f"{alternative} " * self.is_constant)  # as in "vs car"
        details.append(self.cell_label(rename))
        return _with_details(text, details)

    def heading(self, rename: Rename) -> str:
        """Such as ``educ (base: school)``. Empty for a quantity, and for an interaction, whose bases go in a note."""
        return self.pieces[0].heading(rename) if len(self.pieces) == 1 else ""

    def bases(self, rename: Rename) -> dict[str, str]:
        """What each of its factors is measured from."""
        return {piece.title(rename): base for piece in self.pieces if (base := piece.base_label(rename))}


def _with_details(text: str, details: Sequence[str]) -> str:
    listed = ", ".join(filter(None, details))
    return f"{text} ({listed})" if text and listed else text or listed


@dataclass(frozen=True)
class Entry:
    """One result: a column of a table, or a series of a plot."""

    source: Any
    lines: Sequence[Line]
    facts: Mapping[str, str] = field(default_factory=dict)  # for the footer
    alternatives: Sequence[str] = ()
    converged: bool = True
    is_fit: bool = True
    null: float = 0.0  # the value that means no effect
    notes: Sequence[str] = ()  # whole sentences, for the footer
    counts: Mapping[str, float | None] = field(default_factory=dict)  # nobs and n_units of the fit behind a quantity
    shares: Mapping[str, float] = field(default_factory=dict)  # of its latent classes
    df: float = math.inf  # of its tests

    @property
    def is_tested(self) -> bool:
        """Whether it has any p-value or interval. A regularised fit has none."""
        return not all(math.isnan(line.p) and math.isnan(line.lower) for line in self.lines)
