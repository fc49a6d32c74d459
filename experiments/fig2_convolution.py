"""Shi and Funt's Fig. 2: a quaternion convolution, split into the terms of Eqs. 6 to 9."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import qtexture as qt
from experiments.common.options import get_method_options, parse_positive_integer
from experiments.common.photograph_options import (
    Result,
    create_photograph_parser,
    draw_each_photograph,
)
from experiments.common.plotting import show_image
from experiments.common.provenance import get_method_parameters
from experiments.common.quaternion_images import compute_white_level, get_part, render_signed
from experiments.common.reports import add_parameters
from qtexture._core.arrays import Array
from qtexture.methods import shi_funt

UNUSED_OPTIONS = ("n_components", "n_clusters", "sigma", "threshold", "merge", "cleanup")


def main(argv: list[str] | None = None) -> None:
    parser = create_photograph_parser(__doc__, ["astronaut"], exclude=UNUSED_OPTIONS)
    parser.add_argument(
        "--vector", type=parse_positive_integer, default=2, help="the basis vector (default: 2)"
    )
    draw_each_photograph(parser, argv, "fig2_convolution", draw_terms)


def draw_terms(image: Array, args: argparse.Namespace) -> Result:
    """Draw the filter and each term, and tabulate the terms' root mean squares."""
    options = get_method_options(args) | {"random_state": args.seed, "n_components": args.vector}
    trace = shi_funt.trace(image, **options)
    kernel = qt.conjugate(trace.basis[-1])[::-1, ::-1]  # convolution with this is the projection
    terms = qt.convolution_terms(trace.image, kernel)
    residual = terms.total - trace.feature_maps[:, :, -1]
    layers = {**terms._asdict(), "total": terms.total, "total minus the projection": residual}
    rows = [(name, *np.sqrt(np.mean(layer**2, axis=(0, 1)))) for name, layer in layers.items()]

    figure, grid = plt.subplots(2, 4, figsize=(9.4, 5.6))
    show_image(grid[0, 0], trace.image, "Image $Q$")
    panels = [
        (terms.conv1, "real", "conv$_1$: dot products (Eq. 7)"),
        (terms.conv2, "imaginary", "conv$_2$: real part × colour (Eq. 8)"),
        (terms.conv3, "imaginary", "conv$_3$: cross products (Eq. 9)"),
        (kernel, "real", "Filter $F$, real part"),
        (kernel, "imaginary", "Filter $F$, imaginary part"),
        (terms.total, "real", "Real result: −conv$_1$"),
        (terms.total, "imaginary", "Imaginary result: conv$_2$ + conv$_3$"),
    ]
    for axes, (layer, part, title) in zip(grid.flat[1:], panels, strict=True):
        white_level = compute_white_level(get_part(layer, part))
        show_image(axes, render_signed(layer, part), f"{title}\nwhite is {white_level:.2g}")
    figure.suptitle(f"Filtering by QPCA vector {args.vector} (Eq. 6). Mid-grey is zero.")
    table = pd.DataFrame(rows, columns=["term", "rms_real", "rms_i", "rms_j", "rms_k"])
    return figure, add_parameters(table, get_method_parameters("shi-funt", options))


if __name__ == "__main__":
    main()
