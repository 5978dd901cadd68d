"""What `sapwood fit` prints: text for people, or one JSON object for programs."""

import json
import math
import os
import shutil
import sys
from typing import Any

import click
import numpy as np
import pandas as pd

from sapwood.assessment import Assessment
from sapwood.assessment.summaries import (
    as_rows,
    constants_table,
    errors_of,
    front_table,
    named_table,
    named_tables,
    remarks,
    short_legend,
)
from sapwood.fitting.fitted_forms import estimates_in
from sapwood.fitting.intervals import Intervals
from sapwood.model import Model, Result

_MOST_LINES = 50  # of a table of experiments


class TextOutput:
    """Prints each part of a result as soon as it is known.

    Parameters
    ----------
    model : estimator
        A fitted one.
    target : str
        The name of its column.
    predicted : str
        The name of what the formula gives, which with an exposure is a rate.
    """

    def __init__(self, model: Any, target: str, predicted: str) -> None:
        self._result: Result = model.result_
        self._target, self._predicted = target, predicted
        self._has_front = hasattr(model, "front_")
        self._constants = model.intervals() if hasattr(model, "constants_") else None

    def result(self, assessment: Assessment | str, n_rows: int, notes: list[str]) -> None:
        """Give the formula, its score and the front.

        Parameters
        ----------
        assessment : Assessment or str
            The score, or why there is none.
        n_rows : int
            The usable rows of the table.
        notes : list of str
            What was read and left out.
        """
        result, model, target = self._result, self._result.model, self._predicted
        if sys.stdout.isatty():
            _print("")
        lines = [
            model.how_to_read(target),
            *(f"{left} = {formula}" for left, formula in model.equations(target)),
            *short_legend(result),
            *remarks(result, result.choice),
            f"Size: {model.size}",
        ]
        _print(*filter(None, lines))
        for table in named_tables(self._constants) if self._constants else ():
            more = [f"... and {len(table) - _MOST_LINES:,} more"] * (len(table) > _MOST_LINES)
            _print("", *_aligned(table[:_MOST_LINES], label=0), *more)
        if self._constants:
            _print("")
        if isinstance(assessment, str):
            _print(assessment)
        else:
            _print(assessment.headline, assessment.method, *assessment.verdict)
            _print("", *_aligned(assessment.table(), label=0))
        if not self._has_front:
            return
        self._front()
        rows = [["size", "training", "expected", "formula"]]
        for one in result.templates:
            constants = (f"{name} = {value:.12g}" for name, value in one.constants.items())
            text = ", ".join([str(one.template), *constants])
            rows.append([str(one.size), *errors_of(result, one), text])
        if result.templates:
            _print("", "Templates:", *_aligned(rows))

    def _front(self) -> None:
        marks = [">" * (row == self._result.choice) for row in range(len(self._result.front))]
        rows = zip(["", *marks], front_table(self._result), strict=True)
        lines = _aligned([[mark, *row] for mark, row in rows])
        _print(
            "",
            "The formulas that trade size for error, with > at the choice. The figures are the",
            f"{self._result.loss.label} on training rows, and that expected on new ones.",
        )
        width = shutil.get_terminal_size().columns - 1
        if sys.stdout.isatty() and max(map(len, lines)) > width:
            lines = [line if len(line) <= width else f"{line[: width - 3]}..." for line in lines]
            lines.append("--report and --json give them in full.")
        _print(*lines)

    def table(self, key: str, title: str, table: pd.DataFrame) -> None:
        """Give a further table.

        Parameters
        ----------
        key, title : str
            Its name in JSON, and in text.
        table : DataFrame
        """
        is_text = table.dtypes.iloc[-1].kind not in "if"
        _print("", title, *_aligned(as_rows(table), label=-1 if is_text else None))

    def intervals(self, intervals: Intervals) -> None:
        """Give the constants' intervals.

        Parameters
        ----------
        intervals : Intervals
        """
        if self._constants:
            title = "95% intervals for the constants by the bootstrap, if the form is right:"
            _print("", title, *_aligned(named_table(intervals), label=0))
            return
        formulas = "; ".join(map(str, intervals.formulas))
        title = f"95% intervals for the constants of {formulas}, if that form is right:"
        _print("", title, *_aligned(constants_table(intervals.constants()), label=None))

    def stability(self, stability: Any) -> None:
        """Give how often each column and each form came back.

        Parameters
        ----------
        stability : Stability
        """
        columns, forms = stability
        shares = pd.DataFrame({"share": columns, "column": columns.index})
        self.table("stability_of_columns", "How often each column came back:", shares)
        self.table("stability_of_forms", "How often each form came back:", forms[["share", "form"]])

    def finish(self, was_stopped: bool) -> None:
        """End the output.

        Parameters
        ----------
        was_stopped : bool
            Whether Ctrl-C stopped the search or its scoring.
        """
        sys.stdout.flush()


