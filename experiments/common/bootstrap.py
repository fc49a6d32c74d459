"""Set-up for `python reproduce.py` and `python -m tests`, from the standard library alone.

`python -m experiments.common.bootstrap EXTRA...` fails if this interpreter lacks a needed package.
"""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from experiments.common.paths import ROOT

VENV = ROOT / ".venv"
VENV_PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
INSTALL_MARKER = VENV / "install-unfinished"
CONSTRAINTS = ROOT / "constraints.txt"


def ensure_packages(extras: Sequence[str], arguments: Sequence[str]) -> None:
    """Return if the pinned packages are installed. Else exit with `python *arguments` in .venv."""
    if sys.version_info < (3, 14):  # pip has not checked requires-python yet
        sys.exit(f"qtexture needs Python 3.14 or later, not {sys.version.split()[0]}")
    in_venv = Path(sys.prefix).resolve() == VENV.resolve()
    if not find_missing_packages(extras) and not (in_venv and INSTALL_MARKER.exists()):
        # Child processes must find the checkout too, though it may not be installed.
        paths = [str(ROOT), os.environ.get("PYTHONPATH", "")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        return
    try:
        if INSTALL_MARKER.exists() or not _is_venv_complete(extras):
            _install(extras, create=not in_venv)
        sys.exit(subprocess.call([VENV_PYTHON, *arguments]))
    except KeyboardInterrupt:
        sys.exit(130)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not set up {VENV}: {error}\nThe same command retries.")


def find_missing_packages(extras: Sequence[str]) -> list[str]:
    """Return the requirements in pyproject.toml that are not installed at a pinned version."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    optional = [each for extra in extras for each in project["optional-dependencies"][extra]]
    names = {re.split(r"[^\w.-]", each)[0] for each in project["dependencies"] + optional}
    pins = CONSTRAINTS.read_text(encoding="utf-8").split()
    return [name for name in sorted(names) if f"{name}=={_get_version(name)}" not in pins]


def _get_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _is_venv_complete(extras: Sequence[str]) -> bool:
    check = [str(VENV_PYTHON), "-m", "experiments.common.bootstrap", *extras]
    return (
        VENV_PYTHON.exists()
        and subprocess.run(check, cwd=ROOT, capture_output=True).returncode == 0
    )


def _install(extras: Sequence[str], create: bool) -> None:
    print(f"Installing qtexture and the packages that it needs into {VENV}", flush=True)
    # pip treats a partly written package as installed, so a retry overwrites every package.
    reinstall_flags = ["--ignore-installed"] if INSTALL_MARKER.exists() else []
    VENV.mkdir(exist_ok=True)
    INSTALL_MARKER.touch()
    if create and (reinstall_flags or not VENV_PYTHON.exists()):
        for link in VENV_PYTHON.parent.glob("python*"):  # venv would keep a link to another Python
            link.unlink()
        subprocess.run([sys.executable, "-m", "venv", str(VENV)], check=True)
    target = f".[{','.join(extras)}]"
    install = ["pip", "install", *reinstall_flags, "-c", CONSTRAINTS.name, "-e", target]
    verify = ["experiments.common.bootstrap", *extras]
    for arguments in install, verify:
        subprocess.run([str(VENV_PYTHON), "-m", *arguments], cwd=ROOT, check=True)
    INSTALL_MARKER.unlink()


if __name__ == "__main__":
    if missing := find_missing_packages(sys.argv[1:]):
        sys.exit(f"Not installed at the version in {CONSTRAINTS.name}: {', '.join(missing)}")
