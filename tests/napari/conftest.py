"""These tests need napari, Qt and a display. With QTEXTURE_REQUIRE_NAPARI=1 none may be skipped."""

import os
import sys
from importlib.util import find_spec

import pytest


def find_missing_requirement():
    for package in "napari", "pytestqt":
        if find_spec(package) is None:
            return f"{package} is not installed"
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & {
        k for k, v in os.environ.items() if v
    }:
        return "there is no display"
    return None


def pytest_runtest_setup(item):
    if reason := find_missing_requirement():
        (pytest.fail if os.environ.get("QTEXTURE_REQUIRE_NAPARI") else pytest.skip)(reason)
