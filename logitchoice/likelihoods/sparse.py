"""Blocks whose design is mostly zeros: a factor with many levels, or small sets drawn from many alternatives.

The ordinary columns stay in an ordinary `Block`. Each slot lists the few other coefficients that it has.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.sparse import csc_array

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK, Block, cases_per_block
from logitchoice.likelihoods.structure import Structure

T = TypeVar("T")


@dataclass(frozen=True)
class Split:
    """Which columns of each part of a structure are stored in full."""

    whole: Structure
    stored: Mapping[str, Sequence[int]]

    @cached_property
    def narrow(self) -> Structure:
        """The structure of the stored columns alone."""
        return replace(
            self.whole,
            n_generic=len(self.stored["generic"]),
            n_individual=len(self.stored["individual"]),
            n_specific=len(self.stored["specific"]),
        )

    @cached_property
    def feature_places(self) -> Array:
        """(A, stored features): where their coefficients lie in the whole."""
        specific = [self.whole.n_individual + column for column in self.stored["specific"]]
        return self.whole.places[:, [*self.stored["individual"], *specific]]

    @cached_property
    def places(self) -> Array:
        """Where each of the narrow structure's coefficients lies in the whole."""
        return np.concatenate([np.array(self.stored["generic"], int), self.feature_places[self.narrow.cells]])

    def cases_per_block(self, slots: int, entries: int) -> int:
        # Each block fills in a P x P matrix, which must not be most of its work.
        filling = min(self.whole.size**2, 10 * DOUBLES_PER_BLOCK) // (2 * entries * slots**2)
        in_cache = min(cases_per_block(self.narrow, slots), DOUBLES_PER_BLOCK // (4 * entries * slots))
        return max(in_cache, filling, 1)


@dataclass(frozen=True)
class SparseBlock(Block):
    """``generic``, ``individual`` and ``specific`` hold the stored columns alone. Results are for all coefficients."""

    split: Split
    positions: Array  # (E, J, n): a coefficient, or one past the last for none
    values: Array  # (E, J, n): what it multiplies

    def _plain(self, structure: Structure, parts: Mapping[str, Array]) -> Block:
        """An ordinary block of the same cases, with these parts in place of the stored ones."""
        values = {field.name: getattr(self, field.name) for field in fields(Block)}
        values.update(parts, structure=structure)
        return Block(**values)

    @lazy
    def _narrow(self) -> Block:
        return self._plain(self.split.narrow, {})

    def dense(self) -> Block:
        structure = self.structure
        slots, n = self.shape
        parts = {
            "generic": np.zeros((structure.n_generic, slots, n)),
            "individual": np.zeros((structure.n_individual, n)),
            "specific": np.zeros((structure.n_specific, slots, n)),
        }
        for part, matrix in parts.items():
            matrix[list(self.split.stored[part])] = getattr(self, part)

        listed = self.positions < structure.size
        _, slot, case = np.nonzero(listed)
        values = self.values[listed]
        # Generic columns count down from zero here, so that one number tells the part and the column.
        _, features = structure.cells
        column = np.concatenate([np.arange(-structure.n_generic, 0), features])[self.positions[listed]]
        first_columns = {"generic": -structure.n_generic, "individual": 0, "specific": structure.n_individual}
        for part, matrix in parts.items():
            first = first_columns[part]
            own = (column >= first) & (column < first + len(matrix))
            if part == "individual":
                matrix[column[own] - first, case[own]] = values[own]
            else:
                matrix[column[own] - first, slot[own], case[own]] = values[own]
        return self._plain(structure, parts)

    def holding(self, part: str, columns: Sequence[int]) -> tuple[Block, Sequence[int]]:
        stored = list(self.split.stored.get(part, columns))
        if set(columns) <= set(stored):
            return self, [stored.index(column) for column in columns]
        return self.dense(), columns

    def predictor(self, coefs: Array) -> Array:
        predictor = self._narrow.predictor(coefs[..., self.split.places])
        padded = np.concatenate([coefs, np.zeros((*coefs.shape[:-1], 1))], axis=-1)
        for positions, values in zip(self.positions, self.values, strict=True):
            terms = padded.take(positions, axis=-1)
            terms *= values
            predictor += terms
        return predictor

    def total(self, slot_weights: Array) -> Array:
        size = self.structure.size
        sums = np.bincount(self.positions.reshape(-1), (self.values * slot_weights).reshape(-1), size + 1)[:size]
        sums[self.split.places] = self._narrow.total(slot_weights)
        return sums

    def case_matrix(self, slot_weights: Array) -> csc_array:
        size = self.structure.size
        n = self.shape[1]
        places = self.split.places
        # Each case is a column: its stored coefficients, then its listed ones. Repeats add up.
        values = np.concatenate([self._narrow.case_sums(slot_weights), (self.values * slot_weights).reshape(-1, n)])
        rows = np.concatenate([np.broadcast_to(places[:, None], (len(places), n)), self.positions.reshape(-1, n)])
        real = (rows < size).T
        starts = np.concatenate([[0], np.cumsum(real.sum(axis=1))])
        return csc_array((values.T[real], rows.T[real], starts), (size, n))

    def case_sums(self, slot_weights: Array) -> Array:
        sums = [self.case_matrix(each).toarray() for each in slot_weights.reshape(-1, *self.shape)]
        return np.reshape(sums, (*slot_weights.shape[:-2], self.structure.size, self.shape[1]))

    def crossed_sums(self, case_weights: Array, slot_weights: Array) -> Array:
        pairs = zip(case_weights, slot_weights, strict=True)
        return np.array([(self.case_matrix(by_slot) @ by_case.T).T for by_case, by_slot in pairs])

    def alternative_sums(self, slot_weights: Array) -> Array:
        size = self.structure.size
        cells = (self.slot_alts * (size + 1) + self.positions).reshape(-1)
        sums = np.zeros((len(slot_weights), self.structure.n_alts, size + 1))
        for own, weights in zip(sums, slot_weights, strict=True):
            np.add.at(own.reshape(-1), cells, (self.values * weights).reshape(-1))
        sums[:, :, self.split.places] = self._narrow.alternative_sums(slot_weights)
        return sums[:, :, :size]

    def _partners(self) -> Iterator[tuple[Array, Array]]:
        """The (J, n) positions and values of every column that is not a stored generic one."""
        yield from zip(self.positions, self.values, strict=True)
        for places, values in zip(self.split.feature_places.T, self.slot_features(), strict=True):
            if self.alts is None:
                yield places[:, None], values
            else:
                yield places[self.alts], values

    def covariance(self, probabilities: Array) -> Array:
        """The sum over pairs of slots of ``Cov(chosen j, chosen k) d_j d_k'``, which keeps `Block`'s accuracy."""
        split = self.split
        size = self.structure.size
        matrix = np.zeros((size + 1, size + 1))

        def add(rows: Array, columns: Array | int, amounts: Array) -> None:
            np.add.at(matrix.reshape(-1), (rows * (size + 1) + columns).reshape(-1), amounts.reshape(-1))

        # The rows of the listed coefficients. Slots that list none are skipped.
        slots = np.flatnonzero((self.positions < size).any(axis=(0, 2)))
        rows = self.positions[:, slots]
        expected = self.values[:, slots] * (probabilities[slots] * self.choice_weights)

        # 1. Against the stored generic columns, which are centred, so that only a slot's own term is left.
        for column, values in zip(split.stored["generic"], self.generic, strict=True):
            add(rows, column, expected * values[slots])

        # 2. Against every other column, in every slot k, with the weight P_j (1[j = k] - P_k).
        partners = list(self._partners())
        in_use = [(positions < size).any(axis=1) for positions, _ in partners]
        others = np.flatnonzero(np.any(in_use, axis=0))
        step = max(DOUBLES_PER_BLOCK // max(rows.size, 1), 1)
        for start in range(0, len(others), step):
            run = others[start : start + step]
            same_slot = (slots[:, None] == run)[:, :, None]
            coupled = expected[:, :, None] * (same_slot - probabilities[run])
            for positions, values in partners:
                add(rows[:, :, None], positions[run], coupled * values[run])

        # The rows of the stored coefficients follow by symmetry, and from the ordinary block.
        matrix[split.places] = matrix[:, split.places].T
        matrix[np.ix_(split.places, split.places)] = self._narrow.covariance(probabilities)
        return matrix[:size, :size]


def written_out(matrix: Array | csc_array) -> Array:
    if isinstance(matrix, np.ndarray):
        return matrix
    return matrix.toarray()


def expandable(blocks: Iterable[T]) -> list[T | Block]:
    """The same cases, in blocks small enough to hold a value for every coefficient in every case."""
    pieces: list[T | Block] = []
    for block in blocks:
        if isinstance(block, SparseBlock):
            pieces.extend(block.pieces(block.structure.size // 8))
        else:
            pieces.append(block)
    return pieces
