"""Write label maps, float maps, overlays and tables, each atomically and with a signature."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from PIL import Image, PngImagePlugin

from .._core.arrays import Array
from .._core.palette import ClassColors, get_label_colors
from .._core.validation import validate_labels
from .atomic import PathLike, atomic_write
from .blocks import BLOCK_SHAPE, compress_blocks, decompress_blocks
from .geospatial import write_georeferencing
from .metadata import CENTIMETRE, NO_UNIT, SpatialMetadata
from .overwriting import OutputKind, check_replaceable, get_signature
from .reading import read_metadata

if TYPE_CHECKING:
    from pandas import DataFrame

_ARRAY_FORMATS = {".tif": "tiff", ".tiff": "tiff", ".npy": "npy", ".zarr": "zarr"}
OUTPUT_FORMATS: dict[OutputKind, dict[str, str]] = {
    "labels": {".png": "png", **_ARRAY_FORMATS},
    "overlay": {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".tif": "tiff", ".tiff": "tiff"},
    "probabilities": _ARRAY_FORMATS,
    "anomaly": _ARRAY_FORMATS,
    "polygons": {".geojson": "geojson", ".json": "geojson"},
}
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp", ".avif", ".heic", ".jp2")


def write_labels(
    path: PathLike,
    labels: ArrayLike,
    like: PathLike | SpatialMetadata | None = None,
    class_colors: ClassColors | None = None,
) -> None:
    """Write a label map whose pixel values are the labels.

    An existing file is replaced only if it is a label map too.

    Parameters
    ----------
    path : str or path-like
        Ends in .png, .tif, .npy or .zarr.
    labels : (H, W) array of non-negative integers
        Up to label 255, PNG and TIFF files have a palette, so a viewer shows them in colour.
    like : str or path-like, optional
        The image that was segmented. The file inherits its pixel size and georeferencing.
    class_colors : mapping of int to (r, g, b), optional
        Palette entries that replace the defaults.

    Examples
    --------
    >>> import tempfile, numpy as np, PIL.Image, qtexture as qt
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     qt.write_labels(f"{directory}/labels.png", [[1, 2], [0, 2]])
    ...     np.asarray(PIL.Image.open(f"{directory}/labels.png")).tolist()
    [[1, 2], [0, 2]]
    """
    file_format, labels = get_output_format(path, "labels"), validate_labels(labels)
    if (
        isinstance(like, str | os.PathLike)
        and os.path.exists(path)
        and os.path.samefile(path, like)
    ):
        raise ValueError(f"path {path} is the image itself, which is never overwritten")
    if file_format != "npy":
        labels = labels.astype(np.min_scalar_type(labels.max()), copy=False)
    write_array(path, "labels", labels, read_metadata(like), class_colors)


def write_array(
    path: PathLike,
    kind: OutputKind,
    array: Array,
    metadata: SpatialMetadata,
    class_colors: ClassColors | None = None,
) -> None:
    """Write an (H, W) or (H, W, C) array of `kind`, in the format of the extension of `path`."""
    file_format = get_output_format(path, kind)
    if file_format not in ("png", "jpeg"):
        blocks = compress_blocks(array)
        return write_blocks(path, kind, blocks, array.shape, array.dtype, metadata, class_colors)
    if array.itemsize > 2:
        raise ValueError(f"{path}: a PNG holds labels up to 65535, not {array.max()}: use .tif")
    check_replaceable(path, kind)
    image, text = Image.fromarray(array), PngImagePlugin.PngInfo()
    text.add_text("Software", get_signature(kind))
    options: dict[str, Any] = {"pnginfo": text, "compress_level": 3}
    if file_format == "jpeg":
        options = {"comment": get_signature(kind), "quality": 90}
    elif metadata.resolution and metadata.resolution_unit != NO_UNIT:
        dpi = np.multiply(
            metadata.resolution, 2.54 if metadata.resolution_unit == CENTIMETRE else 1
        )
        if dpi.max() < 1e8:  # PNG stores pixels per metre in 32 bits
            options["dpi"] = tuple(dpi)
    if image.mode == "L":
        image.putpalette(get_label_colors(np.arange(256), class_colors).tobytes())
    with atomic_write(path) as temporary:
        image.save(temporary, file_format, **options)


def write_blocks(
    path: PathLike,
    kind: OutputKind,
    blocks: Iterable[bytes],
    shape: tuple[int, ...],
    dtype: DTypeLike,
    metadata: SpatialMetadata,
    class_colors: ClassColors | None = None,
) -> None:
    """Write an array from its compressed blocks. Only PNG needs the whole array in memory."""
    file_format, signature = get_output_format(path, kind), get_signature(kind)
    if file_format == "png":
        array = np.empty(shape, dtype)
        decompress_blocks(blocks, array)
        return write_array(path, kind, array, metadata, class_colors)
    check_replaceable(path, kind)
    with atomic_write(path) as temporary:
        if file_format == "tiff":
            _write_tiff(temporary, kind, blocks, shape, np.dtype(dtype), metadata, class_colors)
        elif file_format == "npy":
            decompress_blocks(blocks, _NpyWriter(temporary, shape, np.dtype(dtype)))
            with open(temporary, "ab") as file:  # NumPy ignores bytes after the array
                file.write(signature.encode())
        else:
            import zarr

            store = zarr.create_array(
                temporary,
                shape=shape,
                dtype=np.dtype(dtype),
                chunks=BLOCK_SHAPE + shape[2:],
                dimension_names=tuple("yxc"[: len(shape)]),
                attributes={"description": signature},
            )
            decompress_blocks(blocks, store)


class _NpyWriter:
    """Appends each row of blocks to a .npy file. On a full disk, a memory map would crash."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.path, self.shape, self.dtype = path, shape, dtype
        self._rows = np.empty((min(BLOCK_SHAPE[0], shape[0]), *shape[1:]), dtype)
        with open(path, "wb") as file:
            header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)

    def __setitem__(self, window: tuple[slice, slice], block: Array) -> None:
        self._rows[: len(block), window[1]] = block
        if window[1].stop == self.shape[1]:
            with open(self.path, "ab") as file:
                file.write(self._rows[: len(block)].data)


