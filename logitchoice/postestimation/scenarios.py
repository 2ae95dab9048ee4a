"""What averages share: the data to average over, ``at`` and ``by``, and laying out the answer."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample, require_pointwise
from logitchoice.exceptions import DataError, LogitChoiceError, one_or_many, shown, unknown
from logitchoice.formula.columns import aligned, plain_label, read_column, require_columns
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.sparse import expandable
from logitchoice.parallel import thread_map, total, worth_threads
from logitchoice.postestimation.derived import Derived, stacked_index
from logitchoice.postestimation.editing import View
from logitchoice.postestimation.fit import Fit

_CASES_TO_BATCH = 20_000
_NODE_BATCHES = 8
_BATCHES = 8

Sums = tuple[Array, Array]  # values (...), and their Jacobian (..., P)


def alternative_index(sample: Sample, name: str = "alternative") -> pd.Index:
    if not sample.alternatives:
        raise LogitChoiceError("This is reported by alternative, and these have no labels. Fit the model with alt=.")
    limits.within(len(sample.alternatives), limits.PARAMETERS, "Alternatives to report on", "Are their labels ids?")
    return sample.alternative_labels.rename(name)


def model_variables(design: Design) -> list[Any]:
    """The data columns that utility depends on, other than the alternatives' labels and a column of ones."""
    ones = set(design.constant_columns)
    return [name for name in design.variables() if name != design.roles.alt and name not in ones]


def require_variable(design: Design, name: Any) -> None:
    if np.ndim(name) or name not in (known := [*model_variables(design), *design.roles.offset_columns]):
        raise DataError(
            f"{unknown('variable', name, model_variables(design) if np.ndim(name) else known)} Only a column "
            "that the formula uses has an effect."
        )


def settings(design: Design, at: Mapping[Any, Any] | None) -> tuple[list[dict[Any, Any]], pd.Index | None]:
    """Each combination of the values in ``at``, and their labels if any column is given a list."""
    if at is None:
        return [{}], None
    if not isinstance(at, Mapping):
        raise LogitChoiceError(f"at must be a dictionary such as {{'age': [30, 60]}}, not {at!r}.")
    at = {name: list(values) if isinstance(values, Iterator) else values for name, values in at.items()}
    count = math.prod(len(values) for values in at.values() if pd.api.types.is_list_like(values))
    limits.within(count, limits.SETTINGS, "Combinations of the values in at", "Use fewer.", LogitChoiceError)
    lists = {name: one_or_many(values) for name, values in at.items()}
    for name, values in lists.items():
        require_variable(design, name)
        require_pointwise(design.factors_using(name))
        if not values:
            raise DataError(f"at gives no value for {shown(name)}.")
        for value in values:
            if np.ndim(value) or pd.isna(value):
                raise DataError(f"at needs a value, or a list of values, for {shown(name)}; got {value!r}.")
    combinations = [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]
    listed = [name for name in at if pd.api.types.is_list_like(at[name])]
    if not listed:
        return combinations, None
    index = pd.MultiIndex.from_tuples([tuple(each[name] for name in listed) for each in combinations], names=listed)
    return combinations, index if len(listed) > 1 else index.get_level_values(0)


def _subgroups(sample: Sample, frame: pd.DataFrame, by: Any) -> tuple[Array, pd.Index]:
    """Each case's group, and the groups' labels. ``frame`` has a row for each of the sample's input rows."""
    several = isinstance(by, list | tuple) and len(by) != len(frame)
    codes, labels = np.zeros(len(sample.first), np.intp), None
    for key in by if several else [by]:
        if np.ndim(key):
            name, series = getattr(key, "name", None) or "group", pd.Series(aligned(key, frame, "by"))
        else:
            require_columns(frame, [key], " For a column that the model does not keep, pass data= too.")
            name, series = key, frame[key]
        inner, found = sample.case_labels(read_column(series, name), f"by={shown(name)}")
        found = pd.Index(list(map(plain_label, found.tolist())), name=name, tupleize_cols=False)
        present, codes = np.unique(codes * len(found) + inner, return_inverse=True)
        labels = (found if labels is None else stacked_index(labels, found))[present]
    assert labels is not None
    return codes, labels


