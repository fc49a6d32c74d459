"""Kernel ridge regression of class indicators, with the kernel -|x - y|."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.threads import map_parallel
from .config import Config
from .embedding import Embedding

_UNLIMITED_RADIUS = 1e9
_CHUNK_SIZE = 2**17  # distances at a time, which stay in the cache


class KernelClassifier(NamedTuple):
    """cost_k(z) = biases[k] + sum over j of coefficients[j, k] min(d_j, radii[j]).

    d_j is |z - landmarks[j]|. A landmark of small radius corrects the costs near it.
    """

    embedding: Embedding
    landmarks: Array  # (M, d)
    radii: Array  # (M,)
    coefficients: Array  # (M, K)
    biases: Array  # (K,)

    def compute_costs(self, features: Array) -> Array:
        """Return the (H, K, W) class costs of (H, W, F) log `features`."""
        return self.compute_embedded_costs(self.embedding.transform(features))

    def compute_embedded_costs(self, embedded: Array) -> Array:
        """Return the (H, K, W) class costs of (H, W, d) embedded cells."""
        points, landmarks = embedded.reshape(-1, embedded.shape[2]), _augment(self.landmarks, True)
        step = max(_CHUNK_SIZE // len(landmarks), 64)
        first = int(np.append(self.radii < _UNLIMITED_RADIUS, True).argmax())  # correction

        def evaluate(start: int) -> Array:
            squares = landmarks @ _augment(points[start : start + step], False).T
            distances = np.sqrt(np.abs(squares, out=squares), out=squares)
            np.minimum(distances[first:], self.radii[first:, None], out=distances[first:])
            return self.coefficients.T @ distances

        costs = (
            np.hstack(map_parallel(evaluate, range(0, len(points), step))) + self.biases[:, None]
        )
        return np.ascontiguousarray(costs.reshape(-1, *embedded.shape[:2]).swapaxes(0, 1))

    def create_correction(
        self, samples: Array, labels: Array, radius: float, depth: float
    ) -> KernelClassifier:
        """Return costs of -`depth` for `labels` at embedded `samples`, and of 0 from `radius`."""
        depths = np.float32(depth) * (labels[:, None] == np.arange(len(self.biases)))
        radii = np.full(len(labels), radius, np.float32)
        return KernelClassifier(
            self.embedding, samples, radii, depths / np.float32(radius), -depths.sum(0)
        )

    def add_costs(self, other: KernelClassifier) -> KernelClassifier:
        """Return the classifier whose costs are the sum of these and those of `other`."""
        return KernelClassifier(
            self.embedding,
            np.vstack([self.landmarks, other.landmarks]),
            np.append(self.radii, other.radii),
            np.vstack([self.coefficients, other.coefficients]),
            self.biases + other.biases,
        )


def _augment(points: Array, is_landmark: bool) -> Array:
    """Return (x, |x|², 1), or (-2 y, 1, |y|²) for a landmark: their product is |x - y|²."""
    out = np.empty((len(points), points.shape[1] + 2), np.float32)
    out[:, :-2] = -2 * points if is_landmark else points
    out[:, is_landmark - 2], out[:, -1 - is_landmark] = np.einsum("nd,nd->n", points, points), 1
    return out


def compute_distances(points: Array, landmarks: Array) -> Array:
    """Return the (N, M) Euclidean distances, by one matrix product."""
    squares = _augment(points, False) @ _augment(landmarks, True).T
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def select_evenly(labels: Array, count: int) -> Array:
    """Return the indices of about `count` entries: an equal number of each label, evenly spaced."""
    order, sizes = np.argsort(labels.astype(np.uint16), stable=True), np.bincount(labels)
    quotas = np.minimum(sizes, max(count // len(sizes), 8))
    classes = np.arange(len(sizes)).repeat(quotas)
    ranks = np.arange(len(classes)) - (quotas.cumsum() - quotas)[classes]
    positions = ((ranks + 0.5) * sizes[classes] / quotas[classes]).astype(int)
    return order[(sizes.cumsum() - sizes)[classes] + positions]


def fit_kernel_classifier(
    embedding: Embedding, samples: Array, labels: Array, config: Config
) -> KernelClassifier:
    """Fit to (N, d) embedded `samples` with `labels` 0 to K - 1."""
    chosen = select_evenly(labels, config.sample_count // 4)
    landmarks, count = samples[chosen], len(chosen)
    # Solve (D - shrinkage I) a + b = -indicators, with sum(a) = 0.
    system, right = np.ones((count + 1, count + 1)), np.zeros((count + 1, labels.max() + 1))
    system[:count, :count] = compute_distances(landmarks, landmarks)
    np.fill_diagonal(system, np.append(np.full(count, -config.shrinkage), 0))
    right[np.arange(count), labels[chosen]] = -1
    solution = np.linalg.solve(system, right).astype(np.float32)
    radii = np.full(count, _UNLIMITED_RADIUS, np.float32)
    return KernelClassifier(embedding, landmarks, radii, solution[:count], solution[count])
