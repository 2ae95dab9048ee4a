"""A figure of panels with one legend and one footnote, which grows to hold them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from logitchoice.exceptions import LogitChoiceError
from logitchoice.report.drawing import LINE, Panels, canvas, legend, text_width, wrapped

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 60
MOST_COLUMNS = 4
_SMALL = 0.8  # the size of a footnote's letters, beside the others
_TICKS = 0.6  # the inches of a panel that its ticks and margins take
_KEY = 0.75  # the inches that a legend's entry needs besides its text


def joined(*parts: str) -> str:
    return ", ".join(part for part in parts if part)


def with_level(quantity: str, alpha: float, is_tested: bool = True) -> str:
    """An axis label that gives the level of the intervals or bands, if there are any."""
    if not is_tested:
        return quantity
    return f"{quantity}\n({100 * (1 - alpha):g}% CI)"


def _fitted(label: str, inches: float) -> str:
    """On one line if there is room, and else broken first where it says."""
    whole = label.replace("\n", " ")
    return wrapped(whole if text_width([whole]) <= inches else label, inches + 0.1)


def balanced_columns(panels: int) -> int:
    """As few rows as will do, of about equal length."""
    return math.ceil(panels / math.ceil(panels / MOST_COLUMNS))


@dataclass(frozen=True)
class Sheet:
    """The panels, row by row. ``columns`` is None on axes that the user gave, whose layout is theirs."""

    figure: "Figure"
    panels: "list[Axes]"
    columns: int | None

    @classmethod
    def of(
        cls, ax: "Panels | None", titles: Sequence[str], size: tuple[float, float], columns: int | None = None
    ) -> "Sheet":
        """A panel of this size for each title."""
        if len(titles) > _MOST_PANELS:
            raise LogitChoiceError(f"This plot would have {len(titles)} panels. Choose some, as with keep=.")
        columns = columns or balanced_columns(len(titles))
        texts = [wrapped(title, size[0] - _TICKS) for title in titles]
        title_height = LINE * max(len(text.splitlines()) for text in texts)
        width = max(size[0], text_width(texts) + _TICKS)
        figure, panels = canvas(ax, (width, size[1] + title_height), len(titles), columns)
        if ax is None:
            figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.05)
        for axes, text in zip(panels, texts, strict=True):
            if text:
                axes.set_title(text, fontsize="medium")
        return cls(figure, panels, columns if ax is None else None)

    def grow(self, width: float = 0, height: float = 0) -> None:
        if self.columns is not None:
            self.figure.set_size_inches(self.figure.get_figwidth() + width, self.figure.get_figheight() + height)

    def starts_row(self, number: int) -> bool:
        return self.columns is None or number % self.columns == 0

    def _is_in_last_row(self, number: int) -> bool:
        return self.columns is None or number // self.columns == (len(self.panels) - 1) // self.columns

    def label(self, across: str, upward: str) -> None:
        """Label every panel's axes. Only the outer labels are shown."""
        width, height = np.array(self.panels[0].bbox.size) / self.figure.dpi
        across, upward = _fitted(across, 1.2 * width), _fitted(upward, 1.2 * height)
        for number, axes in enumerate(self.panels):
            axes.set(xlabel=across, ylabel=upward)
            axes.xaxis.label.set_visible(self._is_in_last_row(number))
            axes.yaxis.label.set_visible(self.starts_row(number))
        self.grow(LINE * len(upward.splitlines()), LINE * len(across.splitlines()))

    def add_legend(self, handles: "Mapping[str, Artist]") -> None:
        """Above the panels, in as many columns as there is room for; or if it is long, beside a lone one."""
        if not any(handles):
            return
        entry = text_width(handles) + _KEY
        keys, labels = list(handles.values()), list(handles)
        if self.columns is None:
            legend(self.panels[0], keys, labels, loc="best", fontsize="small")
            return
        self.grow(width=max(entry - self.figure.get_figwidth(), 0))
        # A lone panel has it to itself, and is narrower than the figure by its labels.
        room = self.figure.get_figwidth() - self._left_margin * (len(self.panels) == 1)
        rows = math.ceil(len(keys) / max(room // entry, 1))
        columns = math.ceil(len(keys) / rows)
        if len(self.panels) == 1 and rows > 2:
            legend(self.panels[0], keys, labels, loc="upper left", bbox_to_anchor=(1, 1))
            self.grow(entry, max(1.25 * LINE * len(keys) + 0.8 - self.figure.get_figheight(), 0))
            return
        if len(self.panels) == 1:
            self.grow(width=max(entry - room, 0))
            legend(self.panels[0], keys, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns)
        else:
            legend(self.figure, keys, labels, loc="outside upper center", ncols=columns)
        self.grow(height=1.25 * LINE * rows + 0.1)

    @property
    def _left_margin(self) -> float:
        return 0.4 + text_width(label.get_text() for label in self.panels[0].get_yticklabels())

    def add_notes(self, notes: Iterable[str]) -> None:
        """Sentences in small print, at the foot."""
        text = " ".join(dict.fromkeys(notes))
        if not text:
            return
        if self.columns is None:
            axes = self.panels[0]
            text = wrapped(text, axes.bbox.width / self.figure.dpi / _SMALL)
            place: dict[str, Any] = {"xycoords": axes.xaxis.label, "textcoords": "offset points"}
            axes.annotate(text, (0.5, 0), (0, -4), ha="center", va="top", fontsize="small", **place)
            return
        text = wrapped(text, 0.95 * self.figure.get_figwidth() / _SMALL)
        self.figure.supxlabel(text, x=0.01, ha="left", fontsize="small")
        self.grow(height=_SMALL * LINE * len(text.splitlines()) + 0.1)
