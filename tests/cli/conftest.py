import pytest
from PIL import Image

from tests.cli.helpers import IMAGES


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run in a temporary directory that holds scans/a.png, b.png and c.png."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    for name, image in zip("abc", IMAGES, strict=True):
        Image.fromarray(image).save(f"scans/{name}.png")
