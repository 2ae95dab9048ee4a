"""People's choices, laid out for evaluation at many coefficient vectors each: draws, or latent classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block

_MOST_PADDING = 1.25


@dataclass(frozen=True)
class Panel:
    """Units of like shape, padded to ``T`` tasks with ``J`` alternatives that were not chosen."""

    design: Array  # (n, J, T, K): each rejected alternative less the chosen one
    offset: Array | None  # (n, J, T): minus infinity in padding
    membership: Array  # (n, K)
    scale: Array  # (n, T, S); or (n, 1, S) where no unit's scale changes between its tasks
    weights: Array  # (n,)
    cases: Array  # (n,): each unit's first case
    ranks: Array  # (n,): each unit's place in the sorted ids of the whole data set

    def __len__(self) -> int:
        return len(self.weights)

    def width(self, size: int, order: int) -> int:
        """About how many doubles a unit's likelihood needs, at one vector of this size."""
        _, slots, tasks, _ = self.design.shape
        derivatives = size * self.scale.shape[1]
        if order < 2:
            return max(slots * tasks, 2 * derivatives)
        return max(slots * tasks, 2 * derivatives, size * max(tasks, derivatives))

    def reweighted(self, factors: Array) -> "Panel":
        """The panel with each unit's weight multiplied by the factor of its first case."""
        return replace(self, weights=self.weights * factors[self.cases])

    def __getitem__(self, units: slice | Array) -> "Panel":
        return replace(self, **{name: value[units] for name, value in vars(self).items() if value is not None})


@cache
def pairs(size: int) -> tuple[Array, Array, Array]:
    """How a symmetric matrix is packed: the row and column of each packed entry, and the entry of each cell."""
    rows, columns = np.triu_indices(size)
    entry = np.empty((size, size), int)
    entry[rows, columns] = entry[columns, rows] = np.arange(len(rows))
    return rows, columns, entry


def pair_runs(size: int) -> Iterator[tuple[int, slice]]:
    """Each row of a packed symmetric matrix, and where its entries from the diagonal onwards lie."""
    entry = pairs(size)[2]
    return ((row, slice(entry[row, row], entry[row, -1] + 1)) for row in range(size))


def pair_products(values: Array, out: Array | None = None) -> Array:
    """(K, ...) to the packed products of every two, (K (K + 1) / 2, ...)."""
    products = np.empty((len(pairs(len(values))[0]), *values.shape[1:])) if out is None else out
    for row, run in pair_runs(len(values)):
        np.multiply(values[row], values[row:], out=products[run])
    return products


class Conditional(NamedTuple):
    """A unit's likelihood given its coefficients."""

    loglike: Array  # (n, R)
    score: Array  # (K, n, R)
    information: Array  # (K (K + 1) / 2, n, R)


def posterior(log_terms: Array) -> tuple[Array, Array]:
    """The log of the sum over the last axis, and each term's share of it."""
    largest = log_terms.max(axis=-1, keepdims=True)
    shares = np.exp(log_terms - largest)
    total = shares.sum(axis=-1, keepdims=True)
    shares /= total
    return (largest + np.log(total))[..., 0], shares


def _rejected_rows(blocks: Sequence[Block], sizes: Array) -> tuple[Array, Array, Array]:
    """The design and offset of every rejected slot, less the chosen one's, and where each case's start.

    One more row, of padding, comes last.
    """
    starts = np.cumsum(sizes) - sizes
    design = np.zeros((sizes.sum() + 1, blocks[0].structure.size))
    offset = np.zeros(len(design))
    offset[-1] = -np.inf
    for block in blocks:
        slots, n = block.shape
        chosen, case = block.outcome.argmax(axis=0), np.arange(n)
        places = np.arange(slots - 1)[:, None]
        rejected, target = places + (places >= chosen), starts[block.cases] + places
        expanded = block.expanded().transpose(1, 2, 0)
        design[target] = expanded[rejected, case] - expanded[chosen, case]
        if block.offset is not None:
            offset[target] = block.offset[rejected, case] - block.offset[chosen, case]
    return design, offset, starts


def _like_shaped(tasks: Array, widths: Array, rows_per_panel: int) -> Iterator[Array]:
    """Groups of units that can be padded to one shape with little waste."""
    shapes = np.log(np.stack([tasks, widths])) // np.log(_MOST_PADDING)
    order = np.lexsort(shapes)
    for units in np.split(order, np.flatnonzero(np.diff(shapes[:, order]).any(axis=0)) + 1):
        rows = len(units) * tasks[units].max() * widths[units].max()
        yield from np.array_split(units, min(-(-rows // rows_per_panel), len(units)))


def gather_panels(blocks: Sequence[Block], units: Array, first_rank: int, rows_per_panel: int) -> list[Panel]:
    """Regroup blocks of cases by unit. ``units`` gives each case's unit, and does not decrease."""
    if not blocks:
        return []
    sizes, weights = np.empty(len(units), int), np.empty(len(units))
    membership = np.empty((len(units), len(blocks[0].membership)))
    scale = np.empty((len(units), len(blocks[0].scale)))
    for block in blocks:
        scale[block.cases] = block.scale.T
        sizes[block.cases], weights[block.cases] = block.shape[0] - 1, block.weights
        membership[block.cases] = block.membership.T
    design, offset, starts = _rejected_rows(blocks, sizes)
    tasks = np.bincount(units)
    first_case = np.cumsum(tasks) - tasks
    widths = np.maximum.reduceat(sizes, first_case)
    panels = []
    for group in _like_shaped(tasks, widths, rows_per_panel):
        task, slot = np.arange(tasks[group].max()), np.arange(widths[group].max())[:, None]
        first = first_case[group]
        case = np.minimum(first[:, None] + task, len(units) - 1)[:, None, :]
        real = (task < tasks[group][:, None, None]) & (slot < sizes[case])
        rows = np.where(real, starts[case] + slot, -1)
        offsets = offset[rows] if offset[rows].any() else None
        # A task of padding takes the scale of the unit's first, so that it does not count as a change.
        scales = scale[np.where(real[:, 0], case[:, 0], first[:, None])]
        if (scales == scales[:, :1]).all():
            scales = scales[:, :1]
        panels.append(
            Panel(design[rows], offsets, membership[first], scales, weights[first], first, group + first_rank)
        )
    return panels
