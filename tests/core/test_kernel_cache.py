"""The cache of compiled kernels: invalidation, damaged entries and unwritable directories."""

import importlib
import sys

import pytest

from qtexture._core import kernel_cache

SOURCES = {
    "sample_constants": "OFFSET = 1\nFACTOR = 2\n",
    "sample_callee": """
import sample_constants
from qtexture._core.jit import inner

@inner
def scale(x):
    return x * sample_constants.FACTOR

@inner
def scale_twice(x):
    return scale(scale(x))
""",
    "sample_kernel": """
from qtexture._core.jit import serial
from sample_callee import scale_twice
from sample_constants import OFFSET

@serial
def compute(x):
    return scale_twice(x) + OFFSET
""",
}


@pytest.fixture
def run_sample(tmp_path, monkeypatch):
    """A function that imports the kernel afresh, and returns `compute(10)` and the hit count."""
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.setattr(kernel_cache, "PACKAGE_DIRECTORY", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def run():
        kernel_cache.compute_package_digest.cache_clear()
        compute = importlib.import_module("sample_kernel").compute
        result = compute(10), compute.stats.cache_hits.total()
        for name in SOURCES:
            del sys.modules[name]
        return result

    assert run() == (41, 0)
    yield run
    kernel_cache.compute_package_digest.cache_clear()


@pytest.mark.parametrize(
    ("module", "old", "new", "expected"),
    [
        ("sample_constants", "OFFSET = 1", "OFFSET = 5", (45, 0)),
        ("sample_constants", "FACTOR = 2", "FACTOR = 3", (91, 0)),
        ("sample_callee", "x * sample", "x + sample", (15, 0)),
        ("sample_kernel", "+ OFFSET", "- OFFSET", (39, 0)),
        ("sample_kernel", "OFFSET", "OFFSET", (41, 1)),
    ],
)
def test_an_edit_recompiles_and_a_rewrite_of_the_same_source_does_not(
    run_sample, tmp_path, module, old, new, expected
):
    (tmp_path / f"{module}.py").write_text(SOURCES[module].replace(old, new))
    assert run_sample() == expected
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


def test_enabling_bounds_checks_recompiles(run_sample, monkeypatch):
    monkeypatch.setattr("numba.config.BOUNDSCHECK", 1)
    assert run_sample() == (41, 0)


def test_machine_code_of_an_earlier_source_is_not_loaded(run_sample, tmp_path):
    [path] = tmp_path.rglob("*.nbc")
    earlier_entry = path.read_bytes()
    (tmp_path / "sample_constants.py").write_text("OFFSET = 5\nFACTOR = 2\n")
    assert run_sample() == (45, 0)
    path.write_bytes(earlier_entry)  # as if a process had ended between the index and the entry
    assert run_sample() == (45, 0)


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-50], lambda data: data[:-90] + b"????" + data[-86:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_entry_is_recompiled_and_replaced(run_sample, tmp_path, damage, pattern):
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [run_sample(), run_sample()] == [(41, 0), (41, 1)]


def test_an_entry_that_cannot_be_written_is_skipped(run_sample, tmp_path):
    [path] = tmp_path.rglob("*.nbc")
    path.unlink()
    path.mkdir()
    assert run_sample() == (41, 0)
    assert not list(path.parent.glob("*.tmp.*"))
