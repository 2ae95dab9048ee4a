"""The errors for fits that a likelihood ratio cannot compare."""

from typing import NoReturn

from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation.fit import Fit


def refuse(reason: str) -> NoReturn:
    raise LogitChoiceError(
        f"The models are not nested: {reason}. Test each against a model that holds both, or compare aic or bic."
    )


def refuse_without_rows(reason: str, remedy: str) -> NoReturn:
    raise LogitChoiceError(
        f"The models are not nested, as far as can be told without their rows: {reason}. {remedy}; or test fits that "
        "have their rows in memory."
    )


def refuse_other_cases(full: Fit, restricted: Fit, otherwise: str = "") -> NoReturn:
    counts = " and ".join(f"{fit.data.census.n_cases:,.10g}" for fit in (full, restricted))
    raise LogitChoiceError(
        f"The fits are on different cases or choices ({counts} cases){otherwise}. Fit "
        "both to the same outcome, choice sets and weights, on the same rows: missing values in a column that only "
        "one uses are a common cause."
    )
