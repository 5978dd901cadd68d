import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from studies.peers import run

from sapwood import Layered
from sapwood.studies import read_study

EXAMPLES = Path(__file__).parents[2] / "examples" / "studies"
PROBLEM, METHOD = 'problems = ["F1"]\n', 'methods = ["gp"]\n'
FORMULA = METHOD + '[[problems]]\nname = "p"\nformula = "log(x)"\n'
NAMED = PROBLEM + '[[methods]]\nname = "m"\n'


def write(folder, text):
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return folder / "study.toml"


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    study = read_study(path)
    built = [repr(method.build("regression")) for method in study.methods]
    assert len(set(built)) == len(built) > 1


def test_every_kind_of_entry(tmp_path):
    (tmp_path / "t.csv").write_text("a;b;y\n" + "".join(f"{i},5;{i % 3};{i}\n" for i in range(20)))
    text = """\ufeff
        seeds = [7, 3]
        metric = "rmse"
        baseline = "scaled"
        problems = [
            "nguyen-1",
            { name = "law", formula = "a*b", ranges = { a = [0, 1], b = [1, 2] }, noise = 0.1 },
            { name = "t", table = "t.csv", target = "Y", ignore = ["b"], options.decimal = "," },
        ]
        [[methods]]
        name = "gpll"
        params = { n_generations = 2, constants = "None", sampling.growth = 3 }
        sweep = { sampling__patience = [3, 6], population_size = [10] }
        [[methods]]
        name = "scaled"
        estimator = "sklearn.pipeline.Pipeline"
        params.fit__alpha = 2
        params.steps = [
            ["scale", { estimator = "sklearn.preprocessing.StandardScaler" }],
            ["fit", { estimator = "sklearn.linear_model.Ridge", params.fit_intercept = false }],
        ]
    """
    study = read_study(write(tmp_path, text))
    _, layered, scaled = (method.build("regression") for method in study.methods)
    assert layered.sampling == Layered(growth=3, patience=6)
    assert (scaled["fit"].alpha, scaled["fit"].fit_intercept) == (2, False)
    results = run(study, tmp_path / "out")
    assert results.methods == ["gpll-3-10", "gpll-6-10", "scaled"]
    assert (results.problems, results.seeds) == (["Nguyen-1", "law", "t"], [3, 7])
    assert len(results.runs) == 18
    assert results.cells["t", "scaled"].problem["columns"] == ["a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("runs = = 3", "study.toml: .*line 1"),
        ("a = " + "[" * 5000, "nested too deeply|study.toml"),
        (METHOD, "problems: Field required"),
        (METHOD + "problems = []", "at least one problem"),
        (PROBLEM + METHOD + "run = 3", "unknown key 'run'; did you mean runs"),
        (PROBLEM + METHOD + "runs = 0", "runs: .*greater than or equal to 1"),
        (PROBLEM + METHOD + "runs = 1_000_000_000_000", "runs: .*less than"),
        (PROBLEM + METHOD + "seeds = [1, 1]", "distinct"),
        (PROBLEM + METHOD + "seeds = [1]\nruns = 2", "either seeds"),
        (PROBLEM + METHOD + 'metric = "r2"', "unknown metric"),
        (PROBLEM + METHOD + 'baseline = "gpll"', "unknown baseline"),
        (METHOD + 'problems = ["Keizer-1"]', "did you mean Keijzer-1"),
        (METHOD + 'problems = ["gpll", "F1"]', "'F1' is listed 2 times"),
        (METHOD + '[[problems]]\nname = "F1"\nnoise = 0.1', "problem 'F1': give a built-in's"),
        (FORMULA, "problem 'p': ranges: Field required"),
        (FORMULA + "ranges.x = [2, 1]", "low below high"),
        (FORMULA + "ranges.x = [0, nan]", "finite"),
        (FORMULA + "ranges.x = [0, 1, 1e-300]", "at most 100,000,000"),
        (FORMULA + "ranges = { x = [1, 2], y = [0, 1, 0.1] }", "a step for every variable"),
        (FORMULA + "ranges.x = [-1, 1]", "problem 'p': .*no finite value at x = -"),
        (FORMULA + "ranges.y = [1, 2]", r"problem 'p': .*\['x'\]"),
        (FORMULA + "ranges.x = [1, 2]\nruns = 5", "move 'runs' to the top"),
        (NAMED, "unknown preset 'm'"),
        (PROBLEM + '[[methods]]\nname = "gp"\npopulation_size = 9', "unknown key 'population_"),
        (NAMED + 'estimator = "gp"\nparams.generations = 5', "did you mean n_generations"),
        (NAMED + 'estimator = "gpll"\nparams.sampling.patiance = 5', "did you mean patience"),
        (NAMED + 'estimator = "gpll"\nparams.sampling.patience = 0', "method 'm'.*patience"),
        (NAMED + 'estimator = "absent.Model"', "cannot import"),
        (NAMED + 'estimator = "sklearn.svm.SVC"', "cannot be used for regression"),
        (NAMED + 'estimator = "sklearn.decomposition.PCA"', "no fit and predict"),
        (NAMED + 'estimator = "sklearn.pipeline.Pipeline"', "steps"),
        (
            NAMED + 'estimator = "sklearn.pipeline.Pipeline"\n'
            'params.steps = [[1, { estimator = "sklearn.svm.SVR" }]]',
            "cannot take",
        ),
        pytest.param("#" * 1_000_001, "at most 1,000,000 characters", id="long"),
        pytest.param("a . 'b'." * 100_000 + "a = 1", "limit is 50 levels", id="dotted"),
        (NAMED + "sweep.a = " + "[" * 51 + "]" * 51, "limit is 50 levels"),
        (METHOD + 'problems = ["gpll"]\nruns = 1_000_000', "5,000,000 runs"),
        *(
            (NAMED + f'estimator = "{path}"', "not a scikit-learn estimator class")
            for path in ("os.getcwd", "this.s", "numpy.load", "rich.console.Console", "a.__b.C")
        ),
    ],
)
def test_mistakes_are_named_in_one_line_before_anything_is_written(tmp_path, text, message):
    with pytest.raises(ValueError, match=message) as raised:
        run(write(tmp_path, text), tmp_path / "out")
    assert "\n" not in str(raised.value)
    assert not (tmp_path / "out").exists()


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{k}" = {toml(v)}' for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


