"""What averages share: the data to average over, ``at`` and ``by``, and laying out the answer."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array, At, By, Data, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample, require_pointwise
from logitchoice.exceptions import DataError, LogitChoiceError, counted, listing, one_or_many, shown, unknown
from logitchoice.formula.columns import aligned, plain_label, read_column, require_columns
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.sparse import expandable
from logitchoice.parallel import thread_map, total, worth_threads
from logitchoice.postestimation.derived import Derived, stacked_index
from logitchoice.postestimation.editing import OfAlternative, View, column_of
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.people import People, is_conditional, require_posteriors_kept, split_cases
from logitchoice.postestimation.posteriors import Predictor
from logitchoice.report.meanings import HELD_AT, OBSERVED, SET_IN_TURN

_CASES_TO_BATCH = 20_000
_NODE_BATCHES = 8
_BATCHES = 8

_CONDITIONAL = "Conditional on each person's choices in the estimation data."
_NEAR_TARGETS = "The targets are the population's shares, so those of these people's own tastes differ a little."

T = TypeVar("T")

Setting = Mapping[Label, object]  # one value for each of some columns, or for an `OfAlternative`


class Sums(NamedTuple):
    """Values that add up over cases, with their Jacobian in the parameters."""

    values: Array  # (...)
    jacobian: Array  # (..., P)

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(self.values - other.values, self.jacobian - other.jacobian)

    def take(self, index: Array | int | tuple[Array, ...]) -> "Sums":
        return Sums(self.values[index], self.jacobian[index])


class Totals(NamedTuple):
    """Weighted sums, and the weight of the cases behind them."""

    sums: Sums
    weight: Array | float

    def mean(self) -> Sums:
        return ratio(self.sums, Sums(np.asarray(self.weight, float), np.zeros(1)))


def holds_several(value: Any) -> bool:
    """Whether anything that a user passes is a list or an array, as opposed to one label or number."""
    return np.ndim(value) > 0


def alternative_index(sample: Sample, name: str = "alternative") -> pd.Index:
    """The alternatives' labels, if they have any and are few enough to report on."""
    if not sample.alternatives:
        raise LogitChoiceError("This is reported by alternative, and these have no labels. Fit the model with alt=.")
    limits.within(len(sample.alternatives), limits.PARAMETERS, "Alternatives to report on", "Are their labels ids?")
    return sample.alternative_labels.rename(name)


def model_variables(design: Design) -> list[Label]:
    """The data columns that utility depends on, other than the alternatives' labels and a column of ones."""
    return [name for name in design.variables() if name != design.roles.alt and name not in design.ones]


def require_variable(design: Design, name: Label) -> None:
    """Refuse anything but the name of a column that utility depends on."""
    known = model_variables(design)
    if not holds_several(name):
        known += design.roles.offset_columns
        if name in known:
            return
    raise DataError(f"{unknown('variable', name, known)} Only a column that the formula uses has an effect.")


def offered_alternatives(sample: Sample) -> Array:
    """The positions of the alternatives that some case offers."""
    return np.flatnonzero(total(block.alternative_totals(np.ones(block.shape)) for block in sample.blocks))


def _require_settable(design: Design, key: Label, values: Sequence[object]) -> None:
    name = column_of(key)
    require_variable(design, name)
    require_pointwise(design.factors_using(name))
    if not values:
        raise DataError(f"at gives no value for {shown(_level_name(key))}.")
    for value in values:
        if holds_several(value) or pd.isna(value):
            raise DataError(f"at needs a value, or a list of values, for {shown(_level_name(key))}; got {value!r}.")


def _level_name(key: Label) -> Label:
    return str(key) if isinstance(key, OfAlternative) else key


def _is_by_alternative(values: Any, sample: Sample) -> bool:
    """Whether it is a Series under the alternatives' names. Numbered labels could as well be those of a list."""
    is_named = isinstance(values, pd.Series) and values.index.inferred_type in ("string", "categorical")
    return is_named and bool(values.index.isin(sample.alternatives).any())


