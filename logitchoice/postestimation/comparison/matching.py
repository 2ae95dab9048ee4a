"""Whether two models are of the same choices: slot by slot where both have rows, and otherwise by fingerprints."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.data.fingerprint import Slots, hashed, label_hashes, label_text, utility_columns
from logitchoice.likelihoods.null import chosen_totals


def _pairings(full: Dataset, restricted: Dataset) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Both models' pairings, if they can be compared. Files from 0.1 have none."""
    ours, theirs = (data.fingerprint.get("pairings") for data in (full, restricted))
    return (ours, theirs) if ours and theirs and ours["labels"] == theirs["labels"] else None


def columns_in_common(full: Dataset, restricted: Dataset) -> set[str]:
    """The restricted model's columns that the full one has too: by their fingerprints, or else by name."""
    if (pairings := _pairings(full, restricted)) is None:
        return set(map(str, utility_columns(full.design))) & set(map(str, utility_columns(restricted.design)))
    ours, theirs = (pairing["columns"] for pairing in pairings)
    return {name for name, value in theirs.items() if value in ours.values()}


def has_many_values(data: Dataset, name: Any) -> bool:
    """Whether a column is known to have more than two values. Older files do not say."""
    return str(name) in data.fingerprint.get("pairings", {}).get("many_valued", ())


def labels_agree(full: Dataset, restricted: Dataset) -> bool:
    ours, theirs = (set(map(label_text, data.design.alternatives)) for data in (full, restricted))
    return ours == theirs


def fingerprints_agree(full: Dataset, restricted: Dataset) -> bool:
    ours, theirs = full.fingerprint, restricted.fingerprint
    if any(ours[key] != theirs[key] for key in ours.keys() & theirs.keys() - {"pairings"}):
        return False
    if (pairings := _pairings(full, restricted)) is None:
        return True
    ours, theirs = pairings
    if ours["sets"] != theirs["sets"]:
        return False
    strangers = theirs["columns"].keys() - columns_in_common(full, restricted)
    if ours["labels"] is None or full.design.roles.case != restricted.design.roles.case:
        # Ids cannot say what was chosen, so the columns must. Those of arrays are named by position only.
        return None in (full.design.formula, restricted.design.formula) or not strangers & ours["columns"].keys()
    if ours["cases"] == theirs["cases"]:
        return True
    # The rows may have been put in another order and numbered afresh.
    return not strangers if theirs["columns"] else full.design.outcome_name == restricted.design.outcome_name


# Matching rows.


def _alternative_keys(data: Dataset, other: Dataset) -> Array:
    """A key for each alternative that is the same in both models: from its label, or else its rank in popularity."""
    ours, theirs = (label_hashes(each.design.alternatives) for each in (data, other))
    if set(ours) == set(theirs):
        return ours
    return np.argsort(np.argsort(chosen_totals(data.blocks), kind="stable")).astype(np.uint64)


def _orders(slots: Slots, labels: Array, shared: Sequence[Any], labelled: bool) -> Iterator[tuple[Array, bool]]:
    """Ways to put the slots in order, and whether each goes by the cases' contents, and not by who they are."""
    within = [(labels, False)]
    if not labelled:
        contents = hashed(slots.outcome, *(slots.values(name)[slots.row] for name in shared))
        within = [(slots.row, False), (contents, True)]
    by_position = partial(np.arange, len(slots.sample.first))
    by_contents = partial(slots.case_hashes, shared, labels)
    for keys_of in (slots.ids, by_position, by_contents):
        keys = keys_of()[slots.case]
        for slot_keys, by_slot_contents in within:
            yield np.lexsort((slot_keys, slots.case, keys)), by_slot_contents or keys_of is by_contents


def matchings(full: Dataset, restricted: Dataset) -> Iterator[tuple[Array, bool]]:
    """Each way found to pair the slots so that cases, choices and weights agree.

    Gives, for each slot of the full model, its place among the restricted one's; and whether the pairing is a guess
    from the cases' contents, which choices that were merely shuffled can satisfy too.
    """
    ours, theirs = Slots(full.sample), Slots(restricted.sample)
    if len(ours.case) != len(theirs.case):
        return
    labelled = full.is_labelled and restricted.is_labelled
    our_labels = their_labels = np.zeros_like(ours.outcome)
    if labelled:
        our_labels = _alternative_keys(full, restricted)[ours.alternative]
        their_labels = _alternative_keys(restricted, full)[theirs.alternative]
    our_names = {value: name for name, value in ours.column_hashes(utility_columns(full.design), our_labels).items()}
    their_names = {
        value: name for name, value in theirs.column_hashes(utility_columns(restricted.design), their_labels).items()
    }
    shared = sorted(our_names.keys() & their_names.keys())
    may_guess = bool(shared) or full.design.outcome_name == restricted.design.outcome_name
    our_orders = _orders(ours, our_labels, [our_names[value] for value in shared], labelled)
    their_orders = _orders(theirs, their_labels, [their_names[value] for value in shared], labelled)
    for (mine, guessed), (yours, _) in zip(our_orders, their_orders, strict=True):
        same_sizes = np.array_equal(np.diff(ours.case[mine]) == 0, np.diff(theirs.case[yours]) == 0)
        same_choices = np.array_equal(ours.outcome[mine], theirs.outcome[yours])
        same_labels = np.array_equal(our_labels[mine], their_labels[yours])
        if same_sizes and same_labels and same_choices and (may_guess or not guessed):
            yield yours[np.argsort(mine)], guessed
