"""Choosing which design columns are too sparse to write out, and listing their entries slot by slot."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitchoice._typing import Array
from logitchoice.formula.encoder import Encoder
from logitchoice.likelihoods.block import Block, cases_per_block
from logitchoice.likelihoods.sparse import SparseBlock, Split
from logitchoice.likelihoods.structure import Structure

# Where listing entries was measured to become cheaper than matrix products.
_MANY_DUMMIES = 32
_MANY_ALTERNATIVES_PER_SLOT = 16


@dataclass(frozen=True)
class Sparsity:
    """How the design is kept. With no typical number of slots, all of it is written out."""

    parts: Mapping[str, Encoder]
    structure: Structure
    typical_slots: float | None

    @cached_property
    def groups(self) -> dict[str, list[range]]:
        """By part, the runs of dummies that are kept as a code and a value. See `Encoder.encode_groups`."""
        groups: dict[str, list[range]] = {part: [] for part in self.parts}
        if not self.typical_slots:
            return groups
        fewest_dummies = {
            "generic": _MANY_DUMMIES * max(self.typical_slots / 4, 1) ** 0.5,
            "individual": _MANY_DUMMIES,
        }
        for part, fewest in fewest_dummies.items():
            groups[part] = [run for run in self.parts[part].dummy_groups if len(run) >= fewest]
        return groups

    def columns(self, part: str) -> list[int]:
        """The columns that are encoded one by one."""
        grouped = {column for run in self.groups[part] for column in run}
        return [column for column in range(len(self.parts[part].columns)) if column not in grouped]

    @cached_property
    def _listed(self) -> dict[str, list[int]]:
        """Features that are listed too, because few of the alternatives are in any one set."""
        if self.structure.n_alts >= _MANY_ALTERNATIVES_PER_SLOT * (self.typical_slots or np.inf):
            return {"individual": self.columns("individual"), "specific": self.columns("specific")}
        return {"individual": [], "specific": []}

    @cached_property
    def _entries(self) -> int:
        """How many entries are listed for each slot."""
        return sum(map(len, self.groups.values())) + sum(map(len, self._listed.values()))

    @cached_property
    def split(self) -> Split | None:
        """None where every column is written out."""
        if not self._entries:
            return None
        outside_constant = range(len(self.parts["generic"].columns), self.structure.n_generic)
        stored = {"generic": [*self.columns("generic"), *outside_constant]}
        for part, listed in self._listed.items():
            stored[part] = [] if listed else self.columns(part)
        return Split(self.structure, stored)

    def cases_per_block(self, slots: int) -> int:
        if self.split is None:
            return cases_per_block(self.structure, slots)
        return self.split.cases_per_block(slots, self._entries)

    def packed(self, block: Block) -> Block:
        """The block to compute with, from one whose parts end in the rows of their groups."""
        if self.split is None:
            return block
        structure = self.structure
        alts = block.slot_alts
        # An entry with no coefficient points just past the parameters. A feature of -1 finds that in the last column.
        nowhere = structure.size
        places = np.column_stack([structure.places, np.full(structure.n_alts, nowhere)])

        entries = []  # pairs of positions among the parameters, and values
        for part, first_feature in (("individual", 0), ("specific", structure.n_individual)):
            for column, values in zip(self._listed[part], getattr(block, part), strict=False):
                entries.append((places[alts, first_feature + column], values))
        for run, codes, values in self._coded(block, "generic"):
            entries.append((np.where(codes < 0, nowhere, run.start + codes), values))
        for run, codes, values in self._coded(block, "individual"):
            features = np.where(codes < 0, -1, run.start + codes)
            entries.append((places[alts, features], values))

        stored = {part: getattr(block, part)[: len(columns)] for part, columns in self.split.stored.items()}
        return SparseBlock(
            **(block.field_values() | stored),
            split=self.split,
            positions=np.array([positions for positions, _ in entries]),
            values=np.array([np.broadcast_to(values, block.shape) for _, values in entries]),
        )

    def _coded(self, block: Block, part: str) -> list[tuple[range, Array, Array]]:
        """Each group, which of its columns each row has (or -1), and the value there."""
        matrix = getattr(block, part)
        runs = self.groups[part]
        rows = matrix[len(matrix) - 2 * len(runs) :]
        return [(run, rows[2 * i].astype(np.intp) - 1, rows[2 * i + 1]) for i, run in enumerate(runs)]
