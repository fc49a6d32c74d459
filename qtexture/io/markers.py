"""Read marker files (painted layers, label maps or annotations), and number their classes."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from .._core.arrays import Array
from .._core.palette import Color
from .._core.windows import Window, get_full_window, iterate_windows
from .atomic import PathLike
from .masks import SCAN_WINDOW_SHAPE, is_annotation_file, open_companion, select_companion_page
from .painted import COLOR_TOLERANCE, PaintedLayer
from .raster import ImageFileError, Raster
from .work_file import read_saved_legend

MAX_PIXELS_PER_CLASS = 2**20  # a class with more marker pixels is subsampled at random
_CLASS_FIELDS = ("classification", "class", "class_name", "label", "name")
_BOOKKEEPING_FIELDS = {"id", "fid", "objectid", "area", "shape_area", "shape_leng", "shape_length"}
_SKIPPED_CLASSES = ("Region*", "__ignore__")  # as in QuPath and LabelMe
_LOGGER = logging.getLogger("qtexture")


class MarkerClass(NamedTuple):
    """What a marker file or the user states about a class."""

    number: int | None = None
    name: str | None = None
    color: Color | None = None


class MarkerLayer(NamedTuple):
    """The markers of one image. An entry k of `indices` belongs to `classes[k - 1]`."""

    indices: coo_array
    classes: list[MarkerClass]


class MarkerFile:
    """A marker file, which may serve several pages or georeferenced images."""

    def __init__(self, path: PathLike, class_field: str | None = None) -> None:
        self._path = path
        self._annotations: Any = None
        if is_annotation_file(path):
            from .annotation_formats import read_annotations

            annotations = read_annotations(path)
            classes = _get_feature_classes(annotations, class_field)
            self._annotations = annotations.select([each is not None for each in classes])
            self._feature_classes = [each for each in classes if each is not None]

    def has_map_coordinates(self, image: Raster) -> bool:
        """Return whether the file is a GIS layer that can be located on `image`."""
        is_gis_layer = self._annotations is not None and self._annotations.program == "gis"
        return is_gis_layer and image.metadata.is_georeferenced

    def read(
        self, image: Raster, pages: Iterable[int] | None = None, is_shared: bool = False
    ) -> dict[int, MarkerLayer]:
        """Return the markers of those `pages` of `image` that have any, in bounded memory.

        `image.page` is the default of `pages`, and the page of markers that state none. Unless the
        file `is_shared` with other images, it must have markers, and those outside are reported.
        """
        pages = [image.page] if pages is None else list(pages)
        if self._annotations is None:
            layers = self._read_painted(image, pages)
        else:
            layers = self._read_features(image, pages, is_shared)
        by_page = {page: layer for page, layer in layers if layer.indices.nnz}
        if not (by_page or is_shared):
            missing = "markers" if self._annotations is None else "feature that lies"
            page_name = f" (page {pages[0]})" if len(pages) < image.page_count else ""
            raise ImageFileError(f"{self._path} has no {missing} inside {image.name}{page_name}")
        return by_page

    def _read_painted(self, image: Raster, pages: list[int]) -> Iterable[tuple[int, MarkerLayer]]:
        stack, saved = open_companion(self._path, image), read_saved_legend(self._path)
        for page in pages:
            page_image = image.select_page(page)
            raster = select_companion_page(stack, page_image)
            if raster is None and page != image.page:
                continue
            if raster is None and len(pages) > 1:
                _LOGGER.warning(f"{self._path} is a single image, so it marks only page {page}")
            layer = PaintedLayer(raster or stack, page_image, is_label_map=bool(saved.names))
            classes = [
                MarkerClass(number, saved.names.get(number), saved.colors.get(number, color))
                if number is not None
                else MarkerClass(color=color)
                for number, color in layer.classes
            ]
            if classes:
                indices = _collect_markers(layer.read_class_indices, page_image.shape)
                yield page, MarkerLayer(indices, classes)

    def _read_features(
        self, image: Raster, pages: list[int], is_shared: bool
    ) -> Iterable[tuple[int, MarkerLayer]]:
        from .annotations import PixelShapes

        shapes = PixelShapes(self._annotations, image)
        feature_pages = shapes.find_pages(image, default_page=image.page)
        is_inside = shapes.overlaps(get_full_window(image.shape))
        is_on_pages = np.isin(feature_pages, pages)
        skipped = {"on other pages": np.count_nonzero(~is_on_pages)}
        if not is_shared:
            skipped[f"outside {image.name}"] = np.count_nonzero(is_on_pages & ~is_inside)
        _report_skipped(self._path, skipped)
        for page in np.unique(feature_pages[is_inside & is_on_pages]).tolist():
            values = np.zeros(len(feature_pages), int)
            class_indices: dict[MarkerClass, int] = {}
            for index in np.flatnonzero(is_inside & (feature_pages == page)):
                marker_class = self._feature_classes[index]
                values[index] = class_indices.setdefault(marker_class, len(class_indices) + 1)
            shape = image.select_page(page).shape
            indices = _collect_markers(partial(shapes.rasterize, values=values), shape)
            yield page, MarkerLayer(indices, list(class_indices))


def _report_skipped(path: PathLike, counts: Mapping[str, Any]) -> None:
    if reasons := [f"{number} {reason}" for reason, number in counts.items() if number]:
        _LOGGER.warning(f"{path}: skipped features: {', '.join(reasons)}")


def _get_feature_classes(annotations: Any, class_field: str | None) -> list[MarkerClass | None]:
    """Return each feature's class, or None for a feature that is skipped, and report those."""
    key = _choose_class_field(annotations, class_field)
    classes = [_parse_class(feature.fields, key) for feature in annotations.features]
    reasons = list(map(_get_skip_reason, annotations.features, classes, strict=True))
    _report_skipped(annotations.path, Counter(filter(None, reasons)))
    return [None if reason else each for each, reason in zip(classes, reasons, strict=True)]


