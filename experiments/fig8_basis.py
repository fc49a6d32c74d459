"""Shi and Funt's Fig. 8: the first four basis vectors of a photograph, and their feature maps."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import qtexture as qt
from experiments.common.bases import compute_variance_fractions
from experiments.common.options import get_method_options
from experiments.common.photograph_options import (
    Result,
    create_photograph_parser,
    draw_each_photograph,
)
from experiments.common.plotting import show_image, show_overlay
from experiments.common.provenance import get_method_parameters
from experiments.common.quaternion_images import compute_white_level, get_part
from experiments.common.reports import add_parameters
from qtexture._core.arrays import Array
from qtexture.methods import shi_funt

VECTOR_COUNT = 4


def main(argv: list[str] | None = None) -> None:
    parser = create_photograph_parser(__doc__, ["astronaut"])
    draw_each_photograph(parser, argv, "fig8_basis", draw_basis)


def draw_basis(image: Array, args: argparse.Namespace) -> Result:
    """Draw the positive and negative parts of each vector and map, and tabulate the variances."""
    options = {"n_components": 1, **get_method_options(args), "random_state": args.seed}
    basis_options = options | {"n_components": VECTOR_COUNT}
    trace = shi_funt.trace(image, **basis_options)
    fractions = compute_variance_fractions(trace)

    figure = plt.figure(figsize=(11, 5.7))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1, 4.2]).flat
    source, result = left.subplots(2)
    show_image(source, image, "Input")
    labels = qt.segment(image, "shi-funt", **options)
    show_overlay(result, image, labels, f"Segmentation (d = {options['n_components']})")
    # The axes of the grid are: basis or map, sign, vector, and real or imaginary part.
    grid = right.subplots(4, 2 * VECTOR_COUNT).reshape(2, 2, VECTOR_COUNT, 2)
    arrays = {"basis": trace.basis, "map": np.moveaxis(trace.feature_maps, 2, 0)}
    for panels, (kind, vectors) in zip(grid, arrays.items(), strict=True):
        for row, index, column in np.ndindex(panels.shape):
            axes, part = panels[row, index, column], ("real", "imaginary")[column]
            values = get_part(vectors[index], part)
            white_level = compute_white_level(values)
            is_negative = row == 1
            show_image(axes, (-values if is_negative else values) / white_level)
            if is_negative:
                axes.set_xlabel(f"white is {white_level:.2g}", fontsize=8)
            if index == column == 0:
                axes.set_ylabel(f"{kind} {'−' if is_negative else '+'}")
            if kind == "basis" and not is_negative:
                heading = "" if column else f"Vector {index + 1}: {fractions[index]:.1%}\n"
                axes.set_title(heading + part)
    right.suptitle("Basis vectors with their shares of the variance, and their feature maps")
    columns = {"variance": trace.explained_variance, "share": fractions}
    table = pd.DataFrame({"vector": range(1, VECTOR_COUNT + 1), **columns})
    return figure, add_parameters(table, get_method_parameters("shi-funt", basis_options))


if __name__ == "__main__":
    main()
