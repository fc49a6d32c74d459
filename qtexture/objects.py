"""Measure each object of a label map: its size, shape, position and mean intensities.

Every measure follows from sums over pixels, so the parts of an object in several tiles add up, and
no Python code runs for each object. The definitions are those of `skimage.measure.regionprops`.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from skimage.measure import label as label_components

from ._core import validation
from ._core.arrays import Array
from ._core.legend import complete_class_names
from ._core.preprocessing import MaskedImage, validate_labeled_image
from ._core.validation import ClassNames
from ._core.windows import Window, get_relative_window, iterate_windows, pad_window
from .io.atomic import PathLike
from .io.metadata import SpatialMetadata
from .measure import (
    SeamGraph,
    TileStatistics,
    compute_band_means,
    get_edges,
    resolve_metadata,
    sum_components,
)
from .stages.watershed import split_components
from .tiling.tiles import map_in_order

_TILE_SIZE = 2048  # the same on every route, so that a split does not depend on the options
_SPLIT_HALO = 256  # an object that is split across a seam must be narrower than this
_DIRECTIONS = {"across": (0, 1), "down": (1, 0), "diagonal": (1, 1), "antidiagonal": (1, -1)}
_EXTREMA = {"min_x": "min", "min_y": "min", "max_x": "max", "max_y": "max", "min_index": "min"}


def measure_objects(
    labels: ArrayLike,
    image: Any = None,
    pixel_size: float | tuple[float, float] | None = None,
    class_names: ClassNames | None = None,
    min_area: float = 0,
    split: bool = False,
    *,
    like: PathLike | SpatialMetadata | None = None,
    channel_axis: int = -1,
    alpha: bool | None = None,
) -> pd.DataFrame:
    """Measure each 4-connected component of each class. Label 0 has none.

    Parameters
    ----------
    labels : (H, W) array of non-negative integers
    image : (H, W) or (H, W, C) array, optional
        Adds each object's mean intensities.
    pixel_size : float or pair of floats, optional
        The side, or the height and width, of a pixel in metres. Adds the physical sizes.
    class_names : mapping of int to str, or sequence of str in class order, optional
        By default, class 1 has the `name` "class 1".
    min_area : float, default 0
        Objects of fewer pixels have no row.
    split : bool, default False
        Separate touching objects at their necks, by a watershed of the distance transform.
    like : str or path-like, optional
        The image file, whose calibration or georeferencing stands in for `pixel_size`.
    channel_axis, alpha
        As in `segment`.

    Returns
    -------
    pandas.DataFrame
        In pixels: `object`, from 1 in row-major order; `label` and `name`; `area`;
        `equivalent_diameter`; `major_axis_length` and `minor_axis_length`; `perimeter` (Crofton's);
        `eccentricity`, `orientation` and `circularity`; `centroid_x` and `centroid_y`; the
        inclusive bounds `min_x` to `max_y`; and `touches_border`, of the image or of label 0.
        If calibrated, `area_m2` and each length with the suffix `_m`. If georeferenced, the
        centroid as `map_x` and `map_y`. With `image`, the means, as in `summarize`.

    Examples
    --------
    >>> import numpy as np, qtexture as qt
    >>> labels = np.ones((20, 20), int)
    >>> labels[2:6, 2:6] = labels[10:12, 15:] = 2
    >>> objects = qt.measure_objects(labels, class_names=["matrix", "particle"])
    >>> objects[["object", "name", "area", "centroid_x", "touches_border"]][1:]
       object      name  area  centroid_x  touches_border
    1       2  particle    16         3.5           False
    2       3  particle    10        17.0            True
    """
    array, metadata = validation.validate_labels(labels), resolve_metadata(like, pixel_size)
    min_area = validation.check_positive("min_area", min_area, allow_zero=True)
    if image is not None:
        image = validate_labeled_image(image, array, channel_axis, alpha)
    read_image = None if image is None else image.crop
    sums = sum_objects(array.shape, array.__getitem__, read_image, metadata, split)
    names = validation.resolve_class_names(class_names, sums["label"].unique())
    return create_object_table(sums, array.shape, metadata, names, min_area)


def sum_objects(
    shape: tuple[int, ...],
    read_labels: Callable[[Window], Array],
    read_image: Callable[[Window], MaskedImage] | None,
    metadata: SpatialMetadata,
    split: bool,
    thread_count: int | None = None,
) -> pd.DataFrame:
    """Return the sums of each object of a label map, which is read a tile at a time."""
    halo = _SPLIT_HALO if split else 1

    def read_tile(window: Window) -> tuple[Window, Window, Array]:
        padded = pad_window(window, halo, shape)
        return window, get_relative_window(window, padded), read_labels(padded)

    def sum_tile(tile: tuple[Window, Window, Array]) -> TileStatistics:
        window, core, labels = tile
        components = label_components(labels, connectivity=1)
        if split:
            components = split_components(components)
        image = read_image(window) if read_image else None
        return _sum_tile(components, labels, core, image, window, metadata)

    windows = list(iterate_windows(shape, (_TILE_SIZE, _TILE_SIZE)))
    seams, parts = SeamGraph(), []
    tiles = map_in_order(sum_tile, map(read_tile, windows), thread_count)
    for window, tile in zip(windows, tiles, strict=True):
        seams.add(window, tile.edges, len(tile.sums))
        parts.append(tile.sums)
    sums = pd.concat(parts, ignore_index=True)

    merged, roots, _ = seams.find_merges()
    groups = np.arange(len(sums))
    groups[merged - 1] = roots - 1  # components count from 1, and rows from 0
    aggregations = dict.fromkeys(sums, "sum") | _EXTREMA | {"label": "first"}
    return sums.groupby(groups).agg(aggregations).sort_values("min_index", ignore_index=True)


def _sum_tile(
    padded_components: Array,
    padded_labels: Array,
    core: Window,
    image: MaskedImage | None,
    window: Window,
    metadata: SpatialMetadata,
) -> TileStatistics:
    """Sum the objects in `core` of the padded arrays, which is `window` of the label map."""
    framed = np.pad(padded_components, 1)  # the outside of the image is like label 0

    def shift_core(dy: int, dx: int) -> Array:
        """Return the component at the offset (dy, dx) from each pixel of the core."""
        return framed[1 + dy :, 1 + dx :][core]

    # Number the objects that are in the core from 1, with no gap.
    ids, labels = padded_components[core], padded_labels[core]
    is_present = np.bincount(ids.ravel()) > 0
    is_present[0] = False
    components = np.cumsum(is_present)[ids]
    flat, count = components.ravel(), int(is_present.sum()) + 1
    columns = sum_components(components, labels, image, window, metadata)

    y, x = (grid.ravel() for grid in np.mgrid[window])
    for name, weights in {"x": x, "y": y, "xx": x * x, "xy": x * y, "yy": y * y}.items():
        columns[name] = np.bincount(flat, weights)
    row_major_index = (y << 32) + x  # any multiplier above the width gives this order
    for name, values in {"x": x, "y": y, "index": row_major_index}.items():
        columns[f"min_{name}"] = np.full(count, values.max())
        np.minimum.at(columns[f"min_{name}"], flat, values)
    for name, values in {"x": x, "y": y}.items():
        columns[f"max_{name}"] = np.zeros(count, values.dtype)
        np.maximum.at(columns[f"max_{name}"], flat, values)

    for name, (dy, dx) in _DIRECTIONS.items():
        # The number of times that lines of this direction leave the object.
        columns[name] = np.bincount(components[ids != shift_core(dy, dx)], minlength=count)
    is_at_border = np.zeros(ids.shape, bool)
    for dy, dx in (0, 1), (1, 0), (0, -1), (-1, 0):
        is_at_border |= shift_core(dy, dx) == 0
    columns["border_pixels"] = np.bincount(components[is_at_border], minlength=count)

    top, left, bottom, right = get_edges(labels, components)
    bottom[ids[-1] != shift_core(1, 0)[-1]] = 0  # a split may run along the seam
    right[ids[:, -1] != shift_core(0, 1)[:, -1]] = 0
    return TileStatistics(pd.DataFrame(columns)[1:], [top, left, bottom, right])


def create_object_table(
    sums: pd.DataFrame,
    shape: tuple[int, ...],
    metadata: SpatialMetadata,
    class_names: Mapping[int, str],
    min_area: float,
) -> pd.DataFrame:
    """Return `measure_objects`' table from `sum_objects` of a label map of `shape`."""
    sums = sums[sums["area"] >= min_area].reset_index(drop=True)
    labels, area = sums["label"], sums["area"]
    names = complete_class_names(class_names, labels.unique())
    x, y = sums["x"] / area, sums["y"] / area
    # The covariance of the pixels' coordinates.
    sums["xx"] = sums["xx"] / area - x * x
    sums["yy"] = sums["yy"] / area - y * y
    sums["xy"] = sums["xy"] / area - x * y

    columns = {"object": sums.index + 1, "label": labels, "name": labels.map(names), "area": area}
    columns |= _compute_lengths(sums, 1, 1)
    major, minor = columns["major_axis_length"], columns["minor_axis_length"]
    columns |= {
        "eccentricity": np.sqrt(1 - (minor / major) ** 2).fillna(0),
        "orientation": np.arctan2(2 * sums["xy"], sums["yy"] - sums["xx"]) / 2,
        "circularity": np.minimum(4 * np.pi * area / columns["perimeter"] ** 2, 1),
        "centroid_x": x,
        "centroid_y": y,
        **{name: sums[name] for name in ("min_x", "min_y", "max_x", "max_y")},
        "touches_border": sums["border_pixels"] > 0,
    }
    if "area_m2" in sums:
        # On the ellipsoid, the pixels of each object have their own size.
        side = np.sqrt(sums["area_m2"] / area)
        stretch = math.sqrt(_get_pixel_aspect(metadata, shape))
        lengths = _compute_lengths(sums, stretch, 1 / stretch)
        columns["area_m2"] = sums["area_m2"]
        columns |= {f"{name}_m": length * side for name, length in lengths.items()}
    if metadata.transform is not None:
        columns["map_x"], columns["map_y"] = metadata.transform @ (x + 0.5, y + 0.5)
    return pd.concat([pd.DataFrame(columns), compute_band_means(sums)], axis=1)


def _get_pixel_aspect(metadata: SpatialMetadata, shape: tuple[int, ...]) -> float:
    """Return the height over the width of the central pixel."""
    if metadata.pixel_size:
        return metadata.pixel_size.height / metadata.pixel_size.width
    height, width = metadata.compute_pixel_sides((shape[0], shape[1])) or (1, 1)
    return height / width


def _compute_lengths(sums: pd.DataFrame, height: float, width: float) -> dict[str, pd.Series]:
    """Return the lengths of the objects, for pixels of `height` and `width` and an area of 1."""
    xx, xy, yy = sums["xx"] * width**2, sums["xy"], sums["yy"] * height**2
    mean_variance, deviation = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    # Crofton's formula: the sum over directions of exits, line spacing and share of the angle π.
    angle = math.atan2(height, width)
    perimeter = (
        sums["across"] * height * angle
        + sums["down"] * width * (math.pi / 2 - angle)
        + (sums["diagonal"] + sums["antidiagonal"]) / math.hypot(height, width) * math.pi / 4
    )
    return {
        "equivalent_diameter": np.sqrt(4 * sums["area"] / np.pi),
        "major_axis_length": 4 * np.sqrt((mean_variance + deviation).clip(lower=0)),
        "minor_axis_length": 4 * np.sqrt((mean_variance - deviation).clip(lower=0)),
        "perimeter": perimeter,
    }
