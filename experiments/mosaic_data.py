"""Write the papers' substitute mosaics and their ground truth as PNG files."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import qtexture as qt
from experiments.common.options import create_parser
from experiments.common.paper import generate_paper_mosaics
from experiments.common.paths import DATA, FIGURES
from experiments.common.reports import save_csv


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "paper")
    parser.add_argument(
        "--data",
        type=Path,
        help="directory for the images (default: data/, or OUT/data with --out)",
    )
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)

    directory = args.data or (
        DATA if args.out.resolve() == FIGURES / "paper" else args.out / "data"
    )
    for kind in "images", "masks":
        (directory / kind).mkdir(parents=True, exist_ok=True)
    rows = []
    for name, mosaic in generate_paper_mosaics(args.seed).items():
        pixels = np.round(255 * mosaic.image).astype(np.uint8)
        Image.fromarray(pixels).save(directory / "images" / f"{name}.png")
        qt.write_labels(directory / "masks" / f"{name}.png", mosaic.truth)
        for label in np.unique(mosaic.truth):
            region = mosaic.image[mosaic.truth == label]
            rows.append((name, label, len(region), *region.mean(axis=0, dtype=float)))
    columns = ["mosaic", "label", "pixels", "mean_red", "mean_green", "mean_blue"]
    save_csv(pd.DataFrame(rows, columns=columns), args.out / "mosaic_data.csv", {"seed": args.seed})


if __name__ == "__main__":
    main()
