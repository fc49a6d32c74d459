"""Labels that a model must give: those of marker pixels, recognized by their neighbourhoods.

The model stores a 64-bit digest of the pixels around each. So markers keep their classes in whole
and in tiled prediction, and a label still depends only on the model and the pixels near it.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..._core.arrays import Array, as_contiguous
from ..._core.jit import nonallocating, serial
from ..._core.preprocessing import MaskedImage, get_full_scale
from ..._core.threads import run_by_size
from ..._core.windows import pad_window
from ...tiling.sources import ImageSource

RADIUS = 16  # input pixels; no predictor's halo is narrower
MAX_COUNT = 2**22  # of the overrides in one model
_TILE_SIZE = 1024
# Odd multipliers of the polynomial hashes, modulo 2^64. They are part of the model format.
_BAND_BASE, _COLUMN_BASE, _ROW_BASE = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93


class LabelOverrides(NamedTuple):
    """A pixel whose neighbourhood has `digests[i]` gets the class `numbers[i]`."""

    digests: Array  # (N,) uint64, ascending
    numbers: Array  # (N,) int32
    radius: int = RADIUS

    def apply(
        self,
        tile: MaskedImage,
        maps: dict[str, Array],
        classes: Array,
        digests: Array | None = None,
    ) -> None:
        """Overwrite the "labels" and "probabilities" in `maps`, whose classes are `classes`.

        `digests` is `compute_digests` of `tile`, if known.
        """
        if len(self.digests) == 0 or maps.keys().isdisjoint(["labels", "probabilities"]):
            return
        digests = compute_digests(tile, self.radius) if digests is None else digests
        sites, entries = _find_matches(digests.reshape(-1), self.digests)
        rows, columns = np.divmod(sites, tile.shape[1])
        if "labels" in maps:
            maps["labels"][rows, columns] = self.numbers[entries]
        if "probabilities" in maps:
            maps["probabilities"][rows, columns] = self.numbers[entries, None] == classes


NO_OVERRIDES = LabelOverrides(np.empty(0, np.uint64), np.empty(0, np.int32))


@serial
def _hash_neighbourhoods(
    start: int, stop: int, bits: Array, radius: int, bases: Array, powers: Array, out: Array
) -> None:
    """Roll a hash along each row, and then down each column. Pixels outside the image are 0.

    `bases` are those of the bands, columns and rows, and `powers` their (2 `radius` + 1)th powers.
    """
    height, width, band_count = bits.shape
    side = 2 * radius + 1
    pixels = np.zeros(width + 2 * side, np.uint64)
    row_hashes = np.zeros((side, width), np.uint64)  # a ring buffer
    entering, totals = np.zeros(width + radius, np.uint64), np.zeros(width, np.uint64)
    band_base, column_base, row_base = bases
    _, column_power, row_power = powers
    for y in range(max(start - radius, 0), stop + radius):
        if y < height:
            row = bits[y]
            for x in range(width):
                value = np.uint64(1)
                for band in range(max(band_count, 3)):  # grey hashes like its RGB copy
                    value = (value + row[x, np.uint64(min(band, band_count - 1))]) * band_base
                pixels[np.uint64(side + x)] = value ^ (value >> np.uint64(32))
            total = np.uint64(0)
            for x in range(width + radius):
                total = total * column_base + (
                    pixels[np.uint64(side + x)] - pixels[x] * column_power
                )
                entering[x] = total
        else:
            entering[:] = 0
        leaving, centred = row_hashes[y % side], entering[radius:]
        for x in range(width):
            totals[x] = totals[x] * row_base - leaving[x] * row_power + centred[x]
            leaving[x] = centred[x]
        if y - radius >= start:
            for x in range(width):
                out[y - radius, x] = totals[x]


def compute_digests(image: MaskedImage, radius: int = RADIUS) -> Array:
    """Return (H, W) uint64: a hash of the valid values within `radius` of each pixel."""
    values, full_scale = image.values, get_full_scale(image.values.dtype)
    if values.dtype != np.float32 or image.valid_mask is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.divide(values, full_scale, dtype=np.float32)
    if image.valid_mask is not None:
        values[~image.valid_mask] = np.nan
    bases = _BAND_BASE, _COLUMN_BASE, _ROW_BASE
    powers = [pow(base, 2 * radius + 1, 2**64) for base in bases]
    out = np.empty(image.shape, np.uint64)
    bits = as_contiguous(values).view(np.uint32)
    arguments = bits, radius, np.array(bases, np.uint64), np.array(powers, np.uint64)
    # Each thread also hashes `radius` rows on both sides of its range, so halve the work size that
    # decides whether to use threads.
    run_by_size(_hash_neighbourhoods, len(out), out.size // 2, *arguments, out)
    return out


@nonallocating
def _look_up_prefixes(digests: Array, shift: Any, is_listed: Array, out: Array) -> None:
    for site in range(len(digests)):
        out[site] = is_listed[digests[site] >> shift]


def _find_matches(digests: Array, table: Array) -> tuple[Array, Array]:
    """Return the indices of the `digests` that are in the sorted `table`, and their entries."""
    # The leading bits of a digest reject most pixels without a search.
    bit_count = min(len(table).bit_length() + 7, 24)
    shift, is_listed = np.uint64(64 - bit_count), np.zeros(2**bit_count, bool)
    is_listed[table >> shift] = True
    is_candidate = np.empty(len(digests), bool)
    _look_up_prefixes(digests, shift, is_listed, is_candidate)
    sites = np.flatnonzero(is_candidate)
    entries = table[:-1].searchsorted(digests[sites])  # at most the last index of `table`
    is_match = table[entries] == digests[sites]
    return sites[is_match], entries[is_match]


def read_digests(source: ImageSource, points: Array) -> Array:
    """Return the digest at each of the (N, 2 or more) rows and columns in `points`."""
    digests = np.empty(len(points), np.uint64)
    tile_indices = points[:, 0] // _TILE_SIZE * source.shape[1] + points[:, 1] // _TILE_SIZE
    order = np.argsort(tile_indices, stable=True)
    starts = np.flatnonzero(np.diff(tile_indices[order], prepend=-1))
    for members in np.split(order, starts)[1:]:  # the part before the first start is empty
        rows, columns = points[members, 0], points[members, 1]
        box = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
        window = pad_window(box, RADIUS, source.shape)
        tile_digests = compute_digests(source.read(window))
        digests[members] = tile_digests[rows - window[0].start, columns - window[1].start]
    return digests


def create_overrides(entries: Iterable[tuple[Array, Array]]) -> LabelOverrides:
    """Join pairs of digests and class numbers. A digest with several classes is left out.

    Only the first `MAX_COUNT` digests are used.
    """
    digests, numbers = (np.concatenate(each)[:MAX_COUNT] for each in zip(*entries, strict=True))
    order = np.argsort(digests)
    digests, numbers = digests[order], numbers[order].astype(np.int32)
    starts = np.flatnonzero(np.r_[True, digests[1:] != digests[:-1]])
    is_consistent = np.minimum.reduceat(numbers, starts) == np.maximum.reduceat(numbers, starts)
    return LabelOverrides(digests[starts[is_consistent]], numbers[starts[is_consistent]])
