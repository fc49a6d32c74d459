"""Conversion of each public set. A function takes the output directory, then its sources."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy.io import loadmat

from experiments.datasets.loading import create_named_rng, index_images
from experiments.datasets.markers import get_main_classes, simulate_markers
from qtexture._core.arrays import Array

# Each set's colours, in class order. Any other colour is unlabelled.
LUAD_COLOURS = [(0, 64, 128), (64, 128, 0), (243, 152, 0), (255, 255, 255)]
DUBAI_COLOURS = [(60, 16, 152), (132, 41, 246), (110, 193, 228), (254, 221, 58), (226, 169, 41)]
DEEPGLOBE_COLOURS = [(0, 1, 1), (1, 1, 0), (1, 0, 1), (0, 1, 0), (0, 0, 1), (1, 1, 1)]
GRABCUT_STROKE_COLOURS = [(219, 0, 0), (255, 255, 207)]
HYTA_THRESHOLDS = (64, 192)  # between clear sky, thin cloud and thick cloud
NUCLEI_MAX_SIDE = 512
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
    colour_maps = [_read_rgb_at_size_of(masks / path.name, path) for path in paths]
    colours_by_image = [np.unique(each.reshape(-1, 3), axis=0) for each in colour_maps]
    palette = np.unique(np.concatenate(colours_by_image), axis=0).tolist()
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
            count += 1
        if count == DEEPGLOBE_IMAGE_COUNT:
            break


def convert_dubai(output: Path, source: Path) -> None:
    """Convert the aerial images. `Tile 3/images/image_part_005.jpg` becomes `t3_005`."""
    for path in sorted(source.glob("Tile */images/*.jpg")):
        tile = path.parents[1]
        truth = _map_colours(_read_rgb(tile / "masks" / f"{path.stem}.png"), DUBAI_COLOURS)
        tile_number, part_number = tile.name.removeprefix("Tile "), path.stem.split("_")[-1]
        _write_sample(output, f"t{tile_number}_{part_number}", path, truth)


def convert_hyta(output: Path, source: Path) -> None:
    """Convert the skies, with their ternary masks."""
    for path in sorted(source.glob("images/*.jpg")):
        levels = _read_grey(source / "3GT" / f"{path.stem}_3GT.png")
        _write_small_class_sample(output, path.stem, path, np.digitize(levels, HYTA_THRESHOLDS) + 1)


def convert_grabcut(output: Path, images: Path, annotations: Path) -> None:
    """Convert the photographs and people's strokes. Those with numbers as names belong to BSDS."""
    for name, path in index_images(images).items():
        if not name.isdecimal():
            mask = _read_rgb(annotations / "ground-truth" / f"{name}.png")
            strokes = _read_rgb(annotations / "scribbles-set-1" / f"{name}-anno.png")
            _write_file(output / "images", name, _read_rgb(path))
            _write_file(output / "masks", name, _map_colours(mask, [(0, 0, 0), (255, 255, 255)]))
            _write_file(output / "markers", name, _map_colours(strokes, GRABCUT_STROKE_COLOURS))


def convert_cracks(output: Path, source: Path) -> None:
    """Convert the road images that have a mask. Its values above 2 become unlabelled."""
    for path in sorted(source.glob("groundTruth/*.mat")):
        truth = loadmat(path)["groundTruth"]["Segmentation"].item()
        image_path = source / "image" / f"{path.stem}.jpg"
        _write_small_class_sample(output, path.stem, image_path, np.where(truth > 2, 0, truth))


def convert_isbi(output: Path, source: Path) -> None:
    """Convert the electron micrographs. Dark label pixels are membrane."""
    for path in sorted(source.glob("image/*.png")):
        is_membrane = _read_grey(source / "label" / path.name) < 128
        _write_small_class_sample(output, path.stem.zfill(2), path, np.where(is_membrane, 2, 1))


