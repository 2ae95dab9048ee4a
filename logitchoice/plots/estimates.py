"""Plots of estimates, tastes and losses."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from logitchoice._typing import Array
from logitchoice.derivations.losses import LOSSES
from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known, require_option
from logitchoice.likelihoods.distributions import normal_density
from logitchoice.plots.arguments import PLOT_OPTIONS, require_fit
from logitchoice.plots.selection import Selection, draw_selection
from logitchoice.plots.wording import names_of_fits
from logitchoice.postestimation.naming import parameter_lines
from logitchoice.postestimation.spreads import Spreads
from logitchoice.public import public
from logitchoice.report.drawing import Panels, canvas, colour, dash, is_one_axes, legend, wrapped
from logitchoice.report.entries import Line, Results
from logitchoice.report.pieces import Rename
from logitchoice.results.mixed import MixedResults

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NO_SPREAD = 1e-9  # beside a coefficient's size; it is then only rounding


@public
def plot_coefficients(
    *results: Results,
    keep: str | Sequence[str] | None = None,
    constants: bool = False,
    rename: Mapping[Any, str] | None = None,
    strict: bool = False,
    alpha: float = 0.05,
    ax: "Panels | None" = None,
) -> "Figure":
    """Plot estimates with confidence intervals, for one model or several.

    Ratios are on a log axis. Each outcome of an MNL has a panel, and each latent class a series.

    Parameters
    ----------
    *results
        Fits or derived quantities, ours or statsmodels'; or one dictionary of them, whose keys go in the legend.
    keep, constants, rename, strict, alpha, ax
        As in `plot_effects`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
    >>> figure = lc.plot_coefficients(results.odds_ratios(), rename={"PSI": "New teaching method"})
    """
    # A lone argument may itself be a dictionary or a list.
    given = results[0] if len(results) == 1 else results
    return draw_selection(Selection.of(given, keep, constants, rename, strict, alpha), ax)


def _draw_taste(
    axes: "Axes", z: Array, curve: Array, family: str, means: pd.Series | None, series: int, fill: str
) -> "list[Artist]":
    """Draw the density of ``curve``, a coefficient at each standard normal ``z``; and the people's means, if any.

    What comes back is a handle for each of the two.
    """
    slope = np.abs(np.gradient(curve, z))
    if np.ptp(curve) <= _NO_SPREAD * np.abs(curve).max():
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


def _taste_title(line: Line, names: Rename) -> str:
    return " vs ".join([line.label(names), *line.bases(names).values()])


def _family_label(spreads: Spreads, dimension: int) -> str:
    family = spreads.random.mixing.families[dimension]
    if not family.endswith("censored_normal"):
        return family
    m, s = (each[dimension] for each in spreads.tastes.margins(spreads.fit.params))
    return f"{family}, {ndtr(-m / s) if s else m <= 0:.0%} at zero"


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
    results: MixedResults,
    names: str | Sequence[str] | None = None,
    *,
    rename: Mapping[Any, str] | None = None,
    strict: bool = False,
    ax: "Panels | None" = None,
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

    new_names = names_of_fits([fit], rename, strict)
    titles = {line.name: _taste_title(line, new_names) for line in parameter_lines(fit)}

    overlaid = is_one_axes(ax) and len(wanted) > 1
    size = (3.6, 2.9) if len(wanted) > 1 else (5.2, 3.6)
    figure, panels = canvas(ax, size, 1 if overlaid else len(wanted))
    people = {}
    if fit.data.has_local_rows and not fit.calibration:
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
            label = wrapped(f"{titles[name]} ({_family_label(spreads, dimensions[name])})", size[0] - 0.6)
        axes.set(xlabel=label, ylabel="Density", ylim=(0, None), autoscaley_on=overlaid)
        lines.append(handles[0])
        has_bars = len(handles) == 2
        if has_bars and number == 0 and not overlaid:
            labels = ["Population", "Individual means"]
            legend(axes, handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize="small")
    if overlaid:
        legend(panels[0], lines, [titles[name] for name in wanted])
    if spreads.trait_notes:
        figure.supxlabel(wrapped(" ".join(spreads.trait_notes), figure.get_figwidth()), fontsize="small")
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
