"""The parameters and library versions that are recorded with each result."""

import argparse
import inspect
import platform
from collections.abc import Iterable, Mapping
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import pandas as pd

import qtexture as qt
from experiments.common.reports import save_csv

LIBRARIES = (
    *("numpy", "scipy", "numba", "llvmlite", "scikit-image", "scikit-learn", "lightgbm"),
    *("opencv-python-headless", "pandas", "matplotlib", "pillow"),
)


def get_method_parameters(method: str, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return every parameter of one of the papers' methods: its defaults, updated by `options`.

    `options` are keywords of `qtexture.segment`. Its `random_state` is returned as "seed".
    """
    segment = import_module(f"qtexture.methods.{method.replace('-', '_')}").segment
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(segment).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    parameters = {"method": method, "n_classes": None, **defaults, **(options or {})}
    parameters["seed"] = parameters.pop("random_state", 0)
    return parameters


def get_option_values(args: argparse.Namespace) -> dict[str, Any]:
    """Return the parsed options that are numbers, switches or names; not paths or lists."""
    return {
        name: value for name, value in vars(args).items() if isinstance(value, float | int | str)
    }


def record_versions(experiments: Iterable[str], path: Path) -> None:
    """Update the row of each of `experiments` in the table of library versions at `path`."""
    versions = {"qtexture": qt.__version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in LIBRARIES}
    table = pd.DataFrame({"experiment": list(experiments), **versions})
    if path.exists():
        table = pd.concat([pd.read_csv(path, dtype=str), table])
    save_csv(table.drop_duplicates("experiment", keep="last").sort_values("experiment"), path)
