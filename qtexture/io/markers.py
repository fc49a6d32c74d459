"""Read marker files (painted layers, label maps or GeoJSON), and number their classes."""

from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from .._core.arrays import Array
from .._core.palette import Color
from .._core.windows import Window, iterate_windows
from .atomic import PathLike
from .masks import GEOJSON_SUFFIXES, SCAN_WINDOW_SHAPE
from .painted import COLOR_TOLERANCE, PaintedLayer
from .raster import ImageFileError, Raster, check_same_size
from .reading import open_raster

MAX_PIXELS_PER_CLASS = 2**20  # a class with more marker pixels is subsampled at random
_CLASS_PROPERTIES = ("classification", "class", "class_name", "label", "name")


class MarkerClass(NamedTuple):
    """What a marker file or the user states about a class."""

    number: int | None = None
    name: str | None = None
    color: Color | None = None


class MarkerLayer(NamedTuple):
    """The markers of one image. An entry k of `indices` belongs to `classes[k - 1]`."""

    indices: coo_array
    classes: list[MarkerClass]


def read_markers(path: PathLike, image: Raster) -> MarkerLayer:
    """Read the markers of `image` a window at a time, in bounded memory."""
    windows = iterate_windows(image.shape, SCAN_WINDOW_SHAPE)
    if Path(path).suffix.lower() in GEOJSON_SUFFIXES:
        from .annotations import Annotations

        annotations = Annotations(path, image)
        feature_classes = _get_feature_classes(path, annotations.properties)
        classes = [each for each in dict.fromkeys(feature_classes) if each is not None]
        values = np.array([0 if c is None else classes.index(c) + 1 for c in feature_classes])
        tiles = ((window, annotations.rasterize(window, values)) for window in windows)
    else:
        raster = open_raster(path)
        check_same_size(raster.name, raster.shape, image)
        layer = PaintedLayer(raster)
        classes = [
            MarkerClass(number, None, color)
            for number, color in zip(layer.numbers, layer.colors, strict=True)
        ]
        tiles = ((window, layer.read_class_indices(window)) for window in windows)
    indices = _collect_markers(tiles, image.shape)
    if not indices.nnz:
        raise ImageFileError(f"{path} has no markers inside {image.name}")
    return MarkerLayer(indices, classes)


def _get_feature_classes(
    path: PathLike, properties: list[dict[str, Any]]
) -> list[MarkerClass | None]:
    """Return each feature's class, or None for a feature without one."""
    properties = [{key.lower(): value for key, value in each.items()} for each in properties]
    key = next((key for key in _CLASS_PROPERTIES if any(p.get(key) for p in properties)), "")
    if not key:
        raise ImageFileError(
            f"{path} has no classes: classify the annotations in QuPath, or add a field "
            'named "class" in QGIS'
        )

    def get_class(feature: dict[str, Any]) -> MarkerClass | None:
        value, color = feature.get(key), None
        if isinstance(value, dict):  # QuPath's classification
            color = _parse_color(value.get("color"))
            value = value.get("name") or ": ".join(value.get("names", ()))
        if not value:
            return None
        if number := _parse_class_number(value):
            return MarkerClass(number, feature.get("name") if key != "name" else None, color)
        return MarkerClass(_parse_class_number(feature.get("class")), str(value).strip(), color)

    return [get_class(feature) for feature in properties]


def _parse_color(value: Any) -> Color | None:
    is_valid = isinstance(value, list) and len(value) >= 3 and all(v in range(256) for v in value)
    return tuple(map(int, value[:3])) if is_valid else None


def _parse_class_number(value: Any) -> int | None:
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() and 0 < int(text) < 2**31 else None


def _collect_markers(
    tiles: Iterable[tuple[Window, Array | None]], shape: tuple[int, int]
) -> coo_array:
    """Gather the nonzero pixels of `tiles`, at most `MAX_PIXELS_PER_CLASS` of each value."""
    rng = np.random.default_rng(0)
    pixels: dict[int, Array] = {}  # flat indices
    rates: dict[int, float] = {}  # the fraction of a class's pixels that is kept
    for (rows, columns), tile in tiles:
        if tile is None:
            continue
        y, x = np.nonzero(tile)
        values, flat = tile[y, x], (y + rows.start) * shape[1] + x + columns.start
        for value in np.unique(values).tolist():
            added, rate = flat[values == value], rates.get(value, 1.0)
            kept = np.append(pixels.get(value, flat[:0]), added[rng.random(len(added)) < rate])
            while len(kept) > MAX_PIXELS_PER_CLASS:
                kept, rate = kept[rng.random(len(kept)) < 0.5], rate / 2
            pixels[value], rates[value] = kept, rate
    values = np.repeat(list(pixels), [len(each) for each in pixels.values()]).astype(np.int32)
    flat = np.concatenate([np.empty(0, np.intp), *pixels.values()])
    return coo_array((values, np.divmod(flat, shape[1])), shape=shape)


def number_markers(
    layers: Sequence[MarkerLayer], declared: Sequence[MarkerClass] = ()
) -> tuple[list[coo_array], list[MarkerClass]]:
    """Give each class one number in all `layers`. Return the numbered markers and the classes.

    A class that has a number keeps it. The others take the number of the `declared` class with
    their name or colour, or else the next free number, in the order of name or hexadecimal code.
    """
    layer_classes = [layer.classes for layer in layers]
    if any(each.number is None for each in chain(*layer_classes)):
        # Beside classes without numbers, a name or a colour identifies a class in every layer.
        layer_classes = [
            [each._replace(number=None) if each.name or each.color else each for each in classes]
            for classes in layer_classes
        ]
    found = {_get_identity(each): each for each in chain(*layer_classes)}
    matches = {key: _find_declared_number(each, declared) for key, each in found.items()}
    numbers = {key: each.number or matches[key] for key, each in found.items()}
    reserved = set(numbers.values())
    # A declared class keeps its number even if it has no marker, unless it only renames.
    reserved |= {each.number for each in declared if each.color or any(matches.values())}
    free_numbers = (number for number in count(1) if number not in reserved)
    numbers = {key: numbers[key] or next(free_numbers) for key in sorted(found)}

    markers = []
    for (indices, _), classes in zip(layers, layer_classes, strict=True):
        lookup = np.array([0, *(numbers[_get_identity(each)] for each in classes)], np.int32)
        markers.append(coo_array((lookup[indices.data], indices.coords), shape=indices.shape))
    by_number = {numbers[key]: each._replace(number=numbers[key]) for key, each in found.items()}
    return markers, sorted(by_number.values(), key=lambda each: each.number or 0)


def _get_identity(marker_class: MarkerClass) -> tuple[int, str, Color]:
    number, name, color = marker_class
    return (
        (number, "", ()) if number else (0, name.casefold(), ()) if name else (0, "", color or ())
    )


def _find_declared_number(found: MarkerClass, declared: Sequence[MarkerClass]) -> int | None:
    for number, name, color in declared:
        if found.name and name and found.name.casefold() == name.casefold():
            return number
        if found.color and color and abs(np.subtract(found.color, color)).max() < COLOR_TOLERANCE:
            return number
    return None
