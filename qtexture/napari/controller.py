"""The calls of qtexture behind the widget. They run in the background, without Qt."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from scipy.sparse import coo_array

from .._core.arrays import Array
from .._core.legend import Legend, list_classes
from .._core.validation import ParameterError
from .._core.windows import Window, get_full_window
from ..inputs import select_training_planes
from ..measure import summarize
from ..methods import DEFAULT_METHOD, METHODS
from ..methods.multiscale.pipeline import FitResult
from ..model import Model, create_model, load
from ..segmentation import segment
from ..session import FitSession
from .classifier import Classifier, Result
from .stacks import Plane, compute_digest


class Options(NamedTuple):
    """The arguments of `segment` and `fit` that the widget sets."""

    method: str
    n_classes: int | None
    detail: float
    scale: float | None
    normalize: bool


class Controller:
    """The features of the training planes, and the latest classes. One thread uses it."""

    def __init__(self) -> None:
        self._session = FitSession()
        self._markers_key: object = None  # identifies the markers of the latest `fit_markers`
        # A method without models gives only the labels of one plane.
        self._classes: Classifier | tuple[Plane, Array, Legend] | None = None

    def fit_markers(
        self, markers: Mapping[Plane, coo_array], legend: Legend, options: Options
    ) -> None:
        """Fit to `markers`, unless neither they nor the options that apply have changed."""
        digests = [(plane, compute_digest(each)) for plane, each in markers.items()]
        key = (digests, id(legend), options.scale, options.normalize) if markers else None
        if key == self._markers_key:
            return
        self._classes, self._markers_key = None, object()  # equals no key, in case the fit fails
        if len(list_classes(markers.values())) > 1:
            result = self._fit(markers, scale=options.scale, normalize=options.normalize)
            self._classes = Classifier(result, legend, list(markers))
        self._markers_key = key

    def segment(
        self, markers: Mapping[Plane, coo_array], legend: Legend, options: Options, plane: Plane
    ) -> None:
        """Fit to `markers` if there are any, and otherwise find the classes of `plane`'s stack."""
        if not METHODS[options.method].supports_models:
            if plane.stack.is_large:
                reason = f"{options.method!r} cannot label a layer in tiles: use {DEFAULT_METHOD!r}"
                raise ParameterError("method", reason)
            labels = segment(plane.open_source().read(), options.method, options.n_classes)
            self._classes = plane, labels, Legend.create(range(1, labels.max() + 1))
            return
        if len(list_classes(markers.values())) == 1:
            raise ParameterError("markers", "has only one class: paint a second one")
        self._markers_key = None
        if markers:
            self.fit_markers(markers, legend, options)
        else:
            planes = select_training_planes(plane.stack.planes)
            planes = [each for each in planes if not each.is_masked_out] or [plane]
            self._classes = None
            self._use_model(create_model(self._fit(dict.fromkeys(planes), **options._asdict())))

    def load_model(self, path: str) -> None:
        """Use the classes of the model file `path`."""
        self._use_model(load(path))

    def compute_result(self, plane: Plane, view: Window, with_uncertainty: bool) -> Result | None:
        """Return the maps and the table of `plane`, or None if no classes apply to it."""
        outputs = ("labels", "probabilities") if with_uncertainty else ("labels",)
        if isinstance(self._classes, Classifier):
            classifier, legend = self._classes, self._classes.legend
            prepare = self._session.prepare_image if plane in classifier.marked_planes else None
            window, maps = classifier.predict(plane, plane.stack.limit_view(view), outputs, prepare)
        elif self._classes is not None and self._classes[0] == plane:
            _, labels, legend = self._classes
            classifier, window, maps = None, get_full_window(labels.shape), {"labels": labels}
        else:
            return None
        metadata = plane.stack.metadata
        if metadata.transform is not None:  # a pixel's area depends on its position
            offset = metadata.transform.translation(window[1].start, window[0].start)
            metadata = replace(metadata, transform=metadata.transform @ offset)
        table = summarize(maps["labels"], class_names=dict(legend.names), like=metadata)
        return Result(plane, window, outputs, maps, table, legend, classifier)

    def _use_model(self, model: Model) -> None:
        legend = Legend(dict(model.class_names), dict(model.class_colors))
        legend.add_classes(model.classes_.tolist())
        self._classes = Classifier(model, legend)

    def _fit(self, markers: Mapping[Plane, Any], **options: Any) -> FitResult:
        self._session.retain_images(markers)
        for plane in markers:
            if plane not in self._session:
                self._session.set_image(plane, plane.open_source())
        return self._session.fit(markers, **options)
