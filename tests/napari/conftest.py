"""These tests need napari, Qt and a display. With QTEXTURE_REQUIRE_NAPARI=1 none may be skipped."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import qtexture as qt

from .driver import Driver


def find_missing_requirement():
    for package in "napari", "pytestqt":
        if find_spec(package) is None:
            return f"{package} is not installed"
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not has_display:
        return "there is no display"
    return None


def pytest_runtest_setup(item):
    if reason := find_missing_requirement():
        if os.environ.get("QTEXTURE_REQUIRE_NAPARI"):
            pytest.fail(reason)
        pytest.skip(reason)


@pytest.fixture
def notifications(monkeypatch):
    """Collect napari's error notifications. A test must remove those that it expects."""
    from napari.utils.notifications import notification_manager

    messages = []

    def record_error(notification):
        if notification.severity == "error":
            messages.append(notification.message)

    monkeypatch.setattr(notification_manager, "dispatch", record_error)
    yield messages
    assert messages == []


@pytest.fixture
def driver(make_napari_viewer, qtbot, monkeypatch, notifications):
    from npe2 import PluginManager, PluginManifest

    viewer = make_napari_viewer()
    if "qtexture" not in (manager := PluginManager.instance()):
        manager.register(PluginManifest.from_file(Path(qt.__file__).with_name("napari.yaml")))
    driver = Driver(viewer, qtbot, monkeypatch)
    yield driver
    driver.wait_until_idle()
