"""Quaternion filtering of colour images: Shi and Funt's Eqs. 6 to 9."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, as_contiguous
from .._core.validation import ParameterError, check_choice, check_numeric
from ..quaternion.algebra import STRUCTURE_CONSTANTS, conjugate, validate_quaternions
from .correlation import correlate_directly
from .fourier import correlate_by_fourier

_MIN_FOURIER_WINDOW = 4  # the direct path is faster for smaller windows


def _convert_to_real_weights(basis: Array) -> Array:
    """Return the product of conj(basis) with a pure quaternion as real weights, (4d, 3, w, w)."""
    weights = np.einsum("dyxa,acq->dqcyx", conjugate(basis), STRUCTURE_CONSTANTS[:, 1:])
    return np.ascontiguousarray(weights.reshape(-1, *weights.shape[2:]))


def project(image: ArrayLike, basis: ArrayLike, path: str = "auto") -> Array:
    """Project the window centred on each pixel on quaternion basis vectors.

    Parameters
    ----------
    image : (H, W, 3) array_like
        Colours, read as pure quaternions. The image is mirrored about its edge pixels.
    basis : (d, w, w, 4) array_like
        The basis vectors, as square windows whose centre is the pixel w // 2.
    path : {"auto", "direct", "fourier"}, default "auto"
        The algorithm. "auto" chooses the faster one for the window size.

    Returns
    -------
    (H, W, d, 4) ndarray
        The sum of conj(basis) times pixel over each window: float64 if `image` is, otherwise
        float32.

    References
    ----------
    .. [1] L. Shi and B. Funt, "Quaternion color texture segmentation", Computer Vision and Image
       Understanding 107, 88-96, 2007, section 3.

    Examples
    --------
    >>> import numpy as np
    >>> import qtexture as qt
    >>> basis = np.zeros((1, 3, 3, 4))
    >>> basis[..., 0] = 1  # a real box filter
    >>> qt.project(np.full((8, 8, 3), [1.0, 2.0, 3.0]), basis)[4, 4, 0]
    array([ 0.,  9., 18., 27.])
    """
    check_choice("path", path, ("auto", "direct", "fourier"))
    image, basis = np.asarray(image), validate_quaternions("basis", basis, ("d", "w", "w"))
    check_numeric("image", image.dtype)
    if image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
        raise ParameterError("image", f"must have the shape (H, W, 3), not {image.shape}")
    if basis.shape[1] != basis.shape[2]:
        raise ParameterError("basis", f"must have square windows, not the shape {basis.shape}")
    dtype = np.float64 if image.dtype.type is np.float64 else np.float32
    image, basis = as_contiguous(image, dtype), basis.astype(dtype)
    is_fft_faster = basis.shape[1] >= _MIN_FOURIER_WINDOW
    if path == "auto" and is_fft_faster and np.isfinite(image).all():  # an FFT spreads NaN
        path = "fourier"
    if path == "fourier":
        return correlate_by_fourier(image, conjugate(basis))
    responses = correlate_directly(image, _convert_to_real_weights(basis))
    return responses.reshape(*image.shape[:2], len(basis), 4)


class ConvolutionTerms(NamedTuple):
    """The three terms of Eq. 6, each (H, W, 4)."""

    conv1: Array  # Eq. 7: dot products of the imaginary parts, in the real layer
    conv2: Array  # Eq. 8: the filter's real part on each channel
    conv3: Array  # Eq. 9: cross products of the imaginary parts

    @property
    def total(self) -> Array:
        """Eq. 6: the convolution of the filter with the image."""
        return -self.conv1 + self.conv2 + self.conv3


def convolution_terms(image: ArrayLike, filter: ArrayLike) -> ConvolutionTerms:
    """Convolve a colour image with a quaternion filter, and return the terms of Eq. 6.

    Parameters
    ----------
    image : (H, W, 3) array_like
        Colours, read as pure quaternions. The image is mirrored about its edge pixels.
    filter : (w, w, 4) array_like
        The filter, which multiplies each pixel on the left.

    Returns
    -------
    ConvolutionTerms
        A named tuple of (H, W, 4) arrays: `conv1` (Eq. 7, dot products), `conv2` (Eq. 8, the
        filter's real part) and `conv3` (Eq. 9, cross products). Its `total` is the convolution.

    References
    ----------
    .. [1] L. Shi and B. Funt, "Quaternion color texture segmentation", Computer Vision and Image
       Understanding 107, 88-96, 2007, Eqs. 6 to 9.

    Examples
    --------
    >>> import numpy as np
    >>> import qtexture as qt
    >>> green = np.full((4, 4, 3), [0.0, 1.0, 0.0])
    >>> terms = qt.convolution_terms(green, [[[0, 1, 0, 0]]])  # i j = k
    >>> terms.total[0, 0].tolist() == terms.conv3[0, 0].tolist() == [0, 0, 0, 1]
    True
    """
    # Convolution with a filter is projection on its flipped conjugate.
    basis = conjugate(validate_quaternions("filter", filter, ("w", "w")))[::-1, ::-1]
    is_real = np.array([True, False, False, False])
    parts = project(image, np.stack([basis * is_real, basis * ~is_real]))
    from_real, from_imaginary = parts[:, :, 0], parts[:, :, 1]
    return ConvolutionTerms(
        conv1=-from_imaginary * is_real, conv2=from_real, conv3=from_imaginary * ~is_real
    )
