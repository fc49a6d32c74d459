"""Express an image in a model's terms: its channel order, unit of intensity and pixel size.

The metadata decides. Pixel values are read only for `normalize`, and to find the unit of an image
whose data type differs from the training images'.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.preprocessing import compute_robust_range, get_full_scale
from ..._core.validation import ParameterError
from ...tiling.sources import ImageSource, get_metadata
from .intensity import ChannelTransform

_USUAL_MAXIMA = 255, 1023, 4095, 16383, 65535  # of data in a wider type
_OVERSHOOT = 1.25  # of sharpened or resampled floats, beyond their nominal maximum
_RANGE_MARGIN = 0.25  # of the training range, by which an image may differ at each end
_MIN_ZOOM, _MAX_ZOOM = 1 / 8, 16  # a pixel size beyond these ratios is another kind of image
_UNUSED_RADIUS = 1e28  # so large that the values of an unused band are never clipped


class ValueEncoding(NamedTuple):
    """How an image stores intensity. Values are fractions of their type's full scale."""

    data_type: str  # such as "uint8" or "12-bit"; empty in a model file of version 2
    container: str  # equal for types that hold the same values, such as uint16 and its fractions
    full_scale: float  # of `data_type`
    low: float  # the robust range
    high: float

    def list_white_levels(self) -> list[float]:
        """Return each value that could stand for full intensity."""
        if self.container in ("8-bit", "fraction"):
            return [1.0]
        unit = 65535 if self.container == "16-bit" else self.full_scale
        levels = [maximum / unit for maximum in _USUAL_MAXIMA]
        return [level for level in levels if self.high <= _OVERSHOOT * level] or [1.0]

    def format_range(self) -> str:
        """Return the type and the range in stored values, such as "uint8, 12 to 240"."""
        low, high = self.low * self.full_scale, self.high * self.full_scale
        return f"{self.data_type or 'type unknown'}, {low:.5g} to {high:.5g}"


class ImageProfile(NamedTuple):
    """What a model must know of its training images to apply to another."""

    encoding: ValueEncoding
    pixel_size: tuple[float, float] | None  # height and width in metres
    channel_names: tuple[str, ...] | None


def get_data_type(source: ImageSource) -> str:
    """Return the declared bit depth of `source`, or else the name of its type."""
    bit_depth = get_metadata(source)["bit_depth"]
    return f"{bit_depth}-bit" if bit_depth else source.dtype.name


def measure_encoding(source: ImageSource, sample: Array) -> ValueEncoding:
    """Return the encoding of `source`, from an (N, C) `sample` of fractions of its full scale."""
    low, high = compute_robust_range(sample).tolist()

    def has_levels(maximum: int) -> bool:
        levels = sample.clip(-2, 2) * maximum
        errors = abs(levels - levels.round().clip(0, maximum))
        return bool(errors.max() < 0.01 and levels.max() > 0.5)

    # `read_image` returns integers as float fractions, which keep the integers' levels.
    is_float = source.dtype.kind == "f"
    if source.dtype.name == "uint8" or has_levels(255):
        container = "8-bit"
    elif get_metadata(source)["bit_depth"]:
        container = "fraction"
    elif source.dtype.name == "uint16" or (is_float and has_levels(65535)):
        container = "16-bit"
    elif is_float and high <= _OVERSHOOT:
        container = "fraction"
    else:
        container = "unscaled" if get_full_scale(source.dtype) == 1 else source.dtype.name
    return ValueEncoding(get_data_type(source), container, get_full_scale(source.dtype), low, high)


