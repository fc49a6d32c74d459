"""An on-disk cache of compiled kernels that detects stale and damaged entries.

Numba's own cache ignores compile options, and constants and callees in other files. It also
raises on a damaged file. Here each signature has one file, which starts with a digest of the
machine code and of everything that was compiled into it. An entry with another digest is a miss.
"""

import functools
import hashlib
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.runtime import rtsys

_DIGEST_SIZE = hashlib.sha256().digest_size


def _list_names(code: CodeType) -> list[str]:
    """Return the global and attribute names in `code` and its nested functions."""
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for child in nested for name in _list_names(child))]


def _describe_value(value: Any, names: list[str], visited: set[int]) -> Iterator[Any]:
    """Yield reproducible descriptions of `value` and of all that Numba compiles in with it.

    `names` are the attributes that the referring function may read, if `value` is a module.
    """
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        yield value.py_func.__qualname__
        if id(value) not in visited:
            visited.add(id(value))
            function = value.py_func
            names = _list_names(function.__code__)
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            used = [function.__globals__[name] for name in names if name in function.__globals__]
            parts = (value.targetoptions, function.__code__, function.__defaults__, cells, used)
            yield from _describe_value(parts, names, visited)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _describe_value(value.co_consts, names, visited)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.partition(".")[0] not in ("numpy", "numba", "math"):
            members = [vars(value)[name] for name in names if name in vars(value)]
            yield from _describe_value(members, [], visited)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, dict):
        yield from _describe_value(sorted(value.items()), names, visited)
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, tuple | list):
        yield len(value), getattr(value, "_fields", None)
        for item in value:
            yield from _describe_value(item, names, visited)
    elif isinstance(value, numba.core.extending._Intrinsic):
        yield Path(inspect.getfile(inspect.unwrap(value))).read_bytes()
    elif callable(value):  # a library function or a class, whose repr may hold an address
        yield getattr(value, "__name__", None), getattr(value, "_fields", None)
    else:
        yield value


class KernelCache(caching.NullCache):
    """The cache of one dispatcher, in the directory that Numba would use."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    @functools.cached_property
    def _implementation(self) -> Any:
        """Numba's serializer and directory locator, or None if no directory is writable."""
        with suppress(RuntimeError):
            return caching.CompileResultCacheImpl(self._dispatcher.py_func)
        return None

    @functools.cached_property
    def _fingerprint(self) -> bytes:
        # Computed on the first call, when callees later in the module are defined too.
        settings = [getattr(numba.config, name) for name in ("BOUNDSCHECK", "OPT")]
        inputs = (numba.__version__, np.__version__, settings, self._dispatcher)
        return repr(list(_describe_value(inputs, [], set()))).encode()

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        function = self._dispatcher.py_func
        key = repr((signature, codegen.magic_tuple(), sys.implementation.cache_tag))
        name = f"{Path(inspect.getfile(function)).stem}.{function.__qualname__}"
        suffix = hashlib.sha256(key.encode()).hexdigest()[:16]
        return Path(self._implementation.locator.get_cache_path(), f"{name}.{suffix}.nbc")

    def _compute_digest(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._fingerprint + payload).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compile result for the signature `sig`, or None to have it compiled."""
        if self._implementation is None:
            return None
        try:
            content = self._get_path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
        if digest != self._compute_digest(payload):
            return None
        # Machine code needs only Numba's runtime, not the slow import of its compiler.
        rtsys.initialize(target_context)
        return self._implementation.rebuild(target_context, pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store the compile result `cres`. A full or read-only disk only costs a recompilation."""
        if self._implementation is None or not self._implementation.check_cachable(cres):
            return
        payload = serialize.dumps(self._implementation.reduce(cres))
        path = self._get_path(sig, cres.codegen)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex[:16]}.tmp")
        with suppress(OSError):
            try:
                temporary_path.write_bytes(self._compute_digest(payload) + payload)
                os.replace(temporary_path, path)
            finally:
                temporary_path.unlink(missing_ok=True)
