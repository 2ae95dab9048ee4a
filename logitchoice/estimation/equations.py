"""Linear equations in named values: reading them, writing them out, and solving them for some of the values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import patsy

from logitchoice._typing import Array, Hypothesis
from logitchoice.exceptions import LogitChoiceError, unknown

_CANCELLATION = 1e-12  # A sum this small beside its terms is their rounding, whatever their units.


class Equations(NamedTuple):
    """``matrix @ x = values``."""

    matrix: Array
    values: Array


class Contradiction(Exception):
    """The numbers of some equations that cannot all hold."""

    def __init__(self, rows: list[int]) -> None:
        self.rows = rows


def _stray_names(text: str, names: Sequence[str]) -> list[str]:
    pieces = (piece.strip() for piece in re.split(r"[=,+*/]| - ", text))
    return [piece for piece in pieces if re.search(r"[^\W\d]", piece) and piece not in names]


def read_equations(
    given: Hypothesis, names: Sequence[str], what: str = "hypothesis", error: type[Exception] = LogitChoiceError
) -> Equations:
    """From anything that statsmodels' ``t_test`` accepts."""
    try:
        parsed = patsy.DesignInfo(list(names)).linear_constraint(given)
    except Exception as failure:  # patsy passes on whatever NumPy raises.
        reason = f"{getattr(failure, 'message', failure)}."
        if isinstance(given, str) and (strays := _stray_names(given, names)):
            reason = unknown("name", strays[0], names)
        raise error(f"Cannot read the {what} {given!r}. {reason}") from None
    return Equations(parsed.coefs, parsed.constants[:, 0])


def _side(weights: Array, names: Sequence[str]) -> str:
    """A sum of terms whose weights are positive."""
    terms = []
    for position in np.flatnonzero(weights > 0).tolist():
        factor = "" if weights[position] == 1 else f"{weights[position]:.10g} * "
        terms.append(factor + names[position])
    return " + ".join(terms)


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


def without_rounding(sums: Array, sizes: Array) -> Array:
    """Sums, with an exact zero wherever terms of these total sizes have cancelled."""
    return np.where(np.abs(sums) <= _CANCELLATION * sizes, 0.0, sums)


def _minus(left: Array, right: Array) -> Array:
    return without_rounding(left - right, np.abs(left) + np.abs(right))


def solved(equations: Equations) -> tuple[Array, Equations]:
    """Gauss-Jordan elimination, in which each equation is solved for its last unknown. Repeats are left out.

    Gives those unknowns, and the equations, in which each has a weight of one and appears in no other.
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
        pivot = pivots[number] = unknowns[-1]
        rows[number] /= rows[number, pivot]
        others = np.setdiff1d(np.flatnonzero(rows[:, pivot]), number)
        rows[others] = _minus(rows[others], np.outer(rows[others, pivot], rows[number]))
    kept = rows[list(pivots)]
    return np.array(list(pivots.values()), np.intp), Equations(kept[:, :size], kept[:, size])
