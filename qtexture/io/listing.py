"""List the images in a directory."""

from collections.abc import Collection
from pathlib import Path

from .overwriting import is_result
from .reading import IMAGE_SUFFIXES, is_zarr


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
