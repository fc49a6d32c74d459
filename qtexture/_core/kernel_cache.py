"""Numba's cache, stamped with a digest of the package, and with a checksum on each entry.

By itself, Numba ignores compile options, and constants and callees in other files. It also raises
on a damaged file, or runs its damaged machine code.
"""

import functools
import hashlib
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.runtime import rtsys

PACKAGE_DIRECTORY = Path(__file__).parent.parent


@functools.cache
def compute_package_digest() -> bytes:
    """Return a digest of the package's source, and of the settings that change machine code."""
    settings = np.__version__, numba.config.BOUNDSCHECK, int(numba.config.OPT)  # type: ignore[attr-defined]
    digest = hashlib.sha256(repr(settings).encode())
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class _CheckedCacheFile(caching.IndexDataCacheFile):
    """The files of one kernel. A damaged entry, or one that another process replaced, is a miss."""

    def _compute_checksum(self, key: Any, payload: bytes) -> bytes:
        return hashlib.sha256(repr((self._source_stamp, key)).encode() + payload).digest()

    def _load_index(self) -> Any:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            return super()._load_index()
        return {}

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            checksum, payload = super().load(key)
            if checksum == self._compute_checksum(key, payload):
                return pickle.loads(payload)
        return None

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps(data)
        with suppress(OSError):  # a full disk only costs a recompilation
            super().save(key, (self._compute_checksum(key, payload), payload))


class KernelCache(caching.FunctionCache):
    """The cache of one kernel. Its constructor raises RuntimeError if no directory is writable."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = compute_package_digest(), self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedCacheFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Machine code needs only Numba's runtime. The base class imports its compiler, in 0.2 s.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)
