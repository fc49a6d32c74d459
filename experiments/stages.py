"""The default method, stage by stage, on a mosaic and on a stained tissue section."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from skimage.segmentation import mark_boundaries

from experiments.common.default_method import create_single_training_set
from experiments.common.options import create_parser
from experiments.common.plotting import add_credits, save_result, show_image, show_labels
from experiments.common.reports import format_count
from experiments.datasets.mosaics import generate_hoang_mosaic
from experiments.datasets.photographs import load_photograph
from qtexture._core.arrays import Array
from qtexture._core.threads import limit_blas_threads
from qtexture.methods.multiscale.config import DEFAULTS
from qtexture.methods.multiscale.partition import ClassCountBounds, partition_regions
from qtexture.methods.multiscale.pipeline import fit_unsupervised
from qtexture.stages.resizing import resize_labels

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
    save_result(figure, pd.concat(tables), args.out, "stages")


def show_stages(axes: list[Axes], image: Array, seed: int) -> pd.DataFrame:
    """Draw `image` and seven stages on `axes`; return the merges."""
    training, bounds = create_single_training_set(image, seed), ClassCountBounds(1, 99, 1.0)
    maps = training.get_feature_maps(0)
    regions = training.get_regions(0)
    partition = partition_regions(regions, bounds, DEFAULTS)
    labels = fit_unsupervised(training, bounds).decodings[0].blocks.labels
    assert partition.tree is not None
    merges = pd.DataFrame(partition.tree.pairs, columns=["kept", "absorbed"])
    merges["log_cost"] = partition.tree.costs
    merges["classes"] = np.arange(len(merges), 0, -1)
    energies = maps.energies[..., :3]

    show_image(axes[0], image, "input")
    show_image(axes[1], tile_filters(training.bank[0][:16]), "1. the first 16 filters")
    show_image(axes[2], stretch_contrast(energies), "2. three log energies")
    show_image(axes[3], stretch_contrast(maps.slow_features[..., :3]), "3. three slow features")
    outlined = mark_boundaries(
        image, resize_labels(regions.labels, image.shape), (0, 0, 0), mode="inner"
    )
    show_image(axes[4], outlined, f"4. {format_count(len(merges) + 1, 'region')}")
    axes[5].plot(merges["classes"], merges["log_cost"], "o-")
    axes[5].axhline(0, color="0.4", linestyle="--", linewidth=1)
    rule = "compact" if partition.is_compact else "dispersed"
    axes[5].set(title=f"5. merges ({rule} rule)", xlabel="classes after merge", ylabel="log cost")
    axes[5].xaxis.set(inverted=True, major_locator=plt.MaxNLocator(5, integer=True))
    show_labels(axes[6], partition.classes[regions.labels] + 1, "6. merged while below 0")
    show_labels(axes[7], labels + 1, "7. classified and decoded")
    return merges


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
