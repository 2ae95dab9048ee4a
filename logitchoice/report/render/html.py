"""HTML. Colours are inherited, so a table suits light and dark themes alike."""

import html
from collections.abc import Sequence

from logitchoice.report.render.alignment import Slot, slots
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


def _in_slot(slot: Slot) -> str:
    """A number set to the right of a box, which is as wide as those above and below it."""
    own, longest = slot
    content = _escaped(own.sign + own.whole + own.fraction)
    if after := own.closing + own.stars:
        # They take no room, so the number stays where it would be without them.
        content += f'<span style="display:inline-block;width:0">{after}</span>'
    content += "".join(_AS_WIDE_AS_A_DIGIT if each == "0" else _AS_WIDE_AS_A_POINT for each in slot.lacking("fraction"))
    width = len(longest.sign + longest.whole + longest.fraction) + 0.5 * len(longest.sign.strip("([-"))
    margin = max(len(longest.closing) * 0.3, len(longest.stars))
    style = f"display:inline-block;text-align:right;min-width:{width:g}ch;margin-right:{margin:g}ch"
    return f'<span style="{style}">{content}</span>'


def _row(grid: Grid, cells: Sequence[Cell], figures: Sequence[Sequence[Slot]], tag: str, style: str) -> str:
    parts = []
    for column, cell, own in zip(positions(cells), cells, figures, strict=True):
        side = side_of(grid, column, cell.span).replace("centre", "center")
        own_style = f"text-align:{side};vertical-align:bottom;padding:0.15em 0.6em;{style}"
        if cell.indented:
            own_style += "padding-left:1.6em;"
        if cell.number:
            own_style += "white-space:nowrap;"
        if tag == "th" and cell.span > 1:
            own_style += "border-bottom:1px solid;"
        attributes = f'style="{own_style}"'
        if cell.span > 1:
            attributes = f'colspan="{cell.span}" {attributes}'
        parts.append(f"<{tag} {attributes}>{' '.join(map(_in_slot, own)) or _escaped(cell.text)}</{tag}>")
    return f'<tr style="background:none">{"".join(parts)}</tr>'


def _table(grid: Grid) -> str:
    header = [_row(grid, cells, [[]] * len(cells), "th", "") for cells in grid.header]
    body = []
    for number, (row, figures) in enumerate(zip(grid.rows, slots(grid), strict=True)):
        style = ""
        if has_rule_above(grid, number):
            style += "border-top:1px solid;"
        if row.heading:
            style += "font-style:italic;"
        body.append(_row(grid, row.cells, figures, "td", style))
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
