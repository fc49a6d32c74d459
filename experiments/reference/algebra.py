"""The quaternion operations on NumPy and SciPy, for speed comparisons."""

import numpy as np
from scipy import fft, linalg

from qtexture._core.arrays import Array


def project_by_fft(image: Array, basis: Array) -> Array:
    """One basis vector (w, w, 4), by whole-image FFTs that each serve several of the 12 filters."""
    window, (height, width) = len(basis), image.shape[:2]
    margin = (window // 2, (window - 1) // 2)
    planes = np.pad(image.transpose(2, 0, 1), ((0, 0), margin, margin), "reflect")
    shape = [fft.next_fast_len(side, real=True) for side in planes.shape[1:]]
    r, g, b = fft.rfft2(planes, shape, workers=-1)
    w, x, y, z = fft.rfft2(np.moveaxis(basis, -1, 0).astype(image.dtype), shape, workers=-1).conj()
    parts = [
        x * r + y * g + z * b,
        w * r + z * g - y * b,
        w * g - z * r + x * b,
        y * r - x * g + w * b,
    ]
    return np.dstack([fft.irfft2(part, shape, workers=-1)[:height, :width] for part in parts])


def to_complex_adjoint(vectors: Array) -> Array:
    """Rows of quaternions (N, n, 4) as the (2n, 2N) complex adjoint, a pair of columns each."""
    a, b = np.ascontiguousarray(vectors).view(complex).T
    column_pairs = np.stack([np.vstack([a, -b.conj()]), np.vstack([b, a.conj()])], axis=2)
    return column_pairs.reshape(2 * len(a), -1)


def compute_batch_variances(x: Array, rank: int) -> Array:
    columns = to_complex_adjoint(x - x.mean(0))
    top = len(columns) - 2 * rank, len(columns) - 1
    values, _ = linalg.eigh(columns @ columns.conj().T, subset_by_index=top)
    return values[::-2] / (len(x) - 1)  # the adjoint has each eigenvalue twice


def compute_incremental_variances(x: Array, rank: int) -> Array:
    """Eqs. 11 to 14 on the complex adjoint, one sample at a time."""
    mean, basis, values = x[0].copy(), np.zeros((2 * x.shape[1], 0), complex), np.zeros(0)
    for sample_count, sample in enumerate(x[1:], start=1):
        offset = to_complex_adjoint((sample - mean)[None])
        mean += (sample - mean) / (sample_count + 1)
        g = basis.conj().T @ offset
        residual = offset - basis @ g
        gamma = np.linalg.norm(residual[:, 0])
        z = np.vstack([g, gamma * np.eye(2)])
        weight = sample_count / (sample_count + 1)
        d = weight * (np.diag(np.append(values, (0, 0))) + z @ z.conj().T / (sample_count + 1))
        values, rotation = np.linalg.eigh(d)
        values = values[-2 * rank :]
        basis = np.hstack([basis, residual / (gamma or 1)]) @ rotation[:, -2 * rank :]
    return values[::-2] * len(x) / (len(x) - 1)
