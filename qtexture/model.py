"""Learn texture classes once, and apply them to many images."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._core.arrays import Array
from ._core.palette import ClassColors, get_label_colors
from ._core.preprocessing import MaskedImage, is_lazy
from ._core.threads import limit_blas_threads
from ._core.validation import (
    ClassNames,
    ParameterError,
    check_choice,
    require_large_extra,
    resolve_class_names,
)
from .fitting import FitOptions, FitResult, fit_examples
from .io.atomic import PathLike
from .io.model_file import StoredModel, read_model, write_model
from .methods import METHODS
from .methods.multiscale.calibration import calibrate_transform
from .methods.multiscale.config import DEFAULTS
from .prediction import Predictor
from .stages.labels import label_components
from .tiling.sampling import read_probes
from .tiling.sources import ImageSource, as_source
from .training_data import collect_examples, prepare_image

_CALIBRATION_PROBE_COUNT, _CALIBRATION_PROBE_PERIODS = 30, 6


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Texture classes that keep their numbers on every image. Made by `fit` or `load`.

    Attributes
    ----------
    classes_ : ndarray of int32, shape (K,)
        The class numbers, ascending.
    n_classes : int
        K.
    class_names : dict of int to str
        The names of the classes that have one.
    class_colors : dict of int to (int, int, int)
        The colours of the classes that have one.

    Examples
    --------
    >>> import numpy as np, qtexture as qt
    >>> image = np.random.default_rng(0).normal(size=(96, 96))
    >>> image[:, 56:] += 9
    >>> qt.fit(image, n_classes=2).classes_.tolist()
    [1, 2]
    """

    _predictor: Predictor
    class_names: dict[int, str] = field(default_factory=dict)
    class_colors: dict[int, tuple[int, ...]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Model(n_classes={self.n_classes}, scale={self._predictor.alignment})"

    @property
    def classes_(self) -> Array:
        """The class numbers, ascending."""
        return self._predictor.classes_

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self._predictor.numbers)

    def predict(
        self,
        image: Any,
        mask: ArrayLike | None = None,
        connected: bool = False,
        channel_axis: int | None = -1,
        alpha: bool | None = None,
    ) -> Array:
        """Label an image that has the resolution and the bands of the training images.

        Parameters
        ----------
        image : array_like, shape (H, W) or (H, W, C)
            As for `segment`. Its bit depth, exposure and stain may differ from the training's.
        mask : array_like, shape (H, W), optional
            True at the valid pixels.
        connected : bool, default False
            Number each connected component on its own.
        channel_axis : int, default -1
            The axis of the bands.
        alpha : bool, optional
            Whether the last channel is alpha.

        Returns
        -------
        labels : ndarray of int32, shape (H, W)
            Values of `classes_`, and 0 at invalid pixels. A Dask array if `image` is lazy.

        Examples
        --------
        >>> import numpy as np, qtexture as qt
        >>> image = np.random.default_rng(0).normal(size=(96, 96))
        >>> image[:, 56:] += 9
        >>> qt.fit(image, n_classes=2).predict(image[:, ::-1])[0, [0, -1]].tolist()
        [2, 1]
        """
        check_not_connected(connected, image)
        labels = self._compute_map("labels", image, mask, channel_axis, alpha)
        return label_components(labels) if connected else labels

    def predict_proba(
        self,
        image: Any,
        mask: ArrayLike | None = None,
        channel_axis: int | None = -1,
        alpha: bool | None = None,
    ) -> Array:
        """Estimate the probability of each class at each pixel.

        Parameters
        ----------
        image, mask, channel_axis, alpha
            As for `predict`.

        Returns
        -------
        probabilities : ndarray of float32, shape (H, W, K)
            In the order of `classes_`. They sum to 1, the largest is `predict`'s class, and they
            are NaN at invalid pixels.

        Examples
        --------
        >>> import numpy as np, qtexture as qt
        >>> image = np.random.default_rng(0).normal(size=(96, 96))
        >>> image[:, 56:] += 9
        >>> qt.fit(image, n_classes=2).predict_proba(image).shape
        (96, 96, 2)
        """
        return self._compute_map("probabilities", image, mask, channel_axis, alpha)

    def score_anomaly(
        self,
        image: Any,
        mask: ArrayLike | None = None,
        channel_axis: int | None = -1,
        alpha: bool | None = None,
    ) -> Array:
        """Score how unlike the training images the texture around each pixel is.

        Parameters
        ----------
        image, mask, channel_axis, alpha
            As for `predict`.

        Returns
        -------
        scores : ndarray of float32, shape (H, W)
            Above 1 where the texture is unlike every class, and NaN at invalid pixels.

        Examples
        --------
        >>> import numpy as np, qtexture as qt
        >>> good, sample = np.random.default_rng(0).normal(size=(2, 256, 256))
        >>> sample[40:60, 40:60] += 4
        >>> (qt.fit(good).score_anomaly(sample)[[50, 150], 50] > 1).tolist()
        [True, False]
        """
        return self._compute_map("anomaly", image, mask, channel_axis, alpha)

    def create_predictor(self, image: Any) -> Predictor:
        """Calibrate the model to one image, to predict its tiles or several maps at once.

        Parameters
        ----------
        image : array_like or ImageSource
            The whole image, of which a small sample is read.

        Returns
        -------
        predictor : callable
            `predictor(tile, outputs)` returns a dict of the maps "labels", "probabilities" or
            "anomaly". Tiles start at multiples of its `alignment`, with `halo` pixels of context.

        Examples
        --------
        >>> import numpy as np, qtexture as qt
        >>> image = np.random.default_rng(0).normal(size=(128, 128))
        >>> qt.fit(image).create_predictor(image).halo
        128
        """
        source, predictor = as_source(image), self._predictor
        expected = len(predictor.transform.offset)
        if source.channel_count != expected and {source.channel_count, expected} != {1, 3}:
            raise ParameterError(
                "image", f"has {source.channel_count} bands, but the model was fitted on {expected}"
            )
        sample = _read_calibration_sample(source, predictor.alignment)
        if sample is None:
            return predictor
        with limit_blas_threads():
            return replace(
                predictor,
                transform=calibrate_transform(
                    predictor.transform, predictor.model, sample, DEFAULTS
                ),
            )

    def save(self, path: PathLike) -> None:
        """Write the model as a versioned archive of plain arrays, which `load` reads.

        Parameters
        ----------
        path : str or path-like
            The file to write. It replaces only another model.

        Examples
        --------
        >>> import numpy as np, qtexture as qt, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     qt.fit(np.zeros((32, 32))).save(f"{directory}/flat.model")
        """
        predictor = self._predictor
        write_model(
            path,
            StoredModel(
                predictor.model,
                predictor.transform,
                predictor.numbers,
                self.class_names,
                self.class_colors,
            ),
        )

    def _compute_map(
        self, output: str, image: Any, mask: Any, channel_axis: int | None, alpha: bool | None
    ) -> Any:
        band_count = len(self._predictor.transform.offset)
        shape = getattr(image, "shape", ())
        if alpha is None and band_count in (2, 4) and len(shape) == 3 and band_count in shape:
            alpha = False  # the last band is data, even where it looks like alpha
        source, box, shape = prepare_image(image, mask, channel_axis, alpha)
        predictor = self.create_predictor(source)
        if is_lazy(image):
            return predict_lazily(source, predictor, output)
        return predictor.uncrop_map(output, predictor.predict_source(source, output), box, shape)


