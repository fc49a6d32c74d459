"""Measurements of QPCA bases."""

import numpy as np
from scipy.linalg import subspace_angles

import qtexture as qt
from qtexture._core.arrays import Array
from qtexture.methods.shi_funt import Trace
from qtexture.stages.windows import extract_quaternion_windows


def compute_variance_fractions(trace: Trace) -> Array:
    """Return each basis vector's fraction of the training windows' total variance."""
    windows = extract_quaternion_windows(trace.image, trace.corners, trace.basis.shape[1])
    return trace.explained_variance / (windows.var(axis=0, ddof=1).sum() or 1)


def compute_largest_angle(first: Array, second: Array) -> float:
    """Return the largest principal angle, in degrees, between two (d, ..., 4) bases' spans."""
    # A quaternion vector spans four real ones: itself times 1, i, j and k.
    spans = (
        qt.hamilton(basis.reshape(len(basis), 1, -1, 4), np.eye(4)[:, None])
        for basis in (first, second)
    )
    real_spans = (span.reshape(4 * len(span), -1).T for span in spans)
    return float(np.degrees(subspace_angles(*real_spans).max()))
