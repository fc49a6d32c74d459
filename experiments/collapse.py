"""Why the published threshold merges a whole photograph into one class.

For adjacent uniform clusters of widths a and b, Eq. 10 is 3 (a + b)² / (a² + b²): from 3 to 6,
whatever their contrast. So at 8.5, clusters merge wherever a gradient of colours connects them.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

import qtexture as qt
from experiments.common import paper, plotting
from experiments.common.options import get_method_options, report_input_errors
from experiments.common.photograph_options import create_photograph_parser, parse_photograph_options
from experiments.common.provenance import get_method_parameters
from qtexture._core.arrays import Array
from qtexture.methods import shi_funt

SIDE = 200


def main(argv: list[str] | None = None) -> None:
    parser = create_photograph_parser(__doc__, ["chelsea", "astronaut"])
    args, photographs = parse_photograph_options(parser, argv, paper.CAPTION_PIXEL_COUNT)
    options = {**paper.CAPTION_OPTIONS, **get_method_options(args), "random_state": args.seed}
    threshold = options.setdefault("threshold", paper.THRESHOLD)
    images = {
        "black-to-white ramp": generate_ramp(),
        **photographs,
        "mosaic of four textures": paper.generate_coloured_mosaics(args.seed)[1].image,
    }
    size, heights = (2.5 * len(images), 6.4), [1, 1, 1.15]
    figure, grid = plt.subplots(3, len(images), figsize=size, height_ratios=heights)
    tables = []
    for (source, result, curve), (name, image) in zip(grid.T, images.items(), strict=True):
        with report_input_errors(parser):
            labels = qt.segment(image, "shi-funt", **options)
            merges = shi_funt.trace(image, n_classes=1, **options).merge_order
        plotting.show_image(source, image, plotting.escape_mathtext(name))
        plotting.show_overlay(result, image, labels)
        columns = {
            "classes_after": range(len(merges), 0, -1),
            "separation": [merge.separation for merge in merges],
        }
        tables.append(pd.DataFrame({"image": name, **columns}))
        curve.sharey(grid[2, 0])
        plot_merges(curve, tables[-1], threshold)
    grid[1, 0].set_ylabel(f"result at threshold {threshold:g}")
    grid[2, 0].set_ylabel("Eq. 10 of the merged pair")
    grid[2, 0].legend(loc="upper left")
    figure.suptitle("Merging stops at the first pair above the threshold, and a gradient has none")
    plotting.add_credits(figure, images)
    parameters = get_method_parameters("shi-funt", options | {"n_classes": 1})
    parameters["pixel_count"] = paper.CAPTION_PIXEL_COUNT
    plotting.save_result(figure, pd.concat(tables), args.out, "collapse", parameters)


def generate_ramp() -> Array:
    """Return an RGB image whose grey level rises uniformly from left to right."""
    return np.tile(np.linspace(0, 1, SIDE, dtype=np.float32)[:, None], (SIDE, 1, 3))


def plot_merges(axes: Axes, merges: pd.DataFrame, threshold: float) -> None:
    """Plot Eq. 10 for each merge, with the threshold and the range for a uniform gradient."""
    axes.axhline(threshold, color=plotting.COLOURS[1], linestyle="--", label="threshold")
    axes.axhspan(3, paper.UNIFORM_SEPARATION, color="0.88", label="uniform gradient: 3 to 6")
    axes.plot(merges["classes_after"], merges["separation"], "o-")
    axes.set(xlabel="classes after the merge", yscale="log")
    axes.xaxis.set(inverted=True, major_locator=plt.MaxNLocator(5, integer=True))
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
    axes.yaxis.set_major_formatter("{x:g}")


if __name__ == "__main__":
    main()
