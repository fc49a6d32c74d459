"""PNG, JPEG, WebP, HEIF and the other formats that Pillow decodes."""

import io
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from .._core.arrays import Array
from .atomic import PathLike
from .geospatial import read_georeferencing
from .metadata import SpatialMetadata, StackAxis, resolve_orientation
from .raster import MAX_DECODED_PIXELS, ImageFileError, Raster, ReadOptions, check_decoded_size
from .samples import Samples
from .sidecars import has_sidecar

_PNG_BIT_DEPTH_OFFSET = 24
_DIRECT_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I", "I;16", "F")
_PHOTOGRAPH_FORMATS = ("MPO", "HEIF")  # further frames are depth and gain maps, not pages
_LOSSY_WEBP_CHUNK = re.compile(rb"VP8 .{7}\x9d\x01\x2a", re.DOTALL)
_INVERTED_GRAY_LUT = np.arange(255, -1, -1)[:, None].repeat(3, axis=1)  # of ImageJ's masks


def open_common(name: str, header: bytes, options: ReadOptions) -> Raster | None:
    """Decode the file, whose first bytes are `header`. Return None if Pillow cannot."""
    if header[4:8] == b"ftyp":
        from pillow_heif import register_heif_opener

        register_heif_opener()
    try:
        image = Image.open(name)
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError:
        raise ImageFileError(
            f"{name} declares a size past the limit of {MAX_DECODED_PIXELS // 10**6} megapixels "
            "for an image that is read whole; TIFF, JPEG 2000, Zarr and .npy files can be larger"
        ) from None
    with image:
        if isinstance(image, ImageFile.StubImageFile):  # HDF5 and GRIB are only identified
            return None
        check_decoded_size(name, (image.height, image.width, len(image.getbands())))
        page_count = 1 if image.format in _PHOTOGRAPH_FORMATS else getattr(image, "n_frames", 1)
        png_bit_depth = header[_PNG_BIT_DEPTH_OFFSET] if image.format == "PNG" else 8
        stack_axes = (StackAxis("t", page_count),) if page_count > 1 else ()
        metadata = replace(_read_metadata(name, image), stack_axes=stack_axes)
        is_lossy = image.format in ("JPEG", "AVIF", *_PHOTOGRAPH_FORMATS) or (
            image.format == "WEBP" and bool(_LOSSY_WEBP_CHUNK.search(Path(name).read_bytes()))
        )
        decode_frame = partial(_decode_frame, name, options, metadata, png_bit_depth, is_lossy)
        raster = decode_frame(image)
    if page_count > 1:
        reader = _AnimationReader(Path(name).absolute(), decode_frame)
        raster = replace(raster, open_page=reader.open_page)
    return raster.select_page(options.first_page)


def is_animation(path: PathLike) -> bool:
    """Return whether the header of a file that Pillow reads declares several frames."""
    with suppress(Image.DecompressionBombError), Image.open(path) as image:
        return getattr(image, "is_animated", False) and image.format not in _PHOTOGRAPH_FORMATS
    return False


class _AnimationReader:
    """Keeps the decoder's position, since a frame is decoded from all the frames before it."""

    def __init__(self, path: Path, decode_frame: Callable[[Image.Image], Raster]) -> None:
        self._path, self._decode_frame, self._lock = path, decode_frame, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _AnimationReader, (self._path, self._decode_frame)

    @cached_property
    def _image(self) -> Image.Image:
        return Image.open(io.BytesIO(self._path.read_bytes()))  # so that no file stays open

    def open_page(self, page: int) -> Raster:
        with self._lock:
            self._image.seek(page - 1)
            return replace(self._decode_frame(self._image), page_offset=page - 1)


def _decode_frame(
    name: str,
    options: ReadOptions,
    metadata: SpatialMetadata,
    png_bit_depth: int,
    is_lossy: bool,
    image: Image.Image,
) -> Raster:
    is_16_bit_still = png_bit_depth == 16 and not metadata.stack_axes
    values = np.atleast_3d(_decode_16_bit_png(name) if is_16_bit_still else _decode(image))
    bit_depth = None
    if png_bit_depth < 8 and image.mode == "L" and values.shape[2] == 1:
        # Pillow scales these samples to 8 bits, which would change a label map's values.
        values, bit_depth = values >> (8 - png_bit_depth), png_bit_depth
    palette = _get_palette(image) if image.mode == "P" else None
    orientation = resolve_orientation(image.getexif().get(ExifTags.Base.Orientation), metadata)
    samples = Samples(values, "yxc")
    return Raster(
        name,
        samples,
        alpha_band=samples.alpha_candidate,
        bit_depth=bit_depth,
        palette=palette,
        has_display_lut=palette is not None and np.array_equal(palette[:, :3], _INVERTED_GRAY_LUT),
        is_lossy=is_lossy,
        orientation=orientation,
        metadata=metadata.orient(orientation, values.shape),
    ).select_bands(options, is_alpha_declared=True)


def _decode(image: Image.Image) -> Array:
    if image.has_transparency_data and image.mode not in ("LA", "P", "RGBA"):
        image = image.convert("LA" if image.mode in ("1", "L") else "RGBA")
    elif image.mode not in _DIRECT_MODES:
        image = image.convert("RGB")
    # Pillow widens a 16-bit PGM to its 32-bit mode.
    return np.asarray(image, np.uint16 if (image.format, image.mode) == ("PPM", "I") else None)


def _decode_16_bit_png(name: str) -> Array:
    """Pillow would drop the lower 8 bits of each colour sample."""
    import imagecodecs

    return imagecodecs.png_decode(Path(name).read_bytes())


def _get_palette(image: Image.Image) -> Array:
    image = image.copy()  # the next frame is decoded with the original palette
    image.apply_transparency()
    return np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)


def _read_metadata(name: str, image: Image.Image) -> SpatialMetadata:
    metadata = read_georeferencing(name, image.format) if has_sidecar(name) else SpatialMetadata()
    x_dpi, y_dpi = map(float, image.info.get("dpi", (0, 0)))
    if not (x_dpi > 0 and y_dpi > 0):
        return metadata
    metadata = replace(metadata, resolution=(x_dpi, y_dpi))
    # A camera's resolution is a print size, whatever its value.
    is_from_camera = ExifTags.Base.ExposureTime in image.getexif().get_ifd(ExifTags.IFD.Exif)
    is_nominal = is_from_camera or metadata.is_georeferenced
    return metadata if is_nominal else metadata.calibrate_from_resolution()
