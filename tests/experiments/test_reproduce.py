"""reproduce.py, its index page, and the set-up that it shares with `python -m tests`."""

import os
import subprocess
import sys
import tomllib
from functools import partial
from importlib import metadata
from itertools import chain
from types import SimpleNamespace

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import reproduce
from experiments.common import bootstrap, index

PIP_ARGUMENTS = ["-c", "constraints.txt", "-e", ".[reproduce,large]"]


def run_without_packages(*arguments, cwd=bootstrap.ROOT):
    """Run without site-packages, as on a machine that has only Python."""
    command = [sys.executable, "-S", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("option", ["--list", "--help"])
def test_list_and_help_need_no_packages(option, tmp_path):
    result = run_without_packages(reproduce.__file__, option, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    if option == "--list":
        expected = ["The", *reproduce.PAPER_EXPERIMENTS, "The", *reproduce.PRODUCT_EXPERIMENTS]
        assert [line.split()[0] for line in result.stdout.splitlines()] == expected
    else:
        assert "--list" in result.stdout


def test_every_listed_experiment_is_a_module():
    modules = {path.stem for path in (bootstrap.ROOT / "experiments").iterdir()}
    assert set(reproduce.EXPERIMENTS) <= modules


def test_unknown_name_is_refused_before_any_set_up():
    result = run_without_packages("reproduce.py", "verdict", "fig99")
    assert result.returncode == 2
    assert "'fig99'" in result.stderr and "fig1_pipeline" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("error", [RuntimeError("broken"), SystemExit(2), None])
def test_failure_sets_the_exit_code_and_the_rest_still_run(error, monkeypatch, tmp_path, capsys):
    def first(argv):
        if error:
            raise error

    def second(argv):
        for name in "second.png", "second_more.csv", "secondary.csv":
            (tmp_path / name).touch()

    for main in first, second:
        monkeypatch.setitem(sys.modules, f"experiments.{main.__name__}", SimpleNamespace(main=main))
    experiments = {"first": reproduce.Experiment("One"), "second": reproduce.Experiment("Two")}
    monkeypatch.setattr(reproduce, "EXPERIMENTS", experiments)
    monkeypatch.setattr(reproduce, "SECTIONS", {"Section": experiments})
    monkeypatch.setattr(reproduce, "ensure_packages", lambda *_: None)

    assert reproduce.main(["--out", str(tmp_path)]) == (1 if error else 0)
    assert ("Failed: first" in capsys.readouterr().err) == bool(error)
    page = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "![Two](second.png)" in page and "(second_more.csv)" in page
    assert "`first`" not in page and "secondary" not in page
    versions = pd.read_csv(tmp_path / "versions.csv", index_col="experiment")
    assert list(versions.index) == (["second"] if error else ["first", "second"])
    assert versions.loc["second", "numba"] == metadata.version("numba")


def test_every_experiment_has_a_caption_and_a_figure_of_a_paper_has_all_parts():
    captions = tomllib.loads(index.CAPTIONS.read_text(encoding="utf-8"))
    assert set(captions) == set(reproduce.EXPERIMENTS)
    for name in set(reproduce.PAPER_EXPERIMENTS) - {"mosaic_data"}:
        assert set(captions[name]) == set(index.CAPTION_LABELS)


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """Replace every experiment with a mock that records its arguments."""
    recorded = {}
    for name in [*reproduce.EXPERIMENTS, "headline"]:
        module = SimpleNamespace(main=partial(recorded.setdefault, name))
        monkeypatch.setitem(sys.modules, f"experiments.{name}", module)
    monkeypatch.setattr(reproduce, "ensure_packages", lambda *_: None)
    monkeypatch.setattr(reproduce, "FIGURES", tmp_path / "figures")
    monkeypatch.setattr(reproduce, "USER_FIGURES", tmp_path / "user")
    return recorded


def test_long_experiments_run_only_when_named(calls):
    assert reproduce.main([]) == 0
    long_names = {name for name, each in reproduce.EXPERIMENTS.items() if each.is_long}
    assert set(reproduce.EXPERIMENTS) - set(calls) == long_names >= {"speed", "large_images"}
    assert reproduce.main(["speed"]) == 0 and calls["speed"] == ["--full"]


def test_image_option_leaves_the_committed_figures_unchanged(calls, tmp_path):
    assert reproduce.main(["--image", __file__]) == 0
    assert calls["fig5_photographs"] == [f"--out={tmp_path / 'user'}", f"--image={__file__}"]
    assert not {"verdict", "headline"} & set(calls) and not (tmp_path / "figures").exists()


def test_method_option_reruns_the_accuracy_tables_only(calls, tmp_path):
    assert reproduce.main(["--data", str(tmp_path), "--method", "multiscale"]) == 0
    assert list(calls) == ["benchmark", "scribbles", "headline"]
    assert calls["benchmark"] == [f"--data={tmp_path}", "--methods", "multiscale"]


def test_bare_python_lacks_the_packages():
    result = run_without_packages("-m", "experiments.common.bootstrap", "reproduce")
    assert result.returncode == 1
    assert "numba" in result.stderr and "scikit-learn" in result.stderr


def test_a_package_of_another_version_counts_as_missing(monkeypatch, tmp_path):
    constraints = tmp_path / "constraints.txt"
    constraints.write_text(f"numpy=={metadata.version('numpy')} ; os_name != 'x'\nscipy==0.1\n")
    monkeypatch.setattr(bootstrap, "CONSTRAINTS", constraints)
    missing = bootstrap.find_missing_packages([])
    assert "scipy" in missing and "numpy" not in missing


def test_constraints_pin_every_requirement_within_its_range():
    lines = bootstrap.CONSTRAINTS.read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    project = tomllib.loads((bootstrap.ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, each in project["optional-dependencies"].items() if name != "peers"]
    requirements = list(map(Requirement, chain(project["dependencies"], *extras)))
    for python_version in "3.14", "3.15":
        environment = {"python_version": python_version, "python_full_version": python_version}
        versions = {
            pin.name: str(pin.specifier).removeprefix("==")
            for pin in pins
            if pin.marker is None or pin.marker.evaluate(environment)
        }
        if python_version == "3.14":
            assert not Version(versions["scikit-image"]).is_prerelease
        for requirement in requirements:
            if requirement.marker is None or requirement.marker.evaluate(environment):
                assert requirement.specifier.contains(versions[requirement.name], prereleases=True)


class MockInstaller:
    """Mocks venv, pip and the second run, and records the calls."""

    def __init__(self):
        self.calls, self.installed, self.pip_error = [], False, None

    def run(self, command, **_):
        module = command[2]
        if module == "venv":
            bootstrap.VENV_PYTHON.touch()
        if module != "experiments.common.bootstrap":
            self.calls.append(command[2:])
        if module == "pip":
            self.installed = True  # even a broken install may look importable
            if self.pip_error:
                raise self.pip_error
        return SimpleNamespace(returncode=0 if self.installed else 1)

    def call(self, command):
        assert command[0] == bootstrap.VENV_PYTHON
        self.calls.append(command[1:])
        return 7

    def start(self):
        self.calls = []
        with pytest.raises(SystemExit) as stop:
            bootstrap.ensure_packages(["reproduce", "large"], ["reproduce.py", "timing"])
        return stop.value.code


@pytest.fixture
def installer(monkeypatch, tmp_path):
    mock, venv = MockInstaller(), tmp_path / ".venv"
    for name, path in (
        ("VENV", venv),
        ("VENV_PYTHON", venv / "python"),
        ("INSTALL_MARKER", venv / "flag"),
    ):
        monkeypatch.setattr(bootstrap, name, path)
    monkeypatch.setattr(bootstrap, "find_missing_packages", lambda extras: ["numba"])
    monkeypatch.setattr(subprocess, "run", mock.run)
    monkeypatch.setattr(subprocess, "call", mock.call)
    return mock


def test_set_up_happens_once_and_passes_on_arguments_and_exit_code(installer):
    assert installer.start() == 7
    assert installer.calls == [
        ["venv", str(bootstrap.VENV)],
        ["pip", "install", *PIP_ARGUMENTS],
        ["reproduce.py", "timing"],
    ]
    assert installer.start() == 7
    assert installer.calls == [["reproduce.py", "timing"]]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), subprocess.CalledProcessError(1, "pip")])
def test_interrupted_install_is_retried(installer, error):
    installer.pip_error = error
    assert installer.start() not in (0, 7, None)
    installer.pip_error = None
    assert installer.start() == 7
    assert ["pip", "install", "--ignore-installed", *PIP_ARGUMENTS] in installer.calls
    assert not bootstrap.INSTALL_MARKER.exists()


def test_second_attempt_replaces_the_interpreter(installer):
    installer.pip_error = subprocess.CalledProcessError(1, "pip")
    installer.start()
    bootstrap.VENV_PYTHON.write_text("another version")
    installer.pip_error = None
    assert installer.start() == 7
    assert bootstrap.VENV_PYTHON.read_text() == ""


def test_nothing_is_installed_when_packages_are_present(installer, monkeypatch):
    monkeypatch.setattr(bootstrap, "find_missing_packages", lambda extras: [])
    monkeypatch.setenv("PYTHONPATH", "elsewhere")
    bootstrap.ensure_packages(["reproduce"], [])
    assert installer.calls == [] and not bootstrap.VENV.exists()
    assert os.environ["PYTHONPATH"].split(os.pathsep) == [str(bootstrap.ROOT), "elsewhere"]
