"""The arguments that the plots of results share."""

from collections.abc import Mapping
from typing import Any

from logitchoice.docstrings import RESULT_OPTIONS
from logitchoice.exceptions import LogitChoiceError
from logitchoice.results.base import ChoiceResults

PLOT_OPTIONS = RESULT_OPTIONS | {
    "results": """ChoiceResults
        A fitted model.""",
    "keep": """str or list, optional
        What to show, and in which order, as in `compare`: variables, terms, parameters or alternatives.""",
    "constants": """bool
        Whether to show the constants. By default they appear only if ``keep`` names them, or there is nothing else.""",
    "rename": """dict, optional
        New names for variables, levels and alternatives, as in `compare`.""",
    "strict": """bool
        Whether a key of ``rename`` that matches nothing is an error.""",
    "ax": """matplotlib Axes, optional
        Where to draw. The default is a new figure.""",
}
PANEL_OPTIONS = PLOT_OPTIONS | {
    "ax": """matplotlib Axes, or one for each panel, optional
        Where to draw. A single one gets all the panels, as series. The default is a new figure.""",
}


def require_fit(results: object) -> ChoiceResults:
    if isinstance(results, ChoiceResults):
        return results
    message = f"This plot needs the results of a fitted logitchoice model, not a {type(results).__name__}."
    if hasattr(results, "fit"):
        message += " Pass what its fit() returns."
    raise LogitChoiceError(message)


def by_name(results: object) -> dict[str, Any]:
    """From a dictionary, a list, or one, each under its name in the legend."""
    if not isinstance(results, Mapping):
        several = results if isinstance(results, list | tuple) else [results]
        results = {f"({number})" if len(several) > 1 else "": each for number, each in enumerate(several, 1)}
    if not results:
        raise LogitChoiceError("There is nothing to show: the list of results is empty.")
    return {str(name): each for name, each in results.items()}
