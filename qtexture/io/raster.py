"""An opened image file of any format, and the conversion of its stored samples to intensities."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from .._core import preprocessing
from .._core.arrays import Array
from .._core.preprocessing import MaskedImage, get_full_scale
from .._core.validation import check_choice
from .._core.windows import Window, get_full_window, get_probe_windows
from .metadata import SpatialMetadata, StackAxis, apply_orientation, get_stored_window
from .units import PixelSize

MAX_DECODED_PIXELS = 175_000_000  # at once; just under Pillow's own limit
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], "f4")  # BT.601
# What programs call a channel that the user has not named: a number, a position or a file name.
_AUTOMATIC_CHANNEL_NAME = re.compile(
    r"(channel|chan|ch|c|band|layer)?[\s\d_:#-]*|c:\d+/\d+.*|.*\.(tiff?|png|jpe?g)", re.IGNORECASE
)


class ImageFileError(ValueError):
    """A file cannot be used. The message names the file and the cause."""


@contextmanager
def translate_decoder_errors(name: str) -> Iterator[None]:
    """Convert each library's own exceptions to `ImageFileError`."""
    try:
        yield
    except ImageFileError, ImportError, MemoryError, PermissionError:
        raise
    except Exception as error:
        cause = error.__cause__ or error  # rasterio chains GDAL's message
        raise ImageFileError(
            f"{name} is truncated or damaged, or has an unsupported encoding ({cause})"
        ) from error


class ReadOptions(NamedTuple):
    """The user's choice of what to read from a file. `page` and `bands` count from 1."""

    page: int | None = None
    bands: Sequence[int] | None = None
    channel_axis: int | None = None
    alpha: bool | None = None


class Samples(Protocol):
    """The stored samples of one image. Implementations are picklable and thread-safe."""

    shape: tuple[int, int, int]  # (H, W, S)
    chunks: tuple[int, int]  # the height and width of the units in which it is decoded
    dtype: np.dtype[Any]

    def read(self, window: Window, bands: Sequence[int]) -> MaskedImage:
        """Read `window` of the 0-based `bands`, with the mask that the file declares."""

    def shift_page(self, offset: int) -> Samples | None:
        """Return the samples `offset` pages further, or None if those are in another array."""


