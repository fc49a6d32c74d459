"""Errors, exit codes, warnings and start-up of the command."""

import errno
import os
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
import tifffile
from PIL import Image

from tests.cli.helpers import IMAGES, run_command, run_python

MAIN = "import sys; from qtexture.cli import main; sys.exit(main())"


@pytest.mark.parametrize(
    "command, exit_code, cause",
    [
        ("segment scans/a.png -o scans/../scans/a.png", 1, "never overwritten"),
        ("segment scans/a.png -o a.png --overlay scans/b.png --mask scans/b.png", 1, "never over"),
        ("segment scans -o out --table scans/c.png", 1, "never overwritten"),
        ("fit scans -o scans/a.png", 1, "never overwritten"),
        ("compare scans/a.png -o scans/b.png --truth scans/b.png", 1, "never overwritten"),
        ("fit -o scans/a.png scans/b.png scans/c.png", 1, "a.png exists and is not an earlier"),
        ("segment -o out --table scans/b.png scans/c.png", 1, "b.png exists and is not an earlier"),
        ("segment -o scans/a.png scans/b.png", 1, "a.png exists and is not an earlier"),
        ("segment -o a.png --overlay scans/a.png scans/b.png", 1, "not an earlier result"),
        ("segment scans/a.png -o own", 1, "a_labels.png exists and is not an earlier"),
        ("segment scans/a.png -o own --format npy", 1, "a_labels.npy exists and is not an earlier"),
        ("segment scans/a.png -o tiny.png", 1, "tiny.png exists .* --force"),
        ("segment scans/a.png -o a.png --table own.csv", 1, "own.csv exists"),
        ("segment scans/a.png -o a.png --objects own.csv", 1, "own.csv exists"),
        ("segment scans/a.png -o a.png --polygons own.json", 1, "own.json exists"),
        ("fit scans -o model --report own.csv", 1, "own.csv exists"),
        ("segment scans/a.png -o scans/a.png --force", 1, "never overwritten"),
        ("segment a.vrt -o scans/a.png --force", 1, "never overwritten"),
        ("segment scans -o out --table scans/c.png --force", 1, "never overwritten"),
        ("segment scans/a.png -o a.png --table t.csv --ignore-class x", 1, "--ignore-class must"),
        ("segment scans -o out --classes 2 --table t.csv --ignore-class 3", 1, "3 is not one of"),
        ("segment scans/a.png -o a.png --split-objects", 2, "--split-objects needs --objects"),
        ("segment scans/a.png -o a.png --model m --normalize", 2, "cannot go with --model"),
        ("compare scans/a.png --model m", 2, "-o is required"),
        ("segment scans/a.png -o a.png --overlay a.png", 1, "both be written"),
        ("segment scans/a.png -o a.jpg", 1, "lossy"),
        ("segment scans/a.png -o a.png --anomaly b.png", 1, "cannot hold the anomaly"),
        ("segment scans -o a.png", 1, "must be a directory"),
        ("segment nothing.png -o a.png", 1, "No such file"),
        ("segment empty -o out", 1, "no images"),
        ("segment tiny.png -o a.png", 1, "tiny.png: .*minimum"),
        ("segment infinite.tif -o a.png", 1, "infinite values"),
        ("segment two_bands.npy -o a.png --method hoang", 1, "--bands must be 1 or 3"),
        ("segment scans/a.png -o a.png --mask tiny.png", 1, "tiny.png is 3 x 3"),
        ("segment scans -o out --method shi-funt --option windw=7", 1, "takes no 'windw'"),
        ("segment scans -o out --markers tiny.png", 1, "must be a directory"),
        ("segment scans/a.png -o a.png --model tiny.png", 1, "tiny.png"),
        ("segment scans/a.png -o a.png --classes 3 --class-names a,b", 1, "--class-names has 2"),
        ("segment scans/a.png -o a.png --tile-size 512 --connected", 1, "rules out --connected"),
        ("compare scans/a.png -o a.png --truth tiny.png", 1, "tiny.png is 3 x 3"),
        ("segment scans/a.png -o a.png --classes 0", 2, "--classes: must be an integer"),
        ("segment scans/a.png -o a.png --classes 301", 2, "--classes must be at most 300"),
        ("fit scans -o model --classes 301", 2, "--classes must be at most 300"),
        ("segment scans/a.png -o a.png --detail nan", 2, "--detail: must be a number"),
        ("segment scans/a.png -o a.png --pixel-size 0.5", 2, "--pixel-size: must be a length"),
        ("segment scans/a.png -o a.png --method hoang --scale 9", 2, "--scale needs --method"),
        ("segment scans/a.png -o a.png --method schettini-pessina", 2, "give --classes"),
        ("segment scans/a.png -o a.png --model m --classes 2", 2, "cannot go with --model"),
    ],
)
def test_error_is_one_line_and_changes_no_file(capsys, command, exit_code, cause):
    for name in "empty", "own":
        os.mkdir(name)
    Image.new("L", (3, 3), 255).save("tiny.png")
    Image.new("L", (3, 3)).save("own/a_labels.png")
    np.save("own/a_labels.npy", np.ones((3, 3), int))
    Path("own.csv").write_text("patient,age\n1,60\n")
    Path("own.json").write_text('{"type": "FeatureCollection", "features": []}')
    rasterio.shutil.copy("scans/a.png", "a.vrt", driver="VRT")
    np.save("two_bands.npy", IMAGES[0][..., :2])
    tifffile.imwrite("infinite.tif", np.full((64, 64), np.inf, np.float32))

    def read_files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    expected = read_files()
    assert run_command(command) == exit_code
    (line,) = capsys.readouterr().err.splitlines()
    assert re.match(f"qtexture: error: .*{cause}", line)
    assert read_files() == expected


