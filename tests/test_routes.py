"""Every Python route gives equal labels, and a label depends only on the pixels near it."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import qtexture as qt
from qtexture.tiling.sources import as_source
from qtexture.tiling.tiles import plan_tiles, predict_tiles

PHOTOGRAPHS = {"camera": data.camera(), "coffee": data.coffee(), "coins": data.coins()}


def create_options(image, case):
    grey = image if image.ndim == 2 else image[..., 1]
    mask = np.zeros(grey.shape, bool)
    mask[50:290, 53:350] = True
    markers = (grey < 30) + 2 * (grey > 150)
    sparse_markers = markers * (np.indices(grey.shape)[0] % 64 == 0)
    return {
        "plain": {},
        "classes": {"n_classes": 12},
        "mask": {"mask": mask, "n_classes": 5},
        "dense markers": {"markers": markers},
        "sparse markers": {"markers": sparse_markers, "mask": mask},
    }[case]


@pytest.mark.parametrize("case", ["plain", "classes", "mask", "dense markers", "sparse markers"])
@pytest.mark.parametrize("name", PHOTOGRAPHS)
def test_segment_equals_fit_and_predict(name, case, tmp_path):
    image = PHOTOGRAPHS[name]
    options = create_options(image, case)
    labels, mask = qt.segment(image, **options), options.get("mask")
    qt.fit(image, **options).save(tmp_path / "model")
    model = qt.load(tmp_path / "model")
    assert_array_equal(model.predict(image, mask), labels)
    assert_array_equal(qt.segment(da.from_array(image, 200), **options).compute(), labels)
    is_valid = labels > 0
    assert_array_equal(
        model.classes_[model.predict_proba(image, mask)[is_valid].argmax(1)], labels[is_valid]
    )
    if "markers" in options:
        is_marked = is_valid & (options["markers"] > 0)
        assert_array_equal(labels[is_marked], options["markers"][is_marked])
    else:
        areas = np.bincount(labels[is_valid])[1:]
        assert areas.all() and (np.diff(areas) <= 0).all()
        assert len(areas) == options.get("n_classes", len(areas))


@pytest.fixture(scope="module", params=["plain", "sparse markers"])
def scene_and_model(request):
    scene = np.hstack([data.immunohistochemistry(), data.astronaut()])
    scene = np.vstack([scene, data.rocket()[:300, :512].repeat(2, 1)])
    training = scene[:512, 256:768]
    return scene, qt.fit(training, markers=create_options(training, request.param).get("markers"))


@pytest.mark.parametrize("seed", range(4))
def test_the_prediction_of_a_crop_is_the_crop_of_the_prediction(scene_and_model, seed):
    scene, model = scene_and_model
    predictor, rng = model.create_predictor(scene), np.random.default_rng(seed)
    top, left = predictor.alignment * rng.integers(300 // predictor.alignment, size=2)
    crop = np.s_[top : top + rng.integers(350, 500), left : left + rng.integers(350, 700)]
    core = np.s_[predictor.halo : -predictor.halo, predictor.halo : -predictor.halo]
    assert_array_equal(model.predict(scene[crop])[core], model.predict(scene)[crop][core])


def test_tiles_equal_the_whole_image(scene_and_model):
    scene, model = scene_and_model
    mask = np.indices(scene.shape[:2]).sum(0) > 600
    source, outputs = as_source(scene, mask), ("labels", "probabilities", "anomaly")
    predictor = model.create_predictor(source)
    expected = predictor(source.read(), outputs)
    windows = plan_tiles(source, predictor, outputs, 512)
    assert len(windows) == 4
    for window, maps, _ in predict_tiles(source, predictor, outputs, windows):
        assert_array_equal(maps["labels"], expected["labels"][window])
        for name in outputs[1:]:
            assert_allclose(maps[name], expected[name][window], atol=1e-3)


def test_an_image_of_one_flat_class_keeps_that_class():
    rng = np.random.default_rng(0)
    truth = np.indices((96, 288))[1] // 96 + 1
    image = (80 * truth - 40 + rng.normal(0, 4, truth.shape)).astype(np.uint8)
    model = qt.fit(image, markers=truth * (np.indices(truth.shape)[0] == 48))
    for label in 1, 2, 3:
        tile = (80 * label - 40 + rng.normal(0, 4, (64, 64))).astype(np.uint8)
        assert (model.predict(tile) == label).all()
