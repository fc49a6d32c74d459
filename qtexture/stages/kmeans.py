"""k-means clustering, and labelling by the nearest centroid.

The kernels take `coordinates`: the transposed points, (D, N), padded to a multiple of `_STEP`.
"""

import numpy as np

from .._core.arrays import Array, as_contiguous, compute_mean_vector
from .._core.jit import inner, serial
from .._core.simd import LANES, load, select_less, splat, store
from .._core.threads import map_parallel, run_by_size

_STEP = 2 * LANES  # points per iteration
_BLOCK_SIZE = 224  # points transposed at a time; a power of two would cause cache conflicts
_TOLERANCE = 1e-4  # of the centroids' squared shift, relative to the mean variance
_MIN_THREADED_SIZE = 10_000  # coordinates, from which restarts run in parallel


@inner
def _find_nearest(coordinates: Array, centroids: Array, nearest: Array) -> None:
    """Fill `nearest`, (2, N), with each point's nearest centroid and its squared distance."""
    pitch = coordinates.shape[1]
    for i in range(0, pitch, _STEP):
        label0 = label1 = zero = splat(np.float32(0))
        minimum0 = minimum1 = splat(np.float32(np.inf))
        for k in range(len(centroids)):
            distance0 = distance1 = zero
            for d in range(len(coordinates)):
                centroid = splat(centroids[k, d])
                offset0 = load(coordinates, d * pitch + i) - centroid
                offset1 = load(coordinates, d * pitch + i + LANES) - centroid
                distance0, distance1 = distance0 + offset0 * offset0, distance1 + offset1 * offset1
            label = splat(np.float32(k))
            label0 = select_less(distance0, minimum0, label, label0)
            label1 = select_less(distance1, minimum1, label, label1)
            minimum0 = select_less(distance0, minimum0, distance0, minimum0)
            minimum1 = select_less(distance1, minimum1, distance1, minimum1)
        store(nearest, i, label0)
        store(nearest, i + LANES, label1)
        store(nearest, pitch + i, minimum0)
        store(nearest, pitch + i + LANES, minimum1)


@serial
def _assign_points(
    start: int, stop: int, values: Array, is_planar: bool, centroids: Array, labels: Array
) -> None:
    """Label the points from `start` to `stop`. `values` is (D, N) if `is_planar`, else (N, D)."""
    coordinates = np.empty((centroids.shape[1], _BLOCK_SIZE), np.float32)
    nearest = np.empty((2, _BLOCK_SIZE), np.float32)
    for first in range(start, stop, _BLOCK_SIZE):
        count = min(_BLOCK_SIZE, stop - first)
        for d in range(len(coordinates)):
            for i in range(count):
                point = np.uint64(first + i)  # unsigned: omits the handling of negative indices
                coordinates[d, i] = values[d, point] if is_planar else values[point, d]
            for i in range(count, _BLOCK_SIZE):
                coordinates[d, i] = 0
        _find_nearest(coordinates, centroids, nearest)
        for i in range(count):
            labels[np.uint64(first + i)] = np.int32(nearest[0, i])


def assign_clusters(features: Array, centroids: Array) -> Array:
    """Return the index of the nearest of (k, D) `centroids` for each vector of (..., D)."""
    points = features.reshape(-1, features.shape[-1])
    is_planar = points.flags.f_contiguous
    values = as_contiguous(points.T if is_planar else points)
    labels = np.empty(len(points), np.int32)
    centroids = as_contiguous(centroids)
    run_by_size(_assign_points, len(labels), values.size, values, is_planar, centroids, labels)
    return labels.reshape(features.shape[:-1])


@inner
def _seed_centroids(
    points: Array, coordinates: Array, draws: Array, centroids: Array, buffer: Array
) -> None:
    """Initialize `centroids` by greedy k-means++, from (k, trials) uniform random `draws`.

    Each trial samples a point in proportion to its squared distance from the earlier centroids.
    The trial that leaves the lowest inertia becomes the next centroid.
    """
    count, distances, trial_distances = len(points), buffer[2], buffer[1]
    selected, inertia = int(draws[0, 0] * count), 0.0
    for k in range(len(centroids)):
        min_inertia = np.inf
        for trial in range(draws.shape[1] if k else 0):
            candidate, remainder = 0, draws[k, trial] * inertia - distances[0]
            while remainder > 0 and candidate < count - 1:
                candidate += 1
                remainder -= distances[candidate]
            _find_nearest(coordinates, points[candidate : candidate + 1], buffer)
            trial_inertia = 0.0
            for i in range(count):
                is_closer = trial_distances[i] < distances[i]
                trial_inertia += trial_distances[i] if is_closer else distances[i]
            if trial_inertia < min_inertia:
                selected, min_inertia = candidate, trial_inertia
        _find_nearest(coordinates, points[selected : selected + 1], buffer)
        inertia = 0.0
        for i in range(count):
            is_closer = k == 0 or trial_distances[i] < distances[i]
            distances[i] = trial_distances[i] if is_closer else distances[i]
            inertia += distances[i]
        for d in range(points.shape[1]):
            centroids[k, d] = points[selected, d]


