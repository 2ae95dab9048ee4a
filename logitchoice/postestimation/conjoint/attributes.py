"""The attributes of a model, and the levels at which each is valued."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from logitchoice._lazy import lazy
from logitchoice._typing import Array, Data, Label, Labels
from logitchoice.data import states
from logitchoice.data.design import State
from logitchoice.data.sample import Sample, require_pointwise
from logitchoice.data.specification import ROW_PARTS, UTILITY_PARTS
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known, shown
from logitchoice.formula.expressions import Shape
from logitchoice.postestimation.conjoint.profiles import Profiles
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.functions import require_number
from logitchoice.postestimation.variables import steps_of, utility_shape

LevelsOf: TypeAlias = Mapping[Label, Sequence[object]]

_LISTED = 12  # A number with no more values than this was set by the experiment's design.
_SHOWN = 5
_SEARCHED = 201  # values of a curve, among which to look for its top and bottom


class Attribute(NamedTuple):
    """A data column and some of its values."""

    name: Label
    levels: Sequence[State]
    base: int = 0
    is_number: bool = False


@dataclass(frozen=True)
class Study:
    """A fit, and the data that say which levels occur and how often. They are read only if they are needed."""

    fit: Fit
    data: Data | None
    values: LevelsOf

    @lazy
    def sample(self) -> Sample:
        return self.fit.averaging_sample(self.data)[0]

    @property
    def _has_rows(self) -> bool:
        return self.data is not None or self.fit.data.has_local_rows

    @lazy
    def _rows(self) -> Profiles:
        return Profiles.of(self.sample)

    @property
    def _columns(self) -> list[Label]:
        """Those that describe an alternative, which with one row per case is every one."""
        design = self.fit.design
        if design.roles.long:
            return [name for name in design.variables(*ROW_PARTS) if name not in design.case_level]
        return [name for name in design.variables(*UTILITY_PARTS) if name not in design.ones]

    def _is_constant(self, name: Label) -> bool:
        """Whether a column is only an alternative's constant, written by hand."""
        design = self.fit.design
        if name == design.roles.alt:
            return not any(factor.bare for factor in design.factors_using(name))
        return design.roles.alt is not None and self._has_rows and self._rows.marks_one_alternative(name)

    @lazy
    def _attributes(self) -> list[Label]:
        return [name for name in self._columns if not self._is_constant(name)]

    def names(self, variables: Labels | None) -> list[Label]:
        """The named attributes, or else all of them."""
        alt = self.fit.design.roles.alt
        names = self._attributes if variables is None else list(dict.fromkeys(one_or_many(variables)))
        if alt in names and alt not in self._columns:
            raise LogitChoiceError(
                f"To count {shown(alt)} as an attribute, write C({alt}) in the first part of the formula, in place of "
                "the constants."
            )
        require_known("attribute", names, self._columns)
        if not names:
            raise LogitChoiceError("The model has no attribute of the alternatives.")
        return names

    @lazy
    def offered(self) -> Profiles:
        alt = self.fit.design.roles.alt
        rows = self._rows
        return rows if alt is None else rows.without_blanks([name for name in self._attributes if name != alt])

    def _steps(self, name: Label) -> Sequence[State]:
        return steps_of(self.fit.design, name, self.sample if self._has_rows else None)

    def observed(self, name: Label) -> Array:
        """The distinct values of a numeric attribute."""
        column = self.offered.table[name]
        return np.unique(column.take(column.present).numbers(name, "an attribute"))

    def _given(self, name: Label, steps: Sequence[State]) -> Attribute:
        design = self.fit.design
        values = list(dict.fromkeys(one_or_many(self.values[name])))
        if len(values) < 2:
            raise LogitChoiceError(f"values needs at least two for {shown(name)}, so that they can be compared.")
        if design.levels_of(name):
            require_known(f"level of {name}", values, [step.value for step in steps])
        elif not states.holds_labels(design, name):
            for value in values:
                require_number(f"Each of the values of {shown(name)}", value)
        return Attribute(name, states.as_states(name, values), is_number=not steps)

    def _factor(self, name: Label, steps: Sequence[State]) -> Attribute:
        """`steps_of` puts the base first, which would break a ladder such as low, middle, high."""
        if levels := self.fit.design.levels_of(name):
            return Attribute(name, states.as_states(name, levels), levels.index(steps[0].value))
        return Attribute(name, steps)

    def with_levels(self, name: Label) -> Attribute | None:
        """The attribute at the values given, or else at its own levels. None for a number that has neither."""
        require_pointwise(self.fit.design.factors_using(name))
        steps = self._steps(name)
        if name in self.values:
            return self._given(name, steps)
        if steps:
            return self._factor(name, steps)
        return None

    def _number(self, name: Label, values: Array) -> Attribute:
        plain = [int(value) if value % 1 == 0 else value for value in values.tolist()]
        return Attribute(name, states.as_states(name, plain), is_number=True)

    def number_to_show(self, name: Label) -> Attribute:
        """At its values if they are few, and otherwise at a few across its range."""
        values = self.observed(name)
        if len(values) > _LISTED:
            decimals = 2 - int(np.floor(np.log10(np.ptp(values))))
            between = np.linspace(values[0], values[-1], _SHOWN)[1:-1].round(decimals)
            values = np.r_[values[0], between, values[-1]]
        return self._number(name, values)

    def number_to_span(self, name: Label) -> Attribute:
        """At the values among which its utility is highest and lowest."""
        values = self.observed(name)
        count = 2 if utility_shape(self.fit.design, name) is Shape.LINEAR else min(_SEARCHED, len(values))
        return self._number(name, values[np.linspace(0, len(values) - 1, count).round().astype(int)])
