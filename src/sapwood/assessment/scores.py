"""`Assessment`: a formula's score beside those of two simple models, and what to make of it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sapwood.assessment.baselines import Predictions, predict, predict_by_baselines
from sapwood.assessment.holdout import Split
from sapwood.assessment.measures import MEASURES, as_text, model_names, of_classes, of_numbers
from sapwood.assessment.outliers import find_outliers, has_inputs
from sapwood.assessment.rows import Rows
from sapwood.assessment.verdicts import verdict
from sapwood.tables.names import listed

_SHARE_UNDEFINED = 0.01  # with more such rows, there is no score


class Assessment(NamedTuple):
    """A formula's score beside those of a linear and a constant model.

    Parameters
    ----------
    scores : dict
        The measures of the "formula", the "linear" model and the "constant" one.
    n_rows : int
        The number of rows that were scored.
    is_held_out : bool
        False if those are training rows.
    verdict : list of str
        Any reasons to doubt the formula.
    method : str
        A sentence that says where the score comes from.
    predictions : DataFrame or None
        For each held-out row, `observed`, `predicted` and any probability of each class.
    loss_label : str
        What the measure "loss" is, if a regression was fitted by another than the squared loss.
    """

    scores: dict[str, dict[str, float]]
    n_rows: int
    is_held_out: bool
    verdict: list[str]
    method: str = ""
    predictions: pd.DataFrame | None = None
    loss_label: str = ""

    @property
    def measure(self) -> str:
        """One of "r2", "d2" (the share of deviance explained) and "accuracy"."""
        return next(iter(self.scores["formula"]))

    @property
    def score(self) -> float:
        """The formula's `measure`."""
        return self.scores["formula"][self.measure]

    @property
    def rows(self) -> str:
        """The scored rows, in words."""
        count = f"{self.n_rows:,}"
        return f"{count} held-out rows" if self.is_held_out else f"the {count} training rows"

    @property
    def headline(self) -> str:
        """The score, in one line."""
        name, own = MEASURES[self.measure].capitalize(), self.scores["formula"]
        more = [f"{MEASURES[m]} {as_text(m, own[m])}" for m in ("auc", "log_loss") if m in own]
        aside = f" ({', '.join(more)})" * bool(more)
        return f"{name} on {self.rows}: {as_text(self.measure, self.score)}{aside}"

    def table(self) -> list[list[str]]:
        """Lay the scores out for printing.

        Returns
        -------
        list of list of str
            The header, and a row for each model.
        """
        names, measures = model_names(self.scores["formula"]), list(self.scores["formula"])
        return [["", *(MEASURES.get(measure, self.loss_label) for measure in measures)]] + [
            [names[model], *(as_text(measure, values[measure]) for measure in measures)]
            for model, values in self.scores.items()
        ]


class Baselines:
    """A constant and a linear model, fitted on the rows that `model` was.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier.
    split : Split
        Its training rows, and any rows that it never saw.
    **given
        The `sample_weight`, `exposure` or `sigma` of the training rows. Held-out rows count alike,
        and with an exposure their targets must be rates.
    """

    def __init__(self, model: Any, split: Split, **given: Any) -> None:
        training, self._is_held_out = Rows.of(split.X, split.y, **given), split.is_held_out
        self._scored = rows = Rows.of(*split.scored) if split.is_held_out else training
        # On a busy machine, threads mostly wait for each other.
        with warnings.catch_warnings(action="ignore", category=UserWarning), threadpool_limits(1):
            self._rivals = predict_by_baselines(model, training, rows)
            self._is_outlier = find_outliers(model, rows, predict(model, rows))

    def assess(self, model: Any) -> Assessment:
        """Score a model on the held-out rows, or on the training rows if there are none.

        Parameters
        ----------
        model : estimator
            The model that the baselines were made for, or another member of its front.

        Returns
        -------
        Assessment
        """
        rows, classes = self._scored, getattr(model, "classes_", None)
        found = {"formula": predict(model, rows)} | self._rivals
        assessment = compare(model, rows, found, classes, np.arange(len(rows)), self._is_outlier)
        if self._is_held_out:
            method = f"The score is on rows that the search never saw. {assessment.method}"
            return assessment._replace(method=method.strip())
        warning = (
            "No rows were held out, so this is only how well it fits the rows that it was made "
            "from. Expect less on new data."
        )
        count = assessment.n_rows + self._is_outlier.sum()
        return assessment._replace(
            is_held_out=False,
            verdict=[*assessment.verdict, warning],
            method=f"The formula was fitted to all {count:,} rows. {assessment.method}".strip(),
            predictions=None,
        )


def compare(
    model: Any,
    rows: Rows,
    found: Predictions,
    classes: np.ndarray | None,
    blocks: np.ndarray,
    is_outlier: np.ndarray,
) -> Assessment:
    """Score predictions for these rows. The `method` says only how the rows were counted."""
    loss, kept, method = model.result_.loss, ~is_outlier & has_inputs(model, rows), _weighting(rows)
    target, weights = rows.target, rows.weights
    if is_outlier.any():
        whole = of_numbers(target.to_numpy(float), found["formula"], weights, loss).measures
        method.append(_without(target.index[is_outlier].tolist(), *next(iter(whole.items()))))
    is_undefined = kept & ~np.isfinite(found["formula"]).reshape(len(kept), -1).all(axis=1)
    failures = []
    if 0 < is_undefined.sum() <= _SHARE_UNDEFINED * len(kept):
        kept, named = kept & ~is_undefined, listed(target.index[is_undefined].tolist(), 5)
        failures = [f"The score leaves out these rows, on which the formula is undefined: {named}."]
    found, weights = {name: each[kept] for name, each in found.items()}, weights[kept]
    own, table = found["formula"], target[kept].to_frame("observed")
    if classes is None:
        table["observed"] = y = table["observed"].to_numpy(float)
        scores = {name: of_numbers(y, each, weights, loss) for name, each in found.items()}
        table["predicted"] = own
    else:
        is_true, is_soft = table.to_numpy() == classes, hasattr(model, "predict_proba")
        scores = {name: of_classes(is_true, each, weights, is_soft) for name, each in found.items()}
        if np.isfinite(scores["constant"].measures.get("auc", np.nan)):
            scores["constant"].measures["auc"] = (
                0.5  # the folds' constants differ, but rank nothing
            )
        table["predicted"] = classes[own.argmax(axis=1)]
        if is_soft:
            names = [f"probability_{label}" for label in classes]
            table = pd.concat([table, pd.DataFrame(own, table.index, names)], axis=1)
    if classes is None and y.min() == y.max():
        doubts = ["There is no R², since the target is the same on all of these rows."]
    else:
        doubts = verdict(scores, blocks[kept])
    measures = {name: score.measures for name, score in scores.items()}
    doubts += failures
    return Assessment(measures, len(table), True, doubts, " ".join(method), table, loss.label)


def _weighting(rows: Rows) -> list[str]:
    kinds = {"sample_weight": "their weights", "exposure": "exposure", "sigma": "their error bars"}
    if not (by := [words for name, words in kinds.items() if name in rows.given]):
        return []
    what = f"The figures are for {rows.target.name}, and rows" if "exposure" in by else "Rows"
    return [f"{what} count by {' and '.join(by)}."]


def _without(outliers: list[Any], measure: str, value: float) -> str:
    what, them = ("outliers in rows", "them") if len(outliers) > 1 else ("outlier in row", "it")
    return (
        f"Like the fit, the score leaves out the {what} {listed(outliers, 5)}. "
        f"With {them}, {MEASURES[measure]} is {as_text(measure, value)}."
    )
