"""The table of objects, against scikit-image's `regionprops_table`."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.measure import label, regionprops_table

import qtexture as qt
from qtexture.stages.watershed import split_components
from tests.io.files import write_gdal


def create_blobs(seed, shape=(90, 130)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return np.digitize(noise, [-0.25, -0.05, 0.15])


def draw_discs(shape, centres, radius):
    y, x = np.indices(shape)
    return 1 + np.any([np.hypot(y - row, x - column) <= radius for row, column in centres], axis=0)


@pytest.mark.parametrize("seed", range(3))
def test_objects_equal_regionprops(seed):
    labels = create_blobs(seed)
    image = np.random.default_rng(seed).random((*labels.shape, 3))
    table = qt.measure_objects(labels, image)
    columns = {
        "label": "object",
        "area": "area",
        "equivalent_diameter_area": "equivalent_diameter",
        "axis_major_length": "major_axis_length",
        "axis_minor_length": "minor_axis_length",
        "perimeter_crofton": "perimeter",
        "eccentricity": "eccentricity",
        "centroid-0": "centroid_y",
        "centroid-1": "centroid_x",
        "bbox-0": "min_y",
        "bbox-1": "min_x",
        "intensity_mean-2": "mean_blue",
    }
    properties = [*{name.split("-")[0] for name in columns}, "orientation"]
    expected = regionprops_table(label(labels, connectivity=1), image, properties)
    for name, column in columns.items():
        assert_allclose(table[column], expected[name], atol=1e-4, err_msg=column)
    assert_array_equal(table["max_x"] + 1, expected["bbox-3"])
    is_elongated = table["eccentricity"] > 0.1
    angle_errors = np.sin(table["orientation"] - expected["orientation"])  # modulo π
    assert_allclose(angle_errors[is_elongated], 0, atol=1e-6)
    assert_array_equal(table.groupby("label").size(), qt.summarize(labels)["pieces"])


@pytest.mark.parametrize("split", [False, True])
def test_objects_are_joined_across_tiles(monkeypatch, split):
    labels = create_blobs(0)
    image = np.random.default_rng(0).random(labels.shape)
    expected = qt.measure_objects(labels, image, 1e-6, split=split)
    monkeypatch.setattr("qtexture.objects._TILE_SIZE", 29)
    table = qt.measure_objects(labels, image, 1e-6, split=split)
    # A tile cannot tell that two diagonal pixels are connected by a path outside it.
    inexact = ["perimeter", "perimeter_m", "circularity"]
    pd.testing.assert_frame_equal(table[inexact], expected[inexact], rtol=0.05)
    pd.testing.assert_frame_equal(table.drop(columns=inexact), expected.drop(columns=inexact))


def test_border_contact_names_and_min_area():
    labels = np.ones((12, 12), int)
    labels[2:4, 2:4] = labels[0, 8] = labels[7:9, 2:5] = 2
    labels[9, 4] = 0
    table = qt.measure_objects(labels, class_names={2: "pore"})
    assert table["name"].tolist() == ["class 1", "pore", "pore", "pore"]
    assert table["touches_border"].tolist() == [True, True, False, True]
    table = qt.measure_objects(labels, min_area=4)
    assert (table["object"].tolist(), table["area"].tolist()[1:]) == ([1, 2, 3], [4, 6])
    assert list(qt.measure_objects(0 * labels, pixel_size=1, split=True)["area_m2"]) == []
    with pytest.raises(ValueError, match="min_area"):
        qt.measure_objects(labels, min_area=-1)


def test_physical_sizes_of_a_disc_in_oblong_pixels():
    y, x = np.indices((100, 200))
    labels = (np.hypot(2 * (y - 50), x - 100) <= 80).astype(int)
    (disc,) = qt.measure_objects(labels, pixel_size=(2e-6, 1e-6)).itertuples()
    lengths = disc.equivalent_diameter_m, disc.major_axis_length_m, disc.minor_axis_length_m
    assert_allclose([*lengths, disc.perimeter_m / np.pi], 160e-6, rtol=0.01)


def test_georeferenced_objects_have_map_coordinates(tmp_path):
    labels, transform = np.zeros((20, 30), np.uint8), rasterio.Affine(2, 0, 500_000, 0, -3, 4e6)
    labels[4:6, 10:14] = 1
    write_gdal(tmp_path / "a.tif", labels, transform=transform)
    (row,) = qt.measure_objects(labels, like=tmp_path / "a.tif").itertuples()
    assert_allclose([row.map_x, row.map_y, row.area_m2], [500_024, 3_999_985, 48])


@pytest.mark.parametrize("radius", [7, 12, 40])
@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 4])
def test_touching_discs_are_split_and_the_matrix_is_not(radius, angle):
    offset = 1.7 * radius * np.array([np.sin(angle), np.cos(angle)])
    centres = [2 * radius + index * offset for index in range(3)]
    labels = draw_discs((8 * radius, 8 * radius), centres, radius)
    # The crease between two discs may enclose a pixel of the matrix.
    assert qt.measure_objects(labels, min_area=2)["label"].tolist() == [1, 2]
    table = qt.measure_objects(labels, min_area=2, split=True)
    assert table["label"].tolist() == [1, 2, 2, 2]
    assert table["area"][1:].sum() == np.count_nonzero(labels == 2)
    assert_allclose(table["equivalent_diameter"][1:], 2 * radius, rtol=0.1)
    assert len(qt.measure_objects(labels - 1, split=True)) == 3


@pytest.mark.parametrize("angle", np.linspace(0, 1.5, 6))
@pytest.mark.parametrize("width", [1.5, 3, 8, 25])
def test_a_convex_object_is_not_split(angle, width):
    y, x = np.indices((120, 120)) - 60
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    rod = (abs(along) < 45) & (abs(across) < width)
    assert len(qt.measure_objects(1 + rod, split=True)) == 2


@pytest.mark.parametrize("seed", range(3))
def test_split_parts_are_connected_subsets_of_components(seed):
    components = label(create_blobs(seed), connectivity=1)
    parts = split_components(components)
    assert_array_equal(parts > 0, components > 0)
    pair_count = np.unique(np.stack([parts, components]).reshape(2, -1), axis=1).shape[1]
    assert components.max() + 1 < len(np.unique(parts)) == pair_count
    assert label(parts, connectivity=1).max() + 1 == pair_count
