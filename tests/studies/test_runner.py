import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from studies.peers import GP, GPLL, TINY, assert_same_runs, fits, probe, run

from sapwood import Layered
from sapwood.estimators import GeneticRegressor
from sapwood.formula import Formula
from sapwood.report import write_study_report
from sapwood.studies import (
    PROBLEMS,
    DataProblem,
    FormulaProblem,
    Method,
    Study,
    load_results,
    runner,
)
from sapwood.studies.descriptions import describe


def line(**changes):
    return FormulaProblem(**{"name": "line", "formula": "2*x", "ranges": {"x": (0, 1)}} | changes)


def test_each_row_of_runs_csv_is_the_fit_that_a_user_would_get(tmp_path):
    results = run(Study(["F2"], [GP, GPLL], seeds=[5]), tmp_path)
    rows = pd.read_csv(tmp_path / "runs.csv")
    assert " ".join(rows) == (
        "problem method seed train_error test_error size best_generation row_evaluations "
        "seconds formula"
    )
    train, validation, test = PROBLEMS["F2"].sample(5)
    for row, sampling in zip(rows.itertuples(), [None, Layered()], strict=True):
        model = GeneticRegressor(**TINY, sampling=sampling, random_state=5)
        history = model.fit(*train, *validation).history_
        formula = Formula.parse(row.formula)
        assert formula == model.formula_
        assert row.test_error == pytest.approx(abs(formula(test.X) - test.y).mean())
        assert row.train_error == pytest.approx(abs(formula(train.X) - train.y).mean())
        assert (row.size, row.best_generation) == (formula.size, model.best_generation_)
        assert row.row_evaluations == history["row_evaluations"].iloc[-1]
    by_generation = history.groupby("generation").last()
    assert results.curves("F2", "gpll", "layer")[5].tolist() == by_generation["layer"].tolist()
    assert results.curves("F2", "gpll", "train_error")[5].iloc[-1] == pytest.approx(
        history["train_loss"].iloc[-1]
    )
    *_, last = model.staged_predict(test.X)
    assert results.curves("F2", "gpll", "test_error")[5].iloc[-1] == pytest.approx(
        abs(last - test.y).mean()
    )


@pytest.mark.parametrize("metric", ["mae", "mse", "rmse", "nrmse"])
def test_metrics(tmp_path, metric):
    train, _, test = line().sample(0)
    residuals = Ridge().fit(*train).predict(test.X) - test.y
    rmse = np.sqrt(np.mean(residuals**2))
    expected = {
        "mae": abs(residuals).mean(),
        "mse": rmse**2,
        "rmse": rmse,
        "nrmse": rmse / test.y.std(),
    }
    results = run(Study([line()], {"ridge": Ridge()}, 1, metric=metric), tmp_path)
    assert results.runs["test_error"].item() == pytest.approx(expected[metric])


def test_classifiers_errors_are_fractions(tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 2))
    problem = DataProblem("sign", X, np.where(X[:, 0] * X[:, 1] > 0, "yes", "no"))
    methods = [Method("bs", params=TINY), Method("logistic", LogisticRegression())]
    errors = run(Study([problem], methods, 2), tmp_path).runs["test_error"]
    assert errors.between(0, 1).all() and errors.max() > 0.2
    np.testing.assert_allclose(errors * 20, np.round(errors * 20))


def test_methods_share_each_seeds_data(tmp_path):
    run(Study([line(noise=0.1)], [probe(tmp_path, "a"), probe(tmp_path, "b")], 3), tmp_path / "out")
    seen = [(seed, x, y) for seed, _, x, y in fits(tmp_path)]
    assert seen[::2] == seen[1::2]
    assert len({x for _, x, _ in seen}) == 3


def test_a_study_may_grow_and_shrink_and_no_run_is_done_twice(tmp_path):
    a, b, out = probe(tmp_path, "a"), probe(tmp_path, "b"), tmp_path / "out"
    whole = Study([line(), "F1"], [a, b], 3)
    run(Study([line()], [a], 2), out)
    grown = run(whole, out)
    assert run(Study(["F1"], [b], [2]), out).runs["method"].tolist() == ["b"]
    assert_same_runs(run(whole, out), grown)
    assert len(fits(tmp_path)) == 12
    assert_same_runs(run(whole, tmp_path / "fresh"), grown)


