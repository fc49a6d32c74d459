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

# For each kind: the argument that holds its path, and any fixed extension in a directory.
OUTPUT_ARGUMENTS: dict[OutputKind, tuple[str, str | None]] = {
    "labels": ("output", None),
    "overlay": ("overlay", "png"),
    "polygons": ("polygons", "geojson"),
    "probabilities": ("probabilities", "tif"),
    "anomaly": ("anomaly", "tif"),
}
_FILE_SUFFIXES = {suffix for formats in OUTPUT_FORMATS.values() for suffix in formats}


def plan_outputs(inputs: list[Input], args: argparse.Namespace) -> list[OutputPaths]:
    """Return the paths of each image's results."""
    is_batch = len(args.images) > 1 or is_directory(args.images[0])
    stems = _create_distinct_stems([each.image for each in inputs])
    outputs: list[OutputPaths] = [{} for _ in inputs]
    for kind, (argument, _) in OUTPUT_ARGUMENTS.items():
        if (text := getattr(args, argument)) is None:
            continue
        is_named = not _denotes_directory(f"--{argument}", text, is_batch)
        for paths, each, stem in zip(outputs, inputs, stems, strict=True):
            paths[kind] = Path(text)
            if not is_named:
                paths[kind] /= _create_name(each, stem, kind, args)
            get_output_format(paths[kind], kind)
    label_format = get_output_format(outputs[0]["labels"], "labels")
    if args.format and OUTPUT_FORMATS["labels"][f".{args.format}"] != label_format:
        raise ValueError(f"--format {args.format} contradicts -o {args.output}")
    return outputs


def _create_name(source: Input, stem: str, kind: OutputKind, args: argparse.Namespace) -> str:
    """Return the name of a result in a directory."""
    _, extension = OUTPUT_ARGUMENTS[kind]
    extension = extension or args.format or _get_default_format(source.image)
    if args.page and source.is_stack:
        stem += f"_page{args.page}"
    elif extension == "png" and source.is_stack:
        extension = "tif"
    return f"{stem}_{kind}.{extension}"


def prepare_outputs(
    outputs: Iterable[tuple[OutputKind, Path]], inputs: Iterable[PathLike | None], force: bool
) -> None:
    """Refuse outputs that would replace an input, each other or other data; create directories."""
    input_files, seen, directories = InputFiles(inputs), set(), set()
    for kind, path in outputs:
        input_files.check_output(path)
        resolved = path.resolve()
        if str(resolved).casefold() in seen:
            raise ValueError(f"two results would both be written to {path}")
        check_replaceable(path, kind, force)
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
    if suffix == ".zarr" and not is_batch:
        return False
    if (
        text.endswith(("/", os.sep))
        or not suffix
        or (suffix != ".zarr" and is_directory(Path(text)))
    ):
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
        counts, new_counts = (Counter(map(str.casefold, each)) for each in (stems, alternatives))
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


def _get_default_format(image: Path) -> str:
    """Return a label format that can hold the metadata of `image`."""
    if split_variable(image)[0].suffix.lower() in SCIENTIFIC_SUFFIXES:
        return "tif"
    return "zarr" if is_zarr(image) else "png"
