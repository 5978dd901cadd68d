import dataclasses
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console
from sklearn.linear_model import Ridge
from studies.peers import GP, TINY, run

from sapwood.cli.study import study as study_command
from sapwood.estimators import GeneticRegressor
from sapwood.formula import Formula
from sapwood.report import TextTable, plot_curves, print_study, study_tables, write_study_report
from sapwood.report.study_tables import figure
from sapwood.studies import DataProblem, Method, Study, beside_published, paper_study

TITLE = "</title><script>alert(1)</script>"
NAMES = ["=1+1", r"<script>$\x$", "[/b] a|b_c* & 5% {#}"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.attributes = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    X = pd.DataFrame(np.random.default_rng(0).uniform(size=(60, 2)), columns=["<script>", "=A1"])
    problem = DataProblem("@<i>problem", X, np.sqrt(X.sum(axis=1)))
    methods = [
        Method(NAMES[0], "gp", TINY),
        Method(NAMES[1], "gpll", TINY),
        Method(NAMES[2], Ridge()),
        Method("broken", Ridge(solver="<script>")),
    ]
    results = run(Study([problem], methods, 4, title=TITLE), tmp_path_factory.mktemp("report"))
    write_study_report(results)
    return results


def read(results, name):
    return (results.folder / name).read_text(encoding="utf-8")


def test_the_page_is_whole_in_itself_and_keeps_names_as_text(results):
    page = Page(read(results, "report.html"))
    assert "script" not in page.tags
    assert {TITLE, *NAMES, "@<i>problem", "Failed runs"} <= set(page.texts)
    assert {"Training error", "Test error", "Mean tree size", "Mean layer"} <= set(page.texts)
    ids = [value for name, value in page.attributes if name == "id"]
    links = {value for name, value in page.attributes if name in ("href", "xlink:href", "src")}
    assert len(ids) == len(set(ids))
    assert links <= {"data:,", *(f"#{name}" for name in ids)}


def test_tables_show_the_runs_figures(results):
    errors = results.runs.loc[results.runs["method"] == NAMES[2], "test_error"]
    terminal = io.StringIO()
    print_study(results, Console(file=terminal))
    expected = f"{errors.mean():#.3g} ± {errors.std():#.3g}"
    for text in (terminal.getvalue(), read(results, "summary.md"), read(results, "report.html")):
        assert expected in text
    assert expected.replace("±", r"$\pm$") in read(results, "summary.tex")
    assert all(name in terminal.getvalue() for name in NAMES)


def test_the_best_method_stands_out_in_every_format(results):
    medians = results.runs.groupby("method")["test_error"].median()
    table = next(table for table in study_tables(results) if table.title == "Errors")
    ((_, name, *_, verdict),) = (table.rows[at] for at in table.bold)
    assert (name, verdict) == (medians.idxmin(), "best")
    assert "| **best** |" in table.markdown() and r"\textbf{best}" in table.latex()
    tied = dataclasses.replace(results, runs=results.runs.assign(test_error=0.5))
    assert not any(table.bold for table in study_tables(tied))


def test_the_page_counts_the_rows_that_a_table_is_split_into(tmp_path):
    X = np.random.default_rng(0).uniform(size=(103, 2))
    problem = DataProblem("p", X, X.sum(axis=1), test_fraction=0.3, validation_fraction=0.15)
    page = write_study_report(run(Study([problem], [Method("m", Ridge())], 1), tmp_path))
    counts = [len(rows.y) for rows in problem.load().sample(0)]
    assert "{} training, {} validation, {} test".format(*counts) in page.read_text(encoding="utf-8")


def test_a_narrow_terminal_cuts_no_figure(results):
    table = next(table for table in study_tables(results) if table.title == "Size and cost")
    terminal = io.StringIO()
    table.print(Console(file=terminal, width=60))
    assert all(cell in terminal.getvalue() for row in table.rows for cell in row)


def test_no_cell_is_a_spreadsheet_formula_and_formulas_still_parse(results, tmp_path):
    for path in results.folder.glob("*.csv"):
        texts = pd.read_csv(path).select_dtypes(exclude="number").stack().dropna()
        assert not texts.str.match(r"[=+@-]").any()
    negative = results.runs.assign(formula="-1.5*x")
    dataclasses.replace(results, folder=tmp_path, runs=negative).write_runs()
    (written,) = set(pd.read_csv(tmp_path / "runs.csv")["formula"])
    assert written[0] == "(" and Formula.parse(written) == Formula.parse("-1.5*x")


@settings(max_examples=100)
@given(st.text("ab \\`*_[]()<>|&~$#!;-", min_size=1).map(str.strip).filter(bool))
def test_markdown_shows_any_name_as_it_is(name):
    markdown = TextTable("T", "N", ["a", "b"], [[name, "1"]], 1).markdown()
    texts = Page(MarkdownIt().enable(["table", "strikethrough"]).render(markdown)).texts
    assert list(filter(None, texts))[-2:] == [name, "1"]


def test_latex_holds_no_command_of_the_users(results):
    latex = read(results, "summary.tex")
    assert r"\textless{}script\textgreater{}\$\textbackslash{}x\$" in latex
    assert r"{[}/b] a\textbar{}b\_c{*} \& 5\% \{\#\}" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(results):
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("needs LaTeX's booktabs")
    document = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (results.folder / "paper.tex").write_text(document + r"\input{summary}\end{document}")
    command = ["pdflatex", "-halt-on-error", "paper.tex"]
    assert subprocess.run(command, cwd=results.folder, stdin=subprocess.DEVNULL).returncode == 0


def test_plots_show_medians_and_mark_new_layers(results):
    axes = plot_curves(results, "@<i>problem", "mean_size").axes[0]
    _, no_marks, line, marks = axes.lines
    sizes = results.curves("@<i>problem", NAMES[1], "mean_size")
    assert line.get_ydata() == pytest.approx(np.median(sizes, axis=1))
    assert (list(no_marks.get_xdata()), list(marks.get_xdata())) == ([], [4, 8])
    axes.figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (0.01234, "0.0123"), (99.99, "100"), (1084.4, "1084"), (2e9, "2.00e+09")],
)
def test_figures(value, text):
    assert figure(value) == text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("errors", [[0.0] * 4, [np.inf] * 4, [0, 1e-16, 1e300, np.inf]])
