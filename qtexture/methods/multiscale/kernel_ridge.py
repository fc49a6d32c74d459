"""Kernel ridge regression with the kernel -|x - y|, on a few landmarks (the Nyström method)."""

from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, as_contiguous
from ..._core.jit import inner, serial
from ..._core.simd import LANES, fast_min, load, load_scalar, splat, sqrt_lanes, store
from ..._core.threads import run_by_size

UNLIMITED_RADIUS = 1e9
_RUN_LENGTH = 2 * LANES  # points that the kernel evaluates at once
_GROUP_SIZE = 4  # landmarks that the kernel evaluates at once
_NUGGET = 0.01  # the distance of a landmark from itself in the penalty, for duplicate landmarks


class KernelExpansion(NamedTuple):
    """cost_k(z) = biases[k] + sum_j coefficients[j, k] min(|z - landmarks[j]|, radii[j])."""

    landmarks: Array  # (M, d)
    radii: Array  # (M,): only models of format 2 have limited radii
    coefficients: Array  # (M, K)
    biases: Array  # (K,)

    def evaluate(self, planes: Array) -> Array:
        """Return the (H, K, W) costs of (H, d, W) `planes`, rounded alike at every position."""
        height, _, width = planes.shape
        if width < _RUN_LENGTH:
            padded = np.pad(planes, [(0, 0), (0, 0), (0, _RUN_LENGTH - width)])
            return as_contiguous(self.evaluate(padded)[..., :width])
        count, dimension = self.landmarks.shape
        table = np.zeros((count + -count % _GROUP_SIZE, dimension + 2), np.float32)
        table[:count, :dimension] = -2 * self.landmarks
        table[:count, dimension] = np.vecdot(self.landmarks, self.landmarks)
        table[:count, dimension + 1] = self.radii
        weights = np.zeros((len(self.biases), len(table)), np.float32)
        weights[:, :count] = self.coefficients.T
        out = np.empty((height, len(self.biases), width), np.float32)
        arguments = as_contiguous(planes), table, weights, as_contiguous(self.biases), out
        run_by_size(_evaluate_rows, height, planes.size, *arguments)
        return out


@inner
def _store_distances(out: Array, index: int, table: Array, row: int, left: Any, right: Any) -> None:
    """Store the distances of a run from landmark `row`, given their squares less its own norm."""
    end = (row + 1) * table.shape[1]
    norm, radius = splat(load_scalar(table, end - 2)), splat(load_scalar(table, end - 1))
    zero = splat(np.float32(0))
    store(out, index, fast_min(sqrt_lanes(-fast_min(-(left + norm), zero)), radius))
    store(out, index + LANES, fast_min(sqrt_lanes(-fast_min(-(right + norm), zero)), radius))


@serial
def _evaluate_rows(
    start: int, stop: int, planes: Array, table: Array, weights: Array, biases: Array, out: Array
) -> None:
    """A row of `table` is (-2 y, |y|², radius) for a landmark y, and `weights` is (K, M)."""
    dimension, width = planes.shape[1:]
    count, pitch = table.shape
    points = np.empty(dimension * _RUN_LENGTH, np.float32)
    distances = np.empty(count * _RUN_LENGTH, np.float32)
    zero = splat(np.float32(0))
    for y in range(start, stop):
        for run_start in range(0, width, _RUN_LENGTH):
            x = min(run_start, width - _RUN_LENGTH)  # the last run overlaps the previous one
            left_norm = right_norm = zero
            for i in range(dimension):
                source = (y * dimension + i) * width + x
                left, right = load(planes, source), load(planes, source + LANES)
                store(points, i * _RUN_LENGTH, left)
                store(points, i * _RUN_LENGTH + LANES, right)
                left_norm, right_norm = left_norm + left * left, right_norm + right * right
            for j in range(0, count, _GROUP_SIZE):
                a0 = b0 = c0 = d0 = left_norm
                a1 = b1 = c1 = d1 = right_norm
                for i in range(dimension):
                    left = load(points, i * _RUN_LENGTH)
                    right = load(points, i * _RUN_LENGTH + LANES)
                    w = splat(load_scalar(table, j * pitch + i))
                    a0, a1 = a0 + w * left, a1 + w * right
                    w = splat(load_scalar(table, (j + 1) * pitch + i))
                    b0, b1 = b0 + w * left, b1 + w * right
                    w = splat(load_scalar(table, (j + 2) * pitch + i))
                    c0, c1 = c0 + w * left, c1 + w * right
                    w = splat(load_scalar(table, (j + 3) * pitch + i))
                    d0, d1 = d0 + w * left, d1 + w * right
                _store_distances(distances, j * _RUN_LENGTH, table, j, a0, a1)
                _store_distances(distances, (j + 1) * _RUN_LENGTH, table, j + 1, b0, b1)
                _store_distances(distances, (j + 2) * _RUN_LENGTH, table, j + 2, c0, c1)
                _store_distances(distances, (j + 3) * _RUN_LENGTH, table, j + 3, d0, d1)
            for k in range(len(biases)):
                a0 = a1 = splat(biases[k])
                b0 = b1 = zero
                for j in range(0, count, 2):
                    source = j * _RUN_LENGTH
                    w = splat(load_scalar(weights, k * count + j))
                    a0 = a0 + w * load(distances, source)
                    a1 = a1 + w * load(distances, source + LANES)
                    w = splat(load_scalar(weights, k * count + j + 1))
                    b0 = b0 + w * load(distances, source + _RUN_LENGTH)
                    b1 = b1 + w * load(distances, source + _RUN_LENGTH + LANES)
                target = (y * len(biases) + k) * width + x
                store(out, target, a0 + b0)
                store(out, target + LANES, a1 + b1)


