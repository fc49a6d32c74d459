"""Estimate a model's accuracy on markers that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ._core.arrays import Array
from ._core.palette import ClassColors
from ._core.threads import limit_blas_threads
from ._core.validation import ClassNames, ParameterError, resolve_class_names
from .methods.multiscale.pipeline import FitResult, convert_markers, locate_markers
from .methods.multiscale.supervised import predict_left_out
from .methods.multiscale.training_data import Example
from .model import Model, create_model, fit_images

if TYPE_CHECKING:
    from pandas import DataFrame

ACCURACY_CAVEAT = (
    "The accuracy on all pixels is typically about 10 points lower or higher, and at worst nearly "
    "30: strokes avoid borders, weight rare classes like common ones, and miss unmarked classes."
)
_MAX_LISTED_CLASSES = 5
_TOO_FEW_MARKERS = "must have two separate strokes of some class, so that one can be left out"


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
        classes = self.per_class.assign(title=self.per_class.apply(_format_class, axis=1))
        is_tested = classes["pixels"] > 0
        weakest = classes.loc[classes["recall"].idxmin()]
        clauses = [
            f"accuracy on left-out {self.unit}s {self.accuracy:.1%}",
            f"weakest class {weakest['title']} ({weakest['recall']:.1%})",
        ]
        if len(self.per_image) > 1:
            row = self.per_image["accuracy"].idxmin()
            index, accuracy = self.per_image.at[row, "image"], self.per_image.at[row, "accuracy"]
            name = index if image_names is None else image_names[index]
            clauses.append(f"worst image {name} ({accuracy:.1%})")
        if not is_tested.all():
            titles = classes["title"][~is_tested].tolist()
            untested = ", ".join(titles[:_MAX_LISTED_CLASSES])
            if len(titles) > _MAX_LISTED_CLASSES:
                untested += f" and {len(titles) - _MAX_LISTED_CLASSES} more"
            clauses.append(f"not tested, as only one {self.unit} has it: class {untested}")
        return "; ".join(clauses)


def _format_class(row: Any) -> str:
    return str(row["name"] or row["label"])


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
    result = validate_fit(fit_images(images, markers=markers, **options), class_names)
    if result is None:
        raise ParameterError("markers", _TOO_FEW_MARKERS)
    return result


def fit_and_validate(
    images: Any,
    markers: Any,
    class_names: ClassNames | None = None,
    class_colors: ClassColors | None = None,
    **options: Any,
) -> tuple[Model, CrossValidation | None]:
    """Return the results of `fit` and `validate_fit`, which share the features."""
    result = fit_images(images, markers=markers, **options)
    return create_model(result, class_names, class_colors), validate_fit(result, class_names)


def validate_fit(
    result: FitResult, class_names: ClassNames | None = None
) -> CrossValidation | None:
    """Cross-validate a fit. Return None if it has no class that is marked twice."""
    parts = result.data.parts
    if len(parts[0].example.markers) == 0:
        return None
    numbers, markers = convert_markers(result.data)
    pixels = _index_marker_pixels(result)
    examples = list(dict.fromkeys(part.example for part in parts))
    images = np.concatenate([np.full(len(each.markers), each.index) for each in examples])[pixels]
    marked = np.concatenate([each.labels for each in markers])

    unit: Literal["image", "stroke"] = "image"
    groups = images
    if not _find_testable(marked, groups).any():
        unit, groups = "stroke", _number_strokes(examples)[pixels]
    is_scored = _find_testable(marked, groups)
    if not is_scored.any():
        return None
    part_groups = np.split(groups, np.cumsum([len(each.labels) for each in markers])[:-1])
    with limit_blas_threads():
        predicted = np.concatenate(predict_left_out(result.data.training, markers, part_groups))

    scored = np.flatnonzero(is_scored)
    scored = scored[np.unique(pixels[scored], return_index=True)[1]]  # parts may overlap
    names = resolve_class_names(class_names, numbers)
    return _tabulate(unit, numbers, names, images[scored], marked[scored], predicted[scored])


def _index_marker_pixels(result: FitResult) -> Array:
    """Return the index of each part's markers in the concatenated markers of the examples."""
    first_indices: dict[Example, int] = {}
    indices = []
    for part, (points, _) in zip(result.data.parts, locate_markers(result.data), strict=True):
        example, width = part.example, part.example.source.shape[1]
        first_indices.setdefault(example, sum(len(each.markers) for each in first_indices))
        all_sites, sites = (each[:, 0] * width + each[:, 1] for each in (example.markers, points))
        indices.append(first_indices[example] + all_sites.searchsorted(sites))
    return np.concatenate(indices)


def _find_testable(classes: Array, groups: Array) -> Array:
    """Return whether another group has each pixel's class too."""
    any_group = np.zeros(classes.max() + 1, groups.dtype)
    any_group[classes] = groups
    return (np.bincount(classes, groups != any_group[classes]) > 0)[classes]


def _number_strokes(examples: list[Example]) -> Array:
    """Number the 8-connected components of each class, for the markers of all `examples`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    strokes, stroke_count = [], 0
    for example in examples:
        rows, columns, marker_ids = example.markers.T
        pitch = example.source.shape[1] + 1  # no neighbour wraps around to the next row
        sites, edges = rows * pitch + columns, []  # ascending
        for offset in 1, pitch - 1, pitch, pitch + 1:
            others = sites.searchsorted(sites + offset).clip(max=len(sites) - 1)
            is_edge = (sites[others] == sites + offset) & (marker_ids[others] == marker_ids)
            edges.append([np.flatnonzero(is_edge), others[is_edge]])
        ends = np.hstack(edges)
        graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(sites), len(sites)))
        count, components = connected_components(graph, directed=False)
        strokes.append(stroke_count + components)
        stroke_count += count
    return np.concatenate(strokes)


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
