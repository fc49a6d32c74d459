"""The pages, axes, calibration and channel names of stacks, and their markers and masks."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import imagecodecs
import mrcfile
import numpy as np
import pytest
import roifile
import shapely
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image

from qtexture._core.windows import get_full_window
from qtexture.io.markers import MarkerFile, number_markers
from qtexture.io.masks import open_mask
from qtexture.io.metadata import StackAxis
from qtexture.io.polygons import open_polygon_writer, trace_regions
from qtexture.io.raster import ReadOptions
from qtexture.io.reading import open_raster, open_stack
from qtexture.io.units import PixelSize
from tests.io.files import read_markers

PAGES = np.random.default_rng(0).integers(1, 256, (6, 40, 50), np.uint8)
HYPERSTACK = PAGES.reshape(2, 3, 40, 50)
WINDOW = get_full_window((40, 50))
CALIBRATED_AXES = StackAxis("t", 2, 5, "min"), StackAxis("z", 3, 4, "µm")


def write_imagej(path, values=HYPERSTACK, axes="TZYX"):
    metadata = {"axes": axes, "unit": "um", "spacing": 4, "finterval": 5, "tunit": "min"}
    tifffile.imwrite(path, values, imagej=True, metadata=metadata)


def write_ome(path, values=HYPERSTACK, axes="TZYX"):
    metadata = {"axes": axes, "PhysicalSizeZ": 4, "TimeIncrement": 5, "TimeIncrementUnit": "min"}
    options = {"compression": "zlib", "photometric": "minisblack"}
    tifffile.imwrite(path, values, ome=True, metadata=metadata, **options)


def write_ome_zarr(path):
    ngff_zarr = pytest.importorskip("ngff_zarr")
    scale, units = {"t": 5, "z": 4, "y": 1, "x": 1}, {"t": "minute", "z": "micrometer"}
    image = ngff_zarr.to_ngff_image(HYPERSTACK, dims="tzyx", scale=scale, axes_units=units)
    ngff_zarr.to_ngff_zarr(str(path), ngff_zarr.to_multiscales(image, scale_factors=[]))


def write_appended(path):
    for page in PAGES:
        tifffile.imwrite(path, page, append=True, compression="zlib")


def write_series(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        for volume in HYPERSTACK:
            file.write(volume, photometric="minisblack", metadata={"axes": "ZYX"})


def write_animation(path):
    first, *others = map(Image.fromarray, PAGES)
    first.save(path, save_all=True, append_images=others)


STACKS = {
    "imagej.tif": (write_imagej, CALIBRATED_AXES),
    "a.ome.tif": (write_ome, CALIBRATED_AXES),
    "a.ome.zarr": (write_ome_zarr, CALIBRATED_AXES),
    "appended.tif": (write_appended, (StackAxis("i", 6),)),
    "series.ome.tif": (write_series, (StackAxis("series", 2), StackAxis("z", 3))),
    "a.png": (write_animation, (StackAxis("t", 6),)),
    "a.npy": (lambda path: np.save(path, PAGES), (StackAxis("axis 0", 6),)),
    "a.mrc": (
        lambda path: mrcfile.write(path, PAGES, voxel_size=25),
        (StackAxis("z", 6, 2.5, "nm"),),
    ),
}


@pytest.mark.parametrize("name", STACKS)
def test_every_page_is_reached_from_any_other(tmp_path, name):
    write_file, expected_axes = STACKS[name]
    write_file(tmp_path / name)
    stack = open_stack(tmp_path / name, ReadOptions(page=2))
    assert (stack.stack_axes, stack.page, stack.page_count) == (expected_axes, 2, 6)
    stack = stack.calibrate(PixelSize(2, 3, "m"))
    for page, expected in enumerate(PAGES, 1):
        raster = pickle.loads(pickle.dumps(stack.select_page(page)))
        assert (raster.page, raster.pixel_size) == (page, (3, 2))
        assert_array_equal(raster.read().values[..., 0], expected)
    with pytest.raises(ValueError, match="no page 7"):
        stack.select_page(7)


@pytest.mark.parametrize("name", ["imagej.tif", "a.ome.tif", "appended.tif", "series.ome.tif"])
def test_pages_do_not_parse_the_file_again(tmp_path, monkeypatch, name):
    STACKS[name][0](tmp_path / name)
    stack = open_stack(tmp_path / name)
    stack.read()
    monkeypatch.delattr(tifffile, "TiffFile")
    assert_array_equal(stack.select_page(5).read().values[..., 0], PAGES[4])


def test_another_series_is_parsed_once_and_has_its_own_pixel_size(tmp_path, monkeypatch):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as file:
        for size, volume in enumerate(HYPERSTACK, 1):
            metadata = {"axes": "ZYX", "PhysicalSizeX": size, "PhysicalSizeY": size}
            file.write(volume, photometric="minisblack", metadata=metadata)
    stack = open_stack(tmp_path / "a.tif")
    second = stack.select_page(4)
    assert second.pixel_size == pytest.approx((2e-6, 2e-6))
    assert second.select_page(1).pixel_size == pytest.approx((1e-6, 1e-6))
    monkeypatch.delattr(tifffile, "TiffFile")
    assert_array_equal(stack.select_page(6).read().values[..., 0], PAGES[5])


def test_compressed_series_are_read_on_threads_without_parsing_again(tmp_path, monkeypatch):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as file:
        for page in PAGES:
            file.write(page, compression="zlib")
    stack = open_stack(tmp_path / "a.tif")
    monkeypatch.delattr(tifffile, "TiffFile")
    with ThreadPoolExecutor(4) as executor:
        images = executor.map(lambda page: stack.select_page(page).read(), [*range(1, 7)] * 20)
        assert_array_equal([image.values[..., 0] for image in images], [*PAGES] * 20)


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_animation_is_decoded_in_one_pass(tmp_path, monkeypatch, name):
    write_animation(tmp_path / name)
    stack = open_stack(tmp_path / name)
    stack.select_page(2)
    monkeypatch.delattr(Image, "open")
    for page in 3, 4, 6, 2:
        assert_array_equal(stack.select_page(page).read().values[..., 0], PAGES[page - 1])


def test_each_frame_of_a_16_bit_animation_has_its_own_values(tmp_path):
    frames = PAGES * np.uint16(251)
    (tmp_path / "a.png").write_bytes(imagecodecs.apng_encode(frames, photometric=0))
    stack = open_stack(tmp_path / "a.png")
    assert_array_equal([stack.select_page(k).read().values[..., 0] for k in range(1, 7)], frames)


def test_stack_with_a_truncated_page_is_refused(tmp_path):
    write_appended(tmp_path / "a.tif")
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-500])
    with pytest.raises(ValueError, match="a.tif is truncated"):
        open_stack(tmp_path / "a.tif")


@pytest.fixture
def stack(tmp_path):
    write_imagej(tmp_path / "stack.tif")
    return open_stack(tmp_path / "stack.tif")


def read_all_pages(path, stack):
    """Return the numbered markers of all pages, as one array."""
    layers = MarkerFile(path).read(stack, range(1, stack.page_count + 1))
    markers = np.zeros((stack.page_count, *stack.shape), int)
    for page, numbered in zip(layers, number_markers(list(layers.values()))[0], strict=True):
        markers[page - 1] = numbered.toarray()
    return markers


MARKERS = np.zeros_like(PAGES)
MARKERS[0, 5:10, 5:20], MARKERS[1, 20:30, 10:15], MARKERS[5, 20:30, 30:40] = 1, 2, 2
BOXES = [(5, 5, 20, 10), (10, 20, 15, 30), (30, 20, 40, 30)]


def write_qupath_planes(path):
    planes = [{}, {"plane": {"c": -1, "z": 1, "t": 0}}, {"plane": {"c": -1, "z": 2, "t": 1}}]
    features = [
        {
            "geometry": shapely.geometry.mapping(shapely.box(*box)) | plane,
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for box, plane, name in zip(BOXES, planes, "abb", strict=True)
    ]
    path.write_text(json.dumps(features))


def write_positioned_rois(path):
    rois = [
        roifile.ImagejRoi(
            roitype=roifile.ROI_TYPE.RECT,
            name=name,
            z_position=z,
            t_position=t,
            **dict(zip(("left", "top", "right", "bottom"), box, strict=True)),
        )
        for box, name, z, t in zip(BOXES, ("a", "b", "b-1"), (1, 2, 3), (1, 1, 2), strict=True)
    ]
    roifile.roiwrite(path, rois)


MARKER_FILES = {
    "a.tif": lambda path: tifffile.imwrite(path, MARKERS),
    "zt.ome.tif": lambda path: write_ome(
        path, MARKERS.reshape(HYPERSTACK.shape).swapaxes(0, 1), "ZTYX"
    ),
    "a.geojson": write_qupath_planes,
    "a.zip": write_positioned_rois,
}


@pytest.mark.parametrize("name", MARKER_FILES)
def test_markers_and_masks_belong_to_their_pages(tmp_path, stack, name):
    MARKER_FILES[name](tmp_path / name)
    assert_array_equal(read_all_pages(tmp_path / name, stack), MARKERS)
    layer = read_markers(tmp_path / name, stack.select_page(6))
    assert_array_equal(layer.indices.toarray() > 0, MARKERS[5] > 0)
    with pytest.raises(ValueError, match="has no "):
        read_markers(tmp_path / name, stack.select_page(3))

    masked = replace(stack, mask=open_mask(tmp_path / name, stack))
    for page, expected in enumerate(MARKERS > 0, 1):
        assert_array_equal(masked.select_page(page).read().valid_mask, expected)


def test_marker_array_of_three_pages_is_not_a_color_image(tmp_path):
    write_imagej(tmp_path / "stack.tif", PAGES[:3], "ZYX")
    np.save(tmp_path / "a.npy", MARKERS[:3])
    markers = read_all_pages(tmp_path / "a.npy", open_stack(tmp_path / "stack.tif"))
    assert_array_equal(markers, MARKERS[:3])


def test_single_image_marks_one_page_and_masks_all(tmp_path, stack, caplog):
    Image.fromarray(MARKERS[0]).save(tmp_path / "a.png")
    assert read_all_pages(tmp_path / "a.png", stack).any(axis=(1, 2)).tolist() == [1, 0, 0, 0, 0, 0]
    assert "marks only page 1" in caplog.text
    assert read_markers(tmp_path / "a.png", stack.select_page(4)).indices.nnz == 75
    mask = open_mask(tmp_path / "a.png", stack).select_page(stack.select_page(4))
    assert_array_equal(mask[WINDOW], MARKERS[0] > 0)


def test_marker_stack_of_another_length_is_refused(tmp_path, stack):
    tifffile.imwrite(tmp_path / "a.tif", MARKERS[:5])
    with pytest.raises(ValueError, match="a.tif has 5 pages, but .* has 6"):
        read_markers(tmp_path / "a.tif", stack)


@pytest.mark.parametrize("axis", "zt")
def test_either_qupath_axis_selects_along_an_unnamed_one(tmp_path, axis):
    zarr.save(tmp_path / "a.zarr", PAGES)
    geometry = shapely.geometry.mapping(shapely.box(*BOXES[0])) | {"plane": {axis: 4}}
    feature = {"type": "Feature", "geometry": geometry, "properties": {"class": 1}}
    (tmp_path / "a.geojson").write_text(json.dumps(feature))
    layers = MarkerFile(tmp_path / "a.geojson").read(open_stack(tmp_path / "a.zarr"), range(1, 7))
    assert list(layers) == [5]


def test_polygons_of_a_stack_read_back_on_their_pages(tmp_path, stack):
    path = tmp_path / "a.geojson"
    with open_polygon_writer(path, stack.shape, stack.metadata, {}, None) as writer:
        for page, labels in enumerate(MARKERS, 1):
            writer.set_page(page, stack.select_page(page).plane)
            writer.add(WINDOW, trace_regions(labels, WINDOW))
    last = json.loads(path.read_text())["features"][-1]
    assert last["geometry"]["plane"] == {"c": -1, "z": 2, "t": 1}
    assert last["properties"]["page"] == 6
    assert_array_equal(read_all_pages(path, stack), MARKERS)


def test_open_raster_requires_a_page(tmp_path, stack):
    with pytest.raises(ValueError, match="stack of 6 pages"):
        open_raster(tmp_path / "stack.tif")


def test_nodata_in_a_marker_stack_is_no_class(tmp_path, stack):
    values, tags = np.where(MARKERS, MARKERS, 255).astype("u1"), [(42113, "s", 0, "255", True)]
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=tags)
    assert_array_equal(read_all_pages(tmp_path / "a.tif", stack), MARKERS)


def test_planar_color_mask_serves_each_of_three_pages(tmp_path):
    write_imagej(tmp_path / "stack.tif", PAGES[:3], "ZYX")
    stack, red = open_stack(tmp_path / "stack.tif"), MARKERS[0] * np.uint8([[[255]], [[0]], [[0]]])
    tifffile.imwrite(tmp_path / "a.tif", red, photometric="rgb", planarconfig="separate")
    mask = open_mask(tmp_path / "a.tif", stack).select_page(stack.select_page(2))
    assert_array_equal(mask[WINDOW], MARKERS[0] > 0)


def test_truncated_frame_of_an_animation_names_the_file(tmp_path):
    write_animation(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:-500])
    with pytest.raises(ValueError, match="a.png is truncated"):
        open_stack(tmp_path / "a.png").select_page(6)
