"""The `qtexture` command. A subcommand's module is imported only once it is chosen."""

import atexit
import gc
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib import import_module

from .messages import EXPECTED_ERRORS, format_error, print_message, report_library_warnings
from .parser import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 if anything failed and 130 if it was interrupted.

    Invalid usage raises `SystemExit` with the code 2.
    """
    args = parse_arguments(argv)
    try:
        with report_library_warnings(), _configure_process():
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


def _configure_process() -> ExitStack:
    """Set the signal handler and the garbage collector, and return a context that restores them."""
    stack = ExitStack()
    with suppress(ValueError):  # raised on any thread but the main one
        # SIGTERM acts like Ctrl-C, so that partial files are removed.
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, previous_handler)
    # Importing Numba creates many long-lived objects, which each collection would scan.
    stack.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # skips the collection at exit
    return stack
