"""Means, variances and medians of samples."""

import numpy as np

from .._core.arrays import Array, as_contiguous
from .._core.jit import nonallocating


@nonallocating
def _add_vectors(samples: Array, labels: Array, weights: Array, sums: Array) -> None:
    for n in range(len(samples)):
        k, weight = np.uint64(labels[n]), weights[n]
        for a in range(samples.shape[1]):
            sums[k, a] += weight * samples[n, a]


def compute_class_means(samples: Array, labels: Array, weights: Array | None = None) -> Array:
    """Return the (K, F) weighted means of (N, F) `samples`. Each label up to K - 1 must occur."""
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    totals = np.bincount(labels, weights)
    sums = np.zeros((len(totals), samples.shape[1]))
    _add_vectors(as_contiguous(samples), as_contiguous(labels, np.int32), weights, sums)
    return (sums / totals[:, None]).astype(np.float32)


def compute_variances(samples: Array) -> Array:
    """Return `samples.var(0)`, several times faster for the few columns of (N, F) `samples`."""
    return np.ascontiguousarray(samples.T).var(1)


def compute_median(values: Array) -> float:
    """Return the upper median of (N,) `values`, several times faster than `np.median`."""
    return float(np.sort(values)[len(values) // 2])
