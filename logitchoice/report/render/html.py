"""HTML. Colours are inherited, so a table suits light and dark themes alike."""

import html
from collections.abc import Sequence

from logitchoice.report.render.cells import has_rule_above, one_line, positions, side_of
from logitchoice.report.tables import Cell, Document, Grid

_TABLE_STYLE = (
    "border-collapse:collapse;border-top:2px solid;border-bottom:2px solid;color:inherit;margin:0.4em 0;width:100%;"
    "table-layout:auto;font-variant-numeric:tabular-nums"
)
# A width of zero with a full minimum makes text wrap to the tables, and not stretch them.
_FITTED = "width:0;min-width:100%;box-sizing:border-box"
_ALERT_STYLE = f"{_FITTED};font-weight:bold;border-left:4px solid #d55e00;padding-left:0.5em"

_AS_WIDE_AS_A_DIGIT = "\u2007"
_AS_WIDE_AS_A_POINT = "\u2008"


def _escaped(text: str) -> str:
    # In an element of its own, a dollar sign cannot open mathematics in a notebook.
    return html.escape(one_line(text)).replace("$", "<span>$</span>")


def _content(grid: Grid, cell: Cell, pad: str) -> str:
    content = _escaped(cell.text)
    if cell.stars:
        # They take no room, so the number stays where it would be without them.
        content += f'<span style="display:inline-block;width:0">{cell.stars}</span>'
    if not grid.centred:
        content += "".join(_AS_WIDE_AS_A_DIGIT if each.isalnum() else _AS_WIDE_AS_A_POINT for each in pad)
    return content


def _row(grid: Grid, cells: Sequence[Cell], pads: Sequence[str], tag: str, style: str) -> str:
    margin = 1.3 if grid.centred else 0.7
    parts = []
    for column, cell, pad in zip(positions(cells), cells, pads, strict=True):
        side = side_of(grid, column, cell.span)
        if side == "centre" or (grid.centred and side == "right"):
            side = "center"
        attributes = f'style="text-align:{side};padding:0.15em {margin}em;{style}"'
        if cell.span > 1:
            attributes = f'colspan="{cell.span}" {attributes}'
        parts.append(f"<{tag} {attributes}>{_content(grid, cell, pad)}</{tag}>")
    return f'<tr style="background:none">{"".join(parts)}</tr>'


def _table(grid: Grid) -> str:
    header = [_row(grid, cells, [""] * len(cells), "th", "") for cells in grid.header]
    body = []
    for number, (row, pads) in enumerate(zip(grid.rows, grid.padding(), strict=True)):
        style = ""
        if has_rule_above(grid, number):
            style += "border-top:1px solid;"
        if row.heading:
            style += "font-style:italic;"
        body.append(_row(grid, row.cells, pads, "td", style))
    lines = [
        f'<table style="{_TABLE_STYLE}">',
        "<thead>",
        *header,
        "</thead>",
        "<tbody>",
        *body,
        "</tbody>",
        "</table>",
    ]
    return "\n".join(lines)


def as_html(document: Document) -> str:
    parts = [f'<div style="{_ALERT_STYLE}">{_escaped(text)}</div>' for text in document.alerts]
    if document.title:
        parts.append(f'<div style="font-weight:bold">{_escaped(document.title)}</div>')
    parts += map(_table, document.grids)
    parts += [f'<div style="{_FITTED};font-size:0.85em">{_escaped(text)}</div>' for text in document.notes]
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore" style="display:inline-block">', *parts, "</div>"])
