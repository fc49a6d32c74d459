"""Kernel ridge regression with the kernel -|x - y|, on a few landmarks (the Nyström method)."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, as_contiguous
from ..._core.jit import inner, serial
from ..._core.simd import LANES, fast_min, load, load_scalar, splat, sqrt_lanes, store
from ..._core.threads import run_by_size

UNLIMITED_RADIUS = 1e9
RUN_LENGTH = 2 * LANES  # points that the kernel evaluates at once
_GROUP_SIZE = 4  # landmarks that the kernel evaluates at once
_NUGGET = 0.01  # the diagonal of the kernel matrix; keeps it regular with duplicate landmarks


class KernelExpansion(NamedTuple):
    """cost_k(z) = biases[k] + sum_j coefficients[j, k] min(|z - landmarks[j]|, radii[j])."""

    landmarks: Array  # (M, d)
    radii: Array  # (M,): only models of format 2 have limited radii
    coefficients: Array  # (M, K)
    biases: Array  # (K,)

    def evaluate(self, planes: Array) -> Array:
        """Return the (H, K, W) costs of (H, d, W) `planes`, rounded alike at every position."""
        height, _, width = planes.shape
        if width < RUN_LENGTH:
            padded = np.pad(planes, [(0, 0), (0, 0), (0, RUN_LENGTH - width)])
            return as_contiguous(self.evaluate(padded)[..., :width])
        out = np.empty((height, len(self.biases), width), np.float32)
        run_by_size(evaluate_rows, height, planes.size, as_contiguous(planes), *self.pack(), out)
        return out

    def pack(self) -> tuple[Array, Array, Array]:
        """Return the `table`, `weights` and `biases` of `evaluate_rows`."""
        count, dimension = self.landmarks.shape
        padded_count = math.ceil(count / _GROUP_SIZE) * _GROUP_SIZE
        table = np.zeros((padded_count, dimension + 2), np.float32)
        table[:count, :dimension] = -2 * self.landmarks
        table[:count, dimension] = np.vecdot(self.landmarks, self.landmarks)
        table[:count, dimension + 1] = self.radii
        weights = np.zeros((len(self.biases), len(table)), np.float32)
        weights[:, :count] = self.coefficients.T
        return table, weights, as_contiguous(self.biases)


@inner
def _store_distances(out: Array, index: int, table: Array, row: int, left: Any, right: Any) -> None:
    """Store the distances of a run from landmark `row`, given their squares less its own norm."""
    end = (row + 1) * table.shape[1]
    norm, radius = splat(load_scalar(table, end - 2)), splat(load_scalar(table, end - 1))
    zero = splat(np.float32(0))
    # -min(-x, 0) is max(x, 0): a squared distance may be negative by rounding.
    store(out, index, fast_min(sqrt_lanes(-fast_min(-(left + norm), zero)), radius))
    store(out, index + LANES, fast_min(sqrt_lanes(-fast_min(-(right + norm), zero)), radius))


@serial
def evaluate_rows(
    start: int, stop: int, planes: Array, table: Array, weights: Array, biases: Array, out: Array
) -> None:
    """Write the costs of rows `start` to `stop` of `planes`, which has at least one run, to `out`.

    A row of `table` is (-2 y, |y|², radius) for a landmark y, and `weights` is (K, M). A run is
    two vectors, `left` and `right`. The accumulators a to d belong to consecutive landmarks, with
    the suffix 0 for `left` and 1 for `right`.
    """
    dimension, width = planes.shape[1:]
    count, pitch = table.shape
    points = np.empty(dimension * RUN_LENGTH, np.float32)
    distances = np.empty(count * RUN_LENGTH, np.float32)
    zero = splat(np.float32(0))
    for y in range(start, stop):
        for run_start in range(0, width, RUN_LENGTH):
            x = min(run_start, width - RUN_LENGTH)  # the last run overlaps the previous one
            left_norm = right_norm = zero
            for i in range(dimension):
                source = (y * dimension + i) * width + x
                left, right = load(planes, source), load(planes, source + LANES)
                store(points, i * RUN_LENGTH, left)
                store(points, i * RUN_LENGTH + LANES, right)
                left_norm, right_norm = left_norm + left * left, right_norm + right * right
            for j in range(0, count, _GROUP_SIZE):
                a0 = b0 = c0 = d0 = left_norm
                a1 = b1 = c1 = d1 = right_norm
                for i in range(dimension):
                    left = load(points, i * RUN_LENGTH)
                    right = load(points, i * RUN_LENGTH + LANES)
                    w = splat(load_scalar(table, j * pitch + i))
                    a0, a1 = a0 + w * left, a1 + w * right
                    w = splat(load_scalar(table, (j + 1) * pitch + i))
                    b0, b1 = b0 + w * left, b1 + w * right
                    w = splat(load_scalar(table, (j + 2) * pitch + i))
                    c0, c1 = c0 + w * left, c1 + w * right
                    w = splat(load_scalar(table, (j + 3) * pitch + i))
                    d0, d1 = d0 + w * left, d1 + w * right
                _store_distances(distances, j * RUN_LENGTH, table, j, a0, a1)
                _store_distances(distances, (j + 1) * RUN_LENGTH, table, j + 1, b0, b1)
                _store_distances(distances, (j + 2) * RUN_LENGTH, table, j + 2, c0, c1)
                _store_distances(distances, (j + 3) * RUN_LENGTH, table, j + 3, d0, d1)
            for k in range(len(biases)):
                a0 = a1 = splat(biases[k])
                b0 = b1 = zero
                for j in range(0, count, 2):
                    source = j * RUN_LENGTH
                    w = splat(load_scalar(weights, k * count + j))
                    a0 = a0 + w * load(distances, source)
                    a1 = a1 + w * load(distances, source + LANES)
                    w = splat(load_scalar(weights, k * count + j + 1))
                    b0 = b0 + w * load(distances, source + RUN_LENGTH)
                    b1 = b1 + w * load(distances, source + RUN_LENGTH + LANES)
                target = (y * len(biases) + k) * width + x
                store(out, target, a0 + b0)
                store(out, target + LANES, a1 + b1)


def compute_squared_distances(points: Array, others: Array) -> Array:
    """Return the (N, M) squared Euclidean distances, by one matrix product.

    A distance near 0 may be negative by rounding.
    """
    dimension, origin = points.shape[1], others[0]  # a near origin limits the cancellation
    left = np.ones((dimension + 2, len(points)), np.float32)  # x, |x|², 1
    right = np.ones((dimension + 2, len(others)), np.float32)  # -2 y, 1, |y|²
    x = np.subtract(points.T, origin[:, None], out=left[:dimension])
    y = np.subtract(others.T, origin[:, None], out=right[:dimension])
    left[dimension] = np.einsum("in,in->n", x, x)
    right[dimension + 1] = np.einsum("in,in->n", y, y)
    y *= -2
    return left.T @ right


class RidgeProblem:
    """Minimize sum of w |D a + b - target|² - `shrinkage` aᵀ L a, subject to sum(a) = 0.

    D has the distances of the `samples` from the landmarks, and L those between the landmarks.
    The constraint is eliminated by subtracting the first landmark's distances from the others',
    so a solution is (M, K): the biases b, and then the coefficients a of the other landmarks.
    """

    def __init__(self, samples: Array, landmark_indices: Array, shrinkage: float) -> None:
        self.landmarks = samples[landmark_indices]
        distances = compute_squared_distances(samples, self.landmarks)
        np.sqrt(np.abs(distances, out=distances), out=distances)
        kernel = -distances[landmark_indices].astype(float)
        self.design = distances
        self.design -= distances[:, :1].copy()
        self.design[:, 0] = 1  # the column of the bias
        np.fill_diagonal(kernel, _NUGGET)
        self._penalty = shrinkage * (kernel - kernel[:1] - kernel[:, :1] + _NUGGET)
        self._penalty[0, 0] = 1e-9  # keeps a system without samples solvable

    def solve(self, targets: Array, weights: Array) -> Array:
        """Return the solution for (N, K) `targets` with (N,) `weights`."""
        (rows,) = weights.nonzero()
        design = self.design.take(rows, 0).astype(float)  # near landmarks make it ill-conditioned
        weighted = design.T * weights[rows]
        gram, moments = weighted @ design, weighted @ targets.take(rows, 0)
        return np.linalg.solve(gram + self._penalty, moments).astype(np.float32)

    def create_expansion(self, solution: Array, extra_scores: Array | float = 0) -> KernelExpansion:
        """Return the expansion with the negated scores of `solution` and `extra_scores`."""
        # The first landmark's coefficient follows from sum(a) = 0.
        coefficients = np.vstack([solution[1:].sum(0), -solution[1:]]).astype(np.float32)
        radii = np.full(len(self.landmarks), UNLIMITED_RADIUS, np.float32)
        biases = -(solution[0] + extra_scores).astype(np.float32)
        return KernelExpansion(self.landmarks, radii, coefficients, biases)
