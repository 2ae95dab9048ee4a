"""Whether two models are of the same choices: slot by slot where both have rows, and otherwise by fingerprints."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.formula.columns import Column, plain_label
from logitchoice.likelihoods.null import chosen_totals
from logitchoice.parallel import total

if TYPE_CHECKING:
    from logitchoice.models.storable import StorableModel

# Enough to tell samples apart, and too few to work back from a stored hash to anyone's choice.
_STORED_HASHES = 2**16


def flattened(arrays: Iterable[Array]) -> Array:
    """One (J, n) array for each block, as one value for each slot."""
    return np.concatenate([array.reshape(-1) for array in arrays])


def _hashed(*parts: Array) -> Array:
    """One hash of several arrays of hashes, element by element."""
    hashes = parts[0]
    for part in parts[1:]:
        hashes = pd.util.hash_array(hashes) + part
    return pd.util.hash_array(hashes)


def _number_hashes(values: Array) -> Array:
    return pd.util.hash_array(values + 0.0)  # so that 1, 1.0 and True agree, and 0.0 with -0.0


def label_text(label: Any) -> str:
    return str(int(label) if isinstance(label, bool | np.bool_) else plain_label(label))


def _label_hashes(labels: Iterable[Any]) -> Array:
    return pd.util.hash_array(np.array([label_text(label) for label in labels], object), categorize=False)


def _value_hashes(column: Column) -> Array:
    if column.labels is None:
        hashes = _number_hashes(column.values)
    elif column.labels.dtype.kind in "fiub":
        hashes = _number_hashes(column.labels.to_numpy())[column.values]
    else:
        hashes = _label_hashes(column.labels)[column.values]
    return hashes if column.missing is None else hashes * ~column.missing


def _id_hashes(ids: pd.Index) -> Array:
    return pd.util.hash_pandas_object(ids if ids.dtype.kind in "if" else ids.map(str), index=False).to_numpy()


def _sum(hashes: Array) -> int:
    return int(hashes.sum(dtype=np.uint64)) % 2**64


class _Slots:
    """Every alternative of every case of a sample."""

    def __init__(self, sample: Sample) -> None:
        self.sample, blocks = sample, sample.blocks
        self.case = flattened(np.broadcast_to(block.cases, block.shape) for block in blocks)
        self.row = flattened(np.broadcast_to(block.rows, block.shape) for block in blocks)
        self.alternative = flattened(block.slot_alts for block in blocks)
        # In single precision, since shares times trials give counts only up to rounding.
        counts = flattened(block.outcome * block.weights for block in blocks).astype(np.float32)
        self.chosen, self.outcome = np.flatnonzero(counts), counts.view(np.uint32).astype(np.uint64)

    def ids(self) -> Array:
        """A hash for each case: of its id, without the panel's, or of its index label."""
        index, roles = self.sample.case_index(), self.sample.roles
        names = list(dict.fromkeys(roles.case)) if roles.long else range(index.nlevels)
        levels = [roles.keys.index(name) for name in names] if roles.long else names
        return _hashed(*(_id_hashes(index.get_level_values(level)) for level in levels))

    def values(self, name: Any) -> Array:
        """A hash for each input row, of a column."""
        return _value_hashes(self.sample.table.whole(name))

    def column_hashes(self, names: Iterable[Any], labels: Array) -> dict[Any, int]:
        """For each column, a hash of which values go with which choices. It does not depend on the rows' order."""
        choices, rows = _hashed(self.outcome[self.chosen], labels[self.chosen]), self.row[self.chosen]
        return {name: _sum(pd.util.hash_array(self.values(name)[rows] + choices)) for name in names}

    def few_values(self, name: Any) -> set[int]:
        """The hashes of up to three of a column's values. Those of an outside option are never read."""
        outside = self.sample.blocks[0].structure.outside
        rows = self.row if outside is None else self.row[self.alternative != outside]
        return set(pd.unique(self.values(name)[rows])[:3].tolist())

    def case_hashes(self, names: Iterable[Any], labels: Array) -> Array:
        """A hash for each case, of its choice and its values in some columns."""
        hashes = np.zeros(len(self.sample.first), np.uint64)
        np.add.at(hashes, self.case, _hashed(self.outcome, labels, *(self.values(name)[self.row] for name in names)))
        return hashes


