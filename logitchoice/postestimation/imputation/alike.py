"""Whether quantities from several fits are one quantity, and where each of its estimates lies in each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.estimation.solution import Estimator
from logitchoice.exceptions import LogitChoiceError, listing, shown
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.origin import Origin
from logitchoice.report.meanings import HELD_AT

# Each of these has estimates that are near normal, with a covariance that says how far they spread.
_POOLED_ESTIMATORS = (Estimator.MAXIMUM_LIKELIHOOD, Estimator.FIRTH, Estimator.BERKSON)


def _require_same(what: str, first: object, other: object, number: int) -> None:
    """``number`` counts the fits from one."""
    if first == other:
        return
    if isinstance(first, frozenset) and isinstance(other, frozenset):
        sides = {"the first": first - other, f"number {number}": other - first}
        found = "; ".join(f"only {fit} has {listing(sorted(own, key=str))}" for fit, own in sides.items() if own)
    else:
        found = f"{shown(first)} in the first, and {shown(other)} in number {number}"
    raise LogitChoiceError(f"The fits have different {what}: {found}. Pool the same analysis of each imputed data set.")


def require_one_model(origins: Sequence[Origin]) -> None:
    """Refuse fits that are not valid, or not of one model."""
    for number, origin in enumerate(origins, 1):
        if origin.estimator not in _POOLED_ESTIMATORS:
            raise LogitChoiceError(
                f"Fit number {number} is regularised ({origin.estimator.value}), and Rubin's rules need standard "
                "errors that allow for the selection. Refit the chosen terms with fit()."
            )
        if not origin.converged:
            raise LogitChoiceError(
                f"Fit number {number} did not converge, so its estimates are not valid. Refit it before pooling."
            )
        for what, own in origin.specification.items():
            _require_same(what, origins[0].specification[what], own, number)


def _positions(what: str, wanted: pd.Index, labels: pd.Index, number: int) -> Array:
    if labels.equals(wanted):
        return np.arange(len(labels))
    _require_same(what, frozenset(wanted), frozenset(labels), number)
    if not (labels.is_unique and wanted.is_unique):
        raise LogitChoiceError(f"Fit number {number} has other {what} than the first, some with the same label.")
    return labels.get_indexer(wanted)


def _class_order(first: Derived, other: Derived, number: int) -> Array | slice:
    """The columns of a table by class, in the order of the first fit's classes."""
    assert first.origin and other.origin
    if first.origin.classes is None or other.origin.classes is None:
        return slice(None)
    order = other.origin.classes.order_as(first.origin.classes)
    if (order == np.arange(len(order))).all():
        return slice(None)
    if other.columns is not None and other.columns.name == "class" and len(other.columns) == len(order):
        return order
    raise LogitChoiceError(
        f"The latent classes of fit number {number} are numbered otherwise than the first's, so this quantity may not "
        "mean the same in both. Pool the fits themselves, which matches their classes; the result has odds_ratios()."
    )


def matched(first: Derived, other: Derived, number: int) -> Array:
    """The position in ``other.values`` of each of the first's."""
    _require_same("quantities", first.title, other.title, number)
    # The notes say what a quantity is, but for the one that explains blanks.
    has_blanks = np.isnan(first.values).any() or np.isnan(other.values).any()
    notes = frozenset(first.notes), frozenset(other.notes)
    if not (has_blanks and (notes[0] <= notes[1] or notes[1] <= notes[0])):
        _require_same("quantities", *notes, number)
    _require_same("values of at", first.facts.get(HELD_AT, "none"), other.facts.get(HELD_AT, "none"), number)
    _require_same("null values", first.null, other.null, number)
    _require_same("layouts", first.estimate.ndim, other.estimate.ndim, number)
    places: Array = np.arange(len(other.values)).reshape(len(other.rows), -1)
    places = places[_positions("rows", first.rows, other.rows, number)]
    if first.columns is not None and other.columns is not None:
        places = places[:, _positions("columns", first.columns, other.columns, number)]
    places = places[:, _class_order(first, other, number)].reshape(-1)

    for position, place in enumerate(places.tolist() if first.changes or other.changes else []):
        ours = first.changes[position] if first.changes else ""
        theirs = other.changes[place] if other.changes else ""
        _require_same("contrasts", ours or "a slope", theirs or "a slope", number)
    return places
