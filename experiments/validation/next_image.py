"""Which image to mark next: the most unfamiliar, the most uncertain, or a random one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import qtexture as qt
from experiments.common.protocols import Fitter, compute_mean_iou, count_confusions, fit_samples
from experiments.datasets.loading import Sample, select_evenly
from experiments.datasets.markers import get_marked_classes
from qtexture._core.arrays import Array

MAX_IMAGE_COUNT = 12
MAX_PIXELS = 600_000  # larger images are left out, for speed
MARKED_COUNT = 3
RANDOM_DRAW_COUNT = 3

type Criterion = Callable[[qt.Model, Array], float]

CRITERIA: dict[str, Criterion] = {  # the image with the highest value is marked next
    "anomaly": lambda model, image: float(model.score_anomaly(image).mean()),
    "uncertainty": lambda model, image: float(1 - model.predict_proba(image).max(axis=-1).mean()),
}


def compare_criteria(
    samples: Sequence[Sample], start_count: int, seed: int
) -> Iterator[dict[str, Any]]:
    """Yield a row per first image, with the mean IoU that each way of choosing the rest gives."""
    samples = select_evenly(samples, MAX_IMAGE_COUNT)
    samples = [sample for sample in samples if sample.truth.size <= MAX_PIXELS]
    if len(samples) <= MARKED_COUNT:
        return
    fit, rng = partial(qt.fit, random_state=seed), np.random.default_rng(seed)
    for first in rng.permutation(len(samples))[:start_count]:
        row: dict[str, Any] = {"image": samples[first].name}
        for name, criterion in CRITERIA.items():
            row[name] = score_selection(fit, samples, select_images(fit, samples, first, criterion))
        others = np.delete(np.arange(len(samples)), first)
        draws = (
            [first, *rng.choice(others, MARKED_COUNT - 1, replace=False)]
            for _ in range(RANDOM_DRAW_COUNT)
        )
        row["random"] = np.mean([score_selection(fit, samples, draw) for draw in draws])
        yield row


def select_images(
    fit: Fitter, samples: Sequence[Sample], first: int, criterion: Criterion
) -> list[int]:
    """Return `MARKED_COUNT` indices. Each maximizes `criterion` under the earlier ones' model."""
    selected = [first]
    while len(selected) < MARKED_COUNT:
        model = fit_samples(fit, [samples[index] for index in selected])
        candidates = [index for index in range(len(samples)) if index not in selected]
        values = [criterion(model, samples[index].image) for index in candidates]
        selected.append(candidates[np.argmax(values)])
    return selected


def score_selection(fit: Fitter, samples: Sequence[Sample], selected: Sequence[int]) -> float:
    """Fit to the selected samples, and return the mean IoU on all samples, with pixels pooled."""
    model = fit_samples(fit, [samples[index] for index in selected])
    classes = np.unique(np.concatenate([get_marked_classes(each.markers) for each in samples]))
    confusions = [
        count_confusions(model.predict(sample.image), sample.truth, classes) for sample in samples
    ]
    return compute_mean_iou(np.sum(confusions, axis=0))
