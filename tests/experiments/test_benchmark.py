"""Data set loading, the protocols, and the tables of the accuracy benchmarks."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score
from sklearn.tree import DecisionTreeClassifier

import qtexture as qt
from experiments import benchmark, headline, scribbles
from experiments.benchmark.tables import KEYS
from experiments.common import protocols, timing
from experiments.common.marker_methods import fit_method
from experiments.common.paths import ROOT
from experiments.common.reports import save_csv
from experiments.common.score_tables import add_group_rows
from experiments.datasets.loading import Sample, find_datasets
from experiments.datasets.markers import add_corrective_stroke, simulate_markers
from experiments.datasets.micrographs import generate_grain_boundaries
from experiments.datasets.mosaics import generate_random_mosaic, generate_textures
from experiments.reference import pixel_classifiers, scikit

TEXTURES = generate_textures(3, 1, 96)
MOSAICS = [generate_random_mosaic(3, seed, 96, TEXTURES) for seed in range(4)]


def save_image(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * array if array.ndim == 3 else array).astype(np.uint8)).save(path)


@pytest.fixture
def data(tmp_path):
    directory = tmp_path / "data"
    for index, mosaic in enumerate(MOSAICS):
        files = {
            f"prague/tm{index + 1}_1_{1 + index // 2}.png": mosaic.image,
            f"prague/gt{index + 1}_1.png": mosaic.truth - 1,
            f"prague_pcams/seg{index + 1}_1_{1 + index // 2}.png": mosaic.truth,
            f"outex/00{index}.png": mosaic.image,
            "outex/gt.png": mosaic.truth,
            f"textures/{index}.png": mosaic.image,
            f"fabrics/images/{index}.JPG": mosaic.image,
            f"fabrics/labeles/{index}.png": 255 * (mosaic.truth == 1),
            f"tissue/images/{index}.png": mosaic.image,
            f"tissue/masks/{index}.png": mosaic.truth * (np.arange(96) >= 4),
            f"tissue/markers/{index}.png": mosaic.truth * (np.arange(96) % 12 == 6),
            f"photographs/images/{index}.png": mosaic.image,
            f"photographs/masks/{index}_0.png": mosaic.truth,
            f"photographs/masks/{index}_1.png": 1 + (mosaic.truth == 1),
        }
        for name, array in files.items():
            save_image(directory / name, array)
    return directory


@pytest.fixture(autouse=True)
def use_one_lightgbm_thread(monkeypatch):
    """LightGBM's threads busy-wait, which is slow when other tests use the cores."""
    monkeypatch.setattr(pixel_classifiers.cv2, "getNumThreads", lambda: 1)


def run_benchmark(output_directory, *options):
    benchmark.main(["--out", str(output_directory), *map(str, options)])


def test_published_layouts_are_loaded(data):
    datasets = find_datasets(data)
    counts = {name: len(cases) for name, cases in datasets.items()}
    assert counts == {"fabrics": 4, "tissue": 4, "photographs": 4, "textures": 20} | dict.fromkeys(
        ["outex", "prague", "prague-grey"], 2
    )
    sample = datasets["prague"][1].load()
    np.testing.assert_allclose(sample.image, MOSAICS[1].image, atol=1 / 255)
    np.testing.assert_array_equal(sample.truth, MOSAICS[1].truth)
    assert not np.ptp(datasets["prague-grey"][0].load().image, axis=-1).any()
    assert len(datasets["photographs"][0].load().truths) == 2
    sample = datasets["tissue"][0].load()
    assert sample.class_count == 3 and not sample.truth[:, :4].any()


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("tuned", ["000", "002"]),
        ("held-out", ["001", "003"]),
        ("all", ["000", "001", "002", "003"]),
    ],
)
def test_split_selects_images(data, split, expected):
    cases = find_datasets(data, split)["outex"]
    assert [case.name for case in cases] == expected
    assert all(case.is_tuned == (case.name in ("000", "002")) for case in cases)


def test_rerun_replaces_only_its_own_rows(data, tmp_path):
    for name, method in [("prague", "hoang"), ("outex", "hoang"), ("prague", "scikit-image")] * 2:
        run_benchmark(tmp_path, "--data", data, "--sets", name, "--methods", method)
    scores = pd.read_csv(tmp_path / "benchmark.csv", dtype={"image": str})
    assert scores.groupby(["set", "method"]).size().to_dict() == {
        ("outex", "hoang"): 4,
        ("prague", "PCA-MS"): 2,
        ("prague", "hoang"): 4,
        ("prague", "scikit-image"): 2,
    }
    assert "000" in set(scores["image"])
    means = pd.read_csv(tmp_path / "benchmark_means.csv")
    expected = scores.groupby(KEYS)["co"].mean()
    np.testing.assert_allclose(means["co"], expected, atol=1e-5)
    is_one_class = (scores["found"] == 1).groupby([scores[key] for key in KEYS])
    np.testing.assert_allclose(means["one_class_fraction"], is_one_class.mean())
    assert "| prague | 2 of 2 | **1.000** |" in (tmp_path / "benchmark.md").read_text("utf-8")


