"""Apply a predictor to an image as a lazy Dask array."""

from functools import partial
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from .._core.arrays import Array
from .._core.threads import run_kernels_serially
from .sources import ArraySource, ImageSource
from .tiles import Predictor, choose_tile_size, predict_window, round_up


def predict_lazily(
    source: ImageSource, predictor: Predictor, output: str = "labels", tile_size: int | None = None
) -> da.Array:
    """Return one of the predictor's maps as a Dask array, with a task for each tile.

    `output` is "labels" (H, W) int32, "probabilities" (H, W, K) or "anomaly" (H, W), float32.
    """
    tile_size = round_up(tile_size or choose_tile_size(predictor), predictor.alignment)
    class_chunks = ((len(predictor.classes_),),) if output == "probabilities" else ()
    dtype = np.int32 if output == "labels" else np.float32
    options: dict[str, Any] = {
        "name": f"qtexture-{output}-{uuid4().hex}",  # so that Dask does not hash the inputs
        "dtype": dtype,
        "meta": np.empty((0,) * (2 + len(class_chunks)), dtype),
    }
    if not (isinstance(source, ArraySource) and source.is_dask):
        # Each task reads its own window, so no chunk stays in memory for a neighbouring task.
        chunks = da.core.normalize_chunks(tile_size, source.shape) + class_chunks
        task = partial(_predict_chunk_window, source, predictor, output)
        return da.map_blocks(task, chunks=chunks, **options)

    halo = round_up(predictor.halo, predictor.alignment)
    chunks = tuple(_split_axis(side, max(halo, tile_size), halo) for side in source.shape)
    depth = {axis: halo if len(sizes) > 1 else 0 for axis, sizes in enumerate(chunks)}
    values, axis = da.asarray(source.array), source.channel_axis
    arrays = [values[..., None] if axis is None else da.moveaxis(values, axis, 2)]
    if source.mask is not None:
        arrays.append(da.asarray(source.mask)[..., None])
    arrays = [da.overlap.overlap(array.rechunk((*chunks, -1)), depth, "none") for array in arrays]
    converter = ArraySource(None, 2, has_alpha=source.has_alpha)
    result = da.map_blocks(
        partial(_predict_chunk, converter, predictor, output),
        *arrays,
        chunks=arrays[0].chunks[:2] + class_chunks,
        drop_axis=[] if class_chunks else 2,
        **options,
    )
    return da.overlap.trim_internal(result, depth, "none")


def _split_axis(side: int, tile_size: int, halo: int) -> tuple[int, ...]:
    """Return chunk sizes. A remainder shorter than `halo` is merged into the preceding chunk."""
    count = max(0, (side - max(halo, 1)) // tile_size)
    return (tile_size,) * count + (side - count * tile_size,)


def _predict_chunk(
    converter: ArraySource,
    predictor: Predictor,
    output: str,
    values: Array,
    mask: Array | None = None,
) -> Array:
    tile = converter.convert(values, None if mask is None else mask[..., 0])
    with run_kernels_serially():  # Dask runs a task on each core
        return predictor(tile, (output,))[output]


def _predict_chunk_window(
    source: ImageSource, predictor: Predictor, output: str, block_info: Any = None
) -> Array:
    rows, columns = (slice(*span) for span in block_info[None]["array-location"][:2])
    with run_kernels_serially():
        return predict_window(source, predictor, (rows, columns), (output,))[0][output]
