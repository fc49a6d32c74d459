"""Write a file or a directory atomically: it appears complete or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

type PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the caller succeeds.

    The caller creates a file or a directory there. The name is hidden and ends in `.partial`, so
    what a killed process leaves cannot be mistaken for a result.
    """
    check_directory(path)
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise ValueError(f"cannot write {path}: it is not a regular file")
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.partial")
    try:
        with attribute_errors(path, temporary):
            yield temporary
            _flush(temporary)
            _replace(temporary, target)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        else:
            temporary.unlink(missing_ok=True)


def check_directory(path: PathLike) -> Path:
    """Return the directory of the output `path`, if it exists."""
    directory = Path(os.path.realpath(path)).parent
    if not directory.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the directory {directory} is missing")
    return directory


@contextmanager
def attribute_errors(path: PathLike, temporary: PathLike | None = None) -> Iterator[None]:
    """Name `path` in an `OSError`, such as a full disk, that names no file or `temporary`."""
    try:
        yield
    except OSError as error:
        is_temporary = temporary and str(error.filename).startswith(os.fspath(temporary))
        if isinstance(error, ConnectionError) or (error.filename and not is_temporary):
            raise
        reason = f"cannot be written ({error.strerror or error})"
        raise OSError(error.errno, reason, os.fspath(path)) from error


def _flush(path: Path) -> None:
    """Force the data to disk, so that a power failure cannot leave a renamed, empty file."""
    for file_path in path.rglob("*") if path.is_dir() else [path]:
        if file_path.is_file():
            with open(file_path, "r+b") as file:
                os.fsync(file.fileno())


def _replace(temporary: Path, target: Path) -> None:
    if not (target.is_dir() and temporary.is_dir()):
        if target.is_file():
            shutil.copymode(target, temporary)
        temporary.replace(target)
        return
    # A directory cannot be renamed over a non-empty one, so the old one is moved aside first.
    backup = temporary.with_suffix(".old")
    try:
        target.rename(backup)
        temporary.rename(target)
    finally:
        if not target.exists():
            backup.rename(target)
    shutil.rmtree(backup)
