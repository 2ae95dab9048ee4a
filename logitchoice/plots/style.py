"""What all plots share. Series differ in colour and also in marker or dash, so they survive printing in grey."""

from typing import Any

from logitchoice.exceptions import LogitChoiceError
from logitchoice.results.base import ChoiceResults

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>PX"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
GUIDE = {"color": "0.55", "linewidth": 0.8, "zorder": 0}


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def marker(number: int) -> str:
    return MARKERS[number % len(MARKERS)]


def dash(number: int) -> Any:
    return DASHES[number % len(DASHES)]


def literal(text: Any) -> str:
    """Users' text, kept from being read as mathematics."""
    return str(text).replace("$", r"\$")


def require_fit(results: Any) -> None:
    if not isinstance(results, ChoiceResults):
        advice = " Pass what its fit() returns." if hasattr(results, "fit") else ""
        raise LogitChoiceError(
            f"This plot needs the results of a fitted logitchoice model, not a {type(results).__name__}.{advice}"
        )


def canvas(ax: Any, size: tuple[float, float], panels: int = 1) -> tuple[Any, list[Any]]:
    """The figure and its axes: those given, or new ones with ``size`` for each panel."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("Plots need matplotlib. Install the 'plot' extra: pip install 'logitchoice[plot]'.") from None
    if ax is not None:
        axes = list(getattr(ax, "flat", ax if isinstance(ax, list | tuple) else [ax]))
        if len(axes) < panels:
            raise LogitChoiceError(
                f"This plot has {panels} panels. Pass that many axes as ax, or ask for one at a time."
            )
        return axes[0].figure, axes[:panels]
    columns = min(panels, 3)
    rows = -(-panels // columns)
    figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(panels)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    if "inline" in pyplot.get_backend():
        pyplot.close(figure)  # A notebook would show it twice: as pyplot's, and as the cell's value.
    return figure, axes


def legend(ax: Any, handles: list[Any], labels: list[Any], title: Any = None, **options: Any) -> None:
    shown = ax.legend(handles, ["label"] * len(handles), title=title and literal(title), frameon=False, **options)
    # Set afterwards, since matplotlib drops a label that starts with an underscore.
    for text, label in zip(shown.get_texts(), labels, strict=True):
        text.set_text(literal(label))
