"""One-line errors, warnings, notes and progress bars, all on standard error."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

EXPECTED_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError)
_SILENCED_LOGGERS = ("distributed", "tornado", "asyncio")  # of Dask, whose failures also raise
# The option for each parameter that a `ParameterError` can name.
_FLAGS = {
    "alpha": "--alpha",
    "bands": "--bands",
    "channel_axis": "--channel-axis",
    "class_names": "--class-names",
    "detail": "--detail",
    "ignore_classes": "--ignore-class",
    "markers": "--markers",
    "mask": "--mask",
    "n_classes": "--classes",
    "pixel_size": "--pixel-size",
    "scale": "--scale",
}


def print_message(text: str) -> None:
    """Print one line. A closed standard error does not stop the job."""
    if sys.stderr is None:
        return
    # Control characters in a file name must not break the line or control the terminal.
    line = "qtexture: " + re.sub(r"[\x00-\x1f\x7f]+", " ", text)
    try:
        if "tqdm" in sys.modules:
            sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)  # redraws a progress bar below
        else:
            print(line, file=sys.stderr, flush=True)
    except OSError, ValueError:
        with suppress(OSError, ValueError):  # or the flush at exit would fail too
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def format_error(error: BaseException, subject: object = None) -> str:
    """Return the cause, with flags for parameters, after `subject` unless it names a file."""
    from .._core.validation import ParameterError
    from ..io.raster import ImageFileError

    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ParameterError):
        text = f"{_FLAGS.get(error.parameter, error.parameter)} {error.reason}"
    elif isinstance(error, MemoryError):
        text = "out of memory: try --tile-size 1024, or fewer --threads"
    elif isinstance(error, EXPECTED_ERRORS):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return text if subject is None or isinstance(error, ImageFileError) else f"{subject}: {text}"


def show_progress[T](items: Iterable[T], total: int, description: str) -> Iterable[T]:
    """Return `items`, with a progress bar if there are several and this is a terminal."""
    if total < 2 or sys.stderr is None or sys.stderr.closed or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, description, total, leave=False)


class _WarningHandler(logging.Handler):
    """Prints each distinct warning once, on one line."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        # tifffile rejects some valid no-data tags, but GDAL is the one that reads them.
        is_silenced = record.name.startswith(_SILENCED_LOGGERS) or "parsing GDAL_NODATA" in text
        if not is_silenced and text not in self._printed:
            self._printed.add(text)
            is_note = record.name == "qtexture"
            print_message(text.removeprefix("qtexture is ") if is_note else f"warning: {text}")


@contextmanager
def report_library_warnings() -> Iterator[None]:
    """Print the decoders' warnings, which may report lost data, and hide Dask's tracebacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"distributed\.")
        warnings.filterwarnings("ignore", "Image size", module=r"PIL\.")  # we apply our own limit
        # rasterio hides these while it traces polygons, but in a way that is not thread-safe.
        warnings.filterwarnings("ignore", "Dataset has no geotransform|The given matrix is equal")
        warnings.showwarning = lambda message, *_: print_message(f"warning: {message}")  # type: ignore[assignment]
        handler = _WarningHandler()
        logging.root.addHandler(handler)
        try:
            yield
        finally:
            logging.root.removeHandler(handler)
