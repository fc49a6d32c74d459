"""The `qtexture` command. A subcommand's module is imported only once it is chosen."""

import atexit
import gc
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from .messages import EXPECTED_ERRORS, format_error, print_message, report_library_warnings
from .parser import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 if anything failed and 130 if it was interrupted.

    Invalid usage raises `SystemExit` with the code 2.
    """
    args = parse_arguments(argv)
    try:
        with report_library_warnings(), _interrupt_on_sigterm(), _reduce_garbage_collection():
            return int(import_module(f".{args.command}", __name__).run_command(args))
    except KeyboardInterrupt:
        print_message("interrupted")
        return 130
    except Exception as error:
        if args.debug:
            raise
        hint = "" if isinstance(error, EXPECTED_ERRORS) else " (--debug shows the traceback)"
        print_message(f"error: {format_error(error)}{hint}")
        return 1


@contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, so that partial files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


@contextmanager
def _reduce_garbage_collection() -> Iterator[None]:
    """Importing Numba creates many long-lived objects, which each collection would scan."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # skips the collection at exit
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
