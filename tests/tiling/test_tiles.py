"""Sources and tiles, with a predictor whose exact result is known."""

import pickle

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy.ndimage import maximum_filter

from qtexture._core.preprocessing import is_lazy, validate_image
from qtexture.tiling.sources import as_source, read_windows
from qtexture.tiling.tiles import map_in_order, plan_tiles, predict_source

da = pytest.importorskip("dask.array")

from qtexture.tiling.lazy import predict_lazily  # noqa: E402

IMAGE = np.random.default_rng(0).integers(1, 60_000, (211, 333, 4), np.uint16)
MASK = np.indices(IMAGE.shape[:2]).sum(axis=0) < 400


def wrap_in_xarray(array):
    return pytest.importorskip("xarray").DataArray(da.from_array(array, 50))


WRAPPERS = {
    "numpy": np.asarray,
    "dask": lambda array: da.from_array(array, 50),
    "zarr": lambda array: zarr.array(array, chunks=50),
    "xarray": wrap_in_xarray,
}
every_array_type = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


class MaximumPredictor:
    """Its result depends on a pixel's whole halo, and on its position modulo the alignment."""

    halo, alignment, classes_ = 24, 12, np.array([1, 2])

    def __call__(self, tile, outputs=("labels",)):
        values = tile.values * (True if tile.valid_mask is None else tile.valid_mask[..., None])
        maxima = maximum_filter(values[..., -2:], (49, 49, 1), mode="constant").astype(np.float32)
        phase = (np.indices(tile.shape) % self.alignment).sum(axis=0)
        return {"labels": (maxima[..., 0] + phase).astype(np.int32), "probabilities": maxima}


@every_array_type
@pytest.mark.parametrize("output", ["labels", "probabilities"])
def test_lazy_tiles_equal_the_whole_image(wrap, output):
    source = as_source(wrap(IMAGE.transpose(2, 0, 1)), wrap(MASK))
    result = predict_lazily(source, MaximumPredictor(), output, tile_size=65)
    expected = MaximumPredictor()(validate_image(IMAGE, MASK))[output]
    assert min(result.numblocks[:2]) > 2
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(result.compute(), expected)


@every_array_type
def test_alpha_is_decided_once_for_all_windows(wrap):
    data = IMAGE.copy()
    data[:40, :40, 3] = 0  # on its own, this window would look transparent
    windows = [np.s_[0:40, 0:40], np.s_[30:45, 20:70], np.s_[190:211, 300:333]]
    source = pickle.loads(pickle.dumps(as_source(wrap(data))))
    for window, (values, valid_mask) in zip(windows, read_windows(source, windows), strict=True):
        assert_array_equal(values, data[window])
        assert valid_mask is None
    data[..., 3] = MASK * 65535
    source = as_source(wrap(data))
    assert source.channel_count == 3
    assert_array_equal(source.read().valid_mask, MASK)


@every_array_type
def test_tiles_and_windows_of_a_masked_source_equal_the_array(wrap):
    source, predictor = as_source(as_source(wrap(IMAGE)), MASK), MaximumPredictor()
    assert plan_tiles(source, predictor, tile_size=512) == [np.s_[0:211, 0:333]]
    windows = [np.s_[0:40, 0:40], np.s_[30:45, 20:70]]
    for window, image in zip(windows, read_windows(source, windows), strict=True):
        assert_array_equal(image.values, IMAGE[window])


def test_dask_backed_xarray_is_not_computed():
    def fail_to_compute(chunk):
        raise AssertionError

    lazy = da.zeros((64, 64, 3)).map_blocks(fail_to_compute, meta=np.empty((0, 0, 0)))
    array = pytest.importorskip("xarray").DataArray(lazy)
    assert is_lazy(array) and as_source(array).shape == (64, 64)


def test_mask_applies_to_an_existing_source():
    source = as_source(as_source(IMAGE), MASK)
    assert_array_equal(source.read(np.s_[100:200, 250:300]).valid_mask, MASK[100:200, 250:300])
    with pytest.raises(ValueError, match="mask must have"):
        as_source(source, MASK[1:])


def test_map_in_order_consumes_arguments_on_demand():
    arguments = iter(range(1000))
    results = map_in_order(lambda value: -value, arguments, thread_count=2)
    assert [next(results) for _ in range(5)] == [0, -1, -2, -3, -4]
    assert next(arguments) < 20


@pytest.mark.parametrize("shape", [(211, 333), (1100, 1600)])
def test_predict_source_equals_the_whole_image(shape):
    image = np.random.default_rng(0).integers(1, 60_000, (*shape, 3), np.uint16)
    source, predictor = as_source(image), MaximumPredictor()
    assert len(plan_tiles(source, predictor)) == (1 if shape[0] < 1000 else 4)
    maps = predict_source(source, predictor, ("labels", "probabilities"))
    for name, expected in predictor(validate_image(image)).items():
        assert_array_equal(maps[name], expected, strict=True)


def test_tiles_of_probabilities_shrink_with_the_class_count():
    source, predictor = as_source(np.zeros((1024, 1024), np.uint8)), MaximumPredictor()
    predictor.classes_ = np.arange(1, 301)
    assert len(plan_tiles(source, predictor, ["labels"])) == 1
    assert len(plan_tiles(source, predictor, ["labels", "probabilities"])) == 4
