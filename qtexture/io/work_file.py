"""Saved work: a directory of marker files that `--markers` reads, and an index of them.

Each marked image NAME has a TIFF file NAME.tif of class numbers, with one page for each of its
pages. Its mask is masks/NAME.tif. The JSON index lists the images, the classes and the options.
"""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from .._core.arrays import Array
from .._core.legend import Legend
from .._core.palette import get_label_colors
from .._core.windows import iterate_windows
from .atomic import PathLike, atomic_write
from .listing import get_portable_name
from .raster import translate_decoder_errors

INDEX_NAME = "work.qtexture"
_VERSION = 1
_MASK_DIRECTORY = "masks"
_TILE_SHAPE = 512, 512
# Without the axes, a reader could take a few pages for channels.
_TIFF_OPTIONS: dict[str, Any] = {"compression": "zlib", "metadata": {"axes": "ZYX"}}

type PageMarkers = Mapping[int, coo_array]  # by page, counted from 1; only the marked pages


class SavedImage(NamedTuple):
    """One image of the work. The pixels stay in their own file."""

    name: str
    path: Path | None  # None for an array that has no file
    shape: tuple[int, ...] | None  # (pages, H, W); required with markers or a mask
    markers: PageMarkers
    mask: Array | None  # (1, H, W) or (pages, H, W) booleans
    settings: dict[str, str]


class Work(NamedTuple):
    """Everything that is saved."""

    images: list[SavedImage]
    legend: Legend
    options: dict[str, Any]


def read_saved_legend(marker_path: PathLike) -> Legend:
    """Return the classes of the saved work that holds `marker_path`; empty if none does."""
    path = Path(marker_path)
    if not path.with_name(INDEX_NAME).is_file():
        return Legend()
    with _open_index(path.parent) as index:
        file_names = _get_file_names([record["name"] for record in index["images"]])
        return _parse_legend(index) if path.name in file_names else Legend()


