"""Measure each class of a label map: its area, connected components and mean intensities."""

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
from ._core.legend import complete_class_names
from ._core.preprocessing import MaskedImage, get_full_scale, validate_labeled_image
from ._core.validation import ClassNames, ParameterError
from ._core.windows import Window, get_full_window
from .io.atomic import PathLike
from .io.metadata import SpatialMetadata
from .io.reading import read_metadata
from .io.units import METRES_PER_UNIT, PixelSize

_RGB_COLUMNS = ("mean_red", "mean_green", "mean_blue")
_EDGES = np.s_[0], np.s_[:, 0], np.s_[-1], np.s_[:, -1]


def summarize(
    labels: ArrayLike,
    image: Any = None,
    pixel_size: float | tuple[float, float] | None = None,
    class_names: ClassNames | None = None,
    *,
    like: PathLike | SpatialMetadata | None = None,
    ignore_classes: Iterable[int | str] = (),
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
        The side, or the height and width, of a pixel in metres. Adds `area_m2`.
    class_names : mapping of int to str, or sequence of str in class order, optional
        Adds `name`. A named class has a row even if its area is 0.
    like : str or path-like, optional
        The image file, whose calibration or georeferencing stands in for `pixel_size`.
    ignore_classes : iterable of int or str, optional
        Numbers or names of classes that are left out of `share`, as are those whose name ends
        in `*`, such as QuPath's `Ignore*`. Their own `share` is NaN.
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
    labels = validation.validate_labels(labels)
    metadata = resolve_metadata(like, pixel_size)
    if image is not None:
        image = validate_labeled_image(image, labels, channel_axis, alpha)
    window, accumulator = get_full_window(labels.shape), TableAccumulator()
    statistics = compute_tile_statistics(labels, image, window, metadata)
    accumulator.add(window, statistics)
    names = validation.resolve_class_names(class_names, statistics.sums.index)
    return accumulator.create_table(names, ignore_classes=ignore_classes)


def resolve_metadata(like: PathLike | SpatialMetadata | None, pixel_size: Any) -> SpatialMetadata:
    """Return the metadata of `like`, with `pixel_size`: a side or (height, width) in metres."""
    metadata = read_metadata(like)
    if pixel_size is None:
        return metadata
    height, width = validation.check_pixel_size(pixel_size)
    return metadata.calibrate(PixelSize(width, height, "m"))


def find_ignored_classes(
    ignore_classes: Iterable[int | str], class_names: Mapping[int, str]
) -> set[int]:
    """Return the numbers of `ignore_classes`, and of the classes whose name ends in `*`."""
    ignored = {number for number, name in class_names.items() if name.endswith("*")}
    for each in [ignore_classes] if isinstance(ignore_classes, str) else ignore_classes:
        key = str(each).casefold()
        numbers = [number for number, name in class_names.items() if name.casefold() == key]
        if not numbers and not key.isdecimal():
            known_names = ", ".join(class_names.values()) or "no class has a name"
            raise ParameterError(
                "ignore_classes", f"must be a class's number or name ({known_names}), not {each!r}"
            )
        ignored.update(numbers or [int(key)])
    return ignored


def add_page_columns(table: pd.DataFrame, metadata: SpatialMetadata, page: int) -> pd.DataFrame:
    """Return a table of classes or objects with the `page` of a stack, and in the image's unit."""
    table = table.copy()
    if any(axis.size > 1 for axis in metadata.stack_axes):
        table.insert(0, "page", page)
    if (unit := metadata.length_unit) is None:
        return table
    metres = METRES_PER_UNIT[unit]
    columns = {"physical_area": table["area_m2"] / metres**2, "area_unit": f"{unit}²"}
    if "equivalent_diameter_m" in table:
        columns["physical_diameter"] = table["equivalent_diameter_m"] / metres
        columns["length_unit"] = unit
    start = table.columns.get_loc("area_m2") + 1
    for position, (name, values) in enumerate(columns.items(), start):
        table.insert(position, name, values)
    return table


class TileStatistics(NamedTuple):
    """The additive statistics of one tile."""

    sums: pd.DataFrame  # indexed by label, or by component from 1
    edges: list[Array]  # see `get_edges`


def compute_tile_statistics(
    labels: Array, image: MaskedImage | None, window: Window, metadata: SpatialMetadata
) -> TileStatistics:
    """Sum the areas and intensities of each label in the tile at `window`."""
    components = label_components(labels, connectivity=1)
    sums = pd.DataFrame(sum_components(components, labels, image, window, metadata))
    sums.insert(2, "pieces", 1)
    label_sums = sums[1:].groupby("label").sum()  # component 0 is the invalid pixels
    return TileStatistics(label_sums, get_edges(labels, components))


def get_edges(labels: Array, components: Array) -> list[Array]:
    """Return the (N, 2) labels and components along the top, left, bottom and right edges."""
    return [np.stack([labels[edge], components[edge]], axis=1, dtype=np.int64) for edge in _EDGES]


def sum_components(
    components: Array,
    labels: Array,
    image: MaskedImage | None,
    window: Window,
    metadata: SpatialMetadata,
) -> dict[str, Array]:
    """Return the label, the areas and the intensity sums of each component from 0."""

    def sum_pixels(weights: Array) -> Array:
        return np.bincount(components.ravel(), weights.ravel())

    columns = {"label": np.zeros(components.max() + 1, np.int64)}
    columns["label"][components] = labels
    columns["area"] = np.bincount(components.ravel())
    if (pixel_areas := metadata.compute_area_map(window)) is not None:
        columns["area_m2"] = sum_pixels(pixel_areas)
    if image is None:
        return columns
    values, valid_mask = image
    if valid_mask is not None:
        values = np.where(valid_mask[..., None], values, 0)
    columns["valid_area"] = columns["area"] if valid_mask is None else sum_pixels(valid_mask)
    full_scale, band_count = get_full_scale(values.dtype), image.channel_count
    sums = [sum_pixels(values[..., band]) / full_scale for band in range(band_count)]
    if band_count == 1:
        return columns | dict.fromkeys(_RGB_COLUMNS, sums[0])
    if band_count == 3:
        return columns | dict(zip(_RGB_COLUMNS, sums, strict=True))
    return columns | {f"mean_band_{band}": each for band, each in enumerate(sums, 1)}


def compute_band_means(sums: pd.DataFrame) -> pd.DataFrame:
    """Divide the intensity sums of `sum_components` by the valid area."""
    intensity_sums = sums.filter(like="mean_")
    return intensity_sums.div(sums.get("valid_area", 1), axis=0)


class SeamGraph:
    """Links the components of tiles, added in row-major order, that continue across a seam.

    Components are numbered from 1 through all tiles.
    """

    def __init__(self) -> None:
        self._component_count = 0
        # The bottom (0) and right (1) edges, by that axis and the origin of the next tile.
        self._open_edges: dict[tuple[int, int, int], Array] = {}
        self._links = [np.empty((0, 3), np.int64)]  # label, component, component

    def add(self, window: Window, edges: list[Array], component_count: int) -> None:
        """Add the tile at `window`, which has `component_count` components."""
        rows, columns = window
        top, left, bottom, right = (edge + (0, self._component_count) for edge in edges)
        for axis, edge in enumerate((top, left)):
            adjacent = self._open_edges.pop((axis, rows.start, columns.start), None)
            if adjacent is not None:
                is_linked = (edge[:, 0] == adjacent[:, 0]) & (edge[:, 0] > 0)
                links = np.column_stack([edge, adjacent[:, 1]])[is_linked]
                self._links.append(np.unique(links, axis=0))
        self._open_edges[0, rows.stop, columns.start] = bottom
        self._open_edges[1, rows.start, columns.stop] = right
        self._component_count += component_count

    def find_merges(self) -> tuple[Array, Array, Array]:
        """Return each component that joins an earlier one, its group's first, and its label."""
        links = np.concatenate(self._links)
        components, pairs = np.unique(links[:, 1:], return_inverse=True)
        labels = np.empty_like(components)
        labels[pairs] = links[:, :1]
        graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(components),) * 2)
        groups = connected_components(graph, directed=False)[1]
        first_indices = np.unique(groups, return_index=True)[1]  # of each group's least component
        roots = components[first_indices[groups]]
        is_merged = components != roots
        return components[is_merged], roots[is_merged], labels[is_merged]


