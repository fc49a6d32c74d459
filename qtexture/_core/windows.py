"""Rectangular windows of an image."""

from collections.abc import Iterator
from itertools import product

from .arrays import Array

type Window = tuple[slice, slice]  # rows, columns; both with explicit bounds

_PROBES_PER_AXIS, _PROBE_SIDE = 5, 64


def get_full_window(shape: tuple[int, ...]) -> Window:
    """Return the window that covers an image of `shape`."""
    return slice(0, shape[0]), slice(0, shape[1])


def get_window_shape(window: Window) -> tuple[int, int]:
    """Return the height and width of `window`."""
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def get_relative_window(inner: Window, outer: Window) -> Window:
    """Return the indices of `inner` in an array that holds `outer`."""
    rows, columns = (
        slice(span.start - frame.start, span.stop - frame.start)
        for span, frame in zip(inner, outer, strict=True)
    )
    return rows, columns


def get_absolute_window(inner: Window, outer: Window) -> Window:
    """Return the window that has the indices `inner` in an array that holds `outer`."""
    rows, columns = (
        slice(frame.start + span.start, frame.start + span.stop)
        for span, frame in zip(inner, outer, strict=True)
    )
    return rows, columns


def pad_window(window: Window, margin: int, shape: tuple[int, ...]) -> Window:
    """Return `window` with `margin` pixels on each side, clipped to an image of `shape`."""
    rows, columns = (
        slice(max(span.start - margin, 0), min(span.stop + margin, side))
        for span, side in zip(window, shape[:2], strict=True)
    )
    return rows, columns


def get_bounding_window(has_row: Array, has_column: Array, min_side: int) -> Window:
    """Return the window of the rows and columns that are True, widened to `min_side`."""

    def get_span(flags: Array) -> slice:
        first, last = flags.nonzero()[0][[0, -1]].tolist()
        start = max(min(first, last + 1 - min_side), 0)
        return slice(start, min(max(last + 1, min_side), len(flags)))

    return get_span(has_row), get_span(has_column)


def iterate_windows(shape: tuple[int, ...], window_shape: tuple[int, int]) -> Iterator[Window]:
    """Yield disjoint windows that cover an image of `shape`, in row-major order."""
    rows, columns = (
        [slice(start, min(start + step, side)) for start in range(0, side, step)]
        for side, step in zip(shape[:2], window_shape, strict=True)
    )
    return product(rows, columns)


def get_probe_windows(shape: tuple[int, ...]) -> list[Window]:
    """Return a few small, evenly spaced windows; they cover an image that is small enough."""

    def get_spans(side: int) -> list[slice]:
        if side <= _PROBES_PER_AXIS * _PROBE_SIDE:
            return [slice(0, side)]
        centres = (
            int((index + 0.5) * side / _PROBES_PER_AXIS) for index in range(_PROBES_PER_AXIS)
        )
        return [slice(centre - _PROBE_SIDE // 2, centre + _PROBE_SIDE // 2) for centre in centres]

    return list(product(get_spans(shape[0]), get_spans(shape[1])))
