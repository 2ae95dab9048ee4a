"""Plots of predicted probabilities."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from logitchoice._typing import Array
from logitchoice.design.specification import BINARY
from logitchoice.exceptions import LogitChoiceError, require_count, unknown
from logitchoice.parallel import thread_map
from logitchoice.plots.style import GUIDE, canvas, colour, dash, legend, literal, marker, require_fit
from logitchoice.postestimation.effects import own_shares
from logitchoice.postestimation.inference import critical_value
from logitchoice.postestimation.scenarios import Averaging, alternative_index
from logitchoice.postestimation.variables import moves

_POINTS = 25


def _grid(averaging: Averaging, variable: Any) -> tuple[list[Any], bool]:
    """The values to plot at, and whether they are levels."""
    found = moves(averaging.design, averaging.sample, [variable], dummy=True)
    if found[0].levels and found[0].factor is None:
        return list(dict.fromkeys(level for move in found for level in move.levels or ())), True
    values = averaging.sample.table.whole(variable).take(averaging.sample.rows)
    numbers = values.numbers(variable, "the variable to plot")
    low, high = np.quantile(numbers if values.missing is None else numbers[~values.missing], [0.01, 0.99])
    return np.linspace(low, high, _POINTS).tolist(), False


def _curves(
    results: Any, variable: Any, values: list[Any], by: Any, data: Any
) -> Iterator[tuple[Any, Any, Array, Array]]:
    """For each group and alternative: the shares at the values, and their errors."""
    found = own_shares(results, variable, values, data, by)
    estimates, errors = (
        table.to_numpy().reshape(-1, len(values), table.shape[1]) for table in (found.estimate, found.bse)
    )
    groups = [None] if by is None else found.rows.droplevel(-1)[:: len(values)]
    for group, group_estimates, group_errors in zip(groups, estimates, errors, strict=True):
        yield from (
            (group, *curve) for curve in zip(found.estimate.columns, group_estimates.T, group_errors.T, strict=True)
        )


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
    averaging, design = Averaging.of(results, data), results.model._design
    grid, discrete = _grid(averaging, variable)
    grid, known = grid if values is None else list(values), alternative_index(averaging.sample).tolist()
    binary = design.roles.layout == BINARY
    wanted = (
        known[1 if binary else 0 :]
        if alternatives is None
        else list(alternatives)
        if np.ndim(alternatives)
        else [alternatives]
    )
    for label in wanted:
        if label not in known:
            raise LogitChoiceError(unknown("alternative", label, known))
    curves = [
        curve
        for curve in _curves(results, variable, grid, by, data)
        if curve[1] in wanted and not np.isnan(curve[2]).all()
    ]
    groups = list(dict.fromkeys(curve[0] for curve in curves))
    figure, (axes,) = canvas(ax, (6.8, 4.0))
    handles, labels = [], []
    for number, (group, label, shares, errors) in enumerate(curves):
        series = groups.index(group) if len(wanted) == 1 else wanted.index(label)
        reach = critical_value(alpha) * errors / (shares * (1 - shares)).clip(1e-300)
        limits = (expit(logit(shares) - reach), expit(logit(shares) + reach))
        style = dash(groups.index(group) if len(groups) > 1 else series)
        if discrete:
            places = np.arange(len(grid)) + (number - (len(curves) - 1) / 2) * 0.5 / len(curves)
            axes.vlines(places, *limits, color=colour(series), linestyle=style if len(groups) > 1 else "-")
            handles += axes.plot(places, shares, marker(number), color=colour(series))
        else:
            axes.fill_between(grid, *limits, color=colour(series), alpha=0.15, linewidth=0)
            handles += axes.plot(grid, shares, color=colour(series), linestyle=style)
        labels.append(
            ", ".join(
                [str(label)] * (len(wanted) > 1)
                + [f"{by if np.ndim(by) == 0 else 'group'} = {group}"] * (by is not None)
            )
        )
    if discrete:
        axes.set_xticks(range(len(grid)), map(literal, grid))
    own = design.roles.long and variable not in design.case_level
    what = (
        f"Probability of {design.outcome[0].code if design.grouped else f'{design.outcome_name} = {wanted[0]}'}"
        if binary
        else "Predicted share"
    )
    axes.set(
        xlabel=literal(f"Own {variable}" if own else variable),
        ylabel=literal(f"{what}, with {100 * (1 - alpha):g}% band"),
        ylim=(0, None),
    )
    if len(curves) > 1:
        legend(axes, handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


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
    sample, bins = results._averaging_sample(data, outcome=True)[0], require_count("bins", bins, 2)
    slots = slice(1 if sample.roles.layout == BINARY else 0, None)

    def of_block(block: Any) -> Array:
        parts = (
            results._population.probabilities(block),
            block.outcome * block.weights,
            np.broadcast_to(block.mass, block.shape),
        )
        return np.stack([part[slots].reshape(-1) for part in parts])

    predicted, chosen, mass = np.hstack(list(thread_map(of_block, sample.blocks)))
    edges = np.unique(np.quantile(predicted, np.linspace(0, 1, bins + 1)[1:-1]))
    sums = (
        pd.DataFrame({"mass": mass, "expected": predicted * mass, "chosen": chosen})
        .groupby(np.searchsorted(edges, predicted))
        .sum()
    )
    observed, inflation = sums.chosen / sums.mass, critical_value(alpha) ** 2 / sums.mass
    centre = observed + inflation / 2
    reach = np.sqrt(inflation * (observed * (1 - observed)).clip(0) + inflation**2 / 4)
    figure, (axes,) = canvas(ax, (4.4, 4.2))
    axes.plot([0, 1], [0, 1], **GUIDE, label="Perfect calibration")
    axes.vlines(
        sums.expected / sums.mass,
        (centre - reach) / (1 + inflation),
        (centre + reach) / (1 + inflation),
        color=colour(0),
    )
    axes.plot(
        sums.expected / sums.mass,
        observed,
        "o",
        color=colour(0),
        markersize=5,
        label=f"Bins, with {100 * (1 - alpha):g}% intervals",
    )
    top = min(1.0, 1.1 * max(((centre + reach) / (1 + inflation)).max(), (sums.expected / sums.mass).max()))
    axes.set(
        xlabel="Predicted probability",
        ylabel="Observed share",
        xlim=(-0.02 * top, 1.02 * top),
        ylim=(-0.02 * top, 1.02 * top),
        aspect="equal",
    )
    axes.legend(frameon=False, loc="upper left")
    return figure
