"""Decide whether an output may replace an existing file. Only qtexture's signature allows it."""

import json
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from .atomic import PathLike, atomic_write

type OutputKind = Literal[
    "labels",
    "overlay",
    "probabilities",
    "anomaly",
    "polygons",
    "table",
    "objects",
    "model",
    "report",
]

_SIGNATURE = "made by qtexture"
_SIGNATURE_PATTERN = re.compile(_SIGNATURE.encode() + rb"(?: \((\w+)\))?")  # 0.1 wrote no kind
_SEARCH_BYTES = 2**14  # holds the header of a table of 512 bands
# A CSV file has no place for a comment, so its signature is its header: qtexture's own columns,
# each in quotes. A column that a user adds, or a spreadsheet's saving, removes it.
_COLUMNS = (
    r"name|label|area|share|pieces|area_m2|physical_\w+|(?:area|length)_unit|unfamiliar_fraction|"
    r"mean_(?:red|green|blue|band_\d+)|(?:centroid|min|max|map)_[xy]|touches_border|eccentricity|"
    r"orientation|circularity|(?:equivalent_diameter|m(?:aj|in)or_axis_length|perimeter)(?:_m)?"
)
_HEADER_PATTERN = re.compile(
    rf'(?:"file",)?(?:"page",)?(?P<object>"object",)?"label"(?:,"(?:{_COLUMNS})")+\n'.encode()
)
_SIDECAR_ENDINGS = (".ovr", ".aux.xml", ".msk", ".msk.ovr", ".ovr.aux.xml")
_RASTER_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")


def get_signature(kind: OutputKind) -> str:
    """Return the text that marks a file as an output of `kind`."""
    return f"{_SIGNATURE} ({kind})"


def is_result(path: PathLike, kind: OutputKind | None = None) -> bool:
    """Return whether `path` has the signature of an output of `kind`, or of any kind."""
    try:
        found_kind = _read_kind(Path(path))
    except OSError:
        return False
    return found_kind is not None and kind in (None, found_kind)


def _read_kind(path: Path) -> str | None:
    """Return the kind in the signature of a file or a Zarr store, or None if it has none."""
    with open(path / "zarr.json" if path.is_dir() else path, "rb") as file:
        data = file.read(_SEARCH_BYTES)
        if data.startswith(b"\x93NUMPY"):  # its signature follows the array
            file.seek(-64, os.SEEK_END)
            data = file.read()
    if data.startswith(b"PK"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if any(name.startswith("qtexture_model_version") for name in archive.namelist()):
                return "model"
        return None
    if data.startswith(b"SQLite"):
        data = _read_geopackage_description(path)
    if header := _HEADER_PATTERN.match(data.removeprefix(b"\xef\xbb\xbf")):
        return "objects" if header["object"] else "table"
    match = _SIGNATURE_PATTERN.search(data)
    return match and (match[1] or b"unknown").decode()


def _read_geopackage_description(path: Path) -> bytes:
    """Return the description of the only layer. A file with an added layer is the user's."""
    import sqlite3

    uri = f"{path.absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
        descriptions = database.execute("select description from gpkg_contents").fetchall()
        if len(descriptions) == 1:
            return str(descriptions[0][0]).encode()
    return b""


def check_replaceable(path: PathLike, kind: OutputKind, force: bool = False) -> None:
    """Raise `ValueError` if writing an output of `kind` to `path` would destroy other data.

    An output replaces an empty file or an earlier result of its kind. With `force` it replaces
    any writable file or Zarr store, but no other directory.
    """
    target = Path(path)
    advice = "choose another name, or pass --force (force=True in Python)"
    if target.is_dir():
        if target.suffix.lower() != ".zarr":
            raise ValueError(f"{path} is a directory, but a file name is required")
        names = set(os.listdir(target))
        if names and names.isdisjoint(["zarr.json", ".zarray", ".zgroup"]):
            raise ValueError(f"{path} is a directory that holds other data: choose another name")
        if names and not (force or (is_result(target, kind) and _is_unmodified_store(target))):
            raise ValueError(f"{path} is a Zarr store that holds other data: {advice}")
    elif target.is_file():
        if not (force or target.stat().st_size == 0 or is_result(target, kind)):
            raise ValueError(
                f"{path} exists and is not an earlier result of this kind ({kind}): {advice}"
            )
        if not os.access(target, os.W_OK):
            raise ValueError(f"{path} is read-only: choose another name")


def _is_unmodified_store(store: Path) -> bool:
    """Return whether a Zarr result holds only its own chunks and attributes."""
    attributes = json.loads((store / "zarr.json").read_bytes()).get("attributes", {})
    paths = (path.relative_to(store).as_posix() for path in store.rglob("*"))
    own_path = re.compile(r"0|(0/)?(zarr\.json|c(/\d+)*)|(.*/)?\.DS_Store")
    return set(attributes) <= {"description", "ome"} and all(map(own_path.fullmatch, paths))


@contextmanager
def replace_raster(path: PathLike, sidecars: Mapping[Path, bytes]) -> Iterator[Path]:
    """Like `atomic_write`, and then replace the sidecar files of `path` with `sidecars`.

    GDAL would show an old overview in place of the new raster, and place it by an old world file.
    """
    with atomic_write(path) as temporary:
        yield temporary
    for sidecar in find_sidecars(Path(path)):
        sidecar.unlink()
    for sidecar, content in sidecars.items():
        with atomic_write(sidecar) as temporary:
            temporary.write_bytes(content)


def get_world_file_suffix(suffix: str) -> str:
    """Return the first and the last letter of `suffix`, and "w": ".tfw" for ".tiff"."""
    return f"{suffix[:2]}{suffix[-1:]}w"


def find_sidecars(path: Path) -> list[Path]:
    """Return the existing overviews, masks, statistics and world files of the raster `path`."""
    if path.suffix.lower() not in _RASTER_SUFFIXES:
        return []
    sidecars = [path.with_name(path.name + ending) for ending in (*_SIDECAR_ENDINGS, "w")]
    # a.tfw serves both a.tif and a.tiff, and a.jgw both a.jpg and a.jpeg.
    twins = {".tif": ".tiff", ".tiff": ".tif", ".jpg": ".jpeg", ".jpeg": ".jpg"}
    twin_suffix = twins.get(path.suffix.lower())
    if not (twin_suffix and path.with_suffix(twin_suffix).exists()):
        sidecars.append(path.with_suffix(get_world_file_suffix(path.suffix)))
    return [sidecar for sidecar in sidecars if sidecar.is_file()]
