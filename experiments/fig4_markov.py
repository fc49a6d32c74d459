"""Shi and Funt's Fig. 4: their method beside the Markov random field of Panjwani and Healey.

The paper's photograph is not available, so the default is one of scikit-image's.
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

import qtexture as qt
from experiments.common.options import get_method_options
from experiments.common.photograph_options import (
    Result,
    create_photograph_parser,
    draw_each_photograph,
)
from experiments.common.plotting import show_image, show_overlay
from experiments.common.provenance import get_method_parameters
from qtexture._core.arrays import Array

TITLES = {"shi-funt": "(a) Shi and Funt", "panjwani-healey": "(b) Panjwani and Healey"}


def main(argv: list[str] | None = None) -> None:
    parser = create_photograph_parser(__doc__, ["coffee"])
    draw_each_photograph(parser, argv, "fig4_markov", draw_comparison, pixel_count=512**2)


def draw_comparison(image: Array, args: argparse.Namespace) -> Result:
    """Draw both methods' results, each at its own working size."""
    height = 3 * min(image.shape[0] / image.shape[1], 2) + 0.55
    figure, (source, *panels) = plt.subplots(1, 3, figsize=(9, height))
    show_image(source, image, "Input")
    rows = []
    for axes, (method, title) in zip(panels, TITLES.items(), strict=True):
        options = get_method_options(args, method) | {"random_state": args.seed}
        labels = qt.segment(image, method, **options)
        counts = show_overlay(axes, image, labels, title)
        rows.append(counts | get_method_parameters(method, options))
    return figure, pd.DataFrame(rows)


if __name__ == "__main__":
    main()
