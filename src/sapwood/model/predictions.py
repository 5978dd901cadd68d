"""A saved model's predictions for rows as they come, each with what is doubtful about it."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from sapwood.data.dates import AmbiguousDates, day_comes_first, parse_dates
from sapwood.data.encodings import MISSING, UNSEEN, find_labels
from sapwood.data.inputs import Input
from sapwood.data.labels import distinct_texts
from sapwood.data.schema import Schema
from sapwood.formula import Formula
from sapwood.model.model import Model, best_classes, class_scores, log_probabilities

# Each warning as a row shows it, and as the summary counts it.
WARNINGS = {
    "outside range": "outside the training range, where the formula is untested",
    "gap": "with a missing value",
    "stray word": "with a word in the place of a number or a date",
    "unseen label": "with a label that the training data lacks",
    "undefined": "where the formula is undefined",
}
_SAY_WHICH = "Say which: --day-first or --month-first."


class Predictor:
    """`counts` tallies the rows so far: "all", those "predicted", and those with each warning.

    `day_first` says how to read a date such as 01/02/2024, if not as in training.
    """

    def __init__(self, model: Model, day_first: bool | None = None) -> None:
        self.model, self._day_first = model, day_first
        self._orders: dict[str, bool] = {}  # how each column's dates have been read so far
        self.counts: Counter[str] = Counter()
        # Only the columns in use have to be there.
        used = Schema(tuple(model.inputs), classes=model.schema.classes)
        self._narrow = Model(used, model.formulas, model.task, model.link)

    @property
    def header(self) -> list[str]:
        if self.model.task == "features":
            return [*(f"feature_{at}" for at in range(len(self.model.formulas))), "warning"]
        labels = self.model.labels if self.model.has_probabilities else ()
        return ["prediction", *(f"probability_{label}" for label in labels), "warning"]

    def __call__(
        self,
        n_rows: int,
        numbers: Callable[[Input], tuple[np.ndarray, np.ndarray]],
        texts: Callable[[Input], pd.Series],
    ) -> list[pd.Series]:
        """The columns of `header`. `numbers` gives an input's values and marks its stray words."""
        variables: dict[str, np.ndarray] = {}
        marks: dict[tuple[str, str | None], np.ndarray] = {}
        for one in self.model.inputs:
            is_stray = np.zeros(n_rows, bool)
            if one.labels:
                found = find_labels(texts(one), one.labels, self.model.schema.missing)
                cells = _labels(one, found)
                marks["gap", one.name] = found == MISSING
                marks["unseen label", one.name] = found == UNSEEN
            else:
                cells, is_stray = self._dates(one, texts(one)) if one.elapsed else numbers(one)
                values = one.elapsed.read(cells) if one.elapsed else cells
                if (is_gap := np.isnan(values)).any():  # infinity is no missing value
                    is_stray[is_gap] |= _are_infinite(texts(one)[is_gap])
                marks["outside range", one.name] = (values < one.low) | (values > one.high)
                marks["gap", one.name] = is_gap & ~is_stray
                marks["stray word", one.name] = is_stray
            for name, encoding in one.encodings.items():
                variables[name] = np.where(is_stray, np.nan, encoding(cells))

        outputs, marks["undefined", None] = self._outputs(pd.DataFrame(variables, range(n_rows)))
        is_known = np.asarray(~np.isnan(outputs).any(axis=0))
        self.counts.update(all=n_rows, predicted=int(is_known.sum()))
        return [*self._results(outputs, is_known), self._warnings(marks, n_rows)]

    def _dates(self, one: Input, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        missing = self.model.schema.missing
        dates = parse_dates(cells, self._is_day_first(one, cells), missing)
        codes, _, texts = distinct_texts(cells, missing)
        return dates.cells(), np.isnat(dates.clock) & np.isin(codes, list(texts))

    def _is_day_first(self, one: Input, cells: pd.Series) -> bool:
        """What the column itself shows goes before what was said, and before training."""
        trained = one.elapsed.day_first if one.elapsed else None
        said = trained if self._day_first is None else self._day_first
        try:
            order = day_comes_first(cells, self.model.schema.missing)
        except AmbiguousDates as error:
            if (order := self._orders.get(one.name, said)) is None:
                raise ValueError(f"{error} {_SAY_WHICH}") from None
        if order is not None and self._orders.setdefault(one.name, order) != order:
            raise ValueError(
                f"The later dates of {one.name!r} have the {'day' if order else 'month'} first, "
                f"but the earlier ones were not read so. {_SAY_WHICH}"
            )
        return bool(order)

    def _outputs(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """By (formula, row), with NaN for no answer; and the rows where any is undefined."""
        formulas = self.model.formulas
        outputs = np.array([Formula(f.nodes)(table) for f in formulas]).reshape(-1, len(table))
        # A protected operator would make a number out of a missing value.
        filled = [table[list(formula.variables)].notna().all(axis=1) for formula in formulas]
        is_complete = np.array(filled, bool).reshape(outputs.shape)
        undefined = (is_complete & ~np.isfinite(outputs)).any(axis=0)
        if not table[undefined].empty:
            outputs[:, undefined] = self._narrow.outputs(table[undefined].to_numpy())
        return np.where(is_complete & np.isfinite(outputs), outputs, np.nan), undefined

    def _results(self, outputs: np.ndarray, is_known: np.ndarray) -> list[pd.Series]:
        if not self.model.labels:
            return list(map(pd.Series, outputs))
        labels = pd.Series(pd.array(self.model.labels)[best_classes(outputs)]).where(is_known)
        if not self.model.has_probabilities:
            return [labels]
        return [labels, *map(pd.Series, np.exp(log_probabilities(class_scores(outputs))))]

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


def _are_infinite(cells: pd.Series) -> np.ndarray:
    return np.isinf(pd.to_numeric(cells.astype(object), errors="coerce").astype(float).to_numpy())


def _labels(one: Input, positions: np.ndarray) -> pd.Series:
    """Cells as the model spells them, without the words that stand for missing ones."""
    return pd.Series(np.array([*one.labels, None, "\0unseen"], object)[positions])
