"""A study's report: in the terminal, and as files in its folder."""

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from sapwood._util.files import write_text
from sapwood.report.figures import line_style
from sapwood.report.pages import inline_svg, render_page
from sapwood.report.study_plots import CURVES, plot_curves, plot_test_errors
from sapwood.report.study_tables import best_methods, figure, study_tables
from sapwood.report.text_table import markdown_text
from sapwood.studies import Results, beside_published
from sapwood.studies.problems import count_rows
from sapwood.studies.results import write_csv
from sapwood.studies.run import CURVE_ROWS


def print_study(results: Results, console: Console | None = None) -> None:
    """Print the tables, the most telling last, where it stays on the screen.

    Parameters
    ----------
    results : Results
        The study's runs.
    console : rich.console.Console, optional
        Where to print. By default, on standard output.
    """
    console = console or Console()
    if not console.is_terminal:
        console.width = 160
    for table in reversed(study_tables(results)):
        table.print(console)
    console.print(_extent(results), markup=False, highlight=False)


def write_study_report(results: Results) -> Path:
    """Write the CSV, Markdown, LaTeX and HTML files into the study's folder.

    Parameters
    ----------
    results : Results
        The study's runs.

    Returns
    -------
    Path
        The page, `report.html`.
    """
    folder, tables, extent = results.folder, study_tables(results), _extent(results)
    results.write_runs()
    write_csv(folder / "summary.csv", results.summary().reset_index())
    tests = {measure: results.compare(measure) for measure in ("test_error", "size")}
    write_csv(folder / "comparisons.csv", pd.concat(tests, names=["measure"]).reset_index())
    published = beside_published(results).reset_index() if results.paper else pd.DataFrame()
    write_csv(folder / "reproduction.csv", published, unless_empty=True)

    markdown = [f"# {markdown_text(results.title)}\n\n{extent}\n", *(t.markdown() for t in tables)]
    write_text(folder / "summary.md", "\n".join(markdown))
    latex = ["% Needs \\usepackage{booktabs,longtable}\n", *(table.latex() for table in tables)]
    write_text(folder / "summary.tex", "\n".join(latex))

    page = render_page(
        "study.html",
        title=results.title,
        extent=extent,
        tables=tables,
        methods=[(method, *line_style(i)) for i, method in enumerate(results.methods)],
        problems=[_section(results, problem) for problem in results.runs["problem"].unique()],
        settings=_settings(results),
        curve_rows=f"{CURVE_ROWS:,}",
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _extent(results: Results) -> str:
    text = (
        f"Problems: {len(results.problems)}. Methods: {len(results.methods)}. "
        f"Seeds: {len(results.seeds):,}. Runs finished: {len(results.runs):,}."
    )
    if len(results.failures):
        text += f" Failed: {len(results.failures):,}."
    if results.n_missing:
        text += f" Still to do: {results.n_missing:,}."
    return text


def _section(results: Results, problem: str) -> dict[str, Any]:
    runs = results.runs[results.runs["problem"] == problem]
    plots = [inline_svg(plot_test_errors(results, problem), f"Final test error on {problem}")]
    has_layers = (runs["last_layer"] > 1).any()
    for measure, label in CURVES.items():
        if (measure != "layer" or has_layers) and any(
            results.curves(problem, method, measure).notna().any(axis=None)
            for method in results.methods
        ):
            plot = plot_curves(results, problem, measure, legend=False)
            plots.append(inline_svg(plot, f"{label} by generation on {problem}"))
    # The median run, not the best: choosing by test error would flatter the method.
    typical = [
        group.sort_values("test_error", kind="stable").iloc[(len(group) - 1) // 2]
        for _, group in runs.dropna(subset="formula").groupby("method", sort=False)
    ]
    definition = _with_rows(results.cells[problem, results.baseline].problem)
    sets = {"training": "train_rows", "validation": "validation_rows", "test": "test_rows"}
    return {
        "name": problem,
        "about": definition.get("formula")
        or f"{definition['rows']:,} rows, {len(definition['columns'])} features",
        "rows": ", ".join(
            f"{definition[key]:,} {name}" for name, key in sets.items() if definition[key]
        ),
        "best": best_methods(results, problem),
        "plots": plots,
        "formulas": [
            (run["method"], run["seed"], figure(run["test_error"]), run["formula"])
            for run in typical
        ],
    }


def _with_rows(problem: dict[str, Any]) -> dict[str, Any]:
    """A problem's definition, with the numbers of rows that each run had."""
    if "ranges" in problem:  # a grid ignores the number that it was asked for
        return problem | {
            "train_rows": count_rows(problem["ranges"], problem["train_rows"]),
            "test_rows": count_rows(
                problem["test_ranges"] or problem["ranges"], problem["test_rows"]
            ),
        }
    # scikit-learn rounds the part that it splits off up.
    kept = problem["rows"] - math.ceil(problem["test_fraction"] * problem["rows"])
    validation = math.ceil(problem["validation_fraction"] / (1 - problem["test_fraction"]) * kept)
    rows = {"train_rows": kept - validation, "validation_rows": validation}
    return problem | rows | {"test_rows": problem["rows"] - kept}


def _settings(results: Results) -> list[tuple[str, str]]:
    """Each distinct definition of a method, a problem or the software, under its name."""
    cells = results.cells.items()
    definitions = [
        *((method, cell.method) for (_, method), cell in cells),
        *((problem, _with_rows(cell.problem)) for (problem, _), cell in cells),
        *(("Software", cell.software) for _, cell in cells),
    ]
    texts = ((name, json.dumps(value, ensure_ascii=False)) for name, value in definitions)
    return list(dict.fromkeys(texts))