class JsonOutput(TextOutput):
    """Gathers the same parts, and prints them as one object at the end."""

    def __init__(self, model: Any, target: str, predicted: str) -> None:
        super().__init__(model, target, predicted)
        self._fields: dict[str, Any] = {"target": target}

    def result(self, assessment: Assessment | str, n_rows: int, notes: list[str]) -> None:
        result, model, losses = self._result, self._result.model, ("train_loss", "estimated_loss")
        members = [
            _describe(one.model) | {name: getattr(one, name) for name in losses * self._has_front}
            for one in result.front
        ]
        scored = None if isinstance(assessment, str) else assessment
        self._fields |= {
            "task": model.task,
            **({"classes": model.labels} if model.labels else {}),
            **_describe(model),
            "legend": model.legend,
            "rows": n_rows,
            "held_out_rows": scored.n_rows if scored else 0,
            "score": scored and scored.score,
            "measure": scored.measure if scored else "accuracy" if model.labels else "r2",
            "scores": scored and scored.scores,
            "score_method": scored and scored.method,
            "front": [
                {"member": row, **member, "chosen": row == result.choice}
                for row, member in enumerate(members)
            ],
            "notes": notes,
            "remarks": remarks(result, result.choice),
            "warnings": [
                *result.notes,
                *(scored.verdict if scored else [assessment]),
            ],
        }
        if self._constants:
            found = estimates_in(result)[result.choice]
            self._fields |= {
                "form": found.form.formula,
                "constants": _records(self._constants.constants()),
                "chi_square": found.chi_square,
                "degrees_of_freedom": found.freedom,
                "aicc": found.aicc,
            }
        for one in result.templates if self._has_front else ():
            names = ("size", *losses, "formula", "template", "constants")
            self._fields.setdefault("templates", []).append({n: getattr(one, n) for n in names})

    def table(self, key: str, title: str, table: pd.DataFrame) -> None:
        self._fields[key] = table.to_dict("records")

    def intervals(self, intervals: Intervals) -> None:
        self._fields["intervals"] = {
            "formulas": list(intervals.formulas),
            "constants": _records(intervals.constants()),
        }

    def finish(self, was_stopped: bool) -> None:
        _print(json.dumps(_plain(self._fields | {"interrupted": was_stopped}), indent=2))


def _describe(model: Model) -> dict[str, Any]:
    formulas = {"formulas": list(model.formulas)} if model.labels else {}
    return {"formula": str(model), **formulas, "size": model.size}


def _records(constants: pd.DataFrame) -> list[dict[Any, Any]]:
    """With the names of constants and of experiments, if they have any."""
    names = ["constant", "experiment"][: constants.index.nlevels]
    named = constants.rename_axis(names).reset_index() if constants.index.names[0] else constants
    return named.to_dict("records")


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | None) else str(value)


def _aligned(rows: list[list[str]], label: int | None = -1) -> list[str]:
    """Figures go to the right, and the column `label` to the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = list(map(str.rjust, row, widths, strict=True))
        if label is not None:
            cells[label] = row[label].ljust(widths[label])
        lines.append("  ".join(cells).rstrip())
    return lines


def _print(*lines: str) -> None:
    try:
        click.echo("\n".join(lines))
    except BrokenPipeError:  # as after `| head`, which must not cost the report
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
