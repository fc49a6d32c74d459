"""The reproduction's experiments, their measurements, and the verdict's rule."""

from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import qtexture as qt
from experiments.common import photograph_options
from experiments.common.bases import compute_largest_angle
from experiments.common.matching import match_labels
from experiments.common.paper import generate_coloured_mosaics
from experiments.common.paths import DATA, FIGURES
from experiments.common.reports import load_csv
from experiments.datasets.mosaics import (
    BOTTOM_LEFT,
    BOTTOM_RIGHT,
    SHADOW,
    TOP_LEFT,
    TOP_RIGHT,
    generate_hoang_mosaic,
    label_shadow,
)
from experiments.datasets.photographs import load_photograph
from experiments.reference import shi_funt as library_version
from experiments.speed import measuring, report
from experiments.verdict import claims, controls, hoang_mosaic
from experiments.verdict.comparisons import compute_margins
from experiments.verdict.report import find_onset
from qtexture.methods.shi_funt import trace
from qtexture.metrics import compute_co
from qtexture.stages.cleanup import clean_boundaries
from qtexture.stages.merging import Merge
from reproduce import PAPER_EXPERIMENTS

# Experiment: its options for a quick run, and a pandas query that some row must satisfy.
QUICK_RUNS = {
    "fig1_pipeline": ("--photograph coffee --threshold 1000", "separation > 8.5"),
    "fig2_convolution": ("", "term == 'total minus the projection' and rms_i < 1e-4"),
    "fig3_mosaic": ("--offsets 0.1", "variant == 'Shi and Funt' and co > 0.85"),
    "fig4_markov": ("--threshold 1e6", "method == 'shi-funt' and classes == 1"),
    "fig5_photographs": ("--photographs rocket", "threshold == 6 and classes > 1"),
    "collapse": (
        "--photographs coffee",
        "image.str.contains('ramp') and classes_after == 1 and 3 <= separation <= 6.1",
    ),
    "fig6_window": ("--seeds 1 --values 7 13 --window 7 --photographs coffee", "co > 0.95"),
    "fig7_threshold": ("--seeds 1 --values 1 9 --shown 7 --photographs coffee", "classes >= 14"),
    "fig8_basis": ("", "vector == 1 and 0.5 < share < 1"),
    "incremental": ("--ranks 1 2 --samples 100 200", "0 < first_vector_degrees < 2"),
    "timing": ("--repeats 1 --no-compile", "stage == 'total' and paper == 100"),
    "granite": ("--alike coarseness --colour-weight 2", "co > 0.9 > co_moments_only"),
    "side_by_side": ("--seeds 1", "method == 'schettini-pessina' and co > 0.9"),
    "verdict": ("--seeds 1", "claim == 'five_regions' and value > 0.75"),
    "showcase": ("", "method == 'multiscale' and co > 0.8"),
    "robustness": ("--count 1 --size 192", "unchanged > 0.8 and flipped > 0.8"),
    "stages": ("", "image == 'mosaic' and support == 'regions' and classes == 5 and score > 2"),
    "ablation": (
        "--count 1 --size 128",
        "mode == 'unknown' and `the whole method` != `regions: no boundary refinement` > 0",
    ),
    "scribbles": ("--count 1 --size 128", "method == 'multiscale' and markers > 0.8"),
}


def run_experiment(name, *options):
    import_module(f"experiments.{name}").main([str(option) for option in options])


@pytest.mark.parametrize("name", QUICK_RUNS)
def test_experiment_writes_expected_numbers(name, tmp_path):
    options, query = QUICK_RUNS[name]
    run_experiment(name, "--out", tmp_path, *options.split())
    assert len(pd.read_csv(min(tmp_path.glob("*.csv"))).query(query))
    assert all(path.name.startswith(name) for path in tmp_path.iterdir())  # as the index expects
    assert {path.suffix for path in tmp_path.iterdir()} & {".png", ".md"}
    for path in tmp_path.glob("*.csv") if name in PAPER_EXPERIMENTS else []:
        columns = pd.read_csv(path).columns
        assert "seed" in columns and ("window" in columns or path.stem == "verdict_timing")
    if name == "verdict":
        page = (tmp_path / "verdict.md").read_text(encoding="utf-8")
        assert all(claim.text in page for claim in claims.CLAIMS.values())


