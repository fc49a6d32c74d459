"""Find the classes in a marker image.

The rule: markers are the pixels that differ from the background, and each colour that is painted
solidly, or that mostly touches no other, is a class. The other pixels are antialiasing.

The background is the first of these that applies:

1. The image itself, if the file is a copy of it.
2. The value 0, in a grey or palette file that is not mostly white or transparent. Its values are
   then the class numbers.
3. Transparency; or else the most common colour, if that is neutral; or else black.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import ndimage

from .._core.arrays import Array
from .._core.palette import Color
from .._core.preprocessing import get_full_scale
from .._core.windows import Window, get_probe_windows, iterate_windows
from .masks import SCAN_WINDOW_SHAPE
from .raster import ImageFileError, Raster
from .reading import convert_to_integers

COLOR_TOLERANCE = 16  # 8-bit colours that differ by less in every channel are one class
_DECODER_TOLERANCE = 4  # two programs decode most pixels of a JPEG to within this many levels
_UNMARKED, _BLACK, _WHITE = -1, 0, 0xFFFFFF  # codes
_MAX_COLORS, _MAX_DISTINCT_CODES = 255, 2**16
_MIN_OPACITY = 0.2
_MAX_NOISY_FRACTION = 2 / 3  # of pixels that are neither background nor solid paint
_MIN_BRUSH_LEVEL = 64  # a darker grey is too faint to paint with
_MIN_SOLID_COUNT = 6  # equal pixels in the 3 x 3 neighbourhood of a line two pixels wide
_MIN_LINE_AREA_ON_COPY = 10  # fewer pixels of a colour may be decoding errors
_MAX_DISCARDED_COMPONENT_AREA = 20
_NO_BACKGROUND = (
    "has no plain background: paint the markers on a transparent, white or black layer, "
    "or on a lossless copy of the image"
)
_NO_UNIFORM_COLOR = "has markers of no uniform colour: paint with a wider, hard, opaque brush"


class _Areas(NamedTuple):
    """The number of marked pixels, by code."""

    total: Counter[int]
    solid: Counter[int]  # those with `_MIN_SOLID_COUNT` equal pixels in their neighbourhood
    isolated: Counter[int]  # those that touch no other marked code


class PaintedLayer:
    """The marker image of `image`. Each pixel has a code: its value, or its colour as 0xRRGGBB."""

    def __init__(self, raster: Raster, image: Raster, is_label_map: bool = False) -> None:
        if raster.is_lossy:
            raise ImageFileError(
                f"{raster.name} is in a lossy format, which blurs markers: use PNG"
            )
        self._raster, self._windows = raster, list(iterate_windows(raster.shape, SCAN_WINDOW_SHAPE))
        colors, is_opaque = _sample_colors(raster)
        mode = _find_mode(np.where(is_opaque, _pack_colors(colors), _UNMARKED))
        is_copy = not is_label_map and _is_copy(colors, mode, image)
        self._original = image if is_copy else None
        self._is_numbered = is_label_map or (not is_copy and self._holds_numbers(mode))
        if self._is_numbered:
            self._background = 0
        elif is_copy or not is_opaque.all():
            self._background = _UNMARKED
        else:
            is_neutral = np.ptp(_unpack_colors(mode)) < COLOR_TOLERANCE
            self._background = mode if is_neutral else _BLACK
        areas = self._measure_areas()
        self._codes = np.array(sorted(self._select_class_codes(areas)), np.int64)
        self._has_blends = len(self._codes) < len(areas.total)

    @property
    def classes(self) -> list[tuple[int | None, Color | None]]:
        """Each class's number, if the file holds numbers, and its colour, unless that is grey."""
        codes, palette = self._codes.tolist(), self._raster.palette
        if not self._is_numbered:
            return [(None, tuple(_unpack_colors(code).tolist())) for code in codes]
        if palette is None or (palette[:, :3] == palette[:, :1]).all():
            return [(code, None) for code in codes]
        return [(code, tuple(palette.take(code, 0, mode="clip")[:3].tolist())) for code in codes]

    def read_class_indices(self, window: Window) -> Array | None:
        """Return each pixel's class index from 1, or 0; or None if `window` has no markers."""
        codes = self._read_codes(window)
        is_marked = codes != _UNMARKED
        if not is_marked.any():
            return None
        is_pure = np.isin(codes, self._codes)
        if self._has_blends:
            # A blend on the edge of one marker may have the exact colour of another.
            equal_count, is_isolated = _compare_neighbors(codes)
            is_pure &= is_isolated | (equal_count >= _MIN_SOLID_COUNT - 1)
            components = ndimage.label(is_marked, np.ones((3, 3)))[0]
            discarded = np.setdiff1d(components[is_marked], components[is_pure])
            # A component at the window's edge may be the rim of a marker in the next window.
            areas = np.bincount(components[2:-2, 2:-2].ravel(), minlength=components.max() + 1)
            if (areas[discarded] > _MAX_DISCARDED_COMPONENT_AREA).any():
                raise ImageFileError(f"{self._raster.name} {_NO_UNIFORM_COLOR}")
        return np.where(is_pure, np.searchsorted(self._codes, codes) + 1, 0)

    def _holds_numbers(self, mode: int) -> bool:
        """Return whether case 2 applies to the file, whose most common code is `mode`."""
        raster = self._raster
        if raster.alpha_band is not None:
            return False
        tiles = (raster.read_samples(window).values for window in self._windows)
        if len(raster.bands) > 1 and any((tile != tile[..., :1]).any() for tile in tiles):
            return False
        if raster.palette is not None:  # index 0 is the background, whatever its colour
            first_entry = raster.palette[0].tolist()
            is_transparent = len(first_entry) == 4 and first_entry[3] == 0
            if mode == (_UNMARKED if is_transparent else _pack_colors(first_entry[:3])):
                return True
        elif get_full_scale(raster.samples.dtype) == 1 or mode == _UNMARKED:
            return True  # floats have no white, and no-data is no paint
        return mode not in (_WHITE, _UNMARKED)

    def _read_codes(self, window: Window) -> Array:
        """Return each pixel's code, or `_UNMARKED` for the background."""
        if self._is_numbered:
            values, valid_mask = self._raster.read_samples(window)
            plane = np.nan_to_num(values[..., 0])
            if valid_mask is not None:
                plane[~valid_mask] = 0
            codes = convert_to_integers(self._raster.name, plane)
            if codes.min() < 0:
                raise ImageFileError(f"{self._raster.name} has the negative value {codes.min()}")
            return np.where(codes == 0, _UNMARKED, codes)
        colors, is_marked = _read_colors(self._raster, window)
        if self._original:
            original_colors = _read_colors(self._original, window)[0]
            is_marked &= _compute_distances(colors, original_colors) >= COLOR_TOLERANCE
        codes = _pack_colors(colors)
        return np.where(is_marked & (codes != self._background), codes, _UNMARKED)

    def _measure_areas(self) -> _Areas:
        areas = _Areas(Counter(), Counter(), Counter())
        for window in self._windows:
            codes = self._read_codes(window)
            if (is_marked := codes != _UNMARKED).any():
                equal_count, is_isolated = _compare_neighbors(codes)
                is_solid = equal_count >= _MIN_SOLID_COUNT
                areas.total.update(_count_values(codes[is_marked]))
                areas.solid.update(_count_values(codes[is_marked & is_solid]))
                areas.isolated.update(_count_values(codes[is_marked & is_isolated]))
            if len(areas.total) > _MAX_DISTINCT_CODES:
                raise ImageFileError(f"{self._raster.name} {_NO_BACKGROUND}")
        return areas

    def _select_class_codes(self, areas: _Areas) -> list[int]:
        """Return the codes that are classes, rather than antialiasing."""
        raster, (total, solid, isolated) = self._raster, areas
        is_8_bit_gray = raster.samples.dtype == np.uint8 and raster.palette is None
        may_be_gray_paint = is_8_bit_gray and max(total, default=0) >= _MIN_BRUSH_LEVEL
        if not total or (self._is_numbered and not may_be_gray_paint):
            return list(total)
        if total.total() - solid.total() > _MAX_NOISY_FRACTION * math.prod(raster.shape):
            raise ImageFileError(f"{raster.name} {_NO_BACKGROUND}")

        min_line_area = _MIN_LINE_AREA_ON_COPY if self._original else 1
        lines = {code for code, area in total.items() if min_line_area <= area < 2 * isolated[code]}
        # Of several similar colours, the one with the most solid paint becomes the class.
        candidates = sorted(lines | set(solid), key=lambda code: (-solid[code], -total[code], code))
        if self._is_numbered and len(candidates) > len(total) / 2:
            return list(total)  # a label map: antialiasing would add more values
        background = [] if self._background == _UNMARKED else [self._background]
        class_codes: list[int] = []
        for code in candidates:
            known_colors = _unpack_colors(background + class_codes)
            if (_compute_distances(known_colors, _unpack_colors(code)) >= COLOR_TOLERANCE).all():
                class_codes.append(code)
            if len(class_codes) > _MAX_COLORS:
                break
        if not 1 <= len(class_codes) <= _MAX_COLORS:
            raise ImageFileError(f"{raster.name} {_NO_UNIFORM_COLOR}")
        return class_codes


