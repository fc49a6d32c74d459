"""Measurements of whole processes: compiling, start-up, memory, batches and earlier checkouts."""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from PIL import Image

from experiments.common.paths import ROOT
from experiments.common.timing import run_python, time_call, time_interleaved
from experiments.speed.cases import generate_marker_samples, load_square_photograph
from experiments.speed.measuring import limit_threads
from experiments.speed.report import CHECKOUT_GROUP, PROCESS_GROUP
from qtexture._core.arrays import Array
from qtexture.metrics import compute_co

BATCH_IMAGE_COUNT, BATCH_IMAGE_SIDE = 100, 256
# A child inherits its parent's peak memory, so the command starts from this small process.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit)
"""

type Row = dict[str, Any]


class Measurement(NamedTuple):
    """A task's time in one checkout, and its labels if they are to be compared."""

    seconds: float
    labels: Array | None = None


def measure_processes(
    directory: Path, baseline: Path | None, with_reproduction: bool
) -> Iterator[Row]:
    """Yield the rows of the groups `PROCESS_GROUP` and `CHECKOUT_GROUP`."""
    sample = generate_marker_samples(512)["wide"]
    np.savez(
        directory / "inputs.npz",
        mosaic=sample.image,
        markers=sample.markers,
        photograph=load_square_photograph(192),
    )
    _save_image(load_square_photograph(512), directory / "photograph.jpg")

    checkouts = {"current": ROOT, "baseline": baseline} if baseline else {"current": ROOT}
    results = _measure_checkouts(checkouts, directory, with_reproduction)
    for task, (seconds, labels) in results["current"].items():
        row: Row = {"group": CHECKOUT_GROUP, "size": task, "ms": 1000 * seconds}
        if baseline:
            baseline_seconds, baseline_labels = results["baseline"][task]
            row |= {"peer_ms": 1000 * baseline_seconds, "ratio": baseline_seconds / seconds}
            if labels is not None and baseline_labels is not None:
                row["agreement"] = compute_co(labels, baseline_labels)
        yield row
    yield from _measure_commands(directory)


def _measure_checkouts(
    checkouts: dict[str, Path], directory: Path, with_reproduction: bool
) -> dict[str, dict[str, Measurement]]:
    """Return the measurements by checkout and task. Each checkout's kernel cache starts empty."""
    runners = {
        name: partial(run_python, checkout=path, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=directory))
        for name, path in checkouts.items()
    }
    arguments = "-m", "qtexture", "segment", directory / "photograph.jpg", "-o"
    commands = {
        name: partial(run, *arguments, directory / f"{name}.png") for name, run in runners.items()
    }
    first_seconds = {name: time_call(command) for name, command in commands.items()}
    warm_seconds = time_interleaved(commands, repeat_count=5)
    results = {}
    for name, run in runners.items():
        results[name] = {
            "first `qtexture segment`, with compiling": Measurement(first_seconds[name]),
            "warm `qtexture segment`, 512²": Measurement(warm_seconds[name]),
            **_run_worker(run, directory),
        }
        if with_reproduction:
            cache, figures = (tempfile.mkdtemp(dir=directory) for _ in range(2))
            reproduce = partial(run, "reproduce.py", "--out", figures, NUMBA_CACHE_DIR=cache)
            task = "`python reproduce.py`, with compiling"
            results[name][task] = Measurement(time_call(reproduce))
    return results


def _run_worker(run: Callable[..., str], directory: Path) -> dict[str, Measurement]:
    output_path = directory / "output.npz"
    run("-P", Path(__file__).with_name("worker.py"), directory / "inputs.npz", output_path)
    with np.load(output_path) as output:
        return {
            str(task): Measurement(output["seconds"][index], output[f"arr_{index}"])
            for index, task in enumerate(output["names"])
        }


def _measure_commands(directory: Path) -> Iterator[Row]:
    batch = directory / "batch"
    batch.mkdir()
    photograph, side = load_square_photograph(512), BATCH_IMAGE_SIDE
    corners = np.random.default_rng(0).integers(512 - side, size=(BATCH_IMAGE_COUNT, 2))
    for index, (top, left) in enumerate(corners):
        _save_image(photograph[top : top + side, left : left + side], batch / f"{index}.png")

    def segment_batch(thread_count: int) -> None:
        output_directory = tempfile.mkdtemp(dir=directory) + os.sep
        with limit_threads(thread_count):
            command = "-m", "qtexture", "segment", batch, "-o", output_directory
            run_python(*command, NUMBA_NUM_THREADS=str(thread_count))

    all_threads, one_thread = (partial(segment_batch, n) for n in (numba.get_num_threads(), 1))
    seconds = time_interleaved({"all": all_threads, "one": one_thread}, repeat_count=2)
    yield {
        "group": PROCESS_GROUP,
        "size": f"`qtexture segment` on {BATCH_IMAGE_COUNT} images of {side}²",
        "ms": 1000 * seconds["all"],
        "one_thread_ms": 1000 * seconds["one"],
    }
    if os.name == "posix":
        path = directory / "large.jpg"
        _save_image(np.tile(photograph, (6, 8, 1))[:3000, :4000], path)
        command = "-m", "qtexture", "segment", path, "-o", directory / "large.png"
        peak_bytes = float(run_python("-c", PEAK_MEMORY_SCRIPT, *command).split()[-1])
        task = "`qtexture segment` on 12 megapixels"
        yield {"group": PROCESS_GROUP, "size": task, "peak_mb": peak_bytes / 1e6}


def _save_image(image: Array, path: Path) -> None:
    Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(path, quality=95)