@pytest.mark.parametrize(
    "command",
    [
        "fig1_pipeline",
        "fig2_convolution",
        "fig4_markov",
        "fig5_photographs",
        "collapse",
        "fig8_basis",
        "side_by_side",
        "fig7_threshold --seeds 1 --values 6",
    ],
)
def test_figure_of_a_user_image_goes_to_its_own_directory(command, tmp_path, monkeypatch):
    pixels = np.full((70, 100, 4), 255, np.uint8)
    pixels[..., :3] = 255 * generate_hoang_mosaic().image[60:130, 40:140]
    pixels[:8, :, 3] = 0
    Image.fromarray(pixels).save(path := tmp_path / "$my_^ image$.png")
    monkeypatch.setattr(photograph_options, "USER_FIGURES", tmp_path / "figures")
    name, *options = command.split()
    run_experiment(name, "--image", path, *options)
    assert {path.name for path in tmp_path.glob("figures/*")} == {f"{name}.csv", f"{name}.png"}


def test_a_rerun_writes_the_same_bytes_and_records_the_options(tmp_path):
    for directory in "first", "second":
        run_experiment("fig1_pipeline", "--out", tmp_path / directory, "--seed", 3, "--window", 9)
    for name in "fig1_pipeline.csv", "fig1_pipeline.png":
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    row = pd.read_csv(tmp_path / "first" / "fig1_pipeline.csv").iloc[0]
    assert row[["seed", "window", "threshold", "image"]].tolist() == [3, 9, 8.5, "astronaut"]


def test_each_partly_reproduced_claim_states_its_condition():
    verdicts = claims.judge_claims(load_csv(FIGURES / "verdict" / "verdict.csv"))
    assert {name for name in verdicts if verdicts[name] == "partly"} == set(claims.CONDITIONS)


def test_invalid_method_option_is_a_usage_error(tmp_path, capsys):
    with pytest.raises(SystemExit):
        run_experiment("fig5_photographs", "--out", tmp_path, "--colour-weight", 7)
    assert "colour_weight" in capsys.readouterr().err


def test_speed_ratio_uses_the_fastest_peer_at_its_best_thread_count(monkeypatch, tmp_path):
    monkeypatch.setattr(measuring, "_time_block", lambda function: function())
    peers = {"slow": lambda: 0.5, "fast": lambda: 0.03 * measuring.numba.get_num_threads()}
    row = measuring.measure_case(measuring.BenchmarkCase("task", "small", lambda: 0.01, peers))
    assert (row["peer"], row["peer_threads"], row["ratio"]) == ("fast", 1, pytest.approx(3))
    report.write_page(pd.DataFrame([row | {"size": "large", "ratio": 9}, row]), tmp_path / "a.md")
    assert "| 3.0× (small, 10 ms) | 9.0× (large, 10 ms) |" in (tmp_path / "a.md").read_text("utf-8")


def test_committed_mosaics_match_the_generator(tmp_path):
    import_module("experiments.mosaic_data").main(["--out", str(tmp_path)])
    written = sorted(path.relative_to(tmp_path / "data") for path in tmp_path.rglob("*.png"))
    assert written and written == sorted(path.relative_to(DATA) for path in DATA.rglob("*.png"))
    for name in written:
        new, old = (np.asarray(Image.open(top / name), int) for top in (tmp_path / "data", DATA))
        tolerance = 1 if name.parent.name == "images" else 0  # rounding may differ
        assert np.abs(new - old).max() <= tolerance


@pytest.mark.parametrize(
    ("pass_rates", "expected"),
    [
        ([0.8, 1.0], "reproduced"),
        ([0.7, 1.0], "partly"),
        ([0.0, 1.0], "partly"),
        ([0.2, 0.0], "not reproduced"),
    ],
)
def test_verdict_follows_the_pass_rates(pass_rates, expected):
    assert claims.judge_pass_rates(pass_rates) == expected


@pytest.mark.parametrize(
    ("claim", "value", "is_vacuous", "expected"),
    [
        ("intensity_only", 1.0, False, "reproduced"),
        ("intensity_only", 1.0, True, "not reproduced"),
        ("window_mean", 0.0, False, "not reproduced"),
        ("one_component", 0.0, False, "reproduced"),
        ("incremental", 30, False, "not reproduced"),
        ("shadow_second", 3, False, "not reproduced"),
    ],
)
def test_claim_is_judged_by_its_value_unless_vacuous(claim, value, is_vacuous, expected):
    row = {"claim": claim, "condition": "any", "value": value, "is_vacuous": is_vacuous}
    assert claims.judge_claims(pd.DataFrame([row])) == {claim: expected}


