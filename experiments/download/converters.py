"""Conversion of each public set. A function takes the output directory, then its sources."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy.io import loadmat

from experiments.datasets.loading import create_named_rng
from experiments.datasets.markers import get_main_classes, simulate_markers
from qtexture._core.arrays import Array

# Each set's colours, in class order. Any other colour is unlabelled.
LUAD_COLOURS = [(0, 64, 128), (64, 128, 0), (243, 152, 0), (255, 255, 255)]
DUBAI_COLOURS = [(60, 16, 152), (132, 41, 246), (110, 193, 228), (254, 221, 58), (226, 169, 41)]
DEEPGLOBE_COLOURS = [(0, 1, 1), (1, 1, 0), (1, 0, 1), (0, 1, 0), (0, 0, 1), (1, 1, 1)]
LUAD_MAX_PIXELS = 1_000_000
DEEPGLOBE_IMAGE_COUNT, DEEPGLOBE_MIN_FRACTION = 100, 0.1
VISTEX_NUMBERS = [number for number in range(2, 55, 2) if number != 42]


def copy_files(output: Path, source: Path) -> None:
    """Copy a set whose published layout `--data` reads."""
    shutil.copytree(source, output, dirs_exist_ok=True)


def convert_luad(output: Path, source: Path) -> None:
    """Convert the WSSS4LUAD validation images of up to a megapixel."""
    for path in sorted(source.glob("img/*.png")):
        colours = _read_rgb(source / "mask" / path.name)
        if colours[..., 0].size <= LUAD_MAX_PIXELS:
            _write_sample(output, path.stem, path, _map_colours(colours, LUAD_COLOURS))


def convert_adp(output: Path, images: Path, masks: Path) -> None:
    """Convert the ADP patches. Masks are reduced to the images' size, and a colour is a class."""
    paths = sorted(images.glob("*.png"))
    colour_maps = [_read_rgb(masks / path.name, _read_rgb(path).shape[1::-1]) for path in paths]
    palette = sorted(
        {tuple(colour) for each in colour_maps for colour in np.unique(each.reshape(-1, 3), axis=0)}
    )
    for path, colours in zip(paths, colour_maps, strict=True):
        name = path.stem.replace(".png", "").replace("#", "")
        _write_sample(output, name, path, _map_colours(colours, palette))


def convert_uhcs(output: Path, images: Path, masks: Path) -> None:
    """Convert the steel micrographs, without the rows of the scale bar, whose label is -1."""
    for path in sorted(images.glob("*/images/*.tif")):
        labels = tifffile.imread(masks / path.name).astype(int)
        labels = labels[(labels >= 0).any(axis=1)]
        _write_sample(output, path.stem, _read_rgb(path)[: len(labels), :, 0], labels + 1)


def convert_deepglobe(output: Path, source: Path) -> None:
    """Convert the first 100 tiles in which two classes cover 10% each."""
    count = 0
    for path in sorted(source.glob("images/*.jpg")):
        colours = _read_rgb(source / "masks" / f"{path.stem}.png") > 127
        truth = _map_colours(colours, DEEPGLOBE_COLOURS)
        if (np.bincount(truth.ravel())[1:] >= DEEPGLOBE_MIN_FRACTION * truth.size).sum() >= 2:
            _write_sample(output, path.stem, path, truth)
            if (count := count + 1) == DEEPGLOBE_IMAGE_COUNT:
                break


def convert_dubai(output: Path, source: Path) -> None:
    """Convert the aerial images. `Tile 3/images/image_part_005.jpg` becomes `t3_005`."""
    for path in sorted(source.glob("Tile */images/*.jpg")):
        tile = path.parents[1]
        truth = _map_colours(_read_rgb(tile / "masks" / f"{path.stem}.png"), DUBAI_COLOURS)
        _write_sample(output, f"t{tile.name.split()[1]}_{path.stem.split('_')[-1]}", path, truth)


def convert_bsds(output: Path, images: Path, masks: Path) -> None:
    """Convert the BSDS500 validation photographs, with a mask for each annotator."""
    for path in sorted(images.glob("*.jpg")):
        _write_file(output / "images", path.stem, path)
        for index, entry in enumerate(loadmat(masks / f"{path.stem}.mat")["groundTruth"].flat):
            truth = entry["Segmentation"].item().astype(np.uint16)
            _write_file(output / "masks", f"{path.stem}_{index}", truth)


def convert_vistex(output: Path, source: Path) -> None:
    """Stitch each texture from its 16 tiles, in the order that gives the smaller seams."""
    for number in VISTEX_NUMBERS:
        tiles = np.array([_read_rgb(source / f"c{number:03}_{i:03}.png") for i in range(1, 17)])
        grid = tiles.reshape(4, 4, *tiles.shape[1:])
        candidates = (
            np.vstack([np.hstack(row) for row in each]) for each in (grid, grid.swapaxes(0, 1))
        )
        texture = min(candidates, key=lambda each: np.abs(np.diff(each.astype(int), axis=0)).sum())
        _write_file(output, f"c{number:03}", texture)


def convert_hyperspectral(output: Path, salinas: Path, jasper: Path) -> None:
    """Convert Salinas-A, and Jasper Ridge with each pixel's largest abundance as its class."""
    cube = loadmat(salinas / "SalinasA_corrected.mat")["salinasA_corrected"]
    labels = loadmat(salinas / "SalinasA_gt.mat")["salinasA_gt"]
    _write_sample(output, "salinasA", cube, np.unique(labels, return_inverse=True)[1])
    # MATLAB stores these as (bands or materials, pixels), with the pixels in column order.
    cube, abundances = (
        loadmat(jasper / name)[key].reshape(-1, 100, 100).T
        for name, key in (("jasperRidge2_R198.mat", "Y"), ("Jasper_GT.mat", "A"))
    )
    _write_sample(output, "jasper", cube, abundances.argmax(axis=-1) + 1)


def _read_rgb(path: Path, size: tuple[int, ...] | None = None) -> Array:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB").resize(size or image.size, Image.Resampling.NEAREST))  # type: ignore[arg-type]


def _map_colours(colours: Array, palette: Sequence[tuple[int, ...]]) -> Array:
    truth = np.zeros(colours.shape[:2], np.uint8)
    for class_id, colour in enumerate(palette, start=1):
        truth[(colours == colour).all(axis=-1)] = class_id
    return truth


def _write_sample(output: Path, name: str, image: Path | Array, truth: Array) -> None:
    """Write an image, its mask and simulated markers, if it has at least two main classes."""
    if len(get_main_classes(truth)) >= 2:
        markers = simulate_markers(truth, create_named_rng(name))
        _write_file(output / "images", name, image)
        _write_file(output / "masks", name, truth.astype(np.uint8))
        _write_file(output / "markers", name, markers.astype(np.uint8))


def _write_file(directory: Path, name: str, content: Path | Array) -> None:
    directory.mkdir(exist_ok=True)
    if isinstance(content, Path):
        shutil.copyfile(content, directory / f"{name}{content.suffix}")
    elif content.shape[2:] in ((), (3,)):
        Image.fromarray(content).save(directory / f"{name}.png")
    else:
        np.save(directory / f"{name}.npy", np.ascontiguousarray(content))
