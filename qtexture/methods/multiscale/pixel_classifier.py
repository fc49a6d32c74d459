"""Class costs on pixels, from smoothed colours and rotation-invariant derivatives."""

from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.jit import inner, nonallocating
from ..._core.simd import LANES, fast_min, load, pad_to_lanes, splat, sqrt_lanes, store
from ..._core.threads import map_parallel
from ...stages.smoothing import gaussian_blur
from .kernel_ridge import KernelExpansion

FEATURES_PER_SCALE = 4  # two Hessian eigenvalues, the gradient's magnitude, and a contrast
_STRIP_HEIGHT = 32  # rows whose features are in memory at once


class PixelEmbedding(NamedTuple):
    """Feature i is gains[i] x / sqrt(|x| + units[i]) of a derivative, or gains[i] x of a colour."""

    derivative_sigmas: Array  # (S,): of the first channel
    colour_sigma: float  # of every channel
    units: Array  # (4 S,)
    gains: Array  # (4 S + D,)

    def transform(self, levels: Array, start: int, stop: int) -> Array:
        """Return the (stop - start, d, padded width) features of those rows of the image."""
        out = np.empty((stop - start, len(self.gains), levels.shape[2] - 2), np.float32)
        _compute_features(levels, start, self.units, self.gains, out)
        return out

    def transform_windows(self, windows: Array) -> Array:
        """Return the (N, d) features of the pixels that `gather_windows` extracted."""
        count, level_count = windows.shape[:2]
        levels = np.zeros((level_count, 3, pad_to_lanes(3 * count) + 2), np.float32)
        levels[..., : 3 * count] = windows.transpose(1, 2, 0, 3).reshape(level_count, 3, -1)
        return self.transform(levels, 0, 1)[0, :, : 3 * count : 3].T


class PixelClassifier(NamedTuple):
    """Class costs on pixels."""

    embedding: PixelEmbedding
    expansion: KernelExpansion

    def compute_costs(self, values: Array) -> Array:
        """Return the (H, K, W) class costs of the (H, W, D) working `values`."""
        sigmas = self.embedding.derivative_sigmas, self.embedding.colour_sigma
        return self.evaluate_levels(compute_levels(values, *sigmas), values.shape[1])

    def evaluate_levels(self, levels: Array, width: int) -> Array:
        """Return the (H, K, `width`) class costs from the result of `compute_levels`."""
        height = levels.shape[1] - 2
        costs = np.empty((height, len(self.expansion.biases), width), np.float32)

        def evaluate_strip(start: int) -> None:
            stop = min(start + _STRIP_HEIGHT, height)
            features = self.embedding.transform(levels, start, stop)
            costs[start:stop] = self.expansion.evaluate(features)[..., :width]

        map_parallel(evaluate_strip, range(0, height, _STRIP_HEIGHT))
        return costs


def compute_levels(values: Array, derivative_sigmas: Array, colour_sigma: float) -> Array:
    """Return (S + D, H + 2, W + padding): the smoothed planes, with a mirrored margin of 1."""
    height, width, _ = values.shape
    channels = np.ascontiguousarray(values.transpose(2, 0, 1))
    sources = [(channels[0], sigma) for sigma in derivative_sigmas]
    sources += [(channel, colour_sigma) for channel in channels]
    levels = np.empty((len(sources), height + 2, pad_to_lanes(width) + 2), np.float32)
    for level, (channel, sigma) in zip(levels, sources, strict=True):
        level[1:-1, 1 : width + 1] = gaussian_blur(channel, float(sigma))
    levels[:, :, 0], levels[:, :, width + 1 :] = levels[:, :, 2], levels[:, :, width - 1, None]
    levels[:, 0], levels[:, -1] = levels[:, 2], levels[:, -3]
    return levels


