"""Units of length and time. The argument parser uses this module, so it does not import NumPy."""

import re
from typing import NamedTuple

# The symbol, the name in OME-NGFF, and the size in metres or seconds.
_LENGTH_UNITS = [
    ("pm", "picometer", 1e-12),
    ("Å", "angstrom", 1e-10),
    ("nm", "nanometer", 1e-9),
    ("µm", "micrometer", 1e-6),
    ("mm", "millimeter", 1e-3),
    ("cm", "centimeter", 1e-2),
    ("dm", "decimeter", 0.1),
    ("m", "meter", 1.0),
    ("km", "kilometer", 1e3),
    ("in", "inch", 0.0254),
    ("ft", "foot", 0.3048),
]
_TIME_UNITS = [
    ("ns", "nanosecond", 1e-9),
    ("µs", "microsecond", 1e-6),
    ("ms", "millisecond", 1e-3),
    ("s", "second", 1.0),
    ("min", "minute", 60.0),
    ("h", "hour", 3600.0),
    ("d", "day", 86400.0),
]
METRES_PER_UNIT = {symbol: size for symbol, _, size in _LENGTH_UNITS}
SECONDS_PER_UNIT = {symbol: size for symbol, _, size in _TIME_UNITS}
UNIT_NAMES = {symbol: name for symbol, name, _ in _LENGTH_UNITS + _TIME_UNITS}
# By lower-case spelling. ImageJ escapes the characters outside ASCII.
_UNIT_SYNONYMS = {
    **{name: symbol for symbol, name in UNIT_NAMES.items()},
    **dict.fromkeys(("um", "μm", "\\u00b5m", "micron"), "µm"),
    **dict.fromkeys(("å", "\\u00c5", "\\u212b"), "Å"),
    "inches": "in",
    "feet": "ft",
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
