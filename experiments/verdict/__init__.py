"""Test each claim of the two papers over several seeds, and give a verdict by one rule.

With --data it also measures the public sets. Without, it reuses their committed measurements.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.common.options import create_parser, parse_positive_integer, report_input_errors
from experiments.common.paper import SEED_COUNT
from experiments.common.paths import FIGURES
from experiments.common.plotting import save_figure, save_result
from experiments.common.reports import Parameters, load_csv, save_csv
from experiments.datasets.loading import SPLITS, find_datasets
from experiments.verdict import report
from experiments.verdict.claims import CLAIMS
from experiments.verdict.comparisons import compare_settings
from experiments.verdict.measurements import MEASUREMENTS, get_claim_parameters
from experiments.verdict.sweeps import (
    SWEEPS,
    Point,
    get_point_parameters,
    sweep_filter_windows,
    sweep_public_sets,
)
from qtexture._core.threads import limit_blas_threads, map_parallel

PUBLIC_POINTS = "verdict_public.csv"


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "verdict")
    add = parser.add_argument
    add("--seeds", type=parse_positive_integer, default=SEED_COUNT, help="default: %(default)s")
    add("--data", type=Path, help="the directory of the public sets")
    add("--split", choices=SPLITS, default="tuned", help="of the public sets (default: tuned)")
    args = parser.parse_args(argv)

    if args.data:
        with report_input_errors(parser):
            sweep = partial(sweep_public_sets, find_datasets(args.data, args.split), args.seeds)
            rows = collect_rows([sweep], args.seeds)
        if rows.empty:
            parser.error(f"{args.data} has none of the public sets that the verdict measures")
        save_points(average_points(rows), args.out / PUBLIC_POINTS, {"split": args.split})
    public_points = load_points((args.out if args.data else FIGURES / "verdict") / PUBLIC_POINTS)
    points = average_points(collect_rows(SWEEPS, args.seeds))
    is_timing = points["sweep"] == "filtering"
    save_points(points[~is_timing], args.out / "verdict_sweeps.csv")
    timings = points[is_timing].dropna(axis=1)
    save_result(report.draw_filter_times(timings), timings, args.out, "verdict_timing")
    points = pd.concat([points, public_points])
    measurements = pd.concat([collect_rows(MEASUREMENTS, args.seeds), *compare_settings(points)])
    save_measurements(measurements, args.out / "verdict.csv")
    save_figure(report.draw_sweeps(points), args.out / "verdict.png")
    report.write_page(measurements, points, args.out / "verdict.md")


def collect_rows(
    functions: Iterable[Callable[[int], Iterable[Any]]], seed_count: int
) -> pd.DataFrame:
    """Return the named tuples that each function yields for each seed."""

    def measure_seed(function: Callable[[int], Iterable[Any]], seed: int) -> list[dict[str, Any]]:
        return [{**row._asdict(), "seed": seed} for row in function(seed)]

    rows: list[dict[str, Any]] = []
    with limit_blas_threads():  # so that sums do not depend on the number of cores
        for function in functions:
            apply = map if function is sweep_filter_windows else map_parallel  # it takes timings
            rows += chain.from_iterable(apply(partial(measure_seed, function), range(seed_count)))
    return pd.DataFrame(rows)


def average_points(points: pd.DataFrame) -> pd.DataFrame:
    """Return each seed's means over its images."""
    keys = ["sweep", "setting", "condition", "seed"]
    return points.groupby(keys, sort=False, as_index=False).mean()


def save_measurements(measurements: pd.DataFrame, path: Path) -> None:
    """Write `measurements`, each with the parameters of the method that its claim is about."""
    parameters = {name: get_claim_parameters(name) for name in CLAIMS}
    rows = [row | parameters[row["claim"]] for row in measurements.to_dict("records")]
    save_csv(pd.DataFrame(rows), path)


def save_points(points: pd.DataFrame, path: Path, parameters: Parameters = None) -> None:
    """Write `points`, each with its method's parameters."""
    rows = [
        point | get_point_parameters(point["sweep"], point["setting"], point["condition"])
        for point in points.to_dict("records")
    ]
    save_csv(pd.DataFrame(rows), path, parameters)


def load_points(path: Path) -> pd.DataFrame:
    """Read points from CSV, in which the column of settings mixes integers and names."""
    points = load_csv(path)[[*Point._fields, "seed"]]
    return points.assign(
        setting=[int(text) if text.isdecimal() else text for text in points["setting"]]
    )
