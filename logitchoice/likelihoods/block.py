"""A cache-sized run of cases, and products with its design that never expand it to long form. See `structure`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.likelihoods.products import row_products
from logitchoice.likelihoods.structure import Structure

if TYPE_CHECKING:
    from scipy.sparse import csc_array

# Smaller blocks fit the cache better, but threads then spend the gain on handing the interpreter's lock back and forth.
DOUBLES_PER_BLOCK = 400_000


def cases_per_block(structure: Structure, slots: int) -> int:
    """As many cases as keep the widest temporary of a pass in the cache."""
    # With features, generic columns are also laid out by alternative.
    rows = slots
    if structure.n_features:
        rows = max(structure.n_alts // 4, slots)
    width = max(structure.n_generic * rows, structure.size - structure.n_generic, 4 * slots)
    # With many coefficients the P x P product dominates, and it wants a long inner dimension.
    for_product = min(structure.size, 4 * DOUBLES_PER_BLOCK // width)
    return max(DOUBLES_PER_BLOCK // width, for_product, 1)


def _flat(values: Array) -> Array:
    """(K, J, n) as (K, J n)."""
    return values.reshape(len(values), values.shape[1] * values.shape[2])


def _without(values: Array, alt: int | None) -> Array:
    """(..., A, n) less one alternative's row."""
    if alt is None:
        return values
    if alt == 0:
        return values[..., 1:, :]  # a view, where deleting would copy
    return np.delete(values, alt, axis=-2)


