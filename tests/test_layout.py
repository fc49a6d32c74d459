"""Imports point down the layers of docs/architecture.md, and form no cycle."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

PUBLIC_FUNCTIONS = [
    *("segmentation", "model", "session", "validation", "inputs"),
    *("metrics", "measure", "objects", "visualization", "report"),
]
LAYERS = [
    *([name] for name in ("_core", "quaternion", "stages", "tiling", "methods", "io")),
    PUBLIC_FUNCTIONS,
    ["cli", "napari"],
    ["__main__"],
]
LAYER_INDICES = {name: index for index, names in enumerate(LAYERS) for name in names}


def read_import_graph(root):
    """Map each module of `root`/qtexture to the modules that it imports, in any scope."""
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (root / "qtexture").rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        package = ".".join(path.parent.relative_to(root).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                members = (f"{module}.{alias.name}" for alias in node.names)
                graph[name].update(member if member in paths else module for member in members)
    return graph


def find_upward_imports(graph):
    def get_layer_index(module):
        return LAYER_INDICES[module.split(".")[1]]

    return [
        (module, imported)
        for module, imports in graph.items()
        for imported in sorted(imports)
        if imported.split(".")[0] in ("experiments", "reproduce", "tests")
        or (
            imported.startswith("qtexture.") and get_layer_index(imported) > get_layer_index(module)
        )
    ]


def find_cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


@pytest.fixture(scope="module")
def graph():
    return read_import_graph(Path(__file__).parent.parent)


def test_no_import_points_upward(graph):
    assert "qtexture.methods.multiscale.pipeline" in graph["qtexture.model"]
    assert find_upward_imports(graph) == []


def test_tiling_does_not_import_the_model(graph):
    imports = set().union(*(graph[name] for name in graph if name.startswith("qtexture.tiling")))
    assert imports and "qtexture.model" not in imports


def test_imports_form_no_cycle(graph):
    assert find_cycle(graph) == set()


@pytest.mark.parametrize(
    "statement",
    ["from ..model import fit", "from .. import model", "import qtexture.model as model"],
)
def test_a_cycle_through_an_import_inside_a_function_is_detected(tmp_path, statement):
    (tmp_path / "qtexture/tiling").mkdir(parents=True)
    (tmp_path / "qtexture/model.py").write_text("from .tiling import lazy")
    (tmp_path / "qtexture/tiling/lazy.py").write_text(f"def predict():\n    {statement}")
    graph = read_import_graph(tmp_path)
    assert find_cycle(graph) == {"qtexture.model", "qtexture.tiling.lazy"}
    assert find_upward_imports(graph) == [("qtexture.tiling.lazy", "qtexture.model")]
