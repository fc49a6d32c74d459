"""The options of the figures that show photographs, which `--image` replaces with a user's."""

import argparse
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from experiments.common.options import add_method_options, create_parser, report_input_errors
from experiments.common.paths import USER_FIGURES
from experiments.common.plotting import add_credits, save_result
from experiments.datasets.photographs import PHOTOGRAPHS, load_photograph
from qtexture._core.arrays import Array

type Result = tuple[Figure, pd.DataFrame]


def create_photograph_parser(
    description: str | None, photographs: Sequence[str], exclude: Collection[str] = ()
) -> argparse.ArgumentParser:
    """Create a parser with the default `photographs`, and shi-funt's options but `exclude`."""
    parser = create_parser(description, "paper")
    add = parser.add_argument
    add(
        "--photographs",
        "--photograph",
        choices=PHOTOGRAPHS,
        nargs="+",
        default=photographs,
        metavar="NAME",
        help="of %(choices)s",
    )
    add(
        "--image",
        type=Path,
        action="append",
        help="your own image, repeatable; --out then defaults to build/figures/",
    )
    add("--seed", type=int, default=0, help="default: %(default)s")
    add_method_options(parser, exclude=exclude)
    return parser


def parse_photograph_options(
    parser: argparse.ArgumentParser, argv: list[str] | None, pixel_count: int = 192**2
) -> tuple[argparse.Namespace, dict[str, Array]]:
    """Return the options, and the selected images by name at about `pixel_count` pixels."""
    args = parser.parse_args(argv)
    sources: dict[str, str | Path] = {name: name for name in args.photographs}
    if args.image:
        has_unique_names = len({path.name for path in args.image}) == len(args.image)
        sources = {path.name if has_unique_names else str(path): path for path in args.image}
        if args.out is parser.get_default("out"):
            args.out = USER_FIGURES
    with report_input_errors(parser):
        return args, {name: load_photograph(each, pixel_count) for name, each in sources.items()}


def draw_each_photograph(
    parser: argparse.ArgumentParser,
    argv: list[str] | None,
    name: str,
    draw: Callable[[Array, argparse.Namespace], Result],
    pixel_count: int = 192**2,
) -> None:
    """Write `draw(image, args)` to `<name>.*` for the first image, `<name>_2.*` for the next."""
    args, images = parse_photograph_options(parser, argv, pixel_count)
    for number, (image_name, image) in enumerate(images.items(), start=1):
        with report_input_errors(parser):
            figure, table = draw(image, args)
        add_credits(figure, [image_name])
        stem = name if number == 1 else f"{name}_{number}"
        save_result(
            figure, table, args.out, stem, {"image": image_name, "pixel_count": pixel_count}
        )
