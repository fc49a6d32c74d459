"""`qtexture fit`: learn the classes of some images, and save them as a model."""

import argparse
from pathlib import Path

from ..model import create_model
from ..validation import ACCURACY_CAVEAT, validate_fit
from .classes import load_markers
from .inputs import find_inputs
from .messages import print_message
from .outputs import prepare_outputs
from .training import NO_ACCURACY_ADVICE, fit_pages, select_training_pages


def run_command(args: argparse.Namespace) -> int:
    """Fit, validate and save the model. Return 1 if an image had to be skipped."""
    inputs = find_inputs([Path(name) for name in args.images], args)
    prepare_outputs([("model", args.output), ("report", args.report)], inputs, args)
    usable, legend = load_markers(inputs, args)
    pages, usable = select_training_pages(usable, args)
    result = fit_pages(pages, args)
    model = create_model(result, legend.names, legend.colors)
    model.save(args.output, force=args.force)
    image_count = len({page.input for page in pages})
    print_message(f"learned {model.n_classes} classes from {image_count} of {len(inputs)} images")
    validation = validate_fit(result, model.class_names)
    if validation is not None:
        print(validation.format_summary([page.name for page in pages]))
        print_message(ACCURACY_CAVEAT)
    elif args.markers:
        print_message(NO_ACCURACY_ADVICE)
    if args.report:
        from .reporting import format_training_sections, save_report

        save_report(format_training_sections(model, validation, pages, args), args)
    return int(len(usable) < len(inputs))
