"""Find the classes in a marker image: its values, or the colours that were painted with.

1. On a copy of the image, the markers are the pixels that differ from it.
2. A grey or palette file is a label map, unless its most common value is white or transparent.
3. On any other layer, the background is transparency, or else the most common colour if that is
   grey or white, or else black.
4. A colour is a class if it fills 3 x 3 pixels or forms lines that touch no other colour. Other
   pixels are antialiasing, and belong to no class.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np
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
_DECODER_TOLERANCE = 4  # two programs decode a JPEG to within this many levels at most pixels
_UNMARKED = -1  # the code of a transparent or background pixel
_MAX_COLORS = 255
_MAX_DISTINCT_CODES = 2**16
_MIN_OPACITY = 0.2
_MIN_BRUSH_LEVEL = 64  # a darker grey is too faint to paint with
_MIN_LINE_AREA_ON_COPY = 10  # fewer pixels of a colour may be decoding errors
_MAX_DISCARDED_COMPONENT_AREA = 20


class PaintedLayer:
    """The marker image of `image`. Each pixel has a code: its value, or its colour as 0xRRGGBB."""

    def __init__(self, raster: Raster, image: Raster, is_label_map: bool = False) -> None:
        if raster.is_lossy:
            raise ImageFileError(
                f"{raster.name} is in a lossy format, which blurs markers: use PNG"
            )
        self._raster, self._background = raster, _UNMARKED
        self._original = image if not is_label_map and _is_copy(raster, image) else None
        self._is_numbered = is_label_map or (self._original is None and self._holds_numbers())
        histogram = self._count_codes()
        self._background = 0 if self._is_numbered else _choose_background(histogram)
        codes = sorted(histogram.keys() - {self._background, _UNMARKED})
        if codes and codes[0] < 0:
            raise ImageFileError(f"{raster.name} has the negative value {codes[0]}")
        may_be_paint = not self._is_numbered or (
            raster.samples.dtype == np.uint8
            and raster.palette is None
            and max(histogram) >= _MIN_BRUSH_LEVEL
        )
        pure_codes = self._find_pure_codes(histogram) if codes and may_be_paint else codes
        self._has_blends, self._codes = pure_codes != codes, np.array(pure_codes, np.int64)

    @property
    def numbers(self) -> list[int | None]:
        """Each class's number, or None if it is identified by its colour."""
        return self._codes.tolist() if self._is_numbered else [None] * len(self._codes)

    @property
    def colors(self) -> list[Color | None]:
        """Each class's colour, or None in a grey label map."""
        palette = self._raster.palette
        if not self._is_numbered:
            return [tuple(color) for color in _unpack_colors(self._codes).tolist()]
        if palette is None or (palette[:, :3] == palette[:, :1]).all():
            return [None] * len(self._codes)
        return [tuple(color) for color in palette.take(self._codes, 0, mode="clip")[:, :3].tolist()]

    def read_class_indices(self, window: Window) -> Array | None:
        """Return each pixel's class index from 1, or 0; or None if `window` has no markers."""
        codes = self._read_codes(window)
        is_marked = codes != _UNMARKED
        if not is_marked.any():
            return None
        is_pure = np.isin(codes, self._codes)
        if self._has_blends and (is_pure != is_marked).any():
            # A blend on the edge of one marker may have the exact colour of another.
            equal_count, is_isolated = _compare_neighbors(codes)
            is_pure &= is_isolated | (equal_count >= 5)
            components = ndimage.label(is_marked, np.ones((3, 3)))[0]
            discarded = np.setdiff1d(components[is_marked], components[is_pure])
            # A component at the window's edge may be the rim of a marker in the next window.
            inner_areas = np.bincount(
                components[2:-2, 2:-2].ravel(), minlength=components.max() + 1
            )
            if (inner_areas[discarded] > _MAX_DISCARDED_COMPONENT_AREA).any():
                raise self._create_brush_error()
        return np.where(is_pure, np.searchsorted(self._codes, codes) + 1, 0)

    def _windows(self) -> Iterator[Window]:
        return iterate_windows(self._raster.shape, SCAN_WINDOW_SHAPE)

    def _holds_numbers(self) -> bool:
        raster = self._raster
        if raster.alpha_band is not None:
            return False
        if len(raster.bands) > 1:
            tiles = (raster.read_samples(window).values for window in self._windows())
            if not all((values == values[..., :1]).all() for values in tiles):
                return False
        if get_full_scale(raster.samples.dtype) == 1:  # booleans, floats and 64-bit integers
            return True
        probes = [raster.read_samples(window) for window in get_probe_windows(raster.shape)]
        mode = _find_mode(np.concatenate([probe.values[..., 0].ravel() for probe in probes]))
        if raster.palette is None:
            return mode != get_full_scale(raster.samples.dtype)
        color = raster.palette.take(mode, axis=0, mode="clip")
        return mode == 0 or not ((color[:3] == 255).all() or 0 in color[3:])

    def _read_codes(self, window: Window) -> Array:
        if self._is_numbered:
            values, is_marked = self._raster.read_samples(window)
            plane = values[..., 0] if is_marked is None else np.where(is_marked, values[..., 0], 0)
            codes = convert_to_integers(self._raster.name, np.nan_to_num(plane))
            return np.where(codes == self._background, _UNMARKED, codes)
        colors, is_marked = _read_colors(self._raster, window)
        if self._original is not None:
            original_colors = _read_colors(self._original, window)[0]
            is_marked &= _compute_distances(colors, original_colors) >= COLOR_TOLERANCE
        codes = _pack_colors(colors)
        return np.where(is_marked & (codes != self._background), codes, _UNMARKED)

    def _count_codes(self) -> Counter[int]:
        histogram: Counter[int] = Counter()
        for window in self._windows():
            histogram.update(_count_values(self._read_codes(window)))
            if len(histogram) > _MAX_DISTINCT_CODES:
                raise self._create_background_error()
        return histogram

    def _find_pure_codes(self, histogram: Counter[int]) -> list[int]:
        """Return the codes that were painted with, ascending."""
        solid: Counter[int] = Counter()
        isolated: Counter[int] = Counter()
        for window in self._windows():
            codes = self._read_codes(window)
            if (is_marked := codes != _UNMARKED).any():
                equal_count, is_isolated = _compare_neighbors(codes)
                solid.update(_count_values(codes[is_marked & (equal_count == 9)]))
                isolated.update(_count_values(codes[is_marked & is_isolated]))
        if histogram[self._background] + solid.total() < histogram.total() / 3:
            raise self._create_background_error()
        min_line_area = 1 if self._original is None else _MIN_LINE_AREA_ON_COPY
        codes = sorted(histogram.keys() - {self._background, _UNMARKED})
        candidates = [
            code
            for code in codes
            if solid[code]
            or (isolated[code] > histogram[code] / 2 and histogram[code] >= min_line_area)
        ]
        if self._is_numbered and len(candidates) > len(codes) / 2:
            return codes  # a label map: antialiasing would add more values than it blends
        pure = [] if self._background == _UNMARKED else [self._background]
        for code in sorted(candidates, key=lambda code: (-solid[code], -histogram[code])):
            distances = _compute_distances(_unpack_colors(pure), _unpack_colors([code]))
            if (distances >= COLOR_TOLERANCE).all():
                pure.append(code)
            if len(pure) > _MAX_COLORS + 1:
                raise self._create_brush_error()
        if not (pure_codes := sorted(set(pure) - {self._background})):
            raise self._create_brush_error()
        return pure_codes

    def _create_background_error(self) -> ImageFileError:
        return ImageFileError(
            f"{self._raster.name} has no plain background: paint the markers on a transparent, "
            "white or black layer, or on a lossless copy of the image"
        )

    def _create_brush_error(self) -> ImageFileError:
        return ImageFileError(
            f"{self._raster.name} has markers of no uniform colour: paint with a hard, opaque brush"
        )


