"""The paper's method beside the default one, both with no options set."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import qtexture as qt
from experiments.common.options import create_parser
from experiments.common.plotting import add_credits, save_result, show_image
from experiments.common.reports import format_count
from experiments.datasets.mosaics import generate_random_mosaic
from experiments.datasets.photographs import MATERIALS, load_photograph

TITLES = {"shi-funt": "Shi and Funt", "multiscale": "qtexture's default"}
PHOTOGRAPHS = {"immunohistochemistry": "stained tissue", "coffee": "coffee", "rocket": "rocket"}
SIDE = 512


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "accuracy")
    parser.add_argument("--seed", type=int, default=0, help="of the mosaic (default: %(default)s)")
    args = parser.parse_args(argv)
    materials = [load_photograph(name, SIDE**2) for name in MATERIALS]
    mosaic = generate_random_mosaic(3, args.seed, SIDE, materials, n_regions=5)
    images = {title: load_photograph(name, SIDE**2) for name, title in PHOTOGRAPHS.items()}
    images["mosaic of brick, grass, gravel"] = mosaic.image

    aspects = [image.shape[1] / image.shape[0] for image in images.values()]
    size = 1.9 * sum(aspects), 6.4
    figure, grid = plt.subplots(3, len(images), figsize=size, width_ratios=aspects)
    rows = []
    for (source, *panels), (name, image) in zip(grid.T, images.items(), strict=True):
        show_image(source, image, name)
        for axes, method in zip(panels, TITLES, strict=True):
            labels = qt.segment(image, method)
            co = qt.score(labels, mosaic.truth)["co"] if image is mosaic.image else np.nan
            rows.append({"image": name, "method": method, "classes": labels.max(), "co": co})
            title = format_count(int(labels.max()), "class")
            if image is mosaic.image:
                title += f", {co:.0%} correct"
            show_image(axes, qt.overlay(image, labels, 0.4) / 255, title)
    for axes, title in zip(grid[1:, 0], TITLES.values(), strict=True):
        axes.set_ylabel(title)
    add_credits(figure, [*PHOTOGRAPHS, *MATERIALS])
    save_result(figure, pd.DataFrame(rows), args.out, "showcase", {"seed": args.seed})


if __name__ == "__main__":
    main()
