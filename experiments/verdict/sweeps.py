"""Measurements over the settings of one option. Each function takes a seed, and yields rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

import qtexture as qt
from experiments.common import paper
from experiments.common.matching import match_labels
from experiments.common.protocols import MODES, score_labels
from experiments.common.provenance import get_method_parameters
from experiments.common.timing import time_interleaved
from experiments.datasets import mosaics
from experiments.datasets.loading import Case, Sample
from experiments.datasets.photographs import PHOTOGRAPHS, load_photograph
from experiments.verdict import controls
from experiments.verdict.hoang_mosaic import compute_min_overlap
from qtexture._core.arrays import Array
from qtexture.methods import shi_funt
from qtexture.metrics import compute_ari, compute_co
from qtexture.stages.resizing import resize_labels

COMPONENT_COUNTS = (1, 2, 4, 8)
CLUSTER_COUNTS = (6, 10, 15, 25, 50)
OFFSETS = (0, 0.01, 0.02, 0.03, 0.05, 0.1)
FILTER_WINDOWS = (3, 5, 7, 11, 15, 31, 63)
COLOUR_WEIGHTS = (0, 1, 2, 3)
RIVALS = ("hoang", "panjwani-healey")
BOUNDARY_DISTANCE = 24  # pixels: half of Schettini and Pessina's larger window
PUBLIC_FAMILIES = {
    "public mosaics": ("prague", "outex", "vistex"),
    "real images": ("luad", "adp", "uhcs", "deepglobe", "dubai", "kaust"),
}
PUBLISHED_READING = f"shi-funt, merging clusters at {paper.THRESHOLD:g}"
READINGS: dict[str, dict[str, Any]] = {
    f"shi-funt, merging {merge} at {threshold:g}": {
        "method": "shi-funt",
        "sampling": "abutting",
        "merge": merge,
        "threshold": threshold,
    }
    for threshold in (paper.THRESHOLD, paper.UNIFORM_SEPARATION)
    for merge in ("clusters", "regions")
} | {method: {"method": method} for method in RIVALS}


class Point(NamedTuple):
    """One setting's value in a sweep. Where the value is CO, `ari` shows if it is above chance."""

    sweep: str
    setting: Any
    condition: str
    value: float
    ari: float = np.nan


def sweep_generated_features(seed: int) -> Iterator[Point]:
    """Vary d, k and the features on the generated mosaics."""
    for family, samples in _generate_families(seed).items():
        yield from _sweep_features(samples, family, seed)


def measure_mean_colour_fit(seed: int) -> Iterator[Point]:
    """Yield the fraction of the feature's variance that is linear in the window's mean colour."""
    for name in PHOTOGRAPHS:
        trace = shi_funt.trace(load_photograph(name), random_state=seed, sampling="random")
        features = trace.feature_maps.reshape(-1, 4).astype(float)
        means = controls.compute_mean_features(trace.image).reshape(-1, 3).astype(float)
        features, means = features - features.mean(axis=0), means - means.mean(axis=0)
        residuals = features - means @ np.linalg.lstsq(means, features)[0]
        yield Point("mean_colour_fit", name, "R²", 1 - residuals.var() / features.var())


def get_point_parameters(sweep: str, setting: Any, condition: str) -> dict[str, Any]:
    """Return the method and all its parameters at one point of a sweep, except the seed."""
    options: dict[str, Any] = {"method": "shi-funt"}
    match sweep:
        case "components":
            options["n_components"] = setting
        case "n_clusters" | "sampling" | "merge" | "method":
            options[sweep] = setting
        case "offset":
            options |= paper.CAPTION_OPTIONS | {"merge": condition.removeprefix("merging ")}
        case "granite" | "boundary_errors":
            options = {"method": "schettini-pessina", "n_classes": 4, "colour_weight": setting}
        case "bsds":
            options = READINGS[setting]
        case "mean_colour_fit":
            options["sampling"] = "random"
    if condition.endswith(", given"):
        options["n_classes"] = "given"
    parameters = get_method_parameters(options["method"], options)
    del parameters["seed"]
    return parameters


def sweep_options(seed: int) -> Iterator[Point]:
    """Vary the options in which the paper's text and captions differ."""
    sweeps = {"sampling": ("overlapping", "abutting", "random"), "merge": ("clusters", "regions")}
    for option, settings in sweeps.items():
        for setting, sample in product(settings, _generate_families(seed)["coloured"]):
            options = {"method": "shi-funt", option: setting}
            yield from _score_modes(option, setting, "coloured", sample, seed, options)


def sweep_methods(seed: int) -> Iterator[Point]:
    """Vary the method, at the paper's image size and at that of the rivals' defaults."""
    large = mosaics.generate_random_mosaic(5, seed, 512)
    families = _generate_families(seed) | {"coloured 512²": [_create_sample(large)]}
    for family, samples in families.items():
        for method, sample in product(("shi-funt", *RIVALS), samples):
            yield from _score_modes("method", method, family, sample, seed, {"method": method})


def sweep_offsets(seed: int) -> Iterator[Point]:
    """Vary the difference between the left quadrants of Fig. 3, for both readings of merging."""
    for offset in OFFSETS:
        mosaic = mosaics.generate_hoang_mosaic(seed, offset)
        for merge in ("clusters", "regions"):
            options = {"random_state": seed, "merge": merge, **paper.CAPTION_OPTIONS}
            labels = qt.segment(mosaic.image, "shi-funt", **options)
            overlap = compute_min_overlap(labels, mosaics.label_shadow(mosaic))
            yield Point("offset", offset, f"merging {merge}", overlap)


