"""Measurements of whole processes: compiling, start-up, memory, batches and earlier checkouts."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from PIL import Image

from experiments.common.paths import ROOT
from experiments.common.timing import run_python, time_call, time_interleaved
from experiments.datasets.markers import simulate_markers
from experiments.datasets.mosaics import generate_random_mosaic
from experiments.speed.cases import CLASS_COUNT, MOSAIC_SEED, load_square_photograph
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


def measure_processes(
    directory: Path, baseline: Path | None, with_reproduction: bool
) -> Iterator[Row]:
    """Yield the rows of the groups `PROCESS_GROUP` and `CHECKOUT_GROUP`."""
    mosaic = generate_random_mosaic(CLASS_COUNT, MOSAIC_SEED, 512)
    markers = simulate_markers(mosaic.truth, np.random.default_rng(0))
    photograph = load_square_photograph(192)
    np.savez(directory / "inputs.npz", mosaic=mosaic.image, markers=markers, photograph=photograph)
    _save_image(load_square_photograph(512), directory / "photograph.jpg")

    ours = _measure_checkout(ROOT, directory, with_reproduction)
    theirs = _measure_checkout(baseline, directory, with_reproduction) if baseline else {}
    for task, (seconds, labels) in ours.items():
        row: Row = {"group": CHECKOUT_GROUP, "size": task, "ms": 1000 * seconds}
        if theirs:
            baseline_seconds, baseline_labels = theirs[task]
            row |= {"peer_ms": 1000 * baseline_seconds, "ratio": baseline_seconds / seconds}
            if labels is not None and baseline_labels is not None:
                row["agreement"] = compute_co(labels, baseline_labels)
        yield row
    yield from _measure_commands(directory)


def _measure_checkout(
    checkout: Path, directory: Path, with_reproduction: bool
) -> dict[str, tuple[float, Array | None]]:
    """Return each task's seconds and labels, starting from an empty kernel cache."""
    results: dict[str, tuple[float, Array | None]] = {}
    run = partial(run_python, checkout=checkout, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=directory))
    command = "-m", "qtexture", "segment", directory / "photograph.jpg", "-o", directory / "out.png"
    results["first `qtexture segment`, with compiling"] = time_call(partial(run, *command)), None
    seconds = time_interleaved({"": partial(run, *command)}, repeat_count=3)[""]
    results["later `qtexture segment`, 512²"] = seconds, None
    run(
        "-P", Path(__file__).with_name("worker.py"), directory / "inputs.npz", directory / "out.npz"
    )
    with np.load(directory / "out.npz") as output:
        for index, task in enumerate(output["names"]):
            results[str(task)] = output["seconds"][index], output[f"arr_{index}"]
    if with_reproduction:
        cache, figures = (tempfile.mkdtemp(dir=directory) for _ in range(2))
        reproduce = partial(run, "reproduce.py", "--out", figures, NUMBA_CACHE_DIR=cache)
        results["`python reproduce.py`, with compiling"] = time_call(reproduce), None
    return results


def _measure_commands(directory: Path) -> Iterator[Row]:
    (batch := directory / "batch").mkdir()
    photograph, side = load_square_photograph(512), BATCH_IMAGE_SIDE
    corners = np.random.default_rng(0).integers(512 - side, size=(BATCH_IMAGE_COUNT, 2))
    for index, (top, left) in enumerate(corners):
        _save_image(photograph[top : top + side, left : left + side], batch / f"{index}.png")

    def segment_batch(thread_count: int) -> None:
        output_directory = tempfile.mkdtemp(dir=directory) + os.sep
        with limit_threads(thread_count):
            command = "-m", "qtexture", "segment", batch, "-o", output_directory
            run_python(*command, NUMBA_NUM_THREADS=str(thread_count))

    counts = {"ms": numba.get_num_threads(), "one_thread_ms": 1}
    seconds = time_interleaved({key: partial(segment_batch, n) for key, n in counts.items()}, 1)
    task = f"`qtexture segment` on {BATCH_IMAGE_COUNT} images of {side}²"
    yield {"group": PROCESS_GROUP, "size": task, **{key: 1000 * s for key, s in seconds.items()}}
    if os.name == "posix":
        _save_image(np.tile(photograph, (6, 8, 1))[:3000, :4000], path := directory / "large.jpg")
        command = "-m", "qtexture", "segment", path, "-o", directory / "out.png"
        peak_bytes = float(run_python("-c", PEAK_MEMORY_SCRIPT, *command).split()[-1])
        task = "`qtexture segment` on 12 megapixels"
        yield {"group": PROCESS_GROUP, "size": task, "peak_mb": peak_bytes / 1e6}


def _save_image(image: Array, path: Path) -> None:
    Image.fromarray(np.rint(255 * image).astype(np.uint8)).save(path, quality=95)
