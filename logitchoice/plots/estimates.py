"""Plots of estimates, tastes and losses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from logitchoice.derivations.losses import LOSSES
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known, require_option
from logitchoice.likelihoods.distributions import normal_density
from logitchoice.plots.style import GUIDE, canvas, colour, dash, legend, literal, marker, require_fit
from logitchoice.postestimation.spreads import Spreads
from logitchoice.report.entries import entries_of, kept_lines


def plot_coefficients(
    *results: Any,
    keep: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot estimates with confidence intervals, for one model or several.

    Parameters
    ----------
    *results
        Fits or derived quantities; or one dictionary of them, whose keys go in the legend.
    keep, rename
        As in `compare`.
    alpha : float
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    entries = entries_of(results[0] if len(results) == 1 else results, alpha)
    lines, ranks = kept_lines(entries, keep)
    label = {
        line: line.label(rename or {}) + (" (log)" if line.in_logs else "") for own in lines.values() for line in own
    }
    rows = list(dict.fromkeys(label[line] for line in sorted(label, key=ranks.__getitem__)))
    figure, (axes,) = canvas(ax, (6.4, 1.1 + len(rows) * (0.2 + 0.09 * len(entries))))
    handles = []
    for number, own in enumerate(lines.values()):
        nudge = (number - (len(entries) - 1) / 2) * 0.6 / len(entries)
        heights = np.array([rows.index(label[line]) for line in own]) + nudge
        axes.hlines(heights, [line.lower for line in own], [line.upper for line in own], color=colour(number))
        handles += axes.plot(
            [line.estimate for line in own], heights, marker(number), color=colour(number), markersize=5
        )
    axes.axvline(min(entry.null for entry in entries.values()), **GUIDE)
    axes.set_yticks(range(len(rows)), map(literal, rows))
    axes.set(
        ylim=(len(rows) - 0.5, -0.5),
        xlabel=f"Estimate and {100 * (1 - alpha):g}% confidence interval",
        ylabel="Parameter",
    )
    if len(entries) > 1:
        legend(axes, handles, list(entries), loc="lower center", bbox_to_anchor=(0.5, 1), ncols=min(len(entries), 3))
    return figure


def plot_random(results: Any, names: str | Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """Plot each random coefficient's distribution over the population, and the people's posterior means.

    Parameters
    ----------
    results : MixedResults
    names : str or list, optional
        The coefficients to show. The default is all, one panel each.
    ax : matplotlib Axes, or one for each panel, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    require_fit(results)
    if not results.frozen_fit.problem.heterogeneity.mixing.dimensions:
        raise LogitChoiceError("plot_random needs a MixedLogit that was fitted with random=.")
    spreads = Spreads.of(results.frozen_fit)
    mixing = spreads.random.mixing
    dimensions = dict(zip(spreads.names, spreads.random.order, strict=True))
    wanted = list(dimensions) if names is None else one_or_many(names)
    require_known("random coefficient", wanted or [None], dimensions)
    # One set of axes for several coefficients gets them all, told apart by colour.
    shared = ax is not None and not np.iterable(ax) and len(wanted) > 1
    figure, panels = canvas(ax, (3.6, 2.9) if len(wanted) > 1 else (5.2, 3.6), 1 if shared else len(wanted))
    people = results.individual_params() if results.frozen_fit.data.has_local_rows else None
    z = np.linspace(ndtri(0.001), ndtri(0.999), 600)
    curves, handles = spreads.tastes.curves(results.params.to_numpy(), z), []
    for number, name in enumerate(wanted):
        axes, curve, tint = panels[0 if shared else number], curves[dimensions[name]], number * shared
        family, slope = mixing.families[dimensions[name]], np.abs(np.gradient(curve, z))
        if not slope.any():
            handles.append(axes.axvline(curve[0], color=colour(tint)))
        else:
            # A lognormal's last percent would squeeze the rest of the picture against the axis.
            visible = (slope > 0) & ((z < ndtri(0.98)) | ("lognormal" not in family))
            visible &= np.roll(slope, 1) > 0
            handles += axes.plot(
                curve[visible], normal_density(z[visible]) / slope[visible], color=colour(tint), linestyle=dash(tint)
            )
        if people is not None and slope.any():
            edges = np.linspace(curve[visible].min(), curve[visible].max(), 31)
            heights = np.full(len(people), 1 / (len(people) * (edges[1] - edges[0])))
            _, _, bars = axes.hist(
                people[name], edges, weights=heights, color=colour(tint) if shared else "0.6", alpha=0.45
            )
        at_zero = results.random_summary().loc[name, "share_above_zero"] if family == "censored_normal" else None
        title = family if at_zero is None else f"{family}, {1 - at_zero:.0%} at zero"
        axes.set(
            xlabel="Coefficient" if shared else literal(f"{name} ({title})"),
            ylabel="Density",
            ylim=(0, None),
            autoscaley_on=shared,
        )
        if not shared and not number and people is not None and slope.any():
            legend(
                axes,
                [handles[0], bars[0]],
                ["Population", "Individual means"],
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=2,
                fontsize="small",
            )
    if shared:
        legend(panels[0], handles, wanted)
    return figure


def plot_losses(losses: Sequence[str] | None = None, *, ax: Any = None) -> Any:
    """Plot the 0/1 loss and its surrogates against the margin.

    Parameters
    ----------
    losses : list, optional
        Among ``"0/1"``, ``"logistic"``, ``"squared"``, ``"hinge"`` and ``"exponential"``.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    names = list(LOSSES) if losses is None else one_or_many(losses)
    for name in names:
        require_option("loss", name, LOSSES)
    figure, (axes,) = canvas(ax, (6.0, 4.0))
    margins = np.linspace(-2, 3, 1001)
    for number, name in enumerate(names):
        axes.plot(
            margins,
            LOSSES[name](margins),
            color="black" if name == "0/1" else colour(number - 1),
            linestyle=dash(number),
            label=name,
        )
    axes.set(xlabel="Margin (positive where the label is right)", ylabel="Loss", xlim=(-2, 3), ylim=(-0.05, 4))
    axes.legend(frameon=False, loc="upper center")
    return figure
