"""Regenerate the figures and tables in figures/: all but the long experiments, or the named ones.

If this Python lacks the versions in constraints.txt, they are first installed into .venv here.
"""

import argparse
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from experiments.common.bootstrap import ensure_packages
from experiments.common.index import write_index
from experiments.common.paths import FIGURES, USER_FIGURES


class Experiment(NamedTuple):
    """An experiment's title, and which of this script's options it accepts."""

    title: str
    options: tuple[str, ...] = ()
    is_long: bool = False  # if so, it runs only when named


IMAGE, DATA, METHODS, FULL = ("image",), ("data", "split"), ("methods",), ("full",)
# Each name is a module in experiments/, and the prefix of the files that the module writes.
PAPER_EXPERIMENTS = {
    "verdict": Experiment("The verdict on each of the papers' claims", DATA),
    "fig1_pipeline": Experiment("Fig. 1: the method, stage by stage", IMAGE),
    "fig2_convolution": Experiment("Fig. 2: the terms of a quaternion convolution", IMAGE),
    "fig3_mosaic": Experiment("Fig. 3: the five-region mosaic, and its merge order"),
    "fig4_markov": Experiment("Fig. 4: beside the Markov random field", IMAGE),
    "fig5_photographs": Experiment("Fig. 5: photographs", IMAGE),
    "collapse": Experiment("Why the published threshold merges photographs into one class", IMAGE),
    "fig6_window": Experiment("Fig. 6: the window size", IMAGE),
    "fig7_threshold": Experiment("Fig. 7: the merging threshold", IMAGE),
    "fig8_basis": Experiment("Fig. 8: the first basis vectors and their feature maps", IMAGE),
    "incremental": Experiment("Incremental against batch QPCA"),
    "timing": Experiment("The paper's timing table, beside ours"),
    "granite": Experiment("Schettini and Pessina's Fig. 3"),
    "side_by_side": Experiment("Schettini and Pessina's method against Shi and Funt's", IMAGE),
    "mosaic_data": Experiment("The generated mosaics and their ground truth, as files in data/"),
}
PRODUCT_EXPERIMENTS = {
    "benchmark": Experiment("Every method's accuracy without markers", DATA + METHODS),
    "scribbles": Experiment("Accuracy with markers, beside two pixel classifiers", DATA + METHODS),
    "validation": Experiment("The accuracy estimate, and the next image to mark", DATA),
    "objects": Experiment("Counts and sizes of objects", DATA),
    "gallery": Experiment("The manual's gallery"),
    "showcase": Experiment("The paper's method beside the default one"),
    "stages": Experiment("The default method, stage by stage"),
    "ablation": Experiment("The default method with each stage removed", DATA),
    "robustness": Experiment("The default method on transformed images and hard cases", DATA),
    "tune": Experiment("The default method's sensitivity to its constants", DATA, is_long=True),
    "interactive": Experiment("An update after a stroke, beside a first call", is_long=True),
    "large_images": Experiment("Images larger than memory", FULL, is_long=True),
    "speed": Experiment("Every function and method beside its fastest peer", FULL, is_long=True),
}
SECTIONS = {
    "The papers' experiments": PAPER_EXPERIMENTS,
    "The package's benchmarks": PRODUCT_EXPERIMENTS,
}
EXPERIMENTS = PAPER_EXPERIMENTS | PRODUCT_EXPERIMENTS


