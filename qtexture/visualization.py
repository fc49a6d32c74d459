"""Render a segmentation as an RGB image."""

import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageEnhance, ImageFont
from scipy import ndimage

from ._core import preprocessing, validation
from ._core.arrays import Array
from ._core.palette import ClassColors, get_label_colors
from ._core.preprocessing import MaskedImage
from ._core.validation import ClassNames, ParameterError

DEFAULT_OPACITY = 0.35
THUMBNAIL_SIDE = 960
_PIXELS_PER_OUTLINE_WIDTH = 400
_MONTAGE_SIDE, _MONTAGE_GAP, _LINE_HEIGHT = 360, 12, 20  # in pixels
_MAX_MONTAGE_COLUMNS = 4


def overlay(
    image: Any,
    labels: ArrayLike,
    opacity: float = DEFAULT_OPACITY,
    channel_axis: int = -1,
    *,
    class_names: ClassNames | None = None,
    class_colors: ClassColors | None = None,
    alpha: bool | None = None,
) -> Array:
    """Render the image with each class tinted and outlined in its colour.

    The image's own colours are muted under the tint, so that a stain cannot be mistaken for a
    class. Pixels with label 0 are darkened.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        Data of more than 8 bits is stretched to its own range.
    labels : (H, W) array of non-negative integers
    opacity : float, default 0.35
        The strength of the tint, from 0 (outlines only) to 1.
    channel_axis, alpha
        As in `segment`.
    class_names : mapping of int to str, or sequence of str in class order, optional
        Adds a legend in the top left corner.
    class_colors : mapping of int to (r, g, b), optional
        Colours that replace the defaults.

    Returns
    -------
    (H, W, 3) uint8 array

    Examples
    --------
    >>> import numpy as np, qtexture as qt
    >>> labels = np.repeat([[1] * 8 + [2] * 8], 4, axis=0)
    >>> image = np.full(labels.shape, 100, np.uint8)
    >>> rendered = qt.overlay(image, labels, opacity=0, class_colors={1: (255, 0, 0)})
    >>> rendered[0, 0].tolist(), rendered[0, 7].tolist()
    ([100, 100, 100], [255, 0, 0])
    """
    if not 0 <= opacity <= 1:
        raise ParameterError("opacity", f"must be from 0 to 1, not {opacity!r}")
    labels = validation.validate_labels(labels)
    image = preprocessing.validate_labeled_image(image, labels, channel_axis, alpha)
    colors = get_label_colors(labels, class_colors)
    base = ImageEnhance.Color(Image.fromarray(render_rgb(image))).enhance(max(0, 1 - 2 * opacity))
    rendered = np.array(Image.blend(base, Image.fromarray(colors), opacity))
    width = max(1, round(min(labels.shape) / _PIXELS_PER_OUTLINE_WIDTH))
    if opacity == 0:  # a dark border keeps the outline visible on an image of its own colour
        width += 1
        rendered[_find_boundaries(labels, width + 1)] //= 3
    outline = _find_boundaries(labels, width)
    rendered[outline] = colors[outline]
    if class_names is None:
        return rendered
    names = validation.resolve_class_names(class_names, np.unique(labels))
    return _draw_legend(rendered, names, class_colors) if names else rendered


def render_rgb(image: MaskedImage) -> Array:
    """Convert an image of any range and band count to (H, W, 3) uint8 for display.

    Two bands become magenta and green, and of four the first three are shown.
    """
    values = reduce_display_bands(image.values)
    sample = MaskedImage(values, image.valid_mask).sample_valid_values()
    is_color = image.channel_count in (1, 3, 4)
    if not len(sample) or (is_color and preprocessing.is_8_bit(sample)):
        ranges = [(0.0, preprocessing.get_full_scale(values.dtype))] * 3
    elif is_color:  # one range for all bands preserves the hues
        ranges = [_get_display_range(sample.ravel())] * 3
    else:
        ranges = [_get_display_range(band) for band in sample.T]
    rgb = np.empty((*image.shape, 3), np.uint8)
    for channel in range(3):
        band = channel % values.shape[2]
        low, high = ranges[band]
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (values[..., band] - np.float32(low)) * np.float32(255 / (high - low))
        rgb[..., channel] = np.nan_to_num(scaled, copy=False).clip(0, 255).round()
    return rgb


