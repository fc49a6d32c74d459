"""Model files: round trips, files of earlier versions, and the errors for invalid files."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qtexture as qt
from qtexture.io.model_schema import VERSION
from tests.io.stored_models import load_training_image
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
    two_matrices = (1 + mask) + 2 * (~mask & (np.arange(mask.shape[1]) < 100))
    results = {}
    for kind, image, markers in [
        ("linear", generate_mosaic(4, 0, 256).image, None),
        ("kernel", particles, two_matrices),
        ("pixel", particles, 1 + mask),
    ]:
        model = qt.fit(image, markers=markers, class_names=NAMES, class_colors=COLORS)
        model.save(path := tmp_path_factory.mktemp(kind) / "classes.model")
        results[kind] = image, model, path
    return results


@pytest.mark.parametrize("kind", ["linear", "kernel", "pixel"])
def test_a_round_trip_keeps_every_map_name_and_color(saved_models, kind):
    image, model, path = saved_models[kind]
    assert list(path.parent.iterdir()) == [path]
    assert ("landmarks" in read_entries(path)) == (kind == "kernel")
    assert ("pixel_landmarks" in read_entries(path)) == (kind != "linear")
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


@pytest.mark.parametrize("name", ["colour", "grey", "markers"])
def test_a_file_of_version_1_keeps_its_labels(tmp_path, name):
    """The expected labels are those that the release of that format predicted."""
    image, model = load_training_image(name), qt.load(DATA_DIRECTORY / f"model_v1_{name}.npz")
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


@pytest.mark.parametrize("name", ["compact", "dispersed", "kernel", "many_bands", "twelve_bits"])
def test_a_file_of_version_2_keeps_its_labels_names_and_anomaly_map(tmp_path, name):
    """The expected maps are those that the release of that format predicted."""
    image, model = load_training_image(name), qt.load(DATA_DIRECTORY / f"model_v2_{name}.npz")
    expected = read_entries(DATA_DIRECTORY / "model_v2_maps.npz")
    labels = model.predict(image)
    assert (labels == expected[name]).mean() >= 0.99
    assert (model.class_names, model.class_colors) == ({2: "=α phase"}, COLORS)
    assert_allclose(model.score_anomaly(image)[::8, ::8], expected[f"{name}_anomaly"], atol=0.01)
    assert (model.predict(image / np.iinfo(image.dtype).max) == labels).mean() > 0.999
    model.save(tmp_path / "migrated")
    assert_array_equal(qt.load(tmp_path / "migrated").predict(image), labels)


def test_a_file_of_version_2_still_labels_another_bit_depth():
    model = qt.load(DATA_DIRECTORY / "model_v2_twelve_bits.npz")
    image = load_training_image("twelve_bits")
    assert (model.predict((image // 16).astype(np.uint8)) == model.predict(image)).mean() > 0.99


def generate_damaged_copies(content, count):
    """Yield copies with one changed byte: in the first header, in the directory, and anywhere."""
    rng = np.random.default_rng(0)
    positions = [range(60), -rng.integers(1, 3000, count), rng.integers(len(content), size=count)]
    for position in np.concatenate(positions):
        damaged = bytearray(content)
        damaged[position] ^= 1 << rng.integers(8)
        yield bytes(damaged)


def test_a_file_with_any_changed_byte_is_refused(saved_models, tmp_path):
    for content in generate_damaged_copies(saved_models["linear"][2].read_bytes(), 60):
        (tmp_path / "damaged").write_bytes(content)
        with pytest.raises(ValueError, match="damaged is not a valid qtexture model"):
            qt.load(tmp_path / "damaged")


def test_a_damaged_file_of_version_2_is_refused_or_loads_whole(tmp_path):
    """That version has no checksum of its own, so a changed time stamp cannot be detected."""
    path = DATA_DIRECTORY / "model_v2_compact.npz"
    expected, refused_count = pickle.dumps(qt.load(path)), 0
    for content in generate_damaged_copies(path.read_bytes(), 60):
        (tmp_path / "damaged").write_bytes(content)
        try:
            assert pickle.dumps(qt.load(tmp_path / "damaged")) == expected
        except ValueError:
            refused_count += 1
    assert refused_count > 100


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
        ("kernel", "numbers", [2, 2, 3]),
        ("kernel", "coefficients", np.zeros((1, 2))),
        ("pixel", "derivative_sigmas", [3, 1, 9]),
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
