"""Estimate a model's accuracy on markers that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ._core.arrays import Array
from ._core.threads import limit_blas_threads
from ._core.validation import ClassNames, ParameterError, resolve_class_names
from .inputs import ImageInput
from .methods.multiscale.pipeline import FitResult, convert_markers, locate_markers
from .methods.multiscale.supervised import predict_left_out
from .model import fit_images, validate_options

if TYPE_CHECKING:
    from pandas import DataFrame

ACCURACY_CAVEAT = (
    "The accuracy on all pixels is typically about 10 points lower or higher, and at worst nearly "
    "30: strokes avoid borders, weight rare classes like common ones, and miss unmarked classes."
)
_MAX_LISTED_CLASSES = 5


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """How well left-out markers were predicted. Made by `cross_validate`.

    Attributes
    ----------
    accuracy : float
        The fraction of the left-out marker pixels that got their class. On all pixels, the
        accuracy is typically about 10 points lower or higher.
    unit : {"image", "stroke"}
        What was left out. Left-out strokes say little about other images.
    per_class : DataFrame
        `label`, `name`, `pixels`, `recall`, `precision` and `iou`. A class that is marked in only
        one unit cannot be tested, and has 0 `pixels`.
    per_image : DataFrame
        `image` (its index among the inputs or planes), `pixels` and `accuracy`.
    confusion : DataFrame
        Pixel counts, with a row for each marked class and a column for each predicted one.

    Examples
    --------
    >>> import numpy as np, qtexture as qt
    >>> image = np.random.default_rng(0).normal(size=(96, 96))
    >>> image[:, 48:] += 9
    >>> markers = np.zeros((96, 96), int)
    >>> markers[20::50, 5:30], markers[20::50, 65:90] = 1, 2
    >>> qt.cross_validate(image, markers).confusion.values.tolist()
    [[50, 0], [0, 50]]
    """

    accuracy: float
    unit: Literal["image", "stroke"]
    per_class: DataFrame
    per_image: DataFrame
    confusion: DataFrame

    def format_summary(self, image_names: Sequence[Any] | None = None) -> str:
        """Return the accuracy, the weakest class and the worst image as one line."""
        classes = self.per_class
        titles = classes["name"].where(classes["name"] != "", classes["label"].astype(str))
        weakest = classes["recall"].idxmin()
        clauses = [
            f"accuracy on left-out {self.unit}s {self.accuracy:.1%}",
            f"weakest class {titles[weakest]} ({classes['recall'][weakest]:.1%})",
        ]
        if len(self.per_image) > 1:
            row = self.per_image["accuracy"].idxmin()
            index, accuracy = self.per_image.at[row, "image"], self.per_image.at[row, "accuracy"]
            name = index if image_names is None else image_names[index]
            clauses.append(f"worst image {name} ({accuracy:.1%})")
        if untested := titles[classes["pixels"] == 0].tolist():
            listed = ", ".join(untested[:_MAX_LISTED_CLASSES])
            if len(untested) > _MAX_LISTED_CLASSES:
                listed += f" and {len(untested) - _MAX_LISTED_CLASSES} more"
            clauses.append(f"not tested, as only one {self.unit} has it: class {listed}")
        return "; ".join(clauses)


def cross_validate(
    images: Any, markers: Any, class_names: ClassNames | None = None, **options: Any
) -> CrossValidation:
    """Predict the markers of each image, or of each stroke of one image, from all the others.

    Parameters
    ----------
    images : array_like, or iterable of array_like
        As for `fit`. Whole images are left out if some class is marked in two of them.
    markers : array_like, sparse array or iterable
        As for `fit`. A stroke is an 8-connected component of one class.
    class_names : mapping or sequence of str, optional
        For the column `name`.
    **options
        The other options of `fit`.

    Returns
    -------
    CrossValidation
        `accuracy`, and the DataFrames `per_class`, `per_image` and `confusion`.

    Examples
    --------
    >>> import numpy as np, qtexture as qt
    >>> images = np.random.default_rng(0).normal(size=(3, 96, 96))
    >>> images[:, :, 48:] += 9
    >>> markers = np.zeros((96, 96), int)
    >>> markers[10:80, 20], markers[10:80, 75] = 1, 2
    >>> result = qt.cross_validate(list(images), markers)
    >>> result.unit, result.accuracy
    ('image', 1.0)
    """
    if markers is None:
        raise ParameterError("markers", "must be given, as only marked pixels can be scored")
    options.pop("class_colors", None)
    input_options = {name: options.pop(name) for name in ImageInput._fields if name in options}
    inputs = ImageInput(images, markers=markers, **input_options)
    result = validate_fit(fit_images(inputs, validate_options(**options)), class_names)
    if result is None:
        raise ParameterError("markers", "must have two separate strokes of some class")
    return result


def validate_fit(
    result: FitResult, class_names: ClassNames | None = None
) -> CrossValidation | None:
    """Cross-validate a fit. Return None if it has no class that is marked twice."""
    parts = result.data.parts
    examples = sorted({part.example for part in parts}, key=lambda example: example.index)
    if len(examples[0].markers) == 0:
        return None
    # A marker's key is its flat index in an array of all images. That has a spare row and column,
    # so that no neighbour wraps around.
    height, width = np.max([example.source.shape for example in examples], axis=0) + 1

    def compute_keys(image_index: int, points: Array) -> Array:
        return (image_index * height + points[:, 0]) * width + points[:, 1]

    all_points = locate_markers(result.data)
    located = zip(parts, all_points, strict=True)
    keys = np.concatenate([compute_keys(part.example.index, each[0]) for part, each in located])
    numbers, markers = convert_markers([points for _, points in all_points])
    marked = np.concatenate([each.labels for each in markers])

    unit: Literal["image", "stroke"] = "image"
    groups = images = keys // (height * width)
    if not _find_testable(marked, groups).any():
        all_keys = np.concatenate([compute_keys(each.index, each.markers) for each in examples])
        marker_ids = np.concatenate([each.markers[:, 2] for each in examples])
        strokes = _label_strokes(all_keys, marker_ids, width)
        unit, groups = "stroke", strokes[all_keys.searchsorted(keys)]
    scored = np.flatnonzero(_find_testable(marked, groups))
    if len(scored) == 0:
        return None
    scored = scored[np.unique(keys[scored], return_index=True)[1]]  # parts may overlap

    part_groups = np.split(groups, np.cumsum([len(each.labels) for each in markers])[:-1])
    with limit_blas_threads():
        predicted = np.concatenate(predict_left_out(result.data.training, markers, part_groups))
    names = resolve_class_names(class_names, numbers)
    return _tabulate(unit, numbers, names, images[scored], marked[scored], predicted[scored])


def _find_testable(classes: Array, groups: Array) -> Array:
    """Return whether another group has each marker's class too."""
    some_group = np.zeros(classes.max() + 1, groups.dtype)  # any one group of each class
    some_group[classes] = groups
    has_other_group = np.bincount(classes, groups != some_group[classes]) > 0
    return has_other_group[classes]


