"""GDAL's formats, MRC, formats that cannot be read, and the rule that sources are local."""

import pickle
import socket

import mrcfile
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import scipy.io
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.vrt import WarpedVRT

import qtexture as qt
from qtexture.io.geospatial import create_sidecars
from qtexture.io.metadata import SpatialMetadata
from qtexture.io.raster import ReadOptions
from qtexture.io.reading import open_raster, open_stack
from tests.io.files import UTM_TRANSFORM, write_gdal

RGB = np.random.default_rng(0).integers(1, 256, (40, 50, 3), np.uint8)
GRAY, WINDOW = RGB[..., :1], np.s_[3:30, 10:50]


@pytest.mark.parametrize(
    "name, driver", [("a.img", "ENVI"), ("a.vrt", "VRT"), ("a.nc", "netCDF"), ("b.img", "HFA")]
)
def test_gdal_format_keeps_values_and_georeferencing(tmp_path, name, driver):
    write_gdal(tmp_path / "source.tif", GRAY)
    rasterio.shutil.copy(tmp_path / "source.tif", tmp_path / name, driver=driver)
    raster = pickle.loads(pickle.dumps(open_raster(tmp_path / name)))
    assert_array_equal(raster.read(WINDOW).values, GRAY[WINDOW])
    assert raster.metadata.transform.almost_equals(UTM_TRANSFORM)
    assert (raster.metadata.crs.to_epsg(), raster.channel_names) == (32633, None)


def test_truncated_envi_data_is_refused(tmp_path):
    write_gdal(tmp_path / "a.img", RGB, driver="ENVI")
    (tmp_path / "a.img").write_bytes((tmp_path / "a.img").read_bytes()[:-100])
    with pytest.raises(ValueError, match="a.img is truncated"):
        open_raster(tmp_path / "a.img")


@pytest.mark.parametrize("values", [RGB[..., 0], RGB, RGB.transpose(2, 0, 1)])
def test_hdf5_dataset_has_channels_first_or_last(tmp_path, values):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["volume/data"] = values
    expected = RGB if values.ndim == 3 else GRAY
    for name in "a.h5", "a.h5/volume/data":
        assert_array_equal(open_raster(tmp_path / name).read(WINDOW).values, expected[WINDOW])


@pytest.mark.parametrize("channel_axis", range(3))
@pytest.mark.parametrize("name", ["a.h5", "a.npy", "a.zarr"])
def test_bands_are_selected_along_any_axis(tmp_path, name, channel_axis):
    values = np.asfortranarray(np.moveaxis(RGB, 2, channel_axis))
    if name == "a.h5":
        with pytest.importorskip("h5py").File(tmp_path / name, "w") as file:
            file["data"] = values
    else:
        (np.save if name == "a.npy" else zarr.save)(tmp_path / name, values)
    raster = open_raster(tmp_path / name, ReadOptions(bands=[3, 1, 3], channel_axis=channel_axis))
    assert_array_equal(raster.read(WINDOW).values, RGB[WINDOW][..., [2, 0, 2]])


def test_vrt_bands_may_differ_in_type(tmp_path):
    write_gdal(tmp_path / "a.tif", GRAY)
    bands = "".join(
        f'<VRTRasterBand dataType="{data_type}" band="{band}"><SimpleSource>'
        '<SourceFilename relativeToVRT="1">a.tif</SourceFilename></SimpleSource></VRTRasterBand>'
        for band, data_type in enumerate(["Byte", "UInt16", "Byte"], 1)
    )
    document = f'<VRTDataset rasterXSize="50" rasterYSize="40">{bands}</VRTDataset>'
    (tmp_path / "a.vrt").write_text(document)
    values = open_raster(tmp_path / "a.vrt").read().values
    assert_array_equal(values, GRAY.repeat(3, axis=2).astype("u2"), strict=True)


