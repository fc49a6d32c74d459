"""Choose the images and pages that a model learns from, and fit it."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core.legend import Legend
from .._core.preprocessing import MIN_SIDE
from .._core.validation import check_min_size
from ..inputs import select_training_planes
from ..io.raster import ImageFileError, Raster
from ..model import Model, fit
from .classes import PageMarkers, get_class_options, load_markers, report_input_error
from .inputs import Input, describe_page, is_large
from .messages import show_progress

if TYPE_CHECKING:
    from ..validation import CrossValidation

NO_ACCURACY_ADVICE = "no accuracy estimate: mark a second image, or two strokes of each class"


class TrainingPages(NamedTuple):
    """The pages that a model learns from: the marked ones, or a sample if there are none."""

    pages: dict[Input, list[int]]
    markers: dict[Input, PageMarkers]
    legend: Legend

    def open_pages(self) -> Iterator[Raster]:
        """Yield each page, opening one file at a time."""
        with show_progress(len(self.pages), "image", desc="learning") as advance:
            for each, pages in self.pages.items():
                yield from map(each.open().select_page, pages)
                advance(1)

    def get_markers(self) -> list[Any] | None:
        """Return the sparse markers of each page, or None if there are none."""
        layers = [layer for each in self.pages for layer in self.markers[each].values()]
        return layers or None


def fit_model(
    training: TrainingPages, args: argparse.Namespace, validate: bool
) -> tuple[Model, CrossValidation | None]:
    """Fit one model on `training`, and cross-validate it if `validate` and it has markers."""
    names, colors = training.legend.names or None, training.legend.colors or None
    options: dict[str, Any] = get_fit_options(args) | {"class_names": names, "class_colors": colors}
    markers = training.get_markers()
    if not (validate and markers):
        return fit(training.open_pages(), markers=markers, **options), None
    from ..validation import fit_and_validate

    return fit_and_validate(training.open_pages(), markers, **options)


def fit_stack(raster: Raster, markers: PageMarkers, args: argparse.Namespace) -> Model:
    """Fit one model on the pages of a stack."""
    pages = _select_pages(range(1, raster.page_count + 1), markers)
    layers = list(markers.values()) or None
    return fit(map(raster.select_page, pages), markers=layers, **get_fit_options(args))


def _select_pages(pages: Sequence[int], markers: PageMarkers) -> list[int]:
    """Return the marked pages, or without markers the sample of `pages` that `qt.fit` takes."""
    return list(markers) or [pages[index] for index in select_training_planes(len(pages))]


def get_fit_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `fit` that the command's options set."""
    return get_class_options(args) | {"normalize": args.normalize}


def select_training_pages(
    inputs: list[Input], args: argparse.Namespace
) -> tuple[TrainingPages, list[Input]]:
    """Return the pages to learn from, and the inputs that have not failed. Report the others.

    Each training image is read once beforehand, because `fit` cannot skip one that fails.
    """
    markers, legend = load_markers(inputs, args)
    candidates = [each for each in markers if markers[each] or not args.markers]
    pages, band_counts = {}, {}
    with show_progress(len(candidates), "image", desc="checking") as advance:
        for each in candidates:
            try:
                raster = each.open()
                check_min_size(raster.shape, MIN_SIDE)
                if len(inputs) > 1 and not is_large(raster, args):
                    raster.read()
                pages[each] = _select_pages(each.get_pages(raster), markers[each])
                # A model treats grey as RGB.
                band_counts[each] = 3 if raster.channel_count == 1 else raster.channel_count
            except Exception as error:
                report_input_error(error, each, len(inputs), args)
            advance(1)
    if not pages:
        raise ValueError("no image could be read")
    expected_count = Counter(band_counts.values()).most_common(1)[0][0]
    for each, count in band_counts.items():
        if count != expected_count:
            reason = f"{each.image} does not have the {expected_count} bands of the other images"
            report_input_error(ImageFileError(reason), each, len(inputs), args)
            del pages[each]
    failed = set(candidates) - set(pages)
    return TrainingPages(pages, markers, legend), [each for each in markers if each not in failed]


def get_page_names(training: TrainingPages) -> list[str]:
    """Return the name of each training page."""
    return [
        describe_page(each.image, page, each.is_stack)
        for each, pages in training.pages.items()
        for page in pages
    ]
