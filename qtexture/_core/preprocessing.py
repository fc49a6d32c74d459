"""Validate input arrays, and convert them to (H, W, C) values with a mask of valid pixels."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .arrays import Array
from .validation import ParameterError, check_choice, check_plane, check_shape, is_integral
from .windows import Window, get_bounding_window, get_full_window

if TYPE_CHECKING:
    from scipy.sparse import coo_array

MAX_PIXELS = 2**28  # in memory at once; larger images are processed in tiles
MAX_CHANNELS = 512
MAX_COLOR_CHANNELS = 4  # RGB and alpha
MIN_SIDE = 16  # an axis shorter than this is not taken for a spatial axis
_MAX_PARTIAL_ALPHA_FRACTION = 0.05
_OPAQUE_VALUES = (1, 255, 4095, 65535)
_MAX_SAMPLE_PIXELS, _RANGE_SAMPLE_PIXELS = 2**16, 2**11
_GOLDEN_RATIO_32 = 2654435769  # 0.618 as a fraction of 2**32
_OUTLIER_FRACTION = 0.005
# The usual ranges of stored data, ascending; the first is 12-bit data scaled as 16-bit.
_NOMINAL_RANGES = (4095 / 65535, 1, 255, 4095, 65535)


class MaskedImage(NamedTuple):
    """An image with its channels last and without alpha, and its mask of valid pixels."""

    values: Array  # (H, W, C), in the input's dtype; invalid pixels may hold any value
    valid_mask: Array | None  # (H, W) bool, or None if every pixel is valid

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.values.shape[0], self.values.shape[1]

    @property
    def channel_count(self) -> int:
        """C."""
        return self.values.shape[2]

    def is_blank(self) -> bool:
        """Return whether no pixel is valid."""
        return self.valid_mask is not None and not self.valid_mask.any()

    def crop(self, window: Window) -> MaskedImage:
        """Return a view of `window`."""
        valid_mask = None if self.valid_mask is None else self.valid_mask[window]
        return MaskedImage(self.values[window], None).apply_mask(valid_mask)

    def apply_mask(self, mask: Array | None) -> MaskedImage:
        """Return the image with the pixels where `mask` (H, W) is False marked invalid."""
        if mask is None or mask.all():
            return self
        return MaskedImage(self.values, mask if self.valid_mask is None else mask & self.valid_mask)

    def sample_valid_values(self, max_count: int = _MAX_SAMPLE_PIXELS) -> Array:
        """Return (N, C) values of at most `max_count` valid pixels, chosen deterministically."""
        indices = None if self.valid_mask is None else np.flatnonzero(self.valid_mask)
        count = self.shape[0] * self.shape[1] if indices is None else len(indices)
        chosen = np.arange(min(count, max_count))
        if count > max_count:  # golden-ratio sequence: a fixed stride would alias with the texture
            fractions = (chosen * _GOLDEN_RATIO_32 & 0xFFFFFFFF) / 2**32
            chosen = (fractions * count).astype(np.intp)
        pixels = chosen if indices is None else indices[chosen]
        return self.values[np.divmod(pixels, self.shape[1])]


def is_lazy(image: Any) -> bool:
    """Return whether `image` is a Dask, Zarr or Dask-backed xarray array, importing none."""
    package = type(image).__module__.partition(".")[0]
    return package in ("dask", "zarr") or (package == "xarray" and image.chunks is not None)


def is_source(image: Any) -> bool:
    """Return whether `image` is an `ImageSource`, which is read a window at a time."""
    return hasattr(image, "read") and hasattr(image, "channel_count")


def get_full_scale(dtype: DTypeLike) -> float:
    """Return the value of full intensity: the maximum of an integer type, and otherwise 1.

    64-bit integers are NumPy's default type rather than a bit depth, so they count as floats.
    """
    resolved: Any = np.dtype(dtype)
    return float(np.iinfo(resolved).max) if resolved.kind in "iu" and resolved.itemsize < 8 else 1.0


def validate_image(
    image: Any,
    mask: ArrayLike | None = None,
    channel_axis: int | None = -1,
    alpha: bool | None = None,
) -> MaskedImage:
    """Validate an array, and find its valid pixels: those not masked, transparent or NaN.

    A `MaskedImage` only has `mask` applied, and an `ImageSource` is read whole.
    """
    if is_source(image):
        image = image.read()
    if not isinstance(image, MaskedImage):
        image = _convert_array(image, channel_axis, alpha)
    if mask is not None:
        image = image.apply_mask(check_plane("mask", mask, image.shape) != 0)
    return mask_non_finite(image)


def validate_labeled_image(
    image: Any, labels: Array, channel_axis: int | None = -1, alpha: bool | None = None
) -> MaskedImage:
    """Validate the image that `labels` belongs to. Pixels with label 0 are invalid."""
    if not isinstance(image, MaskedImage):
        image = _convert_array(image, channel_axis, alpha)
    check_shape("labels", labels.shape, image.shape)
    return validate_image(image, labels)


def _convert_array(image: ArrayLike, channel_axis: int | None, alpha: bool | None) -> MaskedImage:
    values = np.asarray(image)
    if values.dtype.kind not in "fiub":
        kind = type(image).__name__ if values.ndim == 0 else values.dtype
        raise TypeError(f"image must be an array of numbers, not {kind}; read_image reads a file")
    axis = resolve_channel_axis(values.shape, channel_axis)
    values = values[..., None] if axis is None else np.moveaxis(values, axis, -1)
    if values.shape[0] * values.shape[1] > MAX_PIXELS:
        raise ParameterError(
            "image",
            f"has {values.shape[0]}x{values.shape[1]} pixels, past the limit of {MAX_PIXELS:,} in "
            "memory; pass it as a Dask or Zarr array",
        )
    result = MaskedImage(values, None)
    if isinstance(image, np.ma.MaskedArray):
        invalid = np.ma.getmaskarray(image)
        result = result.apply_mask(~(invalid if axis is None else invalid.any(axis)))
    if has_alpha(result.channel_count, alpha, result.sample_valid_values):
        result = split_alpha(result)
    check_channel_count(result.channel_count)
    return result


def resolve_channel_axis(shape: tuple[int, ...], channel_axis: int | None) -> int | None:
    """Return the non-negative index of the channel axis of `shape`, or None if it is 2-D.

    The default, -1, means the first axis if that is too short to hold rows, as in (3, H, W).
    """
    check_choice("channel_axis", channel_axis, (None, -3, -2, -1, 0, 1, 2))
    if len(shape) not in (2, 3) or (len(shape) == 3 and channel_axis is None):
        raise ParameterError(
            "image",
            f"must be (H, W) or (H, W, channels), not {shape}; "
            "from a stack, pick one page, as in image[0], or give stack_axis",
        )
    if 0 in shape:
        raise ParameterError("image", f"is empty: its shape is {shape}")
    if len(shape) == 2 or channel_axis is None:
        return None
    if channel_axis == -1 and find_short_axis(shape) != 2:
        if shape[0] < MIN_SIDE:
            return 0
        if shape[0] != shape[1] == shape[2]:
            raise ParameterError(
                "channel_axis", f"must be 0 or 2: the shape {shape} could be (C, H, W) or (H, W, C)"
            )
    return channel_axis % 3


def find_short_axis(shape: Sequence[int]) -> int | None:
    """Return the axis of a 3-D `shape` that is too short to be spatial: 2, 0, or None for neither.

    Short is below `MIN_SIDE`, or at most half of both other axes. The last axis has priority if
    it is the shorter of the two, or could hold colours.
    """

    def is_short(size: int, *other_sizes: int) -> bool:
        return size < MIN_SIDE or 2 * size <= min(other_sizes)

    first, middle, last = shape
    if last <= MAX_COLOR_CHANNELS or (last < first and is_short(last, first, middle)):
        return 2
    return 0 if is_short(first, middle, last) else None


def check_channel_count(channel_count: int) -> None:
    """Raise `ParameterError` if `channel_count` exceeds `MAX_CHANNELS`."""
    if channel_count > MAX_CHANNELS:
        raise ParameterError(
            "channel_axis",
            f"selects an axis of {channel_count} bands, and the maximum is {MAX_CHANNELS}: "
            "choose another axis, or fewer bands",
        )


def has_alpha(channel_count: int, alpha: bool | None, sample_values: Callable[[], Array]) -> bool:
    """Return whether the last channel is alpha. `sample_values()` returns (N, C) pixel values.

    Unless `alpha` decides, a second or fourth channel is alpha if it passes `is_binary_alpha`.
    """
    check_choice("alpha", alpha, (None, True, False))
    if alpha is not None or channel_count not in (2, 4):
        return bool(alpha) and channel_count > 1
    return is_binary_alpha(sample_values()[:, -1])


def is_binary_alpha(values: Array) -> bool:
    """Return whether nearly all `values` of a channel are fully transparent or fully opaque."""
    positive = values[values > 0]
    opaque_value = positive.max(initial=0)
    if positive.size and opaque_value not in (*_OPAQUE_VALUES, get_full_scale(values.dtype)):
        return False
    partial_count = np.count_nonzero(positive != opaque_value) + np.count_nonzero(values < 0)
    # The second bound rejects a sparse signal, such as fluorescent spots on a zero background.
    return bool(partial_count <= min(_MAX_PARTIAL_ALPHA_FRACTION * values.size, positive.size / 2))


def split_alpha(image: MaskedImage) -> MaskedImage:
    """Remove the last channel, and mark the pixels where it is 0 invalid."""
    values, valid_mask = image
    return MaskedImage(values[..., :-1], valid_mask).apply_mask(values[..., -1] > 0)


def mask_non_finite(image: MaskedImage) -> MaskedImage:
    """Mark pixels with a NaN invalid. Raise `ParameterError` if a valid pixel is infinite."""
    if image.values.dtype.kind != "f" or np.isfinite(image.values).all():
        return image
    image = image.apply_mask(~np.isnan(image.values).any(axis=2))
    infinite = np.isinf(image.values).any(axis=2)
    if (infinite if image.valid_mask is None else infinite & image.valid_mask).any():
        raise ParameterError("image", "has infinite values; mask them or set them to NaN")
    return image


def validate_markers(markers: Any, shape: tuple[int, ...]) -> coo_array:
    """Convert dense or sparse markers of `shape` (H, W) to a sparse array of int32 marker IDs.

    The entries are positive, distinct and in row-major order.
    """
    from scipy.sparse import coo_array, issparse

    if issparse(markers):
        check_shape("markers", markers.shape, shape)
        markers = markers.tocoo()
        nonzero = markers.data != 0
        flat = np.ravel_multi_index(markers.coords, shape)[nonzero]
        marker_ids = markers.data[nonzero]
        if not (flat[1:] > flat[:-1]).all():
            flat, first = np.unique(flat, return_index=True)  # SciPy would sum duplicate entries
            marker_ids = marker_ids[first]
    else:
        dense = check_plane("markers", markers, shape)
        flat = np.flatnonzero(dense != 0)  # NumPy scans booleans faster
        marker_ids = dense.ravel()[flat]
    is_in_range = marker_ids.min(initial=0) >= 0 and float(marker_ids.max(initial=0)) < 2**31
    if not (is_in_range and is_integral(marker_ids)):
        raise ParameterError("markers", "must be integers from 0 (no marker) to 2**31 - 1")
    return coo_array((marker_ids.astype(np.int32), np.divmod(flat, shape[1])), shape=tuple(shape))


def is_8_bit(sample: Array) -> bool:
    """Return whether `sample`, relative to its full scale, holds only the 256 levels of uint8."""
    with np.errstate(over="ignore", invalid="ignore"):
        levels = sample.astype(np.float64) * (255 / get_full_scale(sample.dtype))
        return bool((abs(levels - levels.round().clip(0, 255)) < 1e-3).all())


def compute_robust_range(sample: Array) -> Array:
    """Return the low and high quantiles of `sample` that exclude a few extreme values."""
    ordered = np.sort(sample.astype(np.float64), None)  # faster than `np.quantile` on a sample
    quantiles = np.array([_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION])
    return ordered[np.rint(quantiles * (len(ordered) - 1)).astype(int)]


def prepare_rgb(image: MaskedImage) -> Array:
    """Convert a grey or RGB image to (H, W, 3) float32 near [0, 1], with invalid pixels filled.

    The papers' methods have absolute thresholds. So data that spans a usual range (0 to 1, or
    8, 12 or 16 bits) is divided by that range, and other data is stretched to [0, 1].
    """
    if image.channel_count not in (1, 3):
        raise ParameterError(
            "bands",
            f"must be 1 or 3 for this method, but the image has {image.channel_count} bands: "
            "pick three, such as 1,2,3 (of an array, image[..., :3])",
        )
    values = image.values
    low, high = (0.0, 255.0) if values.dtype == np.uint8 else _estimate_unit_range(image)
    rgb = np.empty((*image.shape, 3), np.float32)
    precision = np.float32 if values.itemsize <= 2 else np.float64
    with np.errstate(over="ignore", invalid="ignore"):  # invalid pixels may hold any value
        shifted = np.subtract(values, low, dtype=precision) if low else values
        np.divide(shifted, high - low, out=rgb, dtype=precision, casting="unsafe")
    if values.dtype != np.uint8:
        rgb.clip(-1, 2, out=rgb)  # bounds the influence of extreme values
    if image.valid_mask is not None:
        fill_invalid(rgb, image.valid_mask)
    return rgb


def _estimate_unit_range(image: MaskedImage) -> tuple[float, float]:
    sample = image.sample_valid_values(_RANGE_SAMPLE_PIXELS)
    full_scale = get_full_scale(image.values.dtype)
    if is_8_bit(sample):
        return 0.0, full_scale
    low, high = map(float, compute_robust_range(sample))
    for maximum in sorted((*_NOMINAL_RANGES, full_scale)):
        # The margin admits the overshoot of sharpened or resampled floats.
        is_inside = -0.25 <= low / maximum < 0.9 and high / maximum <= 1.25
        if is_inside and high - low >= maximum / 32:
            return 0.0, maximum
    return low, high if high > low else low + max(abs(low), full_scale)


def fill_invalid(image: Array, valid_mask: Array) -> None:
    """Overwrite the invalid pixels of `image` (H, W, C), in place, with mirrored valid pixels."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(~valid_mask, return_distances=False, return_indices=True)
    max_index = np.array(valid_mask.shape)[:, None] - 1
    for top in range(0, len(valid_mask), 256):  # 256 rows at a time, to bound the index arrays
        y, x = np.nonzero(~valid_mask[top : top + 256])
        y += top
        edge = nearest[:, y, x]
        mirrored = np.clip(2 * edge - (y, x), 0, max_index)  # about the nearest valid pixel
        sources = np.where(valid_mask[*mirrored], mirrored, edge)
        image[y, x] = image[*sources]


def crop_to_valid(image: MaskedImage, min_side: int) -> tuple[MaskedImage, Window]:
    """Crop to the bounding box of the valid pixels, widened to `min_side`; also return the box."""
    if image.valid_mask is None:
        return image, get_full_window(image.shape)
    box = get_bounding_window(image.valid_mask.any(1), image.valid_mask.any(0), min_side)
    return image.crop(box), box
