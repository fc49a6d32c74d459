"""Command-line options that experiments share."""

import argparse
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from experiments.common.paths import FIGURES


def parse_positive_integer(text: str) -> int:
    """Convert an option's value to an integer of at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer of at least 1, got {text!r}")
    return int(text)


_INTEGER: dict[str, Any] = {"type": parse_positive_integer, "metavar": "N"}
_NUMBER: dict[str, Any] = {"type": float, "metavar": "X"}
_SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
METHOD_OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "shi-funt": {
        "resize": _SWITCH,
        "colour_weight": _NUMBER,
        "window": _INTEGER,
        "sampling": {"choices": ("overlapping", "abutting", "random")},
        "incremental": _SWITCH,
        "n_components": _INTEGER,
        "n_clusters": _INTEGER,
        "sigma": _NUMBER,
        "threshold": _NUMBER,
        "merge": {"choices": ("clusters", "regions")},
        "cleanup": _SWITCH,
    },
    "schettini-pessina": {
        "resize": _SWITCH,
        "colour_weight": _NUMBER,
        "window": _INTEGER,
        "macro_window": _INTEGER,
        "colour_basis": {"choices": ("rgb", "pca")},
    },
}


def create_parser(description: str | None, section: str) -> argparse.ArgumentParser:
    """Create a parser with `--out`, whose default is `figures/<section>`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=FIGURES / section,
        help=f"output directory (default: figures/{section}/)",
    )
    return parser


def add_method_options(
    parser: argparse.ArgumentParser,
    method: str = "shi-funt",
    prefix: str = "",
    exclude: Collection[str] = (),
) -> None:
    """Add `--<prefix><option>` for each option of `method` that is not in `exclude`."""
    group = parser.add_argument_group(f"options of {method} (default: the paper's for this figure)")
    for name, settings in METHOD_OPTIONS[method].items():
        if name not in exclude:
            flag = f"--{prefix}{name.replace('_', '-')}"
            group.add_argument(flag, dest=f"{method}:{name}", default=argparse.SUPPRESS, **settings)


def get_method_options(args: argparse.Namespace, method: str = "shi-funt") -> dict[str, Any]:
    """Return the options of `method` that the command line sets."""
    prefix = f"{method}:"
    values = vars(args).items()
    return {name.removeprefix(prefix): value for name, value in values if name.startswith(prefix)}


@contextmanager
def report_input_errors(parser: argparse.ArgumentParser) -> Iterator[None]:
    """Report an unreadable file or an invalid option as a usage error, without a traceback."""
    try:
        yield
    except (OSError, ValueError) as error:
        parser.error(str(error))