def create_model(
    result: FitResult,
    class_names: ClassNames | None = None,
    class_colors: ClassColors | None = None,
) -> Model:
    """Complete a fit with its appearance model, names and colours."""
    fit, predictor = result.fit, result.predictor
    with limit_blas_threads():
        model = fit.model._replace(appearance=fit.training.fit_appearance(fit.model.grid))
    get_label_colors(predictor.numbers, class_colors)  # validates them
    colors = {int(number): tuple(map(int, color)) for number, color in (class_colors or {}).items()}
    return Model(
        replace(predictor, model=model), resolve_class_names(class_names, predictor.numbers), colors
    )


def check_not_connected(connected: bool, image: Any) -> None:
    """Raise `ParameterError` if components are requested of a lazy array."""
    if connected and is_lazy(image):
        raise ParameterError("connected", "needs the whole label map in memory, not a lazy array")


def predict_lazily(source: ImageSource, predictor: Predictor, output: str) -> Any:
    """Return the map `output` as a Dask array."""
    require_large_extra("a Dask or Zarr array")
    from .tiling import lazy

    return lazy.predict_lazily(source, predictor, output)


def _read_calibration_sample(source: ImageSource, stride: int) -> MaskedImage | None:
    """Return evenly spread probes side by side, or None if `source` has no valid pixel."""
    side = max(_CALIBRATION_PROBE_PERIODS * stride, 16)
    if source.shape[0] * source.shape[1] <= 2 * _CALIBRATION_PROBE_COUNT * side**2:
        probes = [probe for probe in [source.read()] if not probe.is_blank()]
    else:
        probes = read_probes(source, _CALIBRATION_PROBE_COUNT, side, np.random.default_rng(0))[1]
    if not probes:
        return None
    masks = [
        np.ones(probe.shape, bool) if probe.valid_mask is None else probe.valid_mask
        for probe in probes
    ]
    return MaskedImage(np.hstack([probe.values for probe in probes]), None).apply_mask(
        np.hstack(masks)
    )


