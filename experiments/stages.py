"""The default method, stage by stage, on a mosaic and on a stained tissue section."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import qtexture as qt
from experiments.common.options import create_parser
from experiments.common.plotting import add_credits, save_result, show_image, show_labels
from experiments.common.provenance import get_option_values
from experiments.datasets.mosaics import generate_hoang_mosaic
from experiments.datasets.photographs import load_photograph
from qtexture._core.arrays import Array
from qtexture._core.threads import limit_blas_threads
from qtexture.methods.multiscale.config import DEFAULTS
from qtexture.methods.multiscale.training_data import create_example, create_training_data
from qtexture.methods.multiscale.unsupervised import partitions
from qtexture.methods.multiscale.unsupervised.cells import compute_cells
from qtexture.methods.multiscale.unsupervised.clustering import NO_BOUNDS
from qtexture.methods.multiscale.unsupervised.samples import draw_samples
from qtexture.methods.multiscale.unsupervised.scoring import score_partition
from qtexture.methods.multiscale.unsupervised.slow_features import compute_slow_features
from qtexture.tiling.sources import as_source

PHOTOGRAPH = "immunohistochemistry"
SIZE = 256


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "accuracy")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    args = parser.parse_args(argv)
    images = {
        "mosaic": generate_hoang_mosaic(args.seed, size=SIZE).image,
        PHOTOGRAPH: load_photograph(PHOTOGRAPH, SIZE**2),
    }
    figure, grid = plt.subplots(4, 4, figsize=(8.6, 9.4))
    with limit_blas_threads():
        tables = [
            show_stages(list(axes), image, args.seed).assign(image=name)
            for axes, (name, image) in zip(grid.reshape(2, 8), images.items(), strict=True)
        ]
    add_credits(figure, images)
    save_result(figure, pd.concat(tables), args.out, "stages", get_option_values(args))


def show_stages(axes: list[Axes], image: Array, seed: int) -> pd.DataFrame:
    """Draw `image` and seven stages on `axes`; return the score of each partition."""
    example = create_example(as_source(image))
    assert example is not None
    training = create_training_data([example], None, False, seed, DEFAULTS).training
    bank, grid, config = training.bank, training.fine_grid, training.config
    cells = compute_cells(training.images[0], bank, grid, config)
    slow_axes, slow_features = compute_slow_features([cells], bank, config)
    samples = draw_samples([cells], slow_features, config)
    proposals = {
        "pixels": partitions.PixelClusters(samples, config),
        "cells": partitions.CellClusters([cells], samples, config),
        "regions": partitions.RegionTree(
            [cells], slow_axes, slow_features, samples, 1, grid, config
        ),
    }
    energies = cells.features[..., training.channel_count :]

    show_image(axes[0], image, "input")
    show_image(axes[1], tile_filters(bank[0][:16]), "the first 16 filters")
    show_image(axes[2], stretch_contrast(energies[..., :3]), "three log energies")
    show_image(axes[3], stretch_contrast(slow_features[0][..., :3]), "three slow features")
    rows = []
    for panel, (support, proposal) in zip(axes[4:], proposals.items(), strict=False):
        partition = proposal.cut(NO_BOUNDS)
        classes, score = partition.classes, score_partition(samples, partition, config)
        if isinstance(classes, list):
            labels = classes[0]
        else:
            labels = classes.compute_costs(cells.image.values).argmin(1)
        show_labels(panel, labels + 1, f"{support}: score {score:.1f}")
        rows.append({"support": support, "classes": labels.max() + 1, "score": score})
    show_labels(axes[7], qt.segment(image), "the best, decoded")
    return pd.DataFrame(rows)


def stretch_contrast(values: Array) -> Array:
    """Map each channel's 1st and 99th percentiles to 0 and 1."""
    low, high = np.quantile(values, [0.01, 0.99], axis=(0, 1))
    return np.asarray((values - low) / (high - low))


def tile_filters(filters: Array) -> Array:
    """Return the luminance weights of 16 filters in a square, with zero as mid-grey."""
    weights = filters[..., :1].repeat(3, -1)
    tiles = 0.5 + weights / (2 * np.abs(weights).max(axis=(1, 2, 3), keepdims=True))
    tiles = np.pad(tiles, ((0, 0), (1, 0), (1, 0), (0, 0)), constant_values=1)
    return np.vstack([np.hstack(list(row)) for row in np.split(tiles, 4)])[1:, 1:]


if __name__ == "__main__":
    main()