@dataclass(frozen=True)
class Raster:
    """An image file as an `ImageSource`. Integer values span the full scale of their type."""

    name: str
    samples: Samples
    bands: tuple[int, ...] = ()  # 0-based, without alpha; set by `select_bands`
    alpha_band: int | None = None
    is_premultiplied: bool = False
    nodata: float | None = None  # if `samples` does not apply it
    bit_depth: int | None = None  # if it is less than that of the stored type
    color_model: Literal["direct", "inverted", "cmyk", "ycbcr"] = "direct"
    palette: Array | None = None  # (N, 3) or (N, 4) uint8
    has_display_lut: bool = False  # the palette or inversion is not part of a mask's meaning
    is_lossy: bool = False
    orientation: int = 1
    metadata: SpatialMetadata = SpatialMetadata()  # of the oriented image
    data_row_count: int | None = None  # the rows below are an instrument's information bar
    mask: Any = None  # returns (H, W) booleans for `[window]`; see `open_mask`
    band_names: tuple[str, ...] = ()  # of all stored bands
    page: int = 1
    reopen: Callable[[int], Raster] | None = None  # see `PageOpener`
    given_pixel_size: PixelSize | None = None  # replaces the calibration of every page

    @property
    def shape(self) -> tuple[int, int]:
        return self._orient_shape(self.samples.shape)

    @property
    def chunks(self) -> tuple[int, int]:
        return self._orient_shape(self.samples.chunks)

    @property
    def channel_count(self) -> int:
        return self._converted_pixel.channel_count

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._converted_pixel.values.dtype

    @cached_property
    def pixel_size(self) -> tuple[float, float] | None:
        """The height and width of a pixel in metres, if the image is calibrated."""
        return self.metadata.compute_pixel_sides(self.shape)

    @property
    def channel_names(self) -> tuple[str, ...] | None:
        """The names of the selected bands, if they are distinct and not just automatic."""
        if len(self.band_names) != self.samples.shape[2] or len(self.bands) != self.channel_count:
            return None
        names = tuple(self.band_names[band].strip() for band in self.bands)
        is_automatic = all(map(_AUTOMATIC_CHANNEL_NAME.fullmatch, names))
        return None if is_automatic or "" in names or len(set(names)) < len(names) else names

    @property
    def stack_axes(self) -> tuple[StackAxis, ...]:
        """The axes of the pages, outermost first."""
        return self.metadata.stack_axes

    @property
    def page_count(self) -> int:
        """The number of pages, which is 1 unless the file is a stack."""
        return math.prod(axis.size for axis in self.stack_axes)

    @property
    def plane(self) -> dict[str, int]:
        """The page's `z` and `t`, from 0."""
        return self.metadata.get_plane(self.page)

    def find_page(self, z: int, t: int) -> int | None:
        """Return the page at `z` and `t`, or None if the stack has no such plane.

        Programs disagree on whether a single axis is z or t, so either index selects along it.
        """
        if len(self.stack_axes) <= 1:
            is_inside = min(z, t) == 0 and max(z, t) < self.page_count
            return max(z, t) + 1 if is_inside else None
        position, index = self.metadata.get_position(self.page) | {"z": z, "t": t}, 0
        for name, size, *_ in self.stack_axes:
            if position[name] not in range(size):
                return None
            index = index * size + position[name]
        return index + 1

    def select_page(self, page: int) -> Raster:
        """Return the raster of `page`, counted from 1, with that page's mask."""
        get_page_index(self.name, self.page_count, page)
        if page == self.page:
            return self
        if samples := self.samples.shift_page(page - self.page):
            raster = replace(self, samples=samples, page=page)
        else:
            assert self.reopen is not None  # the page is in another series or frame
            raster = self.reopen(page).calibrate(self.given_pixel_size)
        return replace(raster, mask=None if self.mask is None else self.mask.select_page(raster))

    def calibrate(self, pixel_size: PixelSize | None) -> Raster:
        """Return the raster with `pixel_size` in place of the file's, unless that is None."""
        metadata = self.metadata.calibrate(pixel_size)
        return replace(self, metadata=metadata, given_pixel_size=pixel_size)

    def select_bands(self, options: ReadOptions, is_alpha_declared: bool = False) -> Raster:
        """Return the raster with the bands and alpha that `options` select.

        `alpha_band` is a candidate. Unless the format declares it, its values decide.
        """
        if self.samples.dtype.kind not in "buif":
            raise ImageFileError(f"{self.name} has {self.samples.dtype} values, not real numbers")
        count, alpha_band = self.samples.shape[2], self.alpha_band
        chosen = [] if options.bands is None else list(options.bands)
        if options.bands is not None and not (chosen and set(chosen) <= set(range(1, count + 1))):
            raise ImageFileError(f"{self.name}: bands must be from 1 to {count}, not {chosen}")
        if check_choice("alpha", options.alpha, (None, True, False)) is not None:
            alpha_band = count - 1 if options.alpha and count > 1 else None
        elif alpha_band is not None and (
            alpha_band + 1 in chosen or not (is_alpha_declared or self._is_binary(alpha_band))
        ):
            alpha_band = None
        bands = tuple(int(b) - 1 for b in chosen or range(1, count + 1) if b - 1 != alpha_band)
        if not 1 <= len(bands) <= preprocessing.MAX_CHANNELS:
            raise ImageFileError(
                f"{self.name} has {len(bands)} bands besides alpha, and the limits are 1 and "
                f"{preprocessing.MAX_CHANNELS}: choose them with --bands, or set --channel-axis"
            )
        is_direct = self.color_model in ("cmyk", "ycbcr") and options.bands is not None
        color_model = "direct" if is_direct else self.color_model
        return replace(self, bands=bands, alpha_band=alpha_band, color_model=color_model)

    def read(self, window: Window | None = None) -> MaskedImage:
        """Read `window`, or the whole image, with `mask` applied."""
        image = self.decode(window)
        if self.mask is not None:
            image = image.apply_mask(self.mask[window or get_full_window(self.shape)])
        return preprocessing.mask_non_finite(image)

    def decode(self, window: Window | None = None, min_opacity: float = 0) -> MaskedImage:
        """Read intensities. A pixel is valid only if its opacity exceeds `min_opacity`."""
        image = self.read_samples(window, self._bands_with_alpha)
        if self.nodata is not None:
            image = apply_band_masks(image, image.values[..., : len(self.bands)] != self.nodata)
        image = self._convert(image, min_opacity)
        if self.data_row_count is None:
            return image
        first_row = 0 if window is None else window[0].start
        is_data = np.zeros(image.shape, bool)
        is_data[: max(self.data_row_count - first_row, 0)] = True
        return image.apply_mask(is_data)

    def read_samples(
        self, window: Window | None = None, bands: Sequence[int] | None = None
    ) -> MaskedImage:
        """Read the stored values, such as palette indices, with the orientation applied."""
        if window is None:
            check_decoded_size(self.name, self.samples.shape)
        window = window or get_full_window(self.shape)
        stored_window = get_stored_window(window, self.shape, self.orientation)
        with translate_decoder_errors(self.name):
            values, valid_mask = self.samples.read(stored_window, bands or self.bands)
        return MaskedImage(
            apply_orientation(values, self.orientation),
            None if valid_mask is None else apply_orientation(valid_mask, self.orientation),
        )

    def _is_binary(self, band: int) -> bool:
        probes = [self.read_samples(window, [band]) for window in get_probe_windows(self.shape)]
        return preprocessing.is_binary_alpha(np.concatenate([p.values.ravel() for p in probes]))

    @property
    def _bands_with_alpha(self) -> tuple[int, ...]:
        return self.bands if self.alpha_band is None else (*self.bands, self.alpha_band)

    @cached_property
    def _converted_pixel(self) -> MaskedImage:
        stored = np.zeros((1, 1, len(self._bands_with_alpha)), self.samples.dtype)
        return self._convert(MaskedImage(stored, None), 0)

    def _convert(self, image: MaskedImage, min_opacity: float) -> MaskedImage:
        values = image.values
        maximum = get_full_scale(values.dtype)
        if self.bit_depth:
            sign_bit_count = 1 if values.dtype.kind == "i" else 0
            maximum = 2.0 ** (self.bit_depth - sign_bit_count) - 1
        values = values.astype(np.uint8) if values.dtype == bool else values
        stored_dtype = values.dtype
        if self.alpha_band is not None:
            values, alpha = values[..., :-1], values[..., -1]
            image = image.apply_mask(alpha > min_opacity * maximum)
            if self.is_premultiplied:
                values = values * (np.float32(maximum) / np.where(alpha > 0, alpha, 1))[..., None]
        if self.palette is not None:
            colors = self.palette.take(values[..., 0].astype(np.intp), axis=0, mode="clip")
            if colors.shape[2] == 4:
                image = image.apply_mask(colors[..., 3] > min_opacity * 255)
            return MaskedImage(colors[..., :3], image.valid_mask)

        if self.color_model == "inverted":
            values = stored_dtype.type(maximum) - values
        elif self.color_model == "cmyk":
            complement = np.float32(maximum) - values
            values = complement[..., :3] * complement[..., 3:4] / np.float32(maximum)
        elif self.color_model == "ycbcr":
            chroma_offset = np.array([0, 1, 1], "f4") * np.float32((maximum + 1) / 2)
            values = (values[..., :3] - chroma_offset) @ _YCBCR_TO_RGB
        if values.dtype.kind == "f" and stored_dtype.kind != "f":
            values = values.round().clip(0, maximum).astype(stored_dtype)
        if stored_dtype == np.uint8 and maximum in (1, 3, 15):
            values = values * np.uint8(255 // maximum)  # 1, 2 and 4 bits scale exactly
        elif maximum != get_full_scale(stored_dtype):  # such as 12 bits; float32 is exact enough
            values = np.divide(values, maximum, dtype=np.float32)
        return MaskedImage(values, image.valid_mask)

    def _orient_shape(self, shape: Sequence[int]) -> tuple[int, int]:
        return (shape[1], shape[0]) if self.orientation > 4 else (shape[0], shape[1])


class PageOpener:
    """The `reopen` of a file whose pages lie in several arrays. It keeps the last one opened."""

    def __init__(self, open_page: Callable[[int], Raster], raster: Raster, page: int) -> None:
        """`raster` is the result of `open_page(page)`."""
        self._open_page, self._last = open_page, replace(raster, page=page)

    def __call__(self, page: int) -> Raster:
        raster = self._last
        if samples := raster.samples.shift_page(page - raster.page):
            return replace(raster, samples=samples, page=page, reopen=self)
        with translate_decoder_errors(raster.name):
            raster = self._last = replace(self._open_page(page), page=page)
        return replace(raster, reopen=self)


def apply_band_masks(image: MaskedImage, has_data: Array) -> MaskedImage:
    """Mark invalid the pixels at which a band has no data, given `has_data` (H, W, C).

    In 8-bit data, the no-data value 0 or 255 also occurs in valid colours, so every band must.
    """
    is_8_bit = image.values.dtype == np.uint8
    return image.apply_mask(has_data.any(axis=2) if is_8_bit else has_data.all(axis=2))


def check_decoded_size(name: str, shape: Sequence[int]) -> None:
    """Refuse an (H, W, S) image that is too large to decode at once; 8 bands count as a pixel."""
    if shape[0] * shape[1] * max(1, shape[2] / 8) > MAX_DECODED_PIXELS:
        raise ImageFileError(
            f"{name} declares {shape[1]} x {shape[0]} pixels of {shape[2]} bands, past the limit "
            f"of {MAX_DECODED_PIXELS // 10**6} megapixels for an image that is read whole"
        )


def check_same_size(name: str, shape: Sequence[int], image: Raster) -> None:
    """Raise `ImageFileError` unless the file `name` has the size of `image`."""
    if tuple(shape) != image.shape:
        raise ImageFileError(
            f"{name} is {shape[1]} x {shape[0]} pixels, "
            f"but {image.name} is {image.shape[1]} x {image.shape[0]}"
        )


def get_page_index(name: str, page_count: int, page: int | None) -> int:
    """Return the 0-based index of the 1-based `page`, or of the first page if that is None."""
    if page is not None and page not in range(1, page_count + 1):
        raise ImageFileError(f"{name} has no page {page!r}: its pages are 1 to {page_count}")
    return (page or 1) - 1
