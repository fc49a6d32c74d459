"""A model's tiled results equal its whole-image results, on threads and on a cluster."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
import zarr
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.features import rasterize

import qtexture as qt
from qtexture.io.reading import read_labels
from tests.cli.helpers import run_command, run_python
from tests.io.files import write_geojson

da = pytest.importorskip("dask.array")
pytest.importorskip("psutil")

from experiments import large_images  # noqa: E402
from experiments.datasets.large_mosaic import LargeMosaic  # noqa: E402

MOSAIC = LargeMosaic(1400)
WINDOW = np.s_[0:1061, 0:1303]
IMAGE, TRUTH = MOSAIC.render_image(WINDOW), MOSAIC.render_truth(WINDOW)
MASK = np.indices(TRUTH.shape).sum(axis=0) < 1700


@pytest.fixture(scope="module")
def model():
    return qt.fit(da.from_array(IMAGE, 400), scale=8)


@pytest.fixture(scope="module")
def expected_labels(model):
    return model.predict(IMAGE)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    model.save("model")


@pytest.mark.parametrize("wrap", [da.from_array, zarr.array])
def test_segment_returns_a_lazy_array(wrap):
    labels = qt.segment(wrap(IMAGE, chunks=(300, 500, 3)))
    assert isinstance(labels, da.Array) and labels.shape == TRUTH.shape
    labels = labels.compute()
    assert labels.dtype == np.int32 and labels.min() == 1
    assert qt.score(labels, TRUTH)["co"] > 0.95
    assert (np.diff(np.bincount(labels.ravel())[1:]) < 0.02 * labels.size).all()


@pytest.mark.parametrize("wrap", [da.from_array, zarr.array])
def test_lazy_prediction_with_mask_16_bits_and_channels_first(model, wrap):
    planes = wrap((IMAGE * np.uint16(257)).transpose(2, 0, 1), chunks=(1, 400, 400))
    labels = model.predict(planes, wrap(MASK), channel_axis=0).compute()
    assert_array_equal(labels > 0, MASK)
    assert_array_equal(labels, model.predict(IMAGE, MASK))


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"method": "shi-funt"}, "shi-funt"),
        ({"connected": True}, "connected"),
        ({"mask": MASK[1:]}, "mask must have"),
        ({"channel_axis": 0}, "1061 bands"),
    ],
)
def test_unsupported_lazy_input_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        qt.segment(zarr.array(IMAGE), **options)


@pytest.mark.parametrize(
    "name, storage, output",
    [
        ("tiled.tif", {"tile": (256, 256), "compression": "zlib", "bigtiff": True}, "out.tif"),
        ("striped.tif", {"rowsperstrip": 8, "compression": "lzw"}, "out.zarr"),
        ("one_strip.tif", {}, "out.npy"),
        ("image.zarr", None, "out.png"),
    ],
)
def test_tiled_labels_table_and_preview(expected_labels, monkeypatch, name, storage, output):
    monkeypatch.setattr("qtexture.io.tiff._MAX_IN_MEMORY_BYTES", 0)
    if storage is None:
        zarr.save(name, IMAGE)
    else:
        tifffile.imwrite(name, IMAGE, resolution=(40, 50), **storage)
    assert (
        run_command(f"segment {name} -o {output} --model model --tile-size 1024 --table t.csv") == 0
    )
    labels = read_labels(output)
    assert_array_equal(labels, expected_labels)
    table = pd.read_csv("t.csv").drop(columns=["file", "unfamiliar_fraction"])
    pd.testing.assert_frame_equal(table, qt.summarize(labels, IMAGE))
    assert_array_equal(Image.open("out_preview.png"), qt.overlay(IMAGE, labels))
    if output == "out.tif":
        with tifffile.TiffFile(output) as file:
            page = file.pages[0]
            assert page.is_tiled and page.compression != 1 and page.resolution == (40, 50)


def test_tiled_maps_and_polygons(model):
    np.save("a.npy", IMAGE)
    flags = "--probabilities p.tif --anomaly n.zarr --polygons p.geojson --tile-size 512"
    assert run_command(f"segment a.npy -o l.tif --model model {flags}") == 0
    for actual, expected in [
        (tifffile.imread("p.tif"), model.predict_proba(IMAGE)),
        (zarr.load("n.zarr"), model.score_anomaly(IMAGE)),
    ]:
        assert np.isclose(actual, expected, atol=0.01).mean() > 0.995
    labels = read_labels("l.tif")
    polygons = shapely.from_geojson(Path("p.geojson").read_text()).geoms
    assert len(polygons) == qt.summarize(labels)["pieces"].sum()
    numbers = [f["properties"]["class"] for f in pd.read_json("p.geojson")["features"]]
    assert_array_equal(rasterize(zip(polygons, numbers, strict=True), labels.shape), labels)


def test_geojson_markers_and_mask_work_in_tiles():
    np.save("a.npy", IMAGE)
    centers = [(x, y) for x in range(170, 1300, 384) for y in range(170, 1061, 384)]
    lines = [
        (shapely.LineString([(x - 60, y), (x + 60, y)]), {"class": int(TRUTH[y, x])})
        for x, y in centers
    ]
    write_geojson(Path("markers.geojson"), lines)
    write_geojson(Path("mask.geojson"), [(shapely.box(0, 0, 1100, 1061), {})])
    flags = "--markers markers.geojson --mask mask.geojson --tile-size 512"
    assert run_command(f"segment a.npy -o l.tif {flags}") == 0
    labels = read_labels("l.tif")
    assert not labels[:, 1100:].any() and np.mean((labels == TRUTH)[:, :1100]) > 0.95


def test_size_selects_tiles(monkeypatch):
    monkeypatch.setattr("qtexture.cli.inputs.MAX_UNTILED_PIXELS", 1_000_000)
    tifffile.imwrite("big.tif", IMAGE)
    Image.fromarray(MASK).save("mask.png")
    assert run_command("segment big.tif -o whole.tif --whole") == 0
    assert run_command("segment big.tif -o tiled.tif --mask mask.png") == 0
    assert [path.name for path in Path().glob("*preview*")] == ["tiled_preview.png"]
    labels = read_labels("tiled.tif")
    assert_array_equal(labels > 0, MASK)
    assert qt.score(labels, TRUTH, MASK)["co"] > 0.95
    assert run_command("fit big.tif -o big.model") == 0
    assert qt.score(qt.load("big.model").predict(IMAGE), TRUTH)["co"] > 0.95


def test_damaged_tile_leaves_no_output(capsys, monkeypatch):
    monkeypatch.setattr("qtexture.io.tiff._MAX_IN_MEMORY_BYTES", 0)
    tifffile.imwrite("big.tif", IMAGE, tile=(256, 256), compression="zlib")
    with open("big.tif", "r+b") as file:
        file.seek(-5000, os.SEEK_END)
        file.write(bytes(2000))
    assert (
        run_command("segment big.tif -o l.tif --polygons p.json --model model --tile-size 512") == 1
    )
    assert "big.tif is truncated or damaged" in capsys.readouterr().err
    assert sorted(os.listdir()) == ["big.tif", "model"]


def test_batch_on_a_cluster_until_the_scheduler_is_lost(model, monkeypatch, capsys):
    os.mkdir("in")
    Image.fromarray(IMAGE[:300, :400]).save("in/small.png")
    Path("in/broken.png").write_text("no image")
    MOSAIC.save("large.tif")
    with large_images.start_local_cluster() as client:
        monkeypatch.chdir("in")  # the workers keep their working directory
        flags = f"--model ../model --scheduler {client.scheduler.address}"
        assert run_command(f"segment . -o ../out --table ../t.csv {flags}") == 1
        assert "broken.png is not an image" in capsys.readouterr().err
        labels = read_labels("../out/small_labels.png")
        assert_array_equal(labels, model.predict(IMAGE[:300, :400]))
        assert pd.read_csv("../t.csv")["area"].sum() == labels.size

        monkeypatch.setattr("qtexture.tiling.cluster.__version__", "99")
        assert run_command(f"segment . -o ../out {flags}") == 1
        assert "needs qtexture 99" in capsys.readouterr().err

        code = "import sys; from qtexture.cli import main; sys.exit(main())"
        monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "3s")
        client.cluster.scale(0)  # so that the job waits
        large_images.wait_until(lambda: not client.nthreads())
        with ThreadPoolExecutor(1) as executor:
            job = executor.submit(
                run_python, code, f"segment ../large.tif -o l.tif --tile-size 512 {flags}"
            )
            large_images.wait_until(lambda: job.done() or client.cluster.scheduler.tasks)
            client.cluster.close()
    lines = job.result().stderr.splitlines()
    assert job.result().returncode == 1 and "lost the scheduler" in lines[-1]
    assert [line for line in lines if not line.startswith("qtexture: ")] == []


def test_killed_worker_does_not_change_the_labels(tmp_path):
    MOSAIC.save(tmp_path / "image.tif")
    assert large_images.check_worker_failure(tmp_path / "image.tif", tmp_path)


def test_killed_run_leaves_no_result(tmp_path):
    MOSAIC.save(tmp_path / "image.tif")
    assert large_images.check_killed_run(tmp_path / "image.tif", tmp_path)
