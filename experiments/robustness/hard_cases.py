"""The scores of the default method on the hard cases."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

import qtexture as qt
from experiments.common.matching import count_overlaps
from experiments.common.workers import map_in_processes
from experiments.datasets import hard_cases
from experiments.datasets.hard_cases import TextureSource, create_cases
from experiments.datasets.loading import Case, Sample, create_named_rng
from qtexture._core.arrays import Array
from qtexture.metrics import compute_co

SEED_COUNT = 10
HOT_PIXEL_FRACTION = 0.002
CO, CO_CHANGE = "mean CO", "mean change of CO"  # every other measure is 0 or 1 for an image

type Row = tuple[str, str, float]  # the input, the measure and its value


def score_hard_cases(
    mosaics: Sequence[Case], source: TextureSource, count: int, is_parallel: bool
) -> pd.DataFrame:
    """Return a row for each hard case, with at most `count` cases of each kind."""
    jobs: list[tuple[Callable[[Sample], list[Row]], Case]] = [
        (score_mosaic_variants, case) for case in mosaics
    ]
    jobs += [(score_margins, case) for case in mosaics[::2]]

    def add_jobs(
        score: Callable[..., list[Row]], name: str, generate: Callable[[int], Sample], total: int
    ) -> None:
        jobs.extend((partial(score, name), case) for case in create_cases(generate, total))

    for each in dict.fromkeys([TextureSource(size=source.size), source]):
        kind = "rotated and recoloured natural" if each.paths else "procedural"
        for side in hard_cases.GRID_SIDES:
            generate = partial(hard_cases.generate_grid, each, side)
            add_jobs(score_co, f"{side**2} {kind} textures", generate, -(-count // 7))
    add_jobs(score_part, "disc on 1%", partial(hard_cases.generate_disc, source), count)
    add_jobs(score_part, "band of 16 pixels", partial(hard_cases.generate_band, source), count)
    for side in hard_cases.CHEQUERBOARD_SIDES:
        generate = partial(hard_cases.generate_chequerboard, source, side)
        name = f"chequerboard {side}×{side}, two classes given"
        add_jobs(partial(score_co, n_classes=2), name, generate, -(-count // 4))
    for is_vignetted in False, True:
        generate = partial(hard_cases.generate_single_texture, source, is_vignetted)
        name = "single texture" + ", vignetted" * is_vignetted
        add_jobs(score_single_texture, name, generate, min(2 * count, len(source)))
    results = map_in_processes(
        lambda score, case: [(case.name, *row) for row in score(case.load())], jobs, is_parallel
    )
    rows = [row for result in results for row in result]
    return pd.DataFrame(rows, columns=["image", "input", "measure", "value"])


def summarize_hard_cases(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each input's mean CO, or the number of images on which its measure holds."""
    rows = [
        (
            name,
            measure,
            len(values),
            f"{values.mean():z.3f}" if measure in (CO, CO_CHANGE) else int(values.sum()),
        )
        for (name, measure), values in scores.groupby(["input", "measure"], sort=False)["value"]
    ]
    return pd.DataFrame(rows, columns=["input", "measure", "images", "result"])


def score_co(name: str, sample: Sample, n_classes: int | None = None) -> list[Row]:
    """Measure CO on the labelled pixels."""
    labels = qt.segment(sample.image, n_classes=n_classes)
    return [(name, CO, compute_co(labels, sample.truth, sample.truth > 0))]


def score_part(name: str, sample: Sample) -> list[Row]:
    """Measure whether some class has an IoU above 0.5 with the true class 2."""
    table = count_overlaps(qt.segment(sample.image), sample.truth)
    ious = table[2] / (table[2].sum() + table.sum(0) - table[2])
    return [(name, "found", float(ious.max() > 0.5))]


def score_single_texture(name: str, sample: Sample) -> list[Row]:
    """Measure whether the result is one class."""
    return [(name, "one class", float(qt.segment(sample.image).max() == 1))]


def score_mosaic_variants(sample: Sample) -> list[Row]:
    """Measure a mosaic in other intensity ranges, under other seeds, and cropped."""
    counts = np.rint(4095 * sample.image)  # of a 12-bit sensor
    is_hot = create_named_rng(sample.name).random(sample.truth.shape) < HOT_PIXEL_FRACTION
    images: dict[str, Array] = {
        "mosaic": sample.image,
        "mosaic, 12 bits in uint16 plus 30,000": (counts + 30_000).astype(np.uint16),
        "mosaic, floats from 290 to 300": 290 + 10 * sample.image,
        "mosaic, 12 bits with 0.2% of pixels at 65,535": np.where(
            is_hot[..., None], 65_535, counts
        ).astype(np.uint16),
    }
    rows = []
    for name, image in images.items():
        rows += score_co(name, Sample(sample.name, image, sample.truths))
    found = [qt.segment(sample.image, random_state=seed).max() for seed in range(SEED_COUNT)]
    is_changed = {
        f"mosaic, seeds 0 to {SEED_COUNT - 1}": len(set(found)) > 1,
        "mosaic, first row and column cropped": qt.segment(sample.image[1:, 1:]).max() != found[0],
    }
    rows += [(name, "class count changes", float(value)) for name, value in is_changed.items()]
    return rows


def score_margins(sample: Sample) -> list[Row]:
    """Measure the change of a mosaic's CO in each margin."""
    baseline, rows = compute_co(qt.segment(sample.image), sample.truth), []
    for width, fill in hard_cases.MARGINS:
        name = f"mosaic in a {fill} margin of {width}"
        ((_, _, co),) = score_co(name, hard_cases.add_margin(sample, width, fill))
        rows.append((name, CO_CHANGE, co - baseline))
    return rows
