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
    alts: Array  # (n, 1 + J, T): the chosen alternative, and then the rejected; -1 in padding
    membership: Array  # (n, traits)
    scale: Array  # (n, T, S); or (n, 1, S) where no unit's scale changes between its tasks
    means: Array  # (n, Z): the traits that move the means of random coefficients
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
        arrays = {name: value[units] for name, value in vars(self).items() if value is not None}
        return replace(self, **arrays)


@cache
def pairs(size: int) -> tuple[Array, Array, Array]:
    """How a symmetric matrix is packed: the row and column of each packed entry, and the entry of each cell."""
    rows, columns = np.triu_indices(size)
    entry = np.empty((size, size), int)
    entry[rows, columns] = entry[columns, rows] = np.arange(len(rows))
    return rows, columns, entry


def packed_size(size: int) -> int:
    """The number of packed entries of a symmetric matrix."""
    return size * (size + 1) // 2


def packed_entries(size: int) -> Array:
    """(size, size): where each cell of a symmetric matrix lies among its packed entries."""
    return pairs(size)[2]


def pair_runs(size: int) -> Iterator[tuple[int, slice]]:
    """Each row of a packed symmetric matrix, and where its entries from the diagonal onwards lie."""
    entry = packed_entries(size)
    for row in range(size):
        yield row, slice(entry[row, row], entry[row, -1] + 1)


def pair_products(values: Array, out: Array | None = None) -> Array:
    """(K, ...) to the packed products of every two, (K (K + 1) / 2, ...)."""
    if out is None:
        out = np.empty((packed_size(len(values)), *values.shape[1:]))
    for row, run in pair_runs(len(values)):
        np.multiply(values[row], values[row:], out=out[run])
    return out


class Conditional(NamedTuple):
    """A unit's likelihood given its vector. Derivatives that were not asked for are empty."""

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


def _rejected_rows(blocks: Sequence[Block], sizes: Array) -> tuple[Array, Array, Array, Array]:
    """Every rejected slot's design and offset, less the chosen one's; its alternative; and where each case's start.

    One more row, of padding, comes last.
    """
    starts = np.cumsum(sizes) - sizes
    design = np.zeros((sizes.sum() + 1, blocks[0].structure.size))
    offset = np.zeros(len(design))
    offset[-1] = -np.inf
    alts = np.full(len(design), -1)
    for block in blocks:
        slots, n = block.shape
        chosen = block.outcome.argmax(axis=0)
        case = np.arange(n)
        places = np.arange(slots - 1)[:, None]
        rejected = places + (places >= chosen)  # (J - 1, n): the slots, stepping over the chosen one
        target = starts[block.cases] + places
        expanded = block.expanded().transpose(1, 2, 0)
        design[target] = expanded[rejected, case] - expanded[chosen, case]
        alts[target] = block.slot_alts[rejected, case]
        if block.offset is not None:
            offset[target] = block.offset[rejected, case] - block.offset[chosen, case]
    return design, offset, alts, starts


def _like_shaped(tasks: Array, widths: Array, rows_per_panel: int) -> Iterator[Array]:
    """Groups of units that can be padded to one shape with little waste."""
    # Shapes are binned on a log scale, so that within a bin neither side varies by more than the padding allowed.
    bins = np.log(np.stack([tasks, widths])) // np.log(_MOST_PADDING)
    order = np.lexsort(bins)
    new_bin = np.diff(bins[:, order]).any(axis=0)
    for units in np.split(order, np.flatnonzero(new_bin) + 1):
        rows = len(units) * tasks[units].max() * widths[units].max()
        n_panels = (rows + rows_per_panel - 1) // rows_per_panel
        yield from np.array_split(units, min(n_panels, len(units)))


def gather_panels(blocks: Sequence[Block], units: Array, first_rank: int, rows_per_panel: int) -> list[Panel]:
    """Regroup blocks of cases by unit. ``units`` gives each case's unit, and does not decrease."""
    if not blocks:
        return []

    # Put what is known of each case back in the sample's order.
    n_cases = len(units)
    sizes = np.empty(n_cases, int)  # rejected slots
    chosen = np.empty(n_cases, int)
    weights = np.empty(n_cases)
    membership = np.empty((n_cases, len(blocks[0].membership)))
    scale = np.empty((n_cases, len(blocks[0].scale)))
    means = np.empty((n_cases, len(blocks[0].means)))
    for block in blocks:
        sizes[block.cases] = block.shape[0] - 1
        chosen[block.cases] = (block.slot_alts * block.outcome).sum(axis=0)
        weights[block.cases] = block.weights
        membership[block.cases] = block.membership.T
        scale[block.cases] = block.scale.T
        means[block.cases] = block.means.T
    design, offset, alts, starts = _rejected_rows(blocks, sizes)

    tasks = np.bincount(units)
    first_case = np.cumsum(tasks) - tasks
    widths = np.maximum.reduceat(sizes, first_case)
    panels = []
    for group in _like_shaped(tasks, widths, rows_per_panel):
        first = first_case[group]
        task = np.arange(tasks[group].max())
        slot = np.arange(widths[group].max())[:, None]
        case = np.minimum(first[:, None] + task, n_cases - 1)[:, None, :]  # (n, 1, T)
        real = (task < tasks[group][:, None, None]) & (slot < sizes[case])  # (n, J, T)
        rows = np.where(real, starts[case] + slot, -1)  # The last row is padding.

        offsets = None
        if offset[rows].any():
            offsets = offset[rows]
        # A task of padding takes the scale of the unit's first, so that it does not count as a change.
        scales = scale[np.where(real[:, 0], case[:, 0], first[:, None])]
        if (scales == scales[:, :1]).all():
            scales = scales[:, :1]
        ranks = group + first_rank
        labels = np.concatenate([np.where(real[:, :1], chosen[case], -1), alts[rows]], axis=1)
        panels.append(
            Panel(design[rows], offsets, labels, membership[first], scales, means[first], weights[first], first, ranks)
        )
    return panels
