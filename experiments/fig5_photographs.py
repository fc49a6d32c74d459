"""Shi and Funt's Fig. 5: photographs of about 40,000 pixels, with the caption's settings.

A further row has the threshold 6, above which Eq. 10 merges any colour gradient into one class.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import qtexture as qt
from experiments.common.options import get_method_options, report_input_errors
from experiments.common.paper import (
    CAPTION_OPTIONS,
    CAPTION_PIXEL_COUNT,
    label_thresholds,
)
from experiments.common.photograph_options import create_photograph_parser, parse_photograph_options
from experiments.common.plotting import (
    add_credits,
    escape_mathtext,
    save_result,
    show_image,
    show_overlay,
)
from experiments.common.provenance import get_method_parameters
from experiments.datasets.photographs import PHOTOGRAPHS

ROW_HEIGHT = 1.6  # inches


def main(argv: list[str] | None = None) -> None:
    parser = create_photograph_parser(__doc__, list(PHOTOGRAPHS))
    args, images = parse_photograph_options(parser, argv, CAPTION_PIXEL_COUNT)
    options = {**CAPTION_OPTIONS, **get_method_options(args), "random_state": args.seed}
    thresholds = label_thresholds(options.pop("threshold", None))

    aspects = np.clip([image.shape[1] / image.shape[0] for image in images.values()], 0.8, 3)
    row_count = 1 + len(thresholds)
    size = ROW_HEIGHT * aspects.sum() + 0.7, (ROW_HEIGHT + 0.25) * row_count + 0.35
    figure, grid = plt.subplots(
        row_count, len(images), figsize=size, width_ratios=aspects, squeeze=False
    )
    rows = []
    for (source, *panels), (name, image) in zip(grid.T, images.items(), strict=True):
        show_image(source, image, escape_mathtext(name))
        for axes, threshold in zip(panels, thresholds, strict=True):
            with report_input_errors(parser):
                labels = qt.segment(image, "shi-funt", threshold=threshold, **options)
            counts = show_overlay(axes, image, labels)
            rows.append({"photograph": name, "threshold": threshold, **counts})
    for axes, title in zip(grid[1:, 0], thresholds.values(), strict=True):
        axes.set_ylabel(title)
    add_credits(figure, images)
    parameters = get_method_parameters("shi-funt", options) | {"pixel_count": CAPTION_PIXEL_COUNT}
    save_result(figure, pd.DataFrame(rows), args.out, "fig5_photographs", parameters)


if __name__ == "__main__":
    main()