@serial
def _run_lloyd(
    points: Array,
    coordinates: Array,
    draws: Array,
    tolerance: float,
    max_iterations: int,
    sums: Array,
    centroids: Array,
) -> float:
    """Seed and refine `centroids`, and return the inertia of the last assignment.

    `sums` is (k, D + 1) zeros, and accumulates each cluster's coordinates and point count.
    """
    count, dimension = points.shape
    buffer = np.empty((3, coordinates.shape[1]), np.float32)
    _seed_centroids(points, coordinates, draws, centroids, buffer)
    labels, distances, previous_labels = buffer[0], buffer[1], buffer[2]
    for iteration in range(max_iterations):
        _find_nearest(coordinates, centroids, buffer)
        for i in range(count):
            if iteration == 0 or labels[i] != previous_labels[i]:
                for d in range(dimension + 1):
                    value = points[i, d] if d < dimension else np.float32(1)
                    sums[int(labels[i]), d] += value
                    if iteration:
                        sums[int(previous_labels[i]), d] -= value
                previous_labels[i] = labels[i]
        squared_shift = 0.0
        for k in range(len(centroids)):
            for d in range(dimension if sums[k, dimension] else 0):  # an empty cluster stays
                mean = np.float32(sums[k, d] / sums[k, dimension])
                squared_shift += (mean - centroids[k, d]) * (mean - centroids[k, d])
                centroids[k, d] = mean
        if squared_shift <= tolerance:
            break
    inertia = 0.0
    for i in range(count):
        inertia += distances[i]
    return inertia


def kmeans(
    points: Array, k: int, rng: np.random.Generator, restarts: int = 1, iterations: int = 300
) -> Array:
    """Return min(k, N) centroids of (N, D) `points`, from the best of `restarts` runs of Lloyd."""
    points, k = as_contiguous(points), min(k, len(points))
    count, dimension = points.shape
    # An odd number of steps, as rows a power of two apart would cause cache conflicts.
    coordinates = np.zeros((dimension, (-(-count // _STEP) | 1) * _STEP), np.float32)
    coordinates[:, :count] = points.T
    centred = points - compute_mean_vector(points)
    tolerance = _TOLERANCE * float(np.vdot(centred, centred)) / centred.size
    draws = rng.random((restarts, k, 2 + int(np.log(k))))
    centroids = np.empty((restarts, k, dimension), np.float32)

    def run_restart(index: int) -> float:
        sums = np.zeros((k, dimension + 1))
        return _run_lloyd(
            points, coordinates, draws[index], tolerance, iterations, sums, centroids[index]
        )

    apply = map_parallel if points.size >= _MIN_THREADED_SIZE else map
    return centroids[np.argmin(list(apply(run_restart, range(restarts))))]


@serial
def _assign_to_farthest_points(coordinates: Array, count: int, labels: Array) -> None:
    distances = np.full(len(labels), np.float32(np.inf))
    new_distances, centre = np.empty_like(distances), 0
    for k in range(count):
        new_distances[:] = 0
        for values in coordinates:
            origin = values[centre]
            for i in range(len(labels)):
                new_distances[i] += (values[i] - origin) * (values[i] - origin)
        for i in range(len(labels)):
            labels[i] = k if new_distances[i] < distances[i] else labels[i]
            distances[i] = min(new_distances[i], distances[i])
        centre = int(distances.view(np.int32).argmax())  # ordered as floats are, but faster


def partition_by_farthest_points(points: Array, count: int) -> Array:
    """Label (N, D) `points` by the nearest of `count` centres, each farthest from those before it.

    Unlike k-means, this gives a centre to every separate group, however small (Gonzalez 1985).
    """
    labels = np.zeros(len(points), np.int32)
    _assign_to_farthest_points(as_contiguous(points.T), count, labels)
    return labels