def _write_tiff(
    path: Path,
    kind: OutputKind,
    blocks: Iterable[bytes],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    metadata: SpatialMetadata,
    class_colors: ClassColors | None,
) -> None:
    import tifffile

    options: dict[str, Any] = {"photometric": "rgb" if kind == "overlay" else "minisblack"}
    if kind == "labels" and dtype.itemsize == 1:
        colormap = get_label_colors(np.arange(256), class_colors).T.astype(np.uint16) * 257
        options = {"photometric": "palette", "colormap": colormap}
    if metadata.resolution:
        options |= {"resolution": metadata.resolution, "resolutionunit": metadata.resolution_unit}
    has_bands = shape[2:] > (1,)
    tifffile.imwrite(
        path,
        iter(blocks),
        shape=shape if has_bands else shape[:2],
        dtype=dtype,
        planarconfig="contig" if has_bands else None,
        bigtiff=bool(np.prod(shape) * dtype.itemsize > 2**31),
        tile=BLOCK_SHAPE,
        compression="zlib",
        description=get_signature(kind),
        metadata=None,
        **options,
    )
    if metadata.is_georeferenced:
        write_georeferencing(path, metadata, {"labels": 0, "overlay": None}.get(kind, np.nan))


def write_table(path: PathLike, table: DataFrame) -> None:
    """Write a CSV file whose text stays text in a spreadsheet."""
    check_replaceable(path, "table")
    # A leading apostrophe keeps a spreadsheet from evaluating a cell as a formula.
    table = table.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
    for name in table.select_dtypes(float):
        table[name] = table[name].map(lambda value: float(f"{value:.10g}"))
    text = table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    encoding = "ascii" if text.isascii() else "utf-8-sig"  # Excel needs the byte-order mark
    with atomic_write(path) as temporary:
        temporary.write_bytes(text.encode(encoding, "backslashreplace"))


def get_output_format(path: PathLike, kind: OutputKind) -> str:
    """Return the format that the extension of `path` selects for an output of `kind`."""
    suffix, formats = Path(path).suffix.lower(), OUTPUT_FORMATS[kind]
    if suffix not in formats:
        is_lossy = suffix in _LOSSY_SUFFIXES and kind != "overlay"
        cause = "is a lossy format, which would change" if is_lossy else "cannot hold"
        raise ValueError(f"{path} {cause} the {kind}: use {', '.join(formats)}")
    return formats[suffix]