def _label_strokes(keys: Array, marker_ids: Array, width: int) -> Array:
    """Number the 8-connected components of each marker ID. `keys` are ascending flat indices."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = []
    for offset in 1, width - 1, width, width + 1:  # the right neighbour, and the three below
        neighbours = keys.searchsorted(keys + offset).clip(max=len(keys) - 1)
        is_edge = (keys[neighbours] == keys + offset) & (marker_ids[neighbours] == marker_ids)
        edges.append([np.flatnonzero(is_edge), neighbours[is_edge]])
    starts, ends = np.hstack(edges)
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), (len(keys), len(keys)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _tabulate(
    unit: Literal["image", "stroke"],
    numbers: Array,
    names: dict[int, str],
    images: Array,
    marked: Array,
    predicted: Array,
) -> CrossValidation:
    import pandas as pd

    class_count = len(numbers)
    pairs = marked * class_count + predicted
    counts = np.bincount(pairs, minlength=class_count**2).reshape(class_count, class_count)
    correct, marked_counts, predicted_counts = counts.diagonal(), counts.sum(1), counts.sum(0)
    correct = np.where(marked_counts > 0, correct, np.nan)
    per_class = pd.DataFrame(
        {
            "label": numbers,
            "name": [names.get(number, "") for number in numbers.tolist()],
            "pixels": marked_counts,
            "recall": correct / marked_counts.clip(1),
            "precision": correct / predicted_counts.clip(1),
            "iou": correct / (marked_counts + predicted_counts - correct),
        }
    )
    is_correct = pd.Series(marked == predicted).groupby(pd.Index(images, name="image"))
    per_image = is_correct.agg(pixels="size", accuracy="mean").reset_index()
    confusion = pd.DataFrame(
        counts, pd.Index(numbers, name="marked"), pd.Index(numbers, name="predicted")
    )
    return CrossValidation(
        float((marked == predicted).mean()), unit, per_class, per_image, confusion
    )
