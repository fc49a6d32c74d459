"""The colours in which labels are shown."""

import colorsys
from collections.abc import Mapping, Sequence

import numpy as np

from .arrays import Array
from .validation import ParameterError

type Color = tuple[int, ...]  # (r, g, b), each from 0 to 255
type ClassColors = Mapping[int, Sequence[int]]

# Okabe and Ito's colours come first, since readers with colour blindness can distinguish them.
_FIXED_COLORS = (
    "000000 0072b2 e69f00 009e73 d55e00 cc79a7 56b4e9 f0e442 6a3d9a bbbbbb 8c510a b2df8a"
)
# The other colours step through the hues by the golden ratio, and cycle through these.
_GOLDEN_RATIO = 0.618034
_SATURATIONS, _BRIGHTNESSES = (0.85, 0.45, 0.65), (0.95, 0.6, 0.8, 0.7)


def _create_palette() -> Array:
    colors = [tuple(bytes.fromhex(code)) for code in _FIXED_COLORS.split()]
    for i in range(256 - len(colors)):
        hsv = i * _GOLDEN_RATIO % 1, _SATURATIONS[i % 3], _BRIGHTNESSES[i % 4]
        colors.append(tuple(round(255 * value) for value in colorsys.hsv_to_rgb(*hsv)))
    return np.array(colors, np.uint8)


PALETTE = _create_palette()  # (256, 3); label 0, for invalid pixels, is black


def get_label_colors(labels: Array, class_colors: ClassColors | None = None) -> Array:
    """Return the (..., 3) uint8 colours of `labels`. The defaults repeat after label 255."""
    indices = labels
    if labels.max(initial=0) > 255:
        indices = np.where(labels > 0, (labels - 1) % 255 + 1, 0)
    colors = PALETTE[indices]
    for label, color in (class_colors or {}).items():
        if np.shape(color) != (3,) or not all(value in range(256) for value in color):
            raise ParameterError(
                "class_colors", f"must map to three integers from 0 to 255, not {color!r}"
            )
        colors[labels == label] = color
    return colors