def reduce_display_bands(values: Array) -> Array:
    """Reduce (H, W, C) values to at most three bands.

    More than four are averaged in three groups, with the last as red, since bands are usually
    ordered by wavelength.
    """
    if values.shape[2] <= 4:
        return values[..., :3]
    with np.errstate(over="ignore", invalid="ignore"):  # invalid pixels may hold any value
        means = [group.mean(axis=2, dtype="f4") for group in np.array_split(values, 3, axis=2)]
    return np.stack(means[::-1], axis=2)


def _get_display_range(sample: Array) -> tuple[float, float]:
    """Return a robust range, ignoring the extreme values, which may be an undeclared fill."""
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    for values in inner, sample:
        if len(values):
            low, high = preprocessing.compute_robust_range(values).tolist()
            if high > low:
                return low, high
    return min(low, 0), max(high, preprocessing.get_full_scale(sample.dtype))


def _find_boundaries(labels: Array, distance: int) -> Array:
    size = 2 * distance + 1
    return ndimage.maximum_filter(labels, size) != ndimage.minimum_filter(labels, size)


def _draw_legend(
    rendered: Array, names: Mapping[int, str], class_colors: ClassColors | None
) -> Array:
    canvas = Image.fromarray(rendered)
    font_size = max(10, min(canvas.size) // 40)
    font, draw = ImageFont.load_default(font_size), ImageDraw.Draw(canvas)
    margin, line_height = font_size // 2, font_size * 4 // 3
    labels = sorted(names)
    texts = [" ".join(names[label].split()) for label in labels]
    width = max(map(font.getlength, texts)) + font_size + 3 * margin
    draw.rectangle((0, 0, width, len(labels) * line_height + 1.5 * margin), "white")
    colors = get_label_colors(np.array(labels), class_colors).tolist()
    for row, (text, color) in enumerate(zip(texts, colors, strict=True)):
        top = margin + row * line_height
        draw.rectangle((margin, top, margin + font_size, top + font_size), tuple(color), "black")
        draw.text((2 * margin + font_size, top + font_size / 2), text, "black", font, "lm")
    return np.array(canvas)


def draw_markers(rendered: Array, markers: Array, class_colors: ClassColors | None) -> Array:
    """Return `rendered` with the (H, W) `markers` in their class's colour, edged in white."""
    is_marked, result = markers > 0, rendered.copy()
    result[ndimage.binary_dilation(is_marked, iterations=max(1, min(markers.shape) // 300))] = 255
    result[is_marked] = get_label_colors(markers[is_marked], class_colors)
    return result


def encode_thumbnail(rendered: Array) -> bytes:
    """Return an (H, W, 3) uint8 image as JPEG, with sides of at most `THUMBNAIL_SIDE`."""
    image, file = Image.fromarray(rendered), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(file, "jpeg", quality=85, subsampling=0)
    return file.getvalue()


def create_montage(images: Mapping[str, Array]) -> Array:
    """Arrange (H, W, 3) uint8 images of one size in a grid, each above its key as a caption."""
    shape = next(iter(images.values())).shape[:2]
    height, width = (max(1, round(side * _MONTAGE_SIDE / max(shape))) for side in shape)
    row_count = math.ceil(len(images) / _MAX_MONTAGE_COLUMNS)
    column_count = math.ceil(len(images) / row_count)
    line_count = max(len(caption.splitlines()) for caption in images)
    x_step = _MONTAGE_SIDE + _MONTAGE_GAP
    y_step = height + line_count * _LINE_HEIGHT + 2 * _MONTAGE_GAP
    size = column_count * x_step + _MONTAGE_GAP, row_count * y_step + _MONTAGE_GAP
    canvas = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(15)
    for index, (caption, image) in enumerate(images.items()):
        row, column = divmod(index, column_count)
        left, top = _MONTAGE_GAP + column * x_step, _MONTAGE_GAP + row * y_step
        canvas.paste(Image.fromarray(image).resize((width, height)), (left, top))
        draw.text((left, top + height + _MONTAGE_GAP // 2), caption, "black", font)
    return np.asarray(canvas)
