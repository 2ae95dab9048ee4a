"""The examples in the docs, the quickstart and the notebooks all run."""

import re
import runpy
import sys
import types
from pathlib import Path

import matplotlib
import nbclient
import nbformat
import pytest

from logitchoice import limits

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_in_the_docs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    # Pickle finds a page's classes in its module.
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    names = vars(module)
    for example in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(example, names)
    assert all(value.converged for value in names.values() if hasattr(value, "mle_retvals"))


def test_the_documented_limits_are_those_in_force():
    page = (ROOT / "docs" / "errors.md").read_text("utf-8")
    assert all(f"| {value:,} |" in page for name, value in vars(limits).items() if name.isupper())


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    assert "ConditionalLogit results" in capsys.readouterr().out


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.ipynb")), ids=lambda path: path.name)
def test_notebooks(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("text/html" in output.get("data", {}) for output in outputs)
    assert not [
        output.text
        for output in outputs
        if re.search("(LogitChoice|Convergence|Runtime)Warning", output.get("text", ""))
    ]
