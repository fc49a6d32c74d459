"""The openly licensed photographs that are installed with scikit-image, and users' own."""

from functools import cache
from pathlib import Path

import numpy as np
from skimage import data
from skimage.color import gray2rgb

import qtexture as qt
from qtexture._core.arrays import Array
from qtexture.stages.resizing import get_reduced_shape, resize

PHOTOGRAPHS = {  # name: credit
    "astronaut": "NASA, public domain",
    "chelsea": "Stefan van der Walt, CC0",
    "coffee": "Rachel Michetti, CC0",
    "rocket": "SpaceX, public domain",
    "immunohistochemistry": "CMMI, no known copyright restrictions",
}
MATERIALS = {"brick": "CC0Textures, CC0", "grass": "linolafett, CC0", "gravel": "CC0Textures, CC0"}
CREDITS = PHOTOGRAPHS | MATERIALS


@cache
def load_photograph(source: str | Path, pixel_count: int = 192**2) -> Array:
    """Return float32 RGB from 0 to 1, reduced to about `pixel_count` pixels.

    `source` is a key of `CREDITS`, or the Path of a grey or RGB file.
    """
    if isinstance(source, Path):
        image = qt.read_image(source)
        if image.shape[-1] != 3:
            raise ValueError(f"{source} has {image.shape[-1]} channels; expected grey or RGB")
        image /= max(np.nanmax(image), 1)  # a float file may have any range
    else:
        pixels = getattr(data, source)()
        image = (gray2rgb(pixels) if pixels.ndim == 2 else pixels) / np.float32(255)
    return resize(image, get_reduced_shape(image.shape, pixel_count, 1))
