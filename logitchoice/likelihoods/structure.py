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
        return None if self.n_specific else self.base

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The alternative and the feature of each coefficient that is not generic."""
        features, alts = np.indices((self.n_features, self.n_alts)).reshape(2, -1)
        absent = np.where(features < self.n_individual, self.base, -1 if self.outside is None else self.outside)
        alts, features = alts[alts != absent], features[alts != absent]
        order = np.lexsort([alts, features >= self.n_individual]) if self.by_outcome else slice(None)
        return alts[order], features[order]

    def trait_table(self, values: Array, axis: int = -1) -> Array:
        """A view of an axis that runs over the individual coefficients, as two: columns, and alternatives."""
        axis, sizes = axis % values.ndim, (self.n_individual, self.n_alts - 1)
        if not self.by_outcome:
            return values.reshape(*values.shape[:axis], *sizes, *values.shape[axis + 1 :])
        return values.reshape(*values.shape[:axis], *sizes[::-1], *values.shape[axis + 1 :]).swapaxes(axis, axis + 1)

    def trait_order(self, table: Array) -> Array:
        """The inverse of `trait_table`, for the last two axes."""
        return (table.swapaxes(-2, -1) if self.by_outcome else table).reshape(*table.shape[:-2], -1)

    @cached_property
    def places(self) -> Array:
        """The inverse of `cells`, (A, features). Where there is no coefficient it points one past the last."""
        places = np.full((self.n_alts, self.n_features), self.size)
        places[self.cells] = np.arange(self.n_generic, self.size)
        return places

    @cached_property
    def active_places(self) -> Array:
        return self.places[np.arange(self.n_alts) != self.idle]

    def table(self, coefs: Array) -> Array:
        """(..., P) coefficients as (..., A, features), with zeros where there is none."""
        table = np.zeros((*coefs.shape[:-1], self.n_alts, self.n_features))
        table[(..., *self.cells)] = coefs[..., self.n_generic : self.size]
        return table
