"""The download script, against git repositories that the tests create."""

import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from experiments import download
from experiments.datasets.loading import find_datasets
from experiments.download import converters
from experiments.download.sources import DATASETS, Source

TRUTH = np.repeat([[1] * 20 + [2] * 28], 32, axis=0).astype(np.uint8)
IMAGE = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
LARGE_TRUTH = np.repeat([[1] * 30 + [2] * 70], 100, axis=0)
RAMP = np.dstack([*np.indices((32, 32)) * 8, np.zeros((32, 32))]).astype(np.uint8)


def paint_truth(palette, scale=1):
    return (scale * np.array(palette)).astype(np.uint8)[TRUTH - 1]


SOURCE_FILES = {  # set: the files of each of its sources
    "luad": [{"img/00.png": IMAGE, "mask/00.png": paint_truth(converters.LUAD_COLOURS)}],
    "adp": [
        {"HE#2.png_crop_510.png": IMAGE},
        {"HE#2.png_crop_510.png": paint_truth([(0, 0, 9), (9, 0, 0)]).repeat(2, 0).repeat(2, 1)},
    ],
    "uhcs": [
        {"train/images/uhcs0006.tif": np.pad(IMAGE[..., 0], ((0, 5), (0, 0)))},
        {"uhcs0006.tif": np.pad(TRUTH, ((0, 5), (0, 0))).astype(np.int32) - 1},
    ],
    "deepglobe": [
        {"images/0004.jpg": IMAGE, "masks/0004.png": paint_truth(converters.DEEPGLOBE_COLOURS, 250)}
    ],
    "dubai": [
        {
            "Tile 3/images/image_part_005.jpg": IMAGE,
            "Tile 3/masks/image_part_005.png": paint_truth(converters.DUBAI_COLOURS),
        }
    ],
    "bsds": [
        {
            "images/val/3096.jpg": IMAGE,
            "groundTruth/val/3096.mat": {
                "groundTruth": np.array([{"Segmentation": TRUTH}] * 2, object)
            },
        }
    ],
    "hyta": [{"images/B1.jpg": IMAGE, "3GT/B1_3GT.png": paint_truth([0, 126])}],
    "grabcut": [
        {"teddy.JPG": IMAGE, "21077.jpg": IMAGE},
        {
            "ground-truth/teddy.png": paint_truth([0, 255]),
            "scribbles-set-1/teddy-anno.png": paint_truth(converters.GRABCUT_STROKE_COLOURS)
            * np.eye(32, 48, dtype=np.uint8)[..., None],
        },
    ],
    "cracks": [
        {
            "image/001.jpg": IMAGE,
            "image/301.jpg": IMAGE,
            "groundTruth/001.mat": {"groundTruth": {"Segmentation": TRUTH}},
        }
    ],
    "isbi": [{"image/3.png": IMAGE[..., 0], "label/3.png": paint_truth([255, 0])}],
    "nuclei": [
        {
            "00071198d0/images/00071198d0.png": IMAGE,
            "00071198d0/masks/a.png": paint_truth([0, 255]) * (np.arange(48) < 30),
            "00071198d0/masks/b.png": paint_truth([0, 255]) * (np.arange(48) >= 30),
        }
    ],
    "superalloy": [
        {
            "Super1/val/spot1_0d_1.tif": IMAGE,
            "Super1/val_annot/spot1_0d_1_mask.tif": paint_truth([(0, 0, 0), (0, 0, 255)]),
        }
    ],
    "magnetic": [
        {
            "MT_Fray/Imgs/exp3_num_20409.jpg": IMAGE[..., 0],
            "MT_Fray/Imgs/exp3_num_20409.png": paint_truth([100, 200]),
        }
    ],
    "prague": [{"tm1_1_1.png": IMAGE, "gt1_1.png": TRUTH - 1}],
    "hyperspectral": [
        {
            "SalinasA_corrected.mat": {"salinasA_corrected": IMAGE.repeat(3, 2).astype(np.int16)},
            "SalinasA_gt.mat": {"salinasA_gt": 5 * TRUTH * (np.arange(48) > 0)},
        },
        {
            "jasperRidge2_R198.mat": {"Y": np.tile(LARGE_TRUTH.ravel("F"), (9, 1)).astype("u2")},
            "Jasper_GT.mat": {"A": np.eye(2)[LARGE_TRUTH.ravel("F") - 1].T},
        },
    ],
}


def write_files(directory, files):
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".mat":
            savemat(path, content)
        else:
            Image.fromarray(content).save(path)


