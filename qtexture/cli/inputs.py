"""Find the files that a command reads: the images, and each one's mask and markers."""

import argparse
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from ..io.masks import GEOJSON_SUFFIXES, open_mask
from ..io.overwriting import is_result
from ..io.raster import Raster, ReadOptions
from ..io.reading import is_zarr, open_raster
from .messages import print_message
from .parser import MAX_UNTILED_PIXELS

TIFF_SUFFIXES = {".tif", ".tiff", ".btf", ".tf8", ".svs", ".ndpi", ".scn", ".qptiff"}
_IMAGE_SUFFIXES = TIFF_SUFFIXES | {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".j2k"}
_IMAGE_SUFFIXES |= {".png", ".webp", ".bmp", ".gif", ".avif", ".heic", ".heif", ".ppm", ".pgm"}
_COMPANION_SUFFIXES = _IMAGE_SUFFIXES | {".npy", *GEOJSON_SUFFIXES}
_MAX_UNTILED_SAMPLES = 8 * MAX_UNTILED_PIXELS  # pixels times bands


@dataclass(frozen=True)
class Input:
    """One image, and the files that belong to it."""

    image: Path
    mask: Path | None
    markers: Path | None
    options: ReadOptions

    @property
    def paths(self) -> list[Path]:
        """The files that are read."""
        return [path for path in (self.image, self.mask, self.markers) if path is not None]

    def open(self) -> Raster:
        """Open the image with its mask."""
        if self.mask is not None and is_directory(self.mask):
            raise ValueError(f"{self.mask} has no mask named like it")
        raster = open_raster(self.image, self.options)
        return raster if self.mask is None else replace(raster, mask=open_mask(self.mask, raster))


def is_directory(path: Path) -> bool:
    """Return whether `path` is a directory other than a Zarr store."""
    return path.is_dir() and not is_zarr(path)


def needs_tiles(raster: Raster, args: argparse.Namespace) -> bool:
    """Return whether the image is processed in tiles."""
    pixel_count = raster.shape[0] * raster.shape[1]
    is_large = (
        pixel_count > MAX_UNTILED_PIXELS or pixel_count * len(raster.bands) > _MAX_UNTILED_SAMPLES
    )
    return args.tile_size is not None or (is_large and not args.whole)


def find_inputs(paths: list[Path], args: argparse.Namespace) -> list[Input]:
    """Return the images among files and directories, in order and without duplicates."""
    images = [each for p in paths for each in (_list_images(p) if is_directory(p) else [p])]
    if paths != images or len(images) > 1:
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
    inputs = [
        # An image that lacks its mask gets the directory, and fails alone when it is opened.
        Input(image, mask or (args.mask and Path(args.mask)), marker_path, options)
        for image, mask, marker_path in zip(images, masks, markers, strict=True)
        if len(images) == 1 or image.resolve() not in companions
    ]
    if not inputs:
        raise ValueError(f"found no images in {', '.join(map(str, paths))}")
    if args.markers and len(inputs) > 1 and not is_directory(Path(args.markers)):
        raise ValueError(
            "for several images, --markers must be a directory of files named like them"
        )
    if args.markers and not any(markers):
        raise ValueError(f"{args.markers} has no markers named like any of the images")
    return inputs


def _list_files(directory: Path, suffixes: set[str]) -> tuple[list[Path], list[Path]]:
    """Return the Zarr stores and files with one of `suffixes`, and the other visible entries."""
    entries = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    matches = [
        path
        for path in entries
        if (is_zarr(path) if path.is_dir() else path.suffix.lower() in suffixes)
    ]
    return matches, sorted(set(entries) - set(matches))


def _list_images(directory: Path) -> list[Path]:
    images, others = _list_files(directory, _IMAGE_SUFFIXES)
    if others:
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
    for path in _list_files(Path(argument), _COMPANION_SUFFIXES)[0]:
        by_name[_get_base_name(path)].append(path)
    companions: list[Path | None] = []
    for image in images:
        name = _get_base_name(image)
        # QuPath names its export after the whole file name, as in a.tif.geojson.
        matches = by_name[f"{name}_{kind}"] or by_name[name] + by_name[image.name]
        matches = [path for path in matches if path.resolve() != image.resolve()]
        matches = [path for path in matches if path.suffix == image.suffix] or matches
        if len(matches) > 1:
            raise ValueError(f"both {matches[0]} and {matches[1]} could be the {kind} of {image}")
        companions.append(matches[0] if matches else None)
    return companions
