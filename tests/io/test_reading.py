"""Each common way to save an image reads back as that image; an invalid file names its fault."""

import pickle
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import qtexture as qt
from qtexture._core.preprocessing import get_full_scale
from qtexture.io.reading import open_raster, read_labels
from tests.io.files import write_gdal

RGB = np.random.default_rng(0).integers(1, 256, (70, 100, 3), np.uint8)
GRAY = RGB[..., 0]
RGB16 = np.random.default_rng(1).integers(0, 65536, RGB.shape, np.uint16)
ALPHA = np.where(np.indices(GRAY.shape)[1] < 30, 0, 255).astype(np.uint8)
COLORS = np.random.default_rng(2).integers(0, 256, (256, 3), np.uint8)
COLORMAP = COLORS.T.astype("u2") * 257
RGBA, SIX_BANDS = np.dstack([RGB, ALPHA]), np.dstack([RGB, RGB // 2])
RGB_INFRARED = np.dstack([RGB, np.where(ALPHA, GRAY // 2 + 1, 0)])
SMOOTH = np.asarray(Image.fromarray(RGB[:3, :4]).resize((100, 70)))


def normalize(values, maximum=255, is_masked=False):
    image = np.atleast_3d(values) / maximum
    image = image.repeat(3, axis=2) if image.shape[2] == 1 else image
    return np.where(ALPHA[..., None] == 0, np.nan, image) if is_masked else image


def to_planar(values):
    return values.transpose(2, 0, 1)


def use_pillow(values, **options):
    return lambda path: Image.fromarray(values).save(path, **options)


def use_tifffile(values, **options):
    return lambda path: tifffile.imwrite(path, values, **options)


def use_gdal(values, **options):
    return lambda path: write_gdal(path, values, **options)


def use_libpng(values):
    return lambda path: path.write_bytes(imagecodecs.png_encode(values))


def use_numpy(values):
    return lambda path: np.save(path, values)


def append_pages(*pages):
    def write_pages(path):
        with tifffile.TiffWriter(path) as file:
            for values, options in (RGB, {}), *pages:
                file.write(values, metadata=None, **options)

    return write_pages


def write_palette_png(path):
    image = Image.fromarray(GRAY)
    image.putpalette(COLORS.tobytes())
    image.save(path)


def write_sidecar_mask(path):
    tifffile.imwrite(path, RGB)
    tifffile.imwrite(f"{path}.msk", ALPHA)


def write_sparse_tiles(path):
    profile = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True}
    nodata = float(np.finfo("f4").min)
    write_gdal(path, np.where(ALPHA, GRAY / 255, nodata).astype("f4"), nodata=nodata, **profile)


def write_ome_set(path):
    """One image whose three channels are in three files."""
    names = [path.name, "second.ome.tif", "third.ome.tif"]
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="{name}">urn:uuid:{c}</UUID>'
        "</TiffData>"
        for c, name in enumerate(names)
    )
    for channel, name in enumerate(names):
        description = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{channel}"><Image ID="Image:0"><Pixels ID="Pixels:0" Type="uint8" '
            'DimensionOrder="XYCZT" SizeX="100" SizeY="70" SizeC="3" SizeZ="1" SizeT="1">'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(
            path.with_name(name), RGB[..., channel], description=description, metadata=None
        )


def write_sem_image(path):
    header = "[Image]\r\nResolutionX=100\r\nResolutionY=50\r\n[Scan]\r\nPixelWidth=2e-07\r\n"
    tifffile.imwrite(path, GRAY, extratags=[(34682, "s", 0, header, True)])


def use_ome_zarr(values, version, subgroup=""):
    def write_store(path):
        ngff_zarr = pytest.importorskip("ngff_zarr")
        if subgroup:
            zarr.open_group(path, mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
        image = ngff_zarr.to_ngff_image(to_planar(values), dims="cyx")
        pyramid = ngff_zarr.to_multiscales(image, scale_factors=[])
        ngff_zarr.to_ngff_zarr(str(path / subgroup), pyramid, version=version)

    return write_store


ONE_BAND_NODATA = np.dstack([RGB[..., :2] / 255, np.where(ALPHA, RGB[..., 2] / 255, -9999)])
RED_IS_ZERO = RGB * np.uint8([0, 1, 1])
BINARY_CHANNEL = np.dstack([GRAY, ALPHA])
MASKED_RGB = normalize(RGB, is_masked=True)
FILES = {
    "plain.png": (use_pillow(RGB), normalize(RGB)),
    "grön tyg 布.PNG": (use_pillow(RGB), normalize(RGB)),
    "misnamed.jpg": (use_tifffile(RGB), normalize(RGB)),
    "plain.bmp": (use_pillow(RGB), normalize(RGB)),
    "lossless.webp": (use_pillow(RGB, lossless=True), normalize(RGB)),
    "gray.png": (use_pillow(GRAY), normalize(GRAY)),
    "1_bit.png": (use_pillow(GRAY > 127), normalize(GRAY > 127, 1)),
    "4_bit.png": (use_gdal(GRAY >> 4, driver="PNG", nbits=4), normalize(GRAY >> 4, 15)),
    "palette.png": (write_palette_png, normalize(COLORS[GRAY])),
    "gray_alpha.png": (use_pillow(BINARY_CHANNEL), normalize(GRAY, is_masked=True)),
    "partial_alpha.png": (use_pillow(np.dstack([RGB, ALPHA // 255 * GRAY])), MASKED_RGB),
    "16_bit.png": (use_libpng(RGB16), normalize(RGB16, 65535)),
    "16_bit_rgba.png": (use_libpng(np.dstack([RGB16, ALPHA])), normalize(RGB16, 65535, True)),
    "16_bit.pgm": (use_pillow(RGB16[..., 0]), normalize(RGB16[..., 0], 65535)),
    "channels_first.npy": (use_numpy(to_planar(RGB)), normalize(RGB)),
    "rgba.npy": (use_numpy(RGBA), MASKED_RGB),
    "two_channels.npy": (use_numpy(RGB_INFRARED[..., 2:]), normalize(RGB_INFRARED[..., 2:])),
    "six_bands.npy": (use_numpy(SIX_BANDS), normalize(SIX_BANDS)),
    "big_endian.TIF": (use_tifffile(RGB16, byteorder=">"), normalize(RGB16, 65535)),
    "12_bit.tif": (use_tifffile(RGB16 >> 4, bitspersample=12), normalize(RGB16 >> 4, 4095)),
    "one_band.tif": (use_tifffile(GRAY[..., None]), normalize(GRAY)),
    "float.tif": (use_tifffile(normalize(RGB).astype("f4"), photometric="rgb"), normalize(RGB)),
    "lzw.tif": (use_tifffile(RGB, compression="lzw", rowsperstrip=16), normalize(RGB)),
    "tiled.tif": (
        use_tifffile(RGB, compression="zlib", tile=(32, 48), bigtiff=True),
        normalize(RGB),
    ),
    "planar.tif": (
        use_tifffile(to_planar(RGB), photometric="rgb", planarconfig=2, tile=(32, 32)),
        normalize(RGB),
    ),
    "palette.tif": (use_tifffile(GRAY, colormap=COLORMAP), normalize(COLORS[GRAY])),
    "white_is_zero.tif": (use_tifffile(255 - GRAY, photometric="miniswhite"), normalize(GRAY)),
    "fax.tif": (use_tifffile(GRAY <= 127, photometric="miniswhite"), normalize(GRAY > 127, 1)),
    "cmyk.tif": (
        use_tifffile(np.dstack([~RGB, 0 * GRAY]), photometric="separated"),
        normalize(RGB),
    ),
    "rgba.tif": (use_tifffile(RGBA), MASKED_RGB),
    "infrared_as_alpha.tif": (use_tifffile(RGB_INFRARED), normalize(RGB_INFRARED)),
    "extra_band.tif": (use_tifffile(RGBA, photometric="rgb", extrasamples=[0]), normalize(RGBA)),
    "channels_last.tif": (
        use_tifffile(RGB[..., :2], photometric="minisblack"),
        normalize(RGB[..., :2]),
    ),
    "pyramid.tif": (
        append_pages((RGB[::2, ::2], {"subfiletype": 1}), (RGB[::4, ::4], {})),
        normalize(RGB),
    ),
    "thumbnail.tif": (append_pages((RGB[::7, ::7], {})), normalize(RGB)),
    "internal_mask.tif": (
        append_pages((ALPHA > 0, {"subfiletype": 4, "photometric": 4})),
        MASKED_RGB,
    ),
    "sidecar_mask.tif": (write_sidecar_mask, MASKED_RGB),
    "data_bar.tif": (
        write_sem_image,
        np.where(np.arange(70)[:, None, None] < 50, normalize(GRAY), np.nan),
    ),
    "binary_channel.ome.tif": (
        use_tifffile(to_planar(BINARY_CHANNEL), metadata={"axes": "CYX"}),
        normalize(BINARY_CHANNEL),
    ),
    "palette_channels.ome.tif": (
        use_tifffile(to_planar(RGB[..., :2]), colormap=COLORMAP, metadata={"axes": "CYX"}),
        normalize(RGB[..., :2]),
    ),
    "first.ome.tif": (write_ome_set, normalize(RGB)),
    "imagej.tif": (use_tifffile(to_planar(SIX_BANDS), imagej=True), normalize(SIX_BANDS)),
    "geo_six_bands.tif": (use_gdal(SIX_BANDS, interleave="band"), normalize(SIX_BANDS)),
    "geo_infrared.tif": (use_gdal(RGB_INFRARED), normalize(RGB_INFRARED)),
    "geo_lerc.tif": (use_gdal(RGBA, compress="lerc"), MASKED_RGB),
    "geo_12_bit.tif": (use_gdal(RGB16 >> 4, nbits=12), normalize(RGB16 >> 4, 4095)),
    "geo_nodata_8_bit.tif": (
        use_gdal(RED_IS_ZERO * (ALPHA[..., None] > 0), nodata=0),
        normalize(RED_IS_ZERO, is_masked=True),
    ),
    "geo_nodata_in_one_band.tif": (use_gdal(ONE_BAND_NODATA, nodata=-9999), MASKED_RGB),
    "geo_sparse.tif": (write_sparse_tiles, normalize(GRAY, is_masked=True)),
    "12_bit.jp2": (
        use_gdal(RGB16 >> 4, driver="JP2OpenJPEG", nbits=12, quality=100, reversible=True),
        normalize(RGB16 >> 4, 4095),
    ),
    "plain.zarr": (lambda path: zarr.save(path, RGB), normalize(RGB)),
    "0.5.ome.zarr": (use_ome_zarr(BINARY_CHANNEL, "0.5"), normalize(BINARY_CHANNEL)),
    "0.6.ome.zarr": (use_ome_zarr(RGB, "0.6"), normalize(RGB)),
    "bioformats2raw.ome.zarr": (use_ome_zarr(RGB, "0.4", "0"), normalize(RGB)),
}


@pytest.mark.parametrize("name", FILES)
def test_whole_file_and_window_equal_the_original(tmp_path, monkeypatch, name):
    write_file, expected = FILES[name]
    write_file(tmp_path / name)
    image = qt.read_image(tmp_path / name)
    assert image.dtype == np.float32
    assert_allclose(image, expected, atol=1e-6)

    monkeypatch.setattr("qtexture.io.tiff._MAX_IN_MEMORY_BYTES", 0)  # as for a large file
    raster, window = open_raster(tmp_path / name), np.s_[13:70, 25:97]
    raster.read(window)
    values, valid_mask = pickle.loads(pickle.dumps(raster)).read(window)
    assert (values.dtype, values.shape[2]) == (raster.dtype, raster.channel_count)
    actual = normalize(values, get_full_scale(values.dtype))
    if valid_mask is not None:
        actual[~valid_mask] = np.nan
    assert_allclose(actual, expected[window], atol=1e-6)


def write_heif(path):
    pillow_heif.from_pillow(Image.fromarray(SMOOTH)).save(path, quality=95)


LOSSY_FILES = {
    "cmyk.jpg": lambda path: Image.fromarray(SMOOTH).convert("CMYK").save(path, quality=95),
    "phone.jpg": use_pillow(
        SMOOTH, format="MPO", save_all=True, append_images=[Image.fromarray(GRAY)], quality=95
    ),
    "phone.heic": write_heif,
    "jpeg.tif": use_tifffile(SMOOTH, compression="jpeg", tile=(32, 32)),
    "ycbcr.tif": lambda path: Image.fromarray(SMOOTH).convert("YCbCr").save(path),
    "jpeg_bands.tif": use_gdal(
        SMOOTH, compress="jpeg", interleave="band", crs=None, transform=None
    ),
}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("name", LOSSY_FILES)
def test_lossy_file_approximates_the_original(tmp_path, name):
    LOSSY_FILES[name](tmp_path / name)
    assert abs(qt.read_image(tmp_path / name) - normalize(SMOOTH)).mean() < 0.015
    values = open_raster(tmp_path / name).read(np.s_[5:60, 40:100]).values
    assert abs(normalize(values) - normalize(SMOOTH[5:60, 40:])).mean() < 0.015


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_pillow(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=exif)
    tifffile.imwrite(tmp_path / "a.tif", RGB, extratags=[(274, "H", 1, orientation, True)])
    with Image.open(tmp_path / "a.png") as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    for name in "a.png", "a.tif":
        assert_allclose(qt.read_image(tmp_path / name), normalize(expected), atol=1e-6)
        values = open_raster(tmp_path / name).read(np.s_[3:40, 11:60]).values
        assert_array_equal(values, expected[3:40, 11:60])


@pytest.mark.parametrize("name", ["stack.tif", "stack.png", "shaped.tif", "stack.zarr"])
def test_stack_requires_page(tmp_path, name):
    path, planes = tmp_path / name, to_planar(RGB)
    if name == "stack.zarr":
        zarr.create_array(path, data=planes, dimension_names=("z", "y", "x"))
    elif name == "shaped.tif":
        tifffile.imwrite(path, planes, photometric="minisblack")
    else:
        first, *others = map(Image.fromarray, planes)
        first.save(path, save_all=True, append_images=others)
    with pytest.raises(ValueError, match="stack of 3 pages.*--page"):
        qt.read_image(path)
    with pytest.raises(ValueError, match="no page 4"):
        qt.read_image(path, page=4)
    assert_allclose(qt.read_image(path, page=2), normalize(planes[1]), atol=1e-6)
    if name != "stack.png":
        assert_allclose(qt.read_image(path, channel_axis=0), normalize(RGB), atol=1e-6)


@pytest.mark.parametrize("nodata", ["0", "0,0"])
def test_nodata_applies_to_a_page_of_a_stack(tmp_path, nodata):
    pages, tags = [RGB, RGB * (ALPHA[..., None] > 0)], [(42113, "s", 0, nodata, True)]
    tifffile.imwrite(tmp_path / "a.tif", np.stack(pages), photometric="rgb", extratags=tags)
    assert_allclose(qt.read_image(tmp_path / "a.tif", page=2), MASKED_RGB, atol=1e-6)


def test_page_counts_across_series_of_different_sizes(tmp_path):
    append_pages((RGB[:, :80], {}))(tmp_path / "a.tif")
    assert qt.read_image(tmp_path / "a.tif", page=2).shape == (70, 80, 3)


def test_ambiguous_shape_requires_channel_axis(tmp_path):
    cube = np.random.default_rng(0).random((40, 40, 60), np.float32)
    np.save(tmp_path / "cube.npy", cube)
    for bands in None, [1, 2, 3]:
        with pytest.raises(ValueError, match="ambiguous.*--channel-axis"):
            qt.read_image(tmp_path / "cube.npy", bands=bands)
    assert_array_equal(qt.read_image(tmp_path / "cube.npy", channel_axis=-1), cube)
    assert qt.read_image(tmp_path / "cube.npy", channel_axis=0).shape == (40, 60, 40)


def test_bands_and_alpha_options(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, RGBA)
    assert_allclose(qt.read_image(path, bands=[3, 1]), MASKED_RGB[..., [2, 0]], atol=1e-6)
    assert_allclose(qt.read_image(path, bands=[4, 1]), normalize(RGBA[..., [3, 0]]), atol=1e-6)
    assert_allclose(qt.read_image(path, alpha=False), normalize(RGBA), atol=1e-6)
    with pytest.raises(ValueError, match="from 1 to 4"):
        qt.read_image(path, bands=[0, 1, 2])
    tifffile.imwrite(path, RGB_INFRARED)
    assert_allclose(qt.read_image(path, bands=[1, 2, 3]), normalize(RGB), atol=1e-6)
    assert_allclose(qt.read_image(path, alpha=True), MASKED_RGB, atol=1e-6)


def test_band_limit_applies_after_selection(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((20, 20, 513), np.uint8))
    with pytest.raises(ValueError, match="513 bands.*512"):
        qt.read_image(tmp_path / "a.npy", channel_axis=2)
    assert qt.read_image(tmp_path / "a.npy", bands=[1, 513], channel_axis=2).shape == (20, 20, 2)


@pytest.mark.parametrize(
    "name", ["plain.png", "16_bit.png", "big_endian.TIF", "tiled.tif", "rgba.npy", "geo_lerc.tif"]
)
def test_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    FILES[name][0](path)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        qt.read_image(path)


def test_missing_file_of_ome_set_is_refused(tmp_path):
    write_ome_set(tmp_path / "first.ome.tif")
    (tmp_path / "third.ome.tif").unlink()
    with pytest.raises(ValueError, match="lacks a channel"):
        qt.read_image(tmp_path / "first.ome.tif")


@pytest.mark.parametrize("content", [b"", b"a shopping list"])
def test_non_image_is_refused(tmp_path, content):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ValueError, match="a.png is not an image"):
        qt.read_image(tmp_path / "a.png")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_300, 1_000_000])
def test_png_header_past_the_limit_is_refused(tmp_path, side):
    path = tmp_path / "a.png"
    Image.fromarray(RGB).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(ValueError, match="limit of 175 megapixels"):
        qt.read_image(path)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (32, 32)}])
def test_tiff_header_larger_than_its_data_is_refused(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", RGB, metadata=None, **options)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as file:
        for tag in "ImageWidth", "ImageLength":
            file.pages[0].tags[tag].overwrite(2_000_000)
    with pytest.raises(ValueError, match="declares 2000000 x "):
        open_raster(tmp_path / "a.tif")


def test_read_labels_returns_stored_values(tmp_path):
    write_palette_png(tmp_path / "palette.png")
    assert_array_equal(read_labels(tmp_path / "palette.png"), GRAY)
    Image.fromarray(GRAY).convert("RGB").save(tmp_path / "gray.png")
    assert_array_equal(read_labels(tmp_path / "gray.png"), GRAY)
    write_gdal(tmp_path / "4_bit.png", GRAY % 4, driver="PNG", nbits=4)
    assert_array_equal(read_labels(tmp_path / "4_bit.png"), GRAY % 4)
    Image.fromarray(255 * np.eye(3, dtype="u1")[::-1][GRAY % 3]).save(tmp_path / "color.png")
    assert_array_equal(read_labels(tmp_path / "color.png"), GRAY % 3 + 1)
    Image.fromarray(ALPHA).save(tmp_path / "two.jpg")
    assert_array_equal(read_labels(tmp_path / "two.jpg"), ALPHA)
    Image.fromarray(GRAY).save(tmp_path / "many.jpg")
    with pytest.raises(ValueError, match="lossy"):
        read_labels(tmp_path / "many.jpg")
