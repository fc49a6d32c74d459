"""The results of `qtexture segment`, `fit` and `compare`."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.features import shapes

import qtexture as qt
from qtexture._core.threads import run_kernels_serially
from qtexture.io.reading import read_labels
from qtexture.methods import METHODS
from tests.cli.helpers import IMAGES, MOSAICS, create_markers, run_command, run_python
from tests.io.files import UTM_TRANSFORM, write_gdal

MARKER_COLORS = np.array([[0, 0, 0, 0], [0, 0, 255, 255], [0, 255, 0, 255], [255, 0, 0, 255]], "u1")


def test_single_image_results_equal_the_python_functions():
    flags = "--overlay out/a.tif --table out/a.csv"
    assert run_command(f"segment scans/a.png -o out/a.png {flags}") == 0
    labels = qt.segment(IMAGES[0])
    assert_array_equal(read_labels("out/a.png"), labels)
    assert_array_equal(tifffile.imread("out/a.tif"), qt.overlay(IMAGES[0], labels))
    table = pd.read_csv("out/a.csv")
    assert set(table.pop("file")) == {str(Path("scans/a.png"))}
    pd.testing.assert_frame_equal(table, qt.summarize(labels, IMAGES[0]))


@pytest.mark.parametrize(
    "flags, options",
    [
        ("--classes 2 --connected", {"n_classes": 2, "connected": True}),
        ("--class-names a,b", {"n_classes": 2}),
        ("--detail 8 --scale 12", {"detail": 8, "scale": 12}),
        (
            "--method shi-funt --option window=7 --seed 3",
            {"method": "shi-funt", "window": 7, "random_state": 3},
        ),
    ],
)
def test_options_reach_the_method(flags, options):
    assert run_command(f"segment scans/a.png -o a.npy {flags}") == 0
    assert_array_equal(np.load("a.npy"), qt.segment(IMAGES[0], **options))


def test_page_and_bands_select_the_image():
    cube = np.dstack([IMAGES[1], IMAGES[0]])
    tifffile.imwrite("cube.tif", [cube // 9, cube], photometric="minisblack", planarconfig=1)
    assert run_command("segment cube.tif -o a.npy --page 2 --bands 4-6") == 0
    assert_array_equal(np.load("a.npy"), qt.segment(IMAGES[0]))


def test_any_band_count_reaches_the_table_and_overlay():
    cube = np.dstack([IMAGES[0], IMAGES[0] // 2])
    np.save("cube.npy", cube.transpose(2, 0, 1))
    flags = "--channel-axis 0 --bands 2-6 --table t.csv --overlay o.png --classes 3"
    assert run_command(f"segment cube.npy -o a.npy {flags}") == 0
    labels, table = np.load("a.npy"), pd.read_csv("t.csv")
    assert qt.score(labels, MOSAICS[0].truth)["co"] > 0.9
    assert table["mean_band_6"][0] == pytest.approx(cube[labels == 1, 5].mean() / 255)
    assert "mean_band_1" not in table and qt.read_image("o.png").shape == IMAGES[0].shape


def test_model_gives_equal_labels_from_command_and_python_on_12_bit_data():
    tifffile.imwrite("a.tif", (IMAGES[0] * (4095 / 255)).round().astype("u2"), bitspersample=12)
    assert run_command("fit a.tif -o model") == 0
    assert run_command("segment a.tif --model model -o a.npy") == 0
    model = qt.load("model")
    assert_array_equal(np.load("a.npy"), model.predict(qt.read_image("a.tif")))
    assert np.mean(np.load("a.npy") == model.predict(IMAGES[0])) > 0.99


def test_probabilities_and_anomaly_equal_the_model():
    assert run_command("fit scans -o model") == 0
    assert run_command("segment scans --model model -o out --probabilities out --anomaly out") == 0
    model = qt.load("model")
    assert_allclose(tifffile.imread("out/b_probabilities.tif"), model.predict_proba(IMAGES[1]))
    assert_allclose(tifffile.imread("out/b_anomaly.tif"), model.score_anomaly(IMAGES[1]))


def test_probabilities_without_a_model_match_the_labels():
    assert run_command("segment scans/a.png -o a.npy --probabilities p.npy") == 0
    assert_array_equal(np.load("p.npy").argmax(axis=2) + 1, np.load("a.npy"))
    assert_array_equal(np.load("a.npy"), qt.segment(IMAGES[0]))


def test_georeferencing_reaches_every_result():
    write_gdal("a.tif", IMAGES[0])
    flags = "--overlay o.tif --outlines --anomaly n.tif --polygons p.geojson --table t.csv"
    assert run_command(f"segment a.tif -o l.tif {flags}") == 0
    for name in "l.tif", "o.tif", "n.tif":
        with rasterio.open(name) as dataset:
            assert (dataset.transform, dataset.crs.to_epsg()) == (UTM_TRANSFORM, 32633)
    assert_array_equal(tifffile.imread("o.tif"), qt.overlay(IMAGES[0], read_labels("l.tif"), 0))
    assert json.loads(Path("p.geojson").read_text())["crs"]["properties"]["name"].endswith("32633")
    table = pd.read_csv("t.csv")
    assert table["physical_area"].sum() == 6 * 192**2 and set(table["area_unit"]) == {"m²"}


@pytest.mark.parametrize(
    "flags, area, unit", [("", 0.0625, "µm²"), ("--pixel-size 2x3mm", 6, "mm²")]
)
def test_area_is_in_the_unit_of_the_file_or_the_option(flags, area, unit):
    tifffile.imwrite("a.tif", IMAGES[0], imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    assert run_command(f"segment a.tif -o l.tif --table t.csv {flags}") == 0
    table = pd.read_csv("t.csv")
    assert_allclose(table["physical_area"], area * table["area"])
    assert set(table["area_unit"]) == {unit}


def test_masks_pair_with_images_by_name(capsys):
    mask = np.indices((192, 192)).sum(axis=0) > 90
    os.mkdir("masks")
    Path("scans/a.png").unlink()
    tifffile.imwrite("scans/a.ome.tif", IMAGES[0])
    for name in "a.png", "b_mask.tif":
        Image.fromarray(mask).save(f"masks/{name}")
    assert run_command("segment scans -o out --mask masks") == 1
    assert "c.png: masks has no mask named like it" in capsys.readouterr().err
    assert sorted(os.listdir("out")) == ["a.ome_labels.tif", "b_labels.png"]
    assert_array_equal(read_labels("out/b_labels.png"), qt.segment(IMAGES[1], mask=mask))


def test_marker_colors_have_one_number_in_a_batch(capsys):
    os.mkdir("markers")
    for name, mosaic in zip("ab", MOSAICS, strict=False):
        markers = create_markers(mosaic.truth)
        if name == "b":
            markers[markers == 1] = 0
        Image.fromarray(MARKER_COLORS[markers]).save(f"markers/{name}.png")
    assert run_command("segment scans -o out --markers markers --table t.csv") == 1
    errors = capsys.readouterr().err
    assert "#ff0000 is class 3" in errors and "c.png: markers has no markers for it" in errors
    assert np.mean(read_labels("out/a_labels.png") == MOSAICS[0].truth) > 0.95
    table = pd.read_csv("t.csv")
    assert table["label"].tolist() == [1, 2, 3] * 2
    assert (table["area"] == 0).tolist() == [False] * 3 + [True, False, False]


def test_model_keeps_marker_numbers():
    os.mkdir("markers")
    Image.fromarray(10 * create_markers(MOSAICS[1].truth)).save("markers/b.png")
    assert run_command("fit scans --markers markers --class-names x,y,z -o model") == 0
    assert qt.load("model").class_names == {10: "x", 20: "y", 30: "z"}
    assert run_command("segment scans --model model -o out") == 0
    for name, mosaic in zip("abc", MOSAICS, strict=True):
        assert np.mean(read_labels(f"out/{name}_labels.png") == 10 * mosaic.truth) > 0.93


def test_names_and_colors_reach_every_result_through_the_model():
    Image.fromarray(MARKER_COLORS[create_markers(MOSAICS[0].truth)]).save("markers.png")
    names = "#ff0000=red,#00ff00=green"
    assert run_command(f"fit scans/a.png --markers markers.png --class-names {names} -o model") == 0
    flags = "--table t.csv --polygons p.geojson --overlay o.png"
    assert run_command(f"segment scans/a.png --model model -o l.png {flags}") == 0
    assert pd.read_csv("t.csv")["name"].tolist() == ["red", "green", "class 3"]
    rendered = np.asarray(Image.open("l.png").convert("RGB"))
    assert (rendered == MARKER_COLORS[MOSAICS[0].truth, :3]).all(axis=2).mean() > 0.9
    features = json.loads(Path("p.geojson").read_text())["features"]
    assert {"name": "red", "color": [255, 0, 0]} in [
        f["properties"]["classification"] for f in features
    ]
    assert np.asarray(Image.open("o.png"))[10, 10].tolist() == [255, 0, 0]  # the legend


def test_same_classes_skips_unusable_files(capsys):
    Path("scans/broken.png").write_text("no image")
    Image.new("RGB", (3, 3)).save("scans/tiny.png")
    tifffile.imwrite("scans/0_two_bands.tif", IMAGES[0][..., :2], photometric="minisblack")
    assert run_command("segment scans -o out --same-classes --table areas.csv") == 1
    errors = capsys.readouterr().err
    assert [errors.count(name) for name in ("broken.png", "tiny.png", "two_bands.tif")] == [1] * 3
    labels = np.hstack([read_labels(f"out/{name}_labels.png") for name in "abc"])
    assert qt.score(labels, np.hstack([mosaic.truth for mosaic in MOSAICS]))["co"] > 0.95
    assert pd.read_csv("areas.csv")["area"].sum() == labels.size


@pytest.mark.parametrize("thread_count", [1, 2])
def test_batch_continues_after_invalid_files(capsys, thread_count):
    Path("scans/b.png").write_bytes(Path("scans/b.png").read_bytes()[:5000])
    Path("scans/._a.png").write_text("a resource fork")
    Path("scans/notes.txt").write_text("")
    flags = f"--format tif --table t.csv --threads {thread_count}"
    assert run_command(f"segment scans missing.png -o out {flags}") == 1
    assert sorted(os.listdir("out")) == ["a_labels.tif", "c_labels.tif"]
    assert_array_equal(read_labels("out/c_labels.tif"), qt.segment(IMAGES[2]))
    assert pd.read_csv("t.csv")["file"].nunique() == 2
    errors = capsys.readouterr().err
    assert "b.png is truncated" in errors and "missing.png: No such file" in errors
    assert "labelled 2 of 4 images" in errors
    assert all(line.startswith("qtexture: ") for line in errors.splitlines())  # no progress bar


def test_rerun_replaces_and_skips_its_own_results():
    for _ in range(2):
        flags = "--overlay scans --polygons scans --format npy --table scans/t.txt"
        assert run_command(f"segment scans -o scans {flags}") == 0
        assert len(os.listdir("scans")) == 13


def test_images_with_one_stem_get_distinct_results():
    for name in "x/a.png", "y/x/a.png", "y/x/A.bmp":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[1]).save(name)
    assert run_command("segment scans/a.png x y/x scans/../scans/a.png -o out") == 0
    assert len({name.lower() for name in os.listdir("out")}) == 4


def test_compare_passes_each_option_to_the_methods_that_have_it(capsys):
    assert run_command("compare scans/a.png -o panel.png --option colour_weight=2") == 1
    output, errors = capsys.readouterr()
    assert "shi-funt: colour_weight must be" in errors and output.startswith("multiscale")
    assert run_command("compare scans/a.png -o panel.png --option windw=7") == 1
    assert "windw is not an option of any method" in capsys.readouterr().err


def test_compare_scores_every_method(capsys):
    qt.write_labels("truth.png", MOSAICS[0].truth)
    assert run_command("compare scans/a.png --truth truth.png -o panel.png") == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == list(METHODS)
    assert f"CO {qt.score(qt.segment(IMAGES[0]), MOSAICS[0].truth)['co']:.3f}" in lines[0]
    assert qt.read_image("panel.png").shape[1] > 3 * 192


def test_a_fully_masked_image_gets_every_result(capsys):
    Image.new("L", (192, 192)).save("mask.png")
    flags = "--overlay o.png --probabilities p.tif --anomaly n.tif --polygons p.json --table t.csv"
    flags += " --objects o.csv --split-objects --report r.html --pixel-size 1um"
    assert run_command(f"segment scans/a.png -o l.png --mask mask.png {flags}") == 0
    assert "every pixel is masked" in capsys.readouterr().err
    assert not read_labels("l.png").any() and np.isnan(tifffile.imread("p.tif")).all()
    assert pd.read_csv("t.csv").empty and pd.read_csv("o.csv").empty


def test_force_replaces_other_files():
    Path("t.csv").write_text("patient,age\n")
    Path("p.gpkg").write_text("mine")
    command = "segment scans/a.png -o scans/b.png --table t.csv --polygons p.gpkg"
    assert run_command(f"{command} --force") == 0
    assert_array_equal(read_labels("scans/b.png"), qt.segment(IMAGES[0]))
    assert run_command(command) == 0  # they are now its own results
    assert run_command("fit scans/a.png -o t.csv --force") == 0
    assert qt.load("t.csv").n_classes == 3


@pytest.mark.parametrize("name", ["b markers.tif", "b.png.tif", "b_markers.png"])
def test_markers_pair_with_an_image_by_name(name):
    os.mkdir("markers")
    Image.fromarray(create_markers(MOSAICS[1].truth)).save(f"markers/{name}")
    assert run_command("segment scans/b.png --markers markers -o l.npy") == 0
    assert np.mean(np.load("l.npy") == MOSAICS[1].truth) > 0.95


def test_one_layer_serves_georeferenced_tiles():
    os.mkdir("tiles")
    features = []
    for index, (image, mosaic) in enumerate(zip(IMAGES, MOSAICS, strict=True)):
        transform = UTM_TRANSFORM @ rasterio.Affine.translation(192 * index, 0)
        write_gdal(f"tiles/{index}.tif", image, transform=transform)
        markers = create_markers(mosaic.truth)
        for geometry, value in shapes(markers, markers == index + 1, transform=transform):
            properties = {"name": "any", "Cover": "xyz"[int(value) - 1]}
            features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
    layer = {"type": "FeatureCollection", "crs": crs, "features": features}
    Path("layer.geojson").write_text(json.dumps(layer))
    flags = "--markers layer.geojson --class-field Cover --same-classes --table t.csv"
    assert run_command(f"segment tiles -o out {flags}") == 0
    for index, mosaic in enumerate(MOSAICS):
        assert np.mean(read_labels(f"out/{index}_labels.tif") == mosaic.truth) > 0.93
    assert pd.read_csv("t.csv")["name"].tolist() == list("xyz") * 3


def test_labelling_one_image_imports_no_slow_library(tmp_path):
    Image.fromarray(np.eye(64, dtype=np.uint8)).save(tmp_path / "a.png")
    code = (
        "import sys; from qtexture.cli import main; main(); "
        "print(*{'scipy.sparse', 'pandas', 'rasterio'} & set(sys.modules))"
    )
    result = run_python(code, f"segment {tmp_path / 'a.png'} -o {tmp_path / 'labels.png'}")
    assert (tmp_path / "labels.png").exists() and result.stdout.strip() == ""


def test_threads_limits_the_tiles_of_objects(monkeypatch):
    thread_counts = []

    def record_thread_count(function, arguments, thread_count=None):
        thread_counts.append(thread_count)
        return map(function, arguments)

    monkeypatch.setattr("qtexture.objects.map_in_order", record_thread_count)
    assert run_command("segment scans/a.png -o a.png --objects o.csv --threads 1") == 0
    assert thread_counts == [1]


def test_a_batch_starts_no_workers_if_numba_has_one_thread(monkeypatch):
    monkeypatch.setattr("qtexture.cli.batch._start_pool", None)
    with run_kernels_serially():
        assert run_command("segment scans -o out") == 0


def test_a_batch_runs_on_threads_where_forking_is_unsafe(monkeypatch):
    monkeypatch.setattr("qtexture.cli.batch.sys", SimpleNamespace(platform="darwin"))
    assert run_command("segment scans -o out --threads 2") == 0
    assert_array_equal(read_labels("out/c_labels.png"), qt.segment(IMAGES[2]))


def test_whole_writes_each_tile_without_joining_the_maps(monkeypatch):
    monkeypatch.setattr("qtexture.cli.labeling.predict_source", None)
    assert run_command("segment scans/a.png -o a.npy --probabilities p.npy --whole") == 0
    assert_array_equal(np.load("p.npy").argmax(axis=2) + 1, np.load("a.npy"))
