"""Which coefficients a utility has, and where each lies among them.

The design row of slot ``j`` is ``d_j``: its generic attributes, then the case's traits and the slot's specific
attributes in the place of the slot's alternative. Together those last two are the alternative's *features*.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitchoice._typing import Array


@dataclass(frozen=True)
class Structure:
    """Coefficients come in the order generic, individual, specific; the last two by column, then alternative.

    ``base`` has no individual coefficients and ``outside`` has no specific ones. With ``by_outcome``, the individual
    ones go by alternative, then column, as those of statsmodels' ``MNLogit`` do.
    """

    n_alts: int
    n_generic: int
    n_individual: int
    n_specific: int
    base: int = 0
    outside: int | None = None
    by_outcome: bool = False

    @property
    def n_features(self) -> int:
        return self.n_individual + self.n_specific

    @cached_property
    def size(self) -> int:
        with_specific = self.n_alts - (self.outside is not None)
        return self.n_generic + (self.n_alts - 1) * self.n_individual + with_specific * self.n_specific

    @property
    def idle(self) -> int | None:
        """The alternative that has no coefficients of its own, if there is one. The others are *active*."""
        if self.n_specific:
            return None
        return self.base

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The alternative and the feature of each coefficient that is not generic."""
        features, alts = np.indices((self.n_features, self.n_alts)).reshape(2, -1)
        is_specific = features >= self.n_individual
        present = is_specific | (alts != self.base)
        if self.outside is not None:
            present &= ~is_specific | (alts != self.outside)
        order = np.flatnonzero(present)
        if self.by_outcome:
            order = order[np.lexsort([alts[order], is_specific[order]])]
        return alts[order], features[order]

    def trait_table(self, values: Array, axis: int = -1) -> Array:
        """A view of an axis that runs over the individual coefficients, as two: columns, and alternatives."""
        axis %= values.ndim
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        if self.by_outcome:
            return values.reshape(*before, self.n_alts - 1, self.n_individual, *after).swapaxes(axis, axis + 1)
        return values.reshape(*before, self.n_individual, self.n_alts - 1, *after)

    def trait_order(self, table: Array) -> Array:
        """The inverse of `trait_table`, for the last two axes."""
        if self.by_outcome:
            table = table.swapaxes(-2, -1)
        return table.reshape(*table.shape[:-2], -1)

    @cached_property
    def places(self) -> Array:
        """The inverse of `cells`, (A, features). Where there is no coefficient it points one past the last."""
        places = np.full((self.n_alts, self.n_features), self.size)
        places[self.cells] = np.arange(self.n_generic, self.size)
        return places

    @cached_property
    def active_places(self) -> Array:
        """The rows of `places` of the active alternatives."""
        return self.places[np.arange(self.n_alts) != self.idle]

    def table(self, coefs: Array) -> Array:
        """(..., P) coefficients as (..., A, features), with zeros where there is none."""
        table = np.zeros((*coefs.shape[:-1], self.n_alts, self.n_features))
        alts, features = self.cells
        table[..., alts, features] = coefs[..., self.n_generic : self.size]
        return table
