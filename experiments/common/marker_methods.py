"""The default method and its peers, fitted to each image of a data set."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import qtexture as qt
from experiments.common.protocols import Fitter, fit_samples, score_marked_classes
from experiments.datasets.loading import Sample
from experiments.reference.pixel_classifiers import (
    BLURS,
    PeerModel,
    create_boosted_trees,
    create_forest,
)
from qtexture._core.arrays import Array
from qtexture.methods import DEFAULT_METHOD

METHODS = (DEFAULT_METHOD, "random-forest", "boosted-trees")
# On these sets of wide classes, the forest omits its finest filters and has the largest blur.
COARSE_FOREST_DATASETS = (
    *("luad", "adp", "uhcs", "deepglobe", "dubai", "kaust"),
    *("prague", "prague-grey", "outex", "texmos", "vistex"),
)


class FittedMethod(NamedTuple):
    """A method at its settings for one data set, and the model of each image's own markers."""

    fit: Fitter
    models: Iterable[Any]
    settings: dict[str, float]  # columns of the result tables

    def segment_image(self, image: Array, markers: Array) -> Array:
        """Fit a new model to one image's markers, and label that image."""
        return self.fit([image], markers=[markers]).predict(image)


def fit_method(
    method: str, dataset_name: str, samples: Sequence[Sample], seed: int
) -> FittedMethod:
    """Fit one of `METHODS` to each sample. A peer gets the blur that is best on `samples`."""
    if method == DEFAULT_METHOD:
        fit = partial(qt.fit, random_state=seed)
        return FittedMethod(fit, (fit_samples(fit, [sample]) for sample in samples), {"seed": seed})
    settings: dict[str, float] = {"seed": seed}
    blurs = list(BLURS)
    if method == "boosted-trees":
        peer = create_boosted_trees(seed)
    else:
        is_coarse = dataset_name in COARSE_FOREST_DATASETS
        settings["sigma_min"] = 1 if is_coarse else 0.5
        blurs = [max(BLURS)] if is_coarse else blurs
        peer = create_forest(seed, settings["sigma_min"])
    models, scores = [], []
    for sample in samples:
        models.append(fit_samples(peer.fit, [sample]))
        scores.append([_score_blur(models[-1], sample, blur) for blur in blurs])
    best_blur = blurs[np.mean(scores, axis=0).argmax()]
    for model in models:
        model.blur = best_blur
    return FittedMethod(partial(peer.fit, blur=best_blur), models, settings | {"blur": best_blur})


def _score_blur(model: PeerModel, sample: Sample, blur: float) -> float:
    model.blur = blur
    return score_marked_classes(model.predict(sample.image), sample)