def batch_sum(
    population: Population, function: Callable[[Iterable[View]], Any], views: list[View], setting: Mapping[Any, Any]
) -> Any:
    """The sum of a function over a few batches of the views, whose number does not depend on the threads."""
    batches = [views[first::_BATCHES] for first in range(min(_BATCHES, len(views)))]
    threaded = population.is_mixture or worth_threads([view.block for view in views])
    return total(thread_map(lambda batch: function(view.at(setting) for view in batch), batches, threaded))


@dataclass(frozen=True)
class Averaging:
    """A sample, cut into the cells that an answer is wanted for: each setting of ``at`` within each group."""

    fit: Fit
    sample: Sample
    settings: Sequence[Mapping[Any, Any]]
    groups: Array | None
    cells: pd.Index | None

    @classmethod
    def of(cls, fit: Fit, data: Any, by: Any = None, at: Any = None) -> "Averaging":
        sample, frame = fit.averaging_sample(data)
        combinations, cells = settings(fit.design, at)
        groups = None
        if by is not None:
            groups, labels = _subgroups(sample, frame, by)
            what, remedy = "Groups times combinations of the values in at", "Use fewer."
            limits.within(len(labels) * len(combinations), limits.CELLS, what, remedy, LogitChoiceError)
            cells = labels if cells is None else stacked_index(labels, cells)
        return cls(fit, sample, combinations, groups, cells)

    @property
    def design(self) -> Design:
        return self.fit.design

    @property
    def population(self) -> Population:
        """For effects, which need many passes. Where every cell has many cases, they share out a mixture's nodes."""
        population = self.fit.population
        smallest = len(self.sample.first) if self.groups is None else np.bincount(self.groups).min()
        many = smallest >= _CASES_TO_BATCH and population.membership is None and population.is_mixture
        return replace(population, batches=_NODE_BATCHES) if many else population

    @property
    def n_groups(self) -> int:
        return 1 if self.groups is None else int(self.groups.max()) + 1

    def views(self, group: int) -> list[View]:
        blocks = self.sample.blocks
        if self.groups is not None:
            members = ((block, np.flatnonzero(self.groups[block.cases] == group)) for block in blocks)
            blocks = [block.take(cases) for block, cases in members if len(cases)]
        return [View.of(self.design, block, self.sample.table) for block in expandable(blocks)]

    def each_cell(self, function: Callable[[list[View], Mapping[Any, Any]], Any]) -> list[Any]:
        return [
            function(views, setting) for views in map(self.views, range(self.n_groups)) for setting in self.settings
        ]

    def batch_sums(self, function: Callable[[Iterable[View]], Any]) -> list[Any]:
        """For each cell, the sum of a function over batches of its blocks."""
        return self.each_cell(partial(batch_sum, self.fit.population, function))

    def sums(self, function: Callable[[View], Any]) -> list[Any]:
        """For each cell, the sum of a function over its blocks."""
        return self.batch_sums(lambda views: total(map(function, views)))

    def derived(
        self,
        title: str,
        cells: Sequence[Sums],
        rows: pd.Index,
        columns: pd.Index | None = None,
        notes: Sequence[str] = (),
    ) -> Derived:
        """The delta method, and the layout: cells become rows, or lead the rows of a table."""
        values = np.concatenate([np.reshape(values, -1) for values, _ in cells])
        jacobian = np.concatenate([jacobian.reshape(-1, jacobian.shape[-1]) for _, jacobian in cells])
        if self.cells is not None:
            rows, columns = (self.cells, rows) if columns is None else (stacked_index(self.cells, rows), columns)
        return self.fit.derived(title, values, jacobian @ self.fit.root, rows, columns, notes)


def ratio(numerator: Sums, denominator: Sums) -> Sums:
    """The quotient rule. Denominators broadcast against numerators; where one is zero the answer is NaN."""
    (top, of_top), (bottom, of_bottom) = numerator, denominator
    bottom = np.where(bottom == 0, np.nan, bottom)
    values = top / bottom
    return values, (of_top - values[..., None] * of_bottom) / bottom[..., None]


def mean(sums: Sums, weight: Array | float) -> Sums:
    return ratio(sums, (np.asarray(weight, float), np.zeros(1)))
