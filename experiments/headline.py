"""Rewrite the generated blocks of README.md from the tables in figures/.

A block lies between `<!-- begin NAME -->` and `<!-- end NAME -->`, where NAME is accuracy, verdict
or speed.
"""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from experiments.common.paths import FIGURES, ROOT
from experiments.common.protocols import MODES
from experiments.common.reports import escape_markdown, format_table, load_csv
from experiments.common.score_tables import (
    MARKER_GROUPS,
    SMALL_MEAN,
    WIDE_MEAN,
    format_tuned_counts,
    pivot_scores,
)
from experiments.speed.report import summarize_ratios
from experiments.verdict.claims import CLAIMS, judge_claims
from qtexture.methods import DEFAULT_METHOD

BLOCK = re.compile(r"(<!-- begin (\w+) -->).*?(<!-- end \2 -->)", re.DOTALL)
DATASET_TITLES = {
    "cracks": "Road cracks",
    "isbi": "Cell membranes",
    "nuclei": "Nuclei",
    "superalloy": "Alloy precipitates",
    "magnetic": "Tile defects",
    SMALL_MEAN: "**Mean: small classes**",
    "luad": "Lung histology",
    "adp": "Mixed histology",
    "uhcs": "Steel micrographs",
    "deepglobe": "Satellite tiles",
    "dubai": "Aerial images",
    "hyta": "Clouds",
    "grabcut": "Objects in photographs",
    WIDE_MEAN: "**Mean: wide classes**",
    "kaust": "Two-texture photographs",
    "prague": "Prague mosaics",
    "outex": "Outex mosaics",
    "vistex": "VisTex mosaics",
}
RIVAL_TITLES = {
    "shi-funt": "Shi–Funt",
    "shi-funt-tuned": "Shi–Funt tuned",
    "schettini-pessina": "Schettini–Pessina",
    "hoang": "Hoang",
    "panjwani-healey": "Panjwani–Healey",
    "colour-kmeans": "colour k-means",
    "random-forest": "forest",
    "boosted-trees": "boosted trees",
}
SPEED_GROUPS = ("default method", "markers, wide classes", "markers, thin classes", "shi-funt")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", type=Path, default=ROOT / "README.md", help="default: README.md")
    page = parser.parse_args(argv).page
    page.write_text(update_blocks(page.read_text(encoding="utf-8")), encoding="utf-8")


def update_blocks(text: str, directory: Path = FIGURES) -> str:
    """Return `text` with each block generated from the tables under `directory`."""
    return BLOCK.sub(
        lambda match: f"{match[1]}\n{FORMATTERS[match[2]](directory)}\n{match[3]}", text
    )


def format_accuracy(directory: Path) -> str:
    """Return a table of the default method's scores, each beside the best rival's."""
    unsupervised = load_csv(directory / "accuracy" / "benchmark_means.csv")
    supervised = load_csv(directory / "accuracy" / "scribbles_means.csv")
    scores = {
        f"IoU, {column}": pivot_scores(supervised, column, MARKER_GROUPS)
        for column in ("markers", "transfer")
    }
    for mode in MODES:
        means = unsupervised[unsupervised["classes"] == mode]
        scores[f"ARI, classes {mode}"] = pivot_scores(means, "ari", MARKER_GROUPS)
    columns = {title: table.apply(_format_comparison, axis=1) for title, table in scores.items()}
    table = pd.DataFrame({"tuned on": format_tuned_counts(supervised, MARKER_GROUPS), **columns})
    table = table.loc[[name for name in DATASET_TITLES if name in table.index]]
    return format_table(table.rename(index=DATASET_TITLES).rename_axis("images").reset_index())


def format_verdict(directory: Path) -> str:
    """Return a list item for each verdict, with the claims that received it."""
    verdicts = judge_claims(load_csv(directory / "verdict" / "verdict.csv"))
    items = []
    for verdict in ("reproduced", "partly", "not reproduced"):
        texts = [CLAIMS[name].text for name, each in verdicts.items() if each == verdict]
        if texts:
            items.append(f"- **{verdict.capitalize()} ({len(texts)}):** {'. '.join(texts)}.")
    return "\n".join(items)


def format_speed(directory: Path) -> str:
    """Return a table of the lowest and highest speed-ups of the main tasks."""
    rows = load_csv(directory / "performance" / "speed.csv")
    return format_table(summarize_ratios(rows[rows["group"].isin(SPEED_GROUPS)]))


def _format_comparison(scores: pd.Series) -> str:
    """Return "ours (the best rival's score and name)", with the higher score in bold."""
    rivals = scores.drop(DEFAULT_METHOD).dropna()
    if rivals.empty or pd.isna(scores[DEFAULT_METHOD]):
        return ""
    rival = rivals.idxmax()
    ours, theirs = (
        f"**{value:.2f}**" if value == scores.max() else f"{value:.2f}"
        for value in scores[[DEFAULT_METHOD, rival]]
    )
    return f"{ours} ({theirs} {RIVAL_TITLES.get(rival, escape_markdown(rival))})"


FORMATTERS: dict[str, Callable[[Path], str]] = {
    "accuracy": format_accuracy,
    "verdict": format_verdict,
    "speed": format_speed,
}

if __name__ == "__main__":
    main()
