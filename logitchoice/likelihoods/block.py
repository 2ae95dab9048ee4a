"""A cache-sized run of cases, and products with its design that never expand it to long form.

The design row of slot ``j`` is ``d_j``: its generic attributes, then the case's traits and the slot's specific
attributes in the place of the slot's alternative. Together those last two are the alternative's *features*.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitchoice._typing import Array

# Smaller blocks fit the cache better, but threads then spend the gain on handing the interpreter's lock back and forth.
DOUBLES_PER_BLOCK = 400_000


@dataclass(frozen=True)
class Structure:
    """Which coefficients exist, in the order generic, individual, specific; the last two by column, then alternative.

    ``base`` has no individual coefficients and ``outside`` has no specific ones.
    """

    n_alts: int
    n_generic: int
    n_individual: int
    n_specific: int
    base: int = 0
    outside: int | None = None

    @property
    def n_features(self) -> int:
        return self.n_individual + self.n_specific

    @cached_property
    def active(self) -> Array:
        """The alternatives that have coefficients of their own."""
        alts = np.arange(self.n_alts if self.n_features else 0)
        return alts if self.n_specific else alts[alts != self.base]

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The alternative and the feature of each coefficient that is not generic."""
        features, alts = np.indices((self.n_features, self.n_alts)).reshape(2, -1)
        absent = np.where(features < self.n_individual, self.base, -1 if self.outside is None else self.outside)
        return alts[alts != absent], features[alts != absent]

    @cached_property
    def positions(self) -> Array:
        """Where each coefficient lies in the working order: generic, then active alternative by feature."""
        alts, features = self.cells
        grid = np.searchsorted(self.active, alts) * self.n_features + features
        return np.concatenate([np.arange(self.n_generic), self.n_generic + grid])

    @property
    def size(self) -> int:
        return len(self.positions)

    def table(self, coefs: Array) -> Array:
        """(..., P) coefficients as (..., A, features), with zeros where there is none."""
        table = np.zeros((*coefs.shape[:-1], self.n_alts, self.n_features))
        table[(..., *self.cells)] = coefs[..., self.n_generic : self.size]
        return table

    def cases_per_block(self, slots: int) -> int:
        spread = self.n_alts if self.n_features else slots
        width = max(self.n_generic * spread, len(self.active) * self.n_features, 10 * slots)
        # With many coefficients the P x P product dominates, and it wants a long inner dimension.
        return max(DOUBLES_PER_BLOCK // width, min(self.size, 4 * DOUBLES_PER_BLOCK // width), 1)


def softmax(utilities: Array) -> tuple[Array, Array]:
    """Probabilities (..., J, n) and the log-sum (..., n). Leaves log-probabilities in ``utilities``."""
    largest = utilities.max(axis=-2, keepdims=True)
    utilities -= largest
    probabilities = np.exp(utilities)
    total = probabilities.sum(axis=-2, keepdims=True)
    probabilities /= total
    np.log(total, out=total)
    utilities -= total
    total += largest
    return probabilities, total[..., 0, :]


def _flat(values: Array) -> Array:
    return values.reshape(len(values), values.shape[1] * values.shape[2])


def _without(values: Array, alt: int | None) -> Array:
    """(..., A, n) less one alternative's row."""
    return values if alt is None else values[..., 1:, :] if alt == 0 else np.delete(values, alt, axis=-2)


def row_products(left: Array, right: Array) -> Array:
    """``left @ right'`` for stacks (B, K, n) and (B or 1, L, n) with a long last axis.

    ``matmul`` keeps the interpreter's lock when its result has 500 entries or fewer, however long the sums. ``dot``
    never does.
    """
    if len(left) * left.shape[1] * right.shape[1] > 500:
        return left @ right.swapaxes(1, 2)
    return np.array([np.dot(rows, right[index % len(right)].T) for index, rows in enumerate(left)])


@dataclass(frozen=True)
class Block:
    """Cases with one number of slots."""

    structure: Structure
    generic: Array  # (K, J, n)
    individual: Array  # (K, n)
    specific: Array  # (K, J, n)
    membership: Array  # (K, n): what explains a person's latent class
    alts: Array | None  # (J, n); None where slot j is alternative j
    offset: Array | None  # (J, n)
    counts: Array | None  # (J, n): how often each slot was chosen; None in data without an outcome
    trials: Array | None  # (n,): group sizes; None where each case is one choice
    weights: Array  # (n,): sampling times frequency weights
    cases: Array  # (n,): positions among the sample's cases
    rows: Array  # (J, n) in long data, else (1, n): positions in the input

    @property
    def shape(self) -> tuple[int, int]:
        return self.generic.shape[1], self.generic.shape[2]

    @property
    def mass(self) -> Array:
        """The weighted number of choices in each case."""
        return self.weights if self.trials is None else self.weights * self.trials

    @property
    def outcome(self) -> Array:
        assert self.counts is not None
        return self.counts

    @property
    def slot_alts(self) -> Array:
        """(J, n): the alternative in each slot."""
        return np.broadcast_to(np.arange(self.shape[0])[:, None], self.shape) if self.alts is None else self.alts

    def take(self, which: Array | slice) -> "Block":
        """The block of some of these cases."""
        arrays: dict[str, Any] = {
            name: value[..., which] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    def pieces(self, copies: int) -> Iterator["Block"]:
        """Runs of the cases that are small enough to hold this many (J, n) arrays at once."""
        step = max(DOUBLES_PER_BLOCK // (self.shape[0] * max(copies, 1)), 1)
        return (self.take(slice(start, start + step)) for start in range(0, self.shape[1], step))

    def by_alternative(self, values: Array) -> Array:
        """(..., J, n) by slot to (..., A, n), with zeros for alternatives that are absent."""
        if self.alts is None:
            return values
        spread = np.zeros((*values.shape[:-2], self.structure.n_alts, self.shape[1]), values.dtype)
        spread[..., self.alts, np.arange(self.shape[1])] = values
        return spread

    def by_slot(self, values: Array) -> Array:
        """The inverse of `by_alternative`."""
        return values if self.alts is None else values[..., self.alts, np.arange(self.shape[1])]

    def predictor(self, coefs: Array) -> Array:
        """``d_j' b`` for (..., P) coefficients, as (..., J, n)."""
        structure = self.structure
        leading, (slots, n) = coefs.shape[:-1], self.shape
        parts = []
        if structure.n_generic:
            parts.append((coefs[..., : structure.n_generic] @ _flat(self.generic)).reshape(*leading, slots, n))
        if structure.n_features:
            table = structure.table(coefs)
        if traits := structure.n_individual:
            by_alt = table[..., :traits].reshape(-1, traits) @ self.individual
            parts.append(self.by_slot(by_alt.reshape(*leading, structure.n_alts, n)))
        if structure.n_specific:
            parts.append(np.einsum("...jnk,kjn->...jn", table[..., self.slot_alts, traits:], self.specific))
        for part in parts[1:]:
            parts[0] += part
        return parts[0] if parts else np.zeros((*leading, slots, n))

    def utilities(self, coefs: Array) -> Array:
        """The predictor plus the offset."""
        utilities = self.predictor(coefs)
        if self.offset is not None:
            utilities += self.offset
        return utilities

    def features(self) -> Array:
        """(active, features, n), or (1, features, n) where they are the same for every alternative."""
        if not self.structure.n_specific:
            return self.individual[None]
        traits = np.broadcast_to(self.individual, (self.structure.n_alts, *self.individual.shape))
        return np.concatenate([traits, self.by_alternative(self.specific).swapaxes(0, 1)], axis=1)

    def _active(self, values: Array) -> Array:
        """(..., J, n) by slot to (..., active, n)."""
        return _without(self.by_alternative(values), None if self.structure.n_specific else self.structure.base)

    def total(self, slot_weights: Array) -> Array:
        """``sum c_j d_j`` over slots and cases, as (P,)."""
        sums = np.dot(_flat(self.generic), slot_weights.reshape(-1))
        if not self.structure.n_features:
            return sums
        own = np.einsum("akn,an->ak", self.features(), self._active(slot_weights))
        return np.concatenate([sums, own.reshape(-1)])[self.structure.positions]

    def case_sums(self, slot_weights: Array) -> Array:
        """``sum_j c_j d_j`` for (..., J, n) weights, as (..., P, n)."""
        structure = self.structure
        sums = np.empty((*slot_weights.shape[:-2], structure.size, self.shape[1]))
        if structure.n_generic:
            np.einsum("kjn,...jn->...kn", self.generic, slot_weights, out=sums[..., : structure.n_generic, :])
        start, by_alt = structure.n_generic, self.by_alternative(slot_weights) if structure.n_features else slot_weights
        for values, absent in ((self.individual[:, None, :], structure.base), (self.specific, structure.outside)):
            if len(values):
                own = _without(by_alt, absent)[..., None, :, :]
                values = _without(self.by_alternative(values), absent) if values is self.specific else values
                stop = start + len(values) * own.shape[-2]
                shape = (*sums.shape[:-2], len(values), *own.shape[-2:])
                np.multiply(own, values, out=sums[..., start:stop, :].reshape(shape))
                start = stop
        return sums

    def alternative_sums(self, slot_weights: Array) -> Array:
        """``sum_n c_j d_j`` by alternative, for (R, J, n) weights, as (R, A, P)."""
        structure = self.structure
        sums = np.zeros((len(slot_weights), structure.n_alts, structure.size))
        if structure.n_generic:
            generic = self.by_alternative(self.generic).transpose(1, 2, 0)
            by_alt = self.by_alternative(slot_weights).swapaxes(0, 1) @ generic
            sums[:, :, : structure.n_generic] = by_alt.swapaxes(0, 1)
        if structure.n_features:
            own = self._active(slot_weights).swapaxes(0, 1) @ self.features().swapaxes(1, 2)
            alts, features = structure.cells
            columns = np.arange(structure.n_generic, structure.size)
            sums[:, alts, columns] = own[np.searchsorted(structure.active, alts), :, features].T
        return sums

    def expanded(self) -> Array:
        """The design in long form, (P, J, n). For kernels in which draws, not the design, are the cost."""
        alts, features = self.structure.cells
        if not len(alts):
            return self.generic
        traits = np.broadcast_to(self.individual[:, None, :], (len(self.individual), *self.shape))
        own = np.concatenate([traits, self.specific])[features] * (self.slot_alts == alts[:, None, None])
        return np.concatenate([self.generic, own])

    def gram(self, slot_weights: Array, own_weights: Array | None = None) -> Array:
        """``sum c_j d_j d_j'``, as (P, P); ``own_weights`` replaces ``c`` between features of one alternative."""
        structure = self.structure
        generic, n_active, width = structure.n_generic, len(structure.active), structure.n_features
        gram = np.zeros((generic + n_active * width,) * 2)
        if generic:
            weighted = self.generic * slot_weights
            gram[:generic, :generic] = np.dot(_flat(weighted), _flat(self.generic).T)
        if not width:
            return gram
        features = self.features()
        if generic:
            cross = row_products(self._active(weighted).swapaxes(0, 1), features).swapaxes(1, 2).reshape(-1, generic)
            gram[generic:, :generic], gram[:generic, generic:] = cross, cross.T
        own = self._active(slot_weights if own_weights is None else own_weights)[:, None, :]
        if own_weights is None:
            blocks = row_products(features * own, features)
        else:
            # Variances are never negative, and a product with its own transpose costs half.
            rooted = features * np.sqrt(own)
            blocks = row_products(rooted, rooted)
        index = generic + np.arange(n_active * width).reshape(n_active, width)
        gram[index[:, :, None], index[:, None, :]] = blocks
        return gram[structure.positions][:, structure.positions]

    def centred(self, probabilities: Array) -> "Block":
        """The same choices, with generic attributes measured from their expectation in each case."""
        if not self.structure.n_generic:
            return self
        return replace(self, generic=self.generic - np.einsum("kjn,jn->kn", self.generic, probabilities)[:, None, :])

    def covariance(self, probabilities: Array) -> Array:
        """``sum_n mass Var(d)`` under the probabilities, for a block that is centred on them.

        No entry is a difference of large sums, so one extreme value does not erase the other cases.
        """
        structure, expected = self.structure, probabilities * self.mass
        if not structure.n_features:
            return self.gram(expected)
        covariance = self.gram(expected, expected * (1 - probabilities))
        if len(structure.active) > 1:
            means = self._active(probabilities * np.sqrt(self.mass))[:, None, :] * self.features()
            means = means.reshape(-1, self.shape[1])
            generic, alts = structure.n_generic, structure.cells[0]
            own = structure.positions[generic:] - generic
            covariance[generic:, generic:] -= np.dot(means, means.T)[own][:, own] * (alts[:, None] != alts)
        return covariance
