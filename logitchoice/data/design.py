"""What a model remembers of its data's shape: enough to turn any new frame into model input."""

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from logitchoice.data.cases import Needs
from logitchoice.data.outcomes import Endog
from logitchoice.data.sparsity import Sparsity
from logitchoice.data.specification import CASE_PARTS, ROW_PARTS, Roles
from logitchoice.formula.encoder import Encoder
from logitchoice.formula.factors import Factor
from logitchoice.likelihoods.structure import Structure


class State(NamedTuple):
    """One step of a column: a value on it, the name of its effect, and what the terms are there."""

    value: Hashable
    label: str
    text: str


class Coefficient(NamedTuple):
    """Where a utility coefficient comes from, so that no code has to parse its name."""

    name: str
    part: str
    index_in_part: int
    column: str
    term: str
    alternative: int | None
    constant: bool


@dataclass(frozen=True)
class Design:
    """The encoders of the formula's parts, the alternatives, and the roles of the other columns.

    Attributes
    ----------
    alternatives
        Their labels; for a binary outcome, the non-event and then the event. Empty where they are unlabelled.
    outcome_levels
        In long data, the values that mean not chosen and chosen.
    outside_constant
        Whether the outside option has a generic column of its own, the last, because the formula has no constants.
    case_level
        The data columns that describe the chooser, and not the alternatives.
    rows_per_case
        Their mean, by which `sparsity` decides what not to write out. None to write out everything.
    states
        For each column that enters only by steps, a value on each step.
    drops_rows
        Whether a missing value costs a case that row alone, as ``missing="alternative"`` asks.
    means
        For each key of the option ``means``, its columns in the part of that name.
    """

    formula: str | None
    roles: Roles
    outcome: tuple[Factor, ...]
    outcome_levels: tuple[Hashable, ...]
    alternatives: tuple[Hashable, ...]
    base: int
    parts: Mapping[str, Encoder]
    outside_constant: bool
    case_level: tuple[Hashable, ...]
    constant_columns: tuple[str, ...]
    rows_per_case: float | None = None
    states: Mapping[Hashable, tuple[State, ...]] = field(default_factory=dict)
    drops_rows: bool = False
    means: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def outcome_name(self) -> str:
        return " + ".join(factor.code for factor in self.outcome)

    def event_name(self, event: Hashable) -> str:
        """What a binary model gives the probability of."""
        if self.grouped:
            return self.outcome[0].code
        return f"{self.outcome_name} = {event}"

    @property
    def grouped(self) -> bool:
        """Whether each case is a group of choosers."""
        return self.roles.outcome.is_counted or Endog(self.outcome, trials=self.roles.trials).is_grouped

    @cached_property
    def structure(self) -> Structure:
        outside = None
        if self.roles.outside is not None:
            outside = self.alternatives.index(self.roles.outside)
        return Structure(
            n_alts=len(self.alternatives),
            n_generic=len(self.parts["generic"].columns) + self.outside_constant,
            n_individual=len(self.parts["individual"].columns),
            n_specific=len(self.parts["specific"].columns),
            base=self.base,
            outside=outside,
            by_outcome=self.roles.outcome.is_multinomial,
        )

    def _coefficient(self, part: str, index: int, alternative: int | None) -> Coefficient:
        column = self.parts[part].columns[index]
        name = column.name
        if alternative is not None:
            name = self.roles.outcome.coefficient_name(column.name, self.alternatives[alternative])
        return Coefficient(
            name=name,
            part=part,
            index_in_part=index,
            column=column.name,
            term=column.term,
            alternative=alternative,
            constant=column.name in self.constant_columns,
        )

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        """The utility coefficients, in the order of the parameters."""
        found = [self._coefficient("generic", index, None) for index in range(len(self.parts["generic"].columns))]
        if self.outside_constant:
            name = f"Intercept:{self.roles.outside}"
            found.append(
                Coefficient(
                    name=name,
                    part="generic",
                    index_in_part=len(found),
                    column=name,
                    term="Intercept",
                    alternative=None,
                    constant=True,
                )
            )
        # The features are the individual columns, and then the specific ones.
        n_individual = self.structure.n_individual
        alts, features = self.structure.cells
        for alt, feature in zip(alts.tolist(), features.tolist(), strict=True):
            if feature < n_individual:
                found.append(self._coefficient("individual", feature, alt))
            else:
                found.append(self._coefficient("specific", feature - n_individual, alt))
        return found

    @property
    def column_numbers(self) -> list[int]:
        """For each coefficient, the number of its design column; -1 for a constant."""
        columns = list(dict.fromkeys(each.column for each in self.coefficients))
        return [-1 if each.constant else columns.index(each.column) for each in self.coefficients]

    @cached_property
    def rounding_errors(self) -> list[float]:
        """For each coefficient, the relative error that its column has from floats of less than double precision."""
        errors = {}
        for part, encoder in self.parts.items():
            of_factor = {code: factor.rounding_error for code, factor in encoder.factors.items()}
            if not any(of_factor.values()):
                continue
            for index, column in enumerate(encoder.columns):
                errors[part, index] = max((of_factor[code] for code, _ in column.pieces), default=0.0)
        return [errors.get((each.part, each.index_in_part), 0.0) for each in self.coefficients]

    @cached_property
    def sparsity(self) -> Sparsity:
        typical_slots = self.rows_per_case
        if typical_slots is not None and not self.roles.long:
            typical_slots = len(self.alternatives)
        return Sparsity(self.parts, self.structure, typical_slots)

    @property
    def has_constants(self) -> bool:
        """Whether the model can fit every alternative's share exactly."""
        return bool(self.constant_columns) or (self.outside_constant and len(self.alternatives) == 2)

    @property
    def ones(self) -> tuple[str, ...]:
        """The column that is the constant all by itself, if there is one. Several that add up to it are variables."""
        return self.constant_columns if len(self.constant_columns) == 1 else ()

    def offset_slot(self, alternative: Hashable) -> int:
        """The outcome that an offset of one-row data belongs to: the one named, or else that which is not the base."""
        if alternative is None:
            return 1 - self.base
        return self.alternatives.index(alternative)

    def variables(self, *parts: str) -> list[Hashable]:
        """The data columns that these parts read, or that all of them do."""
        return list(dict.fromkeys(name for part in parts or self.parts for name in self.parts[part].variables))

    @cached_property
    def factors(self) -> list[Factor]:
        return [factor for part in self.parts.values() for factor in part.factors.values()]

    def reference_level(self, factor: Factor) -> int | None:
        """The position of the one level that has no dummy, if that is how a factor is coded."""
        columns = (column for part in self.parts.values() for column in part.columns)
        picks = {column.pieces[0][1] for column in columns if [code for code, _ in column.pieces] == [factor.code]}
        uncoded = [level for level in range(len(factor.levels or ())) if level not in picks]
        if len(uncoded) == 1 and all(isinstance(pick, int) for pick in picks):
            return uncoded[0]
        return None

    def factors_using(self, variable: Hashable) -> list[Factor]:
        return [factor for factor in self.factors if variable in factor.columns]

    def levels_of(self, variable: Hashable) -> Sequence[Hashable]:
        """The only values that a column can take, if it enters as a factor."""
        factors = self.factors_using(variable)
        return next((factor.levels for factor in factors if factor.levels and factor.shows_column), ())

    def needs(self, columns: Container[Hashable], *, outcome: bool, weights: bool) -> Needs:
        """What to read from new data that have these columns."""
        roles = self.roles
        if not outcome:
            roles = replace(roles, trials=None)
        if not weights:
            roles = replace(roles, weights=None, freq_weights=None)
        # Without the panel, cases whose numbers restart would run together; a repeated alternative reveals that.
        if roles.panel not in columns and (roles.alt is not None or not roles.long):
            roles = replace(roles, panel=None)
        return Needs(
            roles=roles,
            row_variables=self.variables(*ROW_PARTS),
            case_variables=self.variables(*CASE_PARTS),
            outcome=self.outcome if outcome else (),
            event=self.outcome_levels[1] if self.outcome_levels else None,
            missing="alternative" if self.drops_rows else "drop",
            terms=self.factors,
            scale_variables=self.variables("scale"),
        )
