"""Read images, label maps and their spatial metadata."""

import os
from collections.abc import Sequence

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import get_full_scale
from .array_formats import open_npy, open_zarr
from .atomic import PathLike
from .common_formats import open_common
from .geospatial import open_dataset_raster
from .metadata import SpatialMetadata
from .raster import ImageFileError, Raster, ReadOptions, get_page_index, translate_decoder_errors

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
    raster = open_raster(path)
    if raster.is_lossy:
        return _threshold_lossy_labels(raster)
    values = raster.read_samples().values
    if (values != values[..., :1]).any():
        codes = np.zeros(raster.shape, np.int64)
        for band in np.moveaxis(values, 2, 0):
            levels, ranks = np.unique(band, return_inverse=True)
            codes = np.unique(codes * len(levels) + ranks, return_inverse=True)[1]
        return codes.astype(np.int32) + 1
    return convert_to_integers(raster.name, values[..., 0])


def open_raster(path: PathLike, options: ReadOptions | None = None) -> Raster:
    """Open an image by its content. TIFF, JPEG 2000, Zarr and .npy are decoded on demand."""
    name, options = os.fspath(path), options or ReadOptions()
    if is_zarr(name):
        with translate_decoder_errors(name):
            return open_zarr(name, options)
    with open(name, "rb") as file:
        header = file.read(32)
    with translate_decoder_errors(name):
        if header.startswith(_TIFF_SIGNATURES):
            from .tiff import open_tiff

            return open_tiff(name, options)
        if header.startswith(_JPEG_2000_SIGNATURES):
            get_page_index(name, 1, options.page)
            return open_dataset_raster(name, "JP2OpenJPEG").select_bands(options)
        if header.startswith(b"\x93NUMPY"):
            return open_npy(name, options)
        return open_common(name, header, options)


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
    if values.dtype.kind == "f" and not (np.isfinite(values) & (values == values.round())).all():
        raise ImageFileError(f"{name} has values that are not integers, so it is no label map")
    return values.astype(np.int32 if np.can_cast(values.dtype, np.int32) else np.int64)


def _threshold_lossy_labels(raster: Raster) -> Array:
    """Recover the labels 0 and 255. More than two do not survive lossy compression."""
    gray = raster.decode().values.mean(axis=2) / get_full_scale(raster.dtype)
    if np.mean(abs(gray - 0.5) < 0.35) > 0.03:
        raise ImageFileError(f"{raster.name} is in a lossy format, which blurs labels: use PNG")
    return np.where(gray > 0.5, 255, 0).astype(np.int32)
