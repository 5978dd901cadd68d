import html
import os
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_iris
from studies.peers import TINY, assert_same_runs, run

import sapwood
from sapwood import Formula, SymbolicClassifier
from sapwood.report import write_study_report
from sapwood.studies import DataProblem, FormulaProblem, Method, Study
from sapwood.studies.descriptions import describe

QUICK = {"effort": 0.03}


def test_the_preset_classifies_and_reports_every_classs_formula(tmp_path):
    X, y = load_iris(return_X_y=True, as_frame=True)
    three = DataProblem("three", X, np.array(["-1", "<b>", "=c"])[y], validation_fraction=0.2)
    study = Study([three, DataProblem("two", X, y == 1)], [Method("s", "symbolic", QUICK)], 1)
    results = run(study, tmp_path)
    page = html.unescape(write_study_report(results).read_text(encoding="utf-8"))
    for problem, row in zip(study.problems, results.runs.itertuples(), strict=True):
        train, _, test = problem.load().sample(0)
        model = SymbolicClassifier(**QUICK, random_state=0).fit(*train)
        texts = [re.sub(r"^score\('.*'\) = ", "", part) for part in row.formula.split("; ")]
        assert [*map(Formula.parse, texts)] == model.formulas_ and row.formula in page
        assert row.size == model.front_["size"][model.choice_]
        assert row.test_error == pytest.approx(1 - model.score(*test))
    assert "; score('<b>') = " in results.runs["formula"][0]


def own_study(quantile):
    def bump(a):
        return 1 / (1 + a * a)

    def pinball(y, prediction, share):
        return np.maximum(share * (y - prediction), (share - 1) * (y - prediction))

    own = {"operators": ["+", bump], "loss": partial(pinball, share=quantile)}
    methods = [Method("s", "symbolic", QUICK | own), Method("g", "gp", TINY | own)]
    return Study([FormulaProblem("p", "3/(1 + x*x)", {"x": (-3, 3)})], methods, 2)


def test_own_operators_and_losses_reach_the_workers_and_bind_the_folder(tmp_path):
    results = run(own_study(0.5), tmp_path / "a", n_jobs=2)
    assert len(results.runs) == 4 and results.runs["formula"][0] == "3*bump(x)"
    assert_same_runs(results, run(own_study(0.5), tmp_path / "b"))
    assert run(own_study(0.5), tmp_path / "a").runs.equals(results.runs)
    with pytest.raises(ValueError, match=r"method 's' has changed.*loss"):
        run(own_study(0.6), tmp_path / "a")


DESCRIBED = """
import numpy as np, sapwood
from sapwood.studies.descriptions import describe
def ramp(a): return np.maximum(a, 0)
def cost(y, p): return abs(y - p)
model = sapwood.SymbolicRegressor(
    operators={"+", "sin", np.exp, ramp}, loss=cost, start=sapwood.Formula.parse("sin(x)"),
    constraints=sapwood.Constraints(excluded={"a", "b", "c"}), units=sapwood.Units({"x": "m"}, "m"),
)
"""


def test_they_are_described_alike_in_any_process_and_wrapped_or_not():
    command = [sys.executable, "-c", DESCRIBED + "print(describe(model))"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    exec(DESCRIBED, names := {})
    wrapped = [sapwood.operator(names["ramp"]), "exp", "sin", "+"]
    model = names["model"].set_params(operators=wrapped, loss=sapwood.loss(names["cost"]))
    assert printed.strip() == str(describe(model))