def _by_alternative(design: Design, sample: Sample | None, name: Label, given: Mapping[Any, Any]) -> dict[Label, Any]:
    """``{"A": values}``, checked, under the keys of a setting."""
    require_variable(design, name)
    for_all = f"Give one value, or a list, for all: at={{{name!r}: ...}}."
    if sample is None:
        raise LogitChoiceError(
            f"at sets {shown(name)} for one alternative, which only averages over cases can do, such as shares(). "
            f"Willingness to pay is not one of them. {for_all}"
        )
    if not design.roles.long or name in design.case_level:
        raise DataError(f"{shown(name)} is a trait of the chooser, so at cannot set it for one alternative. {for_all}")
    if not given:
        raise DataError(f"at gives no value for {shown(name)}.")
    if not sample.alternatives:
        raise DataError(f"at sets {shown(name)} by alternative, and these have no labels. Fit the model with alt=.")
    offered = [sample.alternatives[alt] for alt in offered_alternatives(sample)]
    for label, values in given.items():
        if isinstance(values, Mapping):
            raise DataError(f"at needs a value, or a list of values, for {shown(label)}; got {values!r}.")
        if design.roles.outside is not None and label == design.roles.outside:
            raise DataError(f"{shown(label)} is the outside option. Its attributes count as zero, and cannot be set.")
        if label not in offered:
            raise DataError(
                f"at sets {shown(name)} for {shown(label)}, which is not on offer in these data. The alternatives "
                f"on offer are {listing(offered)}."
            )
    return {OfAlternative(name, plain_label(label)): values for label, values in given.items()}


def settings(design: Design, at: At | None, sample: Sample | None = None) -> tuple[list[Setting], pd.Index | None]:
    """Each combination of the values in ``at``, and their labels if any column is given a list.

    One alternative's value can be set only in a ``sample`` that offers it.
    """
    if at is None:
        return [{}], None
    if not isinstance(at, Mapping):
        raise LogitChoiceError(f"at must be a dictionary such as {{'age': [30, 60]}}, not {at!r}.")
    keyed: dict[Label, Any] = {}
    for name, values in dict[Label, Any](at).items():
        if sample is not None and _is_by_alternative(values, sample):
            values = dict(values.items())
        keyed |= _by_alternative(design, sample, name, values) if isinstance(values, Mapping) else {name: values}
    # An iterator can be read only once, and has no length.
    given = {name: list(values) if isinstance(values, Iterator) else values for name, values in keyed.items()}
    listed = [name for name, values in given.items() if pd.api.types.is_list_like(values)]
    count = math.prod(len(given[name]) for name in listed)
    limits.within(count, limits.SETTINGS, "Combinations of the values in at", "Use fewer.", LogitChoiceError)
    lists = {name: one_or_many(values) for name, values in given.items()}
    for name, values in lists.items():
        _require_settable(design, name, values)

    combinations: list[Setting] = [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]
    if not listed:
        return combinations, None
    labels = [tuple(each[name] for name in listed) for each in combinations]
    index = pd.MultiIndex.from_tuples(labels, names=list(map(_level_name, listed)))
    if len(listed) == 1:
        return combinations, index.get_level_values(0)
    return combinations, index


def cell_facts(combinations: Sequence[Setting], cells: pd.Index | None, n_by: int = 0) -> dict[str, str]:
    """Which columns of the labels were observed and which were set; and the values of ``at`` that no label shows."""
    labelled = [] if cells is None else list(cells.names)
    held = [
        name
        for name, value in combinations[0].items()
        if _level_name(name) not in labelled or all(other[name] == value for other in combinations)
    ]
    facts = {
        OBSERVED: labelled[:n_by],
        SET_IN_TURN: [_level_name(name) for name in combinations[0] if name not in held],
        HELD_AT: [f"{name} = {shown(plain_label(combinations[0][name]))}" for name in held],
    }
    return {title: ", ".join(map(str, parts)) for title, parts in facts.items() if parts}


def _grouping_column(frame: pd.DataFrame, key: Any) -> tuple[Label, pd.Series]:
    """The name and the values of one thing to group by: a column's name, or anything with a value for each row."""
    if holds_several(key):
        return getattr(key, "name", None) or "group", pd.Series(aligned(key, frame, "by"))
    require_columns(frame, [key], " For a column that the model does not keep, pass data= too.")
    return key, frame[key]


