"""Applying and validating a model: `--normalize`, `--pixel-size`, `--report` and `compare`."""

import os
import re
from html.parser import HTMLParser
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.sparse import coo_array

import qtexture as qt
from qtexture._core.legend import Legend
from qtexture.io.reading import read_labels
from qtexture.io.work_file import SavedImage, Work, WorkDirectory
from tests.cli.helpers import IMAGES, MOSAICS, create_markers, run_command

MARKERS = [create_markers(mosaic.truth) for mosaic in MOSAICS]


@pytest.fixture(autouse=True)
def marker_files(working_directory):
    os.mkdir("markers")
    for name, markers in zip("abc", MARKERS, strict=True):
        Image.fromarray(markers).save(f"markers/{name}.png")


class ReportParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = [], [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_unfamiliar_image_is_reported_and_normalize_labels_it(capsys):
    Image.fromarray(IMAGES[1] // 4).save("scans/c.png")
    os.remove("markers/c.png")
    assert run_command("fit scans --markers markers -o model") == 0
    assert run_command("segment scans --model model -o out --table t.csv --threads 1") == 0
    (warning,) = [line for line in capsys.readouterr().err.splitlines() if "unlike" in line]
    assert "c.png" in warning
    fractions = pd.read_csv("t.csv").groupby("file")["unfamiliar_fraction"].first().tolist()
    images = IMAGES[0], IMAGES[1], IMAGES[1] // 4
    assert fractions == pytest.approx(
        [np.mean(qt.load("model").score_anomaly(i) > 1) for i in images]
    )
    assert fractions[0] < 0.1 and fractions[2] > 0.5

    assert run_command("segment scans --markers markers --same-classes --normalize -o out") == 0
    assert np.mean(read_labels("out/c_labels.png") == MOSAICS[1].truth) > 0.93


def test_pixel_size_reaches_the_fit_and_the_prediction(capsys):
    assert run_command("fit scans --markers markers --pixel-size 1um -o model") == 0
    assert qt.load("model").pixel_size == pytest.approx(1e-6)
    Image.fromarray(IMAGES[0].repeat(2, axis=0).repeat(2, axis=1)).save("zoomed.png")
    assert run_command("segment zoomed.png --model model --pixel-size 0.5um -o l.npy") == 0
    assert "resampled" in capsys.readouterr().err
    assert np.mean(np.load("l.npy")[::2, ::2] == MOSAICS[0].truth) > 0.95


def test_a_batch_reports_a_conversion_once(capfd):
    assert run_command("fit scans --markers markers --pixel-size 1um -o model") == 0
    assert run_command("segment scans --model model --pixel-size 0.5um -o out --threads 2") == 0
    assert capfd.readouterr().err.count("resampled") == 1


def test_fit_prints_the_left_out_accuracy_and_reports_names_as_text(capsys):
    names = "<script>alert(1)</script>,a&amp;b,<img/src=x>"
    for _ in range(2):
        flags = f"--class-names {names} --report r.html"
        assert run_command(f"fit scans --markers markers -o model {flags}") == 0
    validation = qt.cross_validate(IMAGES, MARKERS, class_names=names.split(","))
    summary = validation.format_summary([str(Path(f"scans/{name}.png")) for name in "abc"])
    assert capsys.readouterr().out == 2 * f"{summary}\n"
    report = ReportParser("r.html")
    assert "script" not in report.tags and report.tags.count("img") == 3
    assert all(source.startswith("data:image/jpeg") for source in report.sources)
    for text in *names.split(","), summary, "With --normalize", "Confusion", qt.__version__:
        assert text in report.text


def test_the_report_shows_a_crop_of_a_large_training_image(monkeypatch):
    monkeypatch.setattr("qtexture.cli.reporting._LARGE_IMAGE_CROP_SIDE", 96)
    flags = "--markers markers --same-classes --tile-size 512 --report r.html"
    assert run_command(f"segment scans/a.png -o l.png {flags}") == 0
    images = [Image.open(urlopen(source)) for source in ReportParser("r.html").sources]
    assert [image.size for image in images] == [(192, 192), (96, 96)]


def test_objects_and_their_report():
    y, x = np.indices((192, 192))
    discs = [(40, 40, 12), (40, 61, 12), (120, 50, 16), (130, 140, 20), (60, 150, 4), (191, 96, 12)]
    truth = 1 + np.any([np.hypot(y - row, x - col) <= radius for row, col, radius in discs], axis=0)
    image = (80 * truth + np.random.default_rng(0).normal(0, 5, truth.shape)).astype(np.uint8)
    Image.fromarray(image).save("discs.png")
    Image.fromarray(truth.astype(np.uint8)).save("truth.png")
    flags = (
        "--markers truth.png --class-names matrix,pore --pixel-size 2um --min-area 100 "
        "--objects o.csv --split-objects --polygons p.geojson --table t.csv --ignore-class matrix"
    )
    for _ in range(2):
        assert run_command(f"segment discs.png -o l.npy {flags} --report r.html") == 0
    assert_array_equal(np.load("l.npy"), truth)
    objects = pd.read_csv("o.csv")
    expected = qt.measure_objects(truth, image, 2e-6, ["matrix", "pore"], 100, split=True)
    pd.testing.assert_frame_equal(objects[list(expected)], expected, atol=1e-12)
    inner = objects[~objects["touches_border"]]
    assert inner["physical_diameter"].tolist() == pytest.approx([48, 48, 64, 80], rel=0.03)
    assert set(objects["length_unit"]) == {"µm"}
    assert len(pd.read_json("p.geojson")["features"]) == len(objects) - 1  # not split
    assert pd.read_csv("t.csv")["share"].tolist() == pytest.approx([np.nan, 1], nan_ok=True)
    report = ReportParser("r.html")
    assert "svg" in report.tags and re.search(r"pore: 4 objects, median 5\d\.\d µm", report.text)


@pytest.mark.parametrize("is_colored", [False, True])
def test_compare_scores_a_model_by_class_number(capsys, is_colored):
    colors = {1: (255, 0, 0), 2: (0, 255, 0), 3: (0, 0, 255)}  # in descending hexadecimal order
    model = qt.fit(IMAGES[0], markers=MARKERS[0], class_colors=colors, class_names=list("xyz"))
    model.save("model")
    for truth in MOSAICS[1].truth, MOSAICS[1].truth % 3 + 1:
        pixels = np.array([(0, 0, 0), *colors.values()])[truth] if is_colored else truth
        Image.fromarray(pixels.astype(np.uint8)).save("truth.png")
        assert run_command("compare scans/b.png --model model --truth truth.png") == 0
        lines = capsys.readouterr().out.splitlines()
        assert lines[0].startswith(f"accuracy {np.mean(model.predict(IMAGES[1]) == truth):.3f}")
        assert [line[-1] for line in lines[1:]] == list("xyz")
    Image.fromarray(np.where(MOSAICS[1].truth > 1, 255, 0).astype(np.uint8)).save("truth.png")
    assert run_command("compare scans/b.png --model model --truth truth.png -o panel.png") == 1
    assert "class numbers [1, 2, 3]" in capsys.readouterr().err


@pytest.mark.parametrize(
    "names, expected",
    [("a,b", ["a", "b"]), ("a,c", ["a", "c"]), ("1=b,2=a", ["b", "a"]), ("b,a", None)],
)
def test_class_names_rename_the_classes_of_a_model(capsys, names, expected):
    assert run_command("fit scans/a.png --class-names a,b -o a.model") == 0
    options = f"--model a.model --class-names {names} --table a.csv"
    exit_code = run_command(f"segment scans/a.png -o a.png {options}")
    if expected is None:
        assert exit_code == 1 and "cannot change the number of 'b'" in capsys.readouterr().err
    else:
        assert exit_code == 0 and pd.read_csv("a.csv")["name"].tolist() == expected


def test_saved_work_pairs_with_an_image_name_that_is_not_portable():
    markers = {1: coo_array(create_markers(MOSAICS[0].truth))}
    image = SavedImage("10:30.png", None, (1, *IMAGES[0].shape[:2]), markers, None, {})
    WorkDirectory("work").write(Work([image], Legend({1: "fat"}, {1: (255, 0, 0)}), {}))
    os.rename("scans/a.png", "scans/10:30.png")
    assert run_command("fit scans --markers work -o a.model") == 0
    assert qt.load("a.model").class_names == {1: "fat"}
