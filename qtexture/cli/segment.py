"""`qtexture segment`: plan the files, label each image, and report those that fail."""

import argparse
import logging
import os
from contextlib import nullcontext
from pathlib import Path

from .._core.legend import Legend, list_classes
from .._core.validation import check_options
from ..io.overwriting import OutputKind
from ..io.reading import split_variable
from ..model import create_model, load
from ..segmentation import load_method_function
from ..tiling.cluster import connect_cluster
from .batch import run_jobs
from .classes import apply_class_names, load_markers
from .inputs import Input, find_inputs
from .job import Job, JobResult
from .messages import print_message, show_progress
from .outputs import OUTPUT_ARGUMENTS, OutputPaths, plan_outputs, prepare_outputs
from .parser import MAX_REPORT_IMAGES
from .training import fit_pages, select_training_pages

_TABLE_KINDS: tuple[OutputKind, ...] = ("table", "objects")


def run_command(args: argparse.Namespace) -> int:
    """Label the images. Return 1 if any failed."""
    # These errors arise once, and before an output directory is created.
    check_options(load_method_function(args.method), args.method, dict(args.option))
    args.images = [Path(name) for name in args.images]
    if len(args.images) == 1:
        split_variable(args.images[0])[0].stat()
    if args.scheduler:
        _make_paths_absolute(args)
    inputs = find_inputs(args.images, args)
    outputs = plan_outputs(inputs, args)
    paths = [(kind, getattr(args, kind)) for kind in (*_TABLE_KINDS, "report")]
    paths += [item for image_outputs in outputs.values() for item in image_outputs.items()]
    prepare_outputs(paths, inputs, args)

    results: dict[int, JobResult] = {}
    with connect_cluster(args.scheduler) if args.scheduler else nullcontext() as cluster:
        jobs, training_html = _create_jobs(inputs, outputs, args)
        for index, result in show_progress(run_jobs(jobs, cluster), len(jobs), "images"):
            for note in result.notes:
                logging.getLogger("qtexture").warning(note)  # which prints a repeated one once
            if result.error is None:
                results[index] = result
            else:
                print_message(f"error: {result.error}")
    if results and (args.table or args.objects or args.report):
        finished = [(jobs[index], results[index]) for index in sorted(results)]
        _write_shared_outputs(finished, training_html, args)

    failed_count = len(inputs) - len(results)
    if len(inputs) > 1:
        failures = f"; {failed_count} failed" if failed_count else ""
        print_message(f"labelled {len(results)} of {len(inputs)} images{failures}")
        has_shared_classes = args.model or args.same_classes or args.markers
        if len(results) > 1 and (args.table or args.class_names) and not has_shared_classes:
            print_message("each image has its own class numbers; --same-classes makes them agree")
    return int(failed_count > 0)


def _make_paths_absolute(args: argparse.Namespace) -> None:
    """Make the paths in `args` absolute, since a cluster's workers are in other directories."""
    args.images = [path.absolute() for path in args.images]
    for name in "mask", "markers", *OUTPUT_ARGUMENTS.values():
        if (text := getattr(args, name)) is not None:
            setattr(args, name, os.path.join(os.getcwd(), text))  # keeps a final slash


def _create_jobs(
    inputs: list[Input], outputs: dict[Path, OutputPaths], args: argparse.Namespace
) -> tuple[list[Job], str]:
    """Return a job for each input that has not failed, and the report's sections on training."""
    model, training_html = None, ""
    if args.model:
        model = load(args.model)
    else:
        inputs, legend = load_markers(inputs, args)
    if args.same_classes:
        pages, inputs = select_training_pages(inputs, args)
        result = fit_pages(pages, args)
        model = create_model(result, legend.names, legend.colors)
        if args.report and args.markers:
            from ..validation import validate_fit
            from .reporting import format_training_sections

            validation = validate_fit(result, model.class_names)
            training_html = format_training_sections(model, validation, pages, args)

    if model is not None:
        classes = model.classes_.tolist()
        legend = apply_class_names(args, classes, Legend(model.class_names, model.class_colors))
    elif args.markers:
        for each in inputs:
            if not each.markers:
                reason = f"{args.markers} has no markers for it; try --same-classes"
                print_message(f"error: {each.image}: {reason}")
        inputs = [each for each in inputs if each.markers]
        classes = list_classes(layer for each in inputs for layer in each.markers.values())
    else:
        classes = list(range(1, (args.classes or 0) + 1))
    if args.connected:  # the labels are components, not classes
        classes, legend = [], Legend()
    if args.ignore_class:
        from ..measure import find_ignored_classes

        ignored = find_ignored_classes(args.ignore_class, legend.names)  # a wrong name fails once
        if classes and (unknown := ignored.difference(classes, legend.names)):
            raise ValueError(f"--ignore-class {min(unknown)} is not one of {classes}")

    report_count = MAX_REPORT_IMAGES if args.report else 0
    jobs = [
        Job(each, outputs[each.image], args, classes, legend, model, index < report_count)
        for index, each in enumerate(inputs)
    ]
    return jobs, training_html


def _write_shared_outputs(
    finished: list[tuple[Job, JobResult]], training_html: str, args: argparse.Namespace
) -> None:
    from .tables import join_tables, save_table

    tables = {}
    for kind in _TABLE_KINDS:
        if parts := [part for _, result in finished for part in getattr(result, kind)]:
            tables[kind] = join_tables(parts)
        if getattr(args, kind):
            save_table(kind, tables[kind], args)
    if args.report:
        from .reporting import format_result_sections, save_report

        html = format_result_sections(finished, tables["table"], tables.get("objects"))
        save_report(html + training_html, args)
