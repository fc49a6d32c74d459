"""Per-image work in several processes."""

from collections.abc import Callable, Sequence
from typing import Any

from joblib import Parallel, delayed
from tqdm import tqdm

WORKER_COUNT = 2


def map_in_processes[T](
    function: Callable[..., T], jobs: Sequence[tuple[Any, ...]], is_parallel: bool
) -> list[T]:
    """Return `function(*job)` for each job, from `WORKER_COUNT` processes if `is_parallel`."""
    run = Parallel(WORKER_COUNT if is_parallel else 1, return_as="generator")
    return list(tqdm(run(delayed(function)(*job) for job in jobs), total=len(jobs), disable=None))
