"""The time of an update after one more stroke, against that of a first call on the same image."""

from functools import partial

import numpy as np
import pandas as pd

import qtexture as qt
from experiments.common.options import create_parser, parse_positive_integer
from experiments.common.reports import save_markdown
from experiments.common.timing import describe_hardware, time_interleaved
from experiments.datasets.markers import add_corrective_stroke, simulate_markers
from experiments.datasets.mosaics import generate_random_mosaic
from qtexture._core.arrays import Array
from qtexture.interactive import FitSession

CLASS_COUNT = 4


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "performance")
    add, integer = parser.add_argument, parse_positive_integer
    add("--sizes", type=integer, nargs="+", default=[512, 1024, 2048], help="default: %(default)s")
    add("--repeats", type=integer, default=7, help="default: %(default)s")
    args = parser.parse_args(argv)
    save_markdown(
        args.out / "interactive.md",
        "An update after a stroke",
        f"Generated 8-bit mosaics of {CLASS_COUNT} textures, with simulated markers and one "
        "corrective stroke. A first call is `segment` with those markers. An update fits and "
        "labels with the features of an earlier call, as the napari widget does; drawing and the "
        f"table of areas are not included. Medians of {args.repeats} interleaved runs, with "
        "compiled kernels.",
        pd.DataFrame(measure_update(size, args.repeats) for size in args.sizes),
        describe_hardware(),
    )


def update_labels(session: FitSession, markers: Array) -> Array:
    return session.predict(session.fit(markers))


def measure_update(size: int, repeat_count: int) -> dict[str, object]:
    mosaic, rng = generate_random_mosaic(CLASS_COUNT, size=size), np.random.default_rng(0)
    image = (255 * mosaic.image.clip(0, 1)).astype(np.uint8)
    session, markers = FitSession(image), simulate_markers(mosaic.truth, rng)
    markers = add_corrective_stroke(markers, update_labels(session, markers), mosaic.truth, rng)
    seconds = time_interleaved(
        {
            "first": partial(qt.segment, image, markers=markers),
            "update": partial(update_labels, session, markers),
        },
        repeat_count,
    )
    return {
        "image": f"{size} × {size}",
        "first call (s)": seconds["first"],
        "update (s)": seconds["update"],
        "speed-up": f"{seconds['first'] / seconds['update']:.1f}×",
    }


if __name__ == "__main__":
    main()
