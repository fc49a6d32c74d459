"""The calls of qtexture behind the widget. They run in the background, without Qt."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from .._core.arrays import Array
from .._core.legend import Legend, list_classes
from .._core.validation import ParameterError
from .._core.windows import Window, get_full_window, get_relative_window, get_window_shape
from ..inputs import select_training_planes
from ..measure import summarize
from ..methods import DEFAULT_METHOD, METHODS
from ..model import Model, load
from ..segmentation import segment
from ..session import FitSession
from ..tiling.tiles import plan_tiles, predict_tiles
from ..validation import CrossValidation
from .stacks import Plane

MAX_VIEW_SIDE = 3072  # of a large image, the tiles that touch this much of the view are labelled

type Maps = dict[str, Array]  # "labels", and perhaps "uncertainty" or "anomaly"


class Options(NamedTuple):
    """The arguments of `segment` and `fit` that the widget sets."""

    method: str
    n_classes: int | None
    detail: float
    scale: float | None
    normalize: bool


def compute_digest(markers: coo_array) -> bytes:
    """Return a digest of the marker pixels and their classes."""
    return hashlib.sha256(np.array([*markers.coords, markers.data], np.int64)).digest()


class Classifier:
    """The classes of one fit or model file. Any thread may use it."""

    def __init__(
        self,
        legend: Legend,
        create_model: Callable[[], Model],
        validate: Callable[[], CrossValidation | None] | None = None,
        training_planes: Iterable[Plane] = (),
    ) -> None:
        self.legend, self.get_model = legend, cache(create_model)
        self.validate = validate and cache(validate)  # None without markers
        self.training_planes = list(training_planes)  # those of the controller's session
        # The tiles of the latest call of `predict`, by plane, outputs and window.
        self._tiles: dict[tuple[Plane, tuple[str, ...], Window], Maps] = {}

    def select_window(self, plane: Plane, visible: Window) -> Window:
        """Return the whole plane, or if it is large, the tiles around the centre of `visible`."""
        if not plane.stack.is_large:
            return get_full_window(plane.stack.shape)
        source = plane.open_source()
        view = tuple(map(_limit_span, visible, source.shape, strict=True))
        windows = plan_tiles(source, self.get_model().create_predictor(source))
        selected = [window for window in windows if _intersects(window, view)]
        (top, left), (bottom, right) = selected[0], selected[-1]
        return slice(top.start, bottom.stop), slice(left.start, right.stop)

    def predict(self, plane: Plane, window: Window, outputs: tuple[str, ...]) -> Maps:
        """Return the maps of `window`, from the tiles that the command line would compute."""
        source = plane.open_source()
        predictor = self.get_model().create_predictor(source)
        windows = [each for each in plan_tiles(source, predictor) if _intersects(each, window)]
        previous = self._tiles
        keys = {each: (plane, outputs, each) for each in windows}
        tiles = {key: previous[key] for key in keys.values() if key in previous}
        missing = [each for each, key in keys.items() if key not in tiles]
        for tile in predict_tiles(source, predictor, outputs, missing):
            tiles[keys[tile.window]] = _reduce_maps(tile.maps)
        self._tiles = tiles
        joined: Maps = {}
        for each, key in keys.items():
            for name, values in tiles[key].items():
                if name not in joined:
                    dtype = self.label_dtype if name == "labels" else values.dtype
                    joined[name] = np.empty(get_window_shape(window), dtype)
                joined[name][get_relative_window(each, window)] = values
        return joined

    @property
    def label_dtype(self) -> np.dtype[Any]:
        """The smallest type. napari draws 8- and 16-bit labels through a fast lookup table."""
        return np.min_scalar_type(max(self.legend.names.copy()))  # Qt's thread may add a class


class Result(NamedTuple):
    """The maps and the table of `window` of a plane."""

    plane: Plane
    window: Window
    maps: Maps
    table: pd.DataFrame
    legend: Legend
    classifier: Classifier | None  # None for a method without models, which labels one plane

    def compute_maps(self, page: int, window: Window) -> Maps:
        """Return the same kinds of maps for `window` of any page of the stack."""
        if (page, window) == (self.plane.page, self.window):
            return self.maps
        if self.classifier is None:
            return {"labels": np.zeros_like(self.maps["labels"])}
        outputs = _get_outputs("uncertainty" in self.maps)
        return self.classifier.predict(Plane(self.plane.stack, page), window, outputs)

    def create_page_reader(self, kind: str) -> Callable[[int], Array]:
        """Return the function from a page to its map `kind` of `window`."""
        return lambda page: self.compute_maps(page, self.window)[kind]


class Controller:
    """The features of the training planes, and the latest classes. One thread uses it."""

    def __init__(self) -> None:
        self._session = FitSession()
        self._session_planes: set[Plane] = set()
        self._markers_key: object = None  # identifies the markers of the latest `fit_markers`
        self._classifier: Classifier | None = None
        self._plain_labels: tuple[Plane, Array, Legend] | None = None  # of a method without models

    def fit_markers(
        self, markers: Mapping[Plane, coo_array], legend: Legend, options: Options
    ) -> None:
        """Fit to `markers`, unless neither they nor the options that apply have changed."""
        digests = [(plane, compute_digest(each)) for plane, each in markers.items()]
        key = (digests, id(legend), options.scale, options.normalize) if markers else None
        if key != self._markers_key:
            self._set_classifier(None)
            self._markers_key = object()  # equals no key, in case the fit fails
            if len(list_classes(markers.values())) > 1:
                self._fit(markers, legend, scale=options.scale, normalize=options.normalize)
            self._markers_key = key

    def segment(
        self, plane: Plane, markers: Mapping[Plane, coo_array], legend: Legend, options: Options
    ) -> None:
        """Fit to `markers` if there are any, and otherwise find the classes of the stack."""
        method, n_classes, detail, scale, normalize = options
        if not METHODS[method].supports_models:
            if plane.stack.is_large:
                message = f"{method!r} cannot label a layer in tiles: use {DEFAULT_METHOD!r}"
                raise ParameterError("method", message)
            image: Any = plane.open_source().read()
            labels = np.asarray(segment(image, method, n_classes))
            self._set_classifier(None)
            self._plain_labels = plane, labels, Legend.create(range(1, labels.max() + 1))
        elif len(list_classes(markers.values())) == 1:
            raise ParameterError("markers", "has only one class: paint a second one")
        else:
            self._markers_key = None
            self.fit_markers(markers, legend, options)
            if not markers:
                arguments = {"n_classes": n_classes, "detail": detail, "scale": scale}
                planes = plane.stack.planes
                planes = [planes[index] for index in select_training_planes(len(planes))]
                planes = [each for each in planes if not each.is_masked_out] or [plane]
                self._fit(dict.fromkeys(planes), None, normalize=normalize, **arguments)

    def load_model(self, path: str) -> None:
        """Use the classes of the model file `path`."""
        model = load(path)
        legend = Legend(dict(model.class_names), dict(model.class_colors))
        legend.add_classes(model.classes_.tolist())
        self._set_classifier(Classifier(legend, lambda: model))

    def compute_result(
        self, plane: Plane, visible: Window, with_uncertainty: bool
    ) -> Result | None:
        """Return the maps and the table of `plane`, or None if no classes apply to it."""
        classifier, outputs = self._classifier, _get_outputs(with_uncertainty)
        if classifier is not None:
            window, legend = classifier.select_window(plane, visible), classifier.legend
            if plane in classifier.training_planes and not plane.stack.is_large:
                maps = _reduce_maps(self._session.predict(plane, outputs))
                maps["labels"] = maps["labels"].astype(classifier.label_dtype)
            else:
                maps = classifier.predict(plane, window, outputs)
        elif self._plain_labels is not None and self._plain_labels[0] == plane:
            _, labels, legend = self._plain_labels
            window, maps = get_full_window(labels.shape), {"labels": labels}
        else:
            return None
        metadata = plane.stack.metadata
        if metadata.transform is not None:  # a pixel's area depends on its position
            offset = metadata.transform.translation(window[1].start, window[0].start)
            metadata = replace(metadata, transform=metadata.transform @ offset)
        table = summarize(maps["labels"], class_names=dict(legend.names), like=metadata)
        return Result(plane, window, maps, table, legend, classifier)

    def _set_classifier(self, classifier: Classifier | None) -> None:
        self._classifier, self._plain_labels = classifier, None

    def _fit(self, markers: Mapping[Plane, Any], legend: Legend | None, **options: Any) -> None:
        self._set_classifier(None)
        for plane in self._session_planes - markers.keys():
            self._session.remove_image(plane)
            self._session_planes.remove(plane)
        for plane in markers:
            if plane not in self._session_planes:
                self._session.set_image(plane, plane.open_source())
                self._session_planes.add(plane)
        self._session.fit(markers, **options)
        snapshot = copy.copy(self._session)  # which later fits do not change
        if legend is None:
            model = snapshot.create_model()
            legend = Legend.create(model.classes_.tolist())
            self._classifier = Classifier(legend, lambda: model, None, markers)
        else:
            self._classifier = Classifier(
                legend, snapshot.create_model, snapshot.cross_validate, markers
            )


def _get_outputs(with_uncertainty: bool) -> tuple[str, ...]:
    return ("labels", "probabilities") if with_uncertainty else ("labels",)


def _reduce_maps(maps: Maps) -> Maps:
    """Replace the probabilities with the uncertainty: one minus the largest."""
    reduced = dict(maps)
    if "probabilities" in reduced:
        reduced["uncertainty"] = np.nan_to_num(1 - reduced.pop("probabilities").max(axis=-1))
    return reduced


def _limit_span(visible: slice, side: int) -> slice:
    """Return at most `MAX_VIEW_SIDE` indices below `side`, around the centre of `visible`."""
    first, last = np.clip([visible.start, visible.stop - 1], 0, side - 1).tolist()
    margin = max(0, last - first - MAX_VIEW_SIDE) // 2
    return slice(first + margin, last - margin + 1)


def _intersects(first: Iterable[slice], second: Iterable[slice]) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))
