"""Incremental quaternion PCA: Shi and Funt's Eqs. 11 to 14."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_contiguous
from .._core.jit import inner, serial
from .._core.validation import ParameterError, check_positive
from .algebra import fix_gauge, validate_quaternions
from .pca import SAMPLE_AXES, BaseQPCA
from .planar import (
    add_product,
    add_scaled,
    assign_scaled,
    compute_inner_product,
    compute_norm,
    convert_from_planes,
    create_planes,
    extend_basis,
)

_MIN_RESIDUAL_RATIO = 0.01  # to the projection; a shorter residual is orthogonalized again


@inner
def _align_phase(vector: Array, offset: Array, aligned: Array) -> float:
    """Set `aligned` to `vector` times the unit quaternion that makes `aligned`ᴴ `offset` real.

    Return that real coefficient.
    """
    w, x, y, z = compute_inner_product(vector, offset)
    norm = np.sqrt(w * w + x * x + y * y + z * z)
    phase = (w / norm, x / norm, y / norm, z / norm) if norm else (1.0, 0.0, 0.0, 0.0)
    aligned.fill(0)
    add_product(aligned, vector, phase)
    return norm


@serial
def _add_samples(
    samples: Array,
    seen_count: int,
    mean: Array,
    basis: Array,
    eigenvalues: Array,
    rank: int,
    growth_threshold: float,
) -> tuple[int, int]:
    """Update the model in place with each of the (samples, features, 4), until the rank grows.

    Return the new rank and the number of samples used. `mean` and `basis` are planar.
    """
    feature_count = samples.shape[1]
    size = min(rank + 1, feature_count)
    # With the coefficients (g, gamma) = P c for a diagonal unit P and a real c, Eq. 13's D is
    # P (a real matrix) Pᴴ. `aligned` is the extended basis times P.
    aligned, offset = np.zeros((size, 4, mean.shape[1])), np.zeros(mean.shape)
    matrix, coefficients = np.zeros((size, size)), np.zeros(size)
    for index in range(len(samples)):
        count = seen_count + index
        for i in range(feature_count):
            for part in range(4):
                offset[part, i] = samples[index, i, part] - mean[part, i]
        add_scaled(mean, 1 / (count + 1), offset)  # Eq. 11
        if count == 0:
            continue
        projected_energy = 0.0
        for j in range(rank):
            coefficients[j] = _align_phase(basis[j], offset, aligned[j])
            add_scaled(offset, -coefficients[j], aligned[j])  # Eq. 12
            projected_energy += coefficients[j] * coefficients[j]
        if size > rank:
            coefficients[rank] = compute_norm(offset)
            if coefficients[rank] > _MIN_RESIDUAL_RATIO * np.sqrt(projected_energy):
                assign_scaled(aligned[rank], 1 / coefficients[rank], offset)
            else:
                coefficients[rank] = extend_basis(aligned, rank, feature_count, offset)
        weight = count / (count + 1)
        for j in range(size):  # Eq. 13
            for k in range(size):
                matrix[j, k] = weight / (count + 1) * coefficients[j] * coefficients[k]
            if j < rank:
                matrix[j, j] += weight * eigenvalues[j]
        values, rotation = np.linalg.eigh(matrix)

        new_rank = size if coefficients[size - 1] > growth_threshold else rank
        for j in range(new_rank):  # Eq. 14, by descending eigenvalue
            column = size - 1 - j
            eigenvalues[j] = max(values[column], 0.0)
            basis[j].fill(0)
            for k in range(size):
                add_scaled(basis[j], rotation[k, column], aligned[k])
        if new_rank > rank:
            return new_rank, index + 1
    return rank, len(samples)


class IncrementalQPCA(BaseQPCA):
    """QPCA updated one sample at a time, in memory that does not depend on the sample count.

    Parameters
    ----------
    n_components : int, optional
        The rank d, or with `epsilon` its maximum. The default is the number of features.
    epsilon : float, optional
        If given, the rank starts at 1 and grows whenever the norm of a sample's residual
        exceeds `epsilon`. By default the rank is fixed.

    Attributes
    ----------
    mean_ : (features, 4) ndarray
        The mean sample.
    components_ : (d, features, 4) ndarray
        The estimated eigenvectors, normalized as in `QPCA`.
    explained_variance_ : (d,) ndarray
        Their eigenvalues, in descending order, with the divisor samples - 1.
    n_samples_seen_ : int
        The number of samples so far.

    References
    ----------
    .. [1] L. Shi and B. Funt, "Quaternion color texture segmentation", Computer Vision and Image
       Understanding 107, 88-96, 2007, Eqs. 11 to 14.
    .. [2] P. M. Hall, A. D. Marshall and R. R. Martin, "Incremental eigenanalysis for
       classification", British Machine Vision Conference, 286-295, 1998.

    Examples
    --------
    >>> import numpy as np
    >>> import qtexture as qt
    >>> x = np.random.default_rng(0).normal(size=(50, 9, 4))
    >>> model = qt.IncrementalQPCA().fit(x)  # exact at full rank
    >>> np.allclose(model.components_, qt.QPCA().fit(x).components_)
    True
    """

    _feature_count: int
    _rank: int
    _mean: Array
    _basis: Array
    _eigenvalues: Array

    def __init__(self, n_components: int | None = None, epsilon: float | None = None) -> None:
        super().__init__(n_components)
        self.epsilon = None if epsilon is None else check_positive("epsilon", epsilon, True)
        self.n_samples_seen_ = 0

    def fit(self, x: ArrayLike) -> Self:
        """Reset the model, and add the samples `x` in order.

        Parameters
        ----------
        x : (samples, features, 4) array_like
            Finite quaternion vectors.

        Returns
        -------
        IncrementalQPCA
            This model.

        Examples
        --------
        >>> import numpy as np
        >>> import qtexture as qt
        >>> x = np.ones((5, 9, 4))
        >>> qt.IncrementalQPCA(2).fit(x).fit(x).n_samples_seen_
        5
        """
        x = validate_quaternions("x", x, SAMPLE_AXES)
        self._reset(x.shape[1])
        return self.partial_fit(x)

    def partial_fit(self, x: ArrayLike) -> Self:
        """Add one sample, or a batch of samples in order.

        Parameters
        ----------
        x : (features, 4) or (samples, features, 4) array_like
            Finite quaternion vectors, with the same number of features on each call.

        Returns
        -------
        IncrementalQPCA
            This model.

        Examples
        --------
        >>> import numpy as np
        >>> import qtexture as qt
        >>> x = np.ones((5, 9, 4))
        >>> qt.IncrementalQPCA(2).partial_fit(x).partial_fit(x[0]).n_samples_seen_
        6
        """
        x = np.asarray(x)
        x = validate_quaternions("x", x[None] if x.ndim == 2 else x, SAMPLE_AXES)
        if self.n_samples_seen_ == 0:
            self._reset(x.shape[1])
        if x.shape[1] != self._feature_count:
            raise ParameterError("x", f"must have {self._feature_count} features, not {x.shape[1]}")
        samples = as_contiguous(x, x.dtype)
        while len(samples):
            can_grow = self.epsilon is not None and self._rank != self.n_components
            if can_grow and len(self._basis) == self._rank:
                self._basis = np.pad(self._basis, ((0, 1), (0, 0), (0, 0)))
                self._eigenvalues = np.pad(self._eigenvalues, (0, 1))
            state = self.n_samples_seen_, self._mean, self._basis, self._eigenvalues, self._rank
            threshold = self.epsilon if can_grow else np.inf
            self._rank, used_count = _add_samples(samples, *state, threshold)
            self.n_samples_seen_ += used_count
            samples = samples[used_count:]
        return self

    def _reset(self, feature_count: int) -> None:
        max_rank = self.n_components or feature_count
        if max_rank > feature_count:
            raise ParameterError(
                "n_components", f"must be at most the {feature_count} features, not {max_rank}"
            )
        rank = max_rank if self.epsilon is None else 1
        self.n_samples_seen_, self._feature_count, self._rank = 0, feature_count, rank
        self._mean = create_planes(1, feature_count)[0]
        # Any orthonormal vectors with zero eigenvalues model an empty set.
        self._eigenvalues, self._basis = np.zeros(rank), create_planes(rank, feature_count)
        self._basis[np.arange(rank), 0, np.arange(rank)] = 1

    @property
    def mean_(self) -> Array:  # type: ignore[override]
        return self._mean[:, : self._feature_count].T.copy()

    @property
    def components_(self) -> Array:  # type: ignore[override]
        vectors = convert_from_planes(self._basis[: self._rank], self._feature_count)
        return fix_gauge(vectors)

    @property
    def explained_variance_(self) -> Array:  # type: ignore[override]
        count = self.n_samples_seen_
        return self._eigenvalues[: self._rank] * count / max(count - 1, 1)
