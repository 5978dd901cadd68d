import io
import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from scipy.optimize import curve_fit

import sapwood
from sapwood import SymbolicRegressor
from sapwood.assessment import Baselines, Split, assess, hold_out, replicates
from sapwood.cli import main
from sapwood.learners.base import Learner
from sapwood.learners.regressor import RegressionLearner
from sapwood.search import selection


@pytest.fixture
def fit(tmp_path, monkeypatch):
    """Runs `sapwood fit` on a table whose target is `y`, and saves model.json."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sapwood.cli.checkpoints.user_cache_path", lambda name: tmp_path / "cache")

    def run(table, *options, effort=0.1, status=0):
        table.to_csv("table.csv", index=False)
        arguments = ["table.csv", "--target", "y", "--out", "model.json", "--jobs", 1, *options]
        arguments += ["--effort", effort] if effort else []
        result = CliRunner().invoke(main, ["fit", *map(str, arguments)])
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in options else result

    return run


@pytest.fixture
def searches(monkeypatch):
    """The estimator and the rows of each search, in order."""
    seen, whole = [], SymbolicRegressor.fit

    def noted(model, X, *arguments, **keywords):
        seen.append((model, X))
        return whole(model, X, *arguments, **keywords)

    monkeypatch.setattr(RegressionLearner, "fit", noted)
    return seen


def law(rng, n_rows=100, noise=0.1):
    table = pd.DataFrame(rng.uniform(0.5, 3, (n_rows, 3)), columns=list("abc"))
    return table.assign(y=2.5 * table.a * table.b + table.c + rng.normal(0, noise, n_rows))


def replicated(rng, n_columns=1, jitter=0.003):
    """12 settings of 5 rows. A setting's rows share an error of 0.4, and differ by only 0.05."""
    settings = np.column_stack([rng.permutation(12) + 1.0 for _ in range(n_columns)]).repeat(5, 0)
    X = pd.DataFrame(settings + rng.normal(0, jitter, settings.shape)).add_prefix("x")
    return X.assign(y=2 * X.x0 + rng.normal(0, 0.4, 12).repeat(5) + rng.normal(0, 0.05, 60))


@pytest.mark.parametrize(
    ("n_rows", "n_scored", "words"),
    [(8, 8, "8-fold cross-validation"), (100, 100, "5-fold"), (2400, 600, "a separate search")],
)
def test_the_formula_has_all_rows_and_each_scored_row_is_unseen(
    fit, searches, rng, n_rows, n_scored, words
):
    found = fit(law(rng, n_rows), "--json")
    (model, rows), *scoring = searches
    assert len(rows) == found["rows"] == n_rows
    assert found["formula"] == str(model.formula_) == str(sapwood.load("model.json").formula_)
    unseen = [row for _, X in scoring for row in rows.index.difference(X.index)]
    assert len(unseen) == len(set(unseen)) == found["held_out_rows"] == n_scored
    assert f"all {n_rows:,} rows" in found["score_method"] and words in found["score_method"]
    assert sum(searcher.effort for searcher, _ in scoring) <= model.effort * 1.001


def test_the_score_is_that_of_the_searches_that_did_not_see_the_row(searches, rng):
    X = law(rng, 30, noise=2)
    y = X.pop("y")
    found = assess(SymbolicRegressor(effort=0.1, random_state=0), X, y)
    errors = [model.predict(X.drop(seen.index)) - y.drop(seen.index) for model, seen in searches]
    assert found.score == pytest.approx(1 - np.mean(pd.concat(errors) ** 2) / y.var(ddof=0))


@pytest.mark.parametrize(
    ("limit", "options", "n_searches"), [(2, [], 6), (0.5, [], 2), (0.6, ["--stability", 3], 5)]
)
def test_the_time_limit_is_for_all_the_searches(fit, monkeypatch, rng, limit, options, n_searches):
    limits = []
    monkeypatch.setattr(selection, "seconds_to_finalise", lambda time, _: limits.append(time) or 0)
    fit(law(rng), "--time-limit", limit, *options, effort=None)
    assert len(limits) == n_searches and sum(limits) == pytest.approx(limit)


def test_a_training_score_never_takes_the_place_of_a_missing_score(fit, rng):
    text = fit(law(rng, 2), "--task", "regression").stdout
    assert "There is no score. The table has too few rows" in text and "R²" not in text
    found = fit(law(rng, 2), "--json")
    assert (found["score"], found["scores"], found["held_out_rows"]) == (None, None, 0)


def test_ctrl_c_during_the_scoring_loses_nothing(fit, searches, rng, monkeypatch):
    def pressed(*_, **__):
        saved.append(str(sapwood.load("model.json").formula_))
        raise KeyboardInterrupt

    table, saved = law(rng), []
    unbroken = fit(table, "--json")
    with monkeypatch.context() as patch:
        patch.setattr("sapwood.assessment.assess", pressed)
        stopped = fit(table, "--json", status=130)
    assert saved == [stopped["formula"]] == [unbroken["formula"]]
    assert stopped["interrupted"] and stopped["score"] is None
    searches.clear()
    assert fit(table, "--json", "--resume") == unbroken
    assert [len(X) for _, X in searches] == [80] * 5


def test_a_label_of_one_row_leaves_a_finite_baseline_and_a_true_verdict(fit, rng):
    table = law(rng).assign(kind=["rare", *rng.choice(["p", "q"], 99)])
    found = fit(table, "--json")
    assert found["score"] > 0.99 > found["scores"]["linear"]["r2"] > 0.7
    assert found["warnings"] == []


