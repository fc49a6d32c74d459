"""GeoTIFF, JPEG 2000 and sidecar files, through rasterio, which is imported on first use."""

import os
import threading
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._core.preprocessing import MaskedImage
from .._core.windows import Window
from .metadata import SpatialMetadata
from .raster import Raster, apply_band_masks, check_decoded_size

_WARNINGS_LOCK = threading.Lock()  # `catch_warnings` changes process-wide state


def _open_dataset(path: str | Path, driver: str | None, mode: str = "r") -> Any:
    """Open a local file with one driver, so that GDAL follows no URL or virtual dataset."""
    import rasterio

    with _WARNINGS_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(Path(path).absolute(), mode, driver=driver)


class _DatasetSamples:
    """The `Samples` of a GDAL dataset. It is opened for each read, which bounds GDAL's cache."""

    def __init__(self, dataset: Any) -> None:
        self.path, self.driver = dataset.name, dataset.driver
        self.shape = dataset.height, dataset.width, dataset.count
        self.chunks, self.dtype = dataset.block_shapes[0], np.dtype(dataset.dtypes[0])
        flags = {flag.name for flags in dataset.mask_flag_enums for flag in flags}
        self.has_mask = "nodata" in flags or ("per_dataset" in flags and "alpha" not in flags)
        # GDAL lists a .msk file that lacks its mask flags, but does not apply it.
        self.mask_path = next((p for p in dataset.files if p.lower().endswith(".msk")), None)

    def read(self, window: Window, bands: Sequence[int]) -> MaskedImage:
        indexes = [band + 1 for band in bands]
        bounds = tuple((int(span.start), int(span.stop)) for span in window)
        with _open_dataset(self.path, self.driver) as dataset:
            image = MaskedImage(np.moveaxis(dataset.read(indexes, window=bounds), 0, -1), None)
            masks = dataset.read_masks(indexes, window=bounds) if self.has_mask else None
        if self.mask_path:
            with _open_dataset(self.mask_path, "GTiff") as dataset:
                image = image.apply_mask(dataset.read(1, window=bounds) > 0)
        return image if masks is None else apply_band_masks(image, np.moveaxis(masks, 0, -1))


def open_dataset_raster(name: str, driver: str) -> Raster:
    """Open a file with the GDAL `driver`. The caller selects the bands."""
    with _open_dataset(name, driver) as dataset:
        samples, structure = _DatasetSamples(dataset), dataset.tags(ns="IMAGE_STRUCTURE")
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
        )


def has_sidecar(name: str) -> bool:
    """Return whether a world file, a mask, RPCs or GDAL's auxiliary metadata lie beside `name`."""
    stem, extension = os.path.splitext(name)
    suffixes = (f"{extension[:2]}{extension[-1:]}w", f"{extension}w", ".wld", ".rpb", "_rpc.txt")
    return any(
        os.path.exists(base + spelling)
        for base, endings in ((stem, suffixes), (name, (".aux.xml", ".msk")))
        for ending in endings
        for spelling in (ending.lower(), ending.upper())
    )


def read_georeferencing(name: str, driver: str | None) -> SpatialMetadata:
    """Read the georeferencing of a file whose samples another library decodes."""
    if driver not in ("GTiff", "PNG", "JPEG", "WEBP", "BMP", "GIF"):
        return SpatialMetadata()
    with _open_dataset(name, driver) as dataset:
        return _get_georeferencing(dataset)


def _get_georeferencing(dataset: Any) -> SpatialMetadata:
    metadata = SpatialMetadata(gcps=dataset.gcps if dataset.gcps[0] else None, rpcs=dataset.rpcs)
    if dataset.transform.is_identity:  # GDAL's value for no transform
        return metadata
    return replace(metadata, transform=dataset.transform, crs=dataset.crs)


def write_georeferencing(path: Path, metadata: SpatialMetadata, nodata: float | None) -> None:
    """Add the georeferencing in `metadata`, and a no-data value, to the TIFF file at `path`."""
    import rasterio

    with rasterio.Env(GDAL_PAM_ENABLED=False), _open_dataset(path, "GTiff", "r+") as dataset:
        dataset.nodata = nodata
        for name in "transform", "crs", "gcps", "rpcs":
            if (value := getattr(metadata, name)) is not None:
                setattr(dataset, name, value)
    # GDAL writes when it closes the file, and only logs a failure.
    if not read_georeferencing(str(path), "GTiff").is_georeferenced:
        raise OSError("the georeferencing could not be written")
