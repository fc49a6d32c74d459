"""The tuning script, the hard cases, and the ablation's cells."""

import numpy as np
import pandas as pd
import pytest

from experiments import ablation, tune
from experiments.common.default_method import generate_equal_mean_sample
from experiments.datasets import hard_cases
from experiments.datasets.loading import select_evenly
from qtexture.methods.multiscale.config import DEFAULTS


def test_a_scaled_constant_keeps_its_type_and_range():
    assert tune.scale_constant("region_count", 1.4)[1].region_count == 78
    assert tune.scale_constant("inlier_fraction", 1.4)[1].inlier_fraction == 0.99
    value, config = tune.scale_constant("merge_rule.separation", 0.4)
    assert value == 2 and config.merge_rule == DEFAULTS.merge_rule._replace(separation=2)


def test_tune_reports_the_change_for_both_values(tmp_path):
    tune.main(["--out", str(tmp_path), "--count", "2", "--constants", "max_merge_cost"])
    table = pd.read_csv(tmp_path / "tune_generated.csv")
    assert list(table["value"]) == [6.1, 12] and (table["change"] < 0).all()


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


def test_a_substitute_changes_the_score_only_while_its_variant_runs():
    sample, variants = generate_equal_mean_sample(128, 0, 0), ablation.VARIANTS
    names = ablation.BASELINE, "regions: no boundary refinement", ablation.BASELINE
    before, changed, after = (ablation.score_variant(sample, variants[n], "unknown") for n in names)
    assert before == after != changed


def test_subset_is_evenly_spaced():
    assert select_evenly(range(10), 5) == [0, 2, 4, 6, 8]
    assert select_evenly(range(2), 5) == [0, 1]


def test_every_ablation_variant_is_distinct():
    distinct = {(variant.config, variant.substitutes) for variant in ablation.VARIANTS.values()}
    assert len(distinct) == len(ablation.VARIANTS)


@pytest.mark.parametrize(
    ("changes", "expected"), [([0, 0], "same"), ([0.1, 0.3], "+0.200 ± 0.200")]
)
def test_ablation_cell_format(changes, expected):
    assert ablation.format_change(pd.Series(changes, dtype=float)) == expected
