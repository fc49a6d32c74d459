"""Images larger than memory: time, memory, accuracy, seams, and recovery from failures.

By default it runs small, and writes large_images_small.*. With --full it labels a 32,768² mosaic,
which takes some minutes and 1 GB of disk, kills a worker and a run, and writes large_images.*.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
import psutil

import qtexture as qt
from experiments.common.options import create_parser
from experiments.common.paths import ROOT
from experiments.common.reports import save_csv, save_markdown
from experiments.common.timing import describe_hardware
from experiments.datasets.large_mosaic import CLASS_COUNT, PATCH_SIZE, LargeMosaic
from qtexture.cli.parser import MAX_UNTILED_PIXELS
from qtexture.io.reading import open_raster, read_labels
from qtexture.tiling.tiles import DEFAULT_TILE_SIZE

FULL_SIDE, SMALL_SIDE = 32768, 3072
SEAM_DISTANCE = 32  # pixels from a tile's edge
TIMEOUT_SECONDS = 300


def main(argv: list[str] | None = None) -> None:
    parser = create_parser(__doc__, "performance")
    parser.add_argument("--full", action="store_true", help="run at full size, with failures")
    parser.add_argument("--side", type=int, help="the side of the larger mosaic, in pixels")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scratch", type=Path, help="the directory for temporary images")
    args = parser.parse_args(argv)
    side = args.side or (FULL_SIDE if args.full else SMALL_SIDE)
    if side < SMALL_SIDE:
        parser.error(f"--side must be at least {SMALL_SIDE}")

    with TemporaryDirectory(dir=args.scratch) as name:
        directory = Path(name).resolve()
        sample = directory / "sample.tif"
        LargeMosaic(4000 if args.full else 1200, args.seed).save(sample)
        # This runs first, so that the timed runs compile nothing.
        tables = {"seams": measure_seams(sample, directory)}
        sides = round(side / 10**0.5), side
        tables["scaling"] = pd.DataFrame([measure_run(s, args.seed, directory) for s in sides])
        if args.full:
            checks = {
                "Killing one of two workers mid-run gives the same labels": check_worker_failure,
                "Killing the run leaves only a hidden .partial file": check_killed_run,
            }
            rows = [(claim, check(sample, directory)) for claim, check in checks.items()]
            tables["failures"] = pd.DataFrame(rows, columns=["claim", "holds"])
    tables = {name: table.assign(seed=args.seed) for name, table in tables.items()}
    write_report(tables, args.out, "large_images" if args.full else "large_images_small")


def measure_run(side: int, seed: int, directory: Path) -> dict[str, float]:
    """Time the whole command, from start-up and fitting to the preview, and score its labels."""
    image, labels = directory / "image.tif", directory / "labels.tif"
    mosaic = LargeMosaic(side, seed)
    mosaic.save(image)
    start, peak_bytes = time.perf_counter(), 0
    options = () if side**2 > MAX_UNTILED_PIXELS else ("--tile-size", DEFAULT_TILE_SIZE)
    with start_segment(image, labels, *options) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.01)
    seconds, megapixels = time.perf_counter() - start, side**2 / 1e6
    return {
        "side": side,
        "megapixels": megapixels,
        "seconds": seconds,
        "megapixels_a_second": megapixels / seconds,
        "peak_mb": peak_bytes / 1e6,
    } | mosaic.score_labels(labels)


def measure_seams(image: Path, directory: Path) -> pd.DataFrame:
    """Compare tiled labels with the same model's labels for the whole image."""
    pixels = open_raster(image).read()
    model = qt.fit([pixels], scale=8)
    model.save(directory / "model")
    expected, rows = model.predict(pixels), []
    for tile_size in 512, 1024:
        options = "--model", directory / "model", "--tile-size", tile_size
        run_segment(image, directory / "tiled.tif", *options)
        differs = read_labels(directory / "tiled.tif") != expected
        is_near_seam = (np.arange(len(expected)) + SEAM_DISTANCE) % tile_size < 2 * SEAM_DISTANCE
        is_near = is_near_seam[:, None] | is_near_seam  # the image is square
        rows.append(
            (tile_size, 1 - differs.mean(), differs[is_near].mean(), differs[~is_near].mean())
        )
    return pd.DataFrame(rows, columns=["tile", "equal", "differ_near_edges", "differ_elsewhere"])


