"""Checks of a choice rule that a user wrote. A slip in one would otherwise fit, and might even win a comparison."""

from collections.abc import Mapping

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.exceptions import LogitChoiceError
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.differenced import DifferencedKernel
from logitchoice.pieces.rules import ChoiceRule

_TOLERANCE = 1e-8


def require_rule(rule: object) -> None:
    """Refuse what ``make_rule`` returned, unless it is a rule."""
    if not isinstance(rule, ChoiceRule):
        raise TypeError(f"make_rule must return an instance of a subclass of ChoiceRule, not {rule!r}.")
    if not isinstance(rule.start, Mapping):
        raise TypeError(f"{type(rule).__name__}.start must be a dictionary of names and starting values.")


def _some_sets(block: Block) -> Array:
    """The (J, n) alternatives of a few cases. There are more cases than slots, so that a transpose shows."""
    slots, cases = block.shape
    return np.broadcast_to(block.slot_alts, block.shape)[:, np.arange(slots + 1) % cases]


def _fault(rule: ChoiceRule, alternatives: Array) -> str:
    rng = np.random.default_rng(0)
    utilities = rng.normal(0, 0.5, alternatives.shape)
    start = np.array(list(rule.start.values()), float)
    logs = rule.log_probabilities(utilities.copy(), alternatives, start)
    if np.shape(logs) != utilities.shape:
        return f"must give an array of the utilities' shape, {utilities.shape}, not {np.shape(logs)}"
    totals = np.exp(logs).sum(axis=0)
    if not np.allclose(totals, 1, 0, _TOLERANCE):
        worst = totals[np.abs(totals - 1).argmax()]
        return f"must give logs of probabilities that add up to one down each column, but they add up to {worst:.6g}"
    shifted = rule.log_probabilities(utilities + rng.normal(size=len(totals)), alternatives, start)
    if not np.allclose(np.exp(shifted), np.exp(logs), 0, _TOLERANCE):
        return "must depend only on the differences between a case's utilities"
    return ""


def require_probabilities(rule: ChoiceRule, data: Dataset) -> None:
    """Try a rule's ``log_probabilities``, if that is what it is computed from, on each size of choice set."""
    if not isinstance(rule.kernel(), DifferencedKernel):
        return
    by_size = {len(alternatives): alternatives for alternatives in data.blocks.map(_some_sets)}
    for alternatives in by_size.values():
        if fault := _fault(rule, alternatives):
            raise LogitChoiceError(f"{type(rule).__name__}.log_probabilities {fault}.")
