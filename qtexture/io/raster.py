"""An opened image file of any format, and the conversion of its stored samples to intensities."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from .._core import preprocessing
from .._core.arrays import Array
from .._core.preprocessing import MaskedImage, get_full_scale
from .._core.validation import check_choice
from .._core.windows import Window, get_full_window, get_probe_windows
from .metadata import SpatialMetadata, StackAxis, apply_orientation, get_stored_window
from .samples import Samples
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

    @property
    def first_page(self) -> int:
        """The page at which a file is opened."""
        return 1 if self.page is None else self.page


@dataclass(frozen=True)
class Raster:
    """An image file as an `ImageSource`. Integer values span the full scale of their type."""

    name: str
    samples: Samples
    bands: tuple[int, ...] = ()  # 0-based, without alpha; set by `select_bands`
    alpha_band: int | None = None
    is_premultiplied: bool = False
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
    bands_may_be_pages: bool = False  # they lie along the unnamed first axis of a 3-D array
    page: int = 1
    page_offset: int = 0  # the number of pages before those of `samples`
    open_page: Callable[[int], Raster] | None = None  # for the pages that `samples` lacks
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
        position = self.metadata.get_position(self.page) | {"z": z, "t": t}
        page_index = 0
        for axis in self.stack_axes:
            if position[axis.name] not in range(axis.size):
                return None
            page_index = page_index * axis.size + position[axis.name]
        return page_index + 1

    def holds_page(self, page: int) -> bool:
        """Return whether `page` is in `samples`, rather than in another series or frame."""
        return self.page_offset < page <= self.page_offset + self.samples.page_count

    def select_page(self, page: int) -> Raster:
        """Return the raster of `page`, counted from 1, with that page's mask."""
        check_page(self.name, self.page_count, page)
        if page == self.page:
            return self
        raster = self
        if self.open_page and not self.holds_page(page):
            with translate_decoder_errors(self.name):
                raster = self.open_page(page).calibrate(self.given_pixel_size)
        raster = replace(raster, page=page, open_page=self.open_page)
        return raster if self.mask is None else replace(raster, mask=self.mask.select_page(raster))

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
        count = self.samples.shape[2]
        numbers = list(range(1, count + 1) if options.bands is None else options.bands)
        if not numbers or not set(numbers) <= set(range(1, count + 1)):
            raise ImageFileError(f"{self.name}: bands must be from 1 to {count}, not {numbers}")
        alpha_band = self.alpha_band
        if check_choice("alpha", options.alpha, (None, True, False)) is not None:
            alpha_band = count - 1 if options.alpha and count > 1 else None
        elif alpha_band is not None:
            is_selected = options.bands is not None and alpha_band + 1 in numbers
            if is_selected or not (is_alpha_declared or self._is_binary(alpha_band)):
                alpha_band = None
        bands = tuple(int(number) - 1 for number in numbers if number - 1 != alpha_band)
        if not 1 <= len(bands) <= preprocessing.MAX_CHANNELS:
            raise ImageFileError(
                f"{self.name} has {len(bands)} bands besides alpha, and the limits are 1 and "
                f"{preprocessing.MAX_CHANNELS}: choose them with --bands, or set --channel-axis"
            )
        color_model = self.color_model
        if options.bands is not None and color_model in ("cmyk", "ycbcr"):
            color_model = "direct"  # the conversion to RGB needs every band
        return replace(self, bands=bands, alpha_band=alpha_band, color_model=color_model)

    def read(self, window: Window | None = None) -> MaskedImage:
        """Read `window`, or the whole image, with `mask` applied."""
        image = self.decode(window)
        if self.mask is not None:
            image = image.apply_mask(self.mask[window or get_full_window(self.shape)])
        return preprocessing.mask_non_finite(image)

    def decode(self, window: Window | None = None, min_opacity: float = 0) -> MaskedImage:
        """Read intensities. A pixel is valid only if its opacity exceeds `min_opacity`."""
        image = self._convert(self.read_samples(window, self._bands_with_alpha), min_opacity)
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
        page_index = self.page - 1 - self.page_offset
        with translate_decoder_errors(self.name):
            values, valid_mask = self.samples.read(page_index, stored_window, bands or self.bands)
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
        """A pixel with the type and the channel count that `decode` returns."""
        stored = np.zeros((1, 1, len(self._bands_with_alpha)), self.samples.dtype)
        return self._convert(MaskedImage(stored, None), 0)

    def _convert(self, image: MaskedImage, min_opacity: float) -> MaskedImage:
        """Convert stored samples to intensities, and their alpha band to a mask."""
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


def check_page(name: str, page_count: int, page: int) -> None:
    """Raise `ImageFileError` unless the file `name` has `page`, which counts from 1."""
    if page not in range(1, page_count + 1):
        raise ImageFileError(f"{name} has no page {page!r}: its pages are 1 to {page_count}")
