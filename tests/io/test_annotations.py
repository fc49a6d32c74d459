"""Masks and scribbles, as paint programs save them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import maximum_filter

from qtexture.io.annotations import MaskedRaster, read_markers
from qtexture.io.reading import open_raster

INSIDE = np.hypot(*(np.indices((80, 96)) - 40)) < 30
WHITE = INSIDE.astype(np.uint8) * 255
LINES = [(8, 10, 80, 25), (10, 40, 85, 44), (20, 72, 70, 56)]
CLEAR = (0, 0, 0, 0)


def painted(mode, background, colours, width=5, smooth=False):
    zoom = 4 if smooth else 1
    image = Image.new(mode, (96 * zoom, 80 * zoom), background)
    for line, colour in zip(LINES, colours, strict=False):
        ImageDraw.Draw(image).line([zoom * value for value in line], colour, width * zoom)
    return image.reduce(zoom)


@pytest.mark.parametrize(
    "name, values",
    [
        ("255.png", WHITE),
        ("ones.png", WHITE // 255),
        ("bits.png", INSIDE),
        ("bits.tif", INSIDE),
        ("rgb.png", np.dstack([WHITE] * 3)),
        ("red.bmp", np.dstack([WHITE, 0 * WHITE, 0 * WHITE])),
        ("opaque.png", np.dstack([WHITE] * 3 + [WHITE | 255])),
        ("white_on_clear.png", np.dstack([WHITE | 255] * 3 + [WHITE])),
        ("black_on_clear.png", np.dstack([0 * WHITE] * 3 + [WHITE])),
        ("lossy.jpg", WHITE),
    ],
)
def test_mask(tmp_path, name, values):
    Image.new("RGB", (96, 80)).save(tmp_path / "image.png")
    Image.fromarray(values).save(tmp_path / name)
    source = MaskedRaster(open_raster(tmp_path / "image.png"), open_raster(tmp_path / name))
    np.testing.assert_array_equal(source.read().valid_mask, INSIDE)
    window = slice(20, 70), slice(0, 50)
    np.testing.assert_array_equal(source.read(window).valid_mask, INSIDE[window])


def test_mask_of_another_size(tmp_path):
    Image.new("RGB", (50, 80)).save(tmp_path / "image.png")
    Image.fromarray(WHITE).save(tmp_path / "mask.png")
    with pytest.raises(ValueError, match="mask.png is 96 x 80 pixels, but .* is 50 x 80"):
        MaskedRaster(open_raster(tmp_path / "image.png"), open_raster(tmp_path / "mask.png"))


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "I;16"])
def test_numbered_strokes_keep_their_numbers(tmp_path, mode):
    layer = painted("L", 0, [7, 2, 200])
    layer.convert(mode).save(tmp_path / "strokes.png")
    (markers,), colours = read_markers([tmp_path / "strokes.png"])
    np.testing.assert_array_equal(markers, np.asarray(layer))
    assert colours == []


@pytest.mark.parametrize("width, smooth", [(1, False), (5, False), (5, True)])
@pytest.mark.parametrize(
    "mode, background, colours",
    [
        ("RGBA", CLEAR, ["black", "lime", "red"]),
        ("RGB", "white", ["black", "gray", "red"]),
        ("RGB", "black", ["blue", "red", "white"]),
        ("L", "white", ["black", "#505050", "#a0a0a0"]),
    ],
)
def test_each_colour_is_a_class(tmp_path, mode, background, colours, width, smooth):
    painted(mode, background, colours, width, smooth).save(tmp_path / "strokes.png")
    (markers,), found = read_markers([tmp_path / "strokes.png"])
    assert len(found) == 3
    allowed = maximum_filter(np.asarray(painted("L", 0, [1, 2, 3], width)), 5 if smooth else 1)
    assert (markers == allowed)[markers > 0].all()
    assert (np.bincount(markers.ravel())[1:] > 25 * width).all()


def test_a_colour_has_one_number_in_every_file(tmp_path):
    painted("RGB", "white", ["blue", "red"]).save(tmp_path / "a.png")
    painted("RGBA", CLEAR, ["red"]).save(tmp_path / "b.png")
    (first, second), colours = read_markers([tmp_path / "a.png", tmp_path / "b.png"])
    assert colours == ["#0000ff", "#ff0000"]
    assert set(first.ravel()) == {0, 1, 2} and set(second.ravel()) == {0, 2}


@pytest.mark.parametrize(
    "name, layer, cause",
    [
        ("a.jpg", painted("RGB", "white", ["red"]), "lossy"),
        ("a.png", painted("RGB", "white", []), "no strokes"),
        ("a.png", painted("L", 0, []), "no strokes"),
        ("a.png", Image.effect_noise((96, 80), 60), "no plain background"),
    ],
)
def test_unusable_strokes(tmp_path, name, layer, cause):
    layer.save(tmp_path / name)
    with pytest.raises(ValueError, match=cause):
        read_markers([tmp_path / name])