def test_partial_runs_do_not_write_the_published_files(data, tmp_path):
    options = "--methods", "colour-kmeans"
    run_benchmark(tmp_path, "--count", 2, "--size", 64, *options)
    run_benchmark(tmp_path, "--data", data / "fabrics", "--limit", 1, *options)
    run_benchmark(tmp_path, "--data", data / "outex", "--split", "held-out", *options)
    suffixes = {path.stem.removeprefix("benchmark") for path in tmp_path.glob("*.md")}
    assert suffixes == {"_generated", "_trial", "_held_out"}


def test_program_name_is_escaped(data, tmp_path):
    labels = ["--labels", "=<b>|", "fabrics", "given", data / "fabrics/labeles"]
    for _ in range(2):
        run_benchmark(tmp_path, "--data", data / "fabrics", "--methods", "colour-kmeans", *labels)
    scores = pd.read_csv(tmp_path / "benchmark.csv")
    assert list(scores["co"][scores["method"] == "'=<b>|"]) == [1] * 4
    assert r"| =\<b\>\| |" in (tmp_path / "benchmark.md").read_text("utf-8")


def test_missing_truth_is_named(data, tmp_path, capsys):
    (data / "fabrics/labeles/1.png").unlink()
    with pytest.raises(SystemExit):
        run_benchmark(tmp_path, "--data", data)
    assert "no label map named 1" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["random-forest", "boosted-trees"])
def test_marker_benchmark_scores_every_protocol(method, data, tmp_path):
    scribbles.main(["--out", str(tmp_path), "--data", str(data / "tissue"), "--methods", method])
    (means,) = pd.read_csv(tmp_path / "scribbles_means.csv").to_dict("records")
    assert min(means["markers"], means["transfer"], means["round_5"]) > 0.8
    assert means["low_confidence_error_share"] > 0.3 and means["calibration_error"] < 0.2
    assert 1 <= means["area_error"] < 1.2


def test_peer_gets_the_blur_with_the_best_mean_score():
    noisy = Sample("", MOSAICS[0].image, [MOSAICS[0].truth])
    for sample, expected_blurs in (noisy, {1, 4}), (generate_grain_boundaries(96, 0), {0, 1}):
        fitted = fit_method("boosted-trees", "generated", [sample], seed=0)
        (model,) = fitted.models
        assert model.blur == fitted.settings["blur"] in expected_blurs
        best_score = protocols.score_marked_classes(model.predict(sample.image), sample)
        for model.blur in pixel_classifiers.BLURS:
            assert protocols.score_marked_classes(model.predict(sample.image), sample) <= best_score


def test_peer_computes_features_once_and_distinguishes_images():
    images = [np.full((8, 8, 1), level, np.float32) for level in (0, 1)]
    compute_features = Mock(side_effect=np.copy)
    peer = pixel_classifiers.Peer(compute_features, DecisionTreeClassifier)
    model = peer.fit(images, [np.full((8, 8), 3), np.full((8, 8), 5)])
    assert [model.predict(images[index])[0, 0] for index in (0, 1, 1, 0)] == [3, 5, 5, 3]
    assert compute_features.call_count == 2


def test_validation_set_is_split_but_not_counted_as_tuned(data):
    (data / "tissue").rename(data / "isbi")
    for path in list(data.glob("isbi/*/*.png")):
        path.rename(path.with_stem(path.stem.zfill(2)))
    cases = find_datasets(data, "tuned")["isbi"]
    assert [(case.name, case.is_tuned) for case in cases] == [("00", False), ("03", False)]
    assert [case.name for case in find_datasets(data, "held-out")["isbi"]] == ["01", "02"]


def test_directory_that_is_no_data_set_is_ignored(data):
    for name in "a.png", "a.tif":
        save_image(data / "notes" / name, MOSAICS[0].image)
    assert "notes" not in find_datasets(data)


def test_group_mean_requires_every_set():
    table = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [1.0, np.nan, 3.0]}, ["x", "y", "z"])
    result = add_group_rows(table, {"complete": ["z", "y"], "incomplete": ["x", "missing"]})
    assert list(result.index) == ["z", "y", "complete", "x"]
    np.testing.assert_array_equal(result.loc["complete"], [3, np.nan])


