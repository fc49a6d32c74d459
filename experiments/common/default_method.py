"""Access to the default method's stages, and its score under other constants."""

from copy import copy
from dataclasses import replace

import numpy as np

from experiments.common.protocols import MODES, evaluate_markers
from experiments.datasets.loading import Sample
from qtexture._core.arrays import Array
from qtexture._core.threads import limit_blas_threads
from qtexture.fitting import FitOptions, fit_training_set
from qtexture.methods.multiscale.config import DEFAULTS, Config, adapt_config
from qtexture.methods.multiscale.training import TrainingSet
from qtexture.metrics import compute_ari
from qtexture.training_data import Part, collect_examples, create_training_set

ALL_MODES = (*MODES, "markers")
# These affect neither the features nor the over-segmentation.
LATE_CONSTANTS = ("merge_rule", "min_compactness", "min_split_cost", "prior_weight")
LATE_STAGES = frozenset(["phases", "dispersed", "compact"])


def create_single_training_set(image: Array, seed: int) -> TrainingSet:
    """Return the training set that `qt.segment` builds for (H, W, C) `image`."""
    examples = collect_examples(image, None, None, -1, False, DEFAULTS)
    return create_training_set(examples, None, seed, DEFAULTS)[0]


class ConfigScorer:
    """Scores configurations on one sample. Those that differ in later stages share its regions."""

    def __init__(self, sample: Sample, seed: int) -> None:
        self.sample, self.seed = sample, seed
        self._training_sets: dict[tuple[Config, bool], tuple[TrainingSet, list[Part]]] = {}

    def score_config(self, config: Config, mode: str) -> float:
        """Return the ARI under `config`, or the mean IoU in the mode "markers"."""
        sample = self.sample
        if mode == "markers":
            return evaluate_markers(lambda *_, **__: self.segment_sample(config, mode), sample)[0]
        return compute_ari(self.segment_sample(config, mode), sample.truth, sample.truth > 0)

    def segment_sample(self, config: Config, mode: str) -> Array:
        """Return the classes that `segment_by_model` finds in one of `ALL_MODES`."""
        sample = self.sample
        n_classes = sample.class_count if mode == "given" else None
        markers = sample.markers if mode == "markers" else None
        options = FitOptions.validate(n_classes, 1.0, None, self.seed)
        shared = replace(
            config,
            **{name: getattr(DEFAULTS, name) for name in LATE_CONSTANTS},
            disabled_stages=config.disabled_stages - LATE_STAGES,
        )
        key = shared, mode == "markers"
        with limit_blas_threads():
            if key not in self._training_sets:
                examples = collect_examples(sample.image, None, markers, -1, False, shared)
                training, parts = create_training_set(examples, None, options.seed, shared)
                self._training_sets[key] = training, parts
            training, parts = self._training_sets[key]
            training = copy(training)
            band_count = len(training.transform.offset)
            training.config = adapt_config(config, training.fine_grid.factor, band_count)
            result = fit_training_set(training, parts, options)
            labels = result.predict_training_image()
        labels = result.restore_missing_classes(labels) if n_classes else labels
        labels = result.predictor.uncrop_map(
            "labels", labels, parts[0].example.box, sample.truth.shape
        )
        return labels if markers is None else np.where(markers > 0, markers, labels)