def grouping_keys(by: By, n_rows: int) -> list[Any]:
    """Each thing to group by. A list as long as the data is a value for each row, and so is one thing."""
    return list(by) if isinstance(by, list | tuple) and len(by) != n_rows else [by]


def _subgroups(sample: Sample, frame: pd.DataFrame, by: By) -> tuple[Array, pd.Index]:
    """Each case's group, and the groups' labels. ``frame`` has a row for each of the sample's input rows."""
    codes = np.zeros(len(sample.first), np.intp)
    labels = None
    for key in grouping_keys(by, len(frame)):
        name, series = _grouping_column(frame, key)
        inner, found = sample.case_labels(read_column(series, name), f"by={shown(name)}")
        found = pd.Index(list(map(plain_label, found.tolist())), name=name, tupleize_cols=False)
        present, codes = np.unique(codes * len(found) + inner, return_inverse=True)
        crossed = found if labels is None else stacked_index(labels, found)
        labels = crossed[present]
    assert labels is not None
    return codes, labels


def batch_sum(
    population: Population, function: Callable[[Iterable[View]], T], views: list[View], setting: Setting
) -> T:
    """The sum of a function over a few batches of the views, whose number does not depend on the threads."""
    batches = [views[first::_BATCHES] for first in range(min(_BATCHES, len(views)))]
    threaded = population.is_mixture or worth_threads([view.block for view in views])
    return total(thread_map(lambda batch: function(view.at(setting) for view in batch), batches, threaded))


