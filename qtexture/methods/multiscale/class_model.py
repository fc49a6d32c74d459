"""A fitted class model, and the maps that it predicts for a working image."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._core.arrays import Array
from ...stages.morphology import upsample_labels
from .anomaly import AnomalyModel
from .decoding import BlockLabels, DecoderParameters, add_cell_costs, decode_costs
from .discriminants import ColourClassifier, LinearClassifier
from .embedding import CellClassifier
from .features import get_cell_statistics, get_log_features
from .patches import PatchModels
from .pixel_classifier import PixelClassifier
from .probabilities import compute_probabilities, upsample_map
from .working_image import Grid, WorkingImage


class Decoding(NamedTuple):
    """One image's (H, K, W) class costs, on cells or on pixels, and its labels on blocks."""

    costs: Array
    blocks: BlockLabels


class ClassModel(NamedTuple):
    """Everything that turns a working image into class indices.

    The class costs are the sum of those of `classifier`, on cells, and of `pixel_classifier`.
    A model has at least one of them, and with the second its blocks are single pixels.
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
        class_parameters = self.patch_models or self.pixel_classifier
        assert isinstance(class_parameters, PatchModels | ColourClassifier)
        return len(class_parameters.centres)

    def compute_costs(self, image: WorkingImage) -> Array:
        """Return the (H, K, W) class costs: on pixels with a `pixel_classifier`, else on cells."""
        costs = self.pixel_classifier.compute_costs(image.values) if self.pixel_classifier else None
        if self.classifier:
            features = get_log_features(image, self.bank, self.grid, self.energy_floor)
            costs = add_cell_costs(costs, self.classifier.compute_costs(features))
        assert costs is not None
        return costs

    def decode(self, image: WorkingImage, costs: Array | None = None) -> Decoding:
        """Label the blocks of `image`. `costs` is the result of `compute_costs`, if known."""
        costs = self.compute_costs(image) if costs is None else costs
        return Decoding(
            costs, decode_costs(image, self.grid, costs, self.patch_models, self.decoder)
        )


class Fit(NamedTuple):
    """A class model, its result on each training image, and the block labels that it learned."""

    model: ClassModel
    decodings: Sequence[Decoding]
    training_labels: list[Array] | None = None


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
    if {"labels", "probabilities"} & set(outputs):
        costs, blocks = decoding or model.decode(image)
        factor = grid.factor * grid.block_size
        maps["labels"] = upsample_labels(numbers.take(blocks.labels), blocks.margins, factor, shape)
        if "probabilities" in outputs:
            order = numbers.argsort()
            maps["probabilities"] = compute_probabilities(
                costs[:, order],
                order.argsort().take(blocks.labels),
                numbers[order].searchsorted(maps["labels"]),
                grid,
                model.temperature,
                model.label_bonus,
            )
    if "anomaly" in outputs:
        assert model.anomaly is not None
        arguments = get_cell_statistics(image, model.bank, grid), image.values.shape[2]
        scores = model.anomaly.compute_scores(*arguments, model.energy_floor)[..., None]
        maps["anomaly"] = upsample_map(scores, grid.factor * grid.cell_size, shape)[..., 0]
    return {name: maps[name] for name in outputs}
