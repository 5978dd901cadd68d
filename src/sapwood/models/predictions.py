"""A saved model's predictions for rows as they come, each with what is doubtful about it."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from sapwood.formula import Formula
from sapwood.models.inputs import GAP, UNSEEN, Input, Schema
from sapwood.models.model import Model
from sapwood.models.outputs import chances, class_scores, finite_values

# Each warning as a row shows it, and as the summary counts it.
WARNINGS = {
    "outside range": "outside the training range, where the formula is untested",
    "gap": "with a gap",
    "stray word": "with a word in the place of a number",
    "unseen label": "with a label that the training data lacks",
    "undefined": "where the formula is undefined",
}


class Predictor:
    """`counts` tallies the rows so far: "all", those "predicted", and those with each warning."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.counts: Counter[str] = Counter()
        # For an undefined row, as these estimators do.
        self.uses_nearest = model.estimator in ("SymbolicClassifier", "SymbolicFeatures")

    @property
    def header(self) -> list[str]:
        if self.model.task == "features":
            return [*(f"feature_{at}" for at in range(len(self.model.formulas))), "warning"]
        labels = self.model.classes if self.model.estimator == "SymbolicClassifier" else None
        return ["prediction", *(f"probability_{label}" for label in labels or ()), "warning"]

    def __call__(
        self,
        n_rows: int,
        numbers: Callable[[Input], tuple[np.ndarray, np.ndarray]],
        texts: Callable[[Input], pd.Series],
    ) -> list[pd.Series]:
        """The columns of `header`. `numbers` gives an input's values and marks its stray words."""
        variables: dict[str, np.ndarray] = {}
        marks: dict[tuple[str, str | None], np.ndarray] = {}
        for one in self.model.inputs_in_use:
            if one.labels:
                found = one.find_labels(texts(one), self.model.schema.missing)
                for name, values in one.indicate(found).items():
                    variables[name] = np.where(found < 0, np.nan, values)
                marks["gap", one.name], marks["unseen label", one.name] = (
                    found == GAP,
                    found == UNSEEN,
                )
            else:
                values, is_stray = numbers(one)
                variables[one.name] = values
                marks["outside range", one.name] = (values < one.low) | (values > one.high)
                marks["gap", one.name] = np.isnan(values) & ~is_stray
                marks["stray word", one.name] = is_stray

        outputs, marks["undefined", None] = self._outputs(pd.DataFrame(variables, range(n_rows)))
        is_known = np.asarray(~np.isnan(outputs).any(axis=0))
        self.counts.update(all=n_rows, predicted=int(is_known.sum()))
        return [*self._results(outputs, is_known), self._warnings(marks, n_rows)]

    def _outputs(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """By (formula, row), with NaN for no answer; and the rows where any is undefined."""
        formulas = self.model.formulas
        outputs = np.array([formula(table) for formula in formulas]).reshape(-1, len(table))
        # A protected operator would make a number out of a gap.
        filled = [table[list(formula.variables)].notna().all(axis=1) for formula in formulas]
        is_complete = np.array(filled, bool).reshape(outputs.shape)
        undefined = (is_complete & ~np.isfinite(outputs)).any(axis=0)
        if self.uses_nearest and not table[undefined].empty:
            rebound = [Formula(formula.nodes, tuple(table)) for formula in formulas]
            schema = Schema(tuple(self.model.inputs_in_use))
            outputs[:, undefined] = finite_values(rebound, table[undefined].to_numpy(), schema)
        return np.where(is_complete & np.isfinite(outputs), outputs, np.nan), undefined

    def _results(self, outputs: np.ndarray, is_known: np.ndarray) -> list[pd.Series]:
        if self.model.classes is None:
            return list(map(pd.Series, outputs))
        best = class_scores(outputs).argmax(axis=0)
        labels = pd.Series(pd.array(self.model.classes)[best]).where(is_known)
        if self.model.estimator != "SymbolicClassifier":
            return [labels]
        return [labels, *map(pd.Series, chances(outputs))]

    def _warnings(self, marks: dict[tuple[str, str | None], np.ndarray], n_rows: int) -> pd.Series:
        texts = np.full(n_rows, "", dtype=object)
        for kind in WARNINGS:
            marked = np.zeros(n_rows, dtype=bool)
            for (mark, name), rows in marks.items():
                if mark == kind:
                    texts[rows & marked] += f", {name}"
                    texts[rows & ~marked] += f"; {kind}: {name}" if name else f"; {kind}"
                    marked |= rows
            self.counts[kind] += int(marked.sum())
        return pd.Series([text[2:] or None for text in texts], dtype="string")
