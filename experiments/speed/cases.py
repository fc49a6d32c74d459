"""The functions that the speed benchmark times in its own process, with their peers."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from skimage import color, io, measure, metrics
from sklearn.metrics import adjusted_rand_score

import qtexture as qt
from experiments.datasets.loading import Sample
from experiments.datasets.markers import simulate_markers
from experiments.datasets.micrographs import generate_grain_boundaries
from experiments.datasets.mosaics import generate_random_mosaic
from experiments.datasets.photographs import load_photograph
from experiments.reference import algebra, scikit, shi_funt
from experiments.reference.pixel_classifiers import create_boosted_trees
from experiments.speed.measuring import BenchmarkCase, Function
from qtexture._core.arrays import Array
from qtexture.stages.resizing import resize
from qtexture.stages.windows import extract_quaternion_windows, get_grid_corners

CLASS_COUNT, MOSAIC_SEED = 6, 900


def generate_cases(directory: Path, is_full: bool) -> Iterator[BenchmarkCase]:
    """Yield every case; without `is_full`, only the small ones. Files go to `directory`."""
    yield from _generate_method_cases(is_full)
    yield from _generate_algebra_cases(is_full)
    if find_spec("quaternion"):
        yield from _generate_quaternion_cases(is_full)
    for side in (512, 1024) if is_full else ():
        yield from _generate_result_cases(directory, side)


def load_square_photograph(side: int) -> Array:
    """Return one photograph as (side, side, 3) float32."""
    return resize(load_photograph("astronaut", 512**2), (side, side))


def generate_marker_samples(side: int) -> dict[str, Sample]:
    """Return a colour mosaic of wide classes, and a grey micrograph with a thin class."""
    mosaic = generate_random_mosaic(CLASS_COUNT, MOSAIC_SEED, side)
    markers = simulate_markers(mosaic.truth, np.random.default_rng(0))
    return {
        "wide": Sample("mosaic", mosaic.image, [mosaic.truth], markers),
        "thin": generate_grain_boundaries(side, MOSAIC_SEED),
    }


def _generate_method_cases(is_full: bool) -> Iterator[BenchmarkCase]:
    for side in (128, 256, 512) if is_full else (256,):
        mosaic = generate_random_mosaic(CLASS_COUNT, MOSAIC_SEED, side)
        for kind, image in ("mosaic", mosaic.image), ("photograph", load_square_photograph(side)):
            peer = partial(scikit.segment_by_texture, image, CLASS_COUNT)
            ours = partial(qt.segment, image)
            yield BenchmarkCase(
                "default method", f"{side}² {kind}", ours, {"scikit-image k-means": peer}
            )
        for kind, sample in generate_marker_samples(side).items():
            ours = partial(qt.segment, sample.image, markers=sample.markers)
            peer = partial(_segment_by_boosted_trees, sample.image, sample.markers)
            yield BenchmarkCase(
                f"markers, {kind} classes", f"{side}²", ours, {"boosted trees": peer}
            )
    if is_full:
        for method in ("schettini-pessina", "hoang", "panjwani-healey"):
            yield BenchmarkCase(
                method, "512²", partial(qt.segment, mosaic.image, method, CLASS_COUNT), {}
            )
    for side in (192, 512) if is_full else (192,):
        image = load_square_photograph(side)
        ours = partial(qt.segment, image, "shi-funt", resize=False)
        peers: dict[str, Function] = {
            "SciPy, OpenCV, scikit-learn": partial(shi_funt.segment, image)
        }
        yield BenchmarkCase("shi-funt", f"{side}²", ours, peers)


def _generate_algebra_cases(is_full: bool) -> Iterator[BenchmarkCase]:
    rng = np.random.default_rng(0)
    for side in (192, 512, 2048) if is_full else (192,):
        for window in (7, 13, 31):
            image = load_square_photograph(side)
            basis = rng.standard_normal((window, window, 4), np.float32)
            peers: dict[str, Function] = {
                "OpenCV filter2D": partial(shi_funt.project, image, basis),
                "SciPy FFT": partial(algebra.project_by_fft, image, basis),
            }
            ours = partial(qt.project, image, basis[None])
            yield BenchmarkCase("project", f"{side}², window {window}", ours, peers)

    image = load_square_photograph(192)
    corners = get_grid_corners(image.shape, 13, 7)
    windows = extract_quaternion_windows(image, corners, 13).astype(float)
    peers = {"SciPy eigh": partial(algebra.compute_batch_variances, windows, 4)}
    yield BenchmarkCase("QPCA", "676×169, rank 4", lambda: qt.QPCA(4).fit(windows), peers)
    peers = {"NumPy": partial(algebra.compute_incremental_variances, windows, 4)}
    fit = partial(_fit_one_by_one, windows)
    yield BenchmarkCase("IncrementalQPCA", "676 windows one by one, rank 4", fit, peers)


def _generate_quaternion_cases(is_full: bool) -> Iterator[BenchmarkCase]:
    import quaternion

    rng = np.random.default_rng(0)
    for count in (1000, 1_000_000):
        factors = rng.normal(size=(2, count, 4))
        peer = partial(np.multiply, *map(quaternion.as_quat_array, factors))
        ours = partial(qt.hamilton, *factors)
        yield BenchmarkCase("hamilton", f"{count:,} products", ours, {"numpy-quaternion": peer})
    if not (find_spec("quat") and find_spec("quatica")):
        return
    import quat
    from quatica.decomp.qsvd import classical_qsvd

    for row_count, column_count in ((25, 100), (169, 676)) if is_full else ((25, 100),):
        matrix = rng.normal(size=(row_count, column_count, 4))
        size, packed = f"{row_count}×{column_count}", quaternion.as_quat_array(matrix)
        peers: dict[str, Function] = {"QuatIca": partial(classical_qsvd, packed, 4)}
        yield BenchmarkCase("qsvd", f"{size}, rank 4", partial(qt.qsvd, matrix, 4), peers)
        peers = {
            "QuatIca": partial(classical_qsvd, packed, row_count),
            "quat-numpy": partial(quat.svd, quat.QuatMatrix(matrix)),
        }
        yield BenchmarkCase("qsvd", f"{size}, full", partial(qt.qsvd, matrix), peers)


def _generate_result_cases(directory: Path, side: int) -> Iterator[BenchmarkCase]:
    image = np.rint(255 * load_square_photograph(side)).astype(np.uint8)
    mosaics = (generate_random_mosaic(CLASS_COUNT, seed, 512) for seed in (0, 1))
    factor = side // 512
    labels, truth = (mosaic.truth.repeat(factor, 0).repeat(factor, 1) for mosaic in mosaics)
    path = directory / f"{side}.png"
    io.imsave(path, image)
    functions: dict[str, tuple[Function, Function]] = {
        "score": (partial(qt.score, labels, truth), partial(_compute_ari_and_vi, labels, truth)),
        "read_image": (partial(qt.read_image, path), lambda: io.imread(path) / np.float32(255)),
        "write_labels": (
            partial(qt.write_labels, directory / "labels.png", labels),
            partial(
                io.imsave, directory / "peer.png", labels.astype(np.uint8), check_contrast=False
            ),
        ),
        "overlay": (partial(qt.overlay, image, labels), partial(color.label2rgb, labels, image)),
        "summarize": (
            partial(qt.summarize, labels, image),
            partial(_tabulate_regions, labels, image),
        ),
    }
    for name, (ours, peer) in functions.items():
        peer_name = "scikit-learn ARI, scikit-image VI" if name == "score" else "scikit-image"
        yield BenchmarkCase(name, f"{side}²", ours, {peer_name: peer})


def _segment_by_boosted_trees(image: Array, markers: Array) -> Array:
    """Fit and predict at the peer's fastest setting, which has no blur."""
    return create_boosted_trees().fit([image], [markers]).predict(image)


def _fit_one_by_one(windows: Array) -> None:
    model = qt.IncrementalQPCA(4)
    for window in windows:
        model.partial_fit(window)


def _compute_ari_and_vi(labels: Array, truth: Array) -> None:
    adjusted_rand_score(truth.ravel(), labels.ravel())
    metrics.variation_of_information(truth, labels)


def _tabulate_regions(labels: Array, image: Array) -> pd.DataFrame:
    properties = ("label", "area", "intensity_mean")
    return pd.DataFrame(measure.regionprops_table(measure.label(labels), image, properties))