def test_one_of_several_hdf5_datasets_is_named_in_the_path(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["first"], file["group/second"] = RGB[..., 0], RGB[..., 1]
    for name in "a.h5", "a.h5/third":
        with pytest.raises(ValueError, match=r"\['first', 'group/second'\].*a.h5/first"):
            open_raster(tmp_path / name)
    assert_array_equal(open_raster(tmp_path / "a.h5/group/second").read().values, RGB[..., 1:2])


def test_netcdf_time_steps_are_pages(tmp_path):
    frames = RGB.transpose(2, 0, 1).astype("f4")
    frames[1, :5] = -1
    coordinates = {"time": np.arange(3), "lat": 60 - np.arange(40), "lon": np.arange(50)}
    with scipy.io.netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, values in coordinates.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        variable = file.createVariable("ndvi", "f4", tuple(coordinates))
        variable[:], variable._FillValue = frames, np.float32(-1)
    stack = open_stack(tmp_path / "a.nc")
    assert [axis[:2] for axis in stack.stack_axes] == [("t", 3)]
    values, valid_mask = stack.select_page(2).read()
    assert_array_equal(values[..., 0], frames[1])
    assert_array_equal(valid_mask, frames[1] > 0)
    assert open_raster(tmp_path / "a.nc", ReadOptions(channel_axis=0)).channel_count == 3


def test_mrc_has_its_pixel_size(tmp_path):
    mrcfile.write(tmp_path / "a.mrc", GRAY[..., 0].astype("f4"), voxel_size=(10, 20, 1))
    raster = open_raster(tmp_path / "a.mrc")
    assert_array_equal(raster.read(WINDOW).values, GRAY[WINDOW])
    assert_allclose(raster.pixel_size, (2e-9, 1e-9))
    (tmp_path / "a.mrc").write_bytes((tmp_path / "a.mrc").read_bytes()[:5000])
    with pytest.raises(ValueError, match="a.mrc is truncated"):
        open_raster(tmp_path / "a.mrc")


@pytest.mark.parametrize(
    "header, format_name",
    [
        (bytes(128) + b"DICM", "DICOM"),
        (b"II*\0\0\0\1\0".ljust(128, b"\0") + b"DICM", "DICOM"),
        (b"ZISRAWFILE", "CZI"),
        (b"%PDF-1.7", "PDF"),
    ],
)
def test_unsupported_format_is_named_and_not_called_damaged(tmp_path, header, format_name):
    write_gdal(tmp_path / "a.img", GRAY, driver="ENVI")  # its header fits any file named a.*
    (tmp_path / "a.data").write_bytes(header.ljust(4000, b"\0"))
    with pytest.raises(ValueError, match=f"a.data is in a format .*{format_name}.*: ") as info:
        qt.read_image(tmp_path / "a.data")
    assert "damaged" not in str(info.value).removeprefix(str(tmp_path))


def write_vrt(path, source, element="SourceFilename"):
    path.write_text(
        '<VRTDataset rasterXSize="50" rasterYSize="40"><VRTRasterBand dataType="Byte" band="1">'
        f'<SimpleSource><{element} relativeToVRT="1">{source}</{element}></SimpleSource>'
        "</VRTRasterBand></VRTDataset>"
    )


def test_vrt_may_nest_and_warp_local_files(tmp_path):
    (tmp_path / "data").mkdir()
    write_gdal(tmp_path / "data/a.tif", GRAY, transform=rasterio.Affine(2, 0, 5e5, 0, -2, 4e6))
    with rasterio.open(tmp_path / "data/a.tif") as dataset, WarpedVRT(dataset) as warped:
        rasterio.shutil.copy(warped, tmp_path / "data/warped.vrt", driver="VRT")
    write_vrt(tmp_path / "a.vrt", "data/warped.vrt")
    assert_array_equal(open_raster(tmp_path / "a.vrt").read().values, GRAY)


def test_vrt_that_refers_to_itself_is_refused(tmp_path):
    write_vrt(tmp_path / "a.vrt", "a.vrt")
    with pytest.raises(ValueError, match="a.vrt"):
        qt.read_image(tmp_path / "a.vrt")


@pytest.fixture
def server_url(monkeypatch):
    """The URL of a loopback listener. The test fails if anything connects to it."""
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    for name in "http_proxy", "all_proxy", "no_proxy":
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("source", ["{}", "/vsicurl/{}", 'NETCDF:"{}":band', "missing.tif"])
@pytest.mark.parametrize("element", ["SourceFilename", "sourcefilename"])
def test_vrt_source_must_be_a_local_file(tmp_path, server_url, source, element):
    write_vrt(tmp_path / "inner.vrt", source.format(server_url), element)
    write_vrt(tmp_path / "outer.vrt", "inner.vrt")
    for name in "inner.vrt", "outer.vrt":
        with pytest.raises(ValueError, match=f"{name} refers to .* not a local file"):
            qt.read_image(tmp_path / name)


def test_service_description_is_not_opened(tmp_path, server_url):
    (tmp_path / "a.xml").write_text(
        f"<GDAL_WMTS><GetCapabilitiesUrl>{server_url}</GetCapabilitiesUrl></GDAL_WMTS>"
    )
    write_vrt(tmp_path / "a.vrt", "a.xml")
    with pytest.raises(ValueError, match="a.xml is not an image"):
        qt.read_image(tmp_path / "a.xml")
    with pytest.raises(ValueError, match="a.xml, which is not a local image"):
        qt.read_image(tmp_path / "a.vrt")


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
def test_overview_that_a_sidecar_names_is_not_downloaded(tmp_path, server_url, prefix):
    write_gdal(tmp_path / "a.tif", GRAY)
    (tmp_path / "a.tif.aux.xml").write_text(
        '<PAMDataset><Metadata domain="OVERVIEWS">'
        f'<MDI key="OVERVIEW_FILE">{prefix}{server_url}</MDI></Metadata></PAMDataset>'
    )
    assert_array_equal(open_raster(tmp_path / "a.tif").read().values, GRAY)
    (tmp_path / "reduced.vrt").write_text(
        '<VRTDataset rasterXSize="10" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1">'
        '<SimpleSource><SourceFilename relativeToVRT="1">a.tif</SourceFilename>'
        '<SrcRect xOff="0" yOff="0" xSize="50" ySize="40"/>'
        '<DstRect xOff="0" yOff="0" xSize="10" ySize="8"/>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    assert_array_equal(open_raster(tmp_path / "reduced.vrt").read().values, GRAY[2::5, 2::5])


@pytest.mark.parametrize("name, world_file", [("a.png", "a.pgw"), ("a.jpg", "a.jgw")])
def test_sidecars_georeference_a_plain_image(tmp_path, name, world_file):
    crs = rasterio.CRS.from_epsg(32633)
    points = [GroundControlPoint(r, c, *(UTM_TRANSFORM @ (c, r))) for r, c in np.ndindex(2, 2)]
    Image.fromarray(RGB).save(tmp_path / name)
    assert create_sidecars(tmp_path / name, SpatialMetadata()) == {}

    for path, data in create_sidecars(tmp_path / name, SpatialMetadata(gcps=(points, crs))).items():
        path.write_bytes(data)
    actual_points, actual_crs = open_raster(tmp_path / name).metadata.gcps
    assert [(p.x, p.y) for p in actual_points] == [(p.x, p.y) for p in points] and actual_crs == crs

    metadata = SpatialMetadata(transform=UTM_TRANSFORM, crs=crs)
    for path, data in create_sidecars(tmp_path / name, metadata).items():
        path.write_bytes(data)
    assert open_raster(tmp_path / name).metadata.crs == crs
    assert np.loadtxt(tmp_path / world_file).tolist() == [2, 0, 0, -3, 500_001, 3_999_998.5]


def test_hdf5_file_without_a_readable_variable_names_the_limit(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["movie"] = np.stack([RGB] * 5)
    with pytest.raises(ValueError, match="a.h5 has no numeric variable of two or three dimensions"):
        open_raster(tmp_path / "a.h5")
