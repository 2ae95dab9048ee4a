"""Linear equations in named values: reading them, writing them out, and solving them for some of the values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import patsy

from logitchoice._typing import Array, Hypothesis
from logitchoice.exceptions import LogitChoiceError, unknown

_CANCELLATION = 1e-12  # A sum this small beside its terms is their rounding, whatever their units.
_FAIR_PIVOT = 0.1  # as a share of the largest term of its equation


class Equations(NamedTuple):
    """``matrix @ x = values``."""

    matrix: Array
    values: Array


class Contradiction(Exception):
    """The numbers of some equations that cannot all hold."""

    def __init__(self, rows: list[int]) -> None:
        self.rows = rows


def _word_at(text: str, start: int) -> str:
    """The name that begins there: up to an operator that is outside all its brackets."""
    depth = 0
    for end in range(start, len(text)):
        depth += (text[end] in "([") - (text[end] in ")]")
        if depth < 0 or (depth == 0 and text[end] in "=,+-*/"):
            return text[start:end].strip()
    return text[start:].strip()


def _why_unreadable(failure: Exception, names: Sequence[str]) -> str:
    if not isinstance(failure, patsy.PatsyError):
        return "Give equations in the parameters' names, such as 'a = 2 * b', or a matrix R, or (R, q)."
    if failure.origin is not None:
        # patsy reads a known name off the front of a longer one, and stumbles on the rest.
        text = failure.origin.code
        front = re.split(r"[\s=,+*/(-]", text[: failure.origin.start])[-1]
        word = _word_at(text, failure.origin.start - len(front))
        if word not in names and re.search(r"[^\W\d]", word):
            return unknown("name", word, names)
    return f"{failure.message}."


def _require_no_numeric_name(texts: Sequence[str], names: Sequence[str]) -> None:
    """patsy would take the 1 of ``"x = 1"`` for a parameter of that name."""
    words = {word for text in texts for word in re.split(r"[\s=,+*/()-]+", text)}
    for name in names:
        if name in words and re.fullmatch(r"[\d.]+", name):
            raise patsy.PatsyError(f"{name} is a number, and a parameter's name too. Rename it, or give (R, q)")


def _by_label(matrix: object, names: Sequence[str]) -> object:
    """A matrix whose columns are labelled by name, in the order of the names. Those left out are zero."""
    if isinstance(matrix, pd.Series):
        matrix = matrix.to_frame().T
    if not isinstance(matrix, pd.DataFrame) or not any(isinstance(label, str) for label in matrix.columns):
        return matrix
    table = matrix.rename(columns=str)
    if strays := [label for label in table.columns if label not in names]:
        raise patsy.PatsyError(unknown("name", strays[0], names).rstrip("."))
    return table.reindex(columns=names, fill_value=0)


def _for_patsy(given: Hypothesis, names: Sequence[str]) -> object:
    parts = list(given) if isinstance(given, list | tuple) else [given]
    texts = [part for part in parts if isinstance(part, str)]
    if len(texts) == len(parts):
        _require_no_numeric_name(texts, names)
        return texts
    if isinstance(given, tuple) and len(given) == 2:
        matrix = np.atleast_2d(np.asarray(_by_label(given[0], names), float))
        values = np.asarray(given[1], float)
        return matrix, np.full(len(matrix), values) if values.ndim == 0 else values
    return _by_label(given, names)


def read_equations(
    given: Hypothesis, names: Sequence[str], what: str = "hypothesis", error: type[Exception] = LogitChoiceError
) -> Equations:
    """From anything that statsmodels' ``t_test`` accepts. Labels on a matrix count, where there they do not."""
    try:
        with np.errstate(all="ignore"):
            parsed = patsy.DesignInfo(list(names)).linear_constraint(_for_patsy(given, names))
    except Exception as failure:  # patsy passes on whatever NumPy raises.
        raise error(f"Cannot read the {what} {given!r}. {_why_unreadable(failure, names)}") from None
    return Equations(parsed.coefs, parsed.constants[:, 0])


