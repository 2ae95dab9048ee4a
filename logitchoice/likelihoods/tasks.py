"""A person's likelihood given their vector, from a kernel that knows only blocks of cases.

Each task at each vector becomes a case of its own, with its index as the offset. One call of the kernel then gives
all their scores, and central differences of those give the information.
"""

from collections.abc import Callable, Iterator

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.panel import Conditional, Panel, packed_size, pairs
from logitchoice.likelihoods.structure import Structure

_STEP = 1e-4  # in utility, or in a rule's own parameter

OfCases = Callable[[Block, Array], Array]  # a kernel's ``loglikes`` or ``scores``


def _cases(panel: Panel, units: Array, tasks: Array, n_slots: int, coefs: Array) -> Block:
    """Tasks with this many alternatives, each at all of its unit's (K, n, R) coefficients."""
    n_draws = coefs.shape[-1]
    rejected = slice(n_slots - 1)
    # The chosen alternative is the origin. It gets its slot back, among the others in their own order.
    alts = panel.alts[units, :n_slots, tasks]
    order = np.argsort(alts, axis=1)
    design = np.insert(panel.design[units, rejected, tasks], 0, 0.0, axis=1)
    index = np.einsum("mjk,kmr->mjr", design, coefs[:, units])
    if panel.offset is not None:
        index[:, 1:] += panel.offset[units, rejected, tasks][:, :, None]
    in_order = np.arange(len(units))[:, None], order

    n_cases = len(units) * n_draws
    no_traits = np.empty((0, n_cases))
    return Block(
        structure=Structure(int(alts.max()) + 1, len(coefs), 0, 0),
        generic=design[in_order].T.repeat(n_draws, axis=-1),
        individual=no_traits,
        specific=np.empty((0, n_slots, n_cases)),
        membership=no_traits,
        scale=no_traits,
        means=no_traits,
        alts=alts[in_order].T.repeat(n_draws, axis=-1),
        offset=index[in_order].swapaxes(0, 1).reshape(n_slots, n_cases),
        counts=(order == 0).T.repeat(n_draws, axis=-1),
        trials=None,
        weights=np.ones(n_cases),
        cases=np.arange(n_cases),
        rows=np.arange(n_cases)[None],
    )


def _information(scores: OfCases, block: Block, point: Array) -> Array:
    """Each case's, packed."""
    sizes = np.ones(len(point))
    largest = np.abs(block.generic).max(axis=(1, 2))
    sizes[: len(largest)] = np.where(largest > 0, largest, 1)
    steps = _STEP / sizes
    slopes = np.stack([scores(block, point - move) - scores(block, point + move) for move in np.diag(steps)])
    rows, columns, _ = pairs(len(point))
    return slopes[rows, columns] / (2 * steps[rows, None])


def _batches(panel: Panel, own: Array) -> Iterator[tuple[Array, Array, int, Array]]:
    """The units and tasks with one number of alternatives, and the vectors with one value of the rule's parameters."""
    sizes = (panel.alts >= 0).sum(axis=1)
    # A first row of zeros keeps this from failing for a rule with no parameters.
    distinct, which = np.unique(np.insert(own, 0, 0.0, axis=0), axis=1, return_inverse=True)
    for n_slots in np.unique(sizes[sizes > 0]).tolist():
        units, tasks = np.nonzero(sizes == n_slots)
        for number in range(distinct.shape[1]):
            yield units, tasks, n_slots, np.flatnonzero(which.reshape(-1) == number)


def conditional_by_tasks(loglikes: OfCases, scores: OfCases, panel: Panel, vectors: Array, order: int) -> Conditional:
    """See `ChoiceKernel.conditional`. The rule's own parameters must be the same for every unit."""
    size, n_units, n_draws = vectors.shape
    coefs, own = np.split(vectors, [panel.design.shape[-1]])
    n_rows = [1, 1 + size, 1 + size + packed_size(size)][order]
    sums = np.zeros((n_rows, n_units, n_draws))
    for units, tasks, n_slots, draws in _batches(panel, own[:, 0]):
        block = _cases(panel, units, tasks, n_slots, coefs[:, :, draws])
        point = np.r_[np.zeros(len(coefs)), own[:, 0, draws[0]]]
        rows = [loglikes(block, point)[None]]
        if order >= 1:
            rows.append(scores(block, point))
        if order == 2:
            rows.append(_information(scores, block, point))
        by_task = np.concatenate(rows).reshape(n_rows, len(units), len(draws))
        present, firsts = np.unique(units, return_index=True)
        sums[:, present[:, None], draws] += np.add.reduceat(by_task, firsts, axis=1)
    return Conditional(sums[0], sums[1 : 1 + size], sums[1 + size :])
