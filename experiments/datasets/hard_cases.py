"""Generated inputs on which a segmenter tends to fail: margins, small parts, many or no classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import qtexture as qt
from experiments.datasets.loading import (
    TEXTURE_DIRECTORIES,
    Case,
    Sample,
    create_named_rng,
    get_tuned_names,
    index_images,
)
from experiments.datasets.mosaics import generate_textures
from qtexture._core.arrays import Array

MARGINS = [(width, fill) for fill in ("white", "black", "noisy") for width in (192, 256)]
GRID_SIDES = (5, 6, 8)  # in tiles
TILE_SIDE = 128
CHEQUERBOARD_SIDES = range(4, 11)  # in squares
DISC_FRACTION = 0.01
BAND_WIDTH = 16
PROCEDURAL_TEXTURE_COUNT = 8

_read_texture = cache(qt.read_image)


@dataclass(frozen=True)
class TextureSource:
    """The RGB textures in `paths`, or procedural ones if it is empty, at `size`²."""

    paths: tuple[Path, ...] = ()
    size: int = 512

    def __len__(self) -> int:
        return len(self.paths) or PROCEDURAL_TEXTURE_COUNT

    def load_texture(self, index: int) -> Array:
        """Return texture `index`, modulo their number. A small file is mirrored."""
        if not self.paths:
            return generate_textures(1, index % len(self), self.size)[0]
        texture = _read_texture(self.paths[index % len(self)])[: self.size, : self.size]
        padding = [(0, self.size - side) for side in texture.shape[:2]]
        return np.pad(texture, [*padding, (0, 0)], mode="symmetric")


def find_textures(directory: Path | None, split: str, size: int) -> TextureSource:
    """Return the textures of `split` in a texture directory of `directory`, or procedural ones."""
    paths = [
        path
        for name in TEXTURE_DIRECTORIES
        if directory and (directory / name).is_dir()
        for stem, path in index_images(directory / name).items()
        if split == "all"
        or not get_tuned_names(name)
        or (stem in get_tuned_names(name)) == (split == "tuned")
    ]
    return TextureSource(tuple(paths), size)


def create_cases(generate: Callable[[int], Sample], count: int) -> list[Case]:
    """Return the cases `generate(0)` to `generate(count - 1)`."""
    return [Case(f"{index:03}", partial(generate, index)) for index in range(count)]


def add_margin(sample: Sample, width: int, fill: str) -> Sample:
    """Surround `sample` by `width` unlabelled pixels, whose `fill` is white, black or noisy."""
    truth = np.pad(sample.truth, width)
    mean, deviation = {"white": (1, 0), "black": (0, 0), "noisy": (200 / 255, 4 / 255)}[fill]
    image = np.full((*truth.shape, sample.image.shape[2]), mean, np.float32)
    if deviation:
        image += deviation * create_named_rng(sample.name).standard_normal(image.shape, np.float32)
    image[width:-width, width:-width] = sample.image
    return Sample(sample.name, image, [truth])


def generate_grid(source: TextureSource, side: int, seed: int) -> Sample:
    """Return `side`² tiles of different textures. A file is reused rotated and recoloured."""
    if source.paths:
        tiles = []
        for index in np.random.default_rng(seed).permutation(side**2):
            reuse_count = index // len(source)
            tile = replace(source, size=TILE_SIDE).load_texture(index)
            tile = np.roll(np.rot90(tile, reuse_count), reuse_count, axis=2)
            tiles.append(tile if reuse_count < 3 else tile[..., ::-1])  # other channel orders
    else:
        tiles = generate_textures(side**2, seed, TILE_SIDE)
    image = np.vstack([np.hstack(tiles[row * side : (row + 1) * side]) for row in range(side)])
    rows, columns = np.indices(image.shape[:2]) // TILE_SIDE
    return Sample(f"{seed:03}", image, [np.asarray(rows * side + columns + 1)])


def generate_disc(source: TextureSource, seed: int) -> Sample:
    """Return a texture with a disc of another, class 2, on `DISC_FRACTION` of the image."""
    distances = np.hypot(*_get_offsets(source.size, seed))
    return _fill_mask(source, distances < source.size * np.sqrt(DISC_FRACTION / np.pi), seed)


def generate_band(source: TextureSource, seed: int) -> Sample:
    """Return a texture crossed by a band of another, class 2, `BAND_WIDTH` pixels wide."""
    offsets = _get_offsets(source.size, seed)[seed % 2]  # horizontal and vertical in turn
    return _fill_mask(source, abs(offsets) < BAND_WIDTH / 2, seed)


def generate_chequerboard(source: TextureSource, side: int, seed: int) -> Sample:
    """Return `side` x `side` squares of two textures."""
    squares = np.indices((source.size, source.size)) * side // source.size
    return _fill_mask(source, squares.sum(0) % 2 == 1, 100 * side + seed)


def generate_single_texture(source: TextureSource, is_vignetted: bool, index: int) -> Sample:
    """Return texture `index` as one class. A vignette takes 35% of the light at the corners."""
    image = source.load_texture(index)
    squared_radii = np.square(np.indices(image.shape[:2]) / source.size - 0.5).sum(0) * 2
    corner_loss = 0.35 if is_vignetted else 0
    gains = (1 - corner_loss * squared_radii).astype(np.float32)
    return Sample(f"{index:03}", image * gains[..., None], [np.ones(gains.shape, np.int32)])


def _get_offsets(size: int, seed: int) -> Array:
    """Return (2, size, size) offsets from a random pixel corner away from the image's edge."""
    centre = np.random.default_rng(seed).integers(size // 6, 5 * size // 6, (2, 1, 1))
    return np.indices((size, size)) + 0.5 - centre


def _fill_mask(source: TextureSource, mask: Array, seed: int) -> Sample:
    indices = np.random.default_rng([1, seed]).choice(len(source), 2, replace=False)
    inside, outside = map(source.load_texture, indices.tolist())
    return Sample(f"{seed:03}", np.where(mask[..., None], inside, outside), [mask + 1])