def _is_copy(colors: Array, mode: int, image: Raster) -> bool:
    """Return whether the sample `colors` equals most pixels of `image` that differ from `mode`."""
    if mode == _UNMARKED or len(np.unique(_pack_colors(colors))) <= 2:
        return False  # a binary label map may equal a binary image
    image_colors = _sample_colors(image)[0]
    is_content = _compute_distances(image_colors, _unpack_colors(mode)) > 2 * _DECODER_TOLERANCE
    is_equal = _compute_distances(image_colors, colors) <= _DECODER_TOLERANCE
    return bool(np.count_nonzero(is_equal & is_content) > np.count_nonzero(is_content) / 2)


def _sample_colors(raster: Raster) -> tuple[Array, Array]:
    """Return `_read_colors` of the probe windows, as (N, 3) and (N,) arrays."""
    probes = [_read_colors(raster, window) for window in get_probe_windows(raster.shape)]
    colors, masks = zip(*probes, strict=True)
    return np.reshape(colors, (-1, 3)), np.ravel(masks)


def _read_colors(raster: Raster, window: Window) -> tuple[Array, Array]:
    """Return the (H, W, 3) colours from 0 to 255, and the (H, W) mask of opaque pixels."""
    values, is_opaque = raster.decode(window, _MIN_OPACITY)
    values = values[..., : 3 if values.shape[2] >= 3 else 1]
    if values.dtype != np.uint8:
        intensities = np.nan_to_num(values / get_full_scale(values.dtype))
        values = (255 * intensities.clip(0, 1)).round()
    colors = np.broadcast_to(values, (*values.shape[:2], 3)).astype(np.int32)
    return colors, np.ones(values.shape[:2], bool) if is_opaque is None else is_opaque


