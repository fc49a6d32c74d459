"""List the images in a directory, and the files that an image is read from."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

from .overwriting import is_result
from .reading import IMAGE_SUFFIXES, is_zarr, split_variable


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


def list_source_files(image: Path) -> list[Path]:
    """Return the file that holds `image` and, if that is a VRT, its sources at any depth."""
    files = [split_variable(image)[0]]
    for file in files:  # which grows
        if file.suffix.lower() != ".vrt":
            continue
        with suppress(OSError, ElementTree.ParseError):  # reported when the image is opened
            for element in ElementTree.parse(file).iter("SourceFilename"):
                directory = file.parent if element.get("relativeToVRT") == "1" else Path()
                source = (directory / (element.text or "").strip()).resolve()
                if source not in files:
                    files.append(source)
    return files
