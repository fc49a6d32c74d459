"""Read windows of an image, whether it is a file or a NumPy, Zarr or Dask array."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._core import preprocessing
from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.threads import map_parallel
from .._core.validation import ParameterError, check_numeric, check_pixel_size, check_shape
from .._core.windows import (
    Window,
    get_absolute_window,
    get_full_window,
    get_probe_windows,
    get_relative_window,
    get_window_shape,
)

_METADATA_NAMES = "pixel_size", "channel_names", "bit_depth"


class ImageSource(Protocol):
    """An image that is read a window at a time.

    It may also have `pixel_size` (height and width in metres), `channel_names` and `bit_depth`.
    """

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""

    @property
    def chunks(self) -> tuple[int, int]:
        """The height and width of the units in which it is decoded."""

    @property
    def channel_count(self) -> int:
        """The number of channels, without alpha."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values that `read` returns."""

    def read(self, window: Window | None = None) -> MaskedImage:
        """Read `window`, or the whole image."""


@dataclass(frozen=True)
class ArraySource:
    """An `ImageSource` over a NumPy, Zarr or Dask array."""

    array: Any
    channel_axis: int | None  # non-negative, or None for an (H, W) array
    mask: Any = None  # an (H, W) array of any of these kinds
    has_alpha: bool = False
    is_validated: bool = False  # whether `mask` is boolean, and excludes the non-finite values
    pixel_size: tuple[float, float] | None = None
    channel_names: tuple[str, ...] | None = None
    bit_depth: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self._select_spatial(self.array.shape)

    @property
    def chunks(self) -> tuple[int, int]:
        # Dask's `chunks` lists the size of every chunk, and its `chunksize` is the largest.
        sizes = getattr(self.array, "chunksize", None) or getattr(self.array, "chunks", (1, 1, 1))
        return self._select_spatial(sizes)

    @property
    def channel_count(self) -> int:
        count = 1 if self.channel_axis is None else self.array.shape[self.channel_axis]
        return count - self.has_alpha

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.array.dtype)

    @property
    def is_dask(self) -> bool:
        """Whether reading a window computes a Dask graph."""
        return any(hasattr(array, "__dask_graph__") for array in (self.array, self.mask))

    def read(self, window: Window | None = None) -> MaskedImage:
        return self.convert(*self.select(window or get_full_window(self.shape)))

    def select(self, window: Window) -> tuple[Any, Any]:
        """Return `window` of the array and of the mask. Dask arrays stay lazy."""
        index = list(window)
        if self.channel_axis is not None:
            index.insert(self.channel_axis, slice(None))
        return self.array[tuple(index)], None if self.mask is None else self.mask[window]

    def convert(self, values: Any, mask: Any = None) -> MaskedImage:
        """Convert the result of `select` to a `MaskedImage`."""
        values, axis = np.asarray(values), self.channel_axis
        values = values[..., None] if axis is None else np.moveaxis(values, axis, -1)
        image = MaskedImage(values, None)
        if self.is_validated:
            return image.apply_mask(mask)
        return preprocessing.validate_image(
            preprocessing.split_alpha(image) if self.has_alpha else image, mask
        )

    def _select_spatial(self, sizes: Sequence[int]) -> tuple[int, int]:
        spatial = [size for axis, size in enumerate(sizes) if axis != self.channel_axis]
        return spatial[0], spatial[1]


@dataclass(frozen=True)
class _SourceView:
    """A window of an `ImageSource`, with an additional mask and its own metadata."""

    source: ImageSource
    window: Window
    mask: Any = None  # of the whole source
    pixel_size: tuple[float, float] | None = None
    channel_names: tuple[str, ...] | None = None
    bit_depth: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return get_window_shape(self.window)

    @property
    def chunks(self) -> tuple[int, int]:
        return self.source.chunks

    @property
    def channel_count(self) -> int:
        return self.source.channel_count

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.source.dtype

    def read(self, window: Window | None = None) -> MaskedImage:
        window = get_absolute_window(window or get_full_window(self.shape), self.window)
        image = self.source.read(window)
        if self.mask is None:
            return image
        return preprocessing.validate_image(image, self.mask[window])


def get_metadata(source: ImageSource) -> dict[str, Any]:
    """Return the `pixel_size`, `channel_names` and `bit_depth` of `source`, or None for each."""
    return {name: getattr(source, name, None) for name in _METADATA_NAMES}