def _columns(model: "StorableModel") -> list[Any]:
    return list(dict.fromkeys([*model._design.variables(), *model._design.roles.offset_columns]))


# Fingerprints.


def _partition_hashes(columns: Sequence[Any], labelled: bool, sample: Sample) -> tuple[Any, Any] | None:
    """Hashes that add up over partitions; and for each column, a few of its values."""
    if not sample.blocks:
        return None
    index, slots = sample.case_index(), _Slots(sample)
    keys = [str(key) for key in sample.roles.keys] or [""]
    labels = _label_hashes(sample.alternatives)[slots.alternative] if labelled else np.zeros_like(slots.outcome)
    sums = {
        "ids": {key: _sum(_id_hashes(index.get_level_values(level))) for level, key in enumerate(keys)},
        "sets": _sum(_hashed(slots.case_hashes([], labels))),
        "cases": _sum(_hashed(slots.outcome, labels, slots.ids()[slots.case])),
        "columns": slots.column_hashes(columns, labels),
    }
    return sums, {name: slots.few_values(name) for name in columns}


def _many_valued(names: Iterable[Any], values: Sequence[dict[Any, set[int]]]) -> list[str]:
    """The columns with more than two values over all partitions. Any function of the others is a straight line."""
    return [str(name) for name in names if len(set().union(*(each[name] for each in values))) > 2]


def fingerprint(model: "StorableModel") -> dict[str, Any]:
    """What stored results keep of their cases.

    Two models of the same cases agree on every key that they share but ``pairings``, which ties the choices to their
    sets, their ids and each column, and is comparable only between models whose alternatives have the same ``labels``.
    """
    design, labelled = model._design, model._is_labelled
    partitions = model._pieces.gather(partial(_partition_hashes, _columns(model), labelled))
    sums, values = zip(*filter(None, partitions), strict=True)
    hashes = total(sums)
    found: dict[str, Any] = {f"ids {name}": f"{value % 2**64:x}" for name, value in hashes["ids"].items()}
    found["sets"] = f"{model._llzero:.9g}"
    found["pairings"] = {
        "labels": _sum(_label_hashes(design.alternatives)) % _STORED_HASHES if labelled else None,
        "sets": hashes["sets"] % _STORED_HASHES,
        "cases": hashes["cases"] % _STORED_HASHES,
        "columns": {str(name): value % _STORED_HASHES for name, value in hashes["columns"].items()},
        "many_valued": _many_valued(design.variables(), values),
    }
    if labelled:
        found["choices"] = " ".join(f"{count:.9g}" for count in np.sort(chosen_totals(model._blocks)))
    return found


def _pairings(full: "StorableModel", restricted: "StorableModel") -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Both models' pairings, if they can be compared. Files from 0.1 have none."""
    ours, theirs = (model._fingerprint.get("pairings") for model in (full, restricted))
    return (ours, theirs) if ours and theirs and ours["labels"] == theirs["labels"] else None


def columns_in_common(full: "StorableModel", restricted: "StorableModel") -> set[str]:
    """The restricted model's columns that the full one has too: by their fingerprints, or else by name."""
    if (pairings := _pairings(full, restricted)) is None:
        return set(map(str, _columns(full))) & set(map(str, _columns(restricted)))
    ours, theirs = (pairing["columns"] for pairing in pairings)
    return {name for name, value in theirs.items() if value in ours.values()}


def has_many_values(model: "StorableModel", name: Any) -> bool:
    """Whether a column is known to have more than two values. Older files do not say."""
    return str(name) in model._fingerprint.get("pairings", {}).get("many_valued", ())


def labels_agree(full: "StorableModel", restricted: "StorableModel") -> bool:
    ours, theirs = (set(map(label_text, model._design.alternatives)) for model in (full, restricted))
    return ours == theirs


