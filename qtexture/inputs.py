"""Split the arguments of the public functions into single images, and join the planes of stacks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ._core.preprocessing import is_lazy, resolve_channel_axis
from ._core.validation import ParameterError, check_integer, require_large_extra

_MAX_TRAINING_PLANES = 32  # of a stack without markers


class ImageInput(NamedTuple):
    """One image or plane, as the caller gave it."""

    image: Any
    mask: Any
    markers: Any
    channel_axis: int | None


class Stack:
    """An array of planes with its mask and markers. A plane is sliced only when it is needed."""

    def __init__(self, stack: ImageInput, axis: int) -> None:
        image, channel_axis = stack.image, stack.channel_axis
        self.is_lazy = is_lazy(image)
        if self.is_lazy:
            require_large_extra("a Dask or Zarr array")
            import dask.array as da

            image = da.asarray(image)
        else:
            image = np.asanyarray(image)
        if image.ndim not in (3, 4) or image.size == 0:
            raise ParameterError(
                "stack_axis", f"needs a non-empty array of 3 or 4 axes, not the shape {image.shape}"
            )
        if check_integer("stack_axis", axis, -image.ndim) >= image.ndim:
            raise ParameterError("stack_axis", f"must be below {image.ndim}, not {axis}")
        axis %= image.ndim
        if channel_axis is not None and channel_axis != -1:
            channel_axis %= image.ndim
            if channel_axis == axis:
                raise ParameterError(
                    "channel_axis", f"must differ from stack_axis, which is {axis}"
                )
            channel_axis -= channel_axis > axis
        plane_shape = image.shape[:axis] + image.shape[axis + 1 :]
        channel_axis = resolve_channel_axis(plane_shape, channel_axis)
        self._stack, self._axis = stack._replace(image=image, channel_axis=channel_axis), axis
        self.plane_count: int = image.shape[axis]
        # Masks, markers and labels have no channel axis.
        self._label_axis = axis - (channel_axis is not None and channel_axis < axis)

    def get_plane(self, index: int) -> ImageInput:
        """Return the plane `index`, with its mask and its markers."""
        image, mask, markers, channel_axis = self._stack
        if mask is not None and np.ndim(mask) != 2:
            mask = self._slice_labels("mask", mask, index)
        if markers is not None:
            markers = self._slice_labels("markers", markers, index)
        return ImageInput(
            image[(slice(None),) * self._axis + (index,)], mask, markers, channel_axis
        )

    def iterate_training_planes(self) -> Iterator[ImageInput]:
        """Yield every plane if there are markers, and otherwise a bounded number."""
        if self._stack.markers is None:
            return map(self.get_plane, select_training_planes(self.plane_count))
        return map(self.get_plane, range(self.plane_count))

    def join_maps(self, maps: Iterator[Any]) -> Any:
        """Return the planes' `maps` as one array with the stack's axis."""
        if self.is_lazy:
            return np.stack(list(maps), self._label_axis)  # dispatches to Dask
        first, axis = next(maps), self._label_axis
        shape = (*first.shape[:axis], self.plane_count, *first.shape[axis:])
        result = np.empty(shape, first.dtype)
        planes = np.moveaxis(result, axis, 0)
        planes[0] = first
        for index, values in enumerate(maps, 1):
            planes[index] = values
        return result

    def _slice_labels(self, name: str, values: Any, index: int) -> Any:
        if isinstance(values, Sequence) and len(values) == self.plane_count:
            return values[index]
        shape = np.shape(values)
        if len(shape) != 3 or shape[self._label_axis] != self.plane_count:
            raise ParameterError(
                name,
                f"must have the stack's {self.plane_count} planes along axis {self._label_axis} "
                f"of 3, but its shape is {shape}",
            )
        return values[(slice(None),) * self._label_axis + (index,)]


def select_training_planes(plane_count: int) -> list[int]:
    """Return the indices of the evenly spaced planes that a fit without markers learns from."""
    count = min(plane_count, _MAX_TRAINING_PLANES)
    return np.linspace(0, plane_count - 1, count).round().astype(int).tolist()


def iterate_inputs(inputs: ImageInput, stack_axis: int | None) -> Iterator[ImageInput]:
    """Yield each training image of `fit`'s arguments, or each training plane of its stacks."""
    if _is_single(inputs.image):
        is_stack = stack_axis is not None  # whose mask or markers may be a list of planes
        singles = [inputs] if is_stack else _zip_inputs(inputs._replace(image=[inputs.image]))
    else:
        singles = _zip_inputs(inputs)
    for single in singles:
        if stack_axis is None:
            yield single
        else:
            yield from Stack(single, stack_axis).iterate_training_planes()


def _is_single(value: Any) -> bool:
    """Return whether `value` is one array, source or None, rather than a collection of them."""
    return (
        hasattr(value, "shape")
        or hasattr(value, "__array__")
        or isinstance(value, str)
        or not isinstance(value, Iterable)
    )


def _zip_inputs(inputs: ImageInput) -> Iterable[ImageInput]:
    iterators = {
        name: repeat(value) if _is_single(value) else iter(value)
        for name, value in [("mask", inputs.mask), ("markers", inputs.markers)]
    }
    missing = object()
    for image in inputs.image:
        entries = {name: next(iterator, missing) for name, iterator in iterators.items()}
        for name, entry in entries.items():
            if entry is missing:
                raise ParameterError(name, "must be one array, or have an entry for each image")
        yield ImageInput(image, entries["mask"], entries["markers"], inputs.channel_axis)
    for name, iterator in iterators.items():
        if not isinstance(iterator, repeat) and next(iterator, missing) is not missing:
            raise ParameterError(name, "has more entries than there are images")
