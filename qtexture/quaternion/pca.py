"""Quaternion principal component analysis."""

from functools import partial
from typing import Self

from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.validation import ParameterError, check_integer
from .algebra import conjugate, fix_gauge, matmul, validate_quaternions
from .eigen import find_eigenpairs_directly, find_eigenpairs_iteratively
from .lanczos import add_scatter_product
from .planar import convert_to_planes
from .svd import qsvd

SAMPLE_AXES = ("samples", "features")


class BaseQPCA:
    """The parameters and transforms that batch and incremental QPCA share."""

    mean_: Array
    components_: Array
    explained_variance_: Array

    def __init__(self, n_components: int | None = None) -> None:
        self.n_components = (
            None if n_components is None else check_integer("n_components", n_components)
        )

    def transform(self, x: ArrayLike) -> Array:
        """Project samples on the components.

        Parameters
        ----------
        x : (samples, features, 4) array_like
            Quaternion vectors.

        Returns
        -------
        (samples, d, 4) ndarray
            The coefficients Uᴴ (x - mean).

        Examples
        --------
        >>> import numpy as np
        >>> import qtexture as qt
        >>> x = np.random.default_rng(0).normal(size=(50, 9, 4))
        >>> qt.QPCA(2).fit(x).transform(x).shape
        (50, 2, 4)
        """
        centred = self._validate_input("x", x, 1) - self.mean_
        return conjugate(matmul(conjugate(centred), self.components_.swapaxes(0, 1)))

    def inverse_transform(self, coefficients: ArrayLike) -> Array:
        """Reconstruct samples from their coefficients.

        Parameters
        ----------
        coefficients : (samples, d, 4) array_like
            Coefficients c, such as those of `transform`.

        Returns
        -------
        (samples, features, 4) ndarray
            The samples U c + mean.

        Examples
        --------
        >>> import numpy as np
        >>> import qtexture as qt
        >>> x = np.random.default_rng(0).normal(size=(50, 9, 4))
        >>> model = qt.QPCA().fit(x)
        >>> np.allclose(model.inverse_transform(model.transform(x)), x)
        True
        """
        c = self._validate_input("coefficients", coefficients, 0)
        return conjugate(matmul(conjugate(c), conjugate(self.components_))) + self.mean_

    def _validate_input(self, name: str, values: ArrayLike, axis: int) -> Array:
        """Return `values`, if its axis 1 has the length of `axis` of `components_`."""
        if not hasattr(self, "mean_"):
            raise ValueError(f"this {type(self).__name__} is not fitted: call fit first")
        array = validate_quaternions(name, values, SAMPLE_AXES)
        expected = self.components_.shape[axis]
        if array.shape[1] != expected:
            raise ParameterError(name, f"must have {expected} columns, not {array.shape[1]}")
        return array


class QPCA(BaseQPCA):
    """Principal component analysis of quaternion vectors (Shi and Funt 2007, section 4).

    Parameters
    ----------
    n_components : int, optional
        The number d of components. The default is min(samples, features).

    Attributes
    ----------
    mean_ : (features, 4) ndarray
        The mean sample.
    components_ : (d, features, 4) ndarray
        The leading eigenvectors of the covariance. An eigenvector is unique only up to a unit
        quaternion on the right, which is chosen to make its largest entry real and positive.
    explained_variance_ : (d,) ndarray
        Their eigenvalues, in descending order, with the divisor samples - 1.

    References
    ----------
    .. [1] L. Shi and B. Funt, "Quaternion color texture segmentation", Computer Vision and Image
       Understanding 107, 88-96, 2007.
    .. [2] N. Le Bihan and S. J. Sangwine, "Quaternion principal component analysis of color
       images", IEEE International Conference on Image Processing, 809-812, 2003.

    Examples
    --------
    >>> import numpy as np
    >>> import qtexture as qt
    >>> x = np.random.default_rng(0).normal(size=(50, 9, 4))
    >>> qt.QPCA(2).fit(x).components_.shape
    (2, 9, 4)
    """

    def fit(self, x: ArrayLike) -> Self:
        """Compute the mean and the components of `x`.

        Parameters
        ----------
        x : (samples, features, 4) array_like
            Finite quaternion vectors. float32 is kept, and other types become float64.

        Returns
        -------
        QPCA
            This model.

        Examples
        --------
        >>> import qtexture as qt
        >>> qt.QPCA(1).fit([[[0, 1, 0, 0]], [[0, 3, 0, 0]]]).explained_variance_.round(6)
        array([2.])
        """
        x = validate_quaternions("x", x, SAMPLE_AXES)
        sample_count, feature_count = x.shape[:2]
        max_rank = min(sample_count, feature_count)
        rank = self.n_components or max_rank
        if rank > max_rank:
            raise ParameterError(
                "n_components",
                f"must be at most {max_rank} for {sample_count} samples "
                f"of {feature_count} features, not {rank}",
            )
        self.mean_ = x.mean(0)
        planes = convert_to_planes(x, x.dtype)
        planes -= convert_to_planes(self.mean_[None], x.dtype)
        operator = partial(add_scatter_product, planes)
        eigenpairs = find_eigenpairs_iteratively(operator, feature_count, x.dtype, rank)
        if eigenpairs:
            eigenvalues, vectors = eigenpairs
        elif sample_count >= feature_count:
            eigenvalues, vectors = find_eigenpairs_directly(x - self.mean_, rank)
        else:
            u, s, _ = qsvd((x - self.mean_).swapaxes(0, 1), rank)
            eigenvalues, vectors = s**2, u.swapaxes(0, 1)
        self.components_ = fix_gauge(vectors).astype(x.dtype)
        self.explained_variance_ = eigenvalues / max(sample_count - 1, 1)
        return self
