"""The one rule for the working scale, of whole images and of tiles."""

import math

import numpy as np

from ..._core.arrays import Array
from .config import Config
from .working_image import NATIVE_SCALE

MAX_FACTOR = 16
PROBE_SIDE = 6 * MAX_FACTOR  # exceeds the longest lag of `choose_scale`, 5 * MAX_FACTOR


def get_size_factor(shape: tuple[int, ...], config: Config, band_count: int = 1) -> float:
    """Return the factor that the image's size alone suggests."""
    side = (shape[0] * shape[1]) ** 0.5
    # With many bands one pixel determines its class, so the cells may be as small as pixels.
    is_spectral = band_count > config.max_channels
    min_side = config.min_spectral_side if is_spectral else config.min_working_side
    if side < min_side:
        return max(side / min_side, 0.25)
    return max(min(round(side / config.working_side), min(shape) // 32, MAX_FACTOR), 1)


def choose_scale(
    shape: tuple[int, ...], band_count: int, probes: Array | None, config: Config
) -> int:
    """Return `scale` for an image of `shape`. A large one needs (N, h, w, D) `probes`.

    The image is reduced to about `working_side`, or to twice that if it has detail there, or
    less still while the reduction would average its texture away.
    """
    factor = get_size_factor(shape, config, band_count)
    if probes is None or factor <= 1:
        return round(NATIVE_SCALE * factor)

    # A blank margin does not count towards the size.
    deviations = probes[:, ::3, ::3].std((1, 2)).sum(1)
    is_textured = deviations >= config.min_probe_contrast * np.quantile(deviations, 0.9)
    probes = probes[is_textured]
    factor = max(round(factor * is_textured.mean() ** 0.5), 1)

    def compute_difference(lag: int) -> float:
        """Return the mean absolute difference at `lag` in every sixth row, plus that in columns."""
        lines = probes[:, ::6], probes[:, :, ::6].swapaxes(1, 2)
        return sum(float(abs(line[:, :, lag:] - line[:, :, :-lag]).mean()) for line in lines)

    def is_averaged_away(lag: int) -> bool:
        # Each maximum is over several lags, as the difference is 0 at a texture's period.
        short_difference = max(map(compute_difference, range(max(lag - 2, 1), lag + 1)))
        long_difference = max(compute_difference(2 * lag), compute_difference(5 * lag))
        return short_difference > config.max_detail_ratio * long_difference

    factor = int(factor)
    half = math.ceil(factor / 2)
    if compute_difference(half) > config.min_detail_ratio * compute_difference(2 * half):
        factor = half
    while factor > 1 and is_averaged_away(factor):
        factor //= 2
    return NATIVE_SCALE * factor
