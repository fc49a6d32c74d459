"""The stored samples of a file, as an N-dimensional array whose axes have roles.

The array has `shape`, `dtype` and optionally `chunks`. Its index is a tuple of slices, of which one
may be a list instead. It may return masked arrays. It is picklable, and safe to read on threads.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.windows import Window


@dataclass(frozen=True)
class Samples:
    """The images in `array`. `axes` has a code for each axis: y, x, c (bands) or p (pages)."""

    array: Any
    axes: str
    nodata: float | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The height, the width and the band count of a page."""
        return tuple(math.prod(select_sizes(self.array.shape, self.axes, code)) for code in "yxc")

    @property
    def page_count(self) -> int:
        return math.prod(select_sizes(self.array.shape, self.axes, "p"))

    @property
    def chunks(self) -> tuple[int, int]:
        """The height and width of the units in which the array is decoded."""
        chunks = getattr(self.array, "chunks", (1,) * len(self.axes))
        return chunks[self.axes.index("y")], chunks[self.axes.index("x")]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.array.dtype).newbyteorder("=")

    @property
    def alpha_candidate(self) -> int | None:
        """The band that is alpha if the others are grey or RGB."""
        return {2: 1, 4: 3}.get(self.shape[2])

    def read(self, page_index: int, window: Window, bands: Sequence[int]) -> MaskedImage:
        """Read `window` of the 0-based `bands`, with the mask that the file declares."""
        axes, is_subset = self.axes, list(bands) != list(range(self.shape[2]))
        indexes_bands = is_subset and axes.count("c") == 1  # OME has channels of several samples
        indices = {"y": window[0], "x": window[1], "c": list(bands) if indexes_bands else np.s_[:]}
        position = np.unravel_index(page_index, select_sizes(self.array.shape, axes, "p") or 1)
        page_spans = (slice(index, index + 1) for index in map(int, position))
        values = self.array[tuple(next(page_spans) if a == "p" else indices[a] for a in axes)]
        values = np.moveaxis(values, [axes.index("y"), axes.index("x")], [0, 1])
        values = values.reshape(*values.shape[:2], -1)
        if is_subset and not indexes_bands:
            values = values[..., list(bands)]

        image = MaskedImage(np.asarray(values, self.dtype), None)
        is_missing = np.ma.getmask(values) if self.nodata is None else values == self.nodata
        if not is_missing.any():
            return image
        # In 8-bit data, the no-data value 0 or 255 also occurs in one band of a valid colour.
        is_invalid = is_missing.all(axis=2) if self.dtype == np.uint8 else is_missing.any(axis=2)
        return image.apply_mask(~is_invalid)


class MappedArray:
    """An array in a file. It is mapped anew for each read, so that none of it stays resident."""

    def __init__(self, array: Any) -> None:
        """`array` is a `numpy.memmap` of the whole array."""
        self.shape, self.dtype = array.shape, array.dtype
        self._path, self._offset = array.filename, array.offset
        self._order: Any = "F" if np.isfortran(array) else "C"

    def __getitem__(self, key: Any) -> Array:
        array = np.memmap(self._path, self.dtype, "r", self._offset, self.shape, self._order)
        return np.array(array[key])


def select_sizes(shape: Sequence[int], axes: str, code: str) -> list[int]:
    """Return the sizes of the axes that have `code`."""
    return [size for size, axis in zip(shape, axes, strict=True) if axis == code]
