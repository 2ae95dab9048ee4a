"""The kinds of outcome: the first of the four pieces of a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    """A kind of response.

    Attributes
    ----------
    name
        By which a saved file knows it.
    is_long
        Whether the data have a row for each alternative, and not one for each case.
    is_binary
        Whether only the event's figures are reported.
    is_multinomial
        Whether each case has one row, and a figure for each outcome.
    is_counted
        Whether every case is a group, with counts or shares.
    """

    name: str
    is_long: bool = False
    is_binary: bool = False
    is_multinomial: bool = False
    is_counted: bool = False


BINARY = Outcome("binary", is_binary=True)
MULTINOMIAL = Outcome("multinomial", is_multinomial=True)
LONG = Outcome("long", is_long=True)
AGGREGATE = Outcome("aggregate", is_long=True, is_counted=True)
OUTCOMES = {outcome.name: outcome for outcome in (BINARY, MULTINOMIAL, LONG, AGGREGATE)}
