"""Tables as text, HTML, LaTeX and Markdown."""