@dataclass(frozen=True)
class Averaging:
    """A sample, cut into the cells that an answer is wanted for: each setting of ``at`` within each group."""

    fit: Fit
    sample: Sample
    settings: Sequence[Setting]
    groups: Array | None  # each case's
    cells: pd.Index | None  # their labels; None for one cell that needs none
    n_by: int = 0  # how many of the labels' levels are of the groups
    people: People | None = None  # whose cases they are, where each person's own posterior is to be used
    is_given: bool = False  # whether the cases came from ``data``, and are not simply the fit's

    @classmethod
    def of(
        cls,
        fit: Fit,
        data: Data | None,
        by: By = None,
        at: At | None = None,
        conditional: bool = False,
        scenario: Sample | None = None,
    ) -> "Averaging":
        """A baseline need not offer the alternatives that ``at`` names, so long as its ``scenario`` does."""
        conditional = is_conditional(fit, conditional)
        sample, frame = fit.averaging_sample(data)
        combinations, cells = settings(fit.design, at, scenario or sample)
        groups, n_by = None, 0
        if by is not None:
            groups, labels = _subgroups(sample, frame, by)
            n_by = labels.nlevels
            what = "Groups times combinations of the values in at"
            limits.within(len(labels) * len(combinations), limits.CELLS, what, "Use fewer.", LogitChoiceError)
            cells = labels if cells is None else stacked_index(labels, cells)
        people = None
        if conditional:
            require_posteriors_kept(fit, map(column_of, combinations[0]))
            people = People.of(fit, sample)
        return cls(
            fit=fit,
            sample=sample,
            settings=combinations,
            groups=groups,
            cells=cells,
            n_by=n_by,
            people=people,
            is_given=data is not None,
        )

    @property
    def design(self) -> Design:
        return self.fit.design

    @property
    def population(self) -> Population:
        """For effects, which need many passes. Where every cell has many cases, they share out a mixture's nodes."""
        population = self.fit.population
        if not population.is_mixture or population.membership is not None:
            return population
        smallest = len(self.sample.first) if self.groups is None else np.bincount(self.groups).min()
        if smallest < _CASES_TO_BATCH:
            return population
        return replace(population, batches=_NODE_BATCHES)

    @property
    def n_groups(self) -> int:
        if self.groups is None:
            return 1
        return int(self.groups.max()) + 1

    def views(self, group: int) -> list[View]:
        """The blocks of one group's cases."""
        blocks = self.sample.blocks
        if self.groups is not None:
            members = ((block, np.flatnonzero(self.groups[block.cases] == group)) for block in blocks)
            blocks = [block.take(cases) for block, cases in members if len(cases)]
        return [View.of(self.design, block, self.sample.table) for block in expandable(blocks)]

    def each_cell(self, function: Callable[[list[View], Setting], T]) -> list[T]:
        """A function of each cell's views and its setting, which is not yet applied to them."""
        found = []
        for group in range(self.n_groups):
            views = self.views(group)
            found += [function(views, setting) for setting in self.settings]
        return found

    def batch_sums(self, function: Callable[[Iterable[View]], T]) -> list[T]:
        """For each cell, the sum of a function over batches of its blocks."""
        return self.each_cell(partial(batch_sum, self.fit.population, function))

    def cohort_sums(
        self, function: Callable[[Predictor, Iterable[View]], T], order: int = 1, params: Array | None = None
    ) -> list[T]:
        """For each cell, the sum of a function over cohorts of `people`. Their posteriors serve all the cells."""
        assert self.people is not None
        groups = np.zeros(len(self.sample.first), int) if self.groups is None else self.groups

        def of_cohort(posteriors: Predictor, blocks: list[Block]) -> dict[tuple[int, int], T]:
            by_group: dict[int, list[View]] = {}
            for block in blocks:
                for group, cases in split_cases(groups[block.cases]):
                    by_group.setdefault(group, []).append(View.of(self.design, block.take(cases), self.sample.table))
            return {
                (group, number): function(posteriors, (view.at(setting) for view in views))
                for group, views in by_group.items()
                for number, setting in enumerate(self.settings)
            }

        sums = total(self.people.map(of_cohort, order, params))
        return [sums[cell] for cell in sorted(sums)]

    def sums(self, population: Population, function: Callable[[Predictor, Iterable[View]], T]) -> list[T]:
        """For each cell, the sum of a function of the population, or of the `people` if there are any."""
        if self.people:
            return self.cohort_sums(function)
        return self.batch_sums(partial(function, population))

    def derived(
        self,
        title: str,
        cells: Sequence[Sums],
        rows: pd.Index,
        columns: pd.Index | None = None,
        notes: Sequence[str] = (),
        to_root: Array | None = None,
    ) -> Derived:
        """The delta method, and the layout: cells become rows, or lead the rows of a table.

        Where the cells hold something else than a Jacobian, ``to_root`` takes the place of the fit's root.
        """
        values = np.concatenate([np.reshape(cell.values, -1) for cell in cells])
        jacobian = np.concatenate([cell.jacobian.reshape(-1, cell.jacobian.shape[-1]) for cell in cells])
        if self.cells is not None:
            if columns is None:
                columns = rows
                rows = self.cells
            else:
                rows = stacked_index(self.cells, rows)
        if self.people:
            notes = [*notes, _CONDITIONAL]
        if self.people and self.fit.calibration:
            notes = [*notes, _NEAR_TARGETS]
            to_root = np.vstack([self.fit.root, self.fit.fitted_root])  # See `likelihoods.personal`.
        root = jacobian @ (self.fit.root if to_root is None else to_root)
        found = self.fit.derived(title, values, root, rows, columns, notes)
        # An average over latent classes is the same however they are numbered.
        origin = found.origin and replace(found.origin, classes=None)
        facts = cell_facts(self.settings, self.cells, self.n_by)
        if self.is_given:
            facts["Averaged over"] = f"the {counted(len(self.sample.first), 'case')} given as data"
        return replace(found, facts={**facts, **found.facts}, origin=origin, n_by=self.n_by)


def ratio(numerator: Sums, denominator: Sums) -> Sums:
    """The quotient rule. Denominators broadcast against numerators; where one is zero the answer is NaN."""
    divisor = np.where(denominator.values == 0, np.nan, denominator.values)
    values = numerator.values / divisor
    jacobian = (numerator.jacobian - values[..., None] * denominator.jacobian) / divisor[..., None]
    return Sums(values, jacobian)


def share_totals(population: Predictor, views: Iterable[View]) -> Totals:
    """Each alternative's probability, summed over the views' cases."""
    blocks = (view.block for view in views)
    return total(
        Totals(Sums(*population.shares(block, block.choice_weights)), block.choice_weights.sum()) for block in blocks
    )
