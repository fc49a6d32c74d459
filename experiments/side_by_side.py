"""Schettini and Pessina's method against Shi and Funt's, both given the number of classes.

By default it compares accuracy and time on both papers' mosaics. With --image or --photographs it
draws both methods' results for those images.
"""

import argparse
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

import qtexture as qt
from experiments.common import options, plotting
from experiments.common.paper import SEED_COUNT, generate_paper_mosaics
from experiments.common.paths import FIGURES
from experiments.common.photograph_options import (
    Result,
    create_photograph_parser,
    parse_photograph_options,
)
from experiments.common.provenance import get_method_parameters
from experiments.common.reports import load_csv, save_markdown
from experiments.common.score_tables import format_scores
from experiments.common.timing import describe_hardware, time_interleaved
from qtexture._core.arrays import Array
from qtexture.metrics import compute_co

TITLES = {"shi-funt": "Shi and Funt", "schettini-pessina": "Schettini and Pessina"}
COLOUR_WEIGHTS = (0, 1, 2)  # beside the default; the paper does not scale its features
TIE_MARGIN = 0.02  # in CO

type Segmenters = dict[str, partial[Array]]


def main(argv: list[str] | None = None) -> None:
    parser = create_photograph_parser(__doc__, [])
    options.add_method_options(parser, "schettini-pessina", prefix="schettini-")
    add, integer = parser.add_argument, options.parse_positive_integer
    add("--n-classes", type=integer, default=4, help="in a photograph (default: %(default)s)")
    add("--seeds", type=integer, default=SEED_COUNT, help="for the tables (default: %(default)s)")
    args, images = parse_photograph_options(parser, argv, 512**2)
    segmenters: Segmenters = {
        title: partial(qt.segment, method=method, **options.get_method_options(args, method))
        for method, title in TITLES.items()
    }
    with options.report_input_errors(parser):
        if images:
            figure, table = draw_photographs(images, segmenters, args)
        else:
            figure, table = draw_mosaics(segmenters, args.seed)
            write_report(segmenters, args)
    plotting.save_result(figure, table, args.out, "side_by_side")


def draw_photographs(
    images: dict[str, Array], segmenters: Segmenters, args: argparse.Namespace
) -> Result:
    """Draw a row for each image."""
    figure, grid = plt.subplots(len(images), 3, figsize=(9, 3 * len(images)), squeeze=False)
    rows = []
    for (source, *panels), (name, image) in zip(grid, images.items(), strict=True):
        plotting.show_image(source, image, plotting.escape_mathtext(name))
        for axes, (title, segment) in zip(panels, segmenters.items(), strict=True):
            run = partial(segment, n_classes=args.n_classes, random_state=args.seed)
            counts = plotting.show_overlay(axes, image, run(image), title)
            rows.append({"image": name, **counts, **_get_parameters(run)})
    plotting.add_credits(figure, images)
    return figure, pd.DataFrame(rows)


def draw_mosaics(segmenters: Segmenters, seed: int) -> Result:
    """Draw a column for each of the papers' mosaics."""
    mosaics = generate_paper_mosaics(seed)
    figure, grid = plt.subplots(2 + len(segmenters), len(mosaics), figsize=(9, 7.8))
    rows = []
    for (source, truth, *panels), (name, mosaic) in zip(grid.T, mosaics.items(), strict=True):
        family, _, variant = name.partition("_")
        plotting.show_image(source, mosaic.image, f"{family.title()},\n{variant.replace('_', ' ')}")
        plotting.show_labels(truth, mosaic.truth)
        for axes, segment in zip(panels, segmenters.values(), strict=True):
            run = partial(segment, n_classes=mosaic.truth.max(), random_state=seed)
            scores = plotting.show_scored_labels(axes, run(mosaic.image), mosaic.truth)
            rows.append({"mosaic": name, **scores, **_get_parameters(run)})
    for axes, title in zip(grid[:, 0], ["Input", "Ground truth", *segmenters], strict=True):
        axes.set_ylabel(title)
    return figure, pd.DataFrame(rows)


def _get_parameters(run: partial[Array]) -> dict[str, Any]:
    return get_method_parameters(run.keywords["method"], run.keywords)


def write_report(segmenters: Segmenters, args: argparse.Namespace) -> None:
    """Write side_by_side.md: accuracy on the mosaics and on the public sets, and the times."""
    first, second = segmenters
    variants = segmenters | {
        f"the same, `colour_weight={weight}`": partial(segmenters[second], colour_weight=weight)
        for weight in COLOUR_WEIGHTS
    }
    rows = []
    for seed in range(args.seeds):
        for name, mosaic in generate_paper_mosaics(seed).items():
            for variant, segment in variants.items():
                labels = segment(mosaic.image, n_classes=mosaic.truth.max(), random_state=seed)
                rows.append((name.replace("_", " "), variant, compute_co(labels, mosaic.truth)))
    scores = pd.DataFrame(rows, columns=["mosaic", "variant", "co"])
    means = scores.pivot_table("co", "mosaic", "variant", sort=False)
    margins = means[first] - means[second]
    winners = pd.Series("tie", means.index).mask(margins > TIE_MARGIN, first)
    means.insert(2, "winner", winners.mask(margins < -TIE_MARGIN, second))

    public = load_csv(FIGURES / "accuracy" / "benchmark_means.csv")
    public = public[public["method"].isin(TITLES) & (public["classes"] == "given")]
    save_markdown(
        args.out / "side_by_side.md",
        "Schettini and Pessina against Shi and Funt",
        "Generated by `python reproduce.py side_by_side`. Both methods are given the number of "
        "classes. Shi and Funt's feature is close to a window's mean colour, brightness included. "
        "Schettini and Pessina's features describe the direction of colours and its variation: "
        "they ignore brightness and shadows, and are constant on a grey image.",
        "![Both methods on both papers' mosaics](side_by_side.png)",
        f"## The papers' mosaics\n\nMean CO over {args.seeds} seeds. Within {TIE_MARGIN} is a tie. "
        "`colour_weight` scales colour against texture, which Schettini and Pessina leave open.",
        means.reset_index(),
        "## The public sets\n\nMean ARI at the defaults, from [the benchmark](../accuracy/"
        "benchmark.md). The default `colour_weight` was chosen on some of these images; Shi and "
        "Funt's settings are the published ones.",
        format_scores(public, "ari").drop(columns="images tuned on").rename(columns=TITLES),
        "[The two methods' times](side_by_side_timing.md).",
    )
    save_markdown(
        args.out / "side_by_side_timing.md",
        "Time of the two papers' methods",
        f"Median milliseconds, without resizing, on: {describe_hardware()}.",
        measure_times(segmenters),
    )


def measure_times(segmenters: Segmenters) -> pd.DataFrame:
    """Return both methods' times at the size of each paper's images."""
    mosaics, rows = generate_paper_mosaics(0), []
    for mosaic in mosaics["hoang_offset"], mosaics["granite_alike_in_both"]:
        seconds = time_interleaved(
            {
                title: partial(segment, mosaic.image, n_classes=4, resize=False)
                for title, segment in segmenters.items()
            }
        )
        times = {title: f"{1000 * value:.1f}" for title, value in seconds.items()}
        rows.append({"image": f"{len(mosaic.image)}²", **times})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    main()
