"""The files that lie beside a raster and describe it: world files, masks, overviews and RPCs."""

import os
from pathlib import Path

_GDAL_ENDINGS = (".ovr", ".aux.xml", ".msk", ".msk.ovr", ".ovr.aux.xml")
_RASTER_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")
# a.tfw serves both a.tif and a.tiff, and a.jgw both a.jpg and a.jpeg.
_ALTERNATE_SUFFIXES = {".tif": ".tiff", ".tiff": ".tif", ".jpg": ".jpeg", ".jpeg": ".jpg"}


def get_world_file_suffix(suffix: str) -> str:
    """Return the first and the last letter of `suffix`, and "w": ".tfw" for ".tiff"."""
    return f"{suffix[:2]}{suffix[-1:]}w"


def has_sidecar(name: str) -> bool:
    """Return whether a sidecar may give the image `name` georeferencing or a mask."""
    stem, extension = os.path.splitext(name)
    suffixes = (get_world_file_suffix(extension), f"{extension}w", ".wld", ".rpb", "_rpc.txt")
    candidates = [(stem, suffix) for suffix in suffixes] + [(name, ".aux.xml"), (name, ".msk")]
    return any(
        os.path.exists(base + ending.lower()) or os.path.exists(base + ending.upper())
        for base, ending in candidates
    )


def find_sidecars(path: Path) -> list[Path]:
    """Return the existing sidecars that belong to the raster `path` and to no other file."""
    if path.suffix.lower() not in _RASTER_SUFFIXES:
        return []
    sidecars = [path.with_name(path.name + ending) for ending in (*_GDAL_ENDINGS, "w")]
    alternate_suffix = _ALTERNATE_SUFFIXES.get(path.suffix.lower())
    if not (alternate_suffix and path.with_suffix(alternate_suffix).exists()):
        sidecars.append(path.with_suffix(get_world_file_suffix(path.suffix)))
    return [sidecar for sidecar in sidecars if sidecar.is_file()]
