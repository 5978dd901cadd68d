import html
import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner

import sapwood
from sapwood import Formula, GeneticRegressor, SymbolicClassifier, SymbolicRegressor, report
from sapwood.cli import main
from sapwood.report.figures import told_apart
from sapwood.studies import Method, Study, run_study
from sapwood.tables import load_dataset

LONG = [f"Mass of the {part} in the mixture (kg in a m^3)" for part in ("cement", "slag", "water")]
CLASSES = [f"Diabetes type {number} mellitus" for number in range(1, 9)]
A4 = 688  # the width inside the margins, in CSS pixels

# Runs in a page that holds the report in a frame of each width, and picks each member in turn.
PROBE = """
const sticksOut = (inner, outer) => {
  const [a, b] = [inner.getBoundingClientRect(), outer.getBoundingClientRect()];
  return Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) > 1;
};
const views = [];
for (const {contentDocument: page} of document.querySelectorAll("iframe")) {
  const shown = query => [...page.querySelectorAll(query)].filter(e => e.getClientRects().length);
  const view = () => views.push({
    members: shown("#formula .member").map(e => e.querySelector(".text").textContent),
    layouts: shown(".formula").map(e => [...e.children].filter(c => c.offsetHeight).length),
    plots: shown("main svg").map(e => e.getAttribute("aria-label")),
    font: Math.min(99, ...shown("math").map(e => parseFloat(getComputedStyle(e).fontSize))),
    cut: [
      ...shown("math, .name").filter(e => sticksOut(e, e.closest(".formula"))),
      ...shown("#constants").filter(e => sticksOut(e, e.parentNode)),
      ...shown("svg text").filter(e => sticksOut(e, e.closest("svg"))),
      ...shown("html, pre, dd, .row, .row code").filter(e => e.scrollWidth > e.clientWidth + 1),
    ].map(e => `${page.defaultView.innerWidth} ${e.tagName} ${e.textContent.slice(0, 80)}`),
  });
  view();
  for (const dot of page.querySelectorAll("#front [class^='dot-'] use")) {
    dot.dispatchEvent(new MouseEvent("click", {bubbles: true}));
    view();
  }
}
document.body.textContent = JSON.stringify(views);
"""


def views_in_chromium(page):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    screen, frames = page.read_text(encoding="utf-8"), page.with_name("frames.html")
    paper = screen.replace("@media screen", "@media speech").replace("@media print", "@media all")
    frames.write_text(
        '<meta charset="utf-8">'
        + "".join(
            f'<iframe width="{width}" height="800" srcdoc="{html.escape(source)}"></iframe>'
            for width, source in [(1280, screen), (390, screen), (A4, paper)]
        )
        + f"<script>onload = () => {{{PROBE}}}</script>",
        encoding="utf-8",
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom "
    flags += "--disable-background-networking --disable-component-update --hide-scrollbars"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags.split(), f"--user-data-dir={page.with_name('profile')}"]
    done = subprocess.run([*command, frames.as_uri()], capture_output=True, timeout=300, check=True)
    return json.loads(BeautifulSoup(done.stdout.decode(), "html.parser").body.text)


def assert_whole(page):
    views = views_in_chromium(page)
    assert [cut for view in views for cut in view["cut"]] == []
    assert all(set(view["layouts"]) <= {1} and view["font"] >= 15 for view in views)
    return views


def read(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def texts(soup, selector):
    return [element.get_text() for element in soup.select(selector)]


@pytest.fixture(scope="module")
def mixture():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(1, 3, (200, 3)), columns=LONG)
    a, b, c = X.to_numpy().T
    y = pd.Series(1e7 * ((a + 0.8 * b) / c + np.log(a) + rng.normal(0, 0.02, 200)))
    y.name = "Compressive strength of the concrete after curing (Pa)"
    return SymbolicRegressor(effort=0.05, max_size=20, random_state=0).fit(X, y), X, y


@pytest.fixture(scope="module")
def diagnoses(mixture):
    _, X, y = mixture
    y = pd.qcut(y, len(CLASSES), labels=CLASSES).astype(str)
    return SymbolicClassifier(effort=0.02, max_size=60, random_state=0).fit(X, y), X, y