def find_unit_ratio(training: ValueEncoding, image: ValueEncoding) -> float:
    """Return the factor that converts the values of `image` to the unit of `training`.

    Of the factors that the two types allow, take the only one that puts the image in the training
    range, or else the one that makes the two ranges agree. Raise `ParameterError` if none does.
    """
    if image.data_type == training.data_type or image.container == training.container:
        return 1.0
    ratios = np.divide.outer(training.list_white_levels(), image.list_white_levels()).ravel()
    # Keep one ratio for each number of bits: 1023 / 255 and 4095 / 1023 are both 2 bits.
    ratios = ratios[np.unique(np.log2(ratios).round(), return_index=True)[1]]
    if len(ratios) == 1:
        return float(ratios[0])
    margin = _RANGE_MARGIN * (training.high - training.low)
    low_excess = training.low - ratios * image.low
    high_excess = ratios * image.high - training.high
    is_inside = (low_excess <= margin) & (high_excess <= margin)
    is_alike = abs(low_excess) + abs(high_excess) <= 2 * margin
    for is_candidate in is_alike, is_inside:
        if is_candidate.sum() == 1:
            return float(ratios[is_candidate][0])
    if not training.data_type:  # the image may well have the training images' type
        return 1.0
    raise ParameterError(
        "image",
        f"has values ({image.format_range()}) whose unit cannot be matched to that of the training "
        f"images ({training.format_range()}): convert it to their type and range, or fit with "
        "normalize",
    )


def match_bands(
    names: tuple[str, ...] | None, band_count: int, source: ImageSource
) -> list[int] | None:
    """Return the band of `source` for each training band, or None if they are in order."""
    image_names = get_metadata(source)["channel_names"]
    keys = [name.casefold() for name in names or ()]
    image_keys = [name.casefold() for name in image_names or ()]
    if names and image_names and keys != image_keys:
        for name, key in zip(names, keys, strict=True):
            if image_keys.count(key) != 1 or keys.count(key) != 1:
                raise ParameterError(
                    "image",
                    f"needs exactly one channel named {name!r}: it has {', '.join(image_names)}, "
                    f"and the training images have {', '.join(names)}",
                )
        return [image_keys.index(key) for key in keys]
    if source.channel_count != band_count and {source.channel_count, band_count} != {1, 3}:
        listed = f" ({', '.join(names)})" if names else ""
        raise ParameterError(
            "image",
            f"has {source.channel_count} bands, but the model was fitted on {band_count}{listed}",
        )
    return None


def find_zoom(pixel_size: tuple[float, float] | None, source: ImageSource) -> float:
    """Return the training pixel size over that of `source`, or 1 unless both are known."""
    image_size = get_metadata(source)["pixel_size"]
    if pixel_size is None or image_size is None:
        return 1.0
    zoom = math.sqrt(math.prod(pixel_size) / math.prod(image_size))
    if not _MIN_ZOOM <= zoom <= _MAX_ZOOM:
        raise ParameterError(
            "image",
            f"has pixels of {format_pixel_size(image_size)}, too far from the training images' "
            f"{format_pixel_size(pixel_size)} to resample; if that is wrong, give the pixel size",
        )
    return zoom


def format_pixel_size(pixel_size: tuple[float, float]) -> str:
    """Return the geometric mean of the two sides, with a unit that suits it."""
    side = math.sqrt(math.prod(pixel_size))
    for unit, metres in ("m", 1), ("mm", 1e-3), ("µm", 1e-6):
        if side >= metres / 10:
            return f"{side / metres:.4g} {unit}"
    return f"{side / 1e-9:.4g} nm"


def scale_transform(transform: ChannelTransform, ratio: float) -> ChannelTransform:
    """Return the transform for values that are `ratio` times smaller."""
    offset, matrix, radius = transform
    return ChannelTransform(offset / ratio, matrix * ratio, radius / ratio)


def normalize_transform(
    transform: ChannelTransform, image_transform: ChannelTransform
) -> ChannelTransform:
    """Return `transform` after a map of the range of `image_transform` onto the training range."""
    offset, matrix, radius = transform.match_band_count(len(image_transform.offset))
    image_offset = np.broadcast_to(image_transform.offset, offset.shape)
    image_radius = np.broadcast_to(image_transform.radius, offset.shape)
    return ChannelTransform(image_offset, matrix * (radius / image_radius)[:, None], image_radius)


def select_bands(
    transform: ChannelTransform, bands: list[int] | None, band_count: int
) -> ChannelTransform:
    """Return the transform that applies `transform` to `bands` of `band_count`, in that order."""
    if bands is None:
        return transform
    selected = ChannelTransform(
        np.zeros(band_count),
        np.zeros((band_count, transform.matrix.shape[1])),
        np.full(band_count, _UNUSED_RADIUS),
    )
    for target, values in zip(selected, transform, strict=True):
        target[bands] = values
    return selected