def convert_nuclei(output: Path, source: Path) -> None:
    """Convert the light micrographs to grey, and crop large ones around the nuclei's centroid."""
    for path in sorted(source.glob("*/images/*.png")):
        is_nucleus = np.any([_read_grey(each) for each in path.parents[1].glob("masks/*.png")], 0)
        centroid = np.argwhere(is_nucleus).mean(axis=0).astype(int)
        max_corner = np.maximum(np.array(is_nucleus.shape) - NUCLEI_MAX_SIDE, 0)
        top, left = np.clip(centroid - NUCLEI_MAX_SIDE // 2, 0, max_corner)
        window = np.s_[top : top + NUCLEI_MAX_SIDE, left : left + NUCLEI_MAX_SIDE]
        truth = np.where(is_nucleus[window], 2, 1)
        _write_small_class_sample(output, path.stem[:8], _read_grey(path)[window], truth)


def convert_superalloy(output: Path, source: Path) -> None:
    """Convert the micrographs. Secondary precipitates are blue in a mask, and tertiary ones red."""
    for mask_path in sorted(source.glob("Super[12]/*_annot/*_mask.tif")):
        stem = mask_path.stem.removesuffix("_mask")
        directory = mask_path.parent.with_name(mask_path.parent.name.removesuffix("_annot"))
        truth = _map_colours(_read_rgb(mask_path) > 127, [(0, 0, 1), (1, 0, 0)]) + 1
        image = _read_grey(directory / f"{stem}.tif")
        _write_small_class_sample(output, stem.replace(" ", ""), image, truth)


def convert_magnetic(output: Path, source: Path) -> None:
    """Convert the third exposure. `MT_Fray/Imgs/exp3_num_20409.jpg` becomes `fray_20409`."""
    for path in sorted(source.glob("MT_*/Imgs/exp3_*.jpg")):
        defect, number = path.parents[1].name.removeprefix("MT_"), path.stem.split("_")[-1]
        truth = np.where(_read_grey(path.with_suffix(".png")) > 127, 2, 1)
        _write_small_class_sample(output, f"{defect.lower()}_{number}", _read_grey(path), truth)


def convert_bsds(output: Path, source: Path) -> None:
    """Convert the BSDS500 validation photographs, with a mask for each annotator."""
    for path in sorted(source.glob("images/val/*.jpg")):
        _write_file(output / "images", path.stem, path)
        annotations = loadmat(source / "groundTruth" / "val" / f"{path.stem}.mat")["groundTruth"]
        for index, entry in enumerate(annotations.flat):
            truth = entry["Segmentation"].item().astype(np.uint16)
            _write_file(output / "masks", f"{path.stem}_{index}", truth)


def convert_vistex(output: Path, source: Path) -> None:
    """Stitch each texture from its 16 tiles, in the order that gives the smaller seams."""
    for number in VISTEX_NUMBERS:
        tiles = np.array([_read_rgb(source / f"c{number:03}_{i:03}.png") for i in range(1, 17)])
        grid = tiles.reshape(4, 4, *tiles.shape[1:])
        by_rows, by_columns = (
            np.vstack([np.hstack(row) for row in each]) for each in (grid, grid.swapaxes(0, 1))
        )
        texture = min(by_rows, by_columns, key=_sum_vertical_differences)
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


def _read_rgb(path: Path) -> Array:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def _read_grey(path: Path) -> Array:
    with Image.open(path) as image:
        return np.asarray(image.convert("L"))


def _read_rgb_at_size_of(path: Path, reference_path: Path) -> Array:
    with Image.open(path) as image, Image.open(reference_path) as reference:
        return np.asarray(image.convert("RGB").resize(reference.size, Image.Resampling.NEAREST))


def _sum_vertical_differences(image: Array) -> int:
    return int(np.abs(np.diff(image.astype(int), axis=0)).sum())


def _map_colours(colours: Array, palette: Sequence[tuple[int, ...]]) -> Array:
    truth = np.zeros(colours.shape[:2], np.uint8)
    for class_id, colour in enumerate(palette, start=1):
        truth[(colours == colour).all(axis=-1)] = class_id
    return truth


def _write_sample(
    output: Path, name: str, image: Path | Array, truth: Array, has_small_classes: bool = False
) -> None:
    """Write an image, its mask and simulated markers, if it has at least two main classes."""
    if len(get_main_classes(truth, has_small_classes)) >= 2:
        markers = simulate_markers(
            truth, create_named_rng(name), has_small_classes=has_small_classes
        )
        _write_file(output / "images", name, image)
        _write_file(output / "masks", name, truth.astype(np.uint8))
        _write_file(output / "markers", name, markers.astype(np.uint8))


_write_small_class_sample = partial(_write_sample, has_small_classes=True)


def _write_file(directory: Path, name: str, content: Path | Array) -> None:
    directory.mkdir(exist_ok=True)
    if isinstance(content, Path):
        shutil.copyfile(content, directory / f"{name}{content.suffix}")
    elif content.shape[2:] in ((), (3,)):
        Image.fromarray(content).save(directory / f"{name}.png")
    else:
        np.save(directory / f"{name}.npy", np.ascontiguousarray(content))
