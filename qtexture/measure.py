"""Measure each class of a label map: its area, connected components and mean intensities."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import label as label_components

from ._core import validation
from ._core.arrays import Array
from ._core.preprocessing import MaskedImage, get_full_scale, validate_labeled_image
from ._core.validation import ClassNames, ParameterError
from ._core.windows import Window, get_full_window
from .io.metadata import SpatialMetadata
from .io.reading import read_metadata
from .io.units import PixelSize

_RGB_COLUMNS = ("mean_red", "mean_green", "mean_blue")


def summarize(
    labels: ArrayLike,
    image: Any = None,
    pixel_size: float | tuple[float, float] | None = None,
    class_names: ClassNames | None = None,
    *,
    like: str | os.PathLike[str] | None = None,
    channel_axis: int = -1,
    alpha: bool | None = None,
) -> pd.DataFrame:
    """Measure each class of a label map. Label 0, for invalid pixels, has no row.

    Parameters
    ----------
    labels : (H, W) array of non-negative integers
    image : (H, W) or (H, W, C) array, optional
        Adds each class's mean intensities.
    pixel_size : float or pair of floats, optional
        The side, or the two sides, of a pixel in metres. Adds `area_m2`.
    class_names : mapping of int to str, or sequence of str in class order, optional
        Adds `name`. A named class has a row even if its area is 0.
    like : str or path-like, optional
        The image file, whose calibration or georeferencing stands in for `pixel_size`.
    channel_axis, alpha
        As in `segment`.

    Returns
    -------
    pandas.DataFrame
        `label`; `area` in pixels; `share` of the labelled area; `pieces`, the number of
        4-connected components; and `mean_red`, `mean_green` and `mean_blue`, or for other band
        counts `mean_band_1` and so on. Integer intensities are divided by their type's maximum.

    Examples
    --------
    >>> import qtexture as qt
    >>> qt.summarize([[1, 1], [2, 0]], pixel_size=0.5, class_names=["crop", "road", "water"])
       label   name  area     share  pieces  area_m2
    0      1   crop     2  0.666667       1     0.50
    1      2   road     1  0.333333       1     0.25
    2      3  water     0  0.000000       0     0.00
    """
    labels, metadata = validation.validate_labels(labels), read_metadata(like)
    if pixel_size is not None:
        if np.shape(pixel_size) not in ((), (2,)):
            raise ParameterError("pixel_size", f"must be one or two numbers, not {pixel_size!r}")
        width, height = (
            validation.check_positive("pixel_size", side) for side in np.resize(pixel_size, 2)
        )
        metadata = metadata.calibrate(PixelSize(width, height, "m"))
    if image is not None:
        image = validate_labeled_image(image, labels, channel_axis, alpha)
    window, accumulator = get_full_window(labels.shape), TableAccumulator()
    statistics = compute_tile_statistics(labels, image, window, metadata)
    accumulator.add(window, statistics)
    return accumulator.create_table(
        validation.resolve_class_names(class_names, statistics.sums.index)
    )


class TileStatistics(NamedTuple):
    """The additive statistics of one tile."""

    sums: pd.DataFrame  # indexed by label
    edges: list[Array]  # (label, component) along the top, left, bottom and right edges


def compute_tile_statistics(
    labels: Array, image: MaskedImage | None, window: Window, metadata: SpatialMetadata
) -> TileStatistics:
    """Sum the areas and intensities of each label in the tile at `window`."""
    components = label_components(labels, connectivity=1)
    component_labels = np.zeros(components.max() + 1, np.int64)
    component_labels[components] = labels

    def sum_by_component(weights: Array) -> Array:
        return np.bincount(components.ravel(), np.broadcast_to(weights, labels.shape).ravel())

    columns = {"label": component_labels, "area": np.bincount(components.ravel()), "pieces": 1}
    row_areas = metadata.compute_pixel_areas(
        np.r_[window[0]] + 0.5, (window[1].start + window[1].stop) / 2
    )
    if row_areas is not None:
        columns["area_m2"] = sum_by_component(row_areas[:, None])
    if image is not None:
        values, valid_mask = image
        if valid_mask is not None:
            values = np.where(valid_mask[..., None], values, 0)
        columns["valid_area"] = (
            columns["area"] if valid_mask is None else sum_by_component(valid_mask)
        )
        full_scale, count = get_full_scale(values.dtype), image.channel_count
        sums = [sum_by_component(values[..., band]) / full_scale for band in range(count)]
        if count in (1, 3):
            columns |= dict(zip(_RGB_COLUMNS, sums * (3 // count), strict=True))
        else:
            columns |= {f"mean_band_{band}": each for band, each in enumerate(sums, 1)}
    sides = np.s_[0], np.s_[:, 0], np.s_[-1], np.s_[:, -1]
    return TileStatistics(
        pd.DataFrame(columns)[1:].groupby("label").sum(),
        [np.stack([labels[side].astype(np.int64), components[side]], axis=1) for side in sides],
    )


class TableAccumulator:
    """Adds up tiles in row-major order. A component that crosses a seam counts once."""

    def __init__(self) -> None:
        self._sums = pd.DataFrame()
        self._component_count = 0
        self._open_edges: dict[
            tuple[int, int, int], Array
        ] = {}  # by axis and the next tile's origin
        self._links = [np.empty((0, 3), np.int64)]  # label, component, component

    def add(self, window: Window, tile: TileStatistics) -> None:
        """Add the tile at `window`."""
        rows, columns = window
        top, left, bottom, right = (edge + (0, self._component_count) for edge in tile.edges)
        for axis, edge in enumerate((top, left)):
            adjacent = self._open_edges.pop((axis, rows.start, columns.start), None)
            if adjacent is not None:
                is_linked = (edge[:, 0] == adjacent[:, 0]) & (edge[:, 0] > 0)
                links = np.column_stack([edge, adjacent[:, 1]])[is_linked]
                self._links.append(np.unique(links, axis=0))
        self._open_edges[0, rows.stop, columns.start] = bottom
        self._open_edges[1, rows.start, columns.stop] = right
        self._component_count += int(tile.sums["pieces"].sum())
        self._sums = tile.sums if self._sums.empty else tile.sums.add(self._sums, fill_value=0)

    def create_table(
        self, class_names: Mapping[int, str], classes: Iterable[int] = ()
    ) -> pd.DataFrame:
        """Return `summarize`'s table. Named classes and `classes` have a row even if absent."""
        index = pd.Index(
            sorted({*self._sums.index, *class_names, *classes}), np.int64, name="label"
        )
        table = self._sums.reindex(index, fill_value=0).astype({"area": "i8", "pieces": "i8"})
        links = np.concatenate(self._links)
        for label in np.unique(links[:, 0]):
            nodes, pairs = np.unique(links[links[:, 0] == label, 1:], return_inverse=True)
            graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(nodes),) * 2)
            table.loc[label, "pieces"] -= len(nodes) - connected_components(graph)[0]
        if "valid_area" in table:
            valid_area, means = table.pop("valid_area"), table.filter(like="mean_")
            table = pd.concat([table.drop(columns=means), means.div(valid_area, axis=0)], axis=1)
            table = table.copy()  # consolidates the columns, of which there may be hundreds
        table.insert(1, "share", table["area"] / max(1, table["area"].sum()))
        if class_names:
            table.insert(0, "name", [class_names.get(k, f"class {k}") for k in index])
        return table.reset_index()
