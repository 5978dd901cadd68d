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
from sklearn.base import is_classifier

from sapwood.assessment import Assessment, fitted


class TextOutput:
    """Prints each part of a result as soon as it is known.

    Parameters
    ----------
    model : estimator
        The fitted model.
    target : str
        The name of what it predicts.
    """

    def __init__(self, model: Any, target: str) -> None:
        self._model, self._target = model, target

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
        model, target = self._model, self._target
        if sys.stdout.isatty():
            _print("")
        lines = [
            fitted.how_to_read(model, target),
            *(f"{left} = {formula}" for left, formula in fitted.equations(model, target)),
            *fitted.remarks(model),
            f"Size: {fitted.size_of(model)}",
        ]
        _print(*filter(None, lines))
        if isinstance(assessment, str):
            _print(assessment)
        else:
            _print(assessment.headline, assessment.method, *assessment.verdict)
            _print("", *_aligned(assessment.table(), label=0))
        if fitted.has_front(model):
            self._front()
        if len(getattr(model, "templates_", ())):
            self._templates(model.templates_)

    def _templates(self, templates: pd.DataFrame) -> None:
        table = {
            "size": templates["size"],
            "training": fitted.as_errors(self._model, templates["train_loss"]),
            "expected": fitted.as_errors(self._model, templates["estimated_loss"]),
            "formula": [
                ", ".join([row.template, *(f"{k} = {v:.12g}" for k, v in row.constants.items())])
                for row in templates.itertuples()
            ],
        }
        self.table("templates", "Templates:", pd.DataFrame(table))

    def _front(self) -> None:
        marks = [
            ">" if row == self._model.choice_ else "" for row in range(len(self._model.front_))
        ]
        rows = zip(["", *marks], fitted.front_table(self._model), strict=True)
        lines = _aligned([[mark, *row] for mark, row in rows])
        _print(
            "",
            "The best formula of each size, with > at the choice. The figures are the",
            f"{fitted.error_name(self._model)} on training rows, and that expected on new ones.",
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
        cells = table.map(lambda value: f"{value:.4g}" if isinstance(value, float) else str(value))
        header = [name.replace("_", " ") for name in table]
        _print("", title, *_aligned([header, *cells.to_numpy().tolist()]))

    def intervals(self, intervals: Any) -> None:
        """Give the constants' intervals.

        Parameters
        ----------
        intervals : Intervals or ClassIntervals
        """
        formulas = "; ".join(map(str, fitted.formulas_with_intervals(self._model, intervals)))
        title = f"95% intervals for the constants of {formulas}, if that form is right:"
        _print("", title, *_aligned(fitted.constants_table(intervals.constants()), label=None))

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

    def __init__(self, model: Any, target: str) -> None:
        super().__init__(model, target)
        self._fields: dict[str, Any] = {"target": target}

    def result(self, assessment: Assessment | str, n_rows: int, notes: list[str]) -> None:
        model = self._model
        members = [_describe(member) for member in fitted.members_of(model)]
        choice = getattr(model, "choice_", 0)
        if fitted.has_front(model):
            losses = model.front_[["train_loss", "estimated_loss"]].to_dict("records")
            members = [member | loss for member, loss in zip(members, losses, strict=True)]
        scored = None if isinstance(assessment, str) else assessment
        self._fields |= {
            "task": "classification" if is_classifier(model) else "regression",
            **({"classes": model.classes_.tolist()} if is_classifier(model) else {}),
            **_describe(model),
            "rows": n_rows,
            "held_out_rows": scored.n_rows if scored else 0,
            "score": scored and scored.score,
            "measure": "accuracy" if is_classifier(model) else "r2",
            "scores": scored and scored.scores,
            "score_method": scored and scored.method,
            "front": [
                {"member": row, **member, "chosen": row == choice}
                for row, member in enumerate(members)
            ],
            "notes": notes,
            "warnings": [*fitted.remarks(model), *(scored.verdict if scored else [assessment])],
        }
        if len(getattr(model, "templates_", ())):
            self.table("templates", "", model.templates_)

    def table(self, key: str, title: str, table: pd.DataFrame) -> None:
        self._fields[key] = table.to_dict("records")

    def intervals(self, intervals: Any) -> None:
        self._fields["intervals"] = {
            "formulas": fitted.formulas_with_intervals(self._model, intervals),
            "constants": intervals.constants().to_dict("records"),
        }

    def finish(self, was_stopped: bool) -> None:
        _print(json.dumps(_plain(self._fields | {"interrupted": was_stopped}), indent=2))


def _describe(model: Any) -> dict[str, Any]:
    formulas = {"formulas": fitted.formulas_of(model)} if is_classifier(model) else {}
    return {"formula": fitted.as_text(model), **formulas, "size": fitted.size_of(model)}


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
        cells = list(map(str.rjust, row, widths))
        if label is not None:
            cells[label] = row[label].ljust(widths[label])
        lines.append("  ".join(cells).rstrip())
    return lines


def _print(*lines: str) -> None:
    try:
        click.echo("\n".join(lines))
    except BrokenPipeError:  # as after `| head`, which must not cost the report
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
