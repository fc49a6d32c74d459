"""Read images, label maps and their spatial metadata."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import get_full_scale
from .._core.validation import is_integral
from .array_formats import CHANNEL_AXIS_HINT, open_mrc, open_npy, open_zarr
from .atomic import PathLike
from .common_formats import is_animation, open_common
from .geospatial import open_gdal
from .metadata import SpatialMetadata
from .raster import ImageFileError, Raster, ReadOptions, translate_decoder_errors

# The files that count as images in a directory. A file that is named is recognised by content.
_SLIDE_SUFFIXES = {".svs", ".ndpi", ".scn", ".qptiff"}
TIFF_SUFFIXES = {".tif", ".tiff", ".gtif", ".gtiff", ".btf", ".tf8"} | _SLIDE_SUFFIXES
_GIS_SUFFIXES = {".jp2", ".j2k", ".vrt", ".nc", ".nc4", ".img", ".bil", ".bip", ".bsq", ".ntf"}
_JPEG_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"}
_PHOTOGRAPH_SUFFIXES = {".bmp", ".heic", ".heif", ".ppm", ".pgm"} | _JPEG_SUFFIXES
_ANIMATION_SUFFIXES = {".png", ".webp", ".gif", ".avif"}
_PILLOW_SUFFIXES = _PHOTOGRAPH_SUFFIXES | _ANIMATION_SUFFIXES
_MRC_SUFFIXES = {".mrc", ".mrcs"}
SCIENTIFIC_SUFFIXES = TIFF_SUFFIXES | _GIS_SUFFIXES | _MRC_SUFFIXES | {".h5", ".hdf5"}
IMAGE_SUFFIXES = SCIENTIFIC_SUFFIXES | _PILLOW_SUFFIXES

_BIO_FORMATS = "convert it to OME-TIFF with Bio-Formats' bfconvert, or open it in Fiji and save it"
_GDAL = "convert it to GeoTIFF with gdal_translate or QGIS"
# Formats that cannot be read: the name, a pattern of the first bytes, and how to convert.
_UNSUPPORTED_FORMATS = [
    ("DICOM", rb".{128}DICM", _BIO_FORMATS),
    ("Zeiss CZI", rb"ZISRAWFILE", _BIO_FORMATS),
    ("Nikon ND2", rb"\xda\xce\xbe\x0a", _BIO_FORMATS),
    ("Leica LIF", rb"\x70\0\0\0.{4}\x2a", _BIO_FORMATS),
    ("Olympus OIR", rb"OLYMPUSRAWFORMAT", _BIO_FORMATS),
    ("OLE, such as Olympus OIB or Zeiss ZVI", rb"\xd0\xcf\x11\xe0", _BIO_FORMATS),
    ("Gatan DM3 or DM4", rb"\0\0\0(\x03.{4}|\x04.{8})\0\0\0\x01", _BIO_FORMATS),
    ("NIfTI", rb".{344}n[+i]1\0", _BIO_FORMATS),
    ("NRRD", rb"NRRD000", _BIO_FORMATS),
    ("HDF4", rb"\x0e\x03\x13\x01", _GDAL),
    ("an ENVI header", rb"ENVI\s", "name the data file beside it"),
    ("MrSID", rb"msid", _GDAL),
    ("PDF", rb"%PDF-", "extract its images with pdfimages"),
    ("GIMP XCF", rb"gimp xcf", "export it as PNG"),
    ("video", rb"RIFF.{4}AVI |.{4}ftyp(isom|mp4|qt  )", "extract its frames with ffmpeg"),
]
_HEADER_SIZE = 512
_MRC_SIGNATURE_SPAN = slice(208, 212)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_2000_SIGNATURES = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")


def read_image(
    path: PathLike,
    page: int | None = None,
    bands: Sequence[int] | None = None,
    channel_axis: int | None = None,
    alpha: bool | None = None,
) -> Array:
    """Read an image file, with its EXIF or TIFF orientation applied.

    Parameters
    ----------
    path : str or path-like
        A file or a Zarr store. The format is detected from the content.
    page : int, optional
        The page of a stack, counted from 1.
    bands : sequence of int, optional
        The bands to read, counted from 1. By default, all but alpha.
    channel_axis : int, optional
        The axis of the stored array that holds the bands, if the file does not declare it.
    alpha : bool, optional
        Whether the last band is alpha. By default, the format or the band's values decide.

    Returns
    -------
    (H, W, C) float32 array
        C is 3 for a grey image. Integers are divided by the maximum of their bit depth, and floats
        keep their values. Pixels that are fully transparent or have no data are NaN.

    Examples
    --------
    >>> import tempfile, numpy as np, qtexture as qt
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     np.save(f"{directory}/cube.npy", np.full((40, 50, 6), 255, np.uint8))
    ...     image = qt.read_image(f"{directory}/cube.npy", bands=[1, 6])
    >>> image.shape, float(image.max())
    ((40, 50, 2), 1.0)
    """
    values, valid_mask = open_raster(path, ReadOptions(page, bands, channel_axis, alpha)).decode()
    height, width, channel_count = values.shape
    image = np.empty((height, width, 3 if channel_count == 1 else channel_count), np.float32)
    with np.errstate(over="ignore"):  # a float64 no-data value may exceed float32
        image[:] = values
    image /= np.float32(get_full_scale(values.dtype))
    if values.dtype.kind == "f":
        image[np.isnan(values).any(axis=2)] = np.nan
    if valid_mask is not None:
        image[~valid_mask] = np.nan
    return image


def read_labels(path: PathLike) -> Array:
    """Read a label map as (H, W) integers.

    The labels are a palette image's indices or a grey image's values. In a colour image each
    colour is a label, numbered from 1 in the order of its hexadecimal code.
    """
    return decode_labels(open_raster(path))


def decode_labels(raster: Raster) -> Array:
    """Return the labels of an opened label map, as `read_labels` defines them."""
    if raster.is_lossy:
        return _threshold_lossy_labels(raster)
    values = raster.read_samples().values
    if (values != values[..., :1]).any():
        codes = np.zeros(raster.shape, np.int64)  # the rank of each pixel's colour so far
        for band in np.moveaxis(values, 2, 0):
            levels, ranks = np.unique(band, return_inverse=True)
            codes = np.unique(codes * len(levels) + ranks, return_inverse=True)[1]
        return codes.astype(np.int32) + 1
    return convert_to_integers(raster.name, values[..., 0])


def open_raster(path: PathLike, options: ReadOptions | None = None) -> Raster:
    """Open one image: a 2-D file, or the page of a stack that `options` name."""
    raster = open_stack(path, options)
    if raster.page_count > 1 and (options is None or options.page is None):
        raise ImageFileError(
            f"{raster.name} is a stack of {raster.page_count} pages: "
            f"pick one with --page 1 (page=1 in Python){CHANNEL_AXIS_HINT}"
        )
    return raster


def open_stack(path: PathLike, options: ReadOptions | None = None) -> Raster:
    """Open a file at `options.page`, or else at its first page; see `Raster.select_page`.

    The formats that Pillow reads are decoded at once, and the others on demand.
    """
    name, options = os.fspath(path), options or ReadOptions()
    if is_zarr(name):
        with translate_decoder_errors(name):
            return open_zarr(name, options)
    file_path, variable = split_variable(name)
    with open(file_path if variable else name, "rb") as file:
        header = file.read(_HEADER_SIZE)
    try:
        with translate_decoder_errors(name):
            if variable:
                return open_gdal(str(file_path), options, variable)
            return _open_file(name, header, options)
    except ImageFileError:
        _check_supported(name, header)  # a DICOM file may begin like a TIFF
        raise


def is_stack(path: PathLike, options: ReadOptions) -> bool:
    """Return whether the file has several pages, without decoding a photograph."""
    suffix = Path(path).suffix.lower()
    if suffix in _ANIMATION_SUFFIXES:
        return is_animation(path)
    return suffix not in _PHOTOGRAPH_SUFFIXES and open_stack(path, options).page_count > 1


def split_variable(path: PathLike) -> tuple[Path, str | None]:
    """Split a path such as a.h5/group/image into the file and the variable inside it, if any."""
    file = next((parent for parent in Path(path).parents if parent.is_file()), None)
    return (Path(path), None) if file is None else (file, Path(path).relative_to(file).as_posix())


def _open_file(name: str, header: bytes, options: ReadOptions) -> Raster:
    if header.startswith(_TIFF_SIGNATURES):
        from .tiff import open_tiff

        return open_tiff(name, options)
    if header.startswith(_JPEG_2000_SIGNATURES):
        return open_gdal(name, options)
    if header.startswith(b"\x93NUMPY"):
        return open_npy(name, options)
    suffix = Path(name).suffix.lower()
    if header[_MRC_SIGNATURE_SPAN] == b"MAP " or suffix in _MRC_SUFFIXES:
        return open_mrc(name, options)
    if raster := open_common(name, header, options):
        return raster
    # GDAL would take any file for the raw data of an ENVI header of the same name.
    _check_supported(name, header)
    if suffix in _PILLOW_SUFFIXES | TIFF_SUFFIXES:
        raise ImageFileError(f"{name} is not an image in a supported format")
    return open_gdal(name, options)


def _check_supported(name: str, header: bytes) -> None:
    for format_name, pattern, remedy in _UNSUPPORTED_FORMATS:
        if re.match(pattern, header, re.DOTALL):
            raise ImageFileError(
                f"{name} is in a format that qtexture does not read ({format_name}): {remedy}"
            ) from None


def read_metadata(like: PathLike | SpatialMetadata | None) -> SpatialMetadata:
    """Return the spatial metadata of the image file `like`; metadata itself passes through."""
    if like is None or isinstance(like, SpatialMetadata):
        return like or SpatialMetadata()
    return open_raster(like, ReadOptions(page=1, bands=[1], alpha=False)).metadata


def is_zarr(path: PathLike) -> bool:
    """Return whether `path` is a Zarr store."""
    return any(os.path.isfile(os.path.join(path, n)) for n in ("zarr.json", ".zarray", ".zgroup"))


def convert_to_integers(name: str, values: Array) -> Array:
    """Return the `values` of the file `name` as signed integers, if they are integral."""
    if not is_integral(values):
        raise ImageFileError(f"{name} has values that are not integers, so it is no label map")
    return values.astype(np.int32 if np.can_cast(values.dtype, np.int32) else np.int64)


def _threshold_lossy_labels(raster: Raster) -> Array:
    """Recover the labels 0 and 255. More than two do not survive lossy compression."""
    gray = raster.decode().values.mean(axis=2) / get_full_scale(raster.dtype)
    is_intermediate = (gray > 0.15) & (gray < 0.85)
    if is_intermediate.mean() > 0.03:  # more than the blurred edges of two labels
        raise ImageFileError(f"{raster.name} is in a lossy format, which blurs labels: use PNG")
    return np.where(gray > 0.5, 255, 0).astype(np.int32)
