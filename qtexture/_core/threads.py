"""Thread-level parallelism for kernels that release the GIL, and the BLAS thread limit."""

import contextvars
import functools
import operator
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import numba
from numba.np.ufunc import parallel as numba_parallel
from threadpoolctl import ThreadpoolController

# More chunks than threads, so that the caller takes over the share of a descheduled worker.
_CHUNKS_PER_THREAD = 2
_MIN_THREADED_SIZE = 2**17  # array elements, from which the worker threads pay for their latency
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
def _start_workers(worker_count: int) -> SimpleQueue[Callable[[], None]]:
    """Return the queue of tasks of `worker_count` new threads.

    A `ThreadPoolExecutor` has three times the latency, which is that of many short kernels.
    """
    tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def run_worker() -> None:
        while True:
            tasks.get()()

    with suppress(RuntimeError):  # no thread can start at interpreter shutdown
        for _ in range(worker_count):
            threading.Thread(target=run_worker, name="qtexture", daemon=True).start()
    return tasks


class _State:
    """Process-wide state, which a forked child resets."""

    blas_lock = threading.Lock()
    blas_user_count = 0
    blas_limiter: Any = None


def _reset_after_fork() -> None:
    _start_workers.cache_clear()  # threads do not survive a fork
    _State.blas_lock = threading.Lock()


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
    pending = deque(enumerate(calls))
    results: list[Any] = [None] * len(calls)
    errors: list[BaseException] = []
    completions: SimpleQueue[None] = SimpleQueue()

    def run_pending_calls() -> None:
        with run_kernels_serially(), suppress(IndexError):  # raised when `pending` is empty
            while True:
                index, arguments = pending.popleft()
                try:
                    results[index] = None if errors else function(*arguments)
                except BaseException as error:
                    errors.append(error)
                completions.put(None)

    tasks = _start_workers(thread_count - 1)
    for _ in range(min(thread_count, len(calls)) - 1):
        tasks.put(functools.partial(contextvars.copy_context().run, run_pending_calls))
    run_pending_calls()  # the caller takes part, so it never waits for a worker to start
    for _ in calls:
        completions.get()
    if errors:
        raise errors[0]
    return results


def run_tasks(size: int, *tasks: Callable[[], Any]) -> list[Any]:
    """Return the results of `tasks`, which run in parallel if they process `size` elements."""
    apply = map if size < _MIN_THREADED_SIZE else map_parallel
    return list(apply(operator.call, tasks))


def run_by_size(kernel: Callable[..., None], count: int, size: int, *arguments: Any) -> None:
    """Call `kernel(start, stop, *arguments)` on disjoint ranges that cover `range(count)`.

    They run in parallel if `size`, the number of array elements processed, is large enough. The
    ranges depend on the thread count, so the kernel's result must not depend on them.
    """
    if size < _MIN_THREADED_SIZE or count < 2 or (thread_count := get_thread_count()) < 2:
        kernel(0, count, *arguments)
        return
    chunk_count = min(count, _CHUNKS_PER_THREAD * thread_count)
    bounds = [count * chunk // chunk_count for chunk in range(chunk_count + 1)]
    map_parallel(lambda start, stop: kernel(start, stop, *arguments), bounds[:-1], bounds[1:])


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
