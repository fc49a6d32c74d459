"""Write label maps, float maps, overlays and tables, each atomically and with a signature."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from PIL import Image, PngImagePlugin

from .._core.arrays import Array
from .._core.palette import ClassColors, get_label_colors
from .._core.validation import validate_labels
from .atomic import PathLike, atomic_write, attribute_errors, check_directory
from .chunks import ChunkSpool, MapLayout
from .geospatial import create_sidecars
from .listing import InputFiles
from .map_formats import write_npy, write_tiff, write_zarr
from .metadata import CENTIMETRE, NO_UNIT, SpatialMetadata
from .overwriting import OutputKind, check_replaceable, get_signature
from .raster import check_decoded_size
from .reading import read_metadata
from .sidecars import find_sidecars

if TYPE_CHECKING:
    from pandas import DataFrame

_ARRAY_FORMATS = {".tif": "tiff", ".tiff": "tiff", ".npy": "npy", ".zarr": "zarr"}
OUTPUT_FORMATS: dict[OutputKind, dict[str, str]] = {
    "labels": {".png": "png", **_ARRAY_FORMATS},
    "overlay": {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".tif": "tiff", ".tiff": "tiff"},
    "probabilities": _ARRAY_FORMATS,
    "anomaly": _ARRAY_FORMATS,
    "polygons": {".geojson": "geojson", ".json": "geojson", ".gpkg": "gpkg"},
}
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp", ".avif", ".heic", ".jp2")
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


def write_labels(
    path: PathLike,
    labels: ArrayLike,
    like: PathLike | SpatialMetadata | None = None,
    class_colors: ClassColors | None = None,
    *,
    force: bool = False,
) -> None:
    """Write a label map whose pixel values are the labels.

    Parameters
    ----------
    path : str or path-like
        Ends in .png, .tif, .npy or .zarr.
    labels : (H, W) or (..., H, W) array of non-negative integers
        Leading axes are those of a stack, which a PNG file cannot hold.
        Up to label 255, PNG and TIFF files have a palette, so a viewer shows them in colour.
    like : str or path-like, optional
        The image that was segmented. The file inherits its calibration and georeferencing.
    class_colors : mapping of int to (r, g, b), optional
        Palette entries that replace the defaults.
    force : bool, default False
        Replace an existing file even if it is not a label file that qtexture wrote.

    Examples
    --------
    >>> import tempfile, numpy as np, PIL.Image, qtexture as qt
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     qt.write_labels(f"{directory}/labels.png", [[1, 2], [0, 2]])
    ...     np.asarray(PIL.Image.open(f"{directory}/labels.png")).tolist()
    [[1, 2], [0, 2]]
    """
    file_format, array = get_output_format(path, "labels"), np.asarray(labels)
    is_stack = array.ndim > 2 and array.size > 0
    rows = array.reshape(-1, array.shape[-1]) if is_stack else array
    array = validate_labels(rows).reshape(array.shape)
    if not isinstance(like, SpatialMetadata):
        InputFiles([like]).check_output(path)
    if file_format != "npy":
        array = array.astype(np.min_scalar_type(array.max()), copy=False)
    write_array(path, "labels", array, read_metadata(like), class_colors, force)


def write_array(
    path: PathLike,
    kind: OutputKind,
    array: Array,
    metadata: SpatialMetadata,
    class_colors: ClassColors | None = None,
    force: bool = False,
) -> None:
    """Write a map of `kind` from memory, in the format of the extension of `path`."""
    with open_map_writer(
        path, kind, array.shape, array.dtype, metadata, class_colors, force
    ) as writer:
        for position in np.ndindex(writer.layout.stack_shape):
            writer.add_plane(array[position])


@contextmanager
def open_map_writer(
    path: PathLike,
    kind: OutputKind,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    metadata: SpatialMetadata,
    class_colors: ClassColors | None = None,
    force: bool = False,
) -> Iterator[ChunkSpool]:
    """Yield a spool for the tiles or planes of a map. The file appears if the caller succeeds.

    `shape` is (..., H, W), or (..., H, W, C) for an overlay or probabilities.
    """
    plane_ndim = 3 if kind in ("overlay", "probabilities") else 2
    file_format, dtype = get_output_format(path, kind), np.dtype(dtype)
    uses_pillow = file_format in ("png", "jpeg")
    # Pillow compresses the image itself, and floats gain little from a higher level.
    level = 1 if dtype.kind == "f" else 3
    layout = MapLayout(shape[:-plane_ndim], shape[-plane_ndim:], dtype, 0 if uses_pillow else level)
    if uses_pillow:
        _check_pillow_layout(path, layout)
    check_replaceable(path, kind, force)
    has_palette = kind == "labels" and layout.dtype.itemsize == 1
    palette = get_label_colors(np.arange(256), class_colors) if has_palette else None

    # Beside the result, because the system's temporary directory may be in memory.
    with attribute_errors(path), TemporaryFile(dir=check_directory(path)) as file:
        spool = ChunkSpool(file, layout)
        yield spool
        sidecars = create_sidecars(path, metadata) if uses_pillow else {}
        with atomic_write(path) as temporary:
            if file_format == "tiff":
                write_tiff(temporary, kind, spool, metadata, palette)
            elif file_format == "npy":
                write_npy(temporary, kind, spool)
            elif file_format == "zarr":
                write_zarr(temporary, kind, spool, metadata)
            else:
                image = Image.fromarray(next(spool.iterate_planes()))
                if palette is not None:
                    image.putpalette(palette.tobytes())
                image.save(temporary, file_format, **_get_save_options(file_format, kind, metadata))
    _replace_sidecars(Path(path), sidecars)


def _replace_sidecars(path: Path, contents: dict[Path, bytes]) -> None:
    """GDAL would show an old overview instead of the new raster, and apply an old world file."""
    for sidecar in find_sidecars(path):
        sidecar.unlink()
    for sidecar, content in contents.items():
        with atomic_write(sidecar) as temporary:
            temporary.write_bytes(content)


def _check_pillow_layout(path: PathLike, layout: MapLayout) -> None:
    if layout.stack_shape:
        raise ValueError(
            f"{path} cannot hold a stack of the shape {layout.shape}: use .tif, or choose a --page"
        )
    if layout.dtype.itemsize > 2:
        raise ValueError(f"{path}: a PNG holds only labels up to 65535: use .tif")
    check_decoded_size(f"{path} (use .tif or .zarr)", (*layout.plane_shape[:2], 1))


def _get_save_options(
    file_format: str, kind: OutputKind, metadata: SpatialMetadata
) -> dict[str, Any]:
    if file_format == "jpeg":
        return {"comment": get_signature(kind), "quality": 90}
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", get_signature(kind))
    options: dict[str, Any] = {"pnginfo": text, "compress_level": 3}
    if metadata.resolution and metadata.resolution_unit != NO_UNIT:
        units_per_inch = 2.54 if metadata.resolution_unit == CENTIMETRE else 1
        dpi = np.multiply(metadata.resolution, units_per_inch)
        if dpi.max() < 1e8:  # PNG stores pixels per metre in 32 bits
            options["dpi"] = tuple(dpi)
    return options


def write_table(path: PathLike, table: DataFrame, force: bool = False) -> None:
    """Write a CSV file whose text stays text in a spreadsheet, with floats to 10 digits."""
    check_replaceable(path, "objects" if "object" in table else "table", force)
    table = table.map(_format_value, na_action="ignore").rename(columns=_format_value)
    text = table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    encoding = "ascii" if text.isascii() else "utf-8-sig"  # Excel needs the byte-order mark
    with atomic_write(path) as temporary:
        temporary.write_bytes(text.encode(encoding, "backslashreplace"))


def _format_value(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.10}")
    # A leading apostrophe keeps a spreadsheet from evaluating the text as a formula.
    return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value


def get_output_format(path: PathLike, kind: OutputKind) -> str:
    """Return the format that the extension of `path` selects for an output of `kind`."""
    suffix, formats = Path(path).suffix.lower(), OUTPUT_FORMATS[kind]
    if suffix not in formats:
        is_lossy = suffix in _LOSSY_SUFFIXES and kind != "overlay"
        cause = "is a lossy format, which would change" if is_lossy else "cannot hold"
        raise ValueError(f"{path} {cause} the {kind}: use {', '.join(formats)}")
    return formats[suffix]
