"""The pixels on which classes are clustered and scored, with their features at three supports."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ....stages.moments import compute_median, compute_variances
from ..config import Config
from ..working_image import WorkingImage
from .cells import Cells, get_channel_gains

_GOLDEN_FRACTION = 0.6180339887  # its multiples share the period of no pattern


class Sites(NamedTuple):
    """Pixels of one image."""

    image: WorkingImage
    rows: Array
    columns: Array

    def read(self, values: Array) -> Array:
        """Return the entries of a map of the image's pixels, blocks or cells."""
        size = len(self.image.values) // len(values)
        indices = self.rows // size * values.shape[1] + self.columns // size
        return values.reshape(-1, *values.shape[2:]).take(indices, 0)


@dataclass(frozen=True)
class Samples:
    """N pixels that are spread evenly over the valid area of all images."""

    sites: list[Sites]
    colours: Array  # (N, D): weighted by `get_channel_gains`
    appearance: Array  # (N, D + 1)
    slow_features: Array  # (N, `Config.scored_feature_count`)
    adjacent_variance: float  # half the median squared difference of diagonally adjacent colours

    @functools.cached_property
    def features(self) -> Array:
        """The columns of `colours`, `appearance` and `slow_features`."""
        return np.hstack([self.colours, self.appearance, self.slow_features])

    @functools.cached_property
    def variances(self) -> Array:
        """Of each column of `features`."""
        return compute_variances(self.features)


def read_maps(sites: list[Sites], maps: list[Array]) -> Array:
    """Return the entries of each image's map at its `sites`, concatenated."""
    return np.concatenate([each.read(values) for each, values in zip(sites, maps, strict=True)])


def read_colours(sites: list[Sites]) -> Array:
    """Return the (N, D) working colours at the `sites` of all images."""
    return read_maps(sites, [each.image.values for each in sites])


def select_sites(image: WorkingImage, count: int) -> Sites:
    """Return about `count` valid pixels of `image`, on a Fibonacci lattice."""
    height, width = image.values.shape[:2]
    valid_fraction = 1 if image.valid_fractions is None else image.valid_fractions.mean()
    indices = np.arange(int(min(count / valid_fraction, height * width)))
    rows = indices * height // len(indices)
    columns = (indices * _GOLDEN_FRACTION % 1 * width).astype(int)
    if image.valid_fractions is None:
        return Sites(image, rows, columns)
    is_valid = image.valid_fractions[rows, columns, 0] > 0
    if not is_valid.any():  # the lattice misses a few isolated pixels
        return Sites(image, *np.nonzero(image.valid_fractions[..., 0]))
    return Sites(image, rows[is_valid], columns[is_valid])


def draw_samples(images: list[Cells], slow_features: list[Array], config: Config) -> Samples:
    """Sample each of `images` in proportion to its valid area."""
    areas = np.array([cells.weights.sum() for cells in images])
    pixel_count = sum(cells.image.values[..., 0].size for cells in images)
    total_count = min(config.scored_sample_count, pixel_count / config.cell_size**2)
    counts = np.ceil(total_count * areas / areas.sum()).astype(int)
    sites = [select_sites(cells.image, count) for cells, count in zip(images, counts, strict=True)]
    gains = get_channel_gains(images[0].image.values.shape[2], config)
    colours = gains * read_colours(sites)
    # `^ 1` selects the diagonally opposite pixel of the same block.
    opposite_sites = [Sites(image, rows ^ 1, columns ^ 1) for image, rows, columns in sites]
    differences = colours - gains * read_colours(opposite_sites)
    return Samples(
        sites,
        colours,
        read_maps(sites, [cells.smoothed_appearance for cells in images]),
        read_maps(sites, slow_features)[:, : config.scored_feature_count],
        compute_median(np.einsum("nd,nd->n", differences, differences)) / 2,
    )
