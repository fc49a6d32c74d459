"""Class costs on pixels, from smoothed colours and rotation-invariant derivatives."""

import math
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, as_contiguous
from ..._core.jit import nonallocating, serial
from ..._core.simd import LANES, fast_min, load, pad_to_lanes, splat, sqrt_lanes, store
from ..._core.threads import run_by_size
from ...stages.smoothing import gaussian_blur
from .kernel_ridge import RUN_LENGTH, KernelExpansion, evaluate_rows
from .working_image import WorkingImage

FEATURES_PER_SCALE = 4  # two Hessian eigenvalues, the gradient's magnitude, and a contrast
_UNIT_FACTOR = 8  # a derivative saturates above this multiple of its mean magnitude


class PixelEmbedding(NamedTuple):
    """Feature i is gains[i] x / (|x| + units[i]) of a derivative, or gains[i] x of a colour."""

    derivative_sigmas: Array  # (S,), ascending: of the first channel
    colour_sigma: float  # of every channel
    units: Array  # (4 S,)
    gains: Array  # (4 S + D,)

    def compress(self, samples: Array) -> Array:
        """Return the (N, d) features of the result of `sample_derivatives`."""
        planes = np.zeros((len(self.gains), pad_to_lanes(len(samples))), np.float32)
        planes[:, : len(samples)] = samples.T
        _compress_derivatives(planes, self.units, self.gains)
        return planes[:, : len(samples)].T


class PixelClassifier(NamedTuple):
    """Class costs on pixels."""

    embedding: PixelEmbedding
    expansion: KernelExpansion

    def compute_costs(self, image: WorkingImage) -> Array:
        """Return the (H, K, W) class costs of `image`."""
        derivative_sigmas, colour_sigma, units, gains = self.embedding
        levels = get_levels(image, derivative_sigmas, colour_sigma)
        height, width = image.values.shape[:2]
        costs = np.empty((height, len(self.expansion.biases), levels.shape[2] - 2), np.float32)
        arguments = levels, units, gains, *self.expansion.pack(), costs
        run_by_size(_compute_cost_rows, height, height * width * len(gains), *arguments)
        return as_contiguous(costs[..., :width])


def get_levels(image: WorkingImage, derivative_sigmas: Array, colour_sigma: float) -> Array:
    """Return `compute_levels` of `image`, which is computed once."""
    key = "levels", *derivative_sigmas.tolist(), colour_sigma
    return image.memoize(key, lambda: compute_levels(image.values, derivative_sigmas, colour_sigma))


def compute_levels(values: Array, derivative_sigmas: Array, colour_sigma: float) -> Array:
    """Return (S + D, H + 2, W + padding): the smoothed planes, with a mirrored margin of 1."""
    height, width, channel_count = values.shape
    scale_count, padded_width = len(derivative_sigmas), max(pad_to_lanes(width), RUN_LENGTH)
    levels = np.empty((scale_count + channel_count, height + 2, padded_width + 2), np.float32)
    interiors = levels[:, 1:-1, 1 : width + 1]
    # Each scale is smoothed from the previous one, whose smoothness allows a dilated filter.
    plane, previous_sigma = values[..., 0], 0.0
    for index, sigma in enumerate(derivative_sigmas.tolist()):
        dilation = max(int(previous_sigma), 1)
        plane = gaussian_blur(plane, math.sqrt(sigma**2 - previous_sigma**2), dilation)
        interiors[index] = plane
        previous_sigma = sigma
    interiors[scale_count:] = gaussian_blur(values, colour_sigma).transpose(2, 0, 1)
    # Mirror about the outermost pixels. The right margin also fills the padding.
    levels[:, :, 0] = levels[:, :, 2]
    levels[:, :, width + 1 :] = levels[:, :, width - 1, None]
    levels[:, 0] = levels[:, 2]
    levels[:, -1] = levels[:, -3]
    return levels


def sample_derivatives(levels: Array, scale_count: int, rows: Array, columns: Array) -> Array:
    """Return (N, d): the derivatives and colours of the pixels at `rows` and `columns`."""
    count, pitch = pad_to_lanes(len(rows)), levels.shape[2]
    corners = np.zeros(count, int)
    corners[: len(rows)] = rows * pitch + columns
    offsets = np.add.outer(pitch * np.arange(3), np.arange(3))
    # The 3 x 3 windows form three rows, in which adjacent pixels are `count` apart.
    windows = levels.reshape(len(levels), -1).take(offsets[..., None] + corners, 1, mode="clip")
    out = np.empty((len(levels) + (FEATURES_PER_SCALE - 1) * scale_count, count), np.float32)
    _compute_derivatives(windows.reshape(len(levels), 3, -1), 0, count, scale_count, out)
    return out[:, : len(rows)].T


