"""Split the arguments of the public functions into single images, and join the planes of stacks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from ._core.preprocessing import is_lazy, resolve_channel_axis
from ._core.validation import ParameterError, check_integer, require_large_extra
from .tiling.sources import ImageSource, as_source, describe_source

_MAX_TRAINING_PLANES = 32  # of a stack without markers


class ImageInput(NamedTuple):
    """The arguments of a public function that describe its image, as the caller gave them."""

    image: Any
    mask: Any = None
    markers: Any = None
    channel_axis: int | None = -1
    alpha: bool | None = None
    stack_axis: int | None = None
    pixel_size: Any = None
    channel_names: Sequence[str] | None = None

    def open_source(self) -> ImageSource:
        """Validate a single image, and return it with its mask and metadata."""
        source = as_source(self.image, self.mask, self.channel_axis, self.alpha)
        return describe_source(source, self.pixel_size, self.channel_names)


class _Stack:
    """An input with a `stack_axis`. A plane is sliced only when it is needed."""

    def __init__(self, inputs: ImageInput) -> None:
        if is_lazy(inputs.image):
            require_large_extra("a Dask or Zarr array")
            import dask.array as da

            image = da.asarray(inputs.image)
        else:
            image = np.asanyarray(inputs.image)
        if image.ndim not in (3, 4) or image.size == 0:
            raise ParameterError(
                "stack_axis", f"needs a non-empty array of 3 or 4 axes, not the shape {image.shape}"
            )
        axis = _normalize_axis("stack_axis", inputs.stack_axis, image.ndim)
        channel_axis = inputs.channel_axis
        if channel_axis not in (None, -1):
            channel_axis = _normalize_axis("channel_axis", channel_axis, image.ndim)
            if channel_axis == axis:
                raise ParameterError("channel_axis", f"must differ from stack_axis, {axis}")
            if channel_axis > axis:
                channel_axis -= 1  # a plane lacks the stack axis
        planes = np.moveaxis(image, axis, 0)
        channel_axis = resolve_channel_axis(planes.shape[1:], channel_axis)
        self._inputs = inputs._replace(image=planes, channel_axis=channel_axis, stack_axis=None)
        self.plane_count = len(planes)
        # The stack axis of masks, markers and labels, which lack the channel axis.
        self.label_axis = axis - 1 if channel_axis is not None and channel_axis < axis else axis

    def get_plane(self, index: int) -> ImageInput:
        """Return the plane `index`, with its mask and its markers."""
        mask, markers = self._inputs.mask, self._inputs.markers
        if mask is not None and np.ndim(mask) != 2:
            mask = self._slice_labels("mask", mask, index)
        if markers is not None:
            markers = self._slice_labels("markers", markers, index)
        return self._inputs._replace(image=self._inputs.image[index], mask=mask, markers=markers)

    def _slice_labels(self, name: str, values: Any, index: int) -> Any:
        if isinstance(values, Sequence) and len(values) == self.plane_count:
            return values[index]
        shape = np.shape(values)
        if len(shape) != 3 or shape[self.label_axis] != self.plane_count:
            raise ParameterError(
                name,
                f"must have the stack's {self.plane_count} planes along axis {self.label_axis} "
                f"of 3, but its shape is {shape}",
            )
        leading_axes = [slice(None)] * self.label_axis
        return values[*leading_axes, index]


def _normalize_axis(name: str, axis: Any, ndim: int) -> int:
    if check_integer(name, axis, minimum=-ndim) >= ndim:
        raise ParameterError(name, f"must be below {ndim}, not {axis}")
    return axis % ndim


def map_planes(compute_map: Callable[[ImageInput], Any], inputs: ImageInput) -> Any:
    """Return `compute_map` of an image, or of each plane of a stack, along the stack's axis."""
    if inputs.stack_axis is None:
        return compute_map(inputs)
    stack = _Stack(inputs)
    maps = (compute_map(stack.get_plane(index)) for index in range(stack.plane_count))
    if is_lazy(inputs.image):
        return np.stack(list(maps), stack.label_axis)  # dispatches to Dask
    # Filled in place, because `np.stack` would hold every map twice.
    first = next(maps)
    result = np.empty((stack.plane_count, *first.shape), first.dtype)
    result[0] = first
    for index, values in enumerate(maps, 1):
        result[index] = values
    return np.moveaxis(result, 0, stack.label_axis)


def select_training_planes[T](planes: Sequence[T]) -> list[T]:
    """Return the evenly spaced `planes` that a fit without markers learns from."""
    count = min(len(planes), _MAX_TRAINING_PLANES)
    return [planes[round(index)] for index in np.linspace(0, len(planes) - 1, count)]


def iterate_training_inputs(inputs: ImageInput) -> Iterator[ImageInput]:
    """Yield each image of `fit`'s arguments, or each plane of its stacks that it learns from."""
    if inputs.stack_axis is None:
        yield from _split_images(inputs)
        return
    # The mask or the markers of a single stack may be a list of planes, which must not be split.
    for each in [inputs] if _is_single(inputs.image) else _split_images(inputs):
        stack = _Stack(each)
        indices = range(stack.plane_count)
        is_marked = each.markers is not None
        yield from map(stack.get_plane, indices if is_marked else select_training_planes(indices))


def _is_single(value: Any) -> bool:
    """Return whether `value` is one array, source or None, rather than a collection of them."""
    return (
        hasattr(value, "shape")
        or hasattr(value, "__array__")
        or isinstance(value, str)
        or not isinstance(value, Iterable)
    )


def _split_images(inputs: ImageInput) -> Iterator[ImageInput]:
    """Pair each image with its mask and markers. A single mask or marker array serves them all."""
    iterators = {
        name: repeat(value) if _is_single(value) else iter(value)
        for name, value in [("mask", inputs.mask), ("markers", inputs.markers)]
    }
    missing = object()
    for image in [inputs.image] if _is_single(inputs.image) else inputs.image:
        entries = {name: next(iterator, missing) for name, iterator in iterators.items()}
        for name, entry in entries.items():
            if entry is missing:
                raise ParameterError(name, "must be one array, or have an entry for each image")
        yield inputs._replace(image=image, mask=entries["mask"], markers=entries["markers"])
    for name, iterator in iterators.items():
        if not isinstance(iterator, repeat) and next(iterator, missing) is not missing:
            raise ParameterError(name, "has more entries than there are images")
