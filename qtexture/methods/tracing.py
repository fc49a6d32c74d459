"""The entry points of a method whose pipeline returns every intermediate result."""

import functools
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.preprocessing import prepare_rgb, validate_image
from .._core.threads import limit_blas_threads
from .._core.validation import ParameterError, check_class_count, check_options, create_rng


def create_segment_function(pipeline: Callable[..., Any]) -> Callable[..., Array]:
    """Return the method's `segment`: it has the signature of `pipeline`, and returns its labels."""

    @functools.wraps(pipeline)
    def segment(*arguments: Any, **options: Any) -> Any:
        return pipeline(*arguments, **options).labels

    return segment


def trace_pipeline[Trace](
    pipeline: Callable[..., Trace],
    method: str,
    image: ArrayLike,
    n_classes: int | None,
    random_state: Any,
    options: dict[str, Any],
) -> Trace:
    """Validate and prepare the arguments as `qtexture.segment` does, and run `pipeline`."""
    check_options(pipeline, method, options)
    n_classes, rng = check_class_count(n_classes), create_rng(random_state)
    masked_image = validate_image(image)
    if masked_image.is_blank():
        raise ParameterError("image", "has no valid pixels: all are transparent or NaN")
    rgb = prepare_rgb(masked_image)
    with limit_blas_threads():
        return pipeline(rgb, masked_image.valid_mask, n_classes, rng, **options)
