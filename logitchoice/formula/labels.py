"""The levels of a column: merging those of several partitions, and refusing those that look like mistakes."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import pandas as pd

from logitchoice.exceptions import DataError, listing
from logitchoice.formula.columns import Column, plain_label

_NUMBER_AS_TEXT = r"\s*[-+−(]?\s*[$€£¥]?\s*[-+−]?(\d[\d.,'’ \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£)]?\s*"
_PLACEHOLDER = r"(?i)[-.?*–—]*|#?n/?a|n\.a\.|nan|null|missing|#\w+/?\w*[!?]"
_DATE_AS_TEXT = r"\s*(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4})([ T]\d\d?:\d\d.*)?\s*"


class Levels(NamedTuple):
    """What one partition knows of a column's levels."""

    present: list[Hashable]
    declared: pd.Index | None  # the categories of a Categorical, in their order


def merge_levels(found: Iterable[Levels]) -> list[Hashable]:
    """One list of levels from those of each partition: in their declared order if they share one, or else sorted."""
    found = [levels for levels in found if levels.present]
    if not found:
        return []
    if len(found) == 1:
        return found[0].present
    seen = {level for levels in found for level in levels.present}
    declared = found[0].declared
    if declared is not None and all(declared.equals(levels.declared) for levels in found):
        return [level for level in declared.tolist() if level in seen]
    return sorted(seen, key=lambda level: (isinstance(level, str), level))


def local_levels(column: Column) -> Levels:
    declared = column.labels if column.kind in ("category", "ordered") else None
    return Levels(column.levels(), declared)


def refuse_near_twins(labels: Iterable[Hashable], what: str, fold: Callable[[str], str] = str.casefold) -> None:
    """Refuse labels that are probably one label, typed in two ways."""
    spellings: dict[str, list[Hashable]] = {}
    for label in labels:
        text = unicodedata.normalize("NFKC", str(plain_label(label)))
        spellings.setdefault(fold(text.strip()), []).append(label)
    twins = [label for group in spellings.values() if len(group) > 1 for label in group]
    if twins:
        raise DataError(
            f"{what} has labels that differ only in letter case, outer spaces, encoding or type: {listing(twins, 8)}. "
            "If they are the same, clean them (.astype(str).str.strip().str.lower()); if not, rename them."
        )


def refuse_disguised_numbers(code: str, kind: str, levels: list[Hashable]) -> None:
    """Refuse to make dummies, unasked, of what is probably a quantity."""
    text = pd.Series([str(level) for level in levels], dtype=object)
    if kind == "time" or (kind == "text" and text.str.fullmatch(_DATE_AS_TEXT).mean() > 0.5):
        raise DataError(
            f"{code} holds dates or times ({listing(levels, 2)}). Convert it to a number, such as days since a start, "
            f"or write C({code}) for one dummy per value."
        )
    if kind != "text":
        return
    numeric = text.str.fullmatch(_NUMBER_AS_TEXT)
    # One code among words, such as "3" in a list of brands, is a label; numbers with a few "n/a" are not.
    placeholders = text.str.strip().str.fullmatch(_PLACEHOLDER)
    if numeric.any() and (numeric[~placeholders].mean() > 0.75 or (numeric.sum() > 20)):
        examples = listing(text[numeric], 3)
        if not numeric.all():
            examples += f", beside {listing(text[~numeric], 3)}"
        raise DataError(
            f"{code} holds numbers stored as text ({examples}). Convert it with "
            f"pd.to_numeric, or read the file with the right decimal=, thousands= and na_values=; or write C({code}) "
            "if these are categories."
        )