class TableAccumulator:
    """Adds up tiles in row-major order. A component that crosses a seam counts once."""

    def __init__(self) -> None:
        self._sums, self._seams = pd.DataFrame(), SeamGraph()

    def add(self, window: Window, tile: TileStatistics) -> None:
        """Add the tile at `window`."""
        self._seams.add(window, tile.edges, int(tile.sums["pieces"].sum()))
        self._sums = tile.sums if self._sums.empty else tile.sums.add(self._sums, fill_value=0)

    def create_table(
        self,
        class_names: Mapping[int, str],
        classes: Iterable[int] = (),
        ignore_classes: Iterable[int | str] = (),
    ) -> pd.DataFrame:
        """Return `summarize`'s table. Named classes and `classes` have a row even if absent."""
        labels = sorted({*self._sums.index, *class_names, *classes})
        sums = self._sums.reindex(pd.Index(labels, np.int64, name="label"), fill_value=0)
        table = sums.filter(["area", "pieces", "area_m2"]).astype({"area": "i8", "pieces": "i8"})
        merged_labels = pd.Series(self._seams.find_merges()[2])
        table["pieces"] -= merged_labels.value_counts().reindex(labels, fill_value=0)
        ignored = find_ignored_classes(ignore_classes, class_names)
        included_areas = table["area"].where(~table.index.isin(ignored))
        table.insert(1, "share", included_areas / max(1, included_areas.sum()))
        if class_names:
            table.insert(0, "name", list(complete_class_names(class_names, labels).values()))
        # The copy consolidates the columns, of which there may be hundreds.
        return pd.concat([table, compute_band_means(sums)], axis=1).copy().reset_index()
