"""Run the jobs of `qtexture segment`: small images in parallel, and large ones in turn."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from .._core.threads import run_kernels_serially
from ..tiling.cluster import Cluster, SchedulerLostError
from ..tiling.tiles import map_in_order
from .inputs import is_large
from .job import Job, JobResult
from .labeling import process_job
from .messages import format_error

# A larger image gets all the cores to itself, so that memory does not grow with their number.
_MAX_WORKER_SAMPLES = 12_000_000  # pixels times bands, counting at least 3
_worker_state = threading.local()


def run_jobs(jobs: list[Job], cluster: Cluster | None) -> Iterator[tuple[int, JobResult]]:
    """Yield the index and the result of each job. A failure does not stop the others."""

    def run_in_main_process(index: int) -> JobResult:
        return _catch_errors(jobs[index], partial(_process, jobs[index], cluster))

    indices = range(len(jobs))
    worker_count = min(jobs[0].args.threads or os.process_cpu_count() or 1, len(jobs) - 1)
    if cluster is None and worker_count < 2:
        yield from ((index, run_in_main_process(index)) for index in indices)
        return
    deferred = []
    with ExitStack() as stack:
        # A task is only an index, so that a model is not pickled for each image.
        if cluster is not None:
            submit = cluster.bind(partial(_process_on_worker, jobs))
            waiters = {index: submit(index) for index in indices}
        else:
            # This compiles or loads the kernels once, and the forked workers inherit them.
            yield 0, run_in_main_process(0)
            executor = _create_executor(worker_count, jobs)
            stack.callback(executor.shutdown, cancel_futures=True)
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of fork
                waiters = {i: executor.submit(_process_local_job, i).result for i in indices[1:]}
        for index in list(waiters):
            # Dropping a finished task keeps a cluster from repeating it when its worker dies.
            result = _catch_errors(jobs[index], waiters.pop(index))
            if result.is_deferred:
                deferred.append(index)
            else:
                yield index, result
    yield from ((index, run_in_main_process(index)) for index in deferred)


def _catch_errors(job: Job, get_result: Callable[[], JobResult]) -> JobResult:
    try:
        return get_result()
    except Exception as error:
        if job.args.debug or isinstance(error, SchedulerLostError):
            raise
        return JobResult(error=format_error(error, job.input.image))


def _process(job: Job, cluster: Cluster | None) -> JobResult:
    raster = job.input.open()
    if cluster is not None and is_large(raster, job.args):
        return process_job(job, raster, cluster.map_in_order)
    return process_job(job, raster, partial(map_in_order, thread_count=job.args.threads))


def _process_local_job(index: int) -> JobResult:
    return _process_on_worker(_worker_state.jobs, index)


def _process_on_worker(jobs: list[Job], index: int) -> JobResult:
    """Run a job on one core, or defer it to the main process if it is too large for a worker."""
    job = jobs[index]
    raster = job.input.open()
    sample_count = raster.shape[0] * raster.shape[1] * max(3, len(raster.bands))
    exceeds_limit = sample_count > _MAX_WORKER_SAMPLES and not job.args.scheduler
    if exceeds_limit or is_large(raster, job.args):
        return JobResult(is_deferred=True)
    with run_kernels_serially():
        return process_job(job, raster)


def _create_executor(worker_count: int, jobs: list[Job]) -> Executor:
    """Return forked processes, which share no GIL; or threads, where forking is unsafe."""
    if sys.platform != "linux":
        return ThreadPoolExecutor(worker_count, initializer=_set_jobs, initargs=(jobs,))
    context = multiprocessing.get_context("fork")
    return ProcessPoolExecutor(worker_count, context, _initialize_process, (jobs,))


def _set_jobs(jobs: list[Job]) -> None:
    _worker_state.jobs = jobs


def _initialize_process(jobs: list[Job]) -> None:
    """Leave Ctrl-C to the main process, and exit if that is killed."""
    _set_jobs(jobs)
    gc.freeze()  # a collection would copy each inherited page of objects
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
