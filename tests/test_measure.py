"""The table of classes."""

import numpy as np
import pandas as pd
import pytest
import rasterio

import qtexture as qt
from qtexture._core.preprocessing import MaskedImage
from qtexture._core.windows import iterate_windows
from qtexture.io.metadata import SpatialMetadata
from qtexture.measure import TableAccumulator, compute_tile_statistics
from tests.io.files import write_gdal

LABELS = np.array([[1, 1, 2, 0], [2, 1, 2, 0], [2, 2, 1, 1]], np.int32)


def test_summary_of_known_labels():
    image = np.array([[np.inf] * 3, [1, 0, 0.2], [0, 0.4, 0]])[LABELS]
    expected = pd.DataFrame(
        {"label": [1, 2], "area": [5, 5], "share": [0.5, 0.5], "pieces": [2, 2]}
        | {"mean_red": [1.0, 0], "mean_green": [0, 0.4], "mean_blue": [0.2, 0]}
    )
    pd.testing.assert_frame_equal(qt.summarize(LABELS, image), expected)
    pd.testing.assert_frame_equal(qt.summarize(LABELS), expected.iloc[:, :4])
    assert qt.summarize(0 * LABELS, image).empty
    with pytest.raises(ValueError, match="labels must have the image's shape"):
        qt.summarize(LABELS.T, image)


def test_means_do_not_depend_on_the_peak():
    image = np.full(LABELS.shape, 1000, np.uint16)
    for peak in 4095, 4096:
        image[0, 2] = peak
        assert qt.summarize(LABELS, image)["mean_red"][0] == pytest.approx(1000 / 65535)


def test_every_band_has_a_mean():
    table = qt.summarize(LABELS, LABELS[..., None] * np.arange(1.0, 3))
    assert table.filter(like="mean").to_dict("list") == {
        "mean_band_1": [1, 2],
        "mean_band_2": [2, 4],
    }


@pytest.mark.filterwarnings("error")
def test_hundreds_of_bands_raise_no_warning():
    table = qt.summarize(LABELS, np.ones((*LABELS.shape, 300)), channel_axis=2)
    assert table["mean_band_300"].tolist() == [1, 1]


def test_class_names_and_pixel_size():
    table = qt.summarize(10 * LABELS, None, (2e-6, 3e-6), ["a", "b"])
    assert table["name"].tolist() == ["a", "b"]
    assert table["area_m2"].tolist() == pytest.approx([30e-12] * 2, abs=0)
    table = qt.summarize(LABELS, class_names={1: "a", 3: "c"})
    assert table[["name", "area"]].values.tolist() == [["a", 5], ["class 2", 5], ["c", 0]]
    with pytest.raises(ValueError, match="class_names has 1 names, but there are 2"):
        qt.summarize(LABELS, class_names=["a"])
    with pytest.raises(ValueError, match="pixel_size"):
        qt.summarize(LABELS, pixel_size=0)


def test_ignored_classes_are_left_out_of_the_shares():
    labels = np.repeat([[1, 2, 3, 4]], [6, 2, 5, 7], axis=1)
    table = qt.summarize(
        labels, None, None, ["a", "b", "Ignore*", "Glass"], ignore_classes=["glass"]
    )
    assert table["share"].tolist() == pytest.approx([0.75, 0.25, np.nan, np.nan], nan_ok=True)
    assert table["area"].tolist() == [6, 2, 5, 7]
    assert qt.summarize(labels, ignore_classes=[3, 4])["share"][0] == 0.75
    table = qt.summarize(labels, None, None, ["a", "b", "glass", "glass"], ignore_classes=["glass"])
    assert table["share"][0] == 0.75
    with pytest.raises(ValueError, match="ignore_classes must be a class's number or name"):
        qt.summarize(labels, ignore_classes=["glass"])


@pytest.mark.parametrize(
    "crs, pixel_side, top, expected_area",
    [
        ("EPSG:32633", 10, 4e6, 100),
        ("EPSG:2263", 10, 2e5, 100 * (1200 / 3937) ** 2),  # US survey feet
        ("EPSG:4326", 1e-5, 60, 1.11412 * 0.55800),  # a degree is 111.412 by 55.800 km here
        ("EPSG:3857", 1, 8399737.89, 1.11412 * 0.55800 * 0.5 / 1.1131949**2),  # at 60° north
    ],
)
def test_area_of_a_georeferenced_pixel(tmp_path, crs, pixel_side, top, expected_area):
    left = 10 if crs == "EPSG:4326" else 500_000
    transform = rasterio.Affine(pixel_side, 0, left, 0, -pixel_side, top)
    write_gdal(tmp_path / "a.tif", LABELS, crs=crs, transform=transform)
    areas = qt.summarize(LABELS, like=tmp_path / "a.tif")["area_m2"]
    assert areas.tolist() == pytest.approx([5 * expected_area] * 2, rel=1e-4)


def test_pixels_of_a_global_raster_sum_to_the_earth(tmp_path):
    labels, transform = np.ones((180, 360), np.uint8), rasterio.Affine(1, 0, -180, 0, -1, 90)
    write_gdal(tmp_path / "a.tif", labels, crs="EPSG:4326", transform=transform)
    area = qt.summarize(labels, like=tmp_path / "a.tif")["area_m2"][0]
    assert area == pytest.approx(510.0656e12, rel=1e-4)


def test_tile_statistics_sum_to_the_whole():
    rng = np.random.default_rng(0)
    labels, values = rng.choice([0, 1, 1, 1, 5], (50, 61)), rng.random((50, 61, 3))
    labels[:10, :30] = 0
    accumulator, image = TableAccumulator(), MaskedImage(values, labels > 0)
    for window in iterate_windows(labels.shape, (7, 12)):
        tile = compute_tile_statistics(
            labels[window], image.crop(window), window, SpatialMetadata()
        )
        accumulator.add(window, tile)
    pd.testing.assert_frame_equal(accumulator.create_table({}), qt.summarize(labels, values))
