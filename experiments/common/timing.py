"""Wall-clock measurements, and the description of the machine that they depend on."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from experiments.common.paths import ROOT


def describe_hardware() -> str:
    """Return the processor, the threads in use and the versions that timings depend on."""
    import numba

    processor = platform.processor() or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
            break
    return (
        f"{processor}, {numba.get_num_threads()} of {os.cpu_count()} threads, {platform.system()}, "
        f"Python {platform.python_version()}, NumPy {np.__version__}, Numba {numba.__version__}"
    )


def time_call(function: Callable[[], object]) -> float:
    """Return the seconds that one call takes."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_interleaved(
    functions: Mapping[str, Callable[[], object]], repeat_count: int = 7
) -> dict[str, float]:
    """Return each function's median seconds, after one untimed call.

    The calls are interleaved, so that a change in the machine's load affects all functions.
    """
    rounds = [list(map(time_call, functions.values())) for _ in range(1 + repeat_count)]
    return dict(zip(functions, np.median(rounds[1:], axis=0).tolist(), strict=True))


def run_python(*arguments: object, checkout: Path = ROOT, **environment: str) -> str:
    """Run Python in a new process that imports qtexture from `checkout`; return its output."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout)} | environment
    process = subprocess.run(command, env=environment, cwd=checkout, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{command} exited with code {process.returncode}:\n{process.stderr}")
    return process.stdout
