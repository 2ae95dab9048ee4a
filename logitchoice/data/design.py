"""What a model remembers of its data's shape: enough to turn any new frame into model input."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from logitchoice.data.cases import Needs
from logitchoice.data.sparsity import Sparsity
from logitchoice.data.specification import CASE_PARTS, ROW_PARTS, Roles
from logitchoice.formula.encoder import Encoder
from logitchoice.formula.factors import Factor
from logitchoice.likelihoods.structure import Structure


class State(NamedTuple):
    """One step of a column: a value on it, the name of its effect, and what the terms are there."""

    value: Any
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
    """

    formula: str | None
    roles: Roles
    outcome: tuple[Factor, ...]
    outcome_levels: tuple[Any, ...]
    alternatives: tuple[Any, ...]
    base: int
    parts: Mapping[str, Encoder]
    outside_constant: bool
    case_level: tuple[Any, ...]
    constant_columns: tuple[str, ...]
    rows_per_case: float | None = None
    states: Mapping[Any, tuple[State, ...]] = field(default_factory=dict)

    @property
    def outcome_name(self) -> str:
        return " + ".join(factor.code for factor in self.outcome)

    def event_name(self, event: Any) -> str:
        """What a binary model gives the probability of."""
        return self.outcome[0].code if self.grouped else f"{self.outcome_name} = {event}"

    @property
    def grouped(self) -> bool:
        return len(self.outcome) == 2 or self.roles.trials is not None or self.roles.outcome.is_counted

    @cached_property
    def structure(self) -> Structure:
        generic, individual, specific = (
            len(self.parts[part].columns) for part in ("generic", "individual", "specific")
        )
        outside = None if self.roles.outside is None else self.alternatives.index(self.roles.outside)
        generic += self.outside_constant
        by_outcome = self.roles.outcome.is_multinomial
        return Structure(len(self.alternatives), generic, individual, specific, self.base, outside, by_outcome)

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        structure, constants = self.structure, set(self.constant_columns)
        found = [
            Coefficient(column.name, "generic", index, column.name, column.term, None, column.name in constants)
            for index, column in enumerate(self.parts["generic"].columns)
        ]
        if self.outside_constant:
            name = f"Intercept:{self.roles.outside}"
            found.append(Coefficient(name, "generic", len(found), name, "Intercept", None, True))
        for alt, feature in zip(*(cells.tolist() for cells in structure.cells), strict=True):
            individual = feature < structure.n_individual
            part, index = ("individual", feature) if individual else ("specific", feature - structure.n_individual)
            column = self.parts[part].columns[index]
            name = column.name if self.roles.outcome.is_binary else f"{column.name}:{self.alternatives[alt]}"
            found.append(Coefficient(name, part, index, column.name, column.term, alt, column.name in constants))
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
            for index, column in enumerate(encoder.columns if any(of_factor.values()) else ()):
                errors[part, index] = max((of_factor[code] for code, _ in column.pieces), default=0.0)
        return [errors.get((each.part, each.index_in_part), 0.0) for each in self.coefficients]

    @cached_property
    def sparsity(self) -> Sparsity:
        slots = self.rows_per_case if self.roles.long or self.rows_per_case is None else len(self.alternatives)
        return Sparsity(self.parts, self.structure, slots)

    @property
    def has_constants(self) -> bool:
        """Whether the model can fit every alternative's share exactly."""
        return bool(self.constant_columns) or (self.outside_constant and len(self.alternatives) == 2)

    def offset_slot(self, alternative: Any) -> int:
        """The outcome that an offset of one-row data belongs to: the one named, or else that which is not the base."""
        return 1 - self.base if alternative is None else self.alternatives.index(alternative)

    def variables(self, *parts: str) -> list[Any]:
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
        return uncoded[0] if len(uncoded) == 1 and all(isinstance(pick, int) for pick in picks) else None

    def factors_using(self, variable: Any) -> list[Factor]:
        return [factor for factor in self.factors if variable in factor.columns]

    def needs(self, columns: Any, *, outcome: bool, weights: bool) -> Needs:
        """What to read from new data that have these columns."""
        roles = self.roles if outcome else replace(self.roles, trials=None)
        if not weights:
            roles = replace(roles, weights=None, freq_weights=None)
        # Without the panel, cases whose numbers restart would run together; a repeated alternative reveals that.
        if roles.panel not in columns and (roles.alt is not None or not roles.long):
            roles = replace(roles, panel=None)
        event = self.outcome_levels[1] if self.outcome_levels else None
        variables = self.variables(*ROW_PARTS), self.variables(*CASE_PARTS)
        return Needs(
            roles,
            *variables,
            self.outcome if outcome else (),
            event,
            terms=self.factors,
            scale_variables=self.variables("scale"),
        )
