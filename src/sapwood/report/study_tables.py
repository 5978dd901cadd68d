"""The tables that sum up a study."""

import math
from collections.abc import Collection, Mapping

import pandas as pd

from sapwood.report.text_table import TextTable
from sapwood.studies import PAPERS, Results, beside_published
from sapwood.studies.run import metric_for
from sapwood.studies.statistics import BLOWN_UP, SIGNIFICANCE, rank

ABSENT = "–"
_BLOWN_UP_NOTE = (
    f"A run has blown up if its test error is over {BLOWN_UP} times that of predicting the mean."
)


def study_tables(results: Results) -> list[TextTable]:
    """The tables that have something to show, the most telling first.

    Parameters
    ----------
    results : Results
        The study's runs.

    Returns
    -------
    list of TextTable
    """
    summary, errors = results.summary(), results.compare()
    tables = [
        _failures(results),
        *([_published(results)] if results.paper in PAPERS else []),
        _overview(results, errors),
        _errors(results, summary),
        _tests("Test error", results, errors),
        _costs(results, summary),
        _tests("Size", results, results.compare("size")),
    ]
    return [table for table in tables if table.rows]


def best_methods(results: Results, problem: str) -> list[str]:
    """Those with the lowest median test error. There are none unless some method did worse."""
    runs = results.runs[results.runs["problem"] == problem]
    ranks = rank(runs).min()
    return [m for m in results.methods if ranks.get(m, math.inf) == ranks.min() < ranks.max()]


def _best(results: Results) -> set[tuple[str, str]]:
    problems = results.runs["problem"].unique()
    return {(problem, method) for problem in problems for method in best_methods(results, problem)}


def figure(value: float) -> str:
    """Three significant digits, and whole numbers in full while they are short."""
    if pd.isna(value):
        return ABSENT
    if value == 0 or math.isinf(value) or 99.95 <= abs(value) < 1e5:
        return f"{value + 0.0:.0f}"
    return f"{value:#.3g}"


