"""Columns of the data that describe people, as numbers beside each person's choices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label
from logitchoice.data.dataset import Dataset
from logitchoice.data.distributed import DaskSource
from logitchoice.data.sample import Sample
from logitchoice.data.sources import CaseLabels, LocalSource
from logitchoice.exceptions import DataError, listing, shown, unknown
from logitchoice.formula.columns import plain_label
from logitchoice.likelihoods.panel import Panel, gather_panels
from logitchoice.partitions import Blocks

_ROWS_PER_PANEL = 20_000
_NUMBERS = ("integer", "floating", "mixed-integer-float", "boolean")


@dataclass(frozen=True)
class DescribedPanel(Panel):
    traits: Array  # (n, T)


class Trait(NamedTuple):
    """One column. A factor has a dummy for every level."""

    name: Label
    read: CaseLabels
    levels: pd.Index | None

    @property
    def rows(self) -> list[str]:
        if self.levels is None:
            return [str(self.name)]
        return [f"{self.name}[{plain_label(level)}]" for level in self.levels]

    def values(self, sample: Sample) -> Array:
        """(cases, rows)."""
        codes, labels = self.read(sample)
        units = sample.case_units
        varies = (np.diff(codes) != 0) & (np.diff(units) == 0)
        if varies.any():
            people = sample.unit_index()[np.unique(units[1:][varies])]
            raise DataError(
                f"{shown(self.name)} varies within the people {listing(people)}, so it is no trait of theirs. Give "
                "traits= columns with one value for each person."
            )
        if self.levels is None:
            return np.asarray(labels, float)[codes, None]
        return self.levels.get_indexer(labels)[codes, None] == np.arange(len(self.levels))


def _dtypes(data: Dataset) -> pd.Series:
    """Those of the user's table, by column."""
    source = data.source
    assert isinstance(source, LocalSource | DaskSource)
    return source.frame.dtypes if isinstance(source, LocalSource) else source.data.dtypes


def _levels(data: Dataset, name: Label, read: CaseLabels) -> pd.Index | None:
    """None for numbers and flags, unless their dtype or a plain ``C()`` in the model makes them a factor."""
    found = data.pieces.gather(lambda sample: read(sample)[1] if sample.blocks else None)
    labels = reduce(pd.Index.union, (each for each in found if each is not None))
    is_coded = any(each.bare and each.levels and each.columns == (name,) for each in data.design.factors)
    is_factor = isinstance(_dtypes(data)[name], pd.CategoricalDtype) or (is_coded and labels.inferred_type != "boolean")
    return labels if is_factor or labels.inferred_type not in _NUMBERS else None


def _described(traits: Sequence[Trait], sample: Sample) -> Sample:
    if not sample.blocks:
        return sample
    values = np.hstack([np.empty((len(sample.first), 0)), *(trait.values(sample) for trait in traits)])
    panels = gather_panels(sample.blocks, sample.case_units, sample.first_rank, _ROWS_PER_PANEL)
    return sample.with_blocks([DescribedPanel(**vars(panel), traits=values[panel.cases]) for panel in panels])


def with_traits(data: Dataset, names: Sequence[Label], kept: Sequence[Label]) -> tuple[list[Trait], Blocks]:
    """The traits, and the people as `DescribedPanel`s, from whose samples the ``kept`` columns can be read too."""
    columns = _dtypes(data).index.tolist()
    for name in names:
        if name not in columns:
            raise DataError(
                f"{unknown('column in traits', name, columns)} It must be in the data when the model is built, and a "
                "pickle keeps only the columns that the model uses."
            )
    data, readers = data.with_labels({f"The column {shown(name)}": name for name in dict.fromkeys([*names, *kept])})
    traits = [Trait(name, read, _levels(data, name, read)) for name, read in zip(names, readers.values(), strict=False)]
    return traits, Blocks(data.pieces.transform(partial(_described, traits)))
