"""GeoTIFF, JPEG 2000, GDAL's other formats and sidecar files, through rasterio."""

import os
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array
from .array_formats import open_array_raster
from .atomic import PathLike
from .local_sources import LOCAL_DRIVERS, OFFLINE_OPTIONS, check_sources_are_local
from .metadata import SpatialMetadata
from .raster import ImageFileError, Raster, ReadOptions, check_decoded_size
from .samples import Samples
from .sidecars import get_world_file_suffix

_WARNINGS_LOCK = threading.Lock()  # `catch_warnings` changes process-wide state


@contextmanager
def _ignore_missing_georeferencing() -> Iterator[None]:
    from rasterio.errors import NotGeoreferencedWarning

    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield


@contextmanager
def _open_dataset(source: str) -> Iterator[Any]:
    """Open an absolute path or a subdataset with a local driver, and without network access."""
    import rasterio

    with rasterio.Env(**OFFLINE_OPTIONS):
        with _ignore_missing_georeferencing():
            dataset = rasterio.io.DatasetReader(source, driver=LOCAL_DRIVERS)
        with dataset:
            yield dataset


class _DatasetArray:
    """A GDAL dataset as (bands, rows, columns). Opening it for each read bounds GDAL's cache."""

    def __init__(self, source: str, dataset: Any) -> None:
        self.shape, self.dtype = (dataset.count, *dataset.shape), np.result_type(*dataset.dtypes)
        self.chunks, self._source = (1, *dataset.block_shapes[0]), source
        # GDAL's mask of an alpha band is not used, because that band may be infrared.
        flags = {flag.name for flags in dataset.mask_flag_enums for flag in flags}
        self._has_mask = "nodata" in flags or ("per_dataset" in flags and "alpha" not in flags)
        # GDAL does not apply a .msk file that lacks its mask flags.
        self._mask_path = next(filter(os.path.isfile, (f"{source}.msk", f"{source}.MSK")), None)

    def __getitem__(self, key: tuple[Any, ...]) -> Array:
        band_key, row_key, column_key = key
        if isinstance(column_key, list):  # the channels of an (H, W, C) variable
            return self[band_key, row_key, :][..., column_key]
        if isinstance(row_key, list):
            return self[band_key, :, column_key][:, row_key]
        bands = np.arange(1, self.shape[0] + 1)[band_key].tolist()
        window = row_key.indices(self.shape[1])[:2], column_key.indices(self.shape[2])[:2]
        with _open_dataset(self._source) as dataset:
            read_bands = partial(dataset.read, window=window, masked=self._has_mask)
            if len(set(dataset.dtypes)) == 1:
                values = read_bands(bands)
            else:  # a VRT's bands may differ in type, and rasterio reads only one type at once
                values = np.ma.stack(list(map(read_bands, bands)))
        if self._mask_path:
            with _open_dataset(self._mask_path) as dataset:
                is_masked = np.broadcast_to(dataset.read(1, window=window) == 0, values.shape)
            values = np.ma.masked_where(is_masked, values)
        return values


def open_gdal(name: str, options: ReadOptions, variable: str | None = None) -> Raster:
    """Open a file in any of GDAL's local formats, or one `variable` of an HDF5 or NetCDF file."""
    from rasterio.errors import RasterioIOError

    check_sources_are_local(name, _open_dataset)
    try:
        source = _find_source(name, variable)
    except RasterioIOError as error:
        if "not recognized as" not in str(error):
            raise
        raise ImageFileError(f"{name} is not an image in a supported format") from None
    with _open_dataset(source) as dataset:
        if dataset.driver == "ENVI":
            _check_envi_size(name, dataset)
        # NetCDF names the dimensions besides y and x; HDF5 names none.
        dimensions = dataset.tags().get("NETCDF_DIM_EXTRA", "").strip("{}")
        if dataset.count > 1 and (dimensions or dataset.driver == "HDF5Image"):
            axis_names = (dimensions, "y", "x") if dimensions else None
            raster = open_array_raster(name, _DatasetArray(source, dataset), axis_names, options)
            metadata = replace(_get_georeferencing(dataset), stack_axes=raster.stack_axes)
            return replace(raster, metadata=metadata)
    return open_dataset_raster(name, source).select_page(options.first_page).select_bands(options)


def _find_source(name: str, variable: str | None) -> str:
    """Return GDAL's name for the image in the file `name`."""
    with _open_dataset(os.path.abspath(name)) as dataset:
        if dataset.count and variable is None:
            return dataset.name
        # GDAL lists no subdataset for a file of one variable.
        if dataset.count and dataset.driver == "netCDF":
            return f'NETCDF:"{dataset.name}":{variable}'
        if dataset.count and dataset.driver == "HDF5Image":
            return f'HDF5:"{dataset.name}"://{variable}'
        tags = dataset.tags(ns="SUBDATASETS")
    sources = {
        source.rpartition(":")[2].lstrip("/"): source
        for key, source in tags.items()
        if key.endswith("_NAME")
    }
    if not sources:
        raise ImageFileError(f"{name} has no numeric variable of two or three dimensions")
    if variable not in sources:
        raise ImageFileError(
            f"{name} holds the variables {sorted(sources)} that can be read as images: "
            f"name one, as in {name}/{min(sources)}"
        )
    return sources[variable]