def fingerprints_agree(full: "StorableModel", restricted: "StorableModel") -> bool:
    ours, theirs = full._fingerprint, restricted._fingerprint
    if any(ours[key] != theirs[key] for key in ours.keys() & theirs.keys() - {"pairings"}):
        return False
    if (pairings := _pairings(full, restricted)) is None:
        return True
    ours, theirs = pairings
    if ours["sets"] != theirs["sets"]:
        return False
    strangers = theirs["columns"].keys() - columns_in_common(full, restricted)
    if ours["labels"] is None or full._design.roles.case != restricted._design.roles.case:
        # Ids cannot say what was chosen, so the columns must. Those of arrays are named by position only.
        return None in (full.formula, restricted.formula) or not strangers & ours["columns"].keys()
    if ours["cases"] == theirs["cases"]:
        return True
    # The rows may have been put in another order and numbered afresh.
    return not strangers if theirs["columns"] else full._design.outcome_name == restricted._design.outcome_name


# Matching rows.


def _alternative_keys(model: "StorableModel", other: "StorableModel") -> Array:
    """A key for each alternative that is the same in both models: from its label, or else its rank in popularity."""
    ours, theirs = (_label_hashes(each._design.alternatives) for each in (model, other))
    if set(ours) == set(theirs):
        return ours
    return np.argsort(np.argsort(chosen_totals(model._blocks), kind="stable")).astype(np.uint64)


def _orders(slots: _Slots, labels: Array, shared: Sequence[Any], labelled: bool) -> Iterator[tuple[Array, bool]]:
    """Ways to put the slots in order, and whether each goes by the cases' contents, and not by who they are."""
    within = [(labels, False)]
    if not labelled:
        contents = _hashed(slots.outcome, *(slots.values(name)[slots.row] for name in shared))
        within = [(slots.row, False), (contents, True)]
    by_position = partial(np.arange, len(slots.sample.first))
    by_contents = partial(slots.case_hashes, shared, labels)
    for keys_of in (slots.ids, by_position, by_contents):
        keys = keys_of()[slots.case]
        for slot_keys, by_slot_contents in within:
            yield np.lexsort((slot_keys, slots.case, keys)), by_slot_contents or keys_of is by_contents


def matchings(full: "StorableModel", restricted: "StorableModel") -> Iterator[tuple[Array, bool]]:
    """Each way found to pair the slots so that cases, choices and weights agree.

    Gives, for each slot of the full model, its place among the restricted one's; and whether the pairing is a guess
    from the cases' contents, which choices that were merely shuffled can satisfy too.
    """
    ours, theirs = _Slots(full._sample), _Slots(restricted._sample)
    if len(ours.case) != len(theirs.case):
        return
    labelled = full._is_labelled and restricted._is_labelled
    our_labels = their_labels = np.zeros_like(ours.outcome)
    if labelled:
        our_labels = _alternative_keys(full, restricted)[ours.alternative]
        their_labels = _alternative_keys(restricted, full)[theirs.alternative]
    our_names = {value: name for name, value in ours.column_hashes(_columns(full), our_labels).items()}
    their_names = {value: name for name, value in theirs.column_hashes(_columns(restricted), their_labels).items()}
    shared = sorted(our_names.keys() & their_names.keys())
    may_guess = bool(shared) or full._design.outcome_name == restricted._design.outcome_name
    our_orders = _orders(ours, our_labels, [our_names[value] for value in shared], labelled)
    their_orders = _orders(theirs, their_labels, [their_names[value] for value in shared], labelled)
    for (mine, guessed), (yours, _) in zip(our_orders, their_orders, strict=True):
        same_sizes = np.array_equal(np.diff(ours.case[mine]) == 0, np.diff(theirs.case[yours]) == 0)
        same_choices = np.array_equal(ours.outcome[mine], theirs.outcome[yours])
        same_labels = np.array_equal(our_labels[mine], their_labels[yours])
        if same_sizes and same_labels and same_choices and (may_guess or not guessed):
            yield yours[np.argsort(mine)], guessed
