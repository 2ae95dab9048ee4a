"""Plots of predicted probabilities."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, ColumnOrValues, Data, Label, Labels
from logitchoice.data.sample import Sample
from logitchoice.data.states import holds_labels
from logitchoice.docstrings import documented
from logitchoice.exceptions import one_or_many, require_count, require_known
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import thread_map
from logitchoice.plots.arguments import PLOT_OPTIONS, require_fit
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import critical_value
from logitchoice.postestimation.prediction import reported_slots
from logitchoice.postestimation.scenarios import Averaging, alternative_index
from logitchoice.postestimation.shares import own_shares
from logitchoice.postestimation.variables import moves
from logitchoice.public import public
from logitchoice.report.drawing import GUIDE, canvas, colour, dash, dodge, legend, literal, marker
from logitchoice.results.base import ChoiceResults

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS = 25


def _grid(averaging: Averaging, variable: Label) -> tuple[list[Any], bool]:
    """The values to plot at, and whether they are levels."""
    design = averaging.design
    found = moves(design, averaging.sample, [variable], dummy=True)
    # A number that enters by steps is still drawn over its range.
    by_steps = bool(design.states.get(variable)) and not holds_labels(design, variable)
    if found[0].levels and not by_steps:
        levels = [level for move in found if move.levels for level in move.levels if level is not None]
        return list(dict.fromkeys(levels)), True
    values = averaging.sample.table.whole(variable).take(averaging.sample.rows)
    numbers = values.numbers(variable, "the variable to plot")
    if values.missing is not None:
        numbers = numbers[~values.missing]
    low, high = np.quantile(numbers, [0.01, 0.99])
    return np.linspace(low, high, _POINTS).tolist(), False


class _Curve(NamedTuple):
    group: Label
    alternative: Label
    shares: Array
    lower: Array
    upper: Array


def _curves(
    results: ChoiceResults,
    variable: Label,
    values: list[Any],
    by: ColumnOrValues | None,
    data: Data | None,
    alpha: float,
) -> Iterator[_Curve]:
    """For each group and alternative: the shares at the values, and their confidence limits."""
    found = own_shares(results.frozen_fit, variable, values, data, by)
    assert found.columns is not None and found.interval is not None
    alternatives = found.columns
    # (share and two limits, groups, values, alternatives)
    limits = found.interval(alpha) if found.tested else np.full((2, len(found.values)), np.nan)
    tables = np.reshape([found.values, *limits], (3, -1, len(values), len(alternatives)))
    groups = [None]
    if by is not None:
        groups = found.rows.droplevel(-1)[:: len(values)]
    for group, table in zip(groups, tables.transpose(1, 3, 0, 2), strict=True):
        for alternative, figures in zip(alternatives, table, strict=True):
            yield _Curve(group, alternative, *figures)


def _draw_curves(
    axes: "Axes", curves: Sequence[_Curve], grid: list[Any], discrete: bool, wanted: Sequence[Label]
) -> "list[Artist]":
    """Lines with bands; or at levels, points with bars. What comes back is a handle for each curve."""
    groups = list(dict.fromkeys(curve.group for curve in curves))
    handles: list[Artist] = []
    for number, curve in enumerate(curves):
        # Colours tell alternatives apart, and dashes groups. With only one of either, both serve the other.
        group = groups.index(curve.group)
        series = group if len(wanted) == 1 else wanted.index(curve.alternative)
        tint = colour(series)
        if discrete:
            places = np.arange(len(grid)) + dodge(number, len(curves), 0.5)
            axes.vlines(places, curve.lower, curve.upper, color=tint, linestyle=dash(group))
            handles += axes.plot(places, curve.shares, marker(number), color=tint)
        else:
            style = dash(group if len(groups) > 1 else series)
            axes.fill_between(grid, curve.lower, curve.upper, color=tint, alpha=0.15, linewidth=0)
            handles += axes.plot(grid, curve.shares, color=tint, linestyle=style)
    if discrete:
        axes.set_xticks(range(len(grid)), map(literal, grid))
    return handles


def _curve_label(curve: _Curve, by: Any, names_alternative: bool) -> str:
    parts = []
    if names_alternative:
        parts.append(str(curve.alternative))
    if by is not None:
        name = by if np.ndim(by) == 0 else "group"
        parts.append(f"{name} = {curve.group}")
    return ", ".join(parts)


def _label_axes(axes: "Axes", fit: Fit, variable: Label, wanted: Sequence[Label], alpha: float) -> None:
    design = fit.design
    across = str(variable)
    if design.roles.long and variable not in design.case_level:
        across = f"Own {variable}"
    upward = "Predicted share"
    if design.roles.outcome.is_binary:
        upward = f"Probability of {design.event_name(wanted[0])}"
    if not fit.solution.is_regularised:
        upward += f", with {100 * (1 - alpha):g}% band"
    axes.set(xlabel=literal(across), ylabel=literal(upward), ylim=(0, None))


@documented(
    PLOT_OPTIONS,
    variable="""column
        The one to set, for everyone.""",
    by="""column, optional
        Groups, each of which gets its own curves.""",
    values="""sequence, optional
        Those to set it to. The default spans the middle 98% of the data, or a factor's levels.""",
    alternatives="""label or list, optional
        Those to show. The default is all; or for a binary outcome, the event.""",
)
@public
def plot_probabilities(
    results: ChoiceResults,
    variable: Label,
    by: ColumnOrValues | None = None,
    *,
    values: Iterable[Label] | None = None,
    alternatives: Labels | None = None,
    data: Data | None = None,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Figure":
    """Plot mean predicted probabilities, with confidence bands, as one variable is set to a range of values.

    For an attribute of the alternatives, each curve is an alternative's share as its own attribute alone is set.

    {parameters}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
    >>> figure = lc.plot_probabilities(results, "GPA", by="PSI")
    """
    require_fit(results)
    averaging = Averaging.of(results.frozen_fit, data)
    grid, discrete = _grid(averaging, variable)
    if values is not None:
        grid = list(values)
    known = alternative_index(averaging.sample).tolist()
    wanted = known[reported_slots(averaging.sample)]
    if alternatives is not None:
        wanted = one_or_many(alternatives)
    require_known("alternative", wanted, known)
    curves = _curves(results, variable, grid, by, data, alpha)
    shown = [curve for curve in curves if curve.alternative in wanted and not np.isnan(curve.shares).all()]

    figure, (axes,) = canvas(ax, (6.8, 4.0))
    handles = _draw_curves(axes, shown, grid, discrete, wanted)
    _label_axes(axes, results.frozen_fit, variable, wanted, alpha)
    if len(shown) > 1:
        labels = [_curve_label(curve, by, names_alternative=len(wanted) > 1) for curve in shown]
        legend(axes, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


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
    results: ChoiceResults, data: Data | None = None, *, bins: int = 10, alpha: float = 0.05, ax: "Axes | None" = None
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
    require_fit(results)
    sample, _ = results.frozen_fit.averaging_sample(data, outcome=True)
    sums = _binned(sample, results.frozen_fit.population, require_count("bins", bins, 2))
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
    axes.set(xlabel="Predicted probability", ylabel="Observed share", xlim=limits, ylim=limits, aspect="equal")
    axes.legend(frameon=False, loc="upper left")
    return figure
