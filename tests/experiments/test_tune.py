"""The tuning script, the hard cases, and the ablation's cells."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from experiments import ablation, tune
from experiments.common.default_method import ALL_MODES, ConfigScorer
from experiments.datasets import hard_cases
from experiments.datasets.loading import generate_cases, select_evenly
from experiments.tune import merge_rules
from experiments.tune.constants import search_constants
from qtexture.methods.multiscale.config import DEFAULTS
from qtexture.methods.multiscale.partition import ClassCountBounds, Regions, partition_regions
from qtexture.metrics import compute_ari
from qtexture.segmentation import segment_by_model


@pytest.fixture(scope="module")
def images():
    return [merge_rules.cache_image(case, 0) for case in generate_cases(4, 128)]


@pytest.mark.parametrize("min_compactness", [-9.0, DEFAULTS.min_compactness, 9.0])
def test_cached_score_equals_that_of_the_partition(images, min_compactness):
    config = replace(DEFAULTS, min_compactness=min_compactness)
    curves = merge_rules.compute_curves(images, config)
    scores = merge_rules.score_curves(curves, config)
    for image, row in zip(images, scores, strict=True):
        indices, truth = (
            np.indices(image.overlaps.shape).reshape(2, -1).repeat(image.overlaps.ravel(), 1)
        )
        regions = Regions(indices, image.statistics, image.channel_count)
        for bounds, score in zip([(1, 99), (image.class_count,) * 2], row, strict=True):
            classes = partition_regions(regions, ClassCountBounds(*bounds, 1), config).classes
            assert score == pytest.approx(compute_ari([classes[indices]], [truth]), abs=2e-3)


def test_stopping_terms_compensate_for_shifted_costs(images):
    curves = merge_rules.compute_curves(images, DEFAULTS)
    curves.merges[1] += 2.5
    fitted = merge_rules.fit_stopping_terms(curves, np.full((4, 2), 0.25), DEFAULTS)
    before, after = (
        merge_rules.score_curves(curves, config)[:, 0].mean() for config in (DEFAULTS, fitted)
    )
    assert after > before + 0.03


def test_search_ignores_images_of_zero_weight():
    def score(config):
        ratio = config.cell_penalty / DEFAULTS.cell_penalty
        return -np.abs(np.log([[ratio / 1.4**2], [ratio * 1.4]]))

    for weights, expected in ([1, 0], 1.4**2), ([0, 1], 1 / 1.4):
        config = search_constants(["cell_penalty"], score, np.array(weights))
        assert config.cell_penalty == pytest.approx(expected * DEFAULTS.cell_penalty, rel=1e-5)


@pytest.mark.parametrize("options", ["", "--pair-steps 2", "--constants cell_penalty"])
def test_tune_reports_left_out_scores(options, tmp_path, monkeypatch):
    create_sets = tune.create_tuning_sets
    monkeypatch.setattr(
        tune,
        "create_tuning_sets",
        lambda *arguments: [
            s for s in create_sets(*arguments) if s.name in ("generated", "mosaics")
        ],
    )
    tune.main(["--out", str(tmp_path), "--limit", "2", "--size", "128", *options.split()])
    (path,) = tmp_path.glob("tune*.csv")
    table = pd.read_csv(path)
    assert list(table["source"]) == ["generated", "procedural"]
    assert (table["given, left out"] > 0.6).all()


def test_hard_cases_have_the_stated_geometry():
    source = hard_cases.TextureSource(size=256)
    assert np.mean(hard_cases.generate_disc(source, 0).truth == 2) == pytest.approx(0.01, rel=0.03)
    assert np.sum(hard_cases.generate_band(source, 1).truth == 2) == 16 * 256
    assert (
        list(np.bincount(hard_cases.generate_grid(source, 2, 0).truth.ravel())[1:]) == [128**2] * 4
    )
    board = hard_cases.generate_chequerboard(source, 4, 0)
    assert list(board.truth[0, ::64]) == [1, 2, 1, 2]
    framed = hard_cases.add_margin(board, 10, "white")
    assert np.array_equal(framed.image[framed.truth > 0], board.image.reshape(-1, 3))
    assert (framed.image[framed.truth == 0] == 1).all()


@pytest.mark.parametrize("mode", ALL_MODES)
def test_shared_regions_change_no_label_of_any_variant(mode):
    sample = ablation.generate_equal_mean_sample(112, 0, 2)
    scorer = ConfigScorer(sample, 0)
    n_classes = sample.class_count if mode == "given" else None
    markers = sample.markers if mode == "markers" else None
    for name, (config, _) in ablation.VARIANTS.items():
        expected = segment_by_model(sample.image, n_classes, markers=markers, config=config)
        assert compute_ari(scorer.segment_sample(config, mode), expected) == 1, name


def test_subset_is_evenly_spaced():
    assert select_evenly(range(10), 5) == [0, 2, 4, 6, 8]
    assert select_evenly(range(2), 5) == [0, 1]


def test_every_ablation_variant_changes_the_configuration():
    assert len({variant.config for variant in ablation.VARIANTS.values()}) == len(ablation.VARIANTS)


@pytest.mark.parametrize(
    ("changes", "expected"), [([], "n/a"), ([0, 0], "same"), ([0.1, 0.3], "+0.200 ± 0.200")]
)
def test_ablation_cell_format(changes, expected):
    assert ablation.format_change(pd.Series(changes, dtype=float)) == expected
