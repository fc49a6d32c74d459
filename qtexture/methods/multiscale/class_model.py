"""A fitted class model, and the maps that it predicts for a working image."""

from collections.abc import Collection
from typing import NamedTuple

from ..._core.arrays import Array
from ...stages.morphology import upsample_labels
from .anomaly import AnomalyModel
from .decoding import BlockLabels, DecoderParameters, decode_costs
from .discriminants import LinearClassifier
from .features import get_cell_statistics, get_log_features
from .kernel_ridge import KernelClassifier
from .patches import PatchModels
from .probabilities import compute_probabilities, upsample_map
from .working_image import Grid, WorkingImage


class Decoding(NamedTuple):
    """One image's class costs on cells, and its labels on blocks."""

    costs: Array
    blocks: BlockLabels


class ClassModel(NamedTuple):
    """Everything that turns a working image into class indices."""

    grid: Grid
    bank: list[Array]
    energy_floor: float
    classifier: LinearClassifier | KernelClassifier
    patch_models: PatchModels
    decoder: DecoderParameters
    temperature: float
    anomaly: AnomalyModel | None = None

    def decode(self, image: WorkingImage, costs: Array) -> Decoding:
        """Label the blocks of `image` from its (H, K, W) class `costs`."""
        return Decoding(
            costs, decode_costs(image, self.grid, costs, self.patch_models, self.decoder)
        )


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
        features = get_log_features(image, model.bank, grid, model.energy_floor)
        costs, blocks = decoding or model.decode(image, model.classifier.compute_costs(features))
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
            )
    if "anomaly" in outputs:
        assert model.anomaly is not None
        arguments = get_cell_statistics(image, model.bank, grid), image.values.shape[2]
        scores = model.anomaly.compute_scores(*arguments, model.energy_floor)[..., None]
        maps["anomaly"] = upsample_map(scores, grid.factor * grid.cell_size, shape)[..., 0]
    return {name: maps[name] for name in outputs}
