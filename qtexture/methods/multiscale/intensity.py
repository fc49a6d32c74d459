"""The affine map from an image's bands to the working channels."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, as_contiguous
from ..._core.jit import inner, serial
from ..._core.preprocessing import MaskedImage, get_full_scale
from ..._core.threads import run_by_size
from .config import Config

# Columns: the grey axis, and two chromatic axes.
OPPONENT_AXES = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).T


class ChannelTransform(NamedTuple):
    """working = (values / full scale - offset) @ matrix, after the removal of isolated outliers."""

    offset: Array  # (C,) float64
    matrix: Array  # (C, D) float64
    radius: Array  # (C,) float64: a value further than this from `offset` is an outlier

    def match_band_count(self, band_count: int) -> ChannelTransform:
        """Return the transform for a grey image of an RGB model, or the reverse."""
        if band_count == len(self.offset):
            return self
        if band_count == 3:
            offset, matrix, radius = (array.repeat(3, 0) for array in self)
            return ChannelTransform(offset, matrix / 3, radius)
        return self  # `transform_channels` broadcasts a grey image


def sample_values(images: list[MaskedImage], config: Config) -> Array:
    """Return (N, C) values of valid pixels, as fractions of their type's full scale."""
    count = max(config.sample_count // len(images), 64) * 2
    band_count = max(image.channel_count for image in images)
    samples = [
        image.sample_valid_values(count) / np.float64(get_full_scale(image.values.dtype))
        for image in images
    ]
    return np.concatenate([np.broadcast_to(s, (len(s), band_count)) for s in samples])


def estimate_range(sample: Array, config: Config) -> tuple[Array, Array]:
    """Return the centre and the width of each band's robust range, for an (N, C) `sample`."""
    ranges = [_estimate_band_range(values, config.outlier_fraction) for values in np.sort(sample.T)]
    low, high = np.transpose(ranges)
    return low / 2 + high / 2, high - low


def _estimate_band_range(values: Array, outlier_fraction: float) -> tuple[float, float]:
    """Return the lower and the upper end of the robust range of the ascending `values`."""
    # The extreme values are often saturation, a fill value or a plain margin.
    inside = values[(values > values[0]) & (values < values[-1])]
    if len(inside):
        low, high = _compute_trimmed_range(inside, outlier_fraction)
        # In an image of three levels, `inside` spans only the rounding errors of the middle one.
        if high - low > 1e-5 * abs(low):
            return low, high
    low, high = _compute_trimmed_range(values, outlier_fraction)
    return (low, high) if high > low else (values[0], values[-1])


def _compute_trimmed_range(values: Array, fraction: float) -> tuple[float, float]:
    """Return the first and the last of `values`, after dropping `fraction` at each end."""
    skipped_count = int(fraction * len(values))
    return values[skipped_count], values[-1 - skipped_count]


def fit_channel_transform(sample: Array, config: Config) -> ChannelTransform:
    """Scale the robust range of an (N, C) `sample` to 1, and choose the working channels.

    Grey has one channel, RGB the three opponent axes, and other data its principal components.
    """
    offset, width = estimate_range(sample, config)
    max_width, band_count = float(width.max()) or 1.0, len(offset)
    if band_count in (1, 3):
        is_grey = (sample == sample[:, :1]).all()
        matrix = np.full((band_count, 1), 3**0.5 / band_count) if is_grey else OPPONENT_AXES
        return ChannelTransform(offset, matrix / max_width, np.full(band_count, 1.5 * max_width))
    width = np.where(width > 0, width, max_width)
    radius = 1.5 * width
    # A band of small range may be signal or noise, so the geometric mean equalizes it only partly.
    width = np.sqrt(width * max_width)
    scaled = ((sample - offset) / width).clip(-1.5, 1.5)
    eigenvectors = np.linalg.eigh(np.cov(scaled.T, bias=True)).eigenvectors
    axes = eigenvectors[:, ::-1][:, : config.max_channels]  # by descending variance
    # An eigenvector's sign is arbitrary, so orient each along a fixed, irregular vector.
    reference = np.sin(np.arange(1.0, band_count + 1) ** 2)
    axes = axes * np.sign(reference @ axes)
    axes = np.pad(axes, [(0, 0), (0, max(3 - band_count, 0))])  # two bands give three channels
    return ChannelTransform(offset, axes * (3 / band_count) ** 0.5 / width[:, None], radius)


@inner
def _replace_outlier(
    values: Array, y: int, x: int, band: int, offset: float, radius: float
) -> float:
    """Return the mean of the inliers around an isolated outlier, or its value, less `offset`."""
    total, inlier_count, outlier_count = 0.0, 0, 0
    for row in range(max(y - 1, 0), min(y + 2, len(values))):
        for column in range(max(x - 1, 0), min(x + 2, values.shape[1])):
            value = values[row, column, band] - offset
            if abs(value) > radius:
                outlier_count += 1
            else:
                total, inlier_count = total + value, inlier_count + 1
    # A pixel of a thin line is not isolated: with its two neighbours, it counts 3 outliers.
    if outlier_count < 3 and inlier_count >= 3:
        return total / inlier_count
    return values[y, x, band] - offset


@serial
def _transform_rows(
    start: int, stop: int, values: Array, offset: Array, radius: Array, matrix: Array, out: Array
) -> None:
    width, (band_count, channel_count) = values.shape[1], matrix.shape
    buffer = np.empty((channel_count + 1, width), np.float32)
    centred = buffer[channel_count]
    for y in range(start, stop):
        for band in range(band_count):
            centre, bound, outlier_count = offset[band], radius[band], 0
            for x in range(width):
                centred[x] = values[y, x, band] - centre
                outlier_count += abs(centred[x]) > bound
            for x in range(width if outlier_count else 0):  # most rows have no outlier
                if abs(centred[x]) > bound:
                    value = _replace_outlier(values, y, x, band, centre, bound)
                    if abs(value) > bound:  # compress it, so that it dominates no covariance
                        value = np.copysign(
                            bound * min(1 + np.log(abs(value) / bound) / 2, 3), value
                        )
                    centred[x] = value
            for channel in range(channel_count):
                weight, sums = matrix[band, channel], buffer[channel]
                for x in range(width):
                    sums[x] = sums[x] + weight * centred[x] if band else weight * centred[x]
        for channel in range(channel_count):
            for x in range(width):
                out[y, x, channel] = buffer[channel, x]


def transform_channels(image: MaskedImage, transform: ChannelTransform) -> Array:
    """Return the (H, W, D) float32 working channels of `image`; 0 at invalid pixels."""
    offset, matrix, radius = transform.match_band_count(image.channel_count)
    values, full_scale = image.values, get_full_scale(image.values.dtype)
    values = np.broadcast_to(values, (*image.shape, len(offset)))
    offset, matrix, radius = offset * full_scale, matrix / full_scale, radius * full_scale
    if not np.can_cast(values.dtype, np.float32):  # centre and scale first, to keep the precision
        with np.errstate(over="ignore", invalid="ignore"):
            values = ((values - offset) / radius).astype(np.float32)
        matrix = matrix * radius[:, None]
        offset, radius = np.zeros_like(offset), np.ones_like(radius)
    if image.valid_mask is not None:
        values = np.where(image.valid_mask[..., None], values, offset.astype(np.float32))
    out = np.empty((*image.shape, matrix.shape[1]), np.float32)
    arguments = map(as_contiguous, (values, offset, radius, matrix))
    run_by_size(_transform_rows, len(out), values.size, *arguments, out)
    return out
