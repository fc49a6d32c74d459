"""Threads, forks, spawns, read-only installs and disabled JIT, each in its own process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PRELUDE = """
import hashlib, multiprocessing, os
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import qtexture as qt
from qtexture.methods import METHODS

y, x = np.indices((200, 260))
image = np.random.default_rng(0).random((200, 260, 3)) * (1 + (x > 90))[..., None] / 3
image[..., 0] += 0.3 * (y > 120) * (x // 3 % 2)

def compute_digest(task):
    if task == "hamilton":  # large enough for Numba's pool
        result = qt.hamilton(*np.random.default_rng(0).integers(9, size=(2, 1_100_000, 4)))
    else:
        result = qt.segment(image, task, 4)
    return hashlib.sha1(result.tobytes()).hexdigest()

TASKS = [*METHODS, "hamilton"]
"""


def run_script(directory, body, **environment):
    script = directory / "script.py"
    indented = "".join(f"    {line}\n" for line in body.strip().splitlines())
    script.write_text(f"{PRELUDE}\nif __name__ == '__main__':\n{indented}")
    defaults = {"PYTHONPATH": str(ROOT), "NUMBA_NUM_THREADS": "2"}
    child = subprocess.run(
        [sys.executable, str(script)],
        env=os.environ | defaults | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert child.returncode == 0, child.stderr
    return child


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    one_thread = {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    body = "print(list(map(compute_digest, TASKS)))"
    return run_script(tmp_path_factory.mktemp("serial"), body, **one_thread).stdout


@pytest.mark.parametrize("threads", ["2", "3"])
def test_both_pools_run_and_results_do_not_depend_on_the_thread_count(expected, tmp_path, threads):
    body = """
print(list(map(compute_digest, TASKS)))
import numba, threading
workers = [thread for thread in threading.enumerate() if thread.name.startswith('qtexture')]
assert 1 <= len(workers) <= numba.get_num_threads() - 1
assert numba.threading_layer()  # raises unless a parallel kernel has run
"""
    assert run_script(tmp_path, body, NUMBA_NUM_THREADS=threads).stdout == expected


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_concurrent_callers_get_the_serial_results(expected, tmp_path, layer):
    body = """
repeated_tasks = [task for task in TASKS for _ in range(4)]
digests = list(ThreadPoolExecutor(4).map(compute_digest, repeated_tasks))
assert all(digests[::4] == digests[i::4] for i in range(4))
print(digests[::4])
"""
    assert run_script(tmp_path, body, NUMBA_THREADING_LAYER=layer).stdout == expected


@pytest.mark.parametrize("start", ["spawn"] + ["fork"] * hasattr(os, "fork"))
def test_a_child_process_works_after_the_parent_used_the_pools(expected, tmp_path, start):
    body = f"""
parent = list(map(compute_digest, TASKS))
with multiprocessing.get_context({start!r}).Pool(2) as pool:
    print(pool.map_async(compute_digest, TASKS).get(300))
"""
    assert run_script(tmp_path, body).stdout == expected


def test_a_thread_can_use_the_pool_after_the_main_thread_has_exited(tmp_path):
    body = """
import threading
from qtexture._core.threads import map_parallel
def run_after_exit():
    threading.main_thread().join()
    print(map_parallel(abs, [-1, -2, -3]))
threading.Thread(target=run_after_exit).start()
"""
    assert run_script(tmp_path, body).stdout == "[1, 2, 3]\n"


def test_an_install_without_a_writable_cache_compiles_and_warns_once(tmp_path):
    install = tmp_path / "site" / "qtexture"
    shutil.copytree(ROOT / "qtexture", install, ignore=shutil.ignore_patterns("__pycache__"))
    # A file at each cache directory's path blocks writes even for root, unlike permissions.
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    blocked = str(install / "__init__.py" / "cache")
    directories = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    body = f"""
assert qt.__file__.startswith({str(install)!r})
print(qt.hamilton([0, 1, 0, 0], [0, 0, 1, 0]), qt.score([[0, 1]], [[1, 0]])["boundary_f"])
"""
    child = run_script(tmp_path, body, PYTHONPATH=str(install.parent), **directories)
    assert child.stdout == "[0. 0. 0. 1.] 1.0\n" and child.stderr.count("compiling") == 1
    assert not list(tmp_path.rglob("*.nbc"))


def test_disabled_jit_gives_the_compiled_results(tmp_path):
    body = """
small = image[100:149, 60:120]
options = {"shi-funt": {"window": 5}}
results = [qt.segment(small, method, 2, **options.get(method, {})) for method in METHODS]
results.append(qt.segment(small, "shi-funt", 2, window=3, incremental=True, sampling="abutting"))
np.save(os.environ["RESULT_PATH"], results)
assert qt.score(results[0], results[0])["boundary_f"] == 1
assert np.allclose(qt.qsvd(np.ones((3, 2, 4)))[1], [24**0.5, 0])
arguments = np.float32(small[:9, :9]), np.ones((1, 3, 3, 4))
assert np.allclose(qt.project(*arguments, "direct"), qt.project(*arguments, "fourier"), atol=1e-4)
"""
    paths = [str(tmp_path / f"{index}.npy") for index in range(2)]
    run_script(tmp_path, body, RESULT_PATH=paths[0])
    child = run_script(tmp_path, body, RESULT_PATH=paths[1], NUMBA_DISABLE_JIT="1")
    assert "compiling" not in child.stderr
    compiled, interpreted = map(np.load, paths)
    assert (compiled == interpreted).mean(axis=(1, 2)).min() > 0.98  # rounding differs
