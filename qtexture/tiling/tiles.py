"""The tile loop: apply a predictor to an image of any size, with a few tiles in memory."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.threads import get_thread_count, run_kernels_serially
from .._core.windows import Window, get_full_window, get_relative_window, iterate_windows
from .sources import ImageSource

CHUNK_SIZE = 512  # the side of an output file's chunks, of which a tile holds a whole number
DEFAULT_TILE_SIZE = 1024
PENDING_TASKS_PER_THREAD = 3  # enough that one slow task leaves no thread idle
_MAX_PREFERRED_TILE_SIZE = 2048
_MAX_UNTILED_HALOS = 10  # an image of up to this many halos squared is one tile
_MAX_TILE_PROBABILITIES = 2**26  # pixels times classes
_MAX_CHUNK_ASPECT_RATIO = 4

type TaskMapper = Callable[[Callable[[Any], Any], Iterable[Any]], Generator[Any]]


class Predictor(Protocol):
    """A picklable function from a tile to its maps."""

    @property
    def halo(self) -> int:
        """The context that a tile needs on each side, in pixels; a multiple of `alignment`."""

    @property
    def alignment(self) -> int:
        """A tile with its halo must start at a multiple of this number of pixels."""

    @property
    def classes_(self) -> Array:
        """The (K,) class numbers, ascending."""

    def __call__(self, tile: MaskedImage, outputs: Sequence[str] = ...) -> dict[str, Array]:
        """Return `outputs`: "labels" (H, W), "probabilities" (H, W, K) or "anomaly" (H, W)."""


class Tile(NamedTuple):
    """The maps and the pixels of one window of an image, without its halo."""

    window: Window
    maps: dict[str, Array]
    image: MaskedImage


def predict_source(
    source: ImageSource, predictor: Predictor, outputs: Sequence[str] = ("labels",)
) -> dict[str, Array]:
    """Return the maps `outputs` of the whole of `source`, in memory."""
    windows = plan_tiles(source, predictor, outputs)
    maps: dict[str, Array] = {}
    for tile in predict_tiles(source, predictor, outputs, windows):
        if len(windows) == 1:
            return tile.maps
        for name, values in tile.maps.items():
            if name not in maps:
                maps[name] = np.empty(source.shape + values.shape[2:], values.dtype)
            maps[name][tile.window] = values
    return maps


def plan_tiles(
    source: ImageSource,
    predictor: Predictor,
    outputs: Sequence[str] = ("labels",),
    tile_size: int | None = None,
) -> list[Window]:
    """Return the windows of the tiles, in row-major order. A small image is one tile."""
    if tile_size is None:
        tile_size = choose_tile_size(predictor)
        untiled_size = _MAX_UNTILED_HALOS * max(predictor.halo, DEFAULT_TILE_SIZE // 8)
        if "probabilities" in outputs:
            max_size = math.isqrt(_MAX_TILE_PROBABILITIES // len(predictor.classes_))
            tile_size, untiled_size = min(tile_size, max_size), min(untiled_size, max_size)
        if math.prod(source.shape) <= untiled_size**2:
            return [get_full_window(source.shape)]
    return list(iterate_windows(source.shape, _choose_tile_shape(source, tile_size)))


def predict_tiles(
    source: ImageSource,
    predictor: Predictor,
    outputs: Sequence[str],
    windows: Sequence[Window],
    process: Callable[[Tile], Any] | None = None,
    map_tasks: TaskMapper | None = None,
) -> Generator[Any]:
    """Yield the `Tile` of each of `windows` in order, or `process(tile)`, which a worker computes.

    `map_tasks` is `map_in_order`, the default, or a cluster's method of that name. A single tile
    runs on the calling thread, whose kernels then use every core.
    """
    task = partial(_predict_and_process, source, predictor, outputs, process)
    if len(windows) == 1:
        yield task(windows[0])
    else:
        yield from (map_tasks or map_in_order)(task, windows)


def _predict_and_process(
    source: ImageSource,
    predictor: Predictor,
    outputs: Sequence[str],
    process: Callable[[Tile], Any] | None,
    window: Window,
) -> Any:
    tile = Tile(window, *predict_window(source, predictor, window, outputs))
    return tile if process is None else process(tile)


def predict_window(
    source: ImageSource, predictor: Predictor, window: Window, outputs: Sequence[str]
) -> tuple[dict[str, Array], MaskedImage]:
    """Read `window` with its halo, and return the maps and the image of `window` alone."""

    def add_halo(span: slice, side: int) -> slice:
        start = (span.start - predictor.halo) // predictor.alignment * predictor.alignment
        stop = round_up(span.stop + predictor.halo, predictor.alignment)
        return slice(max(start, 0), min(stop, side))

    padded = add_halo(window[0], source.shape[0]), add_halo(window[1], source.shape[1])
    image, core = source.read(padded), get_relative_window(window, padded)
    maps = predictor(image, outputs)
    return {name: values[core] for name, values in maps.items()}, image.crop(core)


def map_in_order[T](
    function: Callable[[Any], T], arguments: Iterable[Any], thread_count: int | None = None
) -> Generator[T]:
    """Yield `function(argument)` in order, computed on threads that run a few calls ahead."""

    def call_serially(argument: Any) -> T:
        with run_kernels_serially():  # the calls already occupy every core
            return function(argument)

    thread_count = thread_count or get_thread_count()
    executor = ThreadPoolExecutor(thread_count)
    try:
        buffer_size = PENDING_TASKS_PER_THREAD * thread_count
        yield from executor.map(call_serially, arguments, buffersize=buffer_size)
    finally:
        executor.shutdown(cancel_futures=True)


def choose_tile_size(predictor: Predictor) -> int:
    """Return the default side of a tile: 8 halos if memory allows, and at least 4."""
    preferred_size = min(8 * predictor.halo, _MAX_PREFERRED_TILE_SIZE)
    return max(DEFAULT_TILE_SIZE, preferred_size, 4 * predictor.halo)


def _choose_tile_shape(source: ImageSource, tile_size: int) -> tuple[int, int]:
    """A compressed strip is decoded at the file's full width, so its tiles are low and wide."""
    side = round_up(tile_size, CHUNK_SIZE)
    chunk_height, chunk_width = source.chunks
    if max(source.chunks) <= _MAX_CHUNK_ASPECT_RATIO * max(side, min(source.chunks)):
        return side, side
    short_side = round_up(side // 2, CHUNK_SIZE)
    long_side = round_up(side**2 // short_side, CHUNK_SIZE)
    return (short_side, long_side) if chunk_width > chunk_height else (long_side, short_side)


def round_up(value: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `value`."""
    return math.ceil(value / multiple) * multiple
