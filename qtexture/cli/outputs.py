"""Plan the files that a command writes. Every conflict is found before any work starts."""

import argparse
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ..io.atomic import PathLike
from ..io.listing import InputFiles
from ..io.overwriting import OutputKind, check_replaceable
from ..io.reading import SCIENTIFIC_SUFFIXES, is_zarr, split_variable
from ..io.writing import OUTPUT_FORMATS, get_output_format
from .inputs import Input, is_directory

type OutputPaths = dict[OutputKind, Path]

# The argument that holds the path of each kind of result.
OUTPUT_ARGUMENTS: dict[OutputKind, str] = {
    "labels": "output",
    "overlay": "overlay",
    "polygons": "polygons",
    "probabilities": "probabilities",
    "anomaly": "anomaly",
}
_FILE_SUFFIXES = {suffix for formats in OUTPUT_FORMATS.values() for suffix in formats}


def plan_outputs(inputs: list[Input], args: argparse.Namespace) -> dict[Path, OutputPaths]:
    """Return the paths of the results of each image."""
    is_batch = len(args.images) > 1 or is_directory(args.images[0])
    stems = _create_distinct_stems([each.image for each in inputs])
    outputs: dict[Path, OutputPaths] = {each.image: {} for each in inputs}
    for kind, argument in OUTPUT_ARGUMENTS.items():
        if (text := getattr(args, argument)) is None:
            continue
        is_output_directory = _denotes_directory(f"--{argument}", text, is_batch)
        for each, stem in zip(inputs, stems, strict=True):
            name = _create_name(each, stem, kind, args) if is_output_directory else ""
            path = outputs[each.image][kind] = Path(text, name)
            file_format = get_output_format(path, kind)
            is_requested = kind == "labels" and args.format
            if is_requested and file_format != OUTPUT_FORMATS[kind][f".{args.format}"]:
                raise ValueError(f"--format {args.format} contradicts -o {text}")
    return outputs


def _create_name(source: Input, stem: str, kind: OutputKind, args: argparse.Namespace) -> str:
    """Return the name of a result in a directory, in a format that holds the image's metadata."""
    if kind != "labels":
        extension = {"overlay": "png", "polygons": "geojson"}.get(kind, "tif")
    elif args.format:
        extension = args.format
    elif split_variable(source.image)[0].suffix.lower() in SCIENTIFIC_SUFFIXES:
        extension = "tif"
    else:
        extension = "zarr" if is_zarr(source.image) else "png"
    if args.page and source.is_stack():
        stem += f"_page{args.page}"
    elif extension == "png" and source.is_stack():
        extension = "tif"
    return f"{stem}_{kind}.{extension}"


def prepare_outputs(
    outputs: Iterable[tuple[OutputKind, PathLike | None]],
    inputs: list[Input],
    args: argparse.Namespace,
) -> None:
    """Refuse outputs that would replace an input, each other or other data; create directories."""
    input_paths = [path for each in inputs for path in (each.image, each.mask, each.marker_path)]
    input_files = InputFiles([*input_paths, args.model, args.truth])
    seen, directories = set(), set()
    for kind, path in outputs:
        if not path:
            continue
        input_files.check_output(path)
        resolved = Path(path).resolve()
        if str(resolved).casefold() in seen:
            raise ValueError(f"two results would both be written to {path}")
        check_replaceable(path, kind, args.force)
        seen.add(str(resolved).casefold())
        directories.add(resolved.parent)
    for directory in directories:
        if directory.is_file():
            raise ValueError(f"{directory} is a file, but a directory is required")
        directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            raise PermissionError(f"cannot write in {directory}: permission denied")


def _denotes_directory(flag: str, text: str, is_batch: bool) -> bool:
    """Return whether the argument `text` names a directory of results, rather than one result."""
    suffix = Path(text).suffix.lower()
    is_store = suffix == ".zarr"  # a directory, but one result
    if is_store and not is_batch:
        return False
    if text.endswith(("/", os.sep)) or not suffix or (not is_store and is_directory(Path(text))):
        return True
    if is_batch and suffix in _FILE_SUFFIXES:
        raise ValueError(f"for several images, {flag} must be a directory, not {text}")
    return is_batch


def _create_distinct_stems(images: list[Path]) -> list[str]:
    """Return the stems. An extension, a directory name or a number distinguishes equal ones."""
    stems = [image.stem for image in images]
    for alternatives in (
        [f"{image.stem}_{image.suffix[1:]}" for image in images],
        [f"{image.absolute().parent.name}_{image.stem}" for image in images],
    ):
        counts = Counter(map(str.casefold, stems))
        new_counts = Counter(map(str.casefold, alternatives))
        stems = [
            new if counts[old.casefold()] > 1 and new_counts[new.casefold()] == 1 else old
            for old, new in zip(stems, alternatives, strict=True)
        ]
    used: set[str] = set()
    for index, stem in enumerate(stems):
        number = 1
        while stems[index].casefold() in used:
            number += 1
            stems[index] = f"{stem}_{number}"
        used.add(stems[index].casefold())
    return stems
