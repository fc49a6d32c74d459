"""Class scores from markers: a weighted sum of regressions on cells and on pixels."""

from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ...._core.jit import serial
from ..kernel_ridge import KernelExpansion, RidgeProblem
from ..training import TrainingSet
from .config import MarkerConfig
from .samples import (
    Markers,
    Samples,
    draw_samples,
    gather_points,
    measure_contrast,
    sample_smoothed,
    scale_count,
)
from .spaces import (
    CellSpace,
    PixelSpace,
    fit_cell_space,
    fit_pixel_space,
    get_lighting_factor,
    measure_left_out_error,
)

_PRIOR_ITERATIONS = 4


class Regression(NamedTuple):
    """A ridge regression in one feature space."""

    space: CellSpace | PixelSpace
    mixing: Array  # (K, K): its scores times this matrix are its term in the class scores
    problem: RidgeProblem
    sample_weights: Array  # (N,)
    solution: Array

    def create_expansion(self, prior_scores: Array) -> KernelExpansion:
        """Return its term in the class costs, with its share of `prior_scores`."""
        solution = self.solution @ self.mixing
        return self.problem.create_expansion(solution, prior_scores @ self.mixing)


class Mixture(NamedTuple):
    """A class's score is its `prior_scores` plus the terms of `regressions`."""

    samples: Samples
    regressions: list[Regression]
    targets: Array  # (N, K)
    prior_scores: Array  # (K,)
    sample_labels: Array  # (N,): the marked class, or else the predicted one
    pixel_weight: float
    error_rate: float  # on left-out markers, with equal weight for each class
    persistence: float  # the fraction of the markers' surroundings that has their class


class _Term(NamedTuple):
    """A regression that is yet to be fitted."""

    space: CellSpace | PixelSpace
    mixing: Array
    landmark_count: int  # before `scale_count`


class _ColourEvidence(NamedTuple):
    """Properties of the classes, estimated from the samples' colours. All values are 0 to 1."""

    thinness: Array  # (K,)
    separability: float  # how well the colour of one pixel predicts its class
    neighbour_weights: Array  # (M,): as negative samples, relative to their marked samples


def fit_mixture(training: TrainingSet, markers: list[Markers], config: MarkerConfig) -> Mixture:
    """Choose the regressions that the classes of `markers` need, and fit them and the prior."""
    samples = draw_samples(training.images, markers, config)
    evidence = _examine_colours(training, samples, config)
    terms, pixel_weight, error_rate = _choose_terms(training, samples, evidence, config)

    # The first fit uses only the marked samples, and estimates the classes of the others.
    # A sample with the label -1 gets the last class as its target, but has weight 0.
    targets = np.eye(samples.class_count, dtype=np.float32)[samples.marker_labels]
    weights = np.zeros(len(targets))
    weights[samples.marked] = samples.weights
    regressions = []
    for space, mixing, landmark_count in terms:
        landmarks = samples.select_landmarks(scale_count(landmark_count, markers, config))
        problem = RidgeProblem(space.features, landmarks, config.shrinkage / samples.class_count)
        solution = problem.solve(targets, weights)
        regressions.append(Regression(space, mixing, problem, weights, solution))
    scores = _sum_scores(regressions)
    fractions, prior_scores = _estimate_prior(
        scores[samples.uniform], config.prior_weight, config.min_prior
    )
    surroundings = scores[samples.surroundings] + prior_scores
    persistence = float(samples.weights @ (surroundings.argmax(1) == samples.labels))

    # If colour separates the classes, the first fit already puts each border halfway between their
    # colours. Otherwise, refit with estimated targets for the neighbours and uniform samples.
    ambiguity = 1 - evidence.separability
    if pixel_weight > 0 and ambiguity > 0:
        targets = _complete_targets(samples, targets, surroundings, fractions)
        regressions = [_refit(each, samples, targets, evidence, config) for each in regressions]
        scores = _sum_scores(regressions)
    prior_weight = ambiguity * samples.reliability * config.prior_weight
    _, prior_scores = _estimate_prior(scores[samples.uniform], prior_weight, config.min_prior)
    predictions = (scores + prior_scores).argmax(1)
    labels = np.where(samples.marker_labels >= 0, samples.marker_labels, predictions)
    return Mixture(
        samples, regressions, targets, prior_scores, labels, pixel_weight, error_rate, persistence
    )


def _examine_colours(
    training: TrainingSet, samples: Samples, config: MarkerConfig
) -> _ColourEvidence:
    """Compare the colours of the marked samples with each other and with their neighbours'.

    Markers lie inside their class and leave its border undefined. A neighbour defines it if the
    class is thin and the neighbour has the colour of its surroundings.
    """
    colours = gather_points(
        lambda index, *pixels: sample_smoothed(training.images[index].values, *pixels),
        samples.points[:, : samples.neighbours.stop],
    )
    differences = colours[samples.marked] - colours[samples.neighbours]
    thinness, contrasts = measure_contrast(differences, samples.labels)
    thinness = np.interp(thinness, config.thinness_range, (0, 1))
    is_negative = contrasts > config.min_neighbour_contrast
    is_negative &= samples.marker_labels[samples.neighbours] != samples.labels
    error = measure_left_out_error(colours, samples)
    return _ColourEvidence(
        thinness,
        float(np.interp(error, config.colour_error_range, (1, 0))),
        is_negative * thinness[samples.labels],
    )


