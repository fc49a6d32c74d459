"""Validate single arguments. Each error names the parameter and the cause."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array

type ClassNames = Mapping[int, str] | Sequence[str]


class ParameterError(ValueError):
    """An invalid argument. The message is `parameter` followed by `reason`.

    A front end substitutes its own name for the parameter, such as `--classes` for `n_classes`.
    """

    def __init__(self, parameter: str, reason: str) -> None:
        super().__init__(parameter, reason)
        self.parameter, self.reason = parameter, reason

    def __str__(self) -> str:
        return f"{self.parameter} {self.reason}"


def check_integer(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int, if it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < minimum:
        raise ParameterError(name, f"must be at least {minimum}, not {value}")
    return int(value)


def check_positive(name: str, value: Any, allow_zero: bool = False) -> float:
    """Return `value` as a float, if it is finite and positive."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not allow_zero):
        bound = "0 or more" if allow_zero else "above 0"
        raise ParameterError(name, f"must be finite and {bound}, not {value}")
    return number


def check_pixel_size(pixel_size: Any) -> tuple[float, float]:
    """Return the height and width of a pixel, if `pixel_size` is one or two positive numbers."""
    if np.shape(pixel_size) not in ((), (2,)):
        raise ParameterError("pixel_size", f"must be one or two numbers, not {pixel_size!r}")
    height, width = np.resize(pixel_size, 2).tolist()
    return check_positive("pixel_size", height), check_positive("pixel_size", width)


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> Any:
    """Return `value`, if it is one of `choices`."""
    choices = list(choices)
    if value not in choices:
        raise ParameterError(name, f"must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_maximum(name: str, value: float, maximum: float) -> None:
    """Raise `ParameterError` if `value` exceeds `maximum`."""
    if value > maximum:
        raise ParameterError(name, f"must be at most {maximum}, not {value:g}")


def check_min_size(shape: tuple[int, ...], window: int) -> None:
    """Raise `ParameterError` if an image of `shape` is smaller than `window` on either axis."""
    if min(shape[:2]) < window:
        raise ParameterError(
            "image",
            f"is too small for the window: it is {shape[0]}x{shape[1]} pixels, "
            f"and the minimum is {window}x{window}",
        )


def check_class_count(n_classes: Any) -> int | None:
    """Return `n_classes`, if it is None or a positive integer."""
    return None if n_classes is None else check_integer("n_classes", n_classes)


def create_rng(random_state: Any) -> np.random.Generator:
    """Return a generator for `random_state`: None, a non-negative seed or a generator."""
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_integer("random_state", random_state, minimum=0)
    return np.random.default_rng(random_state)


@functools.cache
def get_option_names(function: Callable[..., Any]) -> list[str]:
    """Return the names of the keyword-only parameters of `function`."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


def check_options(function: Callable[..., Any], method: str, options: Iterable[str]) -> None:
    """Raise `TypeError` unless each of `options` is a keyword-only parameter of `function`."""
    known = get_option_names(function)
    for name in options:
        if name not in known:
            raise TypeError(f"method {method!r} takes no {name!r}; it takes {', '.join(known)}")


def check_numeric(name: str, dtype: np.dtype[Any]) -> None:
    """Raise `TypeError` unless `dtype` holds real numbers or booleans."""
    if dtype.kind not in "fiub":
        raise TypeError(f"{name} must be real numbers, not {dtype}")


def is_integral(values: Array) -> bool:
    """Return whether all of the real `values` are integers, whatever their type."""
    return values.dtype.kind != "f" or bool(
        (np.isfinite(values) & (values == values.round())).all()
    )


def check_plane(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return `values` as a numeric array of the image's `shape` (H, W), with 0 for NaN."""
    array = np.asarray(values)
    check_numeric(name, array.dtype)
    check_shape(name, array.shape, shape)
    return np.nan_to_num(array) if array.dtype.kind == "f" else array


def check_shape(name: str, shape: tuple[int, ...], image_shape: tuple[int, ...]) -> None:
    """Raise `ParameterError` unless `shape` equals `image_shape`."""
    if tuple(shape) != tuple(image_shape):
        raise ParameterError(name, f"must have the image's shape {tuple(image_shape)}, not {shape}")


def validate_integer_map(name: str, values: ArrayLike) -> Array:
    """Return `values` as a non-empty (H, W) array of integers, of any sign and any real type."""
    array = np.asarray(values)
    check_numeric(name, array.dtype)
    if array.ndim != 2 or array.size == 0:
        raise ParameterError(name, f"must be a non-empty (H, W) array, not of shape {array.shape}")
    if not is_integral(array):
        raise ParameterError(name, "must be integers, but has fractions, NaN or infinity")
    return array


def validate_labels(labels: ArrayLike, name: str = "labels") -> Array:
    """Return `labels` as a non-empty (H, W) array of non-negative integers, of an integer type."""
    array = np.asarray(labels)
    if array.dtype.kind not in "iub":
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    validate_integer_map(name, array)
    if array.min() < 0:
        raise ParameterError(name, f"must not be negative, but the minimum is {array.min()}")
    return array.astype(np.uint8) if array.dtype == bool else array


def resolve_class_names(class_names: ClassNames | None, classes: ArrayLike) -> dict[int, str]:
    """Return `class_names` as a dict of class number to name. Label 0 in `classes` is ignored.

    A sequence names the classes 1 to K if those include all `classes`, and otherwise `classes` in
    ascending order.
    """
    if class_names is None:
        return {}
    if isinstance(class_names, str):
        raise TypeError(f"class_names must be a mapping or a sequence, not {class_names!r}")
    if isinstance(class_names, Mapping):
        return {check_integer("a key of class_names", k): str(v) for k, v in class_names.items()}
    names, numbers = list(map(str, class_names)), np.setdiff1d(classes, [0]).astype(int).tolist()
    if max(numbers, default=0) <= len(names):
        return dict(enumerate(names, 1))
    if len(names) != len(numbers):
        raise ParameterError(
            "class_names", f"has {len(names)} names, but there are {len(numbers)} classes"
        )
    return dict(zip(numbers, names, strict=True))


def require_large_extra(subject: str, packages: Iterable[str] = ("dask",)) -> None:
    """Raise `ImportError` if one of `packages` is missing. `subject` begins the message."""
    if not all(map(find_spec, packages)):
        raise ImportError(
            f"{subject} needs the packages of the `large` extra: "
            'pip install "dask[array,distributed]"'
        )
