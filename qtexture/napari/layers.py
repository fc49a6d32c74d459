"""Create the layers that the widget adds: images from files, markers, masks and results."""

import math
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Image, Labels
from napari.utils.colormaps import Colormap, DirectLabelColormap

from .._core.arrays import Array
from .._core.palette import ClassColors, get_label_colors
from ..io.raster import Raster
from ..io.work_file import PageMarkers
from . import stacks
from .geometry import RESULT_KEY, Geometry, find_page_index

# Transparent where the class is certain, so that the image stays visible.
_UNCERTAINTY_COLORMAP = Colormap([(1, 0, 1, 0), (1, 0, 1, 1)], name="uncertainty")


def create_colormap(class_colors: ClassColors) -> DirectLabelColormap:
    """Return `class_colors`, and qtexture's default colours for the other numbers up to 255."""
    numbers = np.union1d(np.arange(1, 256), np.array(list(class_colors), int))
    colors = np.column_stack([get_label_colors(numbers, class_colors) / 255, np.ones(len(numbers))])
    color_dict = dict(zip(numbers.tolist(), colors, strict=True))
    return DirectLabelColormap(color_dict={None: "transparent", 0: "transparent", **color_dict})


def create_lazy_stack(pages: Array, read_page: Callable[[int], Array], example: Array) -> Any:
    """Return `read_page(page)` for each of `pages`, computed when it is shown.

    Each page has the shape and the type of `example`, which is the result if there is no stack.
    """
    if pages.ndim == 0:
        return example

    def read_chunk(page: int) -> Array:
        return np.expand_dims(read_page(page), tuple(range(pages.ndim)))

    # A Dask graph of one task for each page.
    name, page_index = f"qtexture-{uuid.uuid4()}", (0,) * example.ndim
    graph = {
        (name, *index, *page_index): (partial(read_chunk, int(page)),)
        for index, page in np.ndenumerate(pages)
    }
    chunks = [(1,) * size for size in pages.shape] + [(size,) for size in example.shape]
    return da.Array(graph, name, tuple(chunks), example.dtype)


def create_image_layer(name: str, raster: Raster) -> Image:
    """Return a layer of the file's pixels. Channels other than RGB lie along the first axis."""

    def read_page(page: int) -> Array:
        return raster.select_page(page).read().values

    sizes = [axis.size for axis in raster.stack_axes]
    pages = np.arange(1, raster.page_count + 1).reshape(sizes)
    data = create_lazy_stack(pages, read_page, read_page(1))
    axis_labels = [*(axis.name for axis in raster.stack_axes), "y", "x"]
    if raster.channel_count == 1:
        data = data[..., 0]
    elif raster.channel_count != 3:
        data, axis_labels = np.moveaxis(data, -1, 0), ["channel", *axis_labels]
    return Image(
        data, name=name, rgb=raster.channel_count == 3, axis_labels=axis_labels, cache=False
    )


def replace_image(layer: Image, image: Image) -> bool:
    """Copy the name and pixels of `image` to `layer`. Return False if the axes or types differ."""
    if (layer.rgb, layer.axis_labels, layer.dtype) != (image.rgb, image.axis_labels, image.dtype):
        return False
    for name in "name", "data", "contrast_limits_range", "contrast_limits":
        setattr(layer, name, getattr(image, name))
    return True


def set_visible(layer: Any, is_visible: bool) -> None:
    """Show or hide `layer`. In napari, assigning an unchanged value deselects the brush."""
    if layer.visible != is_visible:
        layer.visible = is_visible


def get_overlay_pages(geometry: Geometry) -> Array:
    """Return the pages of a layer over the image. Without the channel axis, it covers them all."""
    return geometry.pages[0, ...] if geometry.channels.axis == 0 else geometry.pages