@dataclass(frozen=True)
class Block:
    """Cases with one number of slots."""

    structure: Structure
    generic: Array  # (K, J, n)
    individual: Array  # (K, n)
    specific: Array  # (K, J, n)
    membership: Array  # (K, n): what explains a person's latent class
    scale: Array  # (S, n): what explains the log of the case's scale
    means: Array  # (Z, n): the traits that move the means of a person's random coefficients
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

    @lazy
    def fullness(self) -> float:
        """Its cases, as a share of what a block with every column written out may hold."""
        return min(self.shape[1] / cases_per_block(self.structure, self.shape[0]), 1)

    @property
    def choice_weights(self) -> Array:
        """The weighted number of choices in each case."""
        if self.trials is None:
            return self.weights
        return self.weights * self.trials

    @property
    def outcome(self) -> Array:
        assert self.counts is not None
        return self.counts

    @property
    def slot_alts(self) -> Array:
        """(J, n): the alternative in each slot."""
        if self.alts is None:
            return np.broadcast_to(np.arange(self.shape[0])[:, None], self.shape)
        return self.alts

    def field_values(self) -> dict[str, Any]:
        """Its fields by name, without what it has cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, which: Array | slice) -> "Block":
        """The block of some of these cases."""
        taken = self.field_values()
        for name, value in taken.items():
            if isinstance(value, np.ndarray):
                taken[name] = value[..., which]
        return replace(self, **taken)

    def reweighted(self, factors: Array) -> "Block":
        """The block with each case's weight multiplied. There is a factor for each case of the sample."""
        return replace(self, weights=self.weights * factors[self.cases])

    def pieces(self, copies: int) -> Iterator["Block"]:
        """Runs of the cases that are small enough to hold this many (J, n) arrays at once."""
        step = max(DOUBLES_PER_BLOCK // (self.shape[0] * max(copies, 1)), 1)
        return (self.take(slice(start, start + step)) for start in range(0, self.shape[1], step))

    def dense(self) -> "Block":
        """The block with every column written out. See `sparse`."""
        return self

    def holding(self, part: str, columns: Sequence[int]) -> tuple["Block", Sequence[int]]:
        """A form of the block that has these columns of a part written out, and their rows in it."""
        return self, columns

    @lazy
    def _cells(self) -> Array:
        """(J, n): where each slot lies in a flattened (A, n) array."""
        return self.slot_alts * self.shape[1] + np.arange(self.shape[1])

    def by_alternative(self, values: Array) -> Array:
        """(..., J, n) by slot to (..., A, n), with zeros for alternatives that are absent."""
        if self.alts is None:
            return values
        spread = np.zeros((*values.shape[:-2], self.structure.n_alts, self.shape[1]), values.dtype)
        starts = np.arange(0, spread.size, self.structure.n_alts * self.shape[1])
        cells = starts[:, None, None] + self._cells
        spread.reshape(-1)[cells.reshape(-1)] = values.reshape(-1)
        return spread

    def by_slot(self, values: Array) -> Array:
        """The inverse of `by_alternative`."""
        if self.alts is None:
            return values
        return values.reshape(*values.shape[:-2], -1).take(self._cells, axis=-1)

    def alternative_totals(self, values: Array) -> Array:
        """(J, n) values summed by alternative, in time linear in the rows however many alternatives there are."""
        if self.alts is None:
            return values.sum(axis=1)
        return np.bincount(self.alts.reshape(-1), values.reshape(-1), self.structure.n_alts)

    def _trait_terms(self, coefs: Array) -> Array:
        """The individual columns' part of `predictor`."""
        structure = self.structure
        leading = coefs.shape[:-1]
        n_traits = structure.n_individual
        n_others = structure.n_alts - 1
        first = structure.n_generic
        table = structure.trait_table(coefs[..., first : first + n_traits * n_others])
        terms = np.dot(table.swapaxes(-2, -1).reshape(-1, n_traits), self.individual).reshape(*leading, n_others, -1)

        base = structure.base
        of_base = np.zeros((*leading, 1, terms.shape[-1]))
        return self.by_slot(np.concatenate([terms[..., :base, :], of_base, terms[..., base:, :]], axis=-2))

    def _looked_up_terms(self, coefs: Array, features: Array) -> Array:
        """The part of `predictor` from the last (K, J, n) features, with each slot's coefficients looked up."""
        by_slot = self.structure.table(coefs)[..., -len(features) :].take(self.slot_alts, axis=-2)
        return np.einsum("...jnk,kjn->...jn", by_slot, features)

    def predictor(self, coefs: Array) -> Array:
        """``d_j' b`` for (..., P) coefficients, as (..., J, n)."""
        structure = self.structure
        shape = (*coefs.shape[:-1], *self.shape)
        parts = []
        if structure.n_generic:
            parts.append((coefs[..., : structure.n_generic] @ _flat(self.generic)).reshape(shape))

        # Traits are multiplied out for every alternative at once, unless few of them are in a set.
        if structure.n_individual and structure.n_individual * self.shape[0] >= structure.n_alts:
            parts.append(self._trait_terms(coefs))
            if structure.n_specific:
                parts.append(self._looked_up_terms(coefs, self.specific))
        elif structure.n_features:
            parts.append(self._looked_up_terms(coefs, self.slot_features()))

        if not parts:
            return np.zeros(shape)
        for part in parts[1:]:
            parts[0] += part
        return parts[0]

    def utilities(self, coefs: Array) -> Array:
        """The predictor plus the offset."""
        utilities = self.predictor(coefs)
        if self.offset is not None:
            utilities += self.offset
        return utilities

    def slot_features(self) -> Array:
        """(features, J, n)."""
        traits = np.broadcast_to(self.individual[:, None, :], (len(self.individual), *self.shape))
        return np.concatenate([traits, self.specific])

    def _features(self) -> Array:
        """(active, features, n), or (1, features, n) where they are the same for every alternative."""
        if not self.structure.n_specific:
            return self.individual[None]
        traits = np.broadcast_to(self.individual, (self.structure.n_alts, *self.individual.shape))
        return np.concatenate([traits, self.by_alternative(self.specific).swapaxes(0, 1)], axis=1)

    def _active(self, values: Array) -> Array:
        """(..., J, n) by slot to (..., active, n)."""
        return _without(self.by_alternative(values), self.structure.idle)

    def total(self, slot_weights: Array) -> Array:
        """``sum c_j d_j`` over slots and cases, as (P,)."""
        structure = self.structure
        sums = [np.zeros(0)]
        if structure.n_generic:
            sums.append(np.dot(_flat(self.generic), slot_weights.reshape(-1)))
        if structure.n_individual:
            by_alt = _without(self.by_alternative(slot_weights), structure.base)
            sums.append(structure.trait_order(np.dot(self.individual, by_alt.T)))
        if structure.n_specific:
            by_alt = np.array([self.alternative_totals(column * slot_weights) for column in self.specific])
            sums.append(_without(by_alt.T, structure.outside).T)
        return np.concatenate(sums, axis=None)

    def _fill_feature_sums(self, slot_weights: Array, sums: Array) -> Array:
        """The rows of `case_sums` that are not generic, written into ``sums``."""
        structure = self.structure
        by_alt = self.by_alternative(slot_weights)[..., None, :, :]
        cut = structure.n_individual * (structure.n_alts - 1)
        if structure.n_individual:
            target = structure.trait_table(sums[..., :cut, :], axis=-2)
            np.multiply(_without(by_alt, structure.base), self.individual[:, None, :], out=target)
        if structure.n_specific:
            values = _without(self.by_alternative(self.specific), structure.outside)
            target = sums[..., cut:, :].reshape(*sums.shape[:-2], *values.shape)
            np.multiply(_without(by_alt, structure.outside), values, out=target)
        return sums

    def case_sums(self, slot_weights: Array) -> Array:
        """``sum_j c_j d_j`` for (..., J, n) weights, as (..., P, n)."""
        generic = self.structure.n_generic
        sums = np.empty((*slot_weights.shape[:-2], self.structure.size, self.shape[1]))
        if generic:
            np.einsum("kjn,...jn->...kn", self.generic, slot_weights, out=sums[..., :generic, :])
        if self.structure.n_features:
            self._fill_feature_sums(slot_weights, sums[..., generic:, :])
        return sums

    def case_matrix(self, slot_weights: Array) -> "Array | csc_array":
        """`case_sums` for (J, n) weights, as a SciPy sparse array if the block is sparse."""
        return self.case_sums(slot_weights)

    def alternative_sums(self, slot_weights: Array) -> Array:
        """``sum_n c_j d_j`` by alternative, for (R, J, n) weights, as (R, A, P)."""
        structure = self.structure
        # A spare last column takes the features that have no coefficient.
        sums = np.zeros((len(slot_weights), structure.n_alts, structure.size + 1))
        if structure.n_generic:
            generic = self.by_alternative(self.generic).swapaxes(0, 1)
            by_alt = row_products(self.by_alternative(slot_weights).swapaxes(0, 1), generic)
            sums[:, :, : structure.n_generic] = by_alt.swapaxes(0, 1)
        if structure.n_features:
            own = row_products(self._active(slot_weights).swapaxes(0, 1), self._features())
            active = _without(np.arange(structure.n_alts)[:, None], structure.idle)
            sums[:, active, structure.active_places] = own.swapaxes(0, 1)
        return sums[:, :, :-1]

    def crossed_sums(self, case_weights: Array, slot_weights: Array) -> Array:
        """``sum_n a_b sum_j c_j d_j`` for (R, B, n) and (R, J, n) weights, as (R, B, P)."""
        structure = self.structure
        count, sums, n = case_weights.shape
        if structure.n_generic or structure.n_specific or sums >= structure.n_individual:
            return row_products(case_weights, self.case_sums(slot_weights))
        # With traits alone, and more of them than sums, it is cheaper to multiply the weights together first.
        both = case_weights[:, :, None, :] * self._active(slot_weights)[:, None, :, :]
        products = np.dot(both.reshape(-1, n), self.individual.T).reshape(count, sums, -1, structure.n_individual)
        return structure.trait_order(products.swapaxes(2, 3))

    def at_alternative(self, alt: int, values: Array) -> Array:
        """(..., J, n) values at an alternative, (..., n). They mean nothing in cases that do not offer it."""
        if self.alts is None:
            return values[..., alt, :]
        return values[..., (self.alts == alt).argmax(axis=0), np.arange(self.shape[1])]

    def design_of(self, alt: int) -> tuple[Array, Array]:
        """The coefficients (E,) in the utility of an alternative, and what they multiply in the cases that offer it."""
        structure = self.structure
        places = np.concatenate([np.arange(structure.n_generic), structure.places[alt]])
        parts = [self.at_alternative(alt, self.generic), self.individual, self.at_alternative(alt, self.specific)]
        present = places < structure.size
        return places[present], np.concatenate(parts)[present]

    def expanded(self) -> Array:
        """The design in long form, (P, J, n). For kernels in which draws, not the design, are the cost."""
        block = self.dense()
        alts, features = self.structure.cells
        if not len(alts):
            return block.generic
        own = block.slot_features()[features] * (self.slot_alts == alts[:, None, None])
        return np.concatenate([block.generic, own])

    def _assembled(self, slot_weights: Array, own: Array | None, means: Array | None = None) -> Array:
        """(P, P) from ``sum c_j x_j d_j'`` for the generic ``x``, and each active alternative's ``own`` square.

        Between alternatives it holds ``-means means'``, or zeros.
        """
        structure = self.structure
        generic = structure.n_generic
        size = structure.size
        places = structure.active_places
        matrix = np.zeros((size + 1, size + 1))  # with a spare place for features that have no coefficient
        if generic:
            weighted = self.generic * slot_weights
            matrix[:generic, :generic] = np.dot(_flat(weighted), _flat(self.generic).T)
            if own is not None:
                crossed = row_products(self._active(weighted).swapaxes(0, 1), self._features())
                matrix[places, :generic] = crossed.swapaxes(1, 2)
                matrix[:generic, generic:] = matrix[generic:, :generic].T
        if means is not None:
            np.negative(np.dot(means, means.T), out=matrix[generic:size, generic:size])
        if own is not None:
            matrix[places[:, :, None], places[:, None, :]] = own
        return matrix[:size, :size]

    def gram(self, slot_weights: Array) -> Array:
        """``sum c_j d_j d_j'``, as (P, P)."""
        if not self.structure.n_features:
            return self._assembled(slot_weights, None)
        features = self._features()
        own = row_products(features * self._active(slot_weights)[:, None, :], features)
        return self._assembled(slot_weights, own)

    def centred(self, probabilities: Array) -> "Block":
        """The same choices, with generic attributes measured from their expectation in each case."""
        if not self.structure.n_generic:
            return self
        means = np.einsum("kjn,jn->kn", self.generic, probabilities)
        return replace(self, generic=self.generic - means[:, None, :])

    def covariance(self, probabilities: Array) -> Array:
        """``sum_n choice_weights Var(d)`` under the probabilities, for a block that is centred on them.

        No entry is a difference of large sums, so one extreme value does not erase the other cases.
        """
        structure = self.structure
        choice_weights = self.choice_weights
        expected = probabilities
        if structure.n_generic:  # Only the generic columns read it.
            expected = probabilities * choice_weights
        if not structure.n_features:
            return self._assembled(expected, None)

        # Within an alternative, the features' square has the weight P (1 - P).
        active = self._active(probabilities)
        variances = 1 - active
        variances *= active
        variances *= choice_weights
        # A product with its own transpose costs half.
        rooted = self._features() * np.sqrt(variances, out=variances)[:, None, :]
        own = row_products(rooted, rooted)
        if len(active) <= 1:
            return self._assembled(expected, own)

        # Between two alternatives it has the weight -P P'.
        reused = rooted.reshape(-1, self.shape[1])[: structure.size - structure.n_generic]
        means = self._fill_feature_sums(probabilities * np.sqrt(choice_weights), reused)
        return self._assembled(expected, own, means)