def sweep_filter_windows(seed: int) -> Iterator[Point]:
    """Time both paths of `project` on a 192² image, in milliseconds."""
    rng = np.random.default_rng(seed)
    image = rng.random((192, 192, 3), np.float32)
    for window in FILTER_WINDOWS:
        run = partial(qt.project, image, rng.standard_normal((1, window, window, 4), np.float32))
        paths = {"direct": partial(run, path="direct"), "Fourier": partial(run, path="fourier")}
        for path, seconds in time_interleaved(paths, repeat_count=1).items():
            yield Point("filtering", window, path, 1000 * seconds)


def sweep_colour_weights(seed: int) -> Iterator[Point]:
    """Vary Schettini and Pessina's `colour_weight`, and locate the errors on the granites."""
    for kind in mosaics.GRANITE_KINDS:
        mosaic = paper.generate_paper_mosaics(seed)[f"granite_alike_in_{kind}"]
        size = (2 * BOUNDARY_DISTANCE + 1,) * 2
        is_near = ndimage.morphological_gradient(mosaic.truth, size) > 0
        segment = partial(qt.segment, mosaic.image, "schettini-pessina", 4, random_state=seed)
        for weight in COLOUR_WEIGHTS:
            is_error = match_labels(segment(colour_weight=weight), mosaic.truth) != mosaic.truth
            near_fraction = is_near[is_error].sum() / max(is_error.sum(), 1)
            yield Point("granite", weight, f"alike in {kind}", 1 - is_error[~is_near].mean())
            yield Point("boundary_errors", weight, f"alike in {kind}", near_fraction)


def sweep_public_sets(
    datasets: dict[str, list[Case]], seed_count: int, seed: int
) -> Iterator[Point]:
    """Measure every `seed_count`-th image of the public sets, starting at index `seed`."""

    def load_fold(names: Iterable[str]) -> Iterator[Sample]:
        return (case.load() for name in names for case in datasets.get(name, [])[seed::seed_count])

    for family, names in PUBLIC_FAMILIES.items():
        yield from _sweep_features(load_fold(names), family, seed)
    for sample in load_fold(["bsds"]):
        for reading, options in READINGS.items():
            scores = score_labels(qt.segment(sample.image, random_state=seed, **options), sample)
            yield Point("bsds", reading, "ARI", scores["ari"], scores["ari"])
            yield Point("bsds", reading, "mean classes", scores["found"])
            yield Point("bsds", reading, "share with one class", float(scores["found"] == 1))


def _sweep_features(samples: Iterable[Sample], family: str, seed: int) -> Iterator[Point]:
    """Yield CO at the working size, for each d, each k and each control."""
    for sample in samples:
        trace = shi_funt.trace(sample.image, n_components=max(COMPONENT_COUNTS))
        class_counts = None, sample.class_count  # in the order of MODES
        sample = replace(sample, truths=[resize_labels(sample.truth, trace.image.shape)])
        run = partial(
            controls.segment_features, corners=trace.corners, class_counts=class_counts, seed=seed
        )
        maps = trace.feature_maps
        variants: dict[tuple[str, Any], Iterable[Array]] = {
            **{("components", d): run(maps[:, :, :d]) for d in COMPONENT_COUNTS},
            **{("n_clusters", k): run(maps[:, :, :1], cluster_count=k) for k in CLUSTER_COUNTS},
            ("features", "QPCA"): run(maps[:, :, :1]),
            ("features", "real PCA"): run(
                controls.compute_real_pca_features(trace.image, trace.corners)
            ),
            ("features", "window mean"): run(controls.compute_mean_features(trace.image)),
        }
        for (sweep, setting), results in variants.items():
            for mode, labels in zip(MODES, results, strict=True):
                yield _create_point(sweep, setting, f"{family}, {mode}", labels, sample)


def _score_modes(
    sweep: str, setting: str, family: str, sample: Sample, seed: int, options: dict[str, Any]
) -> Iterator[Point]:
    for mode, n_classes in zip(MODES, (None, sample.class_count), strict=True):
        labels = qt.segment(sample.image, n_classes=n_classes, random_state=seed, **options)
        yield _create_point(sweep, setting, f"{family}, {mode}", labels, sample)


def _create_point(sweep: str, setting: Any, condition: str, labels: Array, sample: Sample) -> Point:
    scored = labels, sample.truth, sample.truth > 0
    return Point(sweep, setting, condition, compute_co(*scored), compute_ari(*scored))


def _generate_families(seed: int) -> dict[str, list[Sample]]:
    return {
        "coloured": [_create_sample(each) for each in paper.generate_coloured_mosaics(seed)],
        "equal means": [_create_sample(paper.generate_equal_mean_mosaic(seed))],
    }


def _create_sample(mosaic: mosaics.Mosaic) -> Sample:
    return Sample("mosaic", mosaic.image, [mosaic.truth])


SWEEPS = (
    sweep_generated_features,
    measure_mean_colour_fit,
    sweep_options,
    sweep_methods,
    sweep_offsets,
    sweep_filter_windows,
    sweep_colour_weights,
)
