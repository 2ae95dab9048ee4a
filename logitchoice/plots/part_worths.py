"""The part-worth plot of a conjoint study."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from logitchoice._typing import At, Data, Labels
from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError
from logitchoice.plots.arguments import PANEL_OPTIONS, by_name, require_fit
from logitchoice.plots.selection import Selection, draw_selection
from logitchoice.postestimation.conjoint.attributes import LevelsOf
from logitchoice.postestimation.derived import Derived
from logitchoice.public import public
from logitchoice.report.drawing import Panels
from logitchoice.results.base import ChoiceResults
from logitchoice.results.conjoint import PART_WORTH_OPTIONS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@documented(
    PANEL_OPTIONS | PART_WORTH_OPTIONS,
    results="""ChoiceResults, or a list or dict of them
        The keys of a dictionary go in the legend.""",
)
@public
def plot_part_worths(
    results: ChoiceResults | list[ChoiceResults] | Mapping[Any, ChoiceResults],
    normalization: Literal["centered", "base"] = "centered",
    *,
    variables: Labels | None = None,
    values: LevelsOf | None = None,
    at: At | None = None,
    data: Data | None = None,
    rename: Mapping[Any, str] | None = None,
    strict: bool = False,
    alpha: float = 0.05,
    ax: "Panels | None" = None,
) -> "Figure":
    """Plot every level's part-worth with its interval, attribute by attribute. Each latent class is a series.

    {parameters}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> travel = sm.datasets.modechoice.load_pandas().data
    >>> model = lc.ConditionalLogit.from_formula("choice ~ gc + C(mode)", travel, case="individual", alt="mode")
    >>> figure = lc.plot_part_worths(model.fit(), values={"gc": [50, 100, 150]})
    """

    def worths(given: object) -> Derived:
        if isinstance(given, Derived):
            raise LogitChoiceError("plot_part_worths takes the fit. For what part_worths() returns, use plot_effects.")
        return require_fit(given).part_worths(normalization, variables=variables, values=values, at=at, data=data)

    quantities = {name: worths(each) for name, each in by_name(results).items()}
    return draw_selection(Selection.of(quantities, None, False, rename, strict, alpha), ax)
