"""Class scores from markers: regressions on cells and on pixels, mixed by their left-out errors."""

from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from ..kernel_ridge import RidgeProblem
from ..training import TrainingSet
from .config import MarkerConfig
from .embeddings import EmbeddedImages, embed_images
from .samples import Markers, Samples, assign_folds, draw_samples, measure_contrast

_PRIOR_ITERATIONS = 8
_STACKING_FLOOR = 0.03  # a smaller squared difference of two regressions does not rank them


class Regression(NamedTuple):
    """A ridge problem with its sample weights, and its solution times its weight in the mixture."""

    problem: RidgeProblem
    sample_weights: Array
    solution: Array


class Mixture(NamedTuple):
    """A class's score is the sum of those of `cells` and `pixels`, and of its `prior_scores`."""

    samples: Samples
    embedded: EmbeddedImages
    targets: Array  # (N, K)
    cells: Regression
    pixels: Regression
    pixel_weights: Array  # (K,)
    prior_scores: Array  # (K,)
    sample_scores: Array  # (N, K)
    error_rate: float  # on left-out markers, with equal weight for each class
    persistence: float  # the fraction of the markers' surroundings that has their class


def fit_mixture(training: TrainingSet, markers: list[Markers], config: MarkerConfig) -> Mixture:
    """Fit both regressions to samples of `markers`, and choose their weights and the prior."""
    samples = draw_samples(training.images, markers, config)
    labels = samples.labels[samples.marked]
    folds = assign_folds(labels, samples.components, config.fold_count)
    embedded = embed_images(training, samples, folds, config)
    marker_count = sum(len(each.labels) for each in markers)
    count = int(np.clip(marker_count / config.markers_per_landmark, *config.cell_landmark_range))
    shrinkage = config.shrinkage / (labels.max() + 1)  # as a class's total weight is
    problems = [
        RidgeProblem(samples.gather(read), samples.select_landmarks(size), shrinkage)
        for read, size in [(embedded.read_cells, count), (embedded.read_pixels, count // 2)]
    ]
    thinness, neighbour_weights = _weigh_neighbours(samples, embedded, config)
    # If colour tells the classes, their borders lie halfway, with no need of further evidence.
    ambiguity = 1 - embedded.separability
    prior_weight = ambiguity * samples.reliability * config.prior_weight
    targets, persistence = _create_targets(training, samples, embedded, problems, config)

    uniform_count = len(samples.labels[samples.uniform])
    folds = np.concatenate([folds, folds, np.arange(uniform_count) % config.fold_count])

    def join_weights(neighbour_weight: float, uniform_weight: float) -> Array:
        neighbours = ambiguity * neighbour_weight * neighbour_weights * samples.weights
        uniform = np.full(uniform_count, ambiguity * uniform_weight / uniform_count)
        return np.concatenate([samples.weights, neighbours, uniform])

    regressions, left_out = [], []
    all_weights = (
        join_weights(config.cell_neighbour_weight, 0),
        join_weights(1, config.uniform_weight),
    )
    for problem, weights in zip(problems, all_weights, strict=True):
        solution, fold_solutions = problem.solve_left_out(
            targets, weights, folds, config.fold_count
        )
        regressions.append(Regression(problem, weights, solution))
        left_out.append(problem.score_left_out(fold_solutions, folds))

    locality = max(thinness, embedded.separability)
    is_testable = np.bincount(labels)[labels] > 1  # a class of one pixel cannot be left out
    weights = join_weights(1, 0) * np.resize(is_testable, len(folds))
    pixel_weights = _choose_pixel_weights(
        left_out[0], left_out[1], targets, weights, locality, config
    )
    cells, pixels = (
        regression._replace(solution=weight * regression.solution)
        for regression, weight in zip(regressions, (1 - pixel_weights, pixel_weights), strict=True)
    )
    scores = cells.problem.design @ cells.solution + pixels.problem.design @ pixels.solution
    prior_scores = _estimate_prior(scores[samples.uniform], prior_weight, config)[1]
    left_out_scores = (1 - pixel_weights) * left_out[0] + pixel_weights * left_out[1]
    is_missed = (left_out_scores[samples.marked] + prior_scores).argmax(1) != labels
    return Mixture(
        samples,
        embedded,
        targets,
        cells,
        pixels,
        pixel_weights,
        prior_scores,
        scores + prior_scores,
        float(samples.weights @ is_missed),
        persistence,
    )


def _weigh_neighbours(
    samples: Samples, embedded: EmbeddedImages, config: MarkerConfig
) -> tuple[float, Array]:
    """Return the highest class thinness, 0 to 1, and each neighbour's weight as a negative sample.

    Markers lie inside their class and leave its border undefined. A neighbour defines it if the
    class is thin and the neighbour has the colour of its surroundings.
    """
    labels, colours = samples.labels[samples.marked], embedded.colours
    differences = colours[samples.marked] - colours[samples.neighbours]
    thinness, contrasts = measure_contrast(differences, labels)
    thinness = np.interp(thinness, config.thinness_range, (0, 1))
    is_negative = contrasts > config.min_neighbour_contrast
    is_negative &= samples.labels[samples.neighbours] != labels
    return float(thinness.max()), is_negative * thinness[labels]


def _create_targets(
    training: TrainingSet,
    samples: Samples,
    embedded: EmbeddedImages,
    problems: list[RidgeProblem],
    config: MarkerConfig,
) -> tuple[Array, float]:
    """Return the (N, K) targets and the persistence, by a fit to the marked samples alone.

    A neighbour gets the best class other than its marker's, further out, where the marked class
    does not disturb the features. A uniform sample gets the class fractions, so that features
    that are common in the image do not go to a rare class.
    """
    labels = samples.labels[samples.marked]
    indicators = np.eye(labels.max() + 1)
    targets, weights = indicators[samples.labels], np.zeros(len(samples.labels))
    weights[samples.marked] = samples.weights
    solutions = [each.solve(targets, weights) for each in problems]
    scores = (problems[0].design @ solutions[0] + problems[1].design @ solutions[1]) / 2
    fractions, prior_scores = _estimate_prior(scores[samples.uniform], config.prior_weight, config)
    surroundings = samples.extend_neighbours(training.images, config.surroundings_distance)
    expansion = problems[0].create_expansion(solutions[0], prior_scores)
    costs = expansion.evaluate(surroundings.gather(embedded.read_cells).T[None])[0].T
    other_labels = np.where(indicators[labels], np.inf, costs).argmin(1)
    estimates = targets.copy()
    estimates[samples.neighbours] = indicators[other_labels]
    estimates[samples.uniform] = fractions
    persistence = float(samples.weights @ (costs.argmin(1) == labels))
    return np.where(samples.labels[:, None] >= 0, targets, estimates), persistence


def _estimate_prior(scores: Array, weight: float, config: MarkerConfig) -> tuple[Array, Array]:
    """Return the class fractions of (N, K) `scores`, and `weight` times their logarithms.

    Each depends on the other, so they are estimated in turn.
    """
    class_count = scores.shape[1]
    prior_scores = np.zeros(class_count)
    for _ in range(_PRIOR_ITERATIONS):
        fractions = np.bincount((scores + prior_scores).argmax(1), None, class_count) / len(scores)
        prior_scores = weight * np.log(fractions + config.min_prior)
    return fractions, prior_scores


def _choose_pixel_weights(
    cell_scores: Array,
    pixel_scores: Array,
    targets: Array,
    weights: Array,
    locality: float,
    config: MarkerConfig,
) -> Array:
    """Return each class's weight of the left-out `pixel_scores` that minimizes its squared error.

    `locality`, 0 to 1, is the weight to expect from the classes' thinness or colours. The common
    weight is shrunk towards it, and each class's weight towards the common one.
    """
    difference, class_count = pixel_scores - cell_scores, targets.shape[1]
    weights = weights / max(weights.sum(), 1)
    gains, spreads = weights @ ((targets - cell_scores) * difference), weights @ difference**2
    common = (gains.sum() + _STACKING_FLOOR * locality) / (spreads.sum() + _STACKING_FLOOR)
    floor = _STACKING_FLOOR / class_count
    pixel_weights = (gains + floor * common) / (spreads + floor)
    is_useful = max(common, locality * pixel_weights.max() / 2) >= config.min_pixel_weight
    if not is_useful or class_count > config.max_pixel_class_count:
        return np.zeros(class_count, np.float32)
    # A few strokes estimate a weight poorly, and too high a one fragments wide classes.
    maximum = np.interp(locality, (0, 1), (config.max_wide_pixel_weight, 1))
    return pixel_weights.clip(0, maximum).astype(np.float32)
