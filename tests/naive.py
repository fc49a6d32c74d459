"""Plain NumPy reference implementations of the quaternion kernels, and seeded test inputs."""

import numpy as np


def hamilton(a, b):
    a, b = np.broadcast_arrays(a, b)
    real = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(-1, keepdims=True)
    vector = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])
    return np.concatenate([real, vector], -1)


def conjugate(q):
    return q * [1, -1, -1, -1]


def hermitian(a):
    return conjugate(a).swapaxes(0, 1)


def matmul(a, b):
    return hamilton(a[:, :, None], b[None]).sum(1)


def identity(n):
    return np.eye(n)[..., None] * [1, 0, 0, 0]


def compute_adjoint(a):
    first, second = a[..., 0] + 1j * a[..., 1], a[..., 2] + 1j * a[..., 3]
    return np.block([[first, second], [-second.conj(), first.conj()]])


def compute_singular_values(a):
    return np.linalg.svd(compute_adjoint(a), compute_uv=False)[::2]


def create_noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def create_quaternions(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 4))


def create_low_rank_matrix(m, n, singular_values):
    """Return an (m, n, 4) matrix with these singular values, by Gram-Schmidt on random vectors."""
    u, v = (create_quaternions(size, len(singular_values), seed=size) for size in (m, n))
    for columns in u, v:
        for k in range(len(singular_values)):
            column, previous = columns[:, k : k + 1], columns[:, :k]
            column -= matmul(previous, matmul(hermitian(previous), column))
            column /= np.linalg.norm(column)
    return matmul(u * np.array(singular_values)[:, None], hermitian(v))


def project(image, basis):
    (height, width), window = image.shape[:2], basis.shape[1]
    margin = (window // 2, (window - 1) // 2)
    pure = np.pad(np.pad(image, (margin, margin, (0, 0)), "reflect"), ((0, 0), (0, 0), (1, 0)))
    return sum(
        hamilton(conjugate(basis[:, y, x]), pure[y : y + height, x : x + width, None])
        for y in range(window)
        for x in range(window)
    )
