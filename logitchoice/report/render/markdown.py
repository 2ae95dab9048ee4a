"""Markdown, with GitHub's tables."""

import re

from logitchoice.report.render.cells import aligned, one_line, text_width
from logitchoice.report.tables import Document, Grid, Row

_NARROWEST_COLUMN = 3


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&$~])", r"\\\1", one_line(text))


def _headings(grid: Grid) -> list[str]:
    """Markdown has one header row and no spans, so stacked headings are joined."""
    if not grid.header:
        return [""] * grid.width
    spread = [[cell.text for cell in cells for _ in range(cell.span)] for cells in grid.header]
    return [_escaped(": ".join(filter(None, stack))) for stack in zip(*spread, strict=True)]


def _texts(grid: Grid, row: Row) -> list[str]:
    texts = [text for cell in row.cells for text in (_escaped(cell.text + cell.stars), *[""] * (cell.span - 1))]
    if row.heading:
        texts[0] = f"*{texts[0]}*"
    return texts


def _rule(width: int, side: str) -> str:
    dashes = "-" * (width - 1)
    if side == "left":
        return f":{dashes}"
    return f"{dashes}:"


def _table(grid: Grid) -> str:
    headings = _headings(grid)
    body = [_texts(grid, row) for row in grid.rows]
    widths = [max(_NARROWEST_COLUMN, *map(text_width, column)) for column in zip(headings, *body, strict=True)]
    sides = ["left" if column in grid.labels else "right" for column in range(grid.width)]
    rules = list(map(_rule, widths, sides))
    return "\n".join(f"| {' | '.join(map(aligned, line, widths, sides))} |" for line in (headings, rules, *body))


def as_markdown(document: Document) -> str:
    paragraphs = [f"**{_escaped(text)}**" for text in (*document.alerts, document.title) if text]
    paragraphs += map(_table, document.grids)
    paragraphs += map(_escaped, document.notes)
    return "\n\n".join(paragraphs) + "\n"