def test_a_column_that_varies_only_in_held_out_rows_does_not_sway_the_baseline(rng):
    X = law(rng).assign(rare=[0.0] * 99 + [1e6], level=[7.0] * 99 + [9.0])
    y = X.pop("y")
    model = SymbolicRegressor(effort=0.05, random_state=0).fit(X[:75], y[:75])
    found = Baselines(model, Split(X[:75], y[:75], X[75:], y[75:])).assess(model)
    assert found.scores["linear"]["r2"] > 0.7 and found.verdict == []


@pytest.mark.parametrize("n_rows", [6, 64])
def test_a_close_fit_to_a_skewed_target_beats_the_mean(fit, rng, n_rows):
    a = np.exp(rng.normal(0, 1.5, n_rows))
    found = fit(pd.DataFrame({"a": a, "y": 365 * a**1.5 * rng.normal(1, 0.002, n_rows)}), "--json")
    assert found["score"] > 0.99 and "guessing the mean" not in str(found["warnings"])


def test_a_templates_constants_come_from_all_rows(fit, rng):
    def decay(x, b1, b2, b3):
        return np.exp(-b1 * x) / (b2 + b3 * x)

    x, truth = rng.uniform(0.5, 6, 54), [0.17, 0.005, 0.012]
    y = decay(x, *truth) + rng.normal(0, 3, 54)
    found = fit(pd.DataFrame({"x": x, "y": y}), "--template", "exp(-b1*x)/(b2 + b3*x)", "--json")
    constants = [*found["templates"][0]["constants"].values()]
    assert constants == pytest.approx(curve_fit(decay, x, y, truth)[0], rel=5e-3)
    assert [*sapwood.load("model.json").templates_["constants"][0].values()] == constants


@pytest.mark.parametrize(("n_columns", "jitter"), [(1, 0), (1, 0.003), (3, 0.02)])
def test_replicates_stay_on_one_side_of_every_split(fit, searches, rng, n_columns, jitter):
    table = replicated(rng, n_columns, jitter)
    found = fit(table, "--json", effort=0.3)
    assert found["scores"]["formula"]["rmse"] > 0.25 and found["size"] <= 12
    assert "or their replicates" in found["score_method"]
    for rows in [*(X for _, X in searches), hold_out(table.drop(columns="y"), table.y).X]:
        assert set(rows.x0.round().value_counts()) == {5}


@pytest.mark.parametrize("draw", [np.linspace, np.geomspace, np.random.default_rng(0).uniform])
def test_the_rows_of_a_dense_curve_are_scored_between_their_neighbours(draw):
    groups = replicates(pd.DataFrame({"x": draw(1, 100, 200)}))
    assert len(set(groups)) > 100 and np.bincount(groups).max() <= 10


@pytest.mark.parametrize("has_classes", [False, True])
def test_the_page_and_the_terminal_give_one_table_and_one_score(fit, rng, tmp_path, has_classes):
    table = law(rng, noise=1)
    table["y"] = table.y > 9 if has_classes else table.y
    text = fit(table, "--intervals", "--report", "page.html").stdout
    page = BeautifulSoup((tmp_path / "page.html").read_text(encoding="utf-8"), "html.parser")
    shown = [[cell.text for cell in row.select("td")] for row in page.select("#constants tbody tr")]
    printed = text.partition("standard error\n")[2].splitlines()
    assert shown and shown == [line.split()[-4:] for line in printed]
    headline, method = (line for line in text.splitlines() if "held-out" in line or "never" in line)
    assert headline in page.text and method in page.text
    assert "sapwood export model.json --member 0" in page.text


def test_the_front_shows_the_number_that_member_takes(fit, rng):
    table = law(rng)
    header, *rows = fit(table).stdout.partition("on new ones.\n")[2].splitlines()
    assert header.split()[:2] == ["member", "size"] and len(rows) > 2
    for row in rows:
        member, _, _, _, formula = row.lstrip("> ").split(maxsplit=4)
        arguments = ["predict", "model.json", "table.csv", "--member", member]
        output = pd.read_csv(io.StringIO(CliRunner().invoke(main, arguments).stdout))
        assert output.prediction.to_numpy() == pytest.approx(sapwood.Formula.parse(formula)(table))


@pytest.mark.parametrize("damage", [lambda text: text[:200], lambda text: "", lambda text: "{}"])
def test_resume_passes_over_a_damaged_checkpoint(fit, rng, tmp_path, monkeypatch, damage):
    def stopping(model, search, *arguments, whole=Learner._follow):
        def generations():
            yield next(search)
            yield next(search)
            raise KeyboardInterrupt

        return whole(model, generations(), *arguments)

    table = law(rng, noise=1)
    unbroken = fit(table, "--json")
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "_follow", stopping)
        fit(table, status=130)
        fit(table, status=130)
    damaged, good = tmp_path.glob("*.checkpoint")
    damaged.write_text(damage(damaged.read_text()))
    good.rename("aside")
    assert f"{damaged.name} is damaged" in fit(table, "--resume", status=1).stderr
    (tmp_path / "aside").rename(good)
    assert fit(table, "--resume", "--json") == unbroken


def test_each_units_reading_is_shown(fit, rng):
    table = law(rng).drop(columns="c").assign(y=lambda table: table.a * table.b)
    result = fit(table, "--unit", "a=N", "--unit", "b=m", "--unit", "y=Nm")
    assert "N is read as newton." in result.stderr
    assert "Nm is read as meter * newton." in result.stderr
