"""The options of the experiments that take `--data`, and the names of their result files."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from experiments.common.options import create_parser, parse_positive_integer
from experiments.datasets.loading import SPLITS, Case, find_datasets, generate_cases


def create_dataset_parser(
    description: str | None, section: str = "accuracy", count: int = 3, size: int = 512
) -> argparse.ArgumentParser:
    """Create a parser that selects data sets; without `--data`, `count` images of `size`²."""
    parser = create_parser(description, section)
    add, integer = parser.add_argument, parse_positive_integer
    add("--data", type=Path, help="a data set's directory, or a directory of such directories")
    add("--sets", nargs="+", help="run only these data sets")
    add("--split", choices=SPLITS, default="tuned", help="of the public sets (default: tuned)")
    add("--limit", type=integer, help="images per set; the results go to *_trial files")
    add("--count", type=integer, default=count, help="generated images (default: %(default)s)")
    add("--size", type=integer, default=size, help="their side (default: %(default)s)")
    add("--seed", type=int, default=0, help="of the images and methods (default: %(default)s)")
    return parser


def add_methods_option(parser: argparse.ArgumentParser, methods: Sequence[str]) -> None:
    """Add `--methods`, which selects the rows to compute again."""
    help_text = "run only these; the other methods' rows are kept"
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods, help=help_text)


def select_datasets(
    parser: argparse.ArgumentParser,
    args: argparse.Namespace,
    preferred: Sequence[str] = (),
    generate: Callable[[int, int, int], list[Case]] = generate_cases,
) -> dict[str, list[Case]]:
    """Return the sets named by `--sets`; else those of `preferred` that exist; else all.

    Without `--data`, the only set is `generate(count, size, seed)`.
    """
    try:
        if args.data:
            datasets = find_datasets(args.data, args.split)
        else:
            datasets = {"generated": generate(args.count, args.size, args.seed)}
    except ValueError as error:
        parser.error(str(error))
    names = args.sets or [name for name in preferred if name in datasets] or list(datasets)
    for name in names:
        if name not in datasets:
            parser.error(f"no data set is named {name!r}; choose from {', '.join(datasets)}")
    return {name: datasets[name][: args.limit] for name in names}


def get_result_path(args: argparse.Namespace, name: str, suffix: str) -> Path:
    """Return a result file's path. Only a full run on the tuned split uses the published name."""
    if not args.data:
        name += "_generated"
    elif args.split != "tuned":
        name += "_" + args.split.replace("-", "_")
    return Path(args.out) / f"{name}{'_trial' if args.limit else ''}{suffix}"


def describe_tuning(datasets: Mapping[str, Sequence[Case]]) -> str:
    """Return a sentence that says how many images of each set were tuned on."""
    counts = (
        f"{name} {sum(case.is_tuned for case in cases)} of {len(cases)}"
        for name, cases in datasets.items()
    )
    return f"Images that the default method was tuned on: {', '.join(counts)}."
