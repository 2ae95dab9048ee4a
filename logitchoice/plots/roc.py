"""The plot of ROC curves."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logitchoice._typing import Data
from logitchoice.docstrings import documented
from logitchoice.exceptions import DataError, LogitChoiceError
from logitchoice.plots.arguments import PLOT_OPTIONS, by_name, require_fit
from logitchoice.plots.sheets import Sheet, joined
from logitchoice.plots.wording import NOT_CONVERGED, event_label, names_of_fits
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.fit_quality import observed_sample
from logitchoice.postestimation.ranking import RocCurve, roc_curve
from logitchoice.public import public
from logitchoice.report.drawing import GUIDE, colour, dash, legend, text_width
from logitchoice.results.base import ChoiceResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROOM_INSIDE = 2.5  # inches of text that fit under the curves


def _curve(fit: Fit, data: Data | None) -> RocCurve:
    if fit.design.roles.long or len(fit.design.alternatives) != 2:
        raise LogitChoiceError(
            "An ROC curve needs two outcomes and one row for each case, as in Logit. For other models, use "
            "plot_calibration or evaluate."
        )
    sample, _ = observed_sample(fit, data)
    curve = roc_curve(sample, fit.population)
    if np.isnan(curve.area):
        raise DataError("An ROC curve needs both outcomes, and these data have only one.")
    return curve


def _samples(data: "Data | Mapping[Any, Data | None] | None") -> "Mapping[Any, Data | None]":
    if isinstance(data, ChoiceResults):
        raise LogitChoiceError("Give several fits as one list or dictionary, as in plot_roc([first, second]).")
    # A dictionary of columns is one sample.
    if isinstance(data, Mapping) and all(each is None or hasattr(each, "columns") for each in data.values()):
        return data or {"": None}
    return {"": data}


@documented(
    PLOT_OPTIONS,
    results="""ChoiceResults, or a list or dict of them
        Fits with two outcomes. The keys of a dictionary go in the legend.""",
    data="""DataFrame or dict of them, optional
        Other data with an outcome, such as a hold-out sample. The default, or None in a dictionary, is those of the
        estimation.""",
)
@public
def plot_roc(
    results: ChoiceResults | Sequence[ChoiceResults] | Mapping[Any, ChoiceResults],
    data: Data | Mapping[Any, Data | None] | None = None,
    *,
    rename: Mapping[Any, str] | None = None,
    strict: bool = False,
    ax: "Axes | None" = None,
) -> "Figure":
    """Plot the share of events that are caught against the share of false alarms, at every threshold.

    Cases count by their weights, and the area under each curve is the AUC of `evaluate`.

    {parameters}

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> voters = sm.datasets.anes96.load_pandas().data
    >>> results = lc.Logit.from_formula("vote ~ selfLR + age", voters[::2]).fit()
    >>> figure = lc.plot_roc(results, {"Estimation": None, "Hold-out": voters[1::2]})
    """
    fits = {name: require_fit(each).frozen_fit for name, each in by_name(results).items()}
    curves = {
        joined(name, str(sample)): _curve(fit, frame)
        for name, fit in fits.items()
        for sample, frame in _samples(data).items()
    }
    names = names_of_fits(list(fits.values()), rename, strict)
    events = dict.fromkeys(event_label(fit, names) for fit in fits.values())
    notes = [f"Event: {'; '.join(events)}.", *(NOT_CONVERGED for fit in fits.values() if not fit.solution.converged)]

    sheet = Sheet.of(ax, [""], (4.3, 4.3))
    (axes,) = sheet.panels
    handles = {}
    for number, (name, curve) in enumerate(curves.items()):
        rates = curve.false_positive_rate, curve.true_positive_rate
        label = joined(name, f"AUC = {curve.area:.3f}")
        (handles[label],) = axes.plot(*rates, color=colour(number), linestyle=dash(number))
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    sheet.label("False positive rate (1 - specificity)", "True positive rate (sensitivity)")
    if len(handles) > 4 or text_width(handles) > _ROOM_INSIDE:
        sheet.add_legend(handles)
    else:
        legend(axes, list(handles.values()), list(handles), loc="lower right", fontsize="small")
    sheet.add_notes(notes)
    return sheet.figure
