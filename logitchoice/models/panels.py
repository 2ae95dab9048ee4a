"""What the models whose tastes vary over people share."""

from collections.abc import Callable
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.panel import gather_panels
from logitchoice.partitions import Blocks

_PANELS_WANTED = 4  # so that threads have work to share,
_ROWS_PER_PANEL = (2_000, 20_000)  # while Python's overhead stays small and temporaries in the cache


def _regrouped(sample: Sample) -> Sample:
    rows = int(np.clip((len(sample.rows) - len(sample.first)) // _PANELS_WANTED + 1, *_ROWS_PER_PANEL))
    return sample.with_blocks(gather_panels(sample.blocks, sample.case_units, sample.first_rank, rows))


def panels(blocks: Blocks) -> Blocks:
    """Blocks of cases as panels of units."""
    return Blocks(blocks.pieces.transform(_regrouped))


def _own_utilities(coefs: Array, units: Array, block: Block) -> Array:
    utilities = np.einsum("kjn,nk->jn", block.expanded(), coefs[units[block.cases]])
    return utilities if block.offset is None else utilities + block.offset


def personal_utilities(sample: Sample, coefs: Array) -> Callable[[Block], Array]:
    """A block's utilities where each unit has its own row of (units, K) coefficients."""
    return partial(_own_utilities, coefs, sample.case_units)
