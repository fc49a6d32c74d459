"""Stacks on the command line."""

import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import qtexture as qt
from tests.cli.helpers import IMAGES, MOSAICS, TEXTURES, create_markers, run_command

STACK, TRUTH = np.stack(IMAGES), np.stack([mosaic.truth for mosaic in MOSAICS])


@pytest.fixture(autouse=True)
def stack_file(working_directory):
    fields = {"axes": "ZYXS", "unit": "um", "spacing": 3}
    tifffile.imwrite("stack.tif", STACK, imagej=True, resolution=(2, 2), metadata=fields)


def test_every_result_covers_all_pages_with_one_set_of_classes():
    flags = "--overlay out --probabilities out --anomaly out --polygons out"
    assert run_command(f"segment stack.tif -o out {flags} --table t.csv --objects o.csv") == 0
    with tifffile.TiffFile("out/stack_labels.tif") as file:
        labels = file.asarray()
        assert (file.series[0].axes, file.imagej_metadata["spacing"]) == ("ZYX", 3)
    assert_array_equal(labels, qt.segment(STACK, stack_axis=0))
    assert qt.score(np.hstack(labels), np.hstack(TRUTH))["co"] > 0.95
    assert_array_equal(tifffile.imread("out/stack_probabilities.tif").argmax(axis=3) + 1, labels)
    assert tifffile.imread("out/stack_anomaly.tif").shape == labels.shape
    assert_array_equal(tifffile.imread("out/stack_overlay.tif")[2], qt.overlay(STACK[2], labels[2]))

    table, objects = pd.read_csv("t.csv"), pd.read_csv("o.csv")
    for page, label, area in table[["page", "label", "area"]].itertuples(index=False):
        assert area == np.count_nonzero(labels[page - 1] == label)
    assert_allclose(table.groupby("page")["physical_area"].sum(), [192**2 / 4] * 3)
    assert_array_equal(objects.groupby("page").size(), table.groupby("page")["pieces"].sum())
    features = json.loads(Path("out/stack_polygons.geojson").read_text())["features"]
    assert sorted(each["properties"]["page"] for each in features) == objects["page"].tolist()


@pytest.mark.parametrize("flags", ["", "--tile-size 512", "--same-classes"])
def test_markers_on_any_pages_label_them_all(flags):
    markers = np.stack([create_markers(truth) for truth in TRUTH])
    markers[0] = 0
    markers[1][markers[1] == 3] = 0
    markers[2][markers[2] != 3] = 0
    tifffile.imwrite("markers.tif", markers, imagej=True, metadata={"axes": "ZYX"})
    assert run_command(f"segment stack.tif --markers markers.tif -o l.npy {flags}") == 0
    assert_array_equal(np.load("l.npy"), qt.segment(STACK, markers=markers, stack_axis=0))
    assert np.mean(np.load("l.npy") == TRUTH) > 0.93


def test_pages_that_are_labelled_in_turn_keep_their_results():
    for page in 2, 1, 2:
        assert run_command(f"segment stack.tif --page {page} -o out --table t.csv") == 0
    assert sorted(os.listdir("out")) == ["stack_page1_labels.tif", "stack_page2_labels.tif"]
    assert_array_equal(tifffile.imread("out/stack_page2_labels.tif"), qt.segment(STACK[1]))
    assert pd.read_csv("t.csv").groupby("page")["area"].sum().to_dict() == {1: 192**2, 2: 192**2}


@pytest.mark.parametrize("flags", ["", "--connected", "--whole"])
def test_each_page_has_a_row_for_each_class(flags):
    pages = STACK.copy()
    pages[2] = 255 * TEXTURES[0]
    np.save("stack.npy", pages)
    assert run_command(f"segment stack.npy -o out --table t.csv {flags}") == 0
    labels, is_connected = tifffile.imread("out/stack_labels.tif"), flags == "--connected"
    assert_array_equal(labels, qt.segment(pages, stack_axis=0, connected=is_connected))
    assert len(np.unique(labels[2])) < labels.max()
    expected = labels.max(axis=(1, 2)) if is_connected else [labels.max()] * 3
    assert_array_equal(pd.read_csv("t.csv").groupby("page").size(), expected)


def test_a_batch_may_mix_stacks_and_single_images():
    assert run_command("segment scans/a.png stack.tif -o out --same-classes --table t.csv") == 0
    table = pd.read_csv("t.csv")
    assert list(table)[:3] == ["file", "page", "label"]
    assert table.drop_duplicates(["file", "page"])["page"].tolist() == [1, 1, 2, 3]


@pytest.mark.parametrize(
    "flags, cause",
    [("-o l.png", "cannot hold a stack"), ("-o l.tif --method hoang", "choose a --page")],
)
def test_unsupported_stack_option_is_refused(capsys, flags, cause):
    assert run_command(f"segment stack.tif {flags}") == 1
    assert cause in capsys.readouterr().err


def test_memory_does_not_grow_with_the_page_count(monkeypatch):
    monkeypatch.setattr("qtexture.io.tiff._MAX_IN_MEMORY_BYTES", 0)
    assert run_command("fit stack.tif -o model") == 0
    peaks = []
    for page_count in 9, 9, 60:  # the first run imports modules
        pages = np.resize(STACK, (page_count, 192, 192, 3))
        tifffile.imwrite("long.tif", pages, imagej=True, metadata={"axes": "TYXS"})
        tracemalloc.start()
        assert run_command("segment long.tif --model model -o l.tif --threads 1") == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 25 * STACK[0].nbytes


def test_animated_png_in_a_directory_is_named_as_a_stack():
    first, *others = map(Image.fromarray, IMAGES)
    first.save("movie.png", save_all=True, append_images=others)
    assert run_command("segment movie.png -o out") == 0
    assert run_command("segment movie.png -o out --page 2") == 0
    assert sorted(os.listdir("out")) == ["movie_labels.tif", "movie_page2_labels.png"]


def test_compare_takes_the_page_of_a_truth_stack(capsys):
    tifffile.imwrite("a.tif", np.stack(IMAGES), photometric="rgb", metadata={"axes": "ZYXS"})
    assert run_command("fit a.tif -o a.model") == 0
    assert run_command("segment a.tif --model a.model -o truth.tif") == 0
    assert run_command("compare a.tif --page 2 --model a.model --truth truth.tif") == 0
    assert "accuracy 1.000" in capsys.readouterr().out