def forest(**params):
    return {"m": RandomForestRegressor(2, **params)}


def stopping_after(n):
    sampling = Layered(stop=lambda layer, patience: len(layer) > n)
    return {"m": GeneticRegressor(**TINY, sampling=sampling)}


@pytest.mark.parametrize(
    ("methods", "changed", "message"),
    [
        (forest(), Study([line(noise=0.1)], forest(), 1), "'line' .*noise was 0.0, is 0.1"),
        (forest(), Study([line()], forest(), 1, metric="rmse"), "metric was"),
        (forest(), Study([line()], forest(max_features=1), 1), "'m' .*max_features was 1.0"),
        (forest(), Study([line()], {"m": Ridge()}, 1), "class was"),
        (stopping_after(2), Study([line()], stopping_after(3), 1), "sampling.stop was"),
    ],
)
def test_a_changed_study_is_refused_and_the_old_one_kept(tmp_path, methods, changed, message):
    old = run(Study([line()], methods, 1), tmp_path)
    with pytest.raises(ValueError, match=message):
        run(changed, tmp_path)
    assert run(Study([line()], methods, 1), tmp_path).runs.equals(old.runs)


def test_runs_of_another_release_are_not_mixed_in(tmp_path, monkeypatch):
    run(Study([line()], forest(), 1), tmp_path)
    monkeypatch.setattr(runner, "_versions", lambda package: {"sapwood": "99"})
    with pytest.raises(ValueError, match="software has changed"):
        run(Study([line()], forest(), 2), tmp_path)


def test_a_failed_run_is_recorded_and_retried_only_on_request(tmp_path):
    study, out = Study([line()], [probe(tmp_path)], 3), tmp_path / "out"
    (tmp_path / "raise-1").touch()
    results = run(study, out)
    assert results.runs["seed"].tolist() == [0, 2]
    assert results.summary()[["runs", "failed"]].to_numpy().tolist() == [[2, 1]]
    assert "RuntimeError: told to fail" in (out / "failures.csv").read_text()
    (tmp_path / "raise-1").unlink()
    assert len(run(study, out).failures) == 1
    assert len(run(study, out, retry_failed=True).runs) == 3
    assert not (out / "failures.csv").exists()


def test_a_method_that_only_failed_can_be_corrected_in_place(tmp_path):
    assert len(run(Study([line()], {"m": Ridge(-1)}, 2), tmp_path).failures) == 2
    assert len(run(Study([line()], {"m": Ridge(1)}, 2), tmp_path).runs) == 2


def test_ctrl_c_inside_a_kernel_is_no_failed_run(tmp_path):
    def interrupt(generation):
        raise SystemError from KeyboardInterrupt()

    with pytest.raises(KeyboardInterrupt):
        run(Study([line()], [GP, Method("m", "gp", {"callback": interrupt})], 1), tmp_path)
    results = load_results(tmp_path)
    assert (len(results.runs), len(results.failures), results.n_missing) == (1, 0, 1)


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"runs\.csv"):
        run(Study([line()], forest(), 1), tmp_path)
    assert (tmp_path / "runs.csv").read_text() == "mine"


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "folders" / "format-1", tmp_path / "old"))


def test_format_1_opens(stored):
    results = load_results(stored)
    assert (results.methods, len(results.runs), len(results.failures)) == (["gpll", "bad"], 2, 2)
    assert results.curves("line", "gpll", "layer").iloc[-1].tolist() == [3, 3]
    assert [Formula.parse(text).size for text in results.runs["formula"]] == [*results.runs["size"]]
    assert "<svg" in write_study_report(results).read_text(encoding="utf-8")


def test_a_later_format_or_a_damaged_file_gets_a_clear_error(stored):
    with closing(sqlite3.connect(stored / "study.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="later Sapwood"):
        load_results(stored)
    (stored / "study.sqlite").write_text("not a database " * 20)
    with pytest.raises(OSError, match="cannot use"):
        run(Study([line()], forest(), 1), stored)


PATIENCE = 5


def has_lasted(layer, patience):
    return len(layer) > PATIENCE


def test_a_functions_globals_are_part_of_the_study(monkeypatch):
    before = describe(has_lasted)
    monkeypatch.setitem(has_lasted.__globals__, "PATIENCE", 1)
    assert describe(has_lasted) != before