def test_exact_and_infinite_errors_can_be_reported(results, tmp_path, errors):
    runs = results.runs.assign(test_error=np.tile(errors, 3))
    page = write_study_report(dataclasses.replace(results, folder=tmp_path, runs=runs))
    assert "nan" not in re.findall(r"\w+", page.read_text(encoding="utf-8"))


def test_the_command_fails_only_when_every_run_does(tmp_path):
    file, out = tmp_path / "study.toml", str(tmp_path / "out")
    text = 'runs = 1\nproblems = ["F1"]\n[[methods]]\nname = "bad"\n'
    text += 'estimator = "sklearn.svm.SVR"\nparams.C = -1\n'
    arguments = [str(file), "--out", out, "--jobs", "1"]
    file.write_text(text)
    assert CliRunner().invoke(study_command, arguments, catch_exceptions=False).exit_code == 1
    file.write_text(text + '[[methods]]\nname = "m"\nestimator = "sklearn.svm.SVR"')
    for given_arguments in (arguments, [out]):
        result = CliRunner().invoke(study_command, given_arguments, catch_exceptions=False)
        assert result.exit_code == 0
        assert "InvalidParameterError" in result.output and "Failed: 1" in result.output


def test_the_gpll_reproduction_has_the_papers_design(tmp_path):
    study = paper_study("gpll")
    built = {method.name: method.build("regression") for method in study.methods}
    assert (len(study), len(paper_study("bootstrap"))) == (4800, 3200)
    assert list(built) == ["gp", "gpll-3", "gpll-6", "gpll-9"]
    assert built["gp"].get_params() == GeneticRegressor(sampling=None).get_params()
    assert (built["gpll-6"].sampling.patience, built["gpll-6"].sampling.reach_last_layer) == (6, 0)

    methods = [GP, *(Method(m.name, "gp", {**m.params, **TINY}) for m in study.methods[1:])]
    results = run(Study(["F3", "F9"], methods, 2, paper="gpll"), tmp_path)
    table = beside_published(results)
    assert table.loc[("F9", "gpll-9"), "test_error_mean_published"] == 1.4077
    assert table.loc[("F9", "gpll-9"), "t_p"] == results.compare().loc[("F9", "gpll-9"), "t_p"]
    assert np.isnan(table.loc[("F3", "gpll-3"), "size_mean_published"])  # the misprint
    assert "1.41 ± 0.562" in study_tables(results)[0].markdown()
