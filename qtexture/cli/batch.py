"""Run the jobs of `qtexture segment`: small images in parallel, and large ones in turn."""

import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack
from functools import partial

from .._core.threads import get_thread_count, run_kernels_serially
from ..tiling.cluster import Cluster, SchedulerLostError
from ..tiling.tiles import map_in_order
from .inputs import is_large
from .job import Job, JobResult
from .labeling import process_job
from .messages import format_error

# A larger image gets all the cores to itself, so that memory does not grow with their number.
_MAX_WORKER_SAMPLES = 12_000_000  # pixels times bands, counting at least 3
_forked_jobs: list[Job] = []  # in a worker process


def run_jobs(jobs: list[Job], cluster: Cluster | None) -> Iterator[tuple[int, JobResult]]:
    """Yield the index and the result of each job. A failure does not stop the others."""

    def run_locally(index: int) -> JobResult:
        return _catch_errors(jobs[index], partial(_process_in_main, jobs[index], cluster))

    if not jobs:
        return
    local_indices = list(range(len(jobs)))
    worker_count = min(jobs[0].args.threads or get_thread_count(), len(jobs) - 1)
    with ExitStack() as stack:
        # A task is only an index, so that a model is not pickled for each image.
        waiters = {}
        if cluster is not None:
            submit = cluster.bind(partial(_process_on_worker, jobs))
            waiters, local_indices = {index: submit(index) for index in local_indices}, []
        elif worker_count > 1:
            yield 0, run_locally(0)  # compiles or loads the kernels, which the workers inherit
            submit = _start_pool(stack, jobs, worker_count)
            waiters, local_indices = {index: submit(index) for index in local_indices[1:]}, []
        for index in list(waiters):
            # Dropping a finished task keeps a cluster from repeating it when its worker dies.
            result = _catch_errors(jobs[index], waiters.pop(index))
            if result is None:
                local_indices.append(index)
            else:
                yield index, result
    for index in local_indices:
        yield index, run_locally(index)


def _catch_errors[T](job: Job, get_result: Callable[[], T]) -> T | JobResult:
    try:
        return get_result()
    except Exception as error:
        if job.args.debug or isinstance(error, SchedulerLostError):
            raise
        return JobResult(error=format_error(error, job.input.image))


def _process_in_main(job: Job, cluster: Cluster | None) -> JobResult:
    raster = job.input.open()
    if cluster is not None and is_large(raster, job.args):
        return process_job(job, raster, cluster.map_in_order)
    return process_job(job, raster, partial(map_in_order, thread_count=job.args.threads))


def _process_on_worker(jobs: list[Job], index: int) -> JobResult | None:
    """Run a job on one core. Return None if it is too large for that."""
    job = jobs[index]
    raster = job.input.open()
    sample_count = raster.shape[0] * raster.shape[1] * max(3, len(raster.bands))
    exceeds_limit = sample_count > _MAX_WORKER_SAMPLES and not job.args.scheduler
    if exceeds_limit or is_large(raster, job.args):
        return None
    with run_kernels_serially():
        return process_job(job, raster, map_in_order)


def _start_pool(
    stack: ExitStack, jobs: list[Job], worker_count: int
) -> Callable[[int], Callable[[], JobResult | None]]:
    """Return a function like `Cluster.bind`'s, for a pool that `stack` shuts down.

    The workers are forked processes, which share no GIL; or threads, where forking is unsafe.
    """
    import multiprocessing

    executor: futures.Executor
    task: Callable[[int], JobResult | None]
    if sys.platform == "linux":
        context = multiprocessing.get_context("fork")
        executor = futures.ProcessPoolExecutor(worker_count, context, _initialize_worker, (jobs,))
        task = _process_forked_job
        warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
    else:
        executor, task = futures.ThreadPoolExecutor(worker_count), partial(_process_on_worker, jobs)
    stack.callback(executor.shutdown, cancel_futures=True)
    return lambda index: executor.submit(task, index).result


def _process_forked_job(index: int) -> JobResult | None:
    return _process_on_worker(_forked_jobs, index)


def _initialize_worker(jobs: list[Job]) -> None:
    """Leave Ctrl-C to the main process, and exit if that is killed."""
    import multiprocessing

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    _forked_jobs.extend(jobs)
    gc.freeze()  # a collection would copy each inherited page of objects
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()