def _get_transform(
    geometry: Geometry, origin: tuple[float, float] = (0, 0), factor: int = 1
) -> dict[str, Any]:
    """Return the properties of a layer over the image, whose first pixel is at `origin`.

    Its pixels are `factor` times as large as the image's.
    """
    ndim = get_overlay_pages(geometry).ndim + 2
    to_image = np.diag([*[1.0] * (ndim - 2), factor, factor, 1])
    to_image[-3:-1, -1] = origin
    matrix = geometry.compute_matrix()[-ndim - 1 :, -ndim - 1 :] @ to_image
    scale, translate = np.linalg.norm(matrix[:-1, :-1], axis=0), matrix[:-1, -1]
    # napari applies `affine` last. It holds what a scale and a translation cannot express.
    affine = np.eye(ndim + 1)
    affine[:-1, :-1] = matrix[:-1, :-1] / scale
    affine[:-1, -1] = translate - affine[:-1, :-1] @ translate
    return {
        "scale": scale,
        "translate": translate,
        "affine": affine,
        "units": geometry.layer.units[-ndim:],
        "axis_labels": geometry.layer.axis_labels[-ndim:],
    }


def _set_transform(layer: Any, transform: dict[str, Any]) -> None:
    for name, value in transform.items():
        current = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if not np.array_equal(current, value):  # each assignment redraws the layer
            setattr(layer, name, value)


def _get_markers_layout(geometry: Geometry) -> tuple[int, tuple[int, ...], dict[str, Any]]:
    """Return the factor by which a markers layer is coarser, its shape and its transform."""
    factor = math.ceil(math.sqrt(math.prod(geometry.shape) / stacks.MAX_WHOLE_PIXELS))
    page_shape = tuple(math.ceil(side / factor) for side in geometry.shape)
    shape = get_overlay_pages(geometry).shape + page_shape
    center = (factor - 1) / 2
    return factor, shape, _get_transform(geometry, (center, center), factor)


def _rasterize_markers(geometry: Geometry, markers: PageMarkers) -> Array:
    factor, shape, _ = _get_markers_layout(geometry)
    max_number = max((int(each.data.max()) for each in markers.values()), default=0)
    data = np.zeros(shape, np.min_scalar_type(max_number))
    for page, each in markers.items():
        index = find_page_index(get_overlay_pages(geometry), page)
        data[index][each.row // factor, each.col // factor] = each.data
    return data


def create_markers_layer(geometry: Geometry, markers: PageMarkers) -> Labels:
    """Return a layer that shows `markers`. It is coarser than a large image."""
    _, _, transform = _get_markers_layout(geometry)
    data = _rasterize_markers(geometry, markers)
    return Labels(data, name=f"{geometry.layer.name} markers", opacity=1, **transform)


def replace_markers(layer: Labels, geometry: Geometry, markers: PageMarkers) -> None:
    """Make a result of `create_markers_layer` show the `markers` of another image."""
    mode = layer.mode
    layer.editable = False  # clears the undo history, which belongs to the previous image
    layer.data = _rasterize_markers(geometry, markers)
    layer.editable, layer.mode = True, mode
    align_markers_layer(layer, geometry)


def align_markers_layer(layer: Labels, geometry: Geometry) -> None:
    """Move a result of `create_markers_layer` to the image's current position and scale."""
    _, shape, transform = _get_markers_layout(geometry)
    if layer.data.shape == shape:
        _set_transform(layer, transform)


def create_mask_layer(geometry: Geometry, mask: Array) -> Labels:
    """Return a layer that outlines `mask`, which is (1, H, W) or (pages, H, W)."""
    indices = np.minimum(get_overlay_pages(geometry), len(mask)) - 1
    data = mask[indices].astype(np.uint8)
    layer = Labels(data, name=f"{geometry.layer.name} mask", **_get_transform(geometry))
    layer.contour = 1
    return layer


def update_result_layer(
    layer: Any, kind: str, geometry: Geometry, data: Any, origin: tuple[int, int]
) -> Any:
    """Return `layer`, or a new one if it is None, with the "labels" or "uncertainty" `data`."""
    transform = _get_transform(geometry, origin)
    options = {"name": f"{geometry.layer.name} {kind}", "cache": False, **transform}
    if layer is not None:
        layer.data = data
        _set_transform(layer, transform)
    elif kind == "labels":
        layer = Labels(data, opacity=0.4, **options)
    else:
        options |= {"colormap": _UNCERTAINTY_COLORMAP, "contrast_limits": (0, 0.5)}
        layer = Image(data, rgb=False, opacity=0.8, metadata={RESULT_KEY: kind}, **options)
    layer.editable = False  # the next update would overwrite any painting
    return layer