def fit_pixel_embedding(
    samples: Array,
    derivative_sigmas: Array,
    colour_sigma: float,
    colour_weight: float,
    noise: float,
) -> PixelEmbedding:
    """Scale the derivatives to a total variance of 1, and the colours to `colour_weight`²."""
    count = FEATURES_PER_SCALE * len(derivative_sigmas)
    derivatives, colours = samples.T[:count], samples.T[count:]
    magnitudes = np.abs(derivatives)
    # The eigenvalues shrink with sigma², and the gradient with sigma.
    floors = noise / derivative_sigmas[:, None] ** np.array([2, 2, 1, 0])
    units = (_UNIT_FACTOR * (magnitudes.mean(1) + floors.ravel())).astype(np.float32)
    variances = (derivatives / (magnitudes + units[:, None])).var(1)
    gains = np.empty(samples.shape[1], np.float32)
    gains[:count] = (count * (variances + (0.1 / _UNIT_FACTOR) ** 2)) ** -0.5
    gains[count:] = colour_weight / (colours.var(1).sum() ** 0.5 + 4 * noise)
    return PixelEmbedding(derivative_sigmas, colour_sigma, units, gains)


@nonallocating
def _compute_derivatives(levels: Array, y: int, step: int, scale_count: int, out: Array) -> None:
    """Write the derivatives and colours of row `y` to (d, W) `out`; columns are `step` apart."""
    size, width = out.shape
    pitch, level_size = levels.shape[2], levels.shape[1] * levels.shape[2]
    half, quarter = splat(np.float32(0.5)), splat(np.float32(0.25))
    row = (y + 1) * pitch + step
    for scale in range(scale_count):
        for x in range(0, width, LANES):
            i, target = scale * level_size + row + x, scale * FEATURES_PER_SCALE * width + x
            centre, left, right = load(levels, i), load(levels, i - step), load(levels, i + step)
            up, down = load(levels, i - pitch), load(levels, i + pitch)
            falling = load(levels, i - pitch - step) + load(levels, i + pitch + step)
            rising = load(levels, i - pitch + step) + load(levels, i + pitch - step)
            # The Hessian's eigenvalues are mean ± radius.
            horizontal, vertical = half * (left + right), half * (up + down)
            mean = (horizontal - centre) + (vertical - centre)
            stretch, shear = horizontal - vertical, quarter * (falling - rising)
            radius = sqrt_lanes(stretch * stretch + shear * shear)
            dx, dy = right - left, down - up
            contrast = load(levels, scale_count * level_size + row + x) - centre
            store(out, target, mean + radius)
            store(out, target + width, mean - radius)
            store(out, target + 2 * width, half * sqrt_lanes(dx * dx + dy * dy))
            store(out, target + 3 * width, contrast)
    first = FEATURES_PER_SCALE * scale_count
    for channel in range(size - first):
        for x in range(0, width, LANES):
            colour = load(levels, (scale_count + channel) * level_size + row + x)
            store(out, (first + channel) * width + x, colour)


@nonallocating
def _compress_derivatives(planes: Array, units: Array, gains: Array) -> None:
    """Convert the (d, W) result of `_compute_derivatives` to features, in place."""
    size, width = planes.shape
    for index in range(size):
        gain, unit = splat(gains[index]), splat(units[min(index, len(units) - 1)])
        for i in range(index * width, (index + 1) * width, LANES):
            value = load(planes, i)
            if index < len(units):  # a derivative; min(x, -x) is -|x|
                value = value / (unit - fast_min(value, -value))
            store(planes, i, gain * value)


@serial
def _compute_cost_rows(
    start: int,
    stop: int,
    levels: Array,
    units: Array,
    gains: Array,
    table: Array,
    weights: Array,
    biases: Array,
    out: Array,
) -> None:
    """Evaluate an expansion on the features of each row, which stay in the processor's cache."""
    features = np.empty((1, len(gains), out.shape[2]), np.float32)
    # NumPy integers, as Numba compiles a callee again for a literal argument.
    zero, one = np.int64(0), np.int64(1)
    for y in range(start, stop):
        _compute_derivatives(levels, y, one, len(units) // FEATURES_PER_SCALE, features[0])
        _compress_derivatives(features[0], units, gains)
        evaluate_rows(zero, one, features, table, weights, biases, out[y : y + 1])
