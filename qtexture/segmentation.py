"""`segment`: validate the input, run a method, and number its classes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core.arrays import Array
from ._core.preprocessing import (
    MAX_PIXELS,
    MIN_SIDE,
    crop_to_valid,
    is_lazy,
    prepare_rgb,
    validate_image,
)
from ._core.threads import limit_blas_threads
from ._core.validation import (
    ParameterError,
    check_choice,
    check_class_count,
    check_options,
    create_rng,
)
from .inputs import ImageInput, map_planes
from .methods import DEFAULT_METHOD, METHODS
from .methods.multiscale.config import DEFAULTS, Config
from .methods.multiscale.pipeline import fit_examples
from .methods.multiscale.prediction import Predictor
from .methods.multiscale.training_data import collect_examples, create_example, select_examples
from .model import (
    check_not_connected,
    compute_map,
    create_model,
    fit_images,
    predict_map,
    validate_options,
)
from .stages.labels import label_components, relabel_by_area
from .tiling.sources import ImageSource, as_source

_MIN_CROP_SIDE = 49  # the widest default window of the papers' methods


@overload
def segment(image: NDArray[Any], *arguments: Any, **options: Any) -> NDArray[np.int32]: ...
@overload
def segment(image: Any, *arguments: Any, **options: Any) -> Any: ...
def segment(
    image: ArrayLike,
    method: str = DEFAULT_METHOD,
    n_classes: int | None = None,
    mask: ArrayLike | None = None,
    markers: ArrayLike | None = None,
    connected: bool = False,
    channel_axis: int | None = -1,
    random_state: int | np.random.Generator | None = 0,
    alpha: bool | None = None,
    stack_axis: int | None = None,
    **options: Any,
) -> Any:
    """Label each pixel with its texture class.

    Parameters
    ----------
    image : array_like, shape (H, W) or (H, W, C)
        Integers or floats of any range, with up to 512 bands; 1 or 3 for the papers' methods.
    method : str, default "multiscale"
        Or "shi-funt", "schettini-pessina", "hoang" or "panjwani-healey".
    n_classes : int, optional
        The number of classes. By default the method estimates it.
    mask : array_like, shape (H, W), optional
        True at the valid pixels. Masked, transparent and NaN pixels get 0 and have no influence.
    markers : array_like or sparse array, shape (H, W), optional
        Class numbers, which the result keeps, and 0 where unmarked. "multiscale" only.
    connected : bool, default False
        Number each connected component on its own.
    channel_axis : int, default -1
        The axis of the bands. A (3, H, W) array is recognized without it.
    random_state : int, Generator or None, default 0
        The seed of the methods that draw random numbers.
    alpha : bool, optional
        Whether the last channel is alpha. By default a second or fourth channel is, if nearly
        all of it is fully opaque or fully transparent.
    stack_axis : int, optional
        The axis of the planes of a stack, which `mask`, `markers` and the result have too.
        "multiscale" gives all planes one set of classes; the other methods take each on its own.
    **options
        The method's own. "multiscale" has `detail` (above 1 for more classes, below 1 for fewer),
        `scale` (the size of the texture's grain, in pixels) and, for stacks, `normalize`.

    Returns
    -------
    labels : ndarray of int32, shape (H, W)
        1 to K by descending area. A lazy Dask array if `image` is a Dask or Zarr array.

    Examples
    --------
    >>> import numpy as np, qtexture as qt
    >>> y, x = np.indices((128, 128))
    >>> image = np.where(x < 80, np.sin(x), np.sin(y))
    >>> qt.segment(image)[64, [0, -1]].tolist()
    [1, 2]
    """
    check_choice("method", method, METHODS)
    check_not_connected(connected, image)
    inputs = ImageInput(image, mask, markers, channel_axis, alpha, stack_axis)
    run_method = load_method_function(method)
    if METHODS[method].supports_models:
        check_options(run_method, method, options)
        with limit_blas_threads():  # once, as setting the limit is slow
            return run_method(inputs, n_classes, connected, random_state, **options)

    check_options(run_method, method, list(options) if markers is None else [*options, "markers"])
    n_classes = check_class_count(n_classes)
    if is_lazy(image):
        raise ParameterError(
            "method", f"{method!r} needs the whole image in memory: pass np.asarray(image)"
        )

    def segment_plane(plane: ImageInput) -> Array:
        rng = create_rng(random_state)
        whole = validate_image(plane.image, plane.mask, plane.channel_axis, plane.alpha)
        labels = np.zeros(whole.shape, np.int32)
        if not whole.is_blank():
            cropped, box = crop_to_valid(whole, _MIN_CROP_SIDE)
            rgb, valid_mask = prepare_rgb(cropped), cropped.valid_mask
            with limit_blas_threads():
                classes = run_method(rgb, valid_mask, n_classes, rng, **options)
            labels[box] = relabel_by_area(classes, valid_mask)
        return label_components(labels) if connected else labels

    return map_planes(segment_plane, inputs)


def load_method_function(method: str) -> Callable[..., Any]:
    """Return the function that runs `method`. Its keyword-only parameters are the options."""
    entry = METHODS[method]
    return _segment_by_model if entry.supports_models else entry.load_module().segment


def _segment_by_model(
    inputs: ImageInput,
    n_classes: int | None,
    connected: bool,
    random_state: Any,
    *,
    detail: float = 1.0,
    scale: float | None = None,
    normalize: bool = False,
) -> Any:
    """Run the default method: `fit`, then `predict`."""
    options: dict[str, Any] = {"detail": detail, "scale": scale, "normalize": normalize}
    options |= {"n_classes": n_classes, "random_state": random_state}
    if inputs.stack_axis is not None:
        if not is_lazy(inputs.image):  # `fit` would take a list of planes for a list of stacks
            inputs = inputs._replace(image=np.asanyarray(inputs.image))
        model = create_model(fit_images(inputs, validate_options(**options)))
        return predict_map(model, inputs, "labels", connected)
    source = inputs.open_source()
    predictor = fit_predictor(source, inputs.markers, **options)
    labels = compute_map(source, predictor, "labels", is_lazy(inputs.image))
    return label_components(labels) if connected else labels


def fit_predictor(
    source: ImageSource,
    markers: Any = None,
    outputs: Sequence[str] = ("labels",),
    config: Config = DEFAULTS,
    **fit_options: Any,
) -> Predictor:
    """Return `fit(source, ...).create_predictor(source)` for `outputs`, sharing their features."""
    options = validate_options(**fit_options)
    example = create_example(source)
    if example is not None:
        examples = select_examples([example.attach_markers(markers)], markers is not None)
    elif math.prod(source.shape) > MAX_PIXELS:  # only probes were read
        raise ParameterError("image", "has too few valid pixels to learn classes from")
    else:  # any model gives every pixel the label 0
        examples = collect_examples([(as_source(np.zeros((MIN_SIDE, MIN_SIDE))), None)], False)
        options = options._replace(n_classes=None, scale=None)
    result = fit_examples(examples, options, config)
    if "anomaly" in outputs:
        result = result.add_anomaly_model()
    return result.create_predictor(examples[0])
