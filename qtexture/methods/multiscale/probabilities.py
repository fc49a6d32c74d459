"""Class probabilities, from the classifier's costs and the decoded labels around each pixel."""

import numpy as np

from ..._core.arrays import Array
from ...stages.resizing import resample
from ...stages.smoothing import gaussian_blur
from .working_image import Grid, compute_box_means


def upsample_map(values: Array, factor: float, shape: tuple[int, ...]) -> Array:
    """Enlarge (h, w, C) `values` by `factor` with linear interpolation, and crop to `shape`."""
    taps = []  # the source indices and the weights of the rows, and then those of the columns
    for size, new_size in zip(values.shape, shape, strict=False):
        left, fractions = np.divmod((np.arange(new_size)[:, None] + 0.5) / factor - 0.5, 1)
        taps += [(left + (0, 1)).clip(0, size - 1), np.hstack([1 - fractions, fractions])]
    return resample(values, *taps)


def compute_probabilities(
    costs: Array,
    block_labels: Array,
    labels: Array,
    grid: Grid,
    temperature: float,
    label_bonus: float,
) -> Array:
    """Return (H, W, K): softmax((`label_bonus` f - c) / `temperature`).

    f is a class's fraction of the nearby `block_labels`, and c the mean of its nearby `costs`.
    The class of `labels` (H, W) is then made the most probable, at the expense of the others.
    """
    indicators = block_labels[..., None] == np.arange(costs.shape[1])
    blocks_per_site = len(block_labels) // len(costs)
    site_size = blocks_per_site * grid.block_size
    fractions = compute_box_means(indicators.astype(np.float32), blocks_per_site)
    sigma = 1 if site_size == 4 else 0.5  # in sites: 4 pixels for cells of 4 or 8, 0.5 for pixels
    logits = gaussian_blur(np.float32(label_bonus) * fractions - costs.swapaxes(1, 2), sigma)
    logits /= np.float32(temperature)
    weights = np.exp(logits - logits.max(2, keepdims=True))
    probabilities = upsample_map(
        weights / weights.sum(2, keepdims=True), grid.factor * site_size, labels.shape
    )
    _enforce_argmax(probabilities.reshape(labels.size, -1), labels.ravel())
    return probabilities


def _enforce_argmax(probabilities: Array, labels: Array) -> None:
    """Raise each of (N,) `labels` just above the other classes in (N, K) `probabilities`."""
    label_probabilities = probabilities[np.arange(len(labels)), labels]
    (pixels,) = np.nonzero(label_probabilities < 0.501)  # elsewhere, it is the maximum
    rows = probabilities[pixels]
    label_entries = np.arange(len(pixels)), labels[pixels]
    rows[label_entries] = 0
    max_other = rows.max(1)
    rows[label_entries] = np.maximum(label_probabilities[pixels], 1.002 * max_other)
    probabilities[pixels] = rows / rows.sum(1, keepdims=True)