def _is_copy(raster: Raster, image: Raster) -> bool:
    """Return whether `raster` shows `image` at most pixels that a plain background would not."""
    windows = get_probe_windows(raster.shape)

    def sample_colors(source: Raster) -> Array:
        return np.concatenate([_read_colors(source, each)[0].reshape(-1, 3) for each in windows])

    colors = sample_colors(raster)
    codes = _pack_colors(colors)
    if len(np.unique(codes)) <= 2:  # a binary label map may equal a binary image
        return False
    image_colors, background = sample_colors(image), _unpack_colors([_find_mode(codes)])
    is_content = _compute_distances(image_colors, background) > 2 * _DECODER_TOLERANCE
    is_equal = _compute_distances(image_colors, colors) <= _DECODER_TOLERANCE
    return bool(np.count_nonzero(is_equal & is_content) > np.count_nonzero(is_content) / 2)


def _read_colors(raster: Raster, window: Window) -> tuple[Array, Array]:
    """Return the (H, W, 3) colours from 0 to 255, and the (H, W) mask of opaque pixels."""
    values, is_opaque = raster.decode(window, _MIN_OPACITY)
    values = values[..., : 3 if values.shape[2] >= 3 else 1]
    if values.dtype != np.uint8:
        scale = get_full_scale(values.dtype)
        values = (np.nan_to_num(values).astype(float).clip(0, scale) * (255 / scale)).round()
    colors = np.broadcast_to(values, (*values.shape[:2], 3)).astype(np.int32)
    return colors, np.ones(values.shape[:2], bool) if is_opaque is None else is_opaque


def _compute_distances(colors: Array, other_colors: Array) -> Array:
    return abs(colors - other_colors).max(axis=-1)


def _find_mode(values: Array) -> int:
    return Counter(_count_values(values)).most_common(1)[0][0]


def _choose_background(histogram: Counter[int]) -> int:
    """Return the code of transparency, or else of the modal colour if it is grey, or of black."""
    if _UNMARKED in histogram:
        return _UNMARKED
    mode = histogram.most_common(1)[0][0]
    return mode if np.ptp(_unpack_colors([mode])) < COLOR_TOLERANCE else 0


def _compare_neighbors(codes: Array) -> tuple[Array, Array]:
    """Return each 3 x 3 block's count of its centre's code, and whether the rest is unmarked."""
    padded = np.pad(codes, 1, constant_values=_UNMARKED)
    equal_count, is_isolated = np.zeros(codes.shape, np.uint8), np.ones(codes.shape, bool)
    for row, column in product(range(3), repeat=2):
        neighbor = padded[row:, column:][: codes.shape[0], : codes.shape[1]]
        is_equal = neighbor == codes
        equal_count += is_equal
        is_isolated &= is_equal | (neighbor == _UNMARKED)
    return equal_count, is_isolated


def _count_values(values: Array) -> dict[int, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def _pack_colors(colors: Array) -> Array:
    return colors[..., 0] << 16 | colors[..., 1] << 8 | colors[..., 2]


def _unpack_colors(codes: ArrayLike) -> Array:
    return (np.asarray(codes, np.int64)[..., None] >> np.array([16, 8, 0])) & 0xFF
