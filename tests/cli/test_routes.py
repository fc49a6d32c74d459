"""With any outputs and tiles, the command gives exactly the labels of `qt.segment`."""

import numpy as np
import pytest
import skimage.data
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import qtexture as qt
from tests.cli.helpers import run_command

ALL_OUTPUTS = (
    "--probabilities p.npy --anomaly n.tif --overlay o.jpg --table t.csv --objects objects.csv"
)


def save_case(image, case):
    """Write the inputs of `case`, and return its flags and the keyword arguments that match."""
    gray = image if image.ndim == 2 else image[..., 1]
    mask = np.zeros(gray.shape, bool)
    mask[50:290, 37:-21] = True
    markers = ((gray < 30) + 2 * (gray > 150)).astype(np.uint8)
    markers[np.indices(gray.shape)[0] % 16 > 1] = 0
    Image.fromarray(mask).save("mask.png")
    Image.fromarray(markers).save("markers.png")
    return {
        "default": ("", {}),
        "classes": ("--classes 12", {"n_classes": 12}),
        "mask": ("--mask mask.png", {"mask": mask}),
        "markers": ("--markers markers.png --mask mask.png", {"markers": markers, "mask": mask}),
    }[case]


@pytest.mark.parametrize("case", ["default", "classes", "mask", "markers"])
@pytest.mark.parametrize("name", ["camera", "coffee", "coins"])
def test_labels_do_not_depend_on_the_outputs(name, case):
    image = getattr(skimage.data, name)()
    Image.fromarray(image).save("image.png")
    flags, options = save_case(image, case)
    expected = qt.segment(image, **options)
    for outputs in "", ALL_OUTPUTS:
        assert run_command(f"segment image.png -o labels.npy {flags} {outputs}") == 0
        assert_array_equal(np.load("labels.npy"), expected, strict=True)
    if case == "classes":
        assert len(np.unique(expected)) == 12


@pytest.mark.parametrize("case", ["default", "classes", "mask", "markers"])
@pytest.mark.parametrize("name", ["coffee", "hubble_deep_field"])
def test_labels_do_not_depend_on_the_tiles(name, case):
    image = getattr(skimage.data, name)()
    tifffile.imwrite("image.tif", image)
    flags, options = save_case(image, case)
    assert run_command(f"segment image.tif -o labels.npy --tile-size 512 {flags}") == 0
    assert_array_equal(np.load("labels.npy"), qt.segment(image, **options))


@pytest.mark.parametrize("case", ["classes", "markers"])
def test_a_saved_model_gives_the_labels_of_segment(case):
    image = skimage.data.coffee()
    Image.fromarray(image).save("image.png")
    flags, options = save_case(image, case)
    mask_flag = "--mask mask.png" if "mask" in options else ""
    assert run_command(f"fit image.png -o model {flags}") == 0
    for source in f"--model model {mask_flag}", f"--same-classes {flags}", f"--whole {flags}":
        assert run_command(f"segment image.png -o labels.npy {source}") == 0
        assert_array_equal(np.load("labels.npy"), qt.segment(image, **options))
