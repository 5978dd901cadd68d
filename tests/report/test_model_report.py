import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

from sapwood import (
    Formula,
    GeneticClassifier,
    GeneticRegressor,
    SymbolicClassifier,
    SymbolicRegressor,
    operator,
    report,
)
from sapwood.assessment import Baselines, hold_out

NAMES = ["<script>", "=1+1", "*/", r"$\x$"]
LABELS = ["</svg><script>", "$x$", "_c"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(1, 3, (500, 4)), columns=NAMES)
    a, b, c, d = X.to_numpy().T
    return X, pd.Series(2.5 * a * b + c / d + rng.normal(0, 0.05, 500), name="</title>$y$")


@pytest.fixture(scope="module")
def regression(data):
    split = hold_out(*data)
    model = SymbolicRegressor(effort=0.1, max_size=15, random_state=0)
    return model.fit(split.X, split.y), split


@pytest.fixture(scope="module")
def page(regression, tmp_path_factory):
    model, split = regression
    path = tmp_path_factory.mktemp("report") / "page.html"
    held_out = {"X_test": split.X_test, "y_test": split.y_test}
    return report.write_report(model, split.X, split.y, path, notes=NAMES, **held_out)


def read(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def texts(soup, selector):
    return [element.get_text() for element in soup.select(selector)]


def test_the_page_holds_each_member_with_its_own_score(page, regression):
    model, split = regression
    soup = read(page)
    assert texts(soup, "#formula .text") == list(map(str, model.front_["formula"]))
    assert model.formula_ == model.front_["formula"][model.choice_]
    assert soup.select_one("input[checked]")["id"] == f"pick-{model.choice_}"
    headlines = texts(soup, ".headline")
    assert headlines[model.choice_] == f"R² on 125 held-out rows: {model.score(*split.scored):.4f}"
    assert "no better than guessing the mean" in soup.select_one("#formula .of-0").get_text()
    assert len(soup.select("th.c")) == len(model.intervals(split.X, split.y).names) > 0


def test_a_score_from_other_searches_is_shown_for_the_choice_alone(regression, tmp_path):
    model, split = regression
    given = Baselines(model, split).assess(model)._replace(method="From <other> searches.")
    given.predictions["predicted"] += 1000
    soup = read(report.write_report(model, split.X, split.y, tmp_path / "p.html", assessment=given))
    chosen, other = (soup.select_one(f"#formula .of-{row}").text for row in (model.choice_, 0))
    assert given.headline in chosen and given.method in chosen
    assert "are on the training rows" in other and "No rows were held out" not in other
    assert {"held out", "1000"} <= set(texts(soup, f"main .of-{model.choice_} svg text"))
    assert "held out" not in texts(soup, "main .of-0 svg text")


def test_names_stay_text_and_nothing_is_fetched(page):
    soup = read(page)
    assert len(soup.select("script")) == 1 and soup.title.text == "A formula for </title>$y$"
    for selector in ("mi", "svg text", "li"):
        assert set(NAMES) <= set(texts(soup, selector))
    for element in soup.find_all():
        for name in ("src", "href", "xlink:href"):
            assert element.get(name, "#").startswith(("#", "data:"))
    ids = [element["id"] for element in soup.select("[id]")]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_get_a_confusion_matrix_and_calibration(data, tmp_path, n_classes):
    X, y = data[0], pd.qcut(data[1], n_classes, labels=LABELS[:n_classes]).astype(str)
    model = SymbolicClassifier(effort=0.03, max_size=14, random_state=0).fit(X, y)
    soup = read(report.write_report(model, X, y, tmp_path / "page.html"))
    assert {"Confusion matrix", "Calibration", *LABELS[:n_classes]} <= set(texts(soup, "svg text"))
    assert len(soup.select("script")) == 1 and soup.select("th.c")
    assert "No rows were held out" in soup.text
    counts = [int(text.get_text()) for text in report.plot_confusion(model, X, y).axes[0].texts]
    assert counts == pd.crosstab(y, model.predict(X)).to_numpy().ravel().tolist()


@pytest.mark.parametrize("kind", [GeneticRegressor, GeneticClassifier])
def test_classic_gp_on_arrays_gets_a_page_whose_python_repeats_the_fit(table, tmp_path, kind):
    X, y = table[0], table[1] > 9 if kind is GeneticClassifier else table[1]
    model = kind(population_size=40, n_generations=6, random_state=3).fit(X, y)
    soup = read(report.write_report(model, X, y, tmp_path / "page.html"))
    assert texts(soup, "#formula .text") == [str(model.formula_)] and not soup.select("#front")
    names = {"X": X, "y": y}
    exec(soup.select_one("#python").text, names)
    assert names["model"].formula_ == model.formula_


def test_an_effect_is_the_mean_prediction_over_the_rows(table):
    X, y = table
    model = SymbolicRegressor(effort=0.001, random_state=0).fit(X, y)
    model.formula_ = Formula.parse("x0*x1 + x2", model.formula_.columns)
    ax = Figure().add_subplot()
    assert report.plot_effect(model, X, y, 0, ax=ax) is ax.figure
    steps, curve = ax.lines[-1].get_data()
    assert curve == pytest.approx(steps * X[:, 1].mean() + X[:, 2].mean())
    with pytest.raises(ValueError, match="'x7', which is not a column"):
        report.plot_effect(model, X, y, "x7")


def test_long_tables_are_thinned(regression):
    model, split = regression
    figure = report.plot_residuals(model, *split)
    training, held_out = figure.axes[0].lines[:2]
    assert len(training.get_xdata()) == 300 < len(split.y)
    assert np.add(*held_out.get_data()) == pytest.approx(split.y_test.to_numpy())


def test_own_operators_and_losses_go_by_name_and_the_python_runs(table, tmp_path):
    def pinball(y, prediction):
        return np.maximum(0.9 * (y - prediction), 0.1 * (prediction - y))

    softplus = operator(lambda a: np.log(1 + np.exp(a)), name="softplus")
    X = table[0] - 2
    y = 2 * softplus(3 * X[:, 0])
    settings = {"operators": ["+", softplus, np.sinh], "loss": pinball, "max_size": 8}
    model = SymbolicRegressor(**settings, effort=0.02, random_state=0).fit(X, y)
    soup = read(report.write_report(model, X, y, tmp_path / "page.html"))
    assert "softplus" in texts(soup, "mi") and "where softplus(a) = log(1 + exp(a))" in soup.text
    assert "pinball loss" in texts(soup, "svg text") and soup.select("th.c")
    names = {"X": X, "y": y, "softplus": softplus, "pinball": pinball}
    exec(soup.select_one("#python").text, names)
    assert names["model"].formula_ == model.formula_
