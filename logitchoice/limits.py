"""Limits on size, well above real use. A request beyond one is refused before any memory is spent on it."""

from logitchoice.exceptions import DataError, LogitChoiceError

OUTCOME_LEVELS = 500
FACTOR_LEVELS = 5_000
PARAMETERS = 5_000
DESIGN_CELLS = 4_000_000_000
DRAWS = 100_000
RANDOM_COEFFICIENTS = 100
CLASSES = 50
STARTS = 10_000
REPLICATES = 100_000
SETTINGS = 100_000
CELLS = 10_000_000
DERIVED_CELLS = 200_000_000


def within(size: float, limit: int, what: str, remedy: str, error: type[LogitChoiceError] = DataError) -> None:
    """Refuse a size beyond its limit."""
    if size > limit:
        raise error(f"{what}: {size:,.0f}, and the limit is {limit:,}. {remedy}")
