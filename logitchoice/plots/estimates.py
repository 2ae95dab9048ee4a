"""Plots of estimates, tastes and losses."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from logitchoice._typing import Array
from logitchoice.derivations.losses import LOSSES
from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known, require_option
from logitchoice.likelihoods.distributions import normal_density
from logitchoice.plots.arguments import PLOT_OPTIONS, require_fit
from logitchoice.postestimation.spreads import Spreads
from logitchoice.public import public
from logitchoice.report.drawing import GUIDE, Panels, canvas, colour, dash, dodge, legend, literal, marker
from logitchoice.report.entries import Line, Results, entries_of, kept_lines
from logitchoice.results.mixed import MixedResults

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _row_label(line: Line, rename: Mapping[str, str]) -> str:
    if line.in_logs:
        return f"{line.label(rename)} (log)"
    return line.label(rename)


@public
def plot_coefficients(
    *results: Results,
    keep: str | Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    alpha: float = 0.05,
    ax: "Axes | None" = None,
) -> "Figure":
    """Plot estimates with confidence intervals, for one model or several.

    Parameters
    ----------
    *results
        Fits or derived quantities; or one dictionary of them, whose keys go in the legend.
    keep, rename
        As in `compare`.
    alpha, ax
        As in `plot_probabilities`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
    >>> figure = lc.plot_coefficients(results, keep=["GPA", "PSI"])
    """
    # A lone argument may itself be a dictionary or a list.
    entries = entries_of(results[0] if len(results) == 1 else results, alpha)
    lines, ranks = kept_lines(entries, keep)
    labels = {line: _row_label(line, rename or {}) for own in lines.values() for line in own}
    rows = list(dict.fromkeys(labels[line] for line in sorted(labels, key=ranks.__getitem__)))

    row_height = 0.2 + 0.09 * len(entries)
    figure, (axes,) = canvas(ax, (6.4, 1.1 + len(rows) * row_height))
    handles = []
    for number, own in enumerate(lines.values()):
        heights = np.array([rows.index(labels[line]) for line in own]) + dodge(number, len(entries), 0.6)
        estimates = [line.estimate for line in own]
        axes.hlines(heights, [line.lower for line in own], [line.upper for line in own], color=colour(number))
        handles += axes.plot(estimates, heights, marker(number), color=colour(number), markersize=5)
    for null in sorted({entry.null for entry in entries.values()}):
        axes.axvline(null, **GUIDE)
    axes.set_yticks(range(len(rows)), map(literal, rows))
    shown = "Estimate"
    if any(entry.is_tested for entry in entries.values()):
        shown += f" and {100 * (1 - alpha):g}% confidence interval"
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=shown, ylabel="Parameter")
    if len(entries) > 1:
        legend(axes, handles, list(entries), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=min(len(entries), 3))
    return figure


def _draw_taste(
    axes: "Axes", z: Array, curve: Array, family: str, means: pd.Series | None, series: int, fill: str
) -> "list[Artist]":
    """Draw the density of ``curve``, a coefficient at each standard normal ``z``; and the people's means, if any.

    What comes back is a handle for each of the two.
    """
    slope = np.abs(np.gradient(curve, z))
    if not slope.any():
        return [axes.axvline(curve[0], color=colour(series))]  # Everyone has the same value.

    # Where the curve is flat, or has just been, there is a point mass and no density.
    visible = (slope > 0) & (np.roll(slope, 1) > 0)
    if family in ("lognormal", "neg_lognormal"):
        # Its last percent would squeeze the rest of the picture against the axis.
        visible &= z < ndtri(0.98)
    values = curve[visible]
    density = normal_density(z[visible]) / slope[visible]
    (line,) = axes.plot(values, density, color=colour(series), linestyle=dash(series))
    if means is None:
        return [line]

    # Each bar is a share of everyone, including those beyond the picture.
    edges = np.linspace(values.min(), values.max(), 31)
    heights = np.full(len(means), 1 / (len(means) * (edges[1] - edges[0])))
    axes.hist(means, list(edges), weights=heights, color=fill, alpha=0.45)
    return [line, axes.patches[-1]]


def _family_label(results: MixedResults, name: str, family: str) -> str:
    if family != "censored_normal":
        return family
    above_zero = results.random_summary().loc[name, "share_above_zero"]
    return f"{family}, {1 - above_zero:.0%} at zero"


@documented(
    PLOT_OPTIONS,
    results="""MixedResults
        A fit with random coefficients.""",
    names="""str or list, optional
        The coefficients to show. The default is all, one panel each.""",
    ax="""matplotlib Axes, or one for each panel, optional
        Where to draw. A single one gets all the coefficients, told apart by colour.""",
)
@public
def plot_random(
    results: MixedResults, names: str | Sequence[str] | None = None, *, ax: "Panels | None" = None
) -> "Figure":
    """Plot each random coefficient's distribution over the population, and the people's posterior means.

    {parameters}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> travel = sm.datasets.modechoice.load_pandas().data
    >>> options = {"case": "individual", "alt": "mode", "random": {"ttme": "normal"}}
    >>> figure = lc.plot_random(lc.MixedLogit.from_formula("choice ~ gc + ttme | 1", travel, **options).fit())
    """
    require_fit(results)
    fit = results.frozen_fit
    if not fit.problem.heterogeneity.mixing.dimensions:
        raise LogitChoiceError("plot_random needs a MixedLogit that was fitted with random=.")
    spreads = Spreads.of(fit)
    dimensions = dict(zip(spreads.names, spreads.random.order, strict=True))
    wanted = list(dimensions) if names is None else one_or_many(names)
    require_known("random coefficient", wanted or [None], dimensions)

    overlaid = ax is not None and not np.iterable(ax) and len(wanted) > 1
    size = (3.6, 2.9) if len(wanted) > 1 else (5.2, 3.6)
    figure, panels = canvas(ax, size, 1 if overlaid else len(wanted))
    people = {}
    if fit.data.has_local_rows:
        people = dict(results.individual_params().items())
    z = np.linspace(ndtri(0.001), ndtri(0.999), 600)
    curves = spreads.tastes.curves(results.params.to_numpy(), z)

    lines = []
    for number, name in enumerate(wanted):
        curve = curves[dimensions[name]]
        family = spreads.random.mixing.families[dimensions[name]]
        if overlaid:
            axes = panels[0]
            handles = _draw_taste(axes, z, curve, family, people.get(name), series=number, fill=colour(number))
            label = "Coefficient"
        else:
            axes = panels[number]
            handles = _draw_taste(axes, z, curve, family, people.get(name), series=0, fill="0.6")
            label = literal(f"{name} ({_family_label(results, name, family)})")
        axes.set(xlabel=label, ylabel="Density", ylim=(0, None), autoscaley_on=overlaid)
        lines.append(handles[0])
        has_bars = len(handles) == 2
        if has_bars and number == 0 and not overlaid:
            labels = ["Population", "Individual means"]
            legend(axes, handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize="small")
    if overlaid:
        legend(panels[0], lines, wanted)
    return figure


@documented(
    PLOT_OPTIONS,
    losses="""str or list, optional
        Among ``"0/1"``, ``"logistic"``, ``"squared"``, ``"hinge"`` and ``"exponential"``. The default is all.""",
)
@public
def plot_losses(losses: str | Sequence[str] | None = None, *, ax: "Axes | None" = None) -> "Figure":
    """Plot the 0/1 loss and its surrogates against the margin.

    {parameters}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = lc.plot_losses(["0/1", "logistic", "hinge"])
    """
    names = list(LOSSES) if losses is None else one_or_many(losses)
    for name in names:
        require_option("loss", name, LOSSES)
    figure, (axes,) = canvas(ax, (6.0, 4.0))
    margins = np.linspace(-2, 3, 1001)
    for number, name in enumerate(names):
        tint = colour(number - 1)
        if name == "0/1":
            tint = "black"  # It is what the others stand in for.
        axes.plot(margins, LOSSES[name](margins), color=tint, linestyle=dash(number), label=name)
    axes.set(xlabel="Margin (positive where the label is right)", ylabel="Loss", xlim=(-2, 3), ylim=(-0.05, 4))
    axes.legend(frameon=False, loc="upper center")
    return figure
