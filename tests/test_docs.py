"""The code in the README, the docs and the examples runs."""

import re
import runpy
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", [p for p in PAGES if python_in(p)], ids=lambda page: page.name)
def test_a_pages_code_runs_from_top_to_bottom(page):
    names = {}
    exec("\n".join(python_in(page)), names)
    assert "symle" in names


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_an_example_shows_something(script, capsys, tmp_path):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or any(tmp_path.iterdir())


def test_the_notebook_renders_its_results():
    notebook = nbformat.read(ROOT / "examples" / "tutorial.ipynb", 4)
    nbclient.execute(notebook)
    kinds = {
        kind
        for cell in notebook.cells
        for out in cell.get("outputs", ())
        for kind in out.get("data", ())
    }
    assert {"text/markdown", "text/html"} <= kinds


def test_the_gallery_is_what_the_code_writes():
    written = runpy.run_path(str(ROOT / "docs" / "gallery.py"))["gallery"]()
    assert written == (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")


def test_links_between_pages_lead_somewhere():
    links = [
        (p, link)
        for p in PAGES
        for link in re.findall(r"\]\(([\w./-]+)[#)]", p.read_text(encoding="utf-8"))
    ]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]
