"""Learn texture classes once, and apply them to many images."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._core.arrays import Array
from ._core.palette import ClassColors, get_label_colors
from ._core.preprocessing import MIN_SIDE, is_lazy
from ._core.validation import (
    ClassNames,
    ParameterError,
    check_choice,
    check_min_size,
    require_large_extra,
    resolve_class_names,
)
from .inputs import ImageInput, iterate_training_inputs, map_planes
from .io.atomic import PathLike
from .methods import DEFAULT_METHOD, METHODS
from .methods.multiscale.pipeline import FitOptions, FitResult, fit_examples
from .methods.multiscale.prediction import FittedModel, Predictor, create_predictor
from .methods.multiscale.training_data import collect_examples, select_examples
from .stages.labels import label_components
from .tiling.sources import ImageSource, as_source
from .tiling.tiles import predict_source

type PixelSize = float | tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Texture classes that keep their numbers on every image. Made by `fit` or `load`.

    Attributes
    ----------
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

    _fitted: FittedModel
    class_names: dict[int, str] = field(default_factory=dict)
    class_colors: dict[int, tuple[int, ...]] = field(default_factory=dict)
    _logged_notes: set[str] = field(default_factory=set)

    def __repr__(self) -> str:
        return f"Model(n_classes={self.n_classes}, scale={self._fitted.classes.grid.stride})"

    @property
    def classes_(self) -> Array:
        """The (K,) class numbers, ascending, as int32."""
        return np.sort(self._fitted.numbers)

    @property
    def n_classes(self) -> int:
        """The number of classes, K."""
        return len(self._fitted.numbers)

    @property
    def pixel_size(self) -> PixelSize | None:
        """The side of a training pixel in metres; (height, width) if not square; or None."""
        sides = self._fitted.profile.pixel_size
        return sides[0] if sides and sides[0] == sides[1] else sides

    @property
    def channel_names(self) -> tuple[str, ...] | None:
        """The channel names of the training images, or None."""
        return self._fitted.profile.channel_names

    @property
    def normalize(self) -> bool:
        """Whether each image is scaled to its own robust range."""
        return self._fitted.normalize

    def predict(
        self,
        image: Any,
        mask: ArrayLike | None = None,
        connected: bool = False,
        channel_axis: int | None = -1,
        alpha: bool | None = None,
        *,
        stack_axis: int | None = None,
        pixel_size: PixelSize | None = None,
        channel_names: Sequence[str] | None = None,
    ) -> Array:
        """Label an image. A label depends only on the model and the pixels near it.

        Parameters
        ----------
        image : array_like, shape (H, W) or (H, W, C)
            As for `segment`. Values of the training images' type are taken as they are, unless
            the model normalizes. Those of another type are converted to that unit.
        mask : array_like, shape (H, W), optional
            True at the valid pixels.
        connected : bool, default False
            Number each connected component on its own.
        channel_axis : int, default -1
            The axis of the bands.
        alpha : bool, optional
            Whether the last channel is alpha.
        stack_axis : int, optional
            The axis of the planes of a stack, which the result keeps.
        pixel_size : float or pair of floats, optional
            In metres. If the model has another, the image is resampled.
        channel_names : sequence of str, optional
            If the model has names too, the channels are matched by name.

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
        inputs = ImageInput(
            image, mask, None, channel_axis, alpha, stack_axis, pixel_size, channel_names
        )
        return predict_map(self, inputs, "labels", connected)

    def predict_proba(
        self,
        image: Any,
        mask: ArrayLike | None = None,
        channel_axis: int | None = -1,
        alpha: bool | None = None,
        *,
        stack_axis: int | None = None,
        pixel_size: PixelSize | None = None,
        channel_names: Sequence[str] | None = None,
    ) -> Array:
        """Estimate the probability of each class at each pixel.

        Parameters
        ----------
        image, mask, channel_axis, alpha, stack_axis, pixel_size, channel_names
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
        inputs = ImageInput(
            image, mask, None, channel_axis, alpha, stack_axis, pixel_size, channel_names
        )
        return predict_map(self, inputs, "probabilities")

    def score_anomaly(
        self,
        image: Any,
        mask: ArrayLike | None = None,
        channel_axis: int | None = -1,
        alpha: bool | None = None,
        *,
        stack_axis: int | None = None,
        pixel_size: PixelSize | None = None,
        channel_names: Sequence[str] | None = None,
    ) -> Array:
        """Score how unlike the training images the texture around each pixel is.

        The score suits uniform textures only: where good samples vary, defects hide in that.

        Parameters
        ----------
        image, mask, channel_axis, alpha, stack_axis, pixel_size, channel_names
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
        inputs = ImageInput(
            image, mask, None, channel_axis, alpha, stack_axis, pixel_size, channel_names
        )
        return predict_map(self, inputs, "anomaly")

    def create_predictor(self, image: Any) -> Predictor:
        """Match the model to one image, to predict its tiles or several maps at once.

        Parameters
        ----------
        image : array_like or ImageSource
            The whole image. A sample is read if the model normalizes, or has another data type.

        Returns
        -------
        predictor : callable
            `predictor(tile, outputs)` returns a dict of the maps "labels", "probabilities" or
            "anomaly". Tiles start at multiples of its `alignment`, with `halo` pixels of context.
            Its `notes` describe any conversion of the image, which `predict` logs.

        Examples
        --------
        >>> import numpy as np, qtexture as qt
        >>> image = np.random.default_rng(0).normal(size=(128, 128))
        >>> qt.fit(image).create_predictor(image).halo
        128
        """
        return create_predictor(self._fitted, as_source(image))

    def save(self, path: PathLike, force: bool = False) -> None:
        """Write the model as a versioned archive of plain arrays, which `load` reads.

        Parameters
        ----------
        path : str or path-like
            The file to write. It replaces only another model.
        force : bool, default False
            Replace any file.

        Examples
        --------
        >>> import numpy as np, qtexture as qt, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     qt.fit(np.zeros((32, 32))).save(f"{directory}/flat.model")
        """
        from .io.model_file import StoredModel, write_model

        write_model(path, StoredModel(self._fitted, self.class_names, self.class_colors), force)