def _p_value(value: float) -> str:
    return ABSENT if pd.isna(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def _fixed(values: pd.Series, decimals: int) -> pd.Series:
    return values.map(lambda value: ABSENT if pd.isna(value) else f"{value:.{decimals}f}")


def _mean_and_sd(table: pd.DataFrame, measure: str, suffix: str = "") -> pd.Series:
    mean, sd = (table[f"{measure}_{name}{suffix}"].map(figure) for name in ("mean", "sd"))
    return mean.where(sd == ABSENT, mean + " ± " + sd)


def _table(
    title: str, note: str, columns: Mapping[str, pd.Series], best: Collection[tuple[str, str]] = ()
) -> TextTable:
    """Columns that share an index, less those with nothing in them."""
    cells = pd.DataFrame(columns).astype(str)
    cells = cells.loc[:, (cells != ABSENT).any()]
    cells = cells[(cells != ABSENT).any(axis=1)]
    labels = [name.capitalize() for name in cells.index.names]
    rows = cells.reset_index().to_numpy().tolist()
    bold = [row for row, key in enumerate(cells.index) if key in best]
    note += " Bold rows have the lowest median test error on their problem." * bool(bold)
    return TextTable(title, note, [*labels, *cells.columns], rows, len(labels), bold)


def _failures(results: Results) -> TextTable:
    reasons = results.failures["failure"].map(lambda text: text.splitlines()[0][:300])
    by_cell = results.failures.assign(reason=reasons).groupby(["problem", "method"], sort=False)
    rows = [[*names, runs["reason"].iloc[0], str(len(runs))] for names, runs in by_cell]
    note = "They are left out of the other tables. failures.csv has each one's traceback."
    return TextTable("Failed runs", note, ["Problem", "Method", "First error", "Runs"], rows, 3)


def _overview(results: Results, errors: pd.DataFrame) -> TextTable:
    ranks = results.ranks()
    methods = pd.Index(results.methods if len(errors) else [], name="method")
    verdicts = errors.reset_index()

    def count(verdict: str) -> pd.Series:
        counts = (verdicts["verdict"] == verdict).groupby(verdicts["method"]).sum()
        return _fixed(counts.reindex(methods), 0)

    return _table(
        "Overview",
        f"Ranks by median test error, where 1 is the best, on {len(ranks)} of "
        f"{len(results.problems)} problems. Then the problems on which the test error is lower or "
        f"higher than that of {results.baseline}, by Wilcoxon's test with Holm's correction at "
        f"{SIGNIFICANCE}.",
        {
            "Mean rank": _fixed(ranks.mean().reindex(methods), 2),
            "Lower": count("lower"),
            "No evidence": count("no evidence"),
            "Higher": count("higher"),
        },
    )


def _errors(results: Results, summary: pd.DataFrame) -> TextTable:
    tasks = dict.fromkeys(map(results.task, results.problems))
    meanings = (f"For {task}, the {metric_for(task, results.metric).label}." for task in tasks)
    columns = {
        "Runs": summary["runs"],
        "Training mean ± sd": _mean_and_sd(summary, "train_error"),
        "Training median": summary["train_error_median"].map(figure),
        "Test mean ± sd": _mean_and_sd(summary, "test_error"),
        "Test median": summary["test_error_median"].map(figure),
    }
    note, best = " ".join(meanings), _best(results)
    if "regression" in tasks:
        note += f" {_BLOWN_UP_NOTE}"
        columns["Blown up"] = summary["blown_up"]
    marks = ["best" if key in best else ABSENT for key in summary.index]
    return _table("Errors", note, columns | {"Verdict": pd.Series(marks, summary.index)}, best)


def _costs(results: Results, summary: pd.DataFrame) -> TextTable:
    work = summary["row_evaluations_mean"]
    share = work.div(work.xs(results.baseline, level="method"), level="problem")
    layers = summary["last_layer_mean"]
    return _table(
        "Size and cost",
        "Means, unless named otherwise. Size counts the nodes of the formula. Row evaluations are "
        f"nodes times rows of all individuals scored; their share is of {results.baseline}'s.",
        {
            "Size mean ± sd": _mean_and_sd(summary, "size"),
            "Size median": summary["size_median"].map(figure),
            "Best generation": summary["best_generation_mean"].map(figure),
            "Last layer": _fixed(layers if layers.max() > 1 else layers * math.nan, 2),
            "Row evaluations": work.map(figure),
            "Share": _fixed(share, 2),
            "Seconds": summary["seconds_mean"].map(figure),
        },
    )


def _tests(measure: str, results: Results, tests: pd.DataFrame) -> TextTable:
    counts = [tests[name].astype(str) for name in ("lower", "tied", "higher")]
    return _table(
        f"{measure} against {results.baseline}",
        "Two-sided tests, paired by seed. Holm's correction of Wilcoxon's p spans the whole table, "
        f"and gives the verdict at {SIGNIFICANCE}. Effect sizes: the rank-biserial correlation r "
        f"is below 0, and Vargha and Delaney's A12 below 0.5, where the method's "
        f"{measure.lower()} is the lower.",
        {
            "Lower/ tied/ higher": counts[0].str.cat(counts[1:], sep="/"),
            "Median difference": tests["median_difference"].map(figure),
            "t-test p": tests["t_p"].map(_p_value),
            "Wilcoxon p": tests["wilcoxon_p"].map(_p_value),
            "Holm p": tests["holm_p"].map(_p_value),
            "r": _fixed(tests["rank_biserial"], 2),
            "A12": _fixed(tests["a12"], 2),
            "Verdict": tests["verdict"],
        },
    )


def _published(results: Results) -> TextTable:
    paper, table = PAPERS[str(results.paper)], beside_published(results)
    note = (
        f"{paper.authors}, {paper.title}. Means of {len(results.seeds)} runs here and of "
        f"{paper.runs} there. "
    )
    if results.paper == "gpll":
        note += (
            f"p is that of the paired t-test against gp. {_BLOWN_UP_NOTE} The paper has no figures "
            "for gpll-6, and those for gpll-3 on F3 are a misprint."
        )
        columns = {
            "Median error": table["test_error_median"].map(figure),
            "Blown up": table["blown_up"],
            "Test error": _mean_and_sd(table, "test_error"),
            "Test error (paper)": _mean_and_sd(table, "test_error", "_published"),
        }
        shown = [
            ("p", "t_p", _p_value),
            ("Size", "size_mean", figure),
            ("Seconds", "seconds_mean", figure),
            ("Best gen.", "best_generation_mean", figure),
        ]
    else:
        note += "Errors are percentages; the best test error is the lowest of any run."
        columns = {}
        shown = [
            ("Size", "size_mean", figure),
            ("Training error", "train_error_mean", _percentage),
            ("Test error", "test_error_mean", _percentage),
            ("Best test", "test_error_min", _percentage),
            ("Best gen.", "best_generation_mean", figure),
        ]
    for label, column, form in shown:
        columns[label] = table[column].map(form)
        columns[f"{label} (paper)"] = table[f"{column}_published"].map(form)
    return _table("Ours beside the published figures", note, columns, _best(results))


def _percentage(value: float) -> str:
    return ABSENT if pd.isna(value) else f"{100 * value:.2f}"
