"""Shi and Funt's method on SciPy, OpenCV and scikit-learn, for speed comparisons.

It has the paper's settings, works in float32, and uses none of qtexture's code.
"""

import time
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import linalg
from sklearn.cluster import KMeans

type Array = NDArray[Any]


def segment(image: Array, random_state: int = 0) -> Array:
    """Labels from 0 for a float32 RGB image, at its own size."""
    return segment_timed(image, random_state)[0]


def segment_timed(
    image: Array, random_state: int = 0, window: int = 13, n_clusters: int = 15
) -> tuple[Array, dict[str, float]]:
    """The labels, and the seconds that each stage took."""
    stride, half = (window + 1) // 2, window // 2
    timestamps = [time.perf_counter()]
    basis = compute_first_vector(image, window, stride)
    timestamps.append(time.perf_counter())
    features = project(image, basis)
    timestamps.append(time.perf_counter())
    training = features[half:-half:stride, half:-half:stride].reshape(-1, 4)
    model = KMeans(n_clusters, n_init=1, random_state=random_state).fit(training)
    smoothed = cv2.GaussianBlur(features, (13, 13), 2).reshape(-1, 4)
    initial = model.predict(smoothed)
    timestamps.append(time.perf_counter())
    labels = clean_boundaries(merge_clusters(smoothed, initial).reshape(image.shape[:2]), window)
    timestamps.append(time.perf_counter())
    stages = ("eigenbasis", "projection", "classification", "merging")
    return labels, dict(zip(stages, np.diff(timestamps).tolist(), strict=True))


def compute_first_vector(image: Array, window: int, stride: int) -> Array:
    """(w, w, 4): the top eigenvector, from the complex adjoint of the windows' covariance."""
    windows = sliding_window_view(image, (window, window), (0, 1))[::stride, ::stride]
    samples = windows.reshape(-1, 3, window**2)
    red, green, blue = (samples - samples.mean(axis=0)).transpose(1, 2, 0)
    # A quaternion matrix A + Bj has the adjoint [[A, B], [-conj B, conj A]].
    a, b = 1j * red, green + 1j * blue
    top = np.hstack([a, b]) @ np.block([[a, b], [-b.conj(), a.conj()]]).conj().T
    a, b = np.hsplit(top, 2)
    last = 2 * window**2 - 1
    vector = linalg.eigh(np.block([[a, b], [-b.conj(), a.conj()]]), subset_by_index=(last, last))[1]
    upper, lower = vector.reshape(2, window, window)
    return np.dstack([upper.real, upper.imag, -lower.real, lower.imag])


def project(image: Array, basis: Array) -> Array:
    """(H, W, 4): conj(basis) times pixel, summed over each window, as twelve real filters."""
    w, x, y, z = np.moveaxis(basis, -1, 0).astype(np.float32, order="C")
    channels = cv2.split(image)
    parts = [
        [cv2.filter2D(channel, -1, kernel) for channel, kernel in zip(channels, row, strict=True)]
        for row in ((x, y, z), (w, z, -y), (-z, w, x), (y, -x, w))
    ]
    return cv2.merge([red + green + blue for red, green, blue in parts])


def merge_clusters(points: Array, labels: Array, threshold: float = 8.5) -> Array:
    """Merge clusters by Eq. 10, from each one's count, sum and scatter matrix."""
    extended = np.column_stack([np.ones(len(points)), points])
    label_ids = np.flatnonzero(np.bincount(labels))
    clusters = (extended[labels == k] for k in label_ids)
    moments = np.array([cluster.T @ cluster for cluster in clusters])
    ridge = (1e-6 * points.var(axis=0).mean() + 1e-12) * np.eye(points.shape[1])
    target = np.arange(label_ids[-1] + 1)
    while len(label_ids) > 1:
        scaled = moments / moments[:, :1, :1]
        means = scaled[:, 0, 1:]
        covariances = scaled[:, 1:, 1:] - means[:, :, None] * means[:, None]
        i, j = np.triu_indices(len(label_ids), 1)
        differences = (means[i] - means[j])[..., None]
        solved = np.linalg.solve(covariances[i] + covariances[j] + ridge, differences)
        separations = (differences * solved).sum(axis=(1, 2))
        best = separations.argmin()
        if separations[best] >= threshold:
            break
        moments[i[best]] += moments[j[best]]
        target[target == label_ids[j[best]]] = label_ids[i[best]]
        moments, label_ids = np.delete(moments, j[best], 0), np.delete(label_ids, j[best])
    return target[labels]


def clean_boundaries(labels: Array, window: int) -> Array:
    """Where a neighbourhood holds three or more labels, its centre takes the most frequent."""
    label_ids, size = np.flatnonzero(np.bincount(labels.ravel())), (2 * window - 1,) * 2
    if len(label_ids) < 3:
        return labels
    options: dict[str, Any] = {"normalize": False, "borderType": cv2.BORDER_CONSTANT}
    indicators = ((labels == k).view(np.uint8) for k in label_ids)
    counts = np.array([cv2.boxFilter(each, cv2.CV_16U, size, **options) for each in indicators])
    return np.where((counts > 0).sum(axis=0) >= 3, label_ids[counts.argmax(axis=0)], labels)