def predict_map(model: Model, inputs: ImageInput, output: str, connected: bool = False) -> Any:
    """Return the map `output` of an image or a stack. Log each conversion once for each model."""
    check_not_connected(connected, inputs.image)
    band_count = len(model._fitted.transform.offset)

    def predict_plane(plane: ImageInput) -> Any:
        shape = getattr(plane.image, "shape", ())
        if plane.alpha is None and band_count in (2, 4) and len(shape) == 3 and band_count in shape:
            plane = plane._replace(alpha=False)  # the last band is data, even if it is binary
        source = plane.open_source()
        check_min_size(source.shape, MIN_SIDE)
        predictor = model.create_predictor(source)
        for note in predictor.notes:
            if note not in model._logged_notes:
                model._logged_notes.add(note)
                logging.getLogger("qtexture").warning(note)
        values = compute_map(source, predictor, output, is_lazy(plane.image))
        return label_components(values) if connected else values

    return map_planes(predict_plane, inputs)


def compute_map(source: ImageSource, predictor: Predictor, output: str, as_dask: bool) -> Any:
    """Return the map `output` of `source`, in memory or as a lazy Dask array."""
    if not as_dask:
        return predict_source(source, predictor, (output,))[output]
    require_large_extra("a Dask or Zarr array")
    from .tiling.lazy import predict_lazily

    return predict_lazily(source, predictor, output)


def create_model(
    result: FitResult,
    class_names: ClassNames | None = None,
    class_colors: ClassColors | None = None,
) -> Model:
    """Complete a fit with its anomaly model, names and colours."""
    numbers = result.model.numbers
    get_label_colors(numbers, class_colors)  # validates them
    colors = {int(number): tuple(map(int, color)) for number, color in (class_colors or {}).items()}
    names = resolve_class_names(class_names, numbers)
    return Model(result.add_anomaly_model().model, names, colors)


def check_not_connected(connected: bool, image: Any) -> None:
    """Raise `ParameterError` if components are requested of a lazy array."""
    if connected and is_lazy(image):
        raise ParameterError("connected", "needs the whole label map in memory, not a lazy array")


def validate_options(
    n_classes: int | None = None,
    detail: float = 1.0,
    scale: float | None = None,
    random_state: Any = 0,
    normalize: bool = False,
    method: str = DEFAULT_METHOD,
) -> FitOptions:
    """Check the options of `fit` that do not describe its images."""
    check_choice("method", method, [name for name, each in METHODS.items() if each.supports_models])
    return FitOptions.validate(n_classes, detail, scale, random_state, normalize)


def fit_images(inputs: ImageInput, options: FitOptions) -> FitResult:
    """Fit to the images of `inputs`. The result is for `create_model` and `validate_fit`."""
    pairs = ((each.open_source(), each.markers) for each in iterate_training_inputs(inputs))
    has_markers = inputs.markers is not None
    examples = collect_examples(pairs, has_markers, isinstance(inputs.image, Sequence))
    return fit_examples(select_examples(examples, has_markers), options)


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
    *,
    normalize: bool = False,
    stack_axis: int | None = None,
    pixel_size: PixelSize | None = None,
    channel_names: Sequence[str] | None = None,
) -> Model:
    """Learn the texture classes of one image, or of several.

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
        The seed of the samples of a large image.
    method : str, default "multiscale"
        The only method that has models.
    alpha : bool, optional
        Whether the last channel is alpha.
    class_names : mapping or sequence of str, optional
        By class number, or in the order of the classes.
    class_colors : mapping of int to (int, int, int), optional
        RGB colours by class number, for overlays and polygons.
    normalize : bool, default False
        Scale each image to its own robust range, here and in `predict`. Use it for images of
        arbitrary exposure that each hold similar classes.
    stack_axis : int, optional
        The axis of the planes of each image, which are then stacks. `mask` and `markers` have that
        axis too, and no channel axis; a mask of two axes serves every plane.
    pixel_size : float or pair of floats, optional
        The size of a pixel in metres, or its height and width. The model stores it.
    channel_names : sequence of str, optional
        A name for each band. The model stores them.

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
    options = validate_options(n_classes, detail, scale, random_state, normalize, method)
    inputs = ImageInput(
        images, mask, markers, channel_axis, alpha, stack_axis, pixel_size, channel_names
    )
    return create_model(fit_images(inputs, options), class_names, class_colors)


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
    from .io.model_file import read_model

    return Model(*read_model(path))
