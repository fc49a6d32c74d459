"""The time of an update after one more stroke, against that of a first call on the same images."""

from itertools import cycle

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

import qtexture as qt
from experiments.common.options import create_parser, parse_positive_integer
from experiments.common.reports import save_markdown
from experiments.common.timing import describe_hardware, time_interleaved
from experiments.datasets.markers import add_corrective_stroke, simulate_markers
from experiments.datasets.mosaics import generate_random_mosaic, generate_textures
from qtexture._core.arrays import Array
from qtexture.session import FitSession

CLASS_COUNT = 4


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "performance")
    add, integer = parser.add_argument, parse_positive_integer
    add("--sizes", type=integer, nargs="+", default=[512, 1024, 2048], help="default: %(default)s")
    add("--images", type=integer, default=20, help="of the first size; default: %(default)s")
    add("--repeats", type=integer, default=7, help="default: %(default)s")
    args = parser.parse_args(argv)
    cases = [*((size, 1) for size in args.sizes), (args.sizes[0], args.images)]
    save_markdown(
        args.out / "interactive.md",
        "An update after a stroke",
        f"Generated 8-bit mosaics of the same {CLASS_COUNT} textures, each with simulated markers. "
        "A first call is `fit` to all images and `predict` of one. An update adds a corrective "
        "stroke to that image, fits with the features of the earlier call and labels the image, as "
        "the napari widget does; drawing and the table of areas are not included. Medians of "
        f"{args.repeats} interleaved runs, with compiled kernels.",
        pd.DataFrame(measure_update(size, count, args.repeats) for size, count in cases),
        describe_hardware(),
    )


def update_labels(session: FitSession, markers: list[coo_array]) -> Array:
    """Fit to the markers of all images, which are sparse in the widget, and label the first."""
    session.fit(dict(enumerate(markers)))
    return session.predict(0)["labels"]


def measure_update(size: int, image_count: int, repeat_count: int) -> dict[str, object]:
    rng, textures = np.random.default_rng(0), generate_textures(CLASS_COUNT, 0, (size, size))
    mosaics = [
        generate_random_mosaic(CLASS_COUNT, seed, size, textures) for seed in range(image_count)
    ]
    images = [(255 * mosaic.image.clip(0, 1)).astype(np.uint8) for mosaic in mosaics]
    markers = [simulate_markers(mosaic.truth, rng) for mosaic in mosaics]
    session = FitSession()
    for index, image in enumerate(images):
        session.set_image(index, image)
    labels = update_labels(session, list(map(coo_array, markers)))
    corrected = [add_corrective_stroke(markers[0], labels, mosaics[0].truth, rng), *markers[1:]]
    # The stroke is added and removed in turn, so that no update repeats the previous one.
    marker_sets = cycle([list(map(coo_array, each)) for each in (corrected, markers)])
    seconds = time_interleaved(
        {
            "first": lambda: qt.fit(images, markers=corrected).predict(images[0]),
            "update": lambda: update_labels(session, next(marker_sets)),
        },
        repeat_count,
    )
    return {
        "image": f"{size} × {size}",
        "marked images": image_count,
        "first call (s)": seconds["first"],
        "update (s)": seconds["update"],
        "speed-up": f"{seconds['first'] / seconds['update']:.1f}×",
    }


if __name__ == "__main__":
    main()
