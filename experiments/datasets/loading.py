"""Data sets with ground truth, read from directories in their published layouts or generated."""

import json
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from skimage.color import rgb2gray

import qtexture as qt
from experiments.common.paths import DATA
from experiments.datasets.groups import UNTUNED_DATASETS
from experiments.datasets.markers import get_marked_classes, simulate_markers
from experiments.datasets.mosaics import generate_random_mosaic
from qtexture._core.arrays import Array
from qtexture.io.reading import read_labels

SPLITS = ("tuned", "held-out", "all")
IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".npy", ".png", ".tif", ".tiff", ".webp"}
TRUTH_DIRECTORIES = ("masks", "labels", "labeles")  # the last is KAUST's spelling
TEXTURE_DIRECTORIES = ("textures", "vistex")
TEXTURE_MOSAIC_COUNT = 20
PRAGUE_NAME = re.compile(r"tm(\d+_\d+)_\d+")


@dataclass(frozen=True)
class Sample:
    """An (H, W, C) float32 image, with one ground truth per annotator.

    Classes count from 1. Pixels of class 0 are unlabelled, and are not scored.
    """

    name: str
    image: Array
    truths: Sequence[Array]
    stored_markers: Array | None = None

    @property
    def truth(self) -> Array:
        """The first annotator's ground truth."""
        return self.truths[0]

    @property
    def class_count(self) -> int:
        """The `n_classes` of the mode "given": the main classes in a set with marker files."""
        if self.stored_markers is None:
            return int(self.truth.max())
        return len(get_marked_classes(self.stored_markers))

    @cached_property
    def markers(self) -> Array:
        """The stored markers, or simulated ones whose seed is the sample's name."""
        if self.stored_markers is None:
            return simulate_markers(self.truth, create_named_rng(self.name))
        return self.stored_markers


@dataclass(frozen=True)
class Case:
    """One image of a data set, which `load()` reads or generates."""

    name: str
    load: Callable[[], Sample]
    has_marker_file: bool = False  # if so, a class number means the same in every image
    is_tuned: bool = False  # whether the default method's constants were tuned on it

    def get_columns(self) -> dict[str, Any]:
        """Return the columns that identify this image in a result table."""
        return {"image": self.name, "tuned": int(self.is_tuned)}


def create_named_rng(name: str) -> np.random.Generator:
    """Create a generator that depends on `name` only, so that subsets give the same draws."""
    return np.random.default_rng(zlib.crc32(name.encode()))


@cache
def get_tuned_names(dataset_name: str) -> frozenset[str]:
    """Return the names of a public set's images in the split "tuned", which the tables show."""
    names = json.loads((DATA / "tuned_images.json").read_text(encoding="utf-8"))
    return frozenset(names.get(dataset_name, "").split())


def find_datasets(directory: Path, split: str = "tuned") -> dict[str, list[Case]]:
    """Return the data sets in `directory` and its subdirectories, by directory name.

    `split` selects images of the sets that were tuned on. Every other set is returned whole.
    """
    if not directory.is_dir():
        raise ValueError(f"{directory} is not a directory")
    subdirectories = sorted(path for path in directory.iterdir() if path.is_dir())
    datasets = {}
    for path in [directory.resolve(), *subdirectories]:
        if cases := _find_prague_cases(path):
            datasets[path.name] = cases = _select_split(path.name, cases, split)
            datasets[f"{path.name}-grey"] = [
                replace(case, load=partial(_load_as_grey, case)) for case in cases
            ]
        elif cases := _find_outex_cases(path) or _find_masked_cases(path):
            datasets[path.name] = _select_split(path.name, cases, split)
        elif path.name in TEXTURE_DIRECTORIES:
            datasets[path.name] = _generate_texture_cases(path)
    if not any(datasets.values()):
        raise ValueError(
            f"{directory} has no data set with images in the split {split!r}; "
            "expected images/ beside masks/, or a public set's layout"
        )
    return {name: cases for name, cases in datasets.items() if cases}


def generate_cases(
    count: int, size: int, seed: int = 0, textures: Sequence[Array] | None = None
) -> list[Case]:
    """Return `count` mosaics of 3 to 8 classes, of `textures` or of procedural ones."""

    def generate_sample(index: int) -> Sample:
        class_count = min(3 + index % 6, len(textures) if textures else 8)
        mosaic = generate_random_mosaic(class_count, index, size, textures)
        return Sample(f"{index:03}", mosaic.image, [mosaic.truth])

    return [
        Case(f"{index:03}", partial(generate_sample, index)) for index in range(seed, seed + count)
    ]


