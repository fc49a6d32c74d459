"""A mosaic of any size, of which any window can be rendered on demand."""

from pathlib import Path

import numpy as np
import tifffile
from scipy.optimize import linear_sum_assignment

from experiments.datasets.mosaics import generate_textures
from qtexture._core.arrays import Array
from qtexture._core.windows import Window, iterate_windows
from qtexture.io.reading import open_raster

CLASS_COUNT = 6  # the last is rare
RARE_SHARE = 0.01
PATCH_SIZE = 384  # the width of a patch, whatever the mosaic's size
_WAVE_AMPLITUDE = 24  # of a patch border, in pixels
_TEXTURE_SIZE = 512
_TIFF_TILE_SIZE = 512
_LABEL_COUNT = 256  # values of an 8-bit label file


class LargeMosaic:
    """Wavy-edged patches on a grid, each cut from one of six textures at a random offset."""

    def __init__(self, side: int, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.shape = side, side
        textures = np.stack(generate_textures(CLASS_COUNT, seed, _TEXTURE_SIZE))
        self._colors = (255 * textures).round().astype(np.uint8).reshape(-1, 3)
        patch_count = (side + 2 * _WAVE_AMPLITUDE) // PATCH_SIZE + 1
        grid_shape = patch_count, patch_count
        self._classes = rng.integers(1, CLASS_COUNT, grid_shape, np.uint8)
        inner_count = max(1, side // PATCH_SIZE)  # patches that the image's edge does not cut
        rare_count = max(1, round(RARE_SHARE * (side / PATCH_SIZE) ** 2))
        rare_indices = rng.choice(inner_count**2, rare_count, replace=False)
        self._classes[np.divmod(rare_indices, inner_count)] = CLASS_COUNT
        # Pixel (y, x) of a patch shows pixel (top + y, left + x) of its texture.
        margin = 2 * _WAVE_AMPLITUDE
        shifts = rng.integers(_TEXTURE_SIZE - PATCH_SIZE - margin, size=(2, *grid_shape))
        top, left = shifts + margin - PATCH_SIZE * np.indices(grid_shape)
        texture_starts = (self._classes.astype(int) - 1) * _TEXTURE_SIZE**2
        self._origins = texture_starts + top * _TEXTURE_SIZE + left  # indices into `_colors`

    def render_truth(self, window: Window) -> Array:
        """Return the classes in `window`."""
        return self._classes.take(self._get_patch_indices(window))

    def render_image(self, window: Window) -> Array:
        """Return the uint8 RGB pixels in `window`."""
        y, x = np.ogrid[window]
        origins = self._origins.take(self._get_patch_indices(window))
        return self._colors.take(origins + y * _TEXTURE_SIZE + x, axis=0)

    def save(self, path: Path | str) -> None:
        """Write a JPEG-compressed, tiled BigTIFF, as slide scanners do, a tile at a time."""
        tile = _TIFF_TILE_SIZE, _TIFF_TILE_SIZE
        tifffile.imwrite(
            path,
            map(self.render_image, iterate_windows(self.shape, tile)),
            shape=(*self.shape, 3),
            dtype=np.uint8,
            tile=tile,
            bigtiff=True,
            compression="jpeg",
            compressionargs={"level": 90},
            buffersize=2**24,
        )

    def score_labels(self, path: Path) -> dict[str, float]:
        """Return the CO of a label file over every pixel, and the recall of the rare class."""
        raster = open_raster(path)
        overlap = np.zeros((CLASS_COUNT + 1, _LABEL_COUNT), np.int64)  # by true class and label
        for window in iterate_windows(self.shape, (2048, 2048)):
            labels = raster.read_samples(window).values[..., 0]
            flat_indices = self.render_truth(window).astype(np.uint16) * _LABEL_COUNT + labels
            counts = np.bincount(flat_indices.ravel(), minlength=overlap.size)
            overlap += counts.reshape(overlap.shape)
        matched = overlap[linear_sum_assignment(overlap, maximize=True)]
        return {
            "classes": int(overlap.any(axis=0).sum()),
            "co": matched.sum() / overlap.sum(),
            "rare_share": overlap[-1].sum() / overlap.sum(),
            "rare_recall": matched[-1] / overlap[-1].sum(),
        }

    def _get_patch_indices(self, window: Window) -> Array:
        y, x = (axis.astype(np.int32) for axis in np.ogrid[window])
        rows = (y + _compute_displacement(x)) // PATCH_SIZE
        columns = (x + _compute_displacement(y)) // PATCH_SIZE
        return rows * len(self._classes) + columns


def _compute_displacement(position: Array) -> Array:
    wave = 1 + 0.7 * np.sin(position / 53) + 0.3 * np.sin(position / 19)  # from 0 to 2
    return (_WAVE_AMPLITUDE * wave).astype(np.int32)
