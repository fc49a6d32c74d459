"""Decide whether an output may replace an existing file.

The rule: it replaces only a file that has qtexture's signature for the same kind of output, and to
which nothing was added. Nothing is inferred from a file's pixels or values.
"""

import json
import os
import re
import zipfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from .atomic import PathLike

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

_SIGNATURE_PATTERN = re.compile(rb"made by qtexture \((\w+)\)")
_SEARCH_BYTES = 2**14  # holds the header of a table of 512 bands
# A CSV file cannot hold a comment, so its signature is its header: qtexture's own columns,
# each in quotes. A column that a user adds, or a spreadsheet's saving, removes it.
_COLUMNS = (
    r"name|label|area|share|pieces|area_m2|physical_\w+|(?:area|length)_unit|unfamiliar_fraction|"
    r"mean_(?:red|green|blue|band_\d+)|(?:centroid|min|max|map)_[xy]|touches_border|eccentricity|"
    r"orientation|circularity|(?:equivalent_diameter|(?:major|minor)_axis_length|perimeter)(?:_m)?"
)
_HEADER_PATTERN = re.compile(
    rf'(?:"file",)?(?:"page",)?(?P<object>"object",)?"label"(?:,"(?:{_COLUMNS})")+\n'.encode()
)


def get_signature(kind: OutputKind) -> str:
    """Return the text that marks a file as an output of `kind`."""
    return f"made by qtexture ({kind})"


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
    return match and match[1].decode()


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
