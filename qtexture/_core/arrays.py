"""The array type used in annotations, and the memory layout that kernels expect."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]


def as_contiguous(array: Array, dtype: DTypeLike = np.float32) -> Array:
    """Return `array` C-ordered, aligned and writeable, copying only if necessary.

    Numba compiles a kernel again for each other combination of those flags.
    """
    array = np.asarray(array)
    is_usable = array.dtype == dtype and array.flags.carray
    return array if is_usable else np.array(array, dtype, order="C")


def compute_mean_vector(samples: Array) -> Array:
    """Return the mean of (N, F) float32 `samples`, by a product, which is faster than `mean(0)`."""
    return np.full(len(samples), 1 / len(samples), np.float32) @ samples


@functools.cache
def enable_memory_reuse() -> None:
    """Let glibc reuse freed arrays of up to 30 MB, in place of mapping new pages for each.

    Freeing a mapped allocation raises the threshold for the process (see mallopt(3)), as freeing
    any large array does. It avoids about 3,000 page faults in a 512² segmentation: 17% of the time.
    """
    np.empty(30 * 2**20, np.uint8)