def _side(weights: Array, names: Sequence[str], sign: str = " + ") -> str:
    """A sum of terms whose weights are positive."""
    terms = []
    for position in np.flatnonzero(weights > 0).tolist():
        factor = "" if weights[position] == 1 else f"{weights[position]:.10g} * "
        terms.append(factor + names[position])
    return sign.join(terms)


def written(equations: Equations, names: Sequence[str]) -> list[str]:
    """Each equation as text that `read_equations` takes."""
    texts = []
    for weights, value in zip(*equations, strict=True):
        if not (weights > 0).any():
            weights, value = -weights, -value
        left, right = _side(weights, names), _side(-weights, names)
        if not right:
            right = f"{value + 0:.10g}"
        elif value:
            right += f" {'+' if value > 0 else '-'} {abs(value):.10g}"
        texts.append(f"{left or 0} = {right}")
    return texts


def _clauses(text: str) -> list[str]:
    """The pieces between the commas that are outside all brackets."""
    clauses, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            clauses.append("")
        else:
            clauses[-1] += character
    return [" ".join(clause.split()) for clause in clauses]


def _stated(weights: Array, value: float, names: Sequence[str]) -> str:
    """An equation with all its terms on the left, which is then what a test estimates."""
    added, taken = _side(weights, names), _side(-weights, names, " - ")
    left = f"{added} - {taken}" if added and taken else added or (taken and f"-{taken}")
    return f"{left or 0} = {value + 0:.10g}"


def labels_of(given: Hypothesis, names: Sequence[str]) -> list[str]:
    """A label for each equation of a hypothesis: the user's own words, where each clause is one equation."""
    matrix, values = read_equations(given, names)
    parts = given if isinstance(given, list | tuple) else [given]
    clauses = [clause for part in parts if isinstance(part, str) for clause in _clauses(part)]
    is_plain = all(clause.count("=") <= 1 for clause in clauses) and not any("=" in name for name in names)
    if is_plain and len(clauses) == len(values):
        return [clause if "=" in clause else f"{clause} = 0" for clause in clauses]
    return [_stated(weights, value, names) for weights, value in zip(matrix, values, strict=True)]


def without_rounding(sums: Array, sizes: Array) -> Array:
    """Sums, with an exact zero wherever terms of these total sizes have cancelled."""
    return np.where(np.abs(sums) <= _CANCELLATION * sizes, 0.0, sums)


def _minus(left: Array, right: Array) -> Array:
    return without_rounding(left - right, np.abs(left) + np.abs(right))


def solved(equations: Equations, units: Array | None = None) -> tuple[Array, Equations]:
    """Gauss-Jordan elimination, in which each equation is solved for its last unknown. Repeats are left out.

    Gives those unknowns, and the equations, in which each has a weight of one and appears in no other. Given a
    typical change in each unknown, ``units``, those that weigh little in an equation are passed over.
    """
    count, size = equations.matrix.shape
    # The identity at the end records which of the equations each row was made from.
    rows = np.column_stack([equations.matrix, equations.values, np.eye(count)])
    pivots: dict[int, int] = {}
    for number in range(count):
        unknowns = np.flatnonzero(rows[number, :size])
        if not len(unknowns):
            if rows[number, size]:
                raise Contradiction(np.flatnonzero(rows[number, size + 1 :]).tolist())
            continue
        if units is not None:
            terms = np.abs(rows[number, unknowns]) * units[unknowns]
            unknowns = unknowns[terms >= _FAIR_PIVOT * terms.max()]
        pivot = pivots[number] = unknowns[-1]
        rows[number] /= rows[number, pivot]
        others = np.setdiff1d(np.flatnonzero(rows[:, pivot]), number)
        rows[others] = _minus(rows[others], np.outer(rows[others, pivot], rows[number]))
    kept = rows[list(pivots)]
    return np.array(list(pivots.values()), np.intp), Equations(kept[:, :size], kept[:, size])
