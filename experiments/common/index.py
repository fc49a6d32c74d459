"""The report that lists and captions an output directory. Uses only the standard library."""

from collections.abc import Iterator, Mapping
from pathlib import Path

CAPTIONS = Path(__file__).with_name("captions.toml")
CAPTION_LABELS = {
    "paper": "The paper",
    "settings": "Our settings",
    "result": "What we get",
    "reason": "Why",
}
INTRODUCTION = """# Figures and tables

This report reproduces Shi and Funt, "Quaternion color texture segmentation" (2007), whose figure
numbers it uses, and Fig. 3 of Schettini and Pessina (1996). The papers' images are not available, so
the mosaics are generated, and the photographs are those of scikit-image, credited under each picture.

Two scores recur. **CO** is the fraction of pixels that are right, once found and true classes are
matched one to one in the best way. **ARI**, the adjusted Rand index, measures whether pairs of pixels
are grouped as in the ground truth: it is 1 for the true partition, and 0 by chance.

`python reproduce.py` generates this page, and `python reproduce.py NAME` repeats one experiment. Each
CSV file has its parameters and seed as columns, and [versions.csv](versions.csv) has the libraries'
versions. On one machine with those versions, a rerun changes only timings: the files with `timing` in
their names, and those in performance/."""  # noqa: E501


def write_index(
    sections: Mapping[str, Mapping[str, str]], directory: Path, has_captions: bool
) -> Path:
    """Write README.md, and return its path.

    `sections` maps each heading to the names and titles of its experiments. Those without files in
    `directory` are omitted.
    """
    import tomllib

    captions = tomllib.loads(CAPTIONS.read_text(encoding="utf-8")) if has_captions else {}
    paths = sorted([*directory.glob("*.*"), *directory.glob("*/*.*")])
    paragraphs = [INTRODUCTION]
    for heading, titles in sections.items():
        section: list[str] = []
        for name, title in titles.items():
            files = [
                path.relative_to(directory)
                for path in paths
                if path.stem == name or path.stem.startswith(f"{name}_")
            ]
            if files:
                section += _format_experiment(name, title, files, captions.get(name, {}))
        if section:
            paragraphs += [f"## {heading}", *section]
    index_path = directory / "README.md"
    index_path.write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
    return index_path


def _format_experiment(
    name: str, title: str, files: list[Path], caption: Mapping[str, str]
) -> Iterator[str]:
    yield f"### {title}"
    yield from (f"![{title}]({file.as_posix()})" for file in files if file.suffix == ".png")
    if "paper" in caption:
        yield "\n".join(f"- **{label}:** {caption[key]}" for key, label in CAPTION_LABELS.items())
    elif caption:
        yield caption["result"]
    tables = [file for suffix in (".md", ".csv") for file in files if file.suffix == suffix]
    yield " · ".join([f"`{name}`", *(f"[{file.name}]({file.as_posix()})" for file in tables)])
