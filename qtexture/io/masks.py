"""Read a mask file: an image, a stack or annotations."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import get_full_scale
from .._core.windows import Window, iterate_windows
from .atomic import PathLike
from .raster import ImageFileError, Raster, ReadOptions, check_same_size
from .reading import open_stack

ANNOTATION_SUFFIXES = (".geojson", ".json", ".shp", ".gpkg", ".roi", ".zip")
SCAN_WINDOW_SHAPE = 2048, 2048  # for passes over a file that may be larger than memory


def is_annotation_file(path: PathLike) -> bool:
    """Return whether `path` holds shapes rather than pixels."""
    return Path(path).suffix.lower() in ANNOTATION_SUFFIXES


def open_mask(path: PathLike, image: Raster) -> Any:
    """Open the mask of `image`, as an object whose `[window]` is True at valid pixels.

    Its `select_page(raster)` returns the mask of another page of the same stack.
    """
    if is_annotation_file(path):
        from .annotations import open_annotation_mask

        return open_annotation_mask(path, image)
    return _RasterMask(open_companion(path, image), image)


def open_companion(path: PathLike, image: Raster) -> Raster:
    """Open a mask or marker image, which has one page or as many as `image`."""
    stack = open_stack(path, ReadOptions(page=1))
    if stack.page_count not in (1, image.page_count):
        raise ImageFileError(
            f"{stack.name} has {stack.page_count} pages, but {image.name} has {image.page_count}"
        )
    if stack.page_count == 1:
        check_same_size(stack.name, stack.shape, image)
    return stack


def select_companion_page(stack: Raster, image: Raster) -> Raster | None:
    """Return the page of `stack` that belongs to `image`, or None if it is a single image."""
    if stack.bands_may_be_pages and stack.samples.shape[2] == image.page_count:
        return replace(stack, bands=(image.page - 1,), alpha_band=None)
    if stack.page_count == 1:
        return None
    page: int | None = image.page
    if all({axis.name for axis in each.stack_axes} == {"z", "t"} for each in (stack, image)):
        page = stack.find_page(**image.plane)  # the two files may order these axes differently
    if page is None:
        raise ImageFileError(f"{stack.name} and {image.name} differ in their slices and frames")
    raster = stack.select_page(page)
    check_same_size(raster.name, raster.shape, image)
    return raster


class _RasterMask:
    """A mask that excludes its black and its transparent pixels."""

    def __init__(self, stack: Raster, image: Raster) -> None:
        self._stack, self._raster = stack, select_companion_page(stack, image) or stack
        self._is_alpha_only = self._is_black_on_transparent()

    def select_page(self, image: Raster) -> _RasterMask:
        return _RasterMask(self._stack, image)

    def __getitem__(self, window: Window) -> Array:
        is_nonzero, is_opaque = self._read(window)
        return is_opaque if self._is_alpha_only else is_nonzero & is_opaque

    def _read(self, window: Window) -> tuple[Array, Array]:
        raster = self._raster
        uses_stored_values = raster.has_display_lut and raster.alpha_band is None
        values, is_opaque = (raster.read_samples if uses_stored_values else raster.decode)(window)
        threshold = get_full_scale(values.dtype) / 2 if raster.is_lossy else 0
        is_nonzero = ((values > threshold) | (values < 0)).any(axis=2)
        return is_nonzero, np.ones_like(is_nonzero) if is_opaque is None else is_opaque

    def _is_black_on_transparent(self) -> bool:
        """Return whether the mask is only a black shape on a transparent layer."""
        if self._raster.alpha_band is None and self._raster.palette is None:
            return False
        has_transparency = False
        for window in iterate_windows(self._raster.shape, SCAN_WINDOW_SHAPE):
            is_nonzero, is_opaque = self._read(window)
            if (is_nonzero & is_opaque).any():
                return False
            has_transparency |= not is_opaque.all()
        return has_transparency
