"""`qtexture segment`: plan the files, label each image, and report those that fail."""

import argparse
import logging
import os
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._core.legend import Legend, list_classes
from .._core.validation import check_options
from ..io.overwriting import OutputKind, is_result
from ..io.reading import split_variable
from ..io.writing import write_table
from ..methods import METHODS
from ..model import load
from ..tiling.cluster import connect_cluster
from .batch import run_jobs
from .classes import create_legend, load_markers
from .inputs import Input, find_inputs
from .job import Job, JobResult
from .messages import print_message, show_progress
from .outputs import OUTPUT_ARGUMENTS, OutputPaths, plan_outputs, prepare_outputs
from .parser import MAX_REPORT_IMAGES
from .training import fit_model, select_training_pages

if TYPE_CHECKING:
    from pandas import DataFrame

_TABLE_KINDS: tuple[OutputKind, ...] = ("table", "objects")
_SHARED_OUTPUTS: tuple[OutputKind, ...] = (*_TABLE_KINDS, "report")  # of all the images


def run_command(args: argparse.Namespace) -> int:
    """Label the images. Return 1 if any failed."""
    if args.option:  # fails once, rather than for each image
        check_options(METHODS[args.method].load_module().segment, args.method, dict(args.option))
    args.images = [Path(name) for name in args.images]
    if args.scheduler:
        _make_paths_absolute(args)
    if len(args.images) == 1:  # a wrong name fails before an output directory is created
        split_variable(args.images[0])[0].stat()
    inputs = find_inputs(args.images, args)
    outputs = dict(zip(inputs, plan_outputs(inputs, args), strict=True))
    shared = [(kind, Path(getattr(args, kind))) for kind in _SHARED_OUTPUTS if getattr(args, kind)]
    prepare_outputs(
        [*shared, *(item for paths in outputs.values() for item in paths.items())],
        [args.model, *(path for each in inputs for path in each.paths)],
        args.force,
    )

    results: dict[int, JobResult] = {}
    with connect_cluster(args.scheduler) if args.scheduler else nullcontext() as cluster:
        jobs, training_sections = _create_jobs(outputs, args)
        with show_progress(len(jobs), "image") as advance:
            for index, result in run_jobs(jobs, cluster):
                for note in result.notes:
                    print_message(note)
                for conversion in result.conversions if cluster else ():  # logged on a worker
                    logging.getLogger("qtexture").warning(conversion)
                if result.error is None:
                    results[index] = result
                else:
                    print_message(f"error: {result.error}")
                advance(1)
    if results:
        finished = [(jobs[index], results[index]) for index in sorted(results)]
        _write_shared_outputs(finished, training_sections, args)

    failed_count = len(inputs) - len(results)
    if len(inputs) > 1:
        failures = f"; {failed_count} failed" if failed_count else ""
        print_message(f"labelled {len(results)} of {len(inputs)} images{failures}")
        has_shared_classes = args.model or args.same_classes or args.markers
        if (args.table or args.class_names) and not has_shared_classes:
            print_message("each image has its own class numbers; --same-classes makes them agree")
    return int(failed_count > 0)


def _make_paths_absolute(args: argparse.Namespace) -> None:
    """Make the paths in `args` absolute, since a cluster's workers are in other directories."""
    args.images = [path.absolute() for path in args.images]
    for name in "mask", "markers", *(argument for argument, _ in OUTPUT_ARGUMENTS.values()):
        if (text := getattr(args, name)) is not None:
            setattr(args, name, os.path.join(os.getcwd(), text))  # keeps a final slash


def _create_jobs(
    outputs: dict[Input, OutputPaths], args: argparse.Namespace
) -> tuple[list[Job], list[Any]]:
    """Return a job for each input that has not failed, and the report's sections on training."""
    inputs, model, sections = list(outputs), None, []
    if args.model:
        model = load(args.model)
    elif args.same_classes:
        training, inputs = select_training_pages(inputs, args)
        model, validation = fit_model(training, args, validate=bool(args.report))
        if args.report and args.markers:
            from .reporting import create_training_sections

            sections = create_training_sections(model, validation, training, args)
    if model is None:
        markers, legend = load_markers(inputs, args)
        classes = list_classes(layer for by_page in markers.values() for layer in by_page.values())
        classes = classes or list(range(1, (args.classes or 0) + 1))
    else:
        markers, classes = {each: {} for each in inputs}, model.classes_.tolist()
        legend = create_legend(args, classes, model.class_names, model.class_colors)
    if args.connected:  # the labels are components, not classes
        classes, legend = [], Legend()
    if args.ignore_class:
        from ..measure import find_ignored_classes

        ignored = find_ignored_classes(args.ignore_class, legend.names)  # a wrong name fails once
        if classes and (unknown := ignored.difference(classes, legend.names)):
            raise ValueError(f"--ignore-class {min(unknown)} is not one of {classes}")

    jobs: list[Job] = []
    for each, layers in markers.items():
        if args.markers and model is None and not layers:
            print_message(
                f"error: {each.image}: {args.markers} has no markers for it; try --same-classes"
            )
        else:
            is_in_report = bool(args.report) and len(jobs) < MAX_REPORT_IMAGES
            jobs.append(
                Job(each, outputs[each], args, classes, legend, layers, model, is_in_report)
            )
    return jobs, sections


def _write_shared_outputs(
    finished: list[tuple[Job, JobResult]], training_sections: list[Any], args: argparse.Namespace
) -> None:
    tables: dict[str, DataFrame] = {}
    for kind in _TABLE_KINDS:
        if parts := [part for _, result in finished for part in getattr(result, kind)]:
            tables[kind] = _join_tables(parts)
        if path := getattr(args, kind):
            table = tables[kind]
            if args.page and "page" in table and is_result(path, kind):
                table = _keep_other_pages(path, table, args.page)
            write_table(path, table, args.force)
    if args.report:
        from .reporting import create_result_sections, save_report

        sections = create_result_sections(finished, tables["table"], tables.get("objects"))
        save_report(sections + training_sections, args)


def _join_tables(parts: list[DataFrame]) -> DataFrame:
    """Concatenate `parts`. If any has pages, a single image is page 1."""
    import pandas as pd

    table = pd.concat(parts, ignore_index=True)
    if "page" in table:
        table.insert(1, "page", table.pop("page").fillna(1).astype(int))
    return table


def _keep_other_pages(path: str, table: DataFrame, page: int) -> DataFrame:
    """Add the rows that the earlier table at `path` has for the same files' other pages."""
    import pandas as pd

    text_types = dict.fromkeys(["file", "name"], str)
    earlier = pd.read_csv(path, dtype=text_types, keep_default_na=False, na_values=[""])
    if "page" not in earlier:
        return table
    # `write_table` puts an apostrophe before a name that looks like a formula.
    is_same_file = earlier["file"].str.removeprefix("'").isin(table["file"].str.removeprefix("'"))
    kept = earlier[is_same_file & (earlier["page"] != page)]
    return _join_tables([kept, table]).sort_values("page", kind="stable") if len(kept) else table
