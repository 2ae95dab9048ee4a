"""Willingness to pay under ``means``, where each cell of the table has the tastes of its own traits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label
from logitchoice.exceptions import LogitChoiceError, listing, shown
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.scenarios import Setting
from logitchoice.postestimation.subgroups import Subgroups
from logitchoice.postestimation.tastes import Estimates, RandomTastes, Ratios, SegmentTastes
from logitchoice.postestimation.utility_slopes import mean_traits


def _stacked(parts: Iterable[Estimates]) -> Estimates:
    values, roots = zip(*parts, strict=True)
    return Estimates(np.concatenate(values), np.vstack(roots))


@dataclass(frozen=True)
class TastesByCell:
    """As `RandomTastes`, for slopes and ratios whose rows come in equally long runs, one for each cell."""

    cells: Sequence[RandomTastes]
    segments: None = None
    notes: Sequence[str] = (
        "Medians among people who have the traits of at=, or exactly a group's mean traits. distribution() is among "
        "those people too.",
    )

    def _each(self, ratios: Ratios) -> Iterator[tuple[RandomTastes, Ratios]]:
        count = len(self.cells)
        return zip(
            self.cells, map(Ratios, np.split(ratios.attribute, count), np.split(ratios.price, count)), strict=True
        )

    def typical_slopes(self, slopes: Array) -> Estimates:
        return _stacked(map(RandomTastes.typical_slopes, self.cells, np.split(slopes, len(self.cells))))

    def typical_ratios(self, ratios: Ratios) -> Estimates:
        return _stacked(tastes.typical_ratios(own) for tastes, own in self._each(ratios))

    def drawn_ratios(self, ratios: Ratios, count: int, seed: int) -> Array:
        drawn = [tastes.drawn_ratios(own, count, seed) for tastes, own in self._each(ratios)]
        fewest = min(map(len, drawn))
        return np.hstack([each[:fewest] for each in drawn])

    def is_ratio_of_means(self, ratios: Ratios) -> bool:
        return self.cells[0].is_ratio_of_means(ratios)

    def require_ratio_of_means(self, ratios: Ratios) -> None:
        self.cells[0].require_ratio_of_means(ratios)

    def describe(self, ratios: Ratios, quantiles: Sequence[float], price: Label) -> pd.DataFrame:
        return pd.concat([tastes.describe(own, quantiles, price) for tastes, own in self._each(ratios)])


Tastes = SegmentTastes | RandomTastes | TastesByCell


def tastes_for(fit: Fit, ratios: Ratios, combinations: Sequence[Setting], groups: Subgroups) -> Tastes:
    """The tastes behind ratios that go by group, and within each by setting. Refuses if a trait is left open."""
    tastes = fit.tastes
    if not isinstance(tastes, RandomTastes):
        return tastes
    mixing, encoder = tastes.mixing, fit.design.parts["means"]
    used = np.flatnonzero(ratios.attribute.any(axis=0) | ratios.price.any(axis=0))
    # The scale of willingness-to-pay space cancels from every ratio.
    shifts = [shift for shift in mixing.shifts if shift.coefficient in used and shift.coefficient != mixing.price]
    if not shifts:
        return tastes

    columns = sorted({shift.trait for shift in shifts})
    names = [name for name in encoder.variables if not set(encoder.using(name)).isdisjoint(columns)]
    if unset := [name for name in names if name not in combinations[0] and name not in groups.traits]:
        example = ", ".join(f"{shown(name)}: ..." for name in unset)
        raise LogitChoiceError(
            f"Under means=, tastes depend on {listing(unset)}, so willingness to pay has no one value. Say where to "
            f"evaluate it: at={{{example}}}, or for which groups: by=."
        )
    profiles = groups.profiles([name for name in names if name not in combinations[0]])
    by_cell = np.stack([mean_traits(fit.design, columns, setting, profiles) for setting in combinations], axis=1)
    traits = np.tile(fit.data.trait_centre, (profiles.n_groups * len(combinations), 1))
    traits[:, columns] = by_cell.reshape(len(traits), -1)
    return TastesByCell([replace(tastes, traits=own) for own in traits])
