"""Run tasks on a dask.distributed cluster."""

import logging
import pickle
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from .. import __version__
from .._core.threads import run_kernels_serially
from .._core.validation import require_large_extra
from .tiles import PENDING_TASKS_PER_THREAD

_POLL_INTERVAL_SECONDS = 5


class SchedulerLostError(ConnectionError):
    """The connection to the scheduler was lost, so no further task can run."""


class Cluster:
    """A connection to a scheduler. Its methods raise `SchedulerLostError` once that is lost."""

    def __init__(self, client: Any) -> None:
        self._client, self._address = client, client.scheduler.address

    def get_thread_count(self) -> int:
        """Return the number of tasks that the workers run at once."""
        with self._detect_lost_scheduler():
            return max(1, sum(self._client.nthreads().values()))

    def map_in_order[T](
        self, function: Callable[[Any], T], arguments: Iterable[Any]
    ) -> Generator[T]:
        """Yield `function(argument)` in order, computed by workers that run a few calls ahead."""
        submit, pending = self.bind(function), deque[Callable[[], T]]()
        buffer_size = 1
        for index, argument in enumerate(arguments):
            if index % buffer_size == 0:  # workers may have joined
                buffer_size = PENDING_TASKS_PER_THREAD * self.get_thread_count()
            pending.append(submit(argument))
            while len(pending) >= buffer_size:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()

    def bind[T](self, function: Callable[[Any], T]) -> Callable[[Any], Callable[[], T]]:
        """Send `function` to the workers once, and return `submit`.

        `submit(argument)` starts a call, and returns a function that waits for its result.
        """
        # Unpickling inside a task makes an error the task's; otherwise it would stop the worker.
        with self._detect_lost_scheduler():
            shared = self._client.submit(pickle.loads, pickle.dumps(function), pure=False)

        def submit(argument: Any) -> Callable[[], T]:
            with self._detect_lost_scheduler():
                future = self._client.submit(_run_task, shared, pickle.dumps(argument), pure=False)

            def wait_for_result() -> T:
                with self._detect_lost_scheduler():
                    return future.result()

            return wait_for_result

        return submit

    @contextmanager
    def _detect_lost_scheduler(self) -> Iterator[None]:
        from distributed.comm import CommClosedError

        try:
            yield
        except Exception as error:
            is_lost = isinstance(error, CancelledError | CommClosedError)
            if is_lost or self._client.status != "running":
                raise SchedulerLostError(f"lost the scheduler at {self._address}") from error
            raise


def _run_task(function: Callable[[Any], Any], pickled_argument: bytes) -> Any:
    with run_kernels_serially():  # Dask already runs a task on each core
        return function(pickle.loads(pickled_argument))


@contextmanager
def connect_cluster(address: str) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`, and check its workers' version of qtexture."""
    require_large_extra("--scheduler", ["distributed"])
    from distributed import Client

    for name in "distributed", "distributed.client":  # their tracebacks repeat what is raised
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"cannot reach a scheduler at {address} ({error})") from None
    stop_event = threading.Event()
    try:
        _check_versions(client)
        threading.Thread(target=_warn_while_idle, args=(client, stop_event), daemon=True).start()
        yield Cluster(client)
    finally:
        stop_event.set()
        with suppress(OSError):  # includes the timeout for a lost scheduler
            client.close(timeout=_POLL_INTERVAL_SECONDS)


def _check_versions(client: Any) -> None:
    """A worker that cannot unpickle a task shuts down, and the job would wait indefinitely."""
    # A lambda is pickled by value, so it also runs where qtexture is not installed.
    versions = client.run(lambda: __import__("qtexture").__version__, on_error="return")
    for worker, version in versions.items():
        if version != __version__:
            raise ImportError(
                f"the worker {worker} needs qtexture {__version__}, but has: {version}"
            )


def _warn_while_idle(client: Any, stop_event: threading.Event) -> None:
    """Log a warning when the cluster has no workers: Dask waits silently for one to join."""
    had_workers = True
    with suppress(Exception):  # the job itself reports a lost connection
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                logging.getLogger("qtexture").warning("waiting for a worker to join")
            had_workers = has_workers
