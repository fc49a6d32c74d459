"""Shi and Funt's settings, and the seeded mosaics on which the experiments measure accuracy."""

from functools import cache
from typing import Any

from experiments.datasets.mosaics import (
    GRANITE_KINDS,
    Mosaic,
    generate_granite_mosaic,
    generate_hoang_mosaic,
    generate_random_mosaic,
    generate_textures,
)

WINDOW, CLUSTER_COUNT, SIGMA, THRESHOLD = 13, 15, 2.0, 8.5  # section 5
# The captions of Figs. 3, 5, 6 and 7. Their other settings are the method's defaults.
CAPTION_OPTIONS: dict[str, Any] = {"sampling": "abutting", "resize": False}
CAPTION_PIXEL_COUNT = 40_000  # Figs. 5 to 7
# Eq. 10 between the halves of a uniform distribution. A higher threshold merges any gradient.
UNIFORM_SEPARATION = 6.0
# The best mean ARI of a small search on a sample of the public sets.
TUNED_OPTIONS: dict[str, Any] = {
    "threshold": UNIFORM_SEPARATION,
    "window": 7,
    "n_clusters": 8,
    "n_components": 2,
}

SEED_COUNT = 10
OFFSET = 0.05  # between the left quadrants of the Hoang mosaic, where white is 1
MOSAIC_SIDE = 192


@cache
def generate_coloured_mosaics(seed: int) -> tuple[Mosaic, ...]:
    """Return Hoang's mosaic with the offset, and mosaics of 4 and 6 textures of random colours."""
    return (
        generate_hoang_mosaic(seed, OFFSET),
        generate_random_mosaic(4, 2 * seed, MOSAIC_SIDE),
        generate_random_mosaic(6, 2 * seed + 1, MOSAIC_SIDE),
    )


@cache
def generate_equal_mean_mosaic(seed: int) -> Mosaic:
    """Return a mosaic of 3 textures that have the same mean colour."""
    textures = generate_textures(3, seed, MOSAIC_SIDE, equal_means=True)
    return generate_random_mosaic(3, seed, MOSAIC_SIDE, textures)


@cache
def generate_paper_mosaics(seed: int) -> dict[str, Mosaic]:
    """Return the substitutes for both papers' test images, by file name."""
    granites = {
        f"granite_alike_in_{kind}": generate_granite_mosaic(kind, seed) for kind in GRANITE_KINDS
    }
    return {
        "hoang_equal_means": generate_hoang_mosaic(seed),
        "hoang_offset": generate_hoang_mosaic(seed, OFFSET),
        **granites,
    }


def label_thresholds(threshold: float | None) -> dict[float, str]:
    """Return the thresholds that a figure shows, with labels: `threshold`, or two defaults."""
    if threshold is not None:
        return {threshold: f"threshold {threshold:g}"}
    return {
        THRESHOLD: f"threshold {THRESHOLD:g}\n(published)",
        UNIFORM_SEPARATION: f"threshold {UNIFORM_SEPARATION:g}",
    }
