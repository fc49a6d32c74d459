"""Units of length. This module does not import NumPy, because the argument parser uses it."""

import re
from typing import NamedTuple

METRES_PER_UNIT = {
    **{"Å": 1e-10, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3},
    **{"in": 0.0254, "ft": 0.3048},
}
_UNIT_SYNONYMS = {
    **dict.fromkeys(("um", "μm", "\\u00b5m", "micron", "micrometer"), "µm"),
    **{"å": "Å", "angstrom": "Å", "nanometer": "nm", "millimeter": "mm", "centimeter": "cm"},
    **{"meter": "m", "kilometer": "km", "inch": "in", "foot": "ft"},
}


class PixelSize(NamedTuple):
    """The physical size of a pixel, in the unit in which areas are reported."""

    width: float
    height: float
    unit: str  # a key of METRES_PER_UNIT

    @property
    def metres(self) -> tuple[float, float]:
        """The width and height in metres."""
        return self.width * METRES_PER_UNIT[self.unit], self.height * METRES_PER_UNIT[self.unit]


def create_pixel_size(width: float, height: float, unit_name: object) -> PixelSize | None:
    """Return a `PixelSize`, or None if `unit_name` is no unit of length or a side is invalid."""
    name = str(unit_name).strip().lower().removesuffix("s").replace("metre", "meter")
    unit = _UNIT_SYNONYMS.get(name, name)
    is_valid = unit in METRES_PER_UNIT and all(0 < side < float("inf") for side in (width, height))
    return PixelSize(float(width), float(height), unit) if is_valid else None


def parse_pixel_size(text: str) -> PixelSize | None:
    """Parse "0.5um" or "0.5x0.6um" (width x height). Return None if `text` is neither."""
    number = r"(\d*\.?\d+(?:e[-+]?\d+)?)"
    match = re.fullmatch(rf"{number}(?:\s*[x×]\s*{number})?\s*(\D+)", text.strip())
    return match and create_pixel_size(float(match[1]), float(match[2] or match[1]), match[3])
