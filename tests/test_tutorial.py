"""The tutorial notebook, and the citation file."""

import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image
from skimage import data

import qtexture as qt

ROOT = Path(__file__).parent.parent
TUTORIAL = ROOT / "docs" / "tutorial.ipynb"


def count_pictures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


def test_the_tutorial_runs_with_a_readers_photograph(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    Image.fromarray(data.chelsea()).save(tmp_path / "photograph.jpg")
    notebook = nbformat.read(TUTORIAL, as_version=4)
    stored_count = count_pictures(notebook)
    [cell] = [cell for cell in notebook.cells if "path = None" in cell.source]
    cell.source = cell.source.replace("path = None", "path = 'photograph.jpg'")
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    assert count_pictures(notebook) == stored_count > 0


def test_the_stored_tutorial_is_small_and_has_every_equation_and_no_warning():
    text = TUTORIAL.read_text(encoding="utf-8")
    assert TUTORIAL.stat().st_size < 2_000_000 and '"stderr"' not in text
    assert set(map(int, re.findall(r"text\{\(Eq\. (\d+)\)", text))) == set(range(1, 15))


def test_the_citation_has_the_packages_version():
    assert f"\nversion: {qt.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
