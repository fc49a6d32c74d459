"""Apply a predictor to one tile, with the context that makes it agree with its neighbours."""

from collections.abc import Sequence
from typing import Protocol

from .._core.arrays import Array
from .._core.preprocessing import MaskedImage
from .._core.threads import run_kernels_serially
from .._core.windows import Window, get_relative_window
from .sources import ImageSource

DEFAULT_TILE_SIZE = 1024
_MIN_TILE_TO_HALO_RATIO = 4  # at most 2.25 times the tile's own pixels are read and processed


class Predictor(Protocol):
    """A picklable function from a tile to its maps, calibrated for one image."""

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


def round_up(value: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `value`."""
    return -(-value // multiple) * multiple


def choose_tile_size(predictor: Predictor) -> int:
    """Return the default side of a tile, which grows with the predictor's halo."""
    return max(DEFAULT_TILE_SIZE, _MIN_TILE_TO_HALO_RATIO * predictor.halo)


def predict_tile(
    predictor: Predictor, tile: MaskedImage, outputs: Sequence[str]
) -> dict[str, Array]:
    """Call `predictor` on one thread: the tiles already occupy every core."""
    with run_kernels_serially():
        return predictor(tile, outputs)


def predict_window(
    source: ImageSource, predictor: Predictor, window: Window, outputs: Sequence[str]
) -> tuple[dict[str, Array], MaskedImage]:
    """Read `window` with its halo, and return the maps and the image of `window` alone."""
    step, halo = predictor.alignment, predictor.halo
    rows, columns = (
        slice(
            max(0, (span.start - halo) // step * step), min(round_up(span.stop + halo, step), side)
        )
        for span, side in zip(window, source.shape, strict=True)
    )
    tile, core = source.read((rows, columns)), get_relative_window(window, (rows, columns))
    maps = predict_tile(predictor, tile, outputs)
    return {name: array[core] for name, array in maps.items()}, tile.crop(core)