def _choose_class_field(annotations: Any, class_field: str | None) -> str:
    """Return `class_field`, or else a field with a usual name, or else the only field."""
    fields = {key: None for feature in annotations.features for key in feature.fields}
    if class_field is not None:
        candidates = [key for key in fields if key == class_field.lower()]
    elif usual_fields := [key for key in _CLASS_FIELDS if key in fields]:
        candidates = usual_fields[:1]
    elif annotations.program == "qupath":  # its other fields are no classes
        return "classification"
    else:
        candidates = [key for key in fields if key not in _BOOKKEEPING_FIELDS]
    if len(candidates) == 1:
        return candidates[0]
    if not annotations.features:
        return "class"
    if not fields:
        raise ImageFileError(
            f"{annotations.path} has no classes: classify the annotations in QuPath, rename the "
            'ROIs in ImageJ, or add a field named "class" in QGIS'
        )
    raise ImageFileError(
        f"{annotations.path} has the fields {', '.join(fields)}: "
        "name the one that holds the class with --class-field"
    )


def _parse_class(fields: dict[str, Any], key: str) -> MarkerClass | None:
    value, color, number = fields.get(key), None, None
    if isinstance(value, dict):  # QuPath's classification, beside which qtexture writes `class`
        color, number = _parse_color(value.get("color")), _parse_class_number(fields.get("class"))
        value = value.get("name") or ": ".join(map(str, value.get("names") or ()))
    if value is None or not (name := str(value).strip()):
        return None
    if (named_number := _parse_class_number(name)) is None:
        return MarkerClass(number, name, color)
    class_name = str(fields["name"]) if key != "name" and "name" in fields else None
    return MarkerClass(named_number, class_name, color)


def _get_skip_reason(feature: Any, marker_class: MarkerClass | None) -> str | None:
    if feature.geometry.is_empty:
        return "without a shape"
    if marker_class is None:
        return feature.skip_reason or "without a class"
    if marker_class.name in _SKIPPED_CLASSES:
        return f"of the class {marker_class.name}"
    return feature.skip_reason


def _parse_color(value: Any) -> Color | None:
    is_valid = isinstance(value, list) and len(value) >= 3 and all(v in range(256) for v in value)
    return tuple(map(int, value[:3])) if is_valid else None


def _parse_class_number(value: Any) -> int | None:
    text = str(value).removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _collect_markers(
    read_window: Callable[[Window], Array | None], shape: tuple[int, int]
) -> coo_array:
    """Gather the nonzero pixels of all windows, at most `MAX_PIXELS_PER_CLASS` of each value."""
    rng = np.random.default_rng(0)
    pixels: dict[int, Array] = {}  # flat indices
    no_pixels = np.empty(0, np.intp)
    rates: dict[int, float] = {}  # the fraction of a class's pixels that is kept
    for rows, columns in iterate_windows(shape, SCAN_WINDOW_SHAPE):
        if (tile := read_window((rows, columns))) is None:
            continue
        y, x = np.nonzero(tile)
        values, flat = tile[y, x], (y + rows.start) * shape[1] + x + columns.start
        for value in np.unique(values).tolist():
            added, rate = flat[values == value], rates.get(value, 1.0)
            kept = np.append(pixels.get(value, no_pixels), added[rng.random(len(added)) < rate])
            while len(kept) > MAX_PIXELS_PER_CLASS:
                kept, rate = kept[rng.random(len(kept)) < 0.5], rate / 2
            pixels[value], rates[value] = kept, rate
    values = np.repeat(list(pixels), [len(each) for each in pixels.values()]).astype(np.int32)
    flat = np.concatenate([no_pixels, *pixels.values()])
    return coo_array((values, np.divmod(flat, shape[1])), shape=shape)


def number_markers(
    layers: Sequence[MarkerLayer], declared: Sequence[MarkerClass] = ()
) -> tuple[list[coo_array], list[MarkerClass]]:
    """Give each class one number in all `layers`. Return the numbered markers and the classes.

    A class that has a number keeps it. The others take the number of the `declared` class with
    their name or colour, or else the next free number, in the order of name or hexadecimal code.
    """
    layer_classes = [layer.classes for layer in layers]
    if any(each.number == 0 for each in chain(*layer_classes)):
        layer_classes = [list(map(_increment_number, classes)) for classes in layer_classes]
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


def _increment_number(marker_class: MarkerClass) -> MarkerClass:
    """Add 1 to the number, since label 0 marks excluded pixels. The old one is the default name."""
    number, name, color = marker_class
    return marker_class if number is None else MarkerClass(number + 1, name or str(number), color)


def _get_identity(marker_class: MarkerClass) -> tuple[int, str, Color]:
    """Return a sortable key of the class's number, or else its name, or else its colour."""
    number, name, color = marker_class
    if number:
        return number, "", ()
    if name:
        return 0, name.casefold(), ()
    return 0, "", color or ()


def _find_declared_number(found: MarkerClass, declared: Sequence[MarkerClass]) -> int | None:
    for number, name, color in declared:
        if found.name and name and found.name.casefold() == name.casefold():
            return number
        if found.color and color and abs(np.subtract(found.color, color)).max() < COLOR_TOLERANCE:
            return number
    return None
