"""Real processes: joblib's workers, a Dask cluster, kills, and two commands at once."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster
from sklearn.datasets import make_friedman1
from studies.peers import GP, GPLL, assert_same_runs, fits, probe, run, wait_until

from sapwood.studies import DataProblem, Study, load_results, runner


@pytest.fixture(scope="module")
def scheduler():
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    scheduler_options = {"allowed_failures": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, scheduler_kwargs=scheduler_options, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(params=["joblib", "dask"])
def spread(request):
    if request.param == "dask":
        return {"scheduler": request.getfixturevalue("scheduler")}
    return {"n_jobs": 2}


def test_results_are_the_same_on_workers_also_when_one_is_killed(tmp_path, spread):
    table = DataProblem("table", *make_friedman1(60, random_state=0))
    study = Study(["F9", table], [GP, GPLL, probe(tmp_path)], 4)
    alone = run(study, tmp_path / "alone")
    (tmp_path / "die-once-2").touch()
    together = run(study, tmp_path / "together", **spread)
    assert not (tmp_path / "die-once-2").exists()
    assert len(together.runs) == 24
    assert_same_runs(alone, together)
    assert alone.curves("F9", "gpll", "test_error").equals(
        together.curves("F9", "gpll", "test_error")
    )


def test_a_run_that_always_kills_its_worker_fails_alone(tmp_path, spread):
    (tmp_path / "die-1").touch()
    results = run(Study(["F1"], [probe(tmp_path)], 6), tmp_path / "out", **spread)
    assert results.runs["seed"].tolist() == [0, 2, 3, 4, 5]
    assert "process died" in results.failures["failure"].item()


def test_workers_with_another_release_are_refused(tmp_path, scheduler, monkeypatch):
    monkeypatch.setattr(runner, "_versions", lambda package: {"sapwood": "0.0.0"})
    with pytest.raises(ValueError, match="a Dask worker has sapwood"):
        run(Study(["F1"], [GP], 1), tmp_path, scheduler=scheduler)
    assert load_results(tmp_path).n_missing == 1


@pytest.fixture
def start(tmp_path):
    (tmp_path / "study.toml").write_text(
        'runs = 6\nproblems = ["F1"]\n[[methods]]\nname = "probe"\n'
        f"estimator = 'studies.peers.Probe'\nparams.folder = '{tmp_path}'\n"
    )
    started = []

    def start(jobs):
        program = "from sapwood.cli import main; main()"
        arguments = ["study", "study.toml", "--out", "out", "--jobs", str(jobs)]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        command = [sys.executable, "-c", program, *arguments]
        options = {"cwd": tmp_path, "env": environment, "text": True, "errors": "replace"}
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_after_a_kill_only_the_missing_runs_are_done(tmp_path, start):
    (tmp_path / "wait-3").touch()
    process = start(jobs=2)
    wait_until(lambda: len(fits(tmp_path)) == 6 and load_results(tmp_path / "out").n_missing == 1)
    children = psutil.Process(process.pid).children()
    process.kill()
    if os.name == "posix":
        wait_until(lambda: all(map(is_gone, children)))
    (tmp_path / "wait-3").unlink()
    resumed = run(tmp_path / "study.toml", tmp_path / "out")
    assert [seed for seed, *_ in fits(tmp_path)[6:]] == ["3"]
    assert_same_runs(resumed, run(tmp_path / "study.toml", tmp_path / "unbroken"))


def test_two_commands_on_one_folder_take_turns(tmp_path, start):
    (tmp_path / "wait-3").touch()
    first = start(jobs=1)
    wait_until(lambda: len(fits(tmp_path)) == 4)
    second = start(jobs=1)
    assert "waiting" in second.stderr.readline()
    (tmp_path / "wait-3").unlink()
    assert (first.wait(120), second.wait(120)) == (0, 0)
    assert [seed for seed, *_ in fits(tmp_path)] == list("012345")
    assert len((tmp_path / "out" / "runs.csv").read_text().splitlines()) == 7
    assert (tmp_path / "out" / "report.html").read_text(encoding="utf-8").endswith("</html>")
