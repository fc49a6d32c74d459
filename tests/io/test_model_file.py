"""Model files: round trips, files of version 1, and the errors for invalid files."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import qtexture as qt
from qtexture.io.model_schema import VERSION
from tests.methods.multiscale.images import generate_mosaic, generate_particles

DATA_DIRECTORY = Path(__file__).parent.parent / "data"
NAMES, COLORS = {1: "matrix", 2: "=α phase, 粒子"}, {2: (255, 0, 17)}


def read_entries(path):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


@pytest.fixture(scope="module")
def saved_models(tmp_path_factory):
    """Map each kind of classifier to a training image, its model and the model's path."""
    particles, mask, _ = generate_particles()
    results = {}
    for kind, image, markers in [
        ("linear", generate_mosaic(4, 0, 256).image, None),
        ("kernel", particles, 1 + mask),
    ]:
        model = qt.fit(image, markers=markers, class_names=NAMES, class_colors=COLORS)
        model.save(path := tmp_path_factory.mktemp(kind) / "classes.model")
        results[kind] = image, model, path
    return results


@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_a_round_trip_keeps_every_map_name_and_color(saved_models, kind):
    image, model, path = saved_models[kind]
    assert list(path.parent.iterdir()) == [path]
    assert ("landmarks" in read_entries(path)) == (kind == "kernel")
    loaded = qt.load(path)
    assert (loaded.class_names, loaded.class_colors) == (NAMES, COLORS)
    assert_array_equal(loaded.classes_, model.classes_)
    image = 0.7 * image[::-1]
    for method in qt.Model.predict, qt.Model.predict_proba, qt.Model.score_anomaly:
        assert_array_equal(method(loaded, image), method(model, image))


@pytest.mark.parametrize("shape", [(16, 16), (64, 64, 2), (40, 40, 200)])
@pytest.mark.parametrize("n_classes", [1, 2])
def test_a_round_trip_of_small_images_and_other_band_counts(tmp_path, shape, n_classes):
    image = np.random.default_rng(0).random(shape)
    model = qt.fit(image, n_classes)
    model.save(tmp_path / "model")
    assert_array_equal(qt.load(tmp_path / "model").predict(image), model.predict(image))


def load_version_1_image(name):
    if name == "grey":
        return np.hstack([data.brick()[:, :170], data.grass()[:, :170], data.gravel()[:, :172]])
    return data.immunohistochemistry() if name == "colour" else data.coffee()


@pytest.mark.parametrize("name", ["colour", "grey", "markers"])
def test_a_file_of_version_1_keeps_its_labels(tmp_path, name):
    """The expected labels are those that the release of that format predicted."""
    image, model = load_version_1_image(name), qt.load(DATA_DIRECTORY / f"model_v1_{name}.npz")
    expected = read_entries(DATA_DIRECTORY / "model_v1_labels.npz")
    labels = model.predict(image)
    assert (labels == expected[name]).mean() >= 0.99
    assert (model.predict(image[::-1]) == expected[f"{name}_flipped"]).mean() >= 0.99
    model.save(tmp_path / "migrated")
    assert_array_equal(qt.load(tmp_path / "migrated").predict(image), labels)


def test_a_file_of_version_1_labels_a_float_image_but_scores_no_anomalies():
    y, x = np.indices((128, 240))
    truth = np.digitize(x, [110, 190])
    pattern = np.choose(truth, [x // 3 % 2, (x // 4 + y // 4) % 2, 0.5])
    image = np.dstack([0.3 + 0.4 * pattern, 0.5 + 0 * x, 0.2 + 0.3 * (truth == 2)])
    model = qt.load(DATA_DIRECTORY / "model_v1_bands.npz")
    assert (model.predict(image) == truth + 1).mean() > 0.97
    with pytest.raises(ValueError, match="version 1"):
        model.score_anomaly(image)


@pytest.fixture
def entries_by_kind(saved_models):
    paths = {kind: path for kind, (_, _, path) in saved_models.items()}
    paths["version 1"] = DATA_DIRECTORY / "model_v1_colour.npz"
    return {kind: read_entries(path) for kind, path in paths.items()}


def assert_refused(directory, entries, message):
    np.savez(directory / "invalid.npz", **entries)
    with pytest.raises(ValueError, match=message):
        qt.load(directory / "invalid.npz")


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
@pytest.mark.parametrize(
    "kind, name",
    [("version 1", "white"), ("version 1", "gain"), ("linear", "band_radius")],
)
def test_an_invalid_intensity_scale_is_named(entries_by_kind, tmp_path, kind, name, value):
    entries = entries_by_kind[kind]
    assert_refused(tmp_path, entries | {name: np.full(entries[name].shape, value)}, f"`{name}`")


@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_each_entry_with_an_extra_axis_or_nan_is_named(entries_by_kind, tmp_path, kind):
    entries = entries_by_kind[kind]
    for name, values in entries.items():
        assert_refused(tmp_path, entries | {name: values[None]}, f"`{name}` has shape")
        if values.dtype.kind != "U" and values.size:
            assert_refused(tmp_path, entries | {name: values * np.nan}, f"`{name}`")


@pytest.mark.parametrize(
    "kind, name, value",
    [
        ("linear", "cell_size", 6),
        ("linear", "bank_1", np.zeros((3, 3, 3, 1))),
        ("linear", "patch_centres", np.zeros((4, 5))),
        ("linear", "prototype_offsets", np.arange(4) * 1000),
        ("linear", "prototype_biases", np.array([None], object)),
        ("kernel", "numbers", [2, 2]),
        ("kernel", "coefficients", np.zeros((1, 2))),
        ("version 1", "channels", 2),
        ("version 1", "centre", np.zeros(2)),
    ],
)
def test_an_inconsistent_entry_is_named(entries_by_kind, tmp_path, kind, name, value):
    assert_refused(tmp_path, entries_by_kind[kind] | {name: value}, f"`{name}`")


@pytest.mark.parametrize(
    "name", ["qtexture_model_version", "bank_2", "landmark_radii", "max_distance"]
)
def test_a_missing_entry_is_named(entries_by_kind, tmp_path, name):
    del entries_by_kind["kernel"][name]
    assert_refused(tmp_path, entries_by_kind["kernel"], f"`{name}` is missing")


def test_a_newer_version_is_refused(tmp_path):
    assert_refused(tmp_path, {"qtexture_model_version": VERSION + 1}, "newer qtexture.*upgrade")


@pytest.mark.parametrize("length", [0, 3, 500, -1000, -1])
def test_a_truncated_file_is_refused(saved_models, tmp_path, length):
    (tmp_path / "truncated").write_bytes(saved_models["linear"][2].read_bytes()[:length])
    with pytest.raises(ValueError, match="truncated is not a valid qtexture model"):
        qt.load(tmp_path / "truncated")
