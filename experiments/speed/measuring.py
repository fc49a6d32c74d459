"""Timing of a function beside its peers, on all threads and on one."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple

import cv2
import numba
import numpy as np
from threadpoolctl import threadpool_limits

from experiments.common.timing import time_call

IDLE_SECONDS = 0.1  # lets the previous function's threads stop busy-waiting
MIN_SAMPLE_SECONDS = 0.06
OUR_NAME = "qtexture"
ROUND_COUNT = 3
SLOW_SECONDS = 1.0  # a function this slow is timed in the first round only

type Function = Callable[[], Any]


class BenchmarkCase(NamedTuple):
    """A call of qtexture, and other libraries' calls that do the same work on the same input."""

    group: str
    size: str
    function: Function
    peers: dict[str, Function]

    @property
    def task(self) -> str:
        """The name that `--only` searches."""
        return f"{self.group}, {self.size}"


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Limit every thread pool and, on Linux, the cores that new threads and processes inherit."""
    previous_count = numba.get_num_threads()
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []

    def set_limits(thread_count: int, allowed_cores: list[int]) -> None:
        numba.set_num_threads(thread_count)
        cv2.setNumThreads(thread_count)
        if allowed_cores:
            os.sched_setaffinity(0, allowed_cores)

    set_limits(count, cores[:count])
    try:
        with threadpool_limits(count):
            yield
    finally:
        set_limits(previous_count, cores)


def measure_case(case: BenchmarkCase) -> dict[str, Any]:
    """Return our time on all threads and on one, and the fastest peer's at its best setting."""
    functions = {OUR_NAME: case.function, **case.peers}
    for function in functions.values():
        function()  # compiles, and starts the thread pools before any affinity is restricted
    max_threads = numba.get_num_threads()
    thread_counts = sorted({1, max_threads})
    samples: dict[tuple[str, int], list[float]] = {}
    for _ in range(ROUND_COUNT):
        for thread_count in thread_counts:
            with limit_threads(thread_count):
                for name, function in functions.items():
                    times = samples.setdefault((name, thread_count), [])
                    if not times or times[0] < SLOW_SECONDS:
                        times.append(_time_block(function))
    milliseconds = {key: 1000 * float(np.median(times)) for key, times in samples.items()}
    ours, ours_serial = milliseconds[OUR_NAME, max_threads], milliseconds[OUR_NAME, 1]
    row = {"group": case.group, "size": case.size, "ms": ours, "one_thread_ms": ours_serial}
    if not case.peers:
        return row
    peer_settings = product(case.peers, thread_counts)
    peer, peer_threads = min(peer_settings, key=lambda setting: milliseconds[setting])
    peer_ms = milliseconds[peer, peer_threads]
    return row | {
        "peer": peer,
        "peer_threads": peer_threads,
        "peer_ms": peer_ms,
        "ratio": peer_ms / ours,
        "one_thread_ratio": min(milliseconds[name, 1] for name in case.peers) / ours_serial,
    }


def _time_block(function: Function) -> float:
    time.sleep(IDLE_SECONDS)
    times, deadline = [], time.perf_counter() + MIN_SAMPLE_SECONDS
    while time.perf_counter() < deadline:
        times.append(time_call(function))
    return float(np.median(times))
