"""Per-pixel maps as deflate-compressed chunks, which are the tiles of a TIFF file.

Workers compress their own chunks, so the writing process only copies bytes.
"""

import math
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from .._core.arrays import Array
from .._core.windows import Window, get_full_window, get_window_shape, iterate_windows
from ..tiling.tiles import CHUNK_SIZE, round_up

_TIFF_TILE_MULTIPLE = 16


@dataclass(frozen=True)
class MapLayout:
    """The shape and type of a map: `stack_shape` planes of `plane_shape`, (H, W) or (H, W, C)."""

    stack_shape: tuple[int, ...]
    plane_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    compression_level: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stack_shape + self.plane_shape

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        """Like `plane_shape`, with every band."""
        height, width, *bands = self.plane_shape
        sides = (min(CHUNK_SIZE, round_up(side, _TIFF_TILE_MULTIPLE)) for side in (height, width))
        return *sides, *bands

    def iterate_chunks(self, shape: tuple[int, ...]) -> Iterator[Window]:
        """Yield the windows of the chunks of a plane or tile of `shape`, in row-major order."""
        return iterate_windows(shape, (self.chunk_shape[0], self.chunk_shape[1]))

    def compress(self, tile: Array) -> list[bytes]:
        """Return the zero-padded chunks of a plane, or of a tile that starts at a chunk."""
        chunks = []
        for window in self.iterate_chunks(tile.shape):
            chunk = np.zeros(self.chunk_shape, self.dtype)
            chunk[get_full_window(get_window_shape(window))] = tile[window]
            chunks.append(zlib.compress(chunk.data, self.compression_level))
        return chunks


class ChunkSpool:
    """Buffers the chunks of a map in `file`, and yields them by plane in row-major order."""

    def __init__(self, file: IO[bytes], layout: MapLayout) -> None:
        self.layout, self._file, self._added_plane_count = layout, file, 0
        grid_shape = [math.ceil(side / CHUNK_SIZE) for side in layout.plane_shape[:2]]
        # The offset and the length of each chunk in `file`.
        self._extents = np.zeros((math.prod(layout.stack_shape), *grid_shape, 2), np.int64)

    def add_tile(self, plane_index: int, window: Window, chunks: Iterable[bytes]) -> None:
        """Store the result of `layout.compress` for the tile at `window`."""
        extents = self._select_extents(plane_index, window)
        for index, data in zip(np.ndindex(extents.shape[:2]), chunks, strict=True):
            extents[index] = self._file.seek(0, os.SEEK_END), self._file.write(data)
        self._file.flush()

    def add_plane(self, plane: Array) -> None:
        """Store the next plane."""
        window = get_full_window(plane.shape)
        self.add_tile(self._added_plane_count, window, self.layout.compress(plane))
        self._added_plane_count += 1

    def iterate_compressed(self) -> Iterator[bytes]:
        """Yield every chunk as it was stored."""
        yield from map(self._read_bytes, self._extents.reshape(-1, 2))

    def iterate_chunks(self) -> Iterator[tuple[int, Window, Array]]:
        """Yield the plane index, the window and the values of every chunk."""
        for plane_index in range(len(self._extents)):
            for window in self.layout.iterate_chunks(self.layout.plane_shape):
                yield plane_index, window, self.read(plane_index, window)

    def iterate_planes(self) -> Iterator[Array]:
        """Yield every plane."""
        for plane_index in range(len(self._extents)):
            yield self.read(plane_index, get_full_window(self.layout.plane_shape))

    def read(self, plane_index: int, window: Window) -> Array:
        """Return the values in any `window` of a plane. One thread at a time may read."""
        extents = self._select_extents(plane_index, window)
        values = np.vstack([np.hstack(list(map(self._read_chunk, row))) for row in extents])
        top, left = (span.start % CHUNK_SIZE for span in window)
        height, width = get_window_shape(window)
        return values[top : top + height, left : left + width]

    def _select_extents(self, plane_index: int, window: Window) -> Array:
        """Return a view of the extents of the chunks that `window` overlaps."""
        rows, columns = (
            slice(span.start // CHUNK_SIZE, math.ceil(span.stop / CHUNK_SIZE)) for span in window
        )
        return self._extents[plane_index, rows, columns]

    def _read_bytes(self, extent: Array) -> bytes:
        offset, length = extent
        self._file.seek(offset)
        return self._file.read(length)

    def _read_chunk(self, extent: Array) -> Array:
        data = zlib.decompress(self._read_bytes(extent))
        return np.frombuffer(data, self.layout.dtype).reshape(self.layout.chunk_shape)
