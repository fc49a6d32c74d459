"""`qtexture fit`: learn the classes of some images, and save them as a model."""

import argparse
from pathlib import Path

from ..io.overwriting import OutputKind
from ..validation import ACCURACY_CAVEAT
from .inputs import find_inputs
from .messages import print_message
from .outputs import prepare_outputs
from .training import NO_ACCURACY_ADVICE, fit_model, get_page_names, select_training_pages


def run_command(args: argparse.Namespace) -> int:
    """Fit, validate and save the model. Return 1 if an image had to be skipped."""
    inputs = find_inputs([Path(name) for name in args.images], args)
    outputs: list[tuple[OutputKind, Path]] = [("model", Path(args.output))]
    if args.report:
        outputs.append(("report", Path(args.report)))
    prepare_outputs(outputs, [path for each in inputs for path in each.paths], args.force)
    training, usable = select_training_pages(inputs, args)
    model, validation = fit_model(training, args, validate=True)
    model.save(args.output, force=args.force)
    print_message(
        f"learned {model.n_classes} classes from {len(training.pages)} of {len(inputs)} images"
    )
    if validation is not None:
        print(validation.format_summary(get_page_names(training)))
        print_message(ACCURACY_CAVEAT)
    elif args.markers:
        print_message(NO_ACCURACY_ADVICE)
    if args.report:
        from .reporting import create_training_sections, save_report

        save_report(create_training_sections(model, validation, training, args), args)
    return int(len(usable) < len(inputs))