class WorkDirectory:
    """A directory in which only the files that this object read or wrote are ever replaced."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).resolve()
        self._stamps: dict[Path, tuple[int, int]] = {}  # by file, when it was read or written

    def read(self) -> Work:
        """Read the work."""
        if not (self.path / INDEX_NAME).is_file():
            raise ValueError(f"{self.path} is not saved work: it has no {INDEX_NAME}")
        self._record_stamp(self.path / INDEX_NAME)
        with _open_index(self.path) as index:
            file_names = _get_file_names([record["name"] for record in index["images"]])
            images = list(map(self._read_image, index["images"], file_names, strict=True))
            return Work(images, _parse_legend(index), dict(index["options"]))

    def write(self, work: Work) -> None:
        """Write `work`, and delete the files of markers and masks that it no longer has."""
        import tifffile

        names = _get_file_names([image.name for image in work.images])
        images = list(zip(names, work.images, strict=True))
        marked = {self.path / name: image for name, image in images if image.markers}
        masks = {
            self.path / _MASK_DIRECTORY / name: image.mask
            for name, image in images
            if image.mask is not None
        }
        paths = {*marked, *masks, self.path / INDEX_NAME}
        self._check_replaceable(paths | self._stamps.keys())

        for path, image in marked.items():
            with self._replace_file(path) as temporary:
                _write_markers(temporary, image, work.legend)
        for path, mask in masks.items():
            with self._replace_file(path) as temporary:
                tifffile.imwrite(temporary, mask, photometric="minisblack", **_TIFF_OPTIONS)
        with self._replace_file(self.path / INDEX_NAME) as temporary:
            temporary.write_text(json.dumps(self._create_index(work), indent=1))
        for path in self._stamps.keys() - paths:
            path.unlink(missing_ok=True)
            del self._stamps[path]

    def list_files(self) -> list[Path]:
        """Return the files that this object has read or written."""
        return list(self._stamps)

    def _check_replaceable(self, paths: set[Path]) -> None:
        if not self._stamps and any(self.path.glob("[!.]*")):
            raise ValueError(f"{self.path} holds other files: choose a new or empty directory")
        for path in paths:
            if os.path.lexists(path) and _get_stamp(path) != self._stamps.get(path):
                raise ValueError(f"another program has written {path}: save to a new directory")

    @contextmanager
    def _replace_file(self, path: Path) -> Iterator[Path]:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as temporary:
            yield temporary
        self._record_stamp(path)

    def _record_stamp(self, path: Path) -> None:
        self._stamps[path] = _get_stamp(path)

    def _create_index(self, work: Work) -> dict[str, Any]:
        colors = work.legend.colors
        return {
            "version": _VERSION,
            "classes": [
                {"number": number, "name": name, "color": f"#{bytes(colors[number]).hex()}"}
                for number, name in sorted(work.legend.names.items())
            ],
            "options": work.options,
            "images": [
                {
                    "name": image.name,
                    "path": image.path and _get_relative_path(image.path, self.path),
                    "shape": image.shape,
                    "has_markers": bool(image.markers),
                    "has_mask": image.mask is not None,
                    "settings": image.settings,
                }
                for image in work.images
            ],
        }

    def _read_image(self, record: dict[str, Any], file_name: str) -> SavedImage:
        import tifffile

        shape = record["shape"] and tuple(record["shape"])
        markers: PageMarkers = {}
        mask = None
        if record["has_markers"]:
            path = self.path / file_name
            self._record_stamp(path)
            with translate_decoder_errors(str(path)):
                markers = _read_markers(path, shape)
        if record["has_mask"]:
            path = self.path / _MASK_DIRECTORY / file_name
            self._record_stamp(path)
            with translate_decoder_errors(str(path)):
                mask = tifffile.imread(path).reshape(-1, *shape[1:]) != 0
        image_path = record["path"] and Path(os.path.normpath(self.path / record["path"]))
        return SavedImage(record["name"], image_path, shape, markers, mask, record["settings"])


@contextmanager
def _open_index(directory: Path) -> Iterator[dict[str, Any]]:
    """Yield the index. A missing or mistyped field becomes a `ValueError` that names the file."""
    path = directory / INDEX_NAME
    try:
        index = json.loads(path.read_bytes())
        if index["version"] != _VERSION:
            raise ValueError(f"{path} has the version {index['version']!r}; expected {_VERSION}")
        yield index
    except (LookupError, TypeError, RecursionError, UnicodeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged ({error!r})") from error


def _parse_legend(index: dict[str, Any]) -> Legend:
    legend = Legend()
    for record in index["classes"]:
        number = int(record["number"])
        legend.names[number] = str(record["name"])
        legend.colors[number] = tuple(bytes.fromhex(record["color"][1:]))
    return legend


def _get_file_names(image_names: Sequence[str]) -> list[str]:
    """Return portable file names that are distinct in more than their case."""
    file_names: dict[str, str] = {}
    for image_name in image_names:
        stem = get_portable_name(image_name)
        while stem.casefold() in file_names:
            stem += "_"
        file_names[stem.casefold()] = f"{stem}.tif"
    return list(file_names.values())


def _get_stamp(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_mtime_ns, status.st_size


def _get_relative_path(path: Path, directory: Path) -> str:
    path = path.absolute().parent.resolve() / path.name  # a linked image keeps its own name
    with suppress(ValueError):  # on Windows, another drive has no relative path
        path = path.relative_to(directory, walk_up=True)
    return path.as_posix()


def _write_markers(path: Path, image: SavedImage, legend: Legend) -> None:
    """Write a tiled TIFF, with one tile in memory at a time."""
    import tifffile

    assert image.shape is not None
    page_count, height, width = image.shape
    dtype = np.min_scalar_type(max(int(each.data.max()) for each in image.markers.values()))
    empty_tile = zlib.compress(np.zeros(_TILE_SHAPE, dtype).tobytes())  # as most of a slide's are

    def iterate_tiles() -> Iterator[bytes]:
        for page in range(1, page_count + 1):
            markers = image.markers.get(page, coo_array((height, width))).tocsr()
            for window in iterate_windows((height, width), _TILE_SHAPE):
                tile = markers[window].astype(dtype)
                tile.resize(_TILE_SHAPE)
                yield zlib.compress(tile.toarray().tobytes()) if tile.nnz else empty_tile

    colors = get_label_colors(np.arange(256), legend.colors)
    has_palette = dtype == np.uint8
    tifffile.imwrite(
        path,
        iterate_tiles(),
        shape=image.shape,
        dtype=dtype,
        tile=_TILE_SHAPE,
        photometric="palette" if has_palette else "minisblack",
        colormap=colors.T.astype(np.uint16) * 257 if has_palette else None,
        **_TIFF_OPTIONS,
    )


def _read_markers(path: Path, shape: tuple[int, ...]) -> PageMarkers:
    import tifffile

    points = defaultdict(list)  # by page: (3, N) rows, columns and class numbers
    with tifffile.TiffFile(path) as file:
        found_shape = len(file.pages), *file.pages.first.shape
        if found_shape != shape:
            raise ValueError(f"it has the shape {found_shape}; expected {shape}")
        for page, stored_page in enumerate(file.pages, 1):
            for tile, position, _ in stored_page.segments():
                if tile is not None and tile.any():
                    values, (top, left) = tile[0, :, :, 0], position[2:4]
                    rows, columns = np.nonzero(values)
                    points[page].append([rows + top, columns + left, values[rows, columns]])
    markers = {}
    for page, parts in points.items():
        rows, columns, numbers = np.concatenate(parts, axis=1)
        markers[page] = coo_array((numbers.astype(np.int32), (rows, columns)), shape[1:])
        markers[page].sum_duplicates()  # sorts in row-major order
    return markers
