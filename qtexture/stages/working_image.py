"""The reduced copy of an image that a published method works on, and its valid pixels."""

from .._core.arrays import Array, enable_memory_reuse
from .._core.validation import check_choice, check_min_size
from . import resizing

MAX_CLUSTERS = 1000
MIN_STANDARD_DEVIATION = 1e-5  # a feature of order 1 that varies less is constant


def reduce_image(
    image: Array, valid_mask: Array | None, resize: bool, window: int, pixel_count: int = 512**2
) -> tuple[Array, Array | None]:
    """Return the image and its mask, reduced to about `pixel_count` pixels if `resize` is true.

    No side may be shorter than `window`. The default is the size that the baselines' windows suit.
    """
    enable_memory_reuse()
    check_min_size(image.shape, window)
    if not check_choice("resize", resize, (True, False)):
        return image, valid_mask
    shape = resizing.get_reduced_shape(image.shape, pixel_count, window)
    return resizing.resize(image, shape), reduce_mask(valid_mask, shape)


def reduce_mask(valid_mask: Array | None, shape: tuple[int, ...]) -> Array | None:
    """Resize `valid_mask` to `shape`, or return None if no valid pixel would remain.

    Invalid pixels hold copies of valid ones, so the statistics are then taken from those copies.
    """
    if valid_mask is None:
        return None
    valid_mask = resizing.resize_labels(valid_mask, shape)
    return valid_mask if valid_mask.any() else None


def select_valid(features: Array, valid_mask: Array | None) -> Array:
    """Return the vectors of (H, W, D) `features` at the valid pixels, as (N, D)."""
    return features.reshape(-1, features.shape[-1]) if valid_mask is None else features[valid_mask]