@pytest.mark.parametrize(("found_width", "expected"), [(2, 1), (6, 3), (1, 2), (0, 20)])
def test_area_error_is_that_of_the_smallest_class(found_width, expected):
    columns = np.tile(np.arange(10), (10, 1))
    truth = np.where(columns < 2, 2, 1)
    labels = np.where(columns < found_width, 2, 1)
    assert protocols.compute_area_error(labels, Sample("", None, [truth], truth)) == expected


def test_markers_follow_a_thin_rare_class():
    truth = np.ones((256, 256), int)
    columns = np.arange(256)
    truth[(128 + 6 * np.sin(columns / 8)).astype(int), columns] = 2
    rng = np.random.default_rng(0)
    assert simulate_markers(truth, rng).max() == 1
    markers = simulate_markers(truth, rng, stroke_count=1, has_small_classes=True)
    assert 16 <= (markers == 2).sum() <= 34
    np.testing.assert_array_equal(markers[markers > 0], truth[markers > 0])


def test_mean_iou_matches_scikit_learn():
    truth, labels = np.random.default_rng(0).integers(5, size=(2, 30, 30))
    classes = np.array([1, 2, 4])
    is_scored = np.isin(truth, classes)
    expected = jaccard_score(truth[is_scored], labels[is_scored], labels=classes, average="macro")
    confusions = protocols.count_confusions(labels, truth, classes)
    assert protocols.compute_mean_iou(confusions) == pytest.approx(expected)


def test_transfer_fits_every_fourth_image_and_predicts_the_rest():
    truth, calls = MOSAICS[0].truth, []
    samples = [Sample("", index, [truth], truth) for index in range(6)]

    def predict(image):
        calls.append(image)
        return truth

    def fit(images, markers):
        calls.append(images)
        return SimpleNamespace(predict=predict, classes_=np.unique(truth))

    assert protocols.evaluate_transfer(fit, samples) == 1
    assert calls == [[0, 4], 1, 2, 3, 5]


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [
        ([0.9] * 20, (0, 0.1)),
        ([0.5] * 2 + [1.0] * 18, (0.05, 1)),
        ([1.0] * 2 + [0.5] * 18, (0.55, 0)),
    ],
)
def test_confidence_scores_with_two_errors_in_twenty(confidence, expected):
    scores = protocols.score_confidence(np.array(confidence), np.arange(20) >= 2)
    assert tuple(scores.values()) == pytest.approx(expected)


def test_strokes_lie_in_their_class_and_corrections_on_the_largest_error():
    truth, rng = MOSAICS[0].truth, np.random.default_rng(0)
    markers = simulate_markers(truth, rng)
    assert set(markers.flat) == {0, 1, 2, 3} and (markers > 0).mean() < 0.1
    np.testing.assert_array_equal(markers[markers > 0], truth[markers > 0])
    labels = np.where(truth == 2, 1, truth)
    labels[0, 0] = 9
    corrected = add_corrective_stroke(markers, labels, truth, rng)
    is_new = corrected != markers
    assert set(corrected[is_new]) == set(truth[is_new]) == {2}


@pytest.mark.parametrize("segment", [scikit.segment_by_texture, scikit.segment_by_colour])
def test_peer_segments_a_mosaic(segment):
    mosaic = generate_random_mosaic(3, seed=1, size=(190, 201))
    assert qt.score(segment(mosaic.image, 3), mosaic.truth)["co"] > 0.85


def test_timed_functions_are_warmed_up_and_interleaved():
    calls = []
    functions = {"a": lambda: calls.append("a"), "b": lambda: calls.append("b")}
    assert list(timing.time_interleaved(functions, repeat_count=2)) == ["a", "b"]
    assert "".join(calls) == "ababab"


def test_accuracy_block_shows_the_best_rival(tmp_path):
    keys = {"set": "luad", "images": 4, "tuned": 3, "method": ["multiscale", "hoang", "shi-funt"]}
    modes = [keys | {"classes": mode, "ari": [0.5, 0.6, 0.1]} for mode in protocols.MODES]
    save_csv(pd.concat(map(pd.DataFrame, modes)), tmp_path / "accuracy/benchmark_means.csv")
    supervised = pd.DataFrame(keys | {"markers": [0.9, 0.1, 0.2], "transfer": np.nan})
    save_csv(supervised, tmp_path / "accuracy/scribbles_means.csv")
    text = headline.update_blocks("<!-- begin accuracy -->stale<!-- end accuracy -->", tmp_path)
    assert "| 3 of 4 | **0.90** (0.20 Shi–Funt) |  | 0.50 (**0.60** Hoang) |" in text
    assert "stale" not in text


def test_readme_blocks_match_the_tables():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    if not headline.BLOCK.search(text):
        pytest.skip("README.md has no generated block")
    assert headline.update_blocks(text) == text, "run `python -m experiments.headline`"