def gather_windows(levels: Array, rows: Array, columns: Array) -> Array:
    """Return (N, levels, 3, 3): the windows around the pixels at `rows` and `columns`."""
    pitch, offsets = levels.shape[2], np.arange(3)
    indices = (rows * pitch + columns)[:, None, None] + pitch * offsets[:, None] + offsets
    return levels.reshape(len(levels), -1).take(indices, 1).swapaxes(0, 1)


def fit_pixel_embedding(
    windows: Array,
    derivative_sigmas: Array,
    colour_sigma: float,
    colour_weight: float,
    noise: float,
) -> PixelEmbedding:
    """Scale the derivatives to a total variance of 1, and the colours to `colour_weight`²."""
    count = FEATURES_PER_SCALE * len(derivative_sigmas)
    size = count + windows.shape[1] - len(derivative_sigmas)
    # A large unit, with its root as the gain, leaves a derivative as it is.
    units, gains = np.full(count, 1e8, np.float32), np.ones(size, np.float32)
    gains[:count] = 1e4
    embedding = PixelEmbedding(derivative_sigmas, colour_sigma, units, gains)
    derivatives, colours = np.split(embedding.transform_windows(windows), [count], 1)
    # The eigenvalues shrink with sigma², and the gradient with sigma.
    floors = noise / derivative_sigmas[:, None] ** np.array([2, 2, 1, 0])
    units = (np.abs(derivatives).mean(0) + floors.ravel()).astype(np.float32)
    deviations = (derivatives / np.sqrt(np.abs(derivatives) + units)).std(0)
    gains[:count] = 1 / (np.hypot(deviations, np.sqrt(units) / 10) * count**0.5)
    gains[count:] = colour_weight / (np.sqrt(colours.var(0).sum()) + 4 * noise)
    return PixelEmbedding(derivative_sigmas, colour_sigma, units, gains)


@inner
def _store_compressed(out: Array, index: int, value: Any, unit: float, gain: float) -> None:
    magnitude = -fast_min(value, -value)
    store(out, index, splat(gain) * value / sqrt_lanes(magnitude + splat(unit)))


@nonallocating
def _compute_features(levels: Array, start: int, units: Array, gains: Array, out: Array) -> None:
    """Write the features of the image's rows from `start` to (h, d, W) `out`."""
    height, size, width = out.shape
    pitch, level_size = levels.shape[2], levels.shape[1] * levels.shape[2]
    scale_count = len(units) // FEATURES_PER_SCALE
    half, quarter = splat(np.float32(0.5)), splat(np.float32(0.25))
    for y in range(height):
        row = (start + y + 1) * pitch + 1
        for scale in range(scale_count):
            first = scale * FEATURES_PER_SCALE
            for x in range(0, width, LANES):
                i, target = scale * level_size + row + x, (y * size + first) * width + x
                centre, left, right = load(levels, i), load(levels, i - 1), load(levels, i + 1)
                up, down = load(levels, i - pitch), load(levels, i + pitch)
                falling = load(levels, i - pitch - 1) + load(levels, i + pitch + 1)
                rising = load(levels, i - pitch + 1) + load(levels, i + pitch - 1)
                # The Hessian's eigenvalues are mean ± radius.
                horizontal, vertical = half * (left + right), half * (up + down)
                mean = (horizontal - centre) + (vertical - centre)
                stretch, shear = horizontal - vertical, quarter * (falling - rising)
                radius = sqrt_lanes(stretch * stretch + shear * shear)
                dx, dy = right - left, down - up
                gradient = half * sqrt_lanes(dx * dx + dy * dy)
                contrast = load(levels, scale_count * level_size + row + x) - centre
                _store_compressed(out, target, mean + radius, units[first], gains[first])
                for offset, value in enumerate((mean - radius, gradient, contrast), 1):
                    index = first + offset
                    _store_compressed(
                        out, target + offset * width, value, units[index], gains[index]
                    )
        for index in range(len(units), size):
            source = (scale_count + index - len(units)) * level_size + row
            for x in range(0, width, LANES):
                value = splat(gains[index]) * load(levels, source + x)
                store(out, (y * size + index) * width + x, value)