def test_each_member_is_whole_on_a_screen_a_phone_and_paper(mixture, tmp_path):
    model = mixture[0]
    views = assert_whole(report.write_report(*mixture, tmp_path / "page.html"))
    for view, row in zip(views, [model.choice_, *range(len(model.front_))] * 3, strict=True):
        formula = model.front_["formula"][row]
        assert view["members"] == [str(formula)]
        assert {name for name in view["plots"] if name.startswith(("Resid", "Effect"))} == {
            f"Residuals, formula {row + 1}",
            *(f"Effect of {name}" for name in formula.variables),
        }


def test_many_classes_are_whole(diagnoses, tmp_path):
    assert_whole(report.write_report(*diagnoses, tmp_path / "page.html"))


def test_a_tree_of_any_size_and_shape_is_whole(tmp_path):
    names = ["a", "WWWWWWWWWWWWWW", "superplasticizer", "混凝土抗压强度的平均值", "W" * 200]
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, 5)), columns=names)
    model = GeneticRegressor(population_size=10, n_generations=1, random_state=0).fit(X, X["a"])
    shapes = ["1/(1 + {})", "sqrt({} + 2)", "sin({})", "1.5**tanh({})", "abs({})", "-({})"]
    shapes += ["max({}, -1.2345678901234567e-100)", "tanh({})**1.2345678901234567"]
    terms = []
    for shape in shapes:
        for name in names:
            text = f"`{name}`"
            for _ in range(12):
                text = shape.format(text)
            terms += [text, "*".join([f"`{name}`"] * 9) + f"/(`{name}` + 1)"]
    model.formula_ = Formula.parse(" + ".join(terms), names)
    assert model.formula_.size > 1000
    assert_whole(report.write_report(model, X, X["a"], tmp_path / "page.html"))


def test_each_member_comes_with_what_keeps_it(mixture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, X, y = mixture
    model.save(file := "Ann's model.json")
    X.to_csv("new_rows.csv", index=False)
    soup = read(report.write_report(model, X, y, "page.html", model_file=file))
    assert texts(soup, "#front .number") == [str(row) for row in range(len(model.front_))]
    for row, formula in enumerate(model.front_["formula"]):
        text, latex, python, commands = texts(soup, f"#formula .of-{row} pre")
        assert text == str(formula) and formula.latex() in latex
        exec(python, {})
        assert sapwood.load(f"member-{row}.json").formula_ == formula
        for command in commands.splitlines():
            assert f"--member {row}" in command
            assert CliRunner().invoke(main, shlex.split(command)[1:]).exit_code == 0


@pytest.mark.parametrize("is_from_file", [False, True])
@pytest.mark.parametrize("labels", [["ash", "elm", "oak"], ["ash", "elm"]])
def test_a_text_column_has_one_plot_at_the_true_means(tmp_path, labels, is_from_file):
    rng = np.random.default_rng(0)
    codes, a = rng.integers(len(labels), size=400), rng.uniform(1, 3, 400)
    X, y = pd.DataFrame({"a": a, "wood": np.take(labels, codes)}), 2 * a + 10 * codes
    if is_from_file:
        X.assign(y=y).to_csv(tmp_path / "wood.csv", index=False)
        X = load_dataset(tmp_path / "wood.csv", "y").X
    model = SymbolicRegressor(effort=0.03, random_state=0).fit(X, y)
    for column in ("wood", 1, "wood=elm"):
        (ax,) = report.plot_effect(model, X, y, column).axes
        assert [label.get_text() for label in ax.get_xticklabels()] == labels
        assert ax.lines[-1].get_ydata() == pytest.approx(2 * a.mean() + 10 * np.unique(codes))
    soup = read(report.write_report(model, X, y, tmp_path / "page.html"))
    plots = [svg["aria-label"] for svg in soup.select(".effects svg")]
    assert plots == ["Effect of wood", "Effect of a"]


def test_classes_that_differ_in_the_middle_get_labels_that_differ(diagnoses):
    ticks = report.plot_confusion(*diagnoses).axes[0].get_yticklabels()
    legend = report.plot_effect(*diagnoses, 0).axes[0].get_legend().get_texts()
    for labels in (ticks, legend):
        numbers = [re.search(r"type\s(\d)", label.get_text())[1] for label in labels]
        assert len(set(numbers)) == len(labels) >= 7


@pytest.mark.parametrize(
    "labels",
    [
        ["x" * 90 + middle + "y" * 90 for middle in "abc"],
        [start + "x" * 50 + end + "y" * 50 for start in "ab" for end in "ab"],
        ["x" * 50, "x" * 51, "x" * 52],
        ["a b", "a\nb", ""],
    ],
)
def test_any_labels_are_short_and_differ(labels):
    names = told_apart(labels, 16)
    assert len(set(names)) == len(labels) and max(map(len, names)) <= 20


def test_a_templates_constants_go_by_name_and_stability_is_shown(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"S": rng.uniform(0.1, 5, 60), "other": rng.uniform(size=60)})
    y = 12 * X["S"] / (0.8 + X["S"]) + rng.normal(0, 0.1, 60)
    model = SymbolicRegressor(template="Vmax*S/(Km + S)", effort=0.005, random_state=0).fit(X, y)
    given = {"intervals": model.intervals(X, y, n_replicates=20)}
    given["stability"] = stability = model.stability(X, y, n_resamples=2)
    soup = read(report.write_report(model, X, y, tmp_path / "page.html", **given))
    assert texts(soup, "#constants th.c") == texts(soup, "math .c") == ["Vmax", "Km"]
    lows = [float(text) for text in texts(soup, "#constants td:nth-of-type(2)")]
    assert lows == pytest.approx(given["intervals"].constants()["low"].tolist(), rel=1e-3)
    assert re.search(r"Vmax\s=\s1[12].*Km\s=\s0\.[78]", soup.select_one("#formula").text)
    rows = texts(soup, "#stability tr")
    assert {"100%S", "0%other", f"100%{stability.forms['form'][0]}"} <= set(rows)