KEYS = "name formula ranges x noise table target options estimator params sweep sampling stop steps"
WORDS = ["", "F1", "gp", "x", "None", ".", "sklearn.pipeline.Pipeline", "sklearn.svm.SVR", "a\n"]
VALUES = st.recursive(
    st.sampled_from(WORDS) | st.booleans() | st.integers(-2, 3) | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=400)
@given(st.data())
def test_any_value_anywhere_gives_a_study_or_a_value_error(tmp_path_factory, data):
    formula = {"name": "p", "formula": "x", "ranges": {"x": [0, 1]}, "noise": 0}
    table = {"name": "t", "table": "t.csv", "target": 1, "options": {"separator": ","}}
    ours = {"name": "m", "estimator": "gpll", "params": {"sampling": {"stop": "overfitting"}}}
    peer = {"name": "n", "estimator": "sklearn.pipeline.Pipeline", "sweep": {"verbose": [False]}}
    peer["params"] = {"steps": [["fit", {"estimator": "sklearn.svm.SVR"}]]}
    study = {"runs": 1, "title": "t", "problems": [formula, table], "methods": [ours, peer]}
    parts = [study, formula, formula["ranges"], table, table["options"], ours, peer]
    parts += [ours["params"]["sampling"], peer["params"], peer["params"]["steps"][0]]
    part = data.draw(st.sampled_from(parts))
    part[data.draw(st.sampled_from(list(part) if isinstance(part, dict) else [0, 1]))] = data.draw(
        VALUES
    )
    text = "\n".join(f"{key} = {toml(value)}" for key, value in study.items())
    try:
        read = read_study(write(tmp_path_factory.getbasetemp(), text))
        built = [method.build("regression") for method in read.methods]
    except ValueError as error:
        assert "\n" not in str(error)
    else:
        assert all(hasattr(estimator, "predict") for estimator in built)


@settings(max_examples=150)
@given(st.integers(0), st.integers(0, 12), st.text("[]{}.,=\"'\\\n #a0-é\0", max_size=4))
def test_any_slip_in_typing_gives_a_study_or_one_line(tmp_path_factory, place, lost, typed):
    text = (EXAMPLES / "first-study.toml").read_text(encoding="utf-8")
    place %= len(text)
    path = write(tmp_path_factory.getbasetemp(), text[:place] + typed + text[place + lost :])
    try:
        assert len(read_study(path)) > 0
    except ValueError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
