"""Incremental against batch QPCA: subspace error, time and memory, by rank and sample count."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import qtexture as qt
from experiments.common.bases import compute_largest_angle
from experiments.common.options import create_parser, parse_positive_integer
from experiments.common.plotting import COLOURS, save_result, set_log_ticks
from experiments.common.provenance import get_option_values
from experiments.common.timing import describe_hardware
from experiments.datasets.photographs import PHOTOGRAPHS, load_photograph
from qtexture._core.arrays import Array
from qtexture._core.threads import limit_blas_threads
from qtexture.methods.shi_funt import BATCH_SIZE
from qtexture.stages.windows import extract_quaternion_windows

# Each panel's title and unit, and the label and column of its solid and dashed curves.
type Panels = dict[tuple[str, str], dict[str, str]]
ANGLE_PANELS: Panels = {
    ("Angle to the batch result", "degrees"): {
        "first vector": "first_vector_degrees",
        "whole subspace": "subspace_degrees",
    }
}
COST_PANELS: Panels = {
    ("Time", "milliseconds"): {"incremental": "incremental_ms", "batch": "batch_ms"},
    ("Peak memory", "megabytes"): {"incremental": "incremental_mb", "batch": "batch_mb"},
}


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "paper")
    add, integer = parser.add_argument, parse_positive_integer
    add("--photograph", choices=PHOTOGRAPHS, default="astronaut", help="default: %(default)s")
    add("--ranks", type=integer, nargs="+", default=[1, 2, 4, 8], help="default: %(default)s")
    add("--samples", type=integer, nargs="+", default=[169, 676, 2704], help="default: %(default)s")
    add("--window", type=integer, default=13, help="default: %(default)s")
    add("--seed", type=int, default=0, help="draws the windows (default: %(default)s)")
    args = parser.parse_args(argv)

    image, rng = load_photograph(args.photograph), np.random.default_rng(args.seed)
    corners = rng.integers(0, np.array(image.shape[:2]) - args.window + 1, (max(args.samples), 2))
    with limit_blas_threads():
        table = pd.DataFrame(
            compare_fits(image, corners[:samples], args.window, rank)
            for rank in args.ranks
            for samples in args.samples
        )
    parameters = get_option_values(args)
    angles = table.filter(regex="rank|samples|_degrees")
    costs = table.filter(regex="rank|samples|_ms|_mb")
    save_result(draw_curves(angles, ANGLE_PANELS), angles, args.out, "incremental", parameters)
    figure = draw_curves(costs, COST_PANELS)
    figure.supxlabel(describe_hardware(), fontsize=7, color="0.35")
    save_result(figure, costs, args.out, "incremental_timing", parameters)


def compare_fits(image: Array, corners: Array, window: int, rank: int) -> dict[str, float]:
    """Time both fits with their window extraction, since only the batch fit stores every window."""

    def fit_batch(corners: Array) -> Array:
        return qt.QPCA(rank).fit(extract_quaternion_windows(image, corners, window)).components_

    def fit_incremental(corners: Array) -> Array:
        model = qt.IncrementalQPCA(rank)
        for start in range(0, len(corners), BATCH_SIZE):
            batch = corners[start : start + BATCH_SIZE]
            model.partial_fit(extract_quaternion_windows(image, batch, window))
        return model.components_

    row: dict[str, float] = {"rank": rank, "samples": len(corners)}
    bases = []
    for name, fit in ("batch", fit_batch), ("incremental", fit_incremental):
        fit(corners[: 2 * window**2])  # compiles the kernels
        row[f"{name}_mb"] = measure_peak_megabytes(partial(fit, corners))
        start = time.perf_counter()
        bases.append(fit(corners))
        row[f"{name}_ms"] = 1000 * (time.perf_counter() - start)
    row["first_vector_degrees"] = compute_largest_angle(bases[0][:1], bases[1][:1])
    row["subspace_degrees"] = compute_largest_angle(*bases)
    return row


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def draw_curves(table: pd.DataFrame, panels: Panels) -> Figure:
    """Plot each panel's columns against the sample count, with a colour for each rank."""
    figure, grid = plt.subplots(1, len(panels), figsize=(1.5 + 3 * len(panels), 3.4), squeeze=False)
    for axes, ((title, unit), curves) in zip(grid.flat, panels.items(), strict=True):
        for (name, column), style in zip(curves.items(), ("-", "--"), strict=True):
            axes.plot([], [], style, color="0.3", label=name)
            axes.set_prop_cycle(color=COLOURS)
            by_rank = table.pivot(index="samples", columns="rank", values=column)
            lines = axes.plot(by_rank, "o" + style)
        axes.set(title=title, xlabel="training windows", ylabel=unit, yscale="log")
        set_log_ticks(axes, list(table["samples"].unique()))
        axes.grid(True)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2)
    ranks = [f"rank {rank}" for rank in sorted(table["rank"].unique())]
    figure.legend(lines, ranks, loc="outside right center", handlelength=0.5)
    return figure


if __name__ == "__main__":
    main()
