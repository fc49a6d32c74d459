"""Decide whether an output may replace an existing file."""

import json
import os
import re
import zipfile
from pathlib import Path
from typing import Literal

import numpy as np

from .._core.windows import get_probe_windows
from .atomic import PathLike
from .raster import ImageFileError
from .reading import is_zarr, open_raster

type OutputKind = Literal[
    "labels", "overlay", "probabilities", "anomaly", "polygons", "table", "model"
]

_SIGNATURE = "made by qtexture"
_SIGNATURE_PATTERN = re.compile(_SIGNATURE.encode() + rb"(?: \((\w+)\))?")  # 0.1 wrote no kind
_SEARCH_BYTES = 4096
_MIN_EQUAL_NEIGHBOR_FRACTION = 0.8  # of a label map; a photograph has far fewer


def get_signature(kind: OutputKind) -> str:
    """Return the text that marks a file as an output of `kind`."""
    return f"{_SIGNATURE} ({kind})"


def is_result(path: PathLike, kind: OutputKind | None = None) -> bool:
    """Return whether `path` has the signature of an output of `kind`, or of any kind."""
    try:
        with open(Path(path, "zarr.json") if is_zarr(path) else path, "rb") as file:
            data = file.read(_SEARCH_BYTES)
            if data.startswith(b"\x93NUMPY"):  # its signature follows the array
                file.seek(-64, os.SEEK_END)
                data = file.read()
    except OSError:
        return False
    match = _SIGNATURE_PATTERN.search(data)
    return match is not None and (kind is None or match[1] in (None, kind.encode()))


def check_replaceable(path: PathLike, kind: OutputKind, is_named: bool = True) -> None:
    """Raise `ValueError` if writing an output of `kind` to `path` would destroy other data.

    An output replaces an earlier result of its kind. If the user typed the name (`is_named`), it
    also replaces an empty file, or a label map, table or model that has no signature.
    """
    target = Path(path)
    if target.is_dir():
        if target.suffix.lower() != ".zarr":
            raise ValueError(f"{path} is a directory, but a file name is required")
        if any(target.iterdir()) and not (is_result(target, kind) and _is_unmodified_store(target)):
            raise ValueError(f"{path} is a directory that holds other data: choose another name")
    elif target.is_file():
        if not (is_result(target, kind) or (is_named and _has_kind(target, kind))):
            raise ValueError(
                f"{path} exists and is not an earlier result of this kind ({kind}): "
                "choose another name, or delete it first"
            )
        if not os.access(target, os.W_OK):
            raise ValueError(f"{path} is read-only: choose another name")


def _is_unmodified_store(store: Path) -> bool:
    """Return whether a Zarr result holds only its own chunks and attributes."""
    attributes = json.loads((store / "zarr.json").read_bytes()).get("attributes", {})
    paths = (path.relative_to(store).as_posix() for path in store.rglob("*"))
    own_path = re.compile(r"zarr\.json|c(/\d+)*|(.*/)?\.DS_Store")
    return set(attributes) == {"description"} and all(map(own_path.fullmatch, paths))


def _has_kind(path: Path, kind: OutputKind) -> bool:
    with open(path, "rb") as file:
        header = file.read(_SEARCH_BYTES)
    if not header:
        return True
    if kind == "table":
        is_own_header = header.removeprefix(b"\xef\xbb\xbf").startswith(b'"file","label"')
        return is_own_header or (path.suffix.lower() == ".csv" and b"\0" not in header)
    if kind == "model" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "qtexture_model_version.npy" in archive.namelist()
    return kind == "labels" and not is_result(path) and _is_label_map(path)


def _is_label_map(path: Path) -> bool:
    try:
        raster = open_raster(path)
        probes = [raster.read_samples(w).values for w in get_probe_windows(raster.shape)]
    except ImageFileError:
        return False
    if len(raster.bands) > 1 or raster.samples.dtype.kind == "f":
        return False
    is_equal = np.concatenate([(probe[:, 1:] == probe[:, :-1]).ravel() for probe in probes])
    return bool(is_equal.sum() >= _MIN_EQUAL_NEIGHBOR_FRACTION * is_equal.size)
