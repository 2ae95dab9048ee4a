"""What each parameter is, so that no code has to parse a name or read a caption."""

import enum
from dataclasses import dataclass, replace
from typing import Any

from logitchoice._typing import Label
from logitchoice.data.design import Design
from logitchoice.formula.encoder import DesignColumn, Encoder


class Role(enum.Enum):
    """The block that a parameter belongs to."""

    COEFFICIENT = enum.auto()  # of a design column, or the mean of one
    RULE = enum.auto()  # of the choice rule, as a nest's lambda
    SCALE = enum.auto()
    SPREAD = enum.auto()
    MEMBERSHIP = enum.auto()
    SHIFT = enum.auto()  # of a random coefficient's mean, by a trait


@dataclass(frozen=True)
class Parameter:
    """One parameter.

    Attributes
    ----------
    term
        What `wald_test_terms` tests it with.
    prefix, column, alternative
        The pieces of a name such as ``sd.income:bus``.
    variables
        The data columns behind its design column.
    levels
        For each factor of that column, the level that it is the dummy of. None for a number or another contrast.
    section, group
        Its heading in a summary, and in a comparison of models.
    slope
        Whether zero means that it has no effect on utility.
    in_utility
        Whether it multiplies a design column as it stands.
    in_logs
        Whether it is the mean of a coefficient's logarithm.
    null
        The value at which the model does without it.
    """

    name: str
    term: str
    role: Role = Role.COEFFICIENT
    column: str | None = None
    variables: tuple[Label, ...] = ()
    levels: tuple[Label | None, ...] = ()
    alternative: str | None = None
    prefix: str = ""
    section: str = ""
    group: str = ""
    constant: bool = False
    slope: bool = False
    in_utility: bool = False
    in_logs: bool = False
    null: float = 0.0

    def prefixed(self, prefix: str, heading: str, **changes: Any) -> "Parameter":
        """Another parameter of the same column, under a heading of its own."""
        name, term = prefix + self.name, prefix + self.term
        return replace(self, name=name, term=term, prefix=prefix, section=heading, group=heading, **changes)


def _origin(encoder: Encoder, column: DesignColumn) -> tuple[tuple[Label, ...], tuple[Label | None, ...]]:
    """The variables and the levels of a design column."""
    variables: dict[Label, None] = {}
    levels = []
    for code, pick in column.pieces:
        factor = encoder.factors[code]
        variables |= dict.fromkeys(factor.columns)
        levels.append(factor.levels[pick] if factor.levels and isinstance(pick, int) else None)
    return tuple(variables), tuple(levels)


def column_parameters(encoder: Encoder, role: Role) -> list[Parameter]:
    """One parameter for each column of a part."""
    return [Parameter(each.name, each.term, role, each.name, *_origin(encoder, each)) for each in encoder.columns]


def utility_parameters(design: Design) -> list[Parameter]:
    """The design's coefficients, as they stand in a linear utility."""
    origins = {
        (part, index): _origin(encoder, column)
        for part, encoder in design.parts.items()
        for index, column in enumerate(encoder.columns)
    }
    parameters = []
    for each in design.coefficients:
        # The outside option's own constant is the one coefficient with no column.
        variables, levels = origins.get((each.part, each.index_in_part), ((), ()))
        alternative = None
        if each.alternative is not None and not design.roles.outcome.is_binary:
            alternative = str(design.alternatives[each.alternative])
        parameters.append(
            Parameter(
                each.name,
                each.term,
                column=each.column,
                variables=variables,
                levels=levels,
                alternative=alternative,
                constant=each.constant,
                slope=True,
                in_utility=True,
            )
        )
    return parameters
