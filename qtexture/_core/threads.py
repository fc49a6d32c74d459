"""Thread-level parallelism for kernels that release the GIL, and the BLAS thread limit."""

import contextvars
import functools
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

import numba
from numba.np.ufunc import parallel as numba_parallel
from threadpoolctl import ThreadpoolController

# More chunks than threads, so that the caller takes over the share of a descheduled worker.
_CHUNKS_PER_THREAD = 2
# Sizes in array elements, from which the worker threads and Numba's pool pay for their latency.
_MIN_THREADED_SIZE, _MIN_PRANGE_SIZE = 2**16, 2**22
_is_serial = contextvars.ContextVar("is_serial", default=False)


@contextmanager
def run_kernels_serially() -> Iterator[None]:
    """Keep the calling thread's kernels on that thread, for workers of an outer pool."""
    with _is_serial.set(True):
        yield


def get_thread_count() -> int:
    """Return the calling thread's `numba.get_num_threads()`, without starting Numba's pool."""
    if _is_serial.get():
        return 1
    # The getter exists once the pool has started, which `numba.set_num_threads` ensures.
    getter = getattr(numba_parallel, "_get_num_threads", None)
    return getter() if getter else numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@functools.cache
def _get_executor(worker_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(worker_count, thread_name_prefix="qtexture")


class _State:
    """Process-wide state, which a forked child resets."""

    prange_lock = threading.Lock()
    is_prange_usable = True
    blas_lock = threading.Lock()
    blas_user_count = 0
    blas_limiter: Any = None


def _reset_after_fork() -> None:
    _get_executor.cache_clear()  # threads do not survive a fork
    _State.prange_lock, _State.blas_lock = threading.Lock(), threading.Lock()
    with suppress(ValueError):  # raised if the parent never started Numba's pool
        numba.threading_layer()
        _State.is_prange_usable = False  # GNU OpenMP terminates a forked child


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def map_parallel[T](function: Callable[..., T], *iterables: Any) -> list[T]:
    """Return `list(map(function, *iterables))`, computed on the available cores.

    Calls start in order, so list the longest first. They overlap only while `function` is in
    code that releases the GIL. They all run on the calling thread if its Numba thread count is
    1, and in a nested call. An exception propagates once the running calls have returned.
    """
    calls = list(zip(*iterables, strict=True))
    thread_count = get_thread_count()
    if thread_count < 2 or len(calls) < 2:
        return [function(*arguments) for arguments in calls]
    executor = _get_executor(thread_count - 1)
    futures: dict[int, Future[T]] = {}
    results: dict[int, T] = {}
    with run_kernels_serially():
        try:
            with suppress(RuntimeError):  # raised by `submit` once the main thread has exited
                for index in range(1, len(calls)):
                    context = contextvars.copy_context()
                    futures[index] = executor.submit(context.run, function, *calls[index])
            # The caller runs each call that no worker has started, so it never waits for a wake-up.
            for index, arguments in enumerate(calls):
                if index not in futures or futures[index].cancel():
                    results[index] = function(*arguments)
        finally:
            wait([future for future in futures.values() if not future.cancel()])
    return [
        results[index] if index in results else futures[index].result()
        for index in range(len(calls))
    ]


def run_tasks(size: int, *tasks: Callable[[], Any]) -> list[Any]:
    """Return the results of `tasks`, which run in parallel if they process `size` elements."""
    apply = map if size < _MIN_THREADED_SIZE else map_parallel
    return list(apply(operator.call, tasks))


def run_in_chunks(kernel: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` on disjoint ranges that cover `range(count)`.

    The ranges depend on the thread count, so the kernel's result must not depend on them.
    Waking a worker takes tens of microseconds: call a shorter kernel directly.
    """
    thread_count = get_thread_count()
    if thread_count < 2 or count < 2:
        kernel(0, count, *arguments)
        return
    chunk_count = min(count, _CHUNKS_PER_THREAD * thread_count)
    bounds = [count * chunk // chunk_count for chunk in range(chunk_count + 1)]
    map_parallel(lambda start, stop: kernel(start, stop, *arguments), bounds[:-1], bounds[1:])


def run_by_size(kernel: Any, count: int, size: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` over `range(count)`, on the threads that suit `size`.

    `size` is the number of array elements processed. A `prange` kernel uses Numba's pool only for
    large sizes: its loops stall if another process holds a core, and its idle threads busy-wait.
    """
    serial_variant = getattr(kernel, "run_serially", kernel)
    if size < _MIN_THREADED_SIZE:
        serial_variant(0, count, *arguments)
    elif size < _MIN_PRANGE_SIZE or serial_variant is kernel:
        run_in_chunks(serial_variant, count, *arguments)
    else:
        kernel(0, count, *arguments)


def run_prange_kernel(serial_variant: Any, parallel_variant: Any, *arguments: Any) -> Any:
    """Call `parallel_variant` if Numba's pool is safe to use, else `serial_variant`.

    Numba's workqueue layer aborts if two threads call it at once, and OpenMP fails after a fork.
    """
    lock = _State.prange_lock
    if _State.is_prange_usable and get_thread_count() > 1 and lock.acquire(blocking=False):
        try:
            return parallel_variant(*arguments)
        finally:
            lock.release()
    return serial_variant(*arguments)


@functools.cache
def _find_blas_libraries(is_scipy_loaded: bool) -> tuple[Any, Any]:
    """Return controllers of the BLAS libraries with a per-thread and a process-wide limit.

    The argument is only the cache key: `scipy.linalg` loads a BLAS of its own.
    """
    libraries = ThreadpoolController().select(user_api="blas")
    per_thread, process_wide = list[str](), list[str]()
    for info in libraries.info():
        is_per_thread = info["internal_api"] == "mkl" or info.get("threading_layer") == "openmp"
        (per_thread if is_per_thread else process_wide).append(info["filepath"])
    return libraries.select(filepath=per_thread), libraries.select(filepath=process_wide)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that it sums in a fixed order and leaves the cores to kernels.

    Calls may overlap on any threads: the first sets the limit and the last restores it.
    """
    per_thread, process_wide = _find_blas_libraries("scipy.linalg" in sys.modules)
    # The thread that sets a limit owns OpenBLAS until it leaves a limiter's `with` block. The
    # two empty blocks release that ownership, so that any thread can set or restore a limit.
    with _State.blas_lock:
        if _State.blas_user_count == 0:
            _State.blas_limiter = process_wide.limit(limits=1)
            with process_wide.limit(limits=1):
                pass
        _State.blas_user_count += 1
    try:
        with per_thread.limit(limits=1):
            yield
    finally:
        with _State.blas_lock:
            _State.blas_user_count -= 1
            if _State.blas_user_count == 0:
                with _State.blas_limiter:  # restores the original limits on exit
                    pass
