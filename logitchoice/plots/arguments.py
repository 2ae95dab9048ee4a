"""The arguments that the plots of results share."""

from logitchoice.docstrings import RESULT_OPTIONS
from logitchoice.exceptions import LogitChoiceError
from logitchoice.results.base import ChoiceResults

PLOT_OPTIONS = RESULT_OPTIONS | {
    "results": """ChoiceResults
        A fitted model.""",
    "ax": """matplotlib Axes, optional
        Where to draw. The default is a new figure.""",
}


def require_fit(results: object) -> None:
    if isinstance(results, ChoiceResults):
        return
    message = f"This plot needs the results of a fitted logitchoice model, not a {type(results).__name__}."
    if hasattr(results, "fit"):
        message += " Pass what its fit() returns."
    raise LogitChoiceError(message)
