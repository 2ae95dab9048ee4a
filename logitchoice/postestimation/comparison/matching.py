"""Whether two models are of the same choices: slot by slot where both have rows, and otherwise by fingerprints."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.dataset import Dataset
from logitchoice.data.fingerprint import Slots, hashed, label_hashes, label_text, utility_columns
from logitchoice.likelihoods.null import chosen_totals


def _pairings(full: Dataset, restricted: Dataset) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Both models' pairings, as stored, if they can be compared. Files from 0.1 have none."""
    ours = full.fingerprint.get("pairings")
    theirs = restricted.fingerprint.get("pairings")
    if ours and theirs and ours["labels"] == theirs["labels"]:
        return ours, theirs
    return None


def columns_in_common(full: Dataset, restricted: Dataset) -> set[str]:
    """The restricted model's columns that the full one has too: by their fingerprints, or else by name."""
    pairings = _pairings(full, restricted)
    if pairings is None:
        return set(map(str, utility_columns(full.design))) & set(map(str, utility_columns(restricted.design)))
    ours, theirs = (pairing["columns"] for pairing in pairings)
    return {name for name, value in theirs.items() if value in ours.values()}


def has_many_values(data: Dataset, name: Label) -> bool:
    """Whether a column is known to have more than two values. Older files do not say."""
    return str(name) in data.fingerprint.get("pairings", {}).get("many_valued", ())


def labels_agree(full: Dataset, restricted: Dataset) -> bool:
    """Whether both models have the same alternatives, in whatever order."""
    ours, theirs = (set(map(label_text, data.design.alternatives)) for data in (full, restricted))
    return ours == theirs


def fingerprints_agree(full: Dataset, restricted: Dataset) -> bool:
    """Whether, as far as their fingerprints show, both models are of the same cases and choices."""
    shared_keys = (full.fingerprint.keys() & restricted.fingerprint.keys()) - {"pairings"}
    if any(full.fingerprint[key] != restricted.fingerprint[key] for key in shared_keys):
        return False
    pairings = _pairings(full, restricted)
    if pairings is None:
        return True
    ours, theirs = pairings
    if ours["sets"] != theirs["sets"]:
        return False
    strangers = theirs["columns"].keys() - columns_in_common(full, restricted)
    if ours["labels"] is None or full.design.roles.case != restricted.design.roles.case:
        # Ids cannot say what was chosen, so the columns must. Those of arrays are named by position only.
        if full.design.formula is None or restricted.design.formula is None:
            return True
        return strangers.isdisjoint(ours["columns"])
    if ours["cases"] == theirs["cases"]:
        return True
    # The rows may have been put in another order and numbered afresh.
    if theirs["columns"]:
        return not strangers
    return full.design.outcome_name == restricted.design.outcome_name


# Matching rows.


class Matching(NamedTuple):
    """A way to pair two models' slots."""

    places: Array  # for each slot of the full model, its place among the restricted one's
    guessed: bool  # from the cases' contents, which choices that were merely shuffled can satisfy too


def _alternative_keys(data: Dataset, other: Dataset) -> Array:
    """A key for each alternative that is the same in both models: from its label, or else its rank in popularity."""
    hashes = label_hashes(data.design.alternatives)
    if set(hashes) == set(label_hashes(other.design.alternatives)):
        return hashes
    by_popularity = np.argsort(chosen_totals(data.blocks), kind="stable")
    return np.argsort(by_popularity).astype(np.uint64)


def _orders(slots: Slots, labels: Array, shared: Sequence[Label], labelled: bool) -> Iterator[tuple[Array, bool]]:
    """Ways to put the slots in order, and whether each goes by the cases' contents, and not by who they are."""
    if labelled:
        within = [(labels, False)]
    else:
        contents = hashed(slots.outcome, *(slots.values(name)[slots.row] for name in shared))
        within = [(slots.row, False), (contents, True)]
    by_position = partial(np.arange, len(slots.sample.first))
    by_contents = partial(slots.case_hashes, shared, labels)
    for keys_of in (slots.ids, by_position, by_contents):
        keys = keys_of()[slots.case]
        for slot_keys, by_slot_contents in within:
            yield np.lexsort((slot_keys, slots.case, keys)), by_slot_contents or keys_of is by_contents


def _names_by_hash(data: Dataset, slots: Slots, labels: Array) -> dict[int, Label]:
    """The columns that utility reads, by a hash that is the same for the same column under another name."""
    hashes = slots.column_hashes(utility_columns(data.design), labels)
    return {value: name for name, value in hashes.items()}


def matchings(full: Dataset, restricted: Dataset) -> Iterator[Matching]:
    """Each way found to pair the slots so that cases, choices and weights agree."""
    ours = Slots(full.sample)
    theirs = Slots(restricted.sample)
    if len(ours.case) != len(theirs.case):
        return
    labelled = full.is_labelled and restricted.is_labelled
    if labelled:
        our_labels = _alternative_keys(full, restricted)[ours.alternative]
        their_labels = _alternative_keys(restricted, full)[theirs.alternative]
    else:
        our_labels = their_labels = np.zeros_like(ours.outcome)
    our_names = _names_by_hash(full, ours, our_labels)
    their_names = _names_by_hash(restricted, theirs, their_labels)
    shared = sorted(our_names.keys() & their_names.keys())
    may_guess = bool(shared) or full.design.outcome_name == restricted.design.outcome_name

    our_orders = _orders(ours, our_labels, [our_names[value] for value in shared], labelled)
    their_orders = _orders(theirs, their_labels, [their_names[value] for value in shared], labelled)
    for (our_order, guessed), (their_order, _) in zip(our_orders, their_orders, strict=True):
        if guessed and not may_guess:
            continue
        same_sizes = np.array_equal(np.diff(ours.case[our_order]) == 0, np.diff(theirs.case[their_order]) == 0)
        same_choices = np.array_equal(ours.outcome[our_order], theirs.outcome[their_order])
        same_labels = np.array_equal(our_labels[our_order], their_labels[their_order])
        if same_sizes and same_labels and same_choices:
            yield Matching(their_order[np.argsort(our_order)], guessed)
