"""A small document model, in which every string is plain text until a renderer escapes it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest


@dataclass(frozen=True)
class Cell:
    text: str = ""
    number: bool = False  # aligned on its decimal point
    stars: str = ""
    span: int = 1
    indented: bool = False  # as a level is under its factor


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    ruled: bool = False  # has a rule above it
    heading: bool = False  # names the group of rows that follows
    remark: str = ""  # what its label needs where there are no headings


@dataclass(frozen=True)
class Grid:
    """One table. The columns in ``labels`` hold words and are set to the left."""

    header: Sequence[Sequence[Cell]]
    rows: Sequence[Row]
    labels: Sequence[int] = (0,)
    centred: bool = False  # in print and on the page, as journals set estimates over their errors

    @property
    def width(self) -> int:
        return max(sum(cell.span for cell in cells) for cells in (*self.header, *(row.cells for row in self.rows)))


@dataclass(frozen=True)
class Document:
    title: str
    grids: Sequence[Grid]
    notes: Sequence[str] = ()
    alerts: Sequence[str] = field(default=())  # shown first


def words(*texts: object) -> list[Cell]:
    return [Cell(str(text)) for text in texts]


def figures(texts: Iterable[str]) -> list[Cell]:
    return [Cell(text, number=True) for text in texts]


def facts_grid(left: Sequence[tuple[str, str]], right: Sequence[tuple[str, str]]) -> Grid:
    """Two lists of labelled facts, side by side."""
    pairs = zip_longest(left, right, fillvalue=("", ""))
    return Grid((), [Row(words(*first, *second)) for first, second in pairs], labels=(0, 1, 2))
