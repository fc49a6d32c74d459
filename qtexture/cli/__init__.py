"""The `qtexture` command. A subcommand's module is imported only once it is chosen."""

import atexit
import gc
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from types import ModuleType

from .messages import EXPECTED_ERRORS, format_error, print_message, report_library_warnings
from .parser import parse_arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 if anything failed and 130 if it was interrupted.

    Invalid usage raises `SystemExit` with the code 2.
    """
    args = parse_arguments(argv)
    try:
        with report_library_warnings(), ExitStack() as stack:
            with suppress(ValueError):  # raised on any thread but the main one
                # SIGTERM acts like Ctrl-C, so that partial files are removed.
                previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
                stack.callback(signal.signal, signal.SIGTERM, previous_handler)
            stack.callback(gc.unfreeze)
            return int(_import_frozen(args.command).run_command(args))
    except KeyboardInterrupt:
        print_message("interrupted")
        return 130
    except Exception as error:
        if args.debug:
            raise
        hint = "" if isinstance(error, EXPECTED_ERRORS) else " (--debug shows the traceback)"
        print_message(f"error: {format_error(error)}{hint}")
        return 1


def _import_frozen(name: str) -> ModuleType:
    """Import a subcommand, and keep the garbage collector from scanning Numba's many objects."""
    atexit.register(gc.freeze)  # skips the collection at exit
    gc.disable()
    try:
        return import_module(f".{name}", __name__)
    finally:
        gc.freeze()
        gc.enable()
