"""Documents as text, HTML, LaTeX, Markdown and CSV. Users' text stays text in each."""

from logitchoice.report.render.csv import as_csv
from logitchoice.report.render.html import as_html
from logitchoice.report.render.latex import as_latex, latex_tabular
from logitchoice.report.render.markdown import as_markdown
from logitchoice.report.render.text import as_text

__all__ = ["as_csv", "as_html", "as_latex", "as_markdown", "as_text", "latex_tabular"]