@pytest.mark.parametrize(
    "errors",
    [(0.111067, 0.111061), (3e-12, 2e-12), (5e40, 1e40), (1, 0.06), (1, 1e-30), (1, 0), (9e6, 9e6)],
)
def test_ticks_show_true_values(mixture, errors, monkeypatch):
    model = mixture[0]
    for name, plot in [("front_", report.plot_front), ("history_", report.plot_learning)]:
        table = getattr(model, name)
        values = np.linspace(*errors, len(table))
        table = table.assign(**dict.fromkeys(table.filter(like="_loss"), values**2))
        monkeypatch.setattr(model, name, table)
        (ax,) = plot(model).axes
        assert ax.lines[0].get_ydata() == pytest.approx(values, abs=0)
        assert_true_ticks(ax.yaxis)


def test_ticks_show_true_values_far_from_zero():
    X = pd.DataFrame({"time": 1.7e9 + np.arange(100.0)})
    y = 1e6 + 1e-3 * np.arange(100.0)
    model = SymbolicRegressor(effort=0.005, random_state=0).fit(X, y)
    for figure in (report.plot_effect(model, X, y, 0), report.plot_predictions(model, X, y)):
        assert_true_ticks(figure.axes[0].xaxis)
        assert_true_ticks(figure.axes[0].yaxis)


def assert_true_ticks(axis):
    axis.figure.draw_without_rendering()
    low, high = axis.get_view_interval()
    ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
    shown = {at: float(t.get_text().replace("−", "-")) for at, t in ticks if low <= at <= high}
    assert len(set(shown.values())) >= 2 and not axis.get_offset_text().get_text()
    assert list(shown.values()) == pytest.approx(list(shown), rel=1e-12, abs=0)


def test_a_study_counts_a_grids_rows_and_marks_the_best_method(tmp_path):
    tiny = {"population_size": 20, "n_generations": 3}
    methods = [Method("gp", "gp", tiny), Method("gpll-9", "gpll", tiny)]
    results = run_study(Study(["F9"], methods, 3, paper="gpll"), tmp_path / "study", n_jobs=1)
    soup = read(page := report.write_study_report(results))
    assert "400 training, 150 validation, 3,600 test" in soup.text
    assert '"test_rows": 3600' in soup.text
    best = results.runs.groupby("method")["test_error"].median().idxmin()
    assert set(texts(soup, "tr.best th:nth-child(2)")) == {best}
    assert_whole(page)
