"""Figs. 6 and 7: photographs at a few values of one option, and curves over its whole range."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, product
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import SubFigure

import qtexture as qt
from experiments.common import paper, plotting
from experiments.common.options import (
    get_method_options,
    parse_positive_integer,
    report_input_errors,
)
from experiments.common.photograph_options import create_photograph_parser, parse_photograph_options
from experiments.common.provenance import get_method_parameters
from qtexture._core.arrays import Array
from qtexture._core.threads import map_parallel
from qtexture.metrics import compute_co

MOSAIC_NAMES = ("Hoang's mosaic", "4 textures", "6 textures", "equal means")
ROW_HEIGHT, CURVE_HEIGHT = 1.85, 3.2  # inches


class Sweep(NamedTuple):
    """An option of shi-funt, and the default values at which to show and to measure it."""

    option: str
    parse_value: Callable[[str], float]
    published_value: float
    shown_values: Sequence[float]
    measured_values: Sequence[float]


def run_sweep(sweep: Sweep, name: str, description: str | None, argv: list[str] | None) -> None:
    """Write `<name>.png` and `<name>.csv`."""
    parser = create_photograph_parser(description, ["coffee", "astronaut"], exclude=[sweep.option])
    add = partial(parser.add_argument, type=sweep.parse_value, nargs="+")
    add("--shown", f"--{sweep.option}", default=sweep.shown_values, help="in the pictures")
    add("--values", default=sweep.measured_values, help="in the curves")
    parser.add_argument(
        "--seeds", type=parse_positive_integer, default=paper.SEED_COUNT, help="for the curves"
    )
    args, images = parse_photograph_options(parser, argv, paper.CAPTION_PIXEL_COUNT)
    options = paper.CAPTION_OPTIONS | get_method_options(args)
    variants: dict[str, dict[str, Any]] = {"": options}
    if sweep.option != "threshold":
        thresholds = paper.label_thresholds(options.get("threshold"))
        variants = {title: options | {"threshold": value} for value, title in thresholds.items()}

    heights = [ROW_HEIGHT * len(images) * len(variants), CURVE_HEIGHT]
    figure = plt.figure(figsize=(9, sum(heights)))
    above, below = figure.subfigures(2, squeeze=False, height_ratios=heights).flat
    with report_input_errors(parser):
        _draw_photographs(above, images, sweep.option, variants, args)
        table = _measure_sweep(images, sweep.option, options, args)
    _draw_curves(below, table, sweep, args)
    plotting.add_credits(figure, images)
    parameters = get_method_parameters("shi-funt", options)
    parameters["pixel_count"] = paper.CAPTION_PIXEL_COUNT
    plotting.save_result(figure, table, args.out, name, parameters)


def _measure_sweep(
    images: dict[str, Array], option: str, options: dict[str, Any], args: argparse.Namespace
) -> pd.DataFrame:
    """Return CO on the mosaics and the class count on `images`, by value and seed."""

    def measure_setting(value: float, seed: int) -> list[dict[str, Any]]:
        settings = options | {"method": "shi-funt", "random_state": seed, option: value}
        keys, rows = {option: value, "seed": seed}, []
        mosaics = *paper.generate_coloured_mosaics(seed), paper.generate_equal_mean_mosaic(seed)
        for name, mosaic in zip(MOSAIC_NAMES, mosaics, strict=True):
            labels = qt.segment(mosaic.image, **settings)
            rows.append(keys | {"scene": name, "co": compute_co(labels, mosaic.truth)})
        for name, image in images.items():
            rows.append(keys | {"scene": name, "classes": qt.segment(image, **settings).max()})
        return rows

    values, seeds = zip(*product(args.values, range(args.seeds)), strict=True)
    return pd.DataFrame(chain.from_iterable(map_parallel(measure_setting, values, seeds)))


def _draw_photographs(
    figure: SubFigure,
    images: dict[str, Array],
    option: str,
    variants: dict[str, dict[str, Any]],
    args: argparse.Namespace,
) -> None:
    grid = figure.subplots(len(images) * len(variants), 1 + len(args.shown), squeeze=False)
    for (source, *panels), (name, variant) in zip(grid, product(images, variants), strict=True):
        plotting.show_image(source, images[name], plotting.escape_mathtext(name))
        source.set_ylabel(variant)
        for axes, value in zip(panels, args.shown, strict=True):
            settings = variants[variant] | {option: value}
            labels = qt.segment(images[name], "shi-funt", random_state=args.seed, **settings)
            plotting.show_overlay(axes, images[name], labels, f"{option} {value:g}")


def _draw_curves(
    figure: SubFigure, table: pd.DataFrame, sweep: Sweep, args: argparse.Namespace
) -> None:
    if sweep.option != "threshold":
        threshold = get_method_options(args).get("threshold", paper.THRESHOLD)
        figure.suptitle(f"At threshold {threshold:g}")
    panels = {"classes": ("Photographs", "classes found"), "co": ("Mosaics", "pixels correct (CO)")}
    for axes, (column, (title, unit)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        plotting.plot_ranges(axes, table.dropna(subset=column), sweep.option, column, "scene")
        axes.axvline(sweep.published_value, color="0.4", linestyle=":", label="published")
        plotting.set_log_ticks(axes, args.values)
        axes.set(xlabel=sweep.option, ylabel=unit, ylim=(0, 1.03 if column == "co" else None))
        axes.set(title=f"{title}: median and range over {args.seeds} seeds")
        axes.locator_params(axis="y", integer=column == "classes")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=3, columnspacing=1)
