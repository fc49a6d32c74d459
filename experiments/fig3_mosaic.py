"""Shi and Funt's Fig. 3: the five-region mosaic, beside Hoang's method, and its merge order."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import qtexture as qt
from experiments.common.matching import match_labels
from experiments.common.options import (
    add_method_options,
    create_parser,
    get_method_options,
    report_input_errors,
)
from experiments.common.paper import CAPTION_OPTIONS, OFFSET, THRESHOLD
from experiments.common.photograph_options import Result
from experiments.common.plotting import save_result, show_image, show_labels, show_scored_labels
from experiments.common.provenance import get_method_parameters
from experiments.common.reports import format_count
from experiments.datasets.mosaics import Mosaic, generate_hoang_mosaic, label_shadow
from qtexture.methods import shi_funt
from qtexture.stages.merging import apply_merges

SHOWN_MERGE_COUNT = 6


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "paper")
    parser.add_argument(
        "--offsets",
        type=float,
        nargs="+",
        default=[0, OFFSET],
        help="brightness added to the lower left quadrant, a row each (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    add_method_options(parser)
    args = parser.parse_args(argv)

    mosaics = {offset: generate_hoang_mosaic(args.seed, offset) for offset in args.offsets}
    options = {**CAPTION_OPTIONS, **get_method_options(args), "random_state": args.seed}
    with report_input_errors(parser):
        save_result(*draw_segmentations(mosaics, options), args.out, "fig3_mosaic")
        parameters = get_method_parameters("shi-funt", options | {"n_classes": 1})
        save_result(*draw_merge_order(mosaics, options), args.out, "fig3_mosaic_merges", parameters)


def draw_segmentations(mosaics: dict[float, Mosaic], options: dict[str, Any]) -> Result:
    """Draw each mosaic's result as published, by intensity, by colour and by Hoang's method."""
    variants = {
        "Shi and Funt": {"method": "shi-funt", **options},
        "Intensity only": {"method": "shi-funt", **options, "colour_weight": 0},
        "Colour only": {"method": "shi-funt", **options, "colour_weight": 1},
        "Hoang et al.": {"method": "hoang", "random_state": options["random_state"]},
    }
    figure, grid = _create_grid(mosaics, 2 + len(variants))
    rows = []
    for (source, truth, *panels), (offset, mosaic) in zip(grid, mosaics.items(), strict=True):
        show_image(source, mosaic.image, "Input")
        show_labels(truth, mosaic.truth, "Ground truth")
        for axes, (name, variant) in zip(panels, variants.items(), strict=True):
            labels = qt.segment(mosaic.image, **variant)
            scores = show_scored_labels(axes, labels, mosaic.truth, name)
            parameters = get_method_parameters(variant["method"], variant)
            rows.append({"offset": offset, "variant": name, **scores, **parameters})
    return figure, pd.DataFrame(rows)


def draw_merge_order(mosaics: dict[float, Mosaic], options: dict[str, Any]) -> Result:
    """Draw the labels at the threshold and before each of the last merges, without clean-up."""
    figure, grid = _create_grid(mosaics, 1 + SHOWN_MERGE_COUNT)
    rows = []
    for panels, (offset, mosaic) in zip(grid, mosaics.items(), strict=True):
        trace = shi_funt.trace(mosaic.image, n_classes=1, **options)
        merges = trace.merge_order
        rows += [{"offset": offset, **merge._asdict()} for merge in merges]
        threshold_step = len(shi_funt.trace(mosaic.image, **options).merge_order)
        captions = [(threshold_step, f"at threshold {options.get('threshold', THRESHOLD):g}")]
        for step in range(len(merges))[-SHOWN_MERGE_COUNT:]:
            caption = f"after $S$ = {merges[step - 1].separation:.1f}" if step else "unmerged"
            captions.append((step, caption))
        for axes, (step, caption) in zip(panels, captions, strict=False):
            labels = apply_merges(trace.initial_labels, merges[:step])
            title = f"{format_count(len(np.unique(labels)), 'class')}\n{caption}"
            show_labels(axes, match_labels(labels, label_shadow(mosaic)), title)
        for axes in panels[len(captions) :]:
            axes.set_visible(False)
    figure.suptitle("The result at the threshold, then the last merges by Eq. 10; no clean-up")
    return figure, pd.DataFrame(rows)


def _create_grid(mosaics: dict[float, Mosaic], column_count: int) -> tuple[Any, Any]:
    size = 1.6 * column_count, 1.95 * len(mosaics) + 0.3
    figure, grid = plt.subplots(len(mosaics), column_count, figsize=size, squeeze=False)
    for axes, offset in zip(grid[:, 0], mosaics, strict=True):
        axes.set_ylabel(f"offset {offset:g}" if offset else "equal means")
    return figure, grid


if __name__ == "__main__":
    main()