def compute_distances(points: Array, landmarks: Array) -> Array:
    """Return the (N, M) Euclidean distances, by one matrix product."""
    left = np.column_stack([points, np.vecdot(points, points), np.ones_like(points[:, 0])])
    right = np.column_stack(
        [-2 * landmarks, np.ones_like(landmarks[:, 0]), np.vecdot(landmarks, landmarks)]
    )
    squares = left @ right.T
    return np.sqrt(np.abs(squares, out=squares), out=squares)


class RidgeProblem:
    """Minimize sum of w |D a + b - target|² - `shrinkage` aᵀ L a, subject to sum(a) = 0.

    D has the distances of the `samples` from the landmarks, and L those between the landmarks.
    The constraint is eliminated by subtracting the first landmark's distances from the others',
    so a solution is (M, K): the biases b, and then the coefficients a of the other landmarks.
    """

    def __init__(self, samples: Array, landmark_indices: Array, shrinkage: float) -> None:
        self.landmarks = samples[landmark_indices]
        distances = compute_distances(samples, self.landmarks)
        self.design = distances - distances[:, :1]
        self.design[:, 0] = 1
        exact_landmarks = self.landmarks.astype(float)
        kernel = -compute_distances(exact_landmarks, exact_landmarks)
        np.fill_diagonal(kernel, _NUGGET)
        self._penalty = shrinkage * (kernel - kernel[:1] - kernel[:, :1] + _NUGGET)
        self._penalty[0, 0] = 1e-9  # keeps a system without samples solvable

    def solve(self, targets: Array, weights: Array) -> Array:
        """Return the solution for (N, K) `targets` with (N,) `weights`."""
        gram, moments = self._accumulate(targets, weights)
        return np.linalg.solve(gram + self._penalty, moments).astype(np.float32)

    def solve_left_out(
        self, targets: Array, weights: Array, folds: Array, fold_count: int
    ) -> tuple[Array, Array]:
        """Return the solution, and (`fold_count`, M, K): those without each fold of samples.

        The samples of the fold `fold_count` are never left out.
        """
        parts = [self._accumulate(targets, weights * (folds == i)) for i in range(fold_count + 1)]
        grams, moments = (np.array(each, float) for each in zip(*parts, strict=True))
        gram, total = grams.sum(0) + self._penalty, moments.sum(0)
        grams[-1], moments[-1] = 0, 0  # so that the last solution leaves nothing out
        solutions = np.linalg.solve(gram - grams, total - moments).astype(np.float32)
        return solutions[-1], solutions[:-1]

    def score_left_out(self, solutions: Array, folds: Array) -> Array:
        """Return each sample's (N, K) scores by the solution without its fold."""
        scores = self.design @ np.hstack(list(solutions))
        return scores.reshape(len(folds), len(solutions), -1)[np.arange(len(folds)), folds]

    def create_expansion(self, solution: Array, extra_scores: Array | float = 0) -> KernelExpansion:
        """Return the expansion with the negated scores of `solution` and `extra_scores`."""
        coefficients = np.vstack([solution[1:].sum(0), -solution[1:]]).astype(np.float32)
        radii = np.full(len(self.landmarks), UNLIMITED_RADIUS, np.float32)
        biases = -(solution[0] + extra_scores).astype(np.float32)
        return KernelExpansion(self.landmarks, radii, coefficients, biases)

    def _accumulate(self, targets: Array, weights: Array) -> tuple[Array, Array]:
        """Return both sides of the normal equations."""
        (rows,) = np.nonzero(weights)
        design = self.design.take(rows, 0)
        weighted = design.T * weights[rows].astype(np.float32)
        return weighted @ design, weighted @ targets.take(rows, 0).astype(np.float32)


def select_evenly(labels: Array, count: int) -> Array:
    """Return the indices of about `count` entries: an equal number of each label, evenly spaced."""
    order, sizes = np.argsort(labels.astype(np.uint16), stable=True), np.bincount(labels)
    quotas = np.minimum(sizes, max(count // len(sizes), 8))
    classes = np.arange(len(sizes)).repeat(quotas)
    ranks = np.arange(len(classes)) - (quotas.cumsum() - quotas)[classes]
    positions = ((ranks + 0.5) * sizes[classes] / quotas[classes]).astype(int)
    return order[(sizes.cumsum() - sizes)[classes] + positions]
