"""Means, within each group of cases, of what depends on the choosers' traits alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from logitchoice._typing import Array, Label
from logitchoice.data.sample import Sample
from logitchoice.formula.columns import Column
from logitchoice.postestimation.scenarios import Averaging


@dataclass(frozen=True)
class Profiles:
    """The combinations of some traits that occur, and the share of each group that has each."""

    traits: Mapping[Label, Column]
    shares: Array | csr_array  # (groups, profiles)

    @property
    def n_groups(self) -> int:
        return self.shares.shape[0]

    @property
    def count(self) -> int:
        return self.shares.shape[1]

    def means(self, values: Array) -> Array:
        """(groups, M), from M values for each profile in turn."""
        return self.shares @ values.reshape(self.count, -1)


@dataclass(frozen=True)
class Subgroups:
    """Cases, in groups. With no sample there is one group, of whose traits nothing is known."""

    sample: Sample | None
    traits: Sequence[Label]
    codes: Array  # (cases,): the group of each

    @classmethod
    def of(cls, averaging: Averaging) -> "Subgroups":
        if averaging.groups is None:
            return EVERYONE
        design = averaging.design
        traits = design.case_level if design.roles.long else design.variables()
        return cls(averaging.sample, traits, averaging.groups)

    @property
    def weights(self) -> csr_array:
        """(groups, cases): each case's share of its group."""
        assert self.sample is not None
        weights = self.sample.by_case(block.choice_weights for block in self.sample.blocks)
        with np.errstate(invalid="ignore"):
            shares = weights / np.bincount(self.codes, weights)[self.codes]
        return csr_array((shares, (self.codes, np.arange(len(shares)))))

    def profiles(self, traits: Sequence[Label]) -> Profiles:
        if self.sample is None or not traits:
            return Profiles({}, np.ones((self.codes.max() + 1, 1)))
        columns = {name: self.sample.table.whole(name).take(self.sample.first) for name in traits}
        keys = [np.unique(column.values, return_inverse=True)[1] for column in columns.values()]
        keys += [column.missing for column in columns.values() if column.missing is not None]
        _, first, owners = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
        membership = csr_array((np.ones(owners.size), (np.arange(owners.size), owners.reshape(-1))))
        return Profiles({name: column.take(first) for name, column in columns.items()}, self.weights @ membership)


EVERYONE = Subgroups(None, (), np.zeros(1, np.intp))
