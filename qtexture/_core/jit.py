"""The decorators that compile kernels. With `NUMBA_DISABLE_JIT=1` they return plain functions."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

from .kernel_cache import KernelCache

IS_JIT_DISABLED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]

_njit: Any = numba.njit  # its type stubs lack several options
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},  # the other flags break isnan
    "no_cfunc_wrapper": True,
}


def _compile_cached(function: Any, **options: Any) -> Any:
    dispatcher = _njit(**_OPTIONS, **options)(function)
    if not IS_JIT_DISABLED:
        with suppress(RuntimeError):  # no directory is writable, so each process compiles
            dispatcher._cache = KernelCache(function)
    return dispatcher


def inner(function: Callable[..., Any]) -> Any:
    """Let kernels call `function`. It is compiled, and cached, only as part of its callers."""
    return register_jitable(**_OPTIONS)(function)


def serial(function: Callable[..., Any]) -> Any:
    """Compile a kernel that runs on the calling thread and releases the GIL."""
    return _compile_cached(function)


def nonallocating(function: Callable[..., Any]) -> Any:
    """Compile a `serial` kernel that creates no array, so that it needs no reference counting."""
    return _compile_cached(function, _nrt=False)


class _CompileNotifier(event.Listener):
    """Log one warning when the first kernel starts to compile."""

    has_logged = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.has_logged and module.startswith("qtexture."):
            self.has_logged = True
            logging.getLogger("qtexture").warning(
                "qtexture is compiling its kernels for this machine; later runs start at once."
            )

    def on_end(self, compilation: Any) -> None:
        """Do nothing; `Listener` requires the method."""


event.register("numba:compile", _CompileNotifier())
