"""Sphinx settings. In the checkout: `sphinx-build -c docs . build/manual`.

The source directory is the checkout, so that the pages' relative links also work as plain Markdown.
"""

from typing import Any

import qtexture

CONTENTS = {
    "The papers": [
        "docs/tutorial",
        "figures/README",
        "figures/verdict/verdict",
        "docs/reproduction",
        "docs/ambiguities",
        "docs/baselines",
    ],
    "Your images": [
        "docs/gallery",
        "docs/your-images",
        "docs/files",
        "docs/models",
        "docs/napari",
        "docs/large-images",
    ],
    "Reference": [
        "docs/api",
        "docs/reference",
        "docs/methods",
        "docs/markers-method",
        "docs/benchmarks",
        "docs/architecture",
        "CHANGELOG",
    ],
}

project, release = "qtexture", qtexture.__version__
copyright = "The qtexture authors"
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*", "figures/**", "data/README.md"]
html_theme, html_title = "furo", "qtexture"
html_extra_path = ["index.html"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
myst_fence_as_directive = ["math"]
nb_execution_mode = "off"  # the tests run the tutorial
default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types and shapes
numpydoc_show_class_members = False
suppress_warnings = ["ref.citation"]  # a References section need not be cited in the text


def add_contents(app: Any, name: str, source: list[str]) -> None:
    """Append the navigation to the front page. Other pages are reached by their links."""
    if name != root_doc:
        return
    for caption, pages in CONTENTS.items():
        entries = "\n".join(page for page in pages if page in app.env.found_docs)
        source[0] += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n\n{entries}\n```\n"


def allow_orphans(app: Any, environment: Any) -> None:
    """Do not warn about the result tables, which are not in the navigation."""
    for name in environment.found_docs:
        if not name.startswith("docs/"):
            environment.metadata[name]["orphan"] = True


def setup(app: Any) -> None:
    app.connect("source-read", add_contents)
    app.connect("env-updated", allow_orphans)
