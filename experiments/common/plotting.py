"""The figures' style, and functions that draw images, label maps and curves."""

from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from skimage.measure import label

import qtexture as qt
from experiments.common.matching import match_labels
from experiments.common.reports import Parameters, format_count, save_csv
from experiments.datasets.photographs import CREDITS
from qtexture._core.arrays import Array

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442", "#000000"]
STYLE: dict[Any, Any] = {
    "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.constrained_layout.use": True,
    "figure.dpi": 130,
    "figure.titlesize": 10,
    "font.size": 9,
    "grid.alpha": 0.3,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.markersize": 4,
}
mpl.use("Agg")
mpl.rcParams.update(STYLE)


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` without margins, and close it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, bbox_inches="tight", pad_inches=0.05)
    plt.close(figure)


def save_result(
    figure: Figure, table: pd.DataFrame, directory: Path, name: str, parameters: Parameters = None
) -> None:
    """Write `<name>.png`, and its numbers and `parameters` to `<name>.csv`."""
    save_csv(table, directory / f"{name}.csv", parameters)
    save_figure(figure, directory / f"{name}.png")


def show_image(axes: Axes, image: Array, title: str = "", **options: Any) -> None:
    """Draw an RGB image with values from 0 to 1, or a grey map, without ticks or frame."""
    # Nearest-neighbour enlargement keeps the file small; reduction needs a low-pass filter.
    interpolation = "nearest" if max(image.shape) <= 256 else "hanning"
    options = {"cmap": "gray", "interpolation": interpolation, **options}
    axes.imshow(np.nan_to_num(image, nan=1).clip(0, 1) if image.ndim == 3 else image, **options)
    axes.set(title=title, xticks=[], yticks=[], frame_on=False)


def show_labels(axes: Axes, labels: Array, title: str = "") -> None:
    """Draw a label map. A label has the same colour in every panel, and 0 is black."""
    pairs = mpl.colormaps["tab20"](np.arange(20))[:, :3]
    palette = np.concatenate([pairs[::2], pairs[1::2]])
    colours = palette[(labels.astype(int) - 1) % len(palette)]
    colours[labels == 0] = 0
    show_image(axes, colours, title)


def show_overlay(axes: Axes, image: Array, labels: Array, title: str = "") -> dict[str, int]:
    """Draw labels from 1 over `image`, titled with the class and region counts; return those."""
    counts = {"classes": int(labels.max()), "regions": int(label(labels, connectivity=1).max())}
    caption = format_count(counts["classes"], "class"), format_count(counts["regions"], "region")
    show_image(axes, qt.overlay(image, labels, 0.5) / 255, f"{title}\n{', '.join(caption)}".strip())
    return counts


def show_scored_labels(
    axes: Axes, labels: Array, truth: Array, title: str = ""
) -> dict[str, float]:
    """Draw labels in the colours of `truth`, titled with the class count and CO; return scores."""
    scores = {"classes": len(np.unique(labels)), **qt.score(labels, truth)}
    caption = f"{title}\n{format_count(scores['classes'], 'class')}, CO {scores['co']:.2f}"
    show_labels(axes, match_labels(labels, truth), caption.strip())
    return scores


def add_credits(figure: Figure, names: Iterable[str]) -> None:
    """Name the authors of those images that come from scikit-image, under the figure."""
    entries = [f"{name} ({CREDITS[name]})" for name in names if name in CREDITS]
    if entries:
        lines = map(", ".join, batched(entries, 3, strict=False))
        figure.supxlabel("From scikit-image: " + ",\n".join(lines), fontsize=7, color="0.35")


def escape_mathtext(text: str) -> str:
    """Return a user's text in a form that Matplotlib draws literally."""
    return text.replace("$", r"\$")


def plot_ranges(axes: Axes, table: pd.DataFrame, x: str, y: str, by: str) -> None:
    """For each value of the column `by`, plot the median of `y` in a band of its range."""
    for name, rows in table.groupby(by, sort=False):
        summary = rows.groupby(x)[y].agg(["median", "min", "max"])
        (line,) = axes.plot(summary["median"], "o-", label=escape_mathtext(str(name)))
        band = summary["min"], summary["max"]
        axes.fill_between(summary.index, *band, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.grid(True)


def set_log_ticks(axes: Axes, values: Sequence[float]) -> None:
    """Make the x axis logarithmic, with plain numbers at `values`."""
    axes.set_xscale("log")
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.set_xticks([], minor=True)