def select_evenly[T](cases: Sequence[T], count: int) -> list[T]:
    """Return at most `count` evenly spaced cases, starting with the first."""
    count = min(count, len(cases))
    return [cases[index * len(cases) // count] for index in range(count)]


def find_label_maps(directory: Path, cases: list[Case]) -> list[Path]:
    """Return another program's file for each case: named like the image, or `seg` + its number."""
    files = index_images(directory)
    return [
        _get_file(files, directory, case.name, "seg" + case.name.removeprefix("tm"))
        for case in cases
    ]


def index_images(directory: Path) -> dict[str, Path]:
    """Return the image files in `directory` by stem, in the order of their names."""
    if not directory.is_dir():
        raise ValueError(f"{directory} is not a directory")
    files: dict[str, Path] = {}
    for path in sorted(directory.iterdir()):
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("."):
            if path.stem in files:
                raise ValueError(f"{files[path.stem]} and {path.name} have the same stem")
            files[path.stem] = path
    return files


def _select_split(dataset_name: str, cases: list[Case], split: str) -> list[Case]:
    tuned_names = get_tuned_names(dataset_name)
    if dataset_name not in UNTUNED_DATASETS:
        cases = [replace(case, is_tuned=case.name in tuned_names) for case in cases]
    if split == "all" or not tuned_names:
        return cases
    if split == "tuned":
        return [case for case in cases if case.name in tuned_names]
    return [case for case in cases if case.name not in tuned_names]


def _find_prague_cases(directory: Path) -> list[Case]:
    """Pair `tm{s}_{m}_{k}` with `gt{s}_{m}`."""
    if not any(directory.glob("tm*_*_*")):
        return []
    files = index_images(directory)
    return [
        _create_case(path, [_get_file(files, directory, f"gt{match[1]}")])
        for stem, path in files.items()
        if (match := PRAGUE_NAME.fullmatch(stem))
    ]


def _find_outex_cases(directory: Path) -> list[Case]:
    """Pair every image with the one `gt` file."""
    if not any(directory.glob("gt.*")):
        return []
    files = index_images(directory)
    truth_path = files.pop("gt", None)
    return [_create_case(path, [truth_path]) for path in files.values()] if truth_path else []


def _find_masked_cases(directory: Path) -> list[Case]:
    """Pair `images/NAME` with the mask `NAME`, or `NAME_0`, `NAME_1`, ..., and `markers/NAME`."""
    mask_directories = [
        directory / name for name in TRUTH_DIRECTORIES if (directory / name).is_dir()
    ]
    if not mask_directories or not (directory / "images").is_dir():
        return []
    masks, marker_directory = index_images(mask_directories[0]), directory / "markers"
    markers = index_images(marker_directory) if marker_directory.is_dir() else {}
    cases = []
    for stem, path in index_images(directory / "images").items():
        truth_paths = [_get_file(masks, mask_directories[0], stem, f"{stem}_0")]
        while stem not in masks and (next_stem := f"{stem}_{len(truth_paths)}") in masks:
            truth_paths.append(masks[next_stem])
        marker_path = _get_file(markers, marker_directory, stem) if markers else None
        cases.append(_create_case(path, truth_paths, marker_path))
    return cases


def _generate_texture_cases(directory: Path) -> list[Case]:
    """Return mosaics of the textures in `directory` that were not tuned on."""
    tuned_names = get_tuned_names(directory.name)
    files = index_images(directory)
    textures = [qt.read_image(path) for stem, path in files.items() if stem not in tuned_names]
    return generate_cases(TEXTURE_MOSAIC_COUNT, 512, textures=textures) if textures else []


def _get_file(files: dict[str, Path], directory: Path, *stems: str) -> Path:
    for stem in stems:
        if stem in files:
            return files[stem]
    raise ValueError(f"{directory} has no label map named {' or '.join(stems)}")


def _create_case(
    image_path: Path, truth_paths: list[Path], marker_path: Path | None = None
) -> Case:
    def load_sample() -> Sample:
        channel_axis = -1 if image_path.suffix == ".npy" else None  # .npy does not name its axes
        image = qt.read_image(image_path, channel_axis=channel_axis)
        truths = [read_labels(path) for path in truth_paths]
        if marker_path:
            return Sample(image_path.stem, image, truths, read_labels(marker_path))
        # Without marker files every value is a class, because public ground truths count from 0.
        truths = [np.unique(truth, return_inverse=True)[1] + 1 for truth in truths]
        return Sample(image_path.stem, image, truths)

    return Case(image_path.stem, load_sample, has_marker_file=marker_path is not None)


def _load_as_grey(case: Case) -> Sample:
    sample = case.load()
    return replace(sample, image=np.repeat(rgb2gray(sample.image)[..., None], 3, axis=-1))
