"""Shi and Funt's Fig. 1: the method from image to regions, with each stage's result."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from skimage.util import montage

from experiments.common.options import get_method_options
from experiments.common.photograph_options import (
    Result,
    create_photograph_parser,
    draw_each_photograph,
)
from experiments.common.plotting import show_image, show_labels
from experiments.common.provenance import get_method_parameters
from experiments.common.quaternion_images import compute_white_level, get_part, render_signed
from experiments.common.reports import add_parameters, format_count
from qtexture._core.arrays import Array
from qtexture.methods import shi_funt


def main(argv: list[str] | None = None) -> None:
    parser = create_photograph_parser(__doc__, ["astronaut"])
    draw_each_photograph(parser, argv, "fig1_pipeline", draw_pipeline)


def draw_pipeline(image: Array, args: argparse.Namespace) -> Result:
    """Draw eight stages, and tabulate the merges."""
    options = get_method_options(args) | {"random_state": args.seed}
    trace = shi_funt.trace(image, **options)
    aspect = image.shape[0] / image.shape[1]
    figure, grid = plt.subplots(2, 4, figsize=(9, 1.1 + 4.2 * min(aspect, 1.5)))
    source, samples, basis, maps, clusters, initial, merged, cleaned = grid.flat
    side, features = trace.basis.shape[1], trace.feature_maps[:, :, 0]
    show_image(source, trace.image, "1. Input")

    corners = trace.corners[np.linspace(0, len(trace.corners) - 1, 36).astype(int)]
    windows = [trace.image[y : y + side, x : x + side] for y, x in corners]
    title = f"2. Training windows\n({len(np.unique(corners, axis=0))} of {len(trace.corners)})"
    show_image(samples, montage(windows, fill=(1, 1, 1), padding_width=1, channel_axis=-1), title)

    white_level = 1.5 * compute_white_level(trace.basis[0])
    real, imaginary = (
        render_signed(trace.basis[0], part, white_level) for part in ("real", "imaginary")
    )
    title = "3. First QPCA vector\n(real, imaginary; grey is 0)"
    show_image(basis, np.hstack([real, np.ones((side, 1, 3)), imaginary]), title)
    basis.set(box_aspect=aspect, adjustable="datalim")
    projection = get_part(features, "imaginary") / compute_white_level(features)
    show_image(maps, projection, "4. Projection on it\n(imaginary part)")

    centres = tuple((trace.corners + side // 2).T)
    training = trace.feature_maps[centres].reshape(len(trace.corners), -1)
    mean = training.mean(axis=0)
    plane = np.linalg.eigh((training - mean).T @ (training - mean))[1][:, [-1, -2]]
    colours = trace.image[centres].clip(0, 1)
    clusters.scatter(*((training - mean) @ plane).T, s=7, c=colours, edgecolors="0.6", lw=0.2)
    clusters.plot(*((trace.centroids - mean) @ plane).T, "k+", markersize=8)
    clusters.set(xticks=[], yticks=[], box_aspect=aspect)
    clusters.set(title="5. k-means on the windows\n(principal plane; + is a centroid)")

    for axes, labels, title in (
        (initial, trace.initial_labels, "6. Smoothing, nearest centroid"),
        (merged, trace.merged_labels, "7. Merging by Eq. 10"),
        (cleaned, trace.labels, "8. Boundary clean-up"),
    ):
        show_labels(axes, labels + 1, f"{title}\n({format_count(len(np.unique(labels)), 'class')})")
    table = pd.DataFrame(trace.merge_order, columns=["kept", "absorbed", "separation"])
    return figure, add_parameters(table, get_method_parameters("shi-funt", options))


if __name__ == "__main__":
    main()
