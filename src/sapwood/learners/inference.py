"""What both regressors offer after a fit: solving for an input, and where to measure next."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sapwood._util.checks import check_integer, check_number
from sapwood.data.encodings import Number
from sapwood.data.schema import as_pandas
from sapwood.fitting.correlation import Correlation
from sapwood.fitting.design import most_telling, rivals_of, settings_within
from sapwood.fitting.intervals import CurveIntervals
from sapwood.fitting.inversion import solve_for
from sapwood.learners.base import Learner
from sapwood.model import Result


def correlation_in(result: Result) -> Correlation:
    return Correlation(*result.details.get("correlation", ()))


class Inference(Learner):
    def intervals(self, X: Any, y: Any) -> CurveIntervals:
        raise NotImplementedError

    def solve(
        self,
        column: str | int,
        target: Any,
        X: Any = None,
        y: Any = None,
        *,
        at: Any = None,
        observed: bool = False,
        level: float = 0.95,
        **options: Any,
    ) -> pd.DataFrame:
        """Find the value of one input at which the formula reaches a target, with an interval.

        Parameters
        ----------
        column : str or int
            The input to solve for.
        target : float or array of shape (n_targets,)
        X, y : optional
            The rows of the fit, if `intervals` needs them.
        at : dict or DataFrame, optional
            The other inputs. Each row is solved for each target. The default for a column of
            labels or of experiments is each of them, and an input that has one value in each
            experiment keeps that value.
        observed : bool, default=False
            Whether the target is one noisy reading, as in a calibration. Otherwise it is a level
            of the true curve, as for an EC50.
        level : float, default=0.95
        **options
            For `intervals`, such as `sample_weight`.

        Returns
        -------
        DataFrame
            A row for each solution: the other inputs, `target`, `value`, `low` and `high`. They are
            sought in the training range, or failing that up to 1,000 ranges out. `value` is
            NaN if there is none, and an end is infinite if the data sets no limit.
        """
        self._check_fitted()
        check_number("level", level, 0, 1, exclusive=True)
        model, schema = self.result_.model, self.result_.model.schema
        column = 0 if column == "x" and schema.columns == ("x0",) else column
        variable = next(iter(schema.variables_of(column, "solve")), "")
        if variable not in model.variables or not isinstance(schema.encodings[variable], Number):
            raise ValueError(f"The formula does not use {column!r} as a number.")
        targets = pd.to_numeric(np.ravel(target), errors="coerce").astype(float)
        if not (len(targets) and np.isfinite(targets).all()):
            raise ValueError(f"target must be one or more finite numbers, not {target!r}.")
        rows = self._other_inputs(at, variable)
        rows, targets = rows.loc[rows.index.repeat(len(targets))], np.tile(targets, len(rows))
        low, high = schema.ranges[:, schema.variables.index(variable)]
        intervals = self.intervals(X, y, **options)
        found = solve_for(intervals, variable, rows, targets, (low, high), level, observed)
        if len(unmet := np.delete(targets, found.index)):
            message = f"The formula does not reach {unmet[0]:g} in or near the range of {variable}."
            warnings.warn(message, stacklevel=2)
        found = pd.DataFrame({"target": targets}).join(found)
        return pd.concat(
            [part.reset_index(drop=True) for part in (rows.iloc[found.index], found)], axis=1
        )

    def _other_inputs(self, at: Any, variable: str) -> pd.DataFrame:
        model, given = self.result_.model, {} if at is None else at
        if isinstance(given, Mapping | pd.Series):
            given = pd.DataFrame(
                dict(given), None if any(map(np.ndim, dict(given).values())) else [0]
            )
        if not isinstance(given := as_pandas(given), pd.DataFrame):
            raise ValueError(f"at must be a dict or a DataFrame of the other inputs, not {at!r}.")
        for name in given:
            model.schema.variables_of(name, "at")
        others = [one for one in model.inputs if variable not in one.variables]
        rows = given[[one.name for one in others if one.name in given]].reset_index(drop=True)
        known = self._known_conditions().drop(columns=variable, errors="ignore")
        if len(lacking := known.columns[1:].difference(rows.columns)):
            by = known.columns[0]
            own = known[[by, *lacking]]
            rows = (
                rows.merge(own, how="left", on=by) if by in rows else rows.merge(own, how="cross")
            )
        for one in (one for one in others if one.name not in rows):
            if not one.labels:
                raise ValueError(
                    f"The formula also uses {one.name}: give at={{{one.name!r}: ...}}."
                )
            rows = rows.merge(pd.DataFrame({one.name: self._labels_of(one.name)}), how="cross")
        return rows

    def _known_conditions(self) -> pd.DataFrame:
        """Each experiment, and then the inputs that have one value within it."""
        return pd.DataFrame()

    def _labels_of(self, column: str) -> list[Any]:
        return next(list(i.labels) for i in self.result_.model.schema.inputs if i.name == column)

    def suggest(
        self, n: int = 5, X: Any = None, y: Any = None, *, candidates: Any = None, **options: Any
    ) -> pd.DataFrame:
        """Suggest where to measure next: where the plausible curves disagree most.

        Those are the formula's own within the errors of its constants, and any other formulas that
        a search could not rule out. Disagreement is compared with the noise at each place.

        Parameters
        ----------
        n : int, default=5
            How many measurements. Each is chosen as if the earlier ones had been made.
        X, y : optional
            The rows of the fit, if `intervals` needs them.
        candidates : array or DataFrame of shape (n_rows, n_columns), optional
            The measurements that you could make. The default is a grid in the training ranges.
        **options
            For `intervals`, such as `sample_weight`.

        Returns
        -------
        DataFrame
            The inputs, the `prediction`, and the `spread` of the curves as a standard deviation.
            A row that comes twice is worth measuring twice.
        """
        self._check_fitted()
        check_integer("n", n, 1, 10_000)
        intervals, schema = self.intervals(X, y, **options), self.result_.model.schema
        rivals = rivals_of(self.result_, intervals.degrees_of_freedom)
        if candidates is not None:
            if not isinstance(settings := as_pandas(candidates), pd.DataFrame):
                settings = self._table(settings, schema)
            if not len(settings):
                raise ValueError("candidates has no rows.")
            return most_telling(intervals, rivals, settings, n)
        models = [self.result_.model, *(one.model for one, _ in rivals)]
        if not (inputs := {one.name: one for model in models for one in model.inputs}):
            raise ValueError("The formula uses no column, so all places tell the same.")
        known = self._known_conditions()
        free = [one for one in inputs.values() if one.name not in known]
        settings = settings_within(free, np.random.default_rng(0), max(len(known), 1))
        for one in (one for one in free if one.labels):
            own = dict(zip(one.labels, self._labels_of(one.name), strict=True))
            settings[one.name] = settings[one.name].map(own)
        if len(known):
            settings = settings.merge(known, how="cross")
        return most_telling(intervals, rivals, settings, n).reset_index(drop=True)
