"""Units of length and time. The argument parser uses this module, so it does not import NumPy."""

import re
from typing import NamedTuple

METRES_PER_UNIT = {
    **{"pm": 1e-12, "Å": 1e-10, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "dm": 0.1},
    **{"m": 1.0, "km": 1e3, "in": 0.0254, "ft": 0.3048},
}
SECONDS_PER_UNIT = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}
_UNIT_SYNONYMS = {
    **dict.fromkeys(("um", "μm", "\\u00b5m", "micron", "micrometer"), "µm"),
    **dict.fromkeys(("å", "\\u00c5", "\\u212b", "angstrom"), "Å"),
    **{"picometer": "pm", "nanometer": "nm", "millimeter": "mm", "centimeter": "cm"},
    **{"decimeter": "dm", "meter": "m", "kilometer": "km"},
    **{"inch": "in", "inches": "in", "foot": "ft", "feet": "ft"},
    **{"nanosecond": "ns", "microsecond": "µs", "millisecond": "ms", "second": "s"},
    **{"minute": "min", "hour": "h", "day": "d"},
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


def normalize_unit(unit_name: object) -> str | None:
    """Return the symbol of a unit of length or time, or None if `unit_name` is neither."""
    name = str(unit_name).strip().lower().replace("metre", "meter")
    unit = _UNIT_SYNONYMS.get(name) or _UNIT_SYNONYMS.get(name.removesuffix("s"), name)
    return unit if unit in METRES_PER_UNIT or unit in SECONDS_PER_UNIT else None


def create_pixel_size(
    width: float, height: float, unit_name: object, height_unit_name: object = None
) -> PixelSize | None:
    """Return a `PixelSize`, or None if a unit is no unit of length or a side is invalid."""
    unit, height_unit = normalize_unit(unit_name), normalize_unit(height_unit_name or unit_name)
    if unit not in METRES_PER_UNIT or height_unit not in METRES_PER_UNIT:
        return None
    height *= METRES_PER_UNIT[height_unit] / METRES_PER_UNIT[unit]
    is_valid = all(0 < side < float("inf") for side in (width, height))
    return PixelSize(float(width), float(height), unit) if is_valid else None


def parse_pixel_size(text: str) -> PixelSize | None:
    """Parse "0.5um" or "0.5x0.6um" (width x height). Return None if `text` is neither."""
    number = r"(\d*\.?\d+(?:e[-+]?\d+)?)"
    match = re.fullmatch(rf"{number}(?:\s*[x×]\s*{number})?\s*(\D+)", text.strip())
    return match and create_pixel_size(float(match[1]), float(match[2] or match[1]), match[3])