def _compare_neighbors(codes: Array) -> tuple[Array, Array]:
    """Count each pixel's code in its 3 x 3 neighbourhood; also return if the rest is unmarked."""
    neighborhoods = sliding_window_view(np.pad(codes, 1, constant_values=_UNMARKED), (3, 3))
    equal_count, is_isolated = np.zeros(codes.shape, np.uint8), np.ones(codes.shape, bool)
    for row, column in np.ndindex(3, 3):
        neighbor = neighborhoods[..., row, column]
        is_equal = neighbor == codes
        equal_count += is_equal
        is_isolated &= is_equal | (neighbor == _UNMARKED)
    return equal_count, is_isolated


def _compute_distances(colors: Array, other_colors: Array) -> Array:
    return abs(colors - other_colors).max(axis=-1)


def _count_values(values: Array) -> Counter[int]:
    distinct, counts = np.unique(values, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def _find_mode(values: Array) -> int:
    return _count_values(values).most_common(1)[0][0]


def _pack_colors(colors: ArrayLike) -> Array:
    red, green, blue = np.moveaxis(np.asarray(colors), -1, 0)
    return red << 16 | green << 8 | blue


def _unpack_colors(codes: ArrayLike) -> Array:
    return (np.asarray(codes, np.int64)[..., None] >> np.array([16, 8, 0])) & 0xFF