def describe_source(
    image: Any, pixel_size: Any = None, channel_names: Any = None, bit_depth: int | None = None
) -> ImageSource:
    """Return `as_source(image)` with the metadata that is not None in place of its own."""
    source = as_source(image)
    if pixel_size is None and channel_names is None and bit_depth is None:
        return source
    metadata = get_metadata(source)
    if pixel_size is not None:
        metadata["pixel_size"] = check_pixel_size(pixel_size)
    if channel_names is not None:
        if isinstance(channel_names, str) or len(channel_names) != source.channel_count:
            raise ParameterError(
                "channel_names",
                f"must name each of the {source.channel_count} bands, not {channel_names!r}",
            )
        metadata["channel_names"] = tuple(map(str, channel_names))
    if bit_depth is not None:
        metadata["bit_depth"] = bit_depth
    if isinstance(source, ArraySource):
        return replace(source, **metadata)
    return _SourceView(source, get_full_window(source.shape), **metadata)


def crop_source(source: ImageSource, window: Window) -> ImageSource:
    """Return `window` of `source`, without reading it."""
    if isinstance(source, ArraySource) and hasattr(source.array, "__dask_graph__"):
        array, mask = source.select(window)  # so that Dask still reads many windows at once
        return replace(source, array=array, mask=mask)
    return _SourceView(source, window, **get_metadata(source))


def load_source(source: ImageSource) -> ArraySource:
    """Read the whole of `source` into memory."""
    return replace(_wrap_validated(source.read()), **get_metadata(source))


def _wrap_validated(image: MaskedImage) -> ArraySource:
    """Return a source over a result of `validate_image`, which is not checked again."""
    return ArraySource(image.values, 2, image.valid_mask, is_validated=True)


def as_source(
    image: Any, mask: Any = None, channel_axis: int | None = -1, alpha: bool | None = None
) -> ImageSource:
    """Wrap an array, a lazy array, a `MaskedImage` or an `ImageSource`, with its `mask`.

    Of a lazy array, only the few windows that decide whether it has alpha are read.
    """
    if mask is not None:
        mask = _unwrap_xarray(mask) if preprocessing.is_lazy(mask) else np.asarray(mask)
    if preprocessing.is_source(image):
        if mask is None:
            return image
        check_shape("mask", mask.shape, image.shape)
        return _SourceView(image, get_full_window(image.shape), mask, **get_metadata(image))
    if not preprocessing.is_lazy(image):
        return _wrap_validated(preprocessing.validate_image(image, mask, channel_axis, alpha))

    array = _unwrap_xarray(image)
    if np.isnan(array.shape).any():
        raise ParameterError("image", "has chunks of unknown size: call compute_chunk_sizes()")
    check_numeric("image", array.dtype)
    source = ArraySource(array, preprocessing.resolve_channel_axis(array.shape, channel_axis), mask)
    if mask is not None:
        check_shape("mask", mask.shape, source.shape)

    def sample_values() -> Array:
        probes = read_windows(source, get_probe_windows(source.shape))
        return np.concatenate([probe.sample_valid_values() for probe in probes])

    has_alpha = preprocessing.has_alpha(source.channel_count, alpha, sample_values)
    preprocessing.check_channel_count(source.channel_count - has_alpha)
    return replace(source, has_alpha=has_alpha)


def _unwrap_xarray(array: Any) -> Any:
    return array.data if hasattr(array, "dims") else array


def read_windows(source: ImageSource, windows: Sequence[Window]) -> list[MaskedImage]:
    """Read many small windows in parallel, decoding each stored chunk about once."""
    if isinstance(source, ArraySource) and source.is_dask:
        import dask

        return [source.convert(*pair) for pair in dask.compute(*map(source.select, windows))]

    chunk_height, chunk_width = source.chunks
    groups = defaultdict(list)
    for index, (rows, columns) in enumerate(windows):
        groups[rows.start // chunk_height, columns.start // chunk_width].append(index)

    def read_group(indices: list[int]) -> dict[int, MaskedImage]:
        rows, columns = (
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*(windows[index] for index in indices), strict=True)
        )
        image = source.read((rows, columns))
        if len(indices) == 1:
            return {indices[0]: image}
        crops = {i: image.crop(get_relative_window(windows[i], (rows, columns))) for i in indices}
        # Copies, so that the group's bounding window is freed.
        return {
            index: MaskedImage(values.copy(), None if valid_mask is None else valid_mask.copy())
            for index, (values, valid_mask) in crops.items()
        }

    images: dict[int, MaskedImage] = {}
    for group in map_parallel(read_group, list(groups.values())):
        images |= group
    return [images[index] for index in range(len(windows))]
