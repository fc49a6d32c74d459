"""Find the classes in a marker image: its values, or the colours that were painted with."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import ndimage

from .._core.arrays import Array
from .._core.palette import Color
from .._core.preprocessing import get_full_scale
from .._core.windows import Window, iterate_windows
from .masks import SCAN_WINDOW_SHAPE
from .raster import ImageFileError, Raster
from .reading import convert_to_integers

COLOR_TOLERANCE = 16  # 8-bit colours that differ by less in every channel are one class
_UNMARKED = -1  # the code of a transparent or background pixel
_MAX_COLORS = 255
_MAX_DISTINCT_CODES = 2**16
_MIN_OPACITY = 0.2
_MAX_DISCARDED_COMPONENT_AREA = 20


class PaintedLayer:
    """A marker image, in which each pixel has a code: its value, or its colour as 0xRRGGBB.

    A grey or palette file whose background is 0 holds class numbers. In any other, each colour is
    a class. The blended pixels along an antialiased edge belong to no class.
    """

    def __init__(self, raster: Raster) -> None:
        if raster.is_lossy:
            raise ImageFileError(
                f"{raster.name} is in a lossy format, which blurs markers: use PNG"
            )
        self._raster, self._background = raster, _UNMARKED
        self._is_numbered = raster.alpha_band is None and all(map(self._is_gray, self._windows()))
        histogram = self._count_codes()
        if self._is_numbered and not self._holds_numbers(histogram):
            self._is_numbered = False
            histogram = self._count_codes()
        self._background = 0 if self._is_numbered else _choose_background(histogram)
        codes = sorted(histogram.keys() - {self._background, _UNMARKED})
        if not codes:
            raise ImageFileError(f"{raster.name} has no markers")
        if codes[0] < 0:
            raise ImageFileError(f"{raster.name} has the negative value {codes[0]}")
        self._may_have_blends = not self._is_numbered or (
            raster.samples.dtype == np.uint8 and raster.palette is None and codes[-1] >= 64
        )
        self._codes = np.array(self._find_pure_codes(histogram) if self._may_have_blends else codes)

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
        if self._may_have_blends and (is_pure != is_marked).any():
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

    def _is_gray(self, window: Window) -> bool:
        if len(self._raster.bands) == 1:
            return True
        values = self._raster.read_samples(window).values
        return bool((values == values[..., :1]).all())

    def _read_codes(self, window: Window) -> Array:
        raster = self._raster
        if self._is_numbered:
            values, valid_mask = raster.read_samples(window)
            plane = (
                values[..., 0] if valid_mask is None else np.where(valid_mask, values[..., 0], 0)
            )
            codes, valid_mask = convert_to_integers(raster.name, np.nan_to_num(plane)), None
        else:
            values, valid_mask = raster.decode(window, _MIN_OPACITY)
            if values.dtype != np.uint8:
                values = np.nan_to_num(values) * (255 / get_full_scale(values.dtype))
                values = values.round().clip(0, 255)
            colors = np.broadcast_to(values[..., :3], (*values.shape[:2], 3)).astype(np.int32)
            codes = colors[..., 0] << 16 | colors[..., 1] << 8 | colors[..., 2]
        codes[codes == self._background] = _UNMARKED
        return codes if valid_mask is None else np.where(valid_mask, codes, _UNMARKED)

    def _count_codes(self) -> Counter[int]:
        histogram: Counter[int] = Counter()
        for window in self._windows():
            histogram.update(_count_values(self._read_codes(window)))
            if len(histogram) > _MAX_DISTINCT_CODES:
                raise self._create_background_error()
        return histogram

    def _holds_numbers(self, histogram: Counter[int]) -> bool:
        """Return whether the stored values are class numbers, as opposed to grey paint."""
        raster, (mode, _) = self._raster, histogram.most_common(1)[0]
        if raster.palette is None:
            is_background = mode == get_full_scale(raster.samples.dtype) > 1
        else:
            color = raster.palette.take(mode, axis=0, mode="clip")
            is_background = mode != 0 and ((color[:3] == 255).all() or 0 in color[3:])
        # A soft brush leaves many grey levels.
        is_soft = raster.samples.dtype == np.uint8 and len(histogram) > 16 and max(histogram) >= 64
        return not (is_background or is_soft)

    def _find_pure_codes(self, histogram: Counter[int]) -> list[int]:
        """Return the codes that were painted with, ascending.

        A blend always borders another colour. A pure colour fills a 3 x 3 block somewhere, or is
        a thin line of which most pixels border only the background.
        """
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
        pure = [self._background] if self._background != _UNMARKED else []
        for code in sorted(isolated, key=lambda code: (-solid[code], -histogram[code])):
            distances = abs(_unpack_colors(np.array(pure, int)) - _unpack_colors(np.array(code)))
            is_distinct = self._is_numbered or (distances.max(axis=1) >= COLOR_TOLERANCE).all()
            if is_distinct and (solid[code] or isolated[code] > histogram[code] / 2):
                pure.append(code)
            if len(pure) > _MAX_COLORS + 1:
                raise self._create_brush_error()
        if not (pure_codes := sorted(set(pure) - {self._background})):
            raise self._create_brush_error()
        return pure_codes

    def _create_background_error(self) -> ImageFileError:
        return ImageFileError(
            f"{self._raster.name} has no plain background: paint the markers on a transparent, "
            "white or black layer, without the image"
        )

    def _create_brush_error(self) -> ImageFileError:
        return ImageFileError(
            f"{self._raster.name} has markers of no uniform colour: paint with a hard, opaque brush"
        )


def _choose_background(histogram: Counter[int]) -> int:
    """Return the code of transparency, or else of the modal colour if it is grey, or of black."""
    if _UNMARKED in histogram:
        return _UNMARKED
    mode = histogram.most_common(1)[0][0]
    return mode if np.ptp(_unpack_colors(np.array(mode))) < COLOR_TOLERANCE else 0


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


def _unpack_colors(codes: Array) -> Array:
    return (codes[..., None] >> np.array([16, 8, 0])) & 0xFF
