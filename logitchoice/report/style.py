"""How an estimate, and what goes beneath it, are written in a comparison."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from logitchoice.exceptions import LogitChoiceError, require_count, require_option
from logitchoice.report import numbers
from logitchoice.report.lines import Entry, Line
from logitchoice.report.tables import Cell

_DEFAULT_STARS = (0.1, 0.05, 0.01)
_BELOW = {
    "se": "Standard errors in parentheses.",
    "z": "{statistic}-values in parentheses.",
    "p": "p-values in parentheses.",
    "ci": "95% confidence intervals in brackets.",
    None: "",
}


def _thresholds(stars: bool | Sequence[float] | None) -> Sequence[float]:
    if stars is True:
        return _DEFAULT_STARS
    if stars is False or stars is None:
        return ()
    if np.ndim(stars) != 1 or not all(isinstance(level, float) and 0 < level < 1 for level in stars):
        raise LogitChoiceError("stars must be True, False, or significance levels such as (0.05, 0.01, 0.001).")
    return sorted(stars, reverse=True)


@dataclass(frozen=True)
class Style:
    thresholds: Sequence[float]
    digits: int | None
    below: str | None
    statistic: str

    @classmethod
    def of(
        cls, entries: Collection[Entry], stars: bool | Sequence[float], digits: int | None, below: str | None
    ) -> "Style":
        require_option("below", below, _BELOW)
        thresholds = _thresholds(stars)
        if not any(entry.is_tested for entry in entries):
            below = below if below == "se" else None
        if all(math.isnan(line.p) for entry in entries for line in entry.lines):
            thresholds = ()
        statistic = "- or ".join(sorted({numbers.statistic_name(entry.df) for entry in entries}))
        return cls(thresholds, None if digits is None else require_count("digits", digits, 0), below, statistic)

    def _rounded(self, value: float) -> str:
        return numbers.decimals(value, 3) if self.digits is None else numbers.statistic(value, self.digits)

    def estimate(self, line: Line | None) -> Cell:
        if line is None:
            return Cell()
        stars = "*" * sum(line.p < level for level in self.thresholds)
        return Cell(self._rounded(line.estimate), number=True, stars=stars)

    def beneath(self, line: Line | None) -> Cell:
        if line is None or math.isnan(line.error):
            return Cell()
        if line.error == 0:
            return Cell("(fixed)")
        if math.isnan({"ci": line.lower, "z": line.z, "p": line.p}.get(self.below or "", line.error)):
            return Cell()
        if self.below == "ci":
            return Cell(f"[{self._rounded(line.lower)}, {self._rounded(line.upper)}]", number=True)
        if self.below == "z":
            text = numbers.statistic(line.z, 2 if self.digits is None else self.digits)
        elif self.below == "p":
            text = numbers.p_value(line.p, self.digits or 3)  # With no places at all, it would say nothing.
        else:
            text = self._rounded(line.error)
        return Cell(f"({text})", number=True)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.below:
            notes.append(_BELOW[self.below].format(statistic=self.statistic))
        if self.thresholds:
            levels = map(np.format_float_positional, self.thresholds)
            notes.append(", ".join(f"{'*' * count} p<{level}" for count, level in enumerate(levels, 1)) + ".")
        return notes
