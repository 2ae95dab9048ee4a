"""Plots of predicted probabilities."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.data.states import holds_labels
from logitchoice.exceptions import one_or_many, require_count, require_known
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import thread_map
from logitchoice.plots.style import GUIDE, canvas, colour, dash, legend, literal, marker, require_fit
from logitchoice.postestimation.effects import own_shares
from logitchoice.postestimation.inference import critical_value
from logitchoice.postestimation.scenarios import Averaging, alternative_index
from logitchoice.postestimation.variables import moves

_POINTS = 25


def _grid(averaging: Averaging, variable: Any) -> tuple[list[Any], bool]:
    """The values to plot at, and whether they are levels."""
    design = averaging.design
    found = moves(design, averaging.sample, [variable], dummy=True)
    # A number that enters by steps is still drawn over its range.
    by_steps = bool(design.states.get(variable)) and not holds_labels(design, variable)
    if found[0].levels and not by_steps:
        return list(dict.fromkeys(level for move in found for level in move.levels or () if level is not None)), True
    values = averaging.sample.table.whole(variable).take(averaging.sample.rows)
    numbers = values.numbers(variable, "the variable to plot")
    low, high = np.quantile(numbers if values.missing is None else numbers[~values.missing], [0.01, 0.99])
    return np.linspace(low, high, _POINTS).tolist(), False


class _Curve(NamedTuple):
    group: Any
    alternative: Any
    shares: Array
    lower: Array
    upper: Array


def _curves(results: Any, variable: Any, values: list[Any], by: Any, data: Any, alpha: float) -> Iterator[_Curve]:
    """For each group and alternative: the shares at the values, and their confidence limits."""
    found = own_shares(results.frozen_fit, variable, values, data, by)
    assert found.columns is not None and found.interval is not None
    alternatives = found.columns
    tables = np.reshape([found.values, *found.interval(alpha)], (3, -1, len(values), len(alternatives)))
    groups = [None] if by is None else found.rows.droplevel(-1)[:: len(values)]
    for group, table in zip(groups, tables.transpose(1, 3, 0, 2), strict=True):
        for alternative, figures in zip(alternatives, table, strict=True):
            yield _Curve(group, alternative, *figures)


def plot_probabilities(
    results: Any,
    variable: Any,
    by: Any = None,
    *,
    values: Any = None,
    alternatives: Any = None,
    data: Any = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot mean predicted probabilities, with confidence bands, as one variable is set to a range of values.

    For an attribute of the alternatives, each curve is an alternative's share as its own attribute alone is set.

    Parameters
    ----------
    results : ChoiceResults
    variable : str
    by : str, optional
        A column whose groups each get their own curves.
    values : sequence, optional
        The default spans the middle 98% of the data, or a factor's levels.
    alternatives : list, optional
        Those to show.
    data : DataFrame, optional
    alpha : float
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    require_fit(results)
    averaging, design = Averaging.of(results.frozen_fit, data), results.frozen_fit.design
    grid, discrete = _grid(averaging, variable)
    grid, known = grid if values is None else list(values), alternative_index(averaging.sample).tolist()
    binary = design.roles.outcome.is_binary
    wanted = known[1 if binary else 0 :] if alternatives is None else one_or_many(alternatives)
    require_known("alternative", wanted, known)
    curves = _curves(results, variable, grid, by, data, alpha)
    shown = [curve for curve in curves if curve.alternative in wanted and not np.isnan(curve.shares).all()]
    groups = list(dict.fromkeys(curve.group for curve in shown))
    figure, (axes,) = canvas(ax, (6.8, 4.0))
    handles, labels = [], []
    for number, (group, label, shares, *limits) in enumerate(shown):
        series = groups.index(group) if len(wanted) == 1 else wanted.index(label)
        style = dash(groups.index(group) if len(groups) > 1 else series)
        if discrete:
            places = np.arange(len(grid)) + (number - (len(shown) - 1) / 2) * 0.5 / len(shown)
            axes.vlines(places, *limits, color=colour(series), linestyle=style if len(groups) > 1 else "-")
            handles += axes.plot(places, shares, marker(number), color=colour(series))
        else:
            axes.fill_between(grid, *limits, color=colour(series), alpha=0.15, linewidth=0)
            handles += axes.plot(grid, shares, color=colour(series), linestyle=style)
        parts = [str(label)] if len(wanted) > 1 else []
        parts += [] if by is None else [f"{by if np.ndim(by) == 0 else 'group'} = {group}"]
        labels.append(", ".join(parts))
    if discrete:
        axes.set_xticks(range(len(grid)), map(literal, grid))
    own = design.roles.long and variable not in design.case_level
    what = f"Probability of {design.event_name(wanted[0])}" if binary else "Predicted share"
    axes.set(
        xlabel=literal(f"Own {variable}" if own else variable),
        ylabel=literal(f"{what}, with {100 * (1 - alpha):g}% band"),
        ylim=(0, None),
    )
    if len(shown) > 1:
        legend(axes, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _binned(sample: Sample, population: Population, bins: int) -> pd.DataFrame:
    """The weighted numbers of offers, of expected choices and of actual ones, in bins of the probability."""
    slots = slice(1 if sample.roles.outcome.is_binary else 0, None)

    def of_block(block: Block) -> Array:
        parts = population.probabilities(block), block.outcome * block.weights, np.broadcast_to(block.mass, block.shape)
        return np.stack([part[slots].reshape(-1) for part in parts])

    predicted, chosen, mass = np.hstack(list(thread_map(of_block, sample.blocks)))
    edges = np.unique(np.quantile(predicted, np.linspace(0, 1, bins + 1)[1:-1]))
    table = pd.DataFrame({"mass": mass, "expected": predicted * mass, "chosen": chosen})
    return table.groupby(np.searchsorted(edges, predicted)).sum()


def _wilson_interval(shares: pd.Series, counts: pd.Series, alpha: float) -> tuple[pd.Series, pd.Series]:
    inflation = critical_value(alpha) ** 2 / counts
    centre, reach = shares + inflation / 2, np.sqrt(inflation * (shares * (1 - shares)).clip(0) + inflation**2 / 4)
    return (centre - reach) / (1 + inflation), (centre + reach) / (1 + inflation)


def plot_calibration(results: Any, data: Any = None, *, bins: int = 10, alpha: float = 0.05, ax: Any = None) -> Any:
    """Plot how often alternatives were chosen against how probable they were, in bins of equal size.

    Parameters
    ----------
    results : ChoiceResults
    data : DataFrame, optional
        With an outcome, such as a hold-out sample.
    bins : int
    alpha : float
        For Wilson intervals, which treat the choices as independent.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    require_fit(results)
    sample, bins = results.frozen_fit.averaging_sample(data, outcome=True)[0], require_count("bins", bins, 2)
    sums = _binned(sample, results.frozen_fit.population, bins)
    predicted, observed = sums.expected / sums.mass, sums.chosen / sums.mass
    lower, upper = _wilson_interval(observed, sums.mass, alpha)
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
