"""Read a mask file: an image, or GeoJSON annotations."""

from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import get_full_scale
from .._core.windows import Window, iterate_windows
from .atomic import PathLike
from .raster import Raster, check_same_size
from .reading import open_raster

GEOJSON_SUFFIXES = (".geojson", ".json")
SCAN_WINDOW_SHAPE = 2048, 2048  # for passes over a file that may be larger than memory


def open_mask(path: PathLike, image: Raster) -> Any:
    """Open the mask of `image`, as an object whose `[window]` is True at valid pixels."""
    if Path(path).suffix.lower() in GEOJSON_SUFFIXES:
        from .annotations import Annotations

        return Annotations(path, image)
    raster = open_raster(path)
    check_same_size(raster.name, raster.shape, image)
    return _RasterMask(raster)


class _RasterMask:
    """A mask that excludes its black and its transparent pixels."""

    def __init__(self, raster: Raster) -> None:
        self._raster = raster
        self._is_alpha_only = self._is_black_on_transparent()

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
