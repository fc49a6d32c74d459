"""The thread pool and the BLAS thread limit."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from qtexture._core import threads

TIMEOUT = 30  # seconds


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(threads.numba_parallel, "_get_num_threads", lambda: 3, raising=False)


def test_calls_overlap_and_results_keep_their_order(three_threads):
    barrier = threading.Barrier(3, timeout=TIMEOUT)

    def add(a, b):
        barrier.wait()
        return a + b, threading.get_ident()

    sums, thread_ids = zip(*threads.map_parallel(add, range(6), range(10, 16)), strict=True)
    assert sums == (10, 12, 14, 16, 18, 20)
    assert len(set(thread_ids)) == 3 and threading.get_ident() in thread_ids


@pytest.mark.parametrize("count", [0, 1, 2, 5, 7, 100])
def test_chunks_cover_the_range_once(three_threads, count):
    visited = []
    threads.run_by_size(lambda start, stop: visited.extend(range(start, stop)), count, 2**20)
    assert sorted(visited) == list(range(count))


def test_a_nested_call_runs_on_its_calling_thread(three_threads):
    def is_nested_call_inline(_):
        thread_ids = threads.map_parallel(lambda _: threading.get_ident(), range(50))
        return set(thread_ids) == {threading.get_ident()}

    assert all(threads.map_parallel(is_nested_call_inline, range(6)))


def test_a_worker_exception_propagates_and_the_pool_stays_usable(three_threads):
    barrier, caller = threading.Barrier(2, timeout=TIMEOUT), threading.get_ident()

    def fail_on_worker(_):
        barrier.wait()
        if threading.get_ident() != caller:
            raise KeyError("worker")

    with pytest.raises(KeyError, match="worker"):
        threads.map_parallel(fail_on_worker, range(2))
    assert sorted(threads.map_parallel(lambda _: barrier.wait(), range(2))) == [0, 1]


def test_concurrent_callers_get_their_own_results(three_threads):
    def multiply_range(factor):
        return threads.map_parallel(lambda value: factor * value, range(20))

    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(multiply_range, range(200)))
    assert np.array_equal(results, np.outer(range(200), range(20)))


def test_workers_keep_no_reference_to_the_arguments(three_threads):
    barrier, array = threading.Barrier(3, timeout=TIMEOUT), np.zeros(3)
    threads.map_parallel(lambda _: barrier.wait(), [array] * 3)
    is_collected = threading.Event()
    weakref.finalize(array, is_collected.set)
    del array
    assert is_collected.wait(TIMEOUT)


def test_set_num_threads_limits_only_the_calling_thread():
    def count_limited_threads():
        numba.set_num_threads(1)
        return threads.get_thread_count()

    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(count_limited_threads).result() == 1
    assert threads.get_thread_count() == numba.get_num_threads()


def test_run_kernels_serially_limits_only_its_block_and_thread():
    expected = numba.get_num_threads()
    with threads.run_kernels_serially(), ThreadPoolExecutor(1) as executor:
        assert threads.get_thread_count() == 1
        assert executor.submit(threads.get_thread_count).result() == expected
    assert threads.get_thread_count() == expected


def get_blas_thread_counts():
    return {info["num_threads"] for info in ThreadpoolController().select(user_api="blas").info()}


def test_overlapping_blas_limits_hold_until_the_last_exit_and_then_release_control():
    original = get_blas_thread_counts()
    first, second = threads.limit_blas_threads(), threads.limit_blas_threads()
    with ThreadPoolExecutor(1) as other_thread:
        first.__enter__()
        other_thread.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert other_thread.submit(get_blas_thread_counts).result() == {1}
        other_thread.submit(second.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == original
        with threadpool_limits(3, "blas"):  # ignored if the other thread still owned the limit
            assert get_blas_thread_counts() == {3}
            with threads.limit_blas_threads():
                assert get_blas_thread_counts() == {1}
            assert get_blas_thread_counts() == {3}
