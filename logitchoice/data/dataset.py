"""A model's data: the design, the estimation rows if it still has them, and the way in for new frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, ColumnOrValues, Data, Values
from logitchoice.data.arrays import exog_frame
from logitchoice.data.design import Design
from logitchoice.data.fingerprint import fingerprint
from logitchoice.data.learning import Census
from logitchoice.data.sample import Sample, new_sample, with_group_sizes
from logitchoice.data.sources import CaseLabels, Source, is_dask
from logitchoice.data.specification import ROW_PARTS
from logitchoice.exceptions import DataError, LogitChoiceError, listing, shown, unknown
from logitchoice.formula.columns import aligned, as_frame, require_columns
from logitchoice.likelihoods import null
from logitchoice.likelihoods.panel import gather_panels
from logitchoice.parallel import total
from logitchoice.partitions import Blocks, InMemory, Partitions

_PANELS_WANTED = 4  # so that threads have work to share,
ROWS_PER_PANEL = (2_000, 20_000)  # while Python's overhead stays small and temporaries in the cache


class Baselines(NamedTuple):
    """What a fit's statistics and tests need of the rows, once those are gone."""

    llnull: float
    llzero: float
    fingerprint: dict[str, Any]
    trait_centre: Sequence[float] = ()


def _as_panels(sample: Sample) -> Sample:
    rejected = len(sample.rows) - len(sample.first)
    rows = int(np.clip(rejected // _PANELS_WANTED + 1, *ROWS_PER_PANEL))
    return sample.with_blocks(gather_panels(sample.blocks, sample.case_units, sample.first_rank, rows))


def _squares(sample: Sample) -> tuple[dict[str, Array], int, int]:
    return sample.squares, len(sample.rows), len(sample.first)


def _require_steady_traits(design: Design, sample: Sample) -> None:
    """A person has one set of tastes, and so one value of each trait that moves their means."""
    for name in design.variables("means"):
        differs = sample.table.whole(name).differs(sample.first, sample.unit_rows[sample.case_units])
        if differs.any():
            people = sample.unit_index()[np.unique(sample.case_units[differs])]
            raise DataError(
                f"{shown(name)} (means) varies within {shown(design.roles.panel)} {listing(people)}. It must have one "
                "value for each unit of the panel."
            )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Whatever it caches follows from its fields.

    Attributes
    ----------
    source
        The user's table, from which further columns can be read.
    samples
        The estimation data. None in saved results.
    closed
        Whether an alternative that the fit never saw is always refused.
    stored
        The baselines, where they were saved.
    """

    design: Design
    census: Census
    source: Source | None
    samples: Partitions | None
    closed: bool = False
    stored: Baselines | None = None

    # The estimation data.

    @property
    def pieces(self) -> Partitions:
        if self.samples is None:
            raise LogitChoiceError(
                "This needs the estimation rows, which saved results do not hold. Pass data= if the call takes it; or "
                "use pickle, which keeps the columns that were used."
            )
        return self.samples

    @property
    def blocks(self) -> Blocks:
        return Blocks(self.pieces)

    @cached_property
    def panels(self) -> Blocks:
        """The same cases, unit by unit."""
        return Blocks(self.pieces.transform(_as_panels))

    @property
    def has_local_rows(self) -> bool:
        return isinstance(self.samples, InMemory)

    def require_local_rows(self) -> InMemory:
        pieces = self.pieces
        if not isinstance(pieces, InMemory):
            raise LogitChoiceError(
                "This is not supported on a Dask DataFrame, since it would bring the rows to this process. Pass a "
                "pandas sample as data= if the call takes it."
            )
        return pieces

    @property
    def sample(self) -> Sample:
        return self.require_local_rows().piece

    @cached_property
    def n_choices(self) -> float:
        """Their weighted number."""
        return float(sum(self.pieces.gather(lambda sample: sum(block.choice_weights.sum() for block in sample.blocks))))

    @cached_property
    def column_sizes(self) -> dict[str, Array]:
        """By part, the root mean square of each design column."""
        squares, rows, cases = total(self.pieces.gather(_squares))
        return {part: np.sqrt(sums / (rows if part in ROW_PARTS else cases)) for part, sums in squares.items()}

    @cached_property
    def scale_centre(self) -> Array:
        """The mean of each column of the scale."""
        return self.blocks.sum(lambda block: block.scale @ block.choice_weights) / self.n_choices

    @cached_property
    def scale_range(self) -> tuple[Array, Array]:
        """The least and the greatest value of each."""
        lows, highs = zip(*self.blocks.map(lambda block: (block.scale.min(1), block.scale.max(1))), strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)

    @property
    def scale_distances(self) -> Array:
        """How far each of those ranges is from zero."""
        lowest, highest = self.scale_range
        return np.maximum(lowest, -highest).clip(0)

    @property
    def is_labelled(self) -> bool:
        """Whether alternatives recur from case to case, and are not just ids of rows."""
        count = len(self.design.alternatives)
        return count > 0 and (self.design.structure.n_features > 0 or count <= self.census.n_rows / 2)

    @property
    def is_cross_section(self) -> bool:
        return self.census.n_cases == self.census.n_units

    # What outlives the rows.

    @cached_property
    def llnull(self) -> float:
        if self.stored:
            return self.stored.llnull
        return null.constants_only_loglike(self.blocks) if self.is_labelled else np.nan

    @cached_property
    def llzero(self) -> float:
        return self.stored.llzero if self.stored else null.equal_shares_loglike(self.blocks)

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        if self.stored:
            return self.stored.fingerprint
        return fingerprint(self.design, self.blocks, self.is_labelled, self.llzero)

    @cached_property
    def trait_centre(self) -> Array:
        """The weighted mean over people of each column of ``means``."""
        if self.stored:
            return np.array(self.stored.trait_centre, float)
        if not self.design.means:
            return np.zeros(0)
        sums, weight = self.panels.sum(lambda panel: (panel.weights @ panel.means, panel.weights.sum()))
        return sums / weight

    @property
    def baselines(self) -> Baselines:
        return Baselines(self.llnull, self.llzero, self.fingerprint, self.trait_centre.tolist())

    # The same design on other rows.

    def without_rows(self) -> "Dataset":
        return replace(self, source=None, samples=None, stored=self.baselines)

    def with_blocks(self, blocks: Blocks) -> "Dataset":
        """The same cases, with their columns transformed."""
        return self if blocks.pieces is self.samples else replace(self, samples=blocks.pieces)

    def on(self, sample: Sample) -> "Dataset":
        if self.has_local_rows and sample is self.sample:
            return self
        return replace(self, samples=InMemory(sample), stored=None)

    def with_labels(self, wanted: Mapping[str, ColumnOrValues]) -> tuple["Dataset", dict[str, CaseLabels]]:
        """The same cases, in a form from which each of the wanted columns can be read; and how to read it."""
        pieces = self.pieces
        assert self.source is not None
        samples, labels = self.source.with_labels(self.design, self.census, pieces, wanted)
        return self.with_blocks(Blocks(samples)), labels

    # New data.

    def frame_of(self, data: Data) -> pd.DataFrame:
        """The user's data as a frame of our own."""
        from_arrays = self.design.formula is None
        if is_dask(data):
            raise LogitChoiceError("Only predict() takes a Dask DataFrame. Pass a pandas sample of it.")
        if from_arrays and not isinstance(data, pd.DataFrame | Mapping):
            return exog_frame(data, self.design.variables())
        if isinstance(data, pd.Series):
            data = data.to_frame().T.infer_objects()
        frame = as_frame(data)
        return frame.rename(columns=str) if from_arrays else frame

    def _add_columns(self, frame: pd.DataFrame, columns: Mapping[str, Values]) -> None:
        """Put arrays of ids, flags or offsets where the model reads them."""
        roles = self.design.roles
        names = {
            "case": next(iter(roles.case), None),
            "offset": next(iter(roles.offset_columns), None),
            "alt": roles.alt,
            "panel": roles.panel,
            "available": roles.available,
        }
        known = [role for role, name in names.items() if name is not None]
        for role, values in columns.items():
            if role not in known:
                raise TypeError(unknown("keyword", role, ["data", "which", *known]))
            frame[names[role]] = aligned(values, frame, role)

    def new_sample(
        self, data: Data, *, outcome: bool = False, whole_units: bool = False, averaged: bool = False
    ) -> Sample:
        """Encode other data. Those to be ``averaged`` over need their weights, and labels to report by."""
        frame = self.frame_of(data)
        panel = self.design.roles.panel
        if whole_units and panel is not None:
            require_columns(frame, [panel], " It says which cases are one person's.")
        sample = new_sample(
            self.design, frame, outcome=outcome, weights=averaged, closed=self.closed, labelled=averaged
        )
        if whole_units:
            _require_steady_traits(self.design, sample)
        return sample

    def prediction_sample(
        self, data: Data | None, columns: Mapping[str, Values] | None = None, whole_units: bool = False
    ) -> Sample:
        """The cases to predict: those of the data, or else of the estimation."""
        if columns:
            data = self.frame_of(self.sample.table.frame if data is None else data)
            self._add_columns(data, columns)
        if data is not None:
            return self.new_sample(data, whole_units=whole_units)
        if not (self.sample.dropped or self.sample.incomplete_rows):
            return self.sample
        try:
            # Cases that add nothing to the fit can still be predicted, unless they alone hold some level.
            return self.new_sample(self.sample.table.frame)
        except LogitChoiceError:
            return self.sample

    def grouped_sample(self, data: Data | None) -> Sample:
        """Groups with their sizes, to draw counts for."""
        if data is None:
            return self.sample
        return with_group_sizes(self.design, self.new_sample(data), self.frame_of(data))

    def weighted_sample(self, data: Data | None, outcome: bool) -> tuple[Sample, pd.DataFrame]:
        """A sample to average over, and the frame that it came from. Groups count by their size."""
        if data is None:
            return self.sample, self.sample.table.frame
        frame = self.frame_of(data)
        sample = self.new_sample(frame, outcome=outcome, whole_units=outcome, averaged=True)
        if self.design.grouped and not outcome:
            sample = with_group_sizes(self.design, sample, frame)
        return sample, frame
