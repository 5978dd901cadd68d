import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from sapwood.kernels import _numba, caching
from sapwood.kernels.compiling import helper, kernel

SCRIPT = """
import numpy as np, sapwood
X = np.arange(40.0).reshape(20, 2)
model = sapwood.GeneticRegressor(n_generations=5, operators="+ sin", random_state=0)
print(model.fit(X, X[:, 0] ** 2).formula_)
"""

once_is_enough = pytest.mark.skipif(
    bool(numba.config.BOUNDSCHECK), reason="slow, and not about bounds"
)


def start(folder, hash_seed):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "PYTHONHASHSEED": hash_seed}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, **pipes)


@once_is_enough
def test_two_first_runs_at_once_then_one_that_compiles_nothing(tmp_path):
    first = [process.communicate() for process in [start(tmp_path, "1"), start(tmp_path, "2")]]
    assert any(errors.count("compiling its kernels") == 1 for _, errors in first)
    files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}

    formula, errors = start(tmp_path, "3").communicate()
    assert errors == ""
    assert formula == first[0][0] == first[1][0] != ""
    assert files == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")} != {}


@once_is_enough
def test_a_fit_needs_no_writable_home(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "file" / "home"))
    formula, errors = start(tmp_path / "file" / "cache", "1").communicate()
    assert "x0" in formula and errors.endswith("No cache folder is writable to keep them.\n")


NO_INTERNAL_IMPORTS = """
import builtins
def refusing(name, scope=None, *rest, usual=builtins.__import__, **options):
    if name.startswith("numba.core") and (scope or {}).get("__name__", "").startswith("sapwood"):
        raise ImportError(name)
    return usual(name, scope, *rest, **options)
builtins.__import__ = refusing
"""
SMALL_KERNELS = """
import numpy as np
from sapwood.kernels import loops, randomness
rates = np.array([0.0, 0.5])
print((randomness.error_rate_spread(rates, 100, 50, np.ones(1, np.uint64)) > 0).tolist())
out = np.zeros(16)
loops.fill_loop(np.float64).ctypes(16, 7.0, *[out.ctypes.data] * 6)
print(out.sum())
"""


@once_is_enough
@pytest.mark.parametrize(
    "rename",
    [NO_INTERNAL_IMPORTS, "from numba.core.caching import Cache; del Cache._index_key"],
    ids=["imports", "while compiling"],
)
def test_kernels_run_and_say_why_they_compile_when_numba_renames_its_internals(rename, tmp_path):
    script = rename + SMALL_KERNELS
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "[False, True]\n112.0\n", done.stderr
    assert done.stderr.count("may compile their kernels again") == 1
    assert "happens once" not in done.stderr


def test_only_one_module_imports_numbas_internals():
    sources = Path(_numba.__file__).parent.parent.rglob("*.py")
    assert [p.name for p in sources if "numba.core" in p.read_text("utf-8")] == ["_numba.py"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(caching, "cache_folder", caching.cache_folder.__wrapped__)
    return tmp_path / "cache"


def twice(x):
    return x + x


def is_loaded(x):
    """Whether a kernel that is declared afresh, as in a new process, comes from the disk."""
    compiled = kernel(twice)
    assert compiled(x) == 2 * x
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:900] + bytes(200) + b[1100:]],
    ids=["empty", "truncated", "hole"],
)
def test_a_damaged_file_is_compiled_anew_and_mended(folder, damage):
    assert not is_loaded(1)
    (path,) = folder.rglob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert not is_loaded(1) and is_loaded(1)


def test_one_signature_never_gets_the_code_of_another(folder):
    assert not is_loaded(1) and not is_loaded(0.25)
    one, other = folder.rglob("*.nbc")
    one.write_bytes(other.read_bytes())
    assert is_loaded(1) != is_loaded(0.25)


def test_a_full_disk_stops_no_run(folder, monkeypatch):
    def fail(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert not is_loaded(1)
    assert not any(path.is_file() for path in folder.rglob("*"))


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
def test_bounds_checking_reaches_helpers_and_the_arrays_in_records():
    @helper
    def write(records, index):
        records[0].values[index] = 1

    run = numba.njit(lambda records, index: write(records, index))
    records = np.zeros(2, [("values", "f8", 3)])
    run(records, 2)
    with pytest.raises(IndexError):
        run(records, 3)
