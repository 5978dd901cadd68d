import os
import subprocess
import sys

from sapwood.kernels import compiling

SCRIPT = """
import numpy as np, sapwood
X = np.arange(40.0).reshape(20, 2)
model = sapwood.GeneticRegressor(n_generations=5, operators="+ sin", random_state=0)
print(model.fit(X, X[:, 0] ** 2).formula_)
"""


def start(folder, hash_seed):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "PYTHONHASHSEED": hash_seed}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, **pipes)


def test_two_first_runs_at_once_then_one_that_compiles_nothing(tmp_path):
    first = [process.communicate() for process in [start(tmp_path, "1"), start(tmp_path, "2")]]
    assert any(errors.count("compiling its kernels") == 1 for _, errors in first)
    files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}

    formula, errors = start(tmp_path, "3").communicate()
    assert errors == ""
    assert formula == first[0][0] == first[1][0] != ""
    assert files == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")} != {}


def test_works_with_no_writable_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(compiling, "cache_folder", compiling.cache_folder.__wrapped__)
    assert compiling.cache_folder() is None
    assert compiling.kernel(lambda x: x + 1)(1) == 2
