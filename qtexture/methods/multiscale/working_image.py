"""The working image: the input resampled to the working scale, on a grid of cells and blocks."""

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, enable_memory_reuse
from ..._core.preprocessing import MaskedImage, fill_invalid
from ..._core.windows import Window, get_full_window, get_window_shape
from ...stages.correlation import get_mirror_indices
from ...stages.resizing import resample
from .intensity import ChannelTransform, transform_channels

NATIVE_SCALE = 8  # the `scale` at which a working pixel is an input pixel
BLOCK_SIZE = 2  # working pixels, in a newly fitted model
_MAX_STRIP_VALUES = 2**22  # input values in memory at once


class Grid(NamedTuple):
    """The geometry that all images of one model share."""

    stride: int  # input pixels per `period` working pixels; tiles start at its multiples
    period: int  # a multiple of `cell_size`
    cell_size: int  # working pixels; features are computed per cell
    block_size: int  # working pixels; labels are computed per block
    sample_step: int = 1  # 1, 2 or 4: the pixels between the filter responses that are computed

    @property
    def factor(self) -> float:
        """Input pixels per working pixel."""
        return self.stride / self.period

    @property
    def blocks_per_cell(self) -> int:
        """Along one axis."""
        return self.cell_size // self.block_size


class Memo:
    """A cache of intermediate results."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}

    def __call__[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, which is called once for each `key`."""
        if key not in self._values:
            self._values[key] = compute()
        return self._values[key]

    def clear(self) -> None:
        """Release every result."""
        self._values.clear()


@dataclass(frozen=True, eq=False)
class WorkingImage:
    """An image at the working scale, padded by mirroring to a multiple of the grid's period."""

    values: Array  # (H, W, D) float32; invalid pixels mirror valid ones
    valid_fractions: Array | None  # (H, W, 1) float32, or None if every pixel is valid
    memoize: Memo = field(default_factory=Memo, repr=False)

    def crop(self, window: Window) -> WorkingImage:
        """Return a copy of `window`, which must consist of whole cells."""
        fractions = None if self.valid_fractions is None else self.valid_fractions[window]
        return WorkingImage(self.values[window].copy(), fractions)

    def get_box_means(self, size: int) -> Array:
        """Return the means of the `size` x `size` squares of `values`, which are computed once."""
        if size == 1:
            return self.values
        step = size if size % 2 else 2  # an even size halves the cached means of half that size
        return self.memoize(
            ("means", size), lambda: compute_box_means(self.get_box_means(size // step), step)
        )

    def get_box_weights(self, cell_size: int) -> Array:
        """Return the valid fraction of each cell, (H / cell_size, W / cell_size), computed once."""

        def compute() -> Array:
            if self.valid_fractions is None:
                return np.ones([side // cell_size for side in self.values.shape[:2]], np.float32)
            return compute_box_means(self.valid_fractions, cell_size)[..., 0]

        return self.memoize(("weights", cell_size), compute)


@functools.lru_cache(maxsize=64)
def _compute_taps(size: int, new_size: int, factor: float) -> tuple[Array, Array]:
    """Return the mirrored source indices and the weights of a box filter `factor` pixels wide.

    The box is at least one pixel wide, which makes enlarging a linear interpolation.
    """
    width = max(factor, 1)
    starts = (np.arange(new_size)[:, None] + 0.5) * factor - width / 2
    tap_count = math.ceil(width)
    if factor % 1 > 0:  # the box may start inside a pixel
        tap_count += 1
    indices = np.floor(starts).astype(int) + np.arange(tap_count)
    overlaps = np.minimum(indices + 1, starts + width) - np.maximum(indices, starts)
    mirrored = get_mirror_indices(size, 1, max(int(indices.max()) + 1 - size, 0))
    return mirrored[indices + 1], (overlaps.clip(0) / width).astype(np.float32)


def _resample_boxes(values: Array, shape: list[int], factor: float) -> Array:
    if factor == 1 and list(values.shape[:2]) == shape:
        return values
    rows, columns = (_compute_taps(values.shape[axis], shape[axis], factor) for axis in (0, 1))
    return resample(values, *rows, *columns)


def compute_box_means(values: Array, size: int) -> Array:
    """Return the means of the `size` x `size` squares of (H, W, C) `values`."""
    return _resample_boxes(values, [side // size for side in values.shape[:2]], size)


def create_working_image(
    source: Any, transform: ChannelTransform, grid: Grid, window: Window | None = None
) -> WorkingImage:
    """Transform and resample `window` of a `MaskedImage` or `ImageSource`, a strip at a time."""
    enable_memory_reuse()
    window = window or get_full_window(source.shape)
    rows, columns = window
    height, width = get_window_shape(window)
    read = source.read if hasattr(source, "read") else source.crop
    strip_height = max(_MAX_STRIP_VALUES // (width * source.channel_count * grid.stride), 1)
    strip_height *= grid.stride
    # The last strip takes the remainder, so that it has enough rows to mirror.
    tops = [*range(0, max(height - strip_height, 0) + 1, strip_height), height]
    strips, fractions = [], []
    for top, bottom in pairwise(tops):
        strip: MaskedImage = read((slice(rows.start + top, rows.start + bottom), columns))
        shape = [math.ceil(side / grid.stride) * grid.period for side in strip.shape]
        strips.append(_resample_boxes(transform_channels(strip, transform), shape, grid.factor))
        mask = None if strip.valid_mask is None else strip.valid_mask[..., None].astype(np.float32)
        fractions.append(None if mask is None else _resample_boxes(mask, shape, grid.factor))
    values = strips[0] if len(strips) == 1 else np.concatenate(strips)
    if all(fraction is None for fraction in fractions):
        return WorkingImage(values, None)
    valid_fractions = np.concatenate(
        [
            np.ones_like(strip_values[..., :1]) if fraction is None else fraction
            for strip_values, fraction in zip(strips, fractions, strict=True)
        ]
    )
    if valid_fractions.any():
        values /= np.where(valid_fractions > 0, valid_fractions, 1)
        fill_invalid(values, valid_fractions[..., 0] > 0)
    return WorkingImage(values, valid_fractions)
