"""List the images in a directory, and the input files that no output may replace."""

import html
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from .atomic import PathLike
from .local_sources import is_vrt, iterate_vrt_sources
from .overwriting import is_result
from .reading import IMAGE_SUFFIXES, TIFF_SUFFIXES, is_zarr, split_variable
from .sidecars import find_sidecars

# The other parts of a Shapefile, ENVI's header, a world file and RPCs.
_PART_SUFFIXES = (".dbf", ".shx", ".prj", ".cpg", ".hdr", ".wld", ".rpb")
_OME_FILE_REFERENCE = re.compile(r'(?:FileName|MetadataFile)="([^"]+)"')


def get_portable_name(name: str) -> str:
    """Return `name` with "_" for a leading dot, and for each character that Windows forbids."""
    return re.sub(r'^\.|[<>:"/\\|?*\x00-\x1f]', "_", name)


def list_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the visible Zarr stores, and the visible files with one of `suffixes`, by name."""
    return [
        path
        for path in sorted(directory.iterdir())
        if not path.name.startswith(".")
        and (is_zarr(path) if path.is_dir() else path.suffix.lower() in suffixes)
    ]


def list_images(directory: Path) -> list[Path]:
    """Return the images in `directory` by name, without qtexture's own results."""
    return [path for path in list_files(directory, IMAGE_SUFFIXES) if not is_result(path)]


class InputFiles:
    """The files that reading `paths` involves: with their sidecars, VRT sources and OME parts."""

    def __init__(self, paths: Iterable[PathLike | None]) -> None:
        pending = [split_variable(path)[0] for path in paths if path is not None]
        self._stores = [path.resolve() for path in pending if is_zarr(path)]
        self._file_ids: set[tuple[int, int]] = set()
        while pending:
            path = pending.pop()
            if not path.is_file() or _get_file_id(path) in self._file_ids:
                continue
            parts = [path, *find_sidecars(path), path.with_name(f"{path.name}.hdr")]
            parts += [path.with_suffix(suffix) for suffix in _PART_SUFFIXES]
            with suppress(Exception):  # a damaged file is reported when it is opened
                if is_vrt(str(path)):
                    pending += [Path(source) for _, source, _ in iterate_vrt_sources(str(path))]
                elif path.suffix.lower() in TIFF_SUFFIXES:
                    parts += _list_ome_parts(path)
            self._file_ids.update(_get_file_id(part) for part in parts if part.exists())

    def check_output(self, path: PathLike) -> None:
        """Raise `ValueError` if writing `path` would replace or change an input."""
        resolved = Path(path).resolve()
        overlaps_store = any(
            resolved.is_relative_to(store) or store.is_relative_to(resolved)
            for store in self._stores
        )
        replaced = [each for each in (resolved, *find_sidecars(Path(path))) if each.exists()]
        if overlaps_store or not self._file_ids.isdisjoint(map(_get_file_id, replaced)):
            raise ValueError(f"{path} is an input, which is never overwritten: choose another name")


def _list_ome_parts(path: Path) -> list[Path]:
    """Return the files that the OME-XML of a TIFF file names."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        names = set(_OME_FILE_REFERENCE.findall(file.ome_metadata or ""))
    return [path.parent / html.unescape(name) for name in names]


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
