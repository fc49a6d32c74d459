"""Find the files that a command reads: the images, and each one's mask and markers."""

import argparse
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..io.listing import get_portable_name, list_files
from ..io.masks import ANNOTATION_SUFFIXES, open_mask
from ..io.overwriting import is_result
from ..io.raster import Raster, ReadOptions
from ..io.reading import IMAGE_SUFFIXES, is_stack, is_zarr, open_stack
from ..io.units import PixelSize
from ..tiling.sources import ImageSource, load_source
from .messages import format_error, print_message
from .parser import MAX_UNTILED_PIXELS

_COMPANION_SUFFIXES = {*IMAGE_SUFFIXES, *ANNOTATION_SUFFIXES, ".npy"}
_MAX_UNTILED_SAMPLES = 8 * MAX_UNTILED_PIXELS  # pixels times bands


@dataclass(frozen=True, eq=False)
class Input:
    """One image or stack, and the files that belong to it."""

    image: Path
    mask: Path | None
    marker_path: Path | None
    options: ReadOptions
    pixel_size: PixelSize | None
    markers: dict[int, Any] = field(default_factory=dict)  # by marked page; see `load_markers`

    def is_stack(self) -> bool:
        """Return whether the file has several pages, without decoding it."""
        with suppress(ValueError, OSError, ImportError):  # reported when the image is labelled
            return is_stack(self.image, self.options)
        return False

    def open(self) -> Raster:
        """Open the first page to label, with its mask and with `--pixel-size` applied."""
        if self.mask is not None and is_directory(self.mask):
            raise ValueError(f"{self.mask} has no mask named like it")
        raster = open_stack(self.image, self.options).calibrate(self.pixel_size)
        return raster if self.mask is None else replace(raster, mask=open_mask(self.mask, raster))

    def get_pages(self, raster: Raster) -> Sequence[int]:
        """Return the numbers of the pages to label: `--page`, or all."""
        return [raster.page] if self.options.page else range(1, raster.page_count + 1)


@contextmanager
def skip_on_error(source: Input, input_count: int, args: argparse.Namespace) -> Iterator[None]:
    """Print and suppress the error of one input of a batch; raise it if it is the only input."""
    try:
        yield
    except Exception as error:
        if args.debug or input_count == 1:
            raise
        print_message(f"error: {format_error(error, source.image)}")


def describe_page(raster: Raster, page: int) -> str:
    """Return the file's name for a message, with `page` if it is a stack."""
    return f"{raster.name} (page {page})" if raster.page_count > 1 else raster.name


def is_directory(path: Path) -> bool:
    """Return whether `path` is a directory other than a Zarr store."""
    return path.is_dir() and not is_zarr(path)


def is_large(raster: Raster, args: argparse.Namespace) -> bool:
    """Return whether the image is read a tile at a time, and never held in memory."""
    pixel_count = raster.shape[0] * raster.shape[1]
    exceeds_limit = (
        pixel_count > MAX_UNTILED_PIXELS or pixel_count * len(raster.bands) > _MAX_UNTILED_SAMPLES
    )
    return args.tile_size is not None or (exceeds_limit and not args.whole)


def load_unless_large(raster: Raster, args: argparse.Namespace) -> ImageSource:
    """Return `raster` if it is large, and otherwise its pixels, which are then decoded once."""
    return raster if is_large(raster, args) else load_source(raster)


def find_inputs(paths: list[Path], args: argparse.Namespace) -> list[Input]:
    """Return the images among files and directories, in order and without duplicates."""
    images = []
    for path in paths:
        images += _list_images(path) if is_directory(path) else [path]
    if len(paths) > 1 or is_directory(paths[0]):
        # A second run must not segment what the first one wrote.
        results = {image for image in images if is_result(image)}
        if results:
            print_message(f"skipping {len(results)} earlier results, such as {min(results)}")
        images = [image for image in images if image not in results]
    images = list({image.resolve(): image for image in images}.values())

    masks = _find_companions(images, args.mask, "mask")
    markers = _find_companions(images, args.markers, "markers")
    companions = {path.resolve() for path in (*masks, *markers) if path is not None}
    options = ReadOptions(args.page, args.bands, args.channel_axis, args.alpha)
    if args.mask:  # an image that lacks its mask gets the directory, and fails when it is opened
        masks = [mask or Path(args.mask) for mask in masks]
    inputs = [
        Input(image, mask, marker_path, options, args.pixel_size)
        for image, mask, marker_path in zip(images, masks, markers, strict=True)
        if len(images) == 1 or image.resolve() not in companions
    ]
    if not inputs:
        raise ValueError(f"found no images in {', '.join(map(str, paths))}")
    if args.markers and not any(markers):
        raise ValueError(f"{args.markers} has no markers named like any of the images")
    if args.markers and is_directory(Path(args.markers)):
        # Images of one name, such as day1/a.png and day2/a.png, cannot both have its markers.
        first_images: dict[Path | None, Path] = {}
        for each in inputs:
            first = first_images.setdefault(each.marker_path, each.image)
            if each.marker_path is not None and first != each.image:
                raise ValueError(
                    f"{each.marker_path} could be the markers of {first} or of {each.image}: "
                    "rename one of the images"
                )
    return inputs


def _list_images(directory: Path) -> list[Path]:
    images = list_files(directory, IMAGE_SUFFIXES)
    if others := sorted(set(directory.glob("[!.]*")) - set(images)):
        print_message(
            f"skipping {len(others)} subdirectories or files of other types, such as {others[0]}"
        )
    return images


def _get_base_name(path: Path) -> str:
    """Return the name without its extension, of which ".ome" is a part."""
    return re.sub(r"(?i)\.ome$", "", path.stem)


def _find_companions(images: list[Path], argument: str | None, kind: str) -> list[Path | None]:
    """Return each image's `kind` of file: `argument`, or its namesake in that directory."""
    if argument is None:
        return [None] * len(images)
    if not is_directory(Path(argument)):
        Path(argument).stat()  # a wrong name fails once, not once for each image
        return [Path(argument)] * len(images)
    by_name = defaultdict(list)
    for path in list_files(Path(argument), _COMPANION_SUFFIXES):
        by_name[_get_base_name(path)].append(path)
    companions: list[Path | None] = []
    for image in images:
        name = _get_base_name(image)
        # napari names a layer "a markers", and saves its work as a.png.tif.
        # QuPath names its export a.png.geojson.
        suffixed = {f"{base}{separator}{kind}" for base in (name, image.name) for separator in "_ "}
        matches = sorted(path for key in suffixed for path in by_name[key])
        matches = matches or by_name[image.name] or by_name[get_portable_name(image.name)]
        matches = matches or by_name[name]
        matches = [path for path in matches if path.resolve() != image.resolve()]
        matches = [path for path in matches if path.suffix == image.suffix] or matches
        if len(matches) > 1:
            raise ValueError(f"both {matches[0]} and {matches[1]} could be the {kind} of {image}")
        companions.append(matches[0] if matches else None)
    return companions
