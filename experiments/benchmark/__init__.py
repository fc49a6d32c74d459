"""Score every method without markers, on data sets with ground truth.

Writes benchmark.csv (a row per image, method and mode), benchmark_means.csv and benchmark.md. Rows
of other sets and methods are kept. Without --data, it writes benchmark_generated.*.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

import qtexture as qt
from experiments.benchmark.tables import update_tables
from experiments.common.dataset_options import (
    add_methods_option,
    create_dataset_parser,
    get_result_path,
    select_datasets,
)
from experiments.common.paper import TUNED_OPTIONS
from experiments.common.protocols import MODES, Segmenter, evaluate_unsupervised, score_labels
from experiments.common.provenance import get_method_parameters
from experiments.datasets.groups import NINE_DATASETS, REAL_DATASETS
from experiments.datasets.loading import Case, Sample, find_label_maps
from experiments.reference import scikit
from qtexture.io.reading import read_labels
from qtexture.methods import DEFAULT_METHOD, METHODS

# The authors of PCA-MS gave it the number of classes on Outex only.
PCA_MS_MODES = {"prague": "unknown", "outex": "given"}
# Their classes are too thin or too rare to find without markers, so only --sets selects them.
SKIPPED_DATASETS = set(REAL_DATASETS) - set(NINE_DATASETS)

type Row = dict[str, Any]


class Entry(NamedTuple):
    """A method of the benchmark, and the inputs that it supports."""

    segment: Segmenter
    modes: tuple[str, ...] = MODES
    supports_any_bands: bool = False
    finds_classes: bool = True  # if not, it is scored only against annotators' regions
    options: str = ""  # the parameters of one of the papers' methods


class LabelMaps(NamedTuple):
    """Another program's results for one data set."""

    program: str
    dataset_name: str
    mode: str
    directory: str | Path


def create_entry(name: str, **options: Any) -> Entry:
    """Return the entry of qtexture's method `name`, with `options` as keywords of `qt.segment`."""
    method = METHODS[name]
    parameters = {} if name == DEFAULT_METHOD else get_method_parameters(name, options)
    keywords = [key for key in parameters if key not in ("method", "n_classes", "seed")]
    return Entry(
        partial(qt.segment, method=name, **options),
        MODES if method.estimates_class_count else ("given",),
        method.supports_models,
        options=" ".join(f"{key}={parameters[key]}" for key in keywords),
    )


ENTRIES = {name: create_entry(name) for name in METHODS} | {
    "shi-funt-tuned": create_entry("shi-funt", **TUNED_OPTIONS),
    "scikit-image": Entry(scikit.segment_by_texture, ("given",)),
    "colour-kmeans": Entry(scikit.segment_by_colour, ("given",), supports_any_bands=True),
    "felzenszwalb": Entry(scikit.segment_by_graph, ("unknown",), finds_classes=False),
}


def main(argv: list[str] | None = None) -> None:
    parser = create_dataset_parser(__doc__, count=12, size=256)
    add_methods_option(parser, list(ENTRIES))
    parser.add_argument(
        "--labels",
        nargs=4,
        action="append",
        default=[],
        metavar=("PROGRAM", "SET", "MODE", "DIRECTORY"),
        help="score another program's label maps; MODE is given or unknown",
    )
    args = parser.parse_args(argv)
    datasets = select_datasets(parser, args)
    if not args.sets:
        datasets = {name: cases for name, cases in datasets.items() if name not in SKIPPED_DATASETS}
    rows: list[Row] = []
    try:
        # Label maps are scored first, so that a missing file stops the run early.
        for label_maps in _list_label_maps(args, datasets):
            rows += _score_label_maps(label_maps, datasets[label_maps.dataset_name])
        for name, cases in datasets.items():
            for case in tqdm(cases, desc=name, disable=None):
                rows += _score_case(name, case, args.methods, args.seed)
    except ValueError as error:
        parser.error(str(error))
    if not rows:
        parser.error(f"none of --methods {' '.join(args.methods)} supports these data sets")
    update_tables(pd.DataFrame(rows), get_result_path(args, "benchmark", ".csv"))
    print(f"Wrote {get_result_path(args, 'benchmark', '.md')}")


def _get_modes(entry: Entry, sample: Sample) -> list[str]:
    if sample.image.shape[-1] != 3 and not entry.supports_any_bands:
        return []
    if len(sample.truths) > 1:  # annotators disagree on the number of regions
        return [mode for mode in entry.modes if mode == "unknown"]
    return list(entry.modes) if entry.finds_classes else []


def _score_case(dataset_name: str, case: Case, methods: list[str], seed: int) -> Iterator[Row]:
    try:
        sample = case.load()
        for method in methods:
            segment = partial(ENTRIES[method].segment, random_state=seed)
            settings = {"seed": seed, "options": ENTRIES[method].options}
            for mode in _get_modes(ENTRIES[method], sample):
                scores = evaluate_unsupervised(segment, sample, mode)
                yield _create_row(dataset_name, case, method, mode) | settings | scores
    except ValueError as error:
        raise ValueError(f"image {case.name} of {dataset_name}: {error}") from error


def _score_label_maps(label_maps: LabelMaps, cases: list[Case]) -> Iterator[Row]:
    program, dataset_name, mode, directory = label_maps
    for case, path in zip(cases, find_label_maps(Path(directory), cases), strict=True):
        try:
            scores = score_labels(read_labels(path), case.load())
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        yield _create_row(dataset_name, case, program, mode) | scores


def _create_row(dataset_name: str, case: Case, method: str, mode: str) -> Row:
    return {"set": dataset_name, **case.get_columns(), "method": method, "classes": mode}


def _list_label_maps(args: argparse.Namespace, datasets: dict[str, list[Case]]) -> list[LabelMaps]:
    entries = [LabelMaps(*values) for values in args.labels]
    for program, dataset_name, mode, _ in entries:
        if mode not in MODES:
            raise ValueError(f"--labels: MODE must be given or unknown, not {mode!r}")
        if program in ENTRIES:
            raise ValueError(f"--labels: PROGRAM {program!r} is the name of a built-in method")
        if dataset_name not in datasets:
            raise ValueError(f"--labels: SET {dataset_name!r} is not one of {', '.join(datasets)}")
    for name, mode in PCA_MS_MODES.items():
        if name in datasets and (directory := args.data / f"{name}_pcams").is_dir():
            entries.append(LabelMaps("PCA-MS", name, mode, directory))
    return entries
