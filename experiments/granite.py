"""Schettini and Pessina's Fig. 3, on synthetic granite tiles that are alike in three ways."""

import matplotlib.pyplot as plt
import pandas as pd

from experiments.common.options import (
    add_method_options,
    create_parser,
    get_method_options,
    report_input_errors,
)
from experiments.common.plotting import save_result, show_image, show_scored_labels
from experiments.common.provenance import get_method_parameters
from experiments.common.quaternion_images import compute_white_level
from experiments.datasets.mosaics import GRANITE_KINDS, generate_granite_mosaic
from qtexture.methods import schettini_pessina


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "paper")
    parser.add_argument("--alike", choices=GRANITE_KINDS, nargs="+", default=GRANITE_KINDS)
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    add_method_options(parser, "schettini-pessina")
    args = parser.parse_args(argv)
    options = get_method_options(args, "schettini-pessina")
    options |= {"n_classes": 4, "random_state": args.seed}

    size = 10.4, 2.35 * len(args.alike)
    figure, grid = plt.subplots(len(args.alike), 5, figsize=size, squeeze=False)
    rows = []
    for panels, alike in zip(grid, args.alike, strict=True):
        source, contrast, colour, result, texture_result = panels
        mosaic = generate_granite_mosaic(alike, args.seed)
        with report_input_errors(parser):
            trace = schettini_pessina.trace(mosaic.image, **options)
        texture_only = schettini_pessina.trace(mosaic.image, **options | {"colour_weight": 0})
        show_image(source, mosaic.image, "(a) Mosaic")
        source.set_ylabel(f"alike in {alike}")
        white_level = compute_white_level(trace.contrast)
        title = f"(b) Colour contrast\nwhite is {90 * white_level:.0f}°"
        show_image(contrast, trace.contrast, title, vmin=0, vmax=white_level)
        show_image(colour, trace.mean_colour, "(c) Mean unit colour")
        scores = show_scored_labels(result, trace.labels, mosaic.truth, "(d) Classification")
        title = "(e) Moments only"
        texture_scores = show_scored_labels(
            texture_result, texture_only.labels, mosaic.truth, title
        )
        rows.append({"alike": alike, **scores, "co_moments_only": texture_scores["co"]})
    parameters = get_method_parameters("schettini-pessina", options)
    save_result(figure, pd.DataFrame(rows), args.out, "granite", parameters)


if __name__ == "__main__":
    main()