def _choose_terms(
    training: TrainingSet, samples: Samples, evidence: _ColourEvidence, config: MarkerConfig
) -> tuple[list[_Term], float, float]:
    """Return the regressions to fit, the pixel regression's weight, and the least left-out error.

    Wide classes need only cells. Thin ones on one background need only pixels, if those recognize
    left-out markers.
    """
    identity = np.eye(samples.class_count, dtype=np.float32)
    # 0 to 1: how much a class depends on single pixels, rather than on the texture around them
    locality = max(float(evidence.thinness.max()), evidence.separability)
    if locality < config.min_locality:
        cells = fit_cell_space(training, samples, config)
        error = measure_left_out_error(cells.features, samples)
        return [_Term(cells, identity, config.cell_landmark_count)], 0, error

    pixels = fit_pixel_space(training, samples, evidence.separability, config)
    error = measure_left_out_error(pixels.features, samples)
    if (evidence.thinness < 1).sum() <= 1 and error < config.max_pixel_error:
        return [_Term(pixels, identity, config.pixel_landmark_count)], 1, error

    cells = fit_cell_space(training, samples, config)
    error = min(error, measure_left_out_error(cells.features, samples))
    # Lighting varies between images, and the cell features depend more on it. But the more
    # classes there are, the fewer of them the pixel features separate.
    cell_gain = get_lighting_factor(training) ** (-4 * locality / max(samples.class_count, 2))
    weight = locality * config.pixel_weight
    cell_mixing = cell_gain * (identity - weight * _merge_wide_classes(evidence, config))
    terms = [
        _Term(cells, cell_mixing, config.cell_landmark_count),
        _Term(pixels, identity - cell_mixing, config.cell_landmark_count // 2),
    ]
    return terms, 1 - cell_gain * (1 - weight), error


def _merge_wide_classes(evidence: _ColourEvidence, config: MarkerConfig) -> Array:
    """Return the (K, K) matrix that moves the scores of the wide classes towards their mean.

    Applied to the pixel regression, it leaves more of the choice among those classes to the cells.
    """
    locality = np.maximum(evidence.thinness, evidence.separability) + 1e-6
    wideness = config.wide_class_merging * (1 - locality / locality.max())
    matrix = np.diag(1 - wideness) + np.outer(wideness, wideness) / (wideness.sum() + 1e-6)
    return matrix.astype(np.float32)


def _complete_targets(
    samples: Samples, targets: Array, surroundings: Array, fractions: Array
) -> Array:
    """Return `targets` with estimates for the samples without a marker.

    A neighbour gets the best class of the (M, K) scores `surroundings` other than its marker's. A
    uniform sample gets the class `fractions`, so that common features do not go to a rare class.
    """
    own_class_indicators = targets[samples.marked]
    other_labels = np.where(own_class_indicators, -np.inf, surroundings).argmax(1)
    estimates = targets.copy()
    estimates[samples.neighbours] = other_labels[:, None] == np.arange(samples.class_count)
    estimates[samples.uniform] = fractions
    return np.where(samples.marker_labels[:, None] >= 0, targets, estimates)


def _refit(
    regression: Regression,
    samples: Samples,
    targets: Array,
    evidence: _ColourEvidence,
    config: MarkerConfig,
) -> Regression:
    """Fit `regression` to the neighbours too and, on pixels, to the uniform samples."""
    weights, ambiguity = regression.sample_weights.copy(), 1 - evidence.separability
    weights[samples.neighbours] = ambiguity * evidence.neighbour_weights * samples.weights
    if isinstance(regression.space, PixelSpace):
        weights[samples.uniform] = ambiguity * config.uniform_weight / len(weights[samples.uniform])
    else:
        weights[samples.neighbours] *= config.cell_neighbour_weight
    solution = regression.problem.solve(targets, weights)
    return regression._replace(sample_weights=weights, solution=solution)


def _sum_scores(regressions: list[Regression]) -> Array:
    """Return the (N, K) scores of the samples."""
    return np.add.reduce(
        [each.problem.design @ (each.solution @ each.mixing) for each in regressions]
    )


@serial
def _estimate_prior(scores: Array, weight: float, min_prior: float) -> tuple[Array, Array]:
    """Return the class fractions of (N, K) `scores`, and `weight` times their logarithms.

    Each depends on the other, so they are estimated in turn.
    """
    sample_count, class_count = scores.shape
    fractions, prior_scores = np.zeros(class_count), np.zeros(class_count)
    for _ in range(_PRIOR_ITERATIONS):
        fractions[:] = 0
        for row in scores:
            best = 0
            for k in range(1, class_count):
                if row[k] + prior_scores[k] > row[best] + prior_scores[best]:
                    best = k
            fractions[best] += 1 / sample_count
        for k in range(class_count):
            prior_scores[k] = weight * np.log(fractions[k] + min_prior)
    return fractions, prior_scores
