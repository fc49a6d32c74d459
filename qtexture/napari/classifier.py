"""One set of classes, and its maps of any part of a plane. Any thread may use them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.arrays import Array
from .._core.legend import Legend
from .._core.windows import Window
from ..methods.multiscale.pipeline import FitResult
from ..model import Model, create_model
from ..tiling.sources import ImageSource
from ..tiling.tiles import Tile, plan_tiles, predict_tiles
from ..validation import CrossValidation, validate_fit
from .stacks import Plane

type Maps = dict[str, Array]  # "labels" and perhaps "uncertainty"


class Classifier:
    """The classes of one fit or model file."""

    def __init__(
        self, origin: FitResult | Model, legend: Legend, marked_planes: Sequence[Plane] = ()
    ) -> None:
        self._origin, self.legend, self.marked_planes = origin, legend, marked_planes
        # napari draws 8- and 16-bit labels through a fast lookup table.
        self._label_dtype = np.min_scalar_type(max(legend.names.copy()))  # Qt's thread may add one
        self._tiles: dict[tuple[Plane, Sequence[str], Window], Maps] = {}  # of the latest `predict`

    @cached_property
    def model(self) -> Model:
        """The model. A fit gets its anomaly model only here, so that labels never wait for it."""
        return self._origin if isinstance(self._origin, Model) else create_model(self._origin)

    @cached_property
    def validation(self) -> CrossValidation | None:
        """The accuracy on left-out markers, if some class is marked twice."""
        return None if isinstance(self._origin, Model) else validate_fit(self._origin)

    def prepare_plane(self, plane: Plane) -> tuple[ImageSource, Any]:
        """Return the pixels of `plane`, and the model's predictor for them."""
        source = plane.open_source()
        return source, self.model.create_predictor(source)

    def predict(
        self,
        plane: Plane,
        view: Window,
        outputs: tuple[str, ...],
        prepare: Callable[[Plane], tuple[ImageSource, Any]] | None = None,
    ) -> tuple[Window, Maps]:
        """Return the window and the maps of the command line's tiles that intersect `view`.

        `prepare` is a faster equivalent of `prepare_plane`.
        """
        source, predictor = (prepare or self.prepare_plane)(plane)
        windows = _select_intersecting(plan_tiles(source, predictor, outputs), view)
        cached = self._tiles
        tiles = {each: cached.get((plane, outputs, each), {}) for each in windows}
        missing = [window for window, maps in tiles.items() if not maps]
        tiles.update(predict_tiles(source, predictor, outputs, missing, self._reduce_tile))
        self._tiles = {(plane, outputs, window): maps for window, maps in tiles.items()}

        rows = [list(row) for _, row in groupby(windows, lambda window: window[0])]
        joined = {
            name: np.block([[tiles[window][name] for window in row] for row in rows])
            for name in tiles[windows[0]]
        }
        (top, left), (bottom, right) = windows[0], windows[-1]
        return (slice(top.start, bottom.stop), slice(left.start, right.stop)), joined

    def score_anomaly(self, plane: Plane, view: Window) -> Array:
        """Return the anomaly scores of the valid pixels of the tiles that intersect `view`."""
        source, predictor = self.prepare_plane(plane)
        windows = _select_intersecting(plan_tiles(source, predictor), view)
        tiles = predict_tiles(source, predictor, ["anomaly"], windows)
        scores = np.concatenate([tile.maps["anomaly"].ravel() for tile in tiles])
        return scores[np.isfinite(scores)]

    def _reduce_tile(self, tile: Tile) -> tuple[Window, Maps]:
        """Return compact labels, and any probabilities as one minus the largest."""
        maps = {"labels": tile.maps["labels"].astype(self._label_dtype)}
        if "probabilities" in tile.maps:
            maps["uncertainty"] = np.nan_to_num(1 - tile.maps["probabilities"].max(axis=-1))
        return tile.window, maps


class Result(NamedTuple):
    """The maps and the table of `window` of a plane."""

    plane: Plane
    window: Window
    outputs: tuple[str, ...]
    maps: Maps
    table: pd.DataFrame
    legend: Legend
    classifier: Classifier | None  # None for a method without models, which labels one plane

    def compute_map(self, name: str, window: Window, page: int) -> Array:
        """Return the map `name` for `window` of any page of the stack."""
        if (page, window) == (self.plane.page, self.window):
            return self.maps[name]
        if self.classifier is None:
            return np.zeros_like(self.maps[name])
        return self.classifier.predict(Plane(self.plane.stack, page), window, self.outputs)[1][name]


def _select_intersecting(windows: list[Window], view: Window) -> list[Window]:
    return [
        window
        for window in windows
        if all(a.start < b.stop and b.start < a.stop for a, b in zip(window, view, strict=True))
    ]
