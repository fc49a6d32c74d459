"""Display of quaternion arrays: the real part in grey, and the imaginary part as RGB."""

import numpy as np

from qtexture._core.arrays import Array


def get_part(quaternions: Array, part: str) -> Array:
    """Return the "real" or "imaginary" `part` of (H, W, 4), in three channels."""
    return quaternions[..., [0, 0, 0] if part == "real" else [1, 2, 3]]


def compute_white_level(values: Array) -> float:
    """Return the magnitude to display as white: the 99.5th percentile."""
    return float(np.percentile(np.abs(values), 99.5)) or 1.0


def render_signed(quaternions: Array, part: str, white_level: float | None = None) -> Array:
    """Return `part` as RGB, with zero as mid-grey and `white_level` as white."""
    values = get_part(quaternions, part)
    return 0.5 + 0.5 * values / (white_level or compute_white_level(values))
