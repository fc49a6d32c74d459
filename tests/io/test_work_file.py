"""Saved work keeps every marker, and never replaces a file that it did not read or write."""

import numpy as np
import pytest
import tifffile
from scipy.sparse import coo_array

from qtexture._core.legend import Legend
from qtexture.io.work_file import INDEX_NAME, SavedImage, Work, WorkDirectory, read_saved_legend

LEGEND = Legend({1: "=tumour, é", 2: "stroma"}, {1: (1, 2, 3), 2: (200, 100, 0)})


def create_image(name="a.png", shape=(1, 40, 50), max_number=2, mask=None, path=None):
    rng = np.random.default_rng(0)
    values = rng.integers(1, max_number + 1, shape[1:]) * (rng.random(shape[1:]) < 0.05)
    values[:, 500:1100] = 0  # leaves empty tiles in a wide image
    return SavedImage(name, path, shape, {shape[0]: coo_array(values)}, mask, {"pixel_size": "1um"})


def create_work(*images):
    return Work(list(images), LEGEND, {"normalize": True})


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("shape", "max_number"), [((1, 40, 50), 2), ((3, 530, 1200), 2), ((4, 40, 3), 300)]
)
def test_work_is_read_as_it_was_written(tmp_path, shape, max_number):
    mask = np.random.default_rng(1).random(shape) < 0.5
    image = create_image(shape=shape, max_number=max_number, mask=mask, path=tmp_path / "a.png")
    WorkDirectory(tmp_path / "work").write(create_work(image))
    (saved,), legend, options = WorkDirectory(tmp_path / "work").read()

    assert (legend, options) == (LEGEND, {"normalize": True})
    assert (saved[:3], saved.settings) == (image[:3], image.settings)
    expected = np.zeros(shape, int)
    expected[-1] = image.markers[shape[0]].toarray()
    assert list(saved.markers) == [shape[0]]
    np.testing.assert_array_equal(saved.markers[shape[0]].toarray(), expected[-1])
    np.testing.assert_array_equal(saved.mask, mask)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "work/a.png.tif"), expected)
    assert read_saved_legend(tmp_path / "work/a.png.tif") == LEGEND
    assert read_saved_legend(tmp_path / "work/other.tif") == Legend()


def test_image_paths_follow_a_moved_parent_directory(tmp_path):
    WorkDirectory(tmp_path / "old/work").write(create_work(create_image(path=tmp_path / "old/a")))
    (tmp_path / "old").rename(tmp_path / "new")
    assert WorkDirectory(tmp_path / "new/work").read().images[0].path == tmp_path / "new/a"


def test_any_image_name_gets_its_own_file_inside_the_directory(tmp_path):
    names = ["../a", "a", "A", "a", "<b>c</b>"]
    WorkDirectory(tmp_path / "work").write(create_work(*map(create_image, names)))
    assert len(list(tmp_path.glob("work/[!.]*.tif"))) == len(list(tmp_path.rglob("*.tif"))) == 5
    assert [image.name for image in WorkDirectory(tmp_path / "work").read().images] == names


def test_only_the_files_of_erased_markers_are_deleted(tmp_path):
    WorkDirectory(tmp_path).write(create_work(create_image("a"), create_image("b")))
    (tmp_path / "notes.txt").write_text("text")
    directory = WorkDirectory(tmp_path)
    first, second = directory.read().images
    directory.write(create_work(first._replace(markers={}), second))
    assert {path.name for path in tmp_path.iterdir()} == {"b.tif", "notes.txt", INDEX_NAME}


@pytest.mark.parametrize("file_name", ["a.tif", "b.tif", "c.tif", INDEX_NAME])
def test_a_file_from_another_program_stops_the_save_before_any_change(tmp_path, file_name):
    directory = WorkDirectory(tmp_path)
    directory.write(create_work(create_image("a"), create_image("b")))
    (tmp_path / file_name).write_text("other data")
    before = read_files(tmp_path)
    with pytest.raises(ValueError, match=f"another program has written .*{file_name}"):
        directory.write(create_work(create_image("a", max_number=1), create_image("c")))
    with pytest.raises(ValueError, match="holds other files"):
        WorkDirectory(tmp_path).write(create_work(create_image("d")))
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("file_name", ["a.tif", INDEX_NAME])
@pytest.mark.parametrize("content", [b"", b"[]", b'{"version": 2}', b"\xff\xfe\xfd"])
def test_an_error_names_the_damaged_file(tmp_path, file_name, content):
    WorkDirectory(tmp_path).write(create_work(create_image("a")))
    (tmp_path / file_name).write_bytes(content)
    with pytest.raises(ValueError, match=file_name):
        WorkDirectory(tmp_path).read()
