"""The measurements that test a claim directly. Each function takes a seed, and yields rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import qtexture as qt
from experiments.common import paper
from experiments.common.bases import compute_largest_angle, compute_variance_fractions
from experiments.common.provenance import get_method_parameters
from experiments.datasets.mosaics import (
    BOTTOM_LEFT,
    BOTTOM_RIGHT,
    SHADOW,
    TOP_LEFT,
    TOP_RIGHT,
    generate_hoang_mosaic,
    label_shadow,
)
from experiments.datasets.photographs import PHOTOGRAPHS, load_photograph
from experiments.verdict import hoang_mosaic
from experiments.verdict.sweeps import FILTER_WINDOWS
from qtexture._core.arrays import Array
from qtexture.methods import shi_funt


class Measurement(NamedTuple):
    """One seed's value for a claim's test. A vacuous one fails whatever its value."""

    claim: str
    condition: str
    value: float
    is_vacuous: bool = False


def measure_figure_3(seed: int) -> Iterator[Measurement]:
    """Measure the claims about the Hoang mosaic, with and without the offset."""
    for condition, offset in ("equal means", 0), (f"offset {paper.OFFSET}", paper.OFFSET):
        mosaic = generate_hoang_mosaic(seed, offset)
        truth = label_shadow(mosaic)
        run = partial(shi_funt.trace, mosaic.image, random_state=seed, **paper.CAPTION_OPTIONS)
        labels, full = run().labels, run(n_classes=1)
        yield Measurement(
            "five_regions", condition, hoang_mosaic.compute_min_overlap(labels, truth)
        )
        fraction = hoang_mosaic.compute_separated_fraction(labels, truth, SHADOW, BOTTOM_RIGHT)
        yield Measurement("shadow", condition, fraction)
        for claim, pair in (
            ("left_first", (TOP_LEFT, BOTTOM_LEFT)),
            ("shadow_second", (SHADOW, BOTTOM_RIGHT)),
        ):
            rank = hoang_mosaic.find_merge_rank(full.initial_labels, full.merge_order, truth, *pair)
            yield Measurement(claim, condition, max(rank, 1), is_vacuous=rank == 0)
        for claim, colour_weight, pair in (
            ("intensity_only", 0, (TOP_LEFT, TOP_RIGHT)),
            ("colour_only", 1, (TOP_LEFT, BOTTOM_LEFT)),
        ):
            labels = run(colour_weight=colour_weight).labels
            intersection = hoang_mosaic.intersect_histograms(labels, truth, *pair)
            yield Measurement(claim, condition, intersection, is_vacuous=np.ptp(labels) == 0)


def measure_bases(seed: int) -> Iterator[Measurement]:
    """Measure the basis vectors, as means over images. On photographs `seed` draws the windows."""
    for condition, images, sampling in (
        ("coloured", [each.image for each in paper.generate_coloured_mosaics(seed)], "overlapping"),
        ("equal means", [paper.generate_equal_mean_mosaic(seed).image], "overlapping"),
        ("photographs", [load_photograph(name) for name in PHOTOGRAPHS], "random"),
    ):
        means = np.mean([_measure_basis(image, sampling, seed) for image in images], axis=0)
        for claim, value in zip(("smooth", "energy", "incremental"), means, strict=True):
            yield Measurement(claim, condition, value)


def measure_locality(seed: int) -> Iterator[Measurement]:
    """Measure the number of regions with 7×7 windows, relative to that with 13×13 windows."""
    images = [load_photograph(name, paper.CAPTION_PIXEL_COUNT) for name in PHOTOGRAPHS]
    options = {"connected": True, "random_state": seed, **paper.CAPTION_OPTIONS}
    small, large = (
        sum(qt.segment(image, "shi-funt", window=window, **options).max() for image in images)
        for window in (7, paper.WINDOW)
    )
    yield Measurement("local", "photographs", small / large)


def _measure_basis(image: Array, sampling: str, seed: int) -> tuple[float, float, float]:
    run = partial(shi_funt.trace, image, random_state=seed, sampling=sampling)
    batch, incremental = run(n_components=4), run(incremental=True)
    down, across = ((np.diff(batch.basis, axis=axis) ** 2).sum((1, 2, 3)) for axis in (1, 2))
    roughness = down + across
    return (
        roughness[0] / roughness[1:].min(),
        compute_variance_fractions(batch)[0],
        compute_largest_angle(batch.basis[:1], incremental.basis),
    )


def get_claim_parameters(claim: str) -> dict[str, Any]:
    """Return the method and the parameters that `claim` is about, except the seed.

    A parameter that the claim's test varies has the value "varied".
    """
    options: dict[str, Any] = {"method": "shi-funt"}
    match claim:
        case "five_regions" | "shadow":
            options |= paper.CAPTION_OPTIONS
        case "left_first" | "shadow_second":
            options |= paper.CAPTION_OPTIONS | {"n_classes": 1}
        case "intensity_only" | "colour_only":
            options |= paper.CAPTION_OPTIONS | {"colour_weight": int(claim == "colour_only")}
        case "local":
            options |= paper.CAPTION_OPTIONS | {"window": "varied"}
        case "smooth" | "energy":
            options |= {"n_components": 4, "sampling": "varied"}
        case "incremental":
            options |= {"incremental": "varied", "sampling": "varied"}
        case "photographs":
            options["sampling"] = "abutting"
        case "granite" | "boundary_errors":
            options = {"method": "schettini-pessina", "n_classes": 4, "colour_weight": "varied"}
        case "fourier":
            return {"method": "project", "window": FILTER_WINDOWS[-1]}
        case "samplings":
            options |= {"n_classes": "varied", "sampling": "varied"}
        case _:
            options["n_classes"] = "varied"
    parameters = get_method_parameters(options["method"], options)
    del parameters["seed"]
    return parameters


MEASUREMENTS = (measure_figure_3, measure_bases, measure_locality)
