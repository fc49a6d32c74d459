"""`qtexture segment`: plan the files, label each image, and report those that fail."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from .._core.validation import check_options
from ..io.overwriting import OutputKind
from ..io.writing import write_table
from ..methods import METHODS
from ..tiling.cluster import connect_cluster
from .batch import run_jobs
from .classes import Legend, create_legend, load_markers
from .inputs import Input, find_inputs
from .job import Job, JobResult
from .messages import print_message, show_progress
from .outputs import OUTPUT_ARGUMENTS, OutputPaths, plan_outputs, prepare_outputs


def run_command(args: argparse.Namespace) -> int:
    """Label the images. Return 1 if any failed."""
    if args.option:  # fails once, rather than for each image
        check_options(METHODS[args.method].load_module().segment, args.method, dict(args.option))
    args.images = [Path(name) for name in args.images]
    if args.scheduler:
        _make_paths_absolute(args)
    if len(args.images) == 1:
        args.images[0].stat()
    inputs = find_inputs(args.images, args)
    outputs = dict(zip(inputs, plan_outputs(inputs, args), strict=True))
    table: list[tuple[OutputKind, Path]] = [("table", Path(args.table))] if args.table else []
    prepare_outputs(
        [*table, *(item for paths in outputs.values() for item in paths.items())],
        [*([Path(args.model)] if args.model else []), *(p for each in inputs for p in each.paths)],
    )

    results: dict[int, JobResult] = {}
    with connect_cluster(args.scheduler) if args.scheduler else nullcontext() as cluster:
        jobs = _create_jobs(outputs, args)
        with show_progress(len(jobs), "image") as advance:
            for index, result in run_jobs(jobs, cluster):
                for note in result.notes:
                    print_message(note)
                if result.error is None:
                    results[index] = result
                else:
                    print_message(f"error: {result.error}")
                advance(1)

    if args.table and results:
        import pandas as pd

        write_table(args.table, pd.concat([results[index].table for index in sorted(results)]))
    failed_count = len(inputs) - len(results)
    if len(inputs) > 1:
        failures = f"; {failed_count} failed" if failed_count else ""
        print_message(f"labelled {len(results)} of {len(inputs)} images{failures}")
        if (args.table or args.class_names) and not (
            args.model or args.same_classes or args.markers
        ):
            print_message("each image has its own class numbers; --same-classes makes them agree")
    return int(failed_count > 0)


def _make_paths_absolute(args: argparse.Namespace) -> None:
    """A cluster's workers have other working directories."""
    args.images = [path.absolute() for path in args.images]
    for name in "mask", "markers", *(argument for argument, _ in OUTPUT_ARGUMENTS.values()):
        if (text := getattr(args, name)) is not None:
            setattr(args, name, str(Path(text).absolute()) + "/" * text.endswith("/"))


def _create_jobs(outputs: dict[Input, OutputPaths], args: argparse.Namespace) -> list[Job]:
    """Return a job for each input, except those whose errors are reported here."""
    inputs, model = list(outputs), None
    if args.model:
        from ..model import load

        model = load(args.model)
    elif args.same_classes:
        from .fit import fit_model

        model, inputs = fit_model(inputs, args)
    if model is None:
        markers, legend = load_markers(inputs, args)
    else:
        markers = dict.fromkeys(inputs)
        legend = create_legend(args, model.classes_, model.class_names, model.class_colors)
    if args.connected:  # the labels are components, not classes
        legend = Legend()
    jobs = []
    for each, layer in markers.items():
        if args.markers and model is None and layer is None:
            print_message(
                f"error: {each.image}: {args.markers} has no markers for it; try --same-classes"
            )
        else:
            jobs.append(Job(each, outputs[each], args, legend, layer, model))
    return jobs