def test_onset_is_the_start_of_the_last_passing_run():
    assert find_onset(pd.DataFrame({1: [True], 2: [False], 3: [True], 4: [True]})) == 3
    assert find_onset(pd.DataFrame({1: [True], 2: [False]})) is None


def test_rival_setting_has_the_best_mean_over_seeds():
    scores = pd.DataFrame({1: [5, 5], 2: [9, 0], 3: [6, 4]})
    assert list(compute_margins(scores, 1, None)) == [-1, 1]


@pytest.mark.parametrize("n_classes", [2, 9])
def test_matched_labels_agree_with_the_truth_by_co(n_classes):
    mosaic = generate_hoang_mosaic()
    labels = trace(mosaic.image, n_classes).labels
    agreement = np.mean(match_labels(labels, mosaic.truth) == mosaic.truth)
    assert agreement == pytest.approx(compute_co(labels, mosaic.truth))


def test_figure_3_measurements_on_known_labels():
    mosaic = generate_hoang_mosaic()
    truth = label_shadow(mosaic)
    merged = np.where(mosaic.truth == BOTTOM_LEFT, TOP_LEFT, mosaic.truth)
    for labels, overlap, shadow, left in (truth, 1, 1, 0), (merged, 0.5, 0, 1):
        assert hoang_mosaic.compute_min_overlap(labels, truth) == overlap
        separated = hoang_mosaic.compute_separated_fraction(labels, truth, SHADOW, BOTTOM_RIGHT)
        assert separated == shadow
        assert hoang_mosaic.intersect_histograms(labels, truth, TOP_LEFT, BOTTOM_LEFT) == left
    pairs = [(BOTTOM_RIGHT, SHADOW), (TOP_LEFT, BOTTOM_LEFT), (1, 5), (1, TOP_RIGHT), (1, 4)]
    merges = [Merge(*pair, 0.0) for pair in pairs]
    ranks = [hoang_mosaic.find_merge_rank(truth, merges, truth, *pair) for pair in pairs]
    assert ranks == [1, 2, 3, 4, 5]
    assert hoang_mosaic.find_merge_rank(merged, merges[2:], truth, TOP_LEFT, BOTTOM_LEFT) == 0


@pytest.mark.parametrize("n_classes", [None, 4])
def test_controls_differ_from_the_method_in_their_features_only(n_classes):
    stages = trace(load_photograph("coffee"), n_classes, random_state=3)
    (labels,) = controls.segment_features(stages.feature_maps, stages.corners, [n_classes], 3)
    assert np.array_equal(labels, stages.labels)


def test_real_pca_features_have_the_top_variances_of_the_stacked_windows():
    stages = trace(load_photograph("coffee"))
    windows = np.array([stages.image[y : y + 13, x : x + 13].ravel() for y, x in stages.corners])
    feature_maps = controls.compute_real_pca_features(stages.image, stages.corners)
    features = feature_maps[tuple(stages.corners.T + 6)]
    expected = np.linalg.eigvalsh(np.cov(windows.T))[-4:]
    np.testing.assert_allclose(features.var(axis=0, ddof=1), expected, rtol=1e-3)


def test_angle_between_bases_ignores_the_gauge():
    first, second = np.zeros((2, 1, 2, 4))
    first[0, 0, 0] = 1
    second[0, :, 0] = np.cos(np.radians(30)), np.sin(np.radians(30))
    rotated = qt.hamilton(second, [0.5, 0.5, -0.5, 0.5])
    assert compute_largest_angle(first, rotated) == pytest.approx(30)


def test_library_version_matches_each_stage():
    image = load_photograph("astronaut")
    stages = trace(image)
    first_vector = library_version.compute_first_vector(image, 13, 7)
    assert compute_largest_angle(first_vector[None], stages.basis) < 0.01
    projected = library_version.project(image, stages.basis[0])
    np.testing.assert_allclose(projected, stages.feature_maps[:, :, 0], atol=1e-3)
    smoothed = library_version.cv2.GaussianBlur(projected, (13, 13), 2).reshape(-1, 4)
    merged = library_version.merge_clusters(smoothed, stages.initial_labels.ravel())
    assert np.array_equal(merged, stages.merged_labels.ravel())
    cleaned = library_version.clean_boundaries(stages.initial_labels, 13)
    assert np.array_equal(cleaned, clean_boundaries(stages.initial_labels, 13))
    mosaic = generate_coloured_mosaics(0)[1]
    assert compute_co(library_version.segment(mosaic.image), mosaic.truth) > 0.9
