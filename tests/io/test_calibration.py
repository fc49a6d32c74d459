"""Pixel sizes, pixel areas, bit depths and channel names."""

import numpy as np
import pyproj
import pytest
import rasterio
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio import Affine

from qtexture.io.metadata import SpatialMetadata, create_stack_axis
from qtexture.io.raster import ReadOptions
from qtexture.io.reading import open_raster
from tests.io.files import write_gdal

CHANNELS = np.random.default_rng(0).integers(0, 1024, (3, 40, 50), np.uint16)


def write_ome(path, values=CHANNELS, **metadata):
    tifffile.imwrite(path, values, photometric="minisblack", metadata={"axes": "CYX"} | metadata)


@pytest.mark.parametrize(
    "unit, metres", [("Å", 1e-10), ("pm", 1e-12), ("in", 0.0254), ("nm", 1e-9), ("µm", 1e-6)]
)
def test_ome_tiff_axes_have_their_own_units(tmp_path, unit, metres):
    sizes = {"PhysicalSizeX": 2, "PhysicalSizeXUnit": unit, "PhysicalSizeY": 3}
    write_ome(tmp_path / "a.ome.tif", **sizes, PhysicalSizeYUnit=unit)
    write_ome(tmp_path / "b.ome.tif", **sizes)
    assert_allclose(open_raster(tmp_path / "a.ome.tif").pixel_size, (3 * metres, 2 * metres))
    assert_allclose(open_raster(tmp_path / "b.ome.tif").pixel_size, (3e-6, 2 * metres))


def test_imagej_axes_have_their_own_units(tmp_path):
    metadata = {"unit": "\\u00C5", "yunit": "nm"}
    tifffile.imwrite(
        tmp_path / "a.tif", CHANNELS[0], imagej=True, resolution=(2, 4), metadata=metadata
    )
    assert_allclose(open_raster(tmp_path / "a.tif").pixel_size, (0.25e-9, 0.5e-10))


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_applies_the_scale_of_the_multiscale(tmp_path, version):
    def scale(*factors):
        return {"coordinateTransformations": [{"type": "scale", "scale": factors}]}

    axes = [
        {"name": "c", "type": "channel"},
        {"name": "y", "type": "space", "unit": "nanometer"},
        {"name": "x", "type": "space", "unit": "micrometer"},
    ]
    multiscale = {"axes": axes, "datasets": [{"path": "0"} | scale(1, 3000, 2)]}
    attributes = {
        "multiscales": [multiscale | scale(1, 0.25, 0.25)],
        "omero": {"channels": [{"label": name} for name in ("DAPI", "CD3", "CK")]},
    }
    group = zarr.create_group(
        tmp_path / "a.zarr",
        zarr_format=2 if version == "0.4" else 3,
        attributes=attributes if version == "0.4" else {"ome": attributes},
    )
    group.create_array("0", data=CHANNELS)
    raster = open_raster(tmp_path / "a.zarr")
    assert_allclose(raster.pixel_size, (0.75e-6, 0.5e-6))
    assert raster.channel_names == ("DAPI", "CD3", "CK")


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_ome_zarr_pixel_size_matches_its_writer(tmp_path, version):
    ngff_zarr = pytest.importorskip("ngff_zarr")
    units = {"y": "angstrom", "x": "nanometer"}
    image = ngff_zarr.to_ngff_image(CHANNELS[0], scale={"y": 3, "x": 2}, axes_units=units)
    pyramid = ngff_zarr.to_multiscales(image, scale_factors=[])
    ngff_zarr.to_ngff_zarr(str(tmp_path / "a.zarr"), pyramid, version=version)
    assert_allclose(open_raster(tmp_path / "a.zarr").pixel_size, (3e-10, 2e-9))


@pytest.mark.parametrize("dpi, expected", [(72, None), (300, None), (25400, (1e-6, 1e-6))])
def test_print_resolution_is_no_pixel_size(tmp_path, dpi, expected):
    for name in "a.png", "a.tif":
        Image.new("L", (50, 40)).save(tmp_path / name, dpi=(dpi, dpi))
        assert open_raster(tmp_path / name).pixel_size == pytest.approx(expected)


@pytest.mark.parametrize(
    "names, expected",
    [
        (["DAPI", "CD3", "CK"], ("CK", "DAPI")),
        (["B2", "B3", "B4"], ("B4", "B2")),
        (["DAPI", "CD3", "DAPI"], None),
        (["Channel:0:0", "Channel:0:1", "Channel:0:2"], None),
        (["Band 1", "Band 2", "Band 3"], None),
        ([f"c:{c}/3 - a.czi #1" for c in "123"], None),
        (["a1.tif", "a2.tif", "a3.tif"], None),
    ],
)
def test_channel_names_are_those_of_the_selected_bands(tmp_path, names, expected):
    channels = {"Name": names, "EmissionWavelength": [450, 520, 600]}
    write_ome(tmp_path / "a.ome.tif", Channel=channels)
    tifffile.imwrite(tmp_path / "imagej.tif", CHANNELS, imagej=True, metadata={"Labels": names})
    write_gdal(tmp_path / "gdal.tif", CHANNELS.transpose(1, 2, 0))
    with rasterio.open(tmp_path / "gdal.tif", "r+") as dataset:
        dataset.descriptions = names
    for name in "a.ome.tif", "imagej.tif", "gdal.tif":
        assert open_raster(tmp_path / name, ReadOptions(bands=[3, 1])).channel_names == expected


