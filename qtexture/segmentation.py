"""`segment`: validate the input, run a method, and number its classes."""

from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._core.preprocessing import crop_to_valid, is_lazy, prepare_rgb, validate_image
from ._core.threads import limit_blas_threads
from ._core.validation import (
    ParameterError,
    check_choice,
    check_class_count,
    check_options,
    create_rng,
)
from .fitting import FitOptions, fit_examples
from .methods import DEFAULT_METHOD, METHODS
from .methods.multiscale.config import DEFAULTS, Config
from .model import check_not_connected, predict_lazily
from .stages.labels import label_components, relabel_by_area
from .training_data import check_marker_count, create_example, prepare_image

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
    **options
        The method's own. "multiscale" has `detail` (above 1 for more classes, below 1 for fewer)
        and `scale` (the size of the texture's grain, in pixels).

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
    if METHODS[method].supports_models:
        check_options(segment_by_model, method, options)
        with limit_blas_threads():  # once, as setting the limit is slow
            labels = segment_by_model(
                image, n_classes, mask, markers, channel_axis, random_state, alpha, **options
            )
        return label_components(labels) if connected else labels

    run = METHODS[method].load_module().segment
    check_options(run, method, options if markers is None else {**options, "markers": None})
    n_classes, rng = check_class_count(n_classes), create_rng(random_state)
    if is_lazy(image):
        raise ParameterError(
            "method", f"{method!r} needs the whole image in memory: pass np.asarray(image)"
        )
    whole = validate_image(image, mask, channel_axis, alpha)
    labels = np.zeros(whole.shape, np.int32)
    if not whole.is_blank():
        cropped, box = crop_to_valid(whole, _MIN_CROP_SIDE)
        with limit_blas_threads():
            classes = run(prepare_rgb(cropped), cropped.valid_mask, n_classes, rng, **options)
        labels[box] = relabel_by_area(classes, cropped.valid_mask)
    return label_components(labels) if connected else labels


def segment_by_model(
    image: Any,
    n_classes: int | None = None,
    mask: Any = None,
    markers: Any = None,
    channel_axis: int | None = -1,
    random_state: Any = 0,
    alpha: bool | None = None,
    config: Config = DEFAULTS,
    *,
    detail: float = 1.0,
    scale: float | None = None,
) -> Any:
    """Run the default method with `config`: `fit`, then `predict`, sharing the features."""
    options = FitOptions.validate(n_classes, detail, scale, random_state)
    source, box, shape = prepare_image(image, mask, channel_axis, alpha)
    example = create_example(source, box, shape, markers, config)
    if example is None:
        if is_lazy(image):
            raise ParameterError("image", "has too few valid pixels to learn classes from")
        return np.zeros(shape, np.int32)
    if markers is not None:
        check_marker_count(len(example.markers))
    result = fit_examples([example], options, config)
    if is_lazy(image):
        return predict_lazily(source, result.predictor, "labels")
    labels = result.predict_training_image()
    if markers is None:
        labels = result.restore_missing_classes(labels) if n_classes else labels
        valid_mask = labels > 0
        labels = relabel_by_area(labels, None if valid_mask.all() else valid_mask)
    else:
        rows, columns, marker_ids = example.markers.T
        labels[rows, columns] = marker_ids * (labels[rows, columns] > 0)
    return result.predictor.uncrop_map("labels", labels, box, shape)
