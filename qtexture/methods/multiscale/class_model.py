"""A fitted class model, and the maps that it predicts for a working image."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.windows import get_relative_window, iterate_windows, pad_window
from ...stages.morphology import upsample_labels
from .anomaly import AnomalyModel
from .decoding import BlockLabels, DecoderParameters, add_upsampled_costs, decode_costs
from .discriminants import ColourClassifier, LinearClassifier
from .embedding import CellClassifier
from .features import get_cell_statistics, get_log_features
from .patches import PatchModels
from .pixel_classifier import PixelClassifier
from .probabilities import compute_probabilities, upsample_map
from .working_image import Grid, WorkingImage

# Labelling a pixel takes 16 bytes for each class and up to 64 more, so it is done in windows.
_MAX_WINDOW_BYTES = 48 * 2**20
_WINDOW_HALO = 64  # working pixels


class Decoding(NamedTuple):
    """One image's `ClassModel.compute_cell_costs`, and its labels on blocks."""

    cell_costs: Array | None
    blocks: BlockLabels


class ClassModel(NamedTuple):
    """Everything that turns a working image into class indices.

    The class costs are the sum of those of `classifier`, on cells, and of `pixel_classifier`.
    A model has at least one of them, and with the second its blocks are single pixels. It has
    `patch_models` if it has the first.
    """

    grid: Grid
    bank: list[Array]
    energy_floor: float
    classifier: LinearClassifier | CellClassifier | None
    patch_models: PatchModels | None
    decoder: DecoderParameters
    temperature: float
    anomaly: AnomalyModel | None = None
    pixel_classifier: PixelClassifier | ColourClassifier | None = None
    label_bonus: float = 0.5  # is subtracted from the cost of a site's label, for probabilities

    @property
    def class_count(self) -> int:
        """K, the number of classes."""
        if isinstance(self.pixel_classifier, PixelClassifier):
            return len(self.pixel_classifier.expansion.biases)
        class_parameters = self.patch_models or self.pixel_classifier
        assert class_parameters is not None
        return len(class_parameters.centres)

    def compute_cell_costs(self, image: WorkingImage) -> Array | None:
        """Return the (H, K, W) costs of `classifier` on the cells of `image`, or None without."""
        if self.classifier is None:
            return None
        features = get_log_features(image, self.bank, self.grid, self.energy_floor)
        return self.classifier.compute_costs(features)

    def compute_costs(self, image: WorkingImage, cell_costs: Array | None) -> Array:
        """Return the (H, K, W) class costs: on pixels with a `pixel_classifier`, else on cells."""
        if self.pixel_classifier is None:
            assert cell_costs is not None
            return cell_costs
        if isinstance(self.pixel_classifier, ColourClassifier):
            return self.pixel_classifier.compute_costs(image.values)
        costs = self.pixel_classifier.compute_costs(image)
        if cell_costs is not None:
            add_upsampled_costs(cell_costs, costs)
        return costs

    def decode(self, image: WorkingImage, cell_costs: Array | None = None) -> Decoding:
        """Label the blocks of `image`. `cell_costs` is `compute_cell_costs(image)`, if known."""
        if cell_costs is None:
            cell_costs = self.compute_cell_costs(image)
        max_side = math.isqrt(_MAX_WINDOW_BYTES // (16 * self.class_count + 64))
        if self.pixel_classifier is None or math.prod(image.values.shape[:2]) <= max_side**2:
            return Decoding(cell_costs, self._label_blocks(image, cell_costs))
        return Decoding(cell_costs, self._label_in_windows(image, cell_costs, max_side))

    def _label_blocks(self, image: WorkingImage, cell_costs: Array | None) -> BlockLabels:
        costs = self.compute_costs(image, cell_costs)
        return decode_costs(image, self.grid, costs, self.patch_models, self.decoder)

    def _label_in_windows(
        self, image: WorkingImage, cell_costs: Array | None, max_side: int
    ) -> BlockLabels:
        """Label the pixels in equal windows, which with their halos are about `max_side` wide."""
        shape, size = image.values.shape[:2], self.grid.cell_size
        counts = [
            math.ceil(side / max(max_side - _WINDOW_HALO, 2 * _WINDOW_HALO)) for side in shape
        ]
        height, width = (
            size * math.ceil(side / size / count) for side, count in zip(shape, counts, strict=True)
        )
        blocks = BlockLabels(np.empty(shape, np.int32), np.empty(shape, np.float32))
        for window in iterate_windows(shape, (height, width)):
            padded = pad_window(window, _WINDOW_HALO, shape)
            rows, columns = (slice(span.start // size, span.stop // size) for span in padded)
            window_costs = None if cell_costs is None else cell_costs[rows, :, columns]
            window_blocks = self._label_blocks(image.crop(padded), window_costs)
            interior = get_relative_window(window, padded)
            blocks.labels[window] = window_blocks.labels[interior]
            blocks.margins[window] = window_blocks.margins[interior]
        return blocks


class Fit(NamedTuple):
    """A class model, its result on each training image, and the block labels that it learned."""

    model: ClassModel
    decodings: Sequence[Decoding]
    get_training_labels: Callable[[int], Array] | None = None  # of one training image


def predict(
    model: ClassModel,
    image: WorkingImage,
    shape: tuple[int, int],
    outputs: Collection[str],
    numbers: Array,
    decoding: Decoding | None = None,
) -> dict[str, Array]:
    """Return the maps `outputs` at the input's `shape`, where class k has `numbers[k]`."""
    grid, maps = model.grid, {}
    if "anomaly" in outputs:
        maps["anomaly"] = _score_anomalies(model, image, shape)
    if {"labels", "probabilities"} & set(outputs):
        cell_costs, blocks = decoding or _decode_once(model, image)
        factor = grid.factor * grid.block_size
        maps["labels"] = upsample_labels(numbers.take(blocks.labels), blocks.margins, factor, shape)
        if "probabilities" in outputs:
            order = numbers.argsort()  # the probabilities are in ascending order of class number
            index_to_rank = order.argsort()
            maps["probabilities"] = compute_probabilities(
                model.compute_costs(image, cell_costs)[:, order],
                index_to_rank.take(blocks.labels),
                numbers[order].searchsorted(maps["labels"]),
                grid,
                model.temperature,
                model.label_bonus,
            )
    return {name: maps[name] for name in outputs}


def _decode_once(model: ClassModel, image: WorkingImage) -> Decoding:
    """Return `model.decode(image)`, and release each cached map of `image` after its last use."""
    if model.classifier is None:
        image.memoize.clear()
        return model.decode(image)
    features = get_log_features(image, model.bank, model.grid, model.energy_floor)
    image.memoize.clear()
    cell_costs = model.classifier.compute_costs(features)
    del features
    return model.decode(image, cell_costs)


def _score_anomalies(model: ClassModel, image: WorkingImage, shape: tuple[int, int]) -> Array:
    assert model.anomaly is not None
    grid, channel_count = model.grid, image.values.shape[2]
    statistics = get_cell_statistics(image, model.bank, grid)
    scores = model.anomaly.compute_scores(statistics, channel_count, model.energy_floor)
    return upsample_map(scores[..., None], grid.factor * grid.cell_size, shape)[..., 0]