def check_worker_failure(image: Path, directory: Path) -> bool:
    """Return whether killing a busy worker leaves the labels equal to a local run's."""
    local, remote = directory / "local.tif", directory / "cluster.tif"
    run_segment(image, local, "--tile-size", 512)
    with start_local_cluster() as client:
        options = "--tile-size", 512, "--scheduler", client.scheduler.address
        pids = {each.worker_address: each.pid for each in client.cluster.workers.values()}

        def find_busy_worker() -> str | None:
            tasks = client.processing().items()
            return next((address for address, keys in tasks if "run_task" in str(keys)), None)

        with start_segment(image, remote, *options) as process:
            psutil.Process(pids[wait_until(find_busy_worker, process)]).kill()
    return np.array_equal(read_labels(local), read_labels(remote))


def check_killed_run(image: Path, directory: Path) -> bool:
    """Return whether a run that is killed while it writes leaves only hidden partial files."""
    results = directory / "killed"
    options = "--tile-size", 512, "--polygons", results / "regions.geojson"
    with start_segment(image, results / "labels.tif", *options, check=False) as process:
        wait_until(lambda: any(results.glob("*")), process)
        process.kill()
    return all(path.match(".*.partial") for path in results.iterdir())


@contextmanager
def start_segment(image: Path, labels: Path, *options: object, check: bool = True) -> Iterator[Any]:
    """Start `qtexture segment` in a subprocess, and wait for it when the context exits."""
    arguments = [sys.executable, "-m", "qtexture", "segment", image, "-o", labels, *options]
    with TemporaryFile("w+") as log:
        with psutil.Popen(list(map(str, arguments)), stderr=log, cwd=ROOT) as process:
            try:
                yield process
            except BaseException:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
                raise
        if check and process.returncode:
            log.seek(0)
            raise RuntimeError(f"qtexture segment failed: {log.read()}")


def run_segment(image: Path, labels: Path, *options: object) -> None:
    """Run `qtexture segment` in a subprocess."""
    with start_segment(image, labels, *options):
        pass


@contextmanager
def start_local_cluster() -> Iterator[Any]:
    """Yield a client of two worker processes on the loopback interface."""
    from distributed import Client, LocalCluster

    options: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def wait_until(condition: Callable[[], Any], process: Any = None) -> Any:
    """Return the first true result of `condition()`. Raise if `process` exits before that."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        if process is not None and process.poll() is not None:
            raise RuntimeError("the process exited before the condition held")
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition did not hold within {TIMEOUT_SECONDS} s")
        time.sleep(0.005)
    return result


def write_report(tables: dict[str, pd.DataFrame], output_directory: Path, name: str) -> None:
    """Write a CSV file for each of `tables`, and a page of them all."""
    for part, table in tables.items():
        save_csv(table, output_directory / f"{name}_{part}.csv")
    scaling = tables["scaling"]
    ratios = scaling.iloc[1] / scaling.iloc[0]
    scaling_columns = {
        "side": ("side", "{:,}"),
        "megapixels": ("megapixels", "{:,.1f}"),
        "seconds": ("seconds", "{:.1f}"),
        "megapixels_a_second": ("megapixels a second", "{:.1f}"),
        "peak_mb": ("peak resident MB", "{:.0f}"),
        "classes": ("classes found", "{}"),
        "co": ("CO", "{:.4f}"),
        "rare_share": ("rare class's share", "{:.1%}"),
        "rare_recall": ("its recall", "{:.1%}"),
    }
    seam_columns = {
        "differ_near_edges": f"differ within {SEAM_DISTANCE} px of a tile's edge",
        "differ_elsewhere": "differ elsewhere",
    }
    seams = tables["seams"].drop(columns="seed").set_index("tile").map("{:.4%}".format)
    is_full = "failures" in tables
    command = "python -m experiments.large_images" + (" --full" if is_full else "")
    parts: list[str | pd.DataFrame] = [
        f"`{command}` on {describe_hardware()}.",
        f"`qtexture segment` on a JPEG-tiled BigTIFF of {CLASS_COUNT} generated textures in "
        f"patches {PATCH_SIZE} pixels wide, with the number of classes unknown. Times are for the "
        "whole process, with start-up, sampling, fitting and writing.",
        pd.DataFrame(
            {title: scaling[key].map(spec.format) for key, (title, spec) in scaling_columns.items()}
        ),
        f"{ratios['megapixels']:.1f} times the pixels takes {ratios['seconds']:.1f} times as long, "
        f"at {ratios['peak_mb']:.2f} times the peak memory.",
        "## Seams\n\nTiled labels against the same model's labels for the whole image.",
        seams.rename(columns=seam_columns).reset_index(),
    ]
    if is_full:
        failures = tables["failures"].drop(columns="seed")
        parts += ["## Failures", failures.replace({True: "yes", False: "no"})]
    title = "Images larger than memory" if is_full else "Images larger than memory: a small trial"
    save_markdown(output_directory / f"{name}.md", title, *parts)


if __name__ == "__main__":
    main()