def _check_envi_size(name: str, dataset: Any) -> None:
    """GDAL would fill in the missing data."""
    size = dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize
    if os.path.getsize(name) < size and dataset.tags(ns="ENVI").get("file_compression", "0") == "0":
        raise ImageFileError(f"{name} is truncated: its header declares {size} bytes of data")


def open_dataset_raster(name: str, source: str | None = None) -> Raster:
    """Open a file, or its subdataset `source`, with GDAL. The caller selects the bands."""
    source = source or os.path.abspath(name)
    with _open_dataset(source) as dataset:
        samples = Samples(_DatasetArray(source, dataset), "cyx")
        structure = dataset.tags(ns="IMAGE_STRUCTURE")
        check_decoded_size(f"a strip or tile of {name}", (*samples.chunks, dataset.count))
        roles = [role.name for role in dataset.colorinterp]
        bit_depth = int(dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0))
        is_inverted = "MINISWHITE" in structure  # GDAL reports this as a palette
        has_palette = roles[0] == "palette" and not is_inverted
        return Raster(
            name,
            samples,
            alpha_band=roles.index("alpha") if "alpha" in roles else None,
            bit_depth=bit_depth if bit_depth and samples.dtype.kind != "f" else None,
            color_model="inverted" if is_inverted else "direct",
            palette=np.array([*dataset.colormap(1).values()], np.uint8) if has_palette else None,
            is_lossy="JPEG" in structure.get("COMPRESSION", "").split()
            or structure.get("COMPRESSION_REVERSIBILITY") == "LOSSY",
            metadata=_get_georeferencing(dataset),
            band_names=tuple(description or "" for description in dataset.descriptions),
        )


def read_georeferencing(name: str, driver: str | None = "GTiff") -> SpatialMetadata:
    """Read the georeferencing of a file whose samples another library decodes."""
    if driver not in LOCAL_DRIVERS:
        return SpatialMetadata()
    with _open_dataset(os.path.abspath(name)) as dataset:
        return _get_georeferencing(dataset)


def _get_georeferencing(dataset: Any) -> SpatialMetadata:
    metadata = SpatialMetadata(gcps=dataset.gcps if dataset.gcps[0] else None, rpcs=dataset.rpcs)
    if dataset.transform.is_identity:  # GDAL's value for no transform
        return metadata
    return replace(metadata, transform=dataset.transform, crs=dataset.crs)


def write_georeferencing(path: Path, metadata: SpatialMetadata, nodata: float | None) -> None:
    """Add the georeferencing in `metadata`, and a no-data value, to the TIFF file at `path`."""
    import rasterio

    with rasterio.Env(GDAL_PAM_ENABLED=False):
        with _ignore_missing_georeferencing():
            dataset = rasterio.open(path.absolute(), "r+", driver="GTiff")
        with dataset:
            dataset.nodata = nodata
            _set_georeferencing(dataset, metadata)
    # GDAL writes when it closes the file, and only logs a failure.
    if not read_georeferencing(str(path), "GTiff").is_georeferenced:
        raise OSError("the georeferencing could not be written")


def create_sidecars(path: PathLike, metadata: SpatialMetadata) -> dict[Path, bytes]:
    """Return the world file and the .aux.xml that georeference the PNG or JPEG file at `path`."""
    if not metadata.is_georeferenced:
        return {}
    import rasterio

    # GDAL writes the sidecars of a one-pixel image.
    with tempfile.TemporaryDirectory() as directory, _ignore_missing_georeferencing():
        profile = {"width": 1, "height": 1, "count": 1, "dtype": "uint8"}
        has_transform = metadata.transform is not None
        with rasterio.open(
            Path(directory, "a.png"), "w", worldfile=has_transform, **profile
        ) as png:
            _set_georeferencing(png, metadata)
        world_file_suffix = get_world_file_suffix(Path(path).suffix.lower())
        targets = {
            Path(directory, "a.wld"): Path(path).with_suffix(world_file_suffix),
            Path(directory, "a.png.aux.xml"): Path(f"{path}.aux.xml"),
        }
        return {target: file.read_bytes() for file, target in targets.items() if file.exists()}


def _set_georeferencing(dataset: Any, metadata: SpatialMetadata) -> None:
    for name in "transform", "crs", "gcps", "rpcs":
        if (value := getattr(metadata, name)) is not None:
            setattr(dataset, name, value)