def main(argv: list[str]) -> int:
    parser = create_parser()
    args = parser.parse_intermixed_args(argv)
    if args.list:
        print_experiments()
        return 0
    names = select_experiments(parser, args)
    if args.out is None and (args.image or args.split):
        args.out = USER_FIGURES if args.image else USER_FIGURES / args.split
    output_directory = args.out or FIGURES
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out must be a directory: {error}")
    if output_directory.resolve() == FIGURES:
        args.out = None  # each experiment then writes to its own section

    ensure_packages(["reproduce", "large"], [__file__, *argv])
    failed_names, start = [], time.perf_counter()
    for number, name in enumerate(names, start=1):
        print(f"[{number}/{len(names)}] {name}: {EXPERIMENTS[name].title}", flush=True)
        if not run_module(name, build_arguments(EXPERIMENTS[name], args)):
            failed_names.append(name)
    if args.out is None and not run_module("headline", []):
        failed_names.append("headline")
    from experiments.common.provenance import record_versions  # needs the installed packages

    record_versions(
        [name for name in names if name not in failed_names], output_directory / "versions.csv"
    )
    titles = {
        heading: {name: experiment.title for name, experiment in experiments.items()}
        for heading, experiments in SECTIONS.items()
    }
    # The captions describe the committed figures, and link to the manual.
    index_path = write_index(titles, output_directory, has_captions=args.out is None)
    print(f"Took {time.perf_counter() - start:.0f} s. The results are listed in {index_path}")
    if failed_names:
        print(f"Failed: {', '.join(failed_names)}", file=sys.stderr)
    return 1 if failed_names else 0


def print_experiments() -> None:
    """Print each section's experiments, with their titles."""
    for heading, experiments in SECTIONS.items():
        print(f"{heading}:")
        for name, experiment in experiments.items():
            note = " (runs only when named)" if experiment.is_long else ""
            print(f"  {name:18}{experiment.title}{note}")


def create_parser() -> argparse.ArgumentParser:
    """Create the command line's parser."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="the experiments to run")
    add("--list", action="store_true", help="list the experiments")
    add("--out", type=Path, help="output directory (default: figures/)")
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument(
        "--image",
        type=Path,
        action="append",
        help="make the photograph figures from this file, in build/figures/; repeatable",
    )
    inputs.add_argument(
        "--data", type=Path, help="make the accuracy tables from the data sets in this directory"
    )
    add(
        "--split",
        choices=("tuned", "held-out", "all"),
        help="with --data: the images to use (default: tuned); writes to build/figures/SPLIT/",
    )
    add("--method", dest="methods", action="append", help="redo only this method's rows")
    return parser


def select_experiments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[str]:
    """Return the named experiments, or all short ones that accept `--image` or `--data`."""
    for path in args.image or []:
        if not path.exists():
            parser.error(f"--image: {path} does not exist")
    if args.data and not args.data.is_dir():
        parser.error(f"--data: {args.data} is not a directory")
    if args.split and not args.data:
        parser.error("--split requires --data")
    required = {option for option in ("image", "data", "methods") if getattr(args, option)}
    eligible = [name for name, each in EXPERIMENTS.items() if required <= set(each.options)]
    if not eligible:
        parser.error("no experiment accepts both --image and --method")
    for name in args.names:
        if name not in eligible:
            cause = "does not accept these options" if name in EXPERIMENTS else "is no experiment"
            parser.error(f"{name!r} {cause}; choose from {', '.join(eligible)}")
    return args.names or [name for name in eligible if not EXPERIMENTS[name].is_long]


def build_arguments(experiment: Experiment, args: argparse.Namespace) -> list[str]:
    """Return the experiment's own command line."""
    values = {"out": args.out, "data": args.data, "split": args.split}
    arguments = [f"--{option}={value}" for option, value in values.items() if value]
    arguments += [f"--image={path}" for path in args.image or []]
    if args.methods:
        arguments += ["--methods", *args.methods]
    if "full" in experiment.options:
        arguments.append("--full")
    return arguments


def run_module(name: str, arguments: list[str]) -> bool:
    """Run `experiments.<name>`, and return whether it succeeded. A failure is only printed."""
    start = time.perf_counter()
    try:
        import_module(f"experiments.{name}").main(arguments)
    except SystemExit:  # a usage error, which argparse has printed
        return False
    except Exception:
        traceback.print_exc()
        return False
    print(f"    {name} took {time.perf_counter() - start:.1f} s", flush=True)
    return True


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
