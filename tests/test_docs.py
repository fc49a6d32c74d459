"""The manual's examples and links, and the docstrings of the public names."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

import qtexture as qt
from experiments.datasets.mosaics import generate_random_mosaic
from qtexture.methods import schettini_pessina, shi_funt
from qtexture.stages.merging import apply_merges

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("[df]*/README.md")])


def get_page_name(page):
    return page.relative_to(ROOT).as_posix()


def extract_examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def collect_public_objects():
    """Return the public functions, classes and methods, by qualified name."""
    values = [getattr(qt, name) for name in qt.__all__]
    values += [shi_funt.trace, schettini_pessina.trace, apply_merges]
    for cls in list(filter(inspect.isclass, values)):
        methods = inspect.getmembers(cls, inspect.isfunction)
        values += [method for name, method in methods if not name.startswith("_")]
    return {f"{value.__module__}.{value.__qualname__}": value for value in values}


PUBLIC_OBJECTS = collect_public_objects()


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """Change to a directory with the input files that the examples name."""
    monkeypatch.chdir(tmp_path)
    image = np.uint8(255 * generate_random_mosaic(3, seed=1, size=192).image.clip(0, 1))
    Path("scans").mkdir()
    for path in "scans/a.png", "scans/b.png":
        Image.fromarray(image).save(path)
    zarr.save_array("big.zarr", image)


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=get_page_name)
def test_the_examples_of_a_page_run(page, example_directory):
    namespace = {}
    for index, example in enumerate(extract_examples(page), start=1):
        exec(compile(example, f"{page.name}, example {index}", "exec"), namespace)


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_the_docstring_example_passes(name, example_directory):
    docstring, report = inspect.getdoc(PUBLIC_OBJECTS[name]) or "", []
    test = doctest.DocTestParser().get_doctest(docstring, {}, name, None, 0)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    results = runner.run(test, out=report.append)
    assert not results.failed, "".join(report)
    assert results.attempted > 0


def parse_sections(value):
    """Return the text of each numpydoc section of `value`, by title."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "", flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def list_documented_names(section):
    entries = re.findall(r"^\*{0,2}(\w+(?:, \w+)*)(?: :.*)?$", section, re.M)
    return {name for entry in entries for name in entry.split(", ")}


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_the_docstring_describes_each_parameter_and_the_result(name):
    value = PUBLIC_OBJECTS[name]
    sections, signature = parse_sections(value), inspect.signature(value)
    assert "Examples" in sections
    if inspect.isclass(value):
        assert "Attributes" in sections
    elif signature.return_annotation is not None:
        assert "Returns" in sections
    if value is not qt.Model:  # users get it from `fit` or `load`
        documented = list_documented_names(sections.get("Parameters", ""))
        assert set(signature.parameters) - {"self"} <= documented


@pytest.mark.parametrize("cls", [shi_funt.Trace, schettini_pessina.Trace])
def test_each_trace_field_is_documented(cls):
    assert list_documented_names(parse_sections(cls)["Attributes"]) == set(cls.__dataclass_fields__)


def list_anchors(page):
    """Return the fragment identifiers that GitHub gives to the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("figures/*/*.md")}), ids=get_page_name)
def test_each_relative_link_has_a_target(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            assert anchor in list_anchors(target), path
