"""Summaries of runs, and paired tests between methods."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from sapwood.studies.methods import unknown

MEASURES = ["train_error", "test_error", "size", "best_generation", "row_evaluations", "seconds"]
SIGNIFICANCE = 0.05
# A run has blown up when its test error is this many times that of predicting the mean.
BLOWN_UP = 10
# Differences are rounded to this many decimals of the measure's scale, so that two exact
# solutions tie, and so do equal counts of misclassified rows.
DECIMALS = 12


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    cells = [runs["problem"], runs["method"]]
    # Through NumPy, since pandas takes the mean of infinite errors to be missing.
    summary = runs[MEASURES].astype(float).groupby(cells, sort=False).agg([_mean, "std", "median"])
    summary.columns = [f"{m}_{name}" for m in MEASURES for name in ("mean", "sd", "median")]
    blown_up = (runs["test_error"] > BLOWN_UP * runs["naive_error"]) & (runs["naive_error"] > 0)
    summary["test_error_min"] = runs["test_error"].groupby(cells).min()
    summary["last_layer_mean"] = runs["last_layer"].astype(float).groupby(cells).mean()
    summary.insert(0, "runs", blown_up.groupby(cells).size())
    summary.insert(1, "blown_up", blown_up.groupby(cells).sum())
    return summary


def _mean(values: pd.Series) -> float:
    with np.errstate(over="ignore"):
        return values.to_numpy().mean()


def compare(runs: pd.DataFrame, measure: str, baseline: str) -> pd.DataFrame:
    """Test each method against the baseline on each problem, on the seeds that both finished.

    Differences are method minus baseline. Holm's correction spans all rows of the table.
    """
    if measure not in MEASURES:
        raise unknown("measure", measure, MEASURES)
    rows = []
    for problem, group in runs.groupby("problem", sort=False):
        values = group.pivot(index="seed", columns="method", values=measure).astype(float)
        scale = group["naive_error"].median() if measure.endswith("error") else 1.0
        for method in group["method"].unique():
            if method != baseline and baseline in values:
                pairs = values[[method, baseline]].dropna().to_numpy()
                if len(pairs):
                    tests = paired_tests(pairs[:, 0], pairs[:, 1], scale)
                    rows.append({"problem": problem, "method": method, **tests})
    names = paired_tests(np.zeros(1), np.zeros(1))  # a table with no rows has the columns too
    table = pd.DataFrame(rows, columns=["problem", "method", *names])
    holm_p = holm(table["wilcoxon_p"].to_numpy(float))
    table.insert(table.columns.get_loc("wilcoxon_p") + 1, "holm_p", holm_p)
    direction = np.where(table["rank_biserial"] < 0, "lower", "higher")
    table["verdict"] = np.where(holm_p < SIGNIFICANCE, direction, "no evidence")
    return table.set_index(["problem", "method"])


def paired_tests(ours: np.ndarray, theirs: np.ndarray, scale: float = 1.0) -> dict[str, float]:
    """Two-sided tests and effect sizes of paired values, which may be infinite."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # SciPy warns of constant or infinite differences; the p-value tells as much.
        warnings.simplefilter("ignore")
        difference = np.where(ours == theirs, 0.0, ours - theirs)
        rounded = _rounded(difference, scale)
        untied = rounded[rounded != 0]
        ranks = stats.rankdata(abs(untied))
        # The test depends only on the signed ranks, and those are finite.
        signed_ranks = np.sign(untied) * ranks
        all_ranks = stats.rankdata(_rounded(np.concatenate([ours, theirs]), scale))
        n = len(ours)
        return {
            "pairs": n,
            "lower": int((untied < 0).sum()),
            "tied": n - len(untied),
            "higher": int((untied > 0).sum()),
            "mean_difference": difference.mean(),
            "median_difference": np.median(difference),
            "t_p": stats.ttest_1samp(rounded / abs(untied).max(), 0).pvalue if len(untied) else 1.0,
            "wilcoxon_p": stats.wilcoxon(signed_ranks).pvalue if len(untied) > 1 else 1.0,
            "rank_biserial": signed_ranks.sum() / ranks.sum() if len(untied) else 0.0,
            "a12": (all_ranks[:n].mean() - (n + 1) / 2) / n,
        }


def rank(runs: pd.DataFrame) -> pd.DataFrame:
    scale = runs.groupby("problem")["naive_error"].transform("median")
    errors = pd.Series(_rounded(runs["test_error"].to_numpy(), scale), index=runs.index)
    medians = errors.groupby([runs["problem"], runs["method"]], sort=False).median()
    return medians.unstack().dropna().rank(axis=1)


def _rounded(values: np.ndarray, scale: Any) -> np.ndarray:
    """In units of the scale, where there is one, and without rounding noise."""
    with np.errstate(over="ignore"):
        scaled = values / np.where((scale > 0) & (scale < np.inf), scale, 1.0)
        return np.where(abs(scaled) < 1e15, scaled.round(DECIMALS), scaled)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
