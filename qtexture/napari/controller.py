"""The calls of qtexture behind the widget. They all run on one worker thread, without Qt."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from itertools import batched, pairwise, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.arrays import Array
from .._core.palette import Color
from .._core.threads import map_parallel
from .._core.validation import ParameterError
from .._core.windows import Window, get_full_window
from ..interactive import FitSession
from ..io.units import PixelSize
from ..measure import summarize
from ..methods import DEFAULT_METHOD, METHODS
from ..model import Model, create_model, load
from ..segmentation import segment
from ..tiling.sources import ImageSource
from ..tiling.tiles import choose_tile_size, predict_window, round_up
from .inputs import MarkerSlice, Plane

# The labelled window of a large plane is made of cells, so that small pans do not change it.
CELL_SIZE, _MAX_CELLS_PER_AXIS = 1024, 4
_MAX_CACHED_PIXELS = 2**26

type Maps = dict[str, Array]  # "labels", and "uncertainty" if it was requested and exists
type Predict = Callable[[Window, bool], tuple[Window, Maps]]


@dataclass
class Legend:
    """The names and colours of classes, by number. The widget edits them."""

    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, Color] = field(default_factory=dict)


class Options(NamedTuple):
    """The arguments of `segment` that the widget sets."""

    method: str
    n_classes: int | None
    detail: float


class Classification(NamedTuple):
    """Classes, and the functions that give their maps on one plane and their model."""

    plane: Plane
    classes: list[int]
    legend: Legend
    predict: Predict  # from the visible window, and whether the uncertainty is requested
    create_model: Callable[[], Model] | None


class Result(NamedTuple):
    """The maps and the table of `window` of a plane."""

    classification: Classification
    window: Window
    maps: Maps
    table: pd.DataFrame
    pixel_size: PixelSize | None


class Controller:
    """The features of the latest plane, and the latest classification."""

    def __init__(self) -> None:
        self.current: Classification | None = None
        self._open_source = lru_cache(1)(Plane.open_source)
        self._open_session = lru_cache(1)(lambda plane: FitSession(self._open_source(plane)))
        self._fitted_markers: tuple[Plane, bytes] | None = None

    def segment(
        self, plane: Plane, options: Options, markers: MarkerSlice | None, legend: Legend
    ) -> None:
        """Classify `plane`: from `markers` and with their `legend`, if any are painted."""
        if not METHODS[options.method].supports_models:
            self._segment_without_model(plane, options)
        elif markers is None or not self.fit_markers(plane, markers, legend, force=True):
            self._fit(plane, Legend(), n_classes=options.n_classes, detail=options.detail)

    def fit_markers(
        self, plane: Plane, markers: MarkerSlice, legend: Legend, force: bool = False
    ) -> int:
        """Fit to `markers` if they have changed or `force` is set; return their class count."""
        points = markers.read()
        class_count = len(np.unique(points.data))
        if force and class_count == 1:
            raise ParameterError("markers", "has only one class: paint a second one")
        key = plane, np.stack([*points.coords, points.data]).tobytes()
        if class_count > 1 and (force or key != self._fitted_markers):
            self._fit(plane, legend, markers=points)
        self._fitted_markers = key
        return class_count

    def apply_model(self, plane: Plane, path: str | None = None) -> None:
        """Classify `plane` with the model in the file `path`, or with the current model."""
        if path is None:
            model, legend = self._get_model(), self.current and self.current.legend
        else:
            model, legend = load(path), None
        legend = legend or Legend(dict(model.class_names), dict(model.class_colors))
        predict = _bind_model(model, self._open_source(plane), plane.is_large)
        self.current = Classification(
            plane, model.classes_.tolist(), legend, predict, lambda: model
        )

    def save_model(self, path: str) -> None:
        """Write the current model, with the names and colours of its classes."""
        model, legend = self._get_model(), self.current.legend if self.current else Legend()
        classes = model.classes_.tolist()
        replace(
            model,
            class_names={k: legend.names[k] for k in classes if k in legend.names},
            class_colors={k: legend.colors[k] for k in classes if k in legend.colors},
        ).save(path)

    def compute_result(
        self, plane: Plane, visible: Window, with_uncertainty: bool, pixel_size: PixelSize | None
    ) -> Result | None:
        """Return the maps and the table of the current classification, if it is of `plane`."""
        if self.current is None or self.current.plane != plane:
            return None
        window, maps = self.current.predict(visible, with_uncertainty)
        # napari draws 8- and 16-bit labels through a lookup table, which is much faster.
        dtype = np.min_scalar_type(max(self.current.classes, default=0))
        maps = maps | {"labels": maps["labels"].astype(dtype)}
        table = summarize(
            maps["labels"],
            pixel_size=pixel_size.metres if pixel_size else None,
            class_names=dict.fromkeys(self.current.classes, ""),  # a row for each class
        )
        return Result(self.current, window, maps, table, pixel_size)

    def _get_model(self) -> Model:
        if self.current is None or self.current.create_model is None:
            raise ValueError(f"there is no model: segment with {DEFAULT_METHOD!r}, or load one")
        return self.current.create_model()

    def _fit(self, plane: Plane, legend: Legend, **arguments: Any) -> None:
        session = self._open_session(plane)
        fit = session.fit(**arguments)
        get_model = cache(partial(create_model, fit))
        if plane.is_large:
            predict = _bind_model(get_model(), self._open_source(plane), is_large=True)
        else:
            predict = _bind_whole(plane.shape, partial(session.predict, fit))
        classes = fit.predictor.classes_.tolist()
        self.current = Classification(plane, classes, legend, predict, get_model)

    def _segment_without_model(self, plane: Plane, options: Options) -> None:
        if plane.is_large:
            raise ParameterError(
                "method",
                f"{options.method!r} cannot label a layer in tiles: use {DEFAULT_METHOD!r}",
            )
        image: Any = self._open_source(plane).read()
        labels = np.asarray(segment(image, options.method, options.n_classes))
        result = get_full_window(plane.shape), {"labels": labels}
        classes = list(range(1, labels.max() + 1))
        self.current = Classification(plane, classes, Legend(), lambda *_: result, None)


def _compute_uncertainty(probabilities: Array) -> Array:
    return np.nan_to_num(1 - probabilities.max(axis=-1))


def _bind_whole(shape: tuple[int, int], compute_map: Callable[[str], Array]) -> Predict:
    """Return a function that computes each map of a whole image at most once."""
    get_labels = cache(partial(compute_map, "labels"))
    get_uncertainty = cache(lambda: _compute_uncertainty(compute_map("probabilities")))

    def predict(visible: Window, with_uncertainty: bool) -> tuple[Window, Maps]:
        optional = {"uncertainty": get_uncertainty()} if with_uncertainty else {}
        return get_full_window(shape), {"labels": get_labels(), **optional}

    return predict


def _bind_model(model: Model, source: ImageSource, is_large: bool) -> Predict:
    """Return a function that labels all of `source`, or its visible tiles if it `is_large`."""
    predictor = model.create_predictor(source)
    if not is_large:
        return _bind_whole(source.shape, partial(predictor.predict_source, source))
    tile_size = round_up(choose_tile_size(predictor), CELL_SIZE)

    @lru_cache(max(_MAX_CACHED_PIXELS // tile_size**2, 4))
    def predict_tile(window: Window, with_uncertainty: bool) -> Maps:
        outputs = ("labels", "probabilities") if with_uncertainty else ("labels",)
        maps = predict_window(source, predictor, window, outputs)[0]
        if with_uncertainty:
            maps["uncertainty"] = _compute_uncertainty(maps.pop("probabilities"))
        return maps

    def predict(visible: Window, with_uncertainty: bool) -> tuple[Window, Maps]:
        rows, columns = map(partial(_select_tiles, tile_size), visible, source.shape, strict=True)
        tiles = map_parallel(
            partial(predict_tile, with_uncertainty=with_uncertainty), product(rows, columns)
        )
        window = slice(rows[0].start, rows[-1].stop), slice(columns[0].start, columns[-1].stop)
        return window, {
            name: np.block(
                [[tile[name] for tile in row] for row in batched(tiles, len(columns), strict=True)]
            )
            for name in tiles[0]
        }

    return predict


def _select_tiles(tile_size: int, visible: slice, side: int) -> list[slice]:
    """Cover `visible`, or its centre, with cells; split them at multiples of `tile_size`."""
    first, last = np.clip([visible.start, visible.stop - 1], 0, side - 1) // CELL_SIZE
    count = min(last - first + 1, _MAX_CELLS_PER_AXIS)
    start = int((first + last + 1 - count) // 2 * CELL_SIZE)
    stop = int(min(start + count * CELL_SIZE, side))
    bounds = [start, *range(round_up(start + 1, tile_size), stop, tile_size), stop]
    return [slice(*pair) for pair in pairwise(bounds)]