def run_git(directory, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    command = ["git", "-C", directory, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit_files(repository):
    run_git(repository, "init")
    run_git(repository, "config", "uploadpack.allowFilter", "true")
    run_git(repository, "add", ".")
    run_git(repository, "commit", "-m", "Add")
    return run_git(repository, "rev-parse", "--short", "HEAD")


def create_mirror(name, mirror, monkeypatch):
    """Commit the set's files, pin that commit, then delete the files in a later commit."""
    convert, sources = DATASETS[name]
    pinned_sources = []
    for source, files in zip(sources, SOURCE_FILES[name], strict=True):
        repository = mirror / source.repository
        write_files(repository / source.path, files)
        (repository / "unused.txt").write_text("This file is outside every source.")
        pinned_sources.append(source._replace(commit=commit_files(repository)))
        run_git(repository, "rm", "-r", ".")
        run_git(repository, "commit", "-m", "Delete")
    monkeypatch.setitem(DATASETS, name, (convert, pinned_sources))


@pytest.mark.parametrize("name", SOURCE_FILES)
def test_set_is_converted_from_its_pinned_commit(name, tmp_path, monkeypatch):
    create_mirror(name, tmp_path / "mirror", monkeypatch)
    mirror = (tmp_path / "mirror").as_uri()
    download.main([str(tmp_path / "sets"), "--sets", name, "--mirror", mirror])
    *others, case = find_datasets(tmp_path / "sets", "tuned")[name]
    sample = case.load()
    assert sample.image.shape[:2] == TRUTH.shape and set(sample.markers.flat) == {0, 1, 2}
    np.testing.assert_array_equal(sample.truth[:, 1:], TRUTH[:, 1:])
    if name == "hyperspectral":
        np.testing.assert_array_equal(others[0].load().truth, LARGE_TRUTH)


def test_only_the_needed_files_are_fetched_and_in_one_request(tmp_path, monkeypatch):
    create_mirror("nuclei", tmp_path / "mirror", monkeypatch)
    (source,) = DATASETS["nuclei"][1]
    clone = download.fetch_source(source, tmp_path, (tmp_path / "mirror").as_uri()).parent
    assert len(list(clone.rglob("*.png"))) == 3
    # Each request stores one pack: the clone's commits and trees, then the files.
    assert len(list(clone.glob(".git/objects/pack/*.pack"))) == 2
    objects = run_git(clone, "rev-list", "--objects", "--missing=print", source.commit)
    assert objects.count("?") == 1  # unused.txt


def test_two_sets_share_a_repository(tmp_path):
    files = {"data/Outex/000.png": IMAGE, "results/Outex/PCA-MS/000.png": TRUTH}
    write_files(tmp_path / "mirror/owner/name", files)
    commit = commit_files(tmp_path / "mirror/owner/name")
    for name in files:
        source = Source("owner/name", commit, name.removesuffix("/000.png"))
        directory = download.fetch_source(source, tmp_path, (tmp_path / "mirror").as_uri())
        np.testing.assert_array_equal(Image.open(directory / "000.png"), files[name])


def test_large_nuclei_image_is_cropped_around_the_centroid(tmp_path):
    mask = np.zeros((520, 900), np.uint8)
    mask[470:, 580:621] = 255
    write_files(tmp_path, {"a/images/a.png": mask, "a/masks/0.png": mask})
    converters.convert_nuclei(tmp_path, tmp_path)
    np.testing.assert_array_equal(Image.open(tmp_path / "images/a.png"), mask[8:, 344:856])


def test_rerun_resumes_after_a_failure(tmp_path, monkeypatch, capsys):
    mirror, directory = tmp_path / "mirror", tmp_path / "sets"
    arguments = [str(directory), "--sets", "luad", "prague", "--mirror", mirror.as_uri()]
    create_mirror("prague", mirror, monkeypatch)
    with pytest.raises(SystemExit, match="Failed: luad"):
        download.main(arguments)
    assert (directory / "prague").exists() and not (directory / "luad").exists()
    create_mirror("luad", mirror, monkeypatch)
    download.main(arguments)
    assert (directory / "luad/masks/00.png").exists()
    assert "prague: exists" in capsys.readouterr().out


@pytest.mark.parametrize("axes", [(0, 2, 1, 3, 4), (2, 0, 1, 3, 4)])
def test_vistex_tiles_are_stitched_in_either_order(axes, tmp_path, monkeypatch):
    tiles = RAMP.reshape(4, 8, 4, 8, 3).transpose(axes).reshape(16, 8, 8, 3)
    write_files(tmp_path, {f"c002_{index + 1:03}.png": tile for index, tile in enumerate(tiles)})
    monkeypatch.setattr(converters, "VISTEX_NUMBERS", [2])
    converters.convert_vistex(tmp_path, tmp_path)
    np.testing.assert_array_equal(Image.open(tmp_path / "c002.png"), RAMP)