def fit(
    images: Any,
    n_classes: int | None = None,
    mask: Any = None,
    markers: Any = None,
    detail: float = 1.0,
    scale: float | None = None,
    channel_axis: int | None = -1,
    random_state: int | np.random.Generator | None = 0,
    method: str = "multiscale",
    alpha: bool | None = None,
    class_names: ClassNames | None = None,
    class_colors: ClassColors | None = None,
) -> Model:
    """Learn the texture classes of one image, or of several images of one resolution.

    Parameters
    ----------
    images : array_like, or iterable of array_like
        Each as for `segment`. Their order does not matter.
    n_classes : int, optional
        The number of classes. By default it is estimated, or taken from `markers`.
    mask : array_like or iterable, optional
        One (H, W) array for all images, or an array or None for each. True at the valid pixels.
    markers : array_like, sparse array or iterable, optional
        Like `mask`: class numbers, and 0 where unmarked. Only the marked images are learned from.
    detail : float, default 1
        Above 1 gives more classes, and below 1 fewer.
    scale : float, optional
        The size of the texture's grain in pixels. By default the median of the images' own.
    channel_axis : int, default -1
        The axis of the bands.
    random_state : int, Generator or None, default 0
        The seed of the samples of a large image, and of the colour phases.
    method : str, default "multiscale"
        The only method that has models.
    alpha : bool, optional
        Whether the last channel is alpha.
    class_names : mapping or sequence of str, optional
        By class number, or in the order of the classes.
    class_colors : mapping of int to (int, int, int), optional
        RGB colours by class number, for overlays and polygons.

    Returns
    -------
    model : Model
        Its classes have the markers' numbers, or are numbered from 1 by descending area.

    Examples
    --------
    >>> import numpy as np, qtexture as qt
    >>> image = np.random.default_rng(0).normal(size=(128, 128))
    >>> image[:, 64:] *= 4
    >>> markers = np.zeros((128, 128), int)
    >>> markers[20:100, 30], markers[20:100, 100] = 3, 7
    >>> qt.fit(image, markers=markers, class_names=["calm", "rough"]).class_names
    {3: 'calm', 7: 'rough'}
    """
    check_choice(
        "method", method, [name for name, entry in METHODS.items() if entry.supports_models]
    )
    options = FitOptions.validate(n_classes, detail, scale, random_state)
    examples = collect_examples(images, mask, markers, channel_axis, alpha, DEFAULTS)
    return create_model(fit_examples(examples, options, DEFAULTS), class_names, class_colors)


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` of this or any earlier release wrote.

    Parameters
    ----------
    path : str or path-like
        The file. It holds no pickle, and loading it runs no code.

    Returns
    -------
    model : Model

    Examples
    --------
    >>> import numpy as np, qtexture as qt, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     qt.fit(np.zeros((32, 32))).save(f"{directory}/flat.model")
    ...     qt.load(f"{directory}/flat.model").n_classes
    1
    """
    stored = read_model(path)
    return Model(
        Predictor(stored.model, stored.transform, stored.numbers),
        stored.class_names,
        stored.class_colors,
    )