@pytest.mark.parametrize("bit_depth", [10, 12, 14])
def test_declared_bit_depth_is_full_scale(tmp_path, bit_depth):
    write_ome(tmp_path / "a.ome.tif", CHANNELS[:1], SignificantBits=bit_depth)
    tifffile.imwrite(tmp_path / "packed.tif", CHANNELS[0], bitspersample=bit_depth)
    write_gdal(tmp_path / "gdal.tif", CHANNELS[0], nbits=bit_depth)
    for name in "a.ome.tif", "packed.tif", "gdal.tif":
        raster = open_raster(tmp_path / name)
        assert raster.bit_depth == bit_depth
        assert_allclose(raster.read().values[..., 0], CHANNELS[0] / (2**bit_depth - 1), 1e-6)


def compute_areas(crs, transform, shape):
    metadata = SpatialMetadata(transform=transform, crs=rasterio.CRS.from_user_input(crs))
    return metadata.compute_area_map(np.s_[0 : shape[0], 0 : shape[1]])


@pytest.mark.parametrize(
    "crs, transform",
    [
        ("EPSG:3413", Affine(50_000, 0, -4e6, 0, -50_000, 4e6)),  # includes the pole
        ("EPSG:3031", Affine(100, 0, 4e6, 0, -100, 3e6)),
        ("EPSG:3857", Affine(10, 0, 1e6, 0, -10, 9e6)),
        ("EPSG:3857+5773", Affine(10, 0, 1e6, 0, -10, 9e6)),
        ("EPSG:4326", Affine(0.1, 0, 175, 0, -0.1, 90)),  # the pole and the antimeridian
        ("IAU_2015:49900", Affine(0.1, 0, 10, 0, -0.1, 60)),  # Mars
        ("IAU_2015:49910", Affine(500, 0, 0, 0, -500, 3e6)),
    ],
)
def test_area_equals_that_of_the_geodesic_outline(crs, transform):
    steps = np.arange(0, 160, 0.25)
    x = np.concatenate([steps, 160 + 0 * steps, 160 - steps, 0 * steps])
    y = np.roll(x, len(steps))
    system = pyproj.CRS(crs).to_2d()
    to_degrees = pyproj.Transformer.from_crs(system, system.geodetic_crs, always_xy=True)
    outline = to_degrees.transform(*(transform @ (x, y)))
    expected = abs(system.get_geod().polygon_area_perimeter(*outline)[0])
    # A projection's own scale is used where it is within 1%, as in a ring of the polar grid.
    tolerance = 1e-3 if crs == "EPSG:3413" else 1e-5
    assert compute_areas(crs, transform, (160, 160)).sum() == pytest.approx(expected, tolerance)


def test_geostationary_disc_has_no_area_in_space():
    crs = "+proj=geos +h=35785831 +ellps=WGS84"
    areas = compute_areas(crs, Affine(30_000, 0, -6e6, 0, -30_000, 6e6), (400, 400))
    assert areas[0, 0] == 0 and areas[200, 200] == 30_000**2
    visible_cap = 2 * np.pi * 6.371e6**2 * (1 - 6.371 / 42.164)
    assert areas.sum() == pytest.approx(visible_cap, 0.06)


def test_pixel_area_does_not_depend_on_the_window():
    transform = Affine(30, 0, 1e6, 0, -30, 9e6)
    metadata = SpatialMetadata(transform=transform, crs=rasterio.CRS.from_epsg(3857))
    whole, window = metadata.compute_area_map(np.s_[0:100, 0:90]), np.s_[37:81, 5:60]
    assert_array_equal(metadata.compute_area_map(window), whole[window])


@pytest.mark.parametrize(
    "crs, transform, expected",
    [
        ("EPSG:32633", Affine(2, 0, 500_000, 0, -3, 4e6), (3, 2)),
        ("EPSG:2263", Affine(1, 0, 1e6, 0, -1, 2e5), (0.3048, 0.3048)),  # feet
        ("EPSG:3857", Affine(2, 0, 0, 0, -2, 8_399_738), (1, 1)),  # 60° north
        ("EPSG:4326", Affine(1e-5, 0, 0, 0, -1e-5, 60), (1.114, 0.558)),
    ],
)
def test_georeferenced_pixel_size_is_on_the_ground(tmp_path, crs, transform, expected):
    write_gdal(tmp_path / "a.tif", CHANNELS[0], crs=crs, transform=transform)
    assert_allclose(open_raster(tmp_path / "a.tif").pixel_size, expected, 3e-3)


@pytest.mark.parametrize(
    "name, unit, expected",
    [("time", "second", "s"), ("t", "micrometer", None), ("z", "um", "µm"), ("z", "s", None)],
)
def test_stack_axis_takes_only_a_unit_of_its_dimension(name, unit, expected):
    assert create_stack_axis(name, 5, 2.0, unit).unit == expected
