"""What all plots share. Series differ in colour and also in marker or dash, so they survive printing in grey."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias
from unicodedata import east_asian_width

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panels: TypeAlias = "Axes | Sequence[Axes] | Array"
Dash: TypeAlias = str | tuple[int, tuple[int, ...]]

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>PX"
DASHES: tuple[Dash, ...] = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 0}

LINE = 0.17  # the height of a line of text, in inches
_LETTER = 0.078  # and the mean width of a letter
_PANELS_IN_A_ROW = 3


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def marker(number: int) -> str:
    return MARKERS[number % len(MARKERS)]


def dash(number: int) -> Dash:
    return DASHES[number % len(DASHES)]


def literal(text: object) -> str:
    """Users' text, kept from being read as mathematics."""
    return str(text).replace("$", r"\$")


def wrapped(text: object, inches: float) -> str:
    """The same, in lines of about this width."""
    letters = max(round(inches / _LETTER), 1)
    wrapper = textwrap.TextWrapper(letters, break_long_words=False, break_on_hyphens=False)
    return literal("\n".join(map(wrapper.fill, str(text).splitlines())))


def text_width(texts: Iterable[str]) -> float:
    """Roughly that of the longest line, in inches."""
    lines = [line for text in texts for line in text.splitlines()]
    letters = (sum(1 + (east_asian_width(letter) in "WF") for letter in line) for line in lines)
    return _LETTER * max(letters, default=0)


def _given_axes(ax: Any) -> list[Any]:
    """From the array that ``subplots`` returns, a list, or one."""
    if hasattr(ax, "flat"):
        return list(ax.flat)
    if isinstance(ax, list | tuple):
        return list(ax)
    return [ax]


def is_one_axes(ax: "Panels | None") -> bool:
    """Whether the user gave a single place to draw in, which all panels then share."""
    return ax is not None and len(_given_axes(ax)) == 1


def canvas(
    ax: "Panels | None", size: tuple[float, float], panels: int = 1, columns: int = _PANELS_IN_A_ROW
) -> "tuple[Figure, list[Axes]]":
    """The figure and its axes: those given, or new ones with ``size`` for each panel."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError("Plots need matplotlib. Install the 'plot' extra: pip install 'logitchoice[plot]'.") from None
    if ax is not None:
        axes = _given_axes(ax)
        if len(axes) < panels:
            raise LogitChoiceError(
                f"This plot has {panels} panels. Pass that many axes as ax, or ask for one at a time."
            )
        return axes[0].figure, axes[:panels]
    columns = min(panels, columns)
    rows = math.ceil(panels / columns)
    figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(panels)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    if "inline" in pyplot.get_backend():
        pyplot.close(figure)  # A notebook would show it twice: as pyplot's, and as the cell's value.
    return figure, axes


def dodge(number: int, count: int, width: float) -> float:
    """How far to shift one of several series, so that together they fill this width around a tick."""
    return (number - (count - 1) / 2) * width / count


def legend(ax: "Axes | Figure", handles: "Sequence[Artist]", labels: Sequence[object], **options: Any) -> None:
    shown = ax.legend(handles, ["label"] * len(handles), **{"frameon": False, **options})
    # Set afterwards, since matplotlib drops a label that starts with an underscore.
    for text, label in zip(shown.get_texts(), labels, strict=True):
        text.set_text(literal(label))
