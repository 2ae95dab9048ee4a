"""The plot of observed shares against predicted probabilities."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Data
from logitchoice.data.sample import Sample
from logitchoice.docstrings import documented
from logitchoice.exceptions import require_count
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import thread_map
from logitchoice.plots.arguments import PLOT_OPTIONS, require_fit
from logitchoice.plots.wording import event_label, names_of_fits
from logitchoice.postestimation.inference import critical_value
from logitchoice.postestimation.prediction import reported_slots
from logitchoice.public import public
from logitchoice.report.drawing import GUIDE, canvas, colour, wrapped
from logitchoice.results.base import ChoiceResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _binned(sample: Sample, population: Population, bins: int) -> pd.DataFrame:
    """The weighted numbers of offers, of expected choices and of actual ones, in bins of the probability."""
    slots = reported_slots(sample)

    def of_block(block: Block) -> Array:
        predicted = population.probabilities(block)
        chosen = block.outcome * block.weights
        offers = np.broadcast_to(block.choice_weights, block.shape)
        return np.stack([part[slots].reshape(-1) for part in (predicted, chosen, offers)])

    predicted, chosen, offers = np.hstack(list(thread_map(of_block, sample.blocks)))
    edges = np.unique(np.quantile(predicted, np.linspace(0, 1, bins + 1)[1:-1]))
    table = pd.DataFrame({"offers": offers, "expected": predicted * offers, "chosen": chosen})
    return table.groupby(np.searchsorted(edges, predicted)).sum()


def _wilson_interval(shares: pd.Series, counts: pd.Series, alpha: float) -> tuple[pd.Series, pd.Series]:
    inflation = critical_value(alpha) ** 2 / counts
    centre = shares + inflation / 2
    reach = np.sqrt(inflation * (shares * (1 - shares)).clip(0) + inflation**2 / 4)
    return (centre - reach) / (1 + inflation), (centre + reach) / (1 + inflation)


@documented(
    PLOT_OPTIONS,
    data="""DataFrame, optional
        Other data with an outcome, such as a hold-out sample. The default is those of the estimation.""",
    bins="""int
        How many points to draw, at most.""",
    alpha="""float
        The significance level of Wilson intervals, which treat the choices as independent.""",
)
@public
def plot_calibration(
    results: ChoiceResults,
    data: Data | None = None,
    *,
    bins: int = 10,
    rename: Mapping[Any, str] | None = None,
    strict: bool = False,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Figure":
    """Plot how often alternatives were chosen against how probable they were, in bins of equal size.

    {parameters}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> voters = sm.datasets.anes96.load_pandas().data
    >>> results = lc.Logit.from_formula("vote ~ selfLR + age", voters[::2]).fit()
    >>> figure = lc.plot_calibration(results, voters[1::2], bins=5)
    """
    fit = require_fit(results).frozen_fit
    names = names_of_fits([fit], rename, strict)
    sample, _ = fit.averaging_sample(data, outcome=True)
    sums = _binned(sample, fit.population, require_count("bins", bins, 2))
    predicted = sums.expected / sums.offers
    observed = sums.chosen / sums.offers
    lower, upper = _wilson_interval(observed, sums.offers, alpha)

    figure, (axes,) = canvas(ax, (4.4, 4.2))
    axes.plot([0, 1], [0, 1], **GUIDE, label="Perfect calibration")
    axes.vlines(predicted, lower, upper, color=colour(0))
    label = f"Bins, with {100 * (1 - alpha):g}% intervals"
    axes.plot(predicted, observed, "o", color=colour(0), markersize=5, label=label)
    top = min(1.0, 1.1 * max(upper.max(), predicted.max()))
    limits = -0.02 * top, 1.02 * top
    across = "Predicted probability"
    if fit.design.roles.outcome.is_binary:
        across += f" of {event_label(fit, names)}"
    axes.set(xlabel=wrapped(across, 3.8), ylabel="Observed share", xlim=limits, ylim=limits, aspect="equal")
    axes.legend(frameon=False, loc="upper left")
    return figure
