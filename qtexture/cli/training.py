"""Choose the images and pages that a model learns from, and fit it."""

import argparse
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from .._core.preprocessing import MIN_SIDE
from .._core.validation import check_min_size
from ..inputs import ImageInput, select_training_planes
from ..io.raster import Raster
from ..methods.multiscale.pipeline import FitResult
from ..model import fit_images, validate_options
from .classes import get_method_options
from .inputs import Input, describe_page, is_large, skip_on_error
from .messages import print_message, show_progress

NO_ACCURACY_ADVICE = "no accuracy estimate: mark a second image, or two strokes of each class"


class TrainingPage(NamedTuple):
    """A page that a model learns from."""

    input: Input
    number: int
    name: str
    markers: Any  # sparse, or None


def list_training_pages(source: Input, raster: Raster) -> list[TrainingPage]:
    """Return the marked pages, or without markers the sample of pages that `qt.fit` takes."""
    return [
        TrainingPage(source, page, describe_page(raster, page), source.markers.get(page))
        for page in source.markers or select_training_planes(source.get_pages(raster))
    ]


def open_pages(pages: list[TrainingPage]) -> Iterator[Raster]:
    """Yield the raster of each page, with one file open at a time."""
    for source, group in groupby(pages, lambda page: page.input):
        raster = source.open()
        yield from (raster.select_page(page.number) for page in group)


def fit_pages(pages: list[TrainingPage], args: argparse.Namespace, **overrides: Any) -> FitResult:
    """Fit to `pages`, with the command's options unless `overrides` has others."""
    rasters = show_progress(open_pages(pages), len(pages), "learning")
    markers = [page.markers for page in pages] if args.markers else None
    options = validate_options(**get_method_options(args) | overrides)
    return fit_images(ImageInput(rasters, markers=markers), options)


def select_training_pages(
    inputs: list[Input], args: argparse.Namespace
) -> tuple[list[TrainingPage], list[Input]]:
    """Return the pages to learn from, and the inputs that have not failed. Report the others.

    Each training image is read once beforehand, because `fit` cannot skip one that fails.
    """
    candidates = [each for each in inputs if each.markers or not args.markers]
    pages, band_counts = {}, {}
    for each in show_progress(candidates, len(candidates), "checking"):
        with skip_on_error(each, len(inputs), args):
            raster = each.open()
            check_min_size(raster.shape, MIN_SIDE)
            if len(inputs) > 1 and not is_large(raster, args):
                raster.read()
            pages[each] = list_training_pages(each, raster)
            # A model treats grey as RGB.
            band_counts[each] = 3 if raster.channel_count == 1 else raster.channel_count
    if not pages:
        raise ValueError("no image could be read")
    expected_count = Counter(band_counts.values()).most_common(1)[0][0]
    for each, count in band_counts.items():
        if count != expected_count:
            reason = f"does not have the {expected_count} bands of the other images"
            print_message(f"error: {each.image} {reason}")
            del pages[each]
    failed = set(candidates) - set(pages)
    usable = [each for each in inputs if each not in failed]
    return [page for group in pages.values() for page in group], usable