@pytest.mark.parametrize(
    "arguments, part",
    [
        ("0.ome.tif", "1.ome.tif"),
        ("a.img", "a.hdr"),
        ("scans/a.png", "scans/a.pgw"),
        ("scans/a.png --mask b.vrt", "scans/b.png"),
        ("scans/a.png --markers a.shp", "a.dbf"),
    ],
)
def test_force_replaces_no_part_of_an_input(capsys, arguments, part):
    planes = "".join(
        f'<TiffData FirstC="{index}"><UUID FileName="{index}.ome.tif">{index}</UUID></TiffData>'
        for index in range(2)
    )
    for index in range(2):
        description = f"<OME><Image><Pixels>{planes}</Pixels></Image></OME>"
        tifffile.imwrite(f"{index}.ome.tif", IMAGES[index], description=description, metadata=None)
    rasterio.shutil.copy("scans/a.png", "a.img", driver="ENVI")
    rasterio.shutil.copy("scans/b.png", "b.vrt", driver="VRT")
    for name in "a.shp", "a.dbf", "scans/a.pgw":
        Path(name).write_text("unread")
    expected = Path(part).read_bytes()
    assert run_command(f"segment {arguments} -o out --table {part} --force") == 1
    assert f"{part} is an input" in capsys.readouterr().err
    assert Path(part).read_bytes() == expected


def test_envi_header_is_not_called_damaged(capsys):
    rasterio.shutil.copy("scans/a.png", "a.img", driver="ENVI")
    assert run_command("segment a.hdr -o a.png") == 1
    assert "(an ENVI header): name the data file" in capsys.readouterr().err


def test_images_of_one_name_do_not_share_markers(capsys):
    for directory in "day2", "markers":
        os.mkdir(directory)
        Image.fromarray(IMAGES[1]).save(f"{directory}/a.png")
    assert run_command("fit scans day2 --markers markers -o a.model") == 1
    assert "could be the markers of scans/a.png or of day2/a.png" in capsys.readouterr().err


def test_full_disk_is_attributed_to_the_output(capsys, monkeypatch):
    def fail_to_save(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", fail_to_save)
    assert run_command("segment scans/a.png -o labels.png") == 1
    line = capsys.readouterr().err.splitlines()[-1]
    assert line == "qtexture: error: labels.png: cannot be written (No space left on device)"


def test_decoder_warning_about_lost_data_is_shown(capsys):
    tifffile.imwrite("a.ome.tif", IMAGES[0].transpose(2, 0, 1)[:2], metadata={"axes": "ZYX"})
    tifffile.tiffcomment(
        "a.ome.tif", tifffile.tiffcomment("a.ome.tif").replace('SizeZ="2"', 'SizeZ="3"')
    )
    assert run_command("segment a.ome.tif --page 1 -o a.png") == 0
    assert re.search("qtexture: warning: .*missing", capsys.readouterr().err)


@pytest.mark.skipif(os.name != "posix", reason="uses file descriptors")
@pytest.mark.parametrize("is_descriptor_closed", [False, True])
def test_closed_standard_error_does_not_stop_a_batch(is_descriptor_closed):
    read_end, write_end = os.pipe()
    os.close(read_end)
    close_descriptor = (lambda: os.close(2)) if is_descriptor_closed else None
    result = run_python(MAIN, "segment scans -o out", stderr=write_end, preexec_fn=close_descriptor)
    os.close(write_end)
    assert (result.returncode, result.stdout, len(os.listdir("out"))) == (0, "", 3)


@pytest.mark.parametrize(
    "command, modules",
    [
        ("--help", "numpy numba PIL"),
        (
            "segment scans/a.png -o a.png",
            "pandas matplotlib skimage tqdm tifffile imagecodecs dask zarr rasterio shapely",
        ),
    ],
)
def test_start_up_skips_unused_modules(command, modules):
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); " + MAIN
    result = run_python(code, command)
    assert result.returncode == 0
    assert not set(modules.split()) & set(result.stdout.splitlines()[-1].split())


def test_only_a_cluster_needs_dask():
    code = "import sys; sys.modules['dask'] = sys.modules['distributed'] = None; " + MAIN
    assert run_python(code, "segment scans/a.png -o a.tif --tile-size 512").returncode == 0
    result = run_python(code, "segment scans/a.png -o a.tif --scheduler unused")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and 'pip install "dask[array,distributed]"' in line
