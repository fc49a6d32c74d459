"""A plain margin: rows and columns of one colour, which must not influence the other classes."""

import math
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.windows import Window
from ....stages.moments import compute_variances
from ....stages.morphology import find_interior
from ..config import Config
from ..discriminants import ColourClassifier
from ..working_image import BLOCK_SIZE, NATIVE_SCALE, WorkingImage

_BLOCKS_PER_PERIOD = NATIVE_SCALE // BLOCK_SIZE
_SIDES = np.s_[0, :], np.s_[-1, :], np.s_[:, 0], np.s_[:, -1]


class Margin(NamedTuple):
    """The colour of a margin, and the content that it leaves of each image."""

    colour: Array  # (D,)
    noise: float  # its standard deviation
    tolerance: float  # the maximum distance of a margin's block from `colour`
    boxes: list[Window | None]  # in multiples of `NATIVE_SCALE` pixels; None without content

    def find_sites(self, image: WorkingImage, size: int, factor: float = 1) -> Array:
        """Return whether each square of `size` pixels is within `factor` tolerances."""
        squares = np.square(image.get_box_means(size) - self.colour)
        return squares @ np.ones(len(self.colour), np.float32) <= (factor * self.tolerance) ** 2

    def crop_images(self, images: list[WorkingImage]) -> list[WorkingImage]:
        """Return the content of those `images` that have any."""
        contents = []
        for image, box in zip(images, self.boxes, strict=True):
            if box:
                fractions = image.valid_fractions
                fractions = None if fractions is None else fractions[box].copy()
                contents.append(WorkingImage(image.values[box].copy(), fractions))
        return contents

    def add_colour(self, classifier: ColourClassifier) -> ColourClassifier:
        """Return `classifier` with the margin as one more class."""
        gains = np.full_like(self.colour, 1 / self.noise)
        return ColourClassifier(
            np.vstack([classifier.centres, self.colour]), np.vstack([classifier.gains, gains])
        )

    def add_labels(
        self,
        images: list[WorkingImage],
        content_labels: list[Array],
        cell_size: int,
        config: Config,
    ) -> tuple[list[Array], list[Array]]:
        """Return the cell labels of the whole `images`, with the margin as one more class.

        Also return their weights, which are 0 where a cell outside a box holds some content. The
        cells along a box keep their full weight, so that the classifier learns to ignore its edge.
        """
        margin_class = max(map(np.max, content_labels)) + 1
        remaining_labels, all_labels, all_weights = iter(content_labels), [], []
        for image, box in zip(images, self.boxes, strict=True):
            is_known = self.find_sites(image, cell_size)
            labels = np.full(is_known.shape, margin_class, np.int32)
            if box:
                cells = tuple(
                    slice(span.start // cell_size, span.stop // cell_size) for span in box
                )
                labels[cells], is_known[cells] = next(remaining_labels), True
            all_labels.append(labels)
            weights = image.get_box_weights(cell_size) * is_known
            # This cancels the reduction in `compute_sample_weights`.
            weights[~find_interior(labels == margin_class)] /= config.border_weight
            all_weights.append(weights)
        return all_labels, all_weights


def find_margin(images: list[WorkingImage], config: Config) -> Margin | None:
    """Return the margin in the colour of the first plain side of an image, if there is one.

    A colour that is also common in the content, such as that of a page, is an ordinary class.
    """
    for image in images:
        blocks = image.get_box_means(BLOCK_SIZE)
        weights = image.get_box_weights(BLOCK_SIZE)
        for side in _SIDES:
            noise = math.sqrt(compute_variances(blocks[side]).sum())
            if noise < config.max_margin_noise and weights[side].all():
                noise += config.pixel_noise
                margin = Margin(blocks[side].mean(0), noise, config.margin_tolerance * noise, [])
                return _locate_content(images, margin, config)
    return None


def _locate_content(images: list[WorkingImage], margin: Margin, config: Config) -> Margin | None:
    """Return `margin` with its boxes, or None if its colour is no margin."""
    boxes: list[Window | None] = []
    inside_count = overlap_count = outside_count = 0
    for image in images:
        is_margin = margin.find_sites(image, BLOCK_SIZE)
        rows, columns = (_find_span(1 - is_margin.mean(axis), config) for axis in (1, 0))
        inside = is_margin[rows, columns]
        if 0 < inside.size < is_margin.size:
            is_near = margin.find_sites(image, BLOCK_SIZE, 2)[rows, columns]
            if any(is_near[side].mean() > 0.5 for side in _SIDES):  # a gradient, not a margin
                return None
        inside_count += inside.size
        overlap_count += int(inside.sum())
        outside_count += is_margin.size - inside.size
        has_content = image.get_box_weights(BLOCK_SIZE)[rows, columns].any()
        boxes.append((_scale_span(rows), _scale_span(columns)) if has_content else None)
    if any(boxes) and outside_count and overlap_count < config.max_margin_overlap * inside_count:
        return margin._replace(boxes=boxes)
    return None


def _find_span(fractions: Array, config: Config) -> slice:
    """Return the whole periods of blocks between the margins of one axis.

    `fractions` has each line's fraction of content. A margin narrower than a period is content.
    """
    lines = np.flatnonzero(fractions > config.max_margin_overlap * fractions.max())
    if len(lines) == 0:
        return slice(0, 0)
    step, start, stop = _BLOCKS_PER_PERIOD, int(lines[0]), int(lines[-1]) + 1
    start = math.ceil(start / step) * step if start >= step else 0
    stop = stop // step * step if stop <= len(fractions) - step else len(fractions)
    return slice(start, stop) if stop - start >= 2 * step else slice(0, len(fractions))


def _scale_span(span: slice) -> slice:
    return slice(span.start * BLOCK_SIZE, span.stop * BLOCK_SIZE)
